"""The test of all pairs, against scipy and in simulation. docs/statistics.md quotes the shares."""

import numpy as np
import pytest
from scipy import stats

from fclbench.results.significance import count_better
from fclbench.results.studentized_range import quantile

BOARDS = 20_000
SPREADS = {
    "equal": [1] * 7,
    "from 1 to 3": np.geomspace(1, 3, 7),
    "from 1 to 10": np.geomspace(1, 10, 7),
    "one 3": [3] + [1] * 6,
    "one 10": [10] + [1] * 6,
    "three 5": [5] * 3 + [1] * 4,
}


def simulated(spreads, seeds=5, lead=0):
    """Each seed is easy or hard for all rows alike, which only a paired test sees through."""
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(BOARDS, len(spreads), seeds)) * np.array(spreads)[:, None]
    scores[:, 0] += lead
    return count_better(scores + 10 * rng.normal(size=(BOARDS, 1, seeds)), resolution=0)


@pytest.mark.parametrize(("rows", "seeds"), [(2, 3), (3, 3), (7, 5), (30, 10), (2_000, 5)])
def test_the_quantile_is_scipys(rows, seeds):
    freedom = (rows - 1) * (seeds - 1)
    found = quantile(0.95, rows, freedom)
    assert stats.studentized_range.cdf(found, rows, freedom) == pytest.approx(0.95, abs=1e-5)


def test_two_rows_get_the_paired_t_test():
    scores = np.random.default_rng(0).normal(size=(500, 2, 4)) + np.array([[1], [0]])
    test = stats.ttest_rel(scores[:, 0], scores[:, 1], axis=-1)
    expected = (test.pvalue < 0.05) & np.array([test.statistic < 0, test.statistic > 0])
    assert 0 < expected.mean() < 0.5
    assert (count_better(scores, 0) == expected.T).all()


def test_many_rows_get_what_a_regression_and_each_pairs_own_t_give():
    rows, seeds, rng = 70, 4, np.random.default_rng(0)
    scores = rng.normal(3 * rng.normal(size=(rows, 1)), rng.uniform(0.2, 2, (rows, 1)), (rows, 4))
    design = np.hstack([np.eye(rows).repeat(seeds, 0), np.tile(np.eye(seeds), (rows, 1))])
    fit, _, rank, _ = np.linalg.lstsq(design, scores.ravel())
    freedom = scores.size - rank
    variance = ((scores.ravel() - design @ fit) ** 2).sum() / freedom
    critical = stats.studentized_range.ppf(0.95, rows, freedom)
    leads = scores[:, None] - scores
    error = np.maximum(np.sqrt(variance / seeds), stats.sem(leads, axis=-1) / np.sqrt(2))
    assert (count_better(scores, 0) == (leads.mean(-1) > critical * error).sum(0)).all()


@pytest.mark.parametrize("spreads", SPREADS)
def test_about_5_percent_of_boards_claim_a_lead_that_is_not_there(spreads):
    assert 0.03 < simulated(SPREADS[spreads]).any(-1).mean() < 0.07


def test_a_lead_of_3_deviations_is_found_4_times_in_5():
    assert (simulated(SPREADS["equal"], lead=3)[:, 1:] > 0).mean() > 0.8


def test_without_any_spread_ties_stay_ties_and_a_rounding_step_is_no_lead():
    scores = np.array([[0.9] * 3, [0.9] * 3, [0.5] * 3, [0.5001] * 3])
    assert count_better(scores, resolution=0.001).tolist() == [0, 0, 2, 2]

"""Which values the trials take."""

from typing import Literal

import pytest

from fclbench import InputError, Strategy, hyper
from fclbench.studies.tuning.search import Search
from fclbench.studies.tuning.space import Choices, Range, edges, points
from support.runs import make_job


class Varied(Strategy):
    scale: float = hyper(1.0, search=(1, 10_000))
    share: float = hyper(0.5, search=(0.0, 1.0))
    count: int = hyper(2, search=(1, 4), minimum=1)
    width: Literal[8, 64] = hyper(8, search=(8, 64))
    is_on: bool = hyper(True, search=(False, True))
    unsearched: float = hyper(3.0)


def tried(strategy, out, fixed=(), trials=16, **settings):
    job = make_job(strategy, out, **settings)
    return Search(job.spec, job.strategy, set(fixed), trials, [0]).points


def column(found, key):
    return [point[key] for point in found[1:]]


def test_the_first_trial_is_the_profiles_and_all_strategies_get_the_same_rates(tmp_path):
    plain, curved = tried("fedavg", tmp_path), tried("fedcurv-dr", tmp_path)
    assert curved[0] == {"lr": 0.03, "fedcurv-dr.strength": 0.5, "fedcurv-dr.anchor": "task"}
    assert len(plain) == len(curved) == 16
    assert column(plain, "lr") == column(curved, "lr")
    spread = [0.001 * 1_000 ** (step / 16) for step in range(1, 16)]
    assert sorted(column(plain, "lr")) == pytest.approx(spread, rel=0.005)
    assert max(column(tried("fedavg", tmp_path, optimizer="adam"), "lr")) < 0.03


def test_each_kind_of_setting_is_searched_on_its_own_scale(tmp_path):
    found = tried(Varied, tmp_path)
    assert sorted(column(found, "Varied.scale"))[7] == 100
    assert sorted(column(found, "Varied.share"))[7] == 0.5
    assert set(column(found, "Varied.count")) == {1, 2, 3, 4}
    assert set(column(found, "Varied.width")) == {8, 64}
    assert set(column(found, "Varied.is_on")) == {False, True}
    assert "Varied.unsearched" not in found[0]


def test_a_larger_budget_only_adds_trials(tmp_path):
    assert tried(Varied, tmp_path, trials=33)[:5] == tried(Varied, tmp_path, trials=5)


def test_what_is_fixed_is_not_searched_and_no_trial_is_repeated(tmp_path):
    found = tried("fedcurv-dr", tmp_path, fixed=["lr", "fedcurv-dr.strength"])
    assert found == [{"fedcurv-dr.anchor": "task"}, {"fedcurv-dr.anchor": "round"}]
    assert tried("fedavg", tmp_path, fixed=["lr"]) == [{}]


def test_rounding_does_not_merge_the_trials_of_a_narrow_range():
    assert len(points({"decay": Range(0.999, 0.9999)}, {"decay": 0.9}, 16)) == 16


@pytest.mark.parametrize("search", [(), (2.0, 1.0), (0.1, float("inf")), 3.0, (-5.0, 1.0)])
def test_a_bad_range_is_refused_by_name(search, tmp_path):
    class Careless(Strategy):
        strength: float = hyper(1.0, search=search)

    with pytest.raises(InputError, match=r"Careless\.strength"):
        tried(Careless, tmp_path)


def test_an_edge_is_a_value_beyond_which_no_trial_lay_though_one_could():
    space = {"a": Range(0, 9), "b": Range(1, 9, True, (1, None)), "c": Choices((1, 2, 3))}
    low, middle, high = found = [dict.fromkeys(space, value) for value in (1, 2, 3)]
    assert edges(space, low, found) == {"a": "lowest"}
    assert edges(space, middle, found) == {}
    assert edges(space, high, found) == {"a": "highest", "b": "highest"}
    assert edges(space, high, [high]) == {}

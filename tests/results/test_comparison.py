import pytest
from scipy.stats import ttest_rel

from fclbench.errors import InputError
from fclbench.results.comparison import compare
from fclbench.results.tolerances import parse_tolerances
from support.records import make_energy, make_record

SEEDS = range(3)


def runs(strategy="fedavg", seeds=SEEDS, **fields):
    """A list among `fields` gives each seed its own value."""
    return [
        make_record(
            strategy, seed, **{k: v[seed] if isinstance(v, list) else v for k, v in fields.items()}
        )
        for seed in seeds
    ]


def regressions(baseline, new, *tolerances):
    rows = compare(baseline, new, parse_tolerances(tolerances))
    return [each for row in rows for each in row.regressions]


def change(row, metric):
    return next(each for each in row.changes if each.metric == metric)


def test_runs_pair_up_whatever_their_code():
    (row,) = compare(runs(), runs(source="other", engine="other"))
    assert (row.seeds, row.regressions, row.notes) == ([0, 1, 2], [], [])


@pytest.mark.parametrize("seeds", [[0], SEEDS])
@pytest.mark.parametrize(
    ("metric", "at_the_limit", "beyond"),
    [
        ("accuracy", 0.64, 0.639),
        ("forgetting", 0.42, 0.421),
        ("disparity", 0.07, 0.071),
        ("bytes_up", 1_212_000, 1_212_001),
        ("bytes_down", 1_212_000, 1_212_001),
        ("stored_bytes", 0, 1),
        ("kwh", 3e-7, 3.1e-7),
        ("train_images", 10_800, 10_801),
    ],
)
def test_a_regression_lies_beyond_the_tolerance(metric, at_the_limit, beyond, seeds):
    baseline, worse = runs(seeds=seeds), runs(seeds=seeds, **{metric: beyond})
    assert regressions(baseline, runs(seeds=seeds, **{metric: at_the_limit})) == []
    assert regressions(baseline, worse) == [metric]
    assert regressions(worse, baseline) == []
    assert regressions(baseline, worse, f"{metric}=off") == []


def test_the_interval_is_that_of_a_paired_t_test():
    before, after = [0.5, 0.7, 0.9], [0.48, 0.69, 0.85]
    (row,) = compare(runs(accuracy=before), runs(accuracy=after)[::-1])
    expected = ttest_rel(after, before).confidence_interval()
    assert change(row, "accuracy").interval == pytest.approx([100 * end for end in expected])


def test_a_wide_interval_excuses_no_loss():
    (row,) = compare(runs(), runs(accuracy=[0.65, 0.65, 0.1]))
    assert change(row, "accuracy").interval[1] > 0
    assert row.regressions == ["accuracy"]


def test_energy_must_rise_in_most_seeds():
    assert regressions(runs(), runs(kwh=[2.6e-7, 2.4e-7, 9e-7])) == []
    assert regressions(runs(), runs(kwh=[2.9e-7, 3.4e-7, 3.4e-7])) == ["kwh"]


@pytest.mark.parametrize(
    "unlike",
    [
        {"energy": make_energy(hardware="Other CPU")},
        {"energy": make_energy("measured")},
        {"energy": make_energy(joules_per_cpu_second=9.0)},
        {"energy": make_energy(disturbed=True)},
        {"energy": None},
        {"device": "cuda"},
    ],
)
def test_energy_on_unlike_terms_is_not_compared(unlike):
    (row,) = compare(runs(), runs(kwh=1.0, accuracy=0.1, **unlike))
    assert row.regressions == ["accuracy"]
    assert row.notes[0].startswith("Energy is not compared")


def test_a_missing_failed_or_diverged_run_is_a_regression():
    baseline = runs(seeds=range(4)) + runs("er-fl")
    new = runs(status=["complete", "failed", "diverged"])
    assert regressions(baseline, new) == [
        "seeds 0, 1, 2 missing",
        "seed 3 missing",
        "seed 1 failed",
        "seed 2 diverged",
    ]


def test_what_is_new_or_mended_is_noted_but_must_complete():
    baseline = runs(seeds=[0], status="diverged")
    rows = compare(baseline, runs() + runs("er-fl") + runs(scenario="other"))
    assert [row.notes for row in rows] == [
        ["The baseline has no complete run of seeds 0, 1, 2."]
    ] * 3
    assert not any(row.regressions for row in rows)
    assert regressions(runs(), runs() + runs("er-fl", [0], status="failed")) == ["seed 0 failed"]


def test_an_undefined_metric_is_a_regression_only_if_it_was_defined():
    assert regressions(runs(disparity=None), runs(disparity=None)) == []
    assert regressions(runs(), runs(disparity=None)) == ["disparity is no longer defined"]


def test_each_folder_counts_by_its_newest_code():
    stale, newest = runs(accuracy=0.1), runs(seeds=[0, 1], source="mended", minute=1)
    assert regressions(runs(), stale + newest) == ["seed 2 missing"]


def test_a_changed_default_is_compared_and_named():
    def grid(decay, accuracies):
        return [
            run
            for strength, accuracy in accuracies.items()
            for run in runs("m", accuracy=accuracy, settings={"m.s": strength, "m.decay": decay})
        ]

    weak, strong = compare(grid(1, {1: 0.6, 2: 0.8}), grid(0.5, {2: 0.7, 1: 0.6}))
    assert (weak.regressions, strong.regressions) == ([], ["accuracy"])
    assert strong.notes == ["Settings differ: m.decay=1 in the baseline, m.decay=0.5 now."]


def test_a_row_stands_in_for_no_other():
    slow, fast, faster = (runs(seeds=[0], settings={"lr": lr}) for lr in (0.1, 0.2, 0.3))
    assert regressions(slow + fast, slow) == ["seed 0 missing"]
    assert regressions(slow, fast + faster) == ["seed 0 missing"]


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"settings": {"rounds": 9}}, "rounds=5 in the baseline, rounds=9 now"),
        ({"scenario_version": 2}, "version=2 now"),
        ({"fingerprint": "abc"}, "data=abc now"),
    ],
)
def test_another_protocol_is_no_match(other, named):
    lost, _ = compare(runs(), runs(**other))
    assert lost.regressions == ["seeds 0, 1, 2 missing"]
    assert named in lost.notes[0]


def test_tolerances_apply_in_turn_and_to_groups():
    limits = parse_tolerances(["Bytes=5%", "bytes_up = 0", "energy=25"])
    assert [limits[m] for m in ("bytes_up", "bytes_down", "stored_bytes", "kwh")] == [0, 5, 5, 25]


@pytest.mark.parametrize("text", ["accuracy", "accuracy=-1", "energy=nan", "bytes=few", "speed=1"])
def test_a_bad_tolerance_is_refused(text):
    with pytest.raises(InputError, match=r"--tolerance|Unknown metric"):
        parse_tolerances([text])

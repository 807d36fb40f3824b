"""The rule that stops trials early."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fclbench.studies.tuning.race import Race, Stage, schedule, share_of_cost

STAGES = [Stage(4, 1), Stage(2, 2)]


def play(stages, curves):
    race, stages_run = Race(stages), []
    while race.due:
        stages_run.append(race.due)
        race.report({trial: curves[trial][race.stage] for trial in race.due})
    return stages_run, list(race.finishers)


def test_the_leaders_and_the_defaults_go_on():
    curves = [[0.1, 0.5], [0.2, 0.9], [0.4, 0.6], [0.3, 0.7]]
    assert play(STAGES, curves) == ([[0, 1, 2, 3], [0, 2, 3]], [3, 2, 0])


def test_a_tie_goes_to_the_earlier_trial():
    assert play(STAGES, [[0.5, 0.5]] * 4) == ([[0, 1, 2, 3], [0, 1]], [0, 1])


def test_a_diverged_trial_loses_even_to_an_accuracy_of_zero():
    assert play(STAGES, [[None], [0.9, None], [0.0, 0.0], [None]])[1] == [2]


def test_the_beaten_race_again_if_all_leaders_diverge():
    assert play(STAGES, [[None], [0.9, None], [0.8, None], [0.1, 0.2]])[1] == [3]


def test_the_beaten_race_again_if_all_leaders_collapse():
    # The best ends knowing 2 × 0.1, under half of the 0.5 that trial 3 knew of one task.
    curves = [[0.9, 0.05], [0.8, 0.1], [0.2, 0.15], [0.5, 0.3]]
    assert play(STAGES, curves) == ([[0, 1, 2, 3], [0, 1], [2, 3], [2, 3]], [3, 2, 1, 0])


def test_a_collapsed_leader_still_wins_if_the_beaten_do_worse():
    assert play(STAGES, [[0.9, 0.05], [0.8, 0.1], [0.2, None], [0.5, 0.08]])[1] == [1, 3, 0]


def test_forgetting_all_but_the_last_task_is_no_collapse():
    curves = [[0.9, 0.45], [0.8, 0.4], [0.7, 0.35], [0.6, 0.3]]
    assert play(STAGES, curves) == ([[0, 1, 2, 3], [0, 1]], [0, 1])


@given(st.lists(st.lists(st.none() | st.floats(0, 1), min_size=3, max_size=3), min_size=1))
def test_no_stopped_trial_knew_twice_what_the_winner_knows(curves):
    stages = schedule(len(curves), 5)
    race, last = Race(stages), {}
    while race.due:
        scores = {trial: curves[trial][race.stage] for trial in race.due}
        last |= {trial: (score, stages[race.stage].tasks) for trial, score in scores.items()}
        race.report(scores)
    finals = {trial: score for trial, (score, tasks) in last.items() if tasks == 5}
    assert race.finishers == {trial: score for trial, score in finals.items() if score is not None}
    for score, tasks in last.values():
        assert score is None or score * tasks <= 2 * (5 * next(iter(race.finishers.values())))


def test_nothing_wins_if_all_diverge():
    assert play(STAGES, [[None], [0.9, None], [0.8, None], [0.1, None]])[1] == []


@given(st.integers(1, 1_000), st.integers(1, 1_000))
def test_a_schedule_starts_with_every_trial_and_ends_with_every_task(trials, tasks):
    counts, ends = zip(*schedule(trials, tasks), strict=True)
    assert (counts[0], ends[-1]) == (trials, tasks)
    assert list(counts) == sorted(counts, reverse=True)
    assert list(ends) == sorted(set(ends))
    assert min(counts[-1], ends[0]) >= 1


def test_no_trial_stops_before_it_could_forget():
    assert schedule(16, 5) == [Stage(16, 2), Stage(4, 3), Stage(2, 5)]
    assert schedule(16, 2) == [Stage(16, 2)]


@pytest.mark.parametrize("tasks", [4, 5, 10, 20])
def test_the_rule_costs_about_half(tasks):
    assert 0.35 < share_of_cost(schedule(16, tasks)) < 0.6

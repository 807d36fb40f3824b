"""The charts draw the right numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from fclbench.results.board import boards
from fclbench.results.report.chart import Chart, as_svg_file
from fclbench.results.report.curves import current_task_accuracy, curve
from fclbench.results.report.gallery import gallery
from fclbench.results.report.heat_maps import mean_matrix, mean_queues
from fclbench.results.report.looks import looks
from fclbench.results.report.names import slugs
from fclbench.results.report.sweep_charts import sweep_charts
from fclbench.results.sweeps import sweeps
from support.reports import full_record, scored_rounds
from support.runs import play


def only_row(*records):
    ((row,),) = (board.rows for board in boards(records))
    return row


def drawn(chart):
    figure = Figure()
    chart.draw(figure)
    return figure.axes[0]


def board_chart(name, *records):
    (board,) = boards(records)
    return drawn(next(c for group in gallery(board) for c in group.charts if c.name == name))


def test_a_curve_is_the_mean_and_spread_of_the_complete_seeds():
    row = only_row(
        full_record(seed=0, accuracy=0.5),
        full_record(seed=1, accuracy=0.7),
        full_record(seed=2, accuracy=0.1, status="diverged"),
    )
    rounds, mean, std = curve(row, lambda entry: entry.accuracy)
    assert rounds.tolist() == list(range(1, 11))
    assert mean == pytest.approx([56, 57, 58, 59, 60] * 2)
    assert std == pytest.approx([200**0.5] * 10)


def test_a_run_scored_at_task_ends_has_a_point_at_each():
    row = only_row(full_record(rounds=scored_rounds(0.5, every=0)))
    rounds, mean, std = curve(row, current_task_accuracy)
    assert (rounds.tolist(), mean.tolist(), std.tolist()) == ([5, 10], [90, 90], [0, 0])


def test_a_long_curve_is_thinned_and_keeps_its_end():
    row = only_row(full_record(rounds=scored_rounds(0.5, tasks=101)))
    rounds, _, _ = curve(row, lambda entry: entry.accuracy)
    assert len(rounds) <= 150
    assert rounds[-1] == 505


def test_queues_and_matrices_are_means_with_the_future_left_empty():
    row = only_row(
        full_record(seed=0, queue=1.0, accuracy_matrix=[[0.9], [0.5, None]]),
        full_record(seed=1, queue=4.0, accuracy_matrix=[[0.7], [0.1, 0.8]]),
    )
    np.testing.assert_allclose(mean_queues(row), [[np.nan, np.nan], [2.5, np.nan]])
    np.testing.assert_allclose(mean_matrix(row), [[80, np.nan], [30, 80]])


def test_the_front_joins_the_rows_that_none_beats():
    axes = board_chart(
        "accuracy-forgetting",
        full_record("steady", accuracy=0.5, forgetting=0.1),
        full_record("beaten", accuracy=0.4, forgetting=0.2),
        full_record("sharp", accuracy=0.8, forgetting=0.3),
    )
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[10, 50], [30, 80]])


def test_the_class_shares_of_a_real_run_add_up_to_each_clients_images():
    record = play("fedavg", tasks=1, alpha=1).record
    (clients,) = record.partition
    assert [sum(counts.values()) for counts in clients] == record.data.client_sizes[0]
    (cells,) = board_chart("class-shares", record).collections
    first = [100 * clients[0].get(label, 0) / sum(clients[0].values()) for label in range(10)]
    assert list(cells.get_array()[0]) == pytest.approx(first)


def test_the_partition_shows_each_clients_share_of_each_task():
    record = full_record()
    record.data.client_sizes = [[10, 30, 0], [0, 0, 0]]
    (cells,) = board_chart("partition", record).collections
    assert cells.get_array().tolist() == [[25, 0], [75, 0], [0, 0]]


def test_a_sweep_runs_along_its_values_in_order():
    records = [full_record(accuracy=a, settings={"alpha": v}) for v, a in [(10.0, 0.7), (2.0, 0.3)]]
    (chart,) = sweep_charts(sweeps(records))
    np.testing.assert_allclose(drawn(chart).lines[0].get_xydata(), [[0, 30], [1, 70]])


def test_eight_rows_differ_in_colour_and_in_marker_and_the_rest_are_grey():
    names = ["new", "fedavg", "fedavg", "er-fl", *(f"other-{n}" for n in range(26))]
    own = looks([(name, name) for name in names])
    assert [look.is_coloured for look in own] == [True] * 8 + [False] * 22
    assert len({look.colour for look in own[:8]}) == len({look.marker for look in own[:8]}) == 8
    assert own[3].colour == looks([("er-fl", "er-fl")])[0].colour


def test_the_baseline_and_references_stand_out_though_they_come_last_of_thirty():
    names = [*(f"other-{n}" for n in range(27)), "fedavg", "solo", "joint"]
    own = looks([(name, name) for name in names], references={"joint", "solo"})
    coloured = [look for look in own if look.is_coloured]
    assert [look.label for look in coloured] == [*names[:7], "fedavg", "solo", "joint"]
    assert len({look.colour for look in coloured}) == len({look.marker for look in coloured}) == 10
    assert [look.marks["linestyle"] for look in coloured] == ["-"] * 8 + [":"] * 2


@pytest.mark.parametrize(("rows", "last_entry"), [(8, "row-7"), (9, "row-8"), (10, "2 more")])
def test_a_files_legend_counts_the_grey_rows_unless_it_can_name_the_only_one(rows, last_entry):
    figures = []
    legend = looks([(f"row-{n}", f"row-{n}") for n in range(rows)])
    as_svg_file(Chart("name", "Title", "", figures.append, legend), "")
    assert figures[0].legends[0].get_texts()[-1].get_text() == last_entry


def test_file_names_are_plain_and_never_shared():
    assert slugs(["A b", "a/../b", "alpha=0.1", "联邦"]) == ["a-b", "a-b-2", "alpha-0.1", "unnamed"]

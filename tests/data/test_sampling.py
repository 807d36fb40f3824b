import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fclbench.data.sampling import fair_subset, hold_out

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def columns(*highest):
    row = st.tuples(*(st.integers(0, value) for value in highest))
    return st.lists(row, min_size=1, max_size=200).map(lambda rows: np.array(rows).T)


@quick
@given(columns(2, 2))
def test_a_fifth_of_each_task_and_class_is_held_out(table):
    tasks, labels = table
    held = hold_out(tasks, labels, groups=np.arange(len(labels)))
    for task, label in np.ndindex(3, 3):
        own = held[(tasks == task) & (labels == label)]
        assert own.sum() == round(len(own) / 5)


@quick
@given(columns(1, 1, 30))
def test_no_group_lands_on_both_sides(table):
    tasks, labels, groups = table
    held = hold_out(tasks, labels, groups)
    assert not set(groups[held]) & set(groups[~held])
    assert not held.all()


@quick
@given(columns(3), st.integers(1, 200))
def test_subsets_nest_and_keep_the_proportions(table, size):
    (labels,) = table
    subset = fair_subset(labels, size)
    assert len(subset) == min(size, len(labels))
    assert set(subset) <= set(fair_subset(labels, size + 1))
    due = np.bincount(labels, minlength=4) * len(subset) / len(labels)
    assert np.abs(np.bincount(labels[subset], minlength=4) - due).max() <= 1.5

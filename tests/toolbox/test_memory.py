from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from fclbench.data.augment import normalise
from fclbench.toolbox import Memory, mean_losses, total_loss
from support.clients import make_bench, make_client, make_images
from support.trials import identical


def remembered(cap, sizes, seed=0):
    """The memory's content after each task."""
    bench, memory, history = make_bench(seed, memory=cap), Memory(), []
    for task, size in enumerate(sizes):
        memory.remember(make_client(bench, task, size))
        history.append(deepcopy(memory))
    return history


@pytest.mark.parametrize(
    ("cap", "sizes", "shares"),
    [
        (12, [20, 20, 20], [4, 4, 4]),
        (11, [20, 20, 20], [3, 4, 4]),
        (12, [2, 20, 20], [2, 5, 5]),
        (12, [20, 20, 1], [1, 5, 6]),
        (12, [3, 2, 1], [1, 2, 3]),
        (2, [5, 5, 5], [1, 1]),
        (0, [5, 5], []),
    ],
)
def test_tasks_share_the_cap_equally_as_far_as_their_images_go(cap, sizes, shares):
    history = remembered(cap, sizes)
    assert sorted(map(len, history[-1].by_task().values())) == shares
    assert max(map(len, history)) <= cap


def test_it_keeps_distinct_raw_images_and_never_regains_a_dropped_one():
    first, second = remembered(8, [20, 20])
    assert set(second.by_task()[0].index.tolist()) < set(first.index.tolist())
    for task, kept in second.by_task().items():
        assert len(kept.index.unique()) == 4
        assert identical(vars(kept), vars(make_images(20, task)[kept.index % 1_000]))


def test_the_choice_follows_the_seed():
    first, again, other = (set(remembered(5, [50], s)[0].index.tolist()) for s in (0, 0, 1))
    assert first == again != other


def test_mean_losses_sends_each_image_through_its_own_head_in_one_pass():
    client = make_client(make_bench(setting="task"), task=2)
    new, old = next(client.scan(make_images(3, 2))), next(client.scan(make_images(5, 0)))
    logits = deepcopy(client.model)(torch.cat([new.x, old.x]))
    expected = [F.cross_entropy(logits[:3, 4:], new.y - 4), F.cross_entropy(logits[3:, :2], old.y)]
    torch.testing.assert_close(mean_losses(client, new, old), expected)


def test_total_loss_sums_in_evaluation_mode_and_changes_nothing():
    client = make_client(make_bench(setting="domain", augment=True))
    images, before = make_images(300), client.weights()  # More than one batch of a scan.
    with torch.no_grad():
        logits = deepcopy(client.model).eval()(normalise(images.pixels, torch.float64))
    expected = F.cross_entropy(logits, images.y, reduction="sum").item()
    assert total_loss(client, images) == pytest.approx(expected)
    assert identical(client.weights(), before)
    assert client.model.training

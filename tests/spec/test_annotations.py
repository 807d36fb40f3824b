"""Annotations are evaluated late, so they may name what only a type checker imports."""

import sys
from pathlib import Path

import pytest

import fclbench
from fclbench.errors import InputError
from fclbench.federation.keeping import declares_images
from fclbench.spec import digests
from support.runs import TINY

OWN = """
from typing import TYPE_CHECKING

from torch import nn

import fclbench

if TYPE_CHECKING:
    from torch import Tensor
    from fclbench import Batch, Client, Settings

type Share = float
type Kept = dict[int, fclbench.Images]
type Tree = dict[str, Tree | Leaf]
type Leaf = Tensor


def pixels(classes: int, settings: Settings) -> fclbench.Network:
    return fclbench.Network(nn.Flatten(), nn.Linear(3 * settings.image_size**2, classes))


class Tally(fclbench.Struct):
    total: Share = 0.0
    last: Tensor | None = None


class Own(fclbench.Strategy):
    share: Share = fclbench.hyper(0.5, maximum=1)
    last: Tensor | None = fclbench.central(None)
    kept: Kept = fclbench.local()
    tree: Tree = fclbench.local()
    tally: Tally = fclbench.local()

    def loss(self, client: Client, batch: Batch) -> Tensor:
        assert (self.kept, self.tree, self.tally.total) == ({}, {}, 0)
        return self.share * super().loss(client, batch)
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["lazy", "strings"])
def text(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield request.param + OWN
    sys.modules.pop("own", None)


def run(text, workers=1, **settings):
    Path("own.py").write_text(text)
    return fclbench.run("digits", "own.py", settings=TINY | settings, workers=workers)


def test_a_strategy_and_a_model_run(text):
    (record,) = run(text, model="own:pixels")
    assert (record.status, record.keeps_images) == ("complete", True)


@pytest.mark.parametrize("text", [""], indirect=True)
def test_the_strategy_reaches_a_fresh_process(text, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # Spinning threads crawl on a busy machine.
    nested = text.replace(
        "    tally:", "    past: dict[int, Tensor] = fclbench.local()\n    tally:"
    )
    (record,) = run(nested, workers=2, threads=2, clients=1)
    assert (record.status, record.error) == ("complete", None)


type Tree = dict[str, Tree | float]
type Album[Key] = dict[Key, fclbench.Images]
type Nest[Leaf] = list[Nest[Leaf] | Leaf]
type Unknown = list[Missing]  # noqa: F821


@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        (list[Tree], False),
        (list[Album[int]], True),
        (Album[int], True),
        (Nest[float], False),
        (Nest[fclbench.Images], True),
        (list[Nest], None),
        (list[Unknown], None),
    ],
    ids=str,
)
def test_images_are_found_behind_aliases(kind, verdict):
    class Own(fclbench.Strategy):
        kept: kind = fclbench.local(None)

    assert declares_images(Own) is verdict


def test_an_alias_keeps_a_settings_bounds(text):
    with pytest.raises(InputError, match=r"own\.share"):
        run(text, **{"own.share": 2})


def test_a_type_that_is_needed_is_asked_for(text):
    with pytest.raises(InputError, match=r"`Own\.share`.*outside any TYPE_CHECKING block"):
        run(text.replace("share: Share", "share: Tensor"))


def test_a_notebooks_class_keeps_its_digest_when_it_moves_and_not_when_a_type_changes(text):
    def digest(text):
        namespace = {"__name__": "__main__"}
        exec(text, namespace)
        return digests.source_digest(namespace["Own"])

    assert digest(f"\n\n{text}") == digest(text) != digest(text.replace(": Share", ": int"))

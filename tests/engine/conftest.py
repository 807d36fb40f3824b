import pytest

from fclbench.engine import checkpoint


@pytest.fixture
def _save_every_round(monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)

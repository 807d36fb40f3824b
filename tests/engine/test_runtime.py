import torch

from fclbench.engine.runtime import _repeatable_cuda


def switches():
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.deterministic,
        torch.backends.cudnn.allow_tf32,
        torch.utils.deterministic.fill_uninitialized_memory,
    )


def test_cudas_switches_are_set_for_a_run_and_then_given_back(monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    before = switches()
    with _repeatable_cuda():
        assert switches() == (True, True, False, False)
    assert switches() == before

import pytest
import torch
from scipy.special import rel_entr, softmax

from fclbench.toolbox import distillation_loss


@pytest.mark.parametrize("temperature", [0.5, 1, 4])
def test_it_is_the_scaled_divergence_of_the_student_from_the_teacher(temperature):
    student, teacher = torch.randn(2, 5, 7, generator=torch.Generator().manual_seed(0)).double()
    p, q = (softmax(logits.numpy() / temperature, axis=1) for logits in (teacher, student))
    expected = temperature**2 * rel_entr(p, q).sum(1).mean()
    assert distillation_loss(student, teacher, temperature).item() == pytest.approx(expected)


def test_confident_models_that_disagree_give_a_finite_loss():
    student = torch.tensor([[1_000.0, 0.0]])
    assert distillation_loss(student, student.flip(1), 1).item() == 1_000

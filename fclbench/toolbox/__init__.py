"""What strategies share."""

from fclbench.federation.weights import WeightedMean, add
from fclbench.toolbox.distillation import distillation_loss
from fclbench.toolbox.importance import FisherForm, add_penalty_gradient, fisher
from fclbench.toolbox.memory import Memory, mean_losses, total_loss
from fclbench.toolbox.once import OncePerTask

__all__ = [
    "FisherForm",
    "Memory",
    "OncePerTask",
    "WeightedMean",
    "add",
    "add_penalty_gradient",
    "distillation_loss",
    "fisher",
    "mean_losses",
    "total_loss",
]

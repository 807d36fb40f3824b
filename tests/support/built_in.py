"""The built-in strategies, by name."""

from fclbench.spec import plugins
from fclbench.spec.catalogue import CORE

BUILT_IN = {
    point.name: point.load()
    for point in plugins.registered(plugins.STRATEGIES)
    if point.module.startswith("fclbench.")
}
BEYOND_CORE = sorted(set(BUILT_IN) - set(CORE))
CAPTURABLE = [name for name in BEYOND_CORE if vars(BUILT_IN[name]).get("capturable")]


def suiting(name):
    """The settings that a strategy needs in place of the class setting and Adam."""
    return {"scaffold": {"optimizer": "sgd"}, "fedweit": {"setting": "task"}}.get(name, {})


def briefly(name):
    """As `suiting`, in place of an MLP too, and with little synthesis."""
    if name not in ("target", "mfcl"):
        return suiting(name)
    return {"model": "support.repeats:noisy_network", "image_size": 8}

"""What `tune` varies. The rest of the starting recipe, such as its depth and width, stays."""

from typing import Any

from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as Choice
from optuna.distributions import FloatDistribution as Range
from optuna.distributions import IntDistribution as Whole

Space = dict[str, BaseDistribution]

_RATE = Range(0, 0.9, step=0.05)
_DECAY = Range(1e-6, 5e-2, log=True)


def space(architecture: str, options: dict[str, Any], task: str, directed: bool) -> Space:
    """Distributions by the name of an option or of a training setting."""
    found: Space = {
        "lr": Range(1e-3, 0.1 if task == "node" else 0.01, log=True),
        "weight_decay": _DECAY,
        "average": Choice([0.0, 0.9, 0.98]),
        "edge_dropout": Choice([0.0, 0.2, 0.5]),
    }
    if architecture in ("pcnet", "gunet", "gcn", "mlp"):
        found["sparsity"] = Choice([0.0, 1e-5, 1e-4, 3e-4, 1e-3, 3e-3])
    found |= {name: _RATE for name in ("dropout", "hidden_dropout") if name in options}
    if task == "node":
        found["consistency"] = Choice([0.0, 0.3, 0.7, 1.5, 3.0])
        found["sharpening"] = Choice([0.2, 0.35, 0.5, 1.0])
    if architecture == "gunet":
        found["branch_scale"] = Choice([0.1, 0.25, 0.5, 1.0])
        found["activation"] = Choice(["none", "relu", "elu"])
        found["skip"] = Choice(["sum", "concat"])
    if architecture == "pcnet":
        found |= _filter_space(options["layers"] > 1)
        if directed:
            found["direction"] = Choice(["forward", "reverse", "both"])
    return found


def _filter_space(stacked: bool) -> Space:
    # Both ranges hold the heat kernel (t > 0) and filters past first order (three terms or more).
    if stacked:
        return {
            "terms": Whole(2, 4),
            "t": Range(0, 1, step=0.05),
            "eta": Range(0.1, 0.7, step=0.05),
            "self_loops": Choice([0.0, 1.0]),
            "local": Choice([0.0, 0.2, 0.4]),
            "filter_lr": Range(1e-4, 0.02, log=True),
        }
    return {
        "order": Whole(2, 8),
        "terms": Whole(3, 10),
        "t": Range(0.05, 2, step=0.05),
        "p": Range(2, 3, step=0.05),
        "eta": Range(0.2, 0.9, step=0.05),
        "filter_dropout": _RATE,
        "node_dropout": Range(0, 0.7, step=0.05),
        "activation": Choice(["none", "relu"]),
        "filter_lr": Range(1e-4, 0.1, log=True),
        "head_decay": _DECAY,
    }

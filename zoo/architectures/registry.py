"""Architectures by name."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from zoo.architectures.base import Network
from zoo.architectures.baselines import GCN, MLP
from zoo.architectures.custom import adapt
from zoo.architectures.gunet import GraphUNet
from zoo.architectures.pcnet import PCNet
from zoo.architectures.universal.network import Universal
from zoo.errors import ZooError, unknown
from zoo.nn.checks import check_choice, check_count

M = TypeVar("M", bound=type[nn.Module])

ARCHITECTURES: dict[str, type[Network]] = {
    "pcnet": PCNet,
    "gunet": GraphUNet,
    "universal": Universal,
    "gcn": GCN,
    "mlp": MLP,
}
BUILT_IN = frozenset(ARCHITECTURES)
MAX_WEIGHTS = 1_000_000_000


def register(name: str) -> Callable[[M], M]:
    """Adds a `torch.nn.Module` class as an architecture.

    It is built as `cls(in_feats, num_classes, **options)` and run as `forward(graph, feat)`, with
    `edge_weight` after them on weighted data. An optional `forward_features` gives embeddings.
    """
    if not isinstance(name, str) or name in BUILT_IN:
        raise ZooError(f"register takes a name that no built-in architecture has; got {name!r}.")

    def add(cls: M) -> M:
        ARCHITECTURES[name] = cls if issubclass(cls, Network) else adapt(cls)
        return cls

    return add


def complete(architecture: str, options: dict[str, Any]) -> dict[str, Any]:
    """Every option of the architecture, checked, as JSON gives it back."""
    return _plain(asdict(_options(architecture, _plain(options))))


def for_arcs(architecture: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options for a directed graph: unless told one way, a PCNet follows arcs both ways."""
    if architecture == "pcnet" and options["direction"] == "auto":
        return options | {"direction": "both"}
    return options


def build(
    architecture: str, in_feats: int, num_classes: int, options: dict[str, Any], task: str
) -> Network:
    settings = _options(architecture, options)
    return ARCHITECTURES[architecture](in_feats, num_classes, settings, task)


def shapes(
    architecture: str, in_feats: int, num_classes: int, options: dict[str, Any], task: str
) -> dict[str, torch.Size]:
    """The shape of each tensor that `build` would make, found without allocating them."""
    optional = ARCHITECTURES.get(architecture, Network).sizes_optional
    for name, size in {"in_feats": in_feats, "num_classes": num_classes}.items():
        if size is not None or not optional:
            check_count(name, size, 1, MAX_WEIGHTS)
    check_choice("task", task, "node", "graph")
    kind: Any = ARCHITECTURES.get(architecture)  # a name may be registered again
    blueprint = json.dumps([architecture, in_feats, num_classes, options, task], default=_python)
    return dict(_shapes(kind, blueprint))


@lru_cache(maxsize=64)
def _shapes(kind: type[Network] | None, blueprint: str) -> dict[str, torch.Size]:
    with torch.random.fork_rng(devices=[]), torch.device("meta"):
        state = build(*json.loads(blueprint)).state_dict()
    if (count := sum(tensor.numel() for tensor in state.values())) > MAX_WEIGHTS:
        raise ZooError(f"This model would have {count:,} weights; the limit is {MAX_WEIGHTS:,}.")
    return {name: tensor.shape for name, tensor in state.items()}


def _options(architecture: str, options: dict[str, Any]) -> Any:
    if architecture not in ARCHITECTURES:
        error = unknown("architecture", architecture, ARCHITECTURES)
        raise ZooError(f"{error} An architecture of your own needs zoo.register first.")
    kind = ARCHITECTURES[architecture].options_type
    known = [field.name for field in fields(kind)]
    for name in options:
        if name not in known:
            raise unknown(f"{architecture} option", name, known)
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in options.items()})


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(options, default=_python))


def _python(value: object) -> object:
    if isinstance(value, np.floating):
        return float(str(value))  # float32's 0.6 is 0.6, not 0.6000000238
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, np.generic):
        return value.item()
    raise ZooError(f"Options are numbers, text, booleans or lists of them; got {value!r}.")

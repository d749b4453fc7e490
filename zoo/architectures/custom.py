"""Lets a user's own `torch.nn.Module` stand where a built-in network does."""

import inspect
from dataclasses import asdict, field, make_dataclass
from typing import Any

from torch import Tensor, nn

from zoo.architectures.base import Network
from zoo.errors import ZooError
from zoo.nn.adjacency import Adjacency
from zoo.nn.linear import Features, dense
from zoo.nn.readout import readout


def adapt(module: type[nn.Module]) -> type[Network]:
    """`module(in_feats, num_classes, **options)`, run as `forward(graph, feat, edge_weight)`."""
    parameters = list(inspect.signature(module).parameters.values())
    named = [p for p in parameters[2:] if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if len(parameters) < 2 or any(p.default is p.empty for p in named):
        raise ZooError(
            f"{module.__name__} must take (in_feats, num_classes), and then only options that "
            "have defaults."
        )
    takes_task = any(p.name == "task" for p in named)
    fields = [
        (p.name, Any, field(default_factory=lambda p=p: p.default))  # type: ignore[misc]
        for p in named
        if p.name != "task"
    ]

    class Custom(Network):
        options_type = make_dataclass("Options", fields, frozen=True)

        def __init__(self, in_feats: int, num_classes: int, options: Any, task: str) -> None:
            super().__init__()
            self.task = task
            extra = {"task": task} if takes_task else {}
            self.module = module(in_feats, num_classes, **asdict(options), **extra)

        def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
            return self._run(self.module, adjacency, feat)

        def forward_features(self, adjacency: Adjacency, feat: Features) -> Tensor:
            if not hasattr(self.module, "forward_features"):
                raise ZooError(f"To embed, give {module.__name__} a forward_features(graph, feat).")
            return self._run(self.module.forward_features, adjacency, feat)

        def _run(self, method: Any, adjacency: Adjacency, feat: Features) -> Tensor:
            graph, weight = adjacency.graph
            out = method(graph, dense(feat), *(() if weight is None else (weight,)))
            if self.task == "graph" and len(out) != len(adjacency.sizes):
                return readout((adjacency, out))[:, : out.shape[1]]  # the mean over each graph
            return out

    return Custom

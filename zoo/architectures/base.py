"""What every bare network shares: options, a trunk that embeds and a head that classifies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from torch import Tensor, nn

from zoo.nn.adjacency import Adjacency
from zoo.nn.checks import check_choice, check_count, check_number
from zoo.nn.linear import Features, Linear
from zoo.nn.norms import BatchNorm, RowNorm
from zoo.nn.readout import READOUT_PARTS, readout

MAX_HIDDEN = 16_384
MAX_LAYERS = 128

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "none": nn.Identity,
    "relu": partial(nn.ReLU, inplace=True),
    "elu": nn.ELU,
    "gelu": nn.GELU,
}


@dataclass(frozen=True)
class Options:
    """The options of every built-in architecture."""

    hidden: int = 64
    dropout: float = 0.5  # of the input features
    hidden_dropout: float = 0.5
    activation: str = "relu"
    norm: str = "none"

    def __post_init__(self) -> None:
        check_count("hidden", self.hidden, 1, MAX_HIDDEN)
        check_number("dropout", self.dropout, 0, 1)
        check_number("hidden_dropout", self.hidden_dropout, 0, 1)
        check_choice("activation", self.activation, *ACTIVATIONS)
        check_choice("norm", self.norm, "none", "l2", "batch", "layer")

    def finish(self) -> nn.Module:
        """What follows each hidden layer: normalisation and activation."""
        activation = ACTIVATIONS[self.activation]()
        if self.norm == "none":
            return activation
        if self.norm == "l2":
            return nn.Sequential(activation, RowNorm())
        norm = BatchNorm if self.norm == "batch" else nn.LayerNorm
        return nn.Sequential(norm(self.hidden), activation)

    def linear(self, in_feats: int | None = None, *, bias: bool = True) -> Linear:
        """A hidden layer's linear map, or with `in_feats` the one that reads the input."""
        if in_feats is None:
            return Linear(self.hidden, self.hidden, bias=bias, dropout=self.hidden_dropout)
        first = Linear(in_feats, self.hidden, bias=bias, dropout=self.dropout)
        first.reads_features = True
        return first

    def head(self, task: str, num_classes: int, levels: int = 1) -> nn.Module:
        classifier = Linear(self.hidden, num_classes, dropout=self.hidden_dropout)
        if task == "node":
            return classifier
        width = READOUT_PARTS * levels * self.hidden
        reducer = Linear(width, self.hidden, dropout=self.hidden_dropout)
        return nn.Sequential(reducer, nn.ReLU(), classifier)


class Network(nn.Module):
    """Built as `Network(in_feats, num_classes, options, task)`; runs on a prepared graph."""

    options_type: ClassVar[type]
    sizes_optional: ClassVar[bool] = False  # whether `in_feats` and `num_classes` may be None
    head: nn.Module
    task: str

    def forward_nodes(self, adjacency: Adjacency, feat: Features) -> Tensor:
        raise NotImplementedError

    def forward_features(self, adjacency: Adjacency, feat: Features) -> Tensor:
        """The embedding of each node, or of each graph."""
        nodes = self.forward_nodes(adjacency, feat)
        return readout((adjacency, nodes)) if self.task == "graph" else nodes

    def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
        return self.head(self.forward_features(adjacency, feat))

"""PCNet (Li, Pan and Kang, AAAI 2024), as published and as a stack of PC-Conv layers."""

from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor, nn

from zoo.architectures import base
from zoo.errors import ZooError
from zoo.nn.adjacency import Adjacency
from zoo.nn.blockwise import blockwise
from zoo.nn.checks import check_choice, check_count, check_number
from zoo.nn.degrees import AMOUNT_FIGURES, DEGREE_FIGURES, amount_figures
from zoo.nn.dropout import dropout, keep_mask
from zoo.nn.linear import Features, Linear, affine
from zoo.nn.norms import BatchNorm
from zoo.nn.pcconv import PCConv
from zoo.nn.peak import peak


@dataclass(frozen=True)
class Options(base.Options):
    """The defaults give the published form. `zoo.nn.PCConv` explains the filter's options."""

    activation: str = "none"
    layers: int = 1
    order: int = 5
    terms: int = 6
    t: float = 0.5
    p: float = 2.0
    eta: float = 0.5
    theta: float | tuple[float, ...] = 1.0
    self_loops: float = 1.0
    filter_dropout: float = 0.0  # just before each filter
    node_dropout: float = 0.0  # of whole rows there: DropNode (Feng et al., NeurIPS 2020)
    # An arc u -> v carries u's features to v ("forward"), v's to u ("reverse"), or "both".
    # "auto" is one filter on an undirected graph, and becomes "both" on a directed one.
    direction: str = "auto"
    # The options of a stack:
    stem: bool = False  # a plain linear layer comes first
    root: bool = False  # each layer adds a linear map of the node's own row
    skip: str = "none"  # "sum" adds each layer's input to it; "max" takes the peak over layers
    local: float = 0.0  # the share of a branch that reads a node's own features and degrees
    local_dropout: float = 0.8  # of the input features, in that branch
    amounts: bool = False  # that branch also reads how many features a node and its neighbours have

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("layers", self.layers, 1, base.MAX_LAYERS)
        check_number("filter_dropout", self.filter_dropout, 0, 1)
        check_number("node_dropout", self.node_dropout, 0, 1)
        check_choice("direction", self.direction, "auto", "forward", "reverse", "both")
        check_choice("skip", self.skip, "none", "sum", "max")
        check_choice("stem", self.stem, False, True)
        check_choice("root", self.root, False, True)
        check_choice("amounts", self.amounts, False, True)
        check_number("local", self.local, 0, 1)
        check_number("local_dropout", self.local_dropout, 0, 1)
        if self.layers == 1 and (self.stem or self.root or self.local or self.skip != "none"):
            raise ZooError(
                "stem, root, skip and local are options of a stack: set layers to 2 or more."
            )
        Filter(self)


class Filter(nn.Module):
    """PC-Conv along the arcs, against them, or the sum of one filter for each way."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        o = self.options = options
        self.ways = ("forward", "reverse") if o.direction == "both" else (o.direction,)
        self.convs = nn.ModuleList(
            PCConv(o.order, o.terms, o.t, o.p, o.eta, theta=o.theta, self_loops=o.self_loops)
            for _ in self.ways
        )

    def forward(self, adjacency: Adjacency, signals: list[Tensor]) -> Tensor:
        """Takes one signal for each way."""
        operator = adjacency.normalized(self.options.eta, self.options.self_loops)
        if self.training:
            signals = [self._dropped(x) for x in signals]
        parts = (
            conv.filter(operator.T if way == "reverse" else operator, x)  # type: ignore[operator]
            for conv, way, x in zip(self.convs, self.ways, signals, strict=True)
        )
        return reduce(torch.add, parts)

    def _dropped(self, x: Tensor) -> Tensor:
        if rate := self.options.node_dropout:
            x = x * dropout(x.new_ones(len(x), 1), rate)
        return dropout(x, self.options.filter_dropout)


class Layer(nn.Module):
    """One layer of a stack: `H' = finish(PCConv(H W) + H W_root + b)`."""

    def __init__(self, in_feats: int | None, options: Options) -> None:
        super().__init__()
        self.filter = Filter(options)
        self.linears = nn.ModuleList(options.linear(in_feats, bias=False) for _ in self.filter.ways)
        self.root = options.linear(in_feats, bias=False) if options.root else None
        self.bias = nn.Parameter(torch.zeros(options.hidden))
        self.finish = options.finish()

    def forward(self, adjacency: Adjacency, x: Features) -> Tensor:
        out = self.filter(adjacency, [linear(x) for linear in self.linears]).add_(self.bias)
        return self.finish(out if self.root is None else out.add_(self.root(x)))


class Local(nn.Module):
    """`H = finish(X W + MLP(degrees))`, for nodes whose neighbourhood is new to a stack."""

    def __init__(self, in_feats: int, options: Options) -> None:
        super().__init__()
        self.own = replace(options, dropout=options.local_dropout).linear(in_feats, bias=False)
        self.amounts = options.amounts
        figures = DEGREE_FIGURES + AMOUNT_FIGURES * options.amounts
        self.degrees = nn.Sequential(
            BatchNorm(figures, eps=0.01),
            Linear(figures, options.hidden),
            nn.ReLU(),
            options.linear(),
        )
        self.finish = options.finish()

    def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
        figures = adjacency.degree_figures
        if self.amounts:
            figures = torch.cat([figures, amount_figures(adjacency.matrix, feat)], 1)
        return self.finish(self.degrees(figures) + self.own(feat))


class PCNet(base.Network):
    """With one layer, the published `Z = PCConv((X W_1 + b_1) W_2 + b_2)`.

    With more, a stack of `Layer`s and then a linear classifier.
    """

    options_type = Options

    def __init__(self, in_feats: int, num_classes: int, options: Options, task: str) -> None:
        super().__init__()
        self.task, self.options = task, options
        self.stem: Linear | None = None
        if options.layers == 1 or options.stem:
            self.stem = options.linear(in_feats)
        if options.layers == 1:
            self.finish, self.filter = options.finish(), Filter(options)
        else:
            widths = [None if options.stem else in_feats] + [None] * (options.layers - 1)
            self.layers = nn.ModuleList(Layer(width, options) for width in widths)
        self.head = options.head(task, num_classes)
        self.local = Local(in_feats, options) if options.local else None

    @property
    def linear(self) -> bool:
        """Whether the logits are linear in the features."""
        o = self.options
        return (o.layers, o.activation, o.norm, self.task) == (1, "none", "none", "node")

    def forward_nodes(self, adjacency: Adjacency, feat: Features) -> Tensor:
        if self.options.layers == 1:
            return self._filtered(adjacency, self._hidden(feat))
        x = feat if self.stem is None else self.stem(feat)
        outputs: list[Tensor] = []
        for layer in self.layers:
            out = layer(adjacency, x)
            if self.options.skip == "sum" and x is not feat:
                out = out + x
            x = out
            outputs = [*outputs, out] if self.options.skip == "max" else [out]
        out, share = peak(outputs), self.options.local
        if self.local is None:
            return out
        local = self.local(adjacency, feat)
        # In training one of the two speaks for each node, so neither leaves the work to the other.
        if self.training:
            return local.lerp(out, keep_mask(out[:, :1], share).to(out.dtype))
        return out.lerp(local, share)

    def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
        if self.options.layers > 1 or self.task == "graph":
            return super().forward(adjacency, feat)
        # As published, the filter comes last, where the signal is only as wide as the classes.
        return self._filtered(adjacency, self.class_scores(feat))

    def class_scores(self, feat: Features) -> Tensor:
        """The published form's signal before its filter."""
        stem, head = self.stem, self.head
        assert stem is not None and isinstance(head, Linear)
        if self.linear and not self.training:
            assert stem.bias is not None and head.bias is not None
            weight = affine(stem.weight, head.weight, None)
            return affine(feat, weight, torch.addmv(head.bias, head.weight.T, stem.bias))
        if self.options.norm != "none":
            return head(self._hidden(feat))
        weights = [*stem.parameters(), *head.parameters()]
        return blockwise(lambda rows: head(self._hidden(rows)), feat, weights)

    def _hidden(self, feat: Features) -> Tensor:
        assert self.stem is not None
        return self.finish(self.stem(feat))

    def _filtered(self, adjacency: Adjacency, x: Tensor) -> Tensor:
        return self.filter(adjacency, [x] * len(self.filter.ways))

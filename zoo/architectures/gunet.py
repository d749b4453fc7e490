"""Graph U-Net (Gao and Ji, ICML 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from zoo.architectures import base
from zoo.errors import ZooError
from zoo.nn.adjacency import Adjacency
from zoo.nn.checks import check_choice, check_number
from zoo.nn.gpool import GPool, Level
from zoo.nn.gunpool import unpool
from zoo.nn.linear import Features, Linear
from zoo.nn.readout import readout
from zoo.nn.unetconv import UNetConv

# With graph power, each level doubles the cost of a convolution.
MAX_DEPTH = 10


@dataclass(frozen=True)
class Options(base.Options):
    """`zoo.nn.GPool` explains `ratios`, one for each level, and `power`."""

    hidden: int = 32
    hidden_dropout: float = 0.0
    ratios: tuple[float, ...] = (0.5, 0.5, 0.5)
    pool: bool = True  # False keeps the same convolutions, all on the input graph
    power: str = "normalized"
    self_loops: float = 2.0
    skip: str = "sum"
    branch_scale: float = 1.0  # of each unpooled branch, where it meets its skip
    residual: bool = False  # each hidden convolution adds its input to its output

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.ratios, tuple) or not 1 <= len(self.ratios) <= MAX_DEPTH:
            raise ZooError(f"ratios must list 1 to {MAX_DEPTH} levels; got {self.ratios!r}.")
        for ratio in self.ratios:
            GPool(1, ratio, power=self.power, self_loops=self.self_loops)
        check_choice("pool", self.pool, False, True)
        check_choice("residual", self.residual, False, True)
        check_choice("skip", self.skip, "sum", "concat")
        check_number("branch_scale", self.branch_scale)


class Block(nn.Module):
    def __init__(self, in_feats: int, dropout: float, options: Options) -> None:
        super().__init__()
        self.conv = UNetConv(
            in_feats, options.hidden, self_loops=options.self_loops, dropout=dropout
        )
        self.finish = options.finish()

    def forward(self, adjacency: Adjacency, x: Features) -> Tensor:
        return self.finish(self.conv(adjacency, x))


class GraphUNet(base.Network):
    """An embedding convolution, encoders, decoders and a last convolution.

    An encoder is gPool and a convolution. A decoder is gUnpool, the skip from the encoder of the
    same level, and a convolution. A graph task reads out every level on the way up.
    """

    options_type = Options

    def __init__(self, in_feats: int, num_classes: int, options: Options, task: str) -> None:
        super().__init__()
        o = self.options = options
        self.task = task
        joined = o.hidden * (2 if o.skip == "concat" else 1)
        self.stem = Block(in_feats, o.dropout, o)
        self.stem.conv.linear.reads_features = True
        self.pools = nn.ModuleList(
            GPool(o.hidden, ratio, power=o.power, self_loops=o.self_loops)
            for ratio in (o.ratios if o.pool else ())
        )
        self.encoders = nn.ModuleList(Block(o.hidden, o.hidden_dropout, o) for _ in o.ratios)
        self.decoders = nn.ModuleList(Block(joined, o.hidden_dropout, o) for _ in o.ratios)
        self.head = o.head(task, num_classes, levels=len(o.ratios) + 1)

    def encode(self, adjacency: Adjacency, feat: Features) -> list[Level]:
        """Each level after its convolution, from the input graph down."""
        x = self.stem(adjacency, feat)
        levels = [Level(adjacency, x, torch.arange(len(x), device=x.device), x.new_zeros(len(x)))]
        for depth, encoder in enumerate(self.encoders):
            level = levels[-1]
            if self.options.pool:
                level = self.pools[depth].select(level.adjacency, level.feat)  # type: ignore[operator]
            x = self._convolve(encoder, level.adjacency, level.feat, level.feat)
            levels.append(Level(level.adjacency, x, level.index, level.score))
        return levels

    def forward_features(self, adjacency: Adjacency, feat: Features) -> Tensor:
        outputs = self._decode(adjacency, feat)
        if self.task == "graph":
            return readout(*outputs)
        return adjacency.normalized(0.5, self.options.self_loops) @ outputs[-1][1]

    def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
        if self.task == "graph":
            return super().forward(adjacency, feat)
        # The last convolution, with its linear map first, so that it propagates fewer columns.
        assert isinstance(self.head, Linear) and self.head.bias is not None
        scores = self.head.project(self._decode(adjacency, feat)[-1][1])
        return adjacency.normalized(0.5, self.options.self_loops).affine(scores, self.head.bias)

    def _decode(self, adjacency: Adjacency, feat: Features) -> list[tuple[Adjacency, Tensor]]:
        o = self.options
        *finer, level = self.encode(adjacency, feat)
        outputs = [(level.adjacency, level.feat)]
        for decoder in self.decoders:
            branch, index, level = outputs[-1][1], level.index, finer.pop()
            if o.branch_scale != 1:
                branch = branch * o.branch_scale
            if o.pool:
                branch = unpool(branch, index, len(level.feat))
            joined = level.feat + branch if o.skip == "sum" else torch.cat([level.feat, branch], 1)
            x = self._convolve(decoder, level.adjacency, joined, level.feat)
            outputs.append((level.adjacency, x))
        return outputs

    def _convolve(self, block: nn.Module, adjacency: Adjacency, x: Tensor, own: Tensor) -> Tensor:
        out = block(adjacency, x)
        return out + own if self.options.residual else out

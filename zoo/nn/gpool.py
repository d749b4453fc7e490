"""gPool (Gao and Ji, ICML 2019)."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.importing import late
from zoo.nn.adjacency import Adjacency
from zoo.nn.arcs import POOLED
from zoo.nn.checks import check_choice, check_count, check_number
from zoo.nn.kernels import repeated, single_pass
from zoo.nn.linear import as_features, check_width, dense
from zoo.nn.power import POWERS, Restricted, build, restrict

# Scores that differ by less than this many rounding steps of their row's length are tied.
TIE = 100


@dataclass(frozen=True)
class Pooled:
    """A coarser graph. Its node `i` was node `index[i]`, and had the score `score[i]`."""

    graph: dgl.DGLGraph
    feat: Tensor
    edge_weight: Tensor
    index: Tensor
    score: Tensor


@dataclass(frozen=True)
class Level:
    """The same, with an adjacency that need not be built."""

    adjacency: Adjacency
    feat: Tensor
    index: Tensor
    score: Tensor


class GPool(nn.Module):
    """Keeps the nodes of each graph that project furthest along a learned direction `p`.

        y = X p / ‖p‖        index = top k of y        X' = X[index] * sigmoid(y[index])

    Nodes that tie with the k-th are all kept, so that node order never matters, and kept nodes
    stay in their order. `X` is (nodes, in_feats). No gradient flows through the new edge weights.

    Args:
        ratio: A float in (0, 1] is the share of each graph to keep, rounded up; an int is a count.
        power: The new adjacency, at `[index, index]`. "normalized" is `S S` with
            `S = D^-1/2 (A + 2I) D^-1/2`; "counts" is the paper's `(A + I)²`, with the same links
            and unbounded weights; "none" is `A`.
        self_loops: The weight of `I` in `S`.
    """

    def __init__(
        self,
        in_feats: int,
        ratio: float = 0.5,
        *,
        power: str = "normalized",
        self_loops: float = 2.0,
    ) -> None:
        super().__init__()
        check_count("in_feats", in_feats)
        check_choice("power", power, *POWERS)
        check_number("self_loops", self_loops)
        _check_ratio(ratio)
        self.ratio, self.power, self.self_loops = ratio, power, self_loops
        bound = in_feats**-0.5
        self.projection = nn.Parameter(torch.empty(in_feats).uniform_(-bound, bound))

    def forward(
        self, graph: dgl.DGLGraph, feat: Tensor, edge_weight: Tensor | None = None
    ) -> Pooled:
        like = self.projection
        adjacency = Adjacency.of(graph, edge_weight, "given", like.device, like.dtype)
        with single_pass():
            level = self.select(adjacency, dense(as_features(feat, adjacency.num_nodes, like)))
        assert isinstance(level.adjacency.matrix, Restricted)
        matrix = build(level.adjacency.matrix)
        pooled, _ = Adjacency(matrix, level.adjacency.sizes).graph
        pooled.edata[POOLED] = torch.ones(pooled.num_edges(), dtype=torch.bool)
        pooled = pooled.to(graph.device)
        return Pooled(pooled, level.feat, matrix.entries(), level.index, level.score)

    def select(self, adjacency: Adjacency, x: Tensor) -> Level:
        check_width(x, self.projection.shape[0])
        with torch.no_grad():
            score = x.mv(_direction(self.projection))
            index, sizes = self._top(x, score, adjacency.sizes)
        if repeated(x) and x.dtype == score.dtype:
            out, score = _Gated.apply(x, self.projection, index, score)
        else:
            out, score = _gated(x, self.projection, index)
        matrix = restrict(adjacency, index, self.power, self.self_loops).stored_if_sparse()
        return Level(Adjacency(matrix, sizes), out, index, score)

    def _top(self, x: Tensor, score: Tensor, sizes: np.ndarray) -> tuple[Tensor, np.ndarray]:
        share, most = 1.0, x.shape[0]
        if isinstance(self.ratio, Integral):
            most = min(int(self.ratio), most)
        else:
            # As printed, so that neither 0.6 nor its float32 twin rounds 25 nodes up to 16.
            share = float(str(self.ratio)) * (1 - 1e-12)
        figures = (score, torch.linalg.vector_norm(x, dim=1))
        scores, length = (figure.to("cpu", torch.float64).numpy() for figure in figures)
        tie = TIE * torch.finfo(x.dtype).eps
        index, sizes = late("zoo.compiled.top").top(scores, length, sizes, share, most, tie)
        return torch.from_numpy(index).to(x.device), sizes

    def extra_repr(self) -> str:
        return f"{len(self.projection)}, ratio={self.ratio}, power={self.power!r}"


def _direction(projection: Tensor) -> Tensor:
    return projection / torch.linalg.vector_norm(projection).clamp_min(1e-12)


def _gated(x: Tensor, projection: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The kept rows, gated, and their scores."""
    kept = x.index_select(0, index)
    score = kept.mv(_direction(projection))
    return kept * score.sigmoid().unsqueeze(1), score


class _Gated(torch.autograd.Function):
    """The same in compiled loops, given the `score` of every row."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, projection: Tensor, index: Tensor, score: Tensor) -> Any:
        score, out = score.index_select(0, index), x.new_empty(len(index), x.shape[1])
        ctx.save_for_backward(x, projection, index)
        ctx.gate = score.sigmoid().numpy()
        late("zoo.compiled.gate").forward(*_arrays(x, index), ctx.gate, out.numpy())
        return out, score

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, projection, index = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            pull = torch.func.vjp(partial(_gated, index=index), x, projection)[1]
            return *pull(grads), None, None
        by_x, rest = x.new_zeros(x.shape), _arrays(projection, *grads)
        loop = late("zoo.compiled.gate").backward
        by_projection = loop(*_arrays(x, index), ctx.gate, *rest, by_x.numpy())
        return by_x, torch.from_numpy(by_projection), None, None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.contiguous().numpy() for tensor in tensors]


def _check_ratio(ratio: object) -> None:
    most = np.inf if isinstance(ratio, Integral) else 1
    if isinstance(ratio, bool) or not isinstance(ratio, Real) or not 0 < float(ratio) <= most:
        raise ZooError(f"ratio must be a share in (0, 1] or a number of nodes; got {ratio!r}.")

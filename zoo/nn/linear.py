"""Node features, dense or sparse, and the linear map that reads either."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.nn.dropout import dropout, masked
from zoo.nn.kernels import WIDEST, compiled_product, product_threads
from zoo.nn.sparse import Sparse

Features = Tensor | Sparse

# Up to this many columns, a compiled product is faster than BLAS: four rows fit in registers.
THIN = WIDEST if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8
# Under this many inputs, that saves less than a call through autograd costs.
_TRACED = 100_000
_DEEPEST = 100_000

_drawing = ContextVar("drawing", default=True)


@contextmanager
def undrawn() -> Iterator[None]:
    """For a while a new `Linear` draws no weights, since saved ones will overwrite them."""
    before = _drawing.set(False)
    try:
        yield
    finally:
        _drawing.reset(before)


def as_features(feat: Features, num_nodes: int, like: Tensor) -> Features:
    """`feat`, checked for one row a node, in the type and on the device of `like`."""
    if not isinstance(feat, Sparse):
        feat = torch.as_tensor(feat)
    if len(feat.shape) != 2 or feat.shape[0] != num_nodes:
        raise ZooError(
            f"The features have shape {tuple(feat.shape)}; expected a matrix with one row for "
            f"each of the graph's {num_nodes} nodes."
        )
    if isinstance(feat, Tensor) and feat.layout != torch.strided:
        feat = Sparse.from_torch(feat)
    return feat.to(like.device, like.dtype)


def dense(feat: Features) -> Tensor:
    return feat.to_torch.to_dense() if isinstance(feat, Sparse) else feat


def check_width(x: Features, width: int) -> None:
    if x.shape[1] != width:
        raise ZooError(f"The layer takes {width} features, but got {x.shape[1]}.")


def affine(x: Features, weight: Tensor, bias: Tensor | None) -> Tensor:
    check_width(x, weight.shape[0])
    if isinstance(x, Sparse):
        return x @ weight if bias is None else x.affine(weight, bias)
    if threads := _dense_threads(x, weight, bias):
        if torch.is_grad_enabled():
            return _Affine.apply(x, weight, bias)
        return compiled_product(threads, len(x), x.numpy(), weight, bias, module="dense")
    return x @ weight if bias is None else torch.addmm(bias, x, weight)


def _dense_threads(x: Tensor, weight: Tensor, bias: Tensor | None) -> int:
    if weight.shape[1] > THIN or (torch.is_grad_enabled() and x.numel() < _TRACED):
        return 0
    # A transposed `x` is read once for every four of its rows, so it must fit in the cache.
    if not (x.is_contiguous() or (x.T.is_contiguous() and x.shape[1] <= _DEEPEST)):
        return 0
    if torch.is_grad_enabled():
        x, weight, bias = x.detach(), weight.detach(), None if bias is None else bias.detach()
    return product_threads(x.numel(), weight, x, bias)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return affine(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            affine(grad, weight.T, None) if for_x else None,
            affine(x.T, grad, None) if for_weight else None,
            grad.sum(0) if for_bias else None,
        )


class Linear(nn.Module):
    """`dropout(X) W + b`. `W` is (in, out), so that a sparse row reads whole rows of it."""

    reads_features = False  # whether each row of `W` belongs to one of the graph's features

    def __init__(
        self, in_feats: int, out_feats: int, *, bias: bool = True, dropout: float = 0.0
    ) -> None:
        super().__init__()
        weight, bound = torch.empty(in_feats, out_feats), math.sqrt(6 / (in_feats + out_feats))
        self.weight = nn.Parameter(weight.uniform_(-bound, bound) if _drawing.get() else weight)
        self.bias = nn.Parameter(torch.zeros(out_feats)) if bias else None
        self.dropout = dropout

    def forward(self, x: Features) -> Tensor:
        return self.project(x, self.bias)

    def project(self, x: Features, bias: Tensor | None = None) -> Tensor:
        return affine(*self.factors(x), bias)

    def factors(self, x: Features) -> tuple[Features, Tensor]:
        """Two matrices whose product is `dropout(X) W`."""
        weight: Tensor = self.weight
        if self.training and self.dropout:
            if isinstance(x, Sparse):
                x = Sparse(x.pattern, dropout(x.entries(), self.dropout))
            elif not x.is_cpu:
                x = dropout(x, self.dropout)
            else:
                # Scaling the weights in place of the rows saves a pass over the rows.
                x, weight = masked(x, self.dropout), weight / (1 - self.dropout)
        return x, weight

    def extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, {self.weight.shape[1]}, dropout={self.dropout}"

"""The propagation operator: a matrix that is known only by its product with node signals."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.nn.buffers import times


class Operator(ABC):
    """A matrix `M`, where `M[v, u]` is the weight of the message from `u` to `v`.

    `M @ x` keeps nothing for the backward pass, which is one product with `M.T`.
    """

    shape: tuple[int, int]
    dtype: torch.dtype
    device: torch.device
    symmetric: bool = False
    # True when the entries themselves need a gradient: autograd then traces `product`.
    requires_grad: bool = False

    @abstractmethod
    def product(self, x: Tensor) -> Tensor:
        """`M x` as a new tensor, for `x` of shape (columns, width)."""

    def product_plus(self, x: Tensor, y: Tensor, gain: Tensor | None = None) -> Tensor:
        """`M x + gain y`. `y` is a matrix or one row, and `gain` a column or one number."""
        return add_scaled(self.product(x), y, gain)

    def horner(self, coefficients: Tensor, x: Tensor) -> Tensor:
        """`Σ_n c_n M^n x`."""
        *lower, highest = coefficients.unbind()
        out = times(x, highest)
        for coefficient in reversed(lower):
            out = self.product_plus(out, x, coefficient)
        return out

    @abstractmethod
    def transpose(self) -> Operator: ...

    @property
    def T(self) -> Operator:
        return self if self.symmetric else self._transposed

    @cached_property
    def _transposed(self) -> Operator:
        return self.transpose()

    def __matmul__(self, x: Tensor) -> Tensor:
        if self.requires_grad or not x.requires_grad:
            return self.product(x)
        return _Product.apply(self, x, None)

    def affine(self, x: Tensor, bias: Tensor) -> Tensor:
        """`M @ x + bias`."""
        if self.requires_grad or not torch.is_grad_enabled():
            return self.product_plus(x, bias)
        return _Product.apply(self, x, bias)

    @property
    def stored(self) -> Operator:
        """The same matrix in one piece, if that takes no more memory than its arcs."""
        return self

    def weighted(self) -> Operator:
        """The same matrix, with a value for each entry where it stores entries."""
        return self

    def row_sums(self) -> Tensor:
        ones = torch.ones(self.shape[1], 1, dtype=self.dtype, device=self.device)
        return self.product(ones)

    def scaled(self, left: Tensor, right: Tensor, diagonal: Tensor | None) -> Operator:
        """`diag(left) M diag(right) + diag(diagonal)`, each given as a column."""
        return Scaled(self, left, right, diagonal)

    def normalized(self, eta: float, self_loops: float) -> Operator:
        """`D_in^-η (M + sI) D_out^-η`, with the degrees of `M + sI`."""
        left = inverse_power(self.row_sums(), self_loops, eta)
        right = left if self.symmetric else inverse_power(self.T.row_sums(), self_loops, eta)
        return self.scaled(left, right, self_loops * left * right if self_loops else None)

    def _follow(self, inner: Operator, size: int) -> None:
        self.shape = (size, size)
        self.dtype, self.device = inner.dtype, inner.device
        self.symmetric, self.requires_grad = inner.symmetric, inner.requires_grad


class Scaled(Operator):
    """`diag(left) M diag(right) + diag(diagonal)`, applied factor by factor.

    Signals up to `stored_up_to` wide use the product of the factors instead, made on first need.
    """

    def __init__(
        self,
        inner: Operator,
        left: Tensor,
        right: Tensor,
        diagonal: Tensor | None,
        stored_up_to: int = 0,
    ) -> None:
        self.stored_up_to = stored_up_to
        self._follow(inner, inner.shape[0])
        self.symmetric = inner.symmetric and left is right
        self.inner, self.left, self.right, self.diagonal = inner, left, right, diagonal

    def product(self, x: Tensor) -> Tensor:
        if x.shape[1] <= self.stored_up_to:
            return self.stored.product(x)
        out = self.inner.product(times(x, self.right)).mul_(self.left)
        return out if self.diagonal is None else out.addcmul_(x, self.diagonal)

    def product_plus(self, x: Tensor, y: Tensor, gain: Tensor | None = None) -> Tensor:
        if x.shape[1] <= self.stored_up_to:
            return self.stored.product_plus(x, y, gain)
        return super().product_plus(x, y, gain)

    def horner(self, coefficients: Tensor, x: Tensor) -> Tensor:
        if x.shape[1] <= self.stored_up_to:
            return self.stored.horner(coefficients, x)
        return super().horner(coefficients, x)

    @cached_property
    def stored(self) -> Operator:
        return self.inner.weighted().scaled(self.left, self.right, self.diagonal)

    def transpose(self) -> Operator:
        return Scaled(self.inner.T, self.right, self.left, self.diagonal, self.stored_up_to)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, x: Tensor, bias: Tensor | None) -> Tensor:
        ctx.operator = operator
        return operator.product(x) if bias is None else operator.product_plus(x, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        _, for_x, for_bias = ctx.needs_input_grad
        return None, ctx.operator.T @ grad if for_x else None, grad.sum(0) if for_bias else None


def add_scaled(out: Tensor, y: Tensor, gain: Tensor | None) -> Tensor:
    return out.add_(y) if gain is None else out.addcmul_(y, gain)


def inverse_power(degree: Tensor, self_loops: float, eta: float) -> Tensor:
    if degree.numel() and not degree.max().item() < torch.inf:
        raise ZooError(
            f"A node's degree overflows {degree.dtype}. Scale the edge weights down or, with "
            "power='counts', use the default power='normalized'."
        )
    # A node of degree zero has no entry to scale, so any finite factor is right.
    degree = degree + self_loops if self_loops else degree.masked_fill(degree == 0, 1)
    return degree.pow(-eta)

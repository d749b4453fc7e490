"""PC-Conv (Li, Pan and Kang, AAAI 2024)."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import dgl
import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.nn.adjacency import Adjacency
from zoo.nn.checks import check_count, check_number
from zoo.nn.linear import Features, as_features, dense
from zoo.nn.operator import Operator

MAX_ORDER = 64
MAX_TERMS = 64


class PCConv(nn.Module):
    """A learned sum of Poisson-Charlier filters.

    With `Â = (D+I)^-η (A+I) (D+I)^-η` and `L̃ = (p-1) I - Â`:

        Z = θ_0 X + Σ_(k=1..K) θ_k Σ_(n<N) C_n(k, t) (-L̃)^n X / n!

    The inner sum tends to `(I - L̃)^k exp(t L̃)`: a low-pass filter joined with the heterophilic
    heat kernel. The layer is folded into one polynomial in `Â`, so it costs `N - 1` sparse
    products whatever `K` is. `X` and `Z` are both (nodes, width).

    Args:
        order: `K`, the number of filters.
        terms: `N`, the length of each series. The layer reaches `N - 1` hops.
        t: The scale of the heat kernel; 0 turns it off.
        p: Shifts the spectrum of `L̃` by `p - 2`.
        eta: `η`, the exponent of the degrees. On a directed graph the in-degree scales the
            receiver and the out-degree the sender.
        theta: Where `θ` starts: one value for all, or the first values, with zeros after them.
        self_loops: The weight of `I` in `A + I`. The graph's own self-loops are replaced.
    """

    def __init__(
        self,
        order: int = 5,
        terms: int = 6,
        t: float = 0.5,
        p: float = 2.0,
        eta: float = 0.5,
        *,
        theta: float | Sequence[float] = 1.0,
        self_loops: float = 1.0,
    ) -> None:
        super().__init__()
        check_count("order", order, 1, MAX_ORDER)
        check_count("terms", terms, 1, MAX_TERMS)
        for name, value in {"t": t, "p": p, "eta": eta, "self_loops": self_loops}.items():
            check_number(name, value)
        start = list(theta) if isinstance(theta, Sequence) else [theta] * (order + 1)
        if len(start) > order + 1:
            raise ZooError(f"theta has {len(start)} values; order {order} takes {order + 1}.")
        for value in start:
            check_number("theta", value, -math.inf)
        self.order, self.terms, self.t, self.p = order, terms, t, p
        self.eta, self.self_loops = eta, self_loops
        start += [0] * (order + 1 - len(start))
        self.theta = nn.Parameter(torch.tensor([float(value) for value in start]))
        # Not a buffer: it follows from the options, and `.float()` must not round it.
        self._basis = torch.tensor(_basis(order, terms, t, p), device="cpu")

    def coefficients(self) -> Tensor:
        """`c`, in float64, such that the layer is `Σ_n c_n Â^n X`."""
        theta = self.theta
        if self._basis.device != theta.device:
            with torch.inference_mode(False):
                self._basis = self._basis.to(theta.device)
        return theta.double() @ self._basis

    def response(self, frequencies: ArrayLike) -> Tensor:
        """The gain at eigenvalues of `L = I - Â`, from 0 (smooth) to 2 (alternating)."""
        points = 1 - torch.as_tensor(frequencies, dtype=torch.float64, device=self.theta.device)
        powers = points[..., None] ** torch.arange(self.terms, device=points.device)
        return (powers @ self.coefficients()).to(self.theta.dtype).detach()

    def forward(
        self, graph: dgl.DGLGraph | Adjacency, feat: Features, edge_weight: Tensor | None = None
    ) -> Tensor:
        adjacency = Adjacency.of(graph, edge_weight, "given", self.theta.device, self.theta.dtype)
        x = dense(as_features(feat, adjacency.num_nodes, self.theta))
        return self.filter(adjacency.normalized(self.eta, self.self_loops), x)

    def filter(self, operator: Operator, x: Tensor) -> Tensor:
        """The layer, with `operator` as `Â`."""
        return polynomial(operator, self.coefficients().to(x.dtype), x)

    def extra_repr(self) -> str:
        return f"order={self.order}, terms={self.terms}, t={self.t}, p={self.p}, eta={self.eta}"


def polynomial(operator: Operator, coefficients: Tensor, x: Tensor) -> Tensor:
    """`Σ_n c_n M^n x`. Neither pass stores a power."""
    if operator.requires_grad or not torch.is_grad_enabled():
        return operator.horner(coefficients, x)
    return _Polynomial.apply(operator, coefficients, x)


class _Polynomial(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, operator: Operator, coefficients: Tensor, x: Tensor) -> Tensor:
        ctx.operator = operator
        ctx.save_for_backward(coefficients, x)
        return operator.horner(coefficients, x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        coefficients, x = ctx.saved_tensors
        first, *higher = coefficients.unbind()
        flat, power = x.reshape(-1), grad.contiguous()
        grad_x, slopes = power * first, [power.view(-1).dot(flat)]
        for coefficient in higher:
            power = ctx.operator.T @ power
            grad_x.addcmul_(power, coefficient)
            slopes.append(power.view(-1).dot(flat))
        return None, torch.stack(slopes), grad_x


@lru_cache(maxsize=64)
def _basis(order: int, terms: int, t: float, p: float) -> np.ndarray:
    """Row `k` holds filter `k` as coefficients of `Â^0 .. Â^(N-1)`."""
    # `C_n(k, t) / n!` is the n-th coefficient of `(1 + z)^k exp(-tz)`. Multiplying the two series
    # is stable for any `n`, which the three-term recurrence is not.
    heat = [(-t) ** n / math.factorial(n) for n in range(terms)]
    series = np.zeros((order + 1, terms))
    series[0, 0] = 1
    for k in range(1, order + 1):
        series[k] = np.convolve([float(math.comb(k, j)) for j in range(k + 1)], heat)[:terms]
    # z = -L̃ = Â + (1 - p) I
    shift = np.zeros((terms, terms))
    for n in range(terms):
        shift[n, : n + 1] = [math.comb(n, j) * (1.0 - p) ** (n - j) for j in range(n + 1)]
    return series @ shift

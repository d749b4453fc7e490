"""The adjacency of a pooled level: as an operator, or as a stored matrix."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.sparse import bmat, csr_matrix
from torch import Tensor

from zoo.errors import ZooError
from zoo.importing import late
from zoo.nn.adjacency import Adjacency
from zoo.nn.gunpool import unpool
from zoo.nn.kernels import compilable, repeated
from zoo.nn.operator import Operator
from zoo.nn.sparse import Sparse

POWERS = ("normalized", "counts", "none")
# A stored square takes about 40 bytes an edge by the time it is a DGL graph.
MAX_POOLED_EDGES = 100_000_000
# A square of up to this many entries saves more in calls than it costs.
_SMALL_SQUARE = 30_000

# The CSR arrays of `M[index]` and of `M[:, index]`.
Halves = tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]


def restrict(adjacency: Adjacency, index: Tensor, power: str, self_loops: float) -> Restricted:
    """The links among the kept nodes: `(S S)`, `(A + I)²` or `A`, at `[index, index]`."""
    if power == "none":
        return Restricted(adjacency.matrix, index, 1)
    counts = power == "counts"
    step = adjacency.normalized(0, 1) if counts else adjacency.normalized(0.5, self_loops)
    return Restricted(step, index, 2)


class Restricted(Operator):
    """`M^times[index, index]`, without building the power.

    A signal is scattered into the level above, propagated there, and gathered again. Where `M` is
    stored, its kept rows and kept columns do the same with half the arcs.
    """

    def __init__(self, inner: Operator, index: Tensor, times: int) -> None:
        self._follow(inner, len(index))
        self.inner, self.index, self.times = inner, index, times

    def product(self, x: Tensor) -> Tensor:
        if self._halves is not None:
            return self._factored.product(x)
        out = unpool(x, self.index, self.inner.shape[0])
        for _ in range(self.times):
            out = self.inner.product(out)
        return out.index_select(0, self.index)

    def scaled(self, left: Tensor, right: Tensor, diagonal: Tensor | None) -> Operator:
        if self._halves is None:
            return super().scaled(left, right, diagonal)
        (rows, columns), rescaled = self._halves, late("zoo.compiled.square").rescaled
        halves = (
            rescaled(*rows, left.numpy().ravel(), True),
            rescaled(*columns, right.numpy().ravel(), False),
        )
        return _Factored.of(halves, diagonal, self.symmetric and left is right)

    def stored_if_sparse(self) -> Operator:
        """The square in one piece, where it is hardly larger than `M`."""
        if not repeated(self) or self._halves is None:
            return self
        rows, columns = self._halves
        arrays = late("zoo.compiled.square").multiply(*rows, *columns, _SMALL_SQUARE)
        return Sparse.from_arrays(arrays, self.shape[1], self.symmetric) if len(arrays[0]) else self

    def transpose(self) -> Operator:
        return Restricted(self.inner.T, self.index, self.times)

    @cached_property
    def _factored(self) -> Operator:
        assert self._halves is not None
        return _Factored.of(self._halves, None, self.symmetric)

    @cached_property
    def _halves(self) -> Halves | None:
        if self.times == 1 or self.requires_grad or not compilable(self):
            return None
        if not isinstance(matrix := self.inner.stored, Sparse):
            return None
        square = late("zoo.compiled.square")
        arguments = (*matrix.weighted().arrays, self.index.numpy())
        return square.kept_rows(*arguments), square.kept_columns(*arguments)


class _Factored(Operator):
    """`L R + diag(diagonal)`."""

    def __init__(
        self, left: Operator, right: Operator, diagonal: Tensor | None, symmetric: bool
    ) -> None:
        self._follow(left, left.shape[0])
        self.left, self.right, self.diagonal, self.symmetric = left, right, diagonal, symmetric

    @classmethod
    def of(cls, halves: Halves, diagonal: Tensor | None, symmetric: bool) -> _Factored:
        rows, columns = halves
        left = Sparse.from_arrays(rows, len(columns[0]) - 1)
        return cls(left, Sparse.from_arrays(columns, left.shape[0]), diagonal, symmetric)

    def product(self, x: Tensor) -> Tensor:
        half = self.right.product(x)
        if self.diagonal is None:
            return self.left.product(half)
        return self.left.product_plus(half, x, self.diagonal)

    def transpose(self) -> Operator:
        return _Factored(self.right.T, self.left.T, self.diagonal, False)


def build(level: Restricted) -> Sparse:
    """The same matrix, stored. Refused, before it is made, if it could pass the limit."""
    inner = level.inner.stored
    assert isinstance(inner, Sparse)
    matrix = inner.pattern.to_scipy(inner.entries().detach().cpu().numpy())
    kept = level.index.cpu().numpy()
    rows = matrix[kept]
    result = rows[:, kept] if level.times == 1 else _square(rows, matrix[:, kept])
    return Sparse.from_scipy(result).to(inner.device, inner.dtype)


def _square(rows: csr_matrix, columns: csr_matrix) -> csr_matrix:
    # A row of the square has no more entries than two-step walks, nor than its component has nodes.
    links = csr_matrix((np.ones(rows.nnz), rows.indices, rows.indptr), rows.shape)
    bounds = links @ np.diff(columns.indptr)
    if bounds.sum() > MAX_POOLED_EDGES:
        from scipy.sparse.csgraph import connected_components

        both = bmat([[None, rows], [columns, None]])
        component = connected_components(both, directed=False)[1][: len(bounds)]
        bounds = np.minimum(bounds, np.bincount(component)[component])
    if bounds.sum() > MAX_POOLED_EDGES:
        raise ZooError(
            f"The pooled graph could have {bounds.sum():,.0f} edges; the limit is "
            f"{MAX_POOLED_EDGES:,}. Use GPool(power='none'), or the 'gunet' architecture, which "
            "does without it."
        )
    return rows @ columns

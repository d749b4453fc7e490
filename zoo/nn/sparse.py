"""Stored sparse matrices, for adjacencies and for wide features, and the kernels behind them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import dgl
import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from zoo.nn.operator import Operator, Scaled

# From this mean degree, scaling rows around an unweighted kernel beats a weight per arc.
DENSE_DEGREE = 32
# From this many arcs, a weight per arc costs more memory than its speed is worth.
HUGE = 50_000_000
# Up to this many entries, the cost of calling a kernel outweighs its speed.
SMALL = 30_000
# From this many rows a signal outgrows the cache, and only `embedding_bag` fetches ahead.
TALL = 200_000
# The widths up to which MKL's CSR product, and then DGL's kernel, keep up with `embedding_bag`.
MKL_WIDTH = 5 if torch.backends.mkl.is_available() else 0
DGL_WIDTH = 8


@contextmanager
def quiet_csr() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly disabled")
        yield


class Pattern:
    """Where the entries of a CSR matrix lie. Matrices that differ only in values share one."""

    def __init__(self, indptr: Tensor, indices: Tensor, columns: int) -> None:
        kind = torch.int32 if max(len(indices) + len(indptr), columns) < 2**31 else torch.int64
        self.indptr, self.indices = indptr.to(kind), indices.to(kind)
        self.shape = (len(indptr) - 1, columns)
        self._rows: Tensor | None = None

    @classmethod
    def of(cls, matrix: csr_matrix, device: torch.device | str = "cpu") -> Pattern:
        indptr, indices = (torch.from_numpy(a).to(device) for a in (matrix.indptr, matrix.indices))
        return cls(indptr, indices, matrix.shape[1])

    def to_scipy(self, values: np.ndarray) -> csr_matrix:
        indices, indptr = self.indices.cpu().numpy(), self.indptr.cpu().numpy()
        return csr_matrix((values, indices, indptr), shape=self.shape)

    @property
    def rows(self) -> Tensor:
        """The row of each entry. It is as large as the pattern, so a tall one does not keep it."""
        rows = self._rows
        if rows is None:
            rows = torch.repeat_interleave(self.indptr.diff(), output_size=len(self.indices))
            self._rows = rows if self.shape[0] < TALL else None
        return rows

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose's pattern, and for each of its entries the position of that entry here."""
        positions = torch.arange(len(self.indices), dtype=self.indices.dtype).numpy()
        flipped = self.to_scipy(positions).T.tocsr()
        device = self.indices.device
        return Pattern.of(flipped, device), torch.from_numpy(flipped.data).to(device)

    @cached_property
    def with_diagonal(self) -> tuple[Pattern, Tensor]:
        """This pattern with the diagonal entry at the end of each row, and a mask of the others."""
        steps = torch.arange(len(self.indptr)).to(self.indptr)
        indptr = self.indptr + steps
        ends = indptr[1:].long() - 1
        others = steps.new_ones(len(self.indices) + len(ends), dtype=torch.bool)
        others.index_fill_(0, ends, False)
        indices = steps.new_empty(len(others)).masked_scatter_(others, self.indices)
        return Pattern(indptr, indices.index_copy_(0, ends, steps[:-1]), self.shape[1]), others

    @cached_property
    def graph(self) -> dgl.DGLGraph:
        """The same arrays, uncopied, as a DGL graph."""
        arrays = (self.indptr, self.indices, self.indices.new_empty(0))
        return dgl.graph(("csc", arrays), num_nodes=self.shape[0], idtype=self.indices.dtype)


class Sparse(Operator):
    """A CSR matrix. `values=None` stands for ones."""

    def __init__(
        self,
        pattern: Pattern,
        values: Tensor | None = None,
        *,
        dtype: torch.dtype = torch.float32,
        symmetric: bool = False,
    ) -> None:
        self.pattern, self.values, self.symmetric = pattern, values, symmetric
        self.shape, self.device = pattern.shape, pattern.indices.device
        self.dtype = dtype if values is None else values.dtype
        self.requires_grad = values is not None and values.requires_grad
        rows, count = pattern.shape[0], len(pattern.indices)
        self._csr_width: float = 0
        if self.device.type != "cpu" and not self.requires_grad:
            self._csr_width = np.inf
        elif values is not None and not self.requires_grad and count > SMALL:
            self._csr_width = MKL_WIDTH if pattern.shape[1] < TALL else 0
        self._separable = (
            values is None and rows == pattern.shape[1] and count > min(DENSE_DEGREE * rows, HUGE)
        )

    @classmethod
    def from_torch(cls, matrix: Tensor) -> Sparse:
        with quiet_csr():
            csr = matrix.to_sparse_csr()
        return cls(Pattern(csr.crow_indices(), csr.col_indices(), csr.shape[1]), csr.values())

    @classmethod
    def from_scipy(cls, matrix: csr_matrix) -> Sparse:
        return cls(Pattern.of(matrix), torch.from_numpy(matrix.data))

    def entries(self) -> Tensor:
        if self.values is not None:
            return self.values
        return torch.ones(len(self.pattern.indices), dtype=self.dtype, device=self.device)

    def weighted(self) -> Sparse:
        return Sparse(self.pattern, self.entries(), symmetric=self.symmetric)

    def product(self, x: Tensor) -> Tensor:
        pattern, x, width = self.pattern, x.contiguous(), x.shape[1]
        if width <= self._csr_width:
            return self.csr_product(x)
        if self._separable and width <= DGL_WIDTH:
            return dgl.ops.copy_u_sum(pattern.graph, x)
        # The bare op: `F.embedding_bag` spends as long on checks as a small graph on the sum.
        return torch.embedding_bag(
            x, pattern.indices, pattern.indptr, False, 0, False, self.values, True
        )[0]

    def csr_product(self, x: Tensor) -> Tensor:
        """The only kernel on a GPU, since DGL's wheels on PyPI are built for the CPU alone."""
        out = x.new_empty(self.shape[0], x.shape[1])
        return out.addmm_(self.to_torch, x, beta=0)

    @cached_property
    def to_torch(self) -> Tensor:
        with quiet_csr():
            return torch.sparse_csr_tensor(
                self.pattern.indptr,
                self.pattern.indices,
                self.entries(),
                self.shape,
                check_invariants=False,
            )

    def transpose(self) -> Sparse:
        pattern, order = self.pattern.transposed
        values = None if self.values is None else self.values.index_select(0, order)
        return Sparse(pattern, values, dtype=self.dtype)

    def row_sums(self) -> Tensor:
        if self.values is None:
            return self.pattern.indptr.diff().to(self.dtype)[:, None]
        return super().row_sums()

    def scaled(self, left: Tensor, right: Tensor, diagonal: Tensor | None) -> Operator:
        if self._separable:
            thin = MKL_WIDTH if len(self.pattern.indices) < HUGE else 0
            return Scaled(self, left, right, diagonal, stored_up_to=thin)
        pattern, weights = self.pattern, self.values
        if diagonal is not None:
            pattern, others = pattern.with_diagonal
            if weights is not None:
                weights = weights.new_zeros(len(others)).masked_scatter_(others, weights)
        values = left[:, 0].index_select(0, pattern.rows)
        values.mul_(right[:, 0].index_select(0, pattern.indices))
        if weights is not None:
            values.mul_(weights)
        if diagonal is not None:
            values.index_copy_(0, pattern.indptr[1:].long() - 1, diagonal[:, 0])
        return Sparse(pattern, values, symmetric=self.symmetric and left is right)

    def take_rows(self, rows: np.ndarray) -> Sparse:
        """These rows alone, on the CPU."""
        taken = self.scipy[rows]
        values = None if self.values is None else torch.from_numpy(taken.data)
        return Sparse(Pattern.of(taken), values, dtype=self.dtype)

    @cached_property
    def scipy(self) -> csr_matrix:
        if self.values is None:
            return self.pattern.to_scipy(np.ones(len(self.pattern.indices), dtype=bool))
        return self.pattern.to_scipy(self.values.detach().cpu().numpy())

    def to(self, device: torch.device, dtype: torch.dtype) -> Sparse:
        if (device, dtype) == (self.device, self.dtype):
            return self
        pattern = self.pattern
        if device != self.device:
            pattern = Pattern(pattern.indptr.to(device), pattern.indices.to(device), self.shape[1])
        values = None if self.values is None else self.values.to(device, dtype)
        return Sparse(pattern, values, dtype=dtype, symmetric=self.symmetric)

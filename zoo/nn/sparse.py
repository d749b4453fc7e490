"""Stored sparse matrices, for adjacencies and for wide features."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

from zoo.errors import ZooError
from zoo.importing import late
from zoo.nn.banded import Banded
from zoo.nn.kernels import WIDEST, compilable, compiled_horner, compiled_product, product_threads
from zoo.nn.operator import Operator, Scaled, add_scaled, inverse_power
from zoo.nn.pattern import Pattern

# From this mean degree, scaling rows around an unweighted kernel beats a weight per arc.
DENSE_DEGREE = 32
# From this many arcs, signals outgrow the cache, and torch's copies set a job's peak memory.
LARGE = 10_000_000
# From this many arcs, a weight per arc costs more memory than its speed is worth.
HUGE = 50_000_000


@contextmanager
def quiet_csr() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        warnings.filterwarnings("ignore", "Sparse invariant checks are implicitly disabled")
        yield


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
        rows, count = pattern.shape[0], pattern.count
        self._separable = (
            values is None and rows == pattern.shape[1] and count > min(DENSE_DEGREE * rows, HUGE)
        )

    @classmethod
    def from_torch(cls, matrix: Tensor) -> Sparse:
        with quiet_csr():
            csr = matrix.to_sparse_csr()
        columns, width = csr.col_indices(), csr.shape[1]
        # Torch does not check this, and compiled products would read past their signal.
        if columns.is_cpu and len(columns) and not 0 <= columns.min() <= columns.max() < width:
            raise ZooError(f"The sparse features name a column outside 0 to {width - 1}.")
        return cls(Pattern(csr.crow_indices(), columns, width), csr.values())

    @classmethod
    def from_scipy(cls, matrix: csr_matrix) -> Sparse:
        return cls(Pattern.of(matrix), torch.from_numpy(matrix.data))

    @classmethod
    def from_arrays(cls, arrays: Sequence[Any], columns: int, symmetric: bool = False) -> Sparse:
        """From `indptr`, `indices` and values."""
        indptr, indices, values = map(torch.from_numpy, arrays)
        return cls(Pattern(indptr, indices, columns), values, symmetric=symmetric)

    @cached_property
    def arrays(self) -> tuple[Any, ...]:
        """The same three, of a matrix on the CPU. Its values may be None."""
        values = None if self.values is None else self.values.detach().contiguous().numpy()
        return self.pattern.indptr.numpy(), self.pattern.indices.numpy(), values

    def entries(self) -> Tensor:
        if self.values is not None:
            return self.values
        return torch.ones(self.pattern.count, dtype=self.dtype, device=self.device)

    def weighted(self) -> Sparse:
        if self.values is not None:
            return self
        return Sparse(self.pattern, self.entries(), symmetric=self.symmetric)

    def product(self, x: Tensor) -> Tensor:
        return self.product_plus(x, None)

    def product_plus(self, x: Tensor, y: Tensor | None, gain: Tensor | None = None) -> Tensor:
        pattern = self.pattern
        if threads := self._threads(1, x, y, gain):
            return compiled_product(threads, self.shape[0], self.arrays, x, y, gain)
        if not x.shape[1]:  # torch's kernel fails on these
            return x.new_zeros(self.shape[0], 0)
        if x.is_cpu or self.requires_grad:
            # The bare op: `F.embedding_bag` spends as long on checks as a small graph on the sum.
            arguments = (pattern.indices, pattern.indptr, False, 0, False, self.values, True)
            out = torch.embedding_bag(x.contiguous(), *arguments)[0]
        else:
            out = self.csr_product(x.contiguous())
        return out if y is None else add_scaled(out, y, gain)

    def horner(self, coefficients: Tensor, x: Tensor) -> Tensor:
        if threads := self._threads(coefficients.shape[0] - 1, x, coefficients):
            return compiled_horner(threads, self.arrays, coefficients, x)
        return super().horner(coefficients, x)

    def _threads(self, products: int, x: Tensor, *others: Tensor | None) -> int:
        if x.shape[0] != self.shape[1]:
            raise ValueError(f"A matrix of shape {self.shape} cannot take {len(x)} rows.")
        return product_threads(products * self.pattern.count, x, self.values, *others)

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

    def normalized(self, eta: float, self_loops: float) -> Operator:
        if self.pattern.count <= LARGE or self._separable or not compilable(self):
            return super().normalized(eta, self_loops)
        store = partial(self.normalized_at_once, eta, self_loops)
        if self.values is not None or not self.symmetric:
            return store()
        return Banded(self, inverse_power(self.row_sums(), self_loops, eta), self_loops, store)

    def normalized_at_once(self, eta: float, self_loops: float) -> Operator:
        """The same, compiled where it can be. For a matrix that is `compilable`."""
        if self.symmetric and not self.requires_grad:
            *pattern, values = self.arrays
            values = torch.ones(1, dtype=self.dtype).numpy() if values is None else values
            normalize = late("zoo.compiled.normalize").normalize
            *arrays, largest = normalize(*pattern, values, float(eta), float(self_loops))
            if largest < torch.finfo(self.dtype).max:
                return Sparse.from_arrays(arrays, self.shape[1], symmetric=True)
        return super().normalized(eta, self_loops)

    def scaled(self, left: Tensor, right: Tensor, diagonal: Tensor | None) -> Operator:
        if self._separable:
            thin = WIDEST if self.pattern.count < HUGE else 0
            return Scaled(self, left, right, diagonal, stored_up_to=thin)
        pattern, weights = self.pattern, self.values
        if diagonal is not None:
            pattern, others = pattern.with_diagonal
            if weights is not None:
                weights = weights.new_zeros(len(others)).masked_scatter_(others, weights)
        values = left.flatten().index_select(0, pattern.rows)
        values.mul_(right.flatten().index_select(0, pattern.indices))
        if weights is not None:
            values.mul_(weights)
        if diagonal is not None:
            values.index_copy_(0, pattern.indptr[1:].long() - 1, diagonal.flatten())
        return Sparse(pattern, values, symmetric=self.symmetric and left is right)

    def blocks(self, starts: np.ndarray, sizes: np.ndarray, nodes: np.ndarray) -> Sparse:
        """These blocks of a block-diagonal matrix, whose rows are `nodes`, on the CPU."""
        indptr, indices = self.pattern.indptr.cpu().numpy(), self.pattern.indices.cpu().numpy()
        first, last = indptr[starts], indptr[starts + sizes]
        spans = list(map(slice, first.tolist(), last.tolist())) or [slice(0)]
        ends = np.zeros(len(nodes) + 1, indptr.dtype)
        (indptr[1:].take(nodes) - indptr.take(nodes)).cumsum(out=ends[1:])
        columns = np.concatenate([indices[span] for span in spans])
        columns -= (starts - sizes.cumsum() + sizes).astype(columns.dtype).repeat(last - first)
        values = None
        if self.values is not None:
            stored = self.values.detach().cpu().numpy()
            values = torch.from_numpy(np.concatenate([stored[span] for span in spans]))
        pattern = Pattern(torch.from_numpy(ends), torch.from_numpy(columns), len(nodes))
        return Sparse(pattern, values, dtype=self.dtype, symmetric=self.symmetric)

    def take_rows(self, rows: np.ndarray) -> Sparse:
        """These rows alone, on the CPU."""
        taken = self.scipy[rows]
        values = None if self.values is None else torch.from_numpy(taken.data)
        return Sparse(Pattern.of(taken), values, dtype=self.dtype)

    @cached_property
    def scipy(self) -> csr_matrix:
        if self.values is None:
            return self.pattern.to_scipy(np.ones(self.pattern.count, dtype=bool))
        return self.pattern.to_scipy(self.values.detach().cpu().numpy())

    def to(self, device: torch.device, dtype: torch.dtype) -> Sparse:
        if (device, dtype) == (self.device, self.dtype):
            return self
        pattern = self.pattern
        if device != self.device:
            pattern = Pattern(pattern.indptr.to(device), pattern.indices.to(device), self.shape[1])
        values = None if self.values is None else self.values.to(device, dtype)
        return Sparse(pattern, values, dtype=dtype, symmetric=self.symmetric)

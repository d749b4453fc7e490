"""The structure of a sparse matrix, and what follows from it alone."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_matrix
from torch import Tensor

# From this many rows, a pattern keeps nothing that it can make again.
TALL = 200_000


class Pattern:
    """Where the entries of a CSR matrix lie. Matrices that differ only in values share one."""

    def __init__(self, indptr: Tensor, indices: Tensor, columns: int) -> None:
        rows, self.count = indptr.shape[0] - 1, indices.shape[0]
        kind = torch.int32 if max(self.count + rows + 1, columns) < 2**31 else torch.int64
        self.indptr, self.indices = indptr.to(kind).contiguous(), indices.to(kind).contiguous()
        self.shape = (rows, columns)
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
            rows = torch.repeat_interleave(self.indptr.diff(), output_size=self.count)
            self._rows = rows if self.shape[0] < TALL else None
        return rows

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The transpose's pattern, and for each of its entries the position of that entry here."""
        positions = torch.arange(self.count, dtype=self.indices.dtype).numpy()
        flipped = self.to_scipy(positions).T.tocsr()
        device = self.indices.device
        return Pattern.of(flipped, device), torch.from_numpy(flipped.data).to(device)

    @cached_property
    def with_diagonal(self) -> tuple[Pattern, Tensor]:
        """This pattern with the diagonal entry at the end of each row, and a mask of the others."""
        steps = torch.arange(len(self.indptr)).to(self.indptr)
        indptr = self.indptr + steps
        ends = indptr[1:].long() - 1
        others = steps.new_ones(self.count + len(ends), dtype=torch.bool)
        others.index_fill_(0, ends, False)
        indices = steps.new_empty(len(others)).masked_scatter_(others, self.indices)
        return Pattern(indptr, indices.index_copy_(0, ends, steps[:-1]), self.shape[1]), others

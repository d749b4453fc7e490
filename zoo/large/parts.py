"""A graph as overlapping subgraphs on disk, and a network's output on them."""

import logging
from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from zoo.large.cutting import cut, halo
from zoo.large.lazy import LazyInputs
from zoo.large.shelf import Shelf
from zoo.nn.adjacency import Adjacency
from zoo.nn.inputs import Inputs
from zoo.nn.linear import Features
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse

log = logging.getLogger("zoo")


class Parts:
    """Part `i` is the subgraph on `members[i]` and, in the rows after theirs, a halo of others."""

    def __init__(self, inputs: LazyInputs, count: int) -> None:
        arcs = inputs.adjacency.arcs
        self.members, self.shelf = cut(arcs, count), Shelf()
        self.width, self.symmetric, self.dtype = inputs.width, arcs.symmetric, arcs.dtype
        kept = 0
        for part, members in enumerate(self.members):
            nodes = np.concatenate([members, halo(arcs, members)])
            rows = arcs.take_rows(nodes)
            inside = rows.pattern.to_scipy(rows.entries().numpy())[:, nodes]
            inside.sort_indices()
            kept += int(inside.indptr[len(members)])
            values = None if arcs.values is None else torch.from_numpy(inside.data)
            self._put((part, "arcs"), Sparse(Pattern.of(inside), values))
            self._put((part, "features"), inputs.read(nodes))
        share = kept / len(arcs.pattern.indices) if len(arcs.pattern.indices) else 1
        log.info(f"In {count:,} parts with their halos, nodes keep {share:.1%} of their arcs.")

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, part: int) -> Inputs:
        feat = self._get((part, "features"), self.width)
        arcs = self._get((part, "arcs"), feat.shape[0], self.symmetric)
        assert isinstance(arcs, Sparse)
        adjacency = Adjacency(arcs, np.array([feat.shape[0]]))
        return Inputs(adjacency, feat.to(arcs.device, self.dtype))

    def _put(self, key: Hashable, matrix: Features) -> None:
        if isinstance(matrix, Tensor):
            self.shelf.put(key, matrix)
            return
        self.shelf.put((key, "indptr"), matrix.pattern.indptr)
        self.shelf.put((key, "indices"), matrix.pattern.indices)
        if matrix.values is not None:
            self.shelf.put((key, "values"), matrix.values)

    def _get(self, key: Hashable, columns: int, symmetric: bool = False) -> Features:
        if key in self.shelf:
            return self.shelf.get(key)
        pattern = Pattern(
            self.shelf.get((key, "indptr")), self.shelf.get((key, "indices")), columns
        )
        values = self.shelf.get((key, "values")) if (key, "values") in self.shelf else None
        return Sparse(pattern, values, dtype=self.dtype, symmetric=symmetric)


class PartRows:
    """`method` run on each part: each node's row from its own part, in the order of the input."""

    def __init__(
        self, method: Callable[[Adjacency, Features], Tensor], parts: Parts, device: torch.device
    ) -> None:
        self.members, self.shelf = parts.members, Shelf()
        for part, members in enumerate(self.members):
            out = method(*parts[part].to(device))[: len(members)].float().cpu()
            self.shelf.put(part, out)
        self.shape = (sum(map(len, self.members)), out.shape[1])

    def __getitem__(self, rows: slice) -> Tensor:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, self.shape[1]), np.float32)
        for part, members in enumerate(self.members):
            within = slice(*np.searchsorted(members, [start, stop]))
            out[members[within] - start] = self.shelf.view(part)[within]
        return torch.from_numpy(out)

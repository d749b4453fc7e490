"""A host's share of the graph, as an ordinary adjacency whose products reach the other hosts."""

from __future__ import annotations

from pathlib import Path

import dgl
import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from zoo.large.lazy import LazyInputs
from zoo.large.shelf import row_blocks
from zoo.nn.adjacency import Adjacency
from zoo.nn.operator import Operator
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse
from zoo.training.large.hosts.layout import INDEX, Manifest

# The columns that cross the network at once.
EXCHANGE_WIDTH = 64


class Share:
    """This host's nodes. Its features stay in the shared memory of its DistDGL server."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.graph = dgl.distributed.DistGraph(manifest.name, part_config=str(folder / INDEX))
        self.features, self.targets, self.roles = (
            self.graph.ndata[manifest.key(name)].local_partition
            for name in ("features", "targets", "roles")
        )
        self.halo = self.graph.local_partition.ndata[dgl.NID][len(self.features) :]
        self._boards: dict[int, dgl.distributed.DistTensor] = {}

    def rows(self, role: int) -> Tensor:
        return (self.roles == role).nonzero()[:, 0]

    def inputs(self) -> LazyInputs:
        count, width = self.features.shape
        adjacency = _Placed(Remote(self, *self._matrices()), np.array([count]))
        return LazyInputs(adjacency, self.features.__getitem__, width, max(self.manifest.nodes))

    def with_halo(self, x: Tensor) -> Tensor:
        """`x`, and below it the other hosts' rows of the same signal for this host's halo."""
        width = x.shape[1]
        if width not in self._boards:
            policy = self.graph.get_node_partition_policy("_N")
            shape, name = (self.graph.num_nodes(), width), self.manifest.key(f"signal{width}")
            self._boards[width] = dgl.distributed.DistTensor(
                shape, torch.float32, name, part_policy=policy, persistent=True
            )
        board, out = self._boards[width], x.new_empty(len(x) + len(self.halo), width)
        board.local_partition.copy_(x)
        out[: len(x)] = x
        dist.barrier()
        for rows in row_blocks(len(self.halo), width):
            out[len(x) :][rows] = board[self.halo[rows]]
        dist.barrier()  # nobody writes the next signal while another still reads this one
        return out

    def _matrices(self) -> list[Sparse]:
        """This host's rows of `A` and, if it is directed, of its transpose."""
        local, count = self.graph.local_partition, len(self.features)
        indptr, indices, edges = local.adj_tensors("csc")
        indptr = indptr[: count + 1]
        keys = [self.manifest.key(way) for way in ("forward", "reverse")]
        weights = [self.graph.edata[k].local_partition for k in keys if k in self.graph.edata]
        if len(edges) == 1 and indptr[1] == 1 and indices[0] == 0:  # the loop of an empty part
            indptr, indices, edges = torch.zeros_like(indptr), indices[:0], edges[:0]
        pattern = Pattern(indptr, indices, local.num_nodes())
        return [Sparse(pattern, weight[edges]) for weight in weights] or [Sparse(pattern)]


class _Placed(Adjacency):
    def to(self, device: torch.device, dtype: torch.dtype) -> Adjacency:
        assert (device, dtype) == (self.matrix.device, self.matrix.dtype)
        return self


class Remote(Operator):
    """`A` on a signal of which each host has its own rows. All hosts multiply at the same time.

    The backward pass is a product with the transpose, so gradients cross hosts in the same way.
    """

    def __init__(self, share: Share, rows: Sparse, transposed: Sparse | None = None) -> None:
        self.share, self.rows, self.transposed = share, rows, transposed
        self.shape = (rows.shape[0], rows.shape[0])
        self.dtype, self.device, self.symmetric = rows.dtype, rows.device, transposed is None

    def product(self, x: Tensor) -> Tensor:
        blocks = x.split(EXCHANGE_WIDTH, dim=1)
        out = [self.rows.product(self.share.with_halo(block)) for block in blocks]
        return out[0] if len(out) == 1 else torch.cat(out, dim=1)

    def row_sums(self) -> Tensor:
        return self.rows.row_sums()

    def transpose(self) -> Remote:
        assert self.transposed is not None
        return Remote(self.share, self.transposed, self.rows)

"""A graph, or a batch of graphs, prepared for propagation."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import dgl
import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.nn.arcs import Reading, Slots, checked_weight, unweighted_matrix
from zoo.nn.degrees import degree_figures
from zoo.nn.dropout import keep_mask
from zoo.nn.kernels import CPU, repeated
from zoo.nn.operator import Operator
from zoo.nn.sparse import Sparse

T = TypeVar("T")


class Adjacency:
    """The matrix `A`, without the input's self-loops, and the number of nodes in each graph."""

    def __init__(self, matrix: Operator, sizes: np.ndarray) -> None:
        self.matrix, self.sizes = matrix, sizes
        self._normalized: dict[tuple[float, float], Operator] = {}

    @classmethod
    def of(
        cls,
        graph: dgl.DGLGraph | Adjacency,
        edge_weight: Tensor | None = None,
        reading: Reading = "given",
        device: torch.device = CPU,
        dtype: torch.dtype = torch.float32,
    ) -> Adjacency:
        """Prepares `graph`. The work on its structure is done once for as long as it lives."""
        if isinstance(graph, Adjacency):
            return graph
        if not isinstance(graph, dgl.DGLGraph) or not graph.is_homogeneous or graph.is_block:
            raise ZooError(
                "Expected a DGL graph with one type of node and of edge, and not a sampled block; "
                f"got {type(graph).__name__}."
            )
        sizes = graph.batch_num_nodes().cpu().numpy().astype(np.int64)
        if sizes.sum() != graph.num_nodes():
            raise ZooError(
                f"The graph has {graph.num_nodes()} nodes, but its batch sizes add up to "
                f"{sizes.sum()}. Set them with set_batch_num_nodes."
            )
        if edge_weight is not None:
            weight = checked_weight(graph, edge_weight, dtype)
            slots = _remembered(graph, reading, lambda: Slots.of(graph, reading))
            return cls(slots.matrix(weight).to(device, dtype), sizes)
        prepared = _remembered(
            graph,
            (reading, device, dtype),
            lambda: cls(unweighted_matrix(graph, reading).to(device, dtype), sizes),
        )
        return prepared if np.array_equal(prepared.sizes, sizes) else cls(prepared.matrix, sizes)

    @property
    def num_nodes(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each graph's nodes start, and where the last one's end."""
        offsets = np.zeros(len(self.sizes) + 1, np.int64)
        self.sizes.cumsum(out=offsets[1:])
        return offsets

    @property
    def arcs(self) -> Sparse:
        """The matrix of an input graph. Pooled levels have none."""
        assert isinstance(self.matrix, Sparse)
        return self.matrix

    def normalized(self, eta: float = 0.5, self_loops: float = 1.0) -> Operator:
        """`D_in^-η (A + sI) D_out^-η`."""
        key = (eta, self_loops)
        if key not in self._normalized:
            # Tensors made in inference mode could not serve a later training step.
            with torch.inference_mode(False):
                self._normalized[key] = self._normalize(eta, self_loops)
        return self._normalized[key]

    def _normalize(self, eta: float, self_loops: float) -> Operator:
        matrix = self.matrix
        if isinstance(matrix, Sparse) and len(self.sizes) > 1 and repeated(matrix):
            return matrix.normalized_at_once(eta, self_loops)
        return matrix.normalized(eta, self_loops)

    @cached_property
    def degree_figures(self) -> Tensor:
        with torch.inference_mode(False):
            return degree_figures(self.matrix)

    def drop_edges(self, rate: float) -> Adjacency:
        """Without a random share of the arcs."""
        if not rate:
            return self
        values = self.arcs.entries()
        return Adjacency(Sparse(self.arcs.pattern, values * keep_mask(values, rate)), self.sizes)

    def take(self, graphs: np.ndarray) -> tuple[Adjacency, np.ndarray]:
        """A batch of these graphs, on the CPU, and the rows that their nodes had here."""
        starts, sizes = self.offsets[graphs], self.sizes[graphs]
        nodes = (starts - sizes.cumsum() + sizes).repeat(sizes)
        nodes += np.arange(len(nodes))
        return Adjacency(self.arcs.blocks(starts, sizes, nodes), sizes), nodes

    def to(self, device: torch.device, dtype: torch.dtype) -> Adjacency:
        moved = self.arcs.to(device, dtype)
        return self if moved is self.matrix else Adjacency(moved, self.sizes)

    @cached_property
    def graph(self) -> tuple[dgl.DGLGraph, Tensor | None]:
        """As a batched DGL graph on the CPU, with its edge weights if it has any."""
        pattern = self.arcs.pattern
        ends = (pattern.indices.cpu().long(), pattern.rows.cpu().long())
        graph = dgl.graph(ends, num_nodes=self.num_nodes)
        graph.set_batch_num_nodes(torch.from_numpy(self.sizes))
        graph.set_batch_num_edges(pattern.indptr.cpu()[self.offsets].diff().long())
        return graph, self.arcs.values


_MEMORY: WeakKeyDictionary[dgl.DGLGraph, tuple[object, dict[Any, Any]]] = WeakKeyDictionary()


def is_prepared(graph: dgl.DGLGraph) -> bool:
    """Whether the work on this graph's structure is still in memory."""
    return graph in _MEMORY


def forget(graph: dgl.DGLGraph) -> None:
    _MEMORY.pop(graph, None)


def _remembered(graph: dgl.DGLGraph, key: object, make: Callable[[], T]) -> T:
    # DGL never edits a graph's structure object: `add_edges` and the like put a new one in place.
    structure, known = _MEMORY.get(graph, (None, {}))
    if structure is not graph._graph:
        known = {}
        _MEMORY[graph] = (graph._graph, known)
    if key not in known:
        with torch.inference_mode(False):
            known[key] = make()
    return known[key]

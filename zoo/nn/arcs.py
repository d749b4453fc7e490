"""From a DGL graph's arcs to a sparse matrix: loops, repeats, direction and weights."""

from dataclasses import dataclass
from typing import Literal

import dgl
import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse

# "given": as DGL's layers read a graph, where repeated arcs add up.
# "directed": repeats of an unweighted arc count once.
# "undirected": also, every arc stands for both directions.
Reading = Literal["given", "directed", "undirected"]

# The edge field by which `GPool` marks its graphs, whose self-loops are walks and must stay.
POOLED = "zoo_pooled"
MAX_NODES = 2**31 - 1


def unweighted_matrix(graph: dgl.DGLGraph, reading: Reading) -> Sparse:
    keys = _keys(graph, reading)[0]
    keys.sort()
    pattern, first = _pattern(keys, graph.num_nodes())
    repeats = None
    if reading == "given" and not first.all():
        repeats = torch.from_numpy(np.diff(np.flatnonzero(first), append=len(keys))).float()
    return Sparse(pattern, repeats, symmetric=reading == "undirected")


@dataclass(frozen=True)
class Slots:
    """Which entry of a matrix each edge adds its weight to."""

    pattern: Pattern
    edges: Tensor
    entries: Tensor
    mirrored: bool

    @classmethod
    def of(cls, graph: dgl.DGLGraph, reading: Reading) -> "Slots":
        keys, kept = _keys(graph, reading)
        order = keys.argsort()
        pattern, first = _pattern(keys[order], graph.num_nodes())
        entries = np.empty_like(order)
        entries[order] = first.cumsum() - 1
        edges = torch.from_numpy(np.flatnonzero(kept))
        return cls(pattern, edges, torch.from_numpy(entries[: len(edges)]), reading == "undirected")

    def matrix(self, weight: Tensor) -> Sparse:
        values = weight.new_zeros(len(self.pattern.indices))
        values = values.index_add(0, self.entries, weight.index_select(0, self.edges))
        if self.mirrored:
            # An equal mirrored arc is the same edge listed both ways; an unequal one is a repeat.
            mirror = values.index_select(0, self.pattern.transposed[1])
            total = values + mirror
            values = torch.where(torch.isclose(values, mirror, rtol=1e-6, atol=0), total / 2, total)
        return Sparse(self.pattern, values, symmetric=self.mirrored)


def checked_weight(graph: dgl.DGLGraph, edge_weight: Tensor, dtype: torch.dtype) -> Tensor:
    weight, count = torch.as_tensor(edge_weight).to("cpu", dtype), graph.num_edges()
    if weight.shape not in ((count,), (count, 1)):
        raise ZooError(
            f"edge_weight has shape {tuple(weight.shape)}; expected one number for each of the "
            f"graph's {count} edges."
        )
    weight = weight.reshape(count)
    if count and not (weight.min() >= 0 and weight.max() < torch.inf):
        edge = int((~((weight >= 0) & weight.isfinite())).nonzero()[0])
        source, target = (int(end) for end in graph.find_edges(edge))
        raise ZooError(
            f"Edge {edge} ({source} -> {target}) has weight {weight[edge].item():g}; "
            "weights must be finite and not negative."
        )
    return weight


def _keys(graph: dgl.DGLGraph, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Each arc as one integer, its target above its source, and then any mirrored arcs.

    The input's own self-loops, which layers replace, are left out: the mask tells the others.
    """
    if graph.num_nodes() > MAX_NODES:
        raise ZooError(f"The graph has {graph.num_nodes():,} nodes; the limit is {MAX_NODES:,}.")
    source, target = (ends.cpu().numpy() for ends in graph.edges())
    kept = source != target
    if POOLED in graph.edata:
        kept |= graph.edata[POOLED].cpu().numpy()
    halves = np.empty((1 + (reading == "undirected"), np.count_nonzero(kept), 2), "<i4")
    for side, ends in enumerate((source, target)):
        halves[0, :, side] = ends.astype(np.int32, copy=False)[kept]
        halves[1:, :, 1 - side] = halves[0, :, side]
    return halves.reshape(-1).view("<i8"), kept


def _pattern(keys: np.ndarray, size: int) -> tuple[Pattern, np.ndarray]:
    """The pattern of sorted keys, and a mask of the first of each run of equal ones."""
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    starts = np.searchsorted(keys, np.arange(size + 1) << 32)
    indptr = starts - np.searchsorted(np.flatnonzero(~first), starts)
    indices = keys.view("<i4")[::2][first]
    return Pattern(torch.from_numpy(indptr), torch.from_numpy(indices), size), first

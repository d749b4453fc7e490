"""A prepared graph with its features, and the ways to cut a batch of graphs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from zoo.nn.adjacency import Adjacency
from zoo.nn.linear import Features
from zoo.nn.sparse import Sparse

# Graphs are independent, so a large batch is run in chunks that stay in the processor's cache.
CHUNK_NODES = 16_384


class Inputs(NamedTuple):
    adjacency: Adjacency
    feat: Features

    def take(self, graphs: np.ndarray) -> Inputs:
        adjacency, nodes = self.adjacency.take(graphs)
        if isinstance(self.feat, Sparse):
            return Inputs(adjacency, self.feat.take_rows(nodes))
        return Inputs(adjacency, self.feat.index_select(0, torch.from_numpy(nodes)))

    def chunks(self) -> Iterator[Inputs]:
        """The same graphs, in order, in batches of about `CHUNK_NODES` nodes."""
        if len(self.adjacency.sizes) == 1 or self.adjacency.num_nodes <= CHUNK_NODES:
            yield self
            return
        chunk = self.adjacency.offsets[:-1] // CHUNK_NODES
        for graphs in np.split(np.arange(len(chunk)), np.flatnonzero(np.diff(chunk)) + 1):
            yield self.take(graphs)

    def to(self, device: torch.device) -> Inputs:
        dtype = self.feat.dtype
        return Inputs(self.adjacency.to(device, dtype), self.feat.to(device, dtype))

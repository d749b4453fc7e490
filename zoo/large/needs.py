"""What a job takes on top of its data, in bytes, and which option would make it fit.

The factors follow peaks that `python -m benchmarks.large estimates` measures.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse
from torch import nn

from zoo.architectures.registry import BUILT_IN
from zoo.checkpoint.config import Config
from zoo.data.data import Data
from zoo.large import room
from zoo.large.cutting import SIGNALS, most_parts
from zoo.large.shelf import ROW_CELLS, column_blocks, require_scratch
from zoo.large.way import BATCH_NODES, CHUNKED, HOPS, PARTS, Way, divisible, linear, one_filter
from zoo.nn.adjacency import is_prepared
from zoo.nn.sparse import HUGE

_JOBS = {"fit": "Training on", "predict": "Predicting", "embed": "Embedding"}


@dataclass(frozen=True)
class Needs:
    """`job` is "fit", "predict" or "embed". To "fit", a chunked way stands for stored hops."""

    config: Config
    job: str
    nodes: int
    arcs: int
    weighted: bool
    feature_bytes: float  # of one encoded row
    features_mapped: bool  # whether the large ways encode rows on demand
    prepared: bool = False  # whether an earlier job left the graph's adjacency in memory
    on_gpu: bool = False

    @classmethod
    def of(cls, config: Config, data: Data, job: str, on_gpu: bool = False) -> "Needs":
        matrix, row = data.feature_matrix, 4.0 * (config.in_feats or 0)
        nodes, arcs = data.graph.num_nodes(), data.graph.num_edges()
        if scipy.sparse.issparse(matrix):
            row = min(row, 40 * matrix.nnz / nodes)
        elif matrix is None:
            row = min(row, 4000)  # a wide table is words and categories, which are kept sparse
        arcs *= 1 if config.directed else 2
        mapped, prepared = isinstance(matrix, np.ndarray), is_prepared(data.graph) and not on_gpu
        return cls(config, job, nodes, arcs, config.weighted, row, mapped, prepared, on_gpu)

    def memory(self, way: Way) -> float:
        if way.whole:
            return self.graph(self.arcs) + self.nodes * (self.feature_bytes + self.hidden())
        held = self.held()
        if way.chunked:
            block = column_blocks(self.nodes, self.signal)[0].stop
            if self.job == "fit":  # a batch of hops, and its filtered rows
                held += 8 * BATCH_NODES * self.signal * self.config.options["terms"]
            return held + self.graph(self.arcs) + 16 * self.nodes * block
        share = min(1, 2 / (way.parts or 1))  # with the halo
        part = self.graph(share * self.arcs) + share * self.nodes * (
            2 * self.feature_bytes + self.hidden()
        )
        return held + self.arcs_held() + max(part, self.cutting())

    def held(self) -> float:
        """Throughout, on every path past memory: features that stay, labels, a block of rows."""
        features = 0 if self.features_mapped else self.nodes * self.feature_bytes
        return features + 40 * self.nodes + 16 * min(ROW_CELLS, self.nodes * self.signal)

    def arcs_held(self) -> float:
        """The adjacency, before it is normalised."""
        return self.arcs * (48 if self.weighted else 12) * (2 if self.config.directed else 1)

    def cutting(self) -> float:
        return (12 * SIGNALS + 32) * self.nodes

    def disk(self, way: Way) -> float:
        """Scratch space. Stored hops come on top, and may lie elsewhere."""
        out = 4.0 * self.nodes * self.signal
        if way.chunked:
            return out
        return out + 2 * (self.nodes * self.feature_bytes + 8 * self.arcs)

    @property
    def signal(self) -> int:
        """The width of what goes to disk."""
        if self.job == "fit":
            return (self.config.in_feats or 0) + 1
        return output_width(self.config, self.job)

    def graph(self, arcs: float) -> float:
        """To prepare the operator, and its transpose."""
        if self.weighted or self.config.architecture == "gunet":
            return arcs * (80 if self.weighted else 40)
        if self.prepared and arcs == self.arcs:
            return 0
        return arcs * (12 if arcs > HUGE else 36) * (3 if self.config.directed else 1)

    def hidden(self) -> float:
        """The bytes a node that the layers hold at once."""
        options, training = self.config.options, self.job == "fit"
        layers, ways = options.get("layers", 2), 2 if options.get("direction") == "both" else 1
        if self.config.architecture == "gunet":
            copies = 16.0 if training else 8.0
        elif self.config.architecture == "pcnet" and layers == 1:
            narrow = self.job != "embed" and options["norm"] == "none"
            # Only the CPU trains it by blocks of rows.
            copies = 0 if narrow and not (training and self.on_gpu) else 3 + ways
        elif training:
            copies = 3 + layers * (1.5 + 2 * ways)
        else:
            copies = 3 + 2 * ways + (layers if options.get("skip") == "max" else 0)
        copies += (5 if training else 3) if options.get("local") else 0
        scores = (self.config.num_classes or 0) * (8 if training else 4)
        dropped = 1.25 * self.feature_bytes if training and copies else 0
        return 4 * (copies * options.get("hidden", 64) + scores) + dropped


def output_width(config: Config, job: str) -> int:
    if job == "embed":
        return config.options.get("hidden", 1) if config.architecture in BUILT_IN else 1
    return config.num_classes or 0


def require(network: nn.Module, config: Config, data: Data, job: str, way: Way) -> None:
    """Refuses a way that does not suit the model, or that does not fit this machine."""
    way.check(config, network)
    if not way.checked or not divisible(config) or config.architecture not in BUILT_IN:
        return
    device = next(network.parameters()).device
    needs = Needs.of(config, data, job, device.type != "cpu")
    title = f"{_JOBS[job]} {needs.nodes:,} nodes"
    if not way.whole:
        require_scratch(needs.disk(way), title)
    room.require_memory(needs.memory(way), title, partial(_advice, needs, network), device)


def _advice(needs: Needs, network: nn.Module, free: float) -> str:
    exact = linear(network) if needs.job == "fit" else one_filter(network)
    ways = {HOPS if needs.job == "fit" else CHUNKED: Way(chunked=True)} if exact else {}
    for power in range(2, most_parts(needs.nodes).bit_length()):
        ways[PARTS.format(2**power)] = Way(parts=2**power)
    for option, way in ways.items():
        if needs.memory(way) <= free:
            return f"With {option} it needs about {room.size(needs.memory(way))}."
    return "No option fits on this machine; `zoo partition` and `zoo host` run a PCNet on several."

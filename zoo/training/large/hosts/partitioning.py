"""`partition`: cuts a graph into one folder for each host."""

import json
import logging
import os
import tempfile
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import dgl
import numpy as np
import pandas as pd
import scipy.sparse
import torch
from dgl.data.utils import save_tensors

from zoo.data.data import Data
from zoo.data.writing import write_table
from zoo.errors import ZooError
from zoo.large import room
from zoo.large.cutting import check_parts, cut
from zoo.large.lazy import LazyInputs
from zoo.large.needs import Needs
from zoo.large.shelf import row_blocks
from zoo.making import as_model, create
from zoo.model import Model, check_data
from zoo.nn.linear import dense
from zoo.nn.sparse import Sparse
from zoo.training.fitting import prepare, resolved, source_of
from zoo.training.large.hosts import layout
from zoo.training.settings import Training
from zoo.training.state import data_digest

log = logging.getLogger("zoo")

READING = ("in_feats", "num_classes", "classes", "encoding", "directed", "weighted")
_NODES, _EDGES = "_N", "_N:_E:_N"


def partition(
    data: Data,
    out: str | os.PathLike[str],
    parts: int,
    *,
    model: Model | str | os.PathLike[str] | None = None,
    normalize: str = "auto",
) -> None:
    """Writes the folder that `zoo host` reads. Host `i` needs `partition.json` and `part<i>`.

    Args:
        model: Encode the features as this checkpoint does, to predict and embed with it. Without
            one the encoding is fitted, for training and for the checkpoint that comes of it.
    """
    check_data(data)
    check_parts(parts, data.graph.num_nodes())
    out = Path(out).expanduser().resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ZooError(f"{out} is not an empty folder. Choose another place for the partition.")
    reader, facts = _reader(data, model, normalize)
    _check_room(reader, data, parts, out)
    inputs = reader.lazy_inputs(data)
    members = cut(inputs.adjacency.arcs, parts)
    reading = {name: getattr(reader.config, name) for name in READING}
    name = f"zoo{uuid.uuid4().hex[:16]}"
    manifest = layout.Manifest(name, [len(own) for own in members], reading, **facts)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as staging:
        _Writer(data, inputs, members, manifest).write(Path(staging, "whole"))
        os.replace(Path(staging, "whole"), out)


def _reader(data: Data, source: Any, normalize: str) -> tuple[Model, dict[str, Any]]:
    """A model whose encoding reads the data, and what training needs to know of the data."""
    if data.task != "node":
        raise ZooError("Several hosts are for node tasks; this data has a label for each graph.")
    if source is not None:
        if normalize != "auto":
            raise ZooError("A checkpoint has its own scaling: give either normalize or the model.")
        return check_pcnet(as_model(source)), {"training": None, "source": None, "digest": None}
    if not data.classes:
        raise ZooError(
            "The data has no labels. To train, name them with label= (--label); to predict or "
            "embed, name the checkpoint with model= (--model)."
        )
    model = create("pcnet")
    settings = resolved(Training(normalize=normalize), model.config, data)
    prepare(model, data, settings)
    settled = {name: getattr(settings, name) for name in ("normalize", "directed", "metric")}
    return model, {
        "training": settled,
        "source": asdict(source_of(data)),
        "digest": data_digest(data),
    }


def check_pcnet(model: Model) -> Model:
    if (model.config.architecture, model.config.task) != ("pcnet", "node"):
        raise ZooError(
            f"Several hosts run a PCNet that classifies nodes; this is a "
            f"{model.config.architecture} for {model.config.task}s. On one machine, parts= "
            "(--parts) runs other node models."
        )
    return model


def _check_room(model: Model, data: Data, parts: int, out: Path) -> None:
    needs = Needs.of(model.config, data, "fit")
    size = needs.nodes * (4 * (model.config.in_feats or 0) + 40) + needs.arcs * 64
    job = f"Cutting {needs.nodes:,} nodes into {parts} parts"
    room.require_disk(size, out, job, "Choose another place.")
    peak = needs.held() + needs.arcs_held() + max(needs.cutting(), size / parts)
    room.require_memory(peak, job, lambda free: "Use more parts, or cut it on a larger machine.")


class _Writer:
    """One part at a time, where DGL's `partition_graph` would hold all features twice."""

    def __init__(
        self, data: Data, inputs: LazyInputs, members: list[np.ndarray], manifest: layout.Manifest
    ) -> None:
        self.data, self.inputs, self.members, self.manifest = data, inputs, members, manifest
        # DistDGL numbers the nodes part by part.
        self.number = np.argsort(np.concatenate(members))
        self.starts = np.cumsum([0, *manifest.nodes]).tolist()
        self.roles = torch.zeros(len(self.number), dtype=torch.int32)
        if manifest.training is not None:
            self.roles[data.train], self.roles[data.val] = layout.TRAIN, layout.VAL
            self.roles[data.test] = layout.TEST

    def write(self, folder: Path) -> None:
        parts, ends, crossing = range(len(self.members)), [0], 0
        for part in parts:
            place = layout.part_folder(folder, part)
            place.mkdir(parents=True)
            arcs, outside = self._graph(part, place, ends[-1])
            ends.append(ends[-1] + arcs)
            crossing += outside
            self._nodes(part, place)
        index = {
            "graph_name": self.manifest.name,
            "num_nodes": self.starts[-1],
            "num_edges": ends[-1],
            "num_parts": len(parts),
            "halo_hops": 1,
            "node_map": {_NODES: [self.starts[part : part + 2] for part in parts]},
            "edge_map": {_EDGES: [ends[part : part + 2] for part in parts]},
            "ntypes": {_NODES: 0},
            "etypes": {_EDGES: 0},
            "zoo": asdict(self.manifest),
        }
        for part in parts:
            index[f"part-{part}"] = {k: f"part{part}/{name}" for k, name in layout.FILES.items()}
        (folder / layout.INDEX).write_text(json.dumps(index))
        log.info(f"Of {ends[-1]:,} arcs, {crossing / max(ends[-1], 1):.1%} join two hosts.")

    def _graph(self, part: int, place: Path, first_edge: int) -> tuple[int, int]:
        """Writes the arcs into a part's nodes; returns how many, and how many cross hosts."""
        matrix, own = self.inputs.adjacency.arcs, self.members[part]
        rows, weights = _rows(matrix, own)
        senders = self.number[rows.indices]
        start, stop = self.starts[part : part + 2]
        outside = (senders < start) | (senders >= stop)
        others, position = np.unique(senders[outside], return_inverse=True)
        senders -= start
        senders[outside] = len(own) + position
        receivers = np.repeat(np.arange(len(own)), np.diff(rows.indptr))
        ends = (torch.from_numpy(senders), torch.from_numpy(receivers))
        graph = dgl.graph(ends, num_nodes=len(own) + len(others))
        graph.ndata[dgl.NID] = torch.cat([torch.arange(start, stop), torch.from_numpy(others)])
        graph.ndata["inner_node"] = (torch.arange(graph.num_nodes()) < len(own)).to(torch.uint8)
        graph.edata[dgl.EID] = torch.arange(first_edge, first_edge + len(senders))
        graph.edata["inner_edge"] = torch.ones(len(senders), dtype=torch.uint8)
        dgl.save_graphs(str(place / layout.FILES["part_graph"]), [graph])
        self._save(place / layout.FILES["edge_feats"], _EDGES, weights)
        return len(senders), int(outside.sum())

    def _nodes(self, part: int, place: Path) -> None:
        own = self.members[part]
        features = torch.empty(len(own), self.inputs.width)
        for rows in row_blocks(*features.shape):
            features[rows] = dense(self.inputs.read(own[rows]))
        fields = {"features": features, "targets": self.data.targets[own], "roles": self.roles[own]}
        self._save(place / layout.FILES["node_feats"], _NODES, fields)
        write_table(pd.DataFrame(index=self.data.node_ids[own]), place / layout.IDS)

    def _save(self, file: Path, kind: str, fields: dict[str, torch.Tensor]) -> None:
        save_tensors(str(file), {f"{kind}/{self.manifest.key(k)}": v for k, v in fields.items()})


def _rows(
    matrix: Sparse, own: np.ndarray
) -> tuple[scipy.sparse.csr_matrix, dict[str, torch.Tensor]]:
    """These rows' entries, and their weights. A directed graph's transpose shares the entries."""
    rows = matrix.take_rows(own)
    forward = rows.pattern.to_scipy(rows.entries().float().numpy())
    if matrix.symmetric:
        weights = {} if rows.values is None else {"forward": forward.data}
    else:
        back = matrix.T.take_rows(own)  # type: ignore[attr-defined]
        forward = forward + 1j * back.pattern.to_scipy(back.entries().float().numpy())
        weights = {"forward": forward.data.real, "reverse": forward.data.imag}
    # DistDGL cannot share an empty array, so a part with no arcs gets a loop, which hosts skip.
    if not forward.nnz:
        forward = scipy.sparse.csr_matrix(([1.0], ([0], [own[0]])), forward.shape)
        weights = {way: np.zeros(1) for way in weights}
    return forward, {way: torch.tensor(w, dtype=torch.float32) for way, w in weights.items()}

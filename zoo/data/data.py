"""`Data`: a graph with its features, labels, ids and split, checked once at the door."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import dgl
import numpy as np
import pandas as pd
import torch

from zoo.data import splits
from zoo.data.fingerprints import Digest
from zoo.data.graphs import unpack
from zoo.data.inference import plan_columns
from zoo.data.labels import as_series, encode_labels
from zoo.data.matrices import as_matrix, first_infinite
from zoo.data.summary import summarize
from zoo.errors import ZooError, unknown

_PARTS = ("train", "val", "test")
_NOTES = ("name", "split", "read_options", "edge_columns")


class Data:
    """A graph, or a batch of graphs, with what is known about it.

    Args:
        graph: a DGL graph, a SciPy sparse adjacency matrix, a NetworkX graph, a PyG `Data`, or a
            list of them. What a DGL or PyG graph stores under the usual names (`feat` or `x`,
            `label` or `y`, `train_mask`, ...) stands in for arguments that are left out.
        features: one row per node: an array, tensor, sparse matrix or DataFrame. For NetworkX,
            also a list of attribute names.
        labels: one per node, or one per graph. An empty value is unlabelled, as is -1 in an
            integer array or tensor. For NetworkX, also an attribute name.
        ids: one per node, or one per graph. A DataFrame or Series indexed by them is joined by id.
        edge_weight: one per arc, not negative. For NetworkX, also an attribute name.
        directed: whether training should tell an arc from its mirror.
        train, val, test: masks or row positions. Left out, they are drawn from the labelled rows.
        task: "node" or "graph", where the number of labels or ids does not tell.
        node_ids: the nodes' ids in a graph task, where `ids` names the graphs.

    Attributes:
        classes: the sorted class names.
        targets: each row's index in `classes`, or -1.
        node_ids, graph_ids: `ids` is the one of these that the task classifies.
        name, split: the catalogue's name and split number, if the data came from there.
        read_options: the column options that `read` was given.
        edge_columns: the edge table's other columns, one row per arc.
        roles: the columns that `read` took for the id, source, target and so on.
        extra_features: a matrix that `read` was given besides the node table's columns.
        feature_names: the names of the matrix's columns, if it came from a long table.
    """

    name: str | None = None
    split: int | None = None
    extra_features: Any = None
    feature_names: list[str] | None = None

    def __init__(
        self,
        graph: Any,
        features: Any = None,
        labels: Any = None,
        *,
        ids: Any = None,
        edge_weight: Any = None,
        directed: bool | None = None,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        task: str | None = None,
        node_ids: Any = None,
    ) -> None:
        source = unpack(graph)
        stored = source.defaults
        self.graph: dgl.DGLGraph = source.graph
        self.directed = None if directed is None else bool(directed)
        self.read_options: dict[str, Any] = {}
        self.roles: dict[str, str] = {}
        self.edge_columns: pd.DataFrame | None = source.edges

        if isinstance(edge_weight, str):
            self.read_options["weight"] = edge_weight
        features = _argument(features, stored.get("features"), source.nodes)
        labels = _argument(labels, stored.get("labels"), source.nodes)
        edge_weight = _argument(edge_weight, stored.get("edge_weight"), source.edges)
        if isinstance(labels, Mapping):
            labels = pd.Series(
                list(labels.values()), pd.Index(list(labels), tupleize_cols=False), object
            )
        self.task = _task(task, self.graph, ids, labels)

        by_node = self.task == "node"
        if by_node and ids is not None:
            node_ids = ids
        known = source.ids if node_ids is None else node_ids
        if known is None and isinstance(features, pd.DataFrame) and features.index.is_unique:
            known = features.index
        self.node_ids = _ids(known, self.graph.num_nodes(), "node", known is source.ids)
        self.graph_ids = _ids(None if by_node else ids, self.graph.batch_size, "graph")

        self._set_labels(labels, join=(known if by_node else ids) is not None)
        self._set_features(features, join=known is not None)
        self.edge_weight = None if edge_weight is None else self.check_weights(edge_weight)
        parts = {"train": train, "val": val, "test": test}
        if by_node and all(part is None for part in parts.values()):
            parts = {name: stored.get(name) for name in _PARTS}
        self._set_split(parts)

    @property
    def ids(self) -> pd.Index:
        """One id per row to classify."""
        return self.node_ids if self.task == "node" else self.graph_ids

    @property
    def feature_table(self) -> pd.DataFrame | None:
        return self.features if isinstance(self.features, pd.DataFrame) else None

    @property
    def feature_matrix(self) -> Any:
        return self.features if self.feature_table is None else self.extra_features

    @property
    def split_given(self) -> bool:
        return bool(self._given)

    @property
    def train(self) -> torch.Tensor:
        return torch.from_numpy(self._split.train)

    @property
    def val(self) -> torch.Tensor:
        return torch.from_numpy(self._split.val)

    @property
    def test(self) -> torch.Tensor:
        return torch.from_numpy(self._split.test)

    @property
    def context(self) -> torch.Tensor:
        """The rows whose labels a prediction may read: all that the user did not hold out."""
        if not self._given:
            return (self.targets >= 0).nonzero()[:, 0]
        return self.train if "val" in self._given else torch.cat([self.train, self.val])

    @cached_property
    def _split(self) -> splits.Split:
        if self._given:
            return splits.complete_split(self._given, self.targets.numpy(), self.ids)
        return splits.default_split(self.targets.numpy(), self.ids)

    def _set_labels(self, labels: Any, join: bool) -> None:
        self.labels = labels
        self.classes: list[Any] = []
        self.targets = torch.full((len(self.ids),), -1)
        if labels is None:
            return
        series = as_series(labels)
        if join and isinstance(labels, pd.Series | pd.DataFrame):
            series = self.labels = _join(series, self.ids, "labels", partial=True)
        if len(series) != len(self.ids):
            raise ZooError(f"There are {len(series):,} labels for {len(self.ids):,} {self.task}s.")
        self.classes, self.targets = encode_labels(series)

    def _set_features(self, features: Any, join: bool) -> None:
        if isinstance(features, pd.Series):
            features = features.to_frame()
        if isinstance(features, pd.DataFrame):
            names = pd.Index([str(name) for name in features.columns])
            if names.has_duplicates:
                raise ZooError(f"The feature column {names[names.duplicated()][0]!r} is repeated.")
            features = _join(features, self.node_ids, "features") if join else features
        elif features is not None:
            features = as_matrix(features)
        if features is not None and features.shape[0] != len(self.node_ids):
            raise ZooError(
                f"There are {features.shape[0]:,} feature rows for {len(self.node_ids):,} nodes."
            )
        if isinstance(features, pd.DataFrame) and features.index is not self.node_ids:
            features = features.set_axis(self.node_ids)  # messages about a cell name its node
        self.features = features if features is not None and features.shape[1] else None
        if isinstance(features, pd.DataFrame):
            floats = features.loc[:, [dtype.kind == "f" for dtype in features.dtypes]]
            for name, column in floats.items():
                self.refuse_infinite(as_matrix(column.to_numpy(float, na_value=np.nan)), [name])
        elif features is not None and not isinstance(features, np.memmap):
            self.refuse_infinite(features)

    def _set_split(self, parts: dict[str, Any]) -> None:
        for name, part in parts.items():
            if isinstance(part, pd.Series) and part.dtype.kind == "b":
                parts[name] = _join(part, self.ids, name)
        self._given = splits.given_rows(parts, self.ids)

    def refuse_infinite(self, matrix: Any, names: list[Any] | None = None) -> None:
        """Names the node and column of the first infinite value in `matrix`."""
        cell = first_infinite(matrix)
        if cell is not None:
            column = cell[1] if names is None else names[cell[1]]
            raise ZooError(
                f"Node {self._node(cell[0])} has an infinite value in column {column!r}, or one "
                "beyond 3e38. Correct it, or leave the cell empty to have it filled."
            )

    def check_weights(self, weights: Any) -> torch.Tensor:
        """`weights` as a float32 tensor with one finite value, not negative, per arc."""
        if isinstance(weights, torch.Tensor):
            weights = weights.detach().cpu().float().numpy()
        try:
            with np.errstate(over="ignore"):
                values = np.array(weights, dtype=np.float32)
        except (TypeError, ValueError) as error:
            raise ZooError(f"Edge weights must be numbers: {error}") from error
        count = self.graph.num_edges()
        if values.shape not in ((count,), (count, 1)):
            raise ZooError(f"There are {count:,} edges, but edge weights of shape {values.shape}.")
        values = values.reshape(-1)
        bad = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
        if len(bad):
            src, dst = (self._node(int(end[bad[0]])) for end in self.graph.edges())
            found = "no weight" if np.isnan(values[bad[0]]) else f"weight {values[bad[0]]:g}"
            raise ZooError(
                f"Edge {bad[0]} ({src} to {dst}) has {found}. Weights must be finite and not "
                f"negative; {len(bad):,} of {count:,} are not."
            )
        return torch.from_numpy(values)

    def _node(self, position: int) -> str:
        return repr(self.node_ids[position : position + 1].tolist()[0])

    def replace(self, **changes: Any) -> "Data":
        """A copy with some arguments changed. Naming any of train, val, test resets the others."""
        notes = {name: changes.pop(name) for name in _NOTES if name in changes}
        arguments: dict[str, Any] = {
            "graph": self.graph,
            "features": self.features,
            "labels": self.labels,
            "edge_weight": self.edge_weight,
            "directed": self.directed,
            "task": self.task,
            "ids": self.ids,
            "node_ids": self.node_ids,
        }
        for name in changes.keys() - arguments.keys() - set(_PARTS):
            raise unknown("argument of Data", name, [*arguments, *_PARTS])
        resplit = bool(changes.keys() & set(_PARTS))
        parts: dict[str, Any] = {
            name: (changes if resplit else self._given).get(name) for name in _PARTS
        }
        if changes.keys() & {"graph", "task", "ids", "node_ids"}:
            if changes.get("task", self.task) != self.task:
                arguments |= {"ids": None, "labels": None}
                parts = parts if resplit else {}
            if "ids" in changes:  # new names for the same rows
                for name in ("features", "labels"):
                    if isinstance(arguments[name], pd.DataFrame | pd.Series):
                        arguments[name] = arguments[name].reset_index(drop=True)
            new = Data(**(arguments | parts | changes))
            new.read_options = dict(self.read_options)
            if "graph" not in changes:
                new.name, new.edge_columns, new.roles = self.name, self.edge_columns, self.roles
            new.extra_features, new.feature_names = self.extra_features, self.feature_names
        else:
            new = self._with(changes, parts)
        if "features" in changes:
            new.name = new.extra_features = new.feature_names = None
        if resplit or changes.keys() & {"features", "labels"}:
            new.split = None
        vars(new).update(notes)
        return new

    def _with(self, changes: dict[str, Any], parts: dict[str, Any]) -> "Data":
        """The cheap way of `replace`: the graph object is shared and not checked again."""
        new = copy.copy(self)
        vars(new).pop("_split", None)
        if "labels" in changes:
            new._set_labels(changes["labels"], join=True)
        if "features" in changes:
            new._set_features(changes["features"], join=True)
        if "edge_weight" in changes:
            weights = changes["edge_weight"]
            new.edge_weight = None if weights is None else new.check_weights(weights)
        new.directed = changes.get("directed", self.directed)
        new._set_split(parts)
        return new

    def fingerprint(self) -> str:
        """SHA-256 of the arcs, features and labels."""
        digest = Digest()
        digest.array(self.graph.batch_num_nodes(), "<i8")
        for ends in self.graph.edges():
            digest.array(ends, "<u4")
        digest.features(self.features)
        if self.extra_features is not None:
            digest.features(self.extra_features)
        digest.value(self.classes)
        digest.array(self.targets, "<i4")
        return digest.hex()

    def split_fingerprint(self) -> str:
        """SHA-256 of which ids are in which part, whatever the order of the rows."""
        digest = Digest()
        for rows in self._split:
            digest.array(np.sort(splits.id_keys(self.ids[rows])), "<u8")
        return digest.hex()

    def summary(self) -> str:
        """A few lines on the size, the columns and how they are used, and the classes."""
        return summarize(self, plan_columns(self, strict=False))

    def __repr__(self) -> str:
        width = 0 if self.features is None else self.features.shape[1]
        graphs = f"graphs={self.graph.batch_size}, " if self.graph.batch_size > 1 else ""
        return (
            f"Data({graphs}nodes={self.graph.num_nodes()}, edges={self.graph.num_edges()}, "
            f"features={width}, classes={len(self.classes)}, task={self.task!r})"
        )


def _argument(value: Any, stored: Any, attributes: pd.DataFrame | None) -> Any:
    """The value itself, what the graph object stored, or the attributes that the value names."""
    if value is None:
        return stored
    if isinstance(value, str):
        if attributes is None or value not in attributes:
            raise unknown("attribute", value, [] if attributes is None else map(str, attributes))
        return attributes[value]
    named = attributes is not None and isinstance(value, list) and len(value) > 0
    if named and all(isinstance(name, str) and name in attributes for name in value):  # type: ignore[operator]
        return attributes[value]  # type: ignore[index]
    return value


def _task(task: str | None, graph: dgl.DGLGraph, ids: Any, labels: Any) -> str:
    if task is not None:
        if task not in ("node", "graph"):
            raise unknown("task", task, ["node", "graph"])
        return task
    rows = ids if ids is not None else labels
    if rows is None or not hasattr(rows, "__len__"):
        return "node"
    if ids is None and graph.batch_size == 1 and isinstance(labels, pd.Series):
        return "node"  # joined by id, so it may label a single node
    return "graph" if len(rows) == graph.batch_size != graph.num_nodes() else "node"


def _ids(ids: Any, count: int, what: str, distinct: bool = False) -> pd.Index:
    if ids is None:
        return pd.RangeIndex(count, name="id")
    if isinstance(ids, torch.Tensor):
        ids = ids.cpu().numpy()
    index = ids if isinstance(ids, pd.Index) else pd.Index(ids, tupleize_cols=False)
    if len(index) != count:
        raise ZooError(f"There are {len(index):,} ids for {count:,} {what}s.")
    if not distinct and not index.is_unique:
        repeated = index[index.duplicated()].unique()
        raise ZooError(
            f"{len(repeated):,} {what} ids are repeated, first {repeated[:5].tolist()}. "
            "Each must name one row."
        )
    return index.rename("id") if index.nlevels == 1 and index.name is None else index


def _join(table: Any, ids: pd.Index, what: str, partial: bool = False) -> Any:
    """`table` in the order of `ids`: by its index where that holds the ids, else as it stands."""
    index = table.index
    if index.equals(ids):
        return table
    if index.is_unique:
        found = ids.get_indexer(index) >= 0
        if found.sum() == len(ids):
            return table.reindex(ids)
        if partial and found.all():
            return table.astype(object if table.dtype.kind in "biu" else table.dtype).reindex(ids)
    if len(table) == len(ids) and index.equals(pd.RangeIndex(len(ids))):
        return table
    raise ZooError(
        f"The index of {what} ({index[:3].tolist()}, ...; {len(index):,} rows) does not match the "
        f"ids ({ids[:3].tolist()}, ...; {len(ids):,}). Index it by id, or reset the index to have "
        "its rows taken in order."
    )

"""A few lines that tell a user how their data was understood."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from zoo.data.columns import Column
from zoo.data.inference import Plan

if TYPE_CHECKING:
    from zoo.data.data import Data

_HOMOPHILY_SAMPLE = 1_000_000
_UNITS = {
    "category": "values",
    "text": "words",
    "pairs": "names",
    "vector": "wide",
    "matrix": "wide",
}


def summarize(data: Data, plan: Plan) -> str:
    graph = data.graph
    size = f"{graph.num_nodes():,} nodes, {graph.num_edges():,} edges"
    if data.task == "graph" or graph.batch_size > 1:
        size = f"{graph.batch_size:,} graphs, {size}"
    how = ["directed" if data.directed else "undirected"]
    how += [] if data.edge_weight is None else ["weighted"]
    lines = [f"{size} ({', '.join(how)})"]
    if data.roles:
        lines.append("Columns: " + ", ".join(f"{k} {name!r}" for k, name in data.roles.items()))
    lines += describe_columns(plan.columns, 8) or ["No features: structural ones stand in"]
    if plan.skipped:
        lines.append("Not used: " + _listed(f"{k!r} ({why})" for k, why in plan.skipped.items()))
    if data.edge_weight is None and data.edge_columns is not None and data.edge_columns.shape[1]:
        names = _listed(map(repr, data.edge_columns))
        lines.append(f"Other edge columns (weight= names one for training): {names}")
    if not data.classes:
        return "\n".join([*lines, "No labels"])

    targets = data.targets.numpy()
    counts = np.bincount(targets[targets >= 0])
    classes = _listed(f"{name!r} {n:,}" for name, n in zip(data.classes, counts, strict=True))
    lines.append(f"{len(counts):,} classes: {classes}; {len(targets) - counts.sum():,} unlabelled")
    if data.split_given:
        lines.append(
            f"Split: {len(data.train):,} train, {len(data.val):,} val, {len(data.test):,} test"
        )
    share = homophily(data)
    if share is not None:
        chance = ((counts / counts.sum()) ** 2).sum()
        lines.append(f"Homophily: {share:.0%} of edges join equal classes ({chance:.0%} by chance)")
    return "\n".join(lines)


def homophily(data: Data) -> float | None:
    """The share of arcs between different labelled nodes whose classes agree."""
    if data.task != "node":
        return None
    step = data.graph.num_edges() // _HOMOPHILY_SAMPLE + 1
    src, dst = (ends.numpy()[::step] for ends in data.graph.edges())
    first, second = data.targets.numpy()[src], data.targets.numpy()[dst]
    counted = (first >= 0) & (second >= 0) & (src != dst)
    return float((first == second)[counted].mean()) if counted.any() else None


def describe_columns(columns: Iterable[Column], most: int) -> list[str]:
    """A line for each kind of column, with at `most` so many names."""
    kinds = defaultdict(list)
    for column in columns:
        size = f" ({column.width:,} {_UNITS[column.kind]})" if column.kind in _UNITS else ""
        kinds[column.kind].append(f"{column.name!r}{size}")
    return [f"As {kind}: {_listed(names, most)}" for kind, names in kinds.items()]


def _listed(items: Iterable[str], most: int = 8) -> str:
    names = list(items)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest

"""Joins an edge table to a node table, by id."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from zoo.data import cells, ids
from zoo.data.tables import Table
from zoo.errors import ZooError

log = logging.getLogger("zoo")

_TOTALS = ("total", "totals", "grand total", "sum", "summe", "gesamt")
_DAMAGED = r"^(\d[.,]\d+E\+\d\d|#(N/A|REF!|VALUE!|DIV/0!|NAME\?)|-)$|\n"


@dataclass(frozen=True)
class Joined:
    """Arcs between positions in `node_ids`, with the table rows that each came from.

    `edge_rows` and `node_rows` are None where they would be all rows in order. A node that the
    table lacks has row -1.
    """

    src: np.ndarray
    dst: np.ndarray
    node_ids: pd.Index
    edge_rows: np.ndarray | None = None
    node_rows: np.ndarray | None = None


@dataclass(frozen=True)
class Linker:
    """An edge table and perhaps a node table, with the columns that hold their ids."""

    edges: Table
    ends: tuple[str, str]
    nodes: Table | None
    id: str
    unknown: str

    def link(self) -> Joined:
        """The tables as one graph."""
        if self.nodes is None:
            joined = self.arcs()
        else:
            known, distinct = self.node_ids()
            if not distinct:
                ids.refuse_repeats(known, self.nodes, "node")
            first = None if self.nodes.separator is None else self.nodes.columns[self.id]
            joined = self.join(self.arcs(first), known)
        _refuse_totals(joined, self.edges, self.nodes)
        return joined

    def arcs(self, first: Any = None) -> Joined:
        """The edges alone, between the ids that they name."""
        (src, dst), linked = ids.factorize(self.edges, list(self.ends), first)
        if self.nodes is None:
            _refuse_damaged_ids(Joined(src, dst, linked), self.edges)
        return Joined(src, dst, linked)

    def node_ids(self) -> tuple[pd.Index, bool]:
        """The node table's ids, and whether each stands once."""
        assert self.nodes is not None
        known, distinct = ids.all_ids(self.nodes, self.id)
        return known.rename("id") if self.id.startswith("Unnamed: ") else known, distinct

    def join(self, linked: Joined, known: pd.Index) -> Joined:
        assert self.nodes is not None
        return _renumbered(linked, known, (self.edges.name, self.nodes.name), self.unknown)


def _renumbered(linked: Joined, known: pd.Index, files: tuple[str, str], unknown: str) -> Joined:
    """`linked`, renumbered to the order of `known`, the node table's ids."""
    if linked.node_ids.equals(known):
        return replace(linked, node_ids=known)
    found = ids.positions(linked.node_ids, known)
    missing = linked.node_ids[found < 0]
    node_rows = None
    if len(missing) and unknown == "error":
        edges = np.count_nonzero((found[linked.src] < 0) | (found[linked.dst] < 0))
        raise ZooError(
            f"{edges:,} edges in {files[0]} name {len(missing):,} ids that column {known.name!r} "
            f"of {files[1]} lacks: {ids.some(missing)}. {_near_miss(missing, known)}Pass "
            'unknown="add" or "drop" (--unknown) to add these nodes or to drop their edges.'
        )
    if len(missing) and unknown == "add":
        log.info(f"Added {len(missing):,} nodes that {files[1]} lacks: {ids.some(missing)}.")
        node_rows = np.concatenate([np.arange(len(known)), np.full(len(missing), -1)])
        found[found < 0] = len(known) + np.arange(len(missing))
        known = known.append(missing).rename(known.name)
    src, dst, kept = found.take(linked.src), found.take(linked.dst), None
    if (found < 0).any():
        kept = np.flatnonzero((src >= 0) & (dst >= 0))
        log.info(f"Dropped {len(src) - len(kept):,} edges to unknown ids: {ids.some(missing)}.")
        src, dst = src[kept], dst[kept]
    return Joined(src, dst, known, kept, node_rows)


def _near_miss(missing: pd.Index, known: pd.Index) -> str:
    def loose(value: Any) -> str:
        return cells.value_key(str(value).lstrip("0"))

    wanted = {loose(value): value for value in missing[:5].tolist()}
    for value in known[:100_000].tolist():
        if loose(value) in wanted:
            return f"Ids must match exactly: {wanted[loose(value)]!r} is not {value!r}. "
    return ""


def _refuse_totals(joined: Joined, edges: Table, nodes: Table | None) -> None:
    """A last row called "Total" that nothing else refers to is a spreadsheet's sum."""
    table = edges if nodes is None else nodes
    if table.separator is None or not len(joined.src) or joined.node_rows is not None:
        return
    last = len(joined.node_ids) - 1 if nodes is not None else joined.src[-1]
    name = joined.node_ids[last]
    if cells.fold(name).rstrip(":") in _TOTALS:
        uses = np.count_nonzero(joined.src == last) + np.count_nonzero(joined.dst == last)
        if uses == (1 if nodes is None else 0):
            raise ZooError(
                f"The last row of {table.name}, {name!r}, looks like a row of totals. Remove it, "
                "or move it up if it is data."
            )


def _refuse_damaged_ids(joined: Joined, edges: Table) -> None:
    """With no node table to check against, ids that an export has rewritten would be new nodes."""
    if edges.separator is None:
        return
    text = cells.as_text(pd.Series(joined.node_ids))
    # A look at the bytes first, as matching a million ids takes a tenth of the whole read.
    content = text.buffers()[2].to_pybytes()
    suspect = any(mark in content for mark in b"+#-\n")
    if suspect and (damaged := cells.matches(text, _DAMAGED)).any():
        raise ZooError(
            f"{edges.name} has ids that look like a spreadsheet's rounded numbers, errors, "
            f"blanks or stray quotes: {ids.some(joined.node_ids[damaged])}. Export the ids as "
            "text; if these are real, list the nodes in a node table."
        )
    samples = [text.take(ends[:1000]) for ends in (joined.src, joined.dst)]
    forms = [
        (cells.matches(s, r"^\d+$").all(), cells.matches(s, r"^\d+\.0$").all()) for s in samples
    ]
    if set(forms) == {(True, False), (False, True)}:
        raise ZooError(
            f"{edges.name} writes the ids of one column as 12 and those of the other as 12.0, "
            "which would be different nodes. Write them alike."
        )

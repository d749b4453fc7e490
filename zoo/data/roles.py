"""Which column of a table is which, where the user does not say."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from zoo.data import cells, ids
from zoo.data.cells import fold
from zoo.data.tables import Table
from zoo.errors import ZooError

#: The name under which a DataFrame's unnamed index stands among its columns.
INDEX = "Unnamed: index"

_ENDS = (
    ("source", "target"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("src", "trg"),
    ("source", "destination"),
    ("origin", "destination"),
    ("from", "to"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("citing", "cited"),
    ("parent", "child"),
    ("follower", "followee"),
    ("head", "tail"),
)
_ID_NAMES = ("id", "node id", "nodeid", "node", "vertex")
_GRAPH_NAMES = ("graph", "graph id", "graphid")
_NOT_AN_END = re.compile(r"unnamed: \d+|(edge )?(id|weight|type|label)|index|time(stamp)?|date")
_SAMPLE = 1000


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", cells.spaced(name))


def _named_ends(names: list[str], exact: bool = False) -> tuple[str, str] | None:
    """Names such as source and target; unless `exact`, also from_user and to_user."""
    words = {name: _words(name) for name in names[:200]}
    pairs = []
    for first, second in _ENDS:
        for source in (name for name in words if first in words[name]):
            twin = [second if word == first else word for word in words[source]]
            if not exact or set(twin) <= {second, "id", "node", "name"}:
                pairs += [(source, name) for name in words if words[name] == twin]
    return min(pairs, key=lambda pair: len(words[pair[0]]), default=None)


def edge_header(*given: Any) -> Callable[[list[str]], bool]:
    """Recognises the header of an edge file, by the usual names or the `given` ones."""
    wanted = {fold(name) for name in given if name is not None}
    return lambda row: (
        _named_ends(row, exact=True) is not None or bool(wanted and wanted <= set(map(fold, row)))
    )


def node_header(*given: Any) -> Callable[[list[str]], bool]:
    """The same for a table of nodes or graphs."""
    wanted = {fold(name) for name in given if name is not None} or {"id"}
    return lambda row: wanted <= set(map(fold, row))


def has_header(table: Table, given: list[Any], nodes: Table | None) -> bool:
    """Whether the first row of an edge file names the columns or is an edge."""
    names = list(table.columns)
    if len(names) < 2 or edge_header(*given)(list(table.first)):
        return True
    first = [cell for cell in table.first if cell]
    unnamed_index = not table.first[0] and len(names) > 2
    return unnamed_index or _header_by_values(table, first, nodes)


def _header_by_values(table: Table, first: list[str], nodes: Table | None) -> bool:
    columns = list(table.columns.values())
    samples = [cells.tidy(column[:_SAMPLE]) for column in columns]
    numeric = [len(s) > 0 and not cells.parse_numbers(s).other.any() for s in samples]
    worded = cells.parse_numbers(cells.as_text(pd.Series(first, dtype=object))).other
    if any(number and word for number, word in zip(numeric, worded, strict=False)):
        return True
    if not worded.all():
        return False
    ends = [cells.unguard(cell) for cell in first[:2]]
    if nodes is not None:
        candidates = list(nodes.columns)[:20] + list(nodes.columns)[20:][-5:]
        texts = (cells.as_text(nodes.series(name)) for name in candidates)
        seen = samples[0][:1].to_pylist() or ends
        # A column that holds the other rows' ids, and one of these, proves the row an edge.
        return not any(_holds(text, seen) and _holds(text, ends) for text in texts)
    if _named_ends(first) is not None:
        return True
    if any(_holds(cells.tidy(column), ends) for column in columns[:2]):
        return False
    shapes = {re.sub(r"\d+", "0", cell) for s in samples[:2] for cell in s.to_pylist()}
    if any(re.sub(r"\d+", "0", cell) in shapes for cell in ends):
        return False
    source, target = map(fold, ends)
    twins = source[:-1] == target[:-1] and source[-1:] + target[-1:] in (
        "12",
        "01",
        "ab",
        "uv",
        "ij",
    )
    if (twins and (len(source) > 1 or all(len(s) > 1 for s in shapes))) or (
        shapes and all("0" in shape for shape in shapes) and not re.search(r"\d", source + target)
    ):
        return True
    if table.separator == " ":  # edge lists of this kind have no header by custom
        return False
    raise ZooError(
        f"The first line of {table.name}, {first[:4]}, could be a header or an edge. Name the "
        "columns with source= and target=, or pass header=False (--no-header) if it is an edge."
    )


def _holds(text: Any, values: list[str]) -> bool:
    return any(pc.any(pc.equal(text, value)).as_py() for value in values)


def end_columns(
    table: Table, source: Any, target: Any, taken: list[Any], checked: bool
) -> tuple[str, str]:
    """The source and target columns. If their ids are `checked` later, the first two will do."""
    ends = [
        None if name is None else table.require(name, role)
        for role, name in (("source", source), ("target", target))
    ]
    if ends[0] is not None and ends[0] == ends[1]:
        raise ZooError(f"source and target both name the column {ends[0]!r}.")
    used = {table.find(name) for name in taken if name is not None}
    names = [name for name in table.columns if name not in used]
    free = list(_named_ends(names) or ())
    if not free or not set(ends) <= {*free, None}:
        free = [name for name in names if not _NOT_AN_END.fullmatch(fold(name))]
        free = free if len(free) >= 2 else names
    free = [name for name in free if name not in ends]
    missing = ends.count(None)
    if len(free) < missing or (0 < missing < len(free) and not checked):
        raise ZooError(
            f"{table.name} needs a column for each end of an edge, and has "
            f"{list(table.columns)[:12]}. Name them with source= and target= (--source, --target)."
        )
    first, second = (free.pop(0) if end is None else end for end in ends)
    return first, second


def sample(table: Table, names: tuple[str, ...]) -> pd.Index:
    """Some of the ids in these columns, as text."""
    head = table.head(_SAMPLE)
    return pd.Index([key for name in names for key in _keys(head.series(name)).to_pylist()])


def id_column(table: Table, others: list[Any], linked: pd.Index) -> str:
    """The column, besides `others`, that holds the `linked` ids: by name if that fits."""
    taken = {table.find(name) for name in others}
    names = [name for name in table.columns if name not in taken]
    if not names:
        raise ZooError(f"{table.name} has no column of ids. Name it with id= (--id).")
    by_name = [found for found in map(table.find, _ID_NAMES) if found in names]
    rest = [name for name in names[:20] + names[20:][-5:] if name not in by_name]
    candidates = by_name + sorted(rest, key=lambda name: name.startswith("Unnamed: "))
    wanted = _keys(linked).unique()
    best, most = candidates[0], 0.0
    for name in candidates:
        column = table.series(name)
        if name not in by_name and column.dtype.kind == "f" and (column % 1 > 0).any():
            continue
        text = _keys(column)
        share = (
            len(text.filter(pc.is_in(text, wanted)).unique()) / len(wanted) if len(wanted) else 1
        )
        # A named id column with a few ids missing is an error to report, not a wrong guess.
        if share == 1 or (name in by_name and share >= 0.5):
            return name
        if share > max(most, 0.5):
            best, most = name, share
    return best


def _keys(values: Any) -> Any:
    return cells.as_text(pd.Series(ids.match_keys(pd.Index(values).dropna())))


def graph_column(table: Table) -> str | None:
    return next(filter(None, map(table.find, _GRAPH_NAMES)), None)

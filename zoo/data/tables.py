"""`Table`: a text file, a Parquet file or a DataFrame behind one face."""

import bz2
import codecs
import gzip
import logging
import lzma
import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.data import cells, delimited
from zoo.errors import ZooError, unknown

log = logging.getLogger("zoo")

MAX_BYTES = 16 << 30
PARQUET = (".parquet", ".pq")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_PACKED = (*OPENERS, ".zip", ".zst")
_LARGE = 16 << 20
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class Table:
    """Named columns: Arrow text from a text file (which has a `separator`), else pandas Series."""

    name: str
    columns: dict[str, Any]
    rows: int
    separator: str | None = None
    #: A text file's first row as it stood, and the rows above it.
    first: tuple[str, ...] = ()
    above: tuple[list[str], ...] = ()

    def find(self, name: Any) -> str | None:
        """The column of this name, whatever its case and spacing."""
        return find_column(self.columns, name)

    def require(self, name: Any, role: str) -> str:
        found = self.find(name)
        if found is None:
            names = list(self.columns)
            error = unknown(f"{role} column", name, names)
            hint = error if len(names) <= 30 else str(error).split(" Choose from")[0]
            raise ZooError(f"{self.name}: {hint}")
        return found

    def series(self, name: str) -> pd.Series:
        """A column as it is; text comes without surrounding spaces, and empty text as missing."""
        column = self.columns[name]
        if isinstance(column, pd.Series):
            return column.rename(name)
        text = cells.tidy(column)
        return pc.if_else(pc.equal(text, ""), None, text).to_pandas().rename(name)

    def head(self, count: int) -> "Table":
        columns = {name: column[:count] for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=min(count, self.rows))

    def take(self, rows: np.ndarray) -> "Table":
        columns = {
            name: c.iloc[rows].reset_index(drop=True) if isinstance(c, pd.Series) else c.take(rows)
            for name, c in self.columns.items()
        }
        return replace(self, columns=columns, rows=len(rows))

    def without_header(self, names: list[str]) -> "Table":
        """The same text file with its first row as data."""
        for row in self.above:
            if sum(map(bool, row)) > 1:
                raise ZooError(
                    f"{self.name} has no header, and its line {' '.join(row)[:80]!r} has other "
                    'fields than the rest. Complete it, or begin it with "# " if it is no data.'
                )
        firsts = dict(zip(_names(self.first), self.first, strict=True))
        columns = {
            names[i] if i < len(names) else f"column{i + 1}": pa.chunked_array(
                [pa.array([firsts[name]], pa.string()), *column.chunks]
            )
            for i, (name, column) in enumerate(self.columns.items())
        }
        return replace(self, columns=columns, rows=self.rows + 1, first=())

    def with_header(self) -> "Table":
        """Checks a text file's first row as its header."""
        if self.above:
            title = " ".join(filter(None, self.above[0]))[:60]
            log.info(f"{self.name}: skipped {len(self.above)} rows above the header ({title!r}).")
        _refuse_repeats([name for name in self.first if name], self.name)
        return self

    def frame(self, names: Iterable[str], decimal: str | None, verbatim: Any = ()) -> pd.DataFrame:
        """These columns. Text that is plainly numbers becomes numbers, unless it is `verbatim`."""
        if self.separator is None:
            return pd.DataFrame({name: self.columns[name] for name in names}, copy=False)
        names = list(names)
        # Spreadsheets separate by semicolons where the decimal mark is the comma.
        likely = decimal or (None if self.separator == ";" else ".")
        done = {name: _plain_numbers(self.columns[name], likely) for name in names}
        worded = [n for n in names if done[n] is None and n not in verbatim]
        parsed = {
            name: cells.parse_numbers(self.columns[name], decimal)
            for name in worded
            if not cells.parse_numbers(self.columns[name][:100]).other.any()
        }
        marks = {mark for n in parsed.values() if not n.other.any() for mark in n.marks}
        if any(n.unclear.any() for n in parsed.values()):
            if any(v is not None and (v % 1 > 0).any() for v in done.values()):
                marks.add(".")
            for name, numbers in parsed.items():
                if numbers.unclear.any():
                    column = self.columns[name]
                    by_point = likely == "." and not cells.matches(column, ",").any()
                    mark = next(iter(marks)) if len(marks) == 1 else "." if by_point else None
                    parsed[name] = cells.parse_numbers(column, likely=mark)
        for name, numbers in parsed.items():
            if not (numbers.other | numbers.unclear).any() and not is_code(self.columns[name]):
                done[name] = numbers.values
        return pd.DataFrame(
            {n: self.series(n) if v is None or n in verbatim else v for n, v in done.items()},
            copy=False,
        )


def find_column(names: Any, name: Any) -> str | None:
    if name is None:
        return None
    if str(name) in names:
        return str(name)
    folded = cells.fold(name)
    return next((column for column in names if cells.fold(column) == folded), None)


def is_code(text: Any) -> bool:
    """Whether digits would not survive as numbers: leading zeros, or more than a float holds."""
    return bool(cells.matches(text, r"^\s*(0\d+|\d{16,})\s*$").any())


def _plain_numbers(text: Any, decimal: str | None) -> np.ndarray | None:
    """The quick way for a column of nothing but numbers as programs write them."""
    try:
        pc.cast(text[:8], pa.float64())
        values = pc.cast(text, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    longest = pc.max(pc.binary_length(text)).as_py() or 0
    whole = longest == 1 or bool(np.isfinite(values).all() and (values == np.round(values)).all())
    if whole and longest > 1 and is_code(text):
        return None
    if decimal != "." and longest > 4 and cells.matches(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$").any():
        return None
    if whole and (longest == 1 or np.abs(values).max(initial=0) < 2**53):
        return values.astype(np.int8 if longest == 1 else np.int64)
    return values


def as_path(source: Any, what: str) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise ZooError(
            f"{what} must be a path or a DataFrame; got {type(source).__name__}. For graph objects "
            "and arrays, use zoo.Data."
        )
    path = Path(source).expanduser()
    if not os.path.exists(path):
        raise ZooError(f"The {what} file {path} does not exist.")
    return path


def suffix(path: Path) -> str:
    """The extension that tells the format, under that of any compression."""
    outer = path.suffix.lower()
    return Path(path.stem).suffix.lower() if outer in _PACKED else outer


def read_bytes(path: Path) -> bytes:
    """The file's content, decompressed."""
    kind = path.suffix.lower()
    too_large = ZooError(f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        if kind not in _PACKED:
            return path.read_bytes()
        opener = {".zip": _only_member, ".zst": _zstd, **OPENERS}[kind]
        blocks, size = [], 0
        with opener(path) as file:
            while block := file.read(1 << 24):
                blocks.append(block)
                if (size := size + len(block)) > MAX_BYTES:
                    raise too_large
        return b"".join(blocks)
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as e:
        raise ZooError(f"{path} cannot be read: {e}") from None


def _mapped(path: Path) -> mmap.mmap | None:
    """A large plain file, uncopied: a copy takes half as long as parsing it."""
    with suppress(OSError):
        if path.suffix.lower() not in _PACKED and _LARGE < path.stat().st_size <= MAX_BYTES:
            with path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return None


def _zstd(path: Path) -> Any:
    return pa.input_stream(str(path), compression="zstd")


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ZooError(f"{path} must hold one table or a TU dataset; it holds {names[:5]}.")
        return archive.open(names[0])


def read_utf8(path: Path, encoding: str) -> delimited.Content:
    content = _mapped(path) or read_bytes(path)
    try:
        ascii = np.frombuffer(content, np.uint8).max(initial=0) < 128
        if ascii and codecs.lookup(encoding).name == "utf-8":
            return content
        return str(content, encoding).encode()
    except LookupError:
        raise ZooError(f"Unknown text encoding {encoding!r}.") from None
    except UnicodeError as error:
        raise ZooError(
            f"{path} is not {encoding} text ({error}). Save it as UTF-8, or name its encoding, "
            'such as encoding="cp1252" or "utf-16" (--encoding).'
        ) from None


def open_table(
    source: Any, what: str, encoding: str, is_header: Callable[[list[str]], bool]
) -> Table:
    """`source` as a table. For a text file, go on with `with_header` or `without_header`."""
    if isinstance(source, pa.Table):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        return from_frame(source, f"the {what} table")
    path = as_path(source, what)
    if suffix(path) in _SPREADSHEETS:
        raise ZooError(f"{path} is a workbook. Save the sheet as CSV, or pass a DataFrame.")
    if suffix(path) in PARQUET:
        try:
            frame = pd.read_parquet(path)
        except (OSError, pa.ArrowException) as error:
            raise ZooError(f"{path} cannot be read as Parquet: {error}") from None
        return from_frame(frame, str(path))
    content = read_utf8(path, encoding)
    if what == "edges" and re.match(rb"\S+ \S+ \{.*\}\r?(\n|$)", content[:4096]):
        return _networkx_list(bytes(content), path)
    spaced = what != "nodes" or suffix(path) not in (".csv", ".tsv")
    parsed = delimited.parse(content, str(path), is_header, what == "edges", spaced)
    body = _without_empty_rows(parsed.body, spaces=delimited.holds(content, b" "))
    columns = {
        name: column
        for name, cell, column in zip(_names(parsed.first), parsed.first, body.columns, strict=True)
        if cell or not cells.matches(column, r"^\s*$").all()
    }
    first = tuple(parsed.first)
    return Table(str(path), columns, len(body), parsed.separator, first, tuple(parsed.above))


def from_frame(frame: pd.DataFrame, name: str) -> Table:
    """A DataFrame's columns, and its index if that has a name."""
    names = [str(column) for column in frame.columns]
    _refuse_repeats(names, name)
    index, frame = frame.index, frame.reset_index(drop=True)
    columns = {
        str(level): pd.Series(index.get_level_values(level))
        for level in index.names
        if level is not None and str(level) not in names
    }
    columns |= {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
    return Table(name, columns, len(frame))


def _networkx_list(content: bytes, path: Path) -> Table:
    """NetworkX's own edge lists end each line with a dict."""
    import networkx as nx

    try:
        graph = nx.parse_edgelist(content.decode().splitlines(), create_using=nx.MultiDiGraph)
    except (TypeError, ValueError) as error:
        raise ZooError(f"{path} cannot be read as a NetworkX edge list: {error}") from None
    return from_frame(nx.to_pandas_edgelist(graph), str(path))


def _names(first: Iterable[str]) -> list[str]:
    names: dict[str, None] = {}
    for i, cell in enumerate(first):
        name = cells.unguard(cell)
        names[name if name and name not in names else f"Unnamed: {i}"] = None
    return list(names)


def _refuse_repeats(names: list[str], table: str) -> None:
    index = pd.Index(names)
    if index.has_duplicates:
        raise ZooError(f"{table} has several columns named {index[index.duplicated()][0]!r}.")


def _without_empty_rows(body: pa.Table, spaces: bool) -> pa.Table:
    empty = None
    for column in body.columns:
        blank = pc.equal(pc.binary_length(column), pa.scalar(0, pa.int32()))
        blank = pc.or_(blank, pc.ascii_is_space(column)) if spaces else blank
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return body
    return body.filter(pc.invert(empty))

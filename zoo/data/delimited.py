"""Delimited text to columns of text: finds the separator, the header and what stands above it."""

import csv
import io
import logging
import mmap
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.csv

from zoo.errors import ZooError

log = logging.getLogger("zoo")

MAX_COLUMNS = 100_000
_HEAD_BYTES = 1 << 21
_HEAD_ROWS = 60
# In order of trust when several fit: commas also stand in numbers, and spaces in names.
_SEPARATORS = "\t;|, "
_BOM = b"\xef\xbb\xbf"

Content = bytes | mmap.mmap


@dataclass(frozen=True)
class Delimited:
    """`first` is the header, or the first row of a file with none; `body` is what follows."""

    first: list[str]
    body: pa.Table
    separator: str
    above: list[list[str]]


def parse(
    content: Content, name: str, is_header: Callable[[list[str]], bool], edges: bool, spaced: bool
) -> Delimited:
    """Splits UTF-8 `content`.

    `is_header` recognises a row of known column names. Only `edges` have comment lines, and only
    `spaced` files may be separated by spaces.
    """
    if content[: len(_BOM)] == _BOM:
        content = content[len(_BOM) :]
    if b"\0" in content[:1024]:
        raise ZooError(
            f"{name} is not UTF-8 text: it holds NUL bytes. If it is a spreadsheet's Unicode "
            'export, pass encoding="utf-16" (--encoding utf-16).'
        )
    if edges:
        content = _without_comments(content, is_header)
    try:
        separator = _separator(content, _SEPARATORS if spaced else _SEPARATORS[:-1])
        content = _regular(content, separator, name)
        rows = _head(content, separator)
    except csv.Error as error:
        raise ZooError(f"{name} cannot be read as a table: {error}.") from None
    if not any(any(cells) for cells, _ in rows):
        raise ZooError(f"{name} is empty.")
    at = _header_row([cells for cells, _ in rows], is_header)
    first, start = rows[at]
    if len(first) > MAX_COLUMNS:
        raise ZooError(
            f"{name} has {len(first):,} columns; the limit is {MAX_COLUMNS:,}. Pass wide features "
            "as a matrix file or a long table with features= (--features)."
        )
    # A separator after each row but not after the header, or the other way round.
    later = [cells for cells, _ in rows[at + 1 :] if any(cells)]
    if later and len({len(cells) for cells in later}) == 1:
        width = len(later[0])
        if not any(first[width:]) and not any(any(cells[len(first) :]) for cells in later):
            first = (first + [""] * width)[:width]
    above = [cells for cells, _ in rows[:at] if any(cells)]
    return Delimited(first, _body(content, start, separator, len(first), name), separator, above)


def holds(content: Content, *marks: bytes) -> bool:
    return any(content.find(mark, 0) >= 0 for mark in marks)


def _without_comments(content: Content, is_header: Callable[[list[str]], bool]) -> Content:
    """A mark and a space begin a comment; "#tag" is an id. A header may stand in a comment."""
    if not holds(content, b"#", b"%"):
        return content
    comment = rb"[ \t]*[#%]+(?:[ \t][^\r\n]*|[-=]*)(?=[\r\n]|$)"
    start, header = 0, b""
    while found := re.compile(comment + rb"\s*").match(content, start):
        start, header = found.end(), found[0].lstrip(b" \t#%")
    names = re.split(r"[\s,;|]+", header.decode(errors="replace").strip())
    row = re.split(rb"[\s,;|]+", (content[start : start + 4096].splitlines() or [b""])[0].strip())
    separators = set(re.findall(rb"[,;|]", header))
    same = len(names) == len(row) and separators == set(
        re.findall(rb"[,;|]", content[start:][:200])
    )
    known = same and is_header(names) and not is_header([c.decode(errors="replace") for c in row])
    content = (header if known else b"") + content[start:]
    if not holds(content, b"#", b"%"):
        return content
    return re.sub(rb"\n" + comment, b"", content)


def _head(content: Content, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the position of the byte after it."""
    text = content[:_HEAD_BYTES].decode(errors="surrogateescape")
    lines = list(islice(io.StringIO(text, newline=""), 20 * _HEAD_ROWS))
    if len(content) > _HEAD_BYTES and len(lines) > 1:
        lines.pop()  # may be cut
    if separator == " ":
        lines = [re.sub(r"[ \t]+(?=[\r\n]|$)", "", line).replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, used, end = [], 0, 0
    for cells in islice(reader, _HEAD_ROWS):
        end += len("".join(lines[used : reader.line_num]).encode(errors="surrogateescape"))
        used = reader.line_num
        rows.append(([cell.strip() for cell in cells], end))
    return rows


def _separator(content: Content, candidates: str) -> str:
    stated = re.match(rb'"?sep=([\t;|,])', content)
    if stated:
        return stated[1].decode()
    agreement = {}
    for separator in candidates:
        try:
            widths = [len(cells) for cells, _ in _head(content, separator) if any(cells)]
        except csv.Error:  # one endless field: not this separator
            continue
        split = Counter(width for width in widths if width > 1)
        if 2 * split.total() >= len(widths) > 0:
            agreement[separator] = max(split.values()) / len(widths)
    # A title holds spaces, and may make them look better than the real separator.
    if max((share for s, share in agreement.items() if s != " "), default=0) > 0.6:
        agreement.pop(" ", None)
    return max(agreement, key=lambda separator: agreement[separator], default=",")


def _regular(content: Content, separator: str, name: str) -> Content:
    """`content` with the spacing that Arrow's parser needs. A regular file is not copied."""
    if separator != " ":
        mark = separator.encode()
        if mark + b' "' in content[:_HEAD_BYTES]:
            return re.sub(re.escape(mark) + rb' +"(?![,;\t|\r\n])', mark + b'"', content)
        return content
    content = bytes(content)
    if b"#" in content:
        content = re.sub(rb"[ \t]#[ \t][^\r\n]*", b"", content)
        # As in NetworkX, a leading mark is a comment here, unless the ids are hashtags.
        if not re.search(rb"[ \t]#\w", content):
            content, count = re.subn(rb"(?m)^#[^\r\n]*", b"", content)
            if count:
                log.info(f"{name}: skipped {count:,} lines that begin with #.")
    content = content.replace(b"\t", b" ").strip(b" ")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    for end in (b"\n", b"\r") if b"\r" in content else (b"\n",):
        content = content.replace(b" " + end, end).replace(end + b" ", end)
    return content


def _header_row(rows: list[list[str]], is_header: Callable[[list[str]], bool]) -> int:
    """The first row as wide and about as full as the table's, unless names follow right after."""
    filled = [sum(map(bool, cells)) for cells in rows]
    widths = Counter(len(cells) for cells in reversed(rows) if any(cells))
    width, fullest = widths.most_common(1)[0][0], max(filled)
    fitting = [
        at
        for at, cells in enumerate(rows)
        if (2 * filled[at] > fullest and len(cells) >= width - 1 and len(cells) >= min(width, 2))
        or (len(cells) == width == 2 and cells[1] and not cells[0])  # pandas' unnamed index
    ]
    first = fitting[0] if fitting else filled.index(fullest)
    for at, cells in enumerate(rows[:20]):
        if is_header(cells) and len(cells) >= min(width, 2):
            return at if at <= first + 3 or not filled[at - 1] else first
    return first


def _body(content: Content, start: int, separator: str, width: int, name: str) -> pa.Table:
    names = [str(i) for i in range(width)]
    if not re.compile(rb"\S").search(content, start):
        return pa.table({column: pa.array([], pa.string()) for column in names})
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip().strip(f' \t"{separator}\x1a') or row.text.startswith("# "):
            return "skip"
        ragged.append(row)
        return "error"

    quoted = holds(content, b'"')
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content)[start:],
            # Every block holds an array per column, so wide files need large blocks.
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << (22 if width < 99 else 25)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_ragged
            ),
            # The caller has checked the encoding.
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise ZooError(f"{name} cannot be read; is a quote left open? {error}") from None
        row = ragged[0]
        at = re.compile(rb"(?<![^\r\n])" + re.escape(row.text.encode()[:200]) + rb"(?![^\r\n])")
        found = at.search(content, start)
        line = f"Line {len(content[: found.start()].splitlines()) + 1}" if found else "A line"
        raise ZooError(
            f"{line} of {name} has {row.actual_columns} fields where the table has {width}: "
            f"{row.text[:80]!r}. Remove it if it is no data, and put quotes around a value that "
            f"holds {separator!r}."
        ) from None
    last = table[-1][-1].as_py() if quoted and len(table) else ""
    if "\n" in last.strip() and not content[-99:].rstrip().endswith(b'"'):
        raise ZooError(f"{name} has a quote that is never closed, at {last[:40]!r}.")
    return table

"""What the text in a table's cells means: numbers, booleans, dates and names, however spelled."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from zoo.errors import ZooError

BOOLEANS = dict.fromkeys(("true", "yes", "t", "y", "wahr", "vrai"), 1.0) | dict.fromkeys(
    ("false", "no", "f", "n", "falsch", "faux"), 0.0
)
#: Stand-ins for an empty cell among numbers and dates. Among names they are names.
GAP = r"(?i)^(|na|n/a|n\.a\.|nan|nat|<na>|null|none|nil|\\n|-+|–|—|\?|\.|#n/a|#[a-z/0]+[!?])$"

_POINT = r"^[-+]?(([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_COMMA = r"^[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?|,\d+)([eE][-+]?\d+)?$"
_PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,14})([.,]\d+)?(e[-+]?\d\d?)?")
_TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?$"
_YEAR_FIRST = re.compile(r"\d{4}([-/.]\d\d?[-/.]\d\d?|-\d\d)" + _TIME)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)" + _TIME)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAME = re.compile(
    rf"(\w+, )?(\d\d?\.?[ -]{_MONTH}|{_MONTH}( \d\d?)?),?[ -]\d{{2,4}}" + _TIME, re.IGNORECASE
)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"'*[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def fold(name: Any) -> str:
    """A column name without what varies between exports: case, spaces and underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def spaced(name: Any) -> str:
    """The same, with camelCase as separate words."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))


def value_key(value: Any) -> str:
    """One spelling for each category: "Red " and "red" share one, as do 2, 2.0 and "2"."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if _PLAIN_NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')):.15g}"
    return text.removesuffix(".") or text


def needs_guard(text: str) -> bool:
    """Whether a spreadsheet would run `text`, or `unguard` would take it for guarded."""
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def unguard(text: str) -> str:
    """Undoes the leading ' that `write_table` puts before a formula."""
    return text[1:] if text.startswith("'") and needs_guard(text) else text


def tidy(text: Any) -> Any:
    """Arrow text without surrounding spaces or formula guards."""
    text = pc.utf8_trim_whitespace(text)
    if pc.any(pc.starts_with(text, "'")).as_py():
        return pa.array([cell and unguard(cell) for cell in text.to_pylist()], pa.string())
    return text


def as_text(column: pd.Series) -> pa.Array:
    """Any column as Arrow text, with "" for a missing value."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(str, na_action="ignore").astype(object)
    text = pa.array(column, pa.large_string(), from_pandas=True).fill_null("")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def matches(text: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


class Numbers(NamedTuple):
    """`values` is NaN where a cell is empty, `other` (not a number) or `unclear` (like 1,234)."""

    values: np.ndarray
    other: np.ndarray
    unclear: np.ndarray
    #: The decimal marks that cells prove to be in use.
    marks: frozenset[str]


def parse_numbers(text: Any, decimal: str | None = None, likely: str | None = None) -> Numbers:
    """Reads 1234.5, 1,234.5, 1.234,5, 1 234,5, $12 and 5 %.

    A cell such as 1,234 reads two ways. It follows `decimal`, or else the rest of its column, or
    else `likely`.
    """
    text = pc.utf8_trim_whitespace(text)
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    gap, percent = matches(text, GAP), pc.ends_with(text, "%").to_numpy(zero_copy_only=False)
    text = pc.replace_substring_regex(text, r"^([-+]?)[$€£¥] ?| ?[$€£¥%]$", r"\1")
    grouped = matches(text, r"^[-+]?\d{1,3}([ '’]\d{3})+([.,]\d+)?$")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, "[ '’]", ""), text)
    point = matches(text, _POINT) | matches(text, r"(?i)^[-+]?inf(inity)?$")
    comma = matches(text, _COMMA)
    marked = matches(text, "[.,]")
    proof = {".": point & ~comma & marked, ",": comma & ~point}
    marks = frozenset(mark for mark, cells in proof.items() if cells.any())
    choice = decimal or (next(iter(marks)) if len(marks) == 1 else None if marks else likely)
    either = point & comma & marked
    unclear = either & (choice is None)
    by_comma = proof[","] | (either & (choice == ","))
    plain = pc.if_else(
        by_comma,
        pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."),
        pc.replace_substring(text, ",", ""),
    )
    readable = (point | comma) & ~unclear
    values = pc.cast(pc.if_else(readable, plain, "nan"), pa.float64()).to_numpy()
    return Numbers(np.where(percent, values / 100, values), ~(point | comma | gap), unclear, marks)


def unclear_number(where: str, cell: str) -> ZooError:
    return ZooError(
        f"{where} holds {cell!r}, whose mark may separate decimals or thousands. Name the decimal "
        'mark: decimal="," or decimal="." (--decimal).'
    )


def looks_like_date(text: str) -> bool:
    return any(form.match(text) for form in (_YEAR_FIRST, _YEAR_LAST, _MONTH_NAME))


def day_first(values: list[str], where: str, stated: bool | None, usual: bool | None) -> Any:
    """Whether dates such as 01/02/2024 name the day first; None if there are none.

    What the user `stated` comes first, then what the values prove, then what is `usual`.
    """
    found = [match for match in map(_YEAR_LAST.match, values) if match]
    if not found:
        return None
    proof = {True for m in found if int(m[1]) > 12} | {False for m in found if int(m[3]) > 12}
    if len(proof | ({stated} - {None})) > 1:
        raise ZooError(
            f"{where} has dates that fit only day-first and others, or a dayfirst option, that fit "
            "only month-first. Write them one way, best as 2024-01-31."
        )
    if stated is not None or proof:
        return proof.pop() if proof else stated
    if usual is not None or all(m[2] == "." for m in found):
        return True if usual is None else usual
    for match in found:
        if int(match[1]) != int(match[3]):
            raise ZooError(
                f"{where} holds {match[0]!r}, which may name the day or the month first. Say which "
                "with dayfirst=True or False (--dayfirst, --no-dayfirst)."
            )
    return None


def parse_dates(values: list[str], dayfirst: bool | None) -> np.ndarray:
    """Days since 1970 in UTC; NaN for what is no date."""
    text = pd.Series([_year_first(value, dayfirst) for value in values], dtype=object)
    days = to_days(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))
    # Month names and 3:00 PM take a parser that is a hundred times slower.
    rest = np.isnan(days) & np.array([bool(t and re.search("[a-zA-Z]{2}", t)) for t in text], bool)
    if rest.any():
        days[rest] = to_days(pd.to_datetime(text[rest], format="mixed", utc=True, errors="coerce"))
    return days


def _year_first(text: str, dayfirst: bool | None) -> str | None:
    found = _YEAR_LAST.match(text)
    if found is None:
        return text if looks_like_date(text) else None
    day, month = (found[1], found[3]) if dayfirst else (found[3], found[1])
    year = found[4] if len(found[4]) == 4 else ("20" if found[4] < "69" else "19") + found[4]
    return f"{year}-{month:0>2}-{day:0>2} {text[found.end(4) :].lstrip(' T,')}".rstrip()


def to_days(dates: pd.Series) -> np.ndarray:
    naive = dates.dt.tz_convert(None) if dates.dt.tz is not None else dates
    stamps = naive.to_numpy("datetime64[ms]")
    return (stamps - np.datetime64(0, "ms")) / np.timedelta64(1, "D")


def number_column(column: pd.Series, where: str, decimal: str | None = None) -> np.ndarray:
    """A column that must hold numbers or booleans, with NaN where it is empty."""
    if isinstance(column.dtype, pd.SparseDtype):
        stored, dense = column.array, np.zeros(len(column), column.dtype.subtype)
        if not pd.isna(stored.fill_value):  # a sparse matrix's zeros come as NaN in some versions
            dense[:] = stored.fill_value
        dense[stored.sp_index.to_int_index().indices] = stored.sp_values
        column = pd.Series(dense, column.index)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        plain = isinstance(column.dtype, np.dtype)
        return column.to_numpy() if plain else column.to_numpy(np.float64, na_value=np.nan)
    text = as_text(column)
    numbers = parse_numbers(text, decimal)
    if numbers.unclear.any():
        raise unclear_number(where, text[int(numbers.unclear.argmax())].as_py())
    if numbers.other.any():
        words = text.filter(numbers.other).to_pandas()
        truth = words.map({word: BOOLEANS.get(value_key(word), np.nan) for word in words.unique()})
        if truth.isna().any():
            bad = np.flatnonzero(numbers.other)[truth.isna().to_numpy()]
            raise ZooError(
                f"{where} must hold numbers, but {len(bad):,} of its cells do not, first "
                f"{text[int(bad[0])].as_py()[:60]!r} at {column.index[bad[:1]].tolist()[0]!r}."
            )
        numbers.values[numbers.other] = truth.to_numpy(float)
    return numbers.values

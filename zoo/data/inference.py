"""Decides what each column of a training table is, and which are no features at all."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from zoo.data import cells
from zoo.data.columns import Column, dates, distinct, words
from zoo.data.labels import PART_NAMES
from zoo.data.tables import find_column, is_code
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.data.data import Data

MAX_CATEGORIES = 1000
MAX_WORDS = 2000
_FEW = 20
_ID_NAME = re.compile(
    r"(.* )?(id|idx|index|uuid|guid|key|no|nr|number|serial)|id .*|unnamed: \d+|row"
)
_KEY_NAME = re.compile(r"(.* )?(id|uuid|guid)")
_NAME = re.compile(r"(.*[ -])?(\w*name|e-?mail|url|phone|address|handle|login)")


class Plan(NamedTuple):
    """The columns to use, and why each of the others is left out."""

    columns: tuple[Column, ...]
    skipped: dict[str, str]


def plan_columns(data: Data, strict: bool = True) -> Plan:
    """Unless `strict`, a column that cannot be read is skipped and not an error."""
    used, skipped = [], {}
    table = data.feature_table
    for name, column in () if table is None else table.items():
        try:
            found = _infer(str(name), column, data)
        except ZooError as error:
            if strict:
                raise ZooError(
                    f"{error} Or name the column in categories=, text= or exclude= (--exclude ...)."
                ) from None
            found = "unclear"
        if isinstance(found, Column):
            used.append(found)
        else:
            skipped[str(name)] = found
    if data.feature_names is not None:
        used.append(Column("features", "pairs", tuple(data.feature_names)))
    elif data.feature_matrix is not None:
        used.append(Column("features", "matrix", size=data.feature_matrix.shape[1]))
    return Plan(tuple(used), skipped)


def _names_rows(name: str) -> bool:
    return any(form.fullmatch(cells.spaced(name)) for form in (_ID_NAME, _NAME))


def _infer(name: str, column: pd.Series, data: Data) -> Column | str:
    def listed(option: str) -> bool:
        return option in options and find_column(options[option], name) is not None

    options = data.read_options
    if listed("text"):
        return _text(name, column)
    if listed("categories"):
        return _category(name, *_counts(column), keep_rare=True)
    chosen = listed("columns")
    if not chosen and _repeats_label(name, column, data):
        return "repeats the label"
    if column.dtype.kind == "m":
        return Column(name, "number")
    if column.dtype.kind in "biuf":
        return _numeric(name, cells.number_column(column, name), chosen)
    present = column.dropna()
    if not len(present):
        return "empty"
    first = present.iloc[0]
    if isinstance(first, list | tuple | np.ndarray):
        sample = next((cell for cell in present if np.size(cell)), first)
        if np.asarray(sample).dtype.kind in "biuf" and np.size(sample):
            return Column(name, "vector", size=int(np.size(sample)))
        return _text(name, column)
    if isinstance(column.dtype, pd.DatetimeTZDtype) or column.dtype.kind == "M":
        return _date(name, column, None)
    return _worded(name, column, options, chosen)


def _repeats_label(name: str, column: pd.Series, data: Data) -> bool:
    """The label column itself, or its twin under a like name or with the same gaps."""
    if data.task != "node" or not data.classes:
        return False
    label = getattr(data.labels, "name", None)
    if isinstance(label, str) and cells.fold(label) == cells.fold(name):
        return True
    targets = data.targets.numpy()
    known = targets >= 0
    parts = cells.spaced(name).split()
    related = not {"label", "class", "target", cells.spaced(label)}.isdisjoint(parts)
    if not related and (known.all() or not np.array_equal(column.notna().to_numpy(), known)):
        return False
    codes = distinct(column)[0][known].astype(np.int64)
    pairs = np.unique(codes * len(data.classes) + targets[known])
    return len(pairs) == len(np.unique(codes)) == len(data.classes)


def _numeric(name: str, values: np.ndarray, chosen: bool) -> Column | str:
    if values.dtype.kind == "b":
        return Column(name, "boolean")
    known = values[~np.isnan(values)] if values.dtype.kind == "f" else values
    if not len(known):
        return "empty"
    low, high = float(known.min()), float(known.max())
    if not chosen and high - low > 1 and np.isfinite(high - low):
        counter = len(known) >= _FEW and high - low == len(known) - 1
        named = _names_rows(name)
        if (counter or named) and (known % 1 == 0).all():
            count = len(np.unique(known))
            if count == len(known) or (named and count > max(_FEW, 0.9 * len(known))):
                return "like an id"
            if _KEY_NAME.fullmatch(cells.spaced(name)):
                return _category(name, *_counts(pd.Series(known)))
    return Column(name, "number")


def _counts(column: pd.Series) -> tuple[list[str], np.ndarray]:
    """The distinct texts that are not blank, and how often each occurs."""
    codes, texts = distinct(column)
    kept = [i for i, text in enumerate(texts) if text.strip()]
    return [texts[i].strip() for i in kept], np.bincount(codes)[kept]


def _worded(name: str, column: pd.Series, options: dict[str, Any], chosen: bool) -> Column | str:
    texts, counts = _counts(column)
    if not texts:
        return "empty"
    # Sorted, so that the sample that stands for a long column does not depend on its order.
    sample = sorted(texts)[:: len(texts) // 2000 + 1]
    real = [text for text in sample if not re.match(cells.GAP, text)]
    keys = {cells.value_key(text) for text in real}
    if keys and keys <= {*cells.BOOLEANS, "0", "1"} and not keys <= {"0", "1", "f", "t", "y", "n"}:
        return Column(name, "boolean")
    if keys in ({"t", "f"}, {"y", "n"}):
        return Column(name, "boolean")
    if not chosen and len(keys) > 1 and keys <= PART_NAMES.keys():
        return "like a split; name it with split="
    marked = isinstance(column.dtype, pd.CategoricalDtype)
    if real and not marked:
        other = cells.parse_numbers(pa.array(real, pa.string())).other
        if _mostly(~other) and not is_code(pa.array(real, pa.string())):
            named = _names_rows(name)
            if not (other.any() and named):
                values = cells.number_column(column, f"Column {name!r}", options.get("decimal"))
                return _numeric(name, values, chosen)
        if _mostly(np.array([cells.looks_like_date(text) for text in real])):
            return _date(name, column, options.get("dayfirst"))

    varied = len(texts) > 0.5 * counts.sum()
    if varied and not chosen and _NAME.fullmatch(cells.spaced(name)):
        return "like a name"
    lengths = [len(re.findall(r"[\u3040-\u30ff\u4e00-\u9fff]{2}|[^\s,;|]+", t)) for t in sample]
    titled = np.mean([text.istitle() for text in sample]) > 0.5
    if not marked and (varied or len(texts) > _FEW) and np.mean(lengths) >= (4 if titled else 2):
        return _text(name, column)
    if not chosen and len(texts) > max(1, 0.9 * counts.sum()):
        return "like an id or a name"
    return _category(name, texts, counts, keep_rare=chosen)


def _mostly(fits: np.ndarray) -> bool:
    """Whether the misfits among a column's distinct values are few enough to be slips."""
    return bool(fits.all() or (fits.sum() >= 2 and fits.mean() >= 0.8 and len(fits) >= 5))


def _category(
    name: str, texts: list[str], counts: np.ndarray, keep_rare: bool = False
) -> Column | str:
    merged: Counter[str] = Counter()
    for text, count in zip(texts, counts.tolist(), strict=True):
        merged[cells.value_key(text)] += count
    least = 1 if keep_rare or len(merged) <= _FEW else 2
    common = sorted(merged, key=lambda key: (-merged[key], key))[:MAX_CATEGORIES]
    values = sorted(key for key in common if merged[key] >= least)
    return Column(name, "category", tuple(values)) if values else "no value repeats"


def _date(name: str, column: pd.Series, stated: bool | None) -> Column:
    days, dayfirst = dates(column, stated, None)
    timed = (days % 1 > 0).any()
    return Column(name, "date", ("year", "week", *(["day"] if timed else [])), dayfirst=dayfirst)


def _text(name: str, column: pd.Series) -> Column | str:
    from sklearn.feature_extraction.text import CountVectorizer

    texts, counts = _counts(column)
    counter = CountVectorizer(analyzer=words, binary=True)
    try:
        rows = counter.fit_transform(texts).T @ counts
    except ValueError:
        return "no words"
    common = np.argsort(-rows, kind="stable")[:MAX_WORDS]
    kept = np.sort(common[rows[common] >= 2])
    if not len(kept):
        return "no word repeats"
    weights = np.round(np.log((1 + counts.sum()) / (1 + rows[kept])) + 1, 3)
    vocabulary = counter.get_feature_names_out()[kept].tolist()
    return Column(name, "text", tuple(vocabulary), tuple(weights.tolist()))

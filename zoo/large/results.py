"""Logits and embeddings as tables, whole or streamed to a file a block of rows at a time."""

import math
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from zoo.data import writing
from zoo.errors import ZooError
from zoo.large.room import require_disk
from zoo.large.shelf import Rows, row_blocks

Destination = str | os.PathLike[str] | None


def prediction_table(probabilities: Tensor, ids: pd.Index, classes: list[Any]) -> pd.DataFrame:
    values = probabilities.numpy()
    labels, header = _names(*classes)
    table = pd.DataFrame(values, ids, copy=False)
    table.insert(0, -1, labels.take(values.argmax(axis=1)))
    table.columns = header.view()
    return table


@lru_cache(maxsize=8, typed=True)
def _names(*classes: Any) -> tuple[pd.Index, pd.Index]:
    """Kept, as making them takes a tenth of a prediction on a small graph."""
    return pd.Index(list(classes)), pd.Index(["label", *(f"p_{name}" for name in classes)])


def embedding_table(rows: Tensor, ids: pd.Index) -> pd.DataFrame:
    names = [f"e{column}" for column in range(rows.shape[1])]
    return pd.DataFrame(rows.numpy(), ids, names, copy=False)


def finite(out: Tensor) -> Tensor:
    if not math.isfinite(out.sum().item()) and not out.isfinite().all():
        raise ZooError(
            "The model's output is not finite. Check the scale of the features and weights."
        )
    return out


class Finished:
    """A network's stored output, checked as it is read and, if `logits`, made probabilities."""

    def __init__(self, stored: Rows, logits: bool) -> None:
        self.stored, self.logits, self.shape = stored, logits, stored.shape

    def __getitem__(self, rows: slice) -> Tensor:
        out = finite(self.stored[rows])
        return out.softmax(dim=1) if self.logits else out


def is_array(out: Destination) -> bool:
    return out is not None and Path(out).suffix.lower() == ".npy"


def check_destination(out: Destination, cells: int) -> None:
    """Refuses, before the work, a file that could not be written."""
    if out is None or str(out) == "-":
        return
    path = Path(out).expanduser()
    if path.is_dir() or not is_array(path):
        writing.check_destination(path)
    if path.is_file() or not path.exists():
        each = 11 if path.suffix.lower() in (".csv", ".tsv") else 4
        require_disk(cells * each, path.parent, f"Writing {path.name}", "Choose another place.")


def stream(rows: Rows, ids: pd.Index, classes: list[Any] | None, out: Destination) -> None:
    """Writes embeddings or, given `classes`, probabilities: the whole file, or none."""
    spans = list(row_blocks(*rows.shape))
    blocks = (rows[span] for span in spans)
    if out is not None and is_array(out):
        _write_array(blocks, rows.shape, Path(out).expanduser())
        return
    if ids.dtype == object and pd.api.types.infer_dtype(ids).startswith("mixed"):
        ids = ids.map(str)  # every block must give its columns the same types
    if classes is not None and pd.Index(classes).inferred_type.startswith("mixed"):
        classes = [str(name) for name in classes]
    tables = (
        embedding_table(block, ids[span])
        if classes is None
        else prediction_table(block, ids[span], classes)
        for span, block in zip(spans, blocks, strict=True)
    )
    writing.write_table(tables, out)


def _write_array(blocks: Iterator[Tensor], shape: tuple[int, ...], path: Path) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
    with writing.replacing(path) as scratch, scratch.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block.numpy(), "<f4").data)

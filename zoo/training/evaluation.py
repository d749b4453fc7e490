"""`evaluate`: scores on rows that training never saw."""

import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.checkpoint.config import Source
from zoo.data.catalogue import load_dataset
from zoo.data.data import Data
from zoo.errors import ZooError
from zoo.large.way import Way
from zoo.making import as_model
from zoo.model import Model, check_data
from zoo.nn.checks import check_choice
from zoo.training import metrics

_ALL = 'rows="all" (--rows all) scores every labelled row, seen in training or not.'


def evaluate(
    model: Model | str | os.PathLike[str],
    data: Data,
    *,
    rows: str = "test",
    chunked: bool = False,
    parts: int | None = None,
) -> dict[str, Any]:
    """`accuracy`, `macro_f1` and, for two classes, `roc_auc`, as fractions.

    Also `rows`, their number, and `per_class`: precision, recall, F1 and support by class name.

    Args:
        rows: "test", "val", "train", or "all" for every labelled row.
        chunked, parts: For large graphs, as in `Model.predict`.
    """
    model = as_model(model)
    with model.running(Way(chunked, parts)):
        return score_rows(model, data, chosen_rows(model, data, rows))


def chosen_rows(model: Model, data: Data, rows: str) -> Tensor:
    check_data(data)
    check_choice("rows", rows, "test", "val", "train", "all")
    if not data.classes:
        raise ZooError("The data has no labels to score. Name their column with label= (--label).")
    if data.task != model.config.task:
        raise ZooError(
            f"The model classifies {model.config.task}s, but the labels are of {data.task}s."
        )
    if rows == "all":
        return (data.targets >= 0).nonzero()[:, 0]
    chosen = getattr(data, rows)
    if not len(chosen):
        raise ZooError(f"The split has no labelled {rows} rows. {_ALL}")
    if rows != "train" and model.config.data is not None:
        check_held_out(model.config.data, data, rows)
    return chosen


def score_rows(model: Model, data: Data, rows: Tensor) -> dict[str, Any]:
    return scores(*predictions(model, data, rows))


def predictions(model: Model, data: Data, rows: Tensor) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """True class numbers, probabilities, and class names: the model's, then any that it lacks."""
    everywhere, classes = model.classify(data, hidden=rows)
    probabilities = everywhere[rows].numpy()
    # By their text, since a class that was 1 in a DataFrame is "1" in a CSV file.
    numbers = {str(name): number for number, name in enumerate(classes)}
    unseen = [name for name in data.classes if str(name) not in numbers]
    if len(unseen) == len(data.classes):
        raise ZooError(
            f"The data's classes {data.classes[:5]} are not the model's {classes[:5]}. "
            "Use zoo.finetune to adapt the model."
        )
    numbers |= {str(name): len(classes) + i for i, name in enumerate(unseen)}
    truth = np.array([numbers[str(name)] for name in data.classes])[data.targets[rows].numpy()]
    return truth, probabilities, [*classes, *unseen]


def scores(truth: np.ndarray, probabilities: np.ndarray, classes: list[Any]) -> dict[str, Any]:
    counts = metrics.confusion(truth, probabilities.argmax(axis=1), len(classes))
    table = metrics.class_scores(counts)
    present = np.flatnonzero(counts.sum(axis=0) + counts.sum(axis=1))
    result: dict[str, Any] = {
        "accuracy": float(counts.trace() / len(truth)),
        "macro_f1": float(table["f1"][present].mean()),
    }
    if len(classes) == 2:
        # The odds keep apart confident rows whose probabilities would both round to 1.
        logs = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny), dtype=float)
        if not math.isnan(area := metrics.roc_auc(truth == 1, logs[:, 1] - logs[:, 0])):
            result["roc_auc"] = area
    per_class = {classes[c]: {name: row[c].item() for name, row in table.items()} for c in present}
    return result | {"rows": len(truth), "per_class": per_class}


def same_data(source: Source, data: Data) -> bool:
    return (data.name is not None and data.name == source.name) or (
        data.fingerprint() == source.sha256
    )


def check_held_out(source: Source, data: Data, part: str) -> None:
    if data.split_fingerprint() == source.split_sha256:
        return
    if not same_data(source, data):
        if data.split_given:
            return
        raise ZooError(
            "This is not the data that the model was trained on, so a new random split could put "
            f"training rows among the {part} rows. Give a split (test=, or --split COLUMN). {_ALL}"
        )
    # A checkpoint holds no rows, so its split is known only if it can be made again.
    if source.name is not None and source.split is not None:
        original = load_dataset(source.name, source.split)
    else:
        original = data.replace(train=None)
    if original.split_fingerprint() != source.split_sha256:
        raise ZooError(
            f"The model was trained on this data with another split, so its {part} rows may have "
            f"been training rows. Use the split of training. {_ALL}"
        )
    seen = original.train if part == "val" else torch.cat([original.train, original.val])
    if count := int(torch.isin(getattr(data, part), seen).sum()):
        which = "" if source.split is None else f" (split {source.split})"
        raise ZooError(
            f"{count:,} of these {part} rows were used to train the model. Use the split of "
            f"training{which}. {_ALL}"
        )

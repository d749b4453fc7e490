"""How a model is trained."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from zoo.errors import unknown
from zoo.nn.checks import check_choice, check_count, check_number

# The losses that also cover nodes without a label.
ON_EVERY_NODE = ("consistency", "distillation")


@dataclass(frozen=True)
class Training:
    """The keywords of `fit` and `finetune`, and the `[training]` table of a recipe."""

    epochs: int = 500
    patience: int | None = 100  # epochs without a better validation score or loss; None or 0: all
    seed: int = 0
    lr: float = 0.01
    weight_decay: float = 5e-4
    sparsity: float = 0.0  # the group lasso, on each feature's input weights: it silences weak ones
    head_lr: float | None = None  # of the classifier; None: as the rest
    head_decay: float | None = None
    filter_lr: float | None = None  # of PC-Conv's θ; None: as the rest
    filter_decay: float = 0.0
    freeze: bool = False  # train only the classifier and, in `finetune`, the weights that are new
    batch_size: int = 64  # graphs in a step
    edge_dropout: float = 0.0
    label_smoothing: float = 0.0
    # "balanced" makes classes count alike; "capped" lifts rare ones to a quarter of the largest.
    class_weights: str = "none"
    # The weight of the squared distance from the sharpened prediction made without dropout.
    consistency: float = 0.0
    sharpening: float = 0.5  # the temperature of that prediction
    # The weight of the cross-entropy, at every node, with what pcnet-universal predicts there.
    distillation: float = 0.0
    average: float = 0.0  # validate and keep a moving average of the weights, with this decay
    metric: str = "auto"  # "accuracy" or "roc_auc"; "auto" is the dataset's own, or accuracy
    select: str = "score"  # keep the best validation "score" or "loss", or the "last" epoch
    normalize: str = "auto"  # feature scaling: "none", "l1", "l2", "standard" or "quantile"
    directed: bool | None = None  # None: as the data says

    def __post_init__(self) -> None:
        check_count("epochs", self.epochs)
        check_count("patience", self.patience or 0, 0)
        check_count("seed", self.seed, 0, 2**32)
        check_count("batch_size", self.batch_size)
        for name in ("lr", "weight_decay", "sparsity", "filter_decay", *ON_EVERY_NODE):
            check_number(name, getattr(self, name))
        for name in ("head_lr", "head_decay", "filter_lr"):
            check_number(name, getattr(self, name) or 0)
        for name in ("edge_dropout", "label_smoothing", "average"):
            check_number(name, getattr(self, name), 0, 1)
        check_number("sharpening", self.sharpening, 0.01)
        check_choice("class_weights", self.class_weights, "none", "capped", "balanced")
        check_choice("metric", self.metric, "auto", "accuracy", "roc_auc")
        check_choice("select", self.select, "score", "loss", "last")
        check_choice("directed", self.directed, None, False, True)
        check_choice("freeze", self.freeze, False, True)

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Training":
        known = [field.name for field in fields(cls)]
        for name in values:
            if name not in known:
                raise unknown("training setting", name, known)
        return cls(**{k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()})

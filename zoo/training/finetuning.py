"""`finetune`: from any checkpoint to a user's features and classes."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.architectures.registry import BUILT_IN
from zoo.architectures.universal.network import MAX_CLASSES
from zoo.checkpoint.config import Config
from zoo.checkpoint.sources import locate
from zoo.data.data import Data
from zoo.data.encoding import Encoding
from zoo.errors import ZooError
from zoo.in_context import InContextModel
from zoo.making import as_model
from zoo.model import Model, check_data, check_device
from zoo.notes import each_once
from zoo.training import evaluation
from zoo.training.comparisons import WIDE, dropouts
from zoo.training.fitting import fitted_config, origin, record, resolved, trainer
from zoo.training.large.plan import Plan
from zoo.training.loop import Trainer, seeded
from zoo.training.recipe import Recipe
from zoo.training.report import compare_with_others, report
from zoo.training.settings import Training
from zoo.training.state import State
from zoo.training.transplant import Match, Transplant, match, transplant
from zoo.training.universal.finetuning import adapt

log = logging.getLogger("zoo")

LONG_RUN = 100  # epochs. A shorter one has no time to refit loosened layers.
RACE_EPOCHS = LONG_RUN // 4  # or a quarter of a shorter run
# With many features and few labels a model soon overfits, and learns most from the other nodes.
FEW_LABELS: dict[str, Any] = {"consistency": 1.0, "average": 0.9}
FEW_LABELS_DROPOUT = 0.8
# With more labels a network can outdo pcnet-universal; with more nodes times classes, asking it
# takes longer than training.
TAUGHT_LABELS, TAUGHT_SCORES = 2000, 500_000


@dataclass(frozen=True)
class Start:
    """One way to begin: changes to the checkpoint's options, and the tensors to draw afresh."""

    title: str
    options: dict[str, Any]
    redraw: str | None = None


@each_once()
def finetune(
    model_or_source: Model | str | os.PathLike[str],
    data: Data,
    *,
    compare: bool = False,
    device: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Model:
    """A new model for the data's features, classes and task. The source is left as it is.

    Hidden layers and filters are kept; on new columns, a long run may blend the hidden layers with
    random weights, and learn from pcnet-universal too. Input weights are kept for columns that are
    the same by name, and then the classifier's for classes that are. It reports which, and held-out
    scores.

    Args:
        compare: Also trains the same model from scratch, a GCN and an MLP.
        settings: `seed`, `epochs`, `freeze` and the other fields of `Training` and `Plan`.
    """
    source = as_model(model_or_source)
    check_data(data)
    source.built  # noqa: B018  (refuses a model with no sizes)
    place = source.device if device is None else check_device(device)
    plan = Plan.take(settings)
    plan.check_comparable(compare)
    if isinstance(source, InContextModel):
        plan.check_plain("The universal model")
        return adapt(source, data, _name(model_or_source), place, compare, progress, settings)
    blank = Config(source.config.architecture, source.config.options, data.task)
    training = resolved(Training.of(_defaults(data) | settings), blank, data)
    config, columns = _adapted(source, fitted_config(blank, data, training), data)
    config = replace(config, base=_name(model_or_source))
    if _few_labels(config.in_feats or 0, data) and not plan.large:
        training = replace(training, **{k: v for k, v in FEW_LABELS.items() if k not in settings})
    familiar = 2 * len(columns[0]) > (config.in_feats or 0)
    if familiar and "lr" not in settings:
        training = replace(training, lr=training.lr / 4)
    classes = match(source.classes if familiar else [], data.classes)

    entrants: list[tuple[Start, Model, Transplant, Trainer]] = []
    starts = [Start("the checkpoint's own start", {})]
    foreign = not familiar and not training.freeze
    if foreign and data.task == "node":
        starts += _self_centred(config)
    anew = foreign and training.epochs >= LONG_RUN
    loosen, taught = anew and _gains_by_loosening(config), None
    if anew and "distillation" not in settings and not plan.large and _gains_by_a_teacher(data):
        training = replace(training, distillation=1.0)
        log.info("It also learns from pcnet-universal's predictions; distillation=0 stops that.")
    for start in starts:
        with seeded(training.seed, place):
            model = Model(replace(config, options=config.options | start.options)).to(place)
        moved = transplant(source, model, columns, classes, start.redraw, loosen)
        heat = replace(plan, stage=f"start-{len(entrants)}")
        loop = trainer(model, data, training, moved.new + moved.partly, heat, taught)
        taught = loop.lesson
        entrants.append((start, model, moved, loop))
        if loop.run(progress, until=min(RACE_EPOCHS, -(-training.epochs // 4))).interrupted:
            break
    start, model, moved, loop = max(entrants, key=lambda entrant: _standing(entrant[3]))
    if len(entrants) > 1:
        log.info(f"Of {len(entrants)} starts, validation chose {start.title}.")
    log.info(moved.describe())
    stopped = entrants[-1][3].history.interrupted
    del entrants
    if isinstance(loop.state, State):  # the race's states stay, to choose the same start again
        loop.state = replace(loop.state, file=plan.file("state.safetensors"))
    history = loop.history if stopped else loop.run(progress)
    loop.keep_best()
    record(
        model, data, training, replace(history, interrupted=stopped or history.interrupted), plan
    )
    if columns[0] and not _still_held_out(source, model, data):
        return model
    if compare and not (stopped or history.interrupted):
        assert model.config.recipe is not None
        used = model.config.recipe["training"]
        scratch = Recipe(
            "scratch", config.architecture, options=model.config.options, training=used
        )
        compare_with_others(model, data, scratch, progress)
    with model.running(plan.way(checked=False)):
        report(model, data)
    return model


def _defaults(data: Data) -> dict[str, Any]:
    # Larger graphs give steadier gradients, and need fewer epochs.
    epochs = int(np.clip(2_000_000 // max(data.graph.num_nodes(), 1), 100, 400))
    return {
        "epochs": epochs,
        "patience": epochs // 5,
        "lr": 0.01 if data.task == "node" else 0.004,
        "weight_decay": 5e-4 if data.task == "node" else 1e-4,
        "class_weights": "capped",
    }


def _few_labels(width: int, data: Data) -> bool:
    return width >= WIDE and data.task == "node" and 5 * len(data.train) < len(data.ids)


def _adapted(source: Model, config: Config, data: Data) -> tuple[Config, Match]:
    """The new model's config, and which of its input columns the source knows."""
    old, new = source.encoding, Encoding.from_dict(config.encoding)
    known = source.config.data
    if old is not None and (
        (new.names is not None and old.names == new.names)
        or (known is not None and known.sha256 == data.fingerprint() and old.width == new.width)
    ):
        # The same columns: the weights fit the old scaling, so it stays.
        same = replace(
            old, dataset=new.dataset, weighted=new.weighted, read_options=new.read_options
        )
        return replace(config, encoding=same.to_dict()), ([*range(new.width)],) * 2
    # The checkpoint's dropout, direction, degree scaling and blend were chosen for other data.
    changes: dict[str, Any] = {"filter_dropout": 0.0, "node_dropout": 0.0, **dropouts(new.width)}
    if _few_labels(new.width, data):
        changes["dropout"] = FEW_LABELS_DROPOUT
    options = config.options
    if config.architecture == "pcnet":
        changes["direction"] = "both" if config.directed else "auto"
        changes |= {"eta": 0.5, "self_loops": 1.0, "local": 0.0}
        if options["layers"] > 1:
            changes["hidden_dropout"] = min(changes["hidden_dropout"], 0.3)
    if new.width < WIDE and options.get("activation") == "none":
        changes["activation"] = "relu"  # few columns rarely separate classes linearly
    if config.architecture in ("pcnet", "gunet", "gcn", "mlp"):
        options = options | {name: value for name, value in changes.items() if name in options}
    columns = match(None if old is None else old.names, new.names)  # type: ignore[arg-type]
    return replace(config, options=options), columns


def _self_centred(config: Config) -> list[Start]:
    """Where neighbours mislead, a model that starts by mixing them in never recovers."""
    title = "the one in which each node first relies on its own features"
    if config.architecture == "pcnet":
        return [Start(title, {"theta": [1.0]}, "theta")]
    return [Start(title, {"self_loops": 100.0})] if config.architecture == "gunet" else []


def _gains_by_loosening(config: Config) -> bool:
    """Where rows are scaled to length 1, shrinking a matrix only makes its steps larger."""
    return config.architecture in BUILT_IN and config.options["norm"] != "l2"


def _gains_by_a_teacher(data: Data) -> bool:
    if data.task != "node" or len(data.train) > TAUGHT_LABELS:
        return False
    classes = len(data.targets[data.train].unique())
    return 2 <= classes <= MAX_CLASSES and classes * len(data.ids) <= TAUGHT_SCORES


def _standing(loop: Trainer) -> tuple[float, float]:
    return loop.history.rank(loop.history.best, loop.settings.select)


def _still_held_out(source: Model, model: Model, data: Data) -> bool:
    """Drops the scores if the source model was trained on rows that are now test rows."""
    known, config = source.config.data, model.config
    if known is None or config.data is None or not len(data.test):
        return True
    if not evaluation.same_data(known, data):
        log.info("If the checkpoint was trained on some of these test rows, the scores flatter it.")
        return True
    try:
        evaluation.check_held_out(known, data, "test")
    except ZooError as error:
        log.info(f"No held-out score, because of the source checkpoint: {error}")
        unknown_split = replace(config.data, split=None, split_sha256=None)
        model.config = replace(config, results=None, data=unknown_split)
        return False
    return True


def _name(source: Model | str | os.PathLike[str]) -> str:
    """What a published card may call the source: never a local path."""
    if isinstance(source, Model):
        return origin(source.config)
    location = locate(source)
    if location.kind == "folder":
        return Path(location.name).resolve().name
    return "@".join(filter(None, (location.name, location.revision)))

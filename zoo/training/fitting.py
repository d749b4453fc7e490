"""`fit`: from a model and data to a trained model with its record."""

from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
from torch import Tensor, nn

from zoo.architectures import registry
from zoo.checkpoint.config import Config, Results, Source
from zoo.data.data import Data
from zoo.data.datasets import DATASETS
from zoo.data.encoding import Encoding
from zoo.errors import ZooError
from zoo.in_context import InContextModel
from zoo.large import needs
from zoo.model import Model, check_data, check_device
from zoo.notes import each_once
from zoo.training.evaluation import score_rows
from zoo.training.feeds import Feed, GraphBatches, WholeGraph
from zoo.training.large.feeding import PartTrainer, on_hops, on_parts
from zoo.training.large.plan import WHOLE, Plan
from zoo.training.loop import History, Trainer, seeded
from zoo.training.settings import ON_EVERY_NODE, Training
from zoo.training.state import data_digest
from zoo.training.universal.distillation import Distiller, lesson

_CURVES = ("loss", "val_loss", "val_score")
_FINETUNE = "Use zoo.finetune to adapt it."


@each_once()
def fit(
    model: Model,
    data: Data,
    *,
    device: str | None = None,
    progress: bool = True,
    on_epoch: Callable[[History], None] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Trains `model` in place, and keeps the weights of its best validation epoch.

    An untrained model starts from weights drawn with `seed`; any other goes on from its own.

    Args:
        settings: `epochs`, `patience`, `seed`, `lr` and the other fields of `Training`; and for
            long runs and large graphs, `state`, `hops`, `parts` and `batch_nodes` (see `Plan`).
        on_epoch: Called with the history so far after each epoch.

    Returns:
        A row an epoch: `loss`, `val_loss`, `val_score`, and `kept`, true for the chosen epoch.
    """
    if not isinstance(model, Model):
        raise ZooError(f"fit takes a model from zoo.create or zoo.load; got {model!r}.")
    plan = Plan.take(settings)
    training = resolved(Training.of(settings), model.config, data)
    if device is not None:
        model.to(check_device(device))
    config, built = model.config, model.network is not None
    prepare(model, data, training)
    try:
        loop = trainer(model, data, training, plan=plan)
    except ZooError:
        # The call may be repeated with the option that the refusal names.
        model.configure(config)
        model.network = model.network if built else None
        raise
    history = loop.run(progress, on_epoch)
    del loop
    record(model, data, training, history, plan)
    table = pd.DataFrame({name: getattr(history, name)[: len(history.loss)] for name in _CURVES})
    table["kept"] = table.index == history.best
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="epoch"))


def resolved(settings: Training, config: Config, data: Data) -> Training:
    """Checks that `data` can train this model, and settles what the settings leave to the data."""
    check_data(data)
    if len(data.classes) < 2:
        raise ZooError(
            f"Training needs labels of at least two classes; the data has {len(data.classes)}. "
            "Name the label column with label= (--label), or pass labels to zoo.Data."
        )
    if data.task != config.task:
        raise ZooError(
            f"The model classifies {config.task}s, but the data has a label for each "
            f"{data.task}. Create the model with task={data.task!r}."
        )
    if not len(data.train):
        raise ZooError("The split has no labelled training rows.")
    for name in ON_EVERY_NODE:
        if getattr(settings, name) and data.task == "graph":
            raise ZooError(f"The {name} loss needs unlabelled nodes: it is for node tasks only.")
    metric = settings.metric
    if metric == "auto":
        own = DATASETS[data.name].metric if data.name in DATASETS else "accuracy"
        metric = own if len(data.classes) == 2 else "accuracy"
    if metric == "roc_auc" and len(data.classes) != 2:
        raise ZooError(f"ROC AUC needs two classes; the data has {len(data.classes)}.")
    wishes = (settings.directed, data.directed, config.directed)
    if config.encoding is not None and settings.directed is None:
        wishes = (None, None, config.directed)  # a trained model keeps its reading
    return replace(settings, metric=metric, directed=next(w for w in wishes if w is not None))


def fitted_config(config: Config, data: Data, settings: Training) -> Config:
    """`config` with the encoding, sizes, classes and edge direction of `data`."""
    directed = bool(settings.directed)
    encoding = Encoding.fit(data.replace(directed=directed, name=data.name), settings.normalize)
    return replace(
        config,
        options=registry.for_arcs(config.architecture, config.options)
        if directed
        else config.options,
        in_feats=encoding.width,
        num_classes=len(data.classes),
        classes=list(data.classes),
        encoding=encoding.to_dict(),
        directed=directed,
        weighted=encoding.weighted,
    )


def origin(config: Config) -> str:
    """What the card of a model that is trained further calls this one."""
    return (config.recipe or {}).get("name", "an unpublished model")


def prepare(model: Model, data: Data, settings: Training) -> None:
    """Gives the model its encoding and sizes and, if it is untrained, its seeded weights."""
    old = model.config
    if old.encoding is not None:
        if missing := [name for name in data.classes if name not in model.classes]:
            raise ZooError(f"The model was trained without the classes {missing[:5]}. {_FINETUNE}")
        model.config = replace(old, directed=bool(settings.directed), base=origin(old))
        return
    new = fitted_config(old, data, settings)
    for what, stated, found in (
        ("features", old.in_feats, new.in_feats),
        ("classes", old.num_classes, new.num_classes),
    ):
        if stated not in (None, found):
            raise ZooError(
                f"The model was created for {stated:,} {what}, but the data has {found:,}. "
                "Leave the sizes out of zoo.create, and fit will set them."
            )
    if not model.untouched:
        model.configure(replace(new, options=old.options))
        return
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    model.configure(new)
    with seeded(settings.seed, model.device):
        model.rebuild()
    for name, weight in model.named_parameters():
        weight.requires_grad_(name not in frozen)


def trainer(
    model: Model,
    data: Data,
    settings: Training,
    new: Collection[str] = (),
    plan: Plan = WHOLE,
    taught: Tensor | None = None,
) -> Trainer:
    """The loop, ready to run. It never sees the test rows.

    Args:
        new: The weights that `freeze` spares.
        taught: The `lesson` of an earlier loop on the same data, to save making it again.
    """
    if isinstance(model, InContextModel):
        plan.check_plain("The universal model")
        return Distiller(model, data, settings)
    plan.check(model, settings)
    needs.require(model.built, model.config, data, "fit", plan.way())
    source = None if plan.state is None else data_digest(data)
    state = plan.saved(model, source, settings)
    network, feed = _feed(model, data, settings, plan, source)
    frozen = [
        name
        for name, _ in network.named_parameters()
        if settings.freeze and not (name in new or name.startswith("head."))
    ]
    kind = Trainer if plan.parts is None else PartTrainer
    loop = kind(network, feed, settings, len(model.classes), frozen)
    loop.state = state
    if settings.distillation:
        loop.lesson = lesson(model, data) if taught is None else taught
    return loop


def record(
    model: Model, data: Data, settings: Training, history: History, plan: Plan = WHOLE
) -> None:
    """Writes into the config how the weights were made, and their test score."""
    if not history.interrupted:
        plan.finish()
    score = None
    if len(data.test):
        with model.running(plan.way(checked=False)):
            score = score_rows(model, data, data.test).get(settings.metric)
    inscribe(model, source_of(data), settings, history, plan, score)


def source_of(data: Data) -> Source:
    return Source(
        data.fingerprint(),
        data.name,
        data.split,
        data.split_fingerprint(),
        data.graph.num_nodes(),
        data.graph.num_edges(),
        data.graph.batch_size,
        len(data.train),
        len(data.val),
        len(data.test),
    )


def inscribe(
    model: Model,
    source: Source,
    settings: Training,
    history: History,
    plan: Plan,
    score: float | None,
) -> None:
    results = None if score is None else Results(settings.metric, [score], score)
    model.config = replace(
        model.config,
        recipe={"training": asdict(settings) | plan.choices},
        data=source,
        results=results,
        history=curves(history),
    )
    model.eval().mark_scored()


def curves(history: History) -> dict[str, list[float]]:
    """The history as a config holds it."""
    epochs = len(history.loss)
    rounded = {name: [round(v, 4) for v in getattr(history, name)[:epochs]] for name in _CURVES}
    return rounded | {"kept": [history.best + 1]}


def _feed(
    model: Model, data: Data, settings: Training, plan: Plan, source: str | None
) -> tuple[nn.Module, Feed]:
    # With too few labels to hold any out, the training rows are all there is to judge by.
    val = data.val if len(data.val) else data.train
    labels = (model.targets(data), data.train, val)
    if plan.hops:
        return on_hops(model, model.lazy_inputs(data), labels, settings, plan, source)
    if plan.parts is not None:
        return on_parts(model, model.lazy_inputs(data), labels, settings, plan.parts)
    common = (model.inputs(data), *labels, settings.edge_dropout)
    if data.task == "graph":
        return model.built, GraphBatches(*common, model.device, settings.batch_size)
    return model.built, WholeGraph(*common, model.device)

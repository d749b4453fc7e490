"""`InContextModel`: the `Model` that reads a graph's known labels when it predicts."""

import logging
from dataclasses import replace
from typing import Any

import dgl
import torch
from torch import Tensor

from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.network import Universal
from zoo.architectures.universal.views import Views
from zoo.checkpoint.config import Config
from zoo.data.data import Data
from zoo.data.encoding import Encoding
from zoo.errors import ZooError
from zoo.model import Model, check_data
from zoo.nn.adjacency import Adjacency
from zoo.nn.linear import Features, as_features

log = logging.getLogger("zoo")

FOLDS = 5


class InContextModel(Model):
    """Without sizes it takes any features and classes, and needs labels to predict from.

    Fine-tuned, it has an encoding, classes and stored experts like any other model, and blends
    their prediction with the one from whatever labels the data has.
    """

    def __init__(self, config: Config, state: dict[str, Tensor] | None = None) -> None:
        super().__init__(config, state)
        if self.network is None:
            self.rebuild()

    def configure(self, config: Config) -> None:
        old = self.config if self.network is not None else None
        super().configure(replace(config, options=config.options | {"directed": config.directed}))
        if old is not None and _layout(old) != _layout(config):
            mixer = self.universal.mixer
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)
                self.rebuild()
            self.universal.mixer = mixer

    @property
    def universal(self) -> Universal:
        assert isinstance(self.network, Universal)
        return self.network

    @property
    def adapted(self) -> bool:
        """Whether it has stored experts for one set of features and classes."""
        return None not in (self.config.in_feats, self.config.num_classes)

    def probabilities(self, data: Data) -> Tensor:
        return self.classify(data)[0]

    def classify(self, data: Data, hidden: Tensor | None = None) -> tuple[Tensor, list[Any]]:
        check_data(data)
        if not self.adapted:
            _check_context(data)
        classes = self.classes if self.adapted else list(data.classes)
        targets = context_targets(data, classes)
        stored = super().probabilities(data) if self.adapted else None
        if stored is not None and len(targets[targets >= 0].unique()) < 2:
            return stored, classes

        views = self.views(data)

        def without(rows: Tensor) -> Tensor:
            context = targets.index_fill(0, rows, -1)
            if stored is None:
                return self.from_context(views, context, len(classes))
            if len(context[context >= 0].unique()) < 2:
                return stored
            return self.blend(stored, self.from_context(views, context, len(classes)), context)

        hidden = torch.empty(0, dtype=torch.long) if hidden is None else hidden
        known = (targets >= 0).nonzero()[:, 0]
        if not len(known) or not torch.isin(known, hidden).all():
            return without(hidden), classes
        # Every label is to be scored, so each fold is predicted from the others.
        known = views.ranking.sort(known.to(self.device), targets[known].to(self.device)).cpu()
        known = known[targets[known].argsort(stable=True)]
        out = without(known[::FOLDS])
        for fold in range(1, min(FOLDS, len(known))):
            out[known[fold::FOLDS]] = without(known[fold::FOLDS])[known[fold::FOLDS]]
        return out, classes

    def embeddings(self, data: Data) -> Tensor:
        if self.adapted:
            return super().embeddings(data)
        _check_task(data)
        with self.evaluating():
            return self.views(data).embedding().cpu()

    def views(self, data: Data) -> Views:
        check_data(data)
        count = data.graph.num_nodes()
        if not count:
            raise ZooError("The graph has no nodes.")
        features: Features | None = None
        if self.adapted:
            adjacency, features = self.inputs(data).to(self.device)
            if self.encoding is not None and self.encoding.kind == "structure":
                features = None
            return Views(Hops.of(adjacency, self.config.directed), features, self.universal.amounts)
        encoding = Encoding.fit(data)
        if encoding.kind != "structure":
            features = as_features(encoding.transform(data), count, self._place)
        directed = bool(data.directed)
        reading = "directed" if directed else "undirected"
        adjacency = Adjacency.of(data.graph, data.edge_weight, reading, self.device)  # type: ignore[arg-type]
        return Views(Hops.of(adjacency, directed), features, self.universal.amounts)

    def from_context(self, views: Views, targets: Tensor, num_classes: int) -> Tensor:
        if not (targets >= 0).any():
            raise ZooError("There are too few labels to predict some of them from the others.")
        with self.evaluating():
            return self.universal.in_context(views, targets.to(self.device), num_classes).cpu()

    def blend(self, stored: Tensor, from_context: Tensor, targets: Tensor) -> Tensor:
        """The context counts less where it has fewer labels than fine-tuning had."""
        known = targets >= 0
        trained_on = self.config.data.train if self.config.data is not None else 0
        enough = min(1.0, int(known.sum()) / max(trained_on, 1))
        share = float(self.universal.trust) * enough**0.5
        # The context has nothing to say on the classes that it lacks.
        present = targets[known].unique()
        covered = stored[:, present].sum(1, keepdim=True)
        out = stored.clone()
        out[:, present] = stored[:, present].lerp(from_context[:, present] * covered, share)
        out[known] = from_context[known]
        return out

    def _arguments(
        self, graph: dgl.DGLGraph, feat: Tensor | None, edge_weight: Tensor | None
    ) -> tuple[Adjacency, Features]:
        if not self.adapted:
            raise ZooError(
                "This model predicts from known labels, which a call on a graph and features does "
                "not have. Use predict(data) or embed(data), or zoo.finetune it first."
            )
        return super()._arguments(graph, feat, edge_weight)


def context_targets(data: Data, classes: list[Any]) -> Tensor:
    """Each node's position in `classes` if its label may be read, and -1 if not."""
    targets = torch.full((data.graph.num_nodes(),), -1)
    if data.task != "node" or not data.classes:
        return targets
    # By their text, since a class that was 1 in a DataFrame is "1" in a CSV file.
    numbers = {str(name): number for number, name in enumerate(classes)}
    if unknown := [name for name in data.classes if str(name) not in numbers]:
        log.info(f"The model has no classes {unknown[:5]}, so it does not read those labels.")
    positions = torch.tensor([numbers.get(str(name), -1) for name in data.classes])
    rows = data.context
    targets[rows] = positions[data.targets[rows]]
    return targets


def _check_task(data: Data) -> None:
    check_data(data)
    if data.task != "node":
        raise ZooError(
            "The universal model classifies nodes, and this data is a graph task. Fine-tune a "
            "checkpoint such as gunet-proteins instead."
        )


def _check_context(data: Data) -> None:
    _check_task(data)
    found = len(data.targets[data.context].unique())
    if found < 2:
        where = " among its training rows" if data.split_given and data.classes else ""
        raise ZooError(
            "The universal model predicts from known labels, and needs them for at least two "
            f"classes; the data has {found}{where}. Name the label column with label= (--label), "
            "or pass labels to zoo.Data. embed needs none, and nor does a fine-tuned model."
        )


def _layout(config: Config) -> tuple[int | None, int | None, bool]:
    return config.in_feats, config.num_classes, config.directed

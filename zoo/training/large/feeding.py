"""The network and the feed of each path past memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from zoo.architectures.pcnet import PCNet
from zoo.large.cutting import check_parts
from zoo.large.lazy import LazyInputs
from zoo.large.parts import Parts
from zoo.large.way import BATCH_NODES
from zoo.model import Model
from zoo.training.feeds import Batch, Feed
from zoo.training.large.hops import HopBatches, Hops, OnHops, stored_order
from zoo.training.large.plan import Plan
from zoo.training.loop import Trainer
from zoo.training.settings import Training

# Each row's class number, the training rows and the validation rows.
Labels = tuple[Tensor, Tensor, Tensor]


def on_hops(
    model: Model,
    inputs: LazyInputs,
    labels: Labels,
    settings: Training,
    plan: Plan,
    source: str | None,
    all_train: int | None = None,
    agree: Any = int,
) -> tuple[nn.Module, HopBatches]:
    """`all_train` counts the training rows of all hosts. See `Hops` for `source` and `agree`."""
    network, (targets, train, val) = model.built, labels
    assert isinstance(network, PCNet)
    file = None if plan.state is None else plan.file("hops")
    rows = stored_order(train, val, settings.seed)
    hops = Hops(network, inputs, rows, file, [source, model.config.encoding], agree)
    steps = -(-(all_train or len(train)) // (plan.batch_nodes or BATCH_NODES))
    return OnHops(network), HopBatches(hops, targets, len(train), steps, model.device)


def on_parts(
    model: Model, inputs: LazyInputs, labels: Labels, settings: Training, count: int
) -> tuple[nn.Module, Feed]:
    return model.built, PartBatches(inputs, count, labels, settings.edge_dropout, model.device)


class PartTrainer(Trainer):
    """One step an epoch, on the gradients of all parts, as on the whole graph.

    A part is a few communities, often of few classes: a step on each would unlearn the others.
    """

    def learn(self) -> list[Tensor]:
        loss = torch.stack([self.backward(batch) for batch in self.feed.train()]).double().sum()
        self.step()
        return [loss]

    def fit_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return super().fit_loss(logits, targets) * (self.mass(targets) / self._whole_mass)

    @cached_property
    def _whole_mass(self) -> float:
        return self.mass(self.feed.train_targets)


class PartBatches:
    """A batch for each part that has such rows. The halo gives context and adds no loss."""

    def __init__(
        self,
        inputs: LazyInputs,
        count: int,
        labels: Labels,
        edge_dropout: float,
        device: torch.device,
    ) -> None:
        check_parts(count, inputs.adjacency.num_nodes)
        self.inputs, self.count, self.edge_dropout, self.device = (
            inputs,
            count,
            edge_dropout,
            device,
        )
        self.targets, train, val = labels
        self.train_targets = self.targets[train]
        blank = torch.zeros(len(self.targets), dtype=torch.bool)
        self.in_train, self.in_val = (blank.index_fill(0, rows, True) for rows in (train, val))

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.inputs, self.count)

    def train(self) -> Iterator[Batch]:
        return self._batches(torch.randperm(self.count).tolist(), self.in_train, self.edge_dropout)

    def val(self) -> Iterator[Batch]:
        return self._batches(list(range(self.count)), self.in_val, 0)

    def _batches(self, order: list[int], wanted: Tensor, edge_dropout: float) -> Iterator[Batch]:
        for part in order:
            members = torch.from_numpy(self.parts.members[part])
            rows = wanted[members].nonzero()[:, 0]
            if len(rows):
                adjacency, feat = self.parts[part].to(self.device)
                targets = self.targets[members[rows]].to(self.device)
                yield Batch(
                    (adjacency.drop_edges(edge_dropout), feat), targets, rows.to(self.device)
                )

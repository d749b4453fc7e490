"""Training a network to repeat what the universal model predicts in context, at every node.

So it learns from far more rows than have labels, and inherits what the views that do not carry
across graphs contributed. The universal model's own stored experts learn in no other way.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from zoo.architectures.universal.hops import Hops
from zoo.data.data import Data
from zoo.errors import ZooError
from zoo.in_context import InContextModel
from zoo.making import load
from zoo.model import Model
from zoo.training.feeds import Batch
from zoo.training.loop import History, Trainer
from zoo.training.settings import ON_EVERY_NODE, Training

_STEP_ROWS, _EPOCH_ROWS = 512, 16_384
_TRUSTS = (1.0, 0.75, 0.5, 0.25)  # a tie on the validation rows goes to the first


def lesson(student: Model, data: Data) -> Tensor:
    """The student's classes as the bundled universal model predicts them from the training rows."""
    teacher = load("bundled:pcnet-universal", device=str(student.device))
    assert isinstance(teacher, InContextModel)
    read = data.replace(directed=data.directed or student.config.directed, name=data.name)
    return _taught(teacher, read, student.targets(data), data.train, len(student.classes))


def _taught(
    teacher: InContextModel, data: Data, labels: Tensor, rows: Tensor, classes: int
) -> Tensor:
    targets = torch.full_like(labels, -1).index_copy(0, rows, labels[rows])
    return teacher.from_context(teacher.views(data), targets, classes).to(teacher.device)


class Distiller(Trainer):
    """The mixer stays as it is. A run ends by choosing how far to trust the context."""

    def __init__(self, model: InContextModel, data: Data, settings: Training) -> None:
        for name in ON_EVERY_NODE:
            if getattr(settings, name):
                raise ZooError(
                    f"The universal model always learns at every node: leave out {name}."
                )
        self.model, network = model, model.universal
        classes, device = len(model.classes), model.device
        labels = model.targets(data)
        teacher = _taught(model, data, labels, data.train, classes)

        adjacency, features = model.inputs(data).to(device)
        if model.config.data is None:
            network.views.fit(Hops.of(adjacency, network.directed), features)
        with torch.no_grad():
            views = network.carried(adjacency, features)
        val = data.val if len(data.val) else data.train
        self.val = Batch((views[val],), labels[val].to(device))
        self.from_context = teacher[val]
        feed = _Rows(views, teacher, labels[data.train], self.val)
        super().__init__(network.experts, feed, settings, classes)

    def run(
        self,
        progress: bool = True,
        on_epoch: Callable[[History], None] | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> History:
        history = super().run(progress, on_epoch, *args, **kwargs)
        with torch.no_grad():
            stored = self.network(*self.val.arguments).softmax(1)

        def merit(trust: float) -> float:
            blend = stored.lerp(self.from_context, trust)
            return self.score(blend.clamp_min(1e-30).log(), self.val.targets)[1]

        self.model.universal.trust.fill_(max(_TRUSTS, key=merit))
        return history


class _Rows:
    def __init__(self, views: Tensor, teacher: Tensor, train_targets: Tensor, val: Batch) -> None:
        self.views, self.teacher, self.train_targets = views, teacher, train_targets
        self.val_batch = val

    def train(self) -> Iterator[Batch]:
        rows = torch.randperm(len(self.views))[:_EPOCH_ROWS]
        for part in rows.tensor_split(-(-len(rows) // _STEP_ROWS)):
            yield Batch((self.views[part],), self.teacher[part])

    def val(self) -> list[Batch]:
        return [self.val_batch]

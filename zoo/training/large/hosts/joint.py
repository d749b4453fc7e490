"""The one training loop, with each host's rows counted as part of one batch."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from zoo.training.feeds import Batch, Feed
from zoo.training.large.hosts import team
from zoo.training.loop import Trainer, weigh_classes
from zoo.training.settings import Training
from zoo.training.state import State


class JointTrainer(Trainer):
    """Each host's loss is its share of the whole, and DDP adds up the gradients."""

    def __init__(self, network: nn.Module, feed: Feed, settings: Training, classes: int) -> None:
        super().__init__(network, feed, settings, classes)
        if self.class_weights is not None:
            targets = team.joined(feed.train_targets)
            self.class_weights = weigh_classes(targets, classes, settings.class_weights)
        self.network = DistributedDataParallel(network)
        self.network.register_comm_hook(None, _added)

    def backward(self, batch: Batch) -> Tensor:
        return team.total(super().backward(batch).float()[None])

    def fit_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        share = _share(self.mass(targets))
        # A host with no rows in this batch still takes part in the backward pass.
        return super().fit_loss(logits, targets) * share if len(targets) else logits.sum()

    def distance(self, logits: Tensor, teacher: Tensor) -> Tensor:
        return super().distance(logits, teacher) * _share(len(logits))

    def validate(self) -> tuple[float, float]:
        # Batch normalisation has seen each host's nodes alone.
        for statistic in (*self.network.buffers(), *self.judged.buffers()):
            if statistic.is_floating_point():
                statistic.copy_(team.total(statistic.double()) / dist.get_world_size())
        return super().validate()

    def score(self, logits: Tensor, targets: Tensor) -> tuple[float, float]:
        return super().score(team.joined(logits), team.joined(targets))


@dataclass
class JointState(State):
    """Host 0 keeps the file, so the hosts need no disk in common and go on from the same epoch."""

    def read(self) -> bytes | None:
        saved = super().read() if dist.get_rank() == 0 else None
        return team.messages(saved or b"")[0] or None

    def save(self, trainer: Trainer, final: bool = False) -> None:
        if dist.get_rank() == 0:
            super().save(trainer, final)


def _share(weight: float) -> float:
    return weight / float(team.total(torch.tensor([weight], dtype=torch.float64)))


def _added(state: object, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    # DDP's own sum rounds by the layout of its buckets, which changes after a run's first step.
    added: torch.futures.Future[Tensor] = torch.futures.Future()
    added.set_result(team.total(bucket.buffer()))
    return added

"""The one training loop."""

import copy
import logging
import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from zoo.errors import ZooError
from zoo.training.feeds import Batch, Feed
from zoo.training.metrics import roc_auc
from zoo.training.optimizer import Optimizer
from zoo.training.settings import Training

log = logging.getLogger("zoo")

CONSISTENCY_RAMP = 100  # epochs
SKEW_CAP = 4


class Diverged(ZooError):
    """Not even the first epoch gave a finite loss."""


@dataclass
class History:
    """One entry an epoch. `best` is the epoch whose weights were kept, counted from 0."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    val_score: list[float] = field(default_factory=list)
    best: int = -1
    interrupted: bool = False

    def rank(self, epoch: int, select: str) -> tuple[float, float]:
        score, loss = self.val_score[epoch], -self.val_loss[epoch]
        return {"score": (score, loss), "loss": (loss, score), "last": (epoch, loss)}[select]


class Keeper(Protocol):
    """Keeps a trainer's state beyond its process."""

    def restore(self, trainer: "Trainer") -> None: ...

    def save(self, trainer: "Trainer", final: bool = False) -> None: ...


class Trainer:
    """Trains `network` in place. `settings.metric` must not be "auto"."""

    def __init__(
        self,
        network: nn.Module,
        feed: Feed,
        settings: Training,
        classes: int,
        frozen: Collection[str] = (),
    ) -> None:
        self.network, self.feed, self.settings = network, feed, settings
        learning = {name: w for name, w in network.named_parameters() if w.requires_grad}
        self.frozen = [learning.pop(name) for name in frozen if name in learning]
        if not learning:
            raise ZooError("Every weight is frozen, so there is nothing to train.")
        self.device = next(network.parameters()).device
        self.optimizer = Optimizer(network, settings)
        # The network that is validated and kept.
        self.judged = copy.deepcopy(network) if settings.average else network
        self.live = list(network.state_dict().values())
        self.kept = list(self.judged.state_dict().values())
        self.best = [tensor.clone() for tensor in self.live]
        self.class_weights = weigh_classes(feed.train_targets, classes, settings.class_weights)
        if self.class_weights is not None:
            self.class_weights = self.class_weights.to(next(network.parameters()))
        # Freeing one large block makes glibc keep freed memory for reuse. Otherwise it hands each
        # layer's output back to the system, and page faults take a third of an epoch.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        self.history = History()
        self.state: Keeper | None = None
        self.teacher: Tensor | None = None
        self.steps = self.stale = 0
        self.lowest_loss = math.inf

    def run(
        self,
        progress: bool = True,
        on_epoch: Callable[[History], None] | None = None,
        until: int | None = None,
    ) -> History:
        """Leaves the network with its best validation epoch's weights, even after Ctrl-C.

        After a run that stopped at epoch `until`, another goes on from those weights.
        """
        if self.state is not None:
            self.state.restore(self)
        history, patience = self.history, self.settings.patience or math.inf
        bar = tqdm(
            range(len(history.loss), min(self.settings.epochs, until or self.settings.epochs)),
            unit="epoch",
            leave=False,
            disable=None if progress else True,
        )
        try:
            for weight in self.frozen:
                weight.requires_grad_(False)
            with bar, seeded(self.settings.seed, self.device):
                for epoch in bar:
                    # An epoch's draws depend on its number alone, so a run can stop and go on.
                    _seed(self.settings.seed + (epoch + 1) * 0x9E3779B1, self.device)
                    if self.stale >= patience or not self.epoch():
                        break
                    if not bar.disable:
                        bar.set_postfix_str(f"validation {history.val_score[-1]:.3f}", False)
                    if self.state is not None:
                        self.state.save(self)
                    if on_epoch is not None:
                        on_epoch(history)
            if self.state is not None:
                self.state.save(self, final=True)
        except KeyboardInterrupt:
            if history.best < 0:
                raise
            history.interrupted = True
            log.info(f"Interrupted: keeping the best weights so far, of epoch {history.best + 1}.")
        finally:
            for tensor, best in zip(self.live, self.best, strict=True):
                tensor.copy_(best)
            for weight in self.frozen:
                weight.requires_grad_(True)
            self.network.zero_grad()
            self.network.eval()
        return history

    def epoch(self) -> bool:
        """One pass over the training rows and one over the validation rows. False if diverged."""
        self._train_mode()
        losses = self.learn()
        val_loss, val_score = self.validate()
        history, epoch = self.history, len(self.history.loss)
        if not math.isfinite(val_loss + sum(losses)):
            if history.best < 0:
                raise Diverged("The loss is not finite. Lower lr, or scale the features.")
            log.info(f"The loss stopped being finite in epoch {epoch + 1}; lower lr to go on.")
            return False
        history.val_loss.append(val_loss)
        history.val_score.append(val_score)
        history.loss.append(sum(losses) / len(losses))
        self.stale = 0 if val_loss < self.lowest_loss else self.stale + 1
        self.lowest_loss = min(val_loss, self.lowest_loss)
        select = self.settings.select
        if not epoch or history.rank(epoch, select) > history.rank(history.best, select):
            # One assignment, so that Ctrl-C never finds a mix of two epochs.
            self.best, history.best = [tensor.clone() for tensor in self.kept], epoch
            self.stale = 0
        return True

    def learn(self) -> list[float]:
        """A step for each batch; returns their losses."""
        losses = []
        for batch in self.feed.train():
            losses.append(self.backward(batch))
            self.step()
        return losses

    def backward(self, batch: Batch) -> float:
        """Adds the batch's gradients, and returns its loss."""
        logits = self.network(*batch.arguments)
        loss = self.fit_loss(batch.pick(logits), batch.targets)
        if self.teacher is not None:
            distance = self.distance(logits, self.teacher)
            ramp = min(1, len(self.history.loss) / CONSISTENCY_RAMP)
            loss = loss + self.settings.consistency * ramp * distance
        loss.backward()
        return loss.item()

    def step(self) -> None:
        self.optimizer.step()
        self.steps += 1
        if average := self.settings.average:
            # Early on the average is short, so that the random start soon fades.
            share = max(1 - average, 9 / (8 + self.steps))
            for mean, tensor in zip(self.kept, self.live, strict=True):
                mean.lerp_(tensor, share) if mean.is_floating_point() else mean.copy_(tensor)

    def fit_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        smoothing, weights = self.settings.label_smoothing, self.class_weights
        if weights is None or not smoothing:
            return cross_entropy(logits, targets, weights, label_smoothing=smoothing)
        # Torch would also weight each row's smoothing, and so pull every row to the rarest class.
        losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return losses @ weights[targets] / weights[targets].sum()

    def mass(self, targets: Tensor) -> float:
        """How much these rows count in a loss that is pooled with others."""
        weights = self.class_weights
        return len(targets) if weights is None else float(weights[targets].sum())

    def distance(self, logits: Tensor, teacher: Tensor) -> Tensor:
        return (_softmax(logits) - teacher).square().sum() / len(logits)

    @torch.no_grad()
    def validate(self) -> tuple[float, float]:
        """The loss and the score, both with the class weights of training."""
        self.judged.eval()
        picked, wanted = [], []
        for batch in self.feed.val():
            logits = self.judged(*batch.arguments)
            picked.append(batch.pick(logits))
            wanted.append(batch.targets)
        if self.settings.consistency:
            self.teacher = _softmax(logits / self.settings.sharpening)
        return self.score(torch.cat(picked), torch.cat(wanted))

    def score(self, logits: Tensor, targets: Tensor) -> tuple[float, float]:
        loss = cross_entropy(logits, targets, self.class_weights).item()
        scores, truth = logits.cpu().numpy(), targets.cpu().numpy()
        if self.settings.metric == "roc_auc":
            area = roc_auc(truth == 1, scores[:, 1] - scores[:, 0])
            return loss, 0.5 if math.isnan(area) else area
        right = scores.argmax(axis=1) == truth
        if self.class_weights is None:
            return loss, float(right.mean())
        weights = self.class_weights.cpu().numpy()[truth].astype(float)
        return loss, float(weights @ right / weights.sum())

    def _train_mode(self) -> None:
        self.network.train()
        if self.frozen:
            # Frozen batch normalisation must keep its statistics too.
            for module in self.network.modules():
                if isinstance(module, nn.BatchNorm1d) and not module.weight.requires_grad:
                    module.eval()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch for a while, and leaves the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        _seed(seed, device)
        yield


def _seed(seed: int, device: torch.device) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)


def _softmax(logits: Tensor) -> Tensor:
    """Transposed, with classes down: torch's kernel is several times slower along short rows."""
    return logits.T.contiguous().softmax(dim=0)


def weigh_classes(targets: Tensor, classes: int, kind: str) -> Tensor | None:
    if kind == "none":
        return None
    counts = torch.bincount(targets, minlength=classes)
    weights = counts.max() / counts.clamp_min(1) / (SKEW_CAP if kind == "capped" else 1)
    return weights.clamp_min(1).masked_fill(counts == 0, 1)

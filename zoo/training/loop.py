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
        self.teacher: Tensor | None = None  # the network's own sharpened prediction
        self.lesson: Tensor | None = None  # another model's probabilities at every node
        self.steps = self.stale = 0
        self.lowest_loss = math.inf

    def run(
        self,
        progress: bool = True,
        on_epoch: Callable[[History], None] | None = None,
        until: int | None = None,
    ) -> History:
        """Leaves the network with its best validation epoch's weights, even after Ctrl-C.

        With `until` it only pauses at that epoch: another call goes on as if it had not.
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
            if until is None:
                self.keep_best()
            for weight in self.frozen:
                weight.requires_grad_(True)
            self.network.zero_grad()
            self.network.eval()
        return history

    def keep_best(self) -> None:
        for tensor, best in zip(self.live, self.best, strict=True):
            tensor.copy_(best)

    def epoch(self) -> bool:
        """One pass over the training rows and one over the validation rows. False if diverged."""
        self._train_mode()
        learned = self.learn()
        val_loss, val_score = self.validate()
        losses = [loss.item() for loss in learned]  # only now, as it waits for a GPU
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

    def learn(self) -> list[Tensor]:
        """A step for each batch; returns their losses."""
        losses = []
        for batch in self.feed.train():
            losses.append(self.backward(batch))
            self.step()
        return losses

    def backward(self, batch: Batch) -> Tensor:
        """Adds the batch's gradients, and returns its loss."""
        loss = self._loss(batch)
        loss.backward()
        return loss.detach()

    def _loss(self, batch: Batch) -> Tensor:
        logits = self.network(*batch.arguments)
        loss = self.fit_loss(batch.pick(logits), batch.targets)
        if self.teacher is not None:
            distance = self.distance(logits, self.teacher)
            ramp = min(1, len(self.history.loss) / CONSISTENCY_RAMP)
            loss = loss + self.settings.consistency * ramp * distance
        if self.lesson is not None:
            # Class weights count here too, or the lesson would undo them.
            weights = self.class_weights
            mass = len(logits) if weights is None else self.lesson.sum(0) @ weights
            total = cross_entropy(logits, self.lesson, weights, reduction="sum")
            loss = loss + self.settings.distillation * total / mass
        return loss

    def step(self) -> None:
        self.optimizer.step()
        self.steps += 1
        if average := self.settings.average:
            # Early on the average is short, so that the random start soon fades.
            share = max(1 - average, 9 / (8 + self.steps))
            for mean, tensor in zip(self.kept, self.live, strict=True):
                mean.lerp_(tensor, share) if mean.is_floating_point() else mean.copy_(tensor)

    def fit_loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        return _mean_loss(logits, targets, self.class_weights, self.settings.label_smoothing)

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
        loss = _mean_loss(logits, targets, self.class_weights).item()
        if self.settings.metric == "roc_auc":
            margin = logits[:, 1] - logits[:, 0]
            area = roc_auc((targets == 1).cpu().numpy(), margin.cpu().numpy())
            return loss, 0.5 if math.isnan(area) else area
        right = _argmax(logits) == targets
        if self.class_weights is None:
            return loss, int(right.count_nonzero()) / len(right)
        weights = self.class_weights.double()[targets]
        return loss, float(weights @ right.double() / weights.sum())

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


def _mean_loss(
    logits: Tensor, targets: Tensor, weights: Tensor | None, smoothing: float = 0
) -> Tensor:
    # Torch's own mean would weight each row's smoothing, and so pull every row to the rarest class.
    # On a GPU it also runs in a single block of threads.
    if targets.ndim > 1 or (logits.is_cpu and (weights is None or not smoothing)):
        return cross_entropy(logits, targets, weights, label_smoothing=smoothing)
    losses = cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
    return losses.mean() if weights is None else losses @ weights[targets] / weights[targets].sum()


def _argmax(logits: Tensor) -> Tensor:
    """On the CPU, NumPy is several times faster along short rows."""
    return torch.from_numpy(logits.numpy().argmax(axis=1)) if logits.is_cpu else logits.argmax(1)


def _softmax(logits: Tensor) -> Tensor:
    """Transposed, with classes down: torch's kernel is several times slower along short rows."""
    return logits.T.contiguous().softmax(dim=0)


def weigh_classes(targets: Tensor, classes: int, kind: str) -> Tensor | None:
    if kind == "none":
        return None
    counts = torch.bincount(targets, minlength=classes)
    weights = counts.max() / counts.clamp_min(1) / (SKEW_CAP if kind == "capped" else 1)
    return weights.clamp_min(1).masked_fill(counts == 0, 1)

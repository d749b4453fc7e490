"""Pretraining: the mixer learns, over thousands of problems, to predict the hidden labels."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import pad
from tqdm import tqdm

from zoo.architectures.universal.mixer import Mixer
from zoo.architectures.universal.network import Universal
from zoo.errors import ZooError, unknown
from zoo.making import create
from zoo.model import Model
from zoo.nn.checks import check_count
from zoo.training.feeds import Batch
from zoo.training.fitting import curves
from zoo.training.loop import Trainer, seeded
from zoo.training.recipe import Recipe
from zoo.training.settings import Training
from zoo.training.universal.episodes import Episode, episodes
from zoo.training.universal.generator import Problem, generate
from zoo.training.universal.real import REAL

log = logging.getLogger("zoo")

_MAX_CLASSES = 40
_QUERIES = 512  # drawn from each episode, so that large and small graphs count alike


@dataclass(frozen=True)
class Curriculum:
    """The `[pretraining]` table of a recipe."""

    graphs: int = 1000
    validation_graphs: int = 100
    max_nodes: int = 2000
    large_graphs: int = 0  # more, of one to four times `max_nodes`, on which labels lie far apart
    contexts: int = 2  # sets of known labels drawn on each graph
    real: dict[str, int] | None = None  # how many problems to cut from each real source

    def __post_init__(self) -> None:
        for name in ("graphs", "validation_graphs", "contexts"):
            check_count(name, getattr(self, name))
        check_count("large_graphs", self.large_graphs, 0)
        check_count("max_nodes", self.max_nodes, 60, 20_000)
        if not isinstance(self.real, dict | None):
            raise ZooError(f"real must be a table of sources and counts; got {self.real!r}.")
        for name, count in (self.real or {}).items():
            if name not in REAL:
                raise unknown("source of real graphs", name, REAL)
            check_count(name, count)

    @classmethod
    def of(cls, values: dict[str, Any]) -> "Curriculum":
        known = [field.name for field in fields(cls)]
        for name in values.keys() - set(known):
            raise unknown("pretraining setting", name, known)
        return cls(**values)


def pretrain(recipe: Recipe, progress: bool = True) -> Model:
    """Runs on the CPU: the graphs are small, and there are many."""
    if recipe.architecture != "universal":
        raise ZooError(f"Only 'universal' can be pretrained, not {recipe.architecture!r}.")
    settings = replace(Training.of(recipe.training), metric="accuracy")
    plan = Curriculum.of(recipe.pretraining or {})
    with seeded(settings.seed, torch.device("cpu")):
        model = create(recipe.architecture, **recipe.options)
    assert isinstance(model.built, Universal)
    train, val = draw(plan, settings.seed, model.built.amounts, progress)
    feed = _Episodes(train, val, settings.batch_size)
    history = Trainer(_Examined(model.built.mixer), feed, settings, _MAX_CLASSES).run(progress)
    log.info(f"Accuracy on held-out generated graphs: {history.val_score[history.best]:.2%}")
    model.config = replace(model.config, recipe=recipe.to_dict(), history=curves(history))
    return model.eval()


def draw(
    plan: Curriculum, seed: int, amounts: bool, progress: bool
) -> tuple[list[Episode], list[Episode]]:
    """Training and validation episodes. Each problem has a random stream of its own."""
    jobs: list[Callable[[Generator], Problem]] = [
        *[partial(generate, max_nodes=plan.max_nodes)] * (plan.validation_graphs + plan.graphs),
        *(REAL[name] for name, count in (plan.real or {}).items() for _ in range(count)),
        *[partial(generate, max_nodes=4 * plan.max_nodes, min_nodes=plan.max_nodes)]
        * plan.large_graphs,
    ]
    drawn: list[Episode] = []
    bar = tqdm(jobs, unit="graph", leave=False, disable=None if progress else True)
    for number, make in enumerate(bar):
        rng = np.random.default_rng([seed, number])
        drawn += episodes(make(rng), rng, plan.contexts, amounts)
    held_out = plan.validation_graphs * plan.contexts
    return drawn[held_out:], drawn[:held_out]


class _Examined(nn.Module):
    """The mixer's logits at the queried nodes of several episodes, as one matrix."""

    def __init__(self, mixer: Mixer) -> None:
        super().__init__()
        self.mixer = mixer

    def forward(self, *exams: tuple[Episode, Tensor]) -> Tensor:
        parts = [self.mixer(episode.evidence)[rows] for episode, rows in exams]
        return torch.cat([pad(p, (0, _MAX_CLASSES - p.shape[1]), value=-50.0) for p in parts])


class _Episodes:
    def __init__(self, train: list[Episode], val: list[Episode], batch_size: int) -> None:
        self.episodes, self.batch_size = train, batch_size
        self.train_targets = torch.cat([episode.answers for episode in train])
        self.val_batches = [_batch([e], torch.arange(_QUERIES) * 7919) for e in val]

    def train(self) -> Iterator[Batch]:
        for chosen in torch.randperm(len(self.episodes)).split(self.batch_size):
            yield _batch([self.episodes[i] for i in chosen], torch.randint(1 << 30, (_QUERIES,)))

    def val(self) -> list[Batch]:
        return self.val_batches


def _batch(chosen: list[Episode], draws: Tensor) -> Batch:
    exams = tuple((e, e.query[draws % len(e.query)]) for e in chosen)
    return Batch(exams, torch.cat([e.answers[draws % len(e.query)] for e in chosen]))

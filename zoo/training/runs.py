"""`train`: runs a recipe once, or over a dataset's splits."""

import logging
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zoo.checkpoint.config import Results
from zoo.data.catalogue import load_dataset
from zoo.data.data import Data
from zoo.data.datasets import DATASETS
from zoo.errors import ZooError
from zoo.making import create
from zoo.model import Model, check_device
from zoo.nn.checks import check_count
from zoo.notes import each_once
from zoo.training.comparisons import comparisons
from zoo.training.fitting import prepare, record, resolved, trainer
from zoo.training.large.plan import WHOLE, Plan
from zoo.training.loop import History
from zoo.training.recipe import Recipe, read_recipe
from zoo.training.settings import Training
from zoo.training.universal.pretraining import pretrain

log = logging.getLogger("zoo")


@each_once()
def train(
    recipe: Recipe | str | os.PathLike[str],
    data: Data | None = None,
    *,
    runs: int = 1,
    compare: bool = False,
    device: str = "cpu",
    progress: bool = True,
    state: str | os.PathLike[str] | None = None,
    hops: bool = False,
    parts: int | None = None,
    batch_nodes: int | None = None,
) -> Model:
    """Trains a bundled recipe, by checkpoint name, or a recipe file.

    Run `i` uses seed `i` and, where the dataset has several, split `i`. The model returned is that
    of run 0, never the best; its `config.results` holds the test score of every run.

    Args:
        data: Your own data, in place of the recipe's dataset.
        compare: Also runs the published form, the baselines and the ablation.
        state, hops, parts, batch_nodes: For long runs and large graphs; see `Plan`.
    """
    recipe = read_recipe(recipe)
    check_count("runs", runs)
    plan = Plan(hops, parts, batch_nodes, state, "run")
    plan.check_comparable(compare)
    if recipe.pretraining is not None:
        plan.check_plain("Pretraining")
        if data is not None:
            raise ZooError(f"{recipe.name} makes its own graphs. To use yours, zoo.finetune it.")
        return pretrain(recipe, progress).to(check_device(device))
    if data is not None:
        recipe = replace(recipe, dataset=data.name)
    model, scores = _series(recipe, data, runs, device, progress, plan)
    followed = recipe.to_dict() | {"training": recipe.training | plan.choices}
    model.config = replace(model.config, recipe=followed)
    if (results := model.config.results) is None:
        return model
    others: dict[str, list[float]] = {}
    for label, other in comparisons(recipe, model.config).items() if compare else ():
        count = min(runs, recipe.compared_runs)
        own = replace(plan, name=f"compared-{len(others)}-run")
        others[label] = _series(replace(other, name=label), data, count, device, progress, own)[1]
    results = Results(results.metric, scores, results.shipped, others)
    model.config = replace(model.config, results=results)
    return model


def run_data(recipe: Recipe, data: Data | None, run: int) -> Data:
    if data is not None:
        return data
    if recipe.dataset is None:
        raise ZooError(f"The recipe {recipe.name} names no dataset: pass the data to train on.")
    splits = DATASETS[recipe.dataset].splits if recipe.dataset in DATASETS else 1
    return load_dataset(recipe.dataset, run % splits)


def run_once(
    recipe: Recipe,
    data: Data,
    run: int,
    device: str = "cpu",
    progress: bool = False,
    on_epoch: Callable[[History], None] | None = None,
    plan: Plan = WHOLE,
) -> tuple[Model, Training, History]:
    """Trains, without a look at the test rows."""
    model = create(recipe.architecture, task=data.task, **recipe.options).to(check_device(device))
    settings = resolved(Training.of(recipe.training), model.config, data)
    settings = replace(settings, seed=settings.seed + run)
    prepare(model, data, settings)
    return model, settings, trainer(model, data, settings, plan=plan).run(progress, on_epoch)


def _series(
    recipe: Recipe, data: Data | None, runs: int, device: str, progress: bool, plan: Plan
) -> tuple[Model, list[float]]:
    scores = []
    for run in range(runs):
        current, own = run_data(recipe, data, run), replace(plan, name=f"{plan.name}-{run}")
        model, settings, history = run_once(recipe, current, run, device, progress, plan=own)
        if history.interrupted and run:
            break  # a cut run is no part of the mean
        record(model, current, settings, history, own)
        if not run:
            first = model
        if model.config.results is not None:
            scores.append(model.config.results.shipped)
            log.info(f"{recipe.name}, run {run}: test {settings.metric} {scores[-1]:.2%}")
        if history.interrupted:
            break
    if len(scores) > 1:
        log.info(f"{recipe.name}: {np.mean(scores):.2%} ± {np.std(scores):.2%}, {len(scores)} runs")
    return first, scores

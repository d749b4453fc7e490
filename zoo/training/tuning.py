"""`tune`: a seeded, resumable search that sees validation scores only."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.architectures import registry
from zoo.data.data import Data
from zoo.errors import ZooError, unknown
from zoo.nn.checks import check_count, check_number
from zoo.notes import each_once
from zoo.training.loop import Diverged
from zoo.training.recipe import Recipe, read_recipe
from zoo.training.runs import run_data, run_once

if TYPE_CHECKING:
    import optuna

log = logging.getLogger("zoo")


@each_once()
def tune(
    start: Recipe | str | os.PathLike[str],
    data: Data | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    minutes: float = 10,
    trials: int | None = None,
    runs: int = 1,
    fixed: Collection[str] = (),
    seed: int = 0,
    state: str | os.PathLike[str] | None = None,
) -> Recipe:
    """Returns the recipe with the best mean validation score.

    Args:
        start: An architecture, a bundled recipe or a recipe file. It is the first trial.
        data: Your own data, in place of the recipe's dataset.
        out: A TOML file for the best recipe, written whenever one is found.
        minutes: The time budget of this call. A trial that it cuts short does not count.
        trials: Stops at this many trials, those of earlier calls included.
        runs: How many splits, or seeds, each trial averages.
        fixed: Names of options and settings to leave as `start` has them.
        state: The file that a search resumes from; by default `out` with `.search` added.
    """
    try:
        import optuna
    except ImportError as error:
        raise ZooError("Tuning needs Optuna: install dgl-zoo with its 'tune' extra.") from error
    check_number("minutes", minutes)
    check_count("runs", runs)
    check_count("trials", 1 if trials is None else trials)
    start = starting_recipe(start, Path(out).stem if out else "tuned")
    if data is not None:
        start = replace(start, dataset=data.name)
    search = _Search(start, data, runs, fixed, time.monotonic() + 60 * minutes)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = search.study(state or (out and f"{out}.search"), seed)
    try:
        while (count := len(_ended(study))) < (trials or np.inf):
            search.trial(study, count, seed)
            search.best_recipe(study, out)
    except (_OutOfTime, KeyboardInterrupt):
        pass
    if (best := _best(study)) is None:
        raise ZooError(f"No trial finished within {minutes:g} minutes. Allow more, or fewer runs.")
    log.info(f"Best of {len(_ended(study))} trials: validation {best.value:.2%}")
    return search.best_recipe(study, out)


def starting_recipe(start: Recipe | str | os.PathLike[str], name: str) -> Recipe:
    if isinstance(start, str) and start in registry.ARCHITECTURES:
        return Recipe(name, start)
    return read_recipe(start)


class _OutOfTime(Exception):
    pass


class _Search:
    def __init__(
        self, start: Recipe, data: Data | None, runs: int, fixed: Collection[str], deadline: float
    ) -> None:
        from zoo.training.spaces import space

        self.start, self.deadline = start, deadline
        self.splits = [run_data(start, data, run) for run in range(runs)]
        first = self.splits[0]
        if not len(first.val):
            raise ZooError("Tuning needs labelled validation rows, and the split has none.")
        self.options = registry.complete(start.architecture, start.options)
        directed = start.training.get("directed", first.directed)
        every = space(start.architecture, self.options, first.task, bool(directed))
        for name in fixed:
            if name not in every:
                raise unknown("searched setting", name, every)
        self.space = {name: values for name, values in every.items() if name not in fixed}

    def study(self, state: Any, seed: int) -> "optuna.Study":
        """The study of this data and start. Another search in the same file is left alone."""
        import optuna
        from optuna.storages.journal import JournalFileBackend, JournalStorage

        first = self.splits[0]
        identity = [asdict(self.start), sorted(self.space), seed, len(self.splits)]
        identity += [first.fingerprint(), first.split_fingerprint()]
        storage = None
        if state:
            Path(state).parent.mkdir(parents=True, exist_ok=True)
            storage = JournalStorage(JournalFileBackend(os.fspath(state)))
        return optuna.create_study(
            storage=storage,
            study_name=hashlib.sha256(json.dumps(identity).encode()).hexdigest(),
            direction="maximize",
            pruner=optuna.pruners.PercentilePruner(30, n_startup_trials=3),
            load_if_exists=True,
        )

    def trial(self, study: "optuna.Study", number: int, seed: int) -> None:
        from optuna.samplers import TPESampler
        from optuna.trial import TrialState

        # A sampler for each trial makes a resumed search draw what an unbroken one would.
        random = np.random.default_rng([seed, number])
        study.sampler = TPESampler(seed=int(random.integers(2**31)), multivariate=False)
        # Trial 0 is the start itself. Each later one redraws a few settings of the best so far,
        # which finds more in tens of trials than drawing all of them afresh.
        names = random.permutation(sorted(self.space))[: random.integers(2, 5) if number else 0]
        trial = study.ask({str(name): self.space[name] for name in names})
        best = _best(study)
        values = (best.user_attrs["values"] if best else {}) | trial.params
        trial.set_user_attr("values", values)
        recipe, scores = self.recipe(values), []
        for run, data in enumerate(self.splits):
            scores.append(self._score(recipe, data, run))
            trial.report(float(np.mean(scores)), run)
            if len(scores) < len(self.splits) and trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                return
        study.tell(trial, float(np.mean(scores)))
        log.info(f"Trial {number}: validation {np.mean(scores):.2%} (best {study.best_value:.2%})")

    def best_recipe(self, study: "optuna.Study", out: str | os.PathLike[str] | None) -> Recipe:
        recipe = self.recipe(study.best_trial.user_attrs["values"])
        if out:
            Path(out).write_text(recipe.to_toml(), "utf-8")
        return recipe

    def recipe(self, drawn: dict[str, Any]) -> Recipe:
        values = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in drawn.items()}
        options = {name: value for name, value in values.items() if name in self.options}
        training = {name: value for name, value in values.items() if name not in self.options}
        start = self.start
        return replace(start, options=start.options | options, training=start.training | training)

    def _score(self, recipe: Recipe, data: Data, run: int) -> float:
        try:
            history = run_once(recipe, data, run, on_epoch=self._watch)[2]
        except Diverged:
            return 0.0
        if history.interrupted:
            raise KeyboardInterrupt
        return history.val_score[history.best]

    def _watch(self, _: object) -> None:
        if time.monotonic() > self.deadline:
            raise _OutOfTime


def _ended(study: "optuna.Study") -> list[Any]:
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]


def _best(study: "optuna.Study") -> Any:
    return study.best_trial if any(t.state.name == "COMPLETE" for t in _ended(study)) else None

"""The lists of plain sentences on a card."""

from collections.abc import Iterator
from typing import Any

from zoo.checkpoint.card import scores
from zoo.checkpoint.card.methods import CRITICAL_LOOK, Method
from zoo.checkpoint.card.subject import Subject
from zoo.data.datasets import DATASETS

MAX_CLASSES_SHOWN = 40
FEW_TEST_ROWS = 100


def inputs(subject: Subject) -> Iterator[str]:
    config, encoding = subject.config, subject.encoding
    graphs = "A batch of graphs" if config.task == "graph" else "A graph"
    edges = "directed as given" if config.directed else "taken as undirected"
    yield f"{graphs}, whose edges are {edges}."
    if encoding is not None:
        yield from encoding.describe()
    elif config.in_feats is not None:
        yield f"{config.in_feats:,} features per node, used as they are."


def classes(subject: Subject) -> str:
    names = subject.config.classes or range(subject.config.num_classes or 0)
    shown = ", ".join(repr(name) for name in names[:MAX_CLASSES_SHOWN])
    rest = len(names) - MAX_CLASSES_SHOWN
    return shown + (f" and {rest:,} more" if rest > 0 else "")


def protocol(subject: Subject) -> str:
    """How the runs differ."""
    dataset = subject.dataset
    if dataset is None or dataset.splits == 1 or subject.recipe.get("dataset") is None:
        return "The runs differ in their seed."
    return f"Each run has its own seed and {'fold' if dataset.task == 'graph' else 'split'}."


def departures(subject: Subject, method: Method) -> Iterator[str]:
    settings = subject.training | subject.config.options
    for name, rule in method.rules.items():
        if name in settings and settings[name] not in rule.published:
            value = settings[name]
            yield rule.departure.format(f"{value:.4g}" if isinstance(value, float) else value)
    yield from method.remarks(subject.config)


def limits(subject: Subject) -> Iterator[str]:
    config, dataset = subject.config, subject.dataset
    if dataset is not None and dataset.caveat:
        yield f"{dataset.title}: {dataset.caveat}"
        if subject.dataset_name in ("chameleon", "squirrel") and config.architecture == "pcnet":
            yield f"For a score without the duplicates, see pcnet-{subject.dataset_name}-filtered."
    if config.results is not None:
        runs = len(config.results.runs)
        if dataset is not None and runs < dataset.splits:
            parts = "folds" if dataset.task == "graph" else "splits"
            yield f"It was run on only {runs} of the {dataset.splits} {parts}."
        if config.data is not None and config.data.test < FEW_TEST_ROWS:
            yield (
                f"The score of these weights rests on only {config.data.test} test "
                f"{config.task}s, so it is uncertain."
            )
        if rivals := scores.not_beaten(config.results):
            yield f"On this data it does not beat: {'; '.join(rivals)}."
    if config.data is not None:
        if config.task == "node":
            yield (
                "It was trained and tested on one graph, and saw the test nodes' features and "
                "edges, though not their labels. The score says little about another graph."
            )
        yield "The weights fit these features and classes only. For others, use zoo.finetune."
        yield "Its probabilities are not calibrated."


def pretraining(plan: dict[str, Any]) -> Iterator[str]:
    """What a recipe's `[pretraining]` table showed to the universal model."""
    yield (
        f"{plan.get('graphs', 'Some')} generated graphs: agreeing, differing and unrelated "
        "neighbours; skewed degrees and classes; duplicate nodes; words, embeddings, tables or no "
        "features; noisy labels, non-linear rules and bands of prominence."
    )
    if plan.get("large_graphs"):
        yield f"{plan['large_graphs']} more of the same kinds, and up to four times as large."
    real = plan.get("real")
    for name, count in real.items() if isinstance(real, dict) else ():
        if name in DATASETS:
            dataset = DATASETS[name]
            yield f"{count} unions of graphs from {dataset.title}. Credit: {dataset.credit}."
        else:
            yield f"{count} nearest-neighbour graphs of scikit-learn's {name} data."


def citations(subject: Subject, method: Method) -> str:
    platonov = subject.dataset is not None and "Platonov" in subject.dataset.credit
    return "\n\n".join([*method.citations, *[CRITICAL_LOOK] * platonov])

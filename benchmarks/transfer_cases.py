"""The graphs and the label budgets of the transfer benchmark."""

import numpy as np
import torch

import zoo
from zoo.data.datasets import DATASETS
from zoo.data.splits import cut, seeded_keys
from zoo.training.metrics import roc_auc

# With the number of splits: most where a test set is smallest, and fewest where a run is dearest.
GRAPHS = {
    "cora": 3,
    "citeseer": 3,
    "amazon-photo": 2,
    "amazon-computers": 1,
    "texas": 10,
    "cornell": 10,
    "wisconsin": 10,
    "actor": 5,
    "chameleon": 5,
    "squirrel": 3,
    "chameleon-filtered": 5,
    "squirrel-filtered": 5,
    "minesweeper": 5,
    "tolokers": 5,
    "cora, no features": 3,
    "chameleon, no features": 5,
}
REGIMES = ("5 a class", "20 a class", "half")


def metric_of(graph: str) -> str:
    return DATASETS[graph.partition(",")[0]].metric


def case(graph: str, regime: str, split: int) -> zoo.Data:
    """The dataset's own split, with its training rows thinned to the budget.

    Where that split trains on too few rows for "half", a random 50/25/25 one stands in.
    """
    name, _, bare = graph.partition(",")
    data = zoo.load_dataset(name, split % DATASETS[name].splits)
    if bare:
        data = data.replace(features=None)
    targets, train = data.targets.numpy(), data.train.numpy()
    keys = seeded_keys(len(targets), split)
    if regime != "half":
        train = train[np.argsort(keys[train])]
        quota = int(regime.split()[0])
        train = np.concatenate([train[targets[train] == c][:quota] for c in set(targets[train])])
        return data.replace(train=train, val=data.val, test=data.test)
    if len(train) > 0.4 * len(targets):
        return data
    labelled = np.flatnonzero(targets >= 0)
    rest, train = cut(labelled, targets, keys[labelled], 0.5)
    val, test = cut(rest, targets, keys[rest], 0.5)
    return data.replace(train=train, val=val, test=test)


def score(probabilities: torch.Tensor, data: zoo.Data, graph: str) -> float:
    """On the test rows."""
    p, truth = probabilities[data.test].numpy(), data.targets[data.test].numpy()
    if metric_of(graph) == "roc_auc":
        return float(roc_auc(truth == 1, p[:, 1]))
    return float((p.argmax(1) == truth).mean())

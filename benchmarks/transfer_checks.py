"""The universal model's embeddings, its indifference to order, and its cost."""

import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.sparse as sp

import zoo
from benchmarks import graphs
from benchmarks.transfer_cases import case

UNIVERSAL = "bundled:pcnet-universal"


def embeddings(graph: str) -> dict:
    """scikit-learn's logistic regression, with its defaults, on the dataset's own split."""
    from sklearn.linear_model import LogisticRegression

    data = zoo.load_dataset(graph)
    rows = zoo.load(UNIVERSAL).embed(data.replace(labels=None, train=None)).to_numpy()
    probe = LogisticRegression(max_iter=1000).fit(rows[data.train], data.targets[data.train])
    return {"accuracy": float(probe.score(rows[data.test], data.targets[data.test]))}


def invariance(graph: str) -> dict:
    """The share of predictions that change when nodes, columns and class names all do."""
    data, random = case(graph, "20 a class", 0), np.random.default_rng(0)
    count = len(data.ids)
    order, names = random.permutation(count), random.permutation(len(data.classes))
    place = order.argsort()
    ends = tuple(place[side.numpy()] for side in data.graph.edges())
    features = data.features
    if features is not None:
        features = features[order][:, random.permutation(features.shape[1])]
    targets = data.targets.numpy()[order]
    shuffled = zoo.Data(
        sp.coo_matrix((np.ones(len(ends[0]), bool), ends), (count, count)),
        features,
        np.where(targets < 0, -1, names[targets]),
        directed=data.directed,
        **{part: place[getattr(data, part)] for part in ("train", "val", "test")},
    )
    model = zoo.load(UNIVERSAL)
    before, after = (model.probabilities(d).argmax(1).numpy() for d in (data, shuffled))
    return {"changed": float((names[before] != after[place]).mean())}


def cost(graph: str) -> dict:
    """`predict` in a new process, on an idle machine. The memory is its peak, input and all."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_cost, graph).result()


def _cost(graph: str) -> dict:
    model, seconds = zoo.load(UNIVERSAL), []
    while sum(seconds) < 2:
        data = graphs.load(graph)  # a new graph object, so that nothing is remembered
        start = time.perf_counter()
        model.predict(data)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": statistics.median(seconds), "gigabytes": peak}


PARTS = {
    "embeddings": (embeddings, ["cora", "citeseer"]),
    "invariance": (
        invariance,
        ["cora", "citeseer", "texas", "actor", "chameleon", "minesweeper", "cora, no features"],
    ),
    "cost": (cost, ["cora", "random-100k", "random-1m"]),
}

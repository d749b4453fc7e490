"""Episodes: a problem, some of its labels as context, and the rest to predict."""

from collections.abc import Iterator
from dataclasses import dataclass

import dgl
import numpy as np
import scipy.sparse as sp
import torch
from numpy.random import Generator
from torch import Tensor

from zoo.architectures.universal.context import Context
from zoo.architectures.universal.evidence import Evidence, gather
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.views import Views
from zoo.nn.adjacency import Adjacency
from zoo.nn.linear import Features
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse
from zoo.training.universal.generator import Problem

_MAX_LABELS = 700  # the experts' cost grows with its cube


@dataclass(frozen=True)
class Episode:
    evidence: Evidence
    query: Tensor
    answers: Tensor


@torch.no_grad()
def episodes(problem: Problem, rng: Generator, count: int, amounts: bool) -> Iterator[Episode]:
    numbers = np.unique(problem.labels, return_inverse=True)[1]
    labels = torch.from_numpy(numbers).long()
    graph = dgl.graph(tuple(torch.from_numpy(problem.arcs).long().T), num_nodes=len(labels))
    adjacency = Adjacency.of(graph, None, "directed" if problem.directed else "undirected")
    views = Views(Hops.of(adjacency, problem.directed), _features(problem.features), amounts)
    made = list(views)
    for _ in range(count):
        known = torch.from_numpy(_choose_context(numbers, rng))
        context = Context(labels.masked_fill(~known, -1), int(labels.max()) + 1, views.ranking)
        yield Episode(gather(views, context, made), (~known).nonzero()[:, 0], labels[~known])


def _features(matrix: np.ndarray | None) -> Features | None:
    if matrix is None or np.count_nonzero(matrix) > matrix.size / 10:
        return None if matrix is None else torch.from_numpy(matrix)
    rows = sp.csr_matrix(matrix)
    return Sparse(Pattern.of(rows), torch.from_numpy(rows.data))


def _choose_context(labels: np.ndarray, rng: Generator) -> np.ndarray:
    """A mask: either as many nodes from each class, or a share of all nodes."""
    counts = np.bincount(labels)
    if rng.random() < 0.6:
        quota = np.minimum(
            rng.choice([1, 2, 3, 5, 5, 5, 5, 8, 10, 15, 20, 20, 20, 30]), (counts + 1) // 2
        )
    else:
        share = rng.uniform(0.3, 0.7) if rng.random() < 0.5 else rng.uniform(0.15, 0.55) ** 2
        quota = np.maximum(rng.binomial(counts - 1, min(share, _MAX_LABELS / len(labels))), 1)
    known = np.zeros(len(labels), bool)
    for label, size in enumerate(quota):
        known[rng.choice(np.flatnonzero(labels == label), size, replace=False)] = True
    return known

"""Random node classification problems, as varied as the graphs that users bring.

Every node has a class, a community inside that class and a hidden position near both. Edges and
features are drawn from those by a random blend of mechanisms, and some problems then replace the
class by a non-linear rule over features, neighbours and degree, or by a band of prominence.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from numpy.random import Generator


@dataclass(frozen=True)
class Problem:
    arcs: np.ndarray  # (E, 2)
    features: np.ndarray | None
    labels: np.ndarray
    directed: bool


@dataclass(frozen=True)
class _Hidden:
    label: np.ndarray
    community: np.ndarray
    position: np.ndarray


def generate(rng: Generator, max_nodes: int, min_nodes: int = 160) -> Problem:
    n = int(_log_uniform(rng, min(min_nodes, max_nodes), max_nodes))
    kind = rng.choice(
        ["words", "embedding", "table", "clues", "none"], p=[0.5, 0.1, 0.19, 0.07, 0.14]
    )
    # A table mostly serves a question of yes or no.
    odds = np.r_[18 if kind in ("table", "clues") else 3, 3, 2, 3, 2, 2, 1, 1, 1]
    classes = int(rng.choice([2, 3, 4, 5, 6, 7, 8, 10, 16], p=odds / odds.sum()))
    hidden = _hide(rng, n, min(classes, max(2, n // 30)))
    arcs, origin = _link(rng, hidden, blind=kind == "clues" and rng.random() < 0.7), np.arange(n)
    if rng.random() < 0.15:
        arcs, origin = _twins(rng, arcs, n)
        hidden = _Hidden(hidden.label[origin], hidden.community[origin], hidden.position[origin])
    arcs = arcs[:, :: rng.choice([1, -1])].copy()
    directed = bool(rng.random() < 0.3)
    mean = _mean_over(arcs if directed else np.r_[arcs, arcs[:, ::-1]], n)

    features = None
    if kind == "words":
        features = _words(rng, hidden, mean)
    elif kind != "none":
        features = _measurements(rng, hidden, mean, kind)

    labels = hidden.label
    if rng.random() < {"table": 0.55, "clues": 0}.get(kind, 0.2):
        labels = _rule(rng, hidden, features if kind == "table" else None, mean)
    wrong = rng.random(n) < rng.choice(
        [0, 0.04, 0.1, 0.25, 0.55, 0.8], p=np.r_[4, 5, 4, 3, 2, 2] / 20
    )
    labels = np.where(wrong, rng.permutation(labels), labels)[origin]
    ranker = rng.spawn(1)[0]
    if kind in ("words", "none") and ranker.random() < 0.25:
        labels = _ranks(ranker, hidden, arcs, features)
    return Problem(arcs, features, labels, directed)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw(rng: Generator, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each entry of `rows`, a column drawn in proportion to that row of `weights`."""
    count, width = weights.shape
    cumulative = np.cumsum(weights + 1e-30, 1, dtype=np.float64)
    ladder = (cumulative / cumulative[:, -1:] + np.arange(count)[:, None]).ravel()
    return np.searchsorted(ladder, rows + rng.random(len(rows))) % width


def _mean_over(arcs: np.ndarray, n: int) -> sp.csr_matrix:
    matrix = sp.csr_matrix((np.ones(len(arcs)), (arcs[:, 0], arcs[:, 1])), (n, n))
    return sp.diags(1 / np.maximum(matrix @ np.ones(n), 1)) @ matrix


def _standard(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / (x.std(0) + 1e-9)


def _hide(rng: Generator, n: int, classes: int) -> _Hidden:
    share = rng.dirichlet(np.full(classes, _log_uniform(rng, 0.8, 12))) + 0.1 / classes
    label = rng.choice(classes, n, p=share / share.sum())
    label[:classes] = np.arange(classes)
    # Larger classes hold more communities.
    size = _log_uniform(rng, 8, n / 3)
    counts = np.ceil(share * n / size).astype(int)
    community = (counts.cumsum() - counts)[label] + (rng.random(n) ** 1.5 * counts[label]).astype(
        int
    )
    dims = rng.integers(4, 20)
    # Communities also share subjects, which make clusters that cut across the classes.
    subject = rng.integers(rng.integers(2, 12), size=counts.sum())[community]
    position = (
        rng.normal(size=(classes, dims))[label] * rng.uniform(0.15, 1.5)
        + rng.normal(size=(12, dims))[subject] * max(0, rng.uniform(-0.6, 1.2))
        + rng.normal(size=(counts.sum(), dims))[community] * rng.uniform(0.2, 1)
        + rng.normal(size=(n, dims)) * rng.uniform(0.3, 0.9)
    )
    return _Hidden(label, community, position)


def _link(rng: Generator, hidden: _Hidden, blind: bool) -> np.ndarray:
    """`blind` edges mostly ignore the classes."""
    label, community, n = hidden.label, hidden.community, len(hidden.label)
    classes = label.max() + 1
    activity = np.exp(rng.normal(size=n) * rng.uniform(0, 1.3))
    activity *= np.exp(rng.normal(size=classes) * rng.choice([0.1, 0.3, 0.8]))[label]
    appeal = activity if rng.random() < 0.6 else np.exp(rng.normal(size=n) * rng.uniform(0, 2))
    per_node = _log_uniform(rng, 1, 4) if rng.random() < 0.5 else _log_uniform(rng, 3, 30)
    source = rng.choice(n, int(per_node * n), p=activity / activity.sum())
    if rng.random() < 0.7:
        source[:n] = np.arange(n)

    def near(nodes: np.ndarray, position: np.ndarray) -> np.ndarray:
        position = position.astype(np.float32)
        distance = np.square(position).sum(1) - 2 * position @ position.T
        np.fill_diagonal(distance, np.inf)
        reach = min(n - 2, int(per_node * _log_uniform(rng, 2, 15)) + 2)
        nearest = torch.from_numpy(distance).topk(reach, largest=False).indices.numpy()
        weights = appeal[nearest] / np.arange(1, reach + 1) ** rng.uniform(0, 1)
        return nearest[nodes, _draw(rng, weights, nodes)]

    def alike(nodes: np.ndarray) -> np.ndarray:
        return near(nodes, hidden.position)

    def unrelated(nodes: np.ndarray) -> np.ndarray:
        return near(nodes, rng.normal(size=(n, rng.integers(1, 5))))

    def blocks(nodes: np.ndarray) -> np.ndarray:
        affinity = np.exp(rng.normal(size=(classes, classes)) * rng.uniform(0.3, 2))
        affinity[np.diag_indices(classes)] *= rng.choice([0.05, 0.3, 1, 10])
        return _draw(rng, affinity[:, label] * appeal, label[nodes])

    def hubs(nodes: np.ndarray) -> np.ndarray:
        """A community points at its own few targets, of whatever class."""
        group = community * 8 + rng.integers(rng.integers(1, 9), size=n)
        width = int(per_node * rng.uniform(1, 3)) + 1
        targets = rng.choice(n, (group.max() + 1, width), p=appeal / appeal.sum())
        return targets[group[nodes], rng.integers(width, size=len(nodes))]

    def anywhere(nodes: np.ndarray) -> np.ndarray:
        return rng.choice(n, len(nodes), p=appeal / appeal.sum())

    mechanisms = [alike, blocks, hubs, unrelated, anywhere]
    blend = np.array([0.2, 0.15, 0.1, 0.2, 0.4])
    leads = [0, 0, 0, 0.8, 0.2] if blind else [0.54, 0.1, 0.13, 0.1, 0.13]
    blend[rng.choice(5, p=leads)] += _log_uniform(rng, 3, 25)
    chosen = rng.choice(5, len(source), p=rng.dirichlet(blend))
    target = source.copy()
    for index in np.unique(chosen):
        target[chosen == index] = mechanisms[index](source[chosen == index])
    arcs = np.unique(source[source != target] * n + target[source != target])
    return np.stack(np.divmod(arcs, n), 1)


def _twins(rng: Generator, arcs: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Some nodes copy another's arcs, as pages from one template do. Also whom each one copies."""
    origin, first = np.arange(n), int(n * rng.uniform(0.3, 0.8))
    fame = np.exp(rng.normal(size=first) * rng.uniform(0.5, 1.8))
    origin[first:] = rng.choice(first, n - first, p=fame / fame.sum())
    links = sp.csr_matrix((np.ones(len(arcs)), (arcs[:, 0], origin[arcs[:, 1]])), (n, n))
    return np.stack(links[origin].nonzero(), 1), origin


def _field(rng: Generator, mean: sp.csr_matrix, width: int) -> np.ndarray:
    """Values that vary smoothly along the edges, whatever the classes do."""
    x = rng.normal(size=(mean.shape[0], width))
    for _ in range(rng.integers(2, 9)):
        x = 0.3 * x + 0.7 * (mean @ x)
    return _standard(x)


def _words(rng: Generator, hidden: _Hidden, mean: sp.csr_matrix) -> np.ndarray:
    """Bags of words from the topics of all, of a class, a community, a style and themes."""
    n, vocabulary = len(hidden.label), int(_log_uniform(rng, 150, 1200))
    frequency = 1 / (np.arange(vocabulary) + rng.uniform(5, 60)) ** rng.uniform(0.5, 1)
    themes = int(rng.integers(10, 80))
    drive = _standard(hidden.position @ rng.normal(size=(hidden.position.shape[1], themes)))
    drive = _standard(drive + _field(rng, mean, themes) * rng.uniform(0, 1.5))
    groups = [
        np.zeros(n, int),
        hidden.label,
        hidden.community,
        rng.integers(2 + themes // 4, size=n),
    ]
    starts = np.cumsum([0] + [group.max() + 1 for group in groups])
    tilt = rng.normal(size=(starts[-1] + themes, vocabulary)) * rng.uniform(1.6, 2.8)
    tilt[0] = 0

    # Texts are often longer in some classes than in others, and at better linked nodes.
    wordy = rng.normal(size=n)
    if rng.random() < 0.45:
        by_class = _standard(rng.normal(size=hidden.label.max() + 1))
        wordy += by_class[hidden.label] * rng.uniform(0.2, 1.2)
    wordy += _standard(np.log1p(mean.getnnz(0))) * max(0, rng.uniform(-0.7, 0.7))
    length = _log_uniform(rng, 5, 150) * np.exp(_standard(wordy) * rng.uniform(0.1, 0.9))
    node = np.repeat(np.arange(n), rng.poisson(length))
    ranges = [(0.4, 1.5), (0.03, 0.8), (0.03, 0.6), (0.03, 0.8), (0.3, 2.5)]
    blend = np.array([_log_uniform(rng, *bounds) for bounds in ranges])
    origin = _draw(rng, rng.dirichlet(blend * _log_uniform(rng, 2, 10), n), node)
    theme = starts[-1] + _draw(rng, np.exp(drive * rng.uniform(1.5, 3.5)), node)
    topic = np.where(origin == 4, theme, (np.stack(groups, 1) + starts[:-1])[node, origin % 4])
    counts = np.zeros((n, vocabulary), np.float32)
    np.add.at(counts, (node, _draw(rng, frequency * np.exp(tilt), topic)), 1)
    return np.minimum(counts, 1) if rng.random() < 0.7 else counts


def _measurements(rng: Generator, hidden: _Hidden, mean: sp.csr_matrix, kind: str) -> np.ndarray:
    """A dense embedding, or a narrow table with skewed, binary and useless columns.

    A table of "clues" tells of the neighbours' classes, and little of the node's own.
    """
    wide = kind == "embedding"
    n, width = len(hidden.label), int(_log_uniform(rng, *((48, 300) if wide else (2, 40))))
    own = np.eye(hidden.label.max() + 1)[hidden.label]
    nuisance = rng.normal(size=(n, rng.integers(2, 30)))
    causes = [hidden.position, own, _field(rng, mean, 12), nuisance, mean @ own]
    strength = rng.uniform([0.2, 0, 0, 0.2, 0], [1.5, 0.8, 1, 1, 0.2])
    if kind == "clues":
        strength = strength[::-1] * [0.3, 0.1, 0.1, 0.7, 1.5]
    x = sum(
        scale * _standard(cause) @ rng.normal(size=(cause.shape[1], width)) / cause.shape[1] ** 0.5
        for scale, cause in zip(strength, causes, strict=True)
    )
    if rng.random() < 0.5:
        x = _standard(np.maximum(x, 0) @ rng.normal(size=(width, width)))
    x = x + rng.normal(size=(n, width)) * _log_uniform(rng, *((0.4, 3) if wide else (0.1, 1.5)))
    if not wide:
        x, form = _standard(x), rng.integers(6, size=width)
        x = np.select(
            [form == 0, form == 1, form == 2],
            [np.exp(x * 1.5), x > rng.normal(size=width), rng.normal(size=x.shape)],
            x,
        )
    return x.astype(np.float32)


def _ranks(
    rng: Generator, hidden: _Hidden, arcs: np.ndarray, words: np.ndarray | None
) -> np.ndarray:
    """Bands of a quantity such as sales or visits, which shows in degrees and in text lengths."""
    n, classes = len(hidden.label), int(rng.integers(2, 7))
    mean = _mean_over(np.r_[arcs, arcs[:, ::-1]], n)
    degrees = _standard(np.log1p([np.bincount(ends, minlength=n) for ends in arcs.T]).T)
    causes = [
        degrees @ rng.uniform(0, 1, 2),
        mean @ degrees @ rng.normal(size=2),
        rng.normal(size=hidden.community.max() + 1)[hidden.community],
        hidden.position @ rng.normal(size=hidden.position.shape[1]),
    ]
    odds = [1, 0.6, 0.7, 0.4]
    if words is not None:
        length = np.log1p(np.count_nonzero(words, axis=1))
        causes, odds = [*causes, length, mean @ length], [*odds, 2, 0.3]
    score = _standard(_standard(np.stack(causes, 1)) @ rng.dirichlet(odds) ** 0.5)
    score += rng.normal(size=n) * _log_uniform(rng, 0.4, 1.8)
    shares = rng.dirichlet(np.full(classes, _log_uniform(rng, 3, 60)))
    return np.digitize(score, np.quantile(score, shares.cumsum()[:-1].clip(0.03, 0.97)))


def _rule(
    rng: Generator, hidden: _Hidden, table: np.ndarray | None, mean: sp.csr_matrix
) -> np.ndarray:
    """Classes cut from a random function of a node, its neighbours and its degree."""
    x = _standard(hidden.position if table is None else np.arcsinh(table))
    degree = np.log1p(np.c_[mean.getnnz(1), mean.getnnz(0)])
    parts = [x, mean @ x, mean @ (mean @ x), np.c_[degree, mean @ degree]]
    drive = sum(
        weight**0.5 * _standard(part @ rng.normal(size=(part.shape[1], 6)))
        for weight, part in zip(rng.dirichlet([1, 0.7, 0.3, 0.6]), parts, strict=True)
    )
    classes = hidden.label.max() + 1
    bend = np.abs if rng.random() < 0.3 else np.tanh
    score = _standard(bend(drive + rng.normal(size=6)) @ rng.normal(size=(6, classes)))
    score += rng.normal(size=score.shape) * rng.uniform(0, 0.8)
    if rng.random() < 0.5:
        return score.argmax(1)
    return np.sort(hidden.label)[score[:, 0].argsort().argsort()]

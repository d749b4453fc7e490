"""Which part each node of a graph belongs to, and which nodes lie around a part."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np
import torch

from zoo.errors import ZooError
from zoo.nn.checks import check_count
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse

MAX_PARTS = 4096
MIN_PART_NODES = 8
HALO_HOPS = 16
SIGNALS, SMOOTHING_STEPS = 16, 24
SAMPLE = 200_000

# Training, scoring and embedding one graph cut it once.
_LAST: WeakKeyDictionary[Pattern, list[np.ndarray]] = WeakKeyDictionary()


def most_parts(nodes: int) -> int:
    return min(MAX_PARTS, max(1, nodes // MIN_PART_NODES))


def check_parts(parts: int, nodes: int) -> None:
    check_count("parts", parts, 1, MAX_PARTS)
    if parts > most_parts(nodes):
        raise ZooError(
            f"{parts:,} parts are too many for {nodes:,} nodes; use at most {most_parts(nodes):,}."
        )


def cut(matrix: Sparse, parts: int) -> list[np.ndarray]:
    """The ascending nodes of each of `parts` parts of equal size, with few arcs between them.

    DGL's METIS cuts fewer arcs, but its answer changes from call to call, so that a run could be
    neither repeated nor resumed. This takes the best of three orders of the nodes: as given,
    breadth-first, which suits meshes, and by smoothed noise, which finds communities.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    nodes = matrix.shape[0]
    check_parts(parts, nodes)
    if len(_LAST.get(matrix.pattern, ())) == parts:
        return _LAST[matrix.pattern]
    ends = np.arange(parts + 1) * nodes // parts
    orders = [np.arange(nodes)]
    if parts > 1 and len(matrix.pattern.indices):
        links = matrix.pattern.to_scipy(np.ones(len(matrix.pattern.indices), bool))
        orders.append(reverse_cuthill_mckee(links, matrix.symmetric))
        del links
        orders.append(np.concatenate(list(_bisect(_smoothed(matrix), orders[0], ends))))
    best = min(orders, key=lambda order: _crossing(matrix, order, ends))
    _LAST[matrix.pattern] = [np.sort(own).astype(np.int64) for own in np.split(best, ends[1:-1])]
    return _LAST[matrix.pattern]


def _ways(matrix: Sparse) -> list[Sparse]:
    return [matrix] if matrix.symmetric else [matrix, matrix.T]  # type: ignore[list-item]


def _smoothed(matrix: Sparse) -> np.ndarray:
    """Noise, averaged over neighbours until the nodes of a community point the same way."""
    ways = [Sparse(way.pattern) for way in _ways(matrix)]
    degree = sum(way.row_sums() for way in ways) + torch.ones(1)
    shape = (matrix.shape[0], SIGNALS)
    x = torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
    for _ in range(SMOOTHING_STEPS):
        for message in [way.product(x) for way in ways]:
            x += message
        x /= degree
        x -= (degree.T @ x) / degree.sum()  # or the constant part would drown the rest
    return torch.nn.functional.normalize(x, dim=1, eps=1e-30, out=x).numpy()


def _bisect(points: np.ndarray, nodes: np.ndarray, ends: np.ndarray) -> Iterator[np.ndarray]:
    """`nodes` in groups that end at `ends`, halved again and again across their widest spread."""
    if len(ends) == 2:
        yield nodes
        return
    sample = points[nodes[:: 1 + len(nodes) // SAMPLE]]
    axis = np.linalg.eigh(np.cov(sample.T))[1][:, -1].astype(np.float32)
    middle = len(ends) // 2
    count = ends[middle] - ends[0]
    order = np.argpartition(points[nodes] @ axis, count)
    yield from _bisect(points, np.sort(nodes[order[:count]]), ends[: middle + 1])
    yield from _bisect(points, np.sort(nodes[order[count:]]), ends[middle:])


def _crossing(matrix: Sparse, order: np.ndarray, ends: np.ndarray) -> int:
    """How many of a sample of the arcs join two parts."""
    owner = np.empty(len(order), np.int16)
    owner[order] = np.repeat(np.arange(len(ends) - 1, dtype=np.int16), np.diff(ends))
    indptr, indices = matrix.pattern.indptr.numpy(), matrix.pattern.indices.numpy()
    arcs = np.arange(0, len(indices), 1 + len(indices) // SAMPLE, dtype=indptr.dtype)
    return int((owner[np.searchsorted(indptr, arcs, "right") - 1] != owner[indices[arcs]]).sum())


def halo(matrix: Sparse, members: np.ndarray) -> np.ndarray:
    """Up to as many nodes again from outside: the nearest, and of those the most often linked."""
    ways = _ways(matrix)
    taken = np.zeros(matrix.shape[0], bool)
    rings, room = [members], len(members)
    while room and len(rings[-1]) and len(rings) <= HALO_HOPS:
        taken[rings[-1]] = True
        ends = np.concatenate([way.take_rows(rings[-1]).pattern.indices.numpy() for way in ways])
        ring, links = np.unique(ends[~taken[ends]], return_counts=True)
        rings.append(ring[np.argsort(-links, kind="stable")[:room]])
        room -= len(rings[-1])
    return np.sort(np.concatenate([members[:0], *rings[1:]]))

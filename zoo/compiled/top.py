"""The best nodes of each graph of a batch, in time that grows with the nodes alone."""

from typing import Any

import numpy as np

from zoo.compiled.jit import helper, loop, unsigned


@loop
def top(score: Any, length: Any, sizes: Any, share: float, most: int, tie: float) -> Any:
    """The nodes to keep, in order, and how many that is in each graph.

    A graph keeps a `share` of its nodes, rounded up, or `most` if that is fewer. It also keeps
    those that trail the last of them by up to `tie` times its `length`, and any whose score is NaN.
    """
    index, counts = np.empty(len(score), np.int64), np.zeros(len(sizes), np.int64)
    shuffled, stop, found = score.copy(), 0, 0
    for graph in range(len(sizes)):
        start, stop, before = stop, stop + sizes[graph], found
        if start == stop:
            continue
        quota = min(int(np.ceil(sizes[graph] * share)), most)
        last, longest = _select(shuffled, start, stop, stop - quota), 0.0
        for node in range(start, stop):
            if score[node] == last:
                longest = max(longest, length[node])
        for node in range(start, stop):
            index[found] = node
            found += not score[node] < last - tie * longest
        counts[graph] = found - before
    return index[:found], counts


@helper
def _select(values: Any, low: int, high: int, place: int) -> float:
    """Quickselect: the value at `place`, if `values[low:high]` were sorted."""
    draw = 1
    while True:
        draw = draw * 48271 % 2147483647
        pivot = values[low + draw % (high - low)]
        split = _to_front(values, low, high, pivot, True)
        if place < split:
            high = split
            continue
        # Ties, which may be most of the values, are set aside once nothing is below them.
        if split == low:
            split = _to_front(values, low, high, pivot, False)
            if place < split:
                return pivot
        low = split


@helper
def _to_front(values: Any, low: int, high: int, pivot: float, strictly: bool) -> int:
    """Moves the values below `pivot`, or not above it, with no branch to guess. Their end."""
    for at in range(low, high):
        value = values[unsigned(at)]
        values[unsigned(at)], values[unsigned(low)] = values[unsigned(low)], value
        low += value < pivot if strictly else not value > pivot
    return low

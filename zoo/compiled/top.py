"""The best nodes of each graph of a batch, in time that grows with the nodes alone."""

from typing import Any

import numpy as np

from zoo.compiled.jit import helper, loop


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
        last, longest = _select(shuffled, start, stop - 1, stop - quota), 0.0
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
    """Hoare's selection: the value at `place`, if `values[low : high + 1]` were sorted."""
    draw = 1
    while low < high:
        draw = draw * 48271 % 2147483647
        pivot, left, right = values[low + draw % (high - low + 1)], low, high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        low, high = (left if right < place else low), (right if place < left else high)
    return values[place]

"""`M x + gain y` for a sparse `M`, and a float32 signal `x` whose rows fit in registers."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import prange

from zoo.compiled.jit import helper, jit, unsigned
from zoo.compiled.registers import plus, plus_scaled, prefetch_row, store, zeros

# From this many rows a signal outgrows the cache, so each is asked for some entries ahead.
_TALL, _AHEAD = 200_000, 40
# A row takes about as long as this many entries.
_ROW_COST = 8


def product(
    matrix: Sequence[Any],
    x: np.ndarray,
    y: np.ndarray,
    gain: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    """Writes into `out`. The result does not depend on `threads`.

    Args:
        matrix: CSR `indptr`, `indices` and `values`. Without values, they are ones.
        y, gain: A row and a number for each row of `out`, or one for all.
    """
    indptr, indices, values = matrix
    loop = _loop(x.shape[1], indices.itemsize, values is None, len(x) >= _TALL, threads > 1)
    loop(indptr, indices, values, x, y, gain, out, threads)


@cache
def _loop(width: int, index_bytes: int, ones: bool, tall: bool, parallel: bool) -> Any:
    def multiply(
        indptr: Any, indices: Any, values: Any, x: Any, y: Any, gain: Any, out: Any, threads: int
    ) -> None:
        for thread in prange(threads):
            first = _share(indptr, np.int64(thread), threads)
            for row in range(first, _share(indptr, np.int64(thread) + 1, threads)):
                at, stop = np.int64(indptr[unsigned(row)]), indptr[unsigned(row + 1)]
                # Four sums, so that no addition waits for the one before it.
                a = b = c = d = zeros(width)
                while at + 4 <= stop:
                    a = _add(a, indices, values, x, at, tall)
                    b = _add(b, indices, values, x, at + 1, tall)
                    c = _add(c, indices, values, x, at + 2, tall)
                    d = _add(d, indices, values, x, at + 3, tall)
                    at += 4
                while at < stop:
                    a = _add(a, indices, values, x, at, tall)
                    at += 1
                total = plus(plus(a, b), plus(c, d))
                factor = gain[unsigned(min(row, len(gain) - 1))]
                store(plus_scaled(total, factor, y, min(row, len(y) - 1)), out, row)

    return jit(multiply, width, index_bytes, ones, tall, parallel=parallel)


@helper
def _add(total: Any, indices: Any, values: Any, x: Any, at: Any, tall: bool) -> Any:
    value = np.float32(1) if values is None else values[unsigned(at)]
    if tall:
        prefetch_row(total, x, indices[unsigned(min(at + _AHEAD, len(indices) - 1))])
    return plus_scaled(total, value, x, indices[unsigned(at)])


@helper
def _share(indptr: Any, thread: Any, threads: int) -> int:
    """The first row of a thread, if all are to have as much work."""
    rows = len(indptr) - 1
    wanted = (indptr[rows] + _ROW_COST * rows) * thread // threads
    low, high = 0, rows
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] + _ROW_COST * middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low

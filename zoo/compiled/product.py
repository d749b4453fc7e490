"""`M x + gain y`, for a float32 signal `x` whose rows fit in registers."""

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
        matrix: CSR `indptr`, `indices` and `values`. Without values, they are ones. Without the
            first two, the matrix is dense.
        y, gain: A row and a number for each row of `out`, or one for all.
    """
    indptr, indices, values = matrix
    form = "dense" if indices is None else indices.itemsize
    loop = _loop(x.shape[1], form, values is None, len(x) >= _TALL, threads > 1)
    loop(indptr, indices, values, x, y, gain, out, threads)


@cache
def _loop(width: int, form: object, ones: bool, tall: bool, parallel: bool) -> Any:
    def multiply(
        indptr: Any, indices: Any, values: Any, x: Any, y: Any, gain: Any, out: Any, threads: int
    ) -> None:
        rows, columns = len(out), len(x)
        for thread in prange(threads):
            first = _share(indptr, rows, columns, np.int64(thread), threads)
            for row in range(first, _share(indptr, rows, columns, np.int64(thread) + 1, threads)):
                start, stop = _start(indptr, row, columns), _start(indptr, row + 1, columns)
                # Four sums, so that no addition waits for the one before it.
                a = b = c = d = zeros(width)
                at = start
                while at + 4 <= stop:
                    a = _add(a, indices, values, x, at, start, tall)
                    b = _add(b, indices, values, x, at + 1, start, tall)
                    c = _add(c, indices, values, x, at + 2, start, tall)
                    d = _add(d, indices, values, x, at + 3, start, tall)
                    at += 4
                while at < stop:
                    a = _add(a, indices, values, x, at, start, tall)
                    at += 1
                total = plus(plus(a, b), plus(c, d))
                factor = gain[unsigned(min(row, len(gain) - 1))]
                store(plus_scaled(total, factor, y, min(row, len(y) - 1)), out, row)

    return jit(multiply, width, form, ones, tall, parallel=parallel)


@helper
def _add(total: Any, indices: Any, values: Any, x: Any, at: int, start: int, tall: bool) -> Any:
    value = np.float32(1) if values is None else values[unsigned(at)]
    if indices is None:
        return plus_scaled(total, value, x, at - start)
    if tall:
        prefetch_row(total, x, indices[unsigned(min(at + _AHEAD, len(indices) - 1))])
    return plus_scaled(total, value, x, indices[unsigned(at)])


@helper
def _start(indptr: Any, row: int, columns: int) -> int:
    return row * columns if indptr is None else indptr[unsigned(row)]


@helper
def _share(indptr: Any, rows: int, columns: int, thread: Any, threads: int) -> int:
    """The first row of a thread, if all are to have as much work."""
    wanted = (_start(indptr, rows, columns) + _ROW_COST * rows) * thread // threads
    low, high = 0, rows
    while low < high:
        middle = (low + high) // 2
        if _start(indptr, middle, columns) + _ROW_COST * middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low

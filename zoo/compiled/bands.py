"""A large symmetric matrix of ones, stored by bands of rows and, within a band, by column.

A product then reads its signal from end to end for each band, whose sums stay in the cache. Row by
row, it would wait for memory at every entry.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import prange

from zoo.compiled.jit import jit, loop, unsigned
from zoo.compiled.registers import plus_scaled, prefetch, store, zeros

ROWS = 1 << 15
_AHEAD = 512  # numbers of the signal


@loop
def bands(indptr: Any, indices: Any) -> Any:
    """Where each band starts, and each entry's row within its band and its column."""
    starts = np.zeros((len(indptr) - 1) // ROWS + 2, np.int64)
    for band in range(1, len(starts)):
        starts[band] = indptr[min(band * ROWS, len(indptr) - 1)]
    rows, columns = np.empty(len(indices), np.uint16), np.empty_like(indices)
    filled = starts.copy()
    for column in range(len(indptr) - 1):
        for row in indices[indptr[column] : indptr[column + 1]]:
            band, within = unsigned(row) // unsigned(ROWS), unsigned(row) % unsigned(ROWS)
            rows[unsigned(filled[band])], columns[unsigned(filled[band])] = within, column
            filled[band] += 1
    return starts, rows, columns


def product(
    matrix: Sequence[Any], x: Any, y: Any, gain: np.ndarray, out: np.ndarray, threads: int
) -> None:
    """As `zoo.compiled.product`, with `diag(scale) (M + loops I) diag(scale)` as the matrix.

    `matrix` holds the result of `bands`, then `scale` and `loops`.
    """
    _loop(x.shape[1], threads > 1)(*matrix, x, y, gain, out)


@cache
def _loop(width: int, parallel: bool) -> Any:
    def multiply(
        starts: Any,
        rows: Any,
        columns: Any,
        scale: Any,
        loops: Any,
        x: Any,
        y: Any,
        gain: Any,
        out: Any,
    ) -> None:
        for band in prange(len(starts) - 1):
            first, zero, one = np.int64(band) * ROWS, zeros(width), np.float32(1)
            last = first + min(ROWS, len(out) - int(first))
            for row in range(first, last):
                store(plus_scaled(zero, loops * scale[row], x, row), out, row)
            for entry in range(unsigned(starts[band]), unsigned(starts[np.int64(band) + 1])):
                row, column = first + rows[entry], columns[entry]
                prefetch(x, column * width + _AHEAD)
                total = plus_scaled(zero, one, out, row)
                store(plus_scaled(total, scale[unsigned(column)], x, column), out, row)
            for row in range(first, last):
                total, factor = (
                    plus_scaled(zero, scale[row], out, row),
                    gain[min(row, len(gain) - 1)],
                )
                store(plus_scaled(total, factor, y, min(row, len(y) - 1)), out, row)

    return jit(multiply, width, parallel=parallel)

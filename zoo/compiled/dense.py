"""`M x + gain y` for a dense `M`, and a float32 signal `x` whose rows fit in registers."""

from functools import cache
from typing import Any

import numpy as np
from numba import prange

from zoo.compiled.jit import jit, unsigned
from zoo.compiled.registers import plus_scaled, store, zeros


def product(
    matrix: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    gain: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    """Writes into `out`. `matrix` is stored by rows or by columns, and `y` is one row."""
    _loop(x.shape[1], matrix.flags.c_contiguous, threads > 1)(matrix, x, y, gain, out)


@cache
def _loop(width: int, by_rows: bool, parallel: bool) -> Any:
    def multiply(matrix: Any, x: Any, y: Any, gain: Any, out: Any) -> None:
        last = len(out) - 1
        # Four rows at a time, which share each read of `x`.
        for block in prange(last // 4 + 1):
            i = 4 * np.int64(block)
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = plus_scaled(zeros(width), gain[0], y, 0)
            for at in range(len(x)):
                a = plus_scaled(a, matrix[unsigned(i), unsigned(at)], x, at)
                b = plus_scaled(b, matrix[unsigned(j), unsigned(at)], x, at)
                c = plus_scaled(c, matrix[unsigned(k), unsigned(at)], x, at)
                d = plus_scaled(d, matrix[unsigned(m), unsigned(at)], x, at)
            store(a, out, i)
            store(b, out, j)
            store(c, out, k)
            store(d, out, m)

    return jit(multiply, width, by_rows, parallel=parallel)

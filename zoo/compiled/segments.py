"""The readout of runs of rows, and its gradient: one `level` of (runs, levels, 3, width)."""

from typing import Any

import numpy as np

from zoo.compiled.jit import loop


@loop
def reduce(x: Any, offsets: Any, out: Any, level: int) -> Any:
    """Fills in the zeros of `out`, and returns the row of each maximum."""
    width = x.shape[1]
    where = np.zeros((len(out), width), np.int32)
    for run in range(len(out)):
        total, peak, best = out[run, level, 0], out[run, level, 1], where[run]
        for row in range(offsets[run], offsets[run + 1]):
            first = row == offsets[run]
            for k in range(width):
                value = x[row, k]
                higher = first | (value > peak[k])
                total[k] += value
                best[k] = row if higher else best[k]
                peak[k] = value if higher else peak[k]
        share = 1 / max(offsets[run + 1] - offsets[run], 1)
        for k in range(width):
            out[run, level, 2, k] = total[k] * np.sqrt(share)
            total[k] *= share
    return where


@loop
def spread(grad: Any, level: int, where: Any, offsets: Any, out: Any) -> None:
    """Writes the gradient of `x` into `out`."""
    shared = np.empty(out.shape[1], out.dtype)
    for run in range(len(grad)):
        if offsets[run] == offsets[run + 1]:
            continue
        share, parts = 1 / (offsets[run + 1] - offsets[run]), grad[run, level]
        for k in range(len(shared)):
            shared[k] = parts[0, k] * share + parts[2, k] * np.sqrt(share)
        for row in range(offsets[run], offsets[run + 1]):
            for k in range(len(shared)):
                out[row, k] = shared[k]
        for k in range(len(shared)):
            out[where[run, k], k] += parts[1, k]

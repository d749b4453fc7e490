"""`Operator.normalized` with no calls or copies in between, for batches and huge graphs."""

from typing import Any

import numpy as np

from zoo.compiled.jit import loop, unsigned


@loop
def normalize(indptr: Any, indices: Any, values: Any, eta: float, self_loops: float) -> Any:
    """The CSR arrays of `D^-η (M + sI) D^-η` for a symmetric `M`, and the largest degree.

    A single value stands for all.
    """
    size, largest, last = len(indptr) - 1, 0.0, unsigned(len(values) - 1)
    scale = np.empty(size, values.dtype)
    for row in range(size):
        degree = self_loops
        for entry in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            degree += values[min(entry, last)]
        largest = max(largest, degree)
        scale[row] = 1 if degree == 0 else 1 / np.sqrt(degree) if eta == 0.5 else degree**-eta

    ends, count = np.zeros_like(indptr), 0
    columns = np.empty(len(indices) + size, indices.dtype)
    scaled = np.empty(len(columns), values.dtype)
    for row in range(size):
        own = self_loops
        for entry in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            column, value = indices[entry], values[min(entry, last)]
            columns[unsigned(count)] = column
            scaled[unsigned(count)] = scale[row] * scale[unsigned(column)] * value
            count += column != row
            own += value * (column == row)
        columns[count], scaled[count] = row, scale[row] * scale[row] * own
        count += 1
        ends[row + 1] = count
    return ends, columns[:count], scaled[:count], largest

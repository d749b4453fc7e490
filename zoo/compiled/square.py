"""`(M M)[kept, kept]`, as two factors or as their product. SciPy takes several times as long."""

from typing import Any

import numpy as np

from zoo.compiled.jit import loop, unsigned

# Beyond these, products with the two factors are quicker than making one matrix of them.
GROWTH, _TERMS_AN_ENTRY = 3, 4


@loop
def kept_rows(indptr: Any, indices: Any, values: Any, kept: Any) -> Any:
    """The CSR arrays of `M[kept]`."""
    ends = np.zeros(len(kept) + 1, indptr.dtype)
    columns, taken, count = np.empty_like(indices), np.empty_like(values), 0
    for row in range(len(kept)):
        for entry in range(unsigned(indptr[kept[row]]), unsigned(indptr[kept[row] + 1])):
            columns[unsigned(count)] = indices[entry]
            taken[unsigned(count)] = values[entry]
            count += 1
        ends[row + 1] = count
    return ends, columns[:count], taken[:count]


@loop
def kept_columns(indptr: Any, indices: Any, values: Any, kept: Any) -> Any:
    """The CSR arrays of `M[:, kept]`."""
    size = len(indptr) - 1
    place = np.full(size, -1, indices.dtype)
    for column in range(len(kept)):
        place[kept[column]] = column
    ends = np.zeros_like(indptr)
    columns, taken, count = np.empty_like(indices), np.empty_like(values), 0
    for row in range(size):
        for entry in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            # With no branch to guess: an unwanted entry is overwritten by the next.
            column = place[unsigned(indices[entry])]
            columns[unsigned(count)], taken[unsigned(count)] = column, values[entry]
            count += column >= 0
        ends[row + 1] = count
    return ends, columns[:count], taken[:count]


@loop
def rescaled(indptr: Any, indices: Any, values: Any, scale: Any, by_row: bool) -> Any:
    """The CSR arrays of `diag(scale) M`, or else of `M diag(scale)`."""
    scaled = np.empty_like(values)
    if by_row:
        for row in range(len(scale)):
            for entry in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                scaled[entry] = values[entry] * scale[row]
    else:
        for entry in range(len(values)):
            scaled[entry] = values[entry] * scale[unsigned(indices[entry])]
    return indptr, indices, scaled


@loop
def multiply(
    indptr: Any, indices: Any, values: Any, starts: Any, columns: Any, factors: Any, slack: int
) -> Any:
    """The square product of two CSR matrices; empty arrays if it would be far fuller than they are.

    It may have `slack` entries, and `GROWTH` more for each entry of the first.
    """
    size, terms, most = len(indptr) - 1, 0, max(slack + GROWTH * len(indices), 0)
    nothing = indptr[:0], indices[:0], values[:0]
    for middle in indices:
        terms += starts[unsigned(middle + 1)] - starts[unsigned(middle)]
        if terms > _TERMS_AN_ENTRY * most or terms >= 2**30:
            return nothing

    ends, count = np.zeros_like(indptr), 0
    found = np.empty(min(terms, most + size) + 1, indices.dtype)
    sums = np.empty(len(found), values.dtype)
    total, last_seen = np.zeros(size, values.dtype), np.full(size, -1, indices.dtype)
    for row in range(size):
        for step in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            middle, value = indices[step], values[step]
            for entry in range(unsigned(starts[middle]), unsigned(starts[middle + 1])):
                at = unsigned(columns[entry])
                total[at] += value * factors[entry]
                found[unsigned(count)] = at
                count += last_seen[at] != row
                last_seen[at] = row
        if count > slack + GROWTH * indptr[row + 1]:
            return nothing
        for entry in range(unsigned(ends[row]), unsigned(count)):
            sums[entry], total[unsigned(found[entry])] = total[unsigned(found[entry])], 0
        ends[row + 1] = count
    return ends, found[:count], sums[:count]

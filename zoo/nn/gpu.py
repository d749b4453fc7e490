"""The sparse product on an NVIDIA GPU, in Triton, which comes with torch's CUDA builds.

cuSPARSE adds a row's terms in an order that changes from call to call, so that no training repeats
itself, and on a few columns it is several times slower.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

# The warps of a program, and the entries that a thread fetches at once.
_WARPS, _STEP = 2, 4


def product(
    pieces: list[Tensor],
    indices: Tensor,
    values: Tensor | None,
    x: Tensor,
    base: Tensor | None = None,
    factor: Tensor | None = None,
) -> Tensor:
    """`M x + factor * base`. `pieces` cuts the rows of `M`, so that no thread sums a hub alone."""
    entries: tuple[Tensor | None, Tensor | None] = (
        indices,
        None if values is None else values.contiguous(),
    )
    with torch.cuda.device_of(x):
        for indptr in pieces[:-1]:
            x, entries = _sums(indptr, *entries, x), (None, None)
        return _sums(pieces[-1], *entries, x, base, factor)


def _sums(
    indptr: Tensor,
    indices: Tensor | None,
    values: Tensor | None,
    x: Tensor,
    base: Tensor | None = None,
    factor: Tensor | None = None,
) -> Tensor:
    """Without `indices`, entry `i` lies in column `i`; without `values`, every entry is 1."""
    out = x.new_empty(indptr.shape[0] - 1, x.shape[1])
    if cells := out.numel():
        kind, threads = tl.float64 if x.dtype == torch.float64 else tl.float32, 32 * _WARPS
        tensors = (indptr, indices, values, x, base, factor, out)
        launch = _product[(-(-cells // threads),)]
        launch(*tensors, cells, x.shape[1], threads, _STEP, kind, num_warps=_WARPS)
    return out


@triton.jit(do_not_specialize=["cells", "width"])
def _product(  # type: ignore[no-untyped-def]
    indptr,
    indices,
    values,
    x,
    base,
    factor,
    out,
    cells,
    width,
    THREADS: tl.constexpr,
    STEP: tl.constexpr,
    KIND: tl.constexpr,
):
    # A thread sums one cell of the output. `cells` has 64 bits only where it needs them.
    cell = tl.program_id(0).to(cells.dtype) * THREADS + tl.arange(0, THREADS)
    inside, row = cell < cells, cell // width
    start = tl.load(indptr + row, inside, 0)
    count = (tl.load(indptr + row + 1, inside, 0) - start).to(tl.int32)
    column, total = x + cell % width, tl.zeros((THREADS,), KIND)
    left = tl.max(count)
    while left > 0:
        for step in tl.static_range(STEP):
            entry, held = start + step, step < count
            source = entry if indices is None else tl.load(indices + entry, held, 0)
            term = tl.load(column + source.to(tl.int64) * width, held, 0).to(KIND)
            if values is not None:
                term *= tl.load(values + entry, held, 0).to(KIND)
            total += term
        start, count, left = start + STEP, count - STEP, left - STEP
    if base is not None:
        total += tl.load(base + cell, inside, 0).to(KIND) * tl.load(factor).to(KIND)
    tl.store(out + cell, total, inside)

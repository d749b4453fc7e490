"""When a product is worth compiled code, and the step from tensors to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.importing import late
from zoo.nn.buffers import empty
from zoo.nn.operator import Operator

CPU = torch.device("cpu")
# Wider rows of a signal do not fit in registers.
WIDEST = 32
# Up to this many entries, the cost of calling a kernel outweighs its speed.
SMALL = 30_000
# In a single pass over up to this many, the time saved is less than Numba takes to load.
SMALL_ONCE = 100_000_000

_once = ContextVar("once", default=False)
_ONE, _ZEROS = np.ones(1, np.float32), np.zeros(WIDEST, np.float32)


@contextmanager
def single_pass() -> Iterator[None]:
    """For a while, matrices are not expected to be used again."""
    before = _once.set(True)
    try:
        yield
    finally:
        _once.reset(before)


def compilable(like: Tensor | Operator) -> bool:
    return like.dtype in (torch.float32, torch.float64) and like.device == CPU


def repeated(like: Tensor | Operator) -> bool:
    """Whether to compile a small job on such values, as it will come again."""
    return compilable(like) and not _once.get()


def product_threads(entries: float, x: Tensor, *others: Tensor | None) -> int:
    """The threads for a compiled product of `x` with so many entries; 0 leaves it to torch."""
    if entries <= (SMALL_ONCE if _once.get() else SMALL) or not 0 < x.shape[1] <= WIDEST:
        return 0
    if torch.jit.is_tracing() or torch.compiler.is_compiling():  # they follow torch's ops alone
        return 0
    traced = torch.is_grad_enabled()
    for part in (x, *others):
        if part is not None and (
            part.dtype != torch.float32 or not part.is_cpu or (traced and part.requires_grad)
        ):
            return 0
    return late("zoo.compiled.jit").threads()


def compiled_product(
    threads: int,
    rows: int,
    matrix: Sequence[Any] | np.ndarray,
    x: Tensor,
    y: Tensor | None,
    gain: Tensor | None = None,
    module: str = "product",
) -> Tensor:
    """`M x + gain y`, as that module of `zoo.compiled` explains. It checks no index or shape."""
    width = x.shape[1]
    out = empty(rows, width)
    addend = (_ZEROS[:width] if y is None else y.contiguous().numpy()).reshape(-1, width)
    gains = _ONE if gain is None else gain.numpy().ravel()
    signal = x.contiguous().numpy()
    late(f"zoo.compiled.{module}").product(matrix, signal, addend, gains, out.numpy(), threads)
    return out


def compiled_horner(threads: int, matrix: Sequence[Any], coefficients: Tensor, x: Tensor) -> Tensor:
    """`Operator.horner` on two buffers. On a small graph, making tensors takes half of a hop."""
    signal, gains = x.contiguous().numpy(), coefficients.numpy()[::-1].copy()
    product = late("zoo.compiled.product").product
    buffers = empty(*x.shape), empty(*x.shape)
    last, out = (buffer.numpy() for buffer in buffers)
    torch.mul(x, float(gains[0]), out=buffers[0])
    for hop in range(1, len(gains)):
        product(matrix, last, signal, gains[hop : hop + 1], out, threads)
        last, out = out, last
    return buffers[1 - len(gains) % 2]

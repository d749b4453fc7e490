"""Room for the result of a product."""

import numpy as np
import torch
from torch import Tensor

_LARGE = 1 << 20


def empty(rows: int, width: int) -> Tensor:
    """Float32, on the CPU.

    A large one comes from NumPy, which asks for huge pages: those are quicker to get, and to read
    at random. And glibc cannot reuse a freed block of torch's for the next of the same size, so a
    run of products would leave the heap full of holes.
    """
    count = rows * width
    if count < _LARGE:
        return torch.empty(rows, width, dtype=torch.float32, device="cpu")
    block = np.empty(count + 16, np.float32)
    start = -block.ctypes.data % 64 // 4  # as torch aligns, so that BLAS rounds alike
    return torch.from_numpy(block[start : start + count].reshape(rows, width))


def times(x: Tensor, factor: Tensor) -> Tensor:
    """`x * factor`, for a number or a column, in such room where it can be."""
    plain = x.is_cpu and x.dtype == factor.dtype == torch.float32
    traced = torch.is_grad_enabled() and (x.requires_grad or factor.requires_grad)
    if x.numel() < _LARGE or traced or not plain:
        return x * factor
    return torch.mul(x, factor, out=empty(*x.shape))

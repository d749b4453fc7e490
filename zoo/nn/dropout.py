"""Dropout that draws one byte for each element, where torch's draws a double."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.importing import late
from zoo.nn.kernels import repeated

# From this many elements, drawing and applying a mask in one compiled pass is worth loading it.
_MANY = 1 << 18


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Zeros, with probability `rate`, and ones. It follows torch's seed."""
    if not like.is_cpu:
        return like.new_empty(like.shape, dtype=torch.bool).bernoulli_(1 - rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ())))
    # Rounding the threshold at random keeps the rate exact, though a byte has only 256 values.
    threshold = int(rate * 256 + bits.random_raw() / 2**64)
    draws = bits.random_raw(-(-like.numel() // 8)).view(np.uint8)[: like.numel()]
    return torch.from_numpy((draws >= threshold).view(np.uint8)).view(like.shape)


def masked(x: Tensor, rate: float) -> Tensor:
    """`x` with a random share set to zero, and the rest as it is."""
    if x.numel() >= _MANY and repeated(x):
        return _Masked.apply(x, int(torch.randint(2**62, ())), float(rate))
    return x * keep_mask(x, rate)


class _Masked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, seed: int, rate: float) -> Tensor:
        ctx.mask, out = (seed, rate), x.new_empty(x.shape)
        flat = (tensor.contiguous().numpy().ravel() for tensor in (x, out))
        late("zoo.compiled.masking").masked(*flat, seed, rate)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(grad, *ctx.mask), None, None


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    if not x.is_cpu:
        return torch.dropout(x, rate, True)
    return x * keep_mask(x, rate).to(x.dtype).mul_(1 / (1 - rate))

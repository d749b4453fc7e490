"""Dropout that draws one byte for each element, where torch's draws a double."""

import numpy as np
import torch
from torch import Tensor


def keep_mask(like: Tensor, rate: float) -> Tensor:
    """Zeros, with probability `rate`, and ones. It follows torch's seed."""
    if not like.is_cpu:
        return like.new_empty(like.shape, dtype=torch.bool).bernoulli_(1 - rate)
    bits = np.random.SFC64(int(torch.randint(2**62, ())))
    # Rounding the threshold at random keeps the rate exact, though a byte has only 256 values.
    threshold = int(rate * 256 + bits.random_raw() / 2**64)
    draws = bits.random_raw(-(-like.numel() // 8)).view(np.uint8)[: like.numel()]
    return torch.from_numpy((draws >= threshold).view(np.uint8)).view(like.shape)


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    if not x.is_cpu:
        return torch.dropout(x, rate, True)
    return x * keep_mask(x, rate).to(x.dtype).mul_(1 / (1 - rate))

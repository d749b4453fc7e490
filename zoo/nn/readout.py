"""From the nodes of each graph to one row."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoo.importing import late
from zoo.nn.adjacency import Adjacency
from zoo.nn.kernels import repeated

# How many times wider a readout is than its input.
READOUT_PARTS = 3


def readout(*levels: tuple[Adjacency, Tensor]) -> Tensor:
    """Each graph's mean, maximum, and sum over the root of its size, which lets size count.

    Levels of the same graphs, all as wide, stand side by side.
    """
    adjacencies, signals = zip(*levels, strict=True)
    if repeated(signals[0]):
        return _Compiled.apply([adjacency.offsets for adjacency in adjacencies], *signals)
    return torch.cat([part for level in levels for part in _parts(*level)], dim=1)


def _parts(adjacency: Adjacency, x: Tensor) -> tuple[Tensor, ...]:
    sizes = torch.from_numpy(adjacency.sizes).to(x.device)
    nodes, starts = torch.arange(len(x), device=x.device), sizes.cumsum(0) - sizes
    total, peak = (torch.embedding_bag(x, nodes, starts, mode=mode)[0] for mode in (0, 2))
    count = sizes.clamp_min(1).to(x.dtype)[:, None]
    return total / count, peak, total / count.sqrt()


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, offsets: list[np.ndarray], *signals: Tensor) -> Tensor:
        graphs, width = len(offsets[0]) - 1, signals[0].shape[1]
        ctx.shape, ctx.levels = (graphs, len(signals), READOUT_PARTS, width), []
        out = signals[0].new_zeros(graphs, len(signals) * READOUT_PARTS * width)
        reduce, parts = late("zoo.compiled.segments").reduce, out.numpy().reshape(ctx.shape)
        for level, (x, starts) in enumerate(zip(signals, offsets, strict=True)):
            if x.shape != (starts[-1], width):
                raise ValueError(f"Expected {starts[-1]} rows of width {width}; got {x.shape}.")
            ctx.levels.append((reduce(x.contiguous().numpy(), starts, parts, level), starts))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        spread = late("zoo.compiled.segments").spread
        parts, grads = grad.contiguous().numpy().reshape(ctx.shape), []
        for level, (where, starts) in enumerate(ctx.levels):
            grads.append(grad.new_empty(int(starts[-1]), ctx.shape[-1]))
            spread(parts, level, where, starts, grads[-1].numpy())
        return None, *grads

"""Row-wise layers on tall matrices, a block at a time."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from zoo.nn.linear import Features

# A block's intermediate values stay in the processor's cache, and are never all held at once.
BLOCK_ROWS = 8192


def blockwise(
    function: Callable[[Features], Tensor], x: Features, parameters: Iterable[nn.Parameter]
) -> Tensor:
    """`function(x)`, for a function of each row alone whose weights are `parameters`."""
    if not isinstance(x, Tensor) or len(x) < 4 * BLOCK_ROWS or not x.is_cpu or x.requires_grad:
        return function(x)
    return _Blockwise.apply(function, x, *(p for p in parameters if p.requires_grad))


class _Blockwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Callable[[Tensor], Tensor], x: Tensor, *weights: Any) -> Tensor:
        ctx.function, ctx.random_state = function, torch.get_rng_state()
        ctx.save_for_backward(x, *weights)
        # Into one tensor at once: kept apart, the blocks would leave the heap full of holes.
        results = map(function, x.split(BLOCK_ROWS))
        first = next(results)
        out = first.new_empty(len(x), first.shape[1])
        for place, result in zip(out.split(BLOCK_ROWS), chain([first], results), strict=True):
            place.copy_(result)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        totals = [torch.zeros_like(weight) for weight in weights]
        # The same random state draws the same dropout masks again.
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.set_rng_state(ctx.random_state)
            for block, part in zip(x.split(BLOCK_ROWS), grad.split(BLOCK_ROWS), strict=True):
                grads = torch.autograd.grad(ctx.function(block), weights, part)
                for total, one in zip(totals, grads, strict=True):
                    total += one
        return None, None, *totals

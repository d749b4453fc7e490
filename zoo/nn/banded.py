"""The normalised adjacency of a large, undirected and unweighted graph."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from zoo.importing import late
from zoo.nn.kernels import compiled_product, product_threads
from zoo.nn.operator import Operator

# The sums of a band of wider rows would not stay in the cache.
_WIDEST = 8


class Banded(Operator):
    """`diag(scale) (A + sI) diag(scale)`, in whichever of two forms suits a signal's width.

    Each is made on first need: `zoo.compiled.bands` explains the one, and `store` makes the other.
    """

    def __init__(
        self, arcs: Any, scale: Tensor, self_loops: float, store: Callable[[], Operator]
    ) -> None:
        self._follow(arcs, arcs.shape[0])
        self.arcs, self.scale, self.self_loops, self.store = arcs, scale, self_loops, store

    def product(self, x: Tensor) -> Tensor:
        return self.product_plus(x, None)

    def product_plus(self, x: Tensor, y: Tensor | None, gain: Tensor | None = None) -> Tensor:
        narrow = x.shape[0] == self.shape[1] and x.shape[1] <= _WIDEST
        if narrow and (threads := product_threads(np.inf, x, self.scale, y, gain)):
            return compiled_product(threads, self.shape[0], self._bands, x, y, gain, "bands")
        return self.stored.product(x) if y is None else self.stored.product_plus(x, y, gain)

    @cached_property
    def stored(self) -> Operator:
        return self.store()

    @cached_property
    def _bands(self) -> tuple[Any, ...]:
        bands = late("zoo.compiled.bands").bands(*self.arcs.arrays[:2])
        return *bands, self.scale.numpy().ravel(), np.float32(self.self_loops)

    def transpose(self) -> Operator:
        return self

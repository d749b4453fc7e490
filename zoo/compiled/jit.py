"""How a loop is compiled, and on which threads it runs."""

import sys
import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable

from zoo.importing import collector_paused

# For a function that loops call. It allocates nothing, so it need not count references.
helper = register_jitable(forceinline=True, _nrt=False, error_model="numpy")
_asked = threading.local()  # Numba, too, keeps its count for each calling thread


def jit(function: Callable[..., Any], *variant: object, parallel: bool = False) -> Any:
    """Compiled on first use, and kept on disk. Call each `variant` with one set of types only.

    Numba numbers the files of a function's variants, so processes that compile two at once can mix
    them up. Under a name of its own, each has one file.
    """
    function = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    function.__qualname__ = "-".join(map(str, (function.__name__, *variant, parallel)))
    compiler = partial(numba.njit, nogil=True, parallel=parallel, error_model="numpy")
    try:
        return compiler(function, cache=True)
    except RuntimeError:  # no folder can be written
        return compiler(function)


def loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function of numbers and contiguous arrays, once for each set of array types."""
    variant = cache(partial(jit, function))

    @wraps(function)
    def run(*arguments: Any) -> Any:
        return variant(*[a.dtype for a in arguments if isinstance(a, np.ndarray)])(*arguments)

    return run


@helper
def unsigned(index: Any) -> Any:
    """An index that Numba need not check for counting from the end."""
    return np.uint64(index)


def threads() -> int:
    """How many threads a parallel loop will now run on: as many as torch uses, or else 0."""
    count = torch.get_num_threads()
    if count == 1:
        return 1
    if count > _pool_size():
        return 0
    if getattr(_asked, "count", None) != count:
        numba.set_num_threads(count)
        _asked.count = count
    return count


@cache
def _pool_size() -> int:
    """GNU OpenMP's threads are torch's own. Any other pool would fight those for the cores."""
    if sys.platform != "linux":
        return 0
    count = torch.get_num_threads()
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]  # type: ignore[attr-defined]
    size = numba.get_num_threads()
    if torch.get_num_threads() != count:  # starting the pool can change it
        torch.set_num_threads(count)
    return size if numba.threading_layer() == "omp" else 0


# Numba imports most of itself when the first loop runs.
with collector_paused():
    numba.core.registry.cpu_target.target_context.refresh()

"""Dropout whose mask is never stored: it is a hash of each element's position."""

from typing import Any

import numpy as np

from zoo.compiled.jit import helper, loop


@loop
def masked(x: Any, out: Any, seed: int, rate: float) -> None:
    """Writes `x` to `out`, with zeros at a share `rate` of the places. Both are flat."""
    first, second, threshold = np.uint32(seed), np.uint32(seed >> 32), np.uint32(rate * (2**32 - 1))
    for at in range(len(x)):
        out[at] = x[at] * (_mix(_mix(np.uint32(at) + first) ^ second) > threshold)


@helper
def _mix(bits: Any) -> Any:
    """The last step of MurmurHash3."""
    bits = np.uint32(bits)
    bits = np.uint32((bits ^ bits >> np.uint32(16)) * np.uint32(0x85EBCA6B))
    bits = np.uint32((bits ^ bits >> np.uint32(13)) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ bits >> np.uint32(16))

"""gPool's `X[index] * sigmoid(score)` and its gradients, each in one pass over the kept rows."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from zoo.compiled.jit import loop


@loop
def forward(x: Any, index: Any, gate: Any, out: Any) -> None:
    for row in range(len(index)):
        kept, target, factor = x[index[row]], out[row], gate[row]
        for column in range(len(kept)):
            target[column] = kept[column] * factor


@loop
def backward(
    x: Any, index: Any, gate: Any, projection: Any, by_out: Any, by_score: Any, by_x: Any
) -> Any:
    """Writes the kept rows of `by_x`, and returns the gradient of `projection`."""
    length = max(np.sqrt(np.sum(projection * projection)), x.dtype.type(1e-12))
    direction, total = projection / length, np.zeros(len(projection))
    for row in range(len(index)):
        kept, grad, target, factor = x[index[row]], by_out[row], by_x[index[row]], gate[row]
        slope = x.dtype.type(by_score[row] + _dot(kept, grad) * factor * (1 - factor))
        for column in range(len(kept)):
            target[column] = grad[column] * factor + slope * direction[column]
        for column in range(len(kept)):
            total[column] += slope * kept[column]
    return ((total - direction * np.sum(total * direction)) / length).astype(x.dtype)


@register_jitable(fastmath={"reassoc"})
def _dot(a: Any, b: Any) -> Any:
    total = a.dtype.type(0)
    for at in range(len(a)):
        total += a[at] * b[at]
    return total

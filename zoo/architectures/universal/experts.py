"""Experts: closed-form classifiers on one view.

Each returns (nodes, classes) scores. At `context.rows` a score is the one that the node would get
if its own label were unknown, which tells how good the expert is on this graph.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from zoo.architectures.universal.algebra import (
    by_block,
    cholesky,
    closest,
    spectrum,
    squared_distances,
    whitened,
)
from zoo.architectures.universal.context import Context

# In units of the mean squared row length.
PENALTIES = torch.tensor([0.003, 0.03, 0.1, 0.3, 1, 3, 10, 100])
NEIGHBOURS = 16
# Labelled rows this close together differ by rounding alone, and a fit to them would be noise.
_SAME = 1e-3
# The distances that one expert may compute: nodes times the labelled rows they are compared with.
_PAIRS = 1 << 27


def ridge(x: Tensor, targets: Tensor, scale: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    """Ridge regression with an intercept, for centred `x` and `targets`.

    One eigendecomposition gives the exact leave-one-out prediction under every penalty. The
    penalties are then averaged by how well those correlate with the targets.

    Returns:
        The weights, and the leave-one-out predictions.
    """
    (m, width), classes = x.shape, targets.shape[1]
    if x.square().sum() < m * _SAME**2:
        return x.new_zeros(width, classes), torch.zeros_like(targets)
    if m <= width:
        values, left = spectrum(x @ x.T)
    else:
        values, right = spectrum(x.T @ x)
        values = values.clamp_min(values[0] * 1e-6 + 1e-20)
        left = x @ (right * values.rsqrt())
    grid = PENALTIES.to(x.device)
    inverse = 1 / (values + grid[:, None] * scale + 1e-12)
    kept, projected = values * inverse, left.T @ targets
    leverage = (left.square() @ kept.T)[..., None] + 1 / m
    fitted = left @ (kept.T[..., None] * projected[:, None]).flatten(1)
    own = targets[:, None]
    held_out = (fitted.view(m, -1, classes) - leverage * own) / (1 - leverage).clamp_min(1e-5)
    # Leaving a node out makes its class rarer. That shift of the intercept says nothing about `x`.
    held_out += own / max(m - 1, 1)

    size = held_out.square().mean((0, 2)).sqrt().clamp_min(1e-5)
    r = (held_out * own).mean((0, 2)) / size / targets.square().mean().sqrt().clamp_min(1e-9)
    evidence = m * (classes - 1) / 4 * r * r.abs() / (1.05 - r.square())
    share = (evidence - grid.log10().square() / 2).softmax(0) / size
    share = share / share.sum()
    return x.T @ (left @ ((share @ inverse)[:, None] * projected)), share @ held_out


def linear(view: Tensor, context: Context) -> Tensor:
    known = view[context.rows]
    mean = known.mean(0)
    weights, held_out = ridge(known - mean, context.targets)
    return (view @ weights - mean @ weights).index_copy_(0, context.rows, held_out)


def kernel(view: Tensor, context: Context, landmarks: int = 384) -> Tensor:
    """Kernel ridge regression: exact up to `landmarks` labels, and Nyström's method beyond."""
    known = view[context.rows]
    anchors = known[: max(128, min(landmarks, _PAIRS // len(view)))]

    def similarity(rows: Tensor) -> Tensor:
        # Between a Gaussian, for near rows, and a Laplacian, which forgives outliers.
        return squared_distances(rows, anchors).add_(0.25).sqrt_().mul_(-0.8).exp_()

    features = similarity(known)
    factor, mean = cholesky(features[: len(anchors)], 1e-3), features.mean(0)
    weights, held_out = ridge(whitened(features - mean, factor), context.targets, 0.3)
    weights = torch.linalg.solve_triangular(factor.T, weights.double(), upper=True).float()
    out = by_block(lambda rows: similarity(rows).sub_(mean) @ weights, view)
    return out.index_copy_(0, context.rows, held_out)


def nearest(view: Tensor, context: Context) -> Tensor:
    """A vote of the nearest labelled nodes, in which the closest count most."""
    rows = context.rows[: max(128, _PAIRS // len(view))]
    distance, index = closest(view, view[rows], min(NEIGHBOURS + 1, len(rows)))
    itself = rows[index] == torch.arange(len(view), device=view.device)[:, None]
    itself[:, -1] |= ~itself.any(1)
    weight = (-8 * distance / distance.mean()).masked_fill_(itself, -torch.inf).softmax(1)
    return embedding_bag(index, context.targets, mode="sum", per_sample_weights=weight)

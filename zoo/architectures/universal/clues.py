"""Reading a node's features as evidence of its neighbours' classes.

A count of fraudulent contacts, say, tells which of them to suspect once the others are accounted
for. An expert cannot see that, since it scores each node alone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.architectures.universal.algebra import NOISE
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.hops import Hops

CLUE_FIGURES = 5
_STEPS, _STEP = 6, 0.3
_TINY = 1e-9


@dataclass(frozen=True)
class Decoded:
    scores: Tensor  # (nodes, classes), with column means of 0 and a mean square of 1
    figures: Tensor  # (CLUE_FIGURES,): whether the features are such evidence


@torch.no_grad()
def decode(logits: Tensor, basis: Tensor, hops: Hops, context: Context) -> Decoded:
    """Moves `logits` towards the classes that explain the features in `basis`.

    Each step regresses the believed class mix around a node on its features, and then climbs the
    likelihood `p(mix | features) / p(mix)`, both taken as Gaussian. The variance of the first is
    regressed too, so that a node whose features are missing says nothing.
    """
    fit = _LeastSquares(basis)
    level = logits - logits.mean(1, keepdim=True)
    offset, start = level.mean(0), _standard(level)
    known = torch.eye(context.num_classes, device=logits.device)[context.labels]
    scores, figures = start, []
    for step in range(_STEPS):
        belief = (offset + _standard(scores)).softmax(1).index_copy_(0, context.nodes, known)
        own = belief - belief.mean(0)
        around = hops.mean @ own
        around -= around.mean(0)
        if step in (0, _STEPS - 1):
            figures += [fit.quality(around), fit.quality(own)]
        miss = fit(around) - around
        squares = miss.square().sum(1, keepdim=True) + _TINY
        variance = (squares.mean() + fit(squares)).clamp_min(0.3 * squares.mean())
        slope = miss / variance + around / (around.square().sum(1).mean() + _TINY)
        # The transpose of the mean. A hub hears from many nodes, so its step is squashed.
        pull = hops.edges @ (slope / hops.degree.masked_fill(hops.degree == 0, torch.inf))
        scores = scores + _STEP * _standard(pull).asinh()
    scores = _standard(scores)
    return Decoded(scores, torch.stack([*figures, 2 * (scores * start).mean() - 1]))


class _LeastSquares:
    def __init__(self, basis: Tensor) -> None:
        gram = basis.T @ basis
        self.basis = basis
        self.inverse = torch.linalg.inv(gram + 1e-3 * torch.eye(len(gram), device=gram.device))
        self.chance = (gram @ self.inverse).trace() / len(basis)

    def __call__(self, y: Tensor) -> Tensor:
        return self.basis @ (self.inverse @ (self.basis.T @ y))

    def quality(self, y: Tensor) -> Tensor:
        """The share of `y` that it explains beyond chance, as half its log-odds."""
        share = (self(y) * y).sum() / y.square().sum().clamp_min(_TINY)
        return ((share - self.chance) / (1 - self.chance)).clamp(0.005, 0.995).logit() / 2


def _standard(x: Tensor) -> Tensor:
    x = x - x.mean(0)
    return x / x.square().mean().sqrt().clamp_min(NOISE)

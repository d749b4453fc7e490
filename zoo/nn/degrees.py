"""How well linked each node and its surroundings are, and how many features they have."""

import torch
from torch import Tensor

from zoo.nn.linear import Features
from zoo.nn.operator import Operator
from zoo.nn.sparse import Sparse

DEGREE_FIGURES, AMOUNT_FIGURES = 18, 3


def degree_figures(matrix: Operator) -> Tensor:
    """A node's log in-degree, out-degree and their sum; the means of those over its in-neighbours,
    its out-neighbours, both, and the next ring; and their spread over its neighbours."""
    inward, outward = matrix.row_sums(), matrix.T.row_sums()

    def mean(x: Tensor) -> Tensor:
        return _per_arc(matrix @ x + matrix.T @ x, inward + outward)

    own = torch.cat([inward, outward, inward + outward], 1).log1p()
    sides = [_per_arc(matrix @ own, inward), _per_arc(matrix.T @ own, outward)]
    around = mean(own)
    spread = (mean(own.square()) - around.square()).clamp_min(0).add(0.01).sqrt()
    return torch.cat([own, *sides, around, mean(around), spread], 1)


def amount_figures(matrix: Operator, feat: Features) -> Tensor:
    """The log count of a node's non-zero features, and its mean over in- and over out-neighbours,
    in which the node itself counts once."""
    if isinstance(feat, Sparse):
        counts = Sparse(feat.pattern, (feat.entries() != 0).to(feat.dtype)).row_sums()
    else:
        counts = feat.count_nonzero(1).to(feat.dtype)[:, None]
    own = counts.log1p()
    sides = [(way @ own + own) / (way.row_sums() + 1) for way in (matrix, matrix.T)]
    return torch.cat([own, *sides], 1)


def _per_arc(total: Tensor, degree: Tensor) -> Tensor:
    return total / degree.masked_fill(degree == 0, 1)

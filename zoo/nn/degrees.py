"""How well linked each node and its surroundings are."""

import torch
from torch import Tensor

from zoo.nn.operator import Operator

DEGREE_FIGURES = 18


def degree_figures(matrix: Operator) -> Tensor:
    """A node's log in-degree, out-degree and their sum; the means of those over its in-neighbours,
    its out-neighbours, both, and the next ring; and their spread over its neighbours."""
    inward, outward = matrix.row_sums(), matrix.T.row_sums()

    def per_arc(total: Tensor, degree: Tensor) -> Tensor:
        return total / degree.masked_fill(degree == 0, 1)

    def mean(x: Tensor) -> Tensor:
        return per_arc(matrix @ x + matrix.T @ x, inward + outward)

    own = torch.cat([inward, outward, inward + outward], 1).log1p()
    sides = [per_arc(matrix @ own, inward), per_arc(matrix.T @ own, outward)]
    around = mean(own)
    spread = (mean(own.square()) - around.square()).clamp_min(0).add(0.01).sqrt()
    return torch.cat([own, *sides, around, mean(around), spread], 1)

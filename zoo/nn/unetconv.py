"""The convolution of Graph U-Nets (Gao and Ji, ICML 2019)."""

import dgl
import torch
from torch import Tensor, nn

from zoo.nn.adjacency import Adjacency
from zoo.nn.checks import check_count, check_number
from zoo.nn.linear import Features, Linear, affine, as_features


class UNetConv(nn.Module):
    """A GCN layer in which a node counts twice: `Z = D^-1/2 (A + 2I) D^-1/2 X W + b`.

    `D` holds the degrees of `A + 2I`. `X` is (nodes, in_feats), dense or sparse, and `Z` is
    (nodes, out_feats). A graph's own self-loops are replaced, except those that `GPool` made.

    Args:
        self_loops: The weight of `I`; 1 gives the plain GCN layer.
        dropout: The share of `X` dropped in training.
    """

    def __init__(
        self, in_feats: int, out_feats: int, *, self_loops: float = 2.0, dropout: float = 0.0
    ) -> None:
        super().__init__()
        check_count("in_feats", in_feats)
        check_count("out_feats", out_feats)
        check_number("self_loops", self_loops)
        check_number("dropout", dropout, 0, 1)
        self.linear = Linear(in_feats, out_feats, bias=False, dropout=dropout)
        self.bias = nn.Parameter(torch.zeros(out_feats))
        self.self_loops = self_loops

    @property
    def weight(self) -> nn.Parameter:
        return self.linear.weight

    def forward(
        self, graph: dgl.DGLGraph | Adjacency, feat: Features, edge_weight: Tensor | None = None
    ) -> Tensor:
        bias = self.bias
        adjacency = Adjacency.of(graph, edge_weight, "given", bias.device, bias.dtype)
        operator = adjacency.normalized(0.5, self.self_loops)
        x, weight = self.linear.factors(as_features(feat, adjacency.num_nodes, bias))
        if isinstance(x, Tensor) and x.shape[1] < weight.shape[1]:  # propagate the narrower side
            return affine(operator @ x, weight, bias)
        return operator.affine(affine(x, weight, None), bias)

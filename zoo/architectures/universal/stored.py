"""What fine-tuning adds: experts with weights of their own, which need no labels to predict.

They read only views that mean the same on every graph. Positions, adjacency rows and neighbours'
labels do not, and would also tie the checkpoint to the user's nodes.
"""

import torch
from torch import Tensor, nn

from zoo.architectures.universal.algebra import NOISE, unit_rows
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.projection import WIDE, Projection
from zoo.architectures.universal.ranking import Ranking
from zoo.architectures.universal.views import FAR, NEAR, degree_profile, spread
from zoo.nn.linear import Features, Linear

_OWN, _AROUND = 256, 96


class CarriedViews(nn.Module):
    """The views side by side, each scaled as on the graph that `fit` saw."""

    centre: Tensor
    scale: Tensor

    def __init__(self, in_feats: int, directed: bool, amounts: bool) -> None:
        super().__init__()
        self.projection, self.wide = Projection(in_feats, min(in_feats, _OWN)), in_feats > WIDE
        # Until `fit`, a random projection, so that the network also learns in a user's own loop.
        nn.init.normal_(self.projection.basis, std=min(in_feats, _OWN) ** -0.5)
        (self.projection.rarity if self.wide else self.projection.gain).fill_(1)
        self.projection.spread.fill_(1)
        around = [min(in_feats, _AROUND)] * (4 + 2 * directed + (not self.wide))
        self.amounts = amounts and self.wide
        self.widths = [min(in_feats, _OWN), *around, *[2] * self.amounts, 18 if directed else 4]
        self.register_buffer("centre", torch.zeros(sum(self.widths)))
        self.register_buffer("scale", torch.ones(sum(self.widths)))

    def forward(self, hops: Hops, features: Features) -> Tensor:
        return (self._join(hops, features, self.projection(features)) - self.centre) * self.scale

    @torch.no_grad()
    def fit(self, hops: Hops, features: Features) -> None:
        views = self._join(hops, features, self.projection.fit(features, Ranking(hops, features)))
        variance, mean = torch.var_mean(views, 0, correction=0)
        *parts, degrees = variance.split(self.widths)
        # Within a view of the features, strong directions stay stronger than weak ones.
        sizes = [(part.sum() / 16).expand_as(part) for part in parts]
        size = torch.cat([*sizes, 4 * degrees]).sqrt()
        self.centre.copy_(mean)
        self.scale.copy_(1 / size.masked_fill(size < NOISE, torch.inf))

    def _join(self, hops: Hops, features: Features, own: Tensor) -> Tensor:
        leading = unit_rows(own)[:, :_AROUND] if self.wide else own
        around = hops.mean @ leading
        parts = [own, around, hops.mean @ around, *(side @ leading for side in hops.sides)]
        parts += [NEAR.filter(hops.smooth, leading), FAR.filter(hops.smooth, leading)]
        if self.wide:
            parts = [unit_rows(part) for part in parts]
        else:
            parts.append(spread(hops, leading, around))
        if self.amounts:
            parts.append(self.projection.amounts(features).expand(-1, 2))
        return torch.cat([*parts, degree_profile(hops)], 1)


class StoredExperts(nn.Module):
    """A linear expert on all views and a non-linear one, whose logits add up."""

    def __init__(self, width: int, hidden: int, num_classes: int, dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Sequential(Linear(width, hidden), nn.ReLU())
        self.head = Linear(hidden, num_classes, dropout=dropout)
        self.linear = Linear(width, num_classes, bias=False)
        nn.init.zeros_(self.linear.weight)

    def forward(self, views: Tensor) -> Tensor:
        return self.head(self.hidden(views)) + self.linear(views)

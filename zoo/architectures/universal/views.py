"""Views: matrices with one row per node, made from features and edges without labels."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from zoo.architectures.universal.algebra import (
    centred,
    closest,
    orthonormal,
    principal,
    standardized,
    unit_rows,
)
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.projection import WIDE, Projection
from zoo.architectures.universal.ranking import Ranking
from zoo.nn.linear import Features
from zoo.nn.pcconv import PCConv

NEAR = PCConv(order=3, terms=4, t=0, theta=[0, 0, 0.5, 0.5]).requires_grad_(False)
FAR = PCConv(order=8, terms=9, t=0, theta=1 / 9).requires_grad_(False)
HETEROPHILIC = PCConv(order=1, terms=3, t=0.5, theta=[1, -1]).requires_grad_(False)

# The number of columns of a view: the most that fit the budget, within these bounds.
_CELLS, _WIDEST, _NARROWEST = 1 << 25, 256, 64
# Of a view that is only a part of a larger one.
_PART = 64
# Of the spans in which the mixer trains itself.
_BASIS = 48


def view_width(num_nodes: int) -> int:
    return min(_WIDEST, max(_NARROWEST, _CELLS // max(num_nodes, 1)))


def degree_profile(hops: Hops) -> Tensor:
    """Log degrees of a node and around it. The columns mean the same on every graph."""
    own = torch.cat([hops.degree, *(arcs.row_sums() for arcs in hops.arcs)], 1).log1p()
    around = hops.mean @ own
    sides = [side @ own for side in hops.sides]
    return torch.cat([own, around, hops.mean @ around, spread(hops, own, around), *sides], 1)


def spread(hops: Hops, x: Tensor, mean: Tensor) -> Tensor:
    """The standard deviation of `x` over the neighbours, rounded off near zero."""
    return (hops.mean @ x.square() - mean.square()).clamp_min(0).add(0.01).sqrt()


class Views:
    """Iterating gives each view by name. Few are held at once, so that large graphs fit."""

    def __init__(self, hops: Hops, features: Features | None, amounts: bool = False) -> None:
        self.hops, self.ranking, self.amounts = hops, Ranking(hops, features), amounts
        self.amount: Tensor | None = None
        self.width = min(view_width(hops.num_nodes), hops.num_nodes)
        self.featureless = features is None
        self.wide = features is None or features.shape[1] > WIDE
        if features is None:
            self.own = self.position
        else:
            projection = Projection(features.shape[1], min(features.shape[1], self.width))
            self.own = self._scaled(projection.to(features.device).fit(features, self.ranking))
            if amounts and self.wide:
                self.amount = centred(standardized(projection.amounts(features)))

    def __iter__(self) -> Iterator[tuple[str, Tensor]]:
        hops, own = self.hops, self.own
        yield "own", own
        yield "own-sharp", self._sharpened(own, 1)
        yield "own-smooth", self._smooth_columns()
        yield "near", self._scaled(NEAR.filter(hops.smooth, own))
        yield "far", self.far
        yield "far-sharp", self.far_sharp
        yield "heterophilic", self._scaled(HETEROPHILIC.filter(hops.smooth, own))
        around = hops.mean @ own
        yield "neighbours", self._scaled(around)
        yield "two-hop", self._scaled(hops.mean @ around)
        yield "own+neighbours", centred(torch.cat([own, self._scaled(around[:, :_PART])], 1))
        del around
        yield "structure", self.structure
        yield "position", self.position
        yield "region", self.region
        # The mean of random rows over the neighbours is a sketch of the adjacency row.
        noise = self.ranking.noise(min(self.width, 128))
        yield "links", centred(unit_rows(hops.mean @ noise))
        for name, side in zip(("in", "out"), hops.sides, strict=False):
            yield f"{name}-neighbours", self._scaled(side @ own)
            yield f"{name}-links", centred(unit_rows(side @ noise))
        del noise
        if self.amount is not None:
            yield "amount", self.amount
            yield "own+amount", centred(torch.cat([self._sharpened(own, 1), 0.5 * self.amount], 1))
            yield "profile", self.profile
        yield "joint", self.joint

    @cached_property
    def far(self) -> Tensor:
        return centred(principal(self._scaled(FAR.filter(self.hops.smooth, self.own))))

    @cached_property
    def far_sharp(self) -> Tensor:
        """Its strong directions made stronger: with few labels, only those can be learned."""
        return self._sharpened(self.far[:, :_PART], 1.5)

    @cached_property
    def structure(self) -> Tensor:
        return centred(standardized(degree_profile(self.hops)))

    @cached_property
    def profile(self) -> Tensor:
        """How much a node and its neighbours hold, beside how well linked they are."""
        if self.amount is None:
            return self.structure
        size = self.amount[:, :1]
        around = torch.cat([way @ size for way in (self.hops.mean, *self.hops.sides)], 1)
        parts = [centred(size), 0.4 * centred(standardized(around)), self.structure]
        return centred(torch.cat(parts, 1))

    @cached_property
    def bases(self) -> tuple[Tensor, ...]:
        """Orthonormal columns: of the features, and of smoothed ones."""
        return tuple(orthonormal(view[:, :_BASIS], 0.3) for view in (self.own, self.far))

    @cached_property
    def position(self) -> Tensor:
        """The adjacency rows on their leading singular vectors."""
        damped = self.hops.damped
        basis = self.ranking.noise(min(self.width, _PART * (2 if self.featureless else 1)))
        for _ in range(3):
            basis = orthonormal(damped @ (damped @ basis))
        return centred(principal(centred(unit_rows(damped @ basis))))

    @cached_property
    def region(self) -> Tensor:
        smoothed = centred(unit_rows(FAR.filter(self.hops.smooth, self.position[:, :_PART])))
        return centred(unit_rows(principal(smoothed, 0.25)))

    @cached_property
    def joint(self) -> Tensor:
        """A node's features beside summaries of its neighbourhood, for the non-linear experts."""
        hops, leading = self.hops, self.own[:, : self.width // 4 if self.wide else None]
        around = hops.mean @ leading
        parts = [self.own[:, : 2 * _PART], around, hops.mean @ around[:, : _PART // 2]]
        parts += [side @ leading for side in hops.sides]
        if not self.wide:
            parts.append(0.5 * centred(spread(hops, leading, around)))
        parts = [self._scaled(part) for part in parts]
        return centred(torch.cat([1.5 * parts[0], *parts[1:], self.profile], 1))

    def embedding(self) -> Tensor:
        """Smoothed features first of all, with a little of the node's own, and of its place."""
        parts = [self._sharpened(self.far, 1), 0.45 * self._smooth_columns(), 0.4 * self.own]
        parts += [0.25 * self.region, 0.12 * self.structure]
        out = principal(torch.cat([part[:, : 2 * _PART] for part in parts], 1))[:, : 2 * _PART]
        out = unit_rows(out)
        # One step of mean shift, so that small components also profit from nodes like theirs.
        anchors = out[self.ranking.rank.argsort()[: 16 * view_width(len(out))]]
        alike = closest(out, anchors, 1 + len(anchors) // 128)[1]
        out = 0.7 * (out + unit_rows(embedding_bag(alike, anchors, mode="mean")))
        # An axis has no sign of its own; its skew gives it one.
        return out * out.pow(3).sum(0).sign()

    def _scaled(self, x: Tensor) -> Tensor:
        return centred(unit_rows(x) if self.wide else x)

    def _sharpened(self, x: Tensor, power: float) -> Tensor:
        """For `x` on its principal axes."""
        size = x.norm(dim=0)
        return self._scaled(x * (size / size.max().clamp_min(1e-20)) ** power)

    def _smooth_columns(self) -> Tensor:
        """The node's own features, weighted towards the directions that neighbours share."""
        smoothed = self.hops.smooth @ self.own
        return self._scaled(principal(self.own, 0.5, smoothed.T @ smoothed)[:, :_PART])

"""All that the mixer sees: the experts' scores, and figures that name no class, column or node."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.architectures.universal.algebra import by_block, cosine
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.panel import consult
from zoo.architectures.universal.views import Views

EXPERT_FIGURES, GRAPH_FIGURES, NODE_FIGURES = 14, 14, 4
DEGREES = slice(8, 10)  # the graph figures that hold the mean and the spread of the degrees
# The fixed mix is a softmax of this times the experts' gain in leave-one-out log-likelihood.
FIXED_SHARPNESS = 1.0
_SAMPLE_NODES = 4096


@dataclass(frozen=True)
class Evidence:
    hops: Hops
    context: Context
    scores: Tensor  # (experts, nodes, classes)
    fixed: Tensor  # (experts,): weights from each expert's leave-one-out quality alone
    stacked: Tensor  # (experts,): weights fitted jointly to the leave-one-out scores
    experts: Tensor  # (experts, EXPERT_FIGURES)
    graph: Tensor  # (GRAPH_FIGURES,)
    nodes: Tensor  # (nodes, NODE_FIGURES)
    bases: tuple[Tensor, ...]

    def mix(self, weights: Tensor) -> Tensor:
        """Logits from one weight per expert."""
        mixed = by_block(lambda s: s.float().mT @ weights, self.scores.transpose(0, 1))
        return mixed + self.context.prior.log()


def gather(
    views: Views, context: Context, made: Iterable[tuple[str, Tensor]] | None = None
) -> Evidence:
    """`made` stands in for iterating over `views`, where several contexts share them."""
    hops = views.hops
    scores = consult(views, context, views if made is None else made)
    held_out, m = scores[:, context.rows[:8192]].float(), len(context.nodes)
    onehot, log_prior = context.onehot[:8192], context.prior.log()

    slope = _slopes(held_out, onehot, log_prior)
    logits = slope[:, None, None] * held_out + log_prior
    gain = ((logits.log_softmax(2) - log_prior) * onehot).sum(2).mean(1)
    sample = (views.ranking.rank < _SAMPLE_NODES).nonzero()[:, 0]
    anywhere = scores[:, sample].float()
    present = anywhere.flatten(1).any(1)
    fixed = fixed_weights(gain, slope, present, m)
    stacked = _stack(held_out, onehot, log_prior, fixed, present)

    entropy = -(context.prior * log_prior).sum().clamp_max(-0.05)
    consensus = anywhere.permute(1, 2, 0) @ (fixed + stacked)
    r = cosine(held_out, context.targets[:8192])
    certainty = r * math.sqrt(min(m, 1000) * (context.num_classes - 1))
    share = (2 * anywhere).softmax(2).mean(1)
    experts = [
        present.float(),
        2 * r,
        4 * (r - r.max()),
        (certainty / 3).asinh(),
        ((gain - gain.max()) * min(m, 1000) / 3).asinh() / 2,
        2 * gain / entropy,
        slope.log1p(),
        (4 * fixed).log1p(),
        (4 * stacked).log1p(),
        2 * cosine(anywhere, consensus),
        2 * torch.stack([cosine(s[None].float(), hops.mean @ s.float())[0] for s in scores]),
        held_out.square().mean((1, 2)).add(0.05).log(),
        anywhere.square().mean(2).sqrt().mean(1) * 2,
        (share - context.prior).abs().sum(1) * 2,
    ]
    graph, nodes = _graph_figures(views, context, entropy)
    return Evidence(
        hops,
        context,
        scores,
        fixed,
        stacked,
        torch.stack(experts, 1) * present[:, None],
        graph,
        nodes,
        views.bases,
    )


def fixed_weights(
    gain: Tensor, slope: Tensor, present: Tensor, labels: int, sharpness: float = FIXED_SHARPNESS
) -> Tensor:
    quality = sharpness * math.sqrt(labels) * gain
    return quality.masked_fill(~present, -1e9).softmax(0) * slope


def _slopes(held_out: Tensor, onehot: Tensor, log_prior: Tensor) -> Tensor:
    """The factor that calibrates each expert: Newton's method on its leave-one-out likelihood."""
    slope, own = held_out.new_zeros(len(held_out)), (held_out * onehot).sum((1, 2))
    for _ in range(7):
        weighted = (slope[:, None, None] * held_out + log_prior).softmax(2) * held_out
        mean = weighted.sum(2)
        curvature = (weighted * held_out).sum((1, 2)) - mean.square().sum(1) + 1
        step = (own - mean.sum(1) - (slope - 0.5)) / curvature.clamp_min(1)
        slope = (slope + step.clamp(-1, 1)).clamp_min(0.02)
    return slope


def _stack(
    held_out: Tensor, onehot: Tensor, log_prior: Tensor, start: Tensor, present: Tensor
) -> Tensor:
    """Logistic regression on the experts, with weights that are not negative and near `start`."""
    pull, scores = 8.0, held_out.permute(1, 2, 0).contiguous()
    flat, weights = scores.flatten(0, 1), start
    steps = 0.5 ** torch.arange(6, device=start.device)
    for _ in range(6):
        p = (scores @ weights + log_prior).softmax(1)
        weighted = scores * p[..., None]
        mean = weighted.sum(1)
        gradient = (p - onehot).flatten() @ flat + pull * (weights - start)
        free = (((weights > 0) | (gradient < 0)) & present).float()
        hessian = (weighted.flatten(0, 1).T @ flat - mean.T @ mean) * free * free[:, None]
        hessian.diagonal().add_(pull)
        trials = weights[:, None] - torch.linalg.solve(hessian, gradient * free)[:, None] * steps
        trials = trials.clamp_min(0)
        fit = ((scores @ trials + log_prior[:, None]).log_softmax(1) * onehot[..., None]).sum(
            (0, 1)
        )
        weights = trials[:, (fit - pull / 2 * (trials - start[:, None]).square().sum(0)).argmax()]
    return weights


def _graph_figures(views: Views, context: Context, entropy: Tensor) -> tuple[Tensor, Tensor]:
    hops, m, classes = views.hops, len(context.nodes), context.num_classes
    known = hops.degree.new_zeros(hops.num_nodes, 1 + classes)
    known[context.nodes, 0] = 1
    known[context.nodes, 1 + context.labels] = 1
    around = hops.edges @ known
    ends = around[context.nodes, 0].sum()
    chance = (around[context.nodes, 1:].sum(0) / ends.clamp_min(1e-6)).square().sum()
    agreeing = around[context.nodes, 1 + context.labels].sum()
    homophily = (agreeing - chance * ends) / ((1 - chance) * ends + 4)

    degree = hops.degree.log1p()
    own = views.own[:, :16]
    # Clamped to what pretraining covered: the mixer is never asked to extrapolate.
    graph: list[Tensor | float] = [
        math.log(min(m, 700)) / 2 - 2,
        math.log(min(m / classes, 300)) / 2 - 1,
        math.log(max(m / hops.num_nodes, 0.005)) / 2 + 1,
        math.log(min(classes, 16)) - 1.5,
        entropy / math.log(max(classes, 2)) * 4 - 3,
        float(context.prior.max() - context.prior.min() < 0.1 / classes),
        2 * homophily,
        ends.clamp_max(3000).log1p() / 3 - 1,
        degree.mean().clamp_max(3.7) - 2,
        degree.std(correction=0).clamp_max(1.3) * 2 - 1,
        2 * cosine(own[None], hops.mean @ own)[0],
        float(views.featureless),
        float(views.wide),
        float(bool(hops.sides)),
    ]
    nodes = [
        degree.clamp_max(5) / 2 - 1,
        (degree - degree.mean()).clamp(-3, 3),
        (hops.degree == 0).float(),
        around[:, :1].log1p().clamp_max(3),
    ]
    return degree.new_tensor([float(value) for value in graph]), torch.cat(nodes, 1)

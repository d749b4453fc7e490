"""The pretrained part: it weighs the experts, then corrects their verdict along the graph.

No weight belongs to a class, so the number and order of the classes are free.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, logsigmoid, one_hot, silu, softplus

from zoo.architectures.universal.algebra import by_block, cosine
from zoo.architectures.universal.clues import CLUE_FIGURES, decode
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.evidence import (
    DEGREES,
    EXPERT_FIGURES,
    GRAPH_FIGURES,
    NODE_FIGURES,
    Evidence,
)
from zoo.nn.pcconv import PCConv

HEADS = 3
_MESSAGES = 8
_CHANNELS = HEADS + _MESSAGES + 5
_TRACK = 3


class Mixer(nn.Module):
    def __init__(self, hidden: int, rounds: int, count: int, clues: bool) -> None:
        """`count` is the number of experts."""
        super().__init__()
        self.identity = nn.Parameter(torch.randn(count, hidden) * 0.3)
        self.describe = nn.Linear(EXPERT_FIGURES, hidden)
        self.summarize = _mlp(GRAPH_FIGURES + hidden + 2 * count, 2 * hidden, hidden)
        self.gate = _mlp(2 * hidden, 2 * hidden, HEADS + 2 + NODE_FIGURES, quiet=True)
        self.rounds = nn.ModuleList(Round(hidden) for _ in range(rounds))
        self.calibrate = _mlp(hidden + _TRACK + 1, hidden, 2, quiet=True)
        self.clues = Clues() if clues else None

    def forward(self, evidence: Evidence) -> Tensor:
        """(nodes, classes) logits."""
        return self.stages(evidence)[-1]

    def stages(self, evidence: Evidence) -> list[Tensor]:
        """The logits after mixing, and after each later step."""
        figures = evidence.experts
        present = figures[:, :1]
        tokens = silu(self.describe(figures) + self.identity) * present
        overview = [evidence.graph, tokens.mean(0), figures[:, 2] / 2, figures[:, 9] / 2]
        # Generated graphs differ from real ones in their details, so no one figure may decide.
        summary = self.summarize(dropout(torch.cat(overview), 0.1, self.training)).tanh()
        gates = self.gate(torch.cat([tokens, summary.expand_as(tokens)], 1))
        free, trust, local = gates.split([HEADS, 2, NODE_FIGURES], 1)
        weights = softplus(2 * free - 4) * present
        fitted = (trust.sigmoid() * torch.stack([evidence.fixed, evidence.stacked], 1)).sum(1)

        def mix(scores: Tensor, nodes: Tensor) -> Tensor:
            # An expert on the neighbours, say, deserves less weight at a node that has few.
            main = (fitted + weights[:, 0]) * 2 * (nodes @ local.T).sigmoid()
            by_node = torch.cat([main[..., None], weights[:, 1:].expand(len(nodes), -1, -1)], 2)
            return scores.float().mT @ by_node

        heads = by_block(mix, evidence.scores.transpose(0, 1), evidence.nodes)
        stages = [heads[..., 0] + evidence.context.prior.log()]
        record = _track_record(stages[0], evidence.context)
        summary = torch.cat([summary, record])
        for layer in self.rounds:
            stages.append(layer(stages[-1], heads, summary, evidence))
        if self.clues is not None:
            stages.append(self.clues(stages[0], stages[-1], record, evidence))
        return [*stages, self._calibrated(stages[-1], summary, evidence.context)]

    def _calibrated(self, logits: Tensor, summary: Tensor, context: Context) -> Tensor:
        """Sharpens or flattens, then allows for labels that nothing could have predicted."""
        sureness = logits.detach().softmax(1).amax(1).mean()
        heat, noise = self.calibrate(torch.cat([summary, 4 * sureness[None] - 2]))
        explained = (logits * heat.exp()).log_softmax(1) + logsigmoid(4 - 2 * noise)
        return explained.logaddexp(logsigmoid(2 * noise - 4) - math.log(context.num_classes))


class Round(nn.Module):
    """Treats the current probabilities as labels, and lets nodes learn from each other's."""

    def __init__(self, hidden: int, width: int = 12) -> None:
        super().__init__()
        self.low_pass = PCConv(order=4, terms=5, t=0, theta=[0, 0.25, 0.25, 0.25, 0.25])
        self.heterophilic = PCConv(order=2, terms=3, t=0.5, theta=[0, 0.5, 0.5], self_loops=0)
        self.read = nn.Linear(_CHANNELS, width, bias=False)
        self.locate = nn.Linear(NODE_FIGURES, width, bias=False)
        self.control = _mlp(
            hidden + _TRACK + 2 * _MESSAGES, 2 * hidden, _CHANNELS + 2 * width, quiet=True
        )
        self.sizes = [_CHANNELS, width, width]

    def forward(self, logits: Tensor, heads: Tensor, summary: Tensor, evidence: Evidence) -> Tensor:
        hops, context = evidence.hops, evidence.context
        p = logits.softmax(1)
        known = one_hot(context.labels, context.num_classes).to(p)
        belief = p.index_copy(0, context.nodes, known)
        mass = belief.mean(0) + 1e-3
        scale = (mass * context.num_classes).rsqrt()
        signal, error = (belief - mass) * scale, (belief - p) * scale

        coverage = (len(context.nodes) / hops.num_nodes) ** -0.5
        smoothed = self.low_pass.filter(hops.smooth, torch.cat([signal, error * coverage], 1))
        around = torch.cat([side @ signal for side in hops.sides or (hops.mean,)], 1)
        messages = [
            *smoothed.chunk(2, 1),
            self.heterophilic.filter(hops.mean, signal),
            _regressed(around, signal),
            *(basis @ (basis.T @ signal) for basis in evidence.bases),
        ]
        with torch.no_grad():
            messages += [_clustered(basis, belief, known, context) for basis in evidence.bases]
            # How far each message agrees with the present verdict, and with the known labels.
            heard = torch.stack(messages)
            agreement = [cosine(heard, signal), cosine(heard[:, context.nodes], known)]
        direct, shift, write = self.control(
            torch.cat([summary, *(2 * a - 1 for a in agreement)])
        ).split(self.sizes)
        by_class = torch.stack([context.prior.log(), mass.log()], 1)
        by_class = by_class - by_class.mean(0)

        def update(logits: Tensor, heads: Tensor, nodes: Tensor, *messages: Tensor) -> Tensor:
            level = logits - logits.mean(1, keepdim=True)
            own = [level / 2, logits.log_softmax(1).clamp_min(-8) / 4, 2 * logits.softmax(1)]
            x = torch.stack([*own, *(4 * message for message in messages)], 2)
            x = torch.cat([x, heads / 2, by_class.expand(len(x), -1, -1)], 2)
            hidden = silu(self.read(x) + (self.locate(nodes) + shift)[:, None])
            return level + x @ direct + hidden @ write

        return by_block(update, logits, heads, evidence.nodes, *messages)


class Clues(nn.Module):
    """Learns when to prefer the verdict of `decode` to that of the rounds."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.judge = _mlp(CLUE_FIGURES + _TRACK + 2, width, 2, quiet=True)

    def forward(self, mixed: Tensor, logits: Tensor, record: Tensor, evidence: Evidence) -> Tensor:
        decoded = decode(mixed, evidence.bases[0], evidence.hops, evidence.context)
        trust, heat = self.judge(torch.cat([decoded.figures, record, evidence.graph[DEGREES]]))
        verdict = logits - logits.mean(1, keepdim=True)
        verdict = verdict - verdict.mean(0)
        size = (verdict.square().mean() + 1e-8).sqrt() * heat.exp()
        return logits + (3 * trust - 2).sigmoid() * (size * decoded.scores - verdict)


@torch.no_grad()
def _track_record(logits: Tensor, context: Context) -> Tensor:
    """Of the mix on the labelled rows, where every expert's score is a held-out one."""
    p = logits[context.rows].softmax(1)
    right = context.onehot.gather(1, p.argmax(1, keepdim=True)).mean()
    return 4 * torch.stack([right - 0.5, right - context.prior.max(), p.amax(1).mean() - right])


def _clustered(basis: Tensor, belief: Tensor, known: Tensor, context: Context) -> Tensor:
    """Self-training in the span of `basis`: class borders drift to where few nodes lie."""
    for _ in range(3):
        mass = belief.mean(0) + 1e-3
        scores = basis @ (basis.T @ ((belief - mass) * mass.rsqrt()))
        scores = scores / scores.square().mean().sqrt().clamp_min(1e-6)
        belief = (2 * scores).softmax(1).index_copy_(0, context.nodes, known)
    return scores / 6


def _regressed(inputs: Tensor, signal: Tensor) -> Tensor:
    """The part of `signal` that `inputs` explain: here, which classes sit beside which."""
    gram = inputs.T @ inputs
    penalty = 0.05 * gram.diagonal().mean() + 1e-3
    eye = torch.eye(len(gram), device=gram.device)
    return inputs @ torch.linalg.solve(gram + penalty * eye, inputs.T @ signal)


def _mlp(in_feats: int, hidden: int, out_feats: int, quiet: bool = False) -> nn.Sequential:
    """A `quiet` one starts with no output, so that pretraining starts from the fitted weights."""
    last = nn.Linear(hidden, out_feats)
    if quiet:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(in_feats, hidden), nn.SiLU(), last)

"""The universal network: closed-form experts on views of any graph, and a pretrained mixer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from zoo.architectures import base
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.evidence import Evidence, gather
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.mixer import Mixer
from zoo.architectures.universal.panel import panel_size
from zoo.architectures.universal.stored import CarriedViews, StoredExperts
from zoo.architectures.universal.views import Views
from zoo.errors import ZooError
from zoo.nn.adjacency import Adjacency
from zoo.nn.checks import check_choice, check_count, check_number
from zoo.nn.linear import Features

MAX_CLASSES = 500
# Nodes times classes. The experts' scores and the mixer's messages take about 160 bytes for each.
MAX_SCORES = 200_000_000


@dataclass(frozen=True)
class Options:
    mixer_width: int = 32
    rounds: int = 2  # of PC-Conv over the class scores
    amounts: bool = False  # whether experts also read how much each row of wide features holds
    clues: bool = False  # whether features are also read as evidence of the neighbours' classes
    hidden: int = 128  # of the stored experts
    dropout: float = 0.2
    directed: bool = False  # whether the stored experts tell in- from out-neighbours

    def __post_init__(self) -> None:
        check_count("mixer_width", self.mixer_width, 1, 1024)
        check_count("rounds", self.rounds, 0, base.MAX_LAYERS)
        check_count("hidden", self.hidden, 1, base.MAX_HIDDEN)
        check_number("dropout", self.dropout, 0, 1)
        check_choice("amounts", self.amounts, False, True)
        check_choice("clues", self.clues, False, True)
        check_choice("directed", self.directed, False, True)


class Universal(base.Network):
    """`in_context` takes any features and classes. Given sizes, it also has stored experts, and
    `forward` is their prediction."""

    options_type = Options
    sizes_optional = True
    # How much of a prediction comes from the context, when it is as large as in fine-tuning.
    trust: Tensor

    def __init__(
        self, in_feats: int | None, num_classes: int | None, options: Options, task: str
    ) -> None:
        super().__init__()
        if task != "node":
            raise ZooError(
                "The universal model classifies nodes, not whole graphs. For a graph task, "
                "fine-tune a checkpoint such as gunet-proteins."
            )
        self.task, self.directed, self.amounts = task, options.directed, options.amounts
        count = panel_size(options.amounts)
        self.mixer = Mixer(options.mixer_width, options.rounds, count, options.clues)
        if in_feats is not None and num_classes is not None:
            self.views = CarriedViews(in_feats, options.directed, options.amounts)
            width = sum(self.views.widths)
            self.experts = StoredExperts(width, options.hidden, num_classes, options.dropout)
            self.register_buffer("trust", torch.zeros(()))

    def forward_nodes(self, adjacency: Adjacency, feat: Features) -> Tensor:
        return self.experts.hidden(self.carried(adjacency, feat))

    def forward(self, adjacency: Adjacency, feat: Features) -> Tensor:
        return self.experts(self.carried(adjacency, feat))

    def carried(self, adjacency: Adjacency, feat: Features) -> Tensor:
        return self.views(Hops.of(adjacency, self.directed), feat)

    @torch.no_grad()
    def in_context(self, views: Views, targets: Tensor, num_classes: int) -> Tensor:
        """Probabilities, from `targets` that are -1 where unknown. Known nodes keep their label."""
        known = targets >= 0
        present = targets[known].unique()
        out = torch.zeros(len(targets), num_classes, device=targets.device)
        out[:, present] = self.mixer(evidence(views, targets)).softmax(1)
        out[known] = torch.eye(num_classes, device=targets.device)[targets[known]]
        return out


def evidence(views: Views, targets: Tensor) -> Evidence:
    """On the classes that occur in `targets`, in ascending order."""
    present = targets[targets >= 0].unique()
    if len(present) > MAX_CLASSES or len(present) * len(targets) > MAX_SCORES:
        raise ZooError(
            f"{len(targets):,} nodes with {len(present):,} classes are too many to predict in "
            f"context: the limits are {MAX_CLASSES} classes, and {MAX_SCORES:,} for nodes times "
            "classes. Fine-tune a pcnet checkpoint instead."
        )
    numbers = torch.searchsorted(present, targets).masked_fill(targets < 0, -1)
    return gather(views, Context(numbers, len(present), views.ranking))

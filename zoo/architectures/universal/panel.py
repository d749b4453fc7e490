"""The panel: which expert reads which view. Checkpoints depend on this list and its order."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor

from zoo.architectures.universal.algebra import centred
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.experts import kernel, linear, nearest
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.views import FAR, Views

Expert = Callable[[Tensor, Context], Tensor]


def _vote(view: Tensor, context: Context) -> Tensor:
    return view


_KINDS: dict[str, Expert] = {
    "linear": linear,
    "kernel": kernel,
    "large kernel": partial(kernel, landmarks=1024),
    "nearest": nearest,
    "vote": _vote,
}
_READERS = {
    "own": ("linear", "kernel"),
    "own-sharp": ("linear", "nearest"),
    "own-smooth": ("linear",),
    "near": ("linear",),
    "far": ("linear", "kernel"),
    "far-sharp": ("linear", "nearest"),
    "heterophilic": ("linear",),
    "neighbours": ("linear", "nearest"),
    "two-hop": ("linear",),
    "own+neighbours": ("linear",),
    "structure": ("kernel", "nearest"),
    "position": ("kernel",),
    "region": ("linear",),
    "links": ("nearest",),
    "in-neighbours": ("linear",),
    "in-links": ("nearest",),
    "out-neighbours": ("linear",),
    "out-links": ("nearest",),
    "joint": ("kernel",),
    "labels-1": ("vote",),
    "labels-2": ("vote",),
    "labels-far": ("vote",),
    "labels": ("linear",),
    "joint+labels": ("linear", "large kernel"),
    "amount": ("kernel",),
    "own+amount": ("linear",),
    "profile": ("kernel",),
}
EXPERTS = tuple((view, kind) for view, kinds in _READERS.items() for kind in kinds)


def panel_size(amounts: bool) -> int:
    """The last experts are those of the option `amounts`."""
    return len(EXPERTS) if amounts else EXPERTS.index(("amount", "kernel"))


def consult(views: Views, context: Context, made: Iterable[tuple[str, Tensor]]) -> Tensor:
    """(experts, nodes, classes) scores, on one scale. An expert without a view scores 0."""
    shape = (panel_size(views.amounts), context.num_nodes, context.num_classes)
    scores = context.targets.new_zeros(shape, dtype=torch.float16)
    for name, view in _with_label_views(made, views.hops, context):
        for kind in _READERS[name]:
            # Least squares scores a class in proportion to its share, which would bury rare ones.
            score = _KINDS[kind](view, context) * context.prior.rsqrt()
            score -= score.mean(1, keepdim=True)
            size = score.square().mean().sqrt()
            if size > 1e-5:
                scores[EXPERTS.index((name, kind))] = score.div_(size).clamp_(-12, 12)
    return scores


def _with_label_views(
    views: Iterable[tuple[str, Tensor]], hops: Hops, context: Context
) -> Iterator[tuple[str, Tensor]]:
    for name, view in views:
        yield name, view
        if name == "joint":
            joint = view
    mean = hops.mean
    heard = {
        "labels-1": context.spread(lambda y: mean @ y),
        "labels-2": context.spread(lambda y: mean @ (mean @ y)),
        "labels-far": _softened(context.spread(lambda y: FAR.filter(hops.smooth, y))),
    }
    yield from heard.items()
    parts = list(heard.values())
    for there, back in zip(hops.sides, hops.sides[::-1], strict=True):
        parts.append(context.spread(lambda y: there @ y))  # noqa: B023
        parts.append(context.spread(lambda y: there @ (back @ y)))  # noqa: B023
    labels = centred(torch.cat([centred(part) for part in parts], 1))
    yield "labels", labels
    yield "joint+labels", torch.cat([0.85 * joint, 0.5 * labels], 1)


def _softened(heard: Tensor) -> Tensor:
    """A faint signal from afar says nearly as much as a strong one."""
    size = heard.norm(dim=1, keepdim=True)
    return heard / (size + 0.1 * size.mean() + 1e-12)

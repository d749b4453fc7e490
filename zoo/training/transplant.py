"""Carries the weights that still mean something from one model into another."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from zoo.checkpoint.config import Config
from zoo.model import Model, shapes

# Positions in the new model, and the positions in the old one that mean the same.
Match = tuple[list[int], list[int]]
# What a loosened matrix keeps of its direction; the rest is random.
LOOSE_SHARE = 0.6


@dataclass
class Transplant:
    """Tensor names. One that is `partly` kept has some input rows or class columns that are new."""

    kept: list[str] = field(default_factory=list)
    loosened: list[str] = field(default_factory=list)
    partly: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    def describe(self) -> str:
        parts = {
            "Kept": self.kept,
            "Kept, blended with random weights": self.loosened,
            "Partly kept": self.partly,
            "New": self.new,
        }
        return "\n".join(f"{title}: {_brief(names)}" for title, names in parts.items() if names)


def match(old: list[object] | None, new: list[object] | None) -> Match:
    places = {name: place for place, name in enumerate(old or ())}
    shared = [(place, places[name]) for place, name in enumerate(new or ()) if name in places]
    return [pair[0] for pair in shared], [pair[1] for pair in shared]


def transplant(
    source: Model,
    target: Model,
    columns: Match,
    classes: Match,
    redraw: str | None = None,
    loosen: bool = False,
) -> Transplant:
    """Copies into `target`, but for tensors whose name ends in `redraw`.

    With `loosen`, whole matrices are shrunk and perturbed (Ash and Adams, NeurIPS 2020), and other
    tensors but the filters start afresh: layers that were fitted to other inputs generalise worse
    than random ones.
    """
    old, report = source.built.state_dict(), Transplant()
    # Probing the shapes finds the input and class weights of any architecture, a user's too.
    tied = [
        (_axes(target.config, "in_feats"), columns),
        (_axes(target.config, "num_classes"), classes),
    ]
    for name, tensor in target.built.state_dict().items():
        matches = {axes[name]: pairs for axes, pairs in tied if name in axes}
        # A bias means nothing without the weights that it was added to.
        orphan = name.endswith(".bias") and name.removesuffix("bias") + "weight" in report.new
        usable = name in old and not orphan and not (redraw and name.endswith(redraw))
        if usable and loosen and not matches and not name.endswith("theta"):
            blended = tensor.ndim == 2 and _blend(old[name], tensor)
            (report.loosened if blended else report.new).append(name)
            continue
        copied = _copy(old[name], tensor, matches) if usable else 0
        group = report.kept if copied == tensor.numel() else report.partly if copied else report.new
        group.append(name)
    return report


def _blend(old: Tensor, new: Tensor) -> bool:
    """Turns the random `new` towards `old`, and keeps about its length."""
    if old.shape != new.shape or not old.is_floating_point() or not old.any():
        return False
    direction = old.to(new) * (new.norm() / old.norm().item())
    new.mul_((1 - LOOSE_SHARE**2) ** 0.5).add_(direction, alpha=LOOSE_SHARE)
    return True


def _copy(old: Tensor, new: Tensor, matches: dict[int, Match]) -> int:
    free = [axis for axis in range(new.ndim) if axis not in matches]
    if old.ndim != new.ndim or -1 in matches or any(old.shape[a] != new.shape[a] for a in free):
        return 0
    if not matches:
        return new.copy_(old).numel()
    pairs = [matches.get(axis) or ([*range(size)],) * 2 for axis, size in enumerate(new.shape)]
    there, here = (
        torch.meshgrid(*(torch.tensor(p[side], dtype=torch.long) for p in pairs), indexing="ij")
        for side in (0, 1)
    )
    new[there] = old[here].to(new)
    return there[0].numel()


def _axes(config: Config, size: str) -> dict[str, int]:
    """The axis of each tensor that has `size` as its length; -1 if it depends on it otherwise."""
    count = getattr(config, size)
    before, after = shapes(config), shapes(replace(config, **{size: count + 1}))
    axes = {}
    for name, shape in before.items():
        changed = [a for a, length in enumerate(after.get(name, shape)) if length != shape[a]]
        if changed:
            axes[name] = changed[0] if len(changed) == 1 and shape[changed[0]] == count else -1
    return axes


def _brief(names: list[str]) -> str:
    """Layers by name, with their numbers folded: `layers.*.bias (5)`."""
    groups: dict[str, list[str]] = {}
    for name in names:
        pattern = ".".join("*" if part.isdigit() else part for part in name.split("."))
        groups.setdefault(pattern, []).append(name)
    return ", ".join(
        found[0] if len(found) == 1 else f"{pattern} ({len(found)})"
        for pattern, found in groups.items()
    )

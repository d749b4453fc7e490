"""Adam, with a learning rate and a weight decay for each part of a network."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from zoo.errors import ZooError
from zoo.nn.linear import Linear
from zoo.training.settings import Training


@dataclass(frozen=True)
class Slot:
    weight: nn.Parameter
    mean: Tensor
    square: Tensor
    steps: Tensor


class Optimizer:
    """Calls torch's fused step directly. `torch.optim.Adam` imports the compiler, which takes
    seconds, and its bookkeeping is a tenth of an epoch on a small graph."""

    def __init__(self, network: nn.Module, settings: Training) -> None:
        self.groups: dict[tuple[float, float], list[Slot]] = {}
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                moments = (torch.zeros_like(weight), torch.zeros_like(weight))
                slot = Slot(weight, *moments, torch.zeros((), device=weight.device))
                self.groups.setdefault(_rates(name, settings), []).append(slot)
        self.sparsity = settings.sparsity
        self.thinned = _feature_weights(network) if settings.sparsity else []

    def step(self) -> None:
        """Applies the gradients and clears them."""
        for weight in self.thinned:
            if weight.grad is not None:
                lengths = weight.detach().norm(dim=1, keepdim=True).clamp_min_(1e-6)
                weight.grad.addcdiv_(weight.detach(), lengths, value=self.sparsity)
        for (lr, decay), group in self.groups.items():
            slots = [slot for slot in group if slot.weight.grad is not None]
            with torch.no_grad():
                adam(
                    [slot.weight for slot in slots],
                    [slot.weight.grad for slot in slots],  # type: ignore[misc]
                    [slot.mean for slot in slots],
                    [slot.square for slot in slots],
                    [],
                    [slot.steps for slot in slots],
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=lr,
                    weight_decay=decay,
                    eps=1e-8,
                    maximize=False,
                )
            for slot in slots:
                slot.weight.grad = None


def _feature_weights(network: nn.Module) -> list[nn.Parameter]:
    found = [m.weight for m in network.modules() if isinstance(m, Linear) and m.reads_features]
    if not found:
        raise ZooError("sparsity is a setting for the architectures pcnet, gunet, gcn and mlp.")
    return found


def _rates(name: str, s: Training) -> tuple[float, float]:
    if name.rpartition(".")[2] == "theta":
        return s.lr if s.filter_lr is None else s.filter_lr, s.filter_decay
    if name.startswith("head."):
        lr = s.lr if s.head_lr is None else s.head_lr
        return lr, s.weight_decay if s.head_decay is None else s.head_decay
    return s.lr, s.weight_decay

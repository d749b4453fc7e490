"""Training on a GPU, where a small graph's epoch is mostly the cost of launching its kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from zoo.model import Model
from zoo.nn.sparse import has_triton
from zoo.training.feeds import Batch
from zoo.training.loop import Trainer
from zoo.training.settings import Training


def repeats_itself(model: Model, settings: Training) -> bool:
    """Whether every epoch on the whole graph runs the same GPU kernels on the same memory."""
    config = model.config
    fixed = config.architecture in ("pcnet", "gcn", "mlp") and config.task == "node"
    changing = settings.edge_dropout or settings.consistency
    return fixed and not changing and has_triton(model.device)


class ReplayTrainer(Trainer):
    """Records both passes of its second epoch as CUDA graphs, and replays them from then on."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.weights = list(self.network.parameters())
        self.pool = torch.cuda.graph_pool_handle()
        self.graphs: dict[str, tuple[torch.cuda.CUDAGraph, Any] | None] = {}

    def backward(self, batch: Batch) -> Tensor:
        def work() -> tuple[Tensor, list[Tensor | None]]:
            return Trainer.backward(self, batch), [weight.grad for weight in self.weights]

        loss, grads = self._replayed("train", work)
        for weight, grad in zip(self.weights, grads, strict=True):
            weight.grad = grad
        return loss

    def judge(self, batch: Batch) -> Tensor:
        return self._replayed("validate", lambda: Trainer.judge(self, batch))

    def _replayed(self, name: str, work: Callable[[], Any]) -> Any:
        if name not in self.graphs:
            self.graphs[name] = None
            return work()  # prepares the graph and compiles, which cannot be recorded
        with torch.cuda.device(self.device):
            graph, out = self.graphs[name] = self.graphs[name] or self._recorded(work)
            graph.replay()
        return out

    def _recorded(self, work: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        # Not `torch.cuda.graph`, which in some releases collects garbage for longer than a run.
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(_stream(self.device)):
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                return graph, work()
            finally:
                graph.capture_end()


@cache
def _stream(device: torch.device) -> torch.cuda.Stream:
    """One for all runs, since cuBLAS keeps a workspace for each."""
    return torch.cuda.Stream(device)

"""Pretrained graph models on DGL: Graph U-Nets and PC-Conv."""

from typing import Any

from zoo import notes
from zoo.dgl_setup import prepare_dgl
from zoo.errors import ZooError
from zoo.importing import late

__version__ = "0.1.0"

# Names resolve on first use, so that `zoo list` and `zoo --help` need not import torch.
_HOMES = {
    "Data": "zoo.data.data",
    "Model": "zoo.model",
    "create": "zoo.making",
    "evaluate": "zoo.training.evaluation",
    "finetune": "zoo.training.finetuning",
    "fit": "zoo.training.fitting",
    "list_models": "zoo.checkpoint.bundled",
    "load": "zoo.making",
    "load_dataset": "zoo.data.catalogue",
    "partition": "zoo.training.large.hosts.partitioning",
    "publish": "zoo.publishing",
    "publish_all": "zoo.publishing",
    "read": "zoo.data.reading",
    "register": "zoo.architectures.registry",
    "train": "zoo.training.runs",
    "tune": "zoo.training.tuning",
}
__all__ = ["ZooError", "nn", "plot", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(late(_HOMES[name]), name)
    if name in ("nn", "plot"):
        return late(f"zoo.{name}")
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


notes.set_up()
prepare_dgl()

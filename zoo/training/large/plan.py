"""Which path a run takes, and where it keeps its state."""

import logging
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.large.way import HOPS, PARTS, Way, divisible, linear
from zoo.model import Model
from zoo.nn.checks import check_choice, check_count
from zoo.training.settings import ON_EVERY_NODE, Training
from zoo.training.state import State, identity

log = logging.getLogger("zoo")

_KEYWORDS = ("hops", "parts", "batch_nodes", "state")


@dataclass(frozen=True)
class Plan:
    """Keywords of `fit`, `finetune` and `train`. See docs/large-graphs.md.

    Attributes:
        hops: Train a linear PCNet by mini-batches of hops, which are computed once and stored.
        parts: Train on this many subgraphs, one in memory at a time.
        batch_nodes: The nodes in a step, with `hops`.
        state: A folder in which the run saves its state, and from which it goes on.
        name, stage: Of this run's files in that folder. The stages of a run share their hops.
    """

    hops: bool = False
    parts: int | None = None
    batch_nodes: int | None = None
    state: str | os.PathLike[str] | None = None
    name: str = "fit"
    stage: str = "state"

    def __post_init__(self) -> None:
        check_choice("hops", self.hops, False, True)
        if self.parts is not None:
            check_count("parts", self.parts)
            if self.hops:
                raise ZooError("Choose one of hops and parts.")
        if self.batch_nodes is not None:
            check_count("batch_nodes", self.batch_nodes)
            if not self.hops:
                raise ZooError(f"batch_nodes goes with {HOPS}.")
        if not isinstance(self.state, str | os.PathLike | None):
            raise ZooError(f"state must be the path of a folder; got {self.state!r}.")

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> "Plan":
        """Removes its own keywords from `keywords`."""
        return cls(**{name: keywords.pop(name) for name in _KEYWORDS if name in keywords})

    @property
    def large(self) -> bool:
        return self.hops or self.parts is not None

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords that bear on the result, as a checkpoint records them."""
        counts = {"parts": self.parts, "batch_nodes": self.batch_nodes}
        chosen = {name: int(count) for name, count in counts.items() if count is not None}
        return {"hops": True} | chosen if self.hops else chosen

    def way(self, checked: bool = True) -> Way:
        """How the same model is run on the same graph."""
        return Way(self.hops, self.parts, checked)

    def check(self, model: Model, settings: Training) -> None:
        if self.hops and divisible(model.config) and not linear(model.network):
            raise ZooError(
                f"{HOPS} is for the linear PCNet: one layer, no activation and no norm. For this "
                f"model, use {PARTS.format('N')}."
            )
        for name in ON_EVERY_NODE:
            if self.large and getattr(settings, name):
                raise ZooError(
                    f"The {name} loss needs every node in each step, so it cannot go with hops or "
                    f"parts. Set {name}=0."
                )
        if self.parts is not None and model.config.options.get("norm") == "batch":
            log.info(
                "Batch normalisation sees one part at a time, and parts differ in their classes. "
                'If the scores are poor, create the model with norm="layer".'
            )
        if self.hops and settings.edge_dropout:
            raise ZooError("Stored hops cannot drop edges. Set edge_dropout=0, or use parts.")

    def check_comparable(self, compare: bool) -> None:
        if compare and self.large:
            raise ZooError("compare trains on the whole graph, so it cannot go with hops or parts.")

    def check_plain(self, what: str) -> None:
        if self.large or self.state is not None:
            raise ZooError(f"{what} takes none of hops, parts and state.")

    def file(self, ending: str) -> Path:
        assert self.state is not None
        folder = Path(self.state).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ZooError(f"Cannot use {folder} as the state folder: {error.strerror}.") from None
        return folder / f"{self.name}.{ending}"

    def saved(
        self, model: Model, data: str | None, settings: Training, kind: type[State] = State
    ) -> State | None:
        """The state of this run, given its data's digest. That of another run is refused."""
        if self.state is None or data is None:
            return None
        chosen = asdict(settings) | {"hops": False} | self.choices
        run = identity(data, model.config, chosen, model.built.state_dict())
        return kind(self.file(f"{self.stage}.safetensors"), run)

    def finish(self) -> None:
        """Deletes the stored hops, which a finished run never reads again."""
        if self.state is not None and self.hops:
            for ending in ("hops.json", "hops"):
                self.file(ending).unlink(missing_ok=True)


WHOLE = Plan()

"""`create` and `load`: the two ways to a `Model`."""

import os
from typing import Any

import numpy as np

from zoo.architectures import registry
from zoo.checkpoint import folder as folders
from zoo.checkpoint.config import Config
from zoo.checkpoint.sources import resolve
from zoo.errors import ZooError
from zoo.in_context import InContextModel
from zoo.model import Model, check_device, shapes
from zoo.nn.checks import check_choice


def create(
    architecture: str,
    in_feats: int | None = None,
    num_classes: int | None = None,
    *,
    task: str = "node",
    directed: bool = False,
    **options: Any,
) -> Model:
    """An untrained model. `fit` sets the sizes that are left out.

    Args:
        task: "node", or "graph" to classify whole graphs.
        directed: Tell an arc from its mirror. `fit` also does so when the data says `directed`.
    """
    check_choice("task", task, "node", "graph")
    sizes = [int(n) if isinstance(n, np.integer) else n for n in (in_feats, num_classes)]
    options = registry.complete(architecture, options)
    if directed:
        options = registry.for_arcs(architecture, options)
    config = Config(architecture, options, task, sizes[0], sizes[1], directed=bool(directed))
    return _kind(architecture)(config)


def load(
    source: str | os.PathLike[str], *, revision: str | None = None, device: str = "cpu"
) -> Model:
    """A bundled checkpoint, a folder, or `owner/repo` on the Hub, in eval mode."""
    place = check_device(device)
    config, state = folders.read(resolve(source, revision))
    expected = shapes(config)
    found = {name: tensor.shape for name, tensor in state.items()}
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            wanted, held = (tuple(s[name]) if name in s else "nothing" for s in (expected, found))
            raise ZooError(
                f"The weights of {source} do not fit its config: for {name!r} the config asks "
                f"for {wanted} and the file holds {held}."
            )
    model = _kind(config.architecture)(config, state).eval()
    return model if place == model.device else model.to(place)


def as_model(source: Model | str | os.PathLike[str]) -> Model:
    return source if isinstance(source, Model) else load(source)


def _kind(architecture: str) -> type[Model]:
    """The class that wraps an architecture's network."""
    return InContextModel if architecture == "universal" else Model

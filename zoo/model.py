"""`Model`: a network with its config and its feature encoding."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dgl
import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from zoo.architectures import registry
from zoo.architectures.base import Network
from zoo.checkpoint import folder as folders
from zoo.checkpoint.config import Config
from zoo.data.data import Data
from zoo.data.encoding import Encoding
from zoo.data.structure import structural_features
from zoo.errors import ZooError
from zoo.large import needs, results
from zoo.large.chunks import in_chunks
from zoo.large.lazy import LazyInputs, reader
from zoo.large.parts import PartRows, Parts
from zoo.large.results import Destination
from zoo.large.shelf import Rows
from zoo.large.way import Way, current
from zoo.nn.adjacency import Adjacency
from zoo.nn.inputs import Inputs
from zoo.nn.kernels import CPU, single_pass
from zoo.nn.linear import Features, as_features, undrawn


class Model(nn.Module):
    """Made by `zoo.create` or `zoo.load`.

    Attributes:
        config: what `config.json` holds.
        network: the bare network; None until `fit` has set the sizes that `create` left out.
        encoding: how features become the network's input; None until `fit`.
    """

    def __init__(self, config: Config, state: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.network: Network | None = None
        # Follows `.to()`, so that a network built later lands in the same place.
        self._place: Tensor
        self.register_buffer("_place", torch.empty(0), persistent=False)
        self._drawn: list[float] = []
        self.configure(config)
        if state is not None:
            self._restore(state)
        elif config.in_feats is not None and config.num_classes is not None:
            self.rebuild()

    def _restore(self, state: dict[str, Tensor]) -> None:
        with torch.random.fork_rng(devices=[]), undrawn():
            self.network = registry.build(*_blueprint(self.config))
        self.network.load_state_dict(state)
        self.mark_scored()

    def configure(self, config: Config) -> None:
        self.config = config
        self.encoding = None if config.encoding is None else Encoding.from_dict(config.encoding)

    def rebuild(self) -> None:
        """Draws new weights for the config, from torch's random state."""
        shapes(self.config)
        network = registry.build(*_blueprint(self.config)).to(self._place)
        self.network = network.train(self.training)
        self._drawn = self._sums()

    @property
    def untouched(self) -> bool:
        """Whether the weights are still the random ones that it was made with."""
        return self.network is None or self._drawn == self._sums()

    def _sums(self) -> list[float]:
        return [p.detach().cpu().numpy().sum(dtype=np.float64) for p in self.parameters()]

    @property
    def device(self) -> torch.device:
        return self._place.device

    @property
    def built(self) -> Network:
        if self.network is None:
            raise ZooError(
                "This model has no weights yet: call zoo.fit, or give zoo.create both in_feats "
                "and num_classes."
            )
        return self.network

    def forward(
        self, graph: dgl.DGLGraph, feat: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """Logits, from raw features: the checkpoint's scaling and edge direction apply here."""
        return self.built(*self._arguments(graph, feat, edge_weight))

    def forward_features(
        self, graph: dgl.DGLGraph, feat: Tensor | None = None, edge_weight: Tensor | None = None
    ) -> Tensor:
        """The embeddings that `embed` returns, as a tensor with gradients."""
        return self.built.forward_features(*self._arguments(graph, feat, edge_weight))

    def predict(
        self, data: Data, *, chunked: bool = False, parts: int | None = None
    ) -> pd.DataFrame:
        """By id: the predicted `label`, then each class's probability, named `p_<class>`.

        Args:
            chunked: Runs a one-layer PCNet block by block through the disk, to the same result.
            parts: Runs on this many subgraphs, which leaves out some of the arcs between them.
        """
        with self.running(Way(chunked, parts)):
            probabilities, classes = self.classify(data)
        return results.prediction_table(probabilities, self._ids(data), classes)

    def embed(self, data: Data, *, chunked: bool = False, parts: int | None = None) -> pd.DataFrame:
        """By id: the hidden representation after propagation, in columns `e0`, `e1`, ..."""
        with self.running(Way(chunked, parts)):
            return results.embedding_table(self.embeddings(data), self._ids(data))

    def predict_to(
        self, out: Destination, data: Data, *, chunked: bool = False, parts: int | None = None
    ) -> None:
        """Streams `predict` to CSV, TSV or Parquet, or its probabilities alone to `.npy`."""
        self._write(out, data, "predict", Way(chunked, parts))

    def embed_to(
        self, out: Destination, data: Data, *, chunked: bool = False, parts: int | None = None
    ) -> None:
        """Streams `embed` to CSV, TSV, Parquet or `.npy`; None is CSV on standard output."""
        self._write(out, data, "embed", Way(chunked, parts))

    def probabilities(self, data: Data) -> Tensor:
        return results.finite(self._infer("predict", data)[:]).softmax(dim=1)

    def classify(self, data: Data, hidden: Tensor | None = None) -> tuple[Tensor, list[Any]]:
        """Probabilities and their classes, made without reading the labels of the `hidden` rows."""
        return self.probabilities(data), self.classes

    def embeddings(self, data: Data) -> Tensor:
        return results.finite(self._infer("embed", data)[:])

    @property
    def classes(self) -> list[Any]:
        return self.config.classes or list(range(self.config.num_classes or 0))

    def targets(self, data: Data) -> Tensor:
        """The data's labels as positions in `classes`; arbitrary at rows that have none."""
        return torch.tensor([self.classes.index(name) for name in data.classes])[data.targets]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the config, the weights and the card: all of them, or none."""
        state = {
            name: (tensor.float() if tensor.is_floating_point() else tensor).cpu().contiguous()
            for name, tensor in self.built.state_dict().items()
        }
        config = self.config
        if config.results is not None and not self._as_scored():
            config = replace(config, results=None)
        from zoo.checkpoint.card import render  # loading needs no templates

        self.config = folders.write(folder, config, state, render)

    def mark_scored(self) -> None:
        """Ties the config's results to the present weights; other weights save without them."""
        self._scored = self._sums()

    def _as_scored(self) -> bool:
        return getattr(self, "_scored", None) == self._sums()

    def inputs(self, data: Data) -> Inputs:
        """`data` as the network takes it, on the CPU."""
        check_data(data)
        like = self._place.cpu()
        feat = as_features(self._encoding().transform(data), data.graph.num_nodes(), like)
        return Inputs(self._arcs(data), feat)

    def lazy_inputs(self, data: Data) -> LazyInputs:
        """The same, with features that are encoded a block of rows at a time."""
        encoding = self._encoding()
        read = reader(encoding, data)
        return LazyInputs(self._arcs(data), read, encoding.width, data.graph.num_nodes())

    @contextmanager
    def running(self, way: Way) -> Iterator[None]:
        """For a while, `probabilities` and `embeddings` run in this way."""
        way.check(self.config, self.network)
        before = current.set(way)
        try:
            yield
        finally:
            current.reset(before)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Eval mode and no gradients, for a while."""
        learning = [module for module in self.modules() if module.training]
        try:
            with torch.no_grad(), single_pass():
                if learning:
                    self.eval()
                yield
        finally:
            for module in learning:
                module.training = True

    def _infer(self, job: str, data: Data) -> Rows:
        """Logits for "predict", or embeddings for "embed"."""
        check_data(data)
        network, way = self.built, current.get()
        method = network.forward_features if job == "embed" else network
        needs.require(network, self.config, data, job, way)
        with self.evaluating():
            if way.chunked:
                return in_chunks(network, self.lazy_inputs(data), job == "embed")  # type: ignore[arg-type]
            if way.parts is not None:
                return PartRows(method, Parts(self.lazy_inputs(data), way.parts), self.device)
            parts = (part.to(self.device) for part in self.inputs(data).chunks())
            outputs = [method(*part).float().cpu() for part in parts]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def _write(self, out: Destination, data: Data, job: str, way: Way) -> None:
        check_data(data)
        ids, embed = self._ids(data), job == "embed"
        results.check_destination(out, len(ids) * needs.output_width(self.config, job))
        with self.running(way):
            if not way.whole:
                rows, classes = results.Finished(self._infer(job, data), not embed), self.classes
            else:
                rows, classes = (self.embeddings(data), []) if embed else self.classify(data)  # type: ignore[assignment]
        results.stream(rows, ids, None if embed else classes, out)

    def _arcs(self, data: Data) -> Adjacency:
        weight = data.edge_weight if self.encoding is None else self.encoding.edge_weight(data)
        return self._adjacency(data.graph, weight, CPU)

    def _arguments(
        self, graph: dgl.DGLGraph, feat: Tensor | None, edge_weight: Tensor | None
    ) -> tuple[Adjacency, Features]:
        adjacency, encoding = self._adjacency(graph, edge_weight, self.device), self._encoding()
        if feat is None:
            if encoding.kind != "structure":
                raise ZooError(f"The model expects {encoding.width:,} features per node; got none.")
            feat = torch.from_numpy(structural_features(graph.cpu(), encoding.directed))
        feat = encoding.normalize(torch.as_tensor(feat))
        return adjacency, as_features(feat, adjacency.num_nodes, self._place)

    def _adjacency(
        self, graph: dgl.DGLGraph, edge_weight: Tensor | None, device: torch.device
    ) -> Adjacency:
        if self.config.directed:
            return Adjacency.of(graph, edge_weight, "directed", device, self._place.dtype)
        return Adjacency.of(graph, edge_weight, "undirected", device, self._place.dtype)

    def _encoding(self) -> Encoding:
        self.built  # noqa: B018  (refuses a model with no sizes)
        return self.encoding or Encoding("matrix", self.config.in_feats or 0)

    def _ids(self, data: Data) -> pd.Index:
        return data.graph_ids if self.config.task == "graph" else data.node_ids


def shapes(config: Config) -> dict[str, torch.Size]:
    """The tensors of a config's network, without allocating them."""
    return registry.shapes(*_blueprint(config))


def check_data(data: object) -> None:
    if not isinstance(data, Data):
        raise ZooError(
            f"Expected a zoo.Data, but got {type(data).__name__}. Make one with zoo.Data, "
            "zoo.read or zoo.load_dataset."
        )


def check_device(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ZooError(f"The device {str(device)!r} cannot be used: {error}") from error


def _blueprint(config: Config) -> tuple[Any, ...]:
    return config.architecture, config.in_feats, config.num_classes, config.options, config.task

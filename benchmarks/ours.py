"""Each timed job, with zoo. `peers.py` has the same jobs with PyG."""

import tempfile
from contextlib import suppress

import torch

import zoo
import zoo.compiled.product  # these two are imported here, so that no job is charged their memory
import zoo.training.finetuning
from benchmarks import graphs, timing
from benchmarks.timing import Done, Laps, repeat, start_memory
from zoo.nn.adjacency import forget

OPTIONS = {
    "pcnet": {"hidden": 64, "terms": 6},
    "gunet": {"hidden": 32, "ratios": (0.5, 0.5, 0.5), "dropout": 0.0},
}
FIT = {"patience": None, "normalize": "none", "progress": False}


def _loaded(name):
    data = graphs.load(name)
    start_memory()
    return data


def _fitted(architecture, data, **settings):
    model = zoo.create(architecture, task=data.task, **OPTIONS[architecture]).to(timing.device)
    zoo.fit(model, data, **FIT | {"epochs": 1, "seed": torch.initial_seed() % 2**32} | settings)
    return model


def epoch(name, architecture):
    data, laps = _loaded(name), Laps()
    with suppress(Done):
        _fitted(architecture, data, epochs=10**6, on_epoch=laps)
    return laps.median()


def inference(name, architecture):
    data = _loaded(name)
    model = _fitted(architecture, data)
    inputs = model.inputs(data).to(model.device)
    with torch.no_grad():
        return repeat(lambda: model.network(*inputs))


def forward(name, architecture):
    data = _loaded(name)
    model = _fitted(architecture, data)
    feat = model.encoding.transform(data).to_dense().to(model.device)
    with torch.no_grad():
        return repeat(lambda: model(data.graph, feat, data.edge_weight))


def layer(name, kind, width):
    data = graphs.load(name)
    graph = graphs.dgl.to_bidirected(data.graph) if data.edge_weight is None else data.graph
    x = torch.randn(graph.num_nodes(), width, requires_grad=True, device=timing.device)
    weight = None if data.edge_weight is None else data.edge_weight.to(x.device)
    module = {
        "PCConv": lambda: zoo.nn.PCConv(terms=6),
        "UNetConv": lambda: zoo.nn.UNetConv(width, width),
        "GPool": lambda: zoo.nn.GPool(width, 0.5),
    }[kind]().to(x.device)
    start_memory()

    def step():
        out = module(graph, x, weight)
        getattr(out, "feat", out).sum().backward()

    return repeat(step)


def fit(name, architecture, epochs):
    data = _loaded(name)
    return repeat(lambda: _fitted(architecture, _fresh(data), epochs=epochs))


def finetune(name, architecture, epochs):
    source, data = _fitted(architecture, zoo.load_dataset("karate")), _loaded(name)
    return repeat(lambda: zoo.finetune(source, _fresh(data), epochs=epochs, **FIT))


def table(name, architecture, method):
    data = _loaded(name)
    model = _fitted(architecture, data)
    return repeat(lambda: getattr(model, method)(_fresh(data)))


def store(name, architecture, action):
    model = _fitted(architecture, _loaded(name))
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        return repeat(lambda: model.save(folder) if action == "save" else zoo.load(folder))


share = store


def read(path):
    return repeat(lambda: zoo.read(path, quiet=True))


def _fresh(data):
    """Forgets the work done on the graph, so that each repeat prepares it anew."""
    forget(data.graph)
    return data

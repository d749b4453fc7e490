"""Each timed job, with PyTorch Geometric, on the faster of an edge list and a CSR adjacency."""

import copy
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.nn.model_hub import PyGModelHubMixin
from torch_geometric.utils import coalesce, to_torch_csr_tensor, to_undirected

from benchmarks import graphs, timing
from benchmarks.timing import repeat, start_memory
from zoo.data.encoding import Encoding


class PCNet(nn.Module):
    """PCNet's two linear layers and dropouts, then APPNP with as many hops."""

    def __init__(self, in_feats, classes):
        super().__init__()
        self.first, self.second = nn.Linear(in_feats, 64), nn.Linear(64, classes)
        self.filter = pyg.APPNP(5, 0.1, normalize=False)

    def forward(self, x, *edges):
        x = self.first(F.dropout(x, 0.5, self.training))
        return self.filter(self.second(F.dropout(x, 0.5, self.training)), *edges)

    def embed(self, x, *edges):
        return self.filter(self.first(x), *edges)


class Shareable(PCNet, PyGModelHubMixin):
    def __init__(self, dataset_name, model_name, model_kwargs):
        PCNet.__init__(self, model_kwargs["in_feats"], model_kwargs["classes"])
        PyGModelHubMixin.__init__(self, model_name, dataset_name, model_kwargs)


class GraphClassifier(nn.Module):
    def __init__(self, in_feats, classes):
        super().__init__()
        self.unet = pyg.GraphUNet(in_feats, 32, 32, 3, 0.5)
        self.head = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, classes))

    def forward(self, batch):
        x = self.unet(batch.x, batch.edge_index, batch.batch)
        pools = (pyg.global_mean_pool, pyg.global_max_pool)
        return self.head(torch.cat([pool(x, batch.batch) for pool in pools], dim=1))


def _loaded(name, moved=True):
    """The same arcs and features, dense as PyG's datasets hold them."""
    ours = graphs.load(name)
    data = Data(
        Encoding.fit(ours, "none").transform(ours).to_dense(),
        torch.stack(ours.graph.edges()),
        y=ours.targets,
        weight=ours.edge_weight,
        rows=(ours.train, ours.val),
        sizes=ours.graph.batch_num_nodes(),
        one_way=bool(ours.directed),
        classes=len(ours.classes),
    )
    del ours
    start_memory()
    return _moved(data) if moved and len(data.sizes) == 1 else data


def _moved(data):
    return data if timing.device == "cpu" else copy.copy(data).to(timing.device)


def _edges(data, form, normalize=True):
    tidy = coalesce if data.one_way else to_undirected
    index, weight = tidy(data.edge_index, data.get("weight"), data.num_nodes)
    if normalize:
        index, weight = gcn_norm(index, weight, data.num_nodes)
    if form == "csr":
        return (to_torch_csr_tensor(index.flip(0), weight, data.num_nodes),)
    return index, weight


def _model(architecture, data, form):
    """The model, and its arguments."""
    if architecture == "pcnet":
        return PCNet(data.num_features, data.classes).to(timing.device), (
            data.x,
            *_edges(data, form),
        )
    model = pyg.GraphUNet(data.num_features, 32, data.classes, 3, 0.5).to(timing.device)
    return model, (data.x, _edges(data, "list", normalize=False)[0])


def _epoch(model, train, val):
    """`train` and `val` give (logits, targets) for each batch."""
    optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=True)

    def run():
        model.train()
        for logits, targets in train():
            optimizer.zero_grad()
            F.cross_entropy(logits, targets).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            return sum(int((logits.argmax(1) == targets).sum()) for logits, targets in val())

    return run


def _node_epoch(model, arguments, data):
    return _epoch(model, *(lambda r=r: [(model(*arguments)[r], data.y[r])] for r in data.rows))


def _graph_epoch(data):
    index, ends = _edges(data, "list", normalize=False)[0], data.sizes.cumsum(0)
    parts = index.split(torch.searchsorted(index[0], ends).diff(prepend=ends[:1] * 0).tolist(), 1)
    pieces = zip(data.x.split(data.sizes.tolist()), parts, ends - data.sizes, data.y, strict=True)
    each = [Data(x, edges - start, y=y) for x, edges, start, y in pieces]
    train, val = ([each[i] for i in rows] for rows in data.rows)
    loaders = (
        DataLoader(train, 64, shuffle=True),
        [b.to(timing.device) for b in DataLoader(val, 64)],
    )
    model = GraphClassifier(data.num_features, data.classes).to(timing.device)

    def batches(loader):
        return ((model(batch.to(timing.device)), batch.y) for batch in loader)

    return _epoch(model, *(partial(batches, loader) for loader in loaders))


def epoch(name, architecture, form):
    data = _loaded(name)
    if len(data.sizes) > 1:
        return repeat(_graph_epoch(data))
    return repeat(_node_epoch(*_model(architecture, data, form), data))


def inference(name, architecture, form):
    model, arguments = _model(architecture, _loaded(name), form)
    with torch.no_grad():
        return repeat(lambda: model.eval()(*arguments))


forward = inference


def layer(name, kind, width, form):
    data = _loaded(name)
    data.one_way = "weight" in data  # as ours, a weighted graph is taken as given
    x = torch.randn(data.num_nodes, width, requires_grad=True, device=timing.device)
    if kind == "GPool":
        unet, (index, _) = (
            pyg.GraphUNet(width, width, 1, 1, 0.5).to(x.device),
            _edges(data, "list", False),
        )
        ones = torch.ones(index.shape[1], device=x.device)

        def pool():
            return unet.pools[0](x, *unet.augment_adj(index, ones, len(x)))[0]

        return repeat(lambda: pool().sum().backward())
    # Normalised once where the graph is fixed; a layer given weights must do so on each call.
    again = "weight" in data
    edges = _edges(data, form, normalize=not again)
    if kind == "PCConv":
        module = pyg.APPNP(5, 0.1, normalize=again)
    else:
        module = pyg.GCNConv(width, width, improved=True, normalize=again).to(x.device)
    return repeat(lambda: module(x, *edges).sum().backward())


def fit(name, architecture, epochs, form):
    given = _loaded(name, moved=False)

    def run():
        data = _moved(given)
        model, arguments = _model(architecture, data, form)
        one, best = _node_epoch(model, arguments, data), (-1, None)
        for _ in range(epochs):
            if (score := one()) > best[0]:
                best = (score, copy.deepcopy(model.state_dict()))
        model.load_state_dict(best[1])

    return repeat(run)


finetune = fit


def table(name, architecture, method, form):
    given = _loaded(name, moved=False)
    model = _model(architecture, given, form)[0].eval()

    def run():
        data = _moved(given)
        arguments = (data.x, *_edges(data, form))
        out = model.embed(*arguments) if method == "embed" else model(*arguments).softmax(1)
        return pd.DataFrame(out.cpu().numpy())

    with torch.no_grad():
        return repeat(run)


def store(name, architecture, action):
    """A bare state dict: no checksum, config or card."""
    data = _loaded(name)
    model = _model(architecture, data, "list")[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pt")
        torch.save(model.state_dict(), path)
        if action == "save":
            return repeat(lambda: torch.save(model.state_dict(), path))
        sizes = (data.num_features, data.classes)
        return repeat(lambda: PCNet(*sizes).load_state_dict(torch.load(path)))


def share(name, architecture, action):
    """PyG's own checkpoint folder: weights, a config and a card, but no checksum."""
    data = _loaded(name)
    sizes = {"in_feats": data.num_features, "classes": data.classes}
    model = Shareable(name, architecture, sizes)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        if action == "save":
            return repeat(lambda: model.save_pretrained(folder))
        return repeat(lambda: Shareable.from_pretrained(folder, **sizes))


def read(path):
    """Only pandas' parsing: no ids are numbered and no graph is built."""
    return repeat(lambda: pd.read_csv(path, engine="pyarrow"))

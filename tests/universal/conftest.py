import dgl
import numpy as np
import pytest
import torch

import zoo


def _communities(seed=0, nodes=150, classes=3, width=8, agree=0.85, signal=1.3):
    """Arcs, features and labels of a block model. `agree=0` links each class to the next."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    source = rng.integers(nodes, size=4 * nodes)
    wanted = (labels[source] + (rng.random(len(source)) >= agree)) % classes
    target = rng.integers(nodes // classes, size=len(source)) * classes + wanted
    centres = np.random.default_rng(99).normal(size=(classes, width))
    features = centres[labels] * signal * (8 / width) ** 0.25 + 2 * rng.normal(size=(nodes, width))
    graph = dgl.graph((torch.from_numpy(source), torch.from_numpy(target)), num_nodes=nodes)
    return graph, features.astype(np.float32), labels


@pytest.fixture(scope="session")
def communities():
    return _communities


@pytest.fixture(scope="session")
def tallies():
    """Random classes and edges. A node's one feature is the share of its neighbours in class 1."""
    rng = np.random.default_rng(0)
    labels, (source, target) = rng.integers(2, size=600), rng.integers(600, size=(2, 1800))
    links = np.zeros((600, 600))
    links[source, target] = links[target, source] = source != target
    share = links @ labels / links.sum(1).clip(1)
    return dgl.graph(links.nonzero(), num_nodes=600), share[:, None].astype(np.float32), labels


@pytest.fixture(scope="session")
def universal():
    return zoo.load("bundled:pcnet-universal")

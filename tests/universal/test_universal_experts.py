import dgl
import numpy as np
import pytest
import scipy.sparse as sp
import torch

from zoo.architectures.universal import context as contexts
from zoo.architectures.universal import experts
from zoo.architectures.universal.algebra import centred, orthonormal
from zoo.architectures.universal.clues import decode
from zoo.architectures.universal.context import Context
from zoo.architectures.universal.hops import Hops
from zoo.architectures.universal.projection import Projection
from zoo.architectures.universal.ranking import Ranking
from zoo.architectures.universal.views import FAR
from zoo.nn.adjacency import Adjacency
from zoo.nn.pattern import Pattern
from zoo.nn.sparse import Sparse


def hops_of(graph, directed=False):
    return Hops.of(Adjacency.of(graph, None, "directed" if directed else "undirected"), directed)


def context_of(graph, labels, known):
    targets = torch.from_numpy(labels).masked_fill(torch.arange(len(labels)) >= known, -1)
    return Context(targets, int(labels.max()) + 1, Ranking(hops_of(graph), None))


@pytest.mark.parametrize("width", [4, 30], ids=["primal", "dual"])
def test_ridge_gives_what_refitting_without_each_row_gives(monkeypatch, width):
    monkeypatch.setattr(experts, "PENALTIES", torch.tensor([0.7]))
    x = torch.randn(12, width, generator=torch.Generator().manual_seed(0))
    x, onehot = x - x.mean(0), torch.eye(3)[torch.arange(12) % 3]
    weights, held_out = experts.ridge(x, onehot - onehot.mean(0))

    def solve(rows, targets):
        return torch.linalg.solve(rows.T @ rows + 0.7 * torch.eye(width), rows.T @ targets)

    assert torch.allclose(weights, solve(x, onehot), atol=1e-4)
    for row in range(12):
        rest = torch.arange(12) != row
        mean = x[rest].mean(0)
        expected = (x[row] - mean) @ solve(x[rest] - mean, onehot[rest])
        assert torch.allclose(held_out[row], expected, atol=1e-3)


@pytest.mark.parametrize("expert", [experts.linear, experts.kernel, experts.nearest])
def test_an_expert_cannot_recall_the_label_of_the_row_that_it_scores(communities, expert):
    graph, _, labels = communities()
    context = context_of(graph, labels, 120)
    noise = centred(torch.randn(150, 200, generator=torch.Generator().manual_seed(1)))
    right = expert(noise, context)[context.rows].argmax(1) == context.onehot.argmax(1)
    assert right.float().mean() < 0.5


@pytest.mark.parametrize("expert", [experts.kernel, experts.nearest])
def test_the_non_linear_experts_learn_an_exclusive_or(communities, expert):
    x = torch.randn(300, 2, generator=torch.Generator().manual_seed(0))
    labels = (x[:, 0] * x[:, 1] > 0).long()
    context = context_of(communities(nodes=300)[0], labels.numpy(), 200)
    assert (expert(centred(x), context).argmax(1) == labels)[200:].float().mean() > 0.85


def test_spread_labels_match_the_dense_filter_and_never_echo(communities):
    graph, _, labels = communities()
    hops, context = hops_of(graph), context_of(graph, labels, 30)
    heard = context.spread(lambda y: FAR.filter(hops.smooth, y))

    smooth = hops.smooth @ torch.eye(150)
    dense = sum(torch.linalg.matrix_power(smooth, k) for k in range(9)) / 9
    assert torch.allclose(heard[30:], dense[30:, context.rows] @ context.targets, atol=1e-5)
    assert not context.spread(lambda y: y.clone()).any()


def test_a_capped_context_keeps_its_rare_classes(communities, monkeypatch):
    monkeypatch.setattr(contexts, "MAX_ROWS", 20)
    labels = np.zeros(150, int)
    labels[[3, 77]] = 1
    context = context_of(communities()[0], labels, 150)
    assert context.onehot.sum(0).tolist() == [32, 2]


def test_in_and_out_neighbours_follow_the_arcs():
    inward, outward = hops_of(dgl.graph(([0, 0], [1, 2])), directed=True).sides
    x = torch.tensor([[1.0], [2.0], [4.0]])
    assert (inward @ x).flatten().tolist() == [0, 1, 1]
    assert (outward @ x).flatten().tolist() == [3, 0, 0]


def test_the_projection_reads_sparse_and_dense_features_alike(communities):
    rng = np.random.default_rng(0)
    table = np.c_[rng.random((150, 100)) < 0.1, rng.normal(size=(150, 3))].astype(np.float32)
    table[0, :100] = 0
    rows = sp.csr_matrix(table)
    dense, sparse = torch.from_numpy(table), Sparse(Pattern.of(rows), torch.from_numpy(rows.data))
    hops, grams = hops_of(communities()[0]), []
    for features in (dense, sparse):
        projection = Projection(103, 40)
        fitted = projection.fit(features, Ranking(hops, features))
        assert torch.allclose(projection(features), fitted, atol=1e-4)
        grams.append(fitted @ fitted.T)
    assert torch.allclose(*grams, atol=1e-3)


@pytest.mark.parametrize("sparse", [False, True])
def test_amounts_are_a_rows_length_and_the_rarity_of_its_words(sparse):
    words = (torch.rand(50, 80, generator=torch.Generator().manual_seed(0)) < 0.1).float()
    words[0] = 0
    projection = Projection(80, 8)
    rarity = projection.rarity.uniform_(1, 2)
    projection.spread.fill_(1)
    found = projection.amounts(Sparse.from_torch(words) if sparse else words)
    sizes = words.asinh()
    usual = (sizes @ rarity).sum() / sizes.sum()
    wanted = [sizes.sum(1).log1p(), (sizes @ rarity + usual) / (sizes.sum(1) + 1)]
    torch.testing.assert_close(found, torch.stack(wanted, 1))


def test_rows_that_differ_by_rounding_teach_nothing():
    generator = torch.Generator().manual_seed(0)
    x, targets = 1e-5 * torch.randn(30, 8, generator=generator), torch.eye(3).repeat(10, 1) - 1 / 3
    weights, held_out = experts.ridge(x - x.mean(0), targets)
    assert not weights.any() and not held_out.any()


@pytest.mark.parametrize("told", [True, False], ids=["tallies", "shuffled"])
def test_decoding_finds_the_classes_only_where_features_tell_of_them(tallies, told):
    graph, features, labels = tallies
    x = torch.from_numpy(features if told else np.random.default_rng(0).permutation(features))
    basis, context = orthonormal(centred(x), 0.3), context_of(graph, labels, 200)
    decoded = decode(torch.zeros(600, 2), basis, hops_of(graph), context)
    right = (decoded.scores.argmax(1).numpy() == labels)[200:].mean()
    assert right > 0.9 if told else right < 0.6
    assert (decoded.figures[2] > 0) == told


def test_decoding_leaves_the_scores_alone_without_features_that_vary(tallies):
    graph, _, labels = tallies
    logits = torch.randn(600, 1, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, -1])
    decoded = decode(logits, torch.zeros(600, 1), hops_of(graph), context_of(graph, labels, 200))
    expected = (logits - logits.mean(0)) / logits.std(0, correction=0)
    assert torch.allclose(decoded.scores, expected, atol=0.02)

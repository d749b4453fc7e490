import numpy as np
import pytest
import references as ref
import torch
from hypothesis import given
from torch.testing import assert_close

from zoo.nn import blockwise, sparse
from zoo.nn.adjacency import Adjacency
from zoo.nn.dropout import dropout, keep_mask
from zoo.nn.linear import Linear
from zoo.nn.norms import RowNorm
from zoo.nn.peak import peak
from zoo.nn.readout import readout


def as_dense(operator):
    return operator @ torch.eye(operator.shape[1], dtype=operator.dtype)


@pytest.mark.parametrize("width", [1, 5, 7, 20])
@pytest.mark.parametrize("arcs", [300, 60_000])
@pytest.mark.parametrize("reading", ["directed", "undirected"])
def test_every_kernel_gives_the_dense_product(width, arcs, reading):
    graph = ref.random_graph(400, arcs)
    a = ref.adjacency(graph)
    a = ((a + a.T if reading == "undirected" else a) > 0).double()
    operator = Adjacency.of(graph, None, reading, dtype=torch.float64).normalized(0.4, 2)
    x = ref.randn(400, width, dtype=torch.float64).requires_grad_()
    ref.assert_same_with_gradients(operator @ x, ref.normalized(a, 0.4, 2) @ x, [x])


@given(ref.graphs())
def test_a_signal_may_have_no_columns(case):
    graph, weight, _ = case
    nothing = torch.zeros(graph.num_nodes(), 0)
    assert (Adjacency.of(graph, weight).normalized() @ nothing).shape == nothing.shape


@given(ref.graphs())
def test_the_gpu_kernel_on_cpu_tensors(case):
    graph, weight, _ = case
    matrix = Adjacency.of(graph, weight, dtype=torch.float64).arcs
    x = ref.randn(graph.num_nodes(), 9, dtype=torch.float64)
    assert_close(matrix.csr_product(x), ref.adjacency(graph, weight) @ x)
    assert_close(matrix.T.csr_product(x), ref.adjacency(graph, weight).T @ x)


@pytest.mark.parametrize(
    ("arcs", "weights", "wanted"),
    [
        ([(0, 1)], [2], 2),
        ([(0, 1), (1, 0)], [2, 2], 2),
        ([(0, 1), (0, 1)], [2, 2], 4),
        ([(0, 1), (1, 0)], [2, 3], 5),
        ([(0, 1), (0, 1), (1, 0), (1, 1)], None, 1),
    ],
)
def test_reading_edges_as_undirected(arcs, weights, wanted):
    weight = None if weights is None else torch.tensor(weights)
    matrix = Adjacency.of(ref.graph_of(arcs, 2), weight, "undirected").matrix
    assert as_dense(matrix).tolist() == [[0, wanted], [wanted, 0]]


def test_taking_graphs_from_a_batch():
    parts = [ref.random_graph(n, 3 * n, n) for n in (4, 7, 1, 5)]
    taken, nodes = Adjacency.of(ref.dgl.batch(parts)).take(np.array([3, 0, 2]))
    wanted = torch.block_diag(*(ref.adjacency(parts[i]) for i in (3, 0, 2)))
    assert_close(as_dense(taken.matrix).double(), wanted)
    assert nodes.tolist() == [12, 13, 14, 15, 16, 0, 1, 2, 3, 11]


def test_edge_dropout_removes_its_share_and_transposes_rightly():
    torch.manual_seed(0)
    dropped = Adjacency.of(ref.clique(60), None, "undirected").drop_edges(0.3).matrix
    assert as_dense(dropped).sum() / (60 * 59) == pytest.approx(0.7, abs=0.03)
    assert_close(as_dense(dropped.T), as_dense(dropped).T)


@pytest.mark.parametrize("rate", [0.001, 0.3, 0.92, 0.999])
def test_dropout_rate_is_exact_on_average(rate):
    torch.manual_seed(0)
    kept = np.mean([keep_mask(torch.empty(20_001), rate).float().mean() for _ in range(300)])
    assert kept == pytest.approx(1 - rate, abs=6e-4)


def test_dropout_keeps_the_mean_for_dense_and_sparse_rows():
    torch.manual_seed(0)
    x, linear = torch.ones(4000, 50), Linear(50, 1, dropout=0.5)
    torch.nn.init.ones_(linear.weight)
    assert set(dropout(x, 0.75).unique().tolist()) == {0, 4}
    for rows in (x, sparse.Sparse.from_torch(x)):
        out = linear(rows).detach()
        assert out.mean() == pytest.approx(50, abs=0.5) and out.std() == pytest.approx(
            7.07, abs=0.4
        )


def test_blocks_get_the_gradient_of_the_masks_that_they_drew(monkeypatch):
    monkeypatch.setattr(blockwise, "BLOCK_ROWS", 8)
    linear, x = Linear(5, 3, dropout=0.5).double(), ref.randn(70, 5, dtype=torch.float64)
    torch.manual_seed(0)
    ours = blockwise.blockwise(linear, x, linear.parameters())
    torch.manual_seed(0)
    wanted = torch.cat([linear(block) for block in x.split(8)])
    ref.assert_same_with_gradients(ours, wanted, list(linear.parameters()))


def test_row_norm_peak_and_readout_match_torch():
    x = ref.randn(9, 4, dtype=torch.float64).requires_grad_()
    ref.assert_same_with_gradients(RowNorm()(x), torch.nn.functional.normalize(x), [x])
    ours, wanted = ([x.relu(), x * 0, -x - 1] for _ in range(2))
    ref.assert_same_with_gradients(peak(ours), torch.stack(wanted).amax(0), [x])
    batch = Adjacency.of(ref.dgl.batch([ref.ring(4), ref.graph_of([], 0), ref.ring(5)]))
    rows = [torch.cat([p.mean(0), p.amax(0), p.sum(0) / len(p) ** 0.5]) for p in x.split([4, 5])]
    wanted = torch.stack([rows[0], x.new_zeros(12), rows[1]])
    ref.assert_same_with_gradients(readout((batch, x)), wanted, [x])

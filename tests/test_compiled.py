"""Compiled loops, beside dense references and the library code that stands in for them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import references as ref
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import zoo
from zoo.compiled import dense as dense_product
from zoo.compiled import jit, product
from zoo.compiled.top import top
from zoo.nn import buffers, kernels, linear, power, sparse
from zoo.nn.adjacency import Adjacency
from zoo.nn.banded import Banded
from zoo.nn.dropout import masked
from zoo.nn.linear import affine
from zoo.nn.pcconv import polynomial
from zoo.nn.sparse import Sparse


@pytest.fixture
def calls(monkeypatch):
    """Compiles products of any size, and lists them."""
    made = []
    monkeypatch.setattr(kernels, "SMALL", 0)
    monkeypatch.setattr(linear, "_TRACED", 0)
    for module in (product, dense_product):
        run = module.product
        monkeypatch.setattr(module, "product", lambda *given, run=run: made.append(run(*given)))
    return made


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def ragged(rows=37, columns=23):
    """Its rows hold from no entry to all."""
    matrix = ref.randn(rows, columns)
    return matrix * (torch.arange(columns) < (torch.arange(rows) * 7 % (columns + 1))[:, None])


@pytest.mark.parametrize("width", [1, 2, 5, 19, 32])
def test_products_with_each_kind_of_addend(calls, width):
    dense, x, y = ragged(), ref.randn(23, width), ref.randn(37, width)
    matrix, column = Sparse.from_torch(dense), ref.randn(37, 1)
    assert_close(matrix.product(x), dense @ x)
    assert_close(matrix.product(x.T.contiguous().T), dense @ x)
    assert_close(matrix.product_plus(x, y[3]), dense @ x + y[3])
    assert_close(matrix.product_plus(x, y, column), dense @ x + y * column)
    assert_close(matrix.product_plus(x, y, column[4, 0]), dense @ x + y * column[4])
    assert len(calls) == 5


@pytest.mark.parametrize("terms", [1, 2, 5])
def test_polynomials(calls, terms):
    dense, x, coefficients = ragged(23) / 4, ref.randn(5, 23).T, ref.randn(terms)
    wanted = sum(c * dense.matrix_power(n) @ x for n, c in enumerate(coefficients))
    assert_close(Sparse.from_torch(dense).horner(coefficients, x), wanted)
    assert len(calls) == terms - 1


@pytest.mark.parametrize("reading", ["directed", "undirected"])
@given(ref.graphs(), st.sampled_from([0.0, 1.0]), st.sampled_from([0, 0.5, 0.8]))
def test_normalising_at_once(reading, case, loops, eta):
    matrix = Adjacency.of(*case[:2], reading, dtype=torch.float64).arcs
    wanted = ref.normalized(matrix.to_torch.to_dense(), eta, loops)
    assert_close(matrix.normalized_at_once(eta, loops) @ torch.eye(len(wanted)).double(), wanted)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(("nodes", "width"), [(40_000, 5), (32_768, 1), (50, 5), (50, 9)])
def test_a_large_graph_in_bands(monkeypatch, threads, count, nodes, width):
    threads(count)
    arcs = Adjacency.of(ref.random_graph(nodes, nodes), None, "undirected").arcs
    plain, x, c = arcs.normalized(0.4, 2), ref.randn(nodes, width).requires_grad_(), ref.randn(3)
    monkeypatch.setattr(sparse, "LARGE", 0)
    banded, results = arcs.normalized(0.4, 2), []
    for operator in (banded, plain):
        out = polynomial(operator, c, x) + operator.affine(x, x[0])
        results.append((out, torch.autograd.grad(out, x, x.detach() / nodes)))
    assert_close(*results)
    assert isinstance(banded, Banded) and (width <= 8 or "_bands" not in vars(banded))
    assert count > 1 or ("stored" in vars(banded)) == (width > 8)


def test_a_product_of_a_million_numbers(calls):
    matrix, x = Sparse.from_torch(ragged(40_000)), ref.randn(23, 32)
    out = matrix.product(x)
    assert_close(out, ragged(40_000) @ x)
    assert torch.equal(buffers.times(out, out[:, :1]), out * out[:, :1])


@pytest.mark.parametrize("rate", [0.001, 0.5, 0.92, 1])
def test_a_large_mask_is_fair_fresh_and_the_same_for_the_gradient(rate):
    torch.manual_seed(0)
    x = torch.ones(64, 8192).T.requires_grad_()
    out, again = masked(x, rate), masked(x, rate)
    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)
    assert out.mean().item() == pytest.approx(1 - rate, abs=3e-3)
    for other in (again, out.roll(1, 0), out.roll(1, 1)):
        assert (out * other).mean().item() == pytest.approx((1 - rate) ** 2, abs=3e-3)
    torch.manual_seed(0)
    assert torch.equal(masked(x, rate), out)


def test_products_of_ones_and_of_tall_signals(calls, monkeypatch):
    dense, x = ragged(), ref.randn(23, 5)
    matrix = Sparse.from_torch(dense)
    assert_close(Sparse(matrix.pattern).product(x), (dense != 0).float() @ x)
    short = matrix.product(x)
    monkeypatch.setattr(product, "_TALL", 1)
    assert torch.equal(matrix.product(x), short) and len(calls) == 3


@pytest.mark.parametrize("rows", [1, 4, 37])
@pytest.mark.parametrize("widths", [(7, 5), (1, 1), (32, 32)])
def test_dense_products_and_their_first_and_second_gradients(calls, monkeypatch, rows, widths):
    monkeypatch.setattr(linear, "THIN", 32)
    shapes = [(rows, widths[0]), widths, widths[1:]]
    inputs = [ref.randn(*shape).requires_grad_() for shape in shapes]

    def results(function):
        out = function(*inputs).relu_()
        first = torch.autograd.grad(out.square().sum(), inputs, create_graph=True)
        return out, first, torch.autograd.grad(sum(g.square().sum() for g in first), inputs)

    exact = results(lambda x, weight, bias: (x.double() @ weight.double() + bias).float())
    assert not calls
    for found, wanted in zip(*map(tree_leaves, (results(affine), exact)), strict=True):
        assert_close(found, wanted, rtol=0, atol=1e-5 * (1 + wanted.abs().max().item()))
    assert len(calls) >= 3


def test_a_nan_stays_in_its_column_and_with_its_readers(calls):
    dense, x = ragged(), ref.randn(23, 5)
    x[9, 0] = torch.nan
    out = Sparse.from_torch(dense).product(x)
    assert torch.equal(out[:, 0].isnan(), dense[:, 9] != 0) and out[:, 1:].isfinite().all()


def test_gradients_reach_the_signal_the_bias_and_the_entries(calls):
    dense, x, bias = ragged(), ref.randn(23, 5).requires_grad_(), ref.randn(5).requires_grad_()
    matrix, scale = Sparse.from_torch(dense), torch.tensor(1.0, requires_grad=True)
    traced, probe = Sparse(matrix.pattern, matrix.values * scale), ref.randn(37, 5)
    wanted = torch.autograd.grad(scale * dense @ x + bias, [x, bias, scale], probe)
    assert_close(torch.autograd.grad(matrix.affine(x, bias), [x, bias], probe), wanted[:2])
    assert len(calls) == 2
    assert_close(torch.autograd.grad(traced.affine(x, bias), [x, bias, scale], probe), wanted)


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs GNU OpenMP")
def test_threads_change_no_bit_and_keep_their_number(calls, threads):
    matrix, x = Sparse.from_torch(ragged(3000, 200)), ref.randn(200, 5)
    threads(1)
    alone = matrix.product(x)
    threads(2)
    with ThreadPoolExecutor(3) as pool:
        assert all(torch.equal(out, alone) for out in pool.map(matrix.product, [x] * 30))
    assert len(calls) == 31 and torch.get_num_threads() == 2


def test_torch_takes_over_where_the_threads_would_be_others(calls, threads, monkeypatch):
    monkeypatch.setattr(jit, "_pool_size", lambda: 0)
    threads(2)
    dense, x = ragged(), ref.randn(23, 5)
    assert_close(Sparse.from_torch(dense).product(x), dense @ x)
    assert not calls


def test_wrong_shapes_and_indices_never_reach_compiled_code(calls):
    with pytest.raises(ValueError, match="cannot take 22 rows"):
        Sparse.from_torch(ragged()).product(ref.randn(22, 5))
    for column in (-1, 3):
        broken = torch.sparse_csr_tensor([0, 1], [column], [1.0], (1, 3), check_invariants=False)
        with pytest.raises(zoo.ZooError, match="outside 0 to 2"):
            zoo.nn.UNetConv(3, 2)(ref.graph_of([], 1), broken)


@given(
    st.lists(st.lists(st.integers(-3, 3), max_size=40), max_size=5),
    st.sampled_from([0.1, 0.5, 1.0]),
    st.sampled_from([1, 4, 99]),
)
def test_the_top_of_each_graph_with_its_ties(graphs, share, most):
    score, sizes = np.array(sum(graphs, []), float), np.array([len(g) for g in graphs], np.int64)
    index, counts = top(score, np.ones_like(score), sizes, share, most, 1e-9)
    kept = [
        [value >= sorted(g)[-min(int(np.ceil(share * len(g))), most)] for value in g]
        for g in graphs
    ]
    assert index.tolist() == np.flatnonzero(sum(kept, [])).tolist()
    assert counts.tolist() == [sum(marks) for marks in kept]


@given(ref.graphs())
def test_the_compiled_gate_has_the_first_and_second_gradients_of_the_plain_one(case):
    graph, _, seed = case
    pool, adjacency = zoo.nn.GPool(19).double(), Adjacency.of(graph, dtype=torch.float64)
    x = ref.randn(graph.num_nodes(), 19, seed=seed, dtype=torch.float64).requires_grad_()
    inputs = [x, pool.projection]

    def results():
        level = pool.select(adjacency, x)
        loss = level.feat.square().sum() + level.score.sin().sum()
        first = torch.autograd.grad(loss, inputs, retain_graph=True)
        traced = torch.autograd.grad(loss, inputs, create_graph=True)
        return level.feat, first, torch.autograd.grad(sum(g.square().sum() for g in traced), inputs)

    compiled = results()
    with kernels.single_pass():
        assert_close(compiled, results())


@given(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 0.0, 1.0]), min_size=1, max_size=30))
def test_the_top_keeps_every_nan(values):
    score = np.array(values)
    index, _ = top(score, np.abs(score), np.array([len(score)]), 0.5, 99, 1e-9)
    assert len(index) and set(np.flatnonzero(np.isnan(score))) <= set(index)


@pytest.mark.parametrize("slack", [-(10**6), 0, 10**6])
@pytest.mark.parametrize("reading", ["directed", "undirected"])
@given(ref.graphs(), st.sampled_from([0.0, 2.0]), st.sampled_from([0.5, 0.3]))
def test_pooled_levels_are_the_same_stored_or_not(slack, reading, case, loops, eta):
    graph, weight = ref.dgl.batch([case[0], case[0]]), case[1]
    weight = None if weight is None else weight.repeat(2)
    adjacency = Adjacency.of(graph, weight, reading, dtype=torch.float64)
    dense = adjacency.arcs.to_torch.to_dense()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(power, "_SMALL_SQUARE", slack)
        for _ in range(3):
            index, step = torch.arange(0, len(dense), 2), ref.normalized(dense, 0.5, loops)
            level = power.restrict(adjacency, index, "normalized", loops).stored_if_sparse()
            assert not slack or isinstance(level, Sparse) == (slack > 0)
            adjacency = Adjacency(level, np.array([len(index), 0]))
            dense, eye = (step @ step)[index][:, index], torch.eye(len(index), dtype=torch.float64)
            operator = adjacency.normalized(eta, loops)
            assert_close(operator @ eye, ref.normalized(dense, eta, loops))
            assert_close(operator.T @ eye, ref.normalized(dense, eta, loops).T)


@pytest.mark.parametrize(("arcs", "stored"), [(1, True), (10, False), (40, False)])
def test_a_square_is_stored_only_where_it_stays_sparse(arcs, stored):
    adjacency = Adjacency.of(ref.random_graph(5000, 5000 * arcs), None, "undirected")
    level = power.restrict(adjacency, torch.arange(0, 5000, 2), "normalized", 2.0)
    assert isinstance(level.stored_if_sparse(), Sparse) == stored


@pytest.mark.filterwarnings("ignore")
def test_a_trace_records_the_product(calls):
    dense, x = ragged(), ref.randn(23, 5)
    matrix = Sparse.from_torch(dense)
    traced = torch.jit.trace(lambda signal: matrix.product(signal), x + 1)
    assert_close(traced(x), dense @ x)


def test_a_batch_whose_degree_overflows_is_refused():
    graph = ref.dgl.batch([ref.ring(4), ref.ring(3)])
    adjacency = Adjacency.of(graph, torch.ones(graph.num_edges()), "undirected")
    adjacency.arcs.values.fill_(3e38)
    with pytest.raises(zoo.ZooError, match="overflows"):
        adjacency.normalized()


def test_a_graph_model_is_the_same_in_a_single_pass():
    torch.manual_seed(0)
    graph = ref.dgl.batch([ref.random_graph(n, 2 * n, n) for n in (9, 1, 30, 14)])
    model = zoo.create("gunet", in_feats=3, num_classes=2, task="graph").double().eval()
    x = ref.randn(54, 3, dtype=torch.float64)
    with kernels.single_pass():
        once = model(ref.dgl.batch(ref.dgl.unbatch(graph)), x)
    ref.assert_same_with_gradients(model(graph, x), once, list(model.parameters()))


def test_loops_run_where_no_cache_can_be_written():
    code = "from zoo.compiled.jit import loop\nprint(loop(lambda x: 2 * x)(21))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "42\n", done.stderr  # code without a file has no folder

"""The networks against their equations, and one contract over every architecture."""

import gc

import dgl
import pytest
import references as ref
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import zoo
from zoo.nn import GUnpool, inputs

STACK = {"layers": 3, "activation": "relu", "order": 2, "terms": 3}
MODELS = {
    "pcnet": ("pcnet", {}),
    "pcnet-stack": ("pcnet", STACK | {"skip": "max", "norm": "l2", "directed": True}),
    "pcnet-skips": ("pcnet", STACK | {"skip": "sum", "norm": "batch", "root": True, "stem": True}),
    "pcnet-local": ("pcnet", STACK | {"direction": "reverse", "local": 0.4, "directed": True}),
    "pcnet-amounts": ("pcnet", STACK | {"local": 0.4, "amounts": True}),
    "gunet": ("gunet", {"ratios": [0.5] * 4}),
    "gunet-concat": ("gunet", {"skip": "concat", "directed": True, "residual": True}),
    "gcn": ("gcn", {}),
    "mlp": ("mlp", {}),
}


def make(architecture, **options):
    torch.manual_seed(0)
    model = zoo.create(architecture, 3, 2, **{"hidden": 6} | options).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight) / 5)
    return model


@pytest.fixture(params=MODELS)
def maker(request):
    architecture, options = MODELS[request.param]
    return lambda **more: make(architecture, **options, **more)


def read_as_arcs(case):
    graph, weight, seed = case
    a = ref.adjacency(graph, weight)
    x = ref.randn(len(a), 3, seed=seed, dtype=torch.float64).requires_grad_()
    return graph, weight, x, a if weight is not None else (a > 0).double()


def run(model, graph, x, weight):
    """The bare network, as the encoding works in float32."""
    prepared = zoo.nn.adjacency.Adjacency.of(graph, weight, "directed", dtype=torch.float64)
    return model.network(prepared, x)


@given(ref.graphs(), st.booleans())
def test_published_pcnet(case, training):
    graph, weight, x, a = read_as_arcs(case)
    model = make("pcnet", dropout=0, hidden_dropout=0).double().train(training)
    net = model.network
    scores = (x @ net.stem.weight + net.stem.bias) @ net.head.weight + net.head.bias
    wanted = ref.pcconv(a, scores, net.filter.convs[0])
    ref.assert_same_with_gradients(run(model, graph, x, weight), wanted, [x, *net.parameters()])


@given(
    ref.graphs(), st.sampled_from(["forward", "reverse", "both"]), st.sampled_from(["sum", "max"])
)
def test_stacked_pcnet(case, direction, skip):
    graph, weight, x, a = read_as_arcs(case)
    options = {"activation": "elu", "norm": "l2", "root": True, "self_loops": 0, "eta": 0.25}
    model = make("pcnet", **STACK | options, direction=direction, skip=skip).double()
    ways = {"forward": [a], "reverse": [a.T], "both": [a, a.T]}[direction]
    h, outputs = x, []
    for layer in model.network.layers:
        parts = zip(ways, layer.linears, layer.filter.convs, strict=True)
        z = sum(ref.pcconv(way, h @ linear.weight, conv) for way, linear, conv in parts)
        z = torch.nn.functional.normalize(
            torch.nn.functional.elu(z + h @ layer.root.weight + layer.bias)
        )
        h = z + h if skip == "sum" and outputs else z
        outputs.append(h)
    h = torch.stack(outputs).amax(0) if skip == "max" else h
    wanted = h @ model.network.head.weight + model.network.head.bias
    ref.assert_same_with_gradients(run(model, graph, x, weight), wanted, [x, *model.parameters()])


def branches_by_hand(net, a, x):
    h = x
    for layer in net.layers:
        h = ref.pcconv(a, h @ layer.linears[0].weight, layer.filter.convs[0]) + layer.bias
        h = h.relu()
    a = a * (1 - torch.eye(len(a)))
    inward, outward, both = (torch.nn.functional.normalize(m, p=1) for m in (a, a.T, a + a.T))
    own = torch.stack([a.sum(1), a.sum(0), a.sum(0) + a.sum(1)], 1).log1p()
    spread = (both @ own**2 - (both @ own) ** 2 + 0.01).sqrt()
    figures = [own, inward @ own, outward @ own, both @ own, both @ both @ own, spread]
    if net.options.amounts:
        count, looped = (x != 0).sum(1, keepdim=True).double().log1p(), a + torch.eye(len(a))
        figures += [count, *(m @ count / m.sum(1, keepdim=True) for m in (looped, looped.T))]
    return h, (net.local.degrees(torch.cat(figures, 1)) + x @ net.local.own.weight).relu()


@given(ref.graphs())
@pytest.mark.parametrize("amounts", [False, True])
def test_the_local_branch_is_blended_in(amounts, case):
    graph, weight, x, a = read_as_arcs(case)
    x = x.relu()
    model = make("pcnet", **STACK, direction="forward", local=0.25, amounts=amounts).double()
    net = model.network
    stack, local = branches_by_hand(net, a, x)
    wanted = (0.75 * stack + 0.25 * local) @ net.head.weight + net.head.bias
    ref.assert_same_with_gradients(run(model, graph, x, weight), wanted, [x, *net.parameters()])


def test_in_training_one_branch_speaks_for_each_node():
    graph, weight, x, a = read_as_arcs((ref.random_graph(600, 1500), None, 0))
    rates = {"dropout": 0, "hidden_dropout": 0, "local_dropout": 0, "hidden": 32}
    net = make("pcnet", **STACK | rates, direction="forward", local=0.25).double().network.train()
    prepared = zoo.nn.adjacency.Adjacency.of(graph, weight, "directed", dtype=torch.float64)
    out = net.forward_nodes(prepared, x)
    stack, local = (torch.isclose(out, h).all(1) for h in branches_by_hand(net, a, x))
    assert (stack ^ local).all() and 110 < local.sum() < 190


@given(
    ref.graphs(),
    st.sampled_from(["normalized", "counts", "none"]),
    st.sampled_from(["sum", "concat"]),
    st.sampled_from([1, 2]),
    st.sampled_from([True, True, False]),
)
def test_graph_unet(case, power, skip, loops, pool):
    graph, weight, x, a = read_as_arcs(case)
    options = {"power": power, "skip": skip, "self_loops": loops, "pool": pool}
    model = make("gunet", ratios=[0.75, 5, 0.5], activation="elu", branch_scale=0.5, **options)
    net, elu = model.double().network, torch.nn.functional.elu
    h, above = elu(ref.unetconv(a, x, net.stem.conv)), []
    for depth, encoder in enumerate(net.encoders):
        finer = (a, h)
        a, h, index = ref.gpool(a, h, net.pools[depth]) if pool else (a, h, torch.arange(len(h)))
        above.append((*finer, index))
        h = elu(ref.unetconv(a, h, encoder.conv))
    for decoder in net.decoders:
        a, kept, index = above.pop()
        h = 0.5 * torch.eye(len(a)).double()[:, index] @ h
        h = elu(
            ref.unetconv(a, kept + h if skip == "sum" else torch.cat([kept, h], 1), decoder.conv)
        )
    wanted = ref.normalized(a, 0.5, loops) @ h @ net.head.weight + net.head.bias
    ref.assert_same_with_gradients(run(model, graph, x, weight), wanted, [x, *net.parameters()])


@pytest.mark.parametrize("arcs", [60, 4000])
def test_layers_composed_by_hand_give_gunet(arcs):
    model, graph = make("gunet"), dgl.to_bidirected(ref.random_graph(60, arcs))
    net, x = model.double().network, ref.randn(60, 3).double()
    level, weight, above = graph, None, []
    h = net.stem.conv(graph, x).relu()
    for pool, encoder in zip(net.pools, net.encoders, strict=True):
        pooled = pool(level, h, weight)
        above.append((level, weight, h, pooled.index))
        level, weight = pooled.graph, pooled.edge_weight
        h = encoder.conv(level, pooled.feat, weight).relu()
    for decoder in net.decoders:
        level, weight, kept, index = above.pop()
        h = decoder.conv(level, kept + GUnpool()(level, h, index), weight).relu()
    wanted = ref.normalized(ref.adjacency(graph), 0.5, 2) @ h @ net.head.weight + net.head.bias
    assert_close(model(graph, x), wanted)


def test_published_embedding_is_the_filtered_hidden_layer():
    model, graph, x = make("pcnet"), ref.ring(7), ref.randn(7, 3)
    hidden = model.network.stem(x).double()
    wanted = ref.pcconv(ref.adjacency(graph), hidden, model.network.filter.convs[0])
    assert_close(torch.tensor(model.embed(zoo.Data(graph, x)).to_numpy()), wanted.float())


def close(a, b):
    assert_close(a, b, rtol=1e-4, atol=1e-4)


def test_a_ring_of_equal_nodes_gives_equal_rows(maker):
    out = maker()(ref.ring(37), ref.randn(1, 3).expand(37, 3))
    close(out, out[:1].expand_as(out))


@pytest.mark.parametrize("ties", [False, True])
def test_node_order_does_not_matter(maker, ties):
    model, graph = maker(), ref.random_graph(40, 50)
    x = torch.ones(40, 3) if ties else ref.randn(40, 3)
    order = ref.randn(40).argsort()
    shuffled = dgl.graph(tuple(order.argsort()[end] for end in graph.edges()), num_nodes=40)
    close(model(shuffled, x[order]), model(graph, x)[order])


@pytest.mark.parametrize("task", ["node", "graph"])
def test_batch_companions_do_not_matter(maker, task):
    model, small, large = maker(task=task), ref.random_graph(9, 20), ref.random_graph(300, 900)
    x, other = ref.randn(9, 3), 100 * ref.randn(300, 3, seed=1)
    alone = model(small, x)
    assert len(alone) == (9 if task == "node" else 1)
    close(model(dgl.batch([small, large]), torch.cat([x, other]))[: len(alone)], alone)
    close(model(dgl.batch([large, small]), torch.cat([other, x]))[-len(alone) :], alone)


def test_chunks_of_a_large_batch_give_the_same_rows(maker, monkeypatch):
    model, batch = maker(task="graph"), ref.rings_and_stars().graph
    data = zoo.Data(batch, ref.randn(batch.num_nodes(), 3))
    monkeypatch.setattr(inputs, "CHUNK_NODES", 30)
    close(model.embeddings(data), model.forward_features(batch, data.features).detach())


@pytest.mark.parametrize(
    ("arcs", "nodes"), [([], 1), ([(0, 1)], 2), ([(0, 1), (1, 2)], 3), ([], 5), ([(0, 1)], 6)]
)
@pytest.mark.parametrize("training", [False, True])
def test_tiny_graphs(maker, arcs, nodes, training):
    out = maker().train(training)(ref.graph_of(arcs, nodes), ref.randn(nodes, 3))
    assert out.shape == (nodes, 2) and out.isfinite().all()


def test_every_level_keeps_a_node():
    model = make("gunet", ratios=[0.1] * 4)
    data = zoo.Data(dgl.batch([ref.graph_of([], n) for n in (1, 2, 3)]), ref.randn(6, 3))
    levels = model.network.encode(*model.inputs(data))
    assert [level.adjacency.sizes.min() for level in levels] == [1] * 5


class Largest(TorchDispatchMode):
    """The most elements in any tensor that torch makes."""

    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        out = function(*arguments, **keywords or {})
        for one in out if isinstance(out, tuple | list) else [out]:
            if isinstance(one, torch.Tensor):
                self.count = max(self.count, one._nnz() if one.is_sparse_csr else one.numel())
        return out


def test_a_star_takes_memory_in_proportion_to_its_edges():
    leaves = torch.arange(1, 200_001)
    star, model = dgl.graph((leaves * 0, leaves)), make("gunet")
    with Largest() as largest:
        out = model(star, ref.randn(200_001, 3))
        out.sum().backward()
    assert out.isfinite().all() and 200_000 < largest.count < 10 * 200_000


@pytest.mark.parametrize("ratios", [[0.5] * 5, [0.9] * 6])
def test_a_clique_stays_finite(ratios):
    model = make("gunet", ratios=ratios)
    out = model(ref.clique(64), ref.randn(64, 3))
    out.sum().backward()
    assert out.isfinite().all() and all(w.grad.isfinite().all() for w in model.parameters())


def test_walk_counts_that_overflow_are_refused():
    with pytest.raises(zoo.ZooError, match="power='normalized'"):
        make("gunet", ratios=[0.9] * 6, power="counts")(ref.clique(64), ref.randn(64, 3))


def test_nothing_stale_is_cached(maker):
    model, x = maker(), ref.randn(6, 3)
    triangles = ref.dgl.merge([ref.ring(3), ref.both_ways([(3, 4), (4, 5), (5, 3)], 6)])
    graph = ref.ring(6)
    model(graph, x)
    assert_close(model(triangles, x), maker()(triangles.clone(), x))
    graph.add_edges([0], [3])
    assert_close(model(graph, x), maker()(dgl.graph(graph.edges()), x))
    weight = torch.ones(13)
    model(graph, x, weight)
    weight[0] = 9
    assert_close(model(graph, x, weight), maker()(dgl.graph(graph.edges()), x, weight.clone()))


@pytest.mark.parametrize("architecture", ["pcnet", "gunet"])
def test_repeated_calls_keep_nothing(architecture):
    def alive():
        gc.collect()
        return sum(issubclass(type(thing), torch.Tensor) for thing in gc.get_objects())

    model, graph, x = make(architecture), ref.ring(6), ref.randn(6, 3)
    model(graph, x)
    before = alive()
    for call in range(500):
        model(graph if call % 2 else ref.ring(6), x)
    assert alive() <= before


def test_types_loops_and_direction(maker):
    model, graph, x = maker(), ref.random_graph(8, 20), ref.randn(8, 3) > 0
    wanted = model(graph, x.float())
    for dtype in (torch.float64, torch.int64, torch.bool):
        assert_close(model(dgl.add_self_loop(graph).int(), x.to(dtype)), wanted)
    assert torch.allclose(model(graph.reverse(), x), wanted, atol=1e-5) != model.config.directed


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("pcnett", {}, "Did you mean pcnet"),
        ("pcnet", {"hiden": 3}, "Did you mean hidden"),
        ("pcnet", {"terms": 0}, "terms"),
        ("pcnet", {"t": float("nan")}, "t must"),
        ("pcnet", {"skip": "max"}, "layers"),
        ("gunet", {"ratios": [0.5, 0]}, "ratio"),
        ("gunet", {"ratios": 0.5}, "ratios"),
        ("gcn", {"dropout": 1}, "dropout"),
        ("gcn", {"task": "link"}, "task"),
        ("mlp", {"hidden": 16_000, "layers": 100}, "the limit"),
    ],
)
def test_bad_options(architecture, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.create(architecture, 3, 2, **options)

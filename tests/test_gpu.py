"""Each interface gives on a GPU what it gives on the CPU."""

import copy

import numpy as np
import pandas as pd
import pytest
import references as ref
import scipy.sparse
import torch
from hypothesis import given
from torch.testing import assert_close

import zoo
from zoo.cli import main
from zoo.training import state as states

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

STACK = {
    "layers": 3,
    "skip": "max",
    "root": True,
    "local": 0.3,
    "amounts": True,
    "activation": "relu",
}
NO_DROPOUT = {"dropout": 0.0, "hidden_dropout": 0.0}


def varied(nodes=300, classes=3):
    """Directed and weighted, with sparse features."""
    data = ref.communities(nodes, classes, signal=3)
    words = scipy.sparse.random(nodes, 300, 0.02, random_state=0)
    features = scipy.sparse.hstack([data.features, words], format="csr", dtype=np.float32)
    weights = np.random.default_rng(0).random(data.graph.num_edges()) + 0.1
    return zoo.Data(data.graph, features, data.labels, edge_weight=weights, directed=True)


def fitted(data, architecture="pcnet", options=None, device="cuda", **settings):
    model = zoo.create(architecture, task=data.task, **options or {})
    return model, zoo.fit(model, data, device=device, **{"epochs": 15} | settings)


def assert_saves_for_the_cpu(model, data, folder, tolerance=1e-4):
    assert model.device.type == "cuda"
    model.save(folder)
    on_cpu = zoo.load(folder)
    for method in ("probabilities", "embeddings"):
        found, wanted = (getattr(m, method)(data) for m in (model, on_cpu))
        assert_close(found, wanted, rtol=tolerance, atol=tolerance)


@given(ref.graphs())
@pytest.mark.parametrize("kind", ["PCConv", "UNetConv"])
@pytest.mark.parametrize("learned_weights", [False, True])
def test_convolutions_match_the_dense_forms(kind, learned_weights, case):
    graph, weight, seed = case
    layer = (zoo.nn.PCConv() if kind == "PCConv" else zoo.nn.UNetConv(3, 4)).double()
    x = ref.randn(graph.num_nodes(), 3, seed=seed, dtype=torch.float64).requires_grad_()
    inputs = [x, weight.requires_grad_()] if learned_weights and weight is not None else [x]
    found = copy.deepcopy(layer).cuda()(graph, x.cuda(), None if weight is None else weight.cuda())
    wanted = getattr(ref, kind.lower())(ref.adjacency(graph, weight), x, layer)
    assert found.is_cuda
    ref.assert_same_with_gradients(found.cpu(), wanted, inputs)


@given(ref.graphs())
def test_pooling_matches_the_dense_form(case):
    graph, weight, seed = case
    pool = zoo.nn.GPool(3).double()
    x = ref.randn(graph.num_nodes(), 3, seed=seed, dtype=torch.float64).requires_grad_()
    links, rows, index = ref.gpool(ref.adjacency(graph, weight), x, pool)
    pooled = copy.deepcopy(pool).cuda()(graph, x.cuda(), weight)
    assert_close(ref.adjacency(pooled.graph, pooled.edge_weight.cpu(), loops=True), links)
    back = zoo.nn.GUnpool()(graph, pooled.feat, pooled.index)
    ref.assert_same_with_gradients(back.cpu(), torch.zeros_like(x).index_copy(0, index, rows), [x])


@pytest.mark.parametrize("architecture", ["pcnet", "gunet", "gcn", "mlp"])
@pytest.mark.parametrize("make", [lambda: ref.communities(300, signal=3), ref.rings_and_stars])
def test_every_architecture_learns(architecture, make, tmp_path):
    data, settings = make(), {"epochs": 40, "edge_dropout": 0.1, "batch_size": 8}
    model, _ = fitted(data, architecture, {"dropout": 0.1}, **settings)
    assert zoo.evaluate(model, data)["accuracy"] > 0.8
    assert_saves_for_the_cpu(model, data, tmp_path)


@pytest.mark.parametrize(
    ("architecture", "options", "settings"),
    [
        ("pcnet", {}, {"consistency": 1.0, "average": 0.9, "sparsity": 0.01}),
        ("pcnet", {}, {"metric": "roc_auc", "class_weights": "balanced", "label_smoothing": 0.1}),
        ("pcnet", {"layers": 3, "skip": "max", "norm": "l2"}, {"class_weights": "balanced"}),
        ("pcnet", {}, {"hops": True, "batch_nodes": 50}),
        ("pcnet", {"layers": 2}, {"parts": 3}),
        ("gunet", {}, {}),
        ("mlp", {}, {"distillation": 1.0}),
    ],
)
def test_without_dropout_training_follows_the_cpus(architecture, options, settings):
    data, options = varied(classes=2), options | NO_DROPOUT
    found, wanted = (
        fitted(data, architecture, options, device, epochs=4, **settings)[1]
        for device in ("cuda", "cpu")
    )
    columns = ["loss", "val_loss", "val_score"]
    pd.testing.assert_frame_equal(found[columns], wanted[columns], atol=2e-3)


def test_the_seed_decides_the_weights_and_the_callers_random_state_stays():
    before = torch.cuda.get_rng_state()
    first, again, other = (fitted(varied(), "pcnet", STACK, seed=s)[1] for s in (1, 1, 2))
    # cuSPARSE adds in an order that changes from call to call.
    assert np.allclose(first.loss, again.loss, rtol=1e-3) and not np.allclose(
        first.loss, other.loss, rtol=1e-3
    )
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_a_killed_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(states, "INTERVAL", 0)
    monkeypatch.setattr(states, "OVERHEAD", float("inf"))

    def die(history):
        if len(history.loss) == 8:
            raise SystemExit

    settings = {"consistency": 1.0, "average": 0.9}
    with pytest.raises(SystemExit):
        fitted(varied(), "pcnet", STACK, state=tmp_path, on_epoch=die, **settings)
    resumed, whole = (
        fitted(varied(), "pcnet", STACK, state=s, **settings) for s in (tmp_path, None)
    )
    assert_close(resumed[0].state_dict(), whole[0].state_dict(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("way", [{"chunked": True}, {"parts": 3}])
def test_inference_past_memory(way):
    data = varied()
    model, _ = fitted(data)
    found = model.embed(data, **way)
    pd.testing.assert_frame_equal(found, model.cpu().embed(data, **way), atol=1e-4)


@pytest.mark.parametrize("source", ["pcnet-chameleon", "gunet-cora", "pcnet-universal"])
def test_finetuning(source, tmp_path):
    data = varied()
    model = zoo.finetune(source, data, device="cuda", epochs=60, compare=True)
    assert zoo.evaluate(model, data)["accuracy"] > 0.8
    assert_saves_for_the_cpu(model, data, tmp_path, tolerance=0.02)


@pytest.mark.parametrize(
    "make", [ref.communities, varied, lambda: ref.communities().replace(features=None)]
)
def test_the_universal_model(make):
    data = make()
    data = data.replace(train=data.train, test=data.test)
    found, wanted = (zoo.load("pcnet-universal", device=device) for device in ("cuda", "cpu"))
    assert_close(found.probabilities(data), wanted.probabilities(data), rtol=0, atol=0.02)
    first, second = found.embeddings(data), wanted.embeddings(data)
    assert (first @ first.T - second @ second.T).abs().mean() < 0.005


def test_a_model_takes_tensors_from_either_device():
    data = ref.communities()
    model, _ = fitted(data, normalize="standard")
    x = torch.from_numpy(data.features)
    for feat in (x, x.cuda(), x.to_sparse().cuda()):
        found = model(data.graph, feat).softmax(1)
        assert found.is_cuda
        assert_close(found.cpu(), model.probabilities(data))


def test_a_job_past_the_gpus_memory_is_refused(monkeypatch):
    torch.cuda.empty_cache()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (10**8, 10**9))
    data = ref.communities(30_000)
    with pytest.raises(zoo.ZooError, match="of the GPU's memory.*parts="):
        fitted(data, "pcnet", {"layers": 4, "hidden": 512})


def test_plots():
    data = ref.communities()
    assert zoo.plot.response(fitted(data)[0]).axes[0].lines
    assert zoo.plot.pooling(fitted(data, "gunet")[0], data).axes


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as end:
            main(line.split())
        assert end.value.code == 0

    run("train pcnet-karate --device cuda --out model")
    for device in ("cuda", "cpu"):
        run(f"predict model --dataset karate --device {device} --out {device}.csv")
    found, wanted = (pd.read_csv(tmp_path / f"{device}.csv") for device in ("cuda", "cpu"))
    pd.testing.assert_frame_equal(found, wanted, atol=1e-4)


@pytest.mark.datasets
@pytest.mark.parametrize("name", [n for n in zoo.list_models() if n != "pcnet-universal"])
def test_a_checkpoint_gets_its_cards_figure(name):
    model = zoo.load(name, device="cuda")
    results = model.config.results
    scores = zoo.evaluate(model, zoo.load_dataset(model.config.data.name))
    assert scores[results.metric] == pytest.approx(results.shipped, abs=1.5 / scores["rows"])

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import zoo
from zoo.training.loop import Trainer
from zoo.training.recipe import read_recipe
from zoo.training.settings import Training
from zoo.training.universal.distillation import Distiller
from zoo.training.universal.generator import generate
from zoo.training.universal.real import REAL

NAMES = np.array(["ant", "bee", "cat"], object)
SPLIT = {"train": np.arange(45), "val": np.arange(45, 90), "test": np.arange(90, 150)}


@pytest.fixture(scope="module")
def data(communities):
    graph, features, labels = communities()
    return zoo.Data(graph, features, NAMES[labels], **SPLIT)


@pytest.fixture(scope="module")
def tuned(universal, data):
    return zoo.finetune(universal, data, epochs=40)


def test_fine_tuning_keeps_the_mixer_and_leaves_the_source(universal, tuned):
    kept = tuned.state_dict()
    assert all(torch.equal(kept[name], tensor) for name, tensor in universal.state_dict().items())
    assert (universal.config.in_feats, tuned.config.in_feats) == (None, 8)
    assert tuned.config.results.shipped > 0.85


@pytest.mark.parametrize("name", ["consistency", "distillation"])
def test_a_second_loss_on_every_node_is_refused(universal, data, name):
    with pytest.raises(zoo.ZooError, match=f"leave out {name}"):
        zoo.finetune(universal, data, **{name: 1.0})


def test_a_saved_model_predicts_on_a_new_graph_without_labels(tuned, communities, data, tmp_path):
    tuned.save(tmp_path / "model")
    loaded = zoo.load(tmp_path / "model")
    assert loaded.predict(data).equals(tuned.predict(data))
    graph, features, labels = communities(seed=5, nodes=210)
    table = loaded.predict(zoo.Data(graph, features))
    assert (table["label"] == NAMES[labels]).mean() > 0.85
    logits = loaded(graph, torch.from_numpy(features))
    assert np.allclose(logits.softmax(1).detach(), table.iloc[:, 1:], atol=1e-5)
    assert "starting from" in (tmp_path / "model/README.md").read_text()


def test_the_checkpoint_holds_nothing_per_node_or_edge(universal, tuned, communities, tmp_path):
    larger = zoo.finetune(universal, zoo.Data(*communities(nodes=240)), epochs=1)
    shapes = []
    for number, model in enumerate((tuned, larger)):
        model.save(tmp_path / str(number))
        state = load_file(tmp_path / str(number) / "model.safetensors")
        shapes.append({name: tensor.shape for name, tensor in state.items()})
    assert shapes[0] == shapes[1]


def test_labels_on_a_new_graph_are_still_context(universal, communities):
    graph, _, labels = communities(agree=0.95)
    model = zoo.finetune(universal, zoo.Data(graph, None, labels, **SPLIT), epochs=10)
    graph, _, labels = communities(seed=3, agree=0.95)
    assert (model.predict(zoo.Data(graph))["label"] == labels).mean() < 0.6
    assert zoo.evaluate(model, zoo.Data(graph, None, labels, **SPLIT))["accuracy"] > 0.85


def test_a_context_that_lacks_a_class_does_not_rule_it_out(universal, communities):
    graph, features, labels = communities(nodes=600)
    tuned = zoo.finetune(universal, zoo.Data(graph, features, NAMES[labels]), epochs=40)
    graph, features, labels = communities(seed=5)
    known = np.where((np.arange(150) < 45) & (labels != 2), NAMES[labels], None)
    table = tuned.predict(zoo.Data(graph, features, known))
    assert (table["label"][labels == 2] == "cat").mean() > 0.8
    stored = tuned.predict(zoo.Data(graph, features))
    assert np.allclose(table["p_cat"][45:], stored["p_cat"][45:])
    assert np.allclose(table.iloc[:, 1:].sum(axis=1), 1)


def test_test_labels_change_no_weight(universal, tuned, data):
    labels = data.labels.copy()
    labels[90:] = np.random.default_rng(0).permutation(labels[90:])
    again = zoo.finetune(universal, data.replace(labels=labels), epochs=40).state_dict()
    assert all(torch.equal(again[name], tensor) for name, tensor in tuned.state_dict().items())


@pytest.mark.parametrize("width", [8, 300])
def test_fit_adapts_it_in_place_to_directed_data(communities, width, tmp_path):
    model = zoo.load("bundled:pcnet-universal")
    data = zoo.Data(*communities(width=width, agree=0), directed=True)
    zoo.fit(model, data, epochs=15)
    model.save(tmp_path / "model")
    unlabelled = data.replace(labels=None)
    table = zoo.load(tmp_path / "model").predict(unlabelled)
    assert table.equals(model.predict(unlabelled))
    assert (table["label"] == data.labels).mean() > 0.85


def test_pretraining_is_seeded_and_moves_the_weights():
    bundled = read_recipe("pcnet-universal")
    plan = {"graphs": 4, "validation_graphs": 1, "max_nodes": 80, "real": {"iris": 1}}
    recipe = replace(bundled, pretraining=plan, training=bundled.training | {"epochs": 2})
    first, second = (zoo.train(recipe).state_dict() for _ in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)
    assert first["network.mixer.gate.2.weight"].any()  # it starts at zero
    with pytest.raises(zoo.ZooError, match="cora"):
        zoo.train(replace(recipe, pretraining={"real": {"cora": 1}}))


def test_the_shipped_weights_name_the_bundled_recipe(universal):
    recipe = read_recipe("pcnet-universal")
    assert universal.config.recipe == recipe.to_dict()
    assert recipe.pretraining["real"].keys() <= REAL.keys()


def test_generated_graphs_range_from_differing_to_agreeing_neighbours():
    problems = [generate(np.random.default_rng(seed), 200) for seed in range(40)]
    agreement = [(p.labels[p.arcs[:, 0]] == p.labels[p.arcs[:, 1]]).mean() for p in problems]
    assert min(agreement) < 0.2 < 0.8 < max(agreement)
    assert {p.features is None for p in problems} == {p.directed for p in problems} == {True, False}


@pytest.mark.parametrize(("metric", "trust"), [("accuracy", 0.75), ("roc_auc", 1.0)])
def test_the_blend_is_chosen_by_the_metric_of_the_run(tallies, monkeypatch, metric, trust):
    """The context ranks the rows perfectly, on the wrong side of a half; the experts are sure
    of each row, and wrong on a tenth."""
    graph, features, labels = tallies
    data = zoo.Data(graph, features, labels, train=np.arange(200), val=np.arange(200, 400))
    model = zoo.finetune("bundled:pcnet-universal", data, epochs=1)
    loop = Distiller(model, data, Training(epochs=1, metric=metric))
    truth = loop.val.targets
    loop.from_context = torch.tensor([[0.6, 0.4], [0.55, 0.45]])[truth]
    guess = truth ^ (torch.arange(200) % 10 == 0)
    monkeypatch.setattr(Trainer, "run", lambda *_: None)
    monkeypatch.setattr(loop.network, "forward", lambda _: 20 * torch.eye(2)[guess])
    loop.run()
    assert model.universal.trust == trust

import copy

import numpy as np
import pandas as pd
import pytest
import references as ref
import torch

import zoo
from zoo.training import finetuning, fitting

STACK = {"layers": 3, "activation": "relu", "norm": "batch", "theta": [0, 1], "self_loops": 0}


def source(architecture="pcnet", data=None, **options):
    model = zoo.create(architecture, **options)
    zoo.fit(model, data or ref.communities(), epochs=5)
    return model


def table(columns, classes="abc", **arguments):
    base = ref.communities(**arguments)
    frame = pd.DataFrame(base.features, columns=list("pqrstuvw"))[list(columns)]
    return zoo.Data(base.graph, frame, np.array(list(classes))[base.labels])


def kept(old, new):
    """Names of the tensors that came over unchanged."""
    before = old.network.state_dict()
    return {n for n, t in new.network.state_dict().items() if n in before and t.equal(before[n])}


def test_other_widths_point_predict_to_finetune_which_works(notes):
    model, data = source(data=ref.communities(width=1433)), ref.communities(classes=4, width=10)
    before = copy.deepcopy(model)
    with pytest.raises(zoo.ZooError, match="1,433 .* 10.*finetune"):
        model.predict(data)
    tuned = zoo.finetune(model, data, epochs=40)
    assert zoo.evaluate(tuned, data)["accuracy"] > 0.8
    assert len(kept(before, model)) == 5 and model.config == before.config
    assert (
        "New: stem.weight" in notes.text
        and "held-out rows" in notes.text
        and "recall" in notes.text
    )


def test_the_same_width_is_not_the_same_columns():
    model = source(**STACK)
    tuned = zoo.finetune(model, ref.communities(seed=1), epochs=1, lr=0, freeze=True)
    names = kept(model, tuned)
    assert "layers.1.linears.0.weight" in names and "layers.0.filter.convs.0.theta" in names
    assert not names & {"layers.0.linears.0.weight", "head.weight"}


def test_on_new_columns_a_long_run_starts_from_loosened_layers(notes):
    model, name = source(**STACK), "layers.1.linears.0.weight"
    with torch.no_grad():
        old = model.network.get_parameter(name)
        length = old.norm()
        old.copy_(ref.randn(*old.shape, seed=5) * 100)
    data = ref.communities(width=5)
    new = zoo.finetune(model, data, epochs=100, lr=0).network.get_parameter(name)
    assert torch.cosine_similarity(old.flatten(), new.flatten(), 0).item() == pytest.approx(
        0.6, abs=0.05
    )
    assert new.norm().item() == pytest.approx(length.item(), rel=0.15)
    assert "blended with random weights: layers.*.linears.*.weight (2)" in notes.text
    assert name in kept(model, zoo.finetune(model, data, epochs=99, lr=0))
    model = source(**STACK | {"norm": "l2"})
    assert name in kept(model, zoo.finetune(model, data, epochs=100, lr=0))


def test_a_graph_model_is_loosened_too(notes):
    model = source("gunet", ref.communities())
    zoo.finetune(model, ref.rings_and_stars(), epochs=100, patience=1)
    assert "blended with random weights: encoders.*" in notes.text


def test_a_long_run_on_few_labels_learns_from_the_universal_model(monkeypatch):
    rows = np.arange(300)
    data = ref.communities(300, signal=0.5, train=rows < 12, val=rows // 30 == 1, test=rows >= 60)
    asked, lesson = [], fitting.lesson
    monkeypatch.setattr(fitting, "lesson", lambda *given: asked.append(1) or lesson(*given))
    model = source(data=ref.communities(width=5))
    tuned, alone = (zoo.finetune(model, data, epochs=100, **s) for s in ({}, {"distillation": 0}))
    assert len(asked) == 1 and tuned.config.recipe["training"]["distillation"] == 1
    taught = zoo.load("pcnet-universal").predict(data).label
    agreement = [(m.predict(data).label == taught).mean() for m in (tuned, alone)]
    assert agreement[0] > agreement[1]

    zoo.finetune(model, data, epochs=99, patience=1)
    zoo.finetune(model, data, epochs=100, patience=1, freeze=True)
    zoo.finetune(tuned, data, epochs=100, patience=1)
    monkeypatch.setattr(finetuning, "TAUGHT_LABELS", 11)
    zoo.finetune(model, data, epochs=100, patience=1)
    assert len(asked) == 1


def test_a_lesson_keeps_the_class_weights(monkeypatch):
    """With nothing to tell nodes apart, balanced classes are equally likely, whatever is taught."""
    labels = (np.arange(200) % 10 == 0).astype(int)
    data = zoo.Data(ref.graph_of([], 200), np.ones((200, 2)), labels, train=np.arange(100))
    monkeypatch.setattr(fitting, "lesson", lambda *_: torch.tensor([[0.9, 0.1]] * 200))
    model = zoo.create("mlp", dropout=0.0, hidden_dropout=0.0)
    settings = {"class_weights": "balanced", "distillation": 3, "select": "last", "patience": 0}
    zoo.fit(model, data, epochs=150, **settings)
    assert model.probabilities(data)[0, 1].item() == pytest.approx(0.5, abs=0.05)


def test_columns_and_classes_are_kept_by_name(notes):
    model = source(data=table("pqrs"))
    tuned = zoo.finetune(model, table("tsqp", "bcz"), epochs=1, lr=0)
    old, new = model.network, tuned.network
    for name in model.encoding.names:
        if name in tuned.encoding.names:
            rows = (m.encoding.names.index(name) for m in (model, tuned))
            assert old.stem.weight[next(rows)].equal(new.stem.weight[next(rows)])
    assert len(set(model.encoding.names) & set(tuned.encoding.names)) == 3
    assert new.head.weight[:, :2].equal(old.head.weight[:, 1:])
    assert "Partly kept: stem.weight, head.weight" in notes.text


def test_the_same_columns_keep_everything_and_their_scaling():
    model, data = source(data=table("pqrs")), table("pqrs", seed=1, signal=4)
    tuned = zoo.finetune(model, data, epochs=1, lr=0)
    pd.testing.assert_frame_equal(tuned.predict(data), model.predict(data))


def test_freeze_trains_only_what_is_new():
    model = source(**STACK)
    tuned = zoo.finetune(model, ref.communities(width=5), epochs=5, freeze=True)
    changed = set(tuned.network.state_dict()) - kept(model, tuned)
    assert changed == {"layers.0.linears.0.weight", "head.weight", "head.bias"}
    assert all(weight.requires_grad for weight in tuned.parameters())


@pytest.mark.parametrize("architecture", ["pcnet", "gunet"])
def test_from_nodes_to_graphs_and_back(architecture, tmp_path):
    graphs, nodes = ref.rings_and_stars(), ref.communities(signal=3)
    zoo.finetune(source(architecture), graphs, epochs=20, batch_size=8).save(tmp_path / "mine")
    assert zoo.evaluate(tmp_path / "mine", graphs)["accuracy"] == 1
    back = zoo.finetune(tmp_path / "mine", nodes, epochs=40)
    assert zoo.evaluate(back, nodes)["accuracy"] > 0.8 and back.config.base == "mine"


@pytest.mark.parametrize(("architecture", "options"), [("pcnet", STACK), ("gunet", {})])
def test_neighbours_that_mislead(architecture, options):
    data = ref.communities(300, agree=0, signal=4)
    tuned = zoo.finetune(source(architecture, **options), data, epochs=40)
    assert zoo.evaluate(tuned, data)["accuracy"] > 0.9


def test_a_rare_class_is_still_found():
    base = ref.communities(2000, classes=40, width=40, signal=2, agree=0)
    data = base.replace(labels=np.where(base.labels == 0, "rare", "common"))
    recall = {}
    for name, settings in {"default": {}, "unweighted": {"class_weights": "none"}}.items():
        tuned = zoo.finetune("pcnet-digits", data, epochs=40, **settings)
        recall[name] = zoo.evaluate(tuned, data, rows="all")["per_class"]["rare"]["recall"]
    assert recall["default"] > 0.4 and recall["default"] > recall["unweighted"]


def test_one_label_a_class(notes):
    base = ref.communities(signal=4)
    data = base.replace(labels=np.where(np.arange(120) < 3, base.labels, -1))
    tuned = zoo.finetune("pcnet-digits", data, epochs=30)
    assert (tuned.predict(data).label == base.labels).mean() > 0.7
    assert "too few labels" in notes.text and tuned.config.results is None


def test_compare(notes):
    tuned = zoo.finetune("pcnet-digits", ref.communities(), epochs=10, compare=True)
    others = tuned.config.results.comparisons
    assert list(others) == ["from scratch", "GCN", "MLP", "majority class"]
    assert others["majority class"] == [pytest.approx(1 / 3)] and others["GCN"][0] > 0.8
    assert "majority class" in notes.text


def test_rows_that_trained_the_source_give_no_held_out_score():
    data = zoo.load_dataset("digits", 1)
    tuned = zoo.finetune("pcnet-digits", data, epochs=1)
    assert tuned.config.results is None
    with pytest.raises(zoo.ZooError, match="training rows"):
        zoo.evaluate(tuned, data)


def test_the_same_seed_gives_the_same_model():
    a, b = (zoo.finetune("pcnet-digits", ref.communities(), epochs=3, seed=4) for _ in range(2))
    assert all(map(torch.equal, a.parameters(), b.parameters()))


@pytest.mark.parametrize("source", ["pcnet-digits", "pcnet-universal"])
def test_each_call_says_a_note_once(source, notes):
    data = ref.communities()
    features = np.array(data.features)
    features[3, 2] = np.nan
    for calls in (1, 2):
        zoo.finetune(source, data.replace(features=features), epochs=2, compare=True)
        assert notes.text.count("Filled 1 empty") == calls

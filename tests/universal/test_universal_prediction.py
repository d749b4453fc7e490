import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import zoo
from zoo.architectures.universal import algebra, network

KNOWN = np.arange(30)


def accuracy(table, labels):
    return (table["label"].to_numpy() == labels)[30:].mean()


@pytest.mark.parametrize("agree", [0.9, 0.0], ids=["agreeing", "differing"])
@pytest.mark.parametrize("featured", [True, False], ids=["features", "none"])
def test_it_uses_neighbours_that_agree_or_differ(universal, communities, agree, featured):
    graph, features, labels = communities(agree=agree, signal=0.4)
    data = zoo.Data(graph, features if featured else None, labels, train=np.arange(75))
    assert zoo.evaluate(universal, data)["accuracy"] > 0.85


def test_it_uses_features_where_the_edges_say_nothing(universal, communities):
    _, features, labels = communities(signal=3)
    graph = dgl.graph(tuple(np.random.default_rng(0).integers(150, size=(2, 600))), num_nodes=150)
    table = universal.predict(zoo.Data(graph, features, labels, train=KNOWN))
    assert accuracy(table, labels) > 0.85


def test_it_works_out_which_neighbours_a_count_speaks_of(universal, tallies):
    graph, features, labels = tallies
    data = zoo.Data(graph, features, labels, train=np.arange(200))
    without = zoo.load("bundled:pcnet-universal")
    without.universal.mixer.clues = None
    errors = [1 - zoo.evaluate(model, data)["accuracy"] for model in (universal, without)]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("vocabulary", [150, 2000], ids=["dense", "sparse"])
def test_it_reads_how_long_a_text_is(universal, vocabulary):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    words = (rng.random((300, vocabulary)) < 2 / vocabulary).astype(np.float32)
    for row, label in zip(words, labels, strict=True):
        row[rng.choice(vocabulary, 8 * 4**label, replace=False)] = 1
    graph = dgl.graph(tuple(rng.integers(300, size=(2, 900))), num_nodes=300)
    data = zoo.Data(graph, words, labels, train=KNOWN[:15], val=KNOWN[15:])
    assert accuracy(universal.predict(data), labels) > 0.8
    tuned = zoo.finetune(universal, data, epochs=1)
    length = tuned.universal.carried(*tuned.inputs(data))[:, -6]
    assert np.corrcoef(length, np.log1p(words.sum(1)))[0, 1] > 0.99


def test_it_uses_direction_only_when_the_data_says_so(universal):
    rng = np.random.default_rng(0)
    labels, hubs = np.r_[np.arange(140) % 2, [-1] * 10], rng.integers(140, 150, size=140)
    ends = np.where(labels[:140], [np.arange(140), hubs], [hubs, np.arange(140)])
    data = zoo.Data(dgl.graph(tuple(torch.from_numpy(ends))), None, labels, train=KNOWN)
    assert zoo.evaluate(universal, data.replace(directed=True))["accuracy"] == 1
    assert zoo.evaluate(universal, data)["accuracy"] < 0.7


def test_edge_weights_count_and_their_unit_does_not(universal):
    labels = np.arange(150) % 2
    source, target = np.random.default_rng(0).integers(150, size=(2, 1500))
    weight = np.where(labels[source] == labels[target], 1, 0.01)
    data = zoo.Data(dgl.graph((source, target)), None, labels, edge_weight=weight, train=KNOWN)
    table = universal.predict(data)
    assert accuracy(table, labels) > 0.9
    assert universal.predict(data.replace(edge_weight=weight * 1e4))["label"].equals(table["label"])


def test_a_table_with_names_comes_back_by_id(universal, communities):
    graph, features, labels = communities()
    ids = np.array([f"n{i}" for i in range(150)])
    teams = np.array(["red", "green", "blue"], object)[labels]
    nodes = pd.DataFrame({"id": ids, "x": features[:, 0], "team": np.r_[teams[:30], [None] * 120]})
    edges = pd.DataFrame({"source": ids[graph.edges()[0]], "target": ids[graph.edges()[1]]})
    table = universal.predict(zoo.read(edges, nodes, label="team"))
    assert list(table.columns) == ["label", "p_blue", "p_green", "p_red"]
    assert list(table.index) == list(ids)
    assert list(table["label"][:30]) == list(teams[:30])
    assert accuracy(table, teams) > 0.8
    assert np.allclose(table.iloc[:, 1:].sum(axis=1), 1)


def test_only_training_labels_are_context(universal, communities):
    graph, features, labels = communities()
    split = {"train": KNOWN, "val": np.arange(30, 60), "test": np.arange(60, 150)}
    scrambled = np.r_[labels[:30], np.random.default_rng(0).permutation(labels[30:])]
    tables = [universal.predict(zoo.Data(graph, features, y, **split)) for y in (labels, scrambled)]
    assert tables[0].equals(tables[1])
    unsplit = zoo.Data(graph, features, np.r_[labels[:30], [-1] * 120])
    assert universal.predict(unsplit).equals(tables[0])
    assert universal.predict(zoo.Data(graph, features, labels, train=KNOWN)).equals(tables[0])


@pytest.mark.parametrize("rows", ["test", "val", "train", "all"])
def test_evaluate_hides_the_rows_that_it_scores(universal, communities, rows):
    graph, features, labels = communities()
    noise = zoo.Data(graph, features, np.random.default_rng(0).permutation(labels))
    assert zoo.evaluate(universal, noise, rows=rows)["accuracy"] < 0.6
    assert zoo.evaluate(universal, zoo.Data(graph, features, labels), rows=rows)["accuracy"] > 0.8


def test_a_class_with_no_known_label_gets_no_probability(universal, communities):
    graph, features, labels = communities()
    table = universal.predict(zoo.Data(graph, features, labels, train=KNOWN[KNOWN % 3 != 1]))
    assert not table["p_1"].any()
    assert set(table["label"]) == {0, 2}


def test_one_label_a_class_splits_the_karate_club(universal):
    data = zoo.load_dataset("karate").replace(train=[0, 33])
    assert zoo.evaluate(universal, data)["accuracy"] > 0.85


@pytest.mark.parametrize("kind", ["table", "embedding", "words", "none"])
@pytest.mark.parametrize("directed", [False, True])
def test_order_and_names_do_not_matter(universal, communities, kind, directed):
    width = 8 if kind == "table" else 300
    graph, features, labels = communities(nodes=300, width=width, agree=0.6, signal=0.4)
    features = (features > 3.5).astype(np.float32) if kind == "words" else features
    if kind == "words":
        # Isolated nodes with as many words, and twins with different labels, must not tie.
        graph = dgl.remove_edges(graph, (torch.stack(graph.edges()) < 80).any(0).nonzero()[:, 0])
        features[1:20:2] = features[:20:2]
    rng = np.random.default_rng(1)
    order, names = rng.permutation(300), np.array([2, 0, 1])
    place = order.argsort()
    moved = dgl.graph(tuple(place[ends.numpy()] for ends in graph.edges()), num_nodes=300)
    shuffled = features[order][:, rng.permutation(width)]
    if kind == "none":
        features = shuffled = None
    one = zoo.Data(graph, features, labels, directed=directed, train=KNOWN)
    two = zoo.Data(moved, shuffled, names[labels[order]], directed=directed, train=place[KNOWN])
    after = universal.probabilities(two)[place][:, names]
    assert torch.allclose(universal.probabilities(one), after, atol=0.02)
    first, second = universal.embeddings(one), universal.embeddings(two)[place]
    assert torch.allclose(first @ first.T, second @ second.T, atol=0.02)


def test_working_in_blocks_changes_nothing(universal, communities, monkeypatch):
    data = zoo.Data(*communities(), train=KNOWN)
    whole = universal.probabilities(data)
    monkeypatch.setattr(algebra, "BLOCK_ROWS", 64)
    assert torch.allclose(universal.probabilities(data), whole, atol=2e-3)


@given(
    nodes=st.integers(2, 9),
    arcs=st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=12),
    columns=st.sampled_from([None, "constant", "zero", "huge", "wide"]),
    directed=st.booleans(),
    known=st.integers(2, 9),
)
@example(nodes=7, arcs=[(0, 3)], columns=None, directed=False, known=2)
@example(nodes=2, arcs=[(0, 1)], columns=None, directed=False, known=2)
def test_tiny_and_degenerate_graphs_get_probabilities(
    universal, nodes, arcs, columns, directed, known
):
    ends = torch.tensor(arcs, dtype=torch.long).reshape(-1, 2) % nodes
    features = {
        None: None,
        "constant": np.full((nodes, 3), 7.0),
        "zero": np.zeros((nodes, 100)),
        "huge": np.arange(nodes)[:, None] * 1e30,
        "wide": np.eye(nodes, 400),
    }[columns]
    labels = np.where(np.arange(nodes) < known, np.arange(nodes) % 3, -1)
    data = zoo.Data(dgl.graph(tuple(ends.T), num_nodes=nodes), features, labels, directed=directed)
    assert torch.allclose(universal.probabilities(data).sum(1), torch.ones(nodes))
    assert universal.embeddings(data).isfinite().all()


def test_embeddings_need_no_labels_and_separate_the_classes(universal, communities):
    graph, features, labels = communities()
    rows = universal.embed(zoo.Data(graph, features))
    assert rows.equals(universal.embed(zoo.Data(graph, features, labels)))
    assert set(rows.dtypes) == {np.dtype("float32")}
    centres = rows[:30].groupby(labels[:30]).mean()
    assert ((rows @ centres.T).to_numpy().argmax(1) == labels).mean() > 0.8


def test_predicting_leaves_the_model_and_the_random_state_alone(universal, communities):
    data = zoo.Data(*communities(), train=KNOWN)
    state, config = torch.get_rng_state(), universal.config
    assert universal.predict(data).equals(universal.predict(data))
    assert torch.equal(torch.get_rng_state(), state)
    assert universal.config is config


def test_what_it_cannot_do_is_a_clear_error(universal, communities, monkeypatch):
    graph, features, labels = communities()
    with pytest.raises(zoo.ZooError, match="predicts from known labels.*has 0"):
        universal.predict(zoo.Data(graph, features))
    with pytest.raises(zoo.ZooError, match="has 1 among its training rows"):
        universal.predict(zoo.Data(graph, features, labels, train=[0, 3, 6]))
    with pytest.raises(zoo.ZooError, match="finetune it first"):
        universal(graph, torch.from_numpy(features))
    graphs = zoo.Data(dgl.batch([graph] * 4), None, [0, 1, 0, 1])
    for call in (universal.predict, universal.embed, lambda data: zoo.finetune(universal, data)):
        with pytest.raises(zoo.ZooError, match="classifies nodes"):
            call(graphs)
    monkeypatch.setattr(network, "MAX_SCORES", 400)
    with pytest.raises(zoo.ZooError, match="150 nodes with 3 classes are too many"):
        universal.predict(zoo.Data(graph, features, labels))


@pytest.mark.datasets
@pytest.mark.parametrize(
    ("name", "floor"), [("cora", 0.81), ("citeseer", 0.715), ("chameleon", 0.7)]
)
def test_it_reaches_its_floors(universal, name, floor):
    assert zoo.evaluate(universal, zoo.load_dataset(name))["accuracy"] >= floor

"""Stored hops, chunks and parts, against the path that holds the whole graph."""

import io
import tempfile

import dgl
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from large_cases import FORMS, NO_DROPOUT, communities, fitted, same_weights

import zoo
from zoo.cli import main
from zoo.large import shelf
from zoo.large.cutting import cut, halo
from zoo.nn.adjacency import Adjacency
from zoo.training.large.hops import Hops

DATA = communities()


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(shelf, "ROW_CELLS", 9000)
    monkeypatch.setattr(shelf, "COLUMN_CELLS", 1)


@pytest.fixture(scope="module")
def model():
    return fitted(DATA)


def test_hops_are_the_powers_of_the_dense_matrix():
    data = communities(directed=True, weighted=True)
    model = fitted(data, options={"terms": 3, "eta": 0.3}, epochs=1)
    source, target = data.graph.edges()
    a = torch.zeros(400, 400).index_put((target, source), data.edge_weight).fill_diagonal_(1)
    a = a.sum(1, keepdim=True) ** -0.3 * a * a.sum(0) ** -0.3
    x, rows = torch.cat([model.inputs(data).feat, torch.ones(400, 1)], 1), np.array([399, 7, 3])
    expected = torch.stack([x, a @ x, a @ a @ x, x, a.T @ x, a.T @ a.T @ x])[:, rows]
    found = Hops(model.built, model.lazy_inputs(data), rows)[[slice(0, 1), slice(1, 3)]]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("form", [*FORMS, {"sparse": True}])
def test_one_batch_of_hops_trains_as_the_whole_graph_does(form):
    data = communities(**form)
    whole, stored = (fitted(data, options=NO_DROPOUT, hops=hops) for hops in (False, True))
    for curve, expected in whole.config.history.items():
        np.testing.assert_allclose(stored.config.history[curve], expected, rtol=2e-3, atol=2e-3)
    assert stored.config.options == whole.config.options


def test_training_on_hops_gives_an_ordinary_checkpoint(tmp_path):
    fitted(DATA, hops=True, batch_nodes=2, epochs=2).save(tmp_path)
    loaded = zoo.load(tmp_path)
    assert loaded.config.results.shipped == zoo.evaluate(loaded, DATA)["accuracy"] > 0.85
    assert "hops=True" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("form", [*FORMS, {"sparse": True}])
@pytest.mark.parametrize("options", [{}, {"activation": "relu", "norm": "batch"}])
def test_chunks_give_the_rows_of_the_whole_graph(form, options):
    data = communities(**form)
    model = fitted(data, options=options, epochs=2)
    for method in (model.predict, model.embed):
        pd.testing.assert_frame_equal(method(data, chunked=True), method(data), atol=1e-4)


def test_mapped_features_beside_a_table_with_gaps(tmp_path):
    np.save(tmp_path / "x.npy", np.where(DATA.features > 8, np.nan, DATA.features))
    nodes = pd.DataFrame({"id": DATA.ids, "kind": ["a", "b"] * 200, "label": DATA.labels})
    edges = pd.DataFrame(
        DATA.ids.to_numpy()[torch.stack(DATA.graph.edges(), 1)], columns=["s", "t"]
    )
    for table in (nodes, nodes.drop(columns="kind")):
        data = zoo.read(edges, table, label="label", features=tmp_path / "x.npy")
        model = fitted(data, hops=True)
        pd.testing.assert_frame_equal(model.embed(data, chunked=True), model.embed(data), atol=1e-4)


def test_an_infinite_cell_in_a_late_block_is_named(model, tmp_path):
    features = DATA.features.copy()
    features[390, 2] = np.inf
    np.save(tmp_path / "x.npy", features)
    data = DATA.replace(features=np.load(tmp_path / "x.npy", mmap_mode="r"))
    for way in ({"chunked": True}, {"parts": 4}):
        with pytest.raises(zoo.ZooError, match="Node '0390' has an infinite value in column 2"):
            model.embed_to(tmp_path / "out.csv", data, **way)
    assert [file.name for file in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize("form", [*FORMS, {"sparse": True}])
@pytest.mark.parametrize("architecture", ["pcnet", "gunet"])
def test_two_parts_with_their_halos_are_the_whole_graph(form, architecture):
    # Each halo has room for all the other nodes. A pooled count would see the isolated ones go.
    data = communities(**form)
    options = {"layers": 2, "terms": 3} if architecture == "pcnet" else {"ratios": [1.0]}
    model = fitted(data, architecture, options, epochs=2)
    pd.testing.assert_frame_equal(model.embed(data, parts=2), model.embed(data), atol=1e-4)


@pytest.mark.parametrize("architecture", ["pcnet", "gunet"])
def test_training_on_parts_learns_and_repeats(architecture):
    options = {"layers": 2, "terms": 2, "theta": [0, 1]} if architecture == "pcnet" else {}
    first, second = (
        fitted(communities(), architecture, options, parts=5, epochs=20) for _ in range(2)
    )
    assert zoo.evaluate(first, DATA)["accuracy"] > 0.85 and same_weights(first, second)
    assert first.config.options == zoo.create(architecture, **options).config.options


@pytest.mark.parametrize("way", [{"hops": True}, {"parts": 3}])
def test_test_labels_do_not_reach_training(way):
    labels = DATA.labels.copy()
    labels[DATA.test] = np.roll(labels[DATA.test], 1)
    other = DATA.replace(labels=labels, train=DATA.train, val=DATA.val, test=DATA.test)
    assert same_weights(fitted(DATA, **way), fitted(other, **way))


def test_parts_of_one_class_each_train_as_the_whole_graph_does():
    order = np.argsort(DATA.labels, kind="stable")
    cliques = scipy.sparse.block_diag([np.ones((20, 20))] * 20, "csr")
    data = zoo.Data(cliques, DATA.features[order], DATA.labels[order])
    options = NO_DROPOUT | {"layers": 2, "terms": 2, "theta": [0, 1]}
    whole, cut_up = (
        fitted(data, options=options, class_weights="balanced", parts=parts) for parts in (None, 4)
    )
    for curve, expected in whole.config.history.items():
        np.testing.assert_allclose(cut_up.config.history[curve], expected, rtol=2e-3, atol=2e-3)


def test_finetune_on_parts(model):
    tuned = zoo.finetune(model, communities(seed=2), parts=2, epochs=20)
    assert tuned.config.recipe["training"]["parts"] == 2 and tuned.config.results.shipped > 0.8


def matrix_of(graph):
    return Adjacency.of(graph, reading="undirected").arcs


def test_shuffled_cliques_are_not_cut():
    order = np.random.default_rng(0).permutation(240)
    cliques = scipy.sparse.block_diag([np.ones((30, 30))] * 8, "csr")[order][:, order]
    parts = cut(matrix_of(dgl.from_scipy(cliques)), 8)
    assert [len(set(order[members] // 30)) for members in parts] == [1] * 8


@pytest.mark.parametrize("leaves", [0, 99])
def test_parts_and_halos_stay_even_on_a_star_and_without_edges(leaves):
    hub, ends = torch.zeros(leaves, dtype=torch.long), torch.arange(leaves) + 1
    matrix = matrix_of(dgl.graph((hub, ends), num_nodes=100))
    parts = cut(matrix, 7)
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert {len(members) for members in parts} == {14, 15}
    assert all(len(halo(matrix, members)) == min(leaves, len(members)) for members in parts)


@pytest.mark.parametrize("way", [{}, {"chunked": True}, {"parts": 2}])
@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.npy"])
def test_streamed_files_hold_the_table(model, way, name, tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "ROW_CELLS", 900)
    for job in ("predict", "embed"):
        expected, file = getattr(model, job)(DATA), tmp_path / name
        getattr(model, f"{job}_to")(file, DATA, **way)
        if name.endswith("npy"):
            np.testing.assert_allclose(np.load(file), expected.select_dtypes("number"), atol=1e-4)
            continue
        if name.endswith("parquet"):
            found = pd.read_parquet(file)
        else:
            found = pd.read_csv(file, sep="\t" if "tsv" in name else ",", dtype={"id": str})
        pd.testing.assert_frame_equal(found.set_index("id"), expected, atol=1e-4, check_dtype=False)


def test_no_scratch_file_is_left(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = []
    fitted(DATA, hops=True, on_epoch=lambda history: seen.append(list(tmp_path.iterdir())))
    assert seen == [[]] * 5


def test_the_commands(tmp_path, capsys):
    def zoo_(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--dataset", "karate"])
        return capsys.readouterr().out

    (tmp_path / "r.toml").write_text('architecture = "pcnet"')
    large = ["--hops", "--batch-nodes", 8, "--state", tmp_path / "state"]
    zoo_("train", tmp_path / "r.toml", "--epochs", 3, "--out", tmp_path / "m", *large)
    assert zoo.load(tmp_path / "m").config.recipe["training"]["batch_nodes"] == 8
    assert (tmp_path / "state/run-0.state.safetensors").exists()
    whole, *others = (
        pd.read_csv(io.StringIO(zoo_("predict", tmp_path / "m", *way)))
        for way in ([], ["--chunked"], ["--parts", 2])
    )
    for other in others:
        pd.testing.assert_frame_equal(other, whole, atol=1e-4)
    assert zoo_("evaluate", tmp_path / "m", "--chunked") == zoo_("evaluate", tmp_path / "m")


def test_evaluate_runs_in_the_way_asked_for(notes):
    model = fitted(DATA, epochs=5)
    assert zoo.evaluate(model, DATA, chunked=True) == zoo.evaluate(model, DATA)
    zoo.evaluate(model, DATA, parts=4)
    assert "In 4 parts" in notes.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hops": True, "options": {"activation": "relu"}}, "linear PCNet.*parts=N"),
        ({"hops": True, "architecture": "gunet"}, "linear PCNet"),
        ({"hops": True, "parts": 2}, "one of hops and parts"),
        ({"hops": True, "edge_dropout": 0.1}, "cannot drop edges"),
        ({"parts": 2, "consistency": 1.0}, "consistency=0"),
        ({"hops": True, "distillation": 1.0}, "distillation=0"),
        ({"parts": 51}, "at most 50"),
        ({"parts": 0}, "parts must be"),
        ({"batch_nodes": 8}, "goes with hops"),
    ],
)
def test_what_a_path_cannot_do_is_refused(arguments, message):
    with pytest.raises(zoo.ZooError, match=message):
        fitted(DATA, **arguments)


def test_models_that_cannot_be_divided_say_so():
    with pytest.raises(zoo.ZooError, match="one layer.*parts=N"):
        fitted(DATA, "gunet", epochs=1).predict(DATA, chunked=True)
    for model in (zoo.create("universal"), zoo.create("gunet", 40, 3, task="graph")):
        with pytest.raises(zoo.ZooError, match="node classifiers"):
            model.embed(DATA, parts=2)

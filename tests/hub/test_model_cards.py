import ast
import math
import shlex
from dataclasses import replace

import dgl
import numpy as np
import pandas as pd
import pytest
import torch
from huggingface_hub import ModelCard
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import zoo
from zoo.architectures import registry
from zoo.checkpoint import bundled
from zoo.checkpoint.card import markdown, render
from zoo.checkpoint.card.__main__ import write_cards
from zoo.checkpoint.card.methods import METHODS
from zoo.checkpoint.config import Config, Results, Source
from zoo.checkpoint.folder import read_config
from zoo.data.datasets import DATASETS
from zoo.training.large.plan import Plan
from zoo.training.settings import Training

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
RUNS = Results("accuracy", [0.7, 0.8, 0.9], 0.7, {"GCN": [0.5, 0.6, 0.7], "without gPool": [0.75]})


def config_of(architecture="pcnet", dataset="cora", training=None, **options):
    task = DATASETS[dataset].task
    return Config(
        architecture,
        registry.complete(architecture, options),
        task,
        in_feats=4,
        num_classes=2,
        recipe={"dataset": dataset, "training": training or {}},
        data=Source("d" * 64, dataset, 0, "e" * 64, train=140, val=500, test=1000),
        results=RUNS,
    )


def blocks(card, language):
    return [token.content for token in PARSER.parse(card) if token.info == language]


def section(card, title):
    return card.split(f"\n## {title}\n")[1].split("\n## ")[0]


def run(code):
    variables = {}
    exec(code, variables)
    return variables


def test_bundled_cards_agree_with_their_configs():
    names = zoo.list_models()
    assert sorted(file.stem for file in bundled.cards_root().glob("*.md")) == names
    for name in names:
        path, card = bundled.checkpoint_path(name), bundled.card_path(name).read_text("utf-8")
        assert card == render(read_config(path), name), "run python -m zoo.checkpoint.card"
        assert {file.name for file in path.iterdir()} == {"config.json", "model.safetensors"}
        assert ModelCard(card).data.pipeline_tag == "graph-ml"


def needs_files(name):
    data = read_config(bundled.checkpoint_path(name)).data
    return data is not None and data.name in DATASETS and DATASETS[data.name].files


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.datasets] if needs_files(n) else [])
        for n in zoo.list_models()
    ],
)
def test_the_example_of_a_bundled_card_runs(name):
    ran = run(blocks(bundled.card_path(name).read_text("utf-8"), "python")[0])
    assert len(ran["predictions"]) >= ran["data"].graph.batch_size


def test_regenerating_follows_the_configs(small_zoo):
    before = bundled.card_path("pcnet-one").read_text()
    path = bundled.checkpoint_path("pcnet-one")
    (path / "config.json").write_text(replace(read_config(path), results=RUNS).to_json())
    (bundled.checkpoint_path("pcnet-two") / "config.json").unlink()
    write_cards()
    after = bundled.card_path("pcnet-one").read_text()
    assert after != before and not bundled.card_path("pcnet-two").exists()
    commands = [shlex.split(line, comments=True) for line in blocks(after, "sh")[-1].splitlines()]
    train = ["zoo", "train", "pcnet-one"]
    assert commands == [train, [*train, "--runs", "3"], [*train, "--runs", "3", "--compare"]]


def test_the_hub_client_reads_the_metadata():
    data = ModelCard(render(config_of(), "me/papers")).data
    assert (data.library_name, data.pipeline_tag, data.datasets) == (
        "dgl-zoo",
        "graph-ml",
        ["cora"],
    )
    assert data.model_name == "papers"
    assert [(r.dataset_type, r.metric_type, r.metric_value) for r in data.eval_results] == [
        ("cora", "accuracy", 0.8),
        ("cora", "accuracy", 0.7),
    ]


def test_scores_stand_beside_their_counts():
    card = render(config_of("gunet", "collab"), "x")
    assert "| **This recipe** | **80.00 ± 8.16** | 3 |\n| These weights | 70.00 | 1 |" in card
    assert "| GCN | 60.00 ± 8.16 | 3 |" in card and "untuned" in card
    assert "| Without gPool | 75.00 (this recipe on the same runs: 70.00) | 1 |" in card
    assert "only 3 of the 10 folds" in card and "does not beat: without gPool." in card


@pytest.mark.parametrize("results", [None, Results("roc_auc", [math.nan], math.nan, {"GCN": []})])
def test_no_score_is_made_up(results):
    card = render(replace(config_of(), results=results), "x")
    assert ModelCard(card).data.eval_results is None
    assert ("undefined" if results else "No test score") in section(card, "Results")


@pytest.mark.parametrize("name", DATASETS)
def test_the_data_is_named_exactly(name):
    dataset, card = DATASETS[name], render(config_of(dataset=name), "x")
    shown = "".join(part.content for token in PARSER.parse(card) for part in token.children or ())
    for fact in (dataset.variant, dataset.credit, dataset.split_description, "d" * 64, "split 0"):
        assert fact in shown
    assert ("holds duplicate nodes" in shown) == (name in ("chameleon", "squirrel"))


@pytest.mark.parametrize(
    ("architecture", "changes", "phrase"),
    [
        ("pcnet", {"terms": 2}, "only first-order"),
        ("pcnet", {"terms": 1}, "uses no edges"),
        ("pcnet", {"t": 0.0}, "no heat kernel"),
        ("pcnet", {"layers": 5}, "stacks 5 PC-Conv layers"),
        ("pcnet", {"training": {"consistency": 0.7}}, "consistency loss (weight 0.7)"),
        ("gunet", {"pool": False}, "does not pool"),
        ("gunet", {"branch_scale": 0.25}, "scaled by 0.25"),
        ("gcn", {"layers": 4}, "4 layers"),
    ],
)
def test_departures_follow_the_settings(architecture, changes, phrase):
    title = "Where it departs from the paper"
    assert phrase in section(render(config_of(architecture, **changes), "x"), title)
    assert phrase not in section(render(config_of(architecture), "x"), title)


def test_the_default_pcnet_is_the_published_form():
    assert "The network is the published form." in render(config_of(), "x")


@pytest.mark.parametrize("architecture", ["pcnet", "gunet", "gcn"])
def test_every_rule_names_a_real_setting(architecture):
    settings = registry.complete(architecture, {}) | vars(Training()) | vars(Plan())
    assert set(METHODS[architecture].rules) <= set(settings)


def test_a_users_architecture_gets_a_plain_card():
    card = render(Config("sage", {"fan out": 3}, in_feats=4, num_classes=2), "./mine")
    assert "register its class" in card and "fan out=3" in card
    assert "## Citations" not in card and "## Where it departs" not in card


def inputs(kind, tables, folder):
    """Training data of each kind, with its files in `folder` under the names that cards use."""
    edges, nodes = tables
    labels, options = np.arange(60) % 2, {"label": "team"}
    if kind in ("tensor", "bare graph"):
        return zoo.Data(
            dgl.rand_graph(60, 200), torch.rand(60, 5) if kind == "tensor" else None, labels
        )
    if kind == "batch":
        return zoo.Data(
            dgl.batch([dgl.rand_graph(4, 8) for _ in labels]), torch.rand(240, 5), labels
        )
    if kind == "named columns":
        edges = edges.set_axis(["boss", "report"], axis=1).assign(hours=2.0)
        nodes = nodes.rename(columns={"id": "who"}).iloc[:, ::-1]
        options |= {"id": "who", "source": "boss", "target": "report", "weight": "hours"}
    if kind in ("no features", "matrix file", "long table"):
        nodes = nodes[["id", "team"]]
    if kind == "matrix file":
        np.save(folder / "features.npy", np.random.default_rng(0).random((60, 5)))
        options["features"] = folder / "features.npy"
    if kind == "long table":
        options["features"] = folder / "features.csv"
        pairs = pd.DataFrame({"id": nodes["id"], "feature": ["ant", "bee"] * 30})
        pairs.to_csv(options["features"], index=False)
    if kind == "many graphs":
        edges, nodes = (table.assign(case=["a", "b", "c"] * 20) for table in (edges, nodes))
        nodes = nodes.drop(columns="team")
        (folder / "graphs.csv").write_text("case,team\na,red\nb,green\nc,red\n")
        options |= {"graph": "case", "graphs": folder / "graphs.csv"}
    edges.to_csv(folder / "edges.csv", index=False)
    nodes.to_csv(folder / "nodes.csv", index=False)
    return zoo.read(folder / "edges.csv", folder / "nodes.csv", **options)


@pytest.mark.parametrize("kind", ["tensor", "bare graph", "batch"])
def test_the_example_for_arrays_runs(kind, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = inputs(kind, tables, tmp_path)
    model = zoo.create("gcn", task=data.task)
    zoo.fit(model, data, epochs=1, progress=False)
    model.save("mine")
    ran = run(blocks((tmp_path / "mine" / "README.md").read_text(), "python")[0])
    assert len(ran["predictions"]) == (2 if kind == "batch" else 30)


@pytest.mark.parametrize(
    "kind", ["table", "named columns", "no features", "matrix file", "long table", "many graphs"]
)
def test_the_examples_for_files_repeat_predictions_and_weights(kind, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = inputs(kind, tables, tmp_path)
    model = zoo.create("pcnet", task=data.task, hidden=4)
    zoo.fit(model, data, epochs=2, seed=3, progress=False)
    model.save("mine")
    usage, training = blocks((tmp_path / "mine" / "README.md").read_text(), "python")
    expected = model.predict(data)
    pd.testing.assert_frame_equal(run(usage)["predictions"].loc[expected.index], expected)
    pd.testing.assert_frame_equal(run(training)["model"].predict(data), expected)


def test_the_card_of_a_fine_tuned_model_repeats_it(small_zoo, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = inputs("named columns", tables, tmp_path)
    model = zoo.finetune("pcnet-one", data, epochs=2, progress=False)
    model.save("mine")
    card = (tmp_path / "mine" / "README.md").read_text("utf-8")
    assert "starting from `pcnet-one`" in card
    assert run(blocks(card, "python")[1])["model"].predict(data).equals(model.predict(data))


HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "[a](http://example.com) ![b](c) www.example.com",
    "a|b\n---\nlicense: x\n# title",
    "```\n\"); import os #'",
    "{{ 7*7 }} $(touch x) `id` **bold** _it_ ~~no~~ &amp; \\",
    "\x1b[2J\u202e",
    "1. x",
    "- x",
]


def with_hostile_examples(test):
    for text in HOSTILE:
        test = example(text=text)(test)
    return test


@with_hostile_examples
@settings(max_examples=200)
@given(text=st.text("ab1 .:&;#<>[]()!*_`~|\\-+=\n\té", min_size=1))
def test_escaped_text_shows_as_typed(text):
    tokens = PARSER.parse("- " + markdown.escape(text))
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} <= {"text"}
    assert "".join(part.content for part in parts) == markdown.visible(text).strip()


def card_full_of(text):
    encoding = {
        "kind": "table",
        "width": 1,
        "scaling": {"method": "none"},
        "columns": [text],
        "read_options": {"id": text},
    }
    config = Config(
        "pcnet",
        {text: text, "skip": text},
        in_feats=1,
        num_classes=2,
        classes=[text, 0],
        encoding=encoding,
        base=text,
        recipe={"notes": f"Note {text}", "training": {text: text}},
        data=Source(text, split_sha256=text),
        results=Results(text, [0.5], 0.5, {text: [0.5]}),
    )
    return render(config, f"./{text}")


def structure(card):
    tokens = PARSER.parse(ModelCard(card).text)
    inline = {part.type for token in tokens for part in token.children or ()}
    return [token.type for token in tokens], inline


@pytest.mark.parametrize("text", HOSTILE)
def test_users_text_stays_text(text):
    card, plain = card_full_of(text), card_full_of("plain")
    assert structure(card) == structure(plain)
    assert ModelCard(card).data.to_dict().keys() == ModelCard(plain).data.to_dict().keys()
    assert all(line.isprintable() for line in card.split("\n"))
    for code in blocks(card, "python"):
        nodes = list(ast.walk(ast.parse(code)))
        assert text in [node.value for node in nodes if isinstance(node, ast.Constant)]
        assert all(
            node.func.value.id in ("zoo", "model") for node in nodes if isinstance(node, ast.Call)
        )
    words = shlex.split(blocks(card, "sh")[0])
    assert words[2:4] == [markdown.visible(f"./{text}"), "--edges"]


@pytest.mark.parametrize(
    ("select", "phrase"), [("loss", "epoch was chosen on validation"), ("last", "the last epoch")]
)
def test_the_card_says_which_epoch_was_kept(select, phrase):
    card = render(replace(config_of(), recipe={"training": {"select": select}}), "x")
    assert phrase in card

"""Recipes, runs and tuning, and the bundled checkpoints against them."""

from dataclasses import replace

import numpy as np
import pytest
import references as ref

import zoo
from zoo.checkpoint import bundled
from zoo.data.datasets import DATASETS
from zoo.training.comparisons import comparisons
from zoo.training.recipe import Recipe, list_recipes, read_recipe

QUICK = Recipe("quick", "pcnet", "karate", options={"hidden": 4}, training={"epochs": 4})
TRAINED = [name for name in zoo.list_models() if name != "pcnet-universal"]


def test_runs_go_through_the_splits_and_the_first_is_returned():
    model, single = zoo.train(QUICK, runs=3), zoo.train(QUICK)
    second = zoo.create("pcnet", hidden=4)
    zoo.fit(second, zoo.load_dataset("karate", 1), epochs=4, seed=1)
    runs = model.config.results.runs
    assert len(runs) == 3 and runs[1] == second.config.results.shipped
    assert model.config.history == single.config.history and model.config.data.split == 0


def test_baselines_do_not_inherit_a_recipes_class_weights():
    weighted = replace(QUICK, training=QUICK.training | {"class_weights": "balanced"})
    others = comparisons(weighted, zoo.train(QUICK).config)
    weights = [other.training["class_weights"] for other in others.values()]
    assert weights == ["none", "none", "none", "balanced"]


def test_a_recipe_survives_toml(tmp_path):
    recipe = Recipe("a", "gunet", notes='x = "y"\n', options={"ratios": [1, 1.0]})
    (tmp_path / "a.toml").write_text(recipe.to_toml())
    read = read_recipe(tmp_path / "a.toml")
    assert read == recipe and [type(ratio) for ratio in read.options["ratios"]] == [int, float]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("architecture = ", "not a TOML file"),
        ("dataset = 'karate'", "names no architecture"),
        ("architecture = 'gcn'\ndatset = 'karate'", "Did you mean dataset"),
        ("architecture = 'gcn'\noptions = 3", "options cannot be 3"),
        ("architecture = 'gcn'\n[training]\nlr = 'high'", "lr must"),
        ("architecture = 'gcn'", "names no dataset"),
    ],
)
def test_bad_recipes(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(zoo.ZooError, match=message):
        zoo.train(tmp_path / "bad.toml")


def test_a_resumed_search_ends_where_an_unbroken_one_does(tmp_path, notes):
    data = ref.communities(signal=0.7)
    whole = zoo.tune(QUICK, data, trials=8)
    zoo.tune(QUICK, data, trials=3, out=tmp_path / "r.toml")
    notes.clear()
    assert zoo.tune(QUICK, data, trials=8, out=tmp_path / "r.toml") == whole
    assert "Trial 2" not in notes.text and "Trial 3" in notes.text
    assert (
        read_recipe(tmp_path / "r.toml") == whole and len(whole.training) + len(whole.options) > 2
    )
    scores = [
        zoo.evaluate(zoo.train(r, data), data, rows="val")["accuracy"] for r in (QUICK, whole)
    ]
    assert scores[1] > scores[0]


def test_a_search_is_blind_to_test_labels():
    data = ref.communities(signal=0.7, train=range(60), val=range(60, 90))
    other = data.replace(labels=np.r_[data.labels[:90], np.zeros(30, int)])
    assert zoo.tune(QUICK, data, trials=6) == zoo.tune(QUICK, other, trials=6)


def test_the_time_budget_cuts_a_trial_short():
    endless = Recipe("r", "gcn", "karate", training={"epochs": 10**9, "patience": 0})
    with pytest.raises(zoo.ZooError, match="No trial finished"):
        zoo.tune(endless, minutes=0)


def test_every_dataset_has_a_recipe():
    assert {read_recipe(name).dataset for name in list_recipes()} >= set(DATASETS)


@pytest.mark.parametrize("name", TRAINED)
def test_a_checkpoint_holds_its_recipe_and_its_first_run(name):
    config, recipe = zoo.load(name).config, read_recipe(name)
    assert config.recipe == recipe.to_dict() and name == f"{recipe.architecture}-{recipe.dataset}"
    assert len(config.results.runs) == recipe.runs
    assert config.results.runs[0] == config.results.shipped and config.data.split == 0
    assert config.options.get("pool", True)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n == "pcnet-digits" else pytest.mark.datasets) for n in TRAINED],
)
def test_a_checkpoint_scores_what_its_card_says(name):
    model = zoo.load(name)
    data, results = zoo.load_dataset(model.config.data.name), model.config.results
    assert data.fingerprint() == model.config.data.sha256
    score = zoo.evaluate(model, data)[results.metric]
    assert score == pytest.approx(results.shipped, abs=5e-5)
    assert f"{100 * results.shipped:.2f}" in bundled.card_path(name).read_text(encoding="utf-8")


def test_a_bundled_recipe_repeats_its_checkpoint():
    shipped = zoo.load("pcnet-digits").config.results.shipped
    assert zoo.train("pcnet-digits").config.results.shipped == pytest.approx(shipped, abs=0.006)


def test_bundled_weights_stay_small():
    assert sum(f.stat().st_size for f in bundled.checkpoints_root().glob("*/*.safetensors")) < 30e6

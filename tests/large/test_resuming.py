"""A run that is cut short goes on from its state to the very same result."""

import subprocess
import sys

import pytest
import torch
from large_cases import communities, fitted, same_weights

import zoo
from zoo.large import shelf
from zoo.training import state as states
from zoo.training.large.hops import Hops
from zoo.training.loop import Trainer
from zoo.training.recipe import Recipe

DATA = communities()


class Killed(BaseException):
    pass


@pytest.fixture
def killed(monkeypatch):
    """Calls `work`, which dies in the middle of its `step`-th step. Every epoch is saved."""
    monkeypatch.setattr(states, "INTERVAL", 0)
    monkeypatch.setattr(states, "OVERHEAD", float("inf"))

    def run(work, step):
        taken, real = [], Trainer.step

        def dying(self):
            taken.append(real(self))
            if len(taken) == step:
                raise Killed

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Trainer, "step", dying)
            work()

    return run


@pytest.mark.parametrize(
    ("architecture", "options", "settings"),
    [
        ("pcnet", {}, {"consistency": 5.0, "average": 0.9, "edge_dropout": 0.2}),
        ("pcnet", {"layers": 2, "norm": "batch"}, {"patience": 3, "lr": 0.2, "epochs": 40}),
        ("pcnet", {}, {"hops": True, "batch_nodes": 100}),
        ("pcnet", {}, {"freeze": True}),
        ("gunet", {}, {"parts": 3}),
    ],
)
def test_fit_goes_on_to_the_same_weights(architecture, options, settings, killed, tmp_path, notes):
    def fit(**more):
        return fitted(DATA, architecture, options, **{"epochs": 8} | settings, **more)

    killed(lambda: fit(state=tmp_path), step=4)
    resumed, expected = fit(state=tmp_path), fit()
    assert "Going on after epoch" in notes.text
    assert same_weights(resumed, expected) and resumed.config == expected.config
    assert same_weights(fit(state=tmp_path), expected)  # a finished run stays finished
    assert [file.name for file in tmp_path.iterdir()] == ["fit.state.safetensors"]


@pytest.mark.parametrize("step", [4, 12, 30])
def test_finetune_goes_on_from_any_point_of_its_race(step, killed, tmp_path):
    source = fitted(communities(width=7))
    killed(lambda: zoo.finetune(source, DATA, epochs=32, patience=0, state=tmp_path), step)
    resumed = zoo.finetune(source, DATA, epochs=32, patience=0, state=tmp_path)
    expected = zoo.finetune(source, DATA, epochs=32, patience=0)
    assert same_weights(resumed, expected) and resumed.config == expected.config


def test_train_does_not_repeat_finished_runs(killed, tmp_path, monkeypatch):
    recipe = Recipe("mine", "pcnet", training={"epochs": 4})
    expected = zoo.train(recipe, DATA, runs=3)
    killed(lambda: zoo.train(recipe, DATA, runs=3, state=tmp_path), step=7)
    steps, real = [], Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *args: steps.append(1) or real(*args))
    resumed = zoo.train(recipe, DATA, runs=3, state=tmp_path)
    assert len(steps) == 6 and same_weights(resumed, expected) and resumed.config == expected.config


def test_finished_blocks_of_hops_are_not_computed_again(tmp_path, monkeypatch):
    monkeypatch.setattr(shelf, "COLUMN_CELLS", 1)
    expected, blocks, real = fitted(DATA, hops=True), [], Hops._powers

    def powers(self, features, block):
        blocks.append(block)
        if len(blocks) == 2:
            raise Killed
        return real(self, features, block)

    monkeypatch.setattr(Hops, "_powers", powers)
    with pytest.raises(Killed):
        fitted(DATA, hops=True, state=tmp_path)
    assert same_weights(fitted(DATA, hops=True, state=tmp_path), expected)
    assert blocks == [0, 1, 1, 2]


def test_after_a_real_kill(tmp_path):
    code = (
        "import os, sys, zoo\n"
        "def die(history): len(history.loss) == 3 and os.kill(os.getpid(), 9)\n"
        "zoo.fit(zoo.create('pcnet'), zoo.load_dataset('karate'), epochs=6, hops=True,"
        " state=sys.argv[1], on_epoch=die)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == -9
    assert (tmp_path / "fit.state.safetensors").exists()
    karate = zoo.load_dataset("karate")
    resumed = fitted(karate, epochs=6, hops=True, state=tmp_path)
    assert same_weights(resumed, fitted(karate, epochs=6, hops=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lr": 0.5}, "lr=0.01, not 0.5"),
        ({"hops": True}, "hops=False, not True"),
        ({"options": {"eta": 0.4}}, "the option eta=0.5, not 0.4"),
        ({"data": communities(seed=1)}, "other data"),
        ({"data": DATA.replace(train=DATA.val, val=DATA.train)}, "other data"),
        ({"data": DATA.replace(edge_weight=torch.rand(DATA.graph.num_edges()))}, "other data"),
    ],
)
def test_the_state_of_another_run_is_refused_and_kept(change, message, tmp_path):
    fitted(DATA, state=tmp_path)
    before = (tmp_path / "fit.state.safetensors").read_bytes()
    with pytest.raises(zoo.ZooError, match=message):
        fitted(**{"data": DATA} | change, state=tmp_path)
    assert (tmp_path / "fit.state.safetensors").read_bytes() == before


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-3] + b"abc", lambda b: b""])
def test_a_damaged_state_is_refused(damage, tmp_path):
    fitted(DATA, state=tmp_path)
    file = tmp_path / "fit.state.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(zoo.ZooError, match="damaged"):
        fitted(DATA, state=tmp_path)
    with pytest.raises(zoo.ZooError, match="as the state folder"):
        fitted(DATA, state=file)

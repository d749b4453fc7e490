import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import load_file

import zoo
from zoo.checkpoint import folder
from zoo.checkpoint.card import render
from zoo.checkpoint.config import Config

CONFIG = Config("mine", {}, in_feats=2, num_classes=2)
FILES = ["README.md", "config.json", "model.safetensors"]


def save(path, value):
    return folder.write(path, CONFIG, {"w": torch.full((3,), float(value))}, render)


def value_in(path):
    return folder.read(path)[1]["w"][0].item()


def contents(path):
    return {file.name: file.is_file() and file.read_bytes() for file in path.iterdir()}


def test_round_trip_of_awkward_tensors(tmp_path):
    w = torch.arange(6.0).reshape(2, 3)
    state = {"w": w, "tied": w, "turned": w.T, "empty": torch.ones(0), "count": torch.tensor(3)}
    config = folder.write(tmp_path / "new" / "deep", CONFIG, state, render)
    found, tensors = folder.read(tmp_path / "new" / "deep")
    assert found == config and tensors.keys() == state.keys()
    assert all(torch.equal(tensors[name], state[name]) for name in state)
    assert sorted(contents(tmp_path / "new" / "deep")) == FILES


def test_saving_is_repeatable(tmp_path):
    save(tmp_path / "a" / "m", 1)
    save(tmp_path / "b" / "m", 1)
    assert contents(tmp_path / "a" / "m") == contents(tmp_path / "b" / "m")


def test_files_get_ordinary_modes_and_keep_chosen_ones(tmp_path):
    (tmp_path / "plain").touch()
    save(tmp_path, 1)
    assert len({file.stat().st_mode for file in tmp_path.iterdir()}) == 1
    (tmp_path / "config.json").chmod(0o600)
    save(tmp_path, 2)
    assert (tmp_path / "config.json").stat().st_mode & 0o777 == 0o600


def states_during_save(path, value, monkeypatch):
    """What a kill would leave behind, just before each step of a save that touches the disk."""
    states = []

    def watched(step):
        def run(*args):
            states.append(shutil.copytree(path, f"{path}-{len(states)}"))
            return step(*args)

        return run

    with monkeypatch.context() as patch:
        for name in ("fsync", "replace", "rmdir"):
            patch.setattr(os, name, watched(getattr(os, name)))
        save(path, value)
    return [type(path)(state) for state in states]


def test_a_kill_at_any_step_leaves_a_whole_checkpoint(tmp_path, monkeypatch):
    save(tmp_path / "m", 1)
    states = states_during_save(tmp_path / "m", 2, monkeypatch)
    values = [value_in(state) for state in states]
    assert values == sorted(values) and set(values) == {1, 2}
    for state, value in zip(states, values, strict=True):
        again = states_during_save(state, 3, monkeypatch)  # and so does a second kill
        assert {value_in(later) for later in again} == {value, 3}
        assert sorted(contents(state)) == FILES
        assert load_file(state / "model.safetensors")["w"][0] == 3


def test_a_killed_first_save_does_not_block_the_next(tmp_path, monkeypatch):
    for state in states_during_save(tmp_path / "m", 1, monkeypatch):
        save(state, 2)
        assert value_in(state) == 2 and sorted(contents(state)) == FILES


@pytest.mark.parametrize("files_that_fit", [0, 1, 2])
@pytest.mark.parametrize("earlier", [True, False])
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, files_that_fit, earlier):
    path = tmp_path / "m"
    before = earlier and save(path, 1) and contents(path)
    room = iter(range(files_that_fit))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(zoo.ZooError, match="No space left"):
        save(path, 2)
    assert (path.exists() and contents(path)) == before


def test_saves_and_loads_at_the_same_time(tmp_path):
    save(tmp_path, 0)
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda i: save(tmp_path, i) and value_in(tmp_path), range(16)))
    assert set(values) <= set(range(16)) and sorted(contents(tmp_path)) == FILES


def test_other_files_are_kept(tmp_path, notes):
    mine = {"README.md": b"My project \xff", "edges.csv": b"a,b"}
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    save(tmp_path, 1)
    config = save(tmp_path, 2)
    assert mine.items() <= contents(tmp_path).items() and "Kept" in notes.text
    assert config.weights_sha256 in (tmp_path / "MODEL_CARD.md").read_text()


def test_a_card_is_replaced_until_the_user_edits_it(tmp_path):
    card = tmp_path / "README.md"
    save(tmp_path, 1)
    assert save(tmp_path, 2).weights_sha256 in card.read_text()
    card.write_text(card.read_text().replace("## Use it", "## For our team"))
    save(tmp_path, 3)
    assert "For our team" in card.read_text()


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_another_programs_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(zoo.ZooError, match=f"holds a {name} that is not from a zoo checkpoint"):
        save(tmp_path, 1)
    assert contents(tmp_path) == {name: b"{}"}


@pytest.mark.parametrize("target", ["file", "file/below"])
def test_a_file_is_no_folder(tmp_path, target):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(zoo.ZooError, match="is a file"):
        save(tmp_path / target, 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda weights: weights[:-5], "cut short, altered"),
        (lambda weights: weights[:-1] + b"\1", "cut short, altered"),
        (lambda weights: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_damaged_weights(saved, damage, message):
    file = saved / "model.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(saved)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_file(saved, name):
    (saved / name).unlink()
    with pytest.raises(zoo.ZooError, match=name):
        zoo.load(saved)


def test_weights_that_are_not_safetensors(saved, monkeypatch):
    monkeypatch.setattr(folder, "_serialise", lambda state: b"a pickle, perhaps")
    save(saved, 1)
    with pytest.raises(zoo.ZooError, match="not a safetensors file"):
        zoo.load(saved)


@pytest.mark.parametrize("change", ["missing", "extra", "reshaped"])
def test_tensors_must_match_the_config(saved, change):
    config, state = folder.read(saved)
    name = "extra" if change == "extra" else min(state)
    state[name] = torch.zeros(7)
    if change == "missing":
        del state[name]
    folder.write(saved, config, state)
    with pytest.raises(zoo.ZooError, match=name):
        zoo.load(saved)


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"format_version": 2, "novelty": 1}, {}, "format_version 2.*Upgrade"),
        ({"weights_sha256": None}, {}, "SHA-256"),
        ({"architecture": "os.system"}, {}, "Unknown architecture"),
        ({"in_feats": 10**12}, {}, "in_feats"),
        ({}, {"hidden": 10**9}, "hidden"),
        ({}, {"hidden": 16_000, "layers": 100}, "limit"),
        ({}, {"terms": 10**9}, "terms"),
    ],
)
def test_a_config_that_cannot_be_honoured(saved, fields, options, message):
    config = json.loads((saved / "config.json").read_text())
    config |= fields | {"options": config["options"] | options}
    (saved / "config.json").write_text(json.dumps(config))
    with pytest.raises(zoo.ZooError, match=message):
        zoo.load(saved)

import os
import shlex
import subprocess
import sys

import manual
import pytest
from loopback_hub import WRITER

import zoo
from zoo.checkpoint import bundled
from zoo.cli import main

REPO = "me/team-model"


@pytest.fixture
def command(capsys):
    def run(line, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        assert WRITER not in out + err
        return err if status else out

    return run


def test_publish(hub, saved, command):
    plan = command(f"publish {saved} {REPO} --dry-run")
    names = [line.split()[0].removeprefix(f"{REPO}/") for line in plan.splitlines()]
    assert names == ["config.json", "model.safetensors", "README.md"] and not hub.requests
    assert command(f"publish {saved} {REPO}") == f"{hub.url}/{REPO}\n"
    command(f"publish {saved} me/open --public")
    assert (hub.repos[REPO].private, hub.repos["me/open"].private) == (True, False)


def test_the_guide(hub, saved, small_zoo, monkeypatch, capsys):
    monkeypatch.chdir(saved.parent)
    manual.run_commands("docs/hub.md")
    assert "me/pcnet-two" in capsys.readouterr().out
    refs = hub.repos[REPO].refs
    refs["v1"] = refs["main"]
    names = manual.run_python("docs/hub.md", zoo=zoo, model=zoo.load(saved))
    assert names["done"].url == f"{hub.url}/{REPO}"


def test_publish_all(hub, small_zoo, command):
    assert command("publish --all me").split() == [
        f"{hub.url}/me/pcnet-{n}" for n in ("one", "two")
    ]


@pytest.mark.parametrize("words", ["", "pcnet-one", "pcnet-one me/x --all me"])
def test_publish_says_how_it_is_used(hub, small_zoo, command, words):
    assert "zoo publish MODEL OWNER/REPO" in command(f"publish {words}", status=1)
    assert not hub.requests


def test_a_hub_error_is_one_line(hub, command):
    hub.faults[""] = 403
    (line,) = command(f"info {REPO}", status=1).splitlines()
    assert "no permission" in line


def test_list(small_zoo, trained, command):
    header, one, two = map(str.split, command("list").splitlines())
    assert one == [
        "pcnet-one",
        "node",
        "accuracy",
        f"{100 * trained[0].config.results.shipped:.2f}",
        "1",
    ]
    assert two[0] == "pcnet-two"


def test_list_hub_finds_zoo_models_only(hub, saved, command, monkeypatch):
    zoo.publish(saved, REPO)
    hub.put("other/copy", hub.repos[REPO].files)
    hub.put("other/bert", {"README.md": b"---\ntags: [bert]\n---\n"})

    def found(options=""):
        return [line.split()[:2] for line in command(f"list --hub {options}").splitlines()[1:]]

    assert found() == [[REPO, "private"], ["other/copy", "public"]]
    assert found("--owner me") == [[REPO, "private"]]
    assert found("--owner nobody") == []
    hub.stop()
    assert "cannot be reached" in command("list --hub", status=1)


def test_info(hub, small_zoo, saved, command):
    assert command("info pcnet-one") == bundled.card_path("pcnet-one").read_text("utf-8")
    assert command(f"info {saved}") == (saved / "README.md").read_text("utf-8")
    zoo.publish(saved, REPO)
    assert command(f"info {REPO}") == hub.repos[REPO].files["README.md"].decode()
    assert not hub.saw("resolve.*safetensors")
    zoo.load(REPO)
    hub.stop()
    assert "## Results" in command(f"info {REPO}")


def test_info_on_a_terminal_shows_no_markup(small_zoo, command, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True, raising=False)
    shown = command("info pcnet-one")
    assert "Results" in shown and "## Results" not in shown and "pipeline_tag" not in shown


@pytest.mark.parametrize(
    "line",
    [
        "predict {}",
        "embed {}",
        "evaluate {} --label team --rows all",
        "finetune {} --label team --epochs 1 --out tuned",
    ],
)
def test_commands_take_a_hub_name(hub, trained, tables, command, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(tables, ("edges.csv", "nodes.csv"), strict=True):
        table.to_csv(name, index=False)
    commit = zoo.publish(trained[0], REPO).commit
    zoo.publish(trained[1], REPO)
    trained[0].save("local")
    line += " --edges edges.csv --nodes nodes.csv"
    assert command(line.format(f"{REPO}@{commit}")) == command(line.format("local"))
    assert hub.saw(f"GET .*{commit}/model.safetensors")


def test_bundled_names_need_no_heavy_imports():
    script = """
import sys, zoo
from zoo.checkpoint.sources import resolve
from zoo.cli.hub import info, list_
list_()
for name in zoo.list_models():
    info("bundled:" + name)
    resolve("bundled:" + name)
assert not {"torch", "pandas", "huggingface_hub", "jinja2"} & set(sys.modules)
"""
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUTF8": "1"}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr

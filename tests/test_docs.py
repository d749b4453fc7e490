"""The manual's examples run, and its tables and links are whole."""

import re
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from manual import ROOT, blocks, run_commands, run_python

from zoo.architectures import registry
from zoo.training.settings import Training

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "ARCHITECTURES", dict(registry.ARCHITECTURES))


@pytest.mark.datasets
def test_readme():
    assert run_python("README.md")["embeddings"].shape[0] == 2277
    run_commands("README.md")
    assert len(Path("teams.csv").read_text().splitlines()) == 151


def test_layers_guide():
    names = run_python("docs/layers.md")
    assert names["logits"].shape == (100, 3) and names["accuracy"] > 0.85


def test_training_guide():
    assert run_python("docs/training.md")["accuracy"] > 0.9
    Path("recipe.toml").write_text(blocks("docs/training.md", "toml")[0])
    run_commands("docs/training.md")
    assert Path("tuned.toml").exists() and Path("my-model/README.md").exists()


def test_universal_guide():
    for old, new in {"calls": "edges", "services": "nodes"}.items():
        shutil.copy(f"examples/{old}.csv", f"{new}.csv")
    shutil.copy("edges.csv", "new_edges.csv")
    pd.read_csv("nodes.csv").drop(columns="team").to_csv("new_nodes.csv", index=False)
    names = run_python("docs/universal.md")
    run_commands("docs/universal.md")
    assert names["tuned"].classes == sorted(set(pd.read_csv("teams.csv")["label"]))


def test_checkpoints_guide(capsys):
    run_commands("docs/checkpoints.md")
    assert "pcnet-cora" in capsys.readouterr().out


def test_the_reference_names_every_option():
    text = (ROOT / "docs/reference.md").read_text("utf-8")
    kinds = [
        Training,
        *(registry.ARCHITECTURES[name].options_type for name in ("pcnet", "gunet", "gcn")),
    ]
    assert [f.name for kind in kinds for f in fields(kind) if f"`{f.name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []

"""Runs the guide's examples in order, in a copy of the example folder."""

import shutil

import pandas as pd
import pytest
from manual import ROOT, blocks, run_commands, run_python

import zoo

GUIDE = "docs/own-graph.md"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_python_examples():
    names = run_python(GUIDE)
    assert names["data"].summary() == blocks(GUIDE, "text")[0].strip()
    assert zoo.evaluate(names["tuned"], names["data"])["accuracy"] > 0.7
    assert names["embeddings"].index[-1] == "svc-new"
    assert zoo.evaluate(names["shapes"], names["networks"])["accuracy"] > 0.8


def test_commands():
    run_commands(GUIDE)
    ids = pd.read_csv("examples/services.csv")["id"].tolist()
    assert pd.read_csv("teams.csv")["id"].tolist() == ids
    assert pd.read_parquet("vectors.parquet")["id"].tolist() == ids

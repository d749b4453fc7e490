import socket
import time

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import close_session, constants
from loopback_hub import WRITER, Hub

import zoo
from zoo.checkpoint import bundled, folder
from zoo.checkpoint.card.__main__ import write_cards


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fails a test that looks up any other host, before it can connect."""
    look_up, others = socket.getaddrinfo, []

    def guarded(host, *args, **kwargs):
        if host != "127.0.0.1":
            others.append(host)
            raise OSError(f"{host} is not the test server")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.delenv("ZOO_HUB_NAMESPACE", raising=False)
    yield
    assert not others


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The loopback Hub, with the real client pointed at it, logged in and with an empty cache."""
    server = Hub()
    home = tmp_path / "hf"
    server.cache, server.sleeps = home / "hub", []
    variables = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(server.cache),
        "HF_TOKEN": WRITER,
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    # The client read those variables when it was imported.
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(server.cache),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(time, "sleep", server.sleeps.append)
    yield server
    server.stop()
    close_session()


@pytest.fixture(scope="session")
def tables():
    """Edges and nodes of a small company."""
    rng = np.random.default_rng(0)
    ids = [f"person-{i:03}" for i in range(60)]
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age": rng.normal(40, 8, 60).round(1),
            "site": rng.choice(["north", "south"], 60),
            "team": ["red", "green", "blue"] * 20,
        }
    )
    return pd.DataFrame({"source": ids, "target": ids[3:] + ids[:3]}), nodes


@pytest.fixture(scope="session")
def company(tables):
    return zoo.read(*tables, label="team", quiet=True)


@pytest.fixture(scope="session")
def trained(company):
    """Two models with different weights."""
    models = [zoo.create("pcnet", hidden=8) for _ in range(2)]
    for seed, model in enumerate(models):
        zoo.fit(model, company, epochs=2, seed=seed, progress=False)
    return models


@pytest.fixture
def saved(trained, tmp_path):
    trained[0].save(tmp_path / "team-model")
    return tmp_path / "team-model"


@pytest.fixture
def small_zoo(trained, tmp_path, monkeypatch):
    """Two stand-ins in the place of the bundled checkpoints."""
    root = tmp_path / "package"
    monkeypatch.setattr(bundled, "_root", lambda name: root / name)
    for name, model in zip(("pcnet-one", "pcnet-two"), trained, strict=True):
        folder.write(bundled.checkpoint_path(name), model.config, model.network.state_dict())
    bundled.cards_root().mkdir()
    write_cards()
    return root

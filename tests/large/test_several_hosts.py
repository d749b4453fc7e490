"""`zoo partition` and `zoo host`. Whatever opens a port runs in a network namespace."""

import json
import time

import manual
import namespaces
import numpy as np
import pandas as pd
import pytest
import torch
from large_cases import NO_DROPOUT, communities, fitted

import zoo
from zoo.cli import main
from zoo.training.large.hops import Hops, stored_order
from zoo.training.large.hosts.heartbeat import DONE, FAILED, Heartbeat
from zoo.training.large.hosts.job import Job
from zoo.training.recipe import Recipe


@pytest.fixture
def pair():
    try:
        with namespaces.hosts() as hosts:
            yield hosts
            assert [host.shell("ls /dev/shm") for host in hosts] == ["", ""]
            assert [host.processes() for host in hosts] == [[], []]
    except namespaces.Unavailable as error:
        pytest.skip(f"network namespaces cannot be made here: {error}")


def test_hops_on_two_hosts_survive_the_loss_of_one(pair, tmp_path):
    data, state = zoo.load_dataset("digits"), tmp_path / "state"
    zoo.partition(data, tmp_path / "parts", 2)
    command = ["train", "pcnet", "--partition", tmp_path / "parts", "--out", tmp_path / "model"]
    command += ["--hops", "--batch-nodes", 256, "--epochs", 40, "--state", state]
    first, second = namespaces.start(pair, *command)
    while not (state / "host-0.state.safetensors").exists():
        assert first.poll() is None, first.communicate()[0]
        time.sleep(0.01)
    pair[1].kill()
    said = first.communicate(timeout=60)[0]
    second.communicate()
    assert first.returncode == 1 and "Traceback" not in said
    assert f"Error: Host 1 ({pair[1].address}) stopped answering. Run the same command" in said

    alone = fitted(data, hops=True, batch_nodes=256, epochs=40)
    for host in range(2):
        own = torch.tensor(pd.read_parquet(tmp_path / f"parts/part{host}/ids.parquet")["id"])
        labelled = (torch.isin(own, rows).nonzero()[:, 0] for rows in (data.train, data.val))
        rows = own[stored_order(*labelled, seed=0)].numpy()
        expected = Hops(alone.built, alone.lazy_inputs(data), rows)[[slice(0, len(rows))]]
        found = np.fromfile(state / f"host-{host}.hops", np.float32).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)

    assert "Going on after epoch" in namespaces.run(pair, *command)[0]
    joint = zoo.load(tmp_path / "model")
    assert joint.config.results.shipped == zoo.evaluate(joint, data)["accuracy"]
    assert joint.config.results.shipped == pytest.approx(alone.config.results.shipped, abs=0.01)
    assert [file.name for file in state.iterdir()] == ["host-0.state.safetensors"]


def test_a_deep_directed_pcnet_trains_and_embeds_as_in_one_process(pair, tmp_path):
    data = communities(weighted=True, directed=True)
    options = NO_DROPOUT | {"layers": 2, "terms": 3, "hidden": 70, "activation": "elu"}
    training = {"epochs": 6, "class_weights": "balanced", "consistency": 20.0, "lr": 0.002}
    recipe = tmp_path / "deep.toml"
    recipe.write_text(Recipe("deep", "pcnet", options=options, training=training).to_toml())
    zoo.partition(data, tmp_path / "parts", 2)
    common = ["--partition", tmp_path / "parts", "--out"]
    namespaces.run(pair, "train", recipe, *common, tmp_path / "model")
    joint, alone = zoo.load(tmp_path / "model"), fitted(data, options=options, **training)
    for curve, expected in alone.config.history.items():
        np.testing.assert_allclose(joint.config.history[curve], expected, rtol=1e-3, atol=1e-3)
    assert joint.config.data == alone.config.data

    branched = fitted(data, options=options | {"local": 0.4, "amounts": True}, **training)
    branched.save(tmp_path / "branched")
    namespaces.run(pair, "embed", tmp_path / "branched", *common, tmp_path / "rows.parquet")
    rows = pd.concat(pd.read_parquet(tmp_path / f"rows-{host}.parquet") for host in range(2))
    assert len(rows) == len(data.ids)
    found = rows.set_index("id").loc[data.ids]
    np.testing.assert_allclose(found, branched.embed(data), atol=1e-4, rtol=1e-4)


def test_the_guide(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, page = communities(), "docs/large-graphs.md"
    source, target = (data.ids[ends.numpy()] for ends in data.graph.edges())
    pd.DataFrame({"source": source, "target": target}).to_parquet("edges.parquet")
    pd.DataFrame({"id": data.ids, "team": data.labels}).to_parquet("nodes.parquet")
    np.save("features.npy", data.features)
    manual.run_python(page)
    for arguments in manual.commands(page):
        if arguments[0] == "host":
            at = arguments.index("--hosts")
            namespaces.run(pair, *arguments[1:at], *arguments[at + 2 :])
        else:
            manual.run(arguments)
    whole, *parts = (pd.read_parquet(f"embeddings{end}.parquet") for end in ("", "-0", "-1"))
    assert sorted(pd.concat(parts)["id"]) == sorted(whole["id"]) == list(data.ids)


def test_a_partition_holds_every_node_once_and_never_overwrites(tmp_path):
    data = communities()
    zoo.partition(data, tmp_path / "parts", 3)
    ids = pd.concat(map(pd.read_parquet, tmp_path.glob("parts/part*/ids.parquet")))["id"]
    assert sorted(ids) == list(data.ids)
    assert json.loads((tmp_path / "parts/partition.json").read_text())["num_parts"] == 3
    with pytest.raises(zoo.ZooError, match="not an empty folder"):
        zoo.partition(data, tmp_path / "parts", 2)
    with pytest.raises(zoo.ZooError, match="--model"):
        zoo.partition(data.replace(labels=None), tmp_path / "other", 2)
    with pytest.raises(zoo.ZooError, match="this is a gunet"):
        zoo.partition(data, tmp_path / "other", 2, model=fitted(data, "gunet", epochs=1))
    assert [path.name for path in tmp_path.iterdir()] == ["parts"]


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        (["node1"], "IPv4"),
        (["10.0.0.1", "10.0.0.1"], "its own alone"),
        (["127.0.0.1", "10.0.0.1"], "its own alone"),
        (["10.0.0.1", "1.2.3.4"], "public address"),
    ],
)
def test_unusable_addresses_are_refused(hosts, message):
    with pytest.raises(zoo.ZooError, match=message):
        Job("train", "pcnet", "parts", "out", hosts).check(trust_network=False)


def test_the_command_names_a_wrong_number_of_hosts(tmp_path, capsys, free_port):
    zoo.partition(communities(), tmp_path / "parts", 2)
    options = [
        f"--partition={tmp_path / 'parts'}",
        f"--out={tmp_path / 'm'}",
        f"--port={free_port}",
    ]
    with pytest.raises(SystemExit):
        main(["host", "train", "pcnet", *options])
    assert "has 2 parts, one for each host, but --hosts lists 1" in capsys.readouterr().err


@pytest.fixture
def free_port():
    probe = Heartbeat(["127.0.0.1"], 0, 0)
    with probe.socket:
        return probe.socket.getsockname()[1]


@pytest.mark.parametrize(
    ("ending", "heard"),
    [((DONE,), None), ((FAILED, "No room."), "stopped: No room."), (None, "stopped answering.")],
)
def test_a_host_hears_how_another_ended(ending, heard, free_port, monkeypatch):
    monkeypatch.setattr("zoo.training.large.hosts.heartbeat.BEAT", 0.02)
    first, second = (Heartbeat(["127.0.0.1", "127.0.0.2"], rank, free_port) for rank in range(2))
    with first.socket, second.socket:
        assert first.missing() == ["127.0.0.2"]
        second.beat()
        first.beat()
        assert not first.missing() and first.trouble(silence=60) is None
        if ending:
            second.close(*ending)
        first.beat()
        assert first.trouble(silence=0) == (heard and f"Host 1 (127.0.0.2) {heard}")

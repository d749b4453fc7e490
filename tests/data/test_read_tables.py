"""`read` on the tables that users bring: ids, edges, labels and many graphs."""

import bz2
import gzip
import lzma
import zipfile
from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import zoo
from zoo import ZooError
from zoo.data import lookup, tables
from zoo.data.encoding import Encoding
from zoo.data.lookup import number_text

EDGES = "source,target\na,b\nb,c\nc,d\n"
NODES = "id,age,team\na,30,red\nb,41,blue\nc,25,red\nd,52,\n"
PATH = [("a", "b"), ("b", "c"), ("c", "d")]


@pytest.fixture
def file(tmp_path):
    def write(content, name="edges.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def arcs(data):
    src, dst = data.graph.edges()
    return list(zip(data.node_ids[src.numpy()], data.node_ids[dst.numpy()], strict=True))


def labels(data):
    return [data.classes[i] if i >= 0 else None for i in data.targets]


def test_ids_come_back_as_typed(file):
    ids = ["007", "7", "NA", "null", "9000000000", "東京", "7.0", "#tag", "True"]
    rows = list(zip(ids, ids[1:], strict=False))
    edges = file("source,target\n" + "".join(f"{a},{b}\n" for a, b in rows))
    for nodes in (None, file("id\n" + "\n".join(ids), "nodes.csv")):
        data = zoo.read(edges, nodes)
        assert data.ids.tolist() == ids
        assert arcs(data) == rows


def test_nodes_are_joined_by_id_and_keep_their_order():
    edges = pd.DataFrame({"from": [10, 500], "to": [500, 3]})
    nodes = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "user": [500, 77, 3, 10]})
    data = zoo.read(edges, nodes)
    assert data.ids.tolist() == [500, 77, 3, 10]
    assert arcs(data) == [(10, 500), (500, 3)]
    assert data.features.to_dict() == {"x": {500: 0.5, 77: 1.5, 3: 2.5, 10: 3.5}}


@pytest.mark.parametrize("name", [None, "user"])
def test_a_dataframes_index_may_hold_the_ids(name):
    nodes = pd.DataFrame({"x": [5, 6, 7]}, pd.Index([2, 0, 1], name=name))
    data = zoo.read(pd.DataFrame({"source": [0], "target": [2]}), nodes)
    assert arcs(data) == [(0, 2)]
    joined = nodes.join(pd.DataFrame({"row": range(3)}, data.ids))
    assert joined["row"].tolist() == [0, 1, 2]
    assert data.features.columns.tolist() == ["x"]


def test_text_ids_meet_integer_ids(file):
    data = zoo.read(file("source,target\n1,2\n"), pd.DataFrame({"id": [2, 1]}))
    assert arcs(data) == [(1, 2)]


def test_unknown_nodes(file):
    edges, nodes = file(EDGES + "d,x\ny,x\n"), file(NODES, "nodes.csv")
    with pytest.raises(ZooError, match=r"2 edges in .*edges.csv name 2 ids.*nodes.csv.*'x', 'y'"):
        zoo.read(edges, nodes)
    assert arcs(zoo.read(edges, nodes, unknown="drop")) == PATH
    added = zoo.read(edges, nodes, label="team", unknown="add")
    assert arcs(added) == [*PATH, ("d", "x"), ("y", "x")]
    assert labels(added) == ["red", "blue", "red", None, None, None]
    assert Encoding.fit(added).transform(added)[4:].tolist() == [[0], [0]]


def test_dropped_edges_take_their_weights_along(file):
    edges = file("source,target,w\na,x,9\na,b,2\n")
    data = zoo.read(edges, file(NODES, "nodes.csv"), weight="w", unknown="drop")
    assert data.edge_weight.tolist() == [2]


def test_a_repeated_node_is_an_error(file):
    with pytest.raises(ZooError, match=r"nodes.csv repeats 1 node ids: 'b'"):
        zoo.read(file(EDGES), file(NODES + "b,1,red\n", "nodes.csv"))


@pytest.mark.parametrize(
    "content",
    [
        "# my graph\n# FromNode ToNode\na b\nb  c # note\n#old edge\n\n  c\td  \n",
        "% sym unweighted\na b 1\nb c 2\nc d 1\n",
        "# Nodes: 4\n# FromNodeId\tToNodeId\na\tb\nb\tc\nc\td\n",
        "a,b\nb,c\nc,d",
        "a b {}\nb c {'weight': 2, 'k': 1}\nc d {}\n",
        "# target,source\nb,a\nc,b\nd,c\n",
        "w,to_user,from_user\n1,b,a\n1,c,b\n1,d,c\n",
        ",node1,node2\n0,a,b\n1,b,c\n2,c,d\n",
    ],
)
@pytest.mark.parametrize("with_nodes", [False, True])
def test_edge_lists(file, content, with_nodes):
    nodes = file(NODES, "nodes.csv") if with_nodes else None
    assert arcs(zoo.read(file(content, "graph.txt"), nodes)) == PATH


def test_a_first_edge_that_is_met_nowhere_else(file):
    assert arcs(zoo.read(file("1,2\n3,4\n"))) == [("1", "2"), ("3", "4")]
    assert len(arcs(zoo.read(file("n1,n2\nn3,n4\n")))) == 2
    assert len(arcs(zoo.read(file("left,right\n3,4\n")))) == 1
    edges = file("ann,bob\ncy,dee\n")
    with pytest.raises(ZooError, match="header or an edge"):
        zoo.read(edges)
    assert len(arcs(zoo.read(edges, header=False))) == 2
    assert len(arcs(zoo.read(edges, source="ann", target="bob"))) == 1
    assert len(arcs(zoo.read(edges, file("id\nann\nbob\ncy\ndee\n", "nodes.csv")))) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("source,target\n", "no rows"),
        ("source\na\n", "each end"),
        ("source,target\na,b\nc\nd,e\n", r"Line 3 of .* has 1 fields"),
        ("source,target\na,b\nc,\n", "no id in column 'target'"),
        ('source,target,note\na,b,"x\nc,d,y\n', "never closed"),
        ("a b\nb c 1\nc d 1\nd e 1\n", "fields"),
        ("source,target\n1,2\n2,3\nTotal,5\n", "totals"),
        ("source,target\n1,2\n1.23457E+11,2\n", "rounded numbers"),
        ("source,target\n1,2.0\n2,3.0\n", "12.0"),
        ('source,target\na,"b\nc,d"\ne,f\n', "stray quotes"),
        ("day,who,whom\n1,2,3\n", "source= and target="),
        ("source,target\né,b\n".encode("cp1252"), "encoding="),
        ("source,target\na,b\n".encode("utf-16"), "utf-16"),
    ],
)
def test_faulty_edge_files(file, content, message):
    with pytest.raises(ZooError, match=message):
        zoo.read(file(content))


def test_weights(file):
    data = zoo.read(file('source,target,Calls\na,b,"1,200.5"\nb,a,3\n'), weight="calls")
    assert data.edge_weight.tolist() == [1200.5, 3]
    for cell, message in (("-1", "'b' to 'a'.* -1"), ("", "no weight"), ("many", "'many'")):
        with pytest.raises(ZooError, match=message):
            zoo.read(file(f"source,target,w\na,b,1\nb,a,{cell}\n"), weight="w")


def test_other_containers(file, tmp_path):
    with zipfile.ZipFile(tmp_path / "edges.zip", "w") as archive:
        archive.writestr("edges.csv", EDGES)
    pd.DataFrame(PATH, columns=["source", "target"]).to_parquet(tmp_path / "edges.parquet")
    paths = [tmp_path / "edges.zip", tmp_path / "edges.parquet"]
    paths.append(file(pa.compress(EDGES.encode(), "zstd", asbytes=True), "edges.csv.zst"))
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("XZ", lzma)):
        paths.append(file(module.compress(EDGES.encode()), f"edges.csv.{suffix}"))
    for path in paths:
        assert arcs(zoo.read(path)) == PATH
        path.write_bytes(path.read_bytes()[:-12])
        with pytest.raises(ZooError, match="cannot be read"):
            zoo.read(path)
    assert arcs(zoo.read(file(EDGES.encode("utf-16")), encoding="utf-16")) == PATH


def test_size_limit(file, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 200)
    for path in (file(EDGES * 50), file(gzip.compress(EDGES.encode() * 50), "edges.csv.gz")):
        with pytest.raises(ZooError, match="limit"):
            zoo.read(path)


def test_labels_and_split(file):
    rows = "a,1,Red,train\nb,2,red ,TEST\nc,3,blue,valid\nd,4,,train\ne,5,red,\nf,5,NA,train\n"
    nodes = file("id,x,team,part\n" + rows, "nodes.csv")
    data = zoo.read(file(EDGES), nodes, label="team", split="part")
    assert labels(data) == ["red", "red", "blue", None, "red", "NA"]
    assert (data.train.tolist(), data.val.tolist(), data.test.tolist()) == ([0, 5], [2], [1])
    assert data.features.columns.tolist() == ["x"]
    assert data.read_options == {"label": "team", "split": "part"}
    assert "Red" in zoo.read(file(EDGES), nodes, label="team", categories="team").classes
    with pytest.raises(ZooError, match="must be train, val"):
        zoo.read(file(EDGES), nodes, label="team", split="x")
    with pytest.raises(ZooError, match="Did you mean team"):
        zoo.read(file(EDGES), nodes, label="teams")


def test_minus_one_is_a_class_in_a_table_and_na_among_numbers_is_none(file):
    nodes = file("id,y\na,-1\nb,1\nc,NA\nd,1.0\n", "nodes.csv")
    assert labels(zoo.read(file(EDGES), nodes, label="y")) == ["-1", "1", None, "1"]


def test_a_numeric_label_with_hundreds_of_values(file):
    nodes = file("id,price\n" + "".join(f"{i},{3 * i}\n" for i in range(300)), "nodes.csv")
    with pytest.raises(ZooError, match="'price'.*does not look like classes"):
        zoo.read(file("0 1\n"), nodes, label="price")
    assert len(zoo.read(file("0 1\n"), nodes, label="price", categories=["price"]).classes) == 300


def test_summary(file, notes):
    nodes = file("id,name,age,team\na,Ann,30,x\nb,Bob,41,x\nc,Cy,25,y\nd,Di,52,\n", "nodes.csv")
    data = zoo.read(file(EDGES), nodes, label="team")
    assert notes.messages == [data.summary()]
    assert data.summary().splitlines() == [
        "4 nodes, 3 edges (undirected)",
        "Columns: source 'source', target 'target', id 'id', label 'team'",
        "As number: 'age'",
        "Not used: 'name' (like a name)",
        "2 classes: 'x' 2, 'y' 1; 1 unlabelled",
        "Homophily: 50% of edges join equal classes (56% by chance)",
    ]


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gml])
def test_graphml_and_gml(tmp_path, write):
    graph = nx.Graph()
    graph.add_nodes_from([("007", {"age": 3, "team": "x"}), ("7", {"age": 5, "team": "y"}), "z"])
    graph.add_edge("007", "7", calls=2.5)
    path = tmp_path / f"graph.{write.__name__.split('_')[1]}"
    write(graph, path)
    data = zoo.read(path, label="team", weight="calls")
    assert (data.ids.tolist(), arcs(data)) == (["007", "7", "z"], [("007", "7")])
    assert (labels(data), data.edge_weight.tolist()) == (["x", "y", None], [2.5])
    assert data.features["age"].tolist()[:2] == [3, 5]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ZooError, match="cannot be read as G"):
        zoo.read(path)


def test_tu_folder_and_zip(file, tmp_path):
    parts = {"A": "3, 4\n1, 2\n", "graph_indicator": "1\n1\n2\n2\n2\n", "graph_labels": "-1\n1\n"}
    parts |= {"node_labels": "5\n2\n2\n2\n5\n", "node_attributes": "0.5\n1\n2\n3\n4\n"}
    with zipfile.ZipFile(tmp_path / "T.zip", "w") as archive:
        for part, content in parts.items():
            archive.write(file(content, f"T_{part}.txt"), f"T/T_{part}.txt")
    for path in (tmp_path, tmp_path / "T.zip"):
        data = zoo.read(path)
        assert (data.task, labels(data), arcs(data)) == ("graph", [-1, 1], [(1, 2), (3, 4)])
        assert data.graph.batch_num_nodes().tolist() == [2, 3]
        assert data.features.toarray()[:2].tolist() == [[0, 1, 0.5], [1, 0, 1]]
    file("2, 3\n", "T_A.txt")
    with pytest.raises(ZooError, match="Line 1 .* two different graphs"):
        zoo.read(tmp_path)


@pytest.mark.parametrize("local", [False, True])
def test_many_graphs(file, local):
    ids, owners = ("00112", "pqqpp") if local else ("abcde", "pqppq")
    rows = zip(ids, owners, range(5), strict=True)
    nodes = file("id,mol,x\n" + "".join(f"{i},{g},{x}.5\n" for i, g, x in rows), "nodes.csv")
    edges = "mol,source,target,w\np,0,2,1\nq,1,0,2\np,1,2,3\n"
    edges = file(edges if local else "source,target,w\na,d,1\ne,b,2\nc,d,3\n")
    graphs = file("mol,toxic\nq,yes\np,no\n", "graphs.csv")
    data = zoo.read(edges, nodes, graph="mol", graphs=graphs, label="toxic", weight="w")
    assert (data.task, data.ids.tolist(), labels(data)) == ("graph", ["q", "p"], ["yes", "no"])
    assert data.graph.batch_num_nodes().tolist() == [2, 3]
    assert data.graph.batch_num_edges().tolist() == [1, 2]
    assert [ends.tolist() for ends in data.graph.edges()] == [[1, 2, 3], [0, 4, 4]]
    assert data.edge_weight.tolist() == [2, 1, 3]
    assert data.features["x"].tolist() == (
        [1.5, 2.5, 0.5, 3.5, 4.5] if local else [1.5, 4.5, 0.5, 2.5, 3.5]
    )
    unlabelled = zoo.read(edges, nodes, like=data.read_options)
    assert (unlabelled.task, unlabelled.ids.tolist()) == ("graph", ["p", "q"])


def test_many_graphs_from_edges_alone(file):
    edges = file("graph,source,target,y\ng,0,1,a\nh,0,1,b\ng,1,2,a\n")
    data = zoo.read(edges, graph="graph", label="y")
    assert (data.graph.batch_num_nodes().tolist(), labels(data)) == ([3, 2], ["a", "b"])
    assert arcs(data) == [("g/0", "g/1"), ("g/1", "g/2"), ("h/0", "h/1")]


def test_faults_among_many_graphs(file):
    nodes = file("id,graph,y\na,g,1\nb,g,2\nc,h,1\n", "nodes.csv")
    with pytest.raises(ZooError, match="different graphs, first 'b', 'c'"):
        zoo.read(file("source,target\nb,c\n"), nodes, graph="graph")
    edges = file("source,target\na,b\n")
    with pytest.raises(ZooError, match="several values within the graphs 'g'"):
        zoo.read(edges, nodes, graph="graph", label="y")
    with pytest.raises(ZooError, match="1 graphs that .* lacks: 'k'"):
        zoo.read(edges, nodes, graphs=file("graph,y\ng,1\nk,2\n", "graphs.csv"))
    partly = zoo.read(edges, nodes, graphs=file("id,z\nh,1\n", "graphs.csv"), label="z")
    assert (partly.ids.tolist(), labels(partly)) == (["h", "g"], ["1", None])
    with pytest.raises(ZooError, match="trained with graph='graph'"):
        Encoding.fit(partly).transform(zoo.read(edges, nodes))


@pytest.mark.parametrize("kind", ["npy", "npz", "mtx"])
def test_matrix_files(file, tmp_path, kind):
    matrix, path = np.arange(8.0).reshape(4, 2), tmp_path / f"x.{kind}"
    save = {"npy": np.save, "npz": sp.save_npz, "mtx": scipy.io.mmwrite}[kind]
    save(path, matrix if kind == "npy" else sp.csr_matrix(matrix))
    data = zoo.read(file(EDGES), file(NODES, "nodes.csv"), label="team", features=path)
    expected = np.column_stack([[30, 41, 25, 52], matrix])
    assert Encoding.fit(data, "none").transform(data).tolist() == expected.tolist()
    with pytest.raises(ZooError, match="has 4 rows, and .* has 5"):
        zoo.read(file(EDGES), file(NODES + "e,1,red\n", "nodes.csv"), features=path)


def test_a_long_table_is_matched_by_name_and_stays_sparse(file):
    pairs = pd.DataFrame({"id": list("abcd") * 100, "word": [f"w{i}" for i in range(400)]})
    nodes = pd.DataFrame({"id": [*"abcd", *map(str, range(50))]})
    data = zoo.read(file(EDGES), nodes, features=pairs)
    encoding = Encoding.fit(data)
    x = encoding.transform(data)
    assert (x.layout, x.shape, x.values().sum()) == (torch.sparse_csr, (54, 400), 400)
    later = file("b,w7,2\nb,new,1\na,w10,1\nb,W7,1\n", "pairs.csv")
    x = encoding.transform(zoo.read(file(EDGES), features=later)).to_dense()
    assert (x[1, 7], x[0, 10], x.sum()) == (3, 1, 4)
    with pytest.raises(ZooError, match="1 ids that are no nodes: 'z'"):
        zoo.read(file(EDGES), features=file("id,word\nz,w1\n", "pairs.csv"))


@pytest.mark.parametrize("many", [0, 10**6])
@given(st.lists(st.text(st.characters(codec="utf-8"), max_size=7), min_size=1))
@example(["", "\0", "a", "a\0", "abc", "abcdefgh", "abcdefghijk", "abcdefghijl"])
def test_numbering_goes_by_first_sight(many, texts):
    picks = np.random.default_rng(0).integers(len(texts), size=(2000, 2))
    columns = [pa.array(texts).take(side) for side in picks.T]
    with patch.object(lookup, "_MANY", many):
        codes, values = number_text([pa.chunked_array([c[:777], c[777:]]) for c in columns])
    met = [texts[pick] for pick in picks.ravel()]
    assert values.to_pylist() == list(dict.fromkeys(met))
    assert values.take(np.column_stack(codes).ravel()).to_pylist() == met


@pytest.mark.parametrize("threads", [1, 3])
def test_numbering_past_the_first_table_size(monkeypatch, threads):
    monkeypatch.setattr(pa, "cpu_count", lambda: threads)
    monkeypatch.setattr(lookup, "_MANY", 0)
    numbers = np.random.default_rng(0).integers(10**9, 10**9 + 400_000, 250_000)
    (codes,), values = number_text([pa.chunked_array([pa.array(numbers).cast(pa.string())])])
    assert np.array_equal(codes, pd.factorize(numbers)[0])
    known = pa.chunked_array([values[::-1]])
    (again,), _ = number_text([pa.chunked_array([values.take(codes)])], first=known)
    assert np.array_equal(again, len(values) - 1 - codes)

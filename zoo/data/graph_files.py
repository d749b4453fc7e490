"""Files that hold a whole graph: GraphML, GML and TU sets."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from zoo.data import tables
from zoo.data.data import Data
from zoo.data.graphs import build_graph
from zoo.data.tu import read_tu
from zoo.errors import ZooError

NETWORKX_FILES = (".graphml", ".gml")


def networkx_tables(path: Path, encoding: str, label: Any) -> tuple[tables.Table, tables.Table]:
    """(edges, nodes) of a GraphML or GML file, with ids as text."""
    import networkx as nx

    gml = tables.suffix(path) == ".gml"
    content = tables.read_utf8(path, encoding) if gml else tables.read_bytes(path)
    try:
        if gml:
            graph = nx.parse_gml(str(content, "utf-8-sig").splitlines(), label=None)
        else:
            graph = nx.read_graphml(io.BytesIO(content))
    except Exception as error:  # on a faulty file NetworkX raises errors of many kinds
        raise ZooError(f"{path} cannot be read as {'GML' if gml else 'GraphML'}: {error}") from None
    defaults = graph.graph.get("node_default", {}), graph.graph.get("edge_default", {})
    nodes = pd.DataFrame([defaults[0] | values for _, values in graph.nodes(data=True)])
    names = list(graph)
    # In GML, "id" is a counter and "label" the node's name.
    named = gml and "label" in nodes and str(label).lower() != "label"
    if named and nodes["label"].notna().all() and nodes["label"].is_unique:
        names = nodes.pop("label").tolist()
    text = {node: str(name) for node, name in zip(graph, names, strict=True)}
    nodes = nodes.rename(columns={"id": "id attribute"})
    nodes.insert(0, "id", pd.Series(list(text.values()), dtype=str))
    arcs = list(graph.edges(data=True))
    edges = pd.DataFrame([defaults[1] | values for _, _, values in arcs])
    for end, name in enumerate(("source", "target")):
        edges = edges.rename(columns={name: f"{name} attribute"})
        edges.insert(end, name, pd.Series([text[arc[end]] for arc in arcs], dtype=str))
    return tables.from_frame(edges, str(path)), tables.from_frame(nodes, str(path))


def tu_data(path: Path, directed: bool | None) -> Data:
    """A TU set. Its feature columns have names, as another set may lack some node labels."""
    graphs = read_tu(path)
    blocks, names = [], []
    for j, tags in enumerate(() if graphs.tags is None else graphs.tags.T):
        values, codes = np.unique(tags, return_inverse=True)
        blocks.append(sp.identity(len(values), np.float32, "csr")[codes])
        names += [f"node label {j + 1} = {value}" for value in values]
    if graphs.attributes is not None:
        blocks.append(sp.csr_matrix(graphs.attributes))
        names += [f"node attribute {j + 1}" for j in range(graphs.attributes.shape[1])]
    count = int(graphs.sizes.sum())
    data = Data(
        build_graph(graphs.src, graphs.dst, count, graphs.sizes),
        sp.hstack(blocks, "csr") if blocks else None,
        None if graphs.labels is None else pd.Series(graphs.labels),
        ids=pd.RangeIndex(1, len(graphs.sizes) + 1),
        node_ids=pd.RangeIndex(1, count + 1),
        directed=directed,
        task="graph",
    )
    data.feature_names = names or None
    return data

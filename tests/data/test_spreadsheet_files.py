"""Files as spreadsheets save them give the clean file's result, or a message on the cause."""

import re

import numpy as np
import pytest
import torch

import zoo
from zoo import ZooError
from zoo.data import lookup, tables
from zoo.data.cells import parse_dates
from zoo.data.encoding import Encoding

EDGES = "source,target,hours\nn1,n2,1.5\nn2,n3,0.25\nn3,n4,1200.5\nn5,n1,2\nn6,n5,1.125\n"
NODES = (
    "id,score,city,active,joined,team\n"
    "n1,1234.5,New York,true,2024-01-15,red\n"
    "n2,0.25,Köln,false,2023-12-03,blue\n"
    "n3,7.5,New York,true,2022-05-06,red\n"
    "n4,-3,Köln,true,2022-02-01,blue\n"
    "n5,1.125,Oslo,false,2021-07-30,\n"
    "n6,8,Oslo,false,2021-07-30,red\n"
)


def per_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.split("\n", 1)[0]) + "\n" + text.split("\n", 1)[1]


def padding(text):
    return "," * text.split("\n")[0].count(",")


def european(text):
    return text.replace(",", ";").replace(".", ",")


def dates(form):
    return lambda text: re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, text)


VARIANTS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "thousands points": lambda text: re.sub(r"\b1(2\d\d,5)", r"1.\1", european(text)),
    "thousands spaces": lambda text: re.sub(r"\b1(2\d\d,5)", "1\u00a0\\1", european(text)),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "header case": header(str.upper),
    "stray spaces": per_line(lambda line: " " + line.replace(",", " ,  ") + " "),
    "quotes and spaces": per_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "empty rows": lambda text: "\n" + text.replace("\nn3", f"\n\n  \n{padding(text)}\nn3") + "\n\n",
    "trailing separator": per_line(lambda line: line + ","),
    "empty first column": per_line(lambda line: "," + line),
    "title": lambda text: "Our people, as of May\n\n" + text,
    "padded title": lambda text: f"Our people{padding(text)}\n{padding(text)}\n{text}",
    "export details": lambda text: f"Exported,2024-01-01\nBy,me\n\n{text}",
    "sep line": lambda text: "sep=;\n" + european(text),
    "everything": lambda text: "\ufeffList;;\r\n" + european(text).replace("\n", "\r\n\r\n"),
    "value case": lambda text: text.replace("true", "TRUE").replace("Oslo", "OSLO", 1),
    "decomposed accent": lambda text: text.replace("ö", "o\u0308", 1),
    "day first": dates(r"\3/\2/\1"),
    "month first": dates(r"\2/\3/\1"),
    "dotted dates": dates(r"\3.\2.\1"),
    "year first": dates(r"\1/\2/\3"),
}


def read(folder, edges=EDGES, nodes=NODES, **options):
    (folder / "e.csv").write_bytes(edges.encode())
    (folder / "n.csv").write_bytes(nodes.encode())
    return zoo.read(folder / "e.csv", folder / "n.csv", label="team", weight="hours", **options)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("as_if_large", [False, True])
def test_same_result(tmp_path, variant, as_if_large, monkeypatch):
    clean = read(tmp_path)
    if as_if_large:
        monkeypatch.setattr(tables, "_LARGE", 0)
        monkeypatch.setattr(lookup, "_MANY", 0)
    data = read(tmp_path, VARIANTS[variant](EDGES), VARIANTS[variant](NODES))
    assert data.ids.tolist() == ["n1", "n2", "n3", "n4", "n5", "n6"]
    assert [ends.tolist() for ends in data.graph.edges()] == [[0, 1, 2, 4, 5], [1, 2, 3, 0, 4]]
    assert data.edge_weight.tolist() == [1.5, 0.25, 1200.5, 2, 1.125]
    assert (data.classes, data.targets.tolist()) == (["blue", "red"], [1, 0, 1, 0, -1, 1])
    expected = Encoding.fit(clean).transform(clean)
    assert expected.shape == (6, 10)
    assert torch.equal(Encoding.fit(data).transform(data), expected)
    assert torch.equal(Encoding.fit(clean).transform(data), expected)


@pytest.mark.parametrize(
    ("column", "message", "option", "values"),
    [
        (["1,234", "5", "12,500"], "'1,234'.*decimal=", {"decimal": "."}, [1234, 5, 12500]),
        (["1.234", "5", "12.500"], "'1.234'.*decimal=", {"decimal": ","}, [1234, 5, 12500]),
        (["01/02/1970", "03/01/1970", ""], "dayfirst=", {"dayfirst": True}, [31, 2, 16.5]),
    ],
)
def test_ambiguous_cells_need_an_option(tmp_path, column, message, option, values):
    nodes = "id;x;team\n" + "".join(f"n{i};{cell};a\n" for i, cell in enumerate(column))
    edges = "source;target;hours\nn1;n2;1\n"
    with pytest.raises(ZooError, match=message):
        read(tmp_path, edges, nodes)
    data = read(tmp_path, edges, nodes, **option)
    assert Encoding.fit(data, "none").transform(data)[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (NODES.replace("7.5", "about 7.5"), "'score'.*'about 7.5' at 'n3'"),
        (NODES.replace("7.5", "inf"), "'n3' has an infinite value in column 'score'"),
        (NODES.replace("2022-05-06", "2022-13-45"), "'joined'.*'2022-13-45' at 'n3'"),
        (NODES.replace("team\n", "team\n,points,,,,\n"), "no id.*units"),
        (NODES + "Total,1248,,,,\n", "totals"),
        (NODES.replace("city", "score"), "several columns named 'score'"),
        (NODES.replace("n3", "N3"), "'n3' is not 'N3'"),
    ],
)
def test_the_cause_is_named(tmp_path, nodes, message):
    with pytest.raises(ZooError, match=message):
        read(tmp_path, nodes=nodes)


@pytest.mark.parametrize(
    "text",
    [
        "1970-02-03T15:00:00Z",
        "1970-02-03 16:00:00+01:00",
        "1970/2/3 15:00",
        "1970.02.03 15:00",
        "3.2.70 15:00",
        "03/02/1970 3:00 PM",
        "3 Feb 1970 15:00",
        "February 3, 1970 15:00",
    ],
)
def test_spellings_of_a_date(text):
    assert parse_dates([text, "soon"], dayfirst=True) == pytest.approx(
        [33.625, np.nan], nan_ok=True
    )

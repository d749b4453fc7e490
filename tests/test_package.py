"""The package as a whole: its layers, its start-up and what a wheel carries."""

import ast
import configparser
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import zoo

ROOT = Path(__file__).parents[1]
# A module may import from its own row and from the rows below it.
LAYERS = [
    {"__main__", "cli"},
    {"plot", "publishing"},
    {"training"},
    {"making"},
    {"in_context"},
    {"model"},
    {"large"},
    {"checkpoint"},
    {"architectures"},
    {"data"},
    {"nn"},
    {"compiled"},
    {"errors", "dgl_setup", "importing", "notes"},
]


def imports(path, for_types=True):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    if not for_types:
        tree.body = [part for part in tree.body if "if TYPE_CHECKING" not in ast.unparse(part)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "late":
            yield from (name.value for name in node.args if isinstance(name, ast.Constant))
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_one_way():
    depth = {name: row for row, names in enumerate(LAYERS) for name in names}
    for path in set(ROOT.glob("zoo/**/*.py")) - {ROOT / "zoo/__init__.py"}:
        own = depth[path.relative_to(ROOT / "zoo").parts[0].removesuffix(".py")]
        for name in imports(path):
            top, _, rest = name.partition(".")
            if top == "zoo" and rest != "__version__":
                assert depth[rest.partition(".")[0] or "cli"] >= own, f"{path} imports {name}"
            assert top != "torch_geometric"


def test_no_module_imports_itself_through_others():
    paths = {
        ".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.glob("zoo/**/*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    needs = {
        own: {name if name in paths else name.rpartition(".")[0] for name in imports(path, False)}
        for own, path in paths.items()
    }
    order = list(TopologicalSorter(needs).static_order())  # raises on a cycle, and names it
    assert order.index("zoo.nn.operator") < order.index("zoo.model") < order.index("zoo.cli")


def test_every_package_is_listed_for_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("zoo/**/*.py")}
    assert set(setup["options"]["packages"].split()) == found | {
        "zoo_checkpoints",
        "zoo_model_cards",
    }


def python(code):
    environment = {name: value for name, value in os.environ.items() if name != "DGLBACKEND"}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment, cwd=ROOT
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_light_commands_import_no_torch(argument):
    code = f"import sys, zoo.cli; zoo.cli.app([{argument!r}], standalone_mode=False)"
    assert python(code + "; print('torch' in sys.modules)").endswith("\nFalse\n")


def test_predicting_is_quiet_and_imports_little():
    code = """
import sys, zoo, dgl, torch
zoo.load("pcnet-digits").predict(zoo.Data(dgl.rand_graph(5, 9), torch.rand(5, 64)))
heavy = {"sklearn", "huggingface_hub", "matplotlib", "optuna", "torch._dynamo", "numba"}
print(*heavy & set(sys.modules), end="")
"""
    assert python(code) == ""


def test_every_public_name_resolves():
    assert all(getattr(zoo, name) is not None for name in zoo.__all__)

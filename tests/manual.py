"""Runs the examples of a page of the manual, in the current folder."""

import re
import shlex
from pathlib import Path

import pytest

from zoo.cli import main

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_python(page, **names):
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def commands(page):
    """The arguments of each `zoo` command."""
    lines = "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("zoo ")]


def run(arguments):
    with pytest.raises(SystemExit) as end:
        main(arguments)
    assert end.value.code == 0, arguments


def run_commands(page):
    for arguments in commands(page):
        run(arguments)

"""Importing heavy libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any


@contextmanager
def collector_paused() -> Iterator[None]:
    """An import makes little garbage, yet looking for it takes a third of the time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


@cache
def late(name: str) -> Any:
    """A module that is imported only once it is needed."""
    with collector_paused():
        return import_module(name)

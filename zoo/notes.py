"""The logger `zoo`, through which users hear what was assumed or done for them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_said: ContextVar[set[str] | None] = ContextVar("said", default=None)


class _Notes(logging.Handler):
    """Writes to whatever standard error is at the time, as notebooks and progress bars swap it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def set_up() -> None:
    log = logging.getLogger("zoo")
    log.addHandler(_Notes())
    log.addFilter(_is_new)
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def each_once() -> Iterator[None]:
    """For a job that reads its data several times, and would say the same of it each time."""
    before = _said.set(set())
    try:
        yield
    finally:
        _said.reset(before)


def _is_new(record: logging.LogRecord) -> bool:
    if (said := _said.get()) is None:
        return True
    new = record.getMessage() not in said
    said.add(record.getMessage())
    return new

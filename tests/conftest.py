import logging
import os

import pytest
from hypothesis import settings

import zoo  # noqa: F401  (DGL 2 needs this before any test imports dgl)

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("datasets") and not os.environ.get("ZOO_DATA_MIRROR"):
        pytest.skip("set ZOO_DATA_MIRROR to run the tests that need the datasets")


@pytest.fixture
def notes(caplog):
    """pytest's `caplog`, listening to the notes that zoo prints."""
    logger = logging.getLogger("zoo")
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)

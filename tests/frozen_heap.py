"""For test modules that make hundreds of tiny recordings."""

import gc

import pytest


@pytest.fixture(autouse=True)
def frozen_heap():
    """A recording begins by searching the heap for functions. This hides pytest's objects."""
    gc.freeze()
    yield
    gc.unfreeze()

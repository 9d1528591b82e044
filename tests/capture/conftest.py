import gc

import pytest


@pytest.fixture
def small_heap():
    """A recording searches the heap for functions. Hide what other tests have left there."""
    gc.freeze()
    yield
    gc.unfreeze()

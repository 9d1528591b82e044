import gc

import pytest


@pytest.fixture(autouse=True)
def frozen_heap():
    """A recording searches the heap for functions. This hides all that earlier tests imported."""
    gc.collect()
    gc.freeze()

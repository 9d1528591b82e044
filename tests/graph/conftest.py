import pytest

import nbdebug.graph as ng


@pytest.fixture(autouse=True)
def graph():
    with ng.Graph().as_default() as fresh:
        yield fresh

"""Helpers for the tests of graphs."""

from pathlib import Path

import numpy as np

import nbdebug
import nbdebug.graph as ng

GRAPHS = Path(__file__).parents[1] / "data" / "graphs"


def evaluate(fetches, feeds=None):
    """Run once in the default graph, with freshly initialised variables."""
    session = ng.Session()
    session.run(ng.global_variables_initializer())
    return session.run(fetches, feeds)


def recorded(session, fetches, feeds=None):
    return nbdebug.record(lambda: session.run(fetches, feeds))


def assert_matches(actual, expected, name=""):
    actual = np.asarray(actual)
    assert actual.shape == expected.shape, name
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, name, strict=expected.dtype.kind != "S")

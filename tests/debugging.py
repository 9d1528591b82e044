"""The recorded TensorFlow cases, a NumPy program, and typing commands at the debugger."""

import contextlib
import functools
import io
import json

import numpy as np

import nbdebug
import nbdebug.graph as ng
from nbdebug.magics.commands import execute
from nbdebug.run.active import set_last_run
from tests.support import DATA, record_source, run_source

CASES = DATA / "tfdbg"
EARLIER_CELL = """\
import numpy as np
def softmax(z):
    e = np.exp(z - z.min())
    return e / e.sum()
x = np.arange(6.0).reshape(2, 3)
"""
LOOP_CELL = """\
w = np.ones(3)
for i in range(5):
    p = softmax(x * w)
    w = w - p.sum(axis=0)
    logs = np.log(w + 0.3)
done = True
"""


class Case:
    def __init__(self, name):
        self.folder = CASES / name
        self.json = json.loads((self.folder / "expected.json").read_text())

    def __getitem__(self, key):
        return self.json[key]

    @functools.cached_property
    def graph(self):
        return nbdebug.load_graph(self.folder / "graph.pbtxt")

    @functools.cached_property
    def feeds(self):
        with np.load(self.folder / "inputs.npz") as arrays:
            return {name: arrays[key] for name, key in self["inputs"]["feed_keys"].items()}

    def session(self):
        """A new session, with its variables initialised."""
        session = ng.Session(self.graph)
        session.run([f"{name}/Assign" for name in self["inputs"]["variable_keys"]])
        return session

    def watched_run(self, feeds=None, **watch):
        options = nbdebug.RunOptions()
        nbdebug.watch_graph(options, self.graph, **watch)
        self.session().run(self["fetches"], feeds or self.feeds, options)
        return nbdebug.last_run()

    def dumped(self, tensors):
        return sorted(tensor.name for tensor in tensors if tensor.name not in self.feeds)


def array_of(entry):
    if entry["dtype"] == "string":
        return np.array([text.encode() for text in entry["data"]]).reshape(entry["shape"])
    if entry["dtype"].startswith("complex"):
        items = [complex(*map(float, pair)) for pair in entry["data"]]
    else:
        items = [float(item) if isinstance(item, str) else item for item in entry["data"]]
    return np.array(items, entry["dtype"]).reshape(entry["shape"])


def assert_matches(value, entry, rtol=1e-5):
    expected, value = array_of(entry), np.asarray(value)
    assert (value.dtype, value.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(value, expected, rtol, 1e-6)
    else:
        np.testing.assert_array_equal(value, expected)


def record_loop(**options):
    with np.errstate(all="ignore"):
        return record_source(LOOP_CELL, run_source(EARLIER_CELL), **options)


def plain_loop():
    """What LOOP_CELL computes in each step, by plain NumPy."""
    x, w, steps = np.arange(6.0).reshape(2, 3), np.ones(3), []
    for _ in range(5):
        e = np.exp(x * w - (x * w).min())
        w = w - (e / e.sum()).sum(axis=0)
        with np.errstate(all="ignore"):
            steps.append({"e": e, "p": e / e.sum(), "w": w, "logs": np.log(w + 0.3)})
    return steps


def tfdbg(run, line, **variables):
    """The text that `%tfdbg` prints for a line."""
    set_last_run(run)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        execute(line, variables)
    return output.getvalue()

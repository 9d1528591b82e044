"""Once a loop has settled, a pass costs no call into Python and gives the collector no work."""

import gc
import sys
import textwrap
from collections import Counter

import numpy as np
import pytest

from nbdebug.recorder import core
from nbdebug.sources.python import PythonSource
from tests.support import record_source, run_source
from tests.transparency import assert_transparent

pytestmark = pytest.mark.skipif(core.__file__.endswith(".py"), reason="the core is not compiled")

EARLIER = """import numpy as np
m, v, counts, large = np.eye(4), np.ones(4), np.arange(4), np.ones(20_000)
def layer(x):
    return np.tanh(x) + 1
"""
# None of these makes NumPy run any Python of its own.
WHOLE_ARRAYS = {
    "arrays": "h = np.tanh(m @ v + 1) * 0.5\nv = h - np.add.reduce(h) / 9",
    "large arrays": "large = large * 0.5 + 1",
    "integers": "counts = (counts + 3) % 7",
    "views": "y = (m.T[1:, ::2] * v[:2]).reshape(-1)",
    "in place": "v *= 1.0\nnp.add(v, 0, out=v)",
    "a call": "v = layer(v)",
}
BODIES = WHOLE_ARRAYS | {
    "elements": "s = m[i % 4, 1] * v[2] + float(v[0])",
    "unpacking": "a, b, c, d = v\nv = np.array([b, c, d, a])",
    "integer lists": "k = np.array([[1, 0], [i, counts[1]]])\nk[0] = 2, 3",
    "empty arrays": "e = np.zeros((2, 0)) + 1",
    "iteration": "for e in v:\n    s = e * 2",
    "stores": "m[i % 4, 1] = v[0] * 2\nm[0] = v\nv[1:3] += 0.0",
}
PASSES = 4_000


def record_loop(body, passes, begin, end):
    text = f"begin()\nfor i in range({passes}):\n{textwrap.indent(body, '    ')}\nend()"
    run, _ = record_source(text, run_source(EARLIER) | {"begin": begin, "end": end})
    assert run.execution_count >= passes


def calls_in(body, passes):
    calls = Counter()

    def count(frame, event, _):
        if event == "call" and not frame.f_code.co_filename.startswith("<program"):
            calls[frame.f_code.co_qualname] += 1

    gc.disable()  # JAX has a callback in Python for each collection
    try:
        record_loop(body, passes, lambda: sys.setprofile(count), lambda: sys.setprofile(None))
    finally:
        gc.enable()
        sys.setprofile(None)
    return calls


def tracked_objects_left_by(body, passes):
    """The count that starts a collection when it passes a threshold."""
    counts = []
    gc.disable()
    try:
        record_loop(body, passes, *[lambda: counts.append(gc.get_count()[0])] * 2)
    finally:
        gc.enable()
    return counts[1] - counts[0]


@pytest.mark.parametrize("name", BODIES)
def test_a_steady_pass_makes_no_call_into_python(name):
    calls_in(BODIES[name], 3)  # the first recording fills caches
    few, many = (calls_in(BODIES[name], passes) for passes in (PASSES, 2 * PASSES))
    assert few.total() > 0
    assert many - few == {}


@pytest.mark.parametrize("name", BODIES)
def test_a_steady_pass_brings_no_collection_nearer(name):
    # An element's row holds its index tuple or its list, so these wait until few rows are kept.
    passes = PASSES if name in WHOLE_ARRAYS else 100_000
    few, many = (tracked_objects_left_by(BODIES[name], n) for n in (passes, 2 * passes))
    assert many - few < passes / 100


def test_a_long_loop_runs_no_finalizer_early():
    text = """import gc, numpy as np
class Ring:
    def __del__(self):
        print("collected")
v = np.ones(4)
gc.collect()
ring = Ring()
ring.me = ring
del ring
for _ in range(3_000):
    v = v * 0.999
print("the loop is over")
gc.collect()
"""
    assert assert_transparent(text)["output"] == "the loop is over\ncollected\n"


def test_a_fault_in_a_compiled_tap_leaves_the_exception_being_handled(monkeypatch):
    monkeypatch.setenv("NBDEBUG_STRICT", "")
    monkeypatch.setattr(PythonSource, "node_for", None)
    text = "try:\n    {}[0]\nexcept KeyError:\n    v + 1\n    inside = sys.exception()\n"
    with pytest.warns(RuntimeWarning, match="nbdebug failed"):
        run, names = record_source(text + "after = sys.exception()", {"v": np.ones(2), "sys": sys})
    assert [each.kind for each in run.unseen] == ["fault"]
    assert (type(names["inside"]), names["after"]) == (KeyError, None)

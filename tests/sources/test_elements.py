"""An element is a tensor like any other: it has a node, a value and its edges."""

import textwrap

import numpy as np
import pytest

import nbdebug
from tests.support import record_source, run_source

EARLIER = """import math, numpy as np
base, other = np.arange(1.0, 7.0).reshape(2, 3), np.full(3, 10.0)
"""
# Each makes `y` from an element of `m`, or of its row `v`, by a way of its own.
WAYS = {
    "two indices": "y = m[1, 2] * 2",
    "one index after another": "y = m[1][2] * 2",
    "NumPy's integers as indices": "i, j = np.array([1, 2])\ny = m[i, j] * 2",
    "a chain of scalars": "s = m[1, 2]\nt = np.sqrt(s * s)\ny = t + s",
    "a narrower scalar": "s = np.float32(m[1, 2])\ny = s * 2",
    "a reduction": "s = m.max()\ny = s * 2",
    "float": "s = float(m[1, 2])\ny = np.float64(2) * s",
    "item": "s = m.item(5)\ny = np.float64(2) * s",
    "arithmetic on Python's floats": "s = float(m[1, 2])\nt = s / 2 + 3\ny = np.float64(2) * t",
    "math": "s = math.sqrt(m[1, 2] ** 2)\ny = np.float64(2) * s",
    "a scalar in a container": "box = {'k': [m[1, 2]]}\ny = box['k'][0] * 2",
    "a scalar as an argument": "def twice(s):\n    return s * 2\ny = twice(m[1, 2]) + 0",
    "unpacking": "a, b, c = v\ny = c * 2",
    "unpacking with a star": "a, *rest = v\ny = rest[1] * 2",
    "unpacking a parameter": "def f(state):\n    a, b, c = state\n    return c\ny = f(v) * 2",
    "unpacking rows": "for a, b, c in m:\n    y = c * 2",
    "iteration": "for e in v:\n    y = e * 2",
    "enumerate": "for k, e in enumerate(v):\n    y = e * 2",
    "zip": "for k, e in zip(range(3), v):\n    y = e * 2",
    "a comprehension": "y = np.max([e * 2 for e in v])",
    "an array from a list": "y = np.array([v[0], v[2], 0.0]).max() * 2",
    "an array from nested lists": "y = np.array([[1.0, v[2]], [v[0], 0.0]]).max() * 2",
    "an array from a tuple of floats": "y = np.asarray((float(v[2]), 1.0)).max() * 2",
    "an array from a list that grew": (
        "kept = []\nfor k in range(3):\n    kept.append(v[k] * 2)\ny = np.array(kept).max()"
    ),
    "a store": "out = np.zeros(2)\nout[1] = m[1, 2]\ny = out.sum() * 2",
}


def recorded(text):
    text = "m = base * 1\nv = m[1]\nunrelated = other[0] * 1\n" + textwrap.dedent(text)
    return record_source(text, run_source(EARLIER))[0]


def ancestors(run, tensor):
    found, waiting = set(), [tensor]
    while waiting:
        execution = run.execution(waiting.pop().execution_id)
        found.add(execution.node)
        waiting += [*execution.inputs, *execution.writes_read]
    return found


@pytest.mark.parametrize("way", WAYS)
def test_an_element_leads_back_to_its_array_and_to_no_other(way):
    run = recorded(WAYS[way])
    y = run.tensors_by_node["y"][-1]
    assert y.value == 12
    nodes = ancestors(run, y)
    assert run.nodes["m"] in nodes
    assert [node.name for node in nodes if node.kind == "feed"] == ["base"]


@pytest.mark.parametrize("loop", ["for e in v:", "for k in range(3):\n    e = v[k]"])
def test_each_pass_reads_its_own_element(loop):
    run = recorded(loop + "\n    y = e * 2")
    read = [execution.inputs[0] for execution in run.executions_of(run.nodes["y"])]
    assert [(tensor.step, tensor.value) for tensor in read] == [(0, 4), (1, 5), (2, 6)]


def test_equal_elements_of_two_arrays_are_told_apart():
    run = recorded(
        "twin = m + 0\na, b = float(m[0, 0]), float(twin[0, 0])\ny = other * a\nz = other * b"
    )
    assert run.nodes["twin"] not in ancestors(run, run.tensor("y"))
    assert run.nodes["twin"] in ancestors(run, run.tensor("z"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_is_traced_through_elements_to_the_op_that_made_it():
    run = recorded("""
        state = np.log(v - 4.5)
        x, y, z = state
        speed = np.array([float(y), float(x) * 2])
        moved = speed + 1
    """)
    assert [finding.expression for finding in nbdebug.diagnose(run)] == ["np.log(v - 4.5)"]


IDLE = {
    "a loop's targets": "for a, b in pairs:\n    out.append(a / b)",
    "parameters": "def f(a, b):\n    return a / b\nfor pair in pairs:\n    out.append(f(*pair))",
    "a comprehension": "out = [a / b for a, b in pairs]",
    "items": "for pair in pairs:\n    out.append(pair[0] / pair[1])",
    "an assignment": "for pair in pairs:\n    r = pair[0] / pair[1]\n    out.append(r)",
    "attributes": "for box.a, box.b in pairs:\n    out.append(box.a / box.b)",
    "a while loop": "while pairs:\n    a, b = pairs.pop(0)\n    out.append(a / b)",
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("zero", [np.zeros(2), np.float64(0)], ids=["array", "scalar"])
@pytest.mark.parametrize("way", IDLE)
def test_a_line_that_went_idle_on_plain_numbers_is_recorded_when_tensors_come(way, zero):
    pairs = [(1.0, 2.0)] * 500 + [(zero, zero)] * 20
    run, _ = record_source(IDLE[way], {"pairs": pairs, "out": [], "box": lambda: None})
    [finding] = nbdebug.diagnose(run)
    assert (finding.kind, finding.severity, "/" in finding.expression) == ("nan", "fault", True)
    counted = sum(node.totals.count for node in run.nodes.values() if node.op_type == "RealDiv")
    assert counted == 20 or (counted, len(run.unchecked)) == (19, 1)

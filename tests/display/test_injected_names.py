"""In an injected expression, a name means what it did at that op in that step."""

import warnings

import numpy as np
import pytest

import nbdebug
import nbdebug.graph as ng
from nbdebug.display.stepper.widget import StepperPanel
from tests.display.browser_end import act
from tests.stepper.graphs import stepper_on
from tests.support import record_source

PROGRAM = """import numpy as np
def squash(z, unused):
    shifted = z - 1
    return np.tanh(shifted)
def doubled(v):
    return v * 2
z, w, fixed, seen = np.zeros(2), np.ones(2), 7.0, []
for step in range(10):
    rate, hidden = 1 / (step + 1), step * 3
    z = z + step
    z[0] = -step
    e = np.exp(z)
    y = squash(e * rate, 0)
    w = doubled(w)
    last = w + y
    seen.append({"z": z.tolist(), "e": e.tolist(), "w": w.tolist()})
"""


@pytest.fixture(scope="module")
def recorded():
    return record_source(PROGRAM)


def injected(recorded, name, expression):
    run, variables = recorded
    panel = StepperPanel(nbdebug.Stepper.from_run(run, 5), variables)
    act(panel, "inject", [name, expression])
    return panel._refusal or panel.stepper.value(name).tolist()


def test_names_have_the_values_of_the_step(recorded):
    before, now = recorded[1]["seen"][4:6]
    scaled = np.array(now["e"]) / 6
    for name, expression, expected in (
        ("e", "np.exp(np.clip(z, -2, 2))", np.exp(np.clip(now["z"], -2, 2))),  # after its write
        ("e", "w", before["w"]),  # which this step has yet to assign
        ("last", "w", now["w"]),
        ("last", "z", None),
        ("last", "e * rate + step + fixed", scaled + 5 + 7),
        ("squash/Tanh", "z + shifted", 2 * scaled - 1),  # the function's own z
        ("squash/Tanh", "e", now["e"]),
        ("last", "`squash/shifted:0` + 1", scaled),
        ("last", "[z for z in (1, 2)]", [1, 2]),
    ):
        expected = now["z"] if expected is None else expected
        assert injected(recorded, name, expression) == pytest.approx(expected), expression


@pytest.mark.parametrize(("name", "unknown"), [("e", "hidden"), ("e", "y"), ("shifted", "unused")])
def test_a_name_whose_value_then_is_unknown_is_refused(recorded, name, unknown):
    assert f"no value of {unknown} as it was at" in injected(recorded, name, f"value * {unknown}")


@pytest.mark.filterwarnings("error")
def test_a_source_that_python_warns_about_is_still_read():
    with warnings.catch_warnings(action="ignore"):
        recorded = record_source(PROGRAM + "pattern = '\\d'")
    assert "no value of hidden" in injected(recorded, "e", "value * hidden")


def test_a_graphs_nodes_can_be_named_and_earlier_injections_count():
    def build(x):
        return ng.exp(ng.multiply(x, 100.0, name="big"), name="huge")

    panel = StepperPanel(stepper_on(build, x=[1.0, 0.0]), {})
    act(panel, "inject", ["x", "[0.02, 0.03]"])
    act(panel, "inject", ["huge", "big + 1"])
    assert panel.stepper.value("huge") == pytest.approx([3, 4])


HOLDERS = """import numpy as np
class Model:
    def __init__(self):
        self.w, self.size = np.ones(2), 2
    def step(self):
        g = self.w * 2
        self.w = self.w + g
def update(held):
    held["b"] = held["b"] + 1
def bump(v):
    v[1] += 10
model, params, history = Model(), {"W": np.ones(2), "b": np.zeros(2)}, []
rng, settings = np.random.default_rng(0), {"scale": 3.0}
u, front, back, rate = np.zeros(2), np.ones(2), np.zeros(2), 1.0
for step in range(6):
    first = params["W"] * rate + params["b"] + u + front
    model.step()
    second = model.w + params["W"]
    params["W"] = params["W"] * 2
    rate = rate / 2
    u[0] += 1
    third = second * 1
    update(params)
    bump(u)
    front, back = back, front
    fourth = third * 1
    history.append(fourth)
    rng.random()
    fifth = params["b"] + u * rate + front + back
    sixth = fifth * 1
"""
PLACES = ["params['W']", 'params["b"]', "model.w", "model.w.T[::-1]", "u", "u[1]", "front", "rate"]
PLACES += ["len(history)", "history[-1]", "settings['scale']", "model.w.copy()", "step"]


def plain_values(node, expression, program=HOLDERS):
    """By plain Python: the expression just before the node's statement, in step 3."""
    probe = f"    if step == 3: seen = np.array(np.broadcast_to({expression}, 2))\n"
    exec(program.replace(f"    {node} =", f"{probe}    {node} ="), names := {})
    return names["seen"].tolist()


def answered_among(program, nodes, expressions):
    """Each injection that was not refused, once its value has been checked."""
    (run, variables), answered = record_source(program), set()
    for node in nodes:
        for expression in expressions:
            panel = StepperPanel(nbdebug.Stepper.from_run(run, 3), variables)
            act(panel, "inject", [node, expression])
            if panel._refusal:
                assert "The record has no value" in panel._refusal
            else:
                found = panel.stepper.value(node).tolist()
                assert found == plain_values(node, expression, program), (node, expression)
                answered.add((node, expression))
    return answered


def test_items_attributes_and_written_arrays_have_the_steps_value_or_are_refused():
    nodes = "first", "second", "third", "fourth", "fifth", "sixth"
    answered = answered_among(HOLDERS, nodes, PLACES)
    assert answered >= {
        *(("first", place) for place in ("params['W']", 'params["b"]', "u", "front", "rate")),
        *(("second", place) for place in ("model.w", "model.w.T[::-1]", "model.w.copy()")),
        *(("third", place) for place in ("params['W']", "model.w", "settings['scale']")),
        *(("fourth", place) for place in ('params["b"]', "u", "u[1]", "front", "rate")),
    }


def test_a_method_names_its_own_attributes_and_a_generator_still_draws():
    recorded = record_source(HOLDERS)
    assert injected(recorded, "step/g", "self.w + 1") == [3**5 + 1] * 2
    assert injected(recorded, "third", "rng.uniform(4, 4, size=2)") == [4, 4]


CALLS = """import numpy as np
class Model:
    def __init__(self):
        self.w, self.v, self.t, self.size = np.ones(2), np.ones(2), 0, 2
    def step(self):
        self.w = self.w * 2
        return self.count()
    def count(self):
        self.t += 1
        return self.t
class Optimizer:
    def __init__(self, arrays):
        self.arrays = arrays
    def apply(self):
        for array in self.arrays:
            array += 1
        return 0
def update(held):
    held["b"] = held["b"] + 1
    return 0
def decay():
    global rate
    rate = rate / 2
    return rate
def gradients(held):
    found = {}
    for key in held:
        found[key] = held[key] * 2
    return found
model, params, stack = Model(), {"W": np.ones(2), "b": np.zeros(2)}, list(range(9))
u, mask, rate, settings = np.zeros(2), np.ones(2), 1.0, {"scale": 3.0}
optimizer = Optimizer([u])
for step in range(6):
    first = params["W"] + params["b"] + model.w
    grads = gradients(params)
    second = first * 1
    loss = model.step()
    third = second * 1
    total = optimizer.apply() + update(params) + decay() + stack.pop()
    fourth = third * 1
"""


def test_what_a_call_changes_while_it_gives_a_result_is_right_or_refused():
    places = ["model.w", "model.t", "params['b']", "u", "rate", "len(stack)", "stack[-1]"]
    steady = ["model.size", "params['W']", "mask", "settings['scale']"]
    answered = answered_among(CALLS, ("first", "second", "third", "fourth"), places + steady)
    assert answered >= {("second", place) for place in (*steady, "model.w", "params['b']")}
    assert answered >= {("fourth", place) for place in steady}

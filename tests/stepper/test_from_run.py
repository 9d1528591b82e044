"""The stepper on a recorded step of NumPy code, and the new Run that it gives."""

import random

import numpy as np
import pytest

import nbdebug
from nbdebug import Stepper
from nbdebug.recorder.injection import same_bits
from nbdebug.stepper.lifting import GuardError
from tests.stepper.test_lifting_property import generate
from tests.support import example, record_source

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BRANCHING = """\
import numpy as np
x = np.arange(1.0, 4.0)
h = x * 2
side = x + 1
if h.sum() > 10:
    y = side * 3
"""


def shifted(logits):
    return logits - logits.max(axis=1, keepdims=True)


def faults(run):
    return [(f.kind, f.line, f.step) for f in nbdebug.diagnose(run) if f.severity == "fault"]


@pytest.mark.parametrize("options", [{}, {"times": 11}], ids=["bare", "-t"])
def test_shifted_logits_remove_the_nan_of_step_10(options):
    run, cell = record_source(example("softmax_classifier"), **options)
    weights = cell["params"]["W2"].copy()
    stepper = Stepper.from_run(run, step=10)
    assert np.isnan(stepper.cont("probs")).sum() == 2
    stepper.inject("probs/MatMul", shifted)
    new = stepper.to_run()

    real, _ = record_source(
        example("softmax_classifier"), inject={"gradients/probs/MatMul:0[10]": shifted}
    )
    for tensor in new.tensors():
        if tensor.node.kind == "op":
            assert same_bits(tensor.value, real[f"{tensor.name}[{tensor.index}]"]), tensor
    assert same_bits(stepper.cont("probs"), new["probs"])
    assert (len(new.tensors(tensor_filter="has_inf_or_nan")), faults(new)) == (0, [])
    assert new.nodes["gradients/hidden"].totals.count == 11
    first = nbdebug.compare(run, new).first_divergence
    assert (first.b.name, first.b.step) == ("gradients/probs/MatMul:0", 10)
    np.testing.assert_array_equal(cell["params"]["W2"], weights)
    assert np.isnan(stepper.finalize()["gradients/softmax/RealDiv:0"]).sum() == 2


@pytest.mark.parametrize(
    "name", ["softmax_classifier", "kmeans_random_start", "logistic_loss", "scale_features"]
)
def test_with_no_override_the_new_run_has_the_old_values_and_faults(name):
    run, _ = record_source(example(name))
    new = Stepper.from_run(run).to_run()
    comparison = nbdebug.compare(run, new)
    assert (comparison.first_divergence, len(comparison.not_kept)) == (None, 0)
    assert faults(new) == faults(run) != []


def test_no_value_is_handed_out_past_a_guard_that_fails():
    stepper = Stepper.from_run(record_source(BRANCHING)[0])
    stepper.resume()
    stepper.inject("h", 0)
    with pytest.raises(ValueError, match="no value"):
        stepper.value("y")
    for call in (lambda: stepper.cont("y"), stepper.resume, stepper.changes, stepper.to_run):
        with pytest.raises(GuardError, match=r"(?s)line 5: if h.sum.*--inject"):
            call()
    assert "y:0" not in stepper.cached
    stepper.inject("h", 100)
    assert stepper.cont("y").tolist() == [6, 9, 12]
    assert stepper.reused == {"y:0": "cache"}


def test_an_input_of_the_step_can_be_replaced():
    program = "import numpy as np\nw = np.ones(2)\nfor i in range(4):\n    w *= 2\n    s = w.sum()"
    run, cell = record_source(program)
    stepper = Stepper.from_run(run, step=2)
    stepper.inject(stepper.sorted_nodes[0], [1, 2])
    assert stepper.cont("s") == stepper.to_run()["s"] == 6
    assert (stepper.to_run()["s:0[1]"], cell["w"].tolist()) == (8, [16, 16])


def test_the_op_that_raised_is_said_to_be_left_out():
    with pytest.raises(ValueError):
        record_source("import numpy as np\na = np.ones(3) * 2\nb = a + np.ones(2)")
    new = Stepper.from_run(nbdebug.last_run()).to_run()
    assert "The op that raised ValueError was not replayed." in new.notes
    with pytest.raises(ValueError, match="came from a stepper"):
        Stepper.from_run(new)


@pytest.mark.parametrize("seed", range(12))
def test_two_injections_equal_a_real_run_or_stop(seed):
    chance = random.Random(seed)
    program, step = generate(chance, seed), chance.randrange(3)
    run, _ = record_source(program)
    stepper = Stepper.from_run(run, step)
    stepper.resume()
    tensors = [t for t in run.tensors(step=step) if t.node.callee and t.dtype == "float64"]
    names = [f"{tensor.name}[{tensor.index}]" for tensor in chance.sample(tensors, 3)]
    for name in names:
        stepper.inject(name, run[name] * 1.001)
    stepper.remove_override(names.pop())
    try:
        stepper.resume()
        real, _ = record_source(program, inject={name: run[name] * 1.001 for name in names})
    except ValueError as error:
        assert isinstance(error, GuardError) or "Cannot inject" in str(error)
        return
    new = stepper.to_run()
    for tensor in run.tensors(step=step):
        name = f"{tensor.name}[{tensor.index}]"
        assert same_bits(stepper.value(name), real[name]), f"{name} in\n{program}"
        assert same_bits(new[name], real[name]), f"{name} in\n{program}"


def test_a_new_run_has_the_replayed_floats_and_elements():
    program = (
        "import math, numpy as np\nh = np.array([3.0, 4.0]) + 0\na, b = h\nu, v = h.tolist()\n"
        "r = math.hypot(u, v) / 2\ny = np.array([a, b]) * r"
    )
    stepper = nbdebug.Stepper.from_run(record_source(program)[0])
    stepper.inject("h", [6, 8])
    assert {"a:0", "b:0", "r:0", "y:0"} <= {change.name for change in stepper.changes()}
    new = stepper.to_run()
    assert (new["a"], new["v"], new["r"], new["y"].tolist()) == (6, 8, 5, [30, 40])

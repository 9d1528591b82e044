"""The short way must leave the Run that the full way leaves."""

import warnings

import numpy as np
import pytest

import nbdebug
from nbdebug.run import steady
from nbdebug.run.model import Rewritten, Tensor
from nbdebug.run.recorder import Recorder
from tests.support import example, record_source, register

SETUP = """\
import numpy as np
rng = np.random.default_rng(0)
x, big = np.linspace(1, 2, 6), rng.random((60, 50))
"""
BODIES = {
    "cycling shapes": "for size in (2, 3, 5000):\n        y = np.ones(size) * i",
    "alternating producers": "y = (x + 1 if i % 3 else x * 2) - x",
    "dtypes": "y = x.astype(['f2', 'f4', 'f8', 'c16', 'i4', '>f8'][i % 6]) * 2",
    "orders": "y = (big[:4, :4].T if i % 2 else big[:4, :4]) + 1",
    "views": "y = big[:, i].sum() + big.T.reshape(-1)[i] + big[[i, 2]].T[:, None].max()",
    "broadcasts": "y = np.broadcast_to(x * i, (7, 6))",
    "scalars": "y = float(x[i % 6] * 2) + int(x[0]) + bool(x[1] > i) + max(x[0], x[i % 6])",
    "in place": "x *= 1.01; big[i] += 1; row = big[3]; row -= 0.5; np.add(x, 1, out=x)",
    "masked stores": "y = big.copy(); y[y > 0.5] = i; y[y < 0.1] = y[0, 0]; y[y < -1] = 3",
    "handed back": "y = np.asarray(x if i % 4 == 3 else [1.0] * 6); z = x.astype('f8', copy=i < 5)",
    "empty": "y = np.empty((3, 6)); v = y[1]; y[:] = i; w = y[2]",
    "a late NaN": "y = np.log(x * (20 - i)) + 1",
    "a NaN comes and goes": "y = np.sqrt(x - i % 5 * 0.3) * 2",
    "near the largest float": "y = x * 10.0 ** (269 + i); z = x.astype('f4') * 10.0**i",
    "a mask": "y = np.exp(np.where(big > 0.5, big, -np.inf) - 1)",
    "a NaN picked late": "y = np.where(x > 3 - i / 15, np.log(x - 1.1), 0)",
    "two sources of NaN": "y = np.argmin(np.log(-x) if i < 20 else np.sqrt(-x))",
    "a dirty buffer": "big[0, 0] = np.nan if i == 20 else 1; y = big[:40] * 2",
    "integers wrap": "y = np.full(3, i, np.int8) * np.int8(5)",
    "a rectifier dies": "y = np.maximum(x - i / 12, 0)",
    "a view changes": "row = big[0]; big[0] = i; y = row + 1",
}
PROGRAMS = {name: f"{SETUP}for i in range(40):\n    {body}\n" for name, body in BODIES.items()}


def describe(part):
    if isinstance(part, Tensor):
        return part.name, part.index
    if isinstance(part, Rewritten):
        return describe(part.tensor), describe(part.write)
    return [describe(item) for item in part] if type(part) in (tuple, list) else repr(part)


def evidence(run):
    for node in run.nodes.values():
        yield node.name, node.totals, sorted(node.inputs), [point[:2] for point in node.trend]
        yield [(one.inputs, one.outputs, one.count) for one in node.signatures]
    for one in run.executions:
        yield one.id, one.node.name, one.index, one.step, one.allocated_bytes
        yield describe(one.arguments), describe(one.outputs)
    for tensor in run.all_tensors:
        value = tensor.value
        yield tensor.name, tensor.index, tensor.layout, tensor.health, tensor.missing
        yield None if value is None else (value.dtype, value.strides, value.tobytes())
    for event in run.events:
        yield event.kind, event.execution.id, repr(event.details)
    yield run.peak.nbytes, [(loop.executions, loop.kept_steps) for loop in run.loops]
    yield [(one.kind, one.severity, one.tensor) for one in nbdebug.diagnose(run)]


def norms(run):
    points = [point for node in run.nodes.values() for point in node.trend]
    return np.array([each.norm for each in (*run.all_tensors, *points)], float)


@pytest.mark.parametrize("name", PROGRAMS)
def test_both_ways_leave_the_same_run(name, monkeypatch):
    compare_ways(PROGRAMS[name], {}, monkeypatch)


@pytest.mark.parametrize("options", [{"profile": True}, {"budget": "1MB"}], ids=str)
@pytest.mark.parametrize("name", ["cycling shapes", "views", "in place", "masked stores", "empty"])
def test_both_ways_agree_under_other_options(name, options, monkeypatch):
    compare_ways(PROGRAMS[name], options, monkeypatch)


def test_both_ways_agree_on_a_workload(monkeypatch):
    compare_ways(example("transformer"), {}, monkeypatch)


@pytest.mark.parametrize("name", ["dtypes", "orders", "a late NaN", "near the largest float"])
def test_both_ways_agree_on_steps_that_are_not_kept(name, monkeypatch):
    monkeypatch.setattr("nbdebug.run.retention.MOST_RECORDS", 40)
    compare_ways(PROGRAMS[name], {}, monkeypatch)


def compare_ways(text, options, monkeypatch):
    options = {"file": register(text), "clock": int, **options}
    with warnings.catch_warnings(action="ignore"):
        short = record_source(text, **options)[0]
        monkeypatch.setattr(steady, "steady_state", lambda *_: None)
        full = record_source(text, **options)[0]
    for found, expected in zip(evidence(short), evidence(full), strict=True):
        assert found == expected
    np.testing.assert_allclose(norms(short), norms(full), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"profile": True}], ids=str)
@pytest.mark.parametrize(
    "name", ["cycling shapes", "alternating producers", "views", "in place", "a mask", "broadcasts"]
)
def test_a_steady_loop_leaves_the_full_way(name, options, monkeypatch):
    steps, record = [], Recorder.record

    def spy(*arguments):
        execution = record(*arguments)
        steps.append(execution.where.step.number or 0)
        return execution

    monkeypatch.setattr(Recorder, "record", spy)
    record_source(PROGRAMS[name], **options)
    assert {step for step in steps if step > 16} <= {32}


def test_a_masked_store_records_what_it_wrote():
    run, names = record_source(SETUP + "mask = big > 0.5\nbig[mask] = 0.1\n")
    (store,) = run.tensors(op_type_filter="SetItem")
    np.testing.assert_array_equal(store.value, names["big"][names["mask"]], strict=True)

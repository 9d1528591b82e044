"""Recording the equations inside a jitted call that led to its NaN or Inf."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nbdebug.arrays.jax import as_numpy
from nbdebug.recorder import rows
from nbdebug.recorder.codes import FOUND
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Row
from nbdebug.run.model import Node
from nbdebug.sources.jax.interpreter import CannotReplay, Interpreter, Step, Value
from nbdebug.sources.jax.places import Place, Places

_MOST_CAUSES = 10  # steps back from a bad value, through good ones
_MOST_STEPS = 1_000
_DIFFERENT = (
    "Worked out again op by op, the call gives {}, since the compiler fuses and reorders ops. {}"
)


def replay(
    recorder: Recorder,
    call: Row,
    places: Places,
    traced: tuple[Any, list[Any], list[Any]],
    results: list[Any],
    add_node: Callable[[Place, str], Any],
) -> list[Row]:
    """The rows that gave the call's bad results.

    `traced` has its jaxpr, its flat arguments, and their values, with copies of donated ones.
    """
    jaxpr, arguments, arrays = traced
    inputs = [Value(array, label="an argument") for array in arrays]
    outputs = Interpreter(places).run(jaxpr, inputs, places.outermost)
    if len(outputs) != len(results):
        raise CannotReplay("its results could not be matched to those of its jaxpr")
    pairs = [(Value(result), output) for result, output in zip(results, outputs, strict=True)]
    bad = [output for real, output in pairs if real.kinds & output.kinds]
    if not bad:
        verdict = "So no one expression can be blamed."
        places.call.attributes["replay"] = _DIFFERENT.format("no such value", verdict)
        return []
    known = {
        value: found
        for value, argument in zip(inputs, arguments, strict=True)
        if (found := recorder.core.operand(argument)) is not None
    }
    steps = _steps_to(bad)
    inner = _inner_steps(steps)
    is_same = all(_has_same_places(real, output) for real, output in pairs)
    for step, place in zip(steps, _with_phases(steps, outputs), strict=True):
        if step in inner:  # its value is not that of the expression
            place = place._replace(expression=f"{_name_of(step)} inside {place.expression}")
        _record(recorder, call, step, add_node(place, _name_of(step)), known)
        if not is_same:
            note = _DIFFERENT.format("them in other places", "So the origin may be another.")
            known[next(v for v in step.outputs if v in known)].log.node.attributes["replay"] = note
    return [known[value] for value in bad if value in known]


def _has_same_places(real: Value, replayed: Value) -> bool:
    if real.numbers is None or replayed.numbers is None or not (real.kinds or replayed.kinds):
        return True
    tests = np.isnan, np.isinf
    return all(np.array_equal(test(real.numbers), test(replayed.numbers)) for test in tests)


def _steps_to(bad: list[Value]) -> list[Step]:
    """Those that passed a bad value on to these, and the nearest that fed them, in order."""
    waiting, depths = [(value, 0) for value in bad], dict[Step, int]()
    for value, depth in waiting:
        step, depth = value.step, 0 if value.kinds and not depth else depth + 1
        is_wanted = value.numbers is not None and value.numbers.dtype.kind in "bfc"
        if step and is_wanted and depth < depths.get(step, _MOST_CAUSES):
            if depth == 0 or len(depths) < _MOST_STEPS:
                depths[step] = depth
                waiting += [(each, depth) for each in step.inputs]
    return sorted(depths, key=lambda step: step.number)


def _inner_steps(steps: list[Step]) -> set[Step]:
    """The good ones whose results go only to other good steps of the same expression."""
    readers: dict[Step | None, list[Step]] = {}
    for step in steps:
        for value in step.inputs:
            readers.setdefault(value.step, []).append(step)
    good = {step for step in steps if not any(value.kinds for value in step.outputs)}
    return {
        step
        for step in good & readers.keys()
        if step and all(r in good and r.place.span == step.place.span for r in readers[step])
    }


def _with_phases(steps: list[Step], outputs: list[Value]) -> list[Place]:
    """A slope is worked out beside its forward op, but only the backward pass reads it."""
    is_read_forward = {value.step for value in outputs}
    places = []
    for step in reversed(steps):
        is_slope = step.name != "loop_state" and step not in is_read_forward
        is_slope = is_slope and any(value.kinds for value in step.outputs)
        places.append(step.place._replace(is_backward=step.place.is_backward or is_slope))
        if not places[-1].is_backward:
            is_read_forward.update(value.step for value in step.inputs)
    return places[::-1]


def _name_of(step: Step) -> str:
    is_where = step.name == "select_n" and len(step.inputs) == 3
    return "where" if is_where else "copy" if step.name == "loop_state" else step.name


def _record(recorder: Recorder, call: Row, step: Step, log: Any, known: dict[Value, Any]) -> None:
    arguments = [_argument(recorder, call, value, known) for value in step.inputs]
    node: Node = log.node
    if _name_of(step) == "where":
        arguments = [arguments[0], arguments[2], arguments[1]]
    elif step.name == "integer_pow":
        arguments.append(step.parameters["y"])
    elif step.name.startswith("reduce_") and "axes" in step.parameters:
        arguments, node.keywords = [*arguments, tuple(map(int, step.parameters["axes"]))], ("axis",)
    row = recorder.record(log, arguments, [value.numbers for value in step.outputs], call.where)
    for output in rows.outputs_of(row):
        known[step.outputs[output.form.treatment.slot]] = output


def _argument(recorder: Recorder, call: Row, value: Value, known: dict[Value, Any]) -> Any:
    if value in known:
        return known[value]
    if type(value.array) in (bool, int, float) and not value.is_literal:
        return recorder.core.operand(value.array) or value.array
    if value.is_literal and not np.ndim(value.array):
        number = as_numpy(value.array).item()
        if type(number) is float and not np.isfinite(number):
            recorder.note_marker(number)
        return number
    if value.step is not None or value.numbers is None:
        return rows.UNKNOWN
    # A constant that the function closed over, a Python number, or a loop's state.
    found = recorder.core.operand(value.array)
    if found is None:
        outer = call.log.node
        node = Node(recorder.names.take(f"{outer.name}/value"), "Feed", "feed", span=outer.span)
        node.stack, node.expression = outer.stack, value.label
        node.attributes["is_inside_call"] = True
        found = recorder.record(recorder.add_node(node), [], [value.numbers], call.where, FOUND)
    known[value] = found
    return found

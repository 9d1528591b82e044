"""If, Loop, Scan and function calls. Their bodies run in our executor, so they are recorded."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from nbdebug.formats.onnx.binding import with_gaps
from nbdebug.graph.graph import Graph, Invoke, Tensor
from nbdebug.graph.kernels.common import Value, scalar
from nbdebug.run.model import Array

Rule: TypeAlias = Callable[..., Sequence[Any]]
BODY = "body"


def rule_for(
    node: Any, attributes: Mapping[str, Any], bodies: Mapping[str, Graph], opset: int
) -> Rule | None:
    """`rule(invoke, *inputs)` for a node that holds graphs, or None if it is of an unknown kind."""
    rule: Rule
    match (node.domain, node.op_type, sorted(bodies)):
        case ("", "If", ["else", "then"]):
            rule = _branch
        case ("", "Loop", ["body"]):
            rule = partial(_loop, bodies[BODY].outputs)
        case ("", "Scan", ["body"]):
            rule = partial(_scan if opset > 8 else _batched_scan, bodies[BODY].outputs, attributes)
        case ("", "SequenceMap", ["body"]):
            rule = partial(_sequence_map, len(node.output))
        case _:
            return None
    return with_gaps(rule, ["invoke", *node.input])


def call(invoke: Invoke, *arguments: Value) -> list[Any]:
    return invoke(BODY, arguments)


def _branch(invoke: Invoke, condition: Array) -> list[Any]:
    return invoke("then" if scalar(condition) else "else", ())


def _loop(
    declared: Sequence[Tensor],
    invoke: Invoke,
    most: Array | None = None,
    condition: Array | None = None,
    *start: Value,
) -> list[Any]:
    if most is None and condition is None:
        raise ValueError("it has neither a trip count nor a condition, so it would never end")
    going = np.array(True) if condition is None else condition
    carried, passes = list(start), []
    for number in itertools.count() if most is None else range(scalar(most)):
        if condition is not None and not scalar(going):
            break
        going, *results = invoke(BODY, [np.array(number, np.int64), going, *carried])
        carried = results[: len(start)]
        passes.append(results[len(start) :])
    return [*carried, *_stacked(passes, declared[1 + len(start) :])]


def _stacked(passes: Sequence[Sequence[Array]], declared: Sequence[Tensor]) -> list[Array]:
    if passes:
        return [np.stack(values) for values in zip(*passes, strict=True)]
    return [
        np.empty((0, *(size or 0 for size in one.shape or ())), one.dtype or np.float32)
        for one in declared
    ]


def _scan(
    declared: Sequence[Tensor], attributes: Mapping[str, Any], invoke: Invoke, *inputs: Array
) -> list[Any]:
    def settings(side: str) -> Any:
        keys = f"scan_{side}_axes", f"scan_{side}_directions"
        return (attributes.get(key) or itertools.repeat(0) for key in keys)

    count = len(inputs) - attributes["num_scan_inputs"]
    sequences = [
        np.moveaxis(array, axis, 0)[:: -1 if backwards else 1]
        for array, axis, backwards in zip(inputs[count:], *settings("input"), strict=False)
    ]
    if len(lengths := {len(sequence) for sequence in sequences}) > 1:
        raise ValueError(f"the scanned inputs have different lengths: {sorted(lengths)}")
    carried, passes = list(inputs[:count]), []
    for items in zip(*sequences, strict=True):
        results = invoke(BODY, [*carried, *items])
        carried = results[:count]
        passes.append(results[count:])
    stacked = zip(_stacked(passes, declared[count:]), *settings("output"), strict=False)
    return carried + [
        np.moveaxis(array[:: -1 if backwards else 1], 0, axis) for array, axis, backwards in stacked
    ]


def _batched_scan(
    declared: Sequence[Tensor],
    attributes: Mapping[str, Any],
    invoke: Invoke,
    lengths: Array | None,
    *inputs: Array,
) -> list[Any]:
    """In opset 8, every input and output has a batch axis first."""
    if lengths is not None and (lengths != inputs[-1].shape[1]).any():
        raise ValueError("sequences of different lengths are not supported in opset 8")
    renamed = {**attributes, "scan_input_directions": attributes.get("directions")}
    rows = [_scan(declared, renamed, invoke, *row) for row in zip(*inputs, strict=True)]
    return _stacked(rows, declared)


def _sequence_map(count: int, invoke: Invoke, *inputs: Value) -> list[Any]:
    results = [
        invoke(BODY, [value[at] if isinstance(value, list) else value for value in inputs])
        for at in range(len(inputs[0]))
    ]
    return [[result[slot] for result in results] for slot in range(count)]

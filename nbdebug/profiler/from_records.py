"""A Profile from node dicts, for figures that were measured elsewhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from nbdebug.profiler.model import (
    Figures,
    Interval,
    Profile,
    ProfileNode,
    Shape,
    ShapeUse,
    describe_steps,
    producer_of,
)
from nbdebug.profiler.options import SIZES, Options
from nbdebug.run.errors import InputError

Record: TypeAlias = Mapping[str, Any]

_VARIABLE_TYPES = frozenset(
    {"Variable", "VariableV2", "VarHandleOp", "AutoReloadVariable", "TemporaryVariable"}
    | {"_trainable_variables", "_checkpoint_variables"}
)
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)
_MEASURED = ("run_count", "accelerator_micros", "cpu_micros", *SIZES)
_IF_ABSENT = (1, 0, 0, 0, 0, 0, 0)
_NOT_RUN = (0,) * len(_MEASURED)


def read_records(records: Sequence[Record], options: Options) -> Profile:
    steps = _recorded_steps(records)
    step = options.single_step
    if step is not None and step not in steps:
        raise InputError(f"Step {step} was not recorded. Recorded steps: {describe_steps(steps)}.")
    nodes = []
    for record in records:
        try:
            nodes.append(_read_node(record, options, static=not steps))
        except _MALFORMED as error:
            raise _malformed(record, error) from None
    _check_names(nodes)
    if "input_shapes" in options.select:
        outputs = {record["name"]: record.get("output_shapes") or () for record in records}
        for node in nodes:
            shapes = tuple(_input_shapes(node, outputs))
            node.shape_uses = [ShapeUse(shapes, node.figures.runs, node.figures.micros)]
    return Profile(nodes)


def record_intervals(records: Sequence[Record]) -> Iterator[Interval]:
    for record in records:
        for step, measured in (record.get("steps") or {}).items():
            if "start_micros" in measured and "end_micros" in measured:
                start, end = measured["start_micros"] * 1000, measured["end_micros"] * 1000
                device = record.get("device") or ""
                busy = measured.get("accelerator_micros", 0) * 1000
                yield Interval(record["name"], device, int(step), start, end - start, 0, busy)


def _recorded_steps(records: Sequence[Record]) -> set[int]:
    steps: set[int] = set()
    for record in records:
        try:
            steps.update(map(int, record.get("steps") or ()))
        except _MALFORMED as error:
            raise _malformed(record, error) from None
    return steps


def _malformed(record: object, error: Exception) -> InputError:
    if not isinstance(record, Mapping):
        return InputError(f"A node must be a dict with a name and an op, not {record!r:.60}.")
    reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    return InputError(f"Cannot read the node {record.get('name', record)!r:.80}: {reason}.")


def _check_names(nodes: list[ProfileNode]) -> None:
    if len({node.name for node in nodes}) < len(nodes):
        name, count = Counter(node.name for node in nodes).most_common(1)[0]
        raise InputError(f"Node names must be unique, but {count} nodes are named {name!r}.")


def _read_node(record: Record, options: Options, static: bool) -> ProfileNode:
    name, op, device = record["name"], record["op"], record.get("device") or ""
    if not (isinstance(name, str) and isinstance(op, str) and name):
        raise TypeError("its name and op must be text")
    types = tuple(record.get("op_types") or ())
    if op not in types:
        types += (op,)
    if device and device.lower() not in types:
        types += (device.lower(),)
    inputs, stack = record.get("inputs") or (), record.get("stack") or ()
    if isinstance(inputs, str):
        raise TypeError("its inputs must be a list of names")
    if options.command in ("code", "advise") and any(len(frame) != 3 for frame in stack):
        raise TypeError("its stack must be a list of (file, line, function)")
    is_variable = not _VARIABLE_TYPES.isdisjoint(types)
    return ProfileNode(
        name,
        op,
        types,
        _figures(record, options, is_variable, static),
        device,
        inputs,
        stack,
        record.get("param_shape") if is_variable else None,
        record.get("data_format", ""),
    )


def _figures(record: Record, options: Options, is_variable: bool, static: bool) -> Figures:
    micros, measured = _measure(record.get("steps") or {}, options)
    runs, accelerator, cpu, requested, peak, residual, output = measured
    params = int(record.get("params") or 0) if is_variable else 0
    flops_per_run = record.get("float_ops")
    times = 1 if static else runs
    flops, uncounted = int(flops_per_run or 0) * times, int(flops_per_run is None and times > 0)
    times_and_sizes = micros, accelerator, cpu, requested, peak, residual, output
    counts = params, flops, runs, 1, uncounted
    return Figures(*times_and_sizes, *counts, nanos=micros * 1000, forward_micros=micros)


def _measure(by_step: Mapping[Any, Record], options: Options) -> tuple[int, Sequence[int]]:
    """A node's micros and its `_MEASURED` figures, in one step, on average or in all."""
    step = options.single_step
    chosen = [
        tuple(map(int, map(one.get, _MEASURED, _IF_ABSENT)))
        for key, one in by_step.items()
        if step is None or int(key) == step
    ]
    if len(chosen) < 2:
        only = chosen[0] if chosen else _NOT_RUN
        return only[1] + only[2], only
    sums = list(map(sum, zip(*chosen, strict=True)))
    divisor = 1 if options.step == "all" else len(chosen)
    return (sums[1] + sums[2]) // divisor, [total // divisor for total in sums]


def _input_shapes(node: ProfileNode, outputs: Mapping[str, Sequence[Shape]]) -> Iterator[Shape]:
    for name, slot in map(producer_of, node.inputs):
        if slot is not None:
            shapes = outputs.get(name, ())
            yield shapes[slot] if slot < len(shapes) else None

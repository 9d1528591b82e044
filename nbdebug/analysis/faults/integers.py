"""Integers that wrap round, and fractions that a store into an integer array cuts off."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.elements import position_in_target
from nbdebug.analysis.faults.lineage import (
    Lineage,
    data_arguments,
    finding_at,
    is_operand,
    target_of,
    tensor_of,
)
from nbdebug.analysis.faults.shapes import dtype_cause, gives, names_its_dtype, typer_of
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Event, Execution, Node, Tensor, operands_in

_MODULAR = ops.MOVES | ops.family("Add Sub Mul Neg Cast Sum Cumsum int uint8 uint16 uint32 uint64")


def wrapped_integers(lineage: Lineage) -> Iterator[Finding]:
    events = lineage.events("int_overflow")
    wrapping = {event.execution.node: event.details["count"] for event in events}
    told: set[Node] = set()
    for event in events:
        execution = event.execution
        if execution.node not in told:
            purpose = _purpose_of_wrap(lineage, event, wrapping)
            through = _MODULAR | ops.BIT_OPS if purpose else None
            told.update(lineage.downstream(execution.node, through))
            yield _wrap_finding(lineage, event, purpose)


def _purpose_of_wrap(lineage: Lineage, event: Event, wrapping: dict[Node, int]) -> str:
    """Why wrapping round looks meant; nothing if it does not."""
    execution, node = event.execution, event.execution.node
    op, dtype = ops.operation(node), np.dtype(execution.outputs[0].dtype.removesuffix("_ref"))
    if event.details["silenced"] and not ops.is_graph_node(node):
        return "the program turned the overflow warning off"
    if "." in event.details["exact"] and not any("int" in t.dtype for t in execution.inputs):
        return ""  # a float that does not fit has no modular meaning
    after, before = list(lineage.downstream(node, _MODULAR)), list(lineage.upstream(node, _MODULAR))
    is_word = dtype.kind == "u" and dtype.itemsize >= 4
    mixers = [*after, *(before if dtype.itemsize >= 4 or op == "Cast" else ())]
    if any(_mixes_bits(lineage, each, is_word, each in after) for each in mixers):
        return "it is part of a calculation on bits, as in a hash or a random generator"
    if is_word and op == "Mul" and (node in after or _has_large_constant(execution)):
        return "it multiplies a word by a constant, as a hash or a random generator does"
    is_small = event.details.get("largest", math.inf) < np.iinfo(dtype).max / 4
    if op in ("Sub", "diff") and dtype.kind == "u" and dtype.itemsize > 1 and is_small:
        return "it gives the short step across the point where a counter rolled over"
    readers = lineage.readers(node)
    if readers and all(ops.operation(each) == "Select" for each in readers) and op == "Sub":
        return "`where` chooses among the results"
    signed = dtype.name.removeprefix("u")
    if dtype.kind == "u" and readers and all(gives(each, signed) for each in readers):
        return f"the result is read as {signed}, which undoes it"
    later = {(ops.operation(each), wrapping[each]) for each in after if each in wrapping}
    if op in ("Sub", "diff") and any(other == "Cumsum" for other, _ in later):
        return "a running sum wraps it back"
    if ({"Add": "Sub", "Sub": "Add"}.get(op), event.details["count"]) in later:
        return "a later op wraps as many elements back"
    if dtype.name == "uint64" and float(event.details["exact"]) > 0:
        return "uint64 is the type of hashes, and rarely of counts"
    return ""


def _mixes_bits(lineage: Lineage, node: Node, is_word: bool, is_after: bool) -> bool:
    op, execution = ops.operation(node), lineage.first(node)
    if execution is None or not execution.outputs or "int" not in execution.outputs[0].dtype:
        return False
    if op != "FloorMod":
        # `(a + b) >> 1` is an average, and its sum must not wrap.
        return op in ops.BIT_OPS and (op != "RightShift" or is_word or _last(execution) > 2)
    modulus = _last(execution)
    return is_after and (is_word or (modulus > 0 and not modulus & (modulus - 1)))


def _last(execution: Execution) -> int:
    """The last operand, if it is one integer; else 0."""
    value = data_arguments(execution)[-1]
    array = np.asarray(tensor_of(value).value if is_operand(value) else value)
    return int(array) if array.ndim == 0 and array.dtype.kind in "iu" else 0


def _has_large_constant(execution: Execution) -> bool:
    factors = [tensor_of(a).value if is_operand(a) else a for a in data_arguments(execution)]
    scalars = [int(f) for f in factors if f is not None and np.ndim(f) == 0]
    return any(factor > 1 << 16 and factor % 2 for factor in scalars)


def _wrap_finding(lineage: Lineage, event: Event, purpose: str) -> Finding:
    execution, details = event.execution, event.details
    result = execution.outputs[0]
    limits = np.iinfo(result.dtype.removesuffix("_ref"))
    exact = float(details["exact"])
    true_value = f"{exact:.0f}" if exact.is_integer() and abs(exact) < 2**53 else f"{exact:.6g}"
    became = "" if details["stored"] is None else f" and became {details['stored']}"
    message = (
        f"{words.code(execution.node)} should be {true_value}, which is outside "
        f"{limits.dtype}'s range of {limits.min} to {limits.max}{became}."
    )
    source = typer_of(lineage, tensor_of(target_of(execution) or result))
    is_conversion = not any(each.dtype == result.dtype for each in _read(execution))
    remedy = "Convert to a wider signed type or to float first, as in `x.astype(np.int64)`."
    if is_conversion:
        remedy = f"Clip to {limits.min} to {limits.max} first, or use a wider type."
    elif limits.bits == 64 and exact > 0:
        remedy = "Use floats, or Python's own integers, which have no limit."
    is_word = limits.kind == "u" and limits.bits >= 32 and exact > 0
    severity: Severity = "note" if purpose else "warning" if is_word else "fault"
    values = zip(data_arguments(execution), details.get("operands", ()), strict=False)
    return finding_at(
        result,
        severity,
        "int_overflow",
        message + (f" That looks deliberate: {purpose}." if purpose else ""),
        title=f"{limits.dtype} wraps round: {words.code(execution.node)}{words.when(execution)}",
        remedy="" if purpose else remedy,
        count=details["count"],
        first_index=tuple(details["first"]),
        operands=tuple((words.label(execution, a), str(v)) for a, v in values if is_operand(a)),
        causes=() if source is result else (dtype_cause(source),),
    )


def _read(execution: Execution) -> list[Tensor]:
    return [tensor_of(operand) for operand in operands_in(data_arguments(execution))]


def truncated_floats(lineage: Lineage) -> Iterator[Finding]:
    told: set[Node] = set()
    for event in lineage.events("truncation"):
        execution, details = event.execution, event.details
        result = execution.outputs[0]
        source = typer_of(lineage, tensor_of(target_of(execution) or execution.inputs[0]))
        if source.node in told:
            continue
        told.add(source.node)
        stored = "" if details["stored"] is None else f" as {details['stored']}"
        yield finding_at(
            result,
            _severity_of_truncation(lineage, event, source),
            "truncation",
            f"{details['exact']} is stored{stored}: the array is {result.dtype}, a type that it "
            f"got from {words.code(source.node)} on {lineage.line_of(source.node, result.node)}.",
            title=f"A float is truncated to {result.dtype}{words.when(execution)}",
            remedy="Create the array with `dtype=float`, or round the value if that is meant.",
            count=details["count"],
            first_index=position_in_target(execution, tuple(details["first"])),
            causes=(dtype_cause(source),),
        )


def _severity_of_truncation(lineage: Lineage, event: Event, source: Tensor) -> Severity:
    node, dtype = event.execution.node, event.execution.outputs[0].dtype
    for reader in lineage.downstream(node, ops.MOVES):
        indices = (execution := lineage.first(reader)) and execution.arguments[1:2]
        used = [tensor_of(operand).node for operand in operands_in(indices or ())]
        is_ours = any(each is source.node or node in lineage.producers(each) for each in used)
        if ops.operation(reader) in ("GetItem", "SetItem") and is_ours:
            return "note"  # positions, for which rounding down is the usual thing
    if dtype.endswith(("int8", "int16")):
        # Pixels and samples are quantised on purpose, unless nothing is left of them.
        is_wiped = event.details["largest"] <= 1 and event.details["count"] > 4
        return "warning" if is_wiped else "note"
    return "warning" if names_its_dtype(source.node) else "fault"

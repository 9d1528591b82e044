"""Deciding when a node's next executions may take the short way, which `repeating` is."""

from __future__ import annotations

import math
from collections.abc import Hashable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug import ops
from nbdebug.run import health
from nbdebug.run.live import (
    Facts,
    Guard,
    NodeLog,
    Number,
    Operand,
    Output,
    Recheck,
    Record,
    Stale,
    Steady,
    Tally,
    tensors_in,
)
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.names import IDENTITY
from nbdebug.run.observing import Result
from nbdebug.run.values import Seen, snapshot

if TYPE_CHECKING:
    from nbdebug.run.recorder import Recorder

_LONGEST_GAP = 256
_MOST_VARIANTS = 1_024
_MOST_PACKED = 256  # elements; past this, vdot is quicker than reading the exponents
_SAFE_NORM = 1e18  # its square fits a float32
_NUMBERS = (float, int, bool)
_layout_of = attrgetter("layout")


def variant_key(value: Any, arguments: list[Operand]) -> Hashable:
    kind = type(value)
    return id(kind), value.shape if kind is np.ndarray else (), *map(_layout_of, arguments)


def next_due(index: int, until: int) -> int:
    """The execution index at which a node next has chores to do."""
    return min(1 << index.bit_length(), index + _LONGEST_GAP, until)


def settle(log: NodeLog, steady: Steady | None, value: Any, arguments: list[Operand]) -> None:
    """Make this the node's steady state. A node that cycles through shapes has one for each."""
    if steady is None or log.steady is None or len(log.variants) >= _MOST_VARIANTS:
        log.variants.clear()
    if steady is not None:
        log.variants[variant_key(value, arguments)] = steady
    if log.steady is not None:
        log.steady.following = steady
    log.steady = steady


def steady_state(
    recorder: Recorder,
    record: Record,
    tally: Tally,
    value: Any,
    seen: Seen,
    reuses: bool,
    result: Result,
    recheck: Recheck,
) -> Steady | None:
    """What the next execution must be like to take the short way; None if none may."""
    output, control, kind = record.outputs[0], recorder.control, type(value)
    is_array, layout, arguments = kind is np.ndarray, output.layout, record.arguments
    if seen.missing or recorder.tracer or not (is_array or _is_scalar(kind)):
        return None
    watches = control.debug_ops(record.log, layout.dtype)
    is_small = layout.nbytes <= recorder.retention.small_bytes
    is_bad = layout.has_nan or layout.has_inf
    if watches and (control.selection.narrows or [op.name for op in watches] != [IDENTITY]):
        return None
    if watches and control.filter and (is_bad or not (control.health_field and is_small)):
        return None
    guard, story = recheck.guard, _story(arguments)
    if story and is_bad and _depends_on_elements(record):
        return None
    is_dense = not is_array or health.without_repeats(value) is value
    is_simple = (
        is_array
        and output.norm is not None
        and output.norm < _SAFE_NORM
        and not is_bad
        and value.dtype.char in "fd"
        and value.flags.carray
    )
    copies = bool(watches) and is_small
    packs = is_simple and copies and 0 < value.size <= _MOST_PACKED and _is_named(value, layout)
    inputs = [argument.layout for argument in arguments]
    until = record.execution_index + recheck.after
    is_view = is_array and value.base is not None
    is_apart = result is Result.STORED or is_view or reuses or not is_array
    return Steady(
        kind=kind,
        shape=layout.shape,
        # A vector that owns its memory has only one possible stride.
        strides=value.strides if is_array and (is_apart or value.ndim > 1) else None,
        dtype=value.dtype if is_array else None,
        arity=len(inputs),
        ends_suffice=0 < len(inputs) <= 2,
        first_input=inputs[0] if inputs else None,
        last_input=inputs[-1] if inputs else None,
        is_fresh=not is_apart,
        is_view=is_view,
        reuses=reuses,
        in_place=result is Result.IN_PLACE,
        is_found=result is Result.FOUND,
        guard=_same_story(story, guard) if story else guard,
        due=next_due(record.execution_index, until),
        until=until,
        allocated=record.allocated,
        signature=tally.signature,
        output_class=Number if kind in _NUMBERS else Output,
        layout=layout,
        facts=Facts(output.facts.health, output.facts.debug_ops, "" if watches else "unwatched"),
        top_bytes=health.top_bytes(value.dtype) if packs else None,
        check=None if output.norm is None else health.check if is_array else _check_scalar,
        is_simple=is_simple,
        copy=None if not copies else _copy if is_dense else snapshot,
    )


def _is_named(array: Array, layout: Layout) -> bool:
    """Whether the layout's name for the dtype is enough to read the array's bytes."""
    return array.dtype.isnative and layout.dtype in ("float32", "float64")


def _is_scalar(kind: type) -> bool:
    if issubclass(kind, (np.integer, np.floating, np.bool_)):
        return kind.__module__ == "numpy" and not issubclass(kind, np.timedelta64)
    return any(kind is number for number in _NUMBERS)


def _check_scalar(value: Any) -> tuple[Health, float | None]:
    size = math.fabs(value)
    return (health.CLEAN, size) if size < _SAFE_NORM else health.check(np.asarray(value))


def _copy(value: Any) -> Any:
    return value.copy("K") if type(value) is np.ndarray else value


def _story(arguments: list[Operand]) -> list[tuple[Any, Any]]:
    """Where each operand with a NaN or Inf came from, and how many it has."""
    return [
        (operand.output.log, operand.write.log)
        if isinstance(operand, Stale)
        else (operand.log, operand.facts.health)
        for operand in tensors_in(arguments)
        if operand.layout.has_nan or operand.layout.has_inf
    ]


def _same_story(story: list[tuple[Any, Any]], guard: Guard | None) -> Guard:
    def is_same(result: Any, arguments: list[Operand]) -> bool:
        return _story(arguments) == story and (guard is None or guard(result, arguments))

    return is_same


def _depends_on_elements(record: Record) -> bool:
    """Whether only a look at its operands can tell if an op made a bad value or passed one on."""
    op = ops.operation(record.log.node)
    is_stale = any(isinstance(operand, Stale) for operand in tensors_in(record.arguments))
    return op == "Select" or (is_stale and op not in ops.MOVES)

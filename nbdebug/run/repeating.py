"""The short way to record an execution that is just like an earlier one of its node.

Nearly every execution of a loop takes it, so it is written for speed, and takes no lock unless it
keeps something. It is `Recorder.record` with all that `steady` has ruled out left out.
"""

from __future__ import annotations

from math import inf, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.health import vdot
from nbdebug.run.live import NodeLog, Operand, Output, Pass, Stale, Steady, tensors_in
from nbdebug.run.model import Array
from nbdebug.run.steady import next_due, variant_key
from nbdebug.run.values import is_large_map

if TYPE_CHECKING:
    from nbdebug.run.recorder import Recorder

ndarray = np.ndarray


def repeat(
    recorder: Recorder,
    log: NodeLog,
    arguments: list[Operand],
    value: Any,
    where: Pass,
    ended: int,
    nanos: int,
    thread: int,
    target: Array | None = None,
) -> Output | None:
    """Record the execution if it is like an earlier one; otherwise do nothing and return None."""
    steady = log.steady
    if steady is None:
        return None
    kind: Any = type(value)
    is_array = kind is ndarray
    # No two nodes share a layout object, so the same objects also mean the same producers.
    if not (
        kind is steady.kind
        and steady.ends_suffice
        and len(arguments) == steady.arity
        and arguments[0].layout is steady.first_input
        and arguments[-1].layout is steady.last_input
        and (not is_array or value.shape == steady.shape)
    ) and not (steady := _variant(log, arguments, value)):
        return None
    if is_array and (
        value.dtype is not steady.dtype or (steady.strides and value.strides != steady.strides)
    ):
        return None
    arrays, key = recorder.arrays, id(value)
    entry = buffer = None
    if target is not None:
        pass  # a store's result is only the part that it wrote
    elif not is_array:
        if not _is_new_scalar(arrays, log, arguments, value):
            return None
    elif (entry := arrays.entries.get(key)) is not None and id(entry()) == key:
        if not steady.reuses or (value.base is not None and is_large_map(value)):
            return None
    elif steady.reuses or (value.base is not None) is not steady.is_view:
        return None
    else:
        entry = None
        if steady.is_view:
            buffer = arrays.clean_buffer(value.base)
            if buffer is None and not _needs_no_closer_look(recorder, steady, value):
                return None
    is_due = log.count >= steady.due
    if is_due and _needs_checks(log.count, steady, arguments):
        return None
    if steady.guard is not None and not steady.guard(value, arguments):
        return None

    norm = copy = None
    if steady.top_bytes is not None and not where.keeping:
        copy = value.tobytes()
        exponents = copy[steady.top_bytes]
        if 0x7F in exponents or 0xFF in exponents:
            return None
    else:
        if steady.is_simple:
            squares = vdot(value, value)
            if not squares < inf:
                return None
            norm = sqrt(squares)
        elif steady.check is not None:
            found, norm = steady.check(value)
            if found != steady.facts.health:
                return None
        if steady.copy is not None:
            copy = steady.copy(value)

    recorder.latest_id = execution_id = next(recorder.ids)
    index = log.count
    log.count = index + 1
    signature, step = steady.signature, where.step
    signature.count += 1
    signature.nanos += nanos
    step.log.loop.executions += 1
    if log.step is not step:
        log.step = step
        log.steps += 1
    output = steady.output_class()
    output.place(execution_id, log, index, 0, where, ended)
    output.layout, output.facts, output.key = steady.layout, steady.facts, key
    output.known_norm, output.copy = norm, copy
    if steady.check is not None and index >= log.next_trend:
        log.add_trend(output)
    allocated = steady.allocated
    if steady.is_fresh:
        arrays.add(value, output, allocated)
    elif entry is not None:
        entry.output = output
        if steady.in_place and entry.buffer is not None:
            arrays.note_write(value, output, whole=True)
    elif target is not None:
        arrays.note_write(target, output, whole=False)
    elif not is_array:
        arrays.note_scalar(value, output)
    elif buffer is not None and not allocated:
        arrays.add(value, output, 0).buffer = buffer
    else:
        # It may be a view of a new array one time, and of an old one the next.
        allocated = arrays.adopt(value, output, is_new=not steady.is_found)
        log.node.totals.allocated_bytes += allocated - steady.allocated
    brief: Any = output, nanos, allocated, thread, *arguments
    recorder.window.append(brief)
    if where.keeping or is_due:
        if Stale in map(type, arguments):
            log.note_producers(arguments)
        is_uncopied = copy is None and not steady.facts.missing
        with recorder.lock:
            recorder.retention.offer_brief(brief, value if is_uncopied else None)
        if is_due:
            steady.due = next_due(index, steady.until)
            steady.is_fleeting = allocated <= arrays.most_fleeting_bytes
            recorder.tidy()
    return output


def _variant(log: NodeLog, arguments: list[Operand], value: Any) -> Steady | None:
    """The steady state for these layouts, whoever the operands came from."""
    if (previous := log.steady) is None:
        return None
    if (
        (steady := previous.following) is not None
        and type(value) is steady.kind is ndarray
        and steady.ends_suffice
        and len(arguments) == steady.arity
        and arguments[0].layout is steady.first_input
        and arguments[-1].layout is steady.last_input
        and value.shape == steady.shape
    ):
        log.steady = steady
        return steady
    if (steady := log.variants.get(variant_key(value, arguments))) is None:
        return None
    log.steady = previous.following = steady
    log.note_producers(arguments)
    if arguments:
        steady.first_input, steady.last_input = arguments[0].layout, arguments[-1].layout
    return steady


def _is_new_scalar(arrays: LiveArrays, log: NodeLog, arguments: list[Operand], value: Any) -> bool:
    """False if a call only handed back an operand, or worked on Python numbers alone."""
    if issubclass(type(value), np.generic):
        return bool(log.output_dtypes) or arrays.scalar(value) is None
    fits = type(value) is not int or abs(value) < 2**63
    return fits and any(argument.is_numpy for argument in arguments)


def _needs_no_closer_look(recorder: Recorder, steady: Steady, view: Array) -> bool:
    """For a view of memory that is not known to be clean."""
    owner = recorder.arrays.owner_entry(view)
    buffer = None if owner is None else recorder.arrays.buffer(owner)
    if is_large_map(view) or (buffer and buffer.uninitialized and not buffer.write):
        return False
    is_checked = steady.facts.health is not None or not recorder.control.checks
    return is_checked or not (buffer is None or buffer.may_have_nan or buffer.may_have_inf)


def _needs_checks(index: int, steady: Steady, arguments: list[Operand]) -> bool:
    if index >= steady.until:
        return True
    # Views that have changed are looked for at the powers of two.
    return (
        not index & (index - 1)
        and steady.facts.health is not None
        and any(type(operand) is Stale for operand in tensors_in(arguments))
    )

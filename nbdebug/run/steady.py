"""The short way to record an execution that is just like its node's last.

Nearly every execution of a long loop takes it, so `repeat` is written for speed and takes no lock.
It is `Recorder.record` with all that cannot apply left out; `steady_state` decides what cannot.
"""

from __future__ import annotations

from math import inf, sqrt
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.run import health
from nbdebug.run.live import Facts, NodeLog, Operand, Output, Pass, Recheck, Record, Steady, Tally
from nbdebug.run.model import Array
from nbdebug.run.names import IDENTITY
from nbdebug.run.observing import Result
from nbdebug.run.values import Seen

if TYPE_CHECKING:
    from nbdebug.run.recorder import Recorder

HOUSEKEEPING = 4_095  # a mask: one execution in 4,096 takes the full way
ndarray = np.ndarray
_layout_of = attrgetter("layout")
_new_tuple = tuple.__new__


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
    is_numpy = kind is ndarray or (issubclass(kind, np.number) and kind.__module__ == "numpy")
    if not is_numpy or seen.missing or output.layout is not seen.layout or recorder.tracer:
        return None
    is_view = kind is ndarray and value.base is not None
    if is_view and (record.allocated or (value.size > 1 and not _is_dense(value))):
        return None
    ops = control.debug_ops(record.log, seen.layout.dtype)
    is_small = seen.layout.nbytes <= recorder.retention.small_bytes
    if ops and (control.selection.narrows or [op.name for op in ops] != [IDENTITY]):
        return None
    if ops and control.filter and not (control.health_field and is_small):
        return None
    squares = None
    if output.norm is not None:
        is_simple = value.dtype.char in "fd" and value.flags.c_contiguous
        squares = health.vdot if is_simple else _sum_of_squares
    index = record.execution_index
    return Steady(
        # Retention samples long steps at the powers of two.
        until=min(1 << index.bit_length(), index + recheck.after),
        guard=recheck.guard,
        inputs=[argument.layout for argument in record.arguments],
        kind=kind,
        shape=value.shape,
        strides=value.strides,
        dtype=value.dtype,
        is_view=is_view,
        reuses=reuses,
        in_place=result is Result.IN_PLACE,
        allocated=record.allocated,
        signature=tally.signature,
        layout=output.layout,
        facts=Facts(output.facts.health, output.facts.debug_ops, "" if ops else "unwatched"),
        squares=squares,
        copies=bool(ops) and is_small,
    )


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
    """Record the execution if it is like the last; otherwise do nothing and return None."""
    steady, index = log.steady, log.count
    kind: Any = type(value)
    if (
        steady is None
        or kind is not steady.kind
        or where.keeping
        or index >= steady.until
        or not ~recorder.latest_id & HOUSEKEEPING
        or value.shape != steady.shape
        or value.strides != steady.strides
        or value.dtype is not steady.dtype
        or [*map(_layout_of, arguments)] != steady.inputs
    ):
        return None
    arrays, key = recorder.arrays, id(value)
    entry = buffer = None
    if kind is ndarray and target is None:
        entry = arrays.entries.get(key)
        if entry is not None and entry() is value:
            if not steady.reuses:
                return None
        elif steady.reuses or (value.base is not None) is not steady.is_view:
            return None
        else:
            entry = None
            if steady.is_view:
                owner = arrays.entry(value.base)
                buffer = owner.buffer if owner else None
                if not buffer or buffer.may_have_nan or buffer.may_have_inf:
                    return None
                if buffer.uninitialized and not buffer.write:
                    return None
    if steady.guard is not None and not steady.guard(value, arguments):
        return None
    norm = None
    if steady.squares is not None:
        squares = steady.squares(value, value)
        if not squares < inf:
            return None
        norm = sqrt(squares)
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
    copy = (
        value.copy("K") if steady.copies and kind is ndarray else value if steady.copies else None
    )
    output = Output(
        execution_id, log, index, 0, where, ended, steady.layout, steady.facts, norm, key, copy
    )
    if index >= log.next_trend and norm is not None:
        log.add_trend(index, step.number, norm)
    if target is not None:
        arrays.note_write(target, output, whole=False)
    elif kind is not ndarray:
        arrays.add_scalar(value, output)
    elif entry is None:
        arrays.add(value, output, steady.allocated).buffer = buffer
    else:
        entry.output = output
        if steady.in_place and entry.buffer is not None:
            arrays.note_write(value, output, whole=True)
    allocated = steady.allocated
    recorder.window.append(
        _new_tuple(
            Record,
            (
                execution_id,
                log,
                index,
                where,
                arguments,
                (output,),
                ended,
                nanos,
                allocated,
                thread,
                None,
            ),
        )
    )
    return output


def _is_dense(view: Array) -> bool:
    """Whether a view repeats no element, as a broadcast one does."""
    return all(stride or size == 1 for stride, size in zip(view.strides, view.shape, strict=True))


def _sum_of_squares(value: Any, _: Any) -> float:
    return health.sum_of_squares(np.asarray(value))

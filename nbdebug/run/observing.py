"""Checking one output, and applying the debug ops that watch it."""

from __future__ import annotations

from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.run import health
from nbdebug.run.arrays import Buffer, LiveArrays
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.live import Facts, Output
from nbdebug.run.model import Array, Health
from nbdebug.run.names import IDENTITY
from nbdebug.run.summary import summarize
from nbdebug.run.values import Seen, look, snapshot, snapshot_bytes

if TYPE_CHECKING:
    from nbdebug.run.recorder import Recorder


_VALUE_ONLY = (IDENTITY,)
_name_of = type.__dict__["__name__"].__get__


class Result(Enum):
    """How an execution's outputs came about."""

    COMPUTED = auto()
    FOUND = auto()  # it was there already: a feed, a constant or a variable
    UNINITIALIZED = auto()
    IN_PLACE = auto()  # an existing array was overwritten
    STORED = auto()  # the part of a target that was overwritten


def observe(
    recorder: Recorder, output: Output, value: Any, result: Result, extra: tuple[DebugOp, ...] = ()
) -> Seen:
    """Fill in an output's layout, norm and facts, and its value if that is small."""
    log, small_bytes = output.log, recorder.retention.small_bytes
    seen = look(value, log.output_dtypes[output.slot] if log.output_dtypes else None)
    kind = type(value)
    is_usual = value.ndim if kind is np.ndarray else issubclass(kind, np.generic)
    if not (is_usual or log.output_dtypes):
        # A snapshot does not tell a masked array, a 0-d one or a Python number from the usual.
        log.node.attributes["value_type"] = _name_of(kind)
    viewed = _viewed_buffer(recorder.arrays, value) if result is Result.COMPUTED else None
    # Until something is written to it, np.empty holds nothing of the program's.
    if result is Result.UNINITIALIZED or (viewed and viewed.uninitialized and not viewed.write):
        seen = Seen(seen.layout, None, "uninitialized")
    output.layout, output.known_norm, output.copy = seen.layout, None, None
    is_clean_view = viewed and not (viewed.may_have_nan or viewed.may_have_inf)
    found = None
    # A large view of memory that was found clean is left unchecked.
    if recorder.control.checks and not (is_clean_view and seen.layout.nbytes > small_bytes):
        found = _check(output, seen)
    ops = recorder.control.debug_ops(log, seen.layout.dtype) + extra
    names: tuple[str, ...] = ()
    dumps = None
    if len(ops) == 1 and ops[0].name == IDENTITY:
        names = _VALUE_ONLY
    elif ops:
        names, dumps = _apply(ops, seen)
    missing = seen.missing or ("" if IDENTITY in names else "other_op" if ops else "unwatched")
    summary = None
    if not missing and seen.array is not None:
        summary = None if seen.mask is None else summarize(seen.elements)
        if snapshot_bytes(seen.array) <= small_bytes:
            output.copy = snapshot(seen.array)
    output.facts = Facts(found, names, missing, dumps, summary)
    return seen


def _apply(ops: tuple[DebugOp, ...], seen: Seen) -> tuple[tuple[str, ...], dict[str, Array] | None]:
    """The names of the debug ops that gave something, and what all but DebugIdentity gave."""
    by_name, dumps = {op.name: op for op in ops}, {}
    for op in by_name.values():
        if op.name != IDENTITY and (seen.array is not None or seen.missing == "uninitialized"):
            dump = op.apply(None if seen.array is None else seen.elements, seen.layout)
            if dump is not None:
                dumps[op.name] = dump
    return tuple(name for name in by_name if name == IDENTITY or name in dumps), dumps or None


def _viewed_buffer(arrays: LiveArrays, value: Any) -> Buffer | None:
    """The known memory that a value is a new view of."""
    if type(value) is not np.ndarray or value.base is None or arrays.entry(value):
        return None
    owner = arrays.owner_entry(value)
    return arrays.buffer(owner) if owner else None


def _check(output: Output, seen: Seen) -> Health | None:
    array, log = seen.array, output.log
    if array is None:
        return None
    if seen.mask is not None and array.dtype.kind in "fc":
        array = np.where(seen.mask, array.dtype.type(), array)
    found, output.known_norm = health.check(array)
    if found is not health.CLEAN and found.bad:
        output.layout = seen.layout._replace(has_nan=found.nan > 0, has_inf=found.inf > 0)
    if not output.slot and output.index >= log.next_trend:
        log.add_trend(output)
    return found

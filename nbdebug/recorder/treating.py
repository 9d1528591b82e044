"""Deciding what is done with a node's outputs, and applying the debug ops that watch them."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import Seen, adapter_for, name_of
from nbdebug.arrays.loans import loan_of
from nbdebug.arrays.numpy import is_usual
from nbdebug.checks import screens
from nbdebug.recorder import codes, rows
from nbdebug.recorder.control import Control
from nbdebug.recorder.rows import NodeLog, Row, Treatment
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.names import IDENTITY
from nbdebug.run.summary import summarize
from nbdebug.run.values import dtype_name, epsilon_of

_VALUE_ONLY = (IDENTITY,)
_TRAITS = {
    **dict.fromkeys((natures.ARRAY, natures.SCALAR, natures.TRUTH), codes.TENSOR),
    natures.FLOAT: codes.NUMBER,
}
# The screens work in doubles, which round the largest integers, so these leave a margin.
_LIMITS = {
    f"{sign}int{bits}": (limits.min * margin, limits.max * margin)
    for sign in ("", "u")
    for bits, margin in ((8, 1.0), (16, 1.0), (32, 1.0), (64, 0.999))
    for limits in [np.iinfo(f"{sign}int{bits}")]
}


def treatment_for(
    log: NodeLog,
    slot: int,
    value: Any,
    seen: Seen | None,
    nature: int,
    control: Control,
    own_ops: tuple[DebugOp, ...],
) -> Treatment:
    """`seen` is None for a value that the kernels handle. `own_ops` are a graph call's watches."""
    treatment = Treatment()
    treatment.log, treatment.slot, treatment.nature = log, slot, nature
    if seen is None:
        treatment.adapter, treatment.raw_dtype = None, np.asarray(value).dtype
        dtype, missing = dtype_name(treatment.raw_dtype), ""
    else:
        treatment.adapter, treatment.raw_dtype = adapter_for(type(value)), None
        dtype, missing = seen.layout.dtype, seen.missing
    treatment.container, treatment.unread = (
        (seen.layout.container, seen.unread) if seen else ("", "")
    )
    is_integral = dtype.lower() in _LIMITS or dtype == "bool"  # pandas' Int32 is an int32 too
    treatment.traits = _TRAITS.get(nature, 0) | (codes.INTEGRAL if is_integral else 0)
    treatment.traits |= codes.TABLE if treatment.container else 0
    treatment.traits |= codes.COMPLEX if dtype.startswith("complex") else 0
    treatment.epsilon = epsilon_of(dtype)
    treatment.least, treatment.most = _LIMITS.get(dtype.lower(), (0.0, 0.0))
    if log.output_dtypes:  # its strings are bytes objects, which a copy may hold
        dtype = log.output_dtypes[slot] or dtype  # a model file may not declare one
        missing = "" if missing == "objects" else missing
    elif loan_of(value) is not None:
        log.node.attributes["value_type"] = "Tensor"
    elif not is_usual(value):
        log.node.attributes["value_type"] = treatment.container or name_of(type(value))
    treatment.dtype = dtype
    treatment.debug_ops = debug_ops = control.debug_ops(log, dtype) + own_ops
    treatment.names = names = _names_of(debug_ops)
    unwatched = "" if IDENTITY in names else "other_op" if names else "unwatched"
    treatment.is_selected = bool(names) and control.selection.narrows
    is_remote = seen is not None and seen.remote is not None
    treatment.is_fetched = is_remote and (treatment.is_selected or control.filter is not None)
    treatment.missing = unwatched if treatment.is_fetched else missing or unwatched
    if log.is_bulky and not (treatment.missing or treatment.is_selected):
        treatment.missing = "large_model"
    treatment.keeps_value = not treatment.missing
    if treatment.is_selected and treatment.adapter is not None:
        treatment.adapter = treatment.adapter.for_watch()
    treatment.screens = 0
    has_more_to_do = names != _VALUE_ONLY or (seen is not None and seen.mask is not None)
    if names and (has_more_to_do or (control.filter and not control.health_field)):
        treatment.screens = screens.WATCHED
    elif names and control.filter:
        treatment.screens = screens.BAD_RESULT | screens.UNCOPIED
    return treatment


def _names_of(debug_ops: tuple[DebugOp, ...]) -> tuple[str, ...]:
    if len(debug_ops) == 1 and debug_ops[0].name == IDENTITY:
        return _VALUE_ONLY  # nearly every node's, so it is shared
    return tuple({op.name: None for op in debug_ops})


def apply_debug_ops(row: Row, seen: Seen) -> None:
    """Note what each debug op but DebugIdentity gives, and the summary of a masked array."""
    treatment, dumps = row.form.treatment, {}
    if seen.mask is not None and seen.array is not None and treatment.keeps_value:
        rows.note(row, "stored_summary", summarize(seen.elements))
    if treatment.names in ((), _VALUE_ONLY):
        return
    for name, op in {op.name: op for op in treatment.debug_ops}.items():
        if name != IDENTITY and (seen.is_readable or seen.missing == "uninitialized"):
            array = seen.elements if seen.is_readable and seen.table is None else None
            array = array if seen.table is None else op.numbers_of(seen.table)
            dump = op.apply(array, seen.layout._replace(dtype=treatment.dtype))
            if dump is not None:
                dumps[name] = dump
    rows.note(row, "debug_values", dumps)
    rows.note(row, "debug_ops", tuple(n for n in treatment.names if n == IDENTITY or n in dumps))

"""Looking into the program's objects and frames without running any of the program's code."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from itertools import islice
from types import CodeType, FrameType, MemberDescriptorType
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import class_member, describe, measured
from nbdebug.instrument.table import COMPREHENSIONS, Position, mark_of
from nbdebug.recorder.core import Core
from nbdebug.recorder.rows import Row, Stale

_READ_THEIR_LOCALS = frozenset({"locals", "vars", "exec", "eval"})
_WHOLE_BYTES = 1 << 18
_SAMPLE = 4_096


def position_at(code: CodeType, offset: int) -> Position:
    line, end_line, column, end_column = next(
        islice(code.co_positions(), max(offset, 0) // 2, None)
    )
    return line or code.co_firstlineno, column or 0, end_line or 0, end_column or 0


def is_readable(kind: type, name: str) -> bool:
    """Whether `object.__getattribute__` runs none of the program's code for this attribute."""
    member = class_member(kind, name)
    is_stored = (
        type(member) is MemberDescriptorType or class_member(type(member), "__get__") is None
    )
    return is_stored and not issubclass(kind, type)


def tapped_frames() -> Iterator[FrameType]:
    """Those of the running thread, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if mark_of(frame.f_code) or frame.f_code.co_name in COMPREHENSIONS:
            yield frame
        frame = frame.f_back


def variables_of(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 the frame keeps that dict, which would keep its arrays alive.
    is_copy = sys.version_info < (3, 13) and frame.f_code.co_flags & 1 and not sys.gettrace()
    if is_copy and _READ_THEIR_LOCALS.isdisjoint(frame.f_code.co_names):
        snapshot.clear()
    return variables


def call_numbers() -> dict[str, float]:
    """The numbers among the parameters of the innermost tapped function."""
    for frame in tapped_frames():
        mark = mark_of(frame.f_code)
        if mark is None or mark.function.kind == "genexpr":
            continue
        variables = variables_of(frame) if mark.function.parameters else {}
        given = ((name, variables.get(name)) for name in mark.function.parameters)
        return {name: number for name, value in given if (number := _number(value)) is not None}
    return {}


def _number(value: Any) -> float | None:
    if kernels.nature(value) == natures.SCALAR and value.dtype.kind in "iuf":
        value = value.item()
    is_number = type(value) is float or (type(value) is int and value.bit_length() < 64)
    return value if is_number and math.isfinite(value) else None


def fingerprint(core: Core, value: Any) -> tuple[int, bytes | None]:
    """The latest recorded write to an array, and its bytes (a spread of them, if it is large)."""
    operand = core.storage.operand(value)
    array = value if kernels.layout_key(value) else describe(value).array
    version = operand.write.id if isinstance(operand, Stale) else operand.id if operand else -1
    if array is None or array.dtype.hasobject or not array.flags.writeable:
        return version, None
    if array.nbytes > _WHOLE_BYTES:
        array = array.flat[:: array.size // _SAMPLE | 1]
    return version, array.tobytes()


def changed_unseen(
    core: Core, value: Any, before: tuple[int, bytes | None], affordable: int
) -> bool:
    """Whether a library has written to an array. Up to `affordable` bytes of it may be read."""
    version, content = fingerprint(core, value)
    if version != before[0] or content != before[1]:
        return version == before[0]
    row = core.storage.operand(value)
    if content is None or type(row) is not Row or row.health is None:
        return False
    return _WHOLE_BYTES < row.form.nbytes <= affordable and measured(value) != (
        row.health,
        row.norm,
    )

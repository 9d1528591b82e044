"""Whether two Runs hold the same evidence. Their parts otherwise compare by identity."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from nbdebug.run.lazy import LazyList
from nbdebug.run.model import Array, Tensor
from nbdebug.run.tables import Axis, Block, Table

_SIMPLE = (int, str, bool, bytes, type(None))
_fields: dict[type, tuple[str, ...]] = {}


def data_fields(kind: type) -> tuple[str, ...]:
    """The fields that are evidence. One with `compare=False` is neither compared nor saved."""
    if kind not in _fields:
        declared = fields(kind) if is_dataclass(kind) else ()
        names = [field.name for field in declared if field.compare and field.init]
        _fields[kind] = tuple(names or getattr(kind, "_fields", ()))
    return _fields[kind]


def same(first: Any, second: Any) -> bool:
    """Deep equality, in which a NaN equals a NaN."""
    pending = [(first, second)]
    seen: dict[tuple[int, int], Any] = {}  # it holds them, so that no id is used twice
    while pending:
        one, other = pending.pop()
        one, other = (list(part) if isinstance(part, LazyList) else part for part in (one, other))
        kind = type(one)
        if one is other:
            continue
        if kind is not type(other) and _base_of(one) is not _base_of(other):
            return False
        if kind in _SIMPLE:
            if one != other:
                return False
        elif (key := (id(one), id(other))) not in seen:
            seen[key] = one, other
            if (pairs := _parts(one, other)) is None:
                return False
            pending += pairs
    return True


def _base_of(part: Any) -> type:
    """An adapter's own kind of column or table is saved as the plain one."""
    return next((base for base in (Axis, Block, Table) if isinstance(part, base)), type(part))


def _parts(one: Any, other: Any) -> list[tuple[Any, Any]] | None:
    """The pairs that remain to be compared, or None if the two already differ."""
    if isinstance(one, tuple | list):
        return list(zip(one, other, strict=True)) if len(one) == len(other) else None
    if isinstance(one, dict):
        return [(one[key], other[key]) for key in one] if one.keys() == other.keys() else None
    if isinstance(one, np.ndarray | np.generic | float | complex):
        return [] if _same_array(np.asarray(one), np.asarray(other)) else None
    if not (names := data_fields(type(one))):
        return [] if one == other else None
    # A summary is worked out from the value when first asked for, so it may be in only one.
    is_lazy = isinstance(one, Tensor) and one.has_value
    if is_lazy and None in (one.stored_summary, other.stored_summary):
        names = tuple(name for name in names if name != "stored_summary")
    return [(getattr(one, name), getattr(other, name)) for name in names]


def _same_array(one: Array, other: Array) -> bool:
    if one.dtype != other.dtype or one.shape != other.shape:
        return False
    if one.dtype.names:
        return all(_same_array(one[name], other[name]) for name in one.dtype.names)
    if one.dtype.hasobject:
        return same(one.tolist(), other.tolist())
    # Equal long doubles may differ in their padding.
    return one.tobytes() == other.tobytes() or (
        one.dtype.char in "gG" and np.array_equal(one, other, equal_nan=True)
    )

"""NumPy's arrays and scalars, and the Python numbers that are computed from them."""

from __future__ import annotations

import mmap
from typing import Any, NamedTuple

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import Adapter, Seen, members_of
from nbdebug.arrays.parts import part_of
from nbdebug.run import health
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.values import dtype_name

ELISION_BYTES = 256 * 1024  # NumPy reuses a temporary this large, unless something else holds it
FLAT = np.flatiter  # the type of `a.flat`, whose `base` is `a`
_MOST_MAPPED_BYTES = 1 << 20  # reading more of a memory map would pull it in from the disk
_DTYPE_CLASSES = frozenset(map(id, (int, float, complex, bool, str, bytes, object)))
_FIELDS_UNREAD = "only the fields that the program takes out of one are read"

# Descriptors, so that a subclass's overrides never run.
_base_of = np.ndarray.__dict__["base"].__get__
_nbytes_of = np.ndarray.__dict__["nbytes"].__get__


class NumPy(Adapter):
    types = (
        "numpy.ndarray",
        "numpy.generic",
        *(f"builtins.{n}" for n in ("int", "float", "complex")),
    )

    def describe(self, value: Any) -> Seen:
        array = np.asarray(value)
        layout = Layout(array.shape, dtype_name(array.dtype), array.nbytes)
        if array.dtype.kind != "T" and array.dtype.hasobject:
            return Seen(layout, array, "objects")
        if array.nbytes > _MOST_MAPPED_BYTES and type(_base_of(self.owner(array))) is mmap.mmap:
            return Seen(layout, None, "mapped")
        mask = None if type(value) is np.ndarray else _mask_of(value, array)
        has_fields = array.dtype.names is not None and _has_floats(array.dtype)
        return Seen(layout, array, "", mask, None, _FIELDS_UNREAD if has_fields else "")

    def nature(self, kind: type) -> int:
        if issubclass(kind, np.ndarray):
            return natures.ARRAY
        if issubclass(kind, (np.number, np.datetime64)):
            return natures.SCALAR
        if kind is np.bool_:
            return natures.TRUTH
        return natures.PLAIN if kind is complex else natures.OTHER

    def owner(self, value: Any) -> Any:
        while issubclass(type(base := _base_of(value)), np.ndarray):
            value = base
        return value

    def allocated_bytes(self, owner: Any) -> int:
        return int(_nbytes_of(owner)) if _base_of(owner) is None else 0

    def probe(self, seen: Seen) -> tuple[Health, float | None]:
        array = seen.array
        assert array is not None
        if seen.mask is not None and array.dtype.kind in "fc":
            array = np.where(seen.mask, array.dtype.type(), array)
        return health.check(array)

    def part(self, target: Any, key: Any, is_filled: bool) -> Any:
        array = np.asarray(target)
        return None if array.dtype.hasobject else part_of(array, key, is_filled)


class Uninitialized(NamedTuple):
    """Stands for the value of a variable that has none yet."""

    shape: tuple[int, ...]
    dtype: Any


class Absent(Adapter):
    types = ("nbdebug.Uninitialized",)

    def describe(self, value: Uninitialized) -> Seen:
        layout = Layout(tuple(value.shape or ()), dtype_name(np.dtype(value.dtype)), 0)
        return Seen(layout, None, "uninitialized")

    def nature(self, kind: type) -> int:
        return natures.OTHER


def is_dtype(value: Any) -> bool:
    """Whether a value is a class that NumPy takes for a dtype."""
    is_numpys = type(value) is type and issubclass(value, np.generic)
    return id(value) in _DTYPE_CLASSES or (is_numpys and "__module__" not in members_of(value))


def is_usual(value: Any) -> bool:
    """Whether a snapshot tells the value's type: not for a subclass, a 0-d array or a number."""
    return bool(value.ndim) if type(value) is np.ndarray else issubclass(type(value), np.generic)


def _has_floats(dtype: Any) -> bool:
    fields = dtype.base.fields
    if fields is None:
        return dtype.base.kind in "fc"
    return any(_has_floats(field[0]) for field in fields.values())


def _mask_of(value: Any, array: Array) -> Array | None:
    try:
        mask = object.__getattribute__(value, "__dict__").get("_mask")
    except AttributeError:
        return None
    if type(mask) not in (np.ndarray, np.bool_) or mask.dtype != bool:
        return None
    return np.asarray(mask) if mask.shape == array.shape else None

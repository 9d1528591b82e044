"""Snapshots: the read-only arrays that a Run holds."""

from __future__ import annotations

import weakref
from functools import lru_cache
from typing import Any

import numpy as np

from nbdebug.run.health import without_repeats
from nbdebug.run.model import Array

_permanent: set[int] = set()  # the ids of live arrays from `permanent`


@lru_cache(maxsize=256)
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "SUT" else "structured" if dtype.names else dtype.name


def permanent(array: Array) -> Array:
    """A model's weight, in memory that nothing can write to. It is its own snapshot, at no cost."""
    if array.dtype.hasobject or not array.size:
        return array
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if type(owner.base) is not bytes:
        array = np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)
    _permanent.add(id(array))
    weakref.finalize(array, _permanent.discard, id(array))
    return array


def read_only(value: Any) -> Array:
    view = np.asarray(value).view()
    view.flags.writeable = False
    return view


def snapshot_bytes(array: Array) -> int:
    return 0 if id(array) in _permanent else without_repeats(array).nbytes


def snapshot(array: Array) -> Array:
    """A copy in the same memory order. A broadcast view stays one."""
    if id(array) in _permanent:
        return array
    distinct = without_repeats(array)
    copy = distinct.copy("K")
    return copy if distinct is array else np.broadcast_to(copy, array.shape)


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


_MANTISSA_BITS = {"bfloat16": 7, "float16": 10, "float32": 23, "float64": 52}
_MANTISSA_BITS |= {"complex64": 23, "complex128": 52}


def epsilon_of(dtype: str) -> float:
    """The gap between 1 and the next number of a floating-point dtype; 0 for any other dtype."""
    bits = _MANTISSA_BITS.get(dtype.lower().removesuffix("_ref"))
    return 2.0**-bits if bits else 0.0

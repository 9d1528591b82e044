"""Looking at one of the program's values without running any of the program's code."""

from __future__ import annotations

import mmap
import weakref
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from nbdebug.run.arrays import base_of
from nbdebug.run.health import without_repeats
from nbdebug.run.live import Uninitialized
from nbdebug.run.model import Array, Layout

_MOST_MAPPED_BYTES = 1 << 20  # reading more of a memory map would pull it in from the disk
_permanent: set[int] = set()  # the ids of live arrays from `permanent`
_ARRAY_LIKE = (np.ndarray, np.generic, int, float, complex, bytes)


class Seen(NamedTuple):
    layout: Layout
    array: Array | None  # an exact ndarray on the same memory; None if it must not be read
    missing: str = ""  # why no snapshot can be taken
    mask: Array | None = None

    @property
    def elements(self) -> Array:
        """The elements that count: a masked array's hidden ones may be anything."""
        assert self.array is not None
        return self.array if self.mask is None else self.array[~self.mask]


@lru_cache(maxsize=256)
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "SUT" else "structured" if dtype.names else dtype.name


def look(value: Any, graph_dtype: str | None = None) -> Seen:
    kind = type(value)
    if kind is Uninitialized:
        name = graph_dtype or dtype_name(np.dtype(value.dtype))
        return Seen(Layout(tuple(value.shape or ()), name, 0), None, "uninitialized")
    if not issubclass(kind, _ARRAY_LIKE):
        return Seen(Layout((), graph_dtype or "resource", 0), None, "handle")
    array = np.asarray(value)
    layout = Layout(array.shape, graph_dtype or dtype_name(array.dtype), array.nbytes)
    if array.dtype.kind != "T" and array.dtype.hasobject and graph_dtype is None:
        return Seen(layout, array, "objects")
    if is_large_map(array):
        return Seen(layout, None, "mapped")
    return Seen(layout, array, "", None if kind is np.ndarray else _mask_of(value, array))


def is_large_map(array: Any) -> bool:
    if array.nbytes <= _MOST_MAPPED_BYTES:
        return False
    while issubclass(type(array), np.ndarray):
        array = base_of(array)
    return type(array) is mmap.mmap


def _mask_of(value: Any, array: Array) -> Array | None:
    try:
        mask = object.__getattribute__(value, "__dict__").get("_mask")
    except AttributeError:
        return None
    if type(mask) not in (np.ndarray, np.bool_) or mask.dtype != bool:
        return None
    return np.asarray(mask) if mask.shape == array.shape else None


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

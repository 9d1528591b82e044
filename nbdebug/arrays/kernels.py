"""The leaf kernels: the NumPy adapter's commonest cases, a clock, and identities.

kernels.pyx has the same functions in C, and takes this module's place where it was compiled.
"""

from __future__ import annotations

import struct
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from math import inf, isfinite, sqrt
from types import FrameType
from typing import Any

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.loans import Loan
from nbdebug.run import health
from nbdebug.run.model import Health
from nbdebug.run.values import address_of

now = time.perf_counter_ns
thread_key = threading.get_ident
address = id

_ndarray, _getframe, _vdot, _CLEAN = np.ndarray, sys._getframe, health.vdot, health.CLEAN
_DTYPES = [np.dtype(letter) for letter in "?bBhHiIlLqQfdFD"]
# By id, since hashing a type could run its metaclass's code.
_NUMBERS = {id(dtype): dtype.num + 1 for dtype in _DTYPES}
_SCALARS = {id(kind): id(kind) for kind in (float, int, bool, *(dtype.type for dtype in _DTYPES))}
_NATURES = {
    **{id(dtype.type): natures.SCALAR for dtype in _DTYPES},
    **dict.fromkeys(map(id, (int, bool, type(None))), natures.PLAIN),
    **dict.fromkeys(map(id, (tuple, list)), natures.SEQUENCE),
    id(np.bool_): natures.TRUTH,
    id(_ndarray): natures.ARRAY,
    id(float): natures.FLOAT,
    id(str): natures.TEXT,
    id(slice): natures.SLICE,
    id(dict): natures.CONTAINER,
}
_MOST_BORROWED_BYTES = 8_192
_MOST_AXES = 32


class Measures:
    """The norm of a tensor's finite elements (-1 if it has none), and bounds on all of them."""

    __slots__ = ("high", "low", "norm")
    norm: float
    low: float
    high: float


class Table(dict[int, Any]):
    """Objects by address or by hash, in no order."""

    find, put, remove, count = dict.get, dict.__setitem__, dict.__delitem__, dict.__len__


class Deaths(list[Any]):
    """The watches whose arrays have died."""

    has_any = list.__len__


class Watch(weakref.ref[Any]):
    __slots__ = ("entry",)
    entry: Any
    get = weakref.ref.__call__

    def is_of(self, value: Any) -> bool:
        return self() is value and self.entry is not None

    def end(self) -> None:
        """The weak reference goes when the last that holds this lets go."""
        self.entry = None


def watch(array: Any, entry: Any, deaths: Deaths) -> Watch:
    # A callback in Python could swallow a KeyboardInterrupt; list.append cannot.
    made = Watch(array, deaths.append)
    made.entry = entry
    return made


def nature(value: Any) -> int:
    return _NATURES.get(id(type(value)), natures.UNSEEN)


def layout_key(value: Any) -> int:
    """A hash of the type, dtype and shape; 0 for a value that only its adapter may look at."""
    if type(value) is not _ndarray:
        return _SCALARS.get(id(type(value)), 0)
    number = _NUMBERS.get(id(value.dtype))
    if number is None or (value.base is not None and _is_unusual(value)):
        return 0
    return hash((number, value.shape)) or 1


def _is_unusual(view: Any) -> bool:
    """Whether it repeats elements, or lies in memory that may be a file's or a model's."""
    if 0 in view.strides and view.size and health.without_repeats(view) is not view:
        return True
    return bool(view.nbytes > _MOST_BORROWED_BYTES and owner_of(view) is None)


def dtype_key(value: Any) -> int:
    """As `layout_key`, but the same for all shapes that have an axis."""
    is_array = type(value) is _ndarray
    return hash((value.dtype.num, value.ndim > 0)) if is_array else id(type(value))


def owner_of(array: Any) -> Any:
    """The array that allocated or borrowed an exact ndarray's memory; None if no exact one did."""
    while type(array.base) is _ndarray:
        array = array.base
    return array if array.base is None or type(array.base) is Loan else None


def borrowed(loan: Loan, shape: Any, dtype: Any) -> Any:
    """An array in C order that begins where a loan does, and has it for a base."""
    return loan.array(shape, dtype)


def data_address(array: Any) -> int:
    """Of an array that has a layout key."""
    return address_of(array)


def measure(value: Any, into: Measures) -> Health:
    """Count the NaNs and infinities of a value that has a layout key, and measure the rest."""
    if type(value) is _ndarray:
        kind = value.dtype.kind
        if kind == "f" and value.size < 1_024:
            squares = float(_vdot(value, value))
            if 1e-30 < squares < inf:
                into.norm = into.high = norm = sqrt(squares)
                into.low = -norm
                return _CLEAN
        elif kind in "iub":
            into.norm = -1.0
            into.low, into.high = (0, 1) if kind == "b" else health.extent(value)
            return _CLEAN
    elif isinstance(value, (int, np.integer, np.bool_)):
        into.norm = -1.0
        into.low = into.high = float(value)
        return _CLEAN
    elif isinstance(value, (float, np.floating)) and isfinite(number := float(value)):
        into.norm = abs(number)
        into.low = into.high = number
        return _CLEAN
    found, finite_norm = health.check(np.asarray(value))
    into.norm = finite_norm or 0.0
    into.high = inf if found.bad else into.norm
    into.low = -into.high
    return found


def copy(array: Any) -> Any:
    """A copy in the same memory order. It may be the bytes alone, if that order is C's."""
    return array.copy("K")


def unusual_items(objects: Any) -> Any:
    """The positions in a vector of objects that hold neither a str nor an int."""
    kinds = np.fromiter(map(id, map(type, objects)), np.intp, len(objects))
    return np.flatnonzero((kinds != id(str)) & (kinds != id(int)))


def add_doubles(numbers: bytearray, first: float, second: float, third: float) -> None:
    numbers += struct.pack("3d", first, second, third)


def prefetch(ring: list[Any], at: int) -> None:
    """Begin to load a row that will soon leave the window."""


def plain_index(index: Any) -> Any:
    """For a slice of ints or a short tuple of those and ints, itself or an equal one; else None.

    The cycle collector tracks slices, so to keep each would set off its passes over the whole heap.
    """
    items = index if type(index) is tuple else (index,)
    if len(items) > _MOST_AXES:
        return None
    for item in items:
        if type(item) is not int:
            if type(item) is not slice:
                return None
            for bound in (item.start, item.stop, item.step):
                if bound is not None and type(bound) is not int:
                    return None
    return index


def hide(items: Sequence[Any]) -> None:
    """Spare the cycle collector a list or a tuple that can be in no cycle. Python cannot."""


def is_shared(value: Any) -> bool:
    """Whether anything refers to a value besides one holder and the caller's variable."""
    return sys.getrefcount(value) > _references_of_unshared


def call(function: Any, value: Any) -> Any:
    """Compiled for the stable ABI, an ordinary call would first make a tuple of its arguments."""
    return function(value)


def get(descriptor: Any, value: Any) -> Any:
    return descriptor.__get__(value)


def frame_key() -> int:
    """The address of the frame that called the calling tap."""
    return id(_getframe(2))


def frame() -> FrameType:
    return _getframe(2)


def mix(first: int, second: int) -> int:
    """A hash of two numbers, of 56 bits."""
    return hash((first, second)) & 0xFFFFFFFFFFFFFF


def _count_references(value: Any) -> int:
    return sys.getrefcount(value)


def _count_unshared() -> int:
    """How many references a call adds differs between versions of Python."""
    holder = [object()]
    variable = holder[0]
    return _count_references(variable)


_references_of_unshared = _count_unshared()

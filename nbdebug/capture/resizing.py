"""`ndarray.resize` refuses an array that anything else refers to, even weakly."""

from __future__ import annotations

from threading import get_ident
from typing import Any

from nbdebug.capture import taps
from nbdebug.capture.callees import receiver_of
from nbdebug.capture.taps import T


class ResizeTap(taps.Tap):
    """`a.resize(len(a) * 2)` becomes `tap.note(a.resize)(tap.release(len(a) * 2))`.

    The arguments may read the array, so it can only be forgotten after the last of them.
    """

    __slots__ = ("_keys",)

    def __init__(self) -> None:
        self._keys: dict[int, int] = {}  # the array's id, by thread

    def note(self, method_or_array: T) -> T:
        receiver = receiver_of(method_or_array)
        self._keys[get_ident()] = id(method_or_array if receiver is None else receiver)
        return method_or_array

    def release(self, last_argument: T) -> T:
        key = self._keys.pop(get_ident(), 0)
        if taps.capture is not None:
            try:
                arrays = taps.capture.recorder.arrays
                entry = arrays.entries.get(key)
                array: Any = entry and entry()
                if array is not None:
                    arrays.forget(array)
            except Exception as error:
                taps.absorb(error)
        return last_argument

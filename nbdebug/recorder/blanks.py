"""Which elements of an array from `np.empty` have been written. Its memory is left as it is."""

from __future__ import annotations

import weakref
from itertools import islice
from typing import Any

import numpy as np

from nbdebug.arrays import kernels
from nbdebug.arrays.adapter import adapter_for
from nbdebug.arrays.numpy import NumPy
from nbdebug.recorder.rows import NodeLog
from nbdebug.run.values import address_of

_MOST_ELEMENTS: int = 1 << 26  # the mask takes a byte for each
_SAMPLE: int = 512
_MOST_LEFT: int = 4_096
_MASKS_LEFT: int = 16
_LARGEST_MASK_LEFT: int = 1 << 20
_WITNESSES: int = 16
_LARGEST_COPIED: int = 4_096
# Those that outlived a recording, by the id of their arrays, which nothing may refer to.
_left: dict[int, Any] = {}


class Blank:
    """An element counts as written only if it was seen to be."""

    log: NodeLog | None  # of the call that made it, while a read of the rest would be reported
    start: int  # the address of its memory
    size: int  # -1 where no mask can follow it, as for a table or a structured array
    itemsize: int
    leftovers: Any  # a sample of what the memory held; None once it may have been written unseen
    written: Any  # a mask in the order of the memory; None until it is needed
    own_mask: Any  # and as the array that was made sees it
    stored: int  # elements, counting those written twice
    next_test: int
    is_given_leftovers: bool  # by the store that is being recorded

    def __init__(self, array: Any) -> None:
        self.log = self.leftovers = self.written = self.own_mask = None
        self.start, self.size, self.itemsize, self.is_given_leftovers = 0, -1, 0, False
        if kernels.layout_key(array) and array.size <= _MOST_ELEMENTS:
            self.start = kernels.data_address(array)
            self.size, self.itemsize = array.size, array.itemsize
        self.stored, self.next_test = 0, self.size

    def trust(self, array: Any) -> None:
        """Take the mask to be exact from now on."""
        if self.size > 0 and array.flags.forc:
            self.leftovers = _sample(array).tobytes()

    def doubt(self) -> None:
        self.log = self.leftovers = None

    def mask_of(self, view: Any, is_own: bool) -> Any:
        """Which of a view's elements are written. None if its elements are not the array's."""
        if is_own and self.own_mask is not None and self.own_mask.shape == view.shape:
            return self.own_mask
        if not kernels.layout_key(view) or view.itemsize != self.itemsize:
            return None
        if self.written is None:
            self.written = np.zeros(self.size, bool)
        offset = (kernels.data_address(view) - self.start) // self.itemsize if view.size else 0
        strides = [stride // self.itemsize for stride in view.strides]
        try:
            mask = np.ndarray(view.shape, bool, self.written, offset, strides)
        except (TypeError, ValueError):  # the array has gaps between its elements
            return None
        if is_own:
            self.own_mask = mask
        return mask

    def fill(self, view: Any, is_own: bool, key: Any, count: int) -> bool:
        """Note a store of `count` elements. True if there is no more to follow."""
        is_written: bool = not self.is_given_leftovers
        self.is_given_leftovers = False
        if is_own and is_written:
            if key is Ellipsis or (type(key) is slice and count == _size_of(view)):
                return True
        mask = self.mask_of(view, is_own)
        if mask is None:
            self.doubt()
            if not is_written:
                self.written = self.own_mask = None
            return False
        mask[key] = is_written
        self.stored += count
        if self.stored < self.next_test:
            return False
        self.next_test += self.size
        return is_all(self.written)

    def is_untouched(self, array: Any) -> bool:
        """Whether what seems unwritten still holds its leftovers. C code may write unseen."""
        if self.leftovers is None or array is None or array.nbytes != self.size * self.itemsize:
            return False
        bits = f"u{self.itemsize}" if self.itemsize <= 8 else f"V{self.itemsize}"
        now = np.frombuffer(_sample(array).tobytes(), bits)
        return is_all((now == np.frombuffer(self.leftovers, bits)) | _sample(self.written))


def is_all(mask: Any) -> bool:
    if mask is None:
        return False
    return 0 not in mask.tobytes() if mask.size <= _LARGEST_COPIED else bool(mask.all())


def leave(array: Any, blank: Blank) -> None:
    """Remember it for a later recording, with a few of its elements to know it again by."""
    witnesses: Any
    plain = _plain(array)
    if plain is None:
        witnesses = weakref.ref(array)
    else:
        if not plain.nbytes or plain.dtype.hasobject:
            return
        sample = _bytes_of_sample(plain)
        places = np.flatnonzero(sample.any(axis=1))
        is_masked: bool = blank.written is not None and blank.size == plain.size
        unwritten = places[~_sample(blank.written)[places]] if is_masked else places
        if len(sample) == plain.size and not len(unwritten):
            return  # zeros tell nothing
        places = (unwritten if len(unwritten) else places)[::-1][:_WITNESSES]
        witnesses = address_of(plain), plain.nbytes, plain.itemsize, places, sample[places]
    blank.log = blank.own_mask = None
    if blank.size > _LARGEST_MASK_LEFT:
        blank.written = blank.leftovers = None
    _left.pop(id(array), None)
    _left[id(array)] = blank, witnesses
    for older, _ in islice(reversed(_left.values()), _MASKS_LEFT, _MASKS_LEFT + 1):
        older.written = older.leftovers = None
    if len(_left) > _MOST_LEFT:
        del _left[next(iter(_left))]


def leave_for_resizing(array: Any) -> None:
    """It will have other memory, with the same contents."""
    _left[id(array)] = Blank(None), None


def is_any_left() -> bool:
    return len(_left) > 0


def left_for(array: Any) -> Blank | None:
    """That which an earlier recording left, unless another array has since taken its place."""
    found = _left.pop(kernels.address(array), None)
    if found is None:
        return None
    blank: Blank = found[0]
    if found[1] is None:
        return Blank(array)
    if type(found[1]) is not tuple:
        return blank if found[1]() is array else None
    plain, (address, nbytes, itemsize, places, held) = _plain(array), found[1]
    if plain is None or plain.dtype.hasobject:
        return None
    if (address, nbytes, itemsize) != (address_of(plain), plain.nbytes, plain.itemsize):
        return None
    is_same: bool = not len(places) or (_bytes_of_sample(plain)[places] == held).all(axis=1).any()
    return blank if is_same else None


def _plain(value: Any) -> Any:
    """None if it is not one of NumPy's arrays."""
    return np.asarray(value) if isinstance(adapter_for(type(value)), NumPy) else None


def _size_of(value: Any) -> int:
    plain = value if kernels.layout_key(value) else _plain(value)
    size: int = -1 if plain is None else plain.size
    return size


def _sample(array: Any) -> Any:
    return array.ravel("K")[:: array.size // _SAMPLE | 1]


def _bytes_of_sample(array: Any) -> Any:
    return np.frombuffer(_sample(array).tobytes(), np.uint8).reshape(-1, array.itemsize)

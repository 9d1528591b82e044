"""Which elements of an array from `np.empty` have been written. Its memory is left as it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels
from nbdebug.recorder.rows import NodeLog

MOST_ELEMENTS = 1 << 26  # the mask takes a byte for each
_SAMPLE: int = 512


class Blank:
    log: NodeLog  # of the call that made it
    start: int  # the address of its memory
    size: int
    itemsize: int
    leftovers: Any  # a sample of what the memory held
    written: Any  # a mask in the order of the memory; None until it is needed
    own_mask: Any  # and as the array that was made sees it
    stored: int  # elements, counting those written twice
    next_test: int

    def __init__(self, array: Any, log: NodeLog) -> None:
        self.log, self.start = log, kernels.data_address(array)
        self.size, self.itemsize = array.size, array.itemsize
        self.leftovers = self._sample(array).tobytes()
        self.written = self.own_mask = None
        self.stored, self.next_test = 0, self.size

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
        mask = np.ndarray(view.shape, bool, self.written, offset, strides)
        if is_own:
            self.own_mask = mask
        return mask

    def fill(self, view: Any, is_own: bool, key: Any, count: int) -> bool:
        """Note a store of `count` elements. True if there is no more to follow."""
        if count == self.size and key is Ellipsis:
            return True
        mask = self.mask_of(view, is_own)
        if mask is None:
            return True
        mask[key] = True
        self.stored += count
        if self.stored < self.next_test:
            return False
        self.next_test += self.size
        return bool(self.written.all())

    def is_untouched(self, array: Any) -> bool:
        """Whether what seems unwritten still holds its leftovers. C code may write unseen."""
        if array is None or array.nbytes != self.size * self.itemsize:
            return False
        now = np.frombuffer(self._sample(array).tobytes(), np.uint8).reshape(-1, self.itemsize)
        is_changed = (now != np.frombuffer(self.leftovers, np.uint8).reshape(now.shape)).any(axis=1)
        return not (is_changed & ~self._sample(self.written)).any()

    def _sample(self, array: Any) -> Any:
        return array.ravel("K")[:: array.size // _SAMPLE | 1]

"""What replaying a step needs beyond its executions: how its arrays lay in memory.

Snapshots are compact copies, but the bits of a sum depend on strides, and writes reach views.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import describe
from nbdebug.arrays.loans import loan_of
from nbdebug.recorder import filling
from nbdebug.recorder.blanks import Blank
from nbdebug.recorder.retention import MOST_ROWS, Retention
from nbdebug.recorder.rows import Pass, Row
from nbdebug.recorder.storage import Storage
from nbdebug.run.model import Array
from nbdebug.run.values import address_of


class Place(NamedTuple):
    row: Row
    memory: int
    extent: int
    offset: int
    strides: tuple[int, ...]


class Placements:
    def __init__(self, storage: Storage, retention: Retention) -> None:
        self.found: list[Place] = []  # of feeds, and views that no op made
        self.alive: list[Place] = []  # of all arrays at the checkpoint
        self.contents: dict[int, Array] = {}  # each memory's bytes at the checkpoint
        self.unwritten: dict[int, Array | None] = {}  # as a Checkpoint has them
        self.checkpoint_id = 0
        self._storage, self._retention = storage, retention
        self._numbers: dict[tuple[int, int], int] = {}

    def note_found(self, row: Row, value: Any) -> None:
        if len(self.found) < MOST_ROWS and (placed := self._place(row, value)):
            self.found.append(placed[0])

    def checkpoint(self, where: Pass, next_id: int) -> None:
        """Copy the live arrays' memory, smallest first, as a watched step begins."""
        retention = self._retention
        retention.used -= sum(content.nbytes for content in self.contents.values())
        self.alive, self.contents, self.unwritten, self.checkpoint_id = [], {}, {}, next_id
        found = [self._place(row, value) for value, row in self._storage.everything()]
        allowance = retention.budget // 3
        for place, owner in sorted(filter(None, found), key=lambda pair: pair[0].extent):
            if place.memory not in self.contents:
                if place.extent > allowance or not retention.reserve(place.extent, where.step):
                    break
                allowance -= place.extent
                self.contents[place.memory] = owner.flatten("K").view(np.uint8)
                if blank := filling.blank_under(self._storage, owner):
                    self.unwritten[place.memory] = _unwritten_bytes(blank, owner)
            self.alive.append(place)

    def close(self) -> None:
        self.found, self.alive, self.contents, self.unwritten = [], [], {}, {}

    def _place(self, row: Row, value: Any) -> tuple[Place, Array] | None:
        array, key = _array_of(value), (row.id, row.address)
        if array is None or array.dtype.kind not in "biufc":
            return None
        owner: Array | None = array
        if row.form.treatment.nature == natures.ARRAY:
            entry = self._storage.entry(self._storage.owner(value))
            owner = None if entry is None else _array_of(self._storage.array_of(entry))
            key = key if entry is None else (entry.born, entry.address)
        if owner is None or not _is_dense(owner):
            return None
        memory = self._numbers.setdefault(key, len(self._numbers))
        offset = 0 if array is owner else _address(array) - _address(owner)
        return Place(row, memory, owner.nbytes, offset, array.strides), owner


def _unwritten_bytes(blank: Blank, owner: Array) -> Array | None:
    if blank.mask_of(owner, False) is None or not blank.is_untouched(owner):
        return None
    return np.packbits((~blank.written).repeat(owner.itemsize))


def _array_of(value: Any) -> Array | None:
    if loan_of(value) is not None:  # no step of PyTorch's is replayed
        return None
    is_plain = kernels.nature(value) == natures.ARRAY and kernels.layout_key(value)
    seen = None if is_plain else describe(value)
    return value if seen is None else None if seen.table else seen.array


def _address(array: Array) -> int:
    return kernels.data_address(array) if kernels.layout_key(array) else address_of(array)


def _is_dense(array: Array) -> bool:
    """Whether an array's elements fill one block, in whatever order of its axes."""
    if array.flags.c_contiguous:
        return not array.dtype.hasobject
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return bool(array.transpose(order).flags.c_contiguous) and not array.dtype.hasobject

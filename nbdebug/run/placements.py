"""What replaying a step needs beyond its executions: how its arrays lay in memory.

Snapshots are compact copies, but the bits of a sum depend on strides, and writes reach views.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.live import Output, Pass
from nbdebug.run.model import Array
from nbdebug.run.retention import MOST_RECORDS, Retention
from nbdebug.run.values import look


class Place(NamedTuple):
    output: Output
    memory: int
    extent: int
    offset: int
    strides: tuple[int, ...]


class Placements:
    def __init__(self, arrays: LiveArrays, retention: Retention) -> None:
        self.found: list[Place] = []  # of feeds, and views that no op made
        self.alive: list[Place] = []  # of all arrays at the checkpoint
        self.contents: dict[int, Array] = {}  # each memory's bytes at the checkpoint
        self.checkpoint_id = 0
        self._arrays, self._retention = arrays, retention
        self._numbers: dict[tuple[int, int], int] = {}

    def note_found(self, output: Output, value: Any) -> None:
        if len(self.found) < MOST_RECORDS and (placed := self._place(output, value)):
            self.found.append(placed[0])

    def checkpoint(self, where: Pass, next_id: int) -> None:
        """Copy the live arrays' memory, smallest first, as a watched step begins."""
        retention = self._retention
        retention.used -= sum(content.nbytes for content in self.contents.values())
        self.alive, self.contents, self.checkpoint_id = [], {}, next_id
        found = [self._place(output, value) for value, output in self._arrays.everything()]
        allowance = retention.budget // 3
        for place, owner in sorted(filter(None, found), key=lambda pair: pair[0].extent):
            if place.memory not in self.contents:
                if place.extent > allowance or not retention.reserve(place.extent, where.step):
                    break
                allowance -= place.extent
                self.contents[place.memory] = owner.flatten("K").view(np.uint8)
            self.alive.append(place)

    def close(self) -> None:
        self.found, self.alive, self.contents = [], [], {}

    def _place(self, output: Output, value: Any) -> tuple[Place, Array] | None:
        array, key = look(value).array, (output.id, output.key)
        if array is None or array.dtype.kind not in "biufc":
            return None
        owner = array
        if issubclass(type(value), np.ndarray):
            entry = self._arrays.owner_entry(value)
            if entry is None or not _is_dense(owner := np.asarray(entry())):
                return None
            key = entry.born, entry.key
        memory = self._numbers.setdefault(key, len(self._numbers))
        offset = address_of(array) - address_of(owner)
        return Place(output, memory, owner.nbytes, offset, array.strides), owner


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _is_dense(array: Array) -> bool:
    """Whether an array's elements fill one block, in whatever order of its axes."""
    order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return bool(array.transpose(order).flags.c_contiguous) and not array.dtype.hasobject

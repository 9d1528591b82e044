"""Which output each of the program's live arrays is, and how much memory they hold.

Arrays are known by weak reference only: one more strong reference would stop NumPy reusing a
large temporary, and that changes the layout and the bits of results.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.run.live import Output, Stale
from nbdebug.run.model import Array

MOST_ARRAYS = 100_000  # past this the oldest are forgotten, and come back as feeds
_SCALAR_GENERATION = 2_048
_MOST_SURVIVORS = 64

# Descriptors, so that a subclass's overrides never run.
base_of = np.ndarray.__dict__["base"].__get__
_nbytes_of = np.ndarray.__dict__["nbytes"].__get__


@dataclass(slots=True, eq=False)
class Buffer:
    """Memory that several arrays share, or that was written in part."""

    may_have_nan: bool
    may_have_inf: bool
    uninitialized: bool = False
    write: Output | None = None


class Entry(weakref.ref[Any]):
    """One with no callback is fleeting: a tiny array in a long loop, whose bytes go uncounted."""

    __slots__ = ("born", "buffer", "key", "nbytes", "output")
    born: int
    buffer: Buffer | None
    key: int
    nbytes: int  # that it owns, if it was allocated during the recording
    output: Output


class LiveArrays:
    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}
        self.dead: list[Entry] = []
        # A Python callback could swallow a KeyboardInterrupt; list.append cannot.
        self._on_death = self.dead.append
        # Scalars take no weak reference, so the latest are held, in two generations.
        self._scalars: dict[int, tuple[Any, Output]] = {}
        self._older_scalars: dict[int, tuple[Any, Output]] = {}
        self.live_bytes = self.peak_bytes = 0
        self.peak_id = -1
        self._freed_since_peak: list[Entry] = []
        self.most_fleeting_bytes = 1_024
        self._next_count = _MOST_SURVIVORS

    def entry(self, array: Any) -> Entry | None:
        entry = self.entries.get(id(array))
        return entry if entry is not None and entry() is array else None

    def operand(self, array: Array) -> Output | Stale | None:
        """What an op that reads this array now has as its input."""
        entry = self.entries.get(id(array))
        if entry is None or entry() is not array or entry.output.key != entry.key:
            return None
        output, buffer = entry.output, entry.buffer
        if buffer is None or buffer.write is None or buffer.write.id <= output.id:
            return output
        layout = output.layout
        if layout.has_nan != buffer.may_have_nan or layout.has_inf != buffer.may_have_inf:
            layout = layout._replace(has_nan=buffer.may_have_nan, has_inf=buffer.may_have_inf)
        return Stale(output, buffer.write, layout)

    def scalar(self, value: Any) -> Output | None:
        found = self._scalars.get(id(value))
        if found is None and (found := self._older_scalars.get(id(value))):
            self.add_scalar(*found)
        return found[1] if found else None

    def current_value(self, output: Output) -> Any:
        """The program's own array or scalar for an output, if it is still alive."""
        entry = self.entries.get(output.key)
        if entry is not None and entry.born <= output.id:  # or the id is another array's by now
            return entry()
        found = self._scalars.get(output.key) or self._older_scalars.get(output.key)
        return found[0] if found and found[1] is output else None

    def note_scalar(self, value: Any, output: Output) -> None:
        kind = type(value)
        # Bools and small ints are shared objects, so their identity says nothing.
        if kind is float or (issubclass(kind, np.generic) and kind is not np.bool_):
            self.add_scalar(value, output)

    def add_scalar(self, value: Any, output: Output) -> None:
        if len(self._scalars) >= _SCALAR_GENERATION:
            self._older_scalars, self._scalars = self._scalars, {}
        self._scalars[id(value)] = value, output

    def add(self, array: Array, output: Output, nbytes: int) -> Entry:
        entry = Entry(array, self._on_death)
        entry.key = key = id(array)
        entry.output, entry.nbytes = output, nbytes
        entry.born, entry.buffer = output.id, None
        self.entries[key] = entry
        self.live_bytes += nbytes
        # Operands that died with this op are swept later, so they count towards its peak.
        if self.live_bytes > self.peak_bytes:
            self.peak_bytes, self.peak_id = self.live_bytes, max(output.id, self.peak_id)
            self._freed_since_peak = []
        return entry

    def adopt(self, array: Array, output: Output, is_new: bool) -> int:
        """Know an array as this output from now on. Returns the bytes that it newly took."""
        if (entry := self.entry(array)) is not None:
            entry.output = output
            return 0
        owner = _owner(array)
        if owner is array:
            owns = is_new and base_of(array) is None
            return self.add(array, output, _nbytes_of(array) if owns else 0).nbytes
        nbytes = 0
        if (owner_entry := self.entry(owner)) is None:
            # A view of an array that the op made, unless something else holds that array too.
            made = is_new and base_of(owner) is None and sys.getrefcount(owner) <= 3
            nbytes = _nbytes_of(owner) if made else 0
            owner_entry = self.add(owner, output, nbytes)
        self.add(array, output, 0).buffer = self.buffer(owner_entry)
        return nbytes

    def owner_entry(self, array: Array) -> Entry | None:
        return self.entry(_owner(array))

    def buffer(self, entry: Entry) -> Buffer:
        if entry.buffer is None:
            layout, missing = entry.output.layout, entry.output.facts.missing
            entry.buffer = Buffer(layout.has_nan, layout.has_inf, missing == "uninitialized")
        return entry.buffer

    def clean_buffer(self, owner: Any) -> Buffer | None:
        """The memory that an array owns, if it is known and all of it was found finite."""
        entry = self.entries.get(id(owner))
        if entry is None or entry() is not owner or base_of(owner) is not None:
            return None
        buffer = entry.buffer or self.buffer(entry)
        is_suspect = buffer.may_have_nan or buffer.may_have_inf or buffer.uninitialized
        return None if is_suspect else buffer

    def note_write(self, target: Array, write: Output, whole: bool) -> None:
        """Make a write to all or part of `target` an input of later readers of its memory."""
        entry = self.entry(target) or self.owner_entry(target)
        if entry is None or (whole and entry.buffer is None):
            return
        buffer = self.buffer(entry)
        buffer.write = write
        if whole and base_of(target) is None:
            buffer.may_have_nan = buffer.may_have_inf = buffer.uninitialized = False
        buffer.may_have_nan |= write.layout.has_nan
        buffer.may_have_inf |= write.layout.has_inf

    def forget(self, array: Array) -> None:
        """Drop the weak reference, which `resize` objects to."""
        if (entry := self.entry(array)) is not None:
            self.live_bytes -= entry.nbytes
            del self.entries[entry.key]

    def sweep(self) -> None:
        dead, entries = self.dead, self.entries
        while dead:
            try:
                entry = dead.pop()
            except IndexError:  # another thread took it
                return
            # Threads switch at calls, so there is none between this test and the deletion.
            if entry.key in entries and entries[entry.key] is entry:
                del entries[entry.key]
            if entry.nbytes:
                self.live_bytes -= entry.nbytes
                if entry.born <= self.peak_id:
                    self._freed_since_peak.append(entry)

    def count_survivors_if_many(self) -> None:
        if len(self.entries) > self._next_count:
            self._count_survivors()

    def _count_survivors(self) -> None:
        """Count the fleeting arrays that are alive after all, and forget the others."""
        survivors = 0
        entries: list[Any] = list(self.entries.values())
        for entry in [e for e in entries if e.__callback__ is None]:  # the dead have none either
            if id(self.entries.get(entry.key)) != id(entry):
                continue
            if (array := entry()) is None:
                if entry.key in self.entries and self.entries[entry.key] is entry:
                    del self.entries[entry.key]
                continue
            counted = self.add(array, entry.output, _nbytes_of(array))
            counted.born, counted.buffer = entry.born, entry.buffer
            survivors += 1
        if survivors > _MOST_SURVIVORS:  # the program collects them, so count each from now on
            self.most_fleeting_bytes = -1
        self._next_count = len(self.entries) * 9 // 8 + _MOST_SURVIVORS

    def forget_oldest(self) -> None:
        # Their deaths will go unseen, so their bytes stay counted.
        for key in list(self.entries)[: -MOST_ARRAYS // 2]:
            self.entries.pop(key, None)

    def alive(self) -> Iterator[tuple[Array, Output]]:
        """Live arrays that have not been written since they were recorded."""
        for entry in list(self.entries.values()):
            array = entry()
            if array is not None and self.operand(array) is entry.output:
                yield array, entry.output

    def everything(self) -> Iterator[tuple[Any, Output]]:
        """Every known array and scalar, whether or not it has been written since."""
        yield from [*self._older_scalars.values(), *self._scalars.values()]
        for entry in list(self.entries.values()):
            if (array := entry()) is not None and entry.output.key == entry.key:
                yield array, entry.output

    def alive_at_peak(self) -> list[tuple[Output, int]]:
        self.sweep()
        self._count_survivors()
        entries = [*self._freed_since_peak, *self.entries.values()]
        return [(e.output, e.nbytes) for e in entries if e.nbytes and e.born <= self.peak_id]

    def close(self) -> None:
        self.entries.clear()
        self.dead.clear()
        self._scalars, self._older_scalars, self._freed_since_peak = {}, {}, []


def _owner(array: Array) -> Array:
    while issubclass(type(base := base_of(array)), np.ndarray):
        array = base
    return array

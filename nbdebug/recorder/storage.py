"""Which row each of the program's live values is, and how much memory they hold.

Arrays are known by weak reference only: one more strong reference would stop NumPy reusing a
large temporary, and that changes the layout and the bits of results.
"""

from __future__ import annotations

from math import inf
from operator import attrgetter
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import adapter_for, stand_in_for
from nbdebug.arrays.kernels import Deaths, Table, Watch
from nbdebug.arrays.loans import loan_of
from nbdebug.recorder import blanks, codes, rows
from nbdebug.recorder.blanks import Blank
from nbdebug.recorder.rows import NodeLog, Operand, Row, Stale
from nbdebug.run.values import address_of

# Of each nature. Past this the oldest are forgotten, and come back as feeds.
_MOST_VALUES: int = 100_000
_CROWD: int = 4_096
_YOUNG: int = 64
_MOST_PARTS: int = 16
_FEWEST_SWEPT: int = 512


class Buffer:
    """Memory that several arrays share, or that was written in part."""

    traits: int  # which of NaN and Inf it may have, and whether it began uninitialised
    low: float
    high: float
    write: Row | None  # the latest
    blank: Blank | None  # while some of its elements may be unwritten


class Entry:
    watch: Watch | None  # None once it is out of the table
    address: int
    row: Row
    born: int
    nbytes: int  # that it owns, if it was allocated during the recording
    is_owner: bool
    buffer: Buffer | None
    stale: Stale | None  # as it was last read after a write


class Storage:
    entries: Table
    is_crowded: bool  # the program is collecting arrays
    dead: Deaths
    scalars: Table  # they take no weak reference, so each row holds its own
    young: list[Row | None]  # the latest of those
    scalar_count: int
    sweep_scalars_at: int
    live_bytes: int
    peak_bytes: int
    peak_id: int
    freed_since_peak: list[Entry]
    blanks: int  # how many buffers have one
    # Nodes that have read one, and whose results are wholly their own; with how they come about.
    computing: dict[NodeLog, int]
    lent_kinds: Any  # the ids of the types met whose values have stand-ins
    secured: list[Any]  # lent memory that is being looked at, until the next op is recorded

    def __init__(self) -> None:
        self.entries, self.dead, self.scalars = Table(), Deaths(), Table()
        self.freed_since_peak, self.secured, self.is_crowded = [], [], False
        self.young, self.scalar_count, self.sweep_scalars_at = [None] * _YOUNG, 0, _FEWEST_SWEPT
        self.live_bytes = self.peak_bytes = self.blanks = 0
        self.peak_id, self.lent_kinds, self.computing = -1, set(), {}

    def entry(self, array: Any) -> Entry | None:
        entry: Entry | None = self.entries.find(kernels.address(array))
        return (
            entry
            if entry is not None and entry.watch is not None and entry.watch.is_of(array)
            else None
        )

    def array_of(self, entry: Entry) -> Any:
        """The entry's array, if it is alive and safe to read."""
        array = None if entry.watch is None else entry.watch.get()
        loan = loan_of(array)
        if loan is not None:
            self.secured.append(loan.secure())
            return None if self.secured[-1] is None else array
        return array

    def operand(self, array: Any) -> Any:
        """What an op that reads this array now has as its input: a Row, a Stale or None."""
        entry: Entry | None = self.entries.find(kernels.address(array))
        if entry is None or entry.watch is None or not entry.watch.is_of(array):
            return None
        if entry.row.address != entry.address:
            return None
        row, buffer = entry.row, entry.buffer
        if buffer is None or buffer.write is None or buffer.write.id <= row.id:
            return row
        stale = entry.stale
        if stale is None or stale.write is not buffer.write or stale.row is not row:
            health = buffer.traits & codes.BAD
            entry.stale = stale = rows.stale(row, buffer.write, health, buffer.low, buffer.high)
            if buffer.blank is not None:
                mark(stale)
        return stale

    def scalar(self, value: Any) -> Row | None:
        row: Row | None = self.scalars.find(kernels.address(value))
        return row

    def current_value(self, row: Row) -> Any:
        """The program's own array or scalar for a row, if it is still alive."""
        if row.form.treatment.nature != natures.ARRAY:
            return row.copy
        entry: Entry | None = self.entries.find(row.address)
        # A younger entry is that of another array at the same address.
        return self.array_of(entry) if entry is not None and entry.born <= row.id else None

    def add_scalar(self, row: Row) -> None:
        if self.scalars.count() >= self.sweep_scalars_at:
            self._sweep_scalars()
        self.scalars.put(row.address, row)
        # Most die young, and are cheapest to find while they are still in the cache.
        at = self.scalar_count = (self.scalar_count + 1) & (_YOUNG - 1)
        older: Row | None = self.young[at]
        self.young[at] = row
        if older is not None and self.scalar(older.copy) is older:
            value = older.copy
            if not kernels.is_shared(value):
                self.scalars.remove(older.address)

    def _sweep_scalars(self) -> None:
        row: Row
        alive = []
        for row in list(self.scalars.values()):
            value = row.copy
            if kernels.is_shared(value):
                alive.append(row)
            else:
                self.scalars.remove(row.address)
        if len(alive) > _MOST_VALUES:
            for row in sorted(alive, key=attrgetter("id"))[: -_MOST_VALUES // 2]:
                self.scalars.remove(row.address)
        self.sweep_scalars_at = 2 * len(self.scalars) + _FEWEST_SWEPT

    def owner(self, array: Any) -> Any:
        owner = kernels.owner_of(array) if kernels.nature(array) == natures.ARRAY else None
        if owner is None:
            adapter: Any = adapter_for(type(array))
            return adapter.owner(array)
        return owner

    def viewed_buffer(self, array: Any) -> Buffer | None:
        """The known memory that an array is a new view of."""
        owner = self.owner(array)
        entry = None if owner is array else self.entry(owner)
        return None if entry is None or self.entry(array) is not None else self.buffer(entry)

    def adopt(self, array: Any, row: Row, is_new: bool) -> int:
        """Know an array as this row from now on. Returns the bytes that it newly took."""
        entry = self.entry(array)
        if entry is not None:
            entry.row = row
            return 0
        if row.is_owner:
            return self.add(array, row, row.form.nbytes if is_new else 0, True).nbytes
        owner = self.owner(array)
        if owner is array:
            return self.add(array, row, _allocated_bytes(array, row) if is_new else 0, True).nbytes
        nbytes: int = 0
        entry = self.entry(owner)
        if entry is None:
            # A view of an array that the op made, unless something else holds that array too.
            if is_new and not kernels.is_shared(owner):
                nbytes = _allocated_bytes(owner, row)
            entry = self.add(owner, row, nbytes, True)
            if _allocated_bytes(owner, row) != row.form.nbytes:  # the rest of it went unseen
                buffer = self.buffer(entry)
                buffer.low, buffer.high = -inf, inf
        buffer = self.add(array, row, 0, False).buffer = self.buffer(entry)
        buffer.traits |= row.form.traits & codes.BAD  # it may lie in a part that went unseen
        return nbytes

    def add(self, array: Any, row: Row, nbytes: int, is_owner: bool) -> Entry:
        entry: Entry = Entry.__new__(Entry)
        entry.stale = None
        entry.watch = kernels.watch(array, entry, self.dead)
        entry.address, entry.row, entry.born = kernels.address(array), row, row.id
        entry.nbytes, entry.is_owner, entry.buffer = nbytes, is_owner, None
        self.entries.put(entry.address, entry)
        self.is_crowded = self.entries.count() > _CROWD
        self.live_bytes += nbytes
        # Operands that died with this op are swept later, so they count towards its peak.
        if self.live_bytes > self.peak_bytes:
            self.peak_bytes, self.peak_id = self.live_bytes, max(row.id, self.peak_id)
            if self.freed_since_peak:
                self.freed_since_peak = []
        return entry

    def buffer(self, entry: Entry) -> Buffer:
        buffer = entry.buffer
        if buffer is None:
            entry.buffer = buffer = Buffer()
            buffer.traits = entry.row.form.traits & (codes.BAD | codes.UNINITIALIZED)
            buffer.low, buffer.high, buffer.write = entry.row.low, entry.row.high, None
            buffer.blank = None
        return buffer

    def note_write(self, target: Any, write: Row, is_whole: bool) -> None:
        """Make a write to all or part of `target` an input of later readers of its memory."""
        entry = self.entry(target)
        if entry is None:
            entry = self.entry(self.owner(target))
            is_whole = False
        if entry is None or (is_whole and entry.buffer is None):
            return
        buffer = self.buffer(entry)
        buffer.write = write
        if is_whole and entry.is_owner:
            buffer.traits, buffer.low, buffer.high = 0, inf, -inf
        buffer.traits |= write.form.traits & codes.BAD
        buffer.low, buffer.high = min(buffer.low, write.low), max(buffer.high, write.high)

    def blank_of(self, entry: Entry | None) -> Blank | None:
        return None if entry is None or entry.buffer is None else entry.buffer.blank

    def drop_blank(self, entry: Entry) -> None:
        if entry.buffer is not None and entry.buffer.blank is not None:
            entry.buffer.blank = None
            self.blanks -= 1

    def note_parts(self, table: Any, row: Row) -> None:
        """A table can be changed in many ways that no tap sees, but its parts then show it."""
        parts = _parts_of(table)
        rows.note(row, "parts", _version(parts))
        for entry in self._entries_under(parts):
            self.buffer(entry)  # so that even a write to all of it is noted

    def change_to(self, table: Any, row: Row) -> Any:
        """What has changed a table since its row: a NumPy write's row, True, or else None."""
        entry: Entry
        parts = _parts_of(table)
        for entry in self._entries_under(parts):
            write = None if entry.buffer is None else entry.buffer.write
            if write is not None and write.id > row.id:
                return write
        return None if row.notes.get("parts") == _version(parts) else True

    def _entries_under(self, parts: list[Any]) -> list[Any]:
        found = []
        for part in parts[:_MOST_PARTS]:
            if kernels.nature(part) == natures.ARRAY:
                entry = self.entry(self.owner(part))
                if entry is not None:
                    found.append(entry)
        return found

    def forget(self, array: Any) -> None:
        """Drop the weak reference, which `resize` objects to."""
        entry = self.entry(array)
        if entry is not None:
            is_blank: bool = entry.is_owner and self.blank_of(entry) is not None
            self.live_bytes -= entry.nbytes
            self._remove(entry)
            if is_blank:
                blanks.leave_for_resizing(array)

    def sweep(self) -> None:
        while self.dead.has_any():
            entry: Entry | None = self.dead.pop().entry
            if entry is None:  # it was forgotten in the meantime
                continue
            self._remove(entry)
            if entry.nbytes:
                self.live_bytes -= entry.nbytes
                if entry.born <= self.peak_id:
                    self.freed_since_peak.append(entry)
        if self.is_crowded and len(self.entries) > _MOST_VALUES:
            # Their deaths will go unseen, so their bytes stay counted.
            for entry in sorted(self.entries.values(), key=attrgetter("born"))[: _MOST_VALUES // 2]:
                self._remove(entry)

    def _remove(self, entry: Entry) -> None:
        if self.entries.find(entry.address) is entry:
            self.entries.remove(entry.address)
        if self.blanks and entry.is_owner:
            blank = self.blank_of(entry)
            array = None if blank is None else self.array_of(entry)
            if blank is not None and array is not None:
                blanks.leave(array, blank)
            self.drop_blank(entry)
        if entry.watch is not None:  # the two refer to each other
            entry.watch.end()
            entry.watch = None

    def among(self, namespace: Any) -> list[tuple[str, Any]]:
        """The variables that hold known values. A notebook's namespace grows with every cell."""
        found = []
        variables: dict[Any, Any] = dict.copy(namespace)
        for name, value in variables.items():
            if kernels.address(type(value)) in self.lent_kinds:
                value = stand_in_for(value)
            address: int = kernels.address(value)
            if self.entries.find(address) is not None or self.scalars.find(address) is not None:
                if type(name) is str:
                    found.append((name, value))
        return found

    def everything(self) -> list[tuple[Any, Row]]:
        """Every known array and scalar, whether or not it has been written since."""
        self._sweep_scalars()
        return [
            (row.copy, row) for row in sorted(self.scalars.values(), key=attrgetter("id"))
        ] + self.arrays()

    def arrays(self) -> list[tuple[Any, Row]]:
        entry: Entry
        found = []
        for entry in sorted(self.entries.values(), key=attrgetter("born")):
            array = self.array_of(entry)
            if array is not None and entry.row.address == entry.address:
                found.append((array, entry.row))
        return found

    def alive_at_peak(self) -> list[tuple[Row, int]]:
        entry: Entry
        self.sweep()
        found = []
        for entry in sorted(
            [*self.freed_since_peak, *self.entries.values()], key=attrgetter("born")
        ):
            if entry.nbytes and entry.born <= self.peak_id:
                found.append((entry.row, entry.nbytes))
        return found

    def close(self) -> None:
        self.sweep()
        for entry in list(self.entries.values()):
            self._remove(entry)
        self.scalars, self.young, self.freed_since_peak = Table(), [None] * _YOUNG, []
        self.secured, self.computing = [], {}


def mark(operand: Operand) -> None:
    """Note that a value may hold leftovers."""
    form = operand.form
    operand.form = form.varied(form.traits | codes.LEFTOVERS, form.writer)


def _parts_of(table: Any) -> list[Any]:
    adapter: Any = adapter_for(type(table))
    parts: list[Any] = adapter.parts(table)
    return parts


def _version(parts: list[Any]) -> int:
    """An array is known by its memory, since a library may make a new view of all of it."""
    version: int = 0
    for part in parts:
        is_array: bool = kernels.nature(part) == natures.ARRAY
        key: int = kernels.layout_key(part) if is_array else 0
        place: int = (
            kernels.data_address(part) if key else address_of(part) if is_array else id(part)
        )
        version = kernels.mix(version + key, place)
    return version


def _allocated_bytes(owner: Any, row: Row) -> int:
    if kernels.nature(owner) == natures.ARRAY and kernels.owner_of(owner) is owner:
        return row.form.nbytes if kernels.address(owner) == row.address else int(owner.nbytes)
    adapter: Any = adapter_for(type(owner))
    return int(adapter.allocated_bytes(owner))

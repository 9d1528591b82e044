"""What one cell leaves to the next: its live values, and the means to know them again.

Nothing may refer to a NumPy array between recordings, even weakly, since `resize` would then refuse
it. So a value is known again by its address and a fingerprint.
"""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import Seen, adapter_for, describe, measured
from nbdebug.arrays.census import census
from nbdebug.arrays.numpy import NumPy
from nbdebug.recorder import codes, rows
from nbdebug.recorder.retention import Retention
from nbdebug.recorder.rows import Row, Stale
from nbdebug.recorder.storage import Storage
from nbdebug.run.health import CLEAN, KINDS, check
from nbdebug.run.model import Array, Health, Rewritten, Tensor
from nbdebug.run.tables import Table
from nbdebug.run.values import address_of

_SAMPLE = 1_024
_MOST_COLUMNS = 12
MOST_PINNED = 50  # bad feeds
_MOST_HEALTHY, _MOST_BAD = 1_000, 5_000
_MOST_SEARCHED = 1 << 20  # elements

Spot = tuple[str, tuple[int, ...]]  # "nan" or "inf", and an element that is one


class Fingerprint(NamedTuple):
    layout: tuple[Any, ...]  # with the address of its memory
    digest: int  # of a spread of its elements
    health: Health
    norm: float  # -1 if it is not known

    def matches(self, other: Fingerprint) -> bool:
        is_comparable = self.norm >= 0 and other.norm >= 0
        return self[:3] == other[:3] and (not is_comparable or self.norm == other.norm)


class Left(NamedTuple):
    """A value that outlived the recording."""

    operand: Row | Stale
    fingerprint: Fingerprint
    spots: tuple[Spot, ...]
    written_owner: int  # the id of its base, if it is a view that was written through; or 0
    scalar: Any  # itself, if it is one: holding it keeps its address from being used again
    table: Callable[[], Any] | None  # a weak reference, if it is one: that does a table no harm


class Fed(NamedTuple):
    row: Row
    address: int
    fingerprint: Fingerprint
    known: Any  # what the history made of it


class Handover:
    def __init__(
        self,
        left_behind: Container[int],
        recognise: Callable[[Any, Fingerprint], Any],
        namespace: dict[str, Any],
    ) -> None:
        self.left_behind, self._recognise, self._namespace = left_behind, recognise, namespace
        self.fed: list[Fed] = []
        self.left: dict[int, Left] = {}
        self.variables: dict[int, str] = {}  # a name for each of those that a variable holds
        self.resolve: Callable[[Row | Stale], Tensor | Rewritten] | None = None
        self._bad_count = 0

    def note_fed(self, row: Row, value: Any, retention: Retention) -> None:
        """An op has read a value that is bad, or lies where an earlier cell left one."""
        is_bad = bool(row.form.traits & codes.BAD)
        has_room = self._bad_count < _MOST_BAD if is_bad else len(self.fed) < _MOST_HEALTHY
        self._bad_count += is_bad
        found = fingerprint(value, row) if has_room else None
        if found and (known := self._recognise(value, found)):
            self.fed.append(Fed(row, id(value), found, known))
            if is_bad and self._bad_count <= MOST_PINNED:
                retention.pin(row)

    def take_stock(self, storage: Storage, resolve: Callable[[Any], Any]) -> None:
        """Note the variables' values, all that are bad, and the latest of the other arrays."""
        self.resolve, self.left = resolve, {}
        self.variables = {id(v): name for name, v in reversed(storage.among(self._namespace))}
        room = {False: _MOST_HEALTHY, True: _MOST_BAD}
        for value, row in reversed(storage.everything()):
            is_array = row.form.treatment.nature == natures.ARRAY
            operand = storage.operand(value) if is_array else row
            is_bad = bool(operand.form.traits & codes.BAD)
            room[is_bad] -= is_array or is_bad
            is_wanted = id(value) in self.variables or (room[is_bad] >= 0 and (is_array or is_bad))
            if is_wanted and (found := fingerprint(value, operand)):
                kept = rows.table_of(row) if operand is row else None
                spots = bad_spots(value, found.health) if kept is None else _spots_of(kept)
                entry = storage.entry(value) if is_array else None
                is_written = entry and not entry.is_owner and entry.buffer and entry.buffer.write
                owner = id(storage.owner(value)) if is_written else 0
                scalar = None if is_array else value
                table = weakref.ref(value) if row.form.traits & codes.TABLE else None
                self.left[id(value)] = Left(operand, found, spots, owner, scalar, table)


def fingerprint(value: Any, operand: Row | Stale | None = None) -> Fingerprint | None:
    """None for a value that cannot be read. `operand` is what a recording knows it as."""
    is_plain = bool(kernels.layout_key(value))
    seen = None if is_plain else describe(value)
    if seen is not None and seen.table is not None:
        return _fingerprint_of_table(value, seen.table, operand)
    array = np.asarray(value) if seen is None else seen.array
    if seen is not None and seen.remote is not None:
        return _fingerprint_on_device(seen, operand)
    if array is None or array.dtype.hasobject:
        return None
    if operand is not None and operand.form.traits & codes.UNINITIALIZED:
        return None if type(operand) is Row else fingerprint(value)
    if type(operand) is Row and operand.health is not None:
        health, norm = operand.health, operand.norm
    elif operand is not None and not operand.form.traits & codes.BAD:
        health, norm = CLEAN, -1.0
    else:
        found, norm = measured(value)
        health = found or CLEAN
    address = 0
    if array.ndim:
        # What an adapter gives may be a copy.
        is_own = is_plain or isinstance(adapter_for(type(value)), NumPy)
        address = kernels.data_address(array) if is_plain else address_of(array) if is_own else 0
    return Fingerprint(
        (address, array.shape, array.strides, array.dtype), _digest(array), health, norm
    )


def _fingerprint_on_device(seen: Seen, operand: Row | Stale | None) -> Fingerprint | None:
    """By its layout and its kinds of bad value, which is all that a late check learns."""
    if operand is not None:
        traits = operand.form.traits
        has_nan, has_inf = traits & codes.HAS_NAN, traits & codes.HAS_INF
    else:
        array = seen.fetched().array
        found = CLEAN if array is None else check(array)[0]
        has_nan, has_inf = found.nan, found.inf
    health = Health(nan=1) if has_nan else Health(pos_inf=1) if has_inf else CLEAN
    return Fingerprint((0, seen.layout.shape, (), seen.layout.dtype), 0, health, -1.0)


def _fingerprint_of_table(value: Any, table: Table, operand: Row | Stale | None) -> Fingerprint:
    health, norm = (operand.health, operand.norm) if type(operand) is Row else measured(value)
    numbers = [block.values for block in table.blocks[:_MOST_COLUMNS] if block.kind != "O"]
    digest = hash((*map(_digest, numbers), *table.places)) if table.names.length < _SAMPLE else 0
    return Fingerprint((0, table.shape, (), table.container), digest, health or CLEAN, norm)


def _digest(array: Array) -> int:
    sample = array
    if array.size > _SAMPLE:
        flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
        sample = flat[:: array.size // _SAMPLE | 1]
    return zlib.crc32(sample.tobytes())


def bad_spots(value: Any, health: Health) -> tuple[Spot, ...]:
    """A few of its bad elements, far apart, in case they have different origins."""
    if health.bad and not kernels.layout_key(value) and (table := describe(value).table):
        census(table)
        return _spots_of(table)
    spots: list[Spot] = []
    for kind, first, count in (
        ("nan", health.first_nan, health.nan),
        ("inf", health.first_inf, health.inf),
    ):
        if count:
            spots += [(kind, index) for index in _spread(value, kind, first or (), count)]
    return tuple(spots)


def _spots_of(table: Table) -> tuple[Spot, ...]:
    """From both ends, since a join or a new column adds its gaps after those of the data."""
    places = np.flatnonzero(table.nan + table.inf).tolist()
    half = _MOST_COLUMNS // 2
    firsts, lasts = places[:half], places[half:][-half:]
    return (*spots_in_columns(table, firsts), *spots_in_columns(table, lasts))


def spots_in_columns(table: Table, places: Iterable[int]) -> list[Spot]:
    """The first gap and the first inf of each of a few columns."""
    spots: list[Spot] = []
    for place in places:
        for kind in KINDS if len(spots) < _MOST_COLUMNS else ():
            if (mask := table.column(place).mask(kind)) is not None and mask.any():
                spots.append((kind, table.first_of(place, mask)))
    return spots


def _spread(value: Any, kind: str, first: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    seen = describe(value)
    array: Array | None = seen.array
    if count == 1 or array is None or seen.mask is not None or array.size > _MOST_SEARCHED:
        return [first]
    places = np.flatnonzero(np.isnan(array) if kind == "nan" else np.isinf(array))
    chosen = np.unravel_index(places[[len(places) // 2, -1]] if len(places) else [], array.shape)
    return list(dict.fromkeys([first, *zip(*(axis.tolist() for axis in chosen), strict=True)]))

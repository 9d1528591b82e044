"""The live arrays as they are now, each with its health and the cell that left it.

Memory maps are not read, nor is more than 2 GB in all.
"""

from __future__ import annotations

import mmap
from typing import Any, NamedTuple

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import adapter_for, describe, nature_of
from nbdebug.history.history import History
from nbdebug.history.live import live_values
from nbdebug.recorder.handover import fingerprint
from nbdebug.run.interrupts import in_own_context
from nbdebug.run.model import Health, Layout

_MOST_READ = 2_000_000_000  # bytes, of all arrays together


class LiveArray(NamedTuple):
    """It does not refer to the array."""

    path: str
    address: int
    layout: Layout
    health: Health | None = None
    unread: str = ""  # why it has no health
    cell: int | None = None
    is_changed: bool = False  # since that cell left it


def live_arrays(history: History) -> list[LiveArray]:
    """Bad ones first, and then the largest. A scalar is listed only if it is bad."""
    values = [(describe(v).layout, path, v) for path, v in live_values(history.namespace)]
    found, room = [], _MOST_READ
    for layout, path, value in sorted(values, key=lambda each: each[0].nbytes):
        entry = LiveArray(path, id(value), layout)
        if _is_mapped(value):
            entry = entry._replace(unread="memory map")
        elif (room := room - layout.nbytes) < 0:
            entry = entry._replace(unread="too large")
        else:
            entry = _read(history, entry, value)
        if nature_of(type(value)) == natures.ARRAY or _is_bad(entry):
            found.append(entry)
    return sorted(found, key=lambda entry: (not _is_bad(entry), -entry.layout.nbytes))


def find_again(history: History, entry: LiveArray) -> Any:
    """The array itself; None if its path no longer leads to it."""
    same = (v for path, v in live_values(history.namespace) if (path, id(v)) == entry[:2])
    return next(same, None)


@in_own_context
def _read(history: History, entry: LiveArray, value: Any) -> LiveArray:
    with np.errstate(all="ignore"):
        now = fingerprint(value)
    if now is None:
        return entry._replace(unread="objects")
    entry, holding = entry._replace(health=now.health), history.holdings.get(id(value))
    if holding is None or holding.fingerprint.layout != now.layout:
        return entry
    return entry._replace(cell=holding.cell.number, is_changed=not holding.fingerprint.matches(now))


def _is_mapped(value: Any) -> bool:
    """However small: a list of views may add up to the whole file."""
    adapter = adapter_for(type(value))
    if adapter is None or not issubclass(type(value), np.ndarray):
        return False
    base = vars(np.ndarray)["base"].__get__(adapter.owner(value))
    return type(base.obj if type(base) is memoryview else base) is mmap.mmap


def _is_bad(entry: LiveArray) -> bool:
    return entry.health is not None and entry.health.bad > 0

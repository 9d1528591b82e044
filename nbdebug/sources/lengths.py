"""How many passes a loop will make, where asking runs none of the program's code."""

from __future__ import annotations

from operator import length_hint
from types import GeneratorType
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import module_of

_EMPTY: dict[None, None] = {}
_SIZED = ("", (), [0], {0}, _EMPTY, _EMPTY.items(), _EMPTY.values(), _EMPTY.keys())
_HINTED = (iter(range(0)), iter([0]), iter((0,)), reversed([0]))
_KNOWN: Any = frozenset(map(id, map(type, (*_SIZED, *_HINTED))))


class Counted:
    """One of the taps' own iterators."""

    length: int


def length_of(iterable: Any) -> int:
    """-1 if it is not known."""
    kind = type(iterable)
    if kind is range:
        return len(iterable) if -1e18 < iterable.stop - iterable.start < 1e18 else -1
    if kernels.address(kind) in _KNOWN or (
        kernels.nature(iterable) == natures.ARRAY and iterable.ndim
    ):
        return length_hint(iterable, -1)
    if issubclass(kind, Counted):
        return int(iterable.length)
    if kind is enumerate or kind is zip:
        parts = iterable.__reduce__()[1]
        return length_of(parts[0]) if parts else -1
    if iterable is None or kind is GeneratorType or module_of(kind).partition(".")[0] != "tqdm":
        return -1
    return length_of(object.__getattribute__(iterable, "__dict__").get("iterable"))

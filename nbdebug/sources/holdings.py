"""What a cell leaves alive, by the variable that holds it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import adapter_for, describe, stand_in_for
from nbdebug.run.lines import Holding

_LEAST_BYTES = 100_000
_MOST_HOLDINGS = 20
_MOST_ITEMS = (256, 16, 4)  # that stand for all of a container's, at each depth
# By id, since comparing classes could run a metaclass's code.
_CONTAINERS = set(map(id, (list, tuple, set, frozenset, dict)))
_FLAT = set(map(id, (str, bytes, bytearray, int, float)))


def holdings_of(variables: Iterable[tuple[str, Any]], older: Iterable[Any]) -> tuple[Holding, ...]:
    """Shared memory counts for the variable that shows most of it, and not if an older one does."""
    alone = [(_sizes(value, {}, 0), name, value) for name, value in variables]
    counted: dict[int, Any] = {id(each): each for each in map(stand_in_for, older)}
    found = [
        Holding(name, *_sizes(value, counted, 0))
        for (held, _), name, value in sorted(alone, key=lambda each: -each[0][1])
        if held >= _LEAST_BYTES
    ]
    large = (each for each in found if each.nbytes >= _LEAST_BYTES)
    return tuple(sorted(large, key=lambda each: -each.nbytes)[:_MOST_HOLDINGS])


def _owner_of(array: Any) -> Any:
    adapter = adapter_for(type(array))
    is_array = adapter is not None and adapter.nature(type(array)) == natures.ARRAY
    return adapter.owner(array) if adapter and is_array else None


def _sizes(value: Any, counted: dict[int, Any], depth: int) -> tuple[int, int]:
    """The bytes that it keeps alive, and those of them that it shows."""
    if id(type(value)) in _FLAT or id(type(value)) in _CONTAINERS:
        if id(value) in counted:
            return 0, 0
        counted[id(value)] = value
        own = sys.getsizeof(value)
        if id(type(value)) in _FLAT or depth == len(_MOST_ITEMS) or not value:
            return own, own
        items = list(islice(value.values() if type(value) is dict else value, _MOST_ITEMS[depth]))
        return _with_items(own, items, len(value), counted, depth + 1)
    array = stand_in_for(value)
    if (owner := _owner_of(array)) is None or id(owner) in counted:
        return 0, 0
    counted[id(owner)] = owner
    adapter: Any = adapter_for(type(owner))
    visible = describe(array).layout.nbytes
    held = visible if adapter.is_of_tables else adapter.allocated_bytes(owner)
    return held, min(visible, held)


def _with_items(
    own: int, items: list[Any], length: int, counted: dict[int, Any], depth: int
) -> tuple[int, int]:
    sizes = [_sizes(item, counted, depth) for item in items]
    held, visible = map(sum, zip(*sizes, strict=True))
    # The later half stands for the rest, since memory that they all share came with the first.
    later = sizes[len(sizes) // 2 :]
    more_held, more_visible = (
        sum(part) * (length - len(items)) // len(later) for part in zip(*later, strict=True)
    )
    return own + held + more_held, own + visible + more_visible

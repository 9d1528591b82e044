"""Finding out what an op wrote to."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.live import Stale
from nbdebug.run.model import Array
from nbdebug.run.values import look

_WHOLE_BYTES = 1 << 18
_SAMPLE = 4_096


def fingerprint(arrays: LiveArrays, value: Array) -> tuple[int, bytes | None]:
    """The latest recorded write to an array, and its bytes (a spread of them, if it is large)."""
    operand, array = arrays.operand(value), look(value).array
    version = operand.write.id if isinstance(operand, Stale) else operand.id if operand else -1
    if array is None or array.dtype.hasobject or not array.flags.writeable:
        return version, None
    if array.nbytes > _WHOLE_BYTES:
        array = array.flat[:: array.size // _SAMPLE | 1]
    return version, array.tobytes()


def changed_unseen(arrays: LiveArrays, value: Array, before: tuple[int, bytes | None]) -> bool:
    version, content = fingerprint(arrays, value)
    return version == before[0] and content != before[1]


def is_safe_index(index: Any, depth: int = 0) -> bool:
    """Whether indexing with this a second time runs none of the program's code."""
    kind = type(index)
    if kind is int or kind is str or kind is np.ndarray:
        return True
    if kind is tuple or kind is list:
        return depth < 3 and all(is_safe_index(item, depth + 1) for item in index)
    if kind is slice:
        return all(is_safe_index(end, 3) for end in (index.start, index.stop, index.step))
    return (
        index is None
        or index is ...
        or kind is bool
        or kind is range
        or issubclass(kind, np.generic)
    )


def filled_part(target: Array, mask: Any) -> Array | None:
    """`target[mask]` after one number was stored there, without the cost of gathering it."""
    if type(mask) is not np.ndarray or type(target) is not np.ndarray or mask.dtype != bool:
        return None
    if mask.shape != target.shape or target.dtype.kind not in "iufc" or not mask.flags.c_contiguous:
        return None
    if not (count := np.count_nonzero(mask)):
        return None
    return np.full(count, target.flat[mask.argmax()], target.dtype)


def part_of(target: Array, index: Any) -> Any:
    """`target[index]`, or None if that cannot be relied on to give the part that was written."""
    array = np.asarray(target)
    for item in index if type(index) is tuple else (index,):
        if type(item) is np.ndarray and np.may_share_memory(item, array):
            return None  # the store may have changed its own index
    if array.dtype.hasobject:
        return None
    try:
        part = array[index]
    except (IndexError, KeyError, ValueError):
        return None
    return part if type(part) is np.ndarray or issubclass(type(part), np.number) else np.array(part)

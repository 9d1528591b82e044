"""Reading back the part of a NumPy array that a store wrote. It is compiled where possible."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures

_GENERIC: Any = np.generic
_count_nonzero: Any = np.count_nonzero


def is_safe_index(index: Any, depth: int) -> bool:
    """Whether indexing with this a second time runs none of the program's code."""
    kind = type(index)
    if kind is int or kernels.nature(index) == natures.ARRAY:
        return True
    if kind is tuple or kind is list:
        for item in index:
            if depth >= 3 or not is_safe_index(item, depth + 1):
                return False
        return True
    if kind is slice:
        return is_safe_index((index.start, index.stop, index.step), 2)
    if kind is str or kind is bool or kind is range:
        return True
    return index is None or index is ... or issubclass(kind, _GENERIC)


def part_of(array: Any, key: Any, is_filled: bool) -> Any:
    """As `Adapter.part`, for an exact ndarray that holds no objects."""
    if not is_safe_index(key, 0):
        return None
    for item in key if type(key) is tuple else (key,):
        if kernels.nature(item) == natures.ARRAY and _may_overlap(item, array):
            return None  # the store may have changed its own index
    if is_filled and (filled := _filled_part(array, key)) is not None:
        return filled
    try:
        part = array[key]
    except (IndexError, KeyError, ValueError):
        return None
    if natures.ARRAY <= kernels.nature(part) <= natures.TRUTH:
        return part
    return part if issubclass(type(part), np.number) else np.array(part)


def _may_overlap(first: Any, second: Any) -> bool:
    if first.base is None and second.base is None:
        return first is second
    may_share: bool = np.may_share_memory(first, second)
    return may_share


def _filled_part(target: Any, mask: Any) -> Any:
    """`target[mask]` after one number was stored there, without the cost of gathering it."""
    if kernels.nature(mask) != natures.ARRAY or mask.dtype.kind != "b":
        return None
    if mask.shape != target.shape or target.dtype.kind not in "iufc" or not mask.flags.c_contiguous:
        return None
    part = np.empty(_count_nonzero(mask), target.dtype)
    if len(part):
        part.fill(target.flat[mask.argmax()])
    return part

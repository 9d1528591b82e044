"""How far apart two arrays are, in bounded memory."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from nbdebug.run.model import Array

_CHUNK = 1 << 16
_SMALLEST_MASK = 1e9
# What reordering a sum or changing a library may do to a tensor, relative to its largest value.
_TOLERANCES = {
    **dict.fromkeys(("float64", "complex128", "float128", "complex256"), 1e-9),
    **dict.fromkeys(("float32", "complex64"), 1e-4),
    "float16": 1e-2,
    "bfloat16": 5e-2,
}


class Gap(NamedTuple):
    """`error` is the largest difference over the first array's largest finite magnitude.

    It is infinite where a NaN or Inf is on one side only, or unequal elements are not numbers.
    """

    error: float = 0.0
    differing: int = 0  # elements
    worst_index: tuple[int, ...] | None = None
    worst_values: tuple[Any, Any] | None = None


def default_tolerance(*dtypes: str) -> float:
    """That of the coarsest dtype. Whole numbers and text must be equal."""
    return max(_TOLERANCES.get(dtype.removesuffix("_ref"), 0.0) for dtype in dtypes)


def measure(a: Array, b: Array) -> Gap:
    """The arrays have one shape. NaN counts as equal to NaN."""
    if a is b or not a.size:
        return Gap()
    with np.errstate(all="ignore"):
        if _is_numeric(a) and _is_numeric(b):
            error, differing, position = _numeric_gap(a, b)
        else:
            unequal = np.flatnonzero(_unequal_items(*map(_comparable, (a, b))))
            error, differing, position = math.inf, unequal.size, unequal[:1].sum()
    if not differing:
        return Gap()
    index = tuple(int(at) for at in np.unravel_index(position, a.shape))
    return Gap(error, differing, index, (a[index], b[index]))


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biufc" or array.dtype.isbuiltin == 2  # such as bfloat16


def _comparable(array: Array) -> Array:
    return array.astype(object) if array.dtype.kind in "VT" else array


def _unequal_items(a: Array, b: Array) -> Array:
    try:
        return _unequal(a, b)
    except ValueError:  # a ragged array, whose items are arrays
        pairs = (map(np.asarray, pair) for pair in zip(a.flat, b.flat, strict=True))
        return np.array([x.shape != y.shape or bool(measure(x, y).differing) for x, y in pairs])


def _unequal(a: Array, b: Array) -> Array:
    unequal: Array = np.asarray(a != b)
    return unequal & ((a == a) | (b == b)) if unequal.any() else unequal


def _numeric_gap(a: Array, b: Array) -> tuple[float, int, Any]:
    if a.dtype == b.dtype and a.size <= _CHUNK and a.tobytes() == b.tobytes():
        return 0.0, 0, 0
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    flags: Any = ["external_loop", "buffered"]
    largest, scale, differing, position, offset = -1.0, 0.0, 0, 0, 0
    pieces: Any = np.nditer([a, b], flags, order="C", buffersize=_CHUNK)
    for first, second in pieces:
        if first.dtype.isbuiltin == 2 or second.dtype.isbuiltin == 2:
            first, second = first.astype(wide), second.astype(wide)
        unequal = _unequal(first, second)
        sizes = np.abs(first if first.dtype.kind in "fc" else first.astype(wide))
        top = float(sizes.max())
        if not top < _SMALLEST_MASK:
            # A mask such as -1e9 that both sides share would make every real error look tiny.
            counted = np.isfinite(sizes) & (unequal | (sizes < np.float64(_SMALLEST_MASK)))
            top = float(sizes.max(where=counted, initial=0))
        scale = max(scale, top)
        if count := int(np.count_nonzero(unequal)):
            gaps = np.abs(np.subtract(first, second, dtype=wide))
            if not np.isfinite(gaps.max()) or not gaps.any():
                gaps = np.where(unequal, np.where(np.isnan(gaps), math.inf, gaps), -1.0)
            if gaps[at := int(gaps.argmax())] > largest:
                largest, position = float(gaps[at]), offset + at
            differing += count
        offset += first.size
    if not scale:  # beside nothing but zeros, any finite difference is the whole of the value
        return math.inf if largest == math.inf else 1.0, differing, position
    return largest / scale, differing, position

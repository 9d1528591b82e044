"""The NaN and Inf check. It never warns, raises or expands an array, whatever np.errstate says."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from nbdebug.run.model import Array, Health
from nbdebug.run.summary import CHUNK, chunks
from nbdebug.run.summary import without_repeats as without_repeats

CLEAN = Health()
_LEAST_ROW = 32  # elements; shorter rows are not worth a call of BLAS each
_MOST_ROWS = 1 << 20

# Skips the __array_function__ dispatch. Unlike dot, vdot ignores floating-point flags.
vdot: Any = getattr(np.vdot, "__wrapped__", np.vdot)


def top_bytes(dtype: np.dtype[Any]) -> slice:
    """Picks each float's sign and highest exponent bits from an array's bytes.

    They are 0x7F or 0xFF in every NaN and Inf, and otherwise only near the largest float.
    """
    return slice(dtype.itemsize - 1 if sys.byteorder == "little" else 0, None, dtype.itemsize)


def check(array: Array) -> tuple[Health, float | None]:
    """Count the bad elements, and give the norm of the others (None if they are not floats)."""
    if array.dtype.kind not in "fc":
        return CLEAN, None
    distinct = without_repeats(array)
    repeats = array.size // distinct.size if distinct.size else 1
    squares = sum_of_squares(distinct)
    if squares < math.inf:
        return CLEAN, math.sqrt(squares * repeats)
    # Squares also overflow for large finite values, so look closely.
    with np.errstate(all="ignore"):
        return _count(distinct, repeats)


def sum_of_squares(array: Array) -> float:
    if array.dtype.char in "fd":
        if array.size <= CHUNK:
            flat = array.ravel("K")
            return float(vdot(flat, flat))
        rows = array.transpose(sorted(range(array.ndim), key=lambda at: -abs(array.strides[at])))
        # Anything else would be copied whole on its way to BLAS.
        if array.dtype.isnative and array.flags.aligned:
            if rows.flags.c_contiguous:
                return float(vdot(rows, rows))
            if rows.shape[-1] >= max(_LEAST_ROW, rows.size // _MOST_ROWS):
                with np.errstate(all="ignore"):
                    return float(np.vecdot(rows, rows).sum())
    with np.errstate(all="ignore"):
        pieces = (p.astype(np.float32) if p.dtype.char == "e" else p for p in chunks(array))
        return sum(float(vdot(piece, piece).real) for piece in pieces)


def _count(array: Array, repeats: int) -> tuple[Health, float]:
    nan = pos_inf = neg_inf = offset = 0
    first_nan = first_inf = None
    norm = 0.0
    for piece in chunks(array):
        is_nan, good = np.isnan(piece), np.isfinite(piece)
        nans, finite = int(np.count_nonzero(is_nan)), int(np.count_nonzero(good))
        if nans and first_nan is None:
            first_nan = _index(offset + int(is_nan.argmax()), array.shape)
        if infs := piece.size - nans - finite:
            is_inf = ~(is_nan | good)
            if first_inf is None:
                first_inf = _index(offset + int(is_inf.argmax()), array.shape)
            negative = int(np.count_nonzero(is_inf & (piece.real == -math.inf)))
            pos_inf, neg_inf = pos_inf + infs - negative, neg_inf + negative
        if finite:
            rest = piece[good]
            squares = sum_of_squares(rest)
            norm = math.hypot(norm, squares**0.5 if 0 < squares < math.inf else _scaled_norm(rest))
        nan, offset = nan + nans, offset + piece.size
    health = Health(nan * repeats, pos_inf * repeats, neg_inf * repeats, first_nan, first_inf)
    return health, norm * math.sqrt(repeats)


def _scaled_norm(finite: Array) -> float:
    magnitudes = np.abs(finite).astype(np.float64, copy=False)
    largest = float(magnitudes.max())
    if not 0 < largest < math.inf:
        return largest
    magnitudes /= largest
    return largest * math.sqrt(vdot(magnitudes, magnitudes))


def _index(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(at) for at in np.unravel_index(position, shape))

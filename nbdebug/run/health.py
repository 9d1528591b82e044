"""The NaN and Inf check. It never warns, raises or expands an array, whatever np.errstate says."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbdebug.run.interrupts import in_own_context
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.summary import CHUNK, chunks
from nbdebug.run.summary import without_repeats as without_repeats

CLEAN = Health()
_LEAST_ROW = 32  # elements; shorter rows are not worth a call of BLAS each
_MOST_ROWS = 1 << 20
_LEAST_SQUARES = 1e-25  # below this, squares in float32 may have lost digits
KINDS = ("nan", "inf")

# Skips the __array_function__ dispatch. Unlike dot, vdot ignores floating-point flags.
vdot: Any = getattr(np.vdot, "__wrapped__", np.vdot)


def kinds_in(layout: Layout) -> list[str]:
    return [kind for kind, has in zip(KINDS, layout[3:5], strict=True) if has]


def count_of(found: Health | None, kind: str) -> int:
    return 0 if found is None else found.nan if kind == "nan" else found.inf


def infs_in(found: Health | None) -> list[int]:
    return [0, 0] if found is None else [found.pos_inf, found.neg_inf]


def first_index(mask: Array) -> list[int]:
    return list(unravel(int(mask.argmax()), mask.shape))


def extent(array: Array) -> tuple[Any, Any]:
    """The least and greatest elements, as Python numbers."""
    if not array.size:
        return 0, 0
    if array.size <= 1_024:  # these cost a third of what `min` and `max` do on small arrays
        return array.item(array.argmin()), array.item(array.argmax())
    array = without_repeats(array)
    return array.min().item(), array.max().item()


def check(array: Array) -> tuple[Health, float | None]:
    """Count the bad elements, and give the norm of the others (None if they are not floats)."""
    if array.dtype.kind not in "fc":
        return CLEAN, None
    distinct = without_repeats(array)
    repeats = array.size // distinct.size if distinct.size else 1
    squares = sum_of_squares(distinct)
    if _LEAST_SQUARES < squares < math.inf or (squares == 0 and not distinct.any()):
        return CLEAN, math.sqrt(squares * repeats)
    # Squares also overflow for large finite values, and underflow for small ones, so look closely.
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
                return _squares_by_rows(rows)
    return _squares_by_chunks(array)


@in_own_context
@np.errstate(all="ignore")
def _squares_by_rows(rows: Array) -> float:
    return float(np.vecdot(rows, rows).sum())


@in_own_context
@np.errstate(all="ignore")
def _squares_by_chunks(array: Array) -> float:
    pieces = (p.astype(np.float32) if p.dtype.char == "e" else p for p in chunks(array))
    return sum(float(vdot(piece, piece).real) for piece in pieces)


@in_own_context
@np.errstate(all="ignore")
def _count(array: Array, repeats: int) -> tuple[Health, float]:
    nan = pos_inf = neg_inf = offset = 0
    first_nan = first_inf = None
    norm = 0.0
    for piece in chunks(array):
        is_nan, good = np.isnan(piece), np.isfinite(piece)
        nans, finite = int(np.count_nonzero(is_nan)), int(np.count_nonzero(good))
        if nans and first_nan is None:
            first_nan = unravel(offset + int(is_nan.argmax()), array.shape)
        if infs := piece.size - nans - finite:
            is_inf = ~(is_nan | good)
            if first_inf is None:
                first_inf = unravel(offset + int(is_inf.argmax()), array.shape)
            negative = int(np.count_nonzero(is_inf & (piece.real == -math.inf)))
            pos_inf, neg_inf = pos_inf + infs - negative, neg_inf + negative
        if finite:
            rest = piece[good]
            squares = sum_of_squares(rest)
            is_exact = _LEAST_SQUARES < squares < math.inf
            norm = math.hypot(norm, squares**0.5 if is_exact else _scaled_norm(rest))
        nan, offset = nan + nans, offset + piece.size
    health = Health(nan * repeats, pos_inf * repeats, neg_inf * repeats, first_nan, first_inf)
    return health if health.bad else CLEAN, norm * math.sqrt(repeats)


def _scaled_norm(finite: Array) -> float:
    magnitudes = np.abs(finite).astype(np.float64, copy=False)
    largest = float(magnitudes.max())
    if not 0 < largest < math.inf:
        return largest
    magnitudes /= largest
    return largest * math.sqrt(vdot(magnitudes, magnitudes))


def unravel(position: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(at) for at in np.unravel_index(position, shape))

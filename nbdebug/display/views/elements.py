"""A heat map of one plane of an array. Each cell is a real element, with its exact value.

Where a cell stands for a block, it shows the block's first NaN or else its largest magnitude.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.slicing import Plane, as_slice, free_axes, slicing_text
from nbdebug.run.health import unravel
from nbdebug.run.model import Array
from nbdebug.run.summary import chunks

_NUMBER_GRID = (24, 36)  # rows and columns: with their text, a small message
_WORDY_GRID = (12, 16)
_WRAP = 32


@dataclass(frozen=True, slots=True)
class Elements:
    shape: tuple[int, ...]
    slicing: str
    fixed: list[tuple[int, int]]  # axis and position
    columns: int
    offsets: list[int]  # of each cell's element in the whole array, in C order
    texts: list[str]
    levels: list[int | str]  # -100 to 100, or "nan", "inf" or "plain"
    low: str
    high: str
    row_labels: tuple[str, str]  # first and last
    column_labels: tuple[str, str]
    transposed: bool
    block: int  # how many elements a cell stands for


def elements_of(array: Array, plane: Plane, grid: tuple[int, int] | None = None) -> Elements:
    free = free_axes(plane)
    rows, columns = grid or _grid_for(array)
    index = tuple(as_slice(part) if isinstance(part, range) else part for part in plane)
    sheet = array[(*index, ...)]
    transposed = _is_transposed(sheet.shape, rows)
    if sheet.ndim == 2:
        limits = (columns, rows) if transposed else (rows, columns)
        picked = _representatives(sheet, limits)
        picked = picked.T if transposed else picked
        width = picked.shape[1]
    else:
        picked = _representatives(sheet.reshape(1, -1), (1, rows * min(columns, _WRAP)))
        width = min(picked.size, columns, _WRAP)
    within = np.unravel_index(picked.ravel(), sheet.shape or (1,))
    values = sheet.reshape(sheet.shape or (1,))[within]
    positions = _positions(plane, within)
    levels, low, high = _levels(values)
    ends = [(str(part[0]), str(part[-1])) for part in free.values()][:: -1 if transposed else 1]
    if len(ends) == 1:
        ends = [ends[0], ("", "")] if picked.size > width else [("", ""), ends[0]]
    return Elements(
        shape=array.shape,
        slicing=slicing_text(plane, array.shape),
        fixed=[(axis, part) for axis, part in enumerate(plane) if isinstance(part, int)],
        columns=width,
        offsets=np.ravel_multi_index(positions, array.shape).ravel().tolist() if plane else [0],
        texts=[formatting.element(value) for value in values],
        levels=levels,
        low=low,
        high=high,
        row_labels=ends[0] if ends else ("", ""),
        column_labels=ends[1] if ends else ("", ""),
        transposed=transposed,
        block=math.ceil(sheet.size / picked.size),
    )


def _grid_for(array: Array) -> tuple[int, int]:
    return _NUMBER_GRID if array.dtype.kind in "biuf" else _WORDY_GRID


def _is_transposed(shape: Sequence[int], rows: int) -> bool:
    return len(shape) == 2 and shape[0] > max(rows, shape[1])


def _positions(plane: Plane, within: Sequence[Array]) -> tuple[Array, ...]:
    offsets = iter(within)
    return tuple(
        part.start + part.step * next(offsets) if isinstance(part, range) else np.array(part)
        for part in plane
    )


def _representatives(sheet: Array, limits: tuple[int, int]) -> Array:
    """For each cell, the offset in the sheet of its block's first NaN or largest magnitude."""
    height, width = sheet.shape
    tops = np.linspace(0, height, min(height, limits[0]) + 1).astype(int)
    lefts = np.linspace(0, width, min(width, limits[1]) + 1).astype(int)
    picked: Array = tops[:-1, None] * width + lefts[:-1]
    if picked.size == sheet.size or sheet.dtype.kind not in "biufc":
        return picked
    for row, column in np.ndindex(*picked.shape):
        block = sheet[tops[row] : tops[row + 1], lefts[column] : lefts[column + 1]]
        down, across = divmod(int(np.abs(block).argmax()), block.shape[1])
        picked[row, column] += down * width + across
    return picked


def as_real(values: Array) -> Array | None:
    """What to colour by: numbers as they are, complex ones by magnitude, times by their order."""
    kind = values.dtype.kind
    with np.errstate(all="ignore"):
        if kind == "c":
            return np.where(np.isnan(values), np.nan, np.abs(values)).astype(np.float64)
        if kind in "mM":
            return np.where(np.isnat(values), np.nan, values.astype(np.int64))
        return values.astype(np.float64) if kind in "biuf" else None


def _levels(values: Array) -> tuple[list[int | str], str, str]:
    real = as_real(values)
    if real is None:
        return ["plain"] * len(values), "", ""
    finite = real[np.isfinite(real)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    # A range on one side of zero uses the whole scale, or 1000 to 1001 would look flat.
    base = 0.0 if low == high else min(max(low, 0.0), high)
    reach = max(high - base, base - low) or 1.0
    levels: list[int | str] = [
        round((value - base) / reach * 100) if math.isfinite(value) else str(abs(value))
        for value in real.tolist()
    ]
    if not finite.size or values.dtype.kind in "mM":
        return levels, "", ""
    low_text, high_text = formatting.distinct_numbers([low, high])
    return levels, low_text, high_text


def plane_around(array: Array, plane: Plane, position: Sequence[int]) -> Plane:
    """The plane with the same free axes that shows this element and its neighbours one by one."""
    rows, columns = _grid_for(array)
    free = list(free_axes(plane))
    if len(free) < 2:
        limits = [rows * min(columns, _WRAP)]
    elif _is_transposed([array.shape[axis] for axis in free], rows):
        limits = [columns, rows]
    else:
        limits = [rows, columns]
    around: Plane = list(position)
    for axis, most in zip(free, limits, strict=False):
        start = position[axis] // most * most
        around[axis] = range(start, min(start + most, array.shape[axis]))
    return around


def next_bad(array: Array, after: Sequence[int] | None, nan: bool) -> tuple[int, ...] | None:
    """The next NaN, or the next infinity, in C order; after the last one comes the first."""
    if array.dtype.kind not in "fc":
        return None
    start = int(np.ravel_multi_index(tuple(after), array.shape)) if after else -1
    first, seen = None, 0
    for piece in chunks(array):
        found = np.flatnonzero(np.isnan(piece) if nan else np.isinf(piece)) + seen
        seen += piece.size
        if found.size and found[-1] > start:
            first = found[found > start][0]
            break
        if found.size and first is None:
            first = found[0]
    return None if first is None else unravel(int(first), array.shape)

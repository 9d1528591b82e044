"""Any table as rows and columns of text.

A row is an entry of a sparse matrix, and one place on all the dimensions of a labelled array.
Rows are counted among those that were kept.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.display import formatting
from nbdebug.run.labels import key_text
from nbdebug.run.model import Array
from nbdebug.run.tables import Block, Table, label_text, plain

LONGEST_CELL = 40
_NO_ROWS: Array = np.zeros(0, np.intp)


def text_of(item: Any, width: int = LONGEST_CELL) -> str:
    """A label or a cell. Text is quoted only where it would otherwise look like other text."""
    if type(item) is tuple:
        return formatting.shorten(", ".join(text_of(part, width) for part in item), width)
    if isinstance(item, float | np.floating):
        return "NaN" if item != item else formatting.number(float(item), 7)
    item = plain(item)
    is_unclear = type(item) is str and (item != item.strip() or not item or not item.isprintable())
    return formatting.shorten(repr(item) if is_unclear else label_text(item), width)


def place_text(table: Table, index: Sequence[int]) -> str:
    """An element by its labels: "row `north`, column `rate`". Empty if they are not known."""
    if table.is_sparse or len(index) != len(table.shape):
        return ""
    is_frame, parts = table.container in ("DataFrame", "Series"), []
    used = table.column(index[-1] if table.has_columns else 0).axes
    positions = list(index)
    if table.kept is not None:
        if index[0] not in table.kept:
            return ""
        positions[0] = int(np.searchsorted(table.kept, index[0]))
    for number, (axis, at) in enumerate(zip(table.axes, positions, strict=False)):
        if number in used:
            name = "row" if is_frame or not axis.name else axis.name
            parts.append(f"{name} {formatting.code(text_of(axis.label(at)))}")
    if table.has_columns:
        noun = "column" if is_frame else "variable"
        parts.append(f"{noun} {formatting.code(text_of(table.names.label(index[-1])))}")
    return ", ".join(parts)


class Grid:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.total = table.stored if table.is_sparse else math.prod(table.lengths)
        self.length = self.total if table.kept is None else len(table.kept)
        self._is_flat = table.is_sparse or len(table.lengths) == 1

    @property
    def label_names(self) -> list[str]:
        table = self.table
        if table.is_sparse:
            return ["row", "column"] if len(table.axes) == 2 else [""] * len(table.axes)
        if table.container in ("DataArray", "Dataset"):
            return [text_of(axis.name) for axis in table.axes]
        names = [text_of(name) for name in table.axes[0].level_names if name is not None]
        return [", ".join(names)]

    def labels(self, row: int) -> list[str]:
        table = self.table
        if table.coordinates is not None:
            return [str(at) for at in table.coordinates[:, row].tolist()]
        places = zip(table.axes, self._index(row), strict=True)
        return [text_of(axis.label(at)) for axis, at in places]

    def item(self, column: Block, row: int) -> Any:
        if column.dtype == "labels":  # an Index whose labels are not also held as values
            return self.table.axes[0].label(row)
        index = self._index(row)
        return column.item([index[axis] for axis in column.axes])

    def cell(self, column: Block, row: int) -> tuple[str, str]:
        """Its text, and "nan" for any gap, "inf" or nothing."""
        item = self.item(column, row)
        if item is None:
            return "NA", "nan"
        if isinstance(item, np.datetime64 | np.timedelta64) and np.isnat(item):
            return "NaT", "nan"
        is_float = isinstance(item, float | complex | np.inexact)
        kind = "" if not is_float or np.isfinite(item) else "nan" if np.isnan(item) else "inf"
        return text_of(item), kind

    def bad_rows(self, nan_in: Array, inf_in: Array) -> Array:
        """Those with a gap, or an inf, in the columns for which these are true."""
        found = [_NO_ROWS]
        for kind, wanted in (("nan", nan_in), ("inf", inf_in)):
            for block in self.table.blocks:
                chosen = wanted[block.places]
                if chosen.any() and (mask := block.mask(kind)) is not None:
                    found.append(self._rows_of(block, np.asarray(mask[chosen].any(axis=0))))
        return np.unique(np.concatenate(found))

    def rows_with(self, names: Sequence[str], keys: Sequence[str]) -> Array:
        """Those whose cells in some columns, or else whose labels, read as one of `keys`."""
        table = self.table
        if not keys or table.is_sparse or not self._is_flat:
            return _NO_ROWS
        if names and all(name in table.places for name in names):
            columns = [table.column(table.places[name]) for name in names]
        else:
            columns = list(table.axes[0].levels)
        items = zip(*(column.values[0] for column in columns), strict=True)
        texts = (key_text(key if len(key) > 1 else key[0]) for key in items)
        return np.array([row for row, text in enumerate(texts) if text in keys], np.intp)

    def _index(self, row: int) -> list[int]:
        if self._is_flat:
            return [row]
        index = []
        for length in reversed(self.table.lengths):
            row, at = divmod(row, length)
            index.append(at)
        return index[::-1]

    def _rows_of(self, block: Block, mask: Array) -> Array:
        """A variable that lacks a dimension is shown at that dimension's first label."""
        if self._is_flat or not block.axes:
            return np.flatnonzero(mask)
        lengths, rows = self.table.lengths, np.zeros(np.count_nonzero(mask), np.intp)
        for axis, positions in zip(block.axes, np.nonzero(mask), strict=True):
            rows += positions * math.prod(lengths[axis + 1 :])
        return rows

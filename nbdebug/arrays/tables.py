"""What the adapters of tables share: describing and copying a table or an excerpt.

A table of up to 100,000 rows and 2 million cells is kept whole. A larger one is kept as an
*excerpt*, unless it is watched: its first 50 rows, some bad rows and about 1,000 more, with exact
counts for each column. In a column of Python objects, numbers, text, dates and decimals are kept,
and any other object is replaced by the name of its type. A saved Run has dates and decimals as
text, and loses the order of categories. Of xarray's coordinates, only those that label a dimension
are kept.

A table is never held while it is written to, since pandas counts its references. A store of one
good cell into a table of over 2,000 cells has that cell as its output. After the first few rows of
`iterrows` or `apply(axis=1)`, a row is recorded only if a bad cell is read from it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.arrays.adapter import Adapter, Seen, bounds_of
from nbdebug.arrays.census import bad_places, bad_rows, census
from nbdebug.run.health import KINDS
from nbdebug.run.model import Array, Health, Layout
from nbdebug.run.tables import Block, Table

# A copy of more would cost about as much as the op that made it.
MOST_ROWS, MOST_CELLS = 100_000, 2_000_000
_FIRST_ROWS, _BAD_COLUMNS, _SAMPLED_ROWS = 50, 8, 1_000
_OVERHEAD = 8_200  # bytes of objects in a copy. It also keeps copies out of the window


class TableAdapter(Adapter):
    """For a library whose values have labels, columns of several dtypes, or no dense array."""

    is_of_tables = True
    keeps_all_rows = False

    def table(self, value: Any) -> Table:
        """A Table on the value's own memory, with no counts yet."""
        raise NotImplementedError

    def describe(self, value: Any) -> Seen:
        return seen_as(self.table(value))

    def copies_on_write(self) -> bool:
        """Whether a store into a part that was taken from a table never reaches that table."""
        return False

    def for_watch(self) -> Adapter:
        adapter = type(self)()
        adapter.keeps_all_rows = True
        return adapter

    def probe(self, seen: Seen) -> tuple[Health, float | None]:
        assert seen.table is not None
        return census(seen.table)

    def bounds(self, seen: Seen) -> tuple[float, float]:
        assert seen.table is not None
        ends = [end for block in seen.table.blocks for end in bounds_of(block.values)]
        ends += [0] * (seen.table.is_sparse or not ends)
        return min(ends), max(ends)

    def copy(self, seen: Seen) -> Table:
        table = seen.table
        assert table is not None
        if len(table.nan) != table.names.length:
            census(table)
        stride = self._stride(table)
        rows = _excerpt(table, stride) if stride > 1 else None
        axes = [axis.copy(None if table.is_sparse else rows) for axis in table.axes]
        where = table.coordinates
        return replace(
            table,
            axes=tuple(axes),
            names=table.names.copy() if table.has_columns else table.names,
            blocks=_joined([block.copy(rows) for block in table.blocks]),
            coordinates=None if where is None else where.copy() if rows is None else where[:, rows],
            kept=rows,
            stride=stride,
        )

    def copy_bytes(self, seen: Seen) -> int:
        table = seen.table
        if table is None:
            return 0
        labels = 8 * (sum(table.lengths) if table.coordinates is None else 2 * table.stored)
        share = 1 if (stride := self._stride(table)) == 1 else 2 / stride
        return _OVERHEAD + int((seen.layout.nbytes + labels) * share)

    def _stride(self, table: Table) -> int:
        """1 for a table that is copied whole. Labelled arrays are, as NumPy's are."""
        if self.keeps_all_rows or table.container in ("DataArray", "Dataset"):
            return 1
        rows = table.stored if table.is_sparse else table.lengths[0]
        width = max(table.names.length, 1)
        if rows <= _FIRST_ROWS or (rows <= MOST_ROWS and rows * width <= MOST_CELLS):
            return 1
        return max(2, rows // min(_SAMPLED_ROWS, 1 + MOST_CELLS // 8 // width))


def seen_as(table: Table, unread: str = "") -> Seen:
    dtypes = {block.dtype for block in table.blocks}
    dtype = dtypes.pop() if len(dtypes) == 1 else "mixed" if dtypes else "empty"
    nbytes = sum([block.nbytes for block in table.blocks])
    layout = Layout(table.shape, dtype, nbytes, container=table.container)
    return Seen(layout, table.array, table=table, unread=unread)


def _excerpt(table: Table, stride: int) -> Array:
    length = table.stored if table.is_sparse else table.lengths[0]
    rows = [np.arange(min(_FIRST_ROWS, length)), np.arange(0, length, stride)]
    for kind in KINDS:
        rows += [bad_rows(table, place, kind) for place in bad_places(table, kind)[:_BAD_COLUMNS]]
    ordered = np.sort(np.concatenate(rows))  # np.unique hashes them, which takes far longer
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _joined(blocks: list[Block]) -> tuple[Block, ...]:
    """One block for a frame of one plain dtype, however it lay in memory, so it is an array."""
    if len(blocks) == 1 and len(blocks[0].places) == 1:
        return tuple(blocks)
    if not blocks or any(b.dtype != blocks[0].dtype or b.axes != (0,) for b in blocks):
        return tuple(blocks)
    places = np.concatenate([block.places for block in blocks])
    is_one = len(blocks) == 1 and (np.diff(places) > 0).all()
    if is_one or not all(block.is_plain for block in blocks):
        return tuple(blocks)
    values = np.empty((len(places), *blocks[0].values.shape[1:]), blocks[0].values.dtype)
    for block in blocks:
        values[block.places] = block.values
    values.setflags(write=False)
    return (Block(blocks[0].dtype, np.arange(len(places)), values),)

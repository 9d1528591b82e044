"""The text of `pt` and `eval` for a table."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.analysis.inspection.slices import Range, within
from nbdebug.analysis.inspection.values import Printed
from nbdebug.display import formatting, tables
from nbdebug.display.views.tables.columns import column_of, numbers_of
from nbdebug.display.views.tables.grid import Grid, text_of
from nbdebug.run.tables import Table

_MOST_ROWS, _SOME_ROWS, _MOST_COLUMNS, _MOST_NAMES = 60, 10, 12, 6
_MOST_SUMMARISED = 60
_WIDTH = 100


def table_lines(printed: Printed, everything: bool, summary: bool) -> list[str]:
    table = printed.table
    assert table is not None
    grid, places = Grid(table), _places(table, None if everything else _MOST_COLUMNS)
    lines = _fact_lines(table)
    notes = [printed.note, _highlights(table, printed.ranges)]
    if table.kept is not None:
        notes.append(
            f"Only {grid.length:,} of its {grid.total:,} rows were kept. %watch keeps all."
        )
    lines += [f"  {note}" for note in notes if note]
    if summary and places:
        lines += ["", *_summary_lines(table, everything)]
    is_whole = everything or grid.length <= _MOST_ROWS
    if grid.length and places:
        first = range(grid.length if is_whole else _SOME_ROWS)
        lines += ["", *_row_lines(grid, first, places, printed.ranges)]
    bad = grid.bad_rows(table.nan > 0, table.inf > 0)
    if not is_whole and (later := bad[bad >= _SOME_ROWS][:_SOME_ROWS].tolist()):
        lines += ["", "The next rows with a gap or inf:"]
        lines += _row_lines(grid, later, places, printed.ranges)
    if not is_whole or len(places) < table.names.length:
        lines.append("(Abbreviated; -a prints every row and column.)")
    return lines


def label_lines(table: Table) -> list[str]:
    """What a labelled array's numbers do not show, before any slice."""
    lines = [f"  type: {table.container}"]
    for axis in table.axes:
        ends = [text_of(axis.label(at)) for at in sorted({0, axis.length - 1})[: axis.length]]
        labels = f", from {' to '.join(ends)}" if axis.has_labels and ends else ""
        lines.append(f"  dim {text_of(axis.name)}: {axis.length:,}{labels}")
    return lines


def _fact_lines(table: Table) -> list[str]:
    dtypes = list(dict.fromkeys(block.dtype for block in table.blocks))
    lines = [f"type: {table.container}", f"dtype: {_listed(dtypes)}", f"shape: {table.shape}"]
    if table.container in ("DataArray", "Dataset"):
        lines.append(f"dims: {_listed([text_of(axis.name) for axis in table.axes])}")
    if table.is_sparse:
        lines.append(f"stored: {table.stored:,}")
    for name, kind in (("NaN", "nan"), ("inf", "inf")):
        if counts := table.bad_columns(kind):
            parts = [f"{text_of(column)} ({count:,})" for column, count in counts.items()]
            where = f", in {_listed(parts)}" if table.has_columns else ""
            lines.append(f"{name}: {sum(counts.values()):,}{where}")
    return [f"  {line}".rstrip() for line in lines]


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_NAMES
    return ", ".join(texts[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _places(table: Table, most: int | None) -> list[int]:
    """In their own order. If some must go, the bad ones stay."""
    is_healthy = (table.nan == 0) & (table.inf == 0)
    return sorted(np.argsort(is_healthy, kind="stable")[:most].tolist())


def _highlights(table: Table, ranges: Sequence[Range]) -> str:
    if not ranges:
        return ""
    count = total = 0
    for block in table.blocks:
        if block.kind in "biuf":
            found = within(block.values, ranges)
            count += int((found if block.gaps is None else found & ~block.gaps).sum())
            total += found.size
    limits = ", ".join(f"[{low:g}, {high:g}]" for low, high in ranges)
    return f"highlighted with * in {limits}: {count} of {total} numbers"


def _row_lines(
    grid: Grid, rows: Sequence[int], places: list[int], ranges: Sequence[Range]
) -> list[str]:
    table = grid.table
    blocks = [table.column(place) for place in places]

    def cell(at: int, row: int) -> str:
        text, item = grid.cell(blocks[at], row)[0], grid.item(blocks[at], row)
        is_real = bool(ranges) and item is not None and blocks[at].kind in "biuf"
        return f"*{text}*" if is_real and within(item, ranges) else text

    heading = [*grid.label_names, *(_name(table, place) for place in places)]
    cells = [[*grid.labels(row), *(cell(at, row) for at in range(len(places)))] for row in rows]
    numbered = enumerate(blocks, len(grid.label_names))
    return formatting.text_table([heading, *cells], [at for at, b in numbered if b.kind in "iufc"])


def _name(table: Table, place: int) -> str:
    return text_of(table.names.label(place)) if table.has_columns else "value"


def _summary_lines(table: Table, everything: bool) -> list[str]:
    places = _places(table, None if everything else _MOST_SUMMARISED)
    rows, is_sample = [["Column", "Dtype", "NaN", "inf", "Min", "Max", "Mean", "Std", ""]], False
    for place in places:
        column = column_of(table, place)
        found = numbers_of(table, place) if column.is_number else None
        numbers: Any = found[7:11] if found else [None] * 4
        figures = [formatting.number(number, 6) for number in numbers]
        counts = [f"{count:,}" if count else "" for count in (table.nan[place], table.inf[place])]
        words = "" if found else tables.values_text(column)
        rows.append([column.name, column.dtype, *counts, *figures, words])
        is_sample |= column.is_sample
    more = table.names.length - len(places)
    notes = ["Counts are exact; some other figures come from a sample."] * is_sample
    notes += [f"And {formatting.plural(more, 'more column')}."] * bool(more)
    lines = [*formatting.text_table(rows, range(2, 8)), *textwrap.wrap(" ".join(notes), _WIDTH)]
    return ["Summary by column:", *(f"  {line}" for line in lines)]

"""A page of a table as rows of plain text, which the terminal and the static HTML both set."""

from __future__ import annotations

from collections.abc import Callable

from nbdebug.display import formatting
from nbdebug.display.views.tables.columns import Column
from nbdebug.display.views.tables.pattern import Pattern
from nbdebug.display.views.tables.sheet import Sheet

_SHADES = "·░▒▓█"
_GLYPHS = {"nan": "×", "inf": "∞"}


def column_rows(sheet: Sheet) -> list[list[str]]:
    """A heading, and a row for each column."""
    rows = [
        [c.name, c.dtype, c.bad, formatting.sparkline(c.bars), values_text(c)]
        for c in sheet.columns
    ]
    return [["Column", "Dtype", "Health", "Histogram", "Values"], *rows]


def values_text(column: Column) -> str:
    top = ", ".join(f"{text} ({count:,})" for text, count in column.top[:3] if count > 1)
    return formatting.shorten(f"{column.extent}: {top}" if top else column.extent, 56)


def line_rows(sheet: Sheet) -> list[list[str]]:
    heading = [*sheet.label_names, *(column.name for column in sheet.columns)]
    return [heading, *([*labels, *(text for text, _ in cells)] for labels, cells in sheet.lines)]


def figure_places(sheet: Sheet) -> list[int]:
    """Which cells of `line_rows` are set to the right."""
    start = len(sheet.label_names)
    return [at for at, column in enumerate(sheet.columns, start) if column.is_number]


def lines_caption(sheet: Sheet) -> str:
    """ "Bad rows, 8 of 20"."""
    whole = next(count for key, _, count, _ in sheet.choices if key == sheet.query.rows)
    whole = whole or f"{sheet.row_count:,}"
    shown = f"{len(sheet.lines):,}"
    return f"{sheet.heading}, {f'all {shown}' if shown == whole else f'{shown} of {whole}'}"


def sheet_notes(sheet: Sheet) -> list[str]:
    more = sheet.width - len(sheet.columns)
    return [f"And {formatting.plural(more, 'more column')}."] * bool(more) + sheet.notes


def pattern_lines(pattern: Pattern) -> list[str]:
    marks = [_GLYPHS[at] if isinstance(at, str) else _SHADES[-(-at // 25)] for at in pattern.levels]
    starts = range(0, len(marks), pattern.columns)
    return ["".join(marks[at : at + pattern.columns]) for at in starts]


def sheet_blocks(sheet: Sheet, wrapped: Callable[[str], list[str]]) -> list[list[str]]:
    """For a terminal: blocks of lines, to be set apart by empty ones."""
    blocks = [formatting.text_table(column_rows(sheet))] if sheet.columns else []
    blocks += [pattern_lines(sheet.pattern)] if sheet.pattern else []
    if sheet.lines and sheet.columns:
        rows = formatting.text_table(line_rows(sheet), figure_places(sheet))
        blocks.append([f"{lines_caption(sheet)}:", *rows])
    return [*blocks, [line for note in sheet_notes(sheet) for line in wrapped(note)]]

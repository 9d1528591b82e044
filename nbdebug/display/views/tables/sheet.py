"""A page of a table: some of its columns, and its first rows or its bad ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.tables.blame import Blame, column_name
from nbdebug.display.views.tables.columns import Column, column_of
from nbdebug.display.views.tables.grid import Grid
from nbdebug.display.views.tables.pattern import Pattern, pattern_of
from nbdebug.run.model import Array, Tensor

ROWS, COLUMNS = 8, 10
_FEW_COLUMNS = 6  # these are all in sight, so they keep their order


class Query(NamedTuple):
    """What the user has chosen of a table."""

    rows: str = ""  # "bad", "keys" or "first"; by default, those that a finding is about
    column: int | None = None  # the bad rows are only this one's
    search: str = ""  # in the names of the columns
    row_start: int = 0
    column_start: int = 0


class Line(NamedTuple):
    labels: list[str]
    cells: list[tuple[str, str]]  # text and tone


@dataclass(frozen=True, slots=True)
class Sheet:
    query: Query  # with its defaults worked out
    choices: list[tuple[str, str, str, str]]  # of rows: key, heading, count and tone
    label_names: list[str]
    columns: list[Column]
    column_count: int  # that match the search
    width: int  # of the whole table
    lines: list[Line]
    row_count: int  # that were chosen
    focus: int | None  # the place of the column whose histogram is shown
    pattern: Pattern | None
    notes: list[str]

    @property
    def heading(self) -> str:
        return next(heading for key, heading, _, _ in self.choices if key == self.query.rows)


def has_sheet(tensor: Tensor) -> bool:
    """A labelled array of plain numbers gets a heat map instead."""
    table = tensor.table
    return table is not None and (table.container != "DataArray" or tensor.value is None)


class Pages:
    """What all pages of one tensor's table share."""

    def __init__(self, tensor: Tensor, blame: Blame) -> None:
        assert tensor.table is not None
        self.table = table = tensor.table
        self.grid, self._mark = Grid(table), blame.mark(tensor)
        self.faulty = blame.faulty_columns(tensor)
        self._named = np.zeros(table.names.length, np.bool_)
        if wanted := set(self._mark.columns):
            self._named[:] = [column_name(table, at) in wanted for at in range(len(self._named))]
        self._has_nan, self._has_inf = table.nan > 0, table.inf > 0
        # Most to the point first: a finding's bad columns, other faults, and missing data.
        is_bad, is_wrong = self._has_nan | self._has_inf, self.faulty | self._has_inf
        self._ranks = np.select([self._named & is_bad, is_wrong, is_bad], [0, 1, 2], 3)

    @cached_property
    def _keyed(self) -> Array:
        return self.grid.rows_with(self._mark.columns, self._mark.keys)

    def focus(self, chosen: int | None) -> int | None:
        if chosen is not None:
            return chosen
        telling = np.flatnonzero(self._named | (len(self._ranks) == 1))
        telling = telling if telling.size else np.flatnonzero(self._ranks == 1)
        return int(telling[0]) if telling.size else None

    def page(self, query: Query, height: int = ROWS, width: int = COLUMNS) -> Sheet:
        table, grid = self.table, self.grid
        bad, choice = self._bad_rows(query.column)
        noun = "entries" if table.is_sparse else "rows"
        choices = [choice] * bool(bad.size) + [("first", f"First {noun}", "", "")]
        if self._keyed.size:
            choices.insert(0, ("keys", self._mark.heading, self._count(self._keyed), "warning"))
        if query.rows not in [key for key, *_ in choices]:
            is_asked = query.column is not None or self._ranks.min(initial=3) == 0
            usual = (key for key, _, _, tone in choices if tone != "gap" or is_asked)
            query = query._replace(rows=next(usual))
        rows = {"bad": bad, "keys": self._keyed}.get(query.rows, range(grid.length))
        places = self._places(query.search)
        query = query._replace(
            row_start=_page_start(query.row_start, len(rows), height),
            column_start=_page_start(query.column_start, len(places), width),
        )
        shown = places[query.column_start :][:width].tolist()
        columns = [column_of(table, place, bool(self.faulty[place])) for place in shown]
        return Sheet(
            query=query,
            choices=choices,
            label_names=grid.label_names,
            columns=columns,
            column_count=len(places),
            width=table.names.length,
            lines=[self._line(int(row), shown, query) for row in rows[query.row_start :][:height]],
            row_count=len(rows),
            focus=self.focus(query.column),
            pattern=pattern_of(table),
            notes=self._notes(columns),
        )

    def _line(self, row: int, places: list[int], query: Query) -> Line:
        cells = []
        for place in places:
            text, kind = self.grid.cell(self.table.column(place), row)
            is_key = query.rows == "keys" and self._named[place]
            tone = "gap" if kind == "nan" and not self.faulty[place] else kind
            cells.append((text, "warning" if is_key else tone))
        return Line(self.grid.labels(row), cells)

    def _bad_rows(self, column: int | None) -> tuple[Array, tuple[str, str, str, str]]:
        """Those of the chosen column, or else of the columns that are most to the point."""
        chosen = self._ranks == self._ranks.min(initial=3)
        if column is not None:
            chosen = np.arange(len(chosen)) == column
        is_faulty, has_inf = (chosen & self.faulty).any(), (chosen & self._has_inf).any()
        # Missing data must not bury the few rows with an inf.
        nan_in = chosen & (self.faulty if is_faulty or has_inf else self._has_nan)
        rows = self.grid.bad_rows(nan_in, chosen & self._has_inf)
        tone = "nan" if is_faulty else "inf" if has_inf else "gap"
        heading = "Bad entries" if self.table.is_sparse else "Bad rows"
        count = self._count(rows)
        if self.table.kept is not None and chosen.sum() == 1:
            count = f"{self.table.nan[nan_in].sum() + self.table.inf[chosen].sum():,}"
        return rows, ("bad", "Rows with gaps" if tone == "gap" else heading, count, tone)

    def _count(self, rows: Array) -> str:
        return f"{len(rows):,}{'' if self.table.kept is None else '+'}"

    def _places(self, search: str) -> Array:
        places = np.arange(len(self._ranks))
        if len(places) > _FEW_COLUMNS:
            places = np.argsort(np.where(self._named, 0, self._ranks), kind="stable")
        if wanted := search.strip().casefold():
            names = (column_name(self.table, place).casefold() for place in places.tolist())
            places = places[np.array([wanted in name for name in names], np.bool_)]
        return places

    def _notes(self, columns: list[Column]) -> list[str]:
        table, grid, notes = self.table, self.grid, []
        if table.kept is not None:
            noun = "entries" if table.is_sparse else "rows"
            notes.append(
                f"{grid.length:,} of {grid.total:,} {noun} were kept: the first, some bad ones and "
                f"1 in {table.stride:,}. Counts of gaps and inf are exact; other figures come from "
                "that sample. `%watch` or `--node_name_filter` keeps them all."
            )
        elif any(column.is_sample for column in columns):
            notes.append("The commonest values come from a sample of the rows.")
        if (np.diff(self._places("")) < 0).any():
            notes.append("Columns with a finding, an inf or a gap come first.")
        if not table.names.length:
            notes.append(f"It has no columns, and {formatting.plural(grid.total, 'row')}.")
        elif not grid.total:
            notes.append("It has no stored entries." if table.is_sparse else "It has no rows.")
        return notes


def _page_start(wanted: int, count: int, size: int) -> int:
    return max(min(wanted, count - 1), 0) // size * size

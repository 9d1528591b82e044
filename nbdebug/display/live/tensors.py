"""The tensor table, the histogram and the tensor viewer."""

from __future__ import annotations

from typing import Any

import traitlets

from nbdebug.display.live.base import view
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.views import table
from nbdebug.display.views.catalog import TONES, Positions
from nbdebug.display.views.detail import code_for, detail_of, heat_map_of
from nbdebug.display.views.distribution import Distribution
from nbdebug.display.views.elements import next_bad
from nbdebug.display.views.query import matching, names_tasks
from nbdebug.display.views.slicing import slicing_text
from nbdebug.display.views.tables.histograms import histogram_of
from nbdebug.display.views.tables.sheet import Pages, Query, Sheet, has_sheet
from nbdebug.display.views.tasks import when
from nbdebug.run.errors import InputError
from nbdebug.run.health import unravel
from nbdebug.run.listing import TensorList

_QUERY = ("filter", "only_bad", "sort_by", "reverse")


class TensorTable(RunWidget):
    """A table of a Run's tensors, of a list of them, or of a dict of arrays."""

    _kind = "table"

    filter = traitlets.Unicode(help="Such as `dense op:Exp max>1e3`.").tag(sync=True)
    only_bad = traitlets.Bool(False, help="List only tensors with NaN or inf.").tag(sync=True)
    sort_by = traitlets.Enum(table.SORT_KEYS, "order").tag(sync=True)
    reverse = traitlets.Bool(False).tag(sync=True)
    _folded: Any = traitlets.List().tag(sync=True)
    _first_line = traitlets.Int(None, allow_none=True).tag(sync=True)  # None: by the selection

    @property
    def tensors(self) -> TensorList:
        """The tensors that pass the filter, in the table's order."""
        return TensorList(self._catalog.tensors[at] for at in self._rows().tolist())

    @property
    def _listed_step(self) -> int | None:
        return None if names_tasks(self.filter) else self.step

    def _in_step(self) -> Positions:
        key = (self._loop, self._listed_step)
        return self._remember("in step", key, lambda: self._catalog.around_step(*key))

    def _rows(self) -> Positions:
        catalog, positions = self._catalog, self._in_step()
        if self.only_bad:
            positions = positions[catalog.bad[positions]]
        positions = matching(catalog, positions, self.filter)
        return table.ordered(catalog, positions, str(self.sort_by), self.reverse)

    def _listing(self) -> table.Listing:
        def make() -> table.Listing:
            return table.Listing(self._catalog, self._rows(), self.sort_by == "order", self._folded)

        key = [getattr(self, name) for name in (*_QUERY, "_loop", "step", "_folded")]
        return self._remember("listing", key, make)

    @traitlets.observe(*_QUERY)
    def _back_to_top(self, change: Any) -> None:
        is_plain = not self.filter and not self.only_bad and self.sort_by == "order"
        self._first_line = None if is_plain and not self.reverse else 0

    def _on_new_tensor(self) -> None:
        super()._on_new_tensor()
        self._first_line = None

    @view(*_QUERY, "_loop", "step", "selected", "_folded", "_first_line")
    def _table(self) -> dict[str, Any]:
        listing, catalog = self._listing(), self._catalog
        line = listing.line_of(catalog.position(self.tensor))
        start = self._first_line
        if start is None:
            start = (line or 0) - table.PAGE // 2
        start = max(min(start, len(listing.positions) - table.PAGE), 0)
        return {
            "query": repr([getattr(self, name) for name in _QUERY]),
            "start": start,
            "lines": listing.page(start),
            "length": len(listing.positions),
            "follow": (line or 0) if self._first_line is None else None,
            "count": listing.count,
            "total": len(catalog.tensors),
            "bad": int(catalog.bad[self._in_step()].sum()),
            "tone": TONES[catalog.badness[self._in_step()].max(initial=0)],
            "phases": catalog.phases,
            "selected": self.selected,
            "step": self._listed_step,
            "workers": table.worker_choices(catalog),
            "origins": [card.tensor for card in self._overview.verdict.cards],
        }

    def _do_move(self, distance: int) -> None:
        self._select(self._listing().neighbour(self._catalog.position(self.tensor), distance))


class Histogram(RunWidget):
    """The histogram of an array, or of the selected tensor of a Run."""

    _kind = "histogram"

    log_counts = traitlets.Bool(True).tag(sync=True)
    log_bins = traitlets.Bool(False).tag(sync=True)
    column = traitlets.CInt(None, allow_none=True, help="The position of a table's column.")

    @traitlets.validate("column")
    def _inside_the_table(self, proposal: Any) -> int | None:
        place: int | None = proposal.value
        table = self.tensor.table if self.tensor and place is not None else None
        width = table.names.length if table else 0
        if place is not None and not 0 <= place < width:
            raise InputError(f"There is no column {place}: the selected tensor has {width}.")
        return place

    def _on_new_tensor(self) -> None:
        super()._on_new_tensor()
        self.column = None

    @view("selected", "log_bins", "column")
    def _distribution(self) -> Distribution | None:
        tensor, blame = self.tensor, self._catalog.blame
        is_alone = self._kind == "histogram"
        return histogram_of(tensor, blame, self.log_bins, self.column, is_alone) if tensor else None


class TensorViewer(Histogram):
    """Statistics, histogram and heat map or rows of an array, a table or a Run's selection."""

    _kind = "detail"

    _code = traitlets.Unicode().tag(sync=True)
    _query: Any = traitlets.Any(Query())

    def _on_new_tensor(self) -> None:
        super()._on_new_tensor()
        self._query = Query()

    @view("selected", "_loop", "step")
    def _detail(self) -> dict[str, Any] | None:
        catalog, tensor = self._catalog, self.tensor
        if tensor is None:
            return None
        is_counted = tensor.loop is not None and catalog.loop_id(tensor.loop) == self._loop
        is_left_behind = is_counted and self.step not in (None, tensor.step)
        remark = f"Step {self.step} has no record of it, so this is step {tensor.step}."
        if tensor.task:
            remark = f"The chosen task has no record of it, so this is {when(tensor)}."
        return detail_of(catalog, tensor) | {"remark": remark if is_left_behind else ""}

    @view("selected", "slicing", "cursor")
    def _heat_map(self) -> dict[str, Any] | None:
        tensor, blame = self.tensor, self._catalog.blame
        return heat_map_of(tensor, self.slicing, self.cursor, blame) if tensor else None

    @view("selected", "column", "_query")
    def _sheet(self) -> Sheet | None:
        tensor = self.tensor
        if tensor is None or not has_sheet(tensor):
            return None
        pages = self._remember("pages", self.selected, lambda: Pages(tensor, self._catalog.blame))
        return pages.page(self._query._replace(column=self.column))

    def _do_query_sheet(self, changes: dict[str, Any]) -> None:
        """A new choice of rows or columns starts on its first page."""
        if "column" in changes:
            self.column, changes = changes["column"], {"rows": ""}
        starts = {"row_start": 0} if "rows" in changes else {}
        starts |= {"column_start": 0} if "search" in changes else {}
        self._query = self._query._replace(**starts | changes)

    def _shape(self) -> tuple[int, ...]:
        return self._selection.value(self._catalog).shape

    def _do_write_code(self, _: None) -> None:
        """Done on request, because later cells change which names reach the Run."""
        self._code = ""
        if self.tensor:
            self._code = code_for(self.run, self.tensor) + (self.slicing and f"[{self._indices()}]")

    def _indices(self) -> str:
        return slicing_text(self._selection.plane(self._catalog), self._shape()) or "()"

    def _do_set_slicing(self, text: str) -> None:
        self.slicing = text

    def _do_point_at(self, offset: int) -> None:
        self.cursor = unravel(offset, self._shape())

    def _do_zoom_to(self, offset: int) -> None:
        self._go(self._selection.on_element(self._catalog, unravel(offset, self._shape())))

    def _do_next_bad(self, kind: str) -> None:
        here, catalog = self._selection, self._catalog
        position = next_bad(here.value(catalog), here.element(catalog), nan=kind == "nan")
        if position is not None:
            self._go(here.on_element(catalog, position))

"""Widgets on the history, which open into a panel: a cell's compact card, and the notebook."""

from __future__ import annotations

from typing import Any

import traitlets

from nbdebug.display.live.base import view
from nbdebug.display.live.holding import weigh
from nbdebug.display.live.panel import Panel
from nbdebug.display.views.alert import AlertView
from nbdebug.display.views.earlier import cell_of
from nbdebug.display.views.explanation import Explanation
from nbdebug.display.views.notebook import Section, arrays_section, cells_section
from nbdebug.display.views.overview import Overview
from nbdebug.history.alerts import Alert
from nbdebug.history.cells import Cell
from nbdebug.history.history import History
from nbdebug.history.inventory import LiveArray, find_again, live_arrays
from nbdebug.history.why import explanation
from nbdebug.recorder import active
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

_NOTHING = Run()


class Opener(Panel):
    """A panel that starts closed. It holds a cell's Run only while the history has that whole."""

    _title = traitlets.Unicode().tag(sync=True)  # of what is open
    _cell: Cell | None = None

    def __init__(self, **traits: Any) -> None:
        super().__init__(_NOTHING, **traits)

    def _is_visible(self, view_name: str) -> bool:
        return not hasattr(Panel, view_name) or bool(self._title and super()._is_visible(view_name))

    def set_state(self, sync_data: dict[str, Any]) -> None:
        # The browser must not see a panel before its views.
        with self.hold_sync():
            if self._run_reference() is None:
                self._go_on_without_run(sync_data)
            else:
                super().set_state(sync_data)
        if self._cell and not self._cell.is_whole:
            self.release()

    def _go_on_without_run(self, sync_data: dict[str, Any]) -> None:
        """Turn to the cell's outline, if it has one. Actions on the lost Run's tensors are void."""
        cell, tab = self._cell, self.tab
        self._do_close(None)
        if cell and not cell.is_gone:
            self._open_cell(cell)
            self.tab = tab
        requests = [
            [number, "" if hasattr(Panel, f"_do_{action}") else action, argument]
            for number, action, argument in sync_data.get("_requests", [])
        ]
        super().set_state(sync_data | {"_requests": requests})
        if not any(action for _, action, _ in requests):
            self._notice = _let_go(cell)

    def _open(self, overview: Overview, title: str) -> None:
        self._do_close(None)
        self._turn_to(overview)
        self._title = title
        weigh(self)

    def _open_cell(self, cell: Cell) -> None:
        if cell.is_gone:
            raise InputError(_let_go(cell))
        self._open(Overview(cell.run), cell.label)
        self._cell = cell
        cell.on_loss.add(self.release)

    def _do_close(self, _: None) -> None:
        if self._cell:
            self._cell.on_loss.discard(self.release)
        self._title, self._cell = "", None
        self._turn_to(Overview(_NOTHING))


def _let_go(cell: Cell | None) -> str:
    if cell is None:
        return "That answer was released to free memory. Ask again."
    if cell.is_gone:
        return f"The history no longer has {cell.label}. Run the cell again to open it."
    return f"The history has let go of the values of {cell.label}, to stay within its budget."


class AlertCard(Opener):
    _kind = "alert"

    _dismissed: Any = traitlets.List().tag(sync=True)

    def __init__(self, alert: Alert, shown: AlertView) -> None:
        self._alert, self._shown = alert, shown
        self._lines = Run(sources=alert.cell.run.sources)  # all that a dismissal needs
        super().__init__()

    @view()
    def _alerts(self) -> AlertView:
        return self._shown

    def _do_open(self, _: None) -> None:
        self._open_cell(self._alert.cell)

    def _do_dismiss(self, at: int) -> None:
        self._alert.history.dismiss(self._lines, self._alert.findings[at])
        self._dismissed = [*self._dismissed, at]


class NotebookView(Opener):
    _kind = "notebook"

    _sections: Any = traitlets.Any()

    def __init__(self, history: History, cells: Section, arrays: list[LiveArray]) -> None:
        self._history, self._arrays = history, arrays
        super().__init__()
        self._sections = [cells, arrays_section(arrays)]

    @view("_sections")
    def _notebook(self) -> Any:
        return self._sections

    def _do_refresh(self, _: None) -> None:
        _require_idle()
        self._arrays = live_arrays(self._history)
        self._sections = [cells_section(self._history), arrays_section(self._arrays)]

    def _do_open_cell(self, scope: str) -> None:
        self._open_cell(cell_of(self._history, scope))

    def _do_explain(self, at: int) -> None:
        _require_idle()
        array = self._arrays[at]
        if (value := find_again(self._history, array)) is None:
            raise InputError(f"{array.path} is no longer that array. Press Refresh.")
        self._open(Explanation(explanation(value, name=array.path)), f"why {array.path}")


def _require_idle() -> None:
    """JupyterLab answers a widget in a thread of its own, beside a running cell."""
    if active.recorder is not None:
        raise InputError("A cell is running, and may change the arrays. Try again when it ends.")

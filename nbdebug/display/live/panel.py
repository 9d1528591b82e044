"""The panel: the verdict over five tabs that share one selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import traitlets

from nbdebug.analysis.findings import Finding
from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.live.bundle import FRONTEND
from nbdebug.display.live.profile import ProfileTree
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.live.tensors import TensorTable, TensorViewer
from nbdebug.display.live.timeline import Timeline
from nbdebug.display.views.graph import graph_view
from nbdebug.display.views.overview import TABS
from nbdebug.display.views.source import source_view
from nbdebug.display.views.verdict import Verdict, findings_verdict

_SIDE_PANE = ("_steps", "_detail", "_distribution", "_heat_map")
_VIEWS_OF_TAB = {
    "tensors": ("_table", *_SIDE_PANE),
    "source": ("_source", *_SIDE_PANE),
    "graph": ("_graph", *_SIDE_PANE),
    "timeline": ("_timeline",),
    "profile": ("_profile", "_profile_options"),
}
_SHEETS = ("base", "verdict", "tensors", "source", "graph", "timeline", "profile")


class Panel(TensorTable, TensorViewer, Timeline, ProfileTree):
    """Everything about a Run. It has the traits of all the stand-alone widgets, and `tab`."""

    _entry = FRONTEND / "panel.js"
    _styles = tuple(FRONTEND / f"{name}.css" for name in _SHEETS)

    tab = traitlets.Enum(TABS, "tensors").tag(sync=True)
    _file = traitlets.Unicode().tag(sync=True)
    _page = traitlets.Int(None, allow_none=True).tag(sync=True)
    _toggled: Any = traitlets.List()  # [scope, is open], the latest last

    def _start(self) -> None:
        RunWidget._start(self)
        if self.run.mode == "profile":
            self.tab = "profile"
            self.selected = ""
        self.plotted = [node.name for node in self._overview.worth_plotting]

    def _is_visible(self, view_name: str) -> bool:
        return view_name == "_heading" or view_name in _VIEWS_OF_TAB[str(self.tab)]

    @view()
    def _heading(self) -> dict[str, Any]:
        overview = self._overview
        return {"verdict": overview.banner, "totals": overview.totals, "tabs": overview.tabs}

    @traitlets.observe("selected")
    def _turn_to_the_selection(self, change: Any) -> None:
        self._file, self._page = "", None

    @view("selected", "step", "_file", "_page")
    def _source(self) -> dict[str, Any]:
        return source_view(self._catalog, self.tensor, self.step, self._file, self._page)

    @view("selected", "step", "_toggled")
    def _graph(self) -> dict[str, Any]:
        overview = self._overview
        return graph_view(
            overview.catalog,
            overview.scopes,
            self.tensor,
            self.step,
            dict(self._toggled),
            overview.chain,
        )

    def _do_select(self, name: str) -> None:
        self.selected = name

    def _do_show_source(self, _: None) -> None:
        self._do_select_row(self._tree().keys[self._row()])
        self.tab = "source"

    def _do_select_node(self, name: str) -> None:
        self._select(self._catalog.in_step(self.run.nodes[name], 0, self.step))

    def _do_toggle_scope(self, change: list[Any]) -> None:
        self._toggled = [*(old for old in self._toggled if old[0] != change[0]), change]


class Findings(LiveWidget):
    """A list of findings, without their Run."""

    _entry = FRONTEND / "findings.js"
    _styles = (FRONTEND / "base.css", FRONTEND / "verdict.css")

    def __init__(self, findings: Sequence[Finding], **traits: Any) -> None:
        self._findings = list(findings)
        super().__init__(**traits)

    @view()
    def _verdict(self) -> Verdict:
        return findings_verdict(self._findings, most=len(self._findings))

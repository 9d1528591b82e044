"""The panel: the verdict over tabs that share one selection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import traitlets

from nbdebug.analysis.findings import Finding
from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.live.profile import ProfileTree
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.live.tensors import TensorTable, TensorViewer
from nbdebug.display.live.timeline import Timeline
from nbdebug.display.views.graph import graph_view
from nbdebug.display.views.layers import NO_LAYERS, Layers
from nbdebug.display.views.overview import ALL_TABS, Overview
from nbdebug.display.views.selection import Selection
from nbdebug.display.views.source import page_of, source_view
from nbdebug.display.views.verdict import Verdict, findings_verdict
from nbdebug.run.errors import InputError

_MOST_LAYERS = 400
_SIDE_PANE = ("_steps", "_detail", "_distribution", "_heat_map", "_sheet")
_VIEWS_OF_TAB = {
    "tensors": ("_table", *_SIDE_PANE),
    "layers": ("_layers", *_SIDE_PANE),
    "source": ("_source", *_SIDE_PANE),
    "graph": ("_graph", *_SIDE_PANE),
    "timeline": ("_timeline",),
    "profile": ("_profile", "_profile_options"),
}
_FRESH: dict[str, Any] = {
    "tab": "tensors",
    **dict.fromkeys(("only_bad", "_each_parameter"), False),
    **dict.fromkeys(("filter", "selected_row", "_zoom", "_file", "_layer_filter"), ""),
    **dict.fromkeys(("plotted", "_folded", "_toggled"), ()),
    "_children_shown": {},
}


class Panel(TensorTable, TensorViewer, Timeline, ProfileTree):
    """Everything about a Run. It has the traits of all the stand-alone widgets, and `tab`."""

    _kind = "panel"

    tab = traitlets.Enum(ALL_TABS, "tensors").tag(sync=True)
    _file = traitlets.Unicode().tag(sync=True)
    _page = traitlets.Int(None, allow_none=True).tag(sync=True)
    _layer_filter = traitlets.Unicode().tag(sync=True)
    _each_parameter = traitlets.Bool(False).tag(sync=True)
    _toggled: Any = traitlets.List()  # [scope, is open], the latest last
    _open_scopes: Sequence[str] = ()  # as last drawn, so that a new selection closes none
    _has_chosen_plots = False  # the search makes many tensors, so a cell's panel puts it off

    def _start(self) -> None:
        RunWidget._start(self)
        if self.command in ("scope", "layer", "lines"):
            self.command = self._overview.profile_view
        if self.run.mode == "profile":
            self.tab = "profile"
            self.selected = ""
        elif self._overview.opens_on_layers(None):
            self.tab = "layers"
        if self.tab not in (tabs := self._overview.tabs) and tabs:
            self.tab = tabs[0]
        if not self._is_deferred:
            self._choose_plots()

    @traitlets.observe("tab")
    def _plot_when_seen(self, change: Any) -> None:
        if change["new"] == "timeline" and not self._has_chosen_plots:
            self._choose_plots()

    def _choose_plots(self) -> None:
        self._has_chosen_plots = True
        self.plotted = [f"{node.name}:0" for node in self._overview.worth_plotting]

    def _turn_to(self, overview: Overview) -> None:
        """Start afresh on another Run."""
        with self._one_refresh():
            self._take(overview)
            self._go(Selection())
            for name, start in _FRESH.items():
                setattr(self, name, start)
            self._open_scopes = ()
            self._built.clear()
            self._start()

    def _is_visible(self, view_name: str) -> bool:
        return view_name == "_heading" or view_name in _VIEWS_OF_TAB[str(self.tab)]

    @view()
    def _heading(self) -> dict[str, Any]:
        overview = self._overview
        return {"verdict": overview.banner, "totals": overview.totals, "tabs": overview.tabs}

    def _on_new_tensor(self) -> None:
        super()._on_new_tensor()
        self._file, self._page = "", None

    @view("selected", "step", "_file", "_page")
    def _source(self) -> dict[str, Any]:
        return source_view(self._catalog, self.tensor, self._step_in_view, self._file, self._page)

    @view("selected", "step", "_toggled")
    def _graph(self) -> dict[str, Any]:
        overview = self._overview
        drawn = graph_view(
            overview.catalog,
            overview.scopes,
            self.tensor,
            self.step,
            dict(self._toggled),
            overview.chain,
            self._open_scopes,
        )
        self._open_scopes = [box["key"] for box in drawn.get("boxes", ()) if box["kind"] == "open"]
        return drawn

    @view("_layer_filter", "_each_parameter")
    def _layers(self) -> Layers:
        if "layers" not in self._overview.tabs:
            raise InputError(NO_LAYERS)
        return self._overview.network.view(_MOST_LAYERS, self._each_parameter, self._layer_filter)

    def _do_select_in_layer(self, place: list[Any]) -> None:
        self._select(self._overview.network.tensor_at(*place))

    def _do_follow_link(self, link: list[Any]) -> None:
        name, element = link
        self._go(self._selection.on_finding(self._catalog, self._catalog.find(name), element))

    def _do_show_source(self, _: None) -> None:
        row = self._row()
        self._do_select_row(self._tree().keys[row])
        if row.site:
            self._file, self._page = row.site.file, page_of(self.run, *row.site[:2])
        self.tab = "source"

    def _do_select_node(self, name: str) -> None:
        if node := self.run.nodes.get(name):  # a box may stand for a gap in a route
            self._select(self._catalog.in_step(node, 0, self._step_in_view))

    def _do_toggle_scope(self, change: list[Any]) -> None:
        self._toggled = [*(old for old in self._toggled if old[0] != change[0]), change]


class Findings(LiveWidget):
    """A list of findings, without their Run."""

    _kind = "findings"

    def __init__(self, findings: Sequence[Finding], **traits: Any) -> None:
        self._findings = list(findings)
        super().__init__(**traits)

    @view()
    def _verdict(self) -> Verdict:
        return findings_verdict(self._findings, most=len(self._findings))

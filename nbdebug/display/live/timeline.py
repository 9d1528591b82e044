"""A statistic and the histogram of chosen tensors over steps."""

from __future__ import annotations

from typing import Any

import traitlets

from nbdebug.display.live.base import view
from nbdebug.display.live.bundle import FRONTEND
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.views import timeline
from nbdebug.run.errors import InputError

_MOST_SUGGESTIONS = 150


class Timeline(RunWidget):
    """The selected tensor of a Run, and the `plotted` ones, from step to step."""

    _entry = FRONTEND / "timeline.js"
    _styles = (*RunWidget._styles, FRONTEND / "timeline.css")

    plotted: Any = traitlets.List(traitlets.Unicode(), help="More tensors, by name.").tag(sync=True)
    statistic = traitlets.Enum(timeline.STATISTICS, "auto").tag(sync=True)
    log_scale = traitlets.Bool(None, allow_none=True, help="None chooses.").tag(sync=True)

    @traitlets.validate("plotted")
    def _as_outputs(self, proposal: Any) -> list[str]:
        names = list(dict.fromkeys(self._catalog.find_any(name).name for name in proposal.value))
        if len(names) >= timeline.MOST_SERIES:
            raise InputError(f"A timeline draws {timeline.MOST_SERIES} tensors at most.")
        return names

    @view("selected", "plotted", "statistic", "log_scale")
    def _timeline(self) -> dict[str, Any]:
        catalog = self._catalog
        chosen = [*filter(None, [self.tensor]), *map(catalog.find_any, self.plotted)]
        tensors = chosen[:1] + [other for other in chosen[1:] if other.name != chosen[0].name]
        if not tensors:
            raise InputError("There is no tensor to follow.")
        repeated = [node.name for node in catalog.nodes if node.totals.count > 1]
        return timeline.timeline_view(catalog, tensors, str(self.statistic), self.log_scale) | {
            "choices": repeated[:_MOST_SUGGESTIONS],
            "at": [tensors[0].step, tensors[0].index],
        }

    def _do_plot(self, name: str) -> None:
        self.plotted = [*self.plotted, name]

    def _do_go_to(self, place: list[Any]) -> None:
        axis, at = place
        tensor = self.tensor
        if tensor and axis == "step":
            there = self._catalog.counterpart(tensor, at)
            self._select(there or self._catalog.in_step(tensor.node, tensor.slot, at))
        elif tensor:
            others = self._catalog.of_node(tensor.node, tensor.slot)
            self._select(min(others, key=lambda other: abs(other.index - at)))

"""A statistic and the histogram of chosen tensors over steps."""

from __future__ import annotations

from typing import Any

import traitlets

from nbdebug.display.live.base import view
from nbdebug.display.live.selection import RunWidget
from nbdebug.display.views import timeline
from nbdebug.display.views.earlier import cell_number, is_earlier
from nbdebug.run.errors import InputError
from nbdebug.run.model import Tensor

_MOST_SUGGESTIONS = 150


class Timeline(RunWidget):
    """The selected tensor of a Run, and the `plotted` ones, from step to step."""

    _kind = "timeline"

    plotted: Any = traitlets.List(traitlets.Unicode(), help="More tensors, by name.").tag(sync=True)
    statistic = traitlets.Enum(timeline.STATISTICS, "auto").tag(sync=True)
    log_scale = traitlets.Bool(None, allow_none=True, help="None chooses.").tag(sync=True)

    @traitlets.validate("plotted")
    def _as_outputs(self, proposal: Any) -> list[str]:
        names = list(dict.fromkeys(self._meant_by(name).name for name in proposal.value))
        if len(names) >= timeline.MOST_SERIES:
            raise InputError(f"A timeline draws {timeline.MOST_SERIES} tensors at most.")
        return names

    def _followed(self) -> list[Tensor]:
        """The selected tensor and the plotted ones. The first sets the axis, so it repeats."""
        chosen = [*filter(None, [self.tensor]), *map(self._meant_by, self.plotted)]
        own = [tensor for tensor in chosen if not is_earlier(tensor.node)]
        if chosen and not own:
            number = cell_number(chosen[0].name)
            raise InputError(
                f"This tensor is from Cell {number}, which has its steps. "
                f"Run %tfdbg cell {number}, and then %tfdbg."
            )
        chosen = own
        tensors = chosen[:1] + [other for other in chosen[1:] if other.name != chosen[0].name]
        if not tensors:
            raise InputError("There is no tensor to follow.")
        return sorted(tensors, key=lambda t: (t.loop is None, t.node.totals.count == 1))

    @view("selected", "_loop", "step", "plotted", "statistic", "log_scale")
    def _timeline(self) -> dict[str, Any]:
        catalog, tensors = self._catalog, self._followed()
        drawn = timeline.timeline_view(
            catalog, tensors, str(self.statistic), self.log_scale, self._place(tensors)
        )
        repeated = [
            name
            for name, outputs in catalog.assignments.items()
            if any(node.totals.count > 1 for node, _ in outputs)
        ]
        return drawn | {"choices": repeated[:_MOST_SUGGESTIONS], "plotted": self.plotted}

    def _place(self, tensors: list[Tensor]) -> int:
        """Where the selection is along the axis."""
        first = tensors[0]
        if timeline.axis_of(self._catalog, tensors) != "step":
            return first.index
        is_counted = self._catalog.loop_id(first.loop) == self._loop
        return (self.step if is_counted and self.step is not None else first.step) or 0

    def _do_plot(self, name: str) -> None:
        self.plotted = [*self.plotted, name]

    def _do_go_to(self, place: list[Any]) -> None:
        axis, at = place
        catalog, first = self._catalog, self._followed()[0]
        if axis != "step":
            others = catalog.of_node(first.node, first.slot)
            self._select(min(others, key=lambda other: abs(other.index - at)))
        elif (loop := catalog.loop_id(first.loop)) in catalog.recorded_steps:
            self._go_to_step(loop, at)
        else:
            self._select(catalog.in_step(first.node, first.slot, at))

    def _do_move_along(self, distance: int) -> None:
        """To the next place where any of the tensors has a figure, drawn or not."""
        catalog, tensors = self._catalog, self._followed()
        axis, here = timeline.axis_of(catalog, tensors), self._place(tensors)
        statistic = str(self.statistic)
        known = {at for t in tensors for at in timeline.Measured(catalog, t, statistic, axis).steps}
        if ahead := [at for at in known if (at - here) * distance > 0]:
            self._do_go_to([axis, min(ahead, key=lambda at: abs(at - here))])

"""The card that shows a long cell's progress. It is never an output, so it is never saved."""

from __future__ import annotations

import math
from typing import Any

import traitlets

from nbdebug.display import formatting
from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.views.timeline import MOST_SERIES, Scale, thinned
from nbdebug.run.gathering import TASKS
from nbdebug.run.progress import Progress

_MOST_POINTS = 100
_SLOWED = (
    "Recording makes this cell about 3 times slower, or more. "
    "To skip it, begin the cell with `%%graphrun -n`"
)
_OR_OFF = ", or run `%graphrun off`"


class ProgressCard(LiveWidget):
    _kind = "progress"

    cell = traitlets.Unicode(help="The notebook's id for the running cell.").tag(sync=True)
    latest: Any = traitlets.Any()
    _first: Progress | None = None  # the first report on the current loop

    @view("latest")
    def _progress(self) -> dict[str, Any]:
        latest, first = self.latest, self._first
        if first is None or first.loop_header != latest.loop_header or _steps(first, latest) < 0:
            self._first = first = latest
        return progress_view(latest, first)


def _steps(first: Progress, latest: Progress) -> int:
    return (latest.step or 0) - (first.step or 0)


def progress_view(latest: Progress, first: Progress) -> dict[str, Any]:
    """The rate is taken since `first`, so that work before the loop does not count."""
    if latest.loop_header == TASKS:  # their numbers are no measure of progress
        latest = first = latest._replace(step=None, total=None)
    step, total = latest.step, latest.total
    seconds = latest.elapsed_seconds - first.elapsed_seconds
    rate = _steps(first, latest) / seconds if seconds > 0 else 0
    title = "Recording" if step is None else f"Step {step:,}" + (f" of {total:,}" if total else "")
    facts = [f"{formatting.number(rate)} steps/s"] if rate else []
    facts += [formatting.plural(latest.executions, "op"), _clock(latest.elapsed_seconds)]
    if rate and total and step is not None:
        facts.append(f"about {_clock(max(total - step, 0) / rate)} left")
    curves = [item for item in latest.curves.items() if item[1]][:MOST_SERIES]
    return {
        "title": title,
        "loop": formatting.one_line(latest.loop_header or "", 60),
        "facts": " · ".join(facts),
        "share": min(step / total, 1) if total and step is not None else None,
        "curves": [_curve(name, points) for name, points in curves],
        "slowed": _SLOWED + _OR_OFF * latest.is_automatic + "." if latest.is_slowed else "",
    }


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def _curve(name: str, points: list[tuple[int, float]]) -> dict[str, Any]:
    finite = [point for point in thinned(points, _MOST_POINTS) if math.isfinite(point[1])]
    scale = Scale.fitting([value for _, value in finite], None)
    start, length = points[0][0], (points[-1][0] - points[0][0]) or 1
    return {
        "name": name,
        "latest": formatting.number(points[-1][1], 4),
        "bad": not math.isfinite(points[-1][1]),
        "log": scale.is_log,
        "points": [(round((at - start) / length, 4), scale.place(value)) for at, value in finite],
    }

"""A statistic and the histogram of some tensors over the steps of a run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from nbdebug.analysis.networks import has_counts
from nbdebug.display import formatting
from nbdebug.display.views.catalog import Catalog, likeness
from nbdebug.display.views.rows import short_name
from nbdebug.display.views.statistics import WITHOUT_VALUE, statistic_of
from nbdebug.display.views.tasks import task_label
from nbdebug.run.errors import unknown
from nbdebug.run.model import Tensor
from nbdebug.run.summary import Summary
from nbdebug.run.workers import Task

MOST_SERIES = 6
_MOST_POINTS = 120
_FEWEST_POINTS = 30
_MOST_COLUMNS = 60
_BANDS = 20
_Item = TypeVar("_Item")
# "auto" is the value of a tensor with one element, and the norm of any other.
STATISTICS = ("auto", "norm", "mean", "std", "min", "max", "absmax", "range", "zero", "nan", "inf")


class Point(NamedTuple):
    step: int
    value: float | None  # None: not measured, or nothing was finite
    tone: str


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    label: str
    measure: str
    points: list[Point]
    first_bad: int | None


@dataclass(frozen=True, slots=True)
class Bands:
    """Histograms over one range of values, a column for each step, from low values to high."""

    steps: list[int]
    columns: list[list[int]]  # 0 to 100, against the column's fullest band
    tones: list[str]
    low: float
    high: float


def axis_of(catalog: Catalog, tensors: Sequence[Tensor]) -> str:
    """Steps; or execution indices, for tensors that no loop repeats."""
    steps = (t.step for tensor in tensors for t in catalog.of_node(tensor.node, tensor.slot))
    return "step" if any(steps) or tensors[0].task else "execution"


def tasks_along(tensors: Sequence[Tensor], axis: str) -> dict[int, Task]:
    """The task at each place of the axis, if it is one of tasks."""
    loop = tensors[0].loop
    return loop.tasks if loop and axis == "step" else {}


def _repeats_within_steps(tensor: Tensor) -> bool:
    return tensor.node.totals.count > max(tensor.node.totals.steps, 1) and tensor.loop is not None


def _history(catalog: Catalog, tensor: Tensor, axis: str) -> dict[int, Tensor]:
    """For each step, the execution that is most like this one."""
    history: dict[int, Tensor] = {}
    is_shared = axis == "step" and _repeats_within_steps(tensor)
    for other in catalog.of_node(tensor.node, tensor.slot):
        at = other.step if axis == "step" else other.index
        if at is None or (axis == "step" and tensor.loop and other.loop is not tensor.loop):
            continue
        if is_shared and other.shape != tensor.shape:
            continue
        if at not in history or likeness(tensor, other) > likeness(tensor, history[at]):
            history[at] = other
    return history


def thinned(items: Sequence[_Item], most: int) -> list[_Item]:
    if len(items) <= most:
        return list(items)
    return [items[at] for at in np.linspace(0, len(items) - 1, most).astype(int).tolist()]


class Measured:
    """The steps at which a tensor has a statistic, from its records or else from its trend."""

    def __init__(self, catalog: Catalog, tensor: Tensor, statistic: str, axis: str) -> None:
        if statistic not in STATISTICS:
            raise unknown("statistic", statistic, STATISTICS)
        if statistic == "auto":
            statistic = "mean" if tensor.size == 1 else "norm"
        self._tensor, self._statistic, self._tone = tensor, statistic, catalog.blame.alarm
        variable = catalog.variables.get(tensor.name) or tensor.node.attributes.get("variable")
        self._label = variable or short_name(tensor)
        history = _history(catalog, tensor, axis)
        self.first_bad = min((at for at, t in history.items() if self._tone(t)), default=None)
        self._trend: dict[int, float] = {}
        # A trend does not say which of a step's executions it measured.
        is_mixed = _repeats_within_steps(tensor) and len(tensor.node.signatures) > 1
        if statistic == "norm" and not tensor.slot and not is_mixed and not tensor.task:
            for point in reversed(tensor.node.trend):
                at = point.step if axis == "step" else point.execution_index
                # A trend gives 0 for a tensor with no finite element, too.
                if at is not None and (point.norm or not tensor.node.totals.bad):
                    self._trend[at] = point.norm
        elif statistic not in WITHOUT_VALUE:
            history = {
                at: t for at, t in history.items() if _has_statistics(t) or at == self.first_bad
            }
        self._history = history
        self.steps = history.keys() | self._trend.keys()

    def series(self, steps: set[int]) -> Series:
        """Its points at those of these steps where it has one."""
        tensor, statistic, points = self._tensor, self._statistic, []
        for at in sorted(self.steps & steps):
            kept = self._history.get(at)
            value = statistic_of(kept, statistic) if kept else self._trend[at]
            if kept and statistic in ("nan", "inf") and not has_counts(kept):
                value = None
            is_finite = value is not None and math.isfinite(value)
            points.append(Point(at, value if is_finite else None, self._tone(kept) if kept else ""))
        measure = "value" if statistic == "mean" and tensor.size == 1 else statistic
        return Series(tensor.name, self._label, measure, points, self.first_bad)


def series_of(
    catalog: Catalog, tensors: Sequence[Tensor], statistic: str, axis: str, current: int = 0
) -> list[Series]:
    """All are thinned to the same steps, so that a step's readings lack no figure that is known."""
    lines = [Measured(catalog, tensor, statistic, axis) for tensor in tensors]
    steps = {current, *thinned(sorted({at for line in lines for at in line.steps}), _MOST_POINTS)}
    for line in lines:
        if len(line.steps & steps) < _FEWEST_POINTS:
            steps.update(thinned(sorted(line.steps), _FEWEST_POINTS))
    steps.update(line.first_bad for line in lines if line.first_bad is not None)
    return [line.series(steps) for line in lines]


def _has_statistics(tensor: Tensor) -> bool:
    return tensor.has_value or tensor.stored_summary is not None


def bands_of(catalog: Catalog, tensor: Tensor, axis: str) -> Bands | None:
    history = _history(catalog, tensor, axis)
    steps = thinned(sorted(at for at in history if _has_statistics(history[at])), _MOST_COLUMNS)
    summaries = [history[at].summary for at in steps]
    ends = [end for s in summaries if s for end in (s.min, s.max) if end is not None]
    if not ends:
        return None
    low, high = min(ends), max(ends)
    columns = [_rebinned(summary, low, high) for summary in summaries]
    return Bands(steps, columns, [catalog.blame.alarm(history[at]) for at in steps], low, high)


def _rebinned(summary: Summary | None, low: float, high: float) -> list[int]:
    """Spread a histogram over the common bands, as if each of its bins were evenly filled."""
    if summary is None or summary.min is None or summary.max is None:
        return [0] * _BANDS
    reach = (high / 2 - low / 2) or 1.0
    start, end = ((value / 2 - low / 2) / reach * _BANDS for value in (summary.min, summary.max))
    if end - start < 1e-6:
        return [100 * (band == min(int(start), _BANDS - 1)) for band in range(_BANDS)]
    edges = np.linspace(start, end, len(summary.histogram) + 1)
    counts = np.diff(np.interp(np.arange(_BANDS + 1), edges, np.cumsum([0, *summary.histogram])))
    return [math.ceil(100 * math.sqrt(max(count, 0) / counts.max())) for count in counts]


class Scale(NamedTuple):
    """Where values go on an axis, from 0 at the bottom to 1 at the top."""

    low: float
    high: float
    is_log: bool

    @classmethod
    def fitting(cls, values: Sequence[float], log: bool | None) -> Scale:
        """`log=None` chooses a log scale for positive values that span three decades."""
        positive = [value for value in values if value > 0]
        if log is None:
            log = bool(positive) and min(values) >= 0 and max(positive) > 1e3 * min(positive)
        if log and positive:
            low = math.floor(math.log10(min(positive)))
            return cls(low, max(math.ceil(math.log10(max(positive))), low + 1), True)
        return cls(min(values, default=0.0), max(values, default=1.0), False)

    def place(self, value: float | None) -> float | None:
        if value is None or (self.is_log and value <= 0):
            return None
        value = math.log10(value) if self.is_log else value
        reach = self.high / 2 - self.low / 2
        return round((value / 2 - self.low / 2) / reach, 4) if reach else 0.5

    def ticks(self) -> list[tuple[float, str]]:
        if self.low == self.high:
            return [(0.5, formatting.number(self.low))]
        if self.is_log:
            decades = self.high - self.low
            every = range(int(self.low), int(self.high) + 1)
            powers = every if decades <= 5 else _round_values(self.low, self.high)
            return [((at - self.low) / decades, _decade(int(at))) for at in powers]
        values = _round_values(self.low, self.high)
        places = (self.place(value) or 0.0 for value in values)
        return list(zip(places, formatting.distinct_numbers(values), strict=True))


def _round_values(low: float, high: float) -> list[float]:
    """Two to five round numbers between the ends; or the ends, where floats are too coarse."""
    fifth = high / 5 - low / 5
    if fifth < max(1e-300, 1e-12 * max(-low, high)):
        return [low, high]
    unit = 10.0 ** math.floor(math.log10(fifth))
    gap = unit * next(times for times in (1, 2, 5, 10, 20) if unit * times >= fifth)
    return [at * gap for at in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


def _decade(exponent: int) -> str:
    return formatting.number(10.0**exponent) if abs(exponent) < 4 else f"1e{exponent}"


def timeline_view(
    catalog: Catalog, tensors: Sequence[Tensor], statistic: str, log: bool | None, current: int
) -> dict[str, object]:
    """The chart for some tensors, and the histograms of the first of them."""
    axis = axis_of(catalog, tensors)
    series = series_of(catalog, tensors[:MOST_SERIES], statistic, axis, current)
    points = [point for line in series for point in line.points]
    scale = Scale.fitting([point.value for point in points if point.value is not None], log)
    bands = bands_of(catalog, tensors[0], axis) if tensors[0].size > 1 else None
    totals = tensors[0].node.totals
    made = totals.steps if axis == "step" else totals.count
    kept = len(bands.steps) if bands else made
    tasks = tasks_along(tensors, axis)
    sparse = f"{kept} of {made:,} {'task' if tasks else axis}s have values; %watch keeps more"
    return {
        "sparse": sparse if kept < min(made, _MOST_COLUMNS) else "",
        "axis": axis,
        "tasks": [
            (at, task_label(tasks[at]))
            for at in sorted({current, *(point.step for point in points)} & tasks.keys())
        ],
        "made": made,
        "current": current,
        "statistics": STATISTICS,
        "first": min((point.step for point in points), default=0),
        "last": max((point.step for point in points), default=0),
        "log": scale.is_log,
        "ticks": scale.ticks(),
        "firstBad": min((s.first_bad for s in series if s.first_bad is not None), default=None),
        "series": [
            {
                "name": line.name,
                "label": line.label,
                "measure": line.measure,
                "points": [
                    (step, scale.place(value), formatting.number(value, 4), tone)
                    for step, value, tone in line.points
                ],
            }
            for line in series
        ],
        "bands": bands,
        "bandTicks": Scale(bands.low, bands.high, False).ticks() if bands else [],
    }

"""Telling a display how a long recording is getting on."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from nbdebug.recorder import rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Row
from nbdebug.run.progress import Progress

_FIRST_SECONDS = 1.0
_EVERY_SECONDS = 0.25
_MOST_CURVES = 6
_MOST_POINTS = 200
_STRETCH_NANOS = 3_000_000_000
_TOO_SLOW = 3
# The taps run partly on the program's clock. On small ops that part was measured at about this
# share of the recorder's own time, and it does not grow with an array's size as that does.
_TAP_SHARE = 0.8
_MOST_TAP_NANOS = 10_000 if rows.__file__.endswith(".py") else 750  # for one op


class Spending(NamedTuple):
    """Totals since the recording began."""

    nanos: int = 0
    own_nanos: int = 0  # what the recorder has timed of its own work
    executions: int = 0


def spending(recorder: Recorder) -> Spending:
    in_ops = sum(log.nanos for log in list(recorder.logs.values()))
    core, own = recorder.core, recorder.main_thread.spent - in_ops
    return Spending(core.now() - recorder.started, own, core.latest_id + 1 - core.unused_ids)


def slowdown(start: Spending, end: Spending) -> float:
    """Rough: good enough to tell 2 from 5, but not 5 from 20."""
    nanos, own, executions = (after - before for before, after in zip(start, end, strict=True))
    taps = min(_TAP_SHARE * own, _MOST_TAP_NANOS * executions)
    return nanos / max(nanos - own - taps, nanos / 100, 1)


class _Curve:
    """An evenly thinned history that always ends with the latest point."""

    def __init__(self) -> None:
        self.points: list[tuple[int, float]] = []
        self.is_norm = False
        self._gap = 1

    def add(self, index: int, value: float) -> None:
        points = self.points
        if len(points) > 1 and points[-1][0] - points[-2][0] < self._gap:
            points.pop()
        elif len(points) >= _MOST_POINTS:
            del points[1::2]
            self._gap = (index - points[0][0]) // len(points)
        points.append((index, value))


class Ticker:
    def __init__(self, recorder: Recorder, report: Callable[[Progress], None]) -> None:
        self._recorder, self._report = recorder, report
        self._started = time.monotonic()
        self._due = self._started + _FIRST_SECONDS
        self._curves: dict[NodeLog, _Curve] = defaultdict(_Curve)
        self._spent, self._is_slowed = Spending(), False

    def tick(self) -> None:
        now, recorder = time.monotonic(), self._recorder
        if now < self._due or recorder.core.thread() is not recorder.main_thread:
            return
        self._due = now + _EVERY_SECONDS
        if recorder.core.now() - recorder.started - self._spent.nanos >= _STRETCH_NANOS:
            before, self._spent = self._spent, spending(recorder)
            self._is_slowed = slowdown(before, self._spent) > _TOO_SLOW
        where = recorder.core.latest_step
        self._report(
            Progress(
                where.log.loop.header or None,
                None if where.step.number < 0 else where.step.number,
                None if where.length < 0 else where.length,
                now - self._started,
                recorder.core.latest_id + 1 - recorder.core.unused_ids,
                {self._label(log): list(self._curves[log].points) for log in self._chosen()},
                self._is_slowed,
                recorder.give_way is not None,
            )
        )

    def _label(self, log: NodeLog) -> str:
        name = _plainest_name(log)
        return f"norm of {name}" if self._curves[log].is_norm else name

    def _chosen(self) -> list[NodeLog]:
        """`%watch loss` also watches parts such as `loss/Mul`, which need no curve."""
        logs = [log for log, curve in list(self._curves.items()) if len(curve.points) > 1]
        names = {log.node.name for log in logs}
        whole = (log for log in logs if log.node.name.rpartition("/")[0] not in names)
        return sorted(whole, key=_depth)[:_MOST_CURVES]

    def watched(self, row: Row) -> None:
        element = _only_element(row)
        height = _norm(row) if element is None else element
        if height is not None and not row.form.treatment.slot:
            curve = self._curves[row.log]
            curve.add(row.index, height)
            curve.is_norm = element is None
        self.tick()


def _only_element(row: Row) -> float | None:
    value = rows.value_of(row) if row.form.size == 1 else None
    return None if value is None or value.dtype.kind not in "biuf" else float(value.item())


def _norm(row: Row) -> float | None:
    layout = row.form.layout()
    if layout.has_nan or layout.has_inf:
        return math.nan if layout.has_nan else math.inf
    return None if row.norm < 0 else row.norm


def _plainest_name(log: NodeLog) -> str:
    return min((log.node.name, *log.aliases), key=lambda name: name.count("/"))


def _depth(log: NodeLog) -> int:
    return _plainest_name(log).count("/")

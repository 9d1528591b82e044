"""Telling a display how a long recording is getting on."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable

from nbdebug.recorder import rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Row
from nbdebug.run.progress import Progress

_FIRST_SECONDS = 1.0
_EVERY_SECONDS = 0.25
_MOST_CURVES = 6
_MOST_POINTS = 200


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

    def tick(self) -> None:
        now, recorder = time.monotonic(), self._recorder
        if now < self._due or recorder.core.thread() is not recorder.main_thread:
            return
        self._due = now + _EVERY_SECONDS
        where = recorder.core.latest_step
        self._report(
            Progress(
                where.log.loop.header or None,
                None if where.step.number < 0 else where.step.number,
                None if where.length < 0 else where.length,
                now - self._started,
                recorder.core.latest_id + 1,
                {self._label(log): list(self._curves[log].points) for log in self._chosen()},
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

"""Telling a display how a long recording is getting on."""

from __future__ import annotations

import time
from collections.abc import Callable

from nbdebug.run.live import NodeLog
from nbdebug.run.progress import Progress
from nbdebug.run.recorder import Recorder

_FIRST_SECONDS = 1.0
_EVERY_SECONDS = 0.1
_MOST_CURVES = 6


class Ticker:
    def __init__(self, recorder: Recorder, report: Callable[[Progress], None]) -> None:
        self._recorder, self._report = recorder, report
        self._started = time.monotonic()
        self._due = self._started + _FIRST_SECONDS

    def __call__(self) -> None:
        now, recorder = time.monotonic(), self._recorder
        if now < self._due or recorder.thread() is not recorder.main_thread:
            return
        self._due = now + _EVERY_SECONDS
        where = recorder.latest_step
        self._report(
            Progress(
                where.log.loop.header or None,
                where.step.number,
                where.length,
                now - self._started,
                recorder.latest_id + 1,
                self._curves() if recorder.control.selection.narrows else {},
            )
        )

    def _curves(self) -> dict[str, list[tuple[int, float]]]:
        logs = [log for log in list(self._recorder.logs.values()) if any(log.watches.values())]
        logs = sorted((log for log in logs if log.count > 1 and log.trend), key=_depth)
        return {f"{log.node.name}:0": _curve(log) for log in logs[:_MOST_CURVES]}


def _depth(log: NodeLog) -> int:
    return min(name.count("/") for name in (log.node.name, *log.aliases))


def _curve(log: NodeLog) -> list[tuple[int, float]]:
    return [(index if step is None else step, norm) for index, step, norm in log.trend]

"""Chrome trace JSON, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from nbdebug.profiler.model import Interval, Row

Event: TypeAlias = dict[str, Any]


def flame_trace(root: Row) -> str:
    """A process per level of the tree, with each row's children end to end from its start."""
    return _to_json(_flame_events(root))


def timeline_trace(intervals: Iterable[Interval]) -> str:
    """Ops at the times they ran: a process per device, and overlapping ops on separate threads."""
    return _to_json(_timeline_events(intervals))


def _to_json(events: Iterable[Event]) -> str:
    return json.dumps({"traceEvents": list(events)})


def _process(pid: int, name: str) -> Event:
    return {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}


def _span(name: str, pid: int, tid: int, start: float, duration: float) -> Event:
    place = {"pid": pid, "tid": tid, "ts": start, "dur": duration}
    return {"name": name, "cat": "Op", "ph": "X", **place, "args": {"name": name}}


def _flame_events(root: Row) -> Iterator[Event]:
    next_start = [0]  # by level
    levels = 0
    for row, level in root.walk():
        start, duration = next_start[level], row.total.micros
        next_start[level:] = [start + duration, start]
        if not duration:
            continue
        if level == levels:
            levels += 1
            yield _process(level, f"Scope:{level}")
        event = _span(row.name, level, 0, start, duration)
        event["args"]["op"] = row.name
        if row.site and row.site.source:
            event["args"]["source"] = row.site.source
        yield event


def _timeline_events(intervals: Iterable[Interval]) -> Iterator[Event]:
    devices: dict[str, tuple[int, _Lanes]] = {}
    for interval in sorted(intervals, key=lambda one: (one.start, -one.nanos)):
        if interval.device not in devices:
            yield _process(len(devices), f"Op scheduling threads: {interval.device}")
            devices[interval.device] = len(devices), _Lanes()
        pid, lanes = devices[interval.device]
        start, duration = _micros(interval.start), _micros(interval.nanos)
        yield _span(interval.name, pid, lanes.take(interval), start, duration)


def _micros(nanos: int) -> float:
    return nanos / 1000 if nanos % 1000 else nanos // 1000


class _Lanes:
    """Gives each interval, in order of start, the lowest lane that is free."""

    def __init__(self) -> None:
        self._free: list[int] = []
        self._busy: list[tuple[int, int]] = []  # (end, lane)

    def take(self, interval: Interval) -> int:
        while self._busy and self._busy[0][0] <= interval.start:
            heapq.heappush(self._free, heapq.heappop(self._busy)[1])
        lane = heapq.heappop(self._free) if self._free else len(self._busy)
        heapq.heappush(self._busy, (interval.start + interval.nanos, lane))
        return lane

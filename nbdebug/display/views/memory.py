"""A profiled cell's memory over time, as a chart."""

from __future__ import annotations

from typing import Any

from nbdebug.display import formatting
from nbdebug.run.run import Run

_LEAST_BYTES = 2_000_000
_BARS = 60


def memory_chart(run: Run | None) -> dict[str, Any] | None:
    """Bars of equal times, each as high as the most that the process had grown by then."""
    costs = run.line_costs if run else None
    if costs is None or costs.peak_bytes < _LEAST_BYTES:
        return None
    length = costs.memory[-1][0] + 1
    seen: dict[int, list[int]] = {}
    for nanos, nbytes in costs.memory:
        seen.setdefault(nanos * _BARS // length, []).append(nbytes)
    heights, latest = [], 0
    for at in range(_BARS):
        readings = seen.get(at, [latest])
        heights.append(max(readings))
        latest = readings[-1]
    return {
        "bars": [
            (round(each / costs.peak_bytes, 3), formatting.byte_size(each)) for each in heights
        ],
        "peak": formatting.byte_size(costs.peak_bytes),
        "length": formatting.duration(length),
    }

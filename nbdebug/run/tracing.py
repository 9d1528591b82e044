"""Allocations inside an op, from tracemalloc."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable


class TracingClock:
    """A clock that also measures the memory traced between its last two readings.

    An op runs between two readings, so nothing else has to know that memory is being traced.
    """

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock
        self._started_here = not tracemalloc.is_tracing()
        if self._started_here:
            tracemalloc.start()
        self._base = tracemalloc.get_traced_memory()[0]
        self.peak = self.growth = 0

    def __call__(self) -> int:
        current, peak = tracemalloc.get_traced_memory()
        self.peak, self.growth = max(peak - self._base, 0), max(current - self._base, 0)
        self._base = current
        tracemalloc.reset_peak()
        return self._clock()

    def close(self) -> None:
        if self._started_here:
            tracemalloc.stop()

"""Allocations inside an op, from tracemalloc."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable

from nbdebug.recorder import rows
from nbdebug.recorder.rows import NodeLog, Row


class TracingClock:
    """A clock that also measures the memory traced between its last two readings.

    An op runs between two readings, so nothing else has to know that memory is being traced.
    """

    def __init__(self, clock: Callable[[], int]) -> None:
        self.totals: dict[NodeLog, tuple[int, int]] = {}  # peak and residual bytes, summed
        self._clock = clock
        self._started_here = not tracemalloc.is_tracing()
        if self._started_here:
            tracemalloc.start()
        self._base = tracemalloc.get_traced_memory()[0]
        self._peak = self._growth = 0

    def __call__(self) -> int:
        current, peak = tracemalloc.get_traced_memory()
        self._peak, self._growth = max(peak - self._base, 0), max(current - self._base, 0)
        self._base = current
        tracemalloc.reset_peak()
        return self._clock()

    def charge(self, row: Row) -> None:
        """Give the latest measurement to the execution that it was made of."""
        peak, residual = max(self._peak, row.allocated), max(self._growth, row.allocated)
        rows.note(row, "traced", (peak, residual))
        earlier = self.totals.get(row.log, (0, 0))
        self.totals[row.log] = earlier[0] + peak, earlier[1] + residual

    def close(self) -> None:
        if self._started_here:
            tracemalloc.stop()

"""The process's resident memory, which has all that libraries allocate inside their calls."""

from __future__ import annotations

import _thread
import mmap
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

_POLL_SECONDS = 0.004
_MOST_POINTS = 200
_FIRST_WIDTH = 1_000_000  # nanoseconds to a point


class Gauge:
    """A thread looks in while long calls run. `threading` does not list it, so nothing joins it."""

    def __init__(self) -> None:
        self._file: int | None = None
        self._process: Any = None
        with suppress(OSError):
            self._file = os.open("/proc/self/statm", os.O_RDONLY)
        if self._file is None:
            with suppress(ImportError):
                self._process = import_module("psutil").Process()  # every Jupyter kernel has it
        self._started, self._width = time.perf_counter_ns(), _FIRST_WIDTH
        self._points: dict[int, int] = {}
        self._base = self._resident()
        self._record = _highest_ever()
        self._high = [0]  # since the last reading, which puts another list here
        self._poller: tuple[Any, Any] | None = None  # locks: to stop it, and that it has stopped

    def start(self) -> None:
        if self._poller is None and self._base:
            self._poller = locks = _thread.allocate_lock(), _thread.allocate_lock()
            for lock in locks:
                lock.acquire()
            try:
                _thread.start_new_thread(self._poll, locks)
            except RuntimeError:  # there are no threads to be had
                locks[1].release()

    def stop(self) -> None:
        if (locks := self._poller) is not None:
            self._poller = None
            locks[0].release()
            locks[1].acquire(timeout=1)

    def close(self) -> None:
        self.stop()
        if (file := self._file) is not None:
            self._file = None
            with suppress(OSError):
                os.close(file)

    def read(self) -> tuple[int, int]:
        """Bytes above those at the start: now, and the most since the last reading."""
        [polled], self._high = self._high, [0]
        now, record = self._resident(), _highest_ever()
        high = max(now, polled, record if record > self._record else 0)
        self._record = record
        if not now:
            return 0, 0
        self._add_point(max(now, high if high > polled else 0))
        return now - self._base, high - self._base

    def series(self) -> tuple[tuple[int, int], ...]:
        points = sorted(self._points.items())
        return tuple((at * self._width, max(nbytes - self._base, 0)) for at, nbytes in points)

    def _poll(self, stopping: Any, stopped: Any) -> None:
        try:
            while not stopping.acquire(timeout=_POLL_SECONDS):
                high = self._high  # a look that a reading overtakes must not count for the next
                if nbytes := self._resident():
                    high[0] = max(high[0], nbytes)
                    self._add_point(nbytes)
        finally:
            stopped.release()

    def _add_point(self, nbytes: int) -> None:
        elapsed = time.perf_counter_ns() - self._started
        while elapsed >= self._width * _MOST_POINTS:
            halved: dict[int, int] = {}
            for at, most in list(self._points.items()):
                halved[at // 2] = max(most, halved.get(at // 2, 0))
            self._points, self._width = halved, self._width * 2
        at = elapsed // self._width
        self._points[at] = max(nbytes, self._points.get(at, 0))

    def _resident(self) -> int:
        """0 if it cannot be read."""
        try:
            if self._file is not None:
                return int(os.pread(self._file, 128, 0).split()[1]) * mmap.PAGESIZE
        except (OSError, ValueError, IndexError):  # the program has closed the file
            self._file = None
        return int(self._process.memory_info().rss) if self._process else 0


if sys.platform == "linux":
    from resource import RUSAGE_SELF, getrusage

    def _highest_ever() -> int:
        """When this rises, it shows even a peak that came and went between two looks."""
        return getrusage(RUSAGE_SELF).ru_maxrss * 1024

else:

    def _highest_ever() -> int:
        return 0

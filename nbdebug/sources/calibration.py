"""What a mark adds to the time of a small statement. It is taken off the lines' times."""

from __future__ import annotations

from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

from nbdebug.arrays import kernels
from nbdebug.recorder.rows import Thread
from nbdebug.sources import marks
from nbdebug.sources.marks import NEVER, Mark, Passes, Tally, Timer

_PASSES = 60
_FEWEST_ROUNDS, _MOST_ROUNDS = 15, 200
Tap = Callable[[None], Any]


class MarkCosts(NamedTuple):
    """In nanoseconds."""

    reading: float = 0  # a line's mark
    counting: float = 0  # one that reads no clock
    call: float = 0  # those of a function, but for the reading as it ends


class Calibration:
    """It stands in for the marks' hooks during a rehearsal."""

    def __init__(self) -> None:
        self._rounds: list[MarkCosts] = []
        self._function = Mark(None, None, None)
        self._lines = [Mark(None, None, self._function) for _ in range(2)]
        self._passes = Passes(Mark(None, None, self._function))
        self._passes.count, self._passes.hot = 0, False
        self._gate = Mark(None, None, None)
        self._timer = Timer(kernels.thread_key(), Thread(0), self, None, NEVER)
        self._callee = _callee_with(Mark(None, None, None))

    def add_tally(self, mark: Mark, parent: Tally, timer: Timer) -> Tally:
        parent.children[mark] = tally = Tally(mark, parent, NEVER)
        tally.is_resting = True
        return tally

    def rehearse(self) -> None:
        """Time the same statements with marks and without."""
        (first, second), gate = (line.begin_resting for line in self._lines), self._gate.is_resting
        is_hot = self._passes.is_hot
        self._timer.key = kernels.thread_key()
        before = marks.swap_timer(self._timer)
        try:
            plain, lines = _warm(_plain), _warm(_marked, is_hot, first, second)
            gates = _warm(_marked, is_hot, gate, gate)
            calls = _warm(_calling, self._callee) - _warm(_calling, _callee)
        finally:
            marks.swap_timer(before)
        count = (gates - plain) / (3 * _PASSES)
        reading = ((lines - plain) / _PASSES - count) / 2
        self._rounds.append(MarkCosts(reading, count, calls / _PASSES - 2 * reading))
        if len(self._rounds) > _MOST_ROUNDS:
            del self._rounds[::2]

    def result(self) -> MarkCosts:
        while len(self._rounds) < _FEWEST_ROUNDS:
            self.rehearse()
        return MarkCosts(*(max(median(each), 0) for each in zip(*self._rounds, strict=True)))


def _warm(timed: Callable[..., int], *arguments: Any) -> int:
    timed(_PASSES // 4, *arguments)
    return timed(_PASSES, *arguments)


def _plain(passes: int) -> int:
    total, started = 0, kernels.now()
    for number in range(1000, 1000 + passes):
        if number % 9973:
            total += number
    return kernels.now() - started


def _marked(passes: int, is_hot: Tap, first: Tap, second: Tap) -> int:
    total, started = 0, kernels.now()
    for number in range(1000, 1000 + passes):
        if is_hot(None):
            break
        if number % 9973 if first(None) else None:
            if second(None):
                total += number
    return kernels.now() - started


def _calling(passes: int, callee: Callable[[float], float]) -> int:
    total, started = 0.5, kernels.now()
    for _ in range(passes):
        total = callee(total)
    return kernels.now() - started


def _callee(number: float) -> float:
    return number * 0.5 + 1.0


def _callee_with(function: Mark) -> Callable[[float], float]:
    enter, leave = function.enter, function.leave_activated
    begin = Mark(None, None, function).begin_resting

    def callee(number: float) -> float:
        try:
            enter(None)
            return number * 0.5 + 1.0 if begin(None) else number
        finally:
            leave(None)

    return callee

"""Timing the lines of one recording: all that the marks leave to Python, and the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from nbdebug.arrays import kernels
from nbdebug.instrument import table
from nbdebug.recorder import faults
from nbdebug.recorder.recorder import Recorder
from nbdebug.run.lines import LineCost, LineCosts
from nbdebug.run.source import Frame
from nbdebug.sources import marks, resting
from nbdebug.sources.calibration import Calibration, MarkCosts
from nbdebug.sources.frames import PROBATION
from nbdebug.sources.holdings import holdings_of
from nbdebug.sources.marks import LONG_NANOS, NEVER, Mark, Tally, Timer
from nbdebug.sources.memory import Gauge
from nbdebug.sources.resting import Work, work_of

_NANOS_BETWEEN_LOOKS = 10_000_000
_LEAST_BYTES = 1_000_000  # below this, the allocator and the recorder make the figure
_MOST_TALLIES = 50_000  # past this, functions are no longer told apart by who called them
_FEWEST_CALIBRATED = 2_000  # marks


class LineTiming:
    def __init__(self, recorder: Recorder, has_network: Callable[[], bool]) -> None:
        options = recorder.control.options
        self._recorder, self._has_network = recorder, has_network
        self._may_rest = not (options.tap_all or options.trace_memory)
        self._clock = recorder.given_clock
        self._nanos = self._clock or kernels.now
        self._timers: dict[int, Timer] = {}
        self._tallies: list[Tally] = []
        self._variables: dict[str, Any] = {}
        self._older: dict[str, int] = {}  # the ids of the variables' values at the start
        self._memory = self._peak = 0
        self._peak_line: Tally | None = None
        self._is_running = False
        self._calibration = Calibration()
        self.note_activation = marks.note_activation

    def start(self, variables: dict[str, Any] | None) -> None:
        self.watch(variables)
        self.gauge = Gauge()
        self._main = self.timer_for(kernels.thread_key())
        self._is_running = True
        self.gauge.start()
        marks.set_hooks(self)

    def watch(self, variables: dict[str, Any] | None) -> None:
        """These are the cell's."""
        self._variables = {} if variables is None else variables
        self._older = {name: id(value) for name, value in dict.copy(self._variables).items()}

    def begin(self) -> None:
        """The program's time starts now."""
        self._main.restart()
        self._main.is_main = True
        self._main.due = self._main.since + _NANOS_BETWEEN_LOOKS

    def stop(self) -> None:
        if not self._is_running:
            return
        self._is_running = False
        marks.set_hooks(None)
        if self._main.key == kernels.thread_key():
            self._main.due = 0
            self._main.switch(self._main.root)
        self.gauge.close()
        for tally in self._tallies:
            tally.mark.latest = None

    def finish(self) -> LineCosts:
        """This also adds the runs that rested to their nodes' totals."""
        most_steps = max((log.begun for log in self._recorder.retention.loops), default=1)
        most_steps = max([most_steps, *(log.passes for log in self._recorder.retention.loops)])
        for tally in self._tallies:
            if tally.sums or tally.notes is not None:
                resting.finish(tally, most_steps)
        has_many = sum(t.readings + t.counts for t in self._tallies) > _FEWEST_CALIBRATED
        self._marks = self._calibration.result() if has_many and not self._clock else MarkCosts()
        merged: dict[tuple[tuple[Frame, ...], bool], list[Tally]] = {}
        for timer in list(self._timers.values()):
            for stack, tally in _lines_under(timer.root):
                merged.setdefault((stack, timer is not self._main), []).append(tally)
                info = tally.mark.info.function
                self._recorder.sources[info.file] = info.source
        at_peak = (stack for (stack, _), each in merged.items() if self._peak_line in each)
        variables, self._variables = dict.copy(self._variables).items(), {}
        named = [(name, value) for name, value in variables if type(name) is str]
        is_new = {name: self._older.get(name) != id(value) for name, value in named}
        return LineCosts(
            tuple(self._cost(*key, tallies) for key, tallies in merged.items()),
            self._program_nanos(self._main.root),
            self.gauge.series(),
            next(at_peak, ()),
            holdings_of(
                ((name, value) for name, value in named if is_new[name] and name[:1] != "_"),
                (value for name, value in named if not is_new[name]),
            ),
        )

    # For the marks.

    def timer_for(self, key: int) -> Timer:
        if (timer := self._timers.get(key)) is None:
            thread = self._recorder.core.thread()
            with self._recorder.muted():
                timer = self._timers[key] = Timer(key, thread, self, None, LONG_NANOS)
            timer.clock = self._clock
            timer.restart()
        return timer

    def add_tally(self, mark: Mark, parent: Tally, timer: Timer) -> Tally:
        started, found = self._nanos(), None
        if isinstance(mark.info, table.Function):
            found = parent  # recursion is folded
            while found is not None and found.mark is not mark:
                found = found.parent
            if found is None and len(self._tallies) > _MOST_TALLIES and parent is not timer.root:
                found = mark.under(timer.root, timer)
        if found is None:
            found = Tally(mark, parent, PROBATION + 1 if mark.gate and self._may_rest else NEVER)
            self._tallies.append(found)
        parent.children[mark] = found
        timer.thread.spent += self._nanos() - started
        return found

    def review(self, tally: Tally, timer: Timer) -> None:
        started = self._nanos()
        try:
            # A tensor's ops lead on to those of its backward pass, which the taps must have seen.
            resting.review(tally, not (self._has_network() and tally.mark.gate.has_met_tensors))
        except Exception as error:
            faults.absorb(self._recorder, error)
        timer.thread.spent += self._nanos() - started

    def note_start(self, timer: Timer) -> None:
        """A thread comes to the user's code. It may be a new one, with a dead one's number."""
        if timer is not self._main and timer.thread is not (now := self._recorder.core.thread()):
            timer.thread = now
            timer.restart()

    def look_round(self, timer: Timer, ended: Tally, is_small: bool) -> None:
        """In the cell's thread, now and then, and after each line that took long."""
        started = self._nanos()
        timer.due = timer.since + _NANOS_BETWEEN_LOOKS
        try:
            if self._is_running:
                self.gauge.start()  # a fork stops it
                if is_small and not self._clock:
                    self._calibration.rehearse()  # now, while the machine is as the line has it
            self._read_memory(ended)
            timer.note_idle()
        except Exception as error:
            faults.absorb(self._recorder, error)
        timer.thread.spent += self._nanos() - started

    def _read_memory(self, ended: Tally) -> None:
        (memory, high), work = self.gauge.read(), work_of(ended)
        work.most_bytes = max(work.most_bytes, high - self._memory)
        if high > self._peak:
            work.raised_bytes += high - self._peak
            self._peak = high
            if work.raised_bytes > _LEAST_BYTES:
                self._peak_line = ended
        self._memory = memory

    def _program_nanos(self, tally: Tally) -> int:
        reading, count, call = self._marks
        own = tally.own_nanos + tally.readings * reading + tally.counts * count + tally.calls * call
        return max(round(tally.nanos - own), 0)

    def _cost(self, stack: tuple[Frame, ...], in_thread: bool, tallies: list[Tally]) -> LineCost:
        """There is a tally for each thread, and for each statement that starts on the line."""
        nanos, works = sum(map(self._program_nanos, tallies)), list(map(work_of, tallies))
        gates = (each for tally in tallies for each in tally.children.values() if each.mark.gate)
        merged = Work()
        for work in (*works, *map(work_of, gates)):
            for calls in work.calls.values():
                merged.add_calls(*calls)
        peak = max(max(work.most_bytes for work in works), sum(w.raised_bytes for w in works))
        by_statement: dict[Mark, int] = {}
        for tally in tallies:
            by_statement[tally.mark] = by_statement.get(tally.mark, 0) + tally.runs
        return LineCost(
            stack,
            max(tally.mark.info.span.end_line for tally in tallies),
            max(by_statement.values()),
            nanos,
            min(sum(tally.waiting_nanos for tally in tallies), nanos),
            max(sum(tally.op_nanos for tally in tallies), 0),
            peak if peak >= _LEAST_BYTES else 0,
            tuple(merged.calls.values()),
            in_thread,
        )


def _lines_under(root: Tally) -> Iterator[tuple[tuple[Frame, ...], Tally]]:
    pending: list[tuple[tuple[Frame, ...], Tally]] = [((), root)]
    while pending:
        stack, tally = pending.pop()
        if tally.mark is not None and isinstance(line := tally.mark.info, table.Line):
            stack = (*stack, Frame(line.span.file, line.span.line, line.function.name))
            yield stack, tally
        below = [each for each in list(tally.children.values()) if each.parent is tally]
        pending += [(stack, each) for each in reversed(below)]

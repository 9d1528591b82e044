"""The recorder: capture and the graph executor report each execution to it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from functools import partial
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nbdebug.run import repeating, steady
from nbdebug.run.arrays import MOST_ARRAYS, LiveArrays
from nbdebug.run.call_starts import CallStarts
from nbdebug.run.control import Control
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.events import EventLog
from nbdebug.run.injector import Injector
from nbdebug.run.live import (
    LoopLog,
    NodeLog,
    Number,
    Operand,
    Output,
    Pass,
    Recheck,
    Record,
    ThreadState,
)
from nbdebug.run.model import Array, Failure, Node, SessionCall, Unseen
from nbdebug.run.names import UniqueNames
from nbdebug.run.observing import Result, observe
from nbdebug.run.options import RecordOptions, parse_size
from nbdebug.run.placements import Placements
from nbdebug.run.retention import PROFILE_WINDOW, WINDOW, Retention
from nbdebug.run.source import Source
from nbdebug.run.tallies import Tallies
from nbdebug.run.tracing import TracingClock
from nbdebug.run.values import Seen

if TYPE_CHECKING:
    from nbdebug.run.graph_calls import GraphLogs
    from nbdebug.run.stopping import Prompt

T = TypeVar("T")
_NO_RECHECK = Recheck()
_NUMPY_VALUES = np.ndarray, np.generic


class Recorder:
    def __init__(self, options: RecordOptions) -> None:
        is_builtin = type(options.clock) is BuiltinFunctionType
        clock = options.clock if is_builtin else partial(self._unrecorded, options.clock)
        self.tracer = TracingClock(clock) if options.trace_memory else None
        self.clock: Callable[[], int] = self.tracer or clock
        self.control = Control(options, 0, None)
        window = PROFILE_WINDOW if options.profile and not options.prompt else WINDOW
        self.retention = Retention(parse_size(options.budget), window)
        self.outside, self.window = self.retention.outside, self.retention.window
        self.arrays = LiveArrays()
        self.events = EventLog(self.arrays, self.retention)
        self.placements = Placements(self.arrays, self.retention)
        self.injector = Injector(self, options.inject) if options.inject else None
        self.names = UniqueNames()
        self.logs: dict[str, NodeLog] = {}
        self.aliases: dict[str, tuple[NodeLog, int]] = {}
        self.variables: dict[str, Output] = {}
        self.graphs: dict[int, GraphLogs] = {}
        self.session_loop: LoopLog | None = None
        self.session_call: SessionCall | None = None
        self.call_starts = CallStarts(self.retention.budget // 10)
        self.sources: dict[str, Source] = {}
        self.unseen: dict[Unseen, None] = {}
        self.failure: Failure | None = None
        self.fault: Exception | None = None
        self.closed = False  # stopped, finished or faulty: nothing more is recorded
        self.stopped = False
        self.prompt: Prompt | None = None
        self.on_close: Callable[[], None] | None = None
        self.on_tick: Callable[[], None] | None = None  # called often, from any thread
        self.lock = threading.RLock()
        self.ids = itertools.count()
        self.latest_id = -1
        self.latest_step = self.outside
        self._tallies = Tallies()
        self._threads = threading.local()
        self._thread_numbers = itertools.count()
        self._tracked_at_last_tidy = 0
        self.main_thread = self.thread()
        self.started = self.clock()

    repeat = repeating.repeat

    def stop_recording(self) -> None:
        self.closed = True
        if self.on_close is not None:
            self.on_close()

    def release(self) -> None:
        """Let go of the values now: the working objects refer to each other in cycles."""
        self.stop_recording()
        if self.tracer:
            self.tracer.close()
        self.arrays.close()
        self.retention.close()
        self.placements.close()
        self.events.events.clear()
        self.graphs.clear()
        self.call_starts.clear()
        self.variables.clear()

    def thread(self) -> ThreadState:
        state: ThreadState | None = getattr(self._threads, "state", None)
        if state is None:
            state = self._threads.state = ThreadState(next(self._thread_numbers))
        return state

    def add_node(self, node: Node) -> NodeLog:
        """Begin a node's log. Its name must have come from `names`."""
        log = self.logs[node.name] = NodeLog(node)
        return log

    def begin_pass(self, log: LoopLog, number: int, length: int | None, outer: Pass) -> Pass:
        where = self.retention.begin_pass(log, number, length, outer)
        if outer is self.outside:
            self.latest_step = where
            if self.control.counts_steps and self.control.begin_step(where.step):
                where.keeping = where.step.whole = where.step.pinned = True
                self.control.first_id = self.latest_id + 1
                if self.control.watching and log is not self.session_loop:
                    self.placements.checkpoint(where, self.latest_id + 1)
                self.unsteady()
        if self.on_tick is not None:
            self.on_tick()
        return where

    def end_step(self, where: Pass) -> None:
        if where.step is self.control.target:
            self.control.end_step(where, had_ops=self.latest_id >= self.control.first_id)
            self.unsteady()

    def unsteady(self) -> None:
        """Send every node's next execution the full way, as what is watched has changed."""
        for log in list(self.logs.values()):
            log.steady = None
            log.watches.clear()

    def record(
        self,
        log: NodeLog,
        arguments: list[Operand],
        values: Sequence[Any],
        where: Pass,
        ended: int,
        nanos: int,
        thread: int,
        result: Result = Result.COMPUTED,
        target: Array | None = None,
        extra_ops: dict[int, tuple[DebugOp, ...]] | None = None,
    ) -> Record:
        """Record any execution. `values` has one item per slot, None where a slot is empty."""
        tracer = self.tracer if result is not Result.FOUND else None
        traced = (tracer.peak, tracer.growth) if tracer else None
        with self.lock:
            self.latest_id = execution_id = next(self.ids)
            index = self._count(log, where)
            outputs, seen, reused, allocated = [], [], [], 0
            for slot, value in enumerate(values):
                if value is None:
                    continue
                output = Output() if issubclass(type(value), _NUMPY_VALUES) else Number()
                output.place(execution_id, log, index, slot, where, ended)
                output.key = id(value)
                outputs.append(output)
                extra = extra_ops.get(slot, ()) if extra_ops else ()
                seen.append(observe(self, output, value, result, extra))
                if self.arrays.entry(value) is not None:
                    reused.append(value)
                allocated += self._track(output, value, result, target)
            if traced is not None:
                traced = max(traced[0], allocated), max(traced[1], allocated)
            timing = ended, nanos, allocated, thread, traced
            record = Record(execution_id, log, index, where, arguments, tuple(outputs), *timing)
            self.window.append(record)
            # A graph's kernels hand arrays on, but never write to them.
            overwritten = [] if log.output_dtypes or result is Result.FOUND else reused
            recheck = self._retain(record, seen, overwritten if target is None else [target])
            tally = self._tallies.count(record)
            is_special = extra_ops or (self.injector and self.injector.aimed_at(log.node.name))
            if tally and len(values) == len(outputs) == 1 and not is_special:
                state = record, tally, values[0], seen[0], bool(reused), result, recheck
                steady.settle(log, steady.steady_state(self, *state), values[0], arguments)
            else:
                log.steady = None
        self.tidy()
        return record

    def add_alias(self, name: str, output: Output, value: Any) -> None:
        """Give an output a second name, and watch it if that name is watched."""
        log = output.log
        self.aliases[name] = log, output.slot
        log.aliases.append(name)
        log.watches.clear()
        log.steady = None
        if output.facts.debug_ops or not self.control.debug_ops(log, output.layout.dtype):
            return
        with self.lock:
            seen = observe(self, output, value, Result.COMPUTED)
            for record in self.retention.recent():
                if record.id == output.id:
                    arrays = [_copyable(o, seen) if o is output else None for o in record.outputs]
                    self.retention.pin(record, arrays)
            self._test(output, seen)

    def _count(self, log: NodeLog, where: Pass) -> int:
        index, step = log.count, where.step
        log.count = index + 1
        log.first_id = log.first_id if index else self.latest_id
        step.log.loop.executions += 1
        if log.step is not step:
            log.step = step
            log.steps += 1
        return index

    def _track(self, output: Output, value: Any, result: Result, target: Array | None) -> int:
        kind = type(value)
        if target is not None:
            self.arrays.note_write(target, output, whole=False)
        elif issubclass(kind, np.ndarray):
            allocated = self.arrays.adopt(value, output, is_new=result is not Result.FOUND)
            if result is Result.IN_PLACE:
                self.arrays.note_write(value, output, whole=True)
            return allocated
        else:
            self.arrays.note_scalar(value, output)
        return 0

    def _retain(self, record: Record, seen: list[Seen], overwritten: list[Any]) -> Recheck:
        control, retention = self.control, self.retention
        arrays = list(map(_copyable, record.outputs, seen))
        selected = control.selection.narrows and any(o.facts.debug_ops for o in record.outputs)
        retention.offer(record, arrays, selected)
        recheck = _NO_RECHECK
        if control.checks:
            recheck = self.events.inspect(record, seen, arrays, overwritten)
        if control.filter is not None:
            for output, array, view in zip(record.outputs, arrays, seen, strict=True):
                if array is not None and output.value is None:
                    retention.hold_for_step(output, array)
                self._test(output, view)
                if control.halt and control.halt.output is output:
                    retention.pin(record, arrays)
        return recheck

    def _test(self, output: Output, seen: Seen) -> None:
        timestamp = (output.ended - self.started) // 1000
        self._unrecorded(partial(self.control.test, output, seen, timestamp))

    def _unrecorded(self, function: Callable[[], T]) -> T:
        """Call the user's code for the recorder's own ends: a filter, or a clock."""
        thread = self.thread()
        was_busy, thread.busy = thread.busy, True
        try:
            return function()
        finally:
            thread.busy = was_busy

    def tidy(self) -> None:
        """Keep the cost of knowing the program's live arrays bounded, however many it holds."""
        self.arrays.count_survivors_if_many()
        entries = self.arrays.entries
        growth = len(entries) - self._tracked_at_last_tidy
        if growth > WINDOW:
            with self.lock:
                for entry in list(entries.values())[-growth - WINDOW :]:
                    output = entry.output
                    if output.id < self.latest_id - WINDOW and output.id not in self.retention.kept:
                        output.value = None
                if len(entries) > MOST_ARRAYS:
                    self.arrays.forget_oldest()
        if not 0 <= growth <= WINDOW:
            self._tracked_at_last_tidy = len(entries)
        if self.on_tick is not None:
            self.on_tick()


def _copyable(output: Output, seen: Seen) -> Array | None:
    return None if output.facts.missing else seen.array

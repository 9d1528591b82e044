"""The Recorder: the one way in which a source writes what it saw."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from nbdebug import ops
from nbdebug.arrays.adapter import Seen, describe, load_adapters, nature_of
from nbdebug.checks import screens
from nbdebug.checks.registry import Observation, all_checks
from nbdebug.recorder import codes, rows
from nbdebug.recorder.call_starts import CallStarts
from nbdebug.recorder.control import Control
from nbdebug.recorder.core import Core
from nbdebug.recorder.handover import Handover
from nbdebug.recorder.inspection import Execution, Inspector
from nbdebug.recorder.late import LateChecks
from nbdebug.recorder.options import RecordOptions, parse_size
from nbdebug.recorder.placements import Placements
from nbdebug.recorder.retention import PROFILE_WINDOW, WINDOW, Retention
from nbdebug.recorder.rows import LoopLog, NodeLog, Pass, Row, Stale, Treatment
from nbdebug.recorder.tracing import TracingClock
from nbdebug.recorder.treating import apply_debug_ops, treatment_for
from nbdebug.run import health
from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.evidence import NoteKind
from nbdebug.run.model import Array, Failure, Loop, Node, SessionCall, Unchecked, Unseen
from nbdebug.run.names import UniqueNames
from nbdebug.run.run import Run
from nbdebug.run.source import Source, Span
from nbdebug.run.tables import EXPECTED_CAUSES

NODE_BYTES = 4_260  # roughly what a node costs, here and in the Run
_FREE_NODE_BYTES = 74_000_000  # nodes count against the budget past this
_MANY_NODES = 2_000  # past this, trends are coarser
_TICK_NANOS = 20_000_000


class Listener(Protocol):
    """It follows a recording while that runs."""

    def tick(self) -> None: ...
    def watched(self, row: Row) -> None: ...


class Recorder:
    """Sources call the methods of the first section. Compiled ones call `core.record` directly."""

    def __init__(self, options: RecordOptions) -> None:
        # Not from a tap: the program may be in a loop over `sys.modules`.
        load_adapters()
        all_checks()
        clock = None if options.clock is time.perf_counter_ns else self._muting(options.clock)
        self.given_clock = clock
        self.tracer = TracingClock(clock or options.clock) if options.trace_memory else None
        window = PROFILE_WINDOW if options.profile and not options.prompt else WINDOW
        self.retention = Retention(parse_size(options.budget), window)
        self.core = core = Core(_Hooks(self), self.tracer or clock, self.retention)
        self.inspector = Inspector(core.storage, self.retention, self._note_skipped)
        self.inspector.markers = {id(n): n for n in (np.nan, np.inf, math.nan, math.inf)}
        self.late = LateChecks(core, self.inspector)
        self.placements = Placements(core.storage, self.retention)
        self.call_starts = CallStarts(self.retention.budget // 10)
        self.names = UniqueNames()
        self.logs: dict[str, NodeLog] = {}
        self.aliases: dict[str, tuple[NodeLog, int]] = {}
        self.variables: dict[str, Row] = {}
        self.call_ops: dict[NodeLog, dict[int, tuple[DebugOp, ...]]] = {}  # a call's own watches
        self.session_call: SessionCall | None = None
        self.sources: dict[str, Source] = {}
        self.unseen: dict[Unseen, None] = {}
        self.unchecked: dict[tuple[str, str], list[Any]] = {}  # the count and the first place
        self.more_notes: Callable[[], dict[str, NoteKind]] = dict
        self.failure: Failure | None = None
        self.fault: Exception | None = None
        self.is_stopped = False  # by `-f`, `-t` or the prompt
        self.states: dict[type, Any] = {}  # what each kind of source keeps for this recording
        # Given the Run so far and the paused frame's variables: the next `run` command, if any.
        self.prompt: Callable[[Run, dict[str, Any]], RecordOptions | None] | None = None
        self.listener: Listener | None = None
        self.on_new_type: Callable[[type], None] | None = None
        # Given the row of a call that has made a NaN or an Inf: the rows inside it that did.
        self.look_inside: Callable[[Row], list[Row]] | None = None
        self.handover: Handover | None = None  # if a history follows values from cell to cell
        self.give_way: Callable[[], None] | None = None  # ends a recording that nobody asked for
        self.on_close: Callable[[], None] | None = None
        self.main_thread = core.thread()
        self.set_control(Control(options, 0, None))
        self.started = core.now()

    # What sources call.

    def add_node(self, node: Node) -> NodeLog:
        """Begin a node's log. Its name must have come from `names`."""
        log = self.logs[node.name] = NodeLog(node, len(self.logs))
        op = ops.of(node)
        log.is_view, log.is_move = "view" in op.families, "move" in op.families
        log.is_elementwise, log.is_select = "elementwise" in op.families, op.name == "Select"
        if op.uninitialized and op.writes:  # a resize, which keeps what was there
            log.muted |= screens.UNWRITTEN
        if len(self.logs) * NODE_BYTES > _FREE_NODE_BYTES:
            self.retention.used += NODE_BYTES
        if len(self.logs) == _MANY_NODES:
            self.core.trend_points //= 8
        return log

    def has_room_for(self, scopes: int) -> bool:
        """Whether a source that has this many scopes may begin another, with nodes of its own."""
        return (
            max(len(self.logs), scopes // 4) * NODE_BYTES
            < _FREE_NODE_BYTES + self.retention.budget * 51 // 64
        )

    def add_loop(self, loop: Loop) -> LoopLog:
        return self.retention.add_loop(loop)

    def record(
        self,
        log: NodeLog,
        arguments: Sequence[Any],
        values: Sequence[Any],
        where: Pass,
        how: int = codes.COMPUTED,
        ended: int | None = None,
        nanos: int = 0,
    ) -> Row:
        """Record an execution. `values` has one item for each slot, None where a slot is empty."""
        core = self.core
        row = rows.new_row()
        row.log, row.where, row.thread = log, where, core.thread().number
        row.ended, row.nanos = core.now() if ended is None else ended, nanos
        for argument in arguments:
            rows.add_argument(row, argument)
        core.record(row, list(values), how, None)
        return row

    def record_row(
        self, row: Row, log: NodeLog, value: Any, where: Pass, how: int, nanos: int = 0
    ) -> Row:
        """The same, for a row that has its arguments. `value` is as `Core.record` takes it."""
        row.log, row.where, row.thread = log, where, self.core.thread().number
        row.ended, row.nanos = self.core.now(), nanos
        self.core.record(row, value, how, None)
        return row

    def skip_executions(self, log: NodeLog, index: int) -> None:
        """For a replay, which has gaps: give the node's next execution this index."""
        log.count = index

    def skip_passes(self, loop: LoopLog, number: int) -> None:
        loop.begun = number

    def record_exception(
        self, row: Row, operands: tuple[Array | None, ...] | None = None, **details: Any
    ) -> None:
        """Note that an execution with no outputs raised. `operands` are as it read them."""
        with Execution(self.inspector, row, None) as op:
            event = self.inspector.add(Observation("exception", details), row, op)
        event.operands = event.operands if operands is None else operands

    def add_event(self, row: Row, kind: str, details: Mapping[str, Any]) -> dict[str, Any]:
        """Note what a source saw of a recorded execution. It may add to the details later."""
        with self.core.lock, Execution(self.inspector, row, None) as op:
            return self.inspector.add(Observation(kind, details, "execution"), row, op).details

    def rename(self, log: NodeLog, name: str) -> None:
        """The name must have come from `names`."""
        self.logs[name] = self.logs.pop(log.node.name)
        log.node.name = name

    def as_rewritten(self, row: Row, write: Row, value: Any) -> Stale:
        """For a replay: an operand that was read after a write, and as `value` if that is known."""
        traits = (row.form.traits | write.form.traits) & codes.BAD
        self.hide(row)  # the checks must not find its array as it was before the write
        if value is not None:
            found = health.check(value)[0]
            traits = codes.HAS_NAN * (found.nan > 0) | codes.HAS_INF * (found.inf > 0)
            row.address = self.core.storage.add(value, row, 0, False).address
        return rows.stale(row, write, traits, -math.inf, math.inf)

    def hide(self, row: Row) -> None:
        """For a replay: the array that was recorded for this row no longer stands for it."""
        row.address = 0

    def add_alias(self, name: str, row: Row, value: Any) -> None:
        """Give an output a second name, and watch it if that name is watched."""
        log, old = row.log, row.form
        self.aliases[name] = log, old.treatment.slot
        log.aliases += (name,)
        if old.treatment.names or not self.control.debug_ops(log, old.treatment.dtype):
            if self.control.selection.narrows or self.control.selection.denying:
                _treat_again(log)
            return
        _treat_again(log)
        with self.core.lock:
            self.core.measure_again(row, value)
            try:
                if head := self.retention.in_window(row.id):
                    self.retention.pin(head)
                self.watch(row)
            finally:
                row.live = row.seen = None

    def watch_in_call(self, watched: dict[NodeLog, dict[int, tuple[DebugOp, ...]]]) -> None:
        """Set the debug ops that a `Session.run` call adds, by node and slot."""
        for log in {*watched, *self.call_ops}:
            if watched.get(log) != self.call_ops.get(log):
                _treat_again(log)
        self.call_ops = watched

    def end_step(self, where: Pass) -> None:
        if where.step is self.control.target:
            self.control.end_step(where, had_ops=self.core.latest_id >= self.control.first_id)
            self.set_control(self.control)

    def note_unchecked(self, what: str, reason: str, place: Span | None, count: int = 1) -> None:
        self.unchecked.setdefault((what, reason), [0, place])[0] += count

    def note_marker(self, number: float) -> None:
        """The program spelt out this NaN or infinity."""
        markers = self.inspector.markers
        if len(markers) > WINDOW:
            del markers[list(markers)[WINDOW // 2]]
        markers[id(number)] = number

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Record nothing of this thread, as when the recorder itself runs the user's code."""
        thread = self.core.thread()
        was_muted, thread.is_muted = thread.is_muted, True
        try:
            yield
        finally:
            thread.is_muted = was_muted

    # For whoever began the recording.

    def set_control(self, control: Control) -> None:
        """Follow a `run` command from now on, or what it now watches."""
        self.control, core = control, self.core
        core.checks, core.counts_steps = control.checks, control.counts_steps
        self.inspector.fetches = control.filter is not None
        core.is_halting = control.halt is not None
        core.screens = screens.NONFINITE | screens.STALE_VIEW if control.checks else 0
        core.screens |= screens.WATCHED if self.tracer else 0
        for log in list(self.logs.values()):
            _treat_again(log)

    def listen(self, listener: Listener | None) -> None:
        self.listener = listener
        self.core.next_tick = 0 if listener else 1 << 62

    def stop_recording(self) -> None:
        self.core.is_closed = True
        if self.on_close is not None:
            self.on_close()

    def release(self) -> None:
        """Let go of the values now. Some of the core's objects refer to each other."""
        self.stop_recording()
        if self.tracer:
            self.tracer.close()
        with self.core.lock:
            self.core.close()
            for log in self.logs.values():
                log.form = log.specialisation = log.tag = log.trend = None
                log.node = rows.NO_NODE.node  # the Run has it now, and it leads back here
        self.placements.close()
        for held in (self.inspector.events, self.states, self.call_starts, self.variables):
            held.clear()

    def watch(self, row: Row) -> None:
        """Apply the debug ops and the filter to an output that is being recorded."""
        control, treatment = self.control, row.form.treatment
        seen = row.seen or describe(row.live)
        if row.form.traits & codes.UNINITIALIZED:
            seen = Seen(seen.layout, None, "uninitialized")
        apply_debug_ops(row, seen)
        if self.listener is not None and treatment.is_selected:
            self.listener.watched(row)
        if control.filter is None or not treatment.names:
            return
        if row.copy is None and treatment.keeps_value and seen.is_readable:
            self.retention.hold_for_step(row)
        is_expected = seen.layout.is_labelled and self._has_expected_gaps(row)
        with self.muted():
            control.test(row, seen, (row.ended - self.started) // 1000, is_expected)
        if control.halt and control.halt.row is row:
            self.core.is_halting = True
            if head := self.retention.in_window(row.id):
                self.retention.pin(head)

    def all_unchecked(self) -> list[Unchecked]:
        return [
            Unchecked(what, count, place and place.file, place and place.line, reason)
            for (what, reason), (count, place) in self.unchecked.items()
        ]

    def _has_expected_gaps(self, row: Row) -> bool:
        """Whether a table's gaps came with the data, are by design, or were only carried along.

        An execution that is like an earlier one of its node has no event, so the latest speaks.
        """
        events = reversed(self.inspector.events if row.form.traits & codes.BAD else [])
        event = next((e for e in events if e.row.log is row.log and "routes" in e.details), None)
        if event is None:
            return False
        made = event.details["made"].get("nan")
        return made is None or made["cause"]["why"] in EXPECTED_CAUSES

    def _note_skipped(self, node: Node, reason: str) -> None:
        self.note_unchecked(f"`{node.expression or node.name}`", reason, node.span)

    def _muting(self, clock: Callable[[], int]) -> Callable[[], int]:
        def muted_clock() -> int:
            with self.muted():
                return clock()

        return muted_clock


class _Hooks:
    """What the core calls for something new. `core.Hooks` says when."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def classify(self, kind: type) -> int:
        if on_new_type := self._recorder.on_new_type:
            on_new_type(kind)
        return nature_of(kind)

    def treat(self, log: NodeLog, slot: int, value: Any, seen: Seen | None) -> Treatment:
        recorder = self._recorder
        control, own_ops = recorder.control, recorder.call_ops.get(log, {}).get(slot, ())
        treatment = treatment_for(
            log, slot, value, seen, recorder.core.nature(value), control, own_ops
        )
        if control.checks and treatment.missing not in ("objects", "mapped"):
            treatment.screens |= recorder.inspector.screens_for(log.node, treatment.dtype)
        if recorder.listener is not None and treatment.is_selected:
            treatment.screens |= screens.WATCHED
        return treatment

    def verify(self, row: Row, target: Any) -> None:
        """An operand that has one although its row has none was written to unseen. Feed it anew."""
        recorder, arguments = self._recorder, rows.arguments_of(row)
        if row.log.output_dtypes:
            return
        with Execution(recorder.inspector, row, target) as op:
            for at, operand in enumerate(op.arguments):
                if operand not in op.operands or operand.layout.is_bad or operand.is_uninitialized:
                    continue
                if not operand.has_unseen_bad_values():
                    continue
                value = recorder.core.storage.current_value(rows.row_of(arguments[at]))
                arguments[at] = recorder.core.operand(value)  # it may be there twice
                if not arguments[at].form.traits & codes.BAD:
                    arguments[at] = self._feed_again(row, at, operand.node, value)
        rows.set_arguments(row, arguments)
        look_inside, recorder.look_inside = recorder.look_inside, None
        if look_inside is not None and (inner := look_inside(row)):
            rows.add_hidden_operands(row, inner, len(row.log.node.keywords))

    def check_late(self, row: Row, seen: Seen) -> None:
        self._recorder.late.add(row, seen)

    def _feed_again(self, reader: Row, position: int, maker: Node, value: Any) -> Row:
        recorder, node = self._recorder, reader.log.node
        texts = node.attributes.get("arguments", ())
        name = recorder.names.take(f"{maker.name}/changed")
        feed = Node(name, "Feed", "feed", span=node.span, stack=node.stack)
        feed.expression = texts[position] if position < len(texts) else maker.name
        row = recorder.record(recorder.add_node(feed), [], [value], reader.where, codes.FOUND)
        recorder.core.storage.note_write(value, row, True)
        return row

    def inspect(self, row: Row, tripped: int, how: int, target: Any) -> None:
        recorder = self._recorder
        if recorder.tracer and how != codes.FOUND:
            recorder.tracer.charge(row)
        own = screens.WATCHED | screens.BAD_RESULT | screens.UNCOPIED
        with recorder.core.lock:
            if tripped & ~own:
                recorder.inspector.inspect(row, tripped, target)
            for output in rows.outputs_of(row) if tripped & own else ():
                recorder.watch(output)

    def step_began(self, where: Pass) -> None:
        recorder = self._recorder
        control, next_id = recorder.control, recorder.core.latest_id + 1
        if control.begin_step(where.step):
            where.keeping = where.step.is_whole = where.step.is_pinned = True
            control.first_id = next_id
            if control.watching and where.log.loop.span is not None:
                recorder.placements.checkpoint(where, next_id)
            recorder.set_control(control)

    def tick(self) -> None:
        core, listener = self._recorder.core, self._recorder.listener
        if listener is not None:
            core.next_tick = core.now() + _TICK_NANOS
            listener.tick()


def _treat_again(log: NodeLog) -> None:
    log.epoch += 1
    log.form = None

"""A segment is what one recording kept. The objects of its Run are made when they are looked at."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.recorder import codes, indexing, rows
from nbdebug.recorder.closing import final_rows, note_unread, notes_for
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Group, LoopLog, NodeLog, Pass, Row, Stale
from nbdebug.run.collector import collector_paused
from nbdebug.run.columns import LACKS_ROOM, Columns, Kind
from nbdebug.run.gathering import TASKS
from nbdebug.run.lazy import LazyList
from nbdebug.run.lines import LineCosts
from nbdebug.run.model import (
    Array,
    Checkpoint,
    Event,
    Execution,
    Loop,
    LoopPass,
    Node,
    Peak,
    Placement,
    Rewritten,
    Stop,
    Tensor,
    Totals,
    Trend,
)
from nbdebug.run.run import Run
from nbdebug.run.source import read_source

_MOST_PASSES = 12  # recursion can nest loops without end; the outermost and innermost are named
_MOST_PEAK_TENSORS = 1_000


def run_of(recorder: Recorder, ended: int | None = None) -> Run:
    """The Run of all that has been recorded. Unless it was stopped, the recording may go on."""
    wall = (recorder.core.now() if ended is None else ended) - recorder.started
    with recorder.core.lock, collector_paused():
        recorder.late.finish()
        segment = Segment(recorder)
        run = segment.run(recorder)
        if recorder.handover is not None:
            recorder.handover.take_stock(recorder.core.storage, segment.argument)
    run.wall_nanos = wall
    run.outside_nanos = max(wall - recorder.main_thread.spent, 0)
    return run


def finished_run(
    recorder: Recorder, ended: int | None = None, costs: LineCosts | None = None
) -> Run:
    """End a recording, and give its Run."""
    recorder.stop_recording()
    note_unread(recorder)
    run = run_of(recorder, ended)
    run.line_costs = costs
    for file in {line.stack[-1].file for line in costs.lines} if costs else ():
        run.sources.setdefault(file, copy(recorder.sources[file]))
    recorder.release()
    return run


class Segment:
    """It holds rows and nothing else of the recorder's, and is the `Index` of its Run."""

    def __init__(self, recorder: Recorder) -> None:
        self._unlink: Callable[[list[Row]], None] | None = None  # once the rows are its own
        self._started, self._control = recorder.started, recorder.control
        self._first_watched_id = recorder.control.first_id
        self._others = final_rows(recorder)  # those that the Run mentions apart from executions
        self._rows = recorder.retention.executions()
        self._nodes = _nodes(recorder)
        self._loops = {log: replace(log.loop) for log in recorder.retention.loops}
        self._tensors: dict[Row, Tensor] = {}
        self._executions: dict[Row, Execution] = {}
        self._passes: dict[Pass, tuple[LoopPass, ...]] = {recorder.core.outside: ()}

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._unlink and not is_finalizing():
            self._unlink(self._rows)

    def run(self, recorder: Recorder) -> Run:
        control, options = recorder.control, recorder.control.options
        run = Run(
            nodes={node.name: node for node in self._nodes.values()},
            executions=LazyList(self._execution, self._rows.copy),
            all_tensors=LazyList(self._tensor, self._mentioned),
            aliases={name: (log.node.name, slot) for name, (log, slot) in recorder.aliases.items()},
            variables={name: self._mention(row) for name, row in recorder.variables.items()},
            loops=self._finished_loops(recorder),
            events=[
                Event(
                    e.kind,
                    self._execution(e.row),
                    tuple(map(_frozen, e.operands)),
                    e.details,
                    e.variables,
                )
                for e in recorder.inspector.events
            ],
            unseen=list(recorder.unseen),
            unchecked=recorder.all_unchecked(),
            failure=recorder.failure,
            session_call=recorder.session_call,
            call_starts=recorder.call_starts.by_step(),
            peak=self._peak(recorder),
            mode="profile" if options.profile else "off" if options.no_debug else "debug",
            selective=control.selection.narrows,
            budget_bytes=recorder.retention.budget,
        )
        if halt := control.halt:
            tensor = self._mention(halt.row) if halt.row else None
            name = options.till_filter_pass if tensor else None
            run.stop = Stop(name, tensor, self._passes_of(halt.where))
        self._add_placements(run, recorder)
        run.kept_bytes = indexing.copied_bytes(self._mentioned())
        run.sources = _sources(run, recorder)
        run.note_kinds = notes_for(run, recorder)
        run.notes = list(run.note_kinds)
        if recorder.core.is_closed:
            self._unlink, run.index = indexing.unlink, self
        else:  # rows change while a recording goes on
            run.executions, run.all_tensors = list(run.executions), list(run.all_tensors)
        return run

    def execution(self, execution_id: int) -> Execution | None:
        row = indexing.find(self._rows, execution_id)
        return None if row is None else self._execution(row)

    def executions_of(self, node: Node) -> Sequence[Execution]:
        return LazyList(self._execution, self._rows_by_node.get, node.name, [])

    def tensors_by_node(self) -> dict[str, Sequence[Tensor]]:
        grouped = self._by_name(self._mentioned())
        return {name: LazyList(self._tensor, list, group) for name, group in grouped.items()}

    def columns(self, loops: list[Loop]) -> Columns:
        places = {loop: at for at, loop in enumerate(loops)}
        places_of_logs = {log: places[loop] for log, loop in self._loops.items() if loop in places}
        examples, figures = indexing.columns(
            self._mentioned(), places_of_logs, self._first_watched_id
        )
        kinds = [
            Kind(
                self._nodes[row.log],
                row.form.layout(),
                bool(self._debug_ops(row)),
                self._missing(row) in LACKS_ROOM,
            )
            for row in examples
        ]
        return Columns(kinds, *np.array(figures, np.intp).reshape(-1, 3).T)

    def _debug_ops(self, row: Row) -> tuple[str, ...]:
        if row.id < self._first_watched_id:  # going on from a stop discards its dumps
            return ()
        names: tuple[str, ...] = row.form.treatment.names
        return row.notes.get("debug_ops", names) if row.notes else names

    def _missing(self, row: Row) -> str:
        treatment = row.form.treatment
        if row.copy is not None and treatment.keeps_value:
            table = rows.table_of(row)
            return "" if table is None else str(table.missing)
        if row.form.traits & codes.UNINITIALIZED:
            return "uninitialized"
        if treatment.missing == "unwatched" and not self._control.checks:
            return "profile"
        missing: str = treatment.missing or (row.notes or {}).get("missing", "thinned")
        return missing

    @cached_property
    def _rows_by_node(self) -> dict[str, list[Row]]:
        return self._by_name(self._rows)

    def _by_name(self, listed: list[Row]) -> dict[str, list[Row]]:
        return {self._nodes[log].name: group for log, group in indexing.by_node(listed).items()}

    def _mentioned(self) -> list[Row]:
        if not hasattr(self, "_all_rows"):
            self._all_rows = indexing.mentioned(self._rows, self._others)
        return self._all_rows

    def _mentioned_so_far(self) -> list[Row]:
        return indexing.mentioned(self._rows, self._others)

    def _mention(self, row: Row) -> Tensor:
        self._others.append(row)
        return self._tensor(row)

    def _add_placements(self, run: Run, recorder: Recorder) -> None:
        noted = recorder.placements
        if noted.checkpoint_id:
            later = [row for row in self._rows if row.id >= noted.checkpoint_id]
            read = set(indexing.mentioned(later, []))
            used = {place.memory for place in (*noted.alive, *noted.found) if place.row in read}
            run.checkpoint = Checkpoint(
                noted.checkpoint_id,
                [Placement(self._mention(p.row), *p[1:]) for p in noted.alive if p.memory in used],
                [(number, content) for number, content in noted.contents.items() if number in used],
                [(number, mask) for number, mask in noted.unwritten.items() if number in used],
            )
        found = noted.found

        def placements() -> list[Placement]:
            known = set(self._mentioned())
            return [Placement(self._tensor(p.row), *p[1:]) for p in found if p.row in known]

        run.placements = LazyList(None, placements) if recorder.core.is_closed else placements()

    def _passes_of(self, where: Pass) -> tuple[LoopPass, ...]:
        chain = []
        while where not in self._passes:
            chain.append(where)
            assert where.outer is not None
            where = where.outer
        passes = self._passes[where]
        for level in reversed(chain):
            if len(passes) == _MOST_PASSES:
                passes = passes[:1] + passes[2:]
            passes = self._passes[level] = (*passes, LoopPass(self._loops[level.log], level.number))
        return passes

    def _tensor(self, row: Row) -> Tensor:
        if (tensor := self._tensors.get(row)) is not None:
            return tensor
        form, value = row.form, rows.value_of(row)
        treatment, notes = form.treatment, row.notes or {}
        tensor = self._tensors[row] = Tensor(
            self._nodes[row.log],
            treatment.slot,
            row.index,
            row.id,
            form.layout(),
            self._passes.get(row.where) or self._passes_of(row.where),
            row.ended - self._started,
            row.health,
            None if row.norm < 0 else row.norm,
            self._debug_ops(row),
            _frozen(value),
            notes.get("debug_values", {}),
            "" if value is not None else self._missing(row),
            notes.get("stored_summary"),
            rows.table_of(row),
            form.traits & (codes.LEFTOVERS | codes.UNINITIALIZED) == codes.LEFTOVERS,
            notes.get("unwritten"),
        )
        return tensor

    def argument(self, argument: Any) -> Any:
        kind = type(argument)
        if kind is Row:
            return self._tensor(argument)
        if kind is Stale:
            return Rewritten(self._tensor(argument.row), self._tensor(argument.write))
        return argument.kind(map(self.argument, argument.items)) if kind is Group else argument

    def _execution(self, row: Row) -> Execution:
        if (execution := self._executions.get(row)) is None:
            execution = self._executions[row] = Execution(
                row.id,
                self._nodes[row.log],
                (row.notes or {}).get("execution_index", row.index),
                tuple(map(self.argument, rows.arguments_of(row))),
                tuple(map(self._tensor, rows.outputs_of(row))),
                self._passes.get(row.where) or self._passes_of(row.where),
                row.ended - row.nanos - self._started,
                row.nanos,
                row.allocated,
                row.thread,
                *(row.notes or {}).get("traced", ()),
            )
        return execution

    def _finished_loops(self, recorder: Recorder) -> list[Loop]:
        whole: dict[LoopLog, set[int]] = {log: set() for log in self._loops}
        lacking: dict[LoopLog, set[int]] = {log: set() for log in self._loops}
        for step in recorder.retention.steps:
            log = step.log
            # If a thinned loop ran several times, one number stands for kept and dropped passes.
            if log in whole and step.is_whole and (log.begun <= log.passes or not log.is_thinned):
                whole[log].add(step.number)
                if step.lacks_values:
                    lacking[log].add(step.number)
        for log, loop in self._loops.items():
            loop.passes, loop.executions = log.passes, log.executions
            if loop.header == TASKS and loop.span is None:
                steps = {row.where.step for row in self._mentioned_so_far()}
                loop.tasks = {step.number: step.task for step in steps if step.task}
            loop.recorded_steps = sorted(whole[log])
            loop.kept_steps = sorted(whole[log] - lacking[log]) if self._control.watching else []
        return [loop for log, loop in self._loops.items() if log.begun]

    def _peak(self, recorder: Recorder) -> Peak:
        storage = recorder.core.storage
        alive = sorted(storage.alive_at_peak(), key=lambda pair: -pair[1])[:_MOST_PEAK_TENSORS]
        self._others += [row for row, _ in alive]
        tensors = LazyList(lambda pair: (self._tensor(pair[0]), pair[1]), alive.copy)
        listed = tensors if recorder.core.is_closed else list(tensors)
        return Peak(storage.peak_bytes, storage.peak_id if alive else None, listed)


def _nodes(recorder: Recorder) -> dict[NodeLog, Node]:
    """In order of first execution, and then those that never ran."""
    core, tracer = recorder.core, recorder.tracer
    specialisations, inputs = indexing.by_log(core.specialisations, core.unfiled_edges)
    nodes = {}
    for log in sorted(recorder.logs.values(), key=lambda log: log.first_id % (1 << 62)):
        node = nodes[log] = log.node if core.is_closed else log.node.copy()
        if not ops.is_graph_node(node):
            node.inputs = inputs.get(log, ())
        traced = tracer.totals.get(log, ()) if tracer else ()
        sums = log.count, log.nanos, log.allocated, log.output_bytes, log.steps, log.bad
        node.totals = Totals(*sums, *traced)
        node.signatures = LazyList(None, indexing.signatures, specialisations.pop(log, []))
        node.trend = Trend(array("d", log.trend)) if log.trend else []
        if not core.is_closed:
            node.signatures, node.trend = list(node.signatures), list(node.trend)
    return nodes


def _sources(run: Run, recorder: Recorder) -> dict[str, Any]:
    files = {frame.file for node in run.nodes.values() for frame in node.stack}
    files.update(loop.span.file for loop in run.loops if loop.span)
    files.update(frame.file for frame in (run.failure.stack if run.failure else ()))
    files.update(entry.file for entry in run.unchecked if entry.file)
    found = {file: recorder.sources.get(file) or read_source(file) for file in sorted(files)}
    # A cell that is run again has its old file name, and its Source then gets a new label.
    return {file: copy(source) for file, source in found.items() if source}


def _frozen(value: Array | None) -> Array | None:
    if value is not None:
        value.setflags(write=False)
    return value

"""From the recorder's working objects to a Run."""

from __future__ import annotations

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from nbdebug.run import health
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import nearest
from nbdebug.run.live import (
    Group,
    LoopLog,
    NodeLog,
    Operand,
    Output,
    Pass,
    Plain,
    Record,
    Stale,
    copy_of,
)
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
    TrendPoint,
)
from nbdebug.run.recorder import Recorder
from nbdebug.run.run import Run
from nbdebug.run.selection import Watch
from nbdebug.run.source import read_source
from nbdebug.run.tallies import signatures_of, totals_of
from nbdebug.run.values import look, snapshot_bytes

_MOST_PASSES = 12  # recursion can nest loops without end; the outermost and innermost are named
_MOST_PEAK_TENSORS = 1_000
_MOST_FINAL_ARRAYS = 5_000


def assemble(recorder: Recorder, ended: int | None = None) -> Run:
    """A Run of all that has been recorded so far. The recording may go on."""
    wall = (recorder.clock() if ended is None else ended) - recorder.started
    with recorder.lock, collector_paused():
        run = _Assembler(recorder).run()
    run.wall_nanos = wall
    run.outside_nanos = max(wall - recorder.main_thread.spent, 0)
    return run


class _Assembler:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        logs = sorted(recorder.logs.values(), key=_first_seen)
        self.nodes = {log: _node(log) for log in logs}
        self.loops = {log: replace(log.loop) for log in recorder.retention.loops}
        self.tensors: dict[Operand, Tensor] = {}
        self._passes: dict[Pass, tuple[LoopPass, ...]] = {recorder.outside: ()}

    def run(self) -> Run:
        recorder, control = self.recorder, self.recorder.control
        final = self._copy_final_values()
        executions = {record.id: self._execution(record) for record in recorder.retention.records()}
        options = control.options
        run = Run(
            nodes={node.name: node for node in self.nodes.values()},
            executions=list(executions.values()),
            aliases={name: (log.node.name, slot) for name, (log, slot) in recorder.aliases.items()},
            variables={name: self._tensor(output) for name, output in recorder.variables.items()},
            loops=[self._loop(log) for log in self.loops if log.begun],
            events=[
                Event(e.kind, executions[e.record.id], tuple(map(_frozen, e.operands)), e.details)
                for e in recorder.events.events
            ],
            unseen=list(recorder.unseen),
            failure=recorder.failure,
            session_call=recorder.session_call,
            call_starts=recorder.call_starts.by_step(),
            peak=self._peak(),
            mode="profile" if options.profile else "off" if options.no_debug else "debug",
            selective=control.selection.narrows,
            budget_bytes=recorder.retention.budget,
        )
        if halt := control.halt:
            tensor = self._tensor(halt.output) if halt.output else None
            name = options.till_filter_pass if tensor else None
            run.stop = Stop(name, tensor, self._passes_of(halt.where))
        self._add_placements(run)
        for output in final:
            self._tensor(output)
        run.all_tensors = sorted(self.tensors.values(), key=attrgetter("execution_id", "slot"))
        values = [tensor.value for tensor in run.all_tensors if tensor.value is not None]
        run.kept_bytes = sum(map(snapshot_bytes, values))
        run.sources = self._sources(run)
        run.notes = [*control.notes, *self._notes(run)]
        run.notes += recorder.injector.notes() if recorder.injector else []
        return run

    def _copy_final_values(self) -> list[Output]:
        """Snapshot the arrays still alive, if their norms show no unseen change."""
        recorder = self.recorder
        alive = [(a, o) for a, o in recorder.arrays.alive() if o.facts.debug_ops]
        alive = sorted(alive, key=lambda pair: -pair[1].id)[:_MOST_FINAL_ARRAYS]
        for value, output in alive:
            is_wanted = output.copy is None and output.norm is not None and not output.facts.missing
            array = look(value).array if is_wanted else None
            if array is None or snapshot_bytes(array) > recorder.retention.largest_copy:
                continue
            if health.check(array)[1] == output.norm:
                output.value = recorder.retention.copy(array, output.where.step)
        return [output for _, output in alive]

    def _add_placements(self, run: Run) -> None:
        noted = self.recorder.placements
        run.placements = [
            Placement(self.tensors[p.output], *p[1:])
            for p in noted.found
            if p.output in self.tensors
        ]
        if noted.checkpoint_id:
            later = [e for e in run.executions if e.id >= noted.checkpoint_id]
            read = {tensor for execution in later for tensor in execution.inputs}
            used = {place.memory for place in noted.alive if self.tensors.get(place.output) in read}
            used.update(placement.memory for placement in run.placements)
            run.checkpoint = Checkpoint(
                noted.checkpoint_id,
                [
                    Placement(self._tensor(p.output), *p[1:])
                    for p in noted.alive
                    if p.memory in used
                ],
                [(number, content) for number, content in noted.contents.items() if number in used],
            )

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
            passes = self._passes[level] = (*passes, LoopPass(self.loops[level.log], level.number))
        return passes

    def _tensor(self, output: Output) -> Tensor:
        if (tensor := self.tensors.get(output)) is None:
            facts, control = output.facts, self.recorder.control
            # Going on from a stop discards its dumps.
            debug_ops = facts.debug_ops if output.id >= control.first_id else ()
            value = None if output.copy is None else _frozen(output.value)
            missing = "" if value is not None else facts.missing or "thinned"
            tensor = self.tensors[output] = Tensor(
                self.nodes[output.log],
                output.slot,
                output.index,
                output.id,
                output.layout,
                self._passes.get(output.where) or self._passes_of(output.where),
                output.ended - self.recorder.started,
                facts.health,
                output.known_norm,
                debug_ops,
                value,
                facts.debug_values or {},
                "profile" if missing == "unwatched" and not control.checks else missing,
                facts.summary,
            )
        return tensor

    def _argument(self, argument: Operand) -> Any:
        if isinstance(argument, Output):
            return self._tensor(argument)
        if isinstance(argument, Plain):
            return argument.value
        if isinstance(argument, Stale):
            return Rewritten(self._tensor(argument.output), self._tensor(argument.write))
        assert isinstance(argument, Group)
        return argument.kind(map(self._argument, argument.items))

    def _execution(self, record: Record) -> Execution:
        key, log, index, where, arguments, outputs, ended, nanos, allocated, thread, traced = record
        known = self.tensors.get
        return Execution(
            key,
            self.nodes[log],
            index,
            tuple([known(each) or self._argument(each) for each in arguments]),
            tuple(map(self._tensor, outputs)),
            self._passes.get(where) or self._passes_of(where),
            ended - nanos - self.recorder.started,
            nanos,
            allocated,
            thread,
            *(traced or ()),
        )

    def _loop(self, log: LoopLog) -> Loop:
        loop, kept = self.loops[log], self.recorder.retention.kept
        # If a thinned loop ran several times, one step number stands for kept and dropped passes.
        ran_once = log.begun <= loop.passes
        whole = [step for step in log.steps if step.whole] if ran_once or not log.thinned else []
        lacking = {
            step.number
            for step in whole
            for key in step.record_ids or ()
            if key in kept
            for output in kept[key].outputs
            if output.copy is None and output.facts.missing in ("", "budget", "too_large")
        }
        loop.recorded_steps = sorted({step.number or 0 for step in whole})
        if self.recorder.control.watching:
            loop.kept_steps = [step for step in loop.recorded_steps if step not in lacking]
        return loop

    def _peak(self) -> Peak:
        arrays = self.recorder.arrays
        alive = sorted(arrays.alive_at_peak(), key=lambda pair: -pair[1])[:_MOST_PEAK_TENSORS]
        tensors = [(self._tensor(output), nbytes) for output, nbytes in alive]
        return Peak(arrays.peak_bytes, arrays.peak_id if tensors else None, tensors)

    def _sources(self, run: Run) -> dict[str, Any]:
        files = {frame.file for node in run.nodes.values() for frame in node.stack}
        files.update(loop.span.file for loop in run.loops if loop.span)
        files.update(frame.file for frame in (run.failure.stack if run.failure else ()))
        found = {
            file: self.recorder.sources.get(file) or read_source(file) for file in sorted(files)
        }
        return {file: source for file, source in found.items() if source}

    def _notes(self, run: Run) -> list[str]:
        control = self.recorder.control
        options, selection, notes = control.options, control.selection, []
        if not run.execution_count:
            return [] if options.no_debug else ["No array operation ran."]
        if control.counts_steps and not control.arrived:
            most = max((loop.passes for loop in run.loops if loop.executions), default=0)
            notes.append(
                f"-t {options.times} watched nothing: "
                + (f"the longest loop made {most:,} steps." if most else "no op ran in a loop.")
            )
        elif control.watching:
            watches = selection.allowing or [selection.flags]
            notes += [
                _unmatched(w, run, options.flags) for w in watches if w not in selection.matched
            ]
            if control.filter and not run.stop and not run.failure and selection.matched:
                notes.append(f"No tensor passed {options.till_filter_pass}.")
        return notes


def _unmatched(watch: Watch, run: Run, flags: Watch) -> str:
    ran = [node for node in run.nodes.values() if node.totals.count]
    choices = {
        "node_name": [*(node.name for node in ran), *run.aliases],
        "op_type": [node.op_type for node in ran],
        "dtype": [out.dtype for node in ran for s in node.signatures for out in s.outputs],
    }
    given = {
        f"{name.replace('_', ' ')} {pattern!r}": nearest(pattern.strip("^$.*"), choices[name])
        for rule in (flags, watch)
        for name in choices
        if (pattern := getattr(rule, name))
    }
    if not given:
        return "No tensor was watched."
    near = ", ".join(dict.fromkeys(choice for found in given.values() for choice in found))
    hint = f" Nearest: {near}." if near else ""
    return f"No tensor matched {' and '.join(given)} (regexes match from the start).{hint}"


def _first_seen(log: NodeLog) -> float:
    return log.first_id if log.count else float("inf")


def _node(log: NodeLog) -> Node:
    node = copy_of(log.node)
    if "output_dtypes" not in node.attributes:
        node.inputs = tuple([f"{maker.node.name}:{slot}" for maker, slot in list(log.producers)])
    node.totals, node.signatures = totals_of(log), signatures_of(log)
    node.trend = list(map(TrendPoint._make, log.trend))
    return node


def _frozen(value: Any) -> Array | None:
    if value is None:
        return None
    array = np.asarray(value)
    array.setflags(write=False)
    return array

"""Telling a new recorder of a Run's executions, with their old values or with others."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbdebug import ops
from nbdebug.arrays.numpy import Uninitialized
from nbdebug.recorder import codes, rows
from nbdebug.recorder.options import DEFAULT_BUDGET, RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import UNKNOWN, LoopLog, NodeLog, Pass, Row
from nbdebug.recorder.storage import mark
from nbdebug.run.model import Argument, Execution, Loop, LoopPass, Node, Rewritten, Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Span


class Replay:
    """Times are those of the first recording, as nothing is run here."""

    def __init__(self, run: Run) -> None:
        self.recorder = Recorder(RecordOptions(budget=run.budget_bytes or DEFAULT_BUDGET))
        self.recorder.sources.update(run.sources)
        self.recorder.unseen.update(dict.fromkeys(run.unseen))
        for each in run.unchecked:
            place = (
                None if each.file is None else Span(each.file, each.line or 0, 0, each.line or 0, 0)
            )
            self.recorder.note_unchecked(each.what, each.reason, place, each.count)
        self._run, self._is_spelt = run, True
        self._from_python = {
            event.execution.node
            for event in run.events
            if any(made.get("from_python") for made in event.details.get("made", {}).values())
        }
        self._outputs: dict[Tensor, Row] = {}
        self._loops: dict[Loop, LoopLog] = {}
        self._passes: dict[tuple[LoopPass, ...], Pass] = {(): self.recorder.core.outside}
        self._aliases: dict[str, list[tuple[str, int]]] = {}
        for alias, (name, slot) in run.aliases.items():
            self._aliases.setdefault(name, []).append((alias, slot))

    def has(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def add_history(self, first_id: int) -> None:
        """Add the executions before this one whose values were kept."""
        for execution in self._run.executions:
            if execution.id >= first_id:
                break
            values = [_recorded(tensor) for tensor in execution.outputs]
            if not values or any(value is not None for value in values):
                self.add(execution, values, {})

    def add(
        self, execution: Execution, values: Sequence[Any], as_read: Mapping[Tensor, Any]
    ) -> None:
        """`as_read` has the operands whose memory was written after they were made."""
        self._is_spelt = execution.node not in self._from_python
        arguments = [self._operand(argument, as_read) for argument in execution.arguments]
        if (roles := ops.roles(execution.node, arguments)).is_part and roles.target is not None:
            for operand in rows.operands_in([arguments[roles.target]]):
                self.recorder.hide(rows.row_of(operand))  # its array does not show this store
        log, tensors = self._log(execution.node, execution.index), execution.outputs
        slots: list[Any] = [None] * (tensors[-1].slot + 1 if tensors else 0)
        for tensor, value in zip(tensors, values, strict=True):
            slots[tensor.slot] = value
        how = codes.COMPUTED if log.node.kind == "op" else codes.FOUND
        if tensors and tensors[0].missing == "uninitialized":
            how = codes.ALLOCATED
        recorder, where = self.recorder, self._pass(execution.passes)
        ended = recorder.started + execution.start + execution.nanos
        row = recorder.record(log, arguments, slots, where, how, ended, execution.nanos)
        by_slot = {tensor.slot: tensor for tensor in tensors}
        self._outputs.update((by_slot[o.form.treatment.slot], o) for o in rows.outputs_of(row))
        for tensor in tensors:
            if tensor.has_leftovers and tensor in self._outputs:
                mark(self._outputs[tensor])
                log.trend = None

    def add_feed(self, name: str, tensor: Tensor, value: Any, passes: tuple[LoopPass, ...]) -> None:
        """Let a value that no recorded op made stand for a tensor from now on."""
        recorder = self.recorder
        name = f"{name}@before" if name in recorder.logs else name
        node = replace(tensor.node, name=name, op_type="Feed", kind="feed", callee="", keywords=())
        log, where = self._log(node, 0), self._pass(passes)
        self._outputs[tensor] = recorder.record(
            log, [], [value], where, codes.FOUND, recorder.started
        )
        if self._may_hold_leftovers(tensor):
            mark(self._outputs[tensor])
            log.trend = None

    def add_variables(self) -> None:
        """Give the top-level variables their final tensors, once the whole run has been added."""
        for name, tensor in self._run.variables.items():
            if tensor in self._outputs:
                self.recorder.variables[name] = self._outputs[tensor]

    def loop(self, loop: Loop) -> LoopLog:
        if loop not in self._loops:
            self._loops[loop] = self.recorder.add_loop(Loop(loop.header, loop.span))
        return self._loops[loop]

    def _log(self, node: Node, index: int) -> NodeLog:
        recorder = self.recorder
        log = recorder.logs.get(node.name)
        if log is None:
            unmeasured = replace(node, attributes=dict(node.attributes))
            log = recorder.add_node(unmeasured)
            log.output_dtypes = node.attributes.get("output_dtypes", [])
            recorder.aliases |= {
                alias: (log, slot) for alias, slot in self._aliases.get(node.name, ())
            }
        recorder.skip_executions(log, index)
        return log

    def _pass(self, passes: tuple[LoopPass, ...]) -> Pass:
        if passes not in self._passes:
            outer, (loop, number) = self._pass(passes[:-1]), passes[-1]
            self._passes[passes] = self.recorder.core.begin_pass(self.loop(loop), number, -1, outer)
        return self._passes[passes]

    def _operand(self, argument: Argument, as_read: Mapping[Tensor, Any]) -> Any:
        if type(argument) in (tuple, list):
            return rows.new_group(
                type(argument), [self._operand(item, as_read) for item in argument]
            )
        if isinstance(argument, Tensor):
            return self._outputs.get(argument, UNKNOWN)
        if not isinstance(argument, Rewritten):
            if type(argument) is float and not math.isfinite(argument) and self._is_spelt:
                self.recorder.note_marker(argument)
            return argument
        output, write = self._outputs.get(argument.tensor), self._outputs.get(argument.write)
        if output is None or write is None or write.id < output.id:
            return output or UNKNOWN
        stale = self.recorder.as_rewritten(output, write, as_read.get(argument.tensor))
        if self._may_hold_leftovers(argument.tensor) or argument.write.has_leftovers:
            mark(stale)
        return stale

    def _may_hold_leftovers(self, tensor: Tensor) -> bool:
        """A replay's `np.empty` gives zeros, but a checkpoint has the memory as it was."""
        point = self._run.checkpoint
        is_copied = point is not None and bool(point.unwritten)
        return tensor.has_leftovers or (is_copied and tensor.missing == "uninitialized")


def _recorded(tensor: Tensor) -> Any:
    if tensor.missing == "uninitialized" and not ops.is_graph_node(tensor.node):
        return Uninitialized(tensor.shape, tensor.dtype)
    return tensor.value

"""Telling a new recorder of a Run's executions, with their old values or with others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbdebug import ops
from nbdebug.run import health
from nbdebug.run.live import (
    UNKNOWN,
    Group,
    LoopLog,
    NodeLog,
    Operand,
    Output,
    Pass,
    Plain,
    Stale,
    Uninitialized,
    as_output,
    tensors_in,
)
from nbdebug.run.model import Argument, Execution, Loop, LoopPass, Node, Rewritten, Tensor, Totals
from nbdebug.run.observing import Result
from nbdebug.run.options import DEFAULT_BUDGET, RecordOptions
from nbdebug.run.recorder import Recorder
from nbdebug.run.run import Run


class Replay:
    """Times are those of the first recording, as nothing is run here."""

    def __init__(self, run: Run) -> None:
        self.recorder = Recorder(RecordOptions(budget=run.budget_bytes or DEFAULT_BUDGET))
        self.recorder.sources.update(run.sources)
        self.recorder.unseen.update(dict.fromkeys(run.unseen))
        self._run = run
        self._outputs: dict[Tensor, Output] = {}
        self._loops: dict[Loop, LoopLog] = {}
        self._passes: dict[tuple[LoopPass, ...], Pass] = {(): self.recorder.outside}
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
        arguments = [self._operand(argument, as_read) for argument in execution.arguments]
        if ops.is_store(execution.node) or (ops.is_update(execution.node) and len(arguments) == 4):
            target = arguments[0 if ops.is_store(execution.node) else 2]
            for operand in tensors_in([target]):
                as_output(operand).key = 0  # its array does not show this store, so hide it
        log, tensors = self._log(execution.node, execution.index), execution.outputs
        slots: list[Any] = [None] * (tensors[-1].slot + 1 if tensors else 0)
        for tensor, value in zip(tensors, values, strict=True):
            slots[tensor.slot] = value
        result = Result.COMPUTED if log.node.kind == "op" else Result.FOUND
        if tensors and tensors[0].missing == "uninitialized":
            result = Result.UNINITIALIZED
        recorder, where = self.recorder, self._pass(execution.passes)
        timing = recorder.started + execution.start + execution.nanos, execution.nanos, 0
        made = recorder.record(log, arguments, slots, where, *timing, result).outputs
        by_slot = {tensor.slot: tensor for tensor in tensors}
        self._outputs.update((by_slot[output.slot], output) for output in made)

    def add_feed(self, name: str, tensor: Tensor, value: Any, passes: tuple[LoopPass, ...]) -> None:
        """Let a value that no recorded op made stand for a tensor from now on."""
        recorder = self.recorder
        name = f"{name}@before" if name in recorder.logs else name
        node = replace(tensor.node, name=name, op_type="Feed", kind="feed", callee="", keywords=())
        log, where = self._log(node, 0), self._pass(passes)
        record = recorder.record(log, [], [value], where, recorder.started, 0, 0, Result.FOUND)
        self._outputs[tensor] = record.outputs[0]

    def add_variables(self) -> None:
        """Give the top-level variables their final tensors, once the whole run has been added."""
        for name, tensor in self._run.variables.items():
            if tensor in self._outputs:
                self.recorder.variables[name] = self._outputs[tensor]

    def loop(self, loop: Loop) -> LoopLog:
        if loop not in self._loops:
            self._loops[loop] = self.recorder.retention.add_loop(Loop(loop.header, loop.span))
        return self._loops[loop]

    def _log(self, node: Node, index: int) -> NodeLog:
        recorder = self.recorder
        log = recorder.logs.get(node.name)
        if log is None:
            unmeasured = replace(node, attributes=dict(node.attributes), totals=Totals())
            log = recorder.add_node(unmeasured)
            log.output_dtypes = node.attributes.get("output_dtypes", [])
            recorder.aliases |= {
                alias: (log, slot) for alias, slot in self._aliases.get(node.name, ())
            }
        log.first_id = log.first_id if log.count else recorder.latest_id + 1
        skip_to(log, index)
        return log

    def _pass(self, passes: tuple[LoopPass, ...]) -> Pass:
        if passes not in self._passes:
            outer, (loop, number) = self._pass(passes[:-1]), passes[-1]
            self._passes[passes] = self.recorder.begin_pass(self.loop(loop), number, None, outer)
        return self._passes[passes]

    def _operand(self, argument: Argument, as_read: Mapping[Tensor, Any]) -> Operand:
        if type(argument) in (tuple, list):
            return Group(type(argument), [self._operand(item, as_read) for item in argument])
        if isinstance(argument, Tensor):
            return self._outputs.get(argument, UNKNOWN)
        if not isinstance(argument, Rewritten):
            return Plain(argument)
        output, write = self._outputs.get(argument.tensor), self._outputs.get(argument.write)
        if output is None or write is None or write.id < output.id:
            return output or UNKNOWN
        # The checks look an operand up by its key, and must not find it as it was before the write.
        value, layout = as_read.get(argument.tensor), output.layout
        if value is None:
            output.key = 0
            has_nan = layout.has_nan or write.layout.has_nan
            has_inf = layout.has_inf or write.layout.has_inf
        else:
            output.key = self.recorder.arrays.add(value, output, 0).key
            found = health.check(value)[0]
            has_nan, has_inf = found.nan > 0, found.inf > 0
        return Stale(output, write, layout._replace(has_nan=has_nan, has_inf=has_inf))


def skip_to(log: NodeLog, index: int) -> None:
    """Count the executions that were not kept, so that the next one has its old index."""
    log.node.totals.count += index - log.count
    log.count = index


def _recorded(tensor: Tensor) -> Any:
    if tensor.missing == "uninitialized" and "output_dtypes" not in tensor.node.attributes:
        return Uninitialized(tensor.shape, tensor.dtype)
    return tensor.value

"""Records the executions of a graph's nodes. It is compiled where that is possible."""

from __future__ import annotations

from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.recorder import codes, rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.rows import UNKNOWN, NodeLog, Pass, Row, Thread

_UNKNOWN: Any = UNKNOWN


class PlainStep:
    """A step of a plan, laid out for compiled code."""

    step: Any
    name: str
    kernel: Any  # None unless the node has one output and no body
    inputs: list[int]
    output: int
    frees: list[int]

    def __init__(self, step: Any) -> None:
        self.step, self.name = step, step.name
        self.kernel = step.kernel if len(step.outputs) == 1 and not step.bodies else None
        self.inputs, self.frees = list(step.inputs), list(step.frees)
        self.output = step.outputs[0] if step.outputs else 0


class NodeReporter:
    """For one `Session.run` call."""

    core: Core
    thread: Thread
    where: Pass
    logs: Any  # the graph's GraphLogs
    by_name: dict[str, NodeLog]
    writer: Any  # of dump files, or None
    absorb: Any

    def __init__(self, core: Core, where: Pass, logs: Any, writer: Any, absorb: Any) -> None:
        self.core, self.thread, self.where = core, core.thread(), where
        self.logs, self.by_name, self.writer, self.absorb = logs, logs.by_name, writer, absorb

    def clock(self) -> int:
        """A time that stands still during ops, so a node's leaves out those nested in it."""
        return self.core.now() - self.thread.spent

    def run(self, steps: list[PlainStep], values: list[Any], tokens: list[Any], slow: Any) -> None:
        """Run a plan that has no branch. `slow` is the interpreter, for all that is unusual."""
        step: PlainStep
        for step in steps:
            if step.kernel is None:
                slow.run_step(step.step)
            else:
                self._run_step(step, values, tokens, slow)
            for slot in step.frees:
                values[slot] = None

    def _run_step(self, step: PlainStep, values: list[Any], tokens: list[Any], slow: Any) -> None:
        slot: int
        arguments, inputs = [], []
        for slot in step.inputs:
            arguments.append(values[slot])
            inputs.append(tokens[slot])
        started = self.clock()
        try:
            values[step.output] = value = step.kernel(*arguments)
        except Exception as error:
            slow.fail(step.step, arguments, inputs, error)
        is_tensor: bool = natures.ARRAY <= kernels.nature(value) <= natures.TRUTH
        shown = [value] if is_tensor else slow.shown(step.step, [value])
        tokens[step.output] = self.report(step.name, inputs, shown, started)[0]

    def report(self, name: str, inputs: Any, values: Any, started: int) -> Any:
        """Record one node's execution. Returns what stands for each output as a later input."""
        core, ended = self.core, self.core.now()
        if core.is_closed:
            return [None] * len(values)
        try:
            log: NodeLog = self.by_name.get(name) or self.logs.find(name)
            row = core.new_row()
            row.log, row.where, row.thread, row.ended = log, self.where, self.thread.number, ended
            row.nanos = ended - self.thread.spent - started
            self.thread.in_ops += row.nanos
            is_single: bool = len(values) == 1 and values[0] is not None
            is_found: bool = not inputs and log.node.kind != "op"
            if not (is_found or log.is_feed):
                for argument in inputs:
                    rows.add_argument(row, _UNKNOWN if argument is None else argument)
            elif is_single:
                self._add_origin(row, values[0])
            if is_single and not log.is_feed and self._is_unchanged(row, values[0]):
                row.reads |= codes.UNCHANGED
            outputs = values[0] if is_single and type(values[0]) is not list else list(values)
            core.record(row, outputs, codes.FOUND if is_found else codes.COMPUTED, None)
            tokens = (row,) if is_single else self.logs.by_slot(row, len(values))
            if self.writer is not None:
                self.writer.write(name, values)
            if core.storage.dead.has_any():
                core.sweep()
            self.thread.spent = core.now() - started
        except Exception as error:
            self.absorb(error)
            return [None] * len(values)
        return tokens

    def _add_origin(self, row: Row, value: Any) -> None:
        """The NumPy op that made a fed array, so that causes can be followed out of the graph."""
        origin = self.core.storage.operand(value)
        if origin is not None and not (type(origin) is Row and origin.log.output_dtypes):
            rows.add_argument(row, origin)

    def _is_unchanged(self, row: Row, value: Any) -> bool:
        """Whether a node has handed on an array that cannot have been written since it was read."""
        known = self.core.storage.operand(value)
        if type(known) is not Row or known.health is None or not known.log.output_dtypes:
            return False
        if row.arity and known is row.first and row.log.is_move:
            return True
        return kernels.owner_of(value) is value and not value.flags.writeable  # as a variable's is

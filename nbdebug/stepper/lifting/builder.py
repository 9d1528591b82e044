"""From a rehearsed step to the nodes of a Graph."""

from __future__ import annotations

from functools import partial
from typing import Any

from nbdebug.graph import graph as graphs
from nbdebug.run.errors import InputError
from nbdebug.run.model import Execution, Tensor
from nbdebug.run.run import Run
from nbdebug.stepper.lifting.arguments import with_settled_arguments
from nbdebug.stepper.lifting.decisions import Decisions
from nbdebug.stepper.lifting.draft import Draft, ListKernel, moved_onto
from nbdebug.stepper.lifting.guarding import Guarding
from nbdebug.stepper.lifting.memory import on_copies
from nbdebug.stepper.lifting.rehearsal import (
    Given,
    Memory,
    Rehearsal,
    Rehearsed,
    recorded_value,
)
from nbdebug.stepper.lifting.steps import Step

_MOST_COPIED = 2 << 30


class GraphBuilder:
    def __init__(self, run: Run, step: Step) -> None:
        decisions = Decisions(run, step)
        settled = with_settled_arguments(step.executions, decisions.code)
        rehearsal = Rehearsal(run, step._replace(executions=settled))
        self._as_recorded = dict(zip(settled, step.executions, strict=True))
        self.draft = Draft(rehearsal.memory_of)
        self.executions: dict[str, Execution] = {}
        self.inputs: dict[str, Tensor] = {}
        self._memory_of = rehearsal.memory_of
        self._writes: dict[Memory, list[int]] = {}
        self._guarding = Guarding(run, decisions, rehearsal, self.draft)
        self._running = {execution.node for execution in step.executions}
        self._copied = 0
        for given in rehearsal.starts.values():
            self._add_input(given)
        for done in rehearsal.executions:
            self._add_execution(done)

    def writes(self) -> dict[Tensor, list[int]]:
        """For each tensor, the executions of the step that write to its memory."""
        return {t: self._writes[one] for t, one in self._memory_of.items() if one in self._writes}

    def _add_input(self, given: Given) -> None:
        tensor, value = given
        name = tensor.node.name + ("@before" if tensor.node in self._running else "")
        kernel = partial(_constants, [value])
        node = self.draft.add_node(name, tensor.node, [], {tensor: value}, kernel, "constant")
        self.inputs[node.name] = tensor
        self._guarding.on_sharing([tensor], node, kernel, is_given=True)
        self._guarding.on_uses(tensor)

    def _add_execution(self, done: Rehearsed) -> None:
        execution, draft, guarding = done.op.execution, self.draft, self._guarding
        operands = [draft.read(tensor) for tensor in done.operands]
        guarding.before(done, operands)
        outputs = {
            tensor: given.value if given else recorded_value(tensor)
            for given, tensor in zip(done.givens, execution.outputs, strict=True)
        }
        values, is_given = list(outputs.values()), any(done.givens)
        if not values or any(value is None for value in values):
            # An op with an output that is not known is left out, and its others become inputs.
            for given in filter(None, done.givens):
                self._add_input(given)
            return
        kind: graphs.Kind = "op"
        kernel: ListKernel
        if done.frozen:
            kernel = partial(_constants, values)
        elif not is_given:
            kernel = guarding.replay_of(done)
        elif (latest := draft.version(execution.outputs[0])) is not None:
            kernel, operands = partial(moved_onto, values[0]), [latest]
        else:
            kernel, kind = partial(_constants, values), "constant"
        node = draft.add_node(execution.node.name, execution.node, operands, outputs, kernel, kind)
        self.executions[node.name] = self._as_recorded[execution]
        guarding.on_shapes(done)
        guarding.on_choices(done)
        guarding.on_errors(done, node)
        if done.op.targets:
            self._add_write(done, node)
        else:
            guarding.on_sharing(execution.outputs, node, kernel, is_given)
        for slot, tensor in enumerate(execution.outputs):
            guarding.on_uses(tensor, is_write=slot in done.op.targets)

    def _add_write(self, done: Rehearsed, node: graphs.Operation) -> None:
        """The node's outputs, injected or not, go into the next version of their memory."""
        op, execution, count = done.op, done.op.execution, len(node.outputs)

        def write(*values: Any) -> list[Any]:
            copies = on_copies(values[count:], op.written)
            return [*op.put(copies, values[:count]), *(copies[at] for at in op.written)]

        inputs = [*node.outputs, *node.inputs]
        helper = self.draft.add_helper("write", inputs, write, count + len(op.written))
        for at, version in zip(op.written, helper.outputs[count:], strict=True):
            memory = self._memory_of[execution.inputs[at]]
            self.draft.latest[memory] = version
            self._writes.setdefault(memory, []).append(execution.id)
            self._copied += 2 * memory.root.nbytes
        for tensor, output in zip(execution.outputs, helper.outputs, strict=False):
            self.draft.pass_on(tensor, output)
        if self._copied > _MOST_COPIED:
            raise InputError(
                "This step writes to large arrays so often that its replay would take over 2 GB. "
                "Use %%graphrun --inject."
            )


def _constants(values: list[Any], *_: Any) -> list[Any]:
    return values

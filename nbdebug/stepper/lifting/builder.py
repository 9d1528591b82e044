"""From a rehearsed step to a Graph. Its values never change: a write makes a new version."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from nbdebug.graph import graph as graphs
from nbdebug.graph.dtypes import as_dtype
from nbdebug.graph.origin import Origin
from nbdebug.run.errors import InputError
from nbdebug.run.injection import same_bits
from nbdebug.run.model import Execution, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Span
from nbdebug.stepper.lifting.callees import has_fixed_shape, is_conversion
from nbdebug.stepper.lifting.decisions import Decisions, Form
from nbdebug.stepper.lifting.guards import Guard, Place, same_layout, same_truth
from nbdebug.stepper.lifting.memory import moved, on_copies
from nbdebug.stepper.lifting.ops import plain_values
from nbdebug.stepper.lifting.rehearsal import (
    Given,
    Memory,
    Rehearsal,
    Rehearsed,
    aliases_among,
    is_python_number,
    recorded_value,
)
from nbdebug.stepper.lifting.steps import Step

_MOST_COPIED = 2 << 30
_MOST_SEARCHES = 50
_SHARED = "{name} shares its memory with other arrays in this step, and a new value would not."


class GraphBuilder:
    def __init__(self, run: Run, step: Step) -> None:
        self.graph = graphs.Graph()
        self.shown: dict[Tensor, graphs.Tensor] = {}
        self.executions: dict[str, Execution] = {}
        self.inputs: dict[str, Tensor] = {}
        self.recorded: dict[str, Any] = {}  # by the graph's tensor names
        self.last_guard: list[graphs.Operation] = []
        self._run, self._rehearsal = run, Rehearsal(run, step)
        self._decisions = Decisions(run, step)
        self._running = {execution.node for execution in step.executions}
        self._repeats: Counter[str] = Counter()
        # What later ops read for each tensor, and the version of its memory that this is on.
        self._passed: dict[Tensor, tuple[graphs.Tensor, graphs.Tensor | None]] = {}
        self._latest: dict[Memory, graphs.Tensor] = {}
        self._unguarded: dict[Tensor, None] = {}
        self._copied = self._searches = 0
        for given in self._rehearsal.starts.values():
            self._add_start(given)
        for done in self._rehearsal.executions:
            self._add_execution(done)

    def _add_start(self, given: Given) -> None:
        tensor = given.tensor
        name = tensor.node.name + ("@before" if tensor.node in self._running else "")
        kernel = partial(_constants, [given.value])
        op = self._node(self._unique(name), tensor.node, [], [given.value], kernel, "constant")
        self.inputs[op.name] = tensor
        self._publish(tensor, op.outputs[0], given.value)
        self._guard_sharing([tensor], op, kernel, is_given=True)
        self._guard_uses(tensor, written=False)

    def _add_execution(self, done: Rehearsed) -> None:
        execution, op = done.op.execution, done.op
        operands = [self._read(tensor) for tensor in done.operands]
        self._guard_inputs(done, operands)
        values = [
            given.value if given else recorded_value(tensor)
            for given, tensor in zip(done.givens, execution.outputs, strict=True)
        ]
        if not values or any(value is None for value in values):
            self._lose(execution, values)
            return
        kind: graphs.Kind = "op"
        if done.frozen:
            kernel = partial(_constants, values)
        elif done.givens[0] is None:
            kernel = partial(_replay, done, self._place(execution.node.span))
        elif (latest := self._version(execution.outputs[0])) is not None:
            kernel, operands = partial(_moved_onto, values[0]), [latest]
        else:
            kernel, kind = partial(_constants, values), "constant"
        name = self._unique(execution.node.name)
        node = self._node(name, execution.node, operands, values, kernel, kind)
        self.executions[node.name] = execution
        for tensor, output, value in zip(execution.outputs, node.outputs, values, strict=True):
            self._publish(tensor, output, value)
        if not (done.frozen or done.givens[0] or has_fixed_shape(execution)):
            reason = "{name} {change}, and the program may depend on its shape."
            self._guard(execution.node.span, execution.outputs, same_layout, reason)
        if op.targets:
            self._add_write(done, node, operands)
        else:
            is_given = done.givens[0] is not None
            self._guard_sharing(execution.outputs, node, kernel, is_given)
        for slot, tensor in enumerate(execution.outputs):
            self._guard_uses(tensor, written=slot in op.targets)

    def _lose(self, execution: Execution, values: list[Any]) -> None:
        """An op with an output that is not known is left out; its others become inputs."""
        for tensor, value in zip(execution.outputs, values, strict=True):
            if value is not None:
                self._add_start(Given(tensor, value))

    def _add_write(self, done: Rehearsed, node: graphs.Operation, operands: list[Any]) -> None:
        """The node's outputs, injected or not, go into the next version of their memory."""
        op, execution, memory_of = done.op, done.op.execution, self._rehearsal.memory_of
        count = len(node.outputs)

        def write(*values: Any) -> list[Any]:
            copies = on_copies(values[count:], op.written)
            return [*op.put(copies, values[:count]), *(copies[at] for at in op.written)]

        helper = self._helper("write", [*node.outputs, *operands], write, count + len(op.written))
        for at, version in zip(op.written, helper.outputs[count:], strict=True):
            memory = memory_of[execution.inputs[at]]
            self._latest[memory] = version
            self._copied += 2 * memory.root.nbytes
        for tensor, output in zip(execution.outputs, helper.outputs, strict=False):
            self._passed[tensor] = output, self._version(tensor)
        if self._copied > _MOST_COPIED:
            raise InputError(
                "This step writes to large arrays so often that its replay would take over 2 GB. "
                "Use %%graphrun --inject."
            )

    def _read(self, tensor: Tensor) -> graphs.Tensor:
        """A tensor as an op reads it now, after all writes to its memory."""
        value, version = self._passed[tensor]
        if (latest := self._version(tensor)) is not version and latest is not None:
            value = self._helper("read", [value, latest], _moved_onto, 1).outputs[0]
            self._passed[tensor] = value, latest
        return value

    def _version(self, tensor: Tensor) -> graphs.Tensor | None:
        memory = self._rehearsal.memory_of.get(tensor)
        return self._latest.get(memory) if memory else None

    def _publish(self, tensor: Tensor, output: graphs.Tensor, value: Any) -> None:
        self.shown[tensor], self.recorded[output.name] = output, value
        self._passed[tensor] = output, self._version(tensor)
        self._unguarded[tensor] = None

    def _guard_inputs(self, done: Rehearsed, operands: list[graphs.Tensor]) -> None:
        execution = done.op.execution
        node = execution.node
        what = f"`{' '.join(node.expression.split())}`" if node.expression else node.name
        if not execution.outputs and is_conversion(node.callee):
            if (use := self._decisions.on(node.span, Form.PYTHON)) is None:
                return
            self._guard_as_read(done, operands, use.span, f"Python code uses {what}.")
        elif done.frozen:
            self._guard_as_read(done, operands, node.span, f"{what} {done.frozen}.")
        is_feed = node.op_type == "Feed"
        if done.sees_all or (is_feed and self._decisions.has_gaps):
            suspects = list(self._unguarded)
        else:
            # An element that Python took from an array, as in `for value in array`, has no edge.
            loose: list[Any] = [
                v for v in plain_values(execution.arguments) if isinstance(v, np.bool_)
            ]
            loose += [t.value for t in execution.outputs if is_feed and not t.shape]
            suspects = [tensor for value in loose for tensor in self._holders(value)]
        self._guard(node.span, suspects, same_bits, f"{{name}} {{change}}, and {what} may read it.")

    def _guard_as_read(
        self, done: Rehearsed, operands: list[graphs.Tensor], span: Span | None, reason: str
    ) -> None:
        if operands:
            names = [self.shown[tensor].name for tensor in done.operands]
            reason = f"{{name}} {{change}}, and {reason}"
            self._add_guard(
                operands, Guard(self._place(span), same_bits, done.as_read, names, reason)
            )

    def _holders(self, element: Any) -> list[Tensor]:
        """The arrays so far that an element may have been taken from."""
        memory_of, self._searches = self._rehearsal.memory_of, self._searches + 1
        dtype = np.asarray(element).dtype
        alike = [t for t in self._unguarded if t.dtype == dtype.name and t.shape]
        if self._searches <= _MOST_SEARCHES and element == element:
            alike = [t for t in alike if (self.recorded[self.shown[t].name] == element).any()]
        memories = {memory_of[tensor] for tensor in alike if tensor in memory_of}
        return [tensor for tensor in self._unguarded if memory_of.get(tensor) in memories]

    def _guard_sharing(
        self,
        tensors: Sequence[Tensor],
        node: graphs.Operation,
        kernel: Callable[..., list[Any]],
        is_given: bool,
    ) -> None:
        """A view cannot be replaced if its memory is reached again by another way."""
        shared = [at for at, t in enumerate(tensors) if self._is_shared(t, is_given)]
        if not shared:
            return
        place, count = self._place(tensors[0].node.span), len(node.outputs)

        def check(*values: Any) -> list[Any]:
            originals = kernel(*values[count:])
            for slot in shared:
                if not same_bits(values[slot], originals[slot]):
                    raise place.error(_SHARED.format(name=node.outputs[slot].name))
            return [originals[at] if at in shared else values[at] for at in range(count)]

        self.last_guard = [self._helper("guard", [*node.outputs, *node.inputs], check, count)]
        for tensor, output in zip(tensors, self.last_guard[0].outputs, strict=True):
            self._passed[tensor] = output, self._version(tensor)

    def _is_shared(self, tensor: Tensor, is_given: bool) -> bool:
        if (memory := self._rehearsal.memory_of.get(tensor)) is None:
            return False
        is_owner = (is_given or memory.tensors[0] is tensor) and tensor in self._rehearsal.whole
        return (is_given and memory.found > 1) or (
            tensor in self._rehearsal.linked and not is_owner
        )

    def _guard_uses(self, tensor: Tensor, written: bool) -> None:
        """Stop at a change that Python code would act on."""
        spans = {(tensor.node.span, _form(tensor))} if not written else set()
        for other in self._rehearsal.memory_of[tensor].tensors if written else ():
            spans.add((other.node.span, Form.ARRAY))
        uses = [found for span, form in spans if (found := self._decisions.on(span, form))]
        use = min(uses, key=lambda use: (use.on_truth, use.span or ()), default=None)
        if use is not None:
            is_like = same_truth if use.on_truth else same_bits
            self._guard(use.span, [tensor], is_like, "{name} {change}, and Python acts on it here.")

    def _guard(
        self,
        span: Span | None,
        tensors: Sequence[Tensor],
        is_like: Callable[[Any, Any], bool],
        reason: str,
    ) -> None:
        if outputs := [self.shown[tensor] for tensor in dict.fromkeys(tensors)]:
            names = [output.name for output in outputs]
            recorded = [self.recorded[name] for name in names]
            self._add_guard(outputs, Guard(self._place(span), is_like, recorded, names, reason))
        for tensor in tensors if is_like is same_bits else ():
            self._unguarded.pop(tensor, None)

    def _add_guard(self, inputs: list[graphs.Tensor], guard: Guard) -> None:
        self.last_guard = [self._helper("guard", inputs, guard, 0)]

    def _place(self, span: Span | None) -> Place:
        return Place(span, self._run.sources.get(span.file) if span else None)

    def _unique(self, name: str) -> str:
        count, self._repeats[name] = self._repeats[name], self._repeats[name] + 1
        return f"{name}@{count}" if count else name

    def _node(
        self,
        name: str,
        node: Node,
        inputs: Sequence[graphs.Tensor],
        values: Sequence[Any],
        kernel: Callable[..., list[Any]],
        kind: graphs.Kind,
    ) -> graphs.Operation:
        arrays = [np.asarray(value) for value in values]
        return self.graph.add_operation(
            name,
            node.op_type,
            inputs,
            output_dtypes=[_graph_dtype(array) for array in arrays],
            output_shapes=[array.shape for array in arrays],
            control_inputs=self.last_guard,
            kernel=partial(_only, kernel) if len(values) == 1 else kernel,
            kind=kind,
            created_at=Origin(node.span, node.expression, node.stack),
        )

    def _helper(
        self, job: str, inputs: Sequence[graphs.Tensor], kernel: Callable[..., Any], count: int
    ) -> graphs.Operation:
        return self.graph.add_operation(
            f"_{job}/{len(self.graph.operations)}",
            job.capitalize(),
            inputs,
            output_dtypes=[None] * count,
            control_inputs=self.last_guard,
            kernel=partial(_only, kernel) if count == 1 else kernel,
        )


def _replay(done: Rehearsed, place: Place, *operands: Any) -> list[Any]:
    given = on_copies(operands, done.op.written)
    outputs = done.op.compute(given)
    if aliases_among(outputs, given) != done.aliases:
        raise place.error("It gave a view where it had given a copy, or a copy for a view.")
    return outputs


def _constants(values: list[Any], *_: Any) -> list[Any]:
    return values


def _moved_onto(view: Any, onto: Any) -> list[Any]:
    return [moved(view, onto)]


def _only(kernel: Callable[..., list[Any]], *inputs: Any) -> Any:
    return kernel(*inputs)[0]


def _graph_dtype(array: Any) -> Any:
    try:
        return as_dtype(array.dtype) if array.dtype.kind in "biufc" else None
    except InputError:
        return None


def _form(tensor: Tensor) -> Form:
    if tensor.shape:
        return Form.ARRAY
    if is_python_number(tensor) or tensor.dtype == "bool":
        return Form.PYTHON
    return Form.INTEGER if "int" in tensor.dtype else Form.SCALAR

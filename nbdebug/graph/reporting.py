"""Runs a plan while telling the recorder about every node."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from nbdebug.arrays.numpy import Uninitialized
from nbdebug.graph.errors import OpError
from nbdebug.graph.executor import unwatched_kernel
from nbdebug.graph.failures import kernel_failed
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.interpreter import Interpreter, body_results, check_arguments, run_kernel
from nbdebug.graph.plan import Plan, Step
from nbdebug.graph.state import DEAD, Storage
from nbdebug.sources.graph import GraphCall
from nbdebug.sources.nodes import PlainStep


def _shown_value(tensor: Tensor, value: Any) -> Any:
    if value is DEAD:
        return None
    if type(value) is not Storage or not tensor.is_ref:
        return value
    if value.value is not None:
        return value.value
    return Uninitialized(tuple(size or 0 for size in value.shape or ()), value.dtype.dtype)


class ReportingInterpreter(Interpreter):
    """Keeps the recorder's token for each value in a list beside the values."""

    def __init__(
        self, plan: Plan, feeds: Sequence[Any], call: GraphCall, sources: Sequence[Any] = ()
    ) -> None:
        """`sources` are the caller's tokens for the arguments of a body."""
        super().__init__(plan, feeds, unwatched_kernel)
        self.call = call
        self.tokens: list[Any] = [None] * plan.slot_count
        slots_by_node: dict[Operation, dict[int, int]] = {}
        for slot, tensor in enumerate(plan.feeds, 1):
            slots_by_node.setdefault(tensor.op, {})[tensor.value_index] = slot
        for op, slots in slots_by_node.items():
            self._report_feed(op, slots, sources)

    def _report_feed(self, op: Operation, slots: dict[int, int], sources: Sequence[Any]) -> None:
        outputs = [self.values[slots[at]] if at in slots else None for at in range(len(op.outputs))]
        if self.call.injects:
            outputs = list(self.call.injected(self.plan.prefix + op.name, outputs))
            for at, slot in slots.items():
                self.values[slot] = outputs[at]
        passed = [slot for slot in slots.values() if sources and sources[slot - 1] is not None]
        tokens = self.call.report(
            self.plan.prefix + op.name,
            [sources[slot - 1] for slot in passed],
            outputs,
            self.call.clock(),
        )
        for at, slot in slots.items():
            self.tokens[slot] = tokens[at]

    def run(self) -> list[Any]:
        plan = self.plan
        if plan.has_branches or self.call.injects:
            return super().run()
        plan.reported = plan.reported or list(map(PlainStep, plan.steps))
        self.call.run(plan.reported, self.values, self.tokens, self)
        return self.results()

    def shown(self, step: Step, outputs: Sequence[Any]) -> list[Any]:
        return list(map(_shown_value, step.op.outputs, outputs))

    def fail(self, step: Step, inputs: list[Any], tokens: list[Any], error: Exception) -> NoReturn:
        if not isinstance(error, OpError) or error.node_name == step.name:
            self.call.report_failure(step.name, tokens)
        if isinstance(error, OpError):
            raise error
        raise kernel_failed(step.op, step.name, inputs, error) from error

    def carry(self, source: int, target: int) -> None:
        super().carry(source, target)
        self.tokens[target] = self.tokens[source]

    def reenter(self, invariants: Sequence[Step]) -> None:
        for step in invariants:
            (source,), (slot,) = step.inputs, step.outputs
            if self.values[slot] is not DEAD:
                shown, started = self.shown(step, [self.values[slot]]), self.call.clock()
                made = self.call.report(step.name, [self.tokens[source]], shown, started)
                self.tokens[slot] = made[0]

    def run_step(self, step: Step) -> None:
        call, values, known = self.call, self.values, self.tokens
        inputs = [values[slot] for slot in step.inputs]
        tokens = [None if values[slot] is DEAD else known[slot] for slot in step.inputs]
        bodies = _BodyCalls(step, call, inputs, tokens) if step.bodies else None
        kernel = partial(step.kernel, bodies.invoke) if bodies else step.kernel
        started = call.clock()
        try:
            outputs = run_kernel(step, kernel, inputs)
        except OpError as error:
            self.fail(step, inputs, tokens, error)
        if bodies:
            started += bodies.elapsed
            bodies.add_returned(outputs, tokens)
        if call.injects:
            outputs = call.injected(step.name, outputs)
        made = call.report(step.name, tokens, self.shown(step, outputs), started)
        for at, slot in enumerate(step.outputs):
            values[slot], known[slot] = outputs[at], made[at]


class _BodyCalls:
    """Follows values into and out of a node's bodies by identity, to keep the edges whole."""

    def __init__(self, step: Step, call: GraphCall, inputs: list[Any], tokens: list[Any]) -> None:
        self.elapsed = 0  # inside the bodies, so not the calling node's own time
        self._step = step
        self._call = call
        self._inputs = list(zip(inputs, tokens, strict=True))
        self._latest: dict[str, list[tuple[Any, Any]]] = {}

    def _returned(self) -> dict[int, Any]:
        return {id(value): token for pairs in self._latest.values() for value, token in pairs}

    def invoke(self, label: str, arguments: Sequence[Any]) -> list[Any]:
        started = self._call.clock()
        body = self._step.bodies[label]
        check_arguments(body, arguments)
        known = {id(value): token for value, token in self._inputs} | self._returned()
        sources = [known.get(id(argument)) for argument in arguments]
        interpreter = ReportingInterpreter(body, arguments, self._call, sources)
        results = body_results(body, interpreter.run())
        tokens = [interpreter.tokens[slot] for slot in body.results if slot is not None]
        self._latest[label] = list(zip(results, tokens, strict=True))
        self.elapsed += self._call.clock() - started
        return results

    def add_returned(self, outputs: Sequence[Any], tokens: list[Any]) -> None:
        """Count what a body returned among the node's inputs, so a NaN leads back into it."""
        returned = self._returned()
        for value in outputs:
            if returned.get(id(value)) is not None:
                tokens.append(returned[id(value)])

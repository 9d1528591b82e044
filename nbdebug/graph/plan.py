"""A plan: the needed nodes with bound kernels, and a numbered slot for every value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nbdebug.graph import binding
from nbdebug.graph import schedule as scheduling
from nbdebug.graph.errors import GraphError
from nbdebug.graph.failures import missing_feeds
from nbdebug.graph.graph import Graph, Kernel, Operation, SubgraphKernel, Tensor
from nbdebug.graph.state import State

DISCARD = 0  # the slot for values that nobody reads


@dataclass(eq=False, slots=True)
class Step:
    op: Operation
    name: str  # with the names of the calling nodes before it
    kernel: Kernel  # that of a node with bodies takes `invoke` first
    bodies: dict[str, Plan]
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()
    # With branches, a node leaves a mark in `done` for those that have it as a control input.
    controls: tuple[int, ...] = ()
    done: int = DISCARD
    frees: tuple[int, ...] = ()  # slots that no later step reads


@dataclass(eq=False, slots=True)
class Loop:
    body: list[Step | Loop]
    inputs: tuple[int, ...]
    first_pass_only: tuple[int, ...]  # the start values
    invariants: tuple[Step, ...]  # the Enter nodes whose value every pass gets
    carried: tuple[tuple[int, int], ...]  # from a NextIteration's slot to the one Merge reads
    outputs: tuple[int, ...]
    frees: tuple[int, ...] = ()


@dataclass(eq=False)
class Plan:
    prefix: str
    feeds: Sequence[Tensor]  # in slots 1, 2, ...
    steps: list[Step | Loop]
    results: list[int | None]  # a slot for each fetch; None for an operation
    slot_count: int
    has_branches: bool
    compiled: Any = field(default=None, repr=False)  # the executor's, made on first use
    reported: Any = field(default=None, repr=False)  # and the recorder's


def make_plan(
    fetches: Sequence[Tensor | Operation], feeds: Sequence[Tensor], state: State, prefix: str = ""
) -> Plan:
    supplied = frozenset(feeds)
    order = scheduling.needed_operations(fetches, supplied)
    if not prefix:
        binding.check_supported(order)
    if unfed := [op for op in order if op.kind == "feed" and op.kernel is None]:
        raise missing_feeds(unfed)
    top = scheduling.schedule(order, supplied, fetches)
    has_branches = any(
        op.type in scheduling.SWITCHES or op.type in scheduling.ENTERS for op in order
    )
    compiler = _Compiler(feeds, state, prefix, order if has_branches else [])
    results = [compiler.slot(one) if isinstance(one, Tensor) else None for one in fetches]
    steps = compiler.compile(top, keep={slot for slot in results if slot is not None})
    return Plan(prefix, feeds, steps, results, len(compiler.slots) + 1, has_branches)


def make_step(op: Operation, state: State, prefix: str = "") -> Step:
    """A node with its kernel bound and its bodies planned, but with no slots."""
    name = prefix + op.name
    kernel = binding.bind(op, name, state)
    reads = binding.read_positions(op)
    if not isinstance(kernel, SubgraphKernel):
        return Step(op, name, binding.reading(kernel, reads), {})
    bodies = {
        label: _plan_body(kernel.bodies[label], state, inner_prefix)
        for label, inner_prefix in binding.body_prefixes(op, name).items()
    }
    return Step(op, name, binding.reading(kernel.run, tuple(at + 1 for at in reads)), bodies)


def _plan_body(body: Graph, state: State, prefix: str) -> Plan:
    try:
        return make_plan([*body.outputs, *body.control_outputs], body.inputs, state, prefix)
    except RecursionError:
        raise GraphError(f"Calls are nested too deeply at {body.name!r}.") from None


class _Compiler:
    def __init__(
        self, feeds: Sequence[Tensor], state: State, prefix: str, branching: list[Operation]
    ) -> None:
        self.slots: dict[object, int] = {tensor: at for at, tensor in enumerate(feeds, 1)}
        self._supplied = frozenset(feeds)
        self._state = state
        self._prefix = prefix
        awaited = {control for op in branching for control in op.control_inputs}
        self._marked = awaited.intersection(branching)

    def slot(self, key: object) -> int:
        return self.slots.setdefault(key, len(self.slots) + 1)

    def compile(self, frame: scheduling.Frame, keep: set[int]) -> list[Step | Loop]:
        made: dict[scheduling.Unit, Any] = {}
        for unit in frame.units:
            made[unit] = self._step(unit) if isinstance(unit, Operation) else self._loop(unit, made)
        steps = list(made.values())
        self._free_after_last_use(steps, keep)
        return steps

    def _outputs(self, op: Operation) -> tuple[int, ...]:
        if op.type in scheduling.NEXT_ITERATIONS:
            return (self.slot((op, "next pass")),)
        return tuple(DISCARD if one in self._supplied else self.slot(one) for one in op.outputs)

    def _written(self, op: Operation) -> tuple[int, ...]:
        return (*self._outputs(op), self.slot(op)) if op in self._marked else self._outputs(op)

    def _step(self, op: Operation) -> Step:
        step = make_step(op, self._state, self._prefix)
        step.inputs = tuple(self.slot(tensor) for tensor in op.inputs)
        step.outputs = self._outputs(op)
        if self._marked:
            step.controls = tuple(self.slot(c) for c in op.control_inputs if c in self._marked)
            step.done = self.slot(op) if op in self._marked else DISCARD
        return step

    def _loop(self, frame: scheduling.Frame, earlier: dict[scheduling.Unit, Any]) -> Loop:
        ops = [unit for unit in frame.units if isinstance(unit, Operation)]
        starts = [op for op in frame.enters if not op.attrs.get("is_constant")]
        exits = [slot for op in ops if op.type in scheduling.EXITS for slot in self._written(op)]
        carried = tuple(
            (self._outputs(op)[0], self.slot(op.outputs[0]))
            for op in ops
            if op.type in scheduling.NEXT_ITERATIONS
        )
        return Loop(
            self.compile(frame, keep={*exits, *(source for source, _ in carried)}),
            inputs=tuple(slot for op in frame.enters for slot in self._written(op)),
            first_pass_only=tuple(slot for op in starts for slot in self._written(op)),
            invariants=tuple(earlier[op] for op in frame.enters if op not in starts),
            carried=carried,
            outputs=tuple(exits),
        )

    @staticmethod
    def _free_after_last_use(steps: list[Step | Loop], keep: set[int]) -> None:
        local = {slot for step in steps for slot in step.outputs} - keep
        for step in reversed(steps):
            step.frees = tuple(local.intersection((*step.inputs, *step.outputs)))
            local.difference_update(step.frees)

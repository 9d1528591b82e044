"""The nodes that some fetches depend on, in order, as the units that a stepper runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from nbdebug.graph import schedule as scheduling
from nbdebug.graph.binding import bodies_of, body_prefixes, is_stateful
from nbdebug.graph.graph import Operation, Tensor


@dataclass(eq=False)
class Unit:
    """What runs in one step: a node with the functions that it calls, or a whole loop."""

    index: int
    ops: list[Operation]
    is_needed: bool  # False if only a fed tensor depends on it
    is_stateful: bool
    tensors: dict[str, Tensor]  # by full name, those inside its functions included
    exits: list[Operation]  # of a loop, and not of those inside it
    inputs: list[Tensor] = field(default_factory=list)
    controls: list[Unit] = field(default_factory=list)
    readers: list[tuple[str, Unit]] = field(default_factory=list)  # by tensor; "" is a control edge
    depth: int = 0  # how many conditions its outputs are inside

    @property
    def is_loop(self) -> bool:
        return len(self.ops) > 1

    @property
    def is_simple(self) -> bool:
        """Whether it is one node that always runs and only gives values, so others can stand in."""
        if self.ops[0].type.startswith(("TensorArray", "StackPush", "StackPop")):
            return False
        return not self.is_loop and not self.depth and len(self.tensors) == len(self.ops[0].outputs)


class Closure:
    """The targets and all their ancestors. Feeds do not cut it.

    A sequential closure stands for a program's statements. A value counts only once everything
    before it has run, and a control edge to it does not make it out of date.
    """

    def __init__(
        self, targets: Sequence[Tensor | Operation], fed: Collection[Tensor], is_sequential: bool
    ) -> None:
        self.is_sequential = is_sequential
        top = scheduling.schedule(scheduling.needed_operations(targets), frozenset(), targets)
        needed = {*scheduling.needed_operations(targets, frozenset(fed)), *(one.op for one in fed)}
        items = [
            item
            for item in top.units
            if isinstance(item, scheduling.Frame) or item.type not in scheduling.ENTERS
        ]
        self.units = [_unit(index, item, needed) for index, item in enumerate(items)]
        self.ops = {op.name: op for unit in self.units for op in unit.ops}
        self.unit_of = {op: unit for unit in self.units for op in unit.ops}
        self.owners = {name: unit for unit in self.units for name in unit.tensors}
        self.used = {tensor for op in self.unit_of for tensor in op.inputs}
        self.used.update(target for target in targets if isinstance(target, Tensor))
        for unit in self.units:
            self._link(unit)

    def _link(self, unit: Unit) -> None:
        inputs = dict.fromkeys(tensor for op in unit.ops for tensor in op.inputs)
        controls = dict.fromkeys(self.unit_of[one] for op in unit.ops for one in op.control_inputs)
        unit.inputs = [tensor for tensor in inputs if self.unit_of[tensor.op] is not unit]
        unit.controls = [control for control in controls if control is not unit]
        edges = [(tensor.name, self.unit_of[tensor.op]) for tensor in unit.inputs]
        edges += [("", control) for control in unit.controls if not self.is_sequential]
        for name, earlier in edges:
            earlier.readers.append((name, unit))
        op_type = unit.ops[0].type
        depth = max((earlier.depth for _, earlier in edges), default=0)
        depth += (op_type in scheduling.SWITCHES) - (op_type in scheduling.MERGES)
        unit.depth = max(depth, 0)

    def tensor(self, name: str) -> Tensor:
        return self.owners[name].tensors[name]

    def is_inner(self, name: str) -> bool:
        """Whether a tensor is inside a loop or a function, and so may have many values."""
        unit, op = self.owners[name], self.tensor(name).op
        if not unit.is_loop:
            return op is not unit.ops[0]
        return op not in unit.exits

    def ancestors(self, unit: Unit) -> set[Unit]:
        """The unit and all that it depends on."""
        found, pending = {unit}, [unit]
        while pending:
            later = pending.pop()
            earlier = {*later.controls, *(self.unit_of[tensor.op] for tensor in later.inputs)}
            pending.extend(earlier - found)
            found |= earlier
        return found


def descendants(units: Collection[Unit]) -> set[Unit]:
    """The units and all that depends on them, along every edge."""
    found, pending = set(units), list(units)
    while pending:
        later = {reader for _, reader in pending.pop().readers} - found
        pending.extend(later)
        found |= later
    return found


def _unit(index: int, item: scheduling.Unit, needed: set[Operation]) -> Unit:
    if isinstance(item, Operation):
        ops, exits = [item], []
    else:
        ops = [*item.enters, *_inside(item)]
        exits = [
            op for op in item.units if isinstance(op, Operation) and op.type in scheduling.EXITS
        ]
    tensors = {name: tensor for op in ops for name, tensor in _tensors_of(op, op.name)}
    return Unit(index, ops, not needed.isdisjoint(ops), any(map(is_stateful, ops)), tensors, exits)


def _inside(frame: scheduling.Frame) -> Iterator[Operation]:
    for unit in frame.units:
        yield from [unit] if isinstance(unit, Operation) else _inside(unit)


def _tensors_of(op: Operation, name: str) -> Iterator[tuple[str, Tensor]]:
    bodies = bodies_of(op)
    for label, prefix in body_prefixes(op, name).items():
        body = bodies[label]
        targets: list[Tensor | Operation] = [*body.outputs, *body.control_outputs]
        for inner in scheduling.needed_operations(targets, frozenset(body.inputs)):
            yield from _tensors_of(inner, prefix + inner.name)
    for tensor in op.outputs:
        yield f"{name}:{tensor.value_index}", tensor

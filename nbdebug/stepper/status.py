"""Where a stepper stands, node by node, for displays and text commands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any
from weakref import WeakMethod

from nbdebug.graph.graph import Operation
from nbdebug.graph.state import DEAD
from nbdebug.run.errors import InputError
from nbdebug.stepper.overrides import Override, from_expression, refusal
from nbdebug.stepper.step_names import StepNames
from nbdebug.stepper.stepper import Stepper
from nbdebug.stepper.what_if import Effect

MARKS = {
    "P": "placeholder",
    "U": "unfeedable",
    "H": "continued to",
    "I": "cached on the way",
    "O": "overridden",
    "D": "dirty",
}


class Status:
    def __init__(self, stepper: Stepper) -> None:
        self.stepper = stepper
        self.program, self._machine = stepper._program, stepper._machine
        self.ops = [op for unit in stepper._stops for op in unit.ops]

    @property
    def steps_made(self) -> int:
        return self.stepper._position

    @property
    def step_count(self) -> int:
        return len(self.stepper._stops)

    @property
    def is_finalized(self) -> bool:
        return bool(self.stepper._results)

    @property
    def has_more(self) -> bool:
        """Whether `resume` has anything to do."""
        is_stale = self._machine.first_pending() < len(self.program.closure.units)
        return not self.is_finalized and (is_stale or self.stepper.pointer is not None)

    @property
    def has_gaps(self) -> bool:
        """Whether a node before the pointer was passed over, or has been put out of date."""
        passed = self.stepper._stops[: self.steps_made]
        return bool(passed) and self._machine.first_pending() <= passed[-1].index

    @property
    def overrides(self) -> list[Override]:
        return list(self._machine.overrides.values())

    @property
    def current(self) -> Operation | None:
        """The node before the pointer."""
        unit = self.stepper._stops[self.steps_made - 1] if self.steps_made else None
        return (unit.exits or unit.ops)[-1] if unit else None

    def on_change(self, method: Callable[[], None]) -> None:
        self.stepper._listeners.append(WeakMethod(method))

    def node_of(self, name: str) -> Operation:
        """The listed node that makes a tensor, or that calls the function which does."""
        found, closure = self.program.find(name), self.program.closure
        if isinstance(found, Operation):
            return found
        op, ops = closure.tensor(found).op, closure.owners[found].ops
        return op if op in ops else next(one for one in ops if found.startswith(f"{one.name}/"))

    def steps_past(self, op: Operation) -> int:
        return self.steps_made - self.stepper._ranks[self.program.closure.unit_of[op]] - 1

    def tensor_of(self, op: Operation) -> str | None:
        """The output that stands for a node: a used one, with a value if there is one."""
        names = [tensor.name for tensor in self.program.used_outputs(op) or op.outputs]
        return next(filter(self._machine.is_known, names), names[0] if names else None)

    def value(self, name: str | None) -> Any:
        return self._machine.known(name) if name and self._machine.is_known(name) else None

    def is_skipped(self, op: Operation) -> bool:
        """Whether a node is on a branch that was not taken."""
        machine = self._machine
        if op.outputs:
            return all(machine.known(tensor.name) is DEAD for tensor in op.outputs)
        return not machine.done.get(self.program.closure.unit_of[op], True)

    def refusal(self, name: str) -> str:
        return refusal(name, self.program.closure.tensor(name))

    def marks(self, op: Operation) -> str:
        machine, names = self._machine, [tensor.name for tensor in op.outputs]
        unit = self.program.closure.unit_of[op]
        cached = [
            name
            for name in names
            if machine.origin(name, afresh=True) == "cache" and machine.is_known(name)
        ]
        is_target = not machine.targets.isdisjoint(cached)
        is_set = {
            "P": op.kind == "feed",
            "U": any(map(self.refusal, names)),
            "H": is_target or (not names and machine.done.get(unit, False)),
            "I": cached and not is_target,
            "O": any(
                self.node_of(name) is op for name in machine.overrides if name in unit.tensors
            ),
            "D": op.kind == "variable" and unit in machine.holders(machine.dirty()),
        }
        return "".join(letter for letter in MARKS if is_set[letter])

    def inject(self, name: str, expression: str, namespace: Mapping[str, Any]) -> str:
        """Inject the value of an expression. Returns the tensor's full name."""
        full = self.program.find_tensor(name)
        names = StepNames(self.program, self.node_of(full), self._value_now)
        self.stepper.inject(full, from_expression(full, expression, namespace, names))
        return full

    def _value_now(self, name: str) -> Any:
        """A copy of a tensor's value under the present overrides, computed if need be."""
        value = self.value(name)
        if value is None:
            value = self.stepper._what_if.value(name, self._machine.overrides)
        if value is DEAD:
            raise InputError(f"{name} has no value: its branch is not taken.")
        return copy(value)

    def effect(self) -> Effect:
        return self.stepper._what_if.effect(self._machine.overrides)

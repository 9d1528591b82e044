"""The whole run with and without the overrides, on copies of the variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nbdebug.graph.state import DEAD
from nbdebug.recorder.injection import same_bits
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array
from nbdebug.run.values import read_only
from nbdebug.stepper.machine import Machine
from nbdebug.stepper.overrides import Override
from nbdebug.stepper.program import Program


@dataclass(frozen=True, eq=False)
class Change:
    """A tensor or a variable that an injection changes. None stands for "was not computed"."""

    name: str  # "h:0"; a variable at the end of the run has no slot
    before: Array | None
    after: Array | None

    def __repr__(self) -> str:
        return f"<Change {self.name}>"


class Outcome(NamedTuple):
    values: dict[str, Any]  # by name; None on an untaken branch, and absent after an error
    error: InputError | None


class Effect(NamedTuple):
    before: Outcome
    after: Outcome
    changes: list[Change]  # in execution order, as far as the run gets


class WhatIf:
    """One machine serves every question, so each computes only what the last one left out."""

    def __init__(self, program: Program) -> None:
        self.machine = Machine(program, program.start.variables())
        self._original: Outcome | None = None

    def run(self, overrides: Mapping[str, Override], stop: int | None = None) -> InputError | None:
        """Run the units before `stop` with these overrides. Returns the error that ended it."""
        machine = self.machine
        for name in {*machine.overrides, *overrides}:
            if machine.overrides.get(name) is not overrides.get(name):
                machine.set_override(name, overrides.get(name))
        try:
            machine.advance(len(machine.closure.units) if stop is None else stop)
        except InputError as error:
            return error
        return None

    def value(self, name: str, overrides: Mapping[str, Override]) -> Any:
        """What a tensor would be with these overrides; DEAD on an untaken branch."""
        machine, unit = self.machine, self.machine.closure.owners[name]
        self.run(overrides, 0 if machine.closure.is_sequential else unit.index)
        machine.compute(unit, name, afresh=False)
        return machine.known(name)

    def outcome(self, overrides: Mapping[str, Override]) -> Outcome:
        machine, program = self.machine, self.machine.program
        error = self.run(overrides)
        known = {
            name: machine.known(name)
            for unit in machine.closure.units[: machine.first_pending()]
            for name, tensor in unit.tensors.items()
            if program.is_shown(tensor.op) and (tensor.dtype is None or tensor.dtype.has_elements)
        }
        if error is None:
            known |= {name: variable.value for name, variable in machine.variables.items()}
        return Outcome({name: None if one is DEAD else one for name, one in known.items()}, error)

    def effect(self, overrides: Mapping[str, Override]) -> Effect:
        if self._original is None:
            self._original = self.outcome({})
        before, after = self._original, self.outcome(overrides)
        changes = [
            Change(name, _read_only(before.values.get(name)), _read_only(value))
            for name, value in after.values.items()
            if not _is_same(before.values.get(name), value)
        ]
        return Effect(before, after, changes)


def _read_only(value: Any) -> Array | None:
    return None if value is None else read_only(value)


def _is_same(first: Any, second: Any) -> bool:
    if first is second or first is None or second is None:
        return first is second
    if isinstance(first, list) and isinstance(second, list):  # an ONNX sequence
        return len(first) == len(second) and all(map(_is_same, first, second))
    return same_bits(first, second)

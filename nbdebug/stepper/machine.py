"""Runs a closure a unit at a time, remembers what it computed, and can undo its updates."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from nbdebug.graph.binding import check_supported
from nbdebug.graph.executor import execute, unwatched_kernel
from nbdebug.graph.failures import missing_feeds
from nbdebug.graph.interpreter import run_kernel
from nbdebug.graph.plan import Loop, make_plan, make_step
from nbdebug.graph.schedule import MERGES
from nbdebug.graph.state import DEAD, State, Storage
from nbdebug.run.model import Array
from nbdebug.stepper import taps
from nbdebug.stepper.closure import Unit, descendants
from nbdebug.stepper.overrides import Override, Replacer
from nbdebug.stepper.program import Program

Origin: TypeAlias = Literal["override", "cache", "feed"]


@dataclass(frozen=True, eq=False)
class Write:
    unit: Unit
    variable: Storage
    before: Array | None


class Machine:
    def __init__(self, program: Program, variables: dict[str, Storage]) -> None:
        self.program, self.closure = program, program.closure
        self.feeds = {tensor.name: value for tensor, value in program.start.feeds.items()}
        self.overrides: dict[str, Override] = {}
        self.values: dict[str, Any] = {}  # as the graph passes them on; inside a loop, the last
        self.readings: dict[str, Any] = {}  # what each `_ref` tensor held when its node ran
        self.targets: set[str] = set()  # tensors that were asked for
        self.done: dict[Unit, bool] = {}  # False on a branch that was not taken
        self.writes: list[Write] = []
        self.variables = variables
        self._holders: dict[Storage, set[Unit]] = {}  # the nodes that stand for each variable
        self._frontier = 0  # every needed unit before this one is done

    def origin(self, name: str, afresh: bool = False) -> Origin | None:
        """Where a tensor's value would come from; None if it has to be computed.

        `afresh` is TensorFlow's rule: updates run again, unless their output was asked for.
        """
        if name in self.overrides and (name in self.values or self._stands_in(name)):
            return "override"
        if name in self.values and not (afresh and self._is_passing_ref(name)):
            return "cache"
        return "feed" if name in self.feeds else None

    def _is_passing_ref(self, name: str) -> bool:
        return name in self.readings and name not in self.targets

    def _stands_in(self, name: str) -> bool:
        """Whether an override spares its node from running. On a branch, it cannot."""
        is_simple = self.closure.owners[name].is_simple and not self.closure.is_sequential
        return is_simple or name in self.feeds

    def raw(self, name: str) -> Any:
        if name in self.overrides and self._stands_in(name):
            return self.overrides[name].raw
        return self.values[name] if name in self.values else self.feeds[name]

    def known(self, name: str) -> Any:
        """A tensor's plain value, DEAD on an untaken branch, or None if it is not known."""
        index = self.closure.owners[name].index
        is_unproven = self.closure.is_sequential and index >= self.first_pending()
        if is_unproven or self.origin(name) is None:
            return self.overrides[name].value if name in self.overrides else None
        value = self.readings[name] if name in self.readings else self.raw(name)
        return value if value is DEAD or value is None else self.program.unwrap(value)

    def is_known(self, name: str) -> bool:
        value = self.known(name)
        return value is not None and value is not DEAD

    def compute(self, unit: Unit, name: str | None, afresh: bool) -> dict[str, Origin]:
        """Run what a tensor needs or, with no name, the unit. Returns the values reused."""
        if self.closure.is_sequential:
            self.advance(unit.index)
        return self._compute(unit, name, afresh and not self.closure.is_sequential)

    def _compute(self, unit: Unit, name: str | None, afresh: bool) -> dict[str, Origin]:
        reused: dict[str, Origin] = {}
        needed: set[Unit] = set()
        pending: list[Unit] = []

        def need(name: str) -> None:
            if origin := self.origin(name, afresh):
                reused[name] = origin
            else:
                pending.append(self.closure.owners[name])

        if name is not None:
            need(name)
        elif not self._is_settled(unit, afresh):
            pending.append(unit)
        while pending:
            if (later := pending.pop()) not in needed:
                needed.add(later)
                for tensor in later.inputs:
                    need(tensor.name)
                pending.extend(one for one in later.controls if not self._is_settled(one, afresh))
        for one in sorted(needed, key=lambda one: one.index):
            self._execute(one)
        return reused

    def _is_settled(self, unit: Unit, afresh: bool) -> bool:
        origins = {self.origin(name) for name in unit.tensors}
        if origins and origins <= {"override", "feed"}:
            return True
        if unit not in self.done or None in origins:
            return False
        return not afresh or bool(self._scratch_makers(unit))

    def first_pending(self) -> int:
        """The index of the first unit that the whole run still needs."""
        units = self.closure.units
        while self._frontier < len(units) and not self.is_pending(units[self._frontier]):
            self._frontier += 1
        return self._frontier

    def is_pending(self, unit: Unit) -> bool:
        return unit.is_needed and not self._is_settled(unit, afresh=False)

    def advance(self, stop: int) -> None:
        """Bring the units before `stop` to where an uninterrupted run would have them."""
        while (first := self.first_pending()) < stop:
            if not self._undo_from(first):
                self._compute(self.closure.units[first], None, afresh=False)

    def rewind(self, position: int) -> None:
        """Make it as if no unit from this one on had run."""
        self._undo_from(position)
        self.forget([unit for unit in self.done if unit.index >= position])

    def _undo_from(self, position: int) -> bool:
        undone = [write for write in self.writes if write.unit.index >= position]
        for write in undone:
            if write in self.writes:
                self._undo(write)
                readers = descendants(self._holders.get(write.variable, ()))
                self.forget([unit for unit in readers if unit.index > write.unit.index])
        return bool(undone)

    def _undo(self, write: Write) -> None:
        """Take back an update, and the later ones of the same variable."""
        at = self.writes.index(write)
        later = self.writes[at:]
        self.writes[at:] = [other for other in later if other.variable is not write.variable]
        write.variable.value = write.before
        self.forget([other.unit for other in later if other.variable is write.variable])

    def dirty(self) -> list[Storage]:
        return list(dict.fromkeys(write.variable for write in self.writes))

    def holders(self, variables: Iterable[Storage]) -> set[Unit]:
        return {unit for variable in variables for unit in self._holders.get(variable, ())}

    def restore(self, variables: Collection[Storage]) -> None:
        for variable in variables:
            self._undo(next(write for write in self.writes if write.variable is variable))
        self.forget(self.holders(variables))

    def set_override(self, name: str, override: Override | None) -> None:
        if override is None:
            del self.overrides[name]
        else:
            self.overrides[name] = override
        unit = self.closure.owners[name]
        self._frontier = min(self._frontier, unit.index)
        if not self._stands_in(name) or self._scratch_makers(unit):
            self.forget([unit])
            return
        self.values.pop(name, None)
        self.forget([reader for read, reader in unit.readers if read in (name, "")])

    def forget(self, units: Collection[Unit]) -> None:
        """Drop what these units computed, and everything downstream."""
        dropped: set[Unit] = set()
        while units:
            fresh = descendants(units) - dropped
            dropped |= fresh
            makers = {m for unit in fresh if unit in self.done for m in self._scratch_makers(unit)}
            units = makers - dropped
        for unit in dropped:
            self.done.pop(unit, None)
            self._frontier = min(self._frontier, unit.index)
            for name in unit.tensors:
                self.values.pop(name, None)
                self.readings.pop(name, None)
                self.targets.discard(name)

    def _scratch_makers(self, unit: Unit) -> list[Unit]:
        """A TensorArray or Stack is changed by its users, so none can run twice on the same one."""
        return [
            self.closure.unit_of[tensor.op]
            for tensor in unit.inputs
            if tensor.dtype is not None and tensor.dtype.name == "resource"
            if not isinstance(self.values.get(tensor.name, DEAD), Storage | type(DEAD))
        ]

    def _execute(self, unit: Unit) -> None:
        inputs = {tensor: self.raw(tensor.name) for tensor in unit.inputs}
        values: dict[str, Any] = dict.fromkeys(unit.tensors, DEAD)
        readings: dict[str, Any] = {}
        replace = Replacer(self.overrides)

        def tap(name: str, value: Any) -> Any:
            values[name] = value = replace(name, value)
            if type(value) is Storage:
                tensor = unit.tensors[name]
                if tensor.op.kind == "variable":
                    self._holders.setdefault(value, set()).add(unit)
                if tensor.is_ref:
                    readings[name] = value.value
            return value

        if is_live := self._is_live(unit, inputs.values()):
            self._run_noting_writes(unit, inputs, tap)
        self.done[unit] = is_live
        for name, value in values.items():
            # What was cached stays, so that it agrees with what was computed from it.
            if name not in self.feeds and (name not in self.values or self._is_passing_ref(name)):
                self.values[name] = value
                if name in readings:
                    self.readings[name] = readings[name]

    def _is_live(self, unit: Unit, inputs: Collection[Any]) -> bool:
        live = [value is not DEAD for value in inputs]
        if unit.ops[0].type in MERGES:
            return any(live)
        live += [self.done.get(control, True) for control in unit.controls]
        return all(live) or unit.ops[0].type == "ControlTrigger"

    def _run_noting_writes(self, unit: Unit, inputs: dict[Any, Any], tap: taps.Tap) -> None:
        # Random streams start afresh each time, so a node that runs again draws the same numbers.
        state = self.program.start.state(self.variables) if unit.is_stateful else State()
        before = {variable: variable.value for variable in state.variables.values()}
        try:
            with np.errstate(all="ignore"):
                self._run(unit, inputs, state, tap)
        except BaseException:
            self.forget(self._scratch_makers(unit))
            raise
        finally:
            self.program.start.keep_seeds(state)
            self.writes += [
                Write(unit, variable, before.get(variable))
                for variable in state.variables.values()
                if variable.value is not before.get(variable)
            ]

    def _run(self, unit: Unit, inputs: dict[Any, Any], state: State, tap: taps.Tap) -> None:
        op = unit.ops[0]
        if unit.is_loop:
            others = (one for one, owner in self.closure.unit_of.items() if owner is not unit)
            outside = [tensor for one in others for tensor in one.outputs]
            plan = make_plan(unit.exits, outside, state)
            plan.steps = [one for one in plan.steps if isinstance(one, Loop) or one.op in unit.ops]
            taps.install(plan.steps, tap)
            execute(plan, [inputs.get(tensor) for tensor in outside])
        elif op.kind == "feed" and op.kernel is None:
            raise missing_feeds([op])
        else:
            check_supported([op])
            step = make_step(op, state)
            taps.install([step], tap)
            run_kernel(step, unwatched_kernel(step), [inputs[tensor] for tensor in op.inputs])

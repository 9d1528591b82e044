"""The program behind one step of a Run: a `Session.run` call, or lifted NumPy code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from nbdebug.analysis.verdict import diagnose
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.graph import Operation, Tensor
from nbdebug.graph.session import Session
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array, Loop
from nbdebug.run.run import Run
from nbdebug.stepper.lifting import Lifted, lift
from nbdebug.stepper.new_runs import record_lifted
from nbdebug.stepper.overrides import Override
from nbdebug.stepper.program import Program
from nbdebug.stepper.what_if import WhatIf


def program_of(run: Run, step: int | None, loop: int | None) -> Program:
    return session_program(run, step, loop) or LiftedProgram(run, lift(run, step, loop))


def session_program(run: Run, step: int | None, loop: int | None) -> Program | None:
    """None if the step is one of NumPy code."""
    if not isinstance(run, Run):
        found = "Nothing has been recorded" if run is None else f"This is a {type(run).__name__}"
        raise InputError(f"{found}. from_run takes a Run, from %%graphrun or nbdebug.record.")
    if step is not None and not hasattr(step, "__index__"):
        raise InputError(f"A step is a whole number, not {step!r}.")
    if run.stop and run.stop.by_stepper:
        raise InputError(
            "This Run came from a stepper, and cannot be replayed in turn. Open the Run that was "
            "recorded, as in `invoke_stepper VAR`, and make all the injections there."
        )
    calls = next((one for one in run.loops if one.span is None and run.session_call), None)
    return _session_call(run, calls, step) if calls is not None and loop is None else None


class LiftedProgram(Program):
    is_sequential = True

    def __init__(self, run: Run, lifted: Lifted) -> None:
        self._run, self._lifted = run, lifted
        session, nodes = Session(lifted.graph), lifted.graph.get_operations()
        start = CallStart(lifted.graph, session._state, nodes, {})
        super().__init__(session, lifted.fetches, start, run, lifted.step)
        self.executions, self.inputs, self.writes = lifted.executions, lifted.inputs, lifted.writes
        self.table_ops = lifted.table_ops
        if not lifted.executions:
            raise InputError("There is nothing to step through: no op in this step gave an array.")

    def is_shown(self, op: Operation) -> bool:
        return op.name in self._lifted.executions or op.name in self._lifted.inputs

    def used_outputs(self, op: Operation) -> list[Tensor]:
        return list(op.outputs)

    def wrap(self, name: str, array: Array) -> Any:
        return self._lifted.wrap(name, array)

    def find(self, item: Any) -> str | Operation:
        name = item.strip() if isinstance(item, str) else getattr(item, "name", repr(item))
        found = self._exactly(name)
        op = self.closure.tensor(found).op if isinstance(found, str) else found
        if found and op and self.is_shown(op):
            return found
        if "@" in name and (found := self._by_ending(name)):
            return found
        return self._lifted.resolve(name)

    def finish(self) -> dict[str, Any]:
        """The value of each of the step's tensors, by name."""
        ops = filter(self.is_shown, self.closure.ops.values())
        names = [tensor.name for op in ops for tensor in op.outputs]
        return dict(zip(names, map(np.array, self.session.run(names)), strict=True))

    def record(self, overrides: Mapping[str, Override], what_if: WhatIf) -> Run:
        if error := what_if.run(overrides):
            raise error
        return record_lifted(self._run, self._lifted, what_if.machine.raw, overrides)


def _session_call(run: Run, calls: Loop, step: int | None) -> Program:
    if not run.call_starts:
        raise InputError(
            "This run has no graph to step through: it came from a file, or from -p or -n. "
            "Record it with a bare %%graphrun, or use nbdebug.Stepper(session, fetches, feeds)."
        )
    if step is None:
        step = _most_telling(run, calls)
    if not -calls.passes <= step < calls.passes:
        raise InputError(f"There is no step {step}: Session.run ran 0 to {calls.passes - 1}.")
    step %= calls.passes
    if step not in run.call_starts:
        near = min(run.call_starts, key=lambda kept: abs(kept - step))
        raise InputError(
            f"Step {step} was not kept: %%graphrun -t {step + 1} keeps it. The nearest is {near}."
        )
    start: CallStart = run.call_starts[step]
    session = Session(start.graph)
    session._state = start.state(start.variables())
    return Program(session, list(start.targets), start, run, step)


def _most_telling(run: Run, calls: Loop) -> int:
    """The call that the run ended in, or else that of the first fault, or else the last."""
    faults = [] if run.stop or run.failure else diagnose(run)
    steps = [
        fault.step for fault in faults if fault.severity == "fault" and fault.loop == calls.header
    ]
    return next((step for step in steps if step in run.call_starts), max(run.call_starts))

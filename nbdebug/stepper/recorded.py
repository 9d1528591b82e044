"""The program behind one step of a Run."""

from __future__ import annotations

from nbdebug.analysis.verdict import diagnose
from nbdebug.graph.call_start import CallStart
from nbdebug.graph.session import Session
from nbdebug.run.errors import InputError
from nbdebug.run.model import Loop
from nbdebug.run.run import Run
from nbdebug.stepper.program import Program


def program_of(run: Run, step: int | None, loop: int | None) -> Program:
    if not isinstance(run, Run):
        found = "Nothing has been recorded" if run is None else f"This is a {type(run).__name__}"
        raise InputError(f"{found}. from_run takes a Run, from %%graphrun or nbdebug.record.")
    if step is not None and not hasattr(step, "__index__"):
        raise InputError(f"step must be a whole number, not {step!r}.")
    calls = next((one for one in run.loops if one.span is None and run.session_call), None)
    if calls is not None and loop is None:
        return _session_call(run, calls, step)
    raise InputError("This run has no Session.run call to step through.")


def _session_call(run: Run, calls: Loop, step: int | None) -> Program:
    if step is None:
        step = _default_call(run, calls)
    if not 0 <= step < calls.passes:
        raise InputError(
            f"There is no step {step}: the Session.run calls are 0 to {calls.passes - 1}."
        )
    if step not in run.call_starts:
        near = min(run.call_starts, key=lambda kept: abs(kept - step), default=None)
        hint = " A Run from a file has no graph to run." if near is None else f" Step {near} was."
        raise InputError(f"Step {step} was not kept. `%%graphrun -t {step + 1}` keeps it.{hint}")
    start: CallStart = run.call_starts[step]
    session = Session(start.graph)
    session._state = start.state(start.variables())
    program = Program(session, list(start.targets), start, step)
    program.is_copy = True
    program.sources.update(run.sources)
    return program


def _default_call(run: Run, calls: Loop) -> int:
    """The call that the run stopped in, or else that of the first fault, or else the last."""
    if run.stop is not None and run.stop.loop is calls:
        return run.stop.step or 0
    faults = (finding for finding in diagnose(run) if finding.severity == "fault")
    steps = (fault.step for fault in faults if fault.step in run.call_starts)
    return next((step for step in steps if step is not None), calls.passes - 1)

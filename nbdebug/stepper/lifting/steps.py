"""Which executions make up the step to lift, and which lead up to it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.verdict import diagnose
from nbdebug.run.errors import InputError
from nbdebug.run.listing import find_loop
from nbdebug.run.lookup import WHY_MISSING
from nbdebug.run.model import Execution, Loop
from nbdebug.run.run import Run

_NOT_KEPT = ("thinned", "unwatched", "other_op", "budget", "profile")


class Step(NamedTuple):
    loop: Loop | None  # None: the whole run
    number: int | None
    executions: Sequence[Execution]
    before: Sequence[Execution]  # all earlier ones, unless the Run's checkpoint stands for them


def find_step(run: Run, number: int | None, line: int | None) -> Step:
    if not run.executions:
        raise InputError("There is nothing to step through: no array op ran.")
    if run.mode == "profile":
        raise InputError(f"There are no values to step through: {WHY_MISSING['profile']}.")
    loop = run.stop.loop if run.stop and run.stop.loop and line is None else find_loop(run, line)
    if number is None:
        if line is None and _is_better_whole(run, loop):
            return _checked(run, Step(None, None, run.executions, []), 0)
        assert loop is not None
        number = _most_telling(run, loop)
    if not hasattr(number, "__index__"):
        raise InputError(f"A step is a whole number, not {number!r}.")
    if loop is None:
        raise InputError(f"There is no step {number}: no array op ran in a loop. Leave it out.")
    if not -loop.passes <= number < loop.passes:
        raise InputError(f"There is no step {number}: `{loop.header}` ran 0 to {loop.passes - 1}.")
    number = operator.index(number) % loop.passes
    first, last = _bounds(run, loop, number)
    step = Step(loop, number, run.executions[first:last], run.executions[:first])
    if not step.executions and _is_whole(run.executions, 0):
        raise InputError(f"No array op ran in step {number} of `{loop.header}`.")
    if run.checkpoint and step.executions and step.executions[0].id == run.checkpoint.execution_id:
        return _checked(run, step._replace(before=[]), run.checkpoint.execution_id)
    return _checked(run, step, 0)


def whole_or_step(run: Run, number: int | None, line: int | None) -> Step:
    """The whole run, if no step is asked for and all of it was kept."""
    if number is None and line is None and run.executions and run.mode != "profile":
        with suppress(InputError):
            return _checked(run, Step(None, None, run.executions, []), 0)
    return find_step(run, number, line)


def _is_better_whole(run: Run, loop: Loop | None) -> bool:
    """Whether the run is not mainly a loop, or went wrong outside it."""
    if loop is None or (run.stop and run.stop.loop):
        return loop is None
    if 2 * loop.executions < run.execution_count:
        return True
    telling = run.executions[-1] if run.stop or run.failure else _first_fault(run)
    return telling is not None and telling.loop is not loop and _is_whole(run.executions, 0)


def _first_fault(run: Run) -> Execution | None:
    faults = [] if run.stop or run.failure else diagnose(run)
    names = (fault.tensor for fault in faults if fault.severity == "fault" and fault.tensor)
    tensor = next((run.tensor(name) for name in names), None)
    return run.execution(tensor.execution_id) if tensor else None


def _most_telling(run: Run, loop: Loop) -> int:
    """The step that the run ended in, or else that of the first fault, or else the last."""
    in_loop = [execution for execution in run.executions if execution.loop is loop]
    if (fault := _first_fault(run)) and fault.loop is loop:
        return fault.step or 0
    if not in_loop or not (run.stop or run.failure or _is_whole(run.executions, 0)):
        return 0
    return in_loop[-1].step or 0


def _bounds(run: Run, loop: Loop, number: int) -> tuple[int, int]:
    """Of the step's first occurrence since the checkpoint; a loop may have run several times."""
    first = last = -1
    earliest = run.checkpoint.execution_id if run.checkpoint else 0
    for at, execution in enumerate(run.executions):
        if execution.id >= earliest and execution.passes[:1] == ((loop, number),):
            first, last = at if first < 0 else first, at
        elif first >= 0 and not ops.is_graph_node(execution.node):
            break
    return max(first, 0), last + 1


def _is_whole(executions: Sequence[Execution], first_id: int) -> bool:
    return bool(executions) and executions[-1].id - first_id + 1 == len(executions)


def _checked(run: Run, step: Step, first_id: int) -> Step:
    what = "This run" if step.loop is None else f"Step {step.number}"
    flag = "with no -t or -n" if step.number is None else f"-t {step.number + 1}"
    executions = [*step.before, *step.executions]
    arrays = (t for e in step.executions for t in e.outputs if not t.layout.container)
    reasons = {tensor.missing for tensor in arrays}.intersection(_NOT_KEPT)
    if any(tensor.missing == "leftovers" for each in step.executions for tensor in each.outputs):
        raise InputError(
            f"{what} cannot be replayed from this file, which leaves out values that may hold "
            'unwritten memory. Save the Run with source="all".'
        )
    if run.selective:
        raise InputError(f"{what} was not kept whole. Record it with no filter flags or %watch.")
    last_id = step.executions[-1].id if step.executions else -1
    is_cut = last_id + 1 < run.execution_count and run.execution(last_id + 1) is None
    is_cut = is_cut and not (step.loop and step.number in step.loop.recorded_steps)
    if reasons or is_cut or not step.executions or not _is_whole(executions, first_id):
        is_watched = run.stop and not run.stop.filter_name and run.stop.step == step.number
        remedy = "a larger --budget" if is_watched else f"%%graphrun {flag}, or a larger --budget"
        raise InputError(f"{what} cannot be replayed, as it was not kept whole. Use {remedy}.")
    if len({execution.thread for execution in step.executions}) > 1:
        raise InputError(f"{what} ran in several threads, so it has no one order. Use --inject.")
    failed = {event.execution for event in run.events if event.kind == "exception"}
    ran = [execution for execution in step.executions if execution.node.kind != "final"]
    return step._replace(executions=[execution for execution in ran if execution not in failed])

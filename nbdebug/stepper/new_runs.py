"""A new Run of a stepper's step with its overrides.

For a step that came from a Run, it has that Run's earlier executions and then the step, under the
same numbers and indexes, as if the program had been run with the overrides and stopped there.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.graph.binding import problems_of
from nbdebug.graph.errors import OpError
from nbdebug.graph.plan import Step, make_plan
from nbdebug.graph.reporting import ReportingInterpreter
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.segment import finished_run
from nbdebug.run.failures import describe_failure
from nbdebug.run.model import (
    LoopPass,
    Peak,
    SessionCall,
    Stop,
)
from nbdebug.run.run import Run
from nbdebug.sources.graph import Calls, GraphCall
from nbdebug.stepper import taps
from nbdebug.stepper.overrides import Override, Replacer
from nbdebug.stepper.replay import Replay

if TYPE_CHECKING:
    from nbdebug.stepper.lifting import Lifted
    from nbdebug.stepper.program import Program


def record_call(program: Program, overrides: Mapping[str, Override]) -> Run:
    """Make a `Session.run` call again, on copies of the variables."""
    start, closure = program.start, program.closure
    feeds = dict(start.feeds)
    for name, override in overrides.items():
        tensor = closure.tensor(name)
        cannot_run = tensor.op.kind == "feed" or any(problems_of(tensor.op))
        if tensor in feeds or (cannot_run and not closure.is_inner(name)):
            feeds[tensor] = override.raw
    state = start.state(start.variables())
    plan = make_plan(start.targets, list(feeds), state)
    for step in plan.steps:
        if isinstance(step, Step) and closure.unit_of[step.op].is_simple:
            taps.stand_in(step, {name: one.raw for name, one in overrides.items()})
    taps.install(plan.steps, Replacer(overrides))

    recorder = _recorder_before_call(program)
    fetched, fed = (tuple(one.name for one in group) for group in (start.targets, feeds))
    call = GraphCall(recorder, start.graph, SessionCall(0, fetched, fed), [])
    try:
        with call, np.errstate(all="ignore"):
            ReportingInterpreter(plan, list(feeds.values()), call).run()
    except OpError as error:
        recorder.failure = describe_failure(error)
    start.keep_seeds(state)
    return _finished(recorder, program.step, overrides)


def _recorder_before_call(program: Program) -> Recorder:
    run, start = program.run, program.start
    if run is None:
        return Recorder(RecordOptions())
    replay = Replay(run)
    recorder, calls = replay.recorder, next(loop for loop in run.loops if loop.span is None)
    loop = replay.loop(calls)
    logs = Calls(recorder, loop).logs_of(start.graph)
    logs.find(next(iter(start.graph.operations)))  # declares all the graph's nodes
    replay.add_history(start.first_id)
    recorder.skip_passes(loop, program.step or 0)
    for name, count in start.counts.items():
        recorder.skip_executions(logs.find(name), count)
    return recorder


def record_lifted(
    run: Run, lifted: Lifted, value_of: Callable[[str], Any], overrides: Collection[str]
) -> Run:
    """Report a lifted step's values as the executions that they stand for."""
    replay, operations = Replay(run), lifted.graph.operations
    ops = {execution: operations[name] for name, execution in lifted.executions.items()}
    first = min(execution.id for execution in ops)
    failed = {event.execution for event in run.events if event.kind == "exception"}
    replay.add_history(first)
    in_step = (LoopPass(lifted.loop, lifted.step or 0),) if lifted.loop else ()
    for name, tensor in lifted.inputs.items():
        if f"{name}:0" in overrides or not replay.has(tensor):
            replay.add_feed(name, tensor, value_of(f"{name}:0"), in_step)
    later = (execution for execution in run.executions if execution.id >= first)
    for execution in takewhile(lambda one: not in_step or one.passes[:1] == in_step, later):
        if op := ops.get(execution):
            read = zip(execution.inputs, op.inputs, strict=False)
            as_read = {tensor: value_of(operand.name) for tensor, operand in read}
            replay.add(execution, [value_of(output.name) for output in op.outputs], as_read)
        elif not execution.outputs and execution not in failed:
            replay.add(execution, [], {})
    if not in_step:
        replay.add_variables()
    new = _finished(replay.recorder, lifted.step, overrides)
    if run.failure and any(one.passes[: len(in_step)] == in_step for one in failed):
        new.notes.append(f"The op that raised {run.failure.type_name} was not replayed.")
    return new


def _finished(recorder: Recorder, step: int | None, overrides: Collection[str]) -> Run:
    run = finished_run(recorder)
    run.peak, run.wall_nanos, run.outside_nanos = Peak(), 0, 0  # the program's own are not known
    if not run.failure:
        passes = () if step is None else run.executions[-1].passes[:1]
        run.stop = Stop(None, None, passes, by_stepper=True)
    if overrides:
        run.notes.append(f"The stepper replaced {', '.join(overrides)}.")
    return run

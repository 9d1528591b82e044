"""`ri` and `lf`: what was run, and the filters on offer."""

from __future__ import annotations

import inspect
from typing import NamedTuple

from nbdebug.analysis.inspection.tables import Table
from nbdebug.run.filters import registered_filters
from nbdebug.run.run import Run
from nbdebug.run.task_queries import stepped_loop


class RunInfo(NamedTuple):
    run_number: int  # counts steps from 1, watched or not; 0 before the first
    loop: str | None  # the header of the loop whose passes those are
    fetches: tuple[str, ...]
    feeds: tuple[str, ...]
    filters: tuple[str, ...]
    global_step: int | None


class FilterRow(NamedTuple):
    name: str
    description: str


def run_info(run: Run) -> RunInfo:
    call, loop = run.session_call, stepped_loop(run)
    if run.stop and run.stop.passes and not run.stop.task:
        loop, number = run.stop.loop, run.stop.passes[0].number + 1
    elif call:
        loop, number = next((one for one in run.loops if one.span is None), None), call.step + 1
    else:
        number = loop.passes if loop else min(run.execution_count, 1)
    return RunInfo(
        number,
        loop.header if loop else None,
        call.fetches if call else (),
        feed_names(run),
        tuple(registered_filters()),
        call.global_step if call else None,
    )


def feed_names(run: Run) -> tuple[str, ...]:
    """Those of the last `Session.run` call, then the arrays that NumPy code found in place."""
    found = [f"{node.name}:0" for node in run.nodes.values() if node.op_type == "Feed"]
    return (*(run.session_call.feeds if run.session_call else ()), *found)


def list_filters() -> Table[FilterRow]:
    return Table(
        FilterRow(name, inspect.cleandoc(function.__doc__ or "").partition("\n")[0])
        if inspect.isroutine(function)
        else FilterRow(name, "")
        for name, function in registered_filters().items()
    )

"""`lt`: a row for each dump."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from nbdebug.analysis.coverage import not_checked
from nbdebug.analysis.inspection.tables import Table
from nbdebug.analysis.networks import has_counts
from nbdebug.run import filters, listing
from nbdebug.run.listing import Dump
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run
from nbdebug.run.workers import Task

_FILTER_OPTIONS = {"tensor_filter", "filter_exclude_node_names"}
_NEEDS_A_VALUE = ("thinned", "budget", "too_large", "other_op", "mapped", "excerpt")


class DumpRow(NamedTuple):
    millis: float  # since the first dump
    size: int  # bytes
    op_type: str
    name: str
    exec_index: int
    debug_op: str
    step: int | None
    dtype: str
    shape: tuple[int, ...]
    nan: int | None
    inf: int | None
    kept: bool
    container: str = ""
    counted: bool = True  # otherwise a 1 in `nan` or `inf` only means that it has some
    task: Task | None = None  # in place of a step


def list_tensors(
    run: Run, *, sort_by: str = "timestamp", reverse: bool = False, **choice: Any
) -> Table[DumpRow]:
    """The dumps of the tensors that `run.tensors(**choice)` gives."""
    dumps = listing.sort_dumps(run, dumps_of(run, run.tensors(**choice)), sort_by, reverse)
    origin = min([first_dump_time(run), *(dump.nanos for dump in dumps)])
    return Table((row_of(dump, origin) for dump in dumps), _notes(run, choice))


def dumps_of(run: Run, tensors: Iterable[Tensor]) -> list[Dump]:
    """In time order."""
    dumps = (listing.dump_of(run, tensor, op) for tensor in tensors for op in tensor.debug_ops)
    return listing.sort_dumps(run, dumps, "timestamp", False)


def first_dump_time(run: Run) -> int:
    shown = listing.in_view(run, run.all_tensors)
    return min((tensor.time for tensor in shown), default=0)


def row_of(dump: Dump, origin: int) -> DumpRow:
    tensor, health = dump.tensor, dump.tensor.health
    return DumpRow(
        (dump.nanos - origin) / 1e6,
        dump.size,
        tensor.op_type,
        tensor.name,
        tensor.index,
        dump.debug_op,
        None if tensor.task else tensor.step,
        tensor.dtype,
        tensor.shape,
        health.nan if health else None,
        health.inf if health else None,
        dump.value is not None or tensor.table is not None,
        tensor.layout.container,
        has_counts(tensor),
        tensor.task,
    )


def _notes(run: Run, choice: dict[str, Any]) -> list[str]:
    if run.mode != "debug":
        flag = "-p" if run.mode == "profile" else "-n"
        return [f"{flag} watches nothing. Run without it to record values."]
    notes = []
    if run.workers and not run.selective:
        notes.append(
            "Workers send home only each op's first execution and what findings need. "
            "%watch gets more."
        )
    elif run.stop is None and not run.selective and len(run.executions) < run.execution_count:
        notes.append("This long run was thinned out, so only a sample of its steps is here.")
    if isinstance(step := choice.get("step"), int) and not run.tensors(
        step=step, loop=choice.get("loop")
    ):
        notes.append(f"Step {step} was unwatched or thinned out. -t N keeps all of step N-1.")
    if name := choice.get("tensor_filter"):
        unfiltered = {key: choice[key] for key in choice.keys() - _FILTER_OPTIONS}
        tensor_filter = filters.resolve_filter(name)
        untested = sum(
            tensor.missing in _NEEDS_A_VALUE and not filters.can_test(tensor_filter, tensor)
            for tensor in run.tensors(**unfiltered)
        )
        if untested:
            notes.append(f"{name} could not test {untested:,} whose values were not kept.")
        notes += not_checked(run)
    return notes

"""Choosing and ordering the rows of `Run.tensors`."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from nbdebug.run import filters
from nbdebug.run.errors import InputError, compile_regex, unknown
from nbdebug.run.evidence import Evidence
from nbdebug.run.model import Array, Loop, Tensor
from nbdebug.run.names import IDENTITY
from nbdebug.run.task_queries import device_named, key_test, stepped_loop

SORT_KEYS = {
    "timestamp": "nanos",
    "dump_size": "size",
    "op_type": "tensor.op_type",
    "tensor_name": "tensor.name",
}


class TensorList(list[Tensor]):
    """A list of tensors that converts to a table. What was not measured is None."""

    def to_records(self) -> list[dict[str, Any]]:
        return [_record(tensor) for tensor in self]

    def to_dataframe(self) -> Any:
        return dataframe(self.to_records())


def dataframe(records: list[dict[str, Any]]) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise InputError("A DataFrame needs pandas. Install it, or use to_records().") from None
    return pandas.DataFrame.from_records(records)


def _record(tensor: Tensor) -> dict[str, Any]:
    fields = ("name", "index", "step", "op_type", "dtype", "shape", "norm")
    summary, health, task = tensor.summary, tensor.health, tensor.task
    return {
        **{name: getattr(tensor, name) for name in fields},
        "step": None if task else tensor.step,
        "nbytes": tensor.layout.nbytes,
        **{name: getattr(health, name, None) for name in ("nan", "inf")},
        **{name: getattr(summary, name, None) for name in ("min", "max", "mean", "std")},
        "expression": tensor.node.expression,
        "line": tensor.node.span.line if tensor.node.span else None,
        "kept": tensor.has_value,
        "device": tensor.device,
        "task": task.key if task else None,
    }


def find_loop(run: Evidence, line: int | None) -> Loop | None:
    """The outermost loop that starts on a line; with no line, the busiest one."""
    if line is None:
        return run.main_loop
    loops = sorted(run.loops, key=attrgetter("executions"))
    by_line = {loop.span.line: loop for loop in loops if loop.span and loop.executions}
    if line not in by_line:
        raise unknown("loop line", str(line), map(str, sorted(by_line)))
    return by_line[line]


def counted_loop(run: Evidence, line: int | None) -> Loop | None:
    """The loop that a step's number counts, which is never that of the tasks."""
    return stepped_loop(run) if line is None else find_loop(run, line)


def in_view(run: Evidence, tensors: Iterable[Tensor]) -> list[Tensor]:
    """The watched ones among these tensors; after a stop, those of the stopping step."""
    rows = [tensor for tensor in tensors if tensor.debug_ops]
    # Under `-t` nothing else was watched, and its step may hold the steps of Session.run calls.
    if run.stop is None or not run.stop.passes or not (run.stop.tensor or run.stop.by_stepper):
        return rows
    return [tensor for tensor in rows if tensor.passes[:1] == run.stop.passes[:1]]


def in_step(run: Evidence, step: int | Literal["all"] | None, line: int | None) -> list[Tensor]:
    if step is None and line is None:
        return in_view(run, run.all_tensors)
    if step is None or step == "all":
        rows = [tensor for tensor in run.all_tensors if tensor.debug_ops]
        chosen = None if line is None else find_loop(run, line)
        return [tensor for tensor in rows if chosen in (None, tensor.loop)]
    if not hasattr(step, "__index__"):
        raise InputError(f"A step is a whole number or 'all', not {step!r}.")
    loop = run.stop.loop if run.stop and line is None else None
    loop = loop if loop and not loop.tasks else counted_loop(run, line)
    if loop is None:
        hint = " Choose a task by its key." if any(each.tasks for each in run.loops) else ""
        raise InputError(f"There is no step {step}: no array op ran in a loop.{hint}")
    if not -loop.passes <= step < loop.passes:
        raise InputError(f"There is no step {step}: `{loop.header}` ran 0 to {loop.passes - 1}.")
    return [tensor for tensor in run.tensors_in_step(loop, step % loop.passes) if tensor.debug_ops]


def nodes_named(run: Evidence, pattern: re.Pattern[str]) -> set[str]:
    """The nodes whose name, variable or one of whose aliases matches."""
    aliased = {node for alias, (node, _) in run.aliases.items() if pattern.match(alias)}
    variables = ((name, node.attributes.get("variable")) for name, node in run.nodes.items())
    aliased.update(name for name, variable in variables if variable and pattern.match(variable))
    return aliased | {name for name in run.nodes if pattern.match(name.rpartition(":")[2])}


def matching(
    run: Evidence, rows: list[Tensor], node_name: str | None, op_type: str | None, dtype: str | None
) -> list[Tensor]:
    if pattern := compile_regex(node_name, "node_name_filter"):
        names = nodes_named(run, pattern)
        rows = [tensor for tensor in rows if tensor.node.name in names]
    if pattern := compile_regex(op_type, "op_type_filter"):
        rows = [tensor for tensor in rows if pattern.match(tensor.op_type)]
    if pattern := compile_regex(dtype, "tensor_dtype_filter"):
        rows = [tensor for tensor in rows if pattern.match(tensor.dtype)]
    return rows


def placed(
    run: Evidence, rows: list[Tensor], device: str | int | None, task: str | None
) -> list[Tensor]:
    if device is not None:
        wanted = device_named(run, device)
        rows = [tensor for tensor in rows if tensor.device == wanted]
    if task is not None:
        matches = cache(key_test(task))
        rows = [tensor for tensor in rows if tensor.task and matches(tensor.task.key)]
    return rows


def passing(
    run: Evidence, rows: list[Tensor], filter_name: str | None, exclude: str | None
) -> list[Tensor]:
    pattern = compile_regex(exclude, "filter_exclude_node_names")
    if not filter_name:
        if pattern:
            raise InputError("-fenn (filter_exclude_node_names) needs a filter. Add -f NAME.")
        return rows
    tensor_filter = filters.resolve_filter(filter_name)
    excluded = nodes_named(run, pattern) if pattern else set()
    return [
        tensor
        for tensor in rows
        if tensor.node.name not in excluded and filters.passes(tensor_filter, tensor)
    ]


class Dump(NamedTuple):
    """What one debug op recorded of one tensor."""

    tensor: Tensor
    debug_op: str
    nanos: int  # from the start of the recording
    size: int  # bytes: of the file in a dump directory, or else of the value

    @property
    def watch_key(self) -> str:
        return f"{self.tensor.name}:{self.debug_op}"

    @property
    def value(self) -> Array | None:
        tensor = self.tensor
        return tensor.value if self.debug_op == IDENTITY else tensor.debug_values[self.debug_op]


def dump_of(run: Evidence, tensor: Tensor, debug_op: str) -> Dump:
    size = (tensor.layout if debug_op == IDENTITY else tensor.debug_values[debug_op]).nbytes
    file = run.dump_files.get((tensor.execution_id, tensor.slot, debug_op))
    return Dump(tensor, debug_op, *(file or (tensor.time, size)))


def sort_dumps(run: Evidence, dumps: Iterable[Dump], sort_by: str, reverse: bool) -> list[Dump]:
    """Ties stay in time order."""
    if sort_by not in SORT_KEYS:
        raise unknown("sort key", sort_by, SORT_KEYS)
    # A recording is already in order, by a counter, since clocks tie.
    timed = sorted(dumps, key=attrgetter("nanos")) if run.dump_files else list(dumps)
    if sort_by == "timestamp":
        return timed[::-1] if reverse else timed
    return sorted(timed, key=attrgetter(SORT_KEYS[sort_by]), reverse=reverse)


def ordered(run: Evidence, rows: list[Tensor], sort_by: str, reverse: bool) -> TensorList:
    dumps = (dump_of(run, tensor, tensor.debug_ops[0]) for tensor in rows)
    return TensorList(dump.tensor for dump in sort_dumps(run, dumps, sort_by, reverse))

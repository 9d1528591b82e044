"""Choosing and ordering the rows of `Run.tensors`."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from nbdebug.run import filters
from nbdebug.run.errors import InputError, compile_regex, unknown
from nbdebug.run.model import Loop, Tensor

if TYPE_CHECKING:
    from nbdebug.run.run import Run

SORT_KEYS: dict[str, Callable[[Tensor], Any]] = {
    "timestamp": attrgetter("execution_id"),  # a counter, since clocks tie
    "dump_size": attrgetter("layout.nbytes"),
    "op_type": attrgetter("op_type"),
    "tensor_name": attrgetter("name"),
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
    summary, health = tensor.summary, tensor.health
    return {
        **{name: getattr(tensor, name) for name in fields},
        "nbytes": tensor.layout.nbytes,
        **{name: getattr(health, name, None) for name in ("nan", "inf")},
        **{name: getattr(summary, name, None) for name in ("min", "max", "mean", "std")},
        "expression": tensor.node.expression,
        "line": tensor.node.span.line if tensor.node.span else None,
        "kept": tensor.value is not None,
    }


def find_loop(run: Run, line: int | None) -> Loop | None:
    """The outermost loop that starts on a line; with no line, the busiest one."""
    if line is None:
        return run.main_loop
    loops = sorted(run.loops, key=attrgetter("executions"))
    by_line = {loop.span.line: loop for loop in loops if loop.span and loop.executions}
    if line not in by_line:
        raise unknown("loop line", str(line), map(str, sorted(by_line)))
    return by_line[line]


def in_step(run: Run, step: int | Literal["all"] | None, line: int | None) -> list[Tensor]:
    rows = [tensor for tensor in run.all_tensors if tensor.debug_ops]
    if step is None and run.stop is not None and run.stop.passes:
        return [tensor for tensor in rows if tensor.passes[:1] == run.stop.passes[:1]]
    if step is None or step == "all":
        return rows
    loop = run.stop.loop if run.stop and run.stop.loop and line is None else find_loop(run, line)
    if loop is None:
        raise InputError(f"There is no step {step}: no array op ran in a loop.")
    if not 0 <= step < loop.passes:
        raise InputError(f"There is no step {step}: `{loop.header}` ran 0 to {loop.passes - 1}.")
    return [tensor for tensor in rows if tensor.passes[:1] == ((loop, step),)]


def matching(
    rows: list[Tensor], node_name: str | None, op_type: str | None, dtype: str | None
) -> list[Tensor]:
    for option, text, field in (
        ("node_name_filter", node_name, attrgetter("node.name")),
        ("op_type_filter", op_type, attrgetter("op_type")),
        ("tensor_dtype_filter", dtype, attrgetter("dtype")),
    ):
        if pattern := compile_regex(text, option):
            rows = [tensor for tensor in rows if pattern.match(field(tensor))]
    return rows


def passing(rows: list[Tensor], filter_name: str | None, exclude: str | None) -> list[Tensor]:
    excluded = compile_regex(exclude, "filter_exclude_node_names")
    if not filter_name:
        if excluded:
            raise InputError("-fenn (filter_exclude_node_names) needs a filter. Add -f NAME.")
        return rows
    tensor_filter = filters.resolve_filter(filter_name)
    return [
        tensor
        for tensor in rows
        if not (excluded and excluded.match(tensor.node.name))
        and filters.passes(tensor_filter, tensor)
    ]


def ordered(rows: list[Tensor], sort_by: str, reverse: bool) -> TensorList:
    if sort_by not in SORT_KEYS:
        raise unknown("sort key", sort_by, SORT_KEYS)
    return TensorList(sorted(rows, key=SORT_KEYS[sort_by], reverse=reverse))

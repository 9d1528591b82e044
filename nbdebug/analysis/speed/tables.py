"""Work on a table that goes row by row, or that rebuilds it for each new piece."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import Call
from nbdebug.analysis.speed.flow import Flow, mention
from nbdebug.analysis.speed.units import format_nanos
from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.model import Node

_FEWEST_ROWS = 100
_FEWEST_JOINS = 10
# What pandas can take for one row. Time beyond that is work, which no rewrite removes.
_MOST_ROW_NANOS = 200_000
_USUAL_ROW_NANOS = 10_000
_FEWEST_GROUPS = 10
_PARSERS = ("pandas.to_datetime", "pandas.to_numeric", "pandas.to_timedelta")
_BY_COLUMNS = (
    'Work on whole columns, as in `df["a"] * df["b"]`, with `np.where` for a choice and `.str` '
    "for text."
)
_REMEDIES = {
    "apply": f"{_BY_COLUMNS} If it must be a function, `map` it over the columns that it reads.",
    "iterrows": f"{_BY_COLUMNS} If it must be a loop, `itertuples()` makes no Series.",
}


def work_by_rows(flow: Flow) -> Iterator[Finding]:
    for node in flow.table_ops:
        method = node.callee.removeprefix("pandas.DataFrame.")
        calls = [(Call.of_signature(node, each), each.count) for each in node.signatures]
        if method not in _REMEDIES or not (line := flow.costs.line_of(node)):
            continue
        if method == "apply":
            calls = [pair for pair in calls if _goes_by_rows(pair[0])]
        rows = sum(call.inputs[0].shape[0] * count for call, count in calls if call.inputs)
        file, first, _ = line.stack[-1]
        last = _end_of_loop(flow, node, first) if method == "iterrows" else None
        if last is not None:  # it may have ended early
            rows = min(rows, line.runs)
        if rows < _FEWEST_ROWS:
            continue
        inside = flow.costs.lines_under(file, first, last or line.end_line)
        nanos = sum(
            each.nanos
            for each in inside
            if each.nanos < _MOST_ROW_NANOS * (rows if each is line else each.runs)
        )
        if line.nanos >= _MOST_ROW_NANOS * rows:  # a lambda's work is part of its line
            nanos += _USUAL_ROW_NANOS * rows
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"`{method}` goes through {rows:,} rows one at a time",
            message=(
                f"{mention(node)} makes a Series for each row and runs Python on it. That took "
                f"{format_nanos(nanos)}, {nanos / rows / 1000:.0f}us a row."
            ),
            remedy=_REMEDIES[method],
            evidence={"rows": rows, "lines": [first, last or line.end_line], "nanos": nanos},
        )


def _goes_by_rows(call: Call) -> bool:
    axis = call.argument(2, "axis", 0)
    return type(axis) in (int, str) and axis in (1, "columns")


def _end_of_loop(flow: Flow, node: Node, line: int) -> int | None:
    source = flow.run.sources.get(node.span.file) if node.span else None
    statements = syntax_of(node.span.file, source).span_of if node.span and source else {}
    loops = (each for each in statements if isinstance(each, ast.For) and each.lineno == line)
    return next((loop.end_lineno for loop in loops), None)


def parsing_by_values(flow: Flow) -> Iterator[Finding]:
    for node in flow.table_ops:
        line = flow.costs.line_of(node)
        if node.callee not in ("pandas.Series.apply", "pandas.Series.map") or not line:
            continue
        file, first, _ = line.stack[-1]
        inside = flow.costs.lines_under(file, first, line.end_line)
        calls = [call for each in inside for call in each.calls if call.callee in _PARSERS]
        rows = sum(each.inputs[0].shape[0] * each.count for each in node.signatures if each.inputs)
        if not calls or not _FEWEST_ROWS <= rows <= sum(call.runs for call in calls):
            continue
        name, nanos = calls[0].callee.replace("pandas", "pd"), sum(call.nanos for call in calls)
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"`{name}` reads {rows:,} values one at a time",
            message=f"{mention(node)} calls it for each value. That took {format_nanos(nanos)}.",
            remedy=f"Give `{name}` the whole column.",
            evidence={"rows": rows, "lines": [first, line.end_line], "nanos": nanos},
        )


def groups_by_masks(flow: Flow) -> Iterator[Finding]:
    """`df[df.key == k]` for each `k`, which between them select no more rows than there are."""
    for node in flow.table_ops:
        line, masks = flow.costs.line_of(node), flow.producers(node)[1:]
        if ops.operation(node) != "GetItem" or node.totals.count < _FEWEST_GROUPS or not line:
            continue
        if [ops.operation(mask) for mask in masks] != ["Equal"]:
            continue
        calls = [each for each in node.signatures if each.outputs and each.outputs[0].shape]
        sizes = {each.inputs[0].shape[:1] for each in calls}
        chosen = sum(each.outputs[0].shape[0] * each.count for each in calls)
        if len(sizes) != 1 or not (size := sizes.pop()) or chosen > size[0]:
            continue
        if flow.on_cycles(flow.table_ops) & {node, *masks}:  # a pass needs the one before
            continue
        nanos = sum(map(flow.costs.nanos, (node, *masks)))
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"A table is searched {node.totals.count:,} times, once for each group",
            message=(
                f"{mention(node)} compares all {size[0]:,} rows each time. That took "
                f"{format_nanos(nanos)}."
            ),
            remedy="Split it once, with `for key, part in df.groupby(...)`, or aggregate that.",
            evidence={
                "rows": size[0],
                "lines": [line.stack[-1].line, line.end_line],
                "nanos": nanos,
            },
        )


def regrown_tables(flow: Flow) -> Iterator[Finding]:
    repeated = [node for node in flow.table_ops if node.totals.count >= _FEWEST_JOINS]
    joins = [node for node in repeated if node.callee == "pandas.concat" and _grows(node)]
    cyclic = flow.on_cycles(repeated) if joins else set()
    for node in (node for node in joins if node in cyclic):
        calls, nanos = node.totals.count, flow.costs.nanos(node)
        yield flow.finding(
            node,
            "slow_growth",
            True,
            title=f"A table is copied {calls:,} times as it grows",
            message=(
                f"{mention(node)} is given its own last result, and copies all of it each time: "
                f"{calls:,} calls took {format_nanos(nanos)}."
            ),
            remedy="Collect the pieces in a list, and call `pd.concat` once after the loop.",
            evidence={"calls": calls, "copied_bytes": node.totals.output_bytes, "nanos": nanos},
        )


def _grows(node: Node) -> bool:
    sizes = [each.outputs[0].nbytes for each in node.signatures if each.outputs]
    return len(sizes) >= _FEWEST_JOINS // 2 and max(sizes) > 2 * sizes[0]

"""Work on a table that goes row by row, or that rebuilds it for each new piece."""

from __future__ import annotations

import ast
from collections.abc import Iterator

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

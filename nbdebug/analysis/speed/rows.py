"""Work on a table that goes a row, or a cell, at a time."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.analysis.speed.flow import Flow, mention
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.lines import LineCost
from nbdebug.run.model import Node, Opaque

_FEWEST_ROWS = 100
_WIDEST_ROW = 256
# What pandas can take for one row. Time beyond that is work, which no rewrite removes.
_MOST_ROW_NANOS = 200_000
_USUAL_ROW_NANOS = 10_000
_MOST_RUNS = 10  # of a line for each row. More is a loop of its own
_TABLES = ("DataFrame", "Series")
_PARSERS = ("pandas.to_datetime", "pandas.to_numeric", "pandas.to_timedelta")
# The families of ops that take a column as readily as a cell.
_COLUMNAR = ("choice", "coerces", "conversion", "elementwise", "layout", "reduction", "to_python")
_BY_COLUMNS = (
    'Work on whole columns, as in `df["a"] * df["b"]`, with `np.where` for a choice and `.str` '
    "for text."
)
_AS_FUNCTION = "If it must be a function, `map` it over the columns that it reads."
_AS_LOOP = "If it must be a loop, take the columns out first with `to_numpy()`, and index those."
_OTHERWISE = {"apply": _AS_FUNCTION, "aggregate": _AS_FUNCTION, "iterrows": _AS_LOOP}


def work_by_rows(flow: Flow) -> Iterator[Finding]:
    for node in flow.table_ops:
        method = node.callee.removeprefix("pandas.DataFrame.")
        if method not in _OTHERWISE or not (line := flow.costs.line_of(node)):
            continue
        calls = [(Call.of_signature(node, each), each.count) for each in node.signatures]
        if method != "iterrows":
            calls = [pair for pair in calls if _goes_by_rows(pair[0])]
        rows = sum(call.inputs[0].shape[0] * count for call, count in calls if call.inputs)
        first = line.stack[-1].line
        last = _end_of_loop(flow, node, first) if method == "iterrows" else None
        if last is not None:  # it may have ended early
            rows = min(rows, line.runs)
        if rows < _FEWEST_ROWS:
            continue
        last = last or line.end_line
        inside = _lines_from(flow, line, last)
        nanos = sum(
            _overhead(flow, each, rows if each is line else each.runs, node)
            for each in inside
            if each is line or each.runs <= _MOST_RUNS * rows
        )
        parsers = {call.callee for each in inside for call in each.calls} & set(_PARSERS)
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"`{method}` goes through {rows:,} rows one at a time",
            message=f"{mention(node)} makes a Series for each row and runs Python on it. "
            + _account(line, sum(each.nanos for each in inside), nanos, rows),
            remedy=" ".join([*map(_give_column, sorted(parsers)), _BY_COLUMNS, _OTHERWISE[method]]),
            evidence={"rows": rows, "lines": [first, last], "nanos": nanos},
        )


def _goes_by_rows(call: Call) -> bool:
    """A function that is given by name works on whole columns, and `raw` makes no Series."""
    axis, function = call.argument(2, "axis", 0), call.argument(1, "func")
    is_across = type(axis) in (int, str) and axis in (1, "columns")
    return is_across and isinstance(function, Opaque) and call.argument(3, "raw") is not True


def _end_of_loop(flow: Flow, node: Node, line: int) -> int | None:
    source = flow.run.sources.get(node.span.file) if node.span else None
    statements = syntax_of(node.span.file, source).span_of if node.span and source else {}
    loops = (each for each in statements if isinstance(each, ast.For) and each.lineno == line)
    return next((loop.end_lineno for loop in loops), None)


def _lines_from(flow: Flow, line: LineCost, last: int) -> list[LineCost]:
    """A line, those after it up to `last`, and all that they call, by the same call path."""
    (file, first, _), callers = line.stack[-1], line.stack[:-1]
    lines = flow.costs.lines_under(file, first, last)
    return [each for each in lines if each.stack[: len(callers)] == callers]


def _overhead(flow: Flow, line: LineCost, runs: int, driver: Node) -> int:
    """The part of a line's time that working on whole columns would spare. It claims those ops."""
    known = work = 0
    for node in flow.costs.splits[line].nodes.keys() - {driver}:
        if node not in flow.explained and (_is_lookup(node) or _is_columnar(node)):
            flow.explained.add(node)
            known += node.totals.nanos
        else:
            work += node.totals.nanos
    for call in line.calls:
        if call.callee in _PARSERS:
            known += call.nanos
        elif call.nanos > _USUAL_ROW_NANOS * call.runs:
            work += call.nanos
    room = max(line.nanos - work, 0)
    is_heavy = room - known >= _MOST_ROW_NANOS * runs  # as a lambda's own Python may be
    return min(known + _USUAL_ROW_NANOS * runs, room) if is_heavy else room


def _is_lookup(node: Node) -> bool:
    """Whether it reads or writes by a label or a position, and not by a mask or an array."""
    others = (layout for each in node.signatures[:1] for layout in each.inputs[1:])
    is_indexing = ops.operation(node) in ("GetItem", "GetAttr", "SetItem")
    return is_indexing and not any(layout.shape for layout in others)


def _is_columnar(node: Node) -> bool:
    given = (layout for each in node.signatures[:1] for layout in each.inputs)
    return ops.is_a(node, *_COLUMNAR) and max(map(size_of, given), default=0) <= _WIDEST_ROW


def _account(line: LineCost, whole: int, overhead: int, rows: int) -> str:
    """It explains why the figure differs from the line's own in the profile."""
    inner = ", with the lines that it runs" * (whole > 1.1 * line.nanos)
    told = f"That took {spoken_nanos(whole)}{inner}, or {spoken_nanos(whole / rows)} a row."
    if overhead < 0.8 * whole:
        told += f" Of that, {spoken_nanos(whole - overhead)} is other work, which is not counted."
    return told


def _give_column(parser: str) -> str:
    return f"Give `{parser.replace('pandas', 'pd')}` the whole column."


def parsing_by_values(flow: Flow) -> Iterator[Finding]:
    for node in flow.table_ops:
        line = flow.costs.line_of(node)
        if node.callee not in ("pandas.Series.apply", "pandas.Series.map") or not line:
            continue
        first, inside = line.stack[-1].line, _lines_from(flow, line, line.end_line)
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
            message=f"{mention(node)} calls it for each value. That took {spoken_nanos(nanos)}.",
            remedy=_give_column(calls[0].callee),
            evidence={"rows": rows, "lines": [first, line.end_line], "nanos": nanos},
        )


def indexing_by_cells(flow: Flow) -> Iterator[Finding]:
    """`df.loc[i, "a"]` or `df.iloc[i]` for each `i`. One finding for each loop."""
    by_loop: dict[object, list[Node]] = {}
    for node in flow.table_ops:
        if node.totals.count >= _FEWEST_ROWS and node not in flow.explained and _is_lookup(node):
            first = flow.first(node)
            by_loop.setdefault((first and first.loop) or node.stack[:1], []).append(node)
    for lookups in by_loop.values():
        if not (picks := list(filter(_picks_a_row, lookups))):
            continue
        node, count = max(picks, key=flow.costs.nanos), sum(each.totals.count for each in picks)
        if (line := flow.costs.line_of(node)) is None:
            continue
        flow.explained.update(lookups)
        nanos = sum(map(flow.costs.nanos, lookups))
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"A table is indexed {count:,} times, by the row or the cell",
            message=(
                f"{mention(node)} runs {node.totals.count:,} times. The loop's look-ups and "
                f"stores in tables took {spoken_nanos(nanos)}."
            ),
            remedy=f"{_BY_COLUMNS} {_AS_LOOP}",
            evidence={"rows": count, "lines": [line.stack[-1].line, line.end_line], "nanos": nanos},
        )


def _picks_a_row(lookup: Node) -> bool:
    """Or one cell, of a long table of pandas'."""
    call = Call.of_signature(lookup, lookup.signatures[0])
    if not (call.inputs and call.outputs) or call.inputs[0].container not in _TABLES:
        return False
    table, result, key = call.inputs[0], call.outputs[0], call.argument(1, "key")
    if ops.is_store(lookup):  # into a short table, its result is the whole table
        keys = key if type(key) is tuple else (key,)
        is_one = len(keys) == len(table.shape) and not any(type(k) in (slice, list) for k in keys)
    else:
        is_one = result.shape in ((), table.shape[1:]) and result.shape != table.shape[:1]
    return is_one and table.shape[0] >= _FEWEST_ROWS

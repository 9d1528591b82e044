"""A table that is searched afresh for each group, or rebuilt for each new piece."""

from __future__ import annotations

from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.flow import Flow, mention
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.run.model import Node

_FEWEST_JOINS = 10
_FEWEST_GROUPS = 10
# What an op does to a growing table, and the remedy.
_JOINING = (
    "is given its own last result",
    "Collect the pieces in a list, and call `pd.concat` once after the loop.",
)
_ENLARGING = (
    "adds a row to the table",
    "Collect the rows in a list, and make a table of them once after the loop.",
)


def groups_by_masks(flow: Flow) -> Iterator[Finding]:
    """`df[df.key == k]` for each `k`, where each selects few rows of a table that stays."""
    for node in flow.table_ops:
        line, count = flow.costs.line_of(node), node.totals.count
        if ops.operation(node) != "GetItem" or count < _FEWEST_GROUPS or not line:
            continue
        # Whatever made the table, or wrote to it, must be far rarer than the searches.
        masks = [n for n in flow.producers(node) if n.totals.count * _FEWEST_GROUPS > count]
        if [ops.operation(mask) for mask in masks] != ["Equal"]:
            continue
        calls = [each for each in node.signatures if each.outputs and each.outputs[0].shape]
        sizes = {each.inputs[0].shape[:1] for each in calls}
        chosen = sum(each.outputs[0].shape[0] * each.count for each in calls)
        if len(sizes) != 1 or not (size := sizes.pop()):
            continue
        if chosen * _FEWEST_GROUPS > size[0] * sum(each.count for each in calls):
            continue
        if flow.on_cycles(flow.table_ops) & {node, *masks}:  # a pass needs the one before
            continue
        columns = [n for n in flow.producers(masks[0]) if n.totals.count == count]
        searching = {node, *masks, *(n for n in columns if ops.is_a(n, "selection"))}
        flow.explained |= searching
        nanos = sum(map(flow.costs.nanos, searching))
        yield flow.finding(
            node,
            "slow_rows",
            True,
            title=f"A table is searched {count:,} times, for one group at a time",
            message=(
                f"{mention(node)} compares all {size[0]:,} rows each time. That took "
                f"{spoken_nanos(nanos)}."
            ),
            remedy="Split it once, with `for key, part in df.groupby(...)`, or aggregate that. "
            "To look keys up in another table, use `merge`.",
            evidence={
                "rows": size[0],
                "lines": [line.stack[-1].line, line.end_line],
                "nanos": nanos,
            },
        )


def regrown_tables(flow: Flow) -> Iterator[Finding]:
    repeated = [node for node in flow.table_ops if node.totals.count >= _FEWEST_JOINS]
    joins = [node for node in repeated if node.callee == "pandas.concat" and _grows(node)]
    cyclic = flow.on_cycles(repeated).intersection(joins) if joins else set()
    for node in (node for node in repeated if _adds_a_row(node) or node in cyclic):
        flow.explained.add(node)
        calls, nanos = node.totals.count, flow.costs.nanos(node)
        does, remedy = _ENLARGING if ops.is_store(node) else _JOINING
        yield flow.finding(
            node,
            "slow_growth",
            True,
            title=f"A table is copied {calls:,} times as it grows",
            message=(
                f"{mention(node)} {does}, and copies all of it each time: "
                f"{calls:,} calls took {spoken_nanos(nanos)}."
            ),
            remedy=remedy,
            evidence={"calls": calls, "copied_bytes": node.totals.output_bytes, "nanos": nanos},
        )


def _adds_a_row(node: Node) -> bool:
    """As `df.loc[len(df)] = row` does, in most of its runs."""
    shapes = [
        (each.inputs[0].shape[:1], each.outputs[0].shape[:1], each.count)
        for each in (node.signatures if ops.is_store(node) else ())
        if each.inputs and each.outputs and each.outputs[0].is_labelled
    ]
    adding = sum(count for before, after, count in shapes if after > before)
    return 2 * adding > sum(each.count for each in node.signatures)


def _grows(node: Node) -> bool:
    sizes = [each.outputs[0].nbytes for each in node.signatures if each.outputs]
    return len(sizes) >= _FEWEST_JOINS // 2 and max(sizes) > 2 * sizes[0]

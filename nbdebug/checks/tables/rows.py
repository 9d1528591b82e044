"""Rows that a join or an alignment lost or multiplied. Keys are counted only if sizes are odd."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, Observation
from nbdebug.checks.tables.arguments import ALIGNED, UNMATCHABLE, function_name, given, is_labelled
from nbdebug.checks.tables.joins import Join, Side, join_of
from nbdebug.checks.tables.keys import Mismatch, mismatch
from nbdebug.run.labels import key_text
from nbdebug.run.model import Node
from nbdebug.run.tables import Table

_MOST_NAMED = 3


class Sizes(TypedDict):
    sides: list[int]  # their places among the op's tensors
    rows: list[int]
    result: int
    on: list[str]  # the keys' columns, or the dimension


class Dropped(Sizes):
    lost: list[int]  # rows of each side
    mismatch: Mismatch


class DroppedForGaps(Sizes):
    lost: list[int]
    gaps: list[list[Any]]  # columns, and how many each had


class Duplicated(Sizes):
    keys: list[list[Any]]  # each as text, with its count on both sides
    repeated: int  # how many keys repeat on the side that has fewer repeats
    distinct: int  # of how many
    lookup: int  # that side
    is_on_both_sides: bool
    is_copy: bool  # the rows of the first such key are the same in every column
    shared_columns: list[str]


class Rows(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        applies = ops.is_a(node, "matches_rows", "elementwise") or node.op_type == "dropna"
        return screens.ALWAYS if applies and node.attributes.get("value_type") in ALIGNED else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        tables = list(filter(is_labelled, op.operands))
        if not (tables and op.outputs and (result := op.outputs[0].table())):
            return
        found: list[Observation] = []
        with suppress(*UNMATCHABLE):
            if function_name(op) == "dropna":
                found += _of_dropna(op, result)
            elif ops.is_a(op.node, "matches_rows"):
                found += _of_join(op, join, result) if (join := join_of(op)) else ()
            elif len(tables) == 2 and not op.is_in_place:
                found += _of_alignment(op, tables, result)
        self.is_done = bool(found) or (len(tables) < 2 and ops.is_a(op.node, "elementwise"))
        yield from found


def _sizes(op: LiveOp, join: Join, lengths: list[int], result: int) -> Sizes:
    sides = [op.operands.index(side.operand) for side in (join.left, join.right)]
    return Sizes(sides=sides, rows=lengths, result=result, on=join.key_names)


def _of_join(op: LiveOp, join: Join, result: Table) -> Iterator[Observation]:
    how, left, right = join
    length = result.lengths[0]
    kept = {"left": left, "right": right}.get(how)
    if how not in ("left", "right", "inner", "outer") or (kept and kept.length == length):
        return
    small, large = sorted((left, right), key=lambda side: side.length)
    is_lookup = small.keys().is_unique
    if is_lookup and length == large.length and how == "inner":
        return
    sizes = _sizes(op, join, [left.length, right.length], length)
    keys = left.keys(), right.keys()
    may_repeat = not is_lookup or large.length < 2 * small.length
    if may_repeat and given(op, "validate") is None:
        yield from _duplicated(join, keys, sizes)
    if how == "inner" and (lost := _dropped(keys, sizes)):
        yield Observation("dropped_rows", lost, "causes")


def _of_alignment(op: LiveOp, operands: list[Any], result: Table) -> Iterator[Observation]:
    first, second = (operand.table() for operand in operands)
    is_xarray = result.container.startswith(("DataA", "Datas"))
    if not (first and second) or not (is_xarray or first.container == second.container):
        return
    for axis in result.axes:
        own = [next((a for a in t.axes if a.name == axis.name), None) for t in (first, second)]
        if own[0] is None or own[1] is None or own[0].length == own[1].length == axis.length:
            continue
        join = Join("", Side(operands[0], first, []), Side(operands[1], second, []))
        sizes = _sizes(op, join, [own[0].length, own[1].length], axis.length)
        keys = own[0].as_pandas(), own[1].as_pandas()
        if not is_xarray:
            yield from _duplicated(join, keys, sizes)
        elif lost := _dropped(keys, sizes | {"on": [axis.name]}):
            yield Observation("dropped_rows", lost, "causes")


def _dropped(keys: tuple[Any, Any], sizes: Sizes) -> Dropped | None:
    large = int(len(keys[1]) > len(keys[0]))
    failed = {large: keys[large][~keys[large].isin(keys[1 - large])]}
    failed[1 - large] = keys[1 - large][~keys[1 - large].isin(keys[large].unique())]
    if not len(failed[large]) and len(keys[0]) > len(failed[0]) * 2:
        return None
    side = 0 if len(failed[0]) else 1
    found = mismatch(failed[side], keys[1 - side])
    if side:
        sizes = sizes | {"sides": sizes["sides"][::-1], "rows": sizes["rows"][::-1]}
    return Dropped(**sizes, lost=[len(failed[side]), len(failed[1 - side])], mismatch=found)


def _duplicated(join: Join, keys: tuple[Any, Any], sizes: Sizes) -> Iterator[Observation]:
    counts = [each.value_counts(dropna=False, sort=False) for each in keys]
    shared = counts[0].index[counts[0].index.isin(counts[1].index)]
    left, right = (each.reindex(shared).to_numpy() for each in counts)
    is_both = (left > 1) & (right > 1)
    repeats = [int((each > 1).sum()) for each in (left, right)]
    lookup = int(repeats[1] <= repeats[0] if is_both.any() else repeats[1] > 0)
    # Where one side's keys are unique, a repeat on the other matters only if it is a stray.
    if not (is_both.any() or 0 < 5 * repeats[lookup] <= len(shared)):
        return
    odd = np.flatnonzero(is_both if is_both.any() else (left, right)[lookup] > 1)
    rows = np.flatnonzero(keys[lookup].isin(shared[odd[:1]]))[:2].tolist()
    details = Duplicated(
        **sizes,
        keys=[[key_text(shared[at]), int(left[at]), int(right[at])] for at in odd[:_MOST_NAMED]],
        repeated=repeats[lookup],
        distinct=len(shared),
        lookup=lookup,
        is_on_both_sides=bool(is_both.any()),
        is_copy=_is_copy((join.left, join.right)[lookup].table, rows),
        shared_columns=join.shared_columns[:_MOST_NAMED] if join.how else [],
    )
    yield Observation("duplicated_rows", details, "causes")


def _is_copy(table: Table, rows: list[int]) -> bool:
    columns = map(table.column, range(table.names.length))
    return len(rows) == 2 and all(len({str(c.item([at])) for at in rows}) == 1 for c in columns)


def _of_dropna(op: LiveOp, result: Table) -> Iterator[Observation]:
    source = op.operands[0]
    before, after = source.layout.shape[0], result.lengths[0]
    if source.layout.container == "DataFrame" and 2 * after < before:
        gaps = sorted(source.bad_columns("nan").items(), key=lambda pair: -pair[1])
        sizes = Sizes(sides=[0], rows=[before], result=after, on=[])
        worst = list(map(list, gaps[:_MOST_NAMED]))
        details = DroppedForGaps(**sizes, lost=[before - after], gaps=worst)
        yield Observation("dropped_rows", details)

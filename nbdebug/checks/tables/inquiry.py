"""The question of why a table has a gap or an inf, and the form of its answer."""

from __future__ import annotations

from typing import Any, NotRequired, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.arrays.census import bad_places, bad_rows, first_true
from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.checks.tables.arguments import Setting, terms_of
from nbdebug.checks.tables.keys import Mismatch
from nbdebug.checks.tables.overlay import overlay
from nbdebug.run.labels import labels_text
from nbdebug.run.model import Array
from nbdebug.run.tables import Table

MOST_COLUMNS = 64  # that are looked at cell by cell
_MOST_ROWS = 3  # that are named


class Cause(TypedDict):
    # "arithmetic", "alignment", "lookup", "coercion", "too_little", "design", "data", "callback"
    # or "unknown".
    why: str
    columns: list[str]  # of the result; a Series has one, called ""
    count: int
    first: list[int]
    rows: list[str]  # the labels of the first few
    failed: NotRequired[list[int]]  # how many rows or labels failed, and of how many
    mismatch: NotRequired[Mismatch]
    lacking: NotRequired[int]  # the place among the op's tensors of one that lacks labels
    on: NotRequired[list[str]]  # the keys' columns
    range: NotRequired[list[str]]  # of the coordinate that was interpolated
    is_subset: NotRequired[bool]  # all of that tensor's labels were found
    is_whole: NotRequired[bool]  # a whole column is missing
    is_crosswise: NotRequired[bool]  # a frame's row labels were matched with its columns
    # For arithmetic: each operand's place among the arguments, its value as text, and where it lay.
    values: NotRequired[list[list[Any]]]


class Inquiry:
    """One kind of bad value in an op's result, and the means to say where it lies.

    `unexplained` are the result's bad columns that no operand's bad columns lead to.
    """

    def __init__(
        self, op: LiveOp, result: Table, kind: str, unexplained: list[str], setting: Setting | None
    ) -> None:
        self.op, self.result, self.kind = op, result, kind
        self.unexplained, self.setting = unexplained, setting
        self.bad = op.outputs[0].bad_columns(kind)
        self._counts = result.nan if kind == "nan" else result.inf

    def plain(self, why: str) -> Cause | None:
        """Of all the bad values in the columns that inherited none."""
        names = self.unexplained
        if not names:
            return None
        result, place = self.result, self._bad_place(names[0])
        count = sum(self.bad[name] for name in names)
        if len(result.lengths) > 1 or not result.column(place).axes:
            found = self.at(why, {names[0]: self.mask(names[0])})
            return found | {"columns": names, "count": count}
        # The census has found these already.
        rows = [(row,) for row in bad_rows(result, place, self.kind)[:_MOST_ROWS].tolist()]
        is_whole = bool(self._counts[place] == result.lengths[0])
        return self._cause(why, names, count, rows, is_whole)

    def mask(self, name: str) -> Array:
        mask = self.result.column(self._bad_place(name)).mask(self.kind)
        assert mask is not None
        return mask[0, ...]

    def at(self, why: str, masks: dict[str, Array]) -> Cause:
        mask = next(iter(masks.values()))
        cells = first_true(mask, _MOST_ROWS).tolist()
        places = [np.unravel_index(cell, mask.shape) for cell in cells]
        counts = [int(np.count_nonzero(each)) for each in masks.values()]
        is_whole = any(count == m.size for count, m in zip(counts, masks.values(), strict=True))
        return self._cause(why, list(masks), sum(counts), places, is_whole)

    def _cause(
        self, why: str, names: list[str], count: int, cells: list[Any], is_whole: bool
    ) -> Cause:
        result, place = self.result, self.result.places[names[0]]
        axes = [result.axes[axis] for axis in result.column(place).axes]
        return Cause(
            why=why,
            columns=names,
            count=count,
            first=list(result.index_of(place, cells[0] if cells else [0] * len(axes))),
            rows=[labels_text(axes, at) for at in cells if axes],
            is_whole=is_whole,
        )

    def _bad_place(self, name: str) -> int:
        result, place = self.result, self.result.places[name]
        if self._counts[place]:
            return place
        # Another column of that name has them.
        return next(p for p in bad_places(result, self.kind) if result.name(p) == name)

    def sources(self, name: str) -> list[Any]:
        op, setting = self.op, self.setting
        if setting is None:
            return terms_of(op)
        target = op.arguments[ops.roles(op.node, op.arguments).target or 0]
        is_old = ops.is_update(op.node) or (setting.rows is not None and self._had(target, name))
        return [target] * is_old + [setting.columns[name]]

    def _had(self, target: LiveTensor, name: str) -> bool:
        before = target.table()
        return name in before.places if before else name in target.bad_columns(self.kind)

    def chosen(self, name: str) -> Array | bool:
        """The rows that a store wrote. If they are not known, the column's old values may tell."""
        setting, op = self.setting, self.op
        if setting is None or setting.rows is None:
            return True
        key = overlay(op, setting.rows, self.result, self.result.places[name], True)
        if key is None or key.block is None or key.block.kind != "b":
            return len(self.sources(name)) > 1
        return key.spread(key.block.filled(False)[0, ...])

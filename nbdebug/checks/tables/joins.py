"""The two sides of a `merge` or a `join`, and their keys."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.checks.tables.arguments import function_name, given, is_labelled
from nbdebug.run.tables import Table, label_text


class Side(NamedTuple):
    operand: LiveTensor
    table: Table
    on: list[Any]  # names of columns or levels, or arrays; none for the row labels

    @property
    def length(self) -> int:
        return self.table.lengths[0]

    def keys(self) -> Any:
        """As a new pandas Index. It may raise any of UNMATCHABLE."""
        if not self.on:
            return self.table.axes[0].as_pandas()
        pandas, arrays = sys.modules["pandas"], list(map(self._array, self.on))
        if len(arrays) > 1:
            return pandas.MultiIndex.from_arrays(arrays)
        return pandas.Index(arrays[0], copy=False, tupleize_cols=False)

    def _array(self, key: Any) -> Any:
        table = self.table
        if isinstance(key, LiveTensor):
            own = key.table()
            return key.before() if own is None else own.column(0).as_pandas()
        if label_text(key) in _columns(table):
            return table.column(table.places.get(label_text(key), 0)).as_pandas()
        return table.axes[0].as_pandas().get_level_values(key)


class Join(NamedTuple):
    how: str
    left: Side
    right: Side

    @property
    def key_names(self) -> list[str]:
        return [label_text(key) for key in self.left.on if not isinstance(key, LiveTensor)]

    @property
    def shared_columns(self) -> list[str]:
        """Those of both sides that are not keys."""
        shared = _columns(self.left.table) & _columns(self.right.table)
        return sorted(shared.difference(self.key_names))


def join_of(op: LiveOp) -> Join | None:
    """None where the arguments cannot be read, as for a list of frames."""
    is_merge = function_name(op) == "merge"
    left, right = given(op, "left", 0), given(op, "right" if is_merge else "other", 1)
    tables = [side.table() if is_labelled(side) else None for side in (left, right)]
    if not (tables[0] and tables[1]) or "**" in op.node.keywords or "xarray" in op.node.callee:
        return None
    if not is_merge:
        how, keys = given(op, "how", 3, "left"), [given(op, "on", 2), None]
    else:
        how, on = given(op, "how", 2, "inner"), given(op, "on", 3)
        keys = [given(op, "left_on", 4, on), given(op, "right_on", 5, on)]
        if keys[0] is None and keys[1] is None and not given(op, "left_index", 6):
            keys = [sorted(_columns(tables[0]) & _columns(tables[1]))] * 2
    first, second = ([] if key is None else key if type(key) is list else [key] for key in keys)
    return Join(str(how), Side(left, tables[0], first), Side(right, tables[1], second))


def _columns(table: Table) -> set[str]:
    return set(table.places) if table.has_columns else {label_text(table.names.label(0))}

"""Laying an operand over one column of a result, by label as pandas and xarray do."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.checks.tables.arguments import UNMATCHABLE, given, is_labelled
from nbdebug.run.model import Array
from nbdebug.run.tables import FIRST, Axis, Block, Table


@dataclass
class Overlay:
    shape: tuple[int, ...]  # of the result's column
    block: Block | None  # the operand's column; None if it has none of that name
    # For each axis of that column: the result's axis that it lies along, or None, and the
    # position that each of the result's labels has in it (-1 for none), or None if the same.
    ways: list[tuple[int | None, Array | None]] = field(default_factory=list)
    lacking: tuple[Axis, Axis] | None = None  # the result's axis, and its own that lacks labels
    table: Table | None = None

    def spread(self, array: Array) -> Array:
        """An array that is shaped like the operand's column, in the shape of the result's."""
        for axis, (_, positions) in enumerate(self.ways):
            if positions is not None and array.size:
                array = array.take(positions.clip(0), axis)
        if not array.size:
            return np.zeros(self.shape, array.dtype)
        along = [-1 if way is None else way for way, _ in self.ways]
        lengths = dict(zip(along, array.shape, strict=True))
        shape = [lengths.get(axis, 1) for axis in range(len(self.shape))]
        return np.broadcast_to(array.transpose(np.argsort(along)).reshape(shape), self.shape)

    @property
    def absent(self) -> Array:
        """The cells for which it has no label."""
        absent = np.broadcast_to(self.block is None, self.shape)
        for way, positions in self.ways:
            if positions is not None:
                shape = [-1 if axis == way else 1 for axis in range(len(self.shape))]
                absent = absent | (positions < 0).reshape(shape)
        return absent

    def mask(self, kind: str) -> Array:
        mask = None if self.block is None else self.block.mask(kind)
        if mask is None:
            return np.broadcast_to(False, self.shape)
        return self.spread(mask[0, ...]) & ~self.absent

    def own_index(self, at: tuple[int, ...]) -> list[int]:
        """Where a cell of the result lies in the operand's column."""
        places = (0 if way is None else at[way] for way, _ in self.ways)
        pairs = zip(places, self.ways, strict=True)
        return [place if known is None else int(known[place]) for place, (_, known) in pairs]


def overlay(op: LiveOp, argument: Any, result: Table, place: int, by_row: bool) -> Overlay | None:
    """None where it cannot be told. With `by_row`, a Series is a column, as in an assignment."""
    column = result.column(place)
    shape = tuple(result.lengths[axis] for axis in column.axes)
    by_row = by_row or given(op, "axis") in (0, "index", "rows")
    try:
        if not is_labelled(argument):
            return _in_order(op, argument, result, place, shape, by_row)
        source = argument.table()
        return source and _by_label(source, result, place, shape, by_row)
    except UNMATCHABLE:
        return None


def _in_order(
    op: LiveOp, argument: Any, result: Table, place: int, shape: tuple[int, ...], by_row: bool
) -> Overlay | None:
    value = argument.before() if isinstance(argument, LiveTensor) else op.value(argument)
    array = np.asarray(value if isinstance(value, _NUMERIC) else None)
    if array.dtype.kind not in "biufcmM":
        return None
    if result.container == "DataFrame" and not (by_row and array.ndim < 2):
        array = np.broadcast_to(array, result.shape)[:, place]
    block = Block(array.dtype.name, FIRST, np.broadcast_to(array, shape)[None])
    return Overlay(shape, block, [(axis, None) for axis in range(len(shape))])


def _by_label(
    source: Table, result: Table, place: int, shape: tuple[int, ...], by_row: bool
) -> Overlay | None:
    own = 0
    if source.has_columns and not (by_row and source.names.length == 1):
        if not result.has_columns:
            return None
        own = place if source.names.is_like(result.names) else _place_in(source, result, place)
        if own < 0:
            return Overlay(shape, None, [], (result.names, source.names), source)
    laid = Overlay(shape, source.column(own), table=source)
    if (source.container, result.container, by_row) == ("Series", "DataFrame", False):
        positions = _positions(result.names, source.axes[0])
        laid.ways = [(None, np.array([place if positions is None else positions[place]]))]
        laid.lacking = (result.names, source.axes[0]) if laid.absent.any() else None
        return laid
    targets = [result.axes[axis] for axis in result.column(place).axes]
    for axis in (source.axes[at] for at in source.column(own).axes):
        way = [target.name for target in targets].index(axis.name)
        laid.ways.append((way, positions := _positions(targets[way], axis)))
        if positions is not None and (positions < 0).any():
            laid.lacking = targets[way], axis
    return laid


def _place_in(source: Table, result: Table, place: int) -> int:
    if len(source.names.levels) > 1 or len(result.names.levels) > 1:
        positions = _positions(result.names, source.names)
        return place if positions is None else int(positions[place])
    return source.places.get(result.name(place), -1)


def _positions(wanted: Axis, offered: Axis) -> Array | None:
    if wanted.is_like(offered):
        return None
    labels, known = wanted.as_pandas(), offered.as_pandas()
    if labels.nlevels > known.nlevels:  # it is matched with the levels of the same names
        if None in known.names:
            raise ValueError("the level is not known")
        labels = labels.droplevel([name for name in labels.names if name not in known.names])
    if labels.nlevels > 1 and None not in labels.names and {*labels.names} == {*known.names}:
        labels = labels.reorder_levels(known.names)
    if not known.is_unique:
        raise ValueError("a label has several values")
    positions: Array = known.get_indexer(labels)
    return positions


_NUMERIC = (np.ndarray, np.generic, int, float, complex, tuple, list)

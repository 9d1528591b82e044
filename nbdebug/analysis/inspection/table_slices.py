"""A slice of a table for `pt`: by position, as `iloc` takes it, or one column by its name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nbdebug.analysis.inspection.slices import SliceError, parse_index
from nbdebug.arrays.census import census
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.model import Array
from nbdebug.run.tables import Axis, Block, Table


def slice_table(table: Table, text: str) -> Table:
    name = text.strip().strip("'\"")
    try:
        index = parse_index(text)
    except InputError:
        if not table.has_columns:
            raise
        if name not in table.places:
            hint = suggest(name, list(table.places))
            raise SliceError(f"[{text}] is neither a slice nor a column. {hint}") from None
        return _columns(table, np.array([table.places[name]]))
    if table.container == "Dataset":
        raise SliceError(
            "A Dataset is sliced by a variable's name, as in "
            f"[{table.name(0) if table.names.length else 'name'}]. For more, use eval."
        )
    positions = _positions(table.shape, index, text)
    if table.coordinates is not None:
        return _entries(table, table.coordinates, positions)
    if table.container == "DataArray":
        raise SliceError("This DataArray does not hold plain numbers. Slice it with eval.")
    if table.has_columns and len(positions[1]) < table.names.length:
        table = _columns(table, np.array(positions[1], np.intp))
    return _rows(table, positions[0])


def _positions(shape: tuple[int, ...], index: list[object], text: str) -> list[range]:
    """An integer keeps its axis, so that the result has its label."""
    at = index.index(...) if ... in index else len(index)
    before, after = index[:at], index[at + 1 :]
    parts = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    try:
        found = [range(n)[part] for n, part in zip(shape, parts, strict=True)]  # type: ignore[call-overload]
    except (IndexError, TypeError, ValueError):
        raise SliceError(f"[{text}] does not fit shape {shape}.") from None
    return [range(one, one + 1) if isinstance(one, int) else one for one in found]


def _columns(table: Table, places: Array) -> Table:
    blocks = []
    for at, place in enumerate(places.tolist()):
        old = table.column(place)
        blocks.append(Block(old.dtype, np.array([at]), old.values, old.gaps, old.axes))
    names, nan, inf = table.names.copy(places), table.nan[places], table.inf[places]
    return replace(table, names=names, blocks=tuple(blocks), nan=nan, inf=inf)


def _rows(table: Table, wanted: range) -> Table:
    if wanted == range(table.lengths[0]):
        return table
    rows = np.arange(wanted.start, wanted.stop, wanted.step)
    if table.kept is not None:
        if not np.isin(rows, table.kept).all():
            raise _not_kept(table.kept)
        rows = np.searchsorted(table.kept, rows)
    axis: Axis = table.axes[0].copy(rows)
    return _counted(replace(table, lengths=(len(rows),), axes=(axis,)), rows)


def _entries(table: Table, where: Array, positions: list[range]) -> Table:
    """They keep their coordinates."""
    if table.kept is not None:
        raise _not_kept(table.kept)
    is_inside = np.ones(where.shape[1], np.bool_)
    for along, wanted in zip(where, positions, strict=True):
        steps, rest = np.divmod(along - wanted.start, wanted.step)
        is_inside &= (rest == 0) & (steps >= 0) & (steps < len(wanted))
    rows = np.flatnonzero(is_inside)
    part = Table(table.container, table.lengths, table.axes, table.names, table.blocks)
    return _counted(replace(part, coordinates=where[:, rows], stored=len(rows)), rows)


def _counted(table: Table, rows: Array) -> Table:
    part = replace(table, blocks=tuple(b.copy(rows) for b in table.blocks), kept=None, stride=1)
    census(part)
    return part


def _not_kept(kept: Array) -> SliceError:
    first = np.count_nonzero(kept == np.arange(len(kept)))
    return SliceError(
        f"Not all of those rows were kept: of so large a table, only the first {first:,} and a "
        "sample are. Use %watch or --node_name_filter to keep them all."
    )

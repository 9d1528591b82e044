"""Counting a table's gaps and infs by column."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from nbdebug.arrays.adapter import measured
from nbdebug.run.health import CLEAN, KINDS
from nbdebug.run.model import Array, Health
from nbdebug.run.tables import Block, Table
from nbdebug.run.values import address_of

_LONG = 20_000  # rows, past which each column is counted by itself and remembered
_MOST_LONG = 512  # columns of a block
_BAD_ROWS = 25  # that are noted of each kind
_STRETCH = 1 << 13  # rows in which to look for them first


class Count(NamedTuple):
    """Of one long column of floats."""

    health: Health
    norm: float
    rows: dict[str, Array]  # the first few of each kind


def census(table: Table, known: Mapping[Any, Count] | None = None) -> tuple[Health, float | None]:
    """Give a table its counts by column. Returns its health, and the norm of its floats.

    `known` has the `long_columns` of tables whose memory this one may share.
    """
    width = table.names.length
    table.nan, table.inf = np.zeros(width, np.int64), np.zeros(width, np.int64)
    norm, negative, firsts = None, 0, {kind: list[Any]() for kind in KINDS}
    for block in table.blocks:
        kinds = ["nan", "inf"] if block.kind == "O" else ["nan"]
        if block.kind in "fc" and _is_long(block):
            for place, values in zip(block.places.tolist(), block.values, strict=True):
                count = table.long_columns[_key(values)] = _count_long(values, known or {})
                table.nan[place], table.inf[place] = count.health.nan, count.health.inf
                norm, negative = math.hypot(norm or 0, count.norm), negative + count.health.neg_inf
                for kind, rows in count.rows.items():
                    firsts[kind].append(table.index_of(place, rows[:1].tolist()))
            continue
        if block.kind in "fc":
            found, size = measured(block.filled(0))
            assert found is not None
            norm, negative = math.hypot(norm or 0, size), negative + found.neg_inf
            kinds = ["nan"] * bool(found.nan or block.gaps is not None) + ["inf"] * bool(found.inf)
        for kind in kinds:
            if (mask := block.mask(kind)) is not None and mask.any():
                firsts[kind].append(_count(table, block, mask, kind))
                if kind == "inf" and block.kind == "O":
                    negative += sum(item < 0 for item in block.values[mask])
    if not any(firsts.values()):
        return CLEAN, norm
    nan, inf = int(table.nan.sum()), int(table.inf.sum())
    places = (min(found, default=None) for found in firsts.values())
    return Health(nan, inf - negative, negative, *places), norm


def bad_places(table: Table, kind: str) -> list[int]:
    """The columns that have any, in a table that has been counted."""
    places: list[int] = np.flatnonzero(table.nan if kind == "nan" else table.inf).tolist()
    return places


def bad_rows(table: Table, place: int, kind: str) -> Array:
    """The first few, in a column that has some."""
    column = table.column(place)
    if column.kind in "fc" and (count := table.long_columns.get(_key(column.values[0]))):
        rows: Array = count.rows[kind]
        return rows
    mask = column.mask(kind)
    assert mask is not None
    return first_true(mask[0], _BAD_ROWS)


def first_true(mask: Array, most: int) -> Array:
    """Flat positions. Listing all of a million would take longer than most ops do."""
    flat = mask.reshape(-1)
    start = int(flat.argmax()) if flat.size else 0
    found = np.flatnonzero(flat[start : start + _STRETCH])
    return start + (found if len(found) >= most else np.flatnonzero(flat[start:]))[:most]


def _is_long(block: Block) -> bool:
    shape = block.values.shape
    return block.gaps is None and len(shape) == 2 and shape[0] <= _MOST_LONG and shape[1] > _LONG


def _key(values: Array) -> Any:
    return address_of(values), values.shape, values.strides, values.dtype


def _count_long(values: Array, known: Mapping[Any, Count]) -> Count:
    if count := known.get(_key(values)):
        return count
    health, norm = measured(values)
    assert health is not None
    rows = {}
    for kind, test, total, first in (
        ("nan", np.isnan, health.nan, health.first_nan),
        ("inf", np.isinf, health.inf, health.first_inf),
    ):
        if first is not None:
            found = np.flatnonzero(test(values[first[0] : first[0] + _STRETCH]))
            is_enough = len(found) >= min(total, _BAD_ROWS)
            found = found if is_enough else np.flatnonzero(test(values[first[0] :]))
            rows[kind] = first[0] + found[:_BAD_ROWS]
    return Count(health, norm, rows)


def _count(table: Table, block: Block, mask: Array, kind: str) -> tuple[int, ...]:
    """Note how many each of a block's columns has. Returns where the first one is."""
    flat = mask.reshape(len(mask), -1)
    # Counting along an axis is several times slower than counting all.
    counts = [np.count_nonzero(row) for row in flat] if len(flat) < 64 else flat.sum(axis=1)
    (table.nan if kind == "nan" else table.inf)[block.places] = counts
    starts = np.where(counts, flat.argmax(axis=1), flat.size)
    place = int(block.places[starts == starts.min()].min())
    return table.index_of(place, [*map(int, np.unravel_index(starts.min(), mask.shape[1:]))])

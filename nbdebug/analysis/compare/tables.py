"""How far apart two tables are, with their columns matched by name and their rows by label."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nbdebug.analysis.compare.measure import Gap, default_tolerance, measure
from nbdebug.analysis.faults.words import counted, listed, one_line
from nbdebug.run.labels import key_text, labels_text
from nbdebug.run.model import Array
from nbdebug.run.tables import Axis, Block, Table, label_text


class TableGap(NamedTuple):
    gap: Gap  # of the column that is furthest beyond its tolerance
    allowed: float  # for that column
    reason: str


def measure_tables(a: Table, b: Table, tolerance: float | None) -> TableGap:
    if a.is_sparse or b.is_sparse:
        return _of_sparse(a, b, tolerance)
    names = [axis.name for axis in a.axes], [axis.name for axis in b.axes]
    if a.container != b.container or sorted(names[0]) != sorted(names[1]):
        kinds = (f"{t.container}({', '.join(n)})" for t, n in zip((a, b), names, strict=True))
        return _unlike(" → ".join(kinds))
    pairs = [(axis, b.axes[names[1].index(axis.name)]) for axis in a.axes]
    orders, notes = [], list[str]()
    for mine, theirs in [*pairs, *[(a.names, b.names)] * a.has_columns]:
        noun = "column" if mine is a.names else "row" if mine.name in ("index", "") else mine.name
        orders.append(order := _order(mine, theirs, noun))
        if isinstance(order, str):
            return _unlike(order)
        notes += [f"its {noun} labels are in another order"] * (order is not None)
    gaps = list(_column_gaps(a, b, orders, tolerance, notes))
    differing = sum(each.gap.differing for each in gaps)
    worst = max(gaps, key=_excess, default=TableGap(Gap(), 0.0, ""))
    reason = "; ".join(filter(None, [worst.reason, *notes[:3]]))
    return TableGap(worst.gap._replace(differing=differing), worst.allowed, reason)


def _excess(found: TableGap) -> tuple[bool, float]:
    return found.gap.error > found.allowed, found.gap.error


def _unlike(reason: str) -> TableGap:
    return TableGap(Gap(math.inf, 1), 0.0, reason)


def _order(mine: Axis, theirs: Axis, noun: str) -> Array | str | None:
    """Where each of one axis's labels is in the other; None if in the same place; or why not."""
    if mine.is_like(theirs):
        return None
    first, second = _numbered(mine), _numbered(theirs)
    alone = [[key for key in x if key not in y] for x, y in ((first, second), (second, first))]
    if not any(alone):
        places = [second[key] for key in first]  # labels may differ only in their precision
        return None if places == sorted(places) else np.array(places, np.intp)
    text = label_text if noun == "column" else key_text
    parts = [
        f"{counted(len(keys), noun)} only in the {side}: "
        + listed([one_line(text(key[0])) for key in keys])
        for side, keys in zip(("first", "second"), alone, strict=True)
        if keys
    ]
    return "; ".join(parts)


def _numbered(axis: Axis) -> dict[tuple[Any, int], int]:
    """A repeated label is told apart by how often it has come."""
    seen, places = Counter[Any](), {}
    for at in range(axis.length):
        label = axis.label(at)
        label = label if label == label else None
        places[label, seen[label]] = at
        seen[label] += 1
    return places


def _column_gaps(
    a: Table, b: Table, orders: list[Any], tolerance: float | None, notes: list[str]
) -> Iterator[TableGap]:
    across = orders[-1] if a.has_columns else None
    for place in range(a.names.length):
        other = place if across is None else int(across[place])
        mine, theirs = a.column(place), b.column(other)
        where = f"column `{one_line(a.name(place))}`" if a.has_columns else ""
        dims = [[t.axes[axis].name for axis in c.axes] for t, c in ((a, mine), (b, theirs))]
        if sorted(dims[0]) != sorted(dims[1]):
            yield _unlike(f"{where} has other dimensions")
            continue
        if mine.dtype != theirs.dtype and a.has_columns:
            notes.append(f"{where}: dtype {mine.dtype} → {theirs.dtype}")
        values = _values(theirs).transpose([dims[1].index(name) for name in dims[0]])
        for at, axis in enumerate(mine.axes):
            values = values if orders[axis] is None else values.take(orders[axis], at)
        gap = measure(_values(mine), values)
        if gap.worst_index is not None:
            labels = labels_text([a.axes[axis] for axis in mine.axes], gap.worst_index)
            at_label = f"at `{one_line(labels)}`" * bool(labels)
            allowed = default_tolerance(mine.values.dtype.name, theirs.values.dtype.name)
            yield TableGap(
                gap._replace(worst_index=a.index_of(place, gap.worst_index)),
                allowed if tolerance is None else tolerance,
                f"most {'in ' * bool(where)}{' '.join(filter(None, [where, at_label]))}",
            )


def _values(column: Block) -> Array:
    is_numeric = column.kind in "biufc"
    has_gaps = column.gaps is not None and column.gaps.any()
    return (column.filled(np.nan if is_numeric else None) if has_gaps else column.values)[0, ...]


def _of_sparse(a: Table, b: Table, tolerance: float | None) -> TableGap:
    """An entry that is not stored is zero, and repeated entries add up."""
    if a.coordinates is None or b.coordinates is None or a.shape != b.shape:
        return _unlike(f"{a.container}{a.shape} → {b.container}{b.shape}")
    both = np.concatenate([a.coordinates, b.coordinates], axis=1)
    places, slots = np.unique(both, axis=1, return_inverse=True)
    totals = []
    for table, own in zip((a, b), np.split(slots.ravel(), [a.coordinates.shape[1]]), strict=True):
        values = table.blocks[0].values[0]
        totals.append(np.zeros(places.shape[1], values.dtype))
        with np.errstate(all="ignore"):
            np.add.at(totals[-1], own, values)
    gap = measure(*totals)
    if gap.worst_index is not None:
        gap = gap._replace(worst_index=tuple(places[:, gap.worst_index[0]].tolist()))
    allowed = default_tolerance(*(each.dtype.name for each in totals))
    reason = f"{a.container} → {b.container}" if a.container != b.container else ""
    return TableGap(gap, allowed if tolerance is None else tolerance, reason)

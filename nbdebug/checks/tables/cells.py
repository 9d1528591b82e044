"""Bad values of elementwise ops and stores, found by laying each source over the result."""

from __future__ import annotations

from typing import Any

from nbdebug import ops
from nbdebug.checks.registry import LiveTensor, tensors_in
from nbdebug.checks.tables.alignment import misaligned
from nbdebug.checks.tables.arguments import is_labelled
from nbdebug.checks.tables.fallback import fallback, has_literal
from nbdebug.checks.tables.inquiry import MOST_COLUMNS, Cause, Inquiry
from nbdebug.checks.tables.overlay import overlay
from nbdebug.run.health import first_index
from nbdebug.run.model import Array


def by_cell(inquiry: Inquiry) -> Cause | None:
    op, kind, setting = inquiry.op, inquiry.kind, inquiry.setting
    is_arithmetic = ops.is_a(op.node, "elementwise") and ops.operation(op.node) != "Cast"
    names = [name for name in inquiry.bad if setting is None or name in setting.columns]
    fresh, absent, laid = dict[str, Array](), dict[str, Array](), dict[str, Any]()
    for name in names[:MOST_COLUMNS]:
        sources = inquiry.sources(name)
        if _is_same_count(inquiry, name, sources):
            continue
        place, by_row = inquiry.result.places[name], setting is not None
        laid[name] = [(each, overlay(op, each, inquiry.result, place, by_row)) for each in sources]
        unknown = [each for each, over in laid[name] if over is None]
        if any(tensor.bad_columns(kind) for tensor in tensors_in(unknown)):
            continue
        known = [over for _, over in laid[name] if over is not None]
        made = inquiry.mask(name)
        for over in known:
            made = made & ~over.mask(kind)
        for over in known if kind == "nan" else ():
            if over.lacking and (lost := made & over.absent & inquiry.chosen(name)).any():
                absent[name] = absent.get(name, lost) | lost
            made = made & ~over.absent if over.lacking else made
        if made.any() and not (kind == "nan" and _may_be_misaligned(inquiry, unknown)):
            fresh[name] = made
    if fresh and is_arithmetic and not (absent and has_literal(op, kind)):
        return _computed(inquiry, fresh, laid)
    if absent:
        return misaligned(inquiry, absent, laid, "alignment")
    if fresh:
        return inquiry.at(fallback(op, kind), fresh)
    return inquiry.plain(fallback(op, kind))


def _is_same_count(inquiry: Inquiry, name: str, sources: list[Any]) -> bool:
    """Whether one operand with the result's own labels accounts for all of a column's."""
    for source in filter(is_labelled, sources):
        counts, table = source.bad_columns(inquiry.kind), source.table()
        if table is None or table.lengths != inquiry.result.lengths:
            continue
        is_by_column = table.has_columns == inquiry.result.has_columns or inquiry.setting
        if is_by_column and counts.get(name if table.has_columns else "") == inquiry.bad[name]:
            return all(a.is_like(b) for a, b in zip(table.axes, inquiry.result.axes, strict=True))
    return False


def _may_be_misaligned(inquiry: Inquiry, unknown: list[Any]) -> bool:
    """A table that could not be laid over the result may have lacked labels."""
    tables = [each.table() for each in unknown if is_labelled(each)]
    own = {axis.name: axis for axis in inquiry.result.axes}
    axes = (axis for table in tables if table for axis in table.axes)
    return any(not axis.is_like(own.get(axis.name, axis)) for axis in axes)


def _computed(inquiry: Inquiry, fresh: dict[str, Array], laid: dict[str, Any]) -> Cause:
    if has_literal(inquiry.op, inquiry.kind):
        return inquiry.at("design", fresh)
    found, name = inquiry.at("arithmetic", fresh), next(iter(fresh))
    at, found["values"] = tuple(first_index(fresh[name])), []
    for argument, over in laid[name]:
        place = next(n for n, each in enumerate(inquiry.op.arguments) if each is argument)
        if over is not None and over.block is not None and over.block.kind in "biuf":
            own = over.own_index(at)
            index = over.table and over.table.index_of(int(over.block.places[0]), own)
            found["values"].append([place, str(over.block.item(own)), index and [*index]])
        elif isinstance(argument, LiveTensor):
            found["values"].append([place, None, None])
    return found

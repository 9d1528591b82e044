"""Gaps that are left where one table lacks another's labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.checks.registry import tensors_in
from nbdebug.checks.tables.arguments import function_name, given, is_labelled
from nbdebug.checks.tables.inquiry import MOST_COLUMNS, Cause, Inquiry
from nbdebug.checks.tables.keys import mismatch
from nbdebug.checks.tables.overlay import overlay
from nbdebug.run.model import Array


def misaligned(inquiry: Inquiry, absent: dict[str, Array], laid: dict[str, Any], why: str) -> Cause:
    result = inquiry.result
    pairs = [pair for name in absent for pair in laid[name] if pair[1] and pair[1].lacking]
    # A Series that was matched with a frame's columns explains more than the frame does.
    argument, over = min(reversed(pairs), key=lambda pair: pair[1].table.has_columns)
    wanted, offered = (axis.as_pandas() for axis in over.lacking)
    if np.ndim(chosen := inquiry.chosen(next(iter(absent)))) == 1:
        wanted = wanted[chosen]
    if wanted.nlevels > offered.nlevels:
        wanted = wanted.droplevel([n for n in wanted.names if n not in offered.names])
    failed = wanted[~wanted.isin(offered)]
    found = mismatch(failed, offered)
    others = [each for each in inquiry.op.operands if is_labelled(each) and each is not argument]
    if others and result.container == "Series" and (other := others[0].table()):
        # The union of two sides' labels may have a dtype that neither had.
        found["dtypes"] = [other.axes[0].dtype, over.table.axes[0].dtype]
    is_alone = all(each is argument for each, _ in pairs)
    is_crosswise = over.lacking[0] is result.names and not over.table.has_columns
    return inquiry.at(why, absent) | {
        "failed": [len(failed), len(wanted)],
        "mismatch": found,
        "lacking": inquiry.op.operands.index(argument),
        "is_subset": bool(is_alone and len(offered) and offered.isin(wanted).all()),
        "is_crosswise": bool(is_crosswise and over.table.axes[0].is_like(result.axes[0])),
    }


def reindexed(inquiry: Inquiry) -> Cause | None:
    source, absent, laid = inquiry.op.operands[0], dict[str, Array](), dict[str, Any]()
    for name in list(inquiry.bad)[:MOST_COLUMNS]:
        over = overlay(inquiry.op, source, inquiry.result, inquiry.result.places[name], False)
        if over and over.lacking and (lost := inquiry.mask(name) & over.absent).any():
            absent[name], laid[name] = lost, [(source, over)]
    if not absent:
        return inquiry.plain("design")
    found = misaligned(inquiry, absent, laid, "lookup")
    return found | {"why": "design"} if found["is_subset"] else found


def side_by_side(inquiry: Inquiry) -> Cause | None:
    """Tables of one length were meant to lie row by row, if one has no labels of its own."""
    op, result = inquiry.op, inquiry.result
    is_concat = function_name(op) == "concat"
    sources = list(filter(is_labelled, tensors_in([given(op, "objs", 0, op.arguments)])))
    if len(sources) == 1 and not is_concat and sources[0] is given(op, "data", 0):
        return reindexed(inquiry)
    is_beside = given(op, "axis", 1) in (1, "columns") if is_concat else result.has_columns
    if not is_beside or result.container != "DataFrame" or "join" in op.node.keywords:
        return None
    axes = [(each, table.axes[0]) for each in sources if (table := each.table())]
    odd = next((pair for pair in axes if not pair[1].is_like(axes[0][1])), None)
    if odd is None or result.lengths[0] <= min(axis.length for _, axis in axes):
        return None
    wanted, offered = axes[0][1].as_pandas(), odd[1].as_pandas()
    failed = wanted[~wanted.isin(offered)]
    found = inquiry.at(
        "design", {name: inquiry.mask(name) for name in [*inquiry.bad][:MOST_COLUMNS]}
    )
    is_counted = any(axis.span == range(axis.length) for axis in (axes[0][1], odd[1]))
    is_mistaken = is_counted or len(failed) == len(wanted)
    if not (len(failed) and is_mistaken and len(wanted) == len(offered)):
        return found
    return found | {
        "why": "alignment",
        "failed": [len(failed), len(wanted)],
        "mismatch": mismatch(failed, offered),
        "lacking": op.operands.index(odd[0]),
    }

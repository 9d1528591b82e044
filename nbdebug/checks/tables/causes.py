"""Why an op on tables gave a gap or an inf that its operands did not have.

A gap is made if its cell had no source, or if all of its sources were present.
"""

from __future__ import annotations

from nbdebug import ops
from nbdebug.checks.tables.alignment import reindexed, side_by_side
from nbdebug.checks.tables.arguments import UNMATCHABLE, function_name
from nbdebug.checks.tables.cells import by_cell
from nbdebug.checks.tables.fallback import fallback, has_callback
from nbdebug.checks.tables.inquiry import Cause, Inquiry
from nbdebug.checks.tables.lookups import of_join, of_values, out_of_range


def cause_of(inquiry: Inquiry) -> Cause | None:
    try:
        return _by_op(inquiry)
    except UNMATCHABLE:
        return inquiry.plain("unknown" if inquiry.kind == "nan" else "arithmetic")


def _by_op(inquiry: Inquiry) -> Cause | None:
    op, node = inquiry.op, inquiry.op.node
    is_gap = inquiry.kind == "nan"
    if is_gap and ops.is_a(node, "side_by_side") and (found := side_by_side(inquiry)):
        return found
    if node.kind == "feed" or ops.is_a(node, "gives_data") or not op.operands:
        return inquiry.plain("data")
    if ops.is_a(node, "elementwise") or inquiry.setting:
        return by_cell(inquiry)
    if not is_gap:
        return inquiry.plain(fallback(op, "inf"))
    if ops.is_a(node, "matches_rows"):
        return of_join(inquiry)
    if function_name(op) == "interp":
        return out_of_range(inquiry) or inquiry.plain("design")
    if function_name(op).startswith("reindex"):
        return reindexed(inquiry)
    if ops.is_a(node, "looks_up", "coerces") and not has_callback(op):
        return of_values(inquiry)
    return inquiry.plain(fallback(op, "nan"))

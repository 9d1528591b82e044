"""Gaps that are left where a key, a bin or a point is not found, or text cannot be read."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.checks.registry import LiveOp, LiveTensor
from nbdebug.checks.tables.arguments import function_name, given, table_of
from nbdebug.checks.tables.inquiry import Cause, Inquiry
from nbdebug.checks.tables.joins import join_of
from nbdebug.checks.tables.keys import commonest, mismatch
from nbdebug.run.labels import key_text
from nbdebug.run.model import Opaque

# Such as "1,200", "$5" or "12%".
_NUMBER = re.compile(r"\s*[-+(]?\s*[$€£¥]?\s*[-+]?\d[\d,.' ]*\s*[%$€£¥)]?\s*")


def of_join(inquiry: Inquiry) -> Cause | None:
    join = join_of(inquiry.op)
    if join is None or join.how not in ("left", "right"):
        return inquiry.plain("design")
    kept, other = (join.left, join.right)[:: 1 if join.how == "left" else -1]
    wanted, offered = kept.keys(), other.keys()
    own = kept.table.places if kept.table.has_columns else ()
    suffix = "_x" if join.how == "left" else "_y"
    names = [n for n in inquiry.bad if n not in own and n.removesuffix(suffix) not in own]
    if not names:
        return inquiry.plain("unknown")
    mask = inquiry.mask(min(names, key=inquiry.bad.__getitem__))
    # With its rows as they were, only those that have a gap can lack a match.
    is_in_order = len(mask) == len(wanted) and not given(inquiry.op, "sort")
    rows = np.flatnonzero(mask) if is_in_order else np.arange(len(wanted))
    rows = rows[~wanted[rows].isin(offered)]
    if not (failed := wanted[rows]).size:
        return inquiry.plain("unknown")
    if is_in_order:
        mask = np.zeros(len(mask), bool)
        mask[rows] = True
    found = inquiry.at("design", {names[0]: mask})
    found |= {"columns": names, "count": len(failed) * len(names)}
    # A key that is itself missing has not failed to match.
    failed = failed if failed.nlevels > 1 else failed.dropna()
    if given(inquiry.op, "indicator") or not len(failed):
        return found
    return found | {
        "why": "lookup",
        "failed": [len(failed), len(wanted)],
        "mismatch": mismatch(failed, offered),
        "lacking": inquiry.op.operands.index(other.operand),
        "on": join.key_names,
    }


def of_values(inquiry: Inquiry) -> Cause | None:
    """`map`, `cut` and `to_numeric`, whose every cell comes from the same cell of the first."""
    op, result = inquiry.op, inquiry.result
    source, name = table_of(op.arguments[0]), function_name(op)
    if source is None or source.has_columns or source.shape != result.shape:
        return inquiry.plain("design" if op.operands else "data")
    gaps = source.column(0).mask("nan")
    made = inquiry.mask("") if gaps is None else inquiry.mask("") & ~gaps[0]
    values = _index_of(source.column(0).as_pandas())
    offered = _keys_of(given(op, "arg", 1, given(op, "func"))) if name == "map" else None
    if offered is not None:
        made = made & ~values.isin(offered)
    if not made.any():
        return inquiry.plain("design")
    failed, present = values[made], len(values) - (0 if gaps is None else int(gaps.sum()))
    found = commonest(failed) if offered is None else mismatch(failed, offered)
    if slip := _slip_in(op, failed.unique()[:200]):
        found |= {"near": slip, "is_slip": True}
    why = "coercion" if ops.is_a(op.node, "coerces") else "lookup"
    return inquiry.at(why, {"": made}) | {"failed": [len(failed), present], "mismatch": found}


def out_of_range(inquiry: Inquiry) -> Cause | None:
    """xarray's `interp` has no value beyond the ends of a coordinate."""
    op, source = inquiry.op, table_of(inquiry.op.arguments[0])
    for axis in source.axes if source else ():
        wanted = op.value(given(op, axis.name))
        if wanted is None or not axis.has_labels or not axis.length:
            continue
        labels, points = axis.as_pandas(), _index_of(np.ravel(wanted))
        if len(failed := points[(points < labels.min()) | (points > labels.max())]):
            found = inquiry.at("lookup", {name: inquiry.mask(name) for name in inquiry.bad})
            ends = [key_text(labels.min()), key_text(labels.max())]
            missed = commonest(failed)
            if near := _turned_round(failed, labels):
                missed |= {"near": near, "is_slip": True}
            found |= {"failed": [len(failed), len(points)], "mismatch": missed}
            return found | {"on": [axis.name], "range": ends}
    return None


def _turned_round(failed: Any, labels: Any) -> list[str]:
    """Degrees from -180 to 180, asked of a circle that runs from 0 to 360, or the reverse."""
    if not {failed.dtype.kind, labels.dtype.kind} <= set("iuf"):
        return []
    low, high = float(labels.min()), float(labels.max())
    if 0 <= low < 10 and 350 <= high <= 360 and failed.min() >= -180 and failed.max() < 0:
        return [key_text(failed[0]), key_text(failed[0] + 360)]
    if -180 <= low <= -170 and 170 <= high <= 180 and failed.min() > 180 and failed.max() <= 360:
        return [key_text(failed[0]), key_text(failed[0] - 360)]
    return []


def _index_of(values: Any) -> Any:
    import pandas as pd

    return pd.Index(values, tupleize_cols=False)


def _keys_of(mapping: Any) -> Any:
    if type(mapping) is list:  # a dict's entries
        keys = [pair[0] for pair in mapping]
        is_known = not any(isinstance(key, Opaque | LiveTensor) for key in keys)
        return _index_of(keys) if is_known else None
    table = table_of(mapping)
    return table and table.axes[0].as_pandas()


def _slip_in(op: LiveOp, failed: Any) -> list[str]:
    """A value that only just failed: a number with a comma in it, or one on the bins' edge."""
    if function_name(op) == "to_numeric":
        numbers = (each for each in failed if isinstance(each, str) and _NUMBER.fullmatch(each))
        return [key_text(each) for each in numbers][:1]
    bins = op.value(given(op, "bins", 1)) if function_name(op) == "cut" else None
    if not isinstance(bins, list | tuple | np.ndarray) or not len(bins):
        return []
    return [key_text(each) for each in failed if each in (bins[0], bins[-1])][:1]

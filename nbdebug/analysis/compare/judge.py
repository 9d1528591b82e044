"""The row for one pair of tensors, from their values or from what is left of them."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nbdebug.analysis.compare.measure import Gap, default_tolerance, measure
from nbdebug.analysis.compare.result import Difference, Status
from nbdebug.analysis.compare.tables import measure_tables
from nbdebug.analysis.networks import has_counts
from nbdebug.run.lookup import WHY_MISSING
from nbdebug.run.model import Health, Tensor
from nbdebug.run.tables import Table

_NORM_SLACK = 10  # a norm is itself a long sum, in the tensor's own precision


def judge(a: Tensor, b: Tensor, tolerance: float | None) -> Difference:
    if a.table and b.table and a.table.kept is None and b.table.kept is None:
        return _of_tables(a, b, a.table, b.table, tolerance)
    if a.shape != b.shape:
        return row_for(a, b, None, tolerance)
    if a.value is not None and b.value is not None:
        return row_for(a, b, measure(a.value, b.value), tolerance)
    allowed = default_tolerance(a.dtype, b.dtype) if tolerance is None else tolerance
    if a.table and b.table and a.table.kept is not None and b.table.kept is not None:
        # Excerpts of the same rows can prove a difference, though never that there is none.
        is_alike = np.array_equal(a.table.kept, b.table.kept)
        if is_alike and (row := _of_tables(a, b, a.table, b.table, tolerance)).status == "differs":
            return Difference(a, b, "differs", reason=f"in the rows that were kept: {row.reason}")
    if evidence := _evidence_without_values(a, b, allowed):
        return Difference(a, b, "differs", reason=f"{evidence}; the values were not kept")
    return not_kept(a, b, a.missing if a.value is None else b.missing)


def _of_tables(
    a: Tensor, b: Tensor, first: Table, second: Table, tolerance: float | None
) -> Difference:
    gap, allowed, reason = measure_tables(first, second, tolerance)
    row = row_for(a, b, gap, allowed)
    status = "close" if row.status == "same" and reason else row.status
    return replace(row, status=status, reason=reason or row.reason)


def row_for(a: Tensor, b: Tensor, gap: Gap | None, tolerance: float | None) -> Difference:
    """`gap` is None if the shapes differ."""
    if gap is None:
        return Difference(a, b, "differs", math.inf, reason=f"shape {a.shape} → {b.shape}")
    allowed = default_tolerance(a.dtype, b.dtype) if tolerance is None else tolerance
    is_retyped = a.dtype.removesuffix("_ref") != b.dtype.removesuffix("_ref")
    status: Status = "close" if gap.differing or is_retyped else "same"
    if gap.differing and (gap.error > allowed or not allowed):
        status = "differs"
    return Difference(a, b, status, *gap, f"dtype {a.dtype} → {b.dtype}" if is_retyped else "")


def not_kept(a: Tensor | None, b: Tensor | None, missing: str) -> Difference:
    return Difference(a, b, "not_kept", reason=WHY_MISSING[missing or "thinned"])


def _worst(tensor: Tensor) -> str:
    health = tensor.health or Health()
    return "has NaN" if health.nan else "has inf" if health.inf else "finite"


def _evidence_without_values(a: Tensor, b: Tensor, allowed: float) -> str:
    """What proves that two tensors differ. Equal statistics prove nothing."""
    if not (has_counts(a) and has_counts(b)):
        first_kind, second_kind = (_worst(tensor) for tensor in (a, b))
        is_known = a.health is not None and b.health is not None
        return f"{first_kind} → {second_kind}" if is_known and first_kind != second_kind else ""
    if a.health and b.health and a.health[:3] != b.health[:3]:
        return f"{a.health.bad:,} → {b.health.bad:,} NaN or Inf"
    if a.norm is not None and b.norm is not None:
        floats = [block.dtype for t in (a.table, b.table) if t for block in t.blocks]
        slack = _NORM_SLACK * (default_tolerance(a.dtype, b.dtype, *map(str.lower, floats)) or 1e-4)
        if abs(a.norm - b.norm) > slack * a.norm + allowed * a.norm * math.sqrt(a.size):
            return f"norm {a.norm:.6g} → {b.norm:.6g}"
    if (first := a.summary) and (second := b.summary) and first.histogram and second.histogram:
        scale = max(abs(first.min or 0), abs(first.max or 0))
        for name in ("min", "max", "mean"):
            before, after = getattr(first, name), getattr(second, name)
            if abs(before - after) > max(allowed, 1e-12) * scale:
                return f"{name} {before:.6g} → {after:.6g}"
    return ""

"""One statistic of one tensor, or of very many at once for sorting and conditions."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nbdebug.display.views.catalog import Catalog, Positions
from nbdebug.run.model import Array, Tensor
from nbdebug.run.summary import Summary

_SMALL = 2048  # elements; for larger tensors a call each costs little more
_BATCH = 1 << 18
_FEW = 16


def _absmax(summary: Summary) -> float | None:
    return None if summary.min is None or summary.max is None else max(-summary.min, summary.max)


def _range(summary: Summary) -> float | None:
    return None if summary.min is None or summary.max is None else summary.max - summary.min


def _norm(summary: Summary) -> float | None:
    if summary.mean is None or summary.std is None:
        return None
    finite = summary.negative + summary.zero + summary.positive
    return math.hypot(summary.mean, summary.std) * math.sqrt(finite)


_DERIVED: dict[str, Callable[[Summary], float | None]] = {
    "absmax": _absmax,
    "range": _range,
    "norm": _norm,
}
WITHOUT_VALUE = ("norm", "size", "nan", "inf", "bad")


def statistic_of(tensor: Tensor, name: str) -> float | None:
    if name == "size":
        return tensor.size
    if name in ("nan", "inf", "bad"):
        return getattr(tensor.health, name, None)
    if name == "norm" and tensor.norm is not None:
        is_all_bad = tensor.health is not None and 0 < tensor.size == tensor.health.bad
        return None if is_all_bad else tensor.norm
    summary = tensor.summary
    if summary is None:
        return None
    return _DERIVED[name](summary) if name in _DERIVED else getattr(summary, name)


def _batch_absmax(rows: Array, axis: int) -> Array:
    return np.asarray(np.abs(rows).max(axis))


def _batch_zero(rows: Array, axis: int) -> Array:
    return np.asarray((rows == 0).sum(axis))


_IN_BATCHES: dict[str, Callable[..., Array]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "std": np.std,
    "range": np.ptp,
    "absmax": _batch_absmax,
    "zero": _batch_zero,
}


def column(catalog: Catalog, name: str, positions: Positions) -> NDArray[np.float64]:
    """The statistic at some positions, NaN where there is none. Each is worked out once."""
    if name not in catalog.statistics:
        count = len(catalog.tensors)
        catalog.statistics[name] = np.full(count, np.nan), np.zeros(count, np.bool_)
    figures, known = catalog.statistics[name]
    wanted = positions[~known[positions]]
    if name in _IN_BATCHES and len(wanted) > _FEW:
        _fill_in_batches(catalog, name, wanted, figures)
        wanted = wanted[~np.isfinite(figures[wanted])]
    figures[wanted] = [statistic_of(catalog.tensors[at], name) for at in wanted.tolist()]
    known[positions] = True
    return figures[positions]


def _fill_in_batches(catalog: Catalog, name: str, wanted: Positions, figures: Array) -> None:
    """Stack small, finite arrays of one layout: a Summary each would take seconds."""
    layouts, layout_ids = catalog.layouts
    wanted = wanted[np.argsort(layout_ids[wanted], kind="stable")]
    for members in np.split(wanted, np.flatnonzero(np.diff(layout_ids[wanted])) + 1):
        layout = layouts[layout_ids[members[0]]]
        size = math.prod(layout.shape)
        is_real = layout.dtype.startswith(("bool", "int", "uint", "float"))
        if layout.has_nan or layout.has_inf or not is_real or not 0 < size <= _SMALL:
            continue
        for start in range(0, len(members), _BATCH // size):
            batch = members[start : start + _BATCH // size]
            values = [catalog.tensors[at].value for at in batch.tolist()]
            kept = [value for value in values if value is not None]
            if len(kept) < len(values):
                batch = batch[[value is not None for value in values]]
            with np.errstate(all="ignore"):
                rows = np.array(kept, np.float64).reshape(len(kept), size)
                figures[batch] = _IN_BATCHES[name](rows, axis=1)

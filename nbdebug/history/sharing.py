"""Explaining an array by another on the same memory: its base, or a view that was written to."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from nbdebug.analysis.faults.elements import Index
from nbdebug.history.cells import Holding
from nbdebug.history.trails import follow
from nbdebug.recorder.handover import Fingerprint, Spot, fingerprint
from nbdebug.run.model import Array
from nbdebug.run.values import address_of


def explained_by(
    others: Iterable[Holding], value: Array, owner: Array, found: Fingerprint, spots: list[Spot]
) -> Holding | None:
    """A holding for `value` with the trails of these spots, from others that are as they were."""
    holding: Holding | None = None
    for other in others:
        view = _laid_over(owner, other.fingerprint)
        if view is None or not (now := fingerprint(view)) or not other.fingerprint.matches(now):
            continue
        holding = holding or Holding(other.cell, id(value), found, (*spots,), None, None, {}, True)
        for kind, index in spots:
            at = _index_in(view, address_of(value) + int(np.dot(index, value.strides)))
            if at is not None and value.dtype == view.dtype and (kind, index) not in holding.trails:
                holding.trails[kind, index] = follow(other, kind, at, by_element=True)[0]
    return holding if holding and any(holding.trails.values()) else None


def _laid_over(owner: Array, known: Fingerprint) -> Array | None:
    """The view of `owner` that had this fingerprint, if it lies within it."""
    address, shape, strides, dtype = known.layout
    if not (owner.flags.c_contiguous or owner.flags.f_contiguous):
        return None
    try:
        return np.ndarray(shape, dtype, owner.ravel("K"), address - address_of(owner), strides)
    except (TypeError, ValueError):
        return None


def _index_in(view: Array, address: int) -> Index | None:
    ends = [
        size - 1 if step < 0 else 0 for size, step in zip(view.shape, view.strides, strict=True)
    ]
    left, index = address - address_of(view) - int(np.dot(ends, view.strides)), [0] * view.ndim
    for axis in sorted(range(view.ndim), key=lambda axis: -abs(view.strides[axis])):
        step = abs(view.strides[axis])
        count = min(left // step, view.shape[axis] - 1) if step and left > 0 else 0
        index[axis], left = abs(ends[axis] - count), left - count * step
    return None if left else tuple(index)

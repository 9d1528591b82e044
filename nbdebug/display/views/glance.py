"""A cheap summary of a large tensor, for a row of a table.

Above 16,384 elements, the sparkline and the shares by sign may come from a sample of 4,096. The
extremes and the counts of NaN and inf are exact.
"""

from __future__ import annotations

import math

import numpy as np

from nbdebug.run.health import without_repeats
from nbdebug.run.model import Tensor
from nbdebug.run.summary import Summary, summarize

SAMPLE = 4096
_CHUNK = 1 << 15  # stays in the cache from the minimum to the maximum
# Multiples of the golden ratio spread evenly, and line up with no row length.
_PLACES = np.sort(np.arange(SAMPLE) * ((math.sqrt(5) - 1) / 2) % 1)


def glance_at(tensor: Tensor) -> Summary | None:
    """The extremes and the counts of NaN and inf are exact.

    For a large tensor the histogram and the counts by sign are scaled up from a sample, and there
    is no mean or standard deviation.
    """
    value, health = tensor.value, tensor.health
    if value is None and tensor.table and tensor.table.has_columns:
        return None  # columns of several dtypes have no one range
    if value is None or health is None or health.inf or tensor.stored_summary:
        return tensor.summary
    if value.size <= 4 * SAMPLE or value.dtype.kind not in "biuf":
        return tensor.summary
    finite = value.size - health.nan
    if not finite:
        return Summary(value.size, health.nan, 0, 0, 0, 0, 0, None, None, None, None, ())
    flat = without_repeats(value).ravel("K")
    pieces = (flat[at : at + _CHUNK] for at in range(0, flat.size, _CHUNK))
    ends = np.array([(np.fmin.reduce(piece), np.fmax.reduce(piece)) for piece in pieces])
    extremes = np.fmin.reduce(ends, axis=None), np.fmax.reduce(ends, axis=None)
    sample = summarize(np.append(flat[(_PLACES * flat.size).astype(np.intp)], extremes))
    assert sample is not None
    scale = finite / (sum(sample.histogram) or 1)
    return sample._replace(
        size=value.size,
        nan=health.nan,
        negative=math.ceil(sample.negative * scale),
        zero=math.ceil(sample.zero * scale),
        positive=math.ceil(sample.positive * scale),
        mean=None,
        std=None,
    )


def is_estimate(summary: Summary) -> bool:
    return summary.mean is None and summary.min is not None

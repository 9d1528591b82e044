"""Statistics and a small histogram of an array, in bounded memory."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbdebug.run.interrupts import in_own_context

BINS = 24
CHUNK = 1 << 16


class Summary(NamedTuple):
    """Counts cover every element; the rest covers the finite ones, and is None without any."""

    size: int
    nan: int
    neg_inf: int
    negative: int
    zero: int
    positive: int
    pos_inf: int
    min: float | None
    max: float | None
    mean: float | None
    std: float | None  # of the population
    histogram: tuple[int, ...]  # BINS equal bins from min to max; one bin if they are equal


def without_repeats(array: NDArray[Any]) -> NDArray[Any]:
    """A broadcast view with its repeated axes cut to length 1."""
    strides = array.strides
    if 0 not in strides or all(s or n < 2 for s, n in zip(strides, array.shape, strict=True)):
        return array
    return array[tuple(slice(None) if stride else slice(1) for stride in strides)]


def chunks(array: NDArray[Any], order: Literal["C", "K"] = "C") -> Iterator[NDArray[Any]]:
    """The elements as flat pieces of bounded size, in C order or in that of their memory."""
    if array.size <= CHUNK:
        yield array.reshape(-1)
        return
    flags: Any = ["external_loop", "buffered"]
    for piece in np.nditer(array, flags=flags, buffersize=CHUNK, order=order):
        yield np.asarray(piece)


@in_own_context
def summarize(array: NDArray[Any]) -> Summary | None:
    """Summarise numbers: bools as 0 and 1, complex ones by magnitude. Other dtypes give None."""
    if array.dtype.kind not in "biufc":
        return None
    distinct = without_repeats(array) if array.size else array
    with np.errstate(all="ignore"):
        summary = _summarize(distinct)
    if distinct is array:
        return summary
    repeats = array.size // distinct.size
    counts: list[Any] = [count * repeats for count in summary[:7]]
    histogram = tuple(count * repeats for count in summary.histogram)
    return Summary._make([*counts, *summary[7:11], histogram])


def _as_float64(piece: NDArray[Any]) -> NDArray[np.float64]:
    if piece.dtype.kind == "c":
        # abs(inf + nanj) is inf, which would hide the NaN.
        piece = np.where(np.isnan(piece), np.nan, np.abs(piece.astype(np.complex128)))
    return piece.astype(np.float64, copy=False)


def _extremes(piece: NDArray[np.float64]) -> tuple[float, float]:
    return float(piece.min(initial=math.inf)), float(piece.max(initial=-math.inf))


def _summarize(array: NDArray[Any]) -> Summary:
    nan, neg_inf, negative, positive, pos_inf, low, high = counted(array)
    finite = array.size - nan - neg_inf - pos_inf
    counts = (array.size, nan, neg_inf, negative, finite - negative - positive, positive, pos_inf)
    if not finite:
        return Summary(*counts, None, None, None, None, ())
    if low == high:
        return Summary(*counts, low, high, low, 0.0, (finite,))
    # A power of two scales exactly, and keeps sums near the float limits from overflowing.
    exponent = max(math.frexp(max(-low, high))[1], sys.float_info.min_exp)
    scale = math.ldexp(1, -exponent)
    start, end = low * scale, high * scale
    bins, mean, squares = binned(array, scale, start, BINS / (end - start), finite < array.size)
    std = math.ldexp(min(math.sqrt(squares / finite), (end - start) / 2), exponent)
    mean = math.ldexp(min(max(mean, start), end), exponent)
    return Summary(*counts, low, high, mean, std, (*bins[: BINS - 1], sum(bins[BINS - 1 :])))


def counted_in_numpy(array: NDArray[Any]) -> tuple[int, int, int, int, int, float, float]:
    """The counts of NaN, -inf, negative, positive and inf, and the finite extremes."""
    nan = neg_inf = pos_inf = negative = positive = 0
    low, high = math.inf, -math.inf
    for piece in map(_as_float64, chunks(array, "K")):
        least, most = _extremes(piece)
        if not -math.inf < least <= most < math.inf:
            nan += int(np.count_nonzero(np.isnan(piece)))
            pos_inf += int(np.count_nonzero(piece == math.inf))
            neg_inf += int(np.count_nonzero(piece == -math.inf))
            piece = piece[np.isfinite(piece)]
            least, most = _extremes(piece)
        negative += int(np.count_nonzero(piece < 0)) if least < 0 else 0
        positive += piece.size if least > 0 else int(np.count_nonzero(piece > 0))
        low, high = min(low, least), max(high, most)
    return nan, neg_inf, negative, positive, pos_inf, low, high


def binned_in_numpy(
    array: NDArray[Any], scale: float, start: float, bins_a_unit: float, has_bad: bool
) -> tuple[list[int], float, float]:
    """Of the finite elements, once scaled: each bin's count, the mean, and the squares about it."""
    bins = np.zeros(BINS + 1, np.int64)
    count, mean, squares = 0, 0.0, 0.0
    for piece in map(_as_float64, chunks(array, "K")):
        scaled = (piece[np.isfinite(piece)] if has_bad else piece) * scale
        if not scaled.size:
            continue
        places = scaled - start
        places *= bins_a_unit
        # A processor converts many floats to int32 at once, and to int64 one at a time.
        bins += np.bincount(places.astype(np.int32), minlength=BINS + 1)
        piece_mean = float(scaled.sum()) / scaled.size
        scaled -= piece_mean
        share, gap = scaled.size / (count + scaled.size), piece_mean - mean
        squares += float(scaled @ scaled) + gap * gap * count * share
        mean += gap * share
        count += scaled.size
    return bins.tolist(), mean, squares


counted, binned = counted_in_numpy, binned_in_numpy  # the compiled kernels put their own here

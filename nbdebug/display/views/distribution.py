"""A tensor's histogram, with linear or logarithmic bins and a bar for each kind of bad value."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nbdebug.display import formatting
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Array, Tensor
from nbdebug.run.summary import BINS, Summary, chunks


class Bar(NamedTuple):
    label: str  # the values that it counts
    height: int
    tone: str  # "negative", "zero", "positive", "inf" or "nan"


class Tick(NamedTuple):
    at: float  # in bars from the left edge
    label: str


@dataclass(frozen=True, slots=True)
class Distribution:
    bars: tuple[Bar, ...] = ()
    ticks: tuple[Tick, ...] = ()
    bad: tuple[Bar, ...] = ()
    note: str = ""  # what the bars leave out, or why there are none
    top: tuple[Bar, ...] = ()  # for text, the commonest values in place of bars
    title: str = ""  # the column of a table that it is of


def distribution_of(tensor: Tensor, log_bins: bool = False) -> Distribution:
    summary, value = tensor.summary, tensor.value
    if summary is None:
        if value is None:
            return Distribution(note=why_missing(tensor))
        return Distribution(note="The elements are not numbers, so there is no histogram.")
    if not summary.size:
        return Distribution(note="The array is empty.")
    counts = (("-inf", summary.neg_inf), ("inf", summary.pos_inf), ("NaN", summary.nan))
    bad = tuple(Bar(name, count, name.strip("-").lower()) for name, count in counts if count)
    if summary.min is None or summary.max is None:
        return Distribution(bad=bad, note="No element is finite.")
    note = "Magnitudes of the complex elements." if tensor.dtype.startswith("complex") else ""
    if tensor.dtype == "bool":
        bars, ticks = _truth_bars(summary)
    elif log_bins and value is not None and summary.min < summary.max:
        bars, ticks = _log_bars(value, summary)
    elif value is not None and value.dtype.kind in "iu" and _are_few(summary.min, summary.max):
        bars, ticks = _integer_bars(value, int(summary.min), int(summary.max))
    else:
        bars, ticks = _linear_bars(summary.histogram, summary.min, summary.max)
        if log_bins and value is None:
            note = "Log bins need the value, which was not kept."
    return Distribution(tuple(bars), tuple(ticks), bad, note)


def _between(low: float, high: float, share: float) -> float:
    """A point on the way from low to high, even where high - low would overflow."""
    return min(max(low * (1 - share) + high * share, low), high)


def _sign(value: float) -> str:
    return "negative" if value < 0 else "positive" if value > 0 else "zero"


def _are_few(low: float, high: float) -> bool:
    return high - low < BINS and max(-low, high) < 2**53


def _truth_bars(summary: Summary) -> tuple[list[Bar], list[Tick]]:
    bars = [Bar("False", summary.zero, "zero"), Bar("True", summary.positive, "positive")]
    return bars, [Tick(0.5, "False"), Tick(1.5, "True")]


def _integer_bars(value: Array, low: int, high: int) -> tuple[list[Bar], list[Tick]]:
    counts = np.zeros(high - low + 1, np.int64)
    for piece in chunks(value):
        counts += np.bincount((piece.astype(np.int64) - low).astype(np.intp), minlength=len(counts))
    bars = [Bar(str(n), count, _sign(n)) for n, count in enumerate(counts.tolist(), low)]
    places = sorted({0, len(bars) // 2, len(bars) - 1})
    return bars, [Tick(at + 0.5, bars[at].label) for at in places]


def _linear_bars(counts: tuple[int, ...], low: float, high: float) -> tuple[list[Bar], list[Tick]]:
    if low == high:
        label = formatting.number(low, 6)
        return [Bar(label, sum(counts), _sign(low))], [Tick(0.5, label)]
    edges = [_between(low, high, at / len(counts)) for at in range(len(counts) + 1)]
    labels = formatting.distinct_numbers(edges)
    bars = [
        Bar(f"{labels[at]} to {labels[at + 1]}", count, _sign(edges[at] / 2 + edges[at + 1] / 2))
        for at, count in enumerate(counts)
    ]
    places = (0, len(counts) // 2, len(counts))
    texts = formatting.distinct_numbers([edges[at] for at in places])
    ticks = [Tick(at, text) for at, text in zip(places, texts, strict=True)]
    return bars, ticks if max(map(len, texts)) <= 10 else ticks[::2]


def _finite_pieces(value: Array) -> list[Array]:
    pieces = (np.abs(p.astype(np.complex128)) if p.dtype.kind == "c" else p for p in chunks(value))
    return [piece[np.isfinite(piece) & (piece != 0)] for piece in pieces]


def _log_bars(value: Array, summary: Summary) -> tuple[list[Bar], list[Tick]]:
    """Equal steps of magnitude on each side of a bar for the zeros."""
    with np.errstate(all="ignore"):
        pieces = [piece for piece in _finite_pieces(value) if piece.size]
        ranges = [(logs.min(), logs.max()) for logs in map(_decades, pieces)]
        low = math.floor(min(start for start, _ in ranges))
        high = max(math.ceil(max(end for _, end in ranges)), low + 1)
        count = BINS // 2 if summary.negative and summary.positive else BINS
        edges = np.linspace(low, high, count + 1)
        negative = sum(np.histogram(_decades(piece[piece < 0]), edges)[0] for piece in pieces)
        positive = sum(np.histogram(_decades(piece[piece > 0]), edges)[0] for piece in pieces)
    spans = list(pairwise(map(_power_of_ten, edges.tolist())))
    bars: list[Bar] = []
    ticks: list[Tick] = []
    if summary.negative:
        heights = zip(spans, np.asarray(negative).tolist(), strict=True)
        bars += reversed([Bar(f"-{b} to -{a}", n, "negative") for (a, b), n in heights])
        ticks.append(Tick(0, f"-{spans[-1][1]}"))
    if summary.zero:
        bars.append(Bar("0", summary.zero, "zero"))
    sign = "±" if summary.negative and summary.positive else "-" if summary.negative else ""
    ticks.append(Tick(len(bars), sign + spans[0][0]))
    if summary.positive:
        heights = zip(spans, np.asarray(positive).tolist(), strict=True)
        bars += [Bar(f"{a} to {b}", n, "positive") for (a, b), n in heights]
        ticks.append(Tick(len(bars), spans[-1][1]))
    return bars, ticks


def _decades(piece: Array) -> Array:
    return np.asarray(np.log10(np.abs(piece.astype(np.float64))))


def _power_of_ten(exponent: float) -> str:
    if abs(exponent) < 300:
        return formatting.number(10.0**exponent)
    return f"{10 ** (exponent % 1):.3g}e{math.floor(exponent)}"

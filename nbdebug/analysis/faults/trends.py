"""Norms that grow or shrink by a steady factor, from step to step or from layer to layer."""

from __future__ import annotations

import math
from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import NamedTuple

from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.faults.trials import position_of, trial_starts
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.flow import sample
from nbdebug.run.model import Node, Tensor, TrendPoint

_RESET = math.log(30)  # a jump back this large is an inner loop starting again
_FLAT = math.log(1.5)
_NOTABLE_GROWTH = 10
_SAMPLE = 48  # tensors


class Ramp(NamedTuple):
    """A stretch of a node's executions over which its norm kept moving one way."""

    node: Node
    points: list[TrendPoint]

    @property
    def decades(self) -> float:
        return abs(math.log10(self.points[-1].norm) - math.log10(self.points[0].norm))

    def is_geometric(self, pace: float = 0.5) -> bool:
        """Whether its last third keeps up that share of its pace. Counters and sums slow down."""
        first, last = self.points[0], self.points[-1]
        span = last.execution_index - first.execution_index
        late = min(
            self.points[:-1],
            key=lambda point: abs(last.execution_index - span / 3 - point.execution_index),
        )
        share = (last.execution_index - late.execution_index) / span
        moved = abs(math.log10(last.norm) - math.log10(late.norm))
        rising = last.norm > first.norm
        onward = [(b.norm > a.norm) == rising for a, b in pairwise(self.points)]
        return moved >= pace * share * self.decades and sum(onward) >= 0.6 * len(onward)

    def rate(self) -> tuple[float, str]:
        """The factor, and what it is per."""
        first, last = self.points[(len(self.points) - 1) // 2], self.points[-1]  # once settled
        decades = abs(math.log10(last.norm) - math.log10(first.norm))
        steps = (last.step or 0) - (first.step or 0)
        count = steps if steps > 0 else last.execution_index - first.execution_index
        return 10 ** min(decades / count, 300), "step" if steps > 0 else "pass"

    def sentence(self) -> str:
        first, last = self.points[0], self.points[-1]
        rate, unit = self.rate()
        verb = "grows" if last.norm > first.norm else "shrinks"
        pace = f"{rate:.2g}x" if 1.1 <= rate < 99 else f"{words.roughly(rate)}x"
        if rate < 1.1:
            pace = f"{100 * (rate - 1):.2g}%"
        since = f" from step {first.step}" if unit == "step" else ""
        return words.sentences(
            f"{words.code(self.node)} {verb} about {pace} a {unit}{since}: "
            f"its norm goes from {words.roughly(first.norm)} to {words.roughly(last.norm)}."
        )

    def start(self, lineage: Lineage) -> Tensor:
        """The first kept tensor that has moved."""
        kept = lineage.outputs(self.node)
        at = bisect_right(kept, self.points[0].execution_index, key=lambda tensor: tensor.index)
        return kept[min(at, len(kept) - 1)]

    def evidence(self) -> dict[str, float | str]:
        rate, unit = self.rate()
        return {
            "factor": rate,
            "per": unit,
            "from": self.points[0].norm,
            "to": self.points[-1].norm,
        }


def level(tensor: Tensor) -> float:
    """The decimal logarithm of the root mean square."""
    return math.log10(tensor.norm or 1) - math.log10(tensor.size or 1) / 2


def widest_moves(lineage: Lineage, node: Node) -> tuple[float, float]:
    """The factors by which a node's norm rose and fell at most: a quick test for a ramp."""
    last = lineage.last(node)
    norms = list(filter(None, node.trend_norms))
    norms += [tensor.norm for tensor in (last.outputs[:1] if last else ()) if tensor.norm]
    if not norms:
        return 1.0, 1.0
    peak = max(norms)
    at = norms.index(peak)
    return peak / min(norms[: at + 1]), peak / min(norms[at:])


def ramp(lineage: Lineage, node: Node, direction: int, until: float = math.inf) -> Ramp | None:
    """The steady rise (1) or fall (-1) that leads to the node's most extreme norm."""
    known = {point.execution_index: point for point in node.trend}
    kept = lineage.outputs(node)
    # The trend spans a long run. Its ends need every step, and so do the steps before an overflow.
    for tensor in kept if node.totals.bad or until < math.inf else sample(kept, _SAMPLE):
        if tensor.norm is not None:
            known[tensor.index] = TrendPoint(tensor.index, tensor.step, tensor.norm)
        if tensor.layout.has_nan or tensor.layout.has_inf:
            known.pop(tensor.index, None)  # that norm leaves out the largest elements
    points = [known[at] for at in sorted(known) if at <= until and 0 < known[at].norm < math.inf]
    found = [_ramp(node, points, direction)]
    if direction > 0 and points:
        # An oscillation that grows shows only in its peaks.
        heights = accumulate((point.norm for point in points), max)
        peaks = [
            point for point, height in zip(points, heights, strict=True) if point.norm == height
        ]
        if 4 * peaks[-1].execution_index >= 3 * points[-1].execution_index:
            found.append(_ramp(node, peaks, direction))
    steady = [each for each in found if each and each.is_geometric()]
    # The plain reading is the truer one, unless it stops far short.
    widest = max((each.decades for each in steady), default=0)
    best = next((each for each in steady if 2 * each.decades >= widest), None)
    return best and _within_trial(lineage, best)


def _within_trial(lineage: Lineage, whole: Ramp) -> Ramp:
    """In a sweep, where the trial before happened to end is no part of this one's story."""
    if not whole.node.totals.bad:
        return whole
    kept, peak = lineage.executions.get(whole.node, ()), whole.points[-1].execution_index
    places = (position_of(lineage, whole.node, at) for at in trial_starts(lineage, whole.node))
    firsts = (kept[place].index for place in places if place < len(kept))
    first = max((index for index in firsts if index <= peak), default=0)
    own = Ramp(whole.node, [point for point in whole.points if point.execution_index >= first])
    return own if len(own.points) >= 3 and 2 * own.decades > whole.decades else whole


def _ramp(node: Node, points: list[TrendPoint], direction: int) -> Ramp | None:
    levels = [direction * math.log(point.norm) for point in points]
    if len(points) < 3:
        return None
    end = start = max(range(len(levels)), key=levels.__getitem__)
    for at in range(end - 1, -1, -1):
        if levels[at] > levels[start] + _RESET:
            break
        start = at if levels[at] < levels[start] else start
    floor = levels[start] + min(_FLAT, (levels[end] - levels[start]) / 100)
    start = max(at for at in range(start, end + 1) if levels[at] <= floor)
    if end - start < 2:
        return None
    # It must go on to the end, or until an inner loop begins again.
    is_last = len(levels) - 1 - end <= max(1, (end - start) / 4)
    is_final = is_last or levels[end + 1] < (levels[start] + levels[end]) / 2
    return Ramp(node, points[start : end + 1]) if is_final else None


def growth_before(lineage: Lineage, tensor: Tensor) -> Finding | None:
    """As a cause: how an operand grew before it overflowed."""
    rise = ramp(lineage, tensor.node, 1, until=tensor.index)
    if rise is None or rise.decades < math.log10(_NOTABLE_GROWTH):
        return None
    return finding_at(
        rise.start(lineage), "note", "exploding", rise.sentence(), evidence=rise.evidence()
    )

"""A small layered layout for directed graphs, from top to bottom."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import TypeAlias

Size: TypeAlias = tuple[float, float]
Point: TypeAlias = tuple[float, float]
Edge: TypeAlias = tuple[int, int]

OUTER = -1  # the end of an edge that comes in at the top or leaves at the bottom
_GAP_ACROSS = 12
_GAP_DOWN = 24
_SWEEPS = 4
_WIDEST_RANK = 8  # boxes that nothing orders wrap to the next rank
_MOST_WITH_LANES = 1500  # past this many boxes, edges go straight


@dataclass(frozen=True, slots=True)
class Layout:
    corners: list[Point]  # the top left of each box
    routes: dict[Edge, list[Point]]  # the bends of each edge that runs downwards
    size: Size


def lay_out(sizes: Sequence[Size], edges: Sequence[Edge]) -> Layout:
    """Place boxes that are numbered in execution order. An edge to an earlier box closes a loop."""
    forward = sorted({(tail, head) for tail, head in edges if OUTER < tail < head})
    ranks = _ranks(len(sizes), forward)
    lanes = _lanes(ranks, [*forward, *sorted({edge for edge in edges if OUTER in edge})])
    widths = [width for width, _ in sizes] + [0.0] * (len(ranks) - len(sizes))
    chains = ([tail, *lane, head] for (tail, head), lane in lanes.items())
    links = [link for chain in chains for link in pairwise(chain) if OUTER not in link]
    layers: list[list[int]] = [[] for _ in range(max(ranks, default=-1) + 1)]
    for box, rank in enumerate(ranks):
        layers[rank].append(box)
    centres = _centres(layers, widths, links)
    tops, heights = _rank_heights(layers, sizes)
    corners = [
        (centres[box] - width / 2, tops[ranks[box]] + (heights[ranks[box]] - height) / 2)
        for box, (width, height) in enumerate(sizes)
    ]
    routes = {
        edge: [
            (centres[b], tops[ranks[b]] + end * heights[ranks[b]]) for b in lane for end in (0, 1)
        ]
        for edge, lane in lanes.items()
    }
    right = max((x + width / 2 for x, width in zip(centres, widths, strict=True)), default=0)
    return Layout(corners, routes, (right, max(tops[-1] - _GAP_DOWN, 0)))


def _lanes(ranks: list[int], edges: Sequence[Edge]) -> dict[Edge, range]:
    """Give each edge a box of no width in every rank that it passes. They are added to `ranks`."""
    depth, lanes = max(ranks, default=0) + 1, {}
    for tail, head in edges:
        passed = range(
            0 if tail == OUTER else ranks[tail] + 1, depth if head == OUTER else ranks[head]
        )
        count = len(passed) if len(ranks) + len(passed) <= _MOST_WITH_LANES else 0
        lanes[tail, head] = range(len(ranks), len(ranks) + count)
        ranks += passed[:count]
    return lanes


def _ranks(count: int, forward: Sequence[Edge]) -> list[int]:
    """The longest path from a source; then each source moves down to its first consumer."""
    producers: list[list[int]] = [[] for _ in range(count)]
    consumers: list[list[int]] = [[] for _ in range(count)]
    for tail, head in forward:
        producers[head].append(tail)
        consumers[tail].append(head)
    ranks = [0] * count
    filled = [0] * (count + 1)
    for box in range(count):
        rank = max((ranks[tail] + 1 for tail in producers[box]), default=0)
        if producers[box] or not consumers[box]:
            while filled[rank] >= _WIDEST_RANK:
                rank += 1
            filled[rank] += 1
        ranks[box] = rank
    for box in reversed(range(count)):
        if len(consumers[box]) >= max(len(producers[box]), 1):
            ranks[box] = min(ranks[head] for head in consumers[box]) - 1
    used = {rank: at for at, rank in enumerate(sorted(set(ranks)))}
    return [used[rank] for rank in ranks]


def _centres(layers: list[list[int]], widths: list[float], links: list[Edge]) -> list[float]:
    """Sweep down and up, moving each box towards the mean of its neighbours."""
    above: list[list[int]] = [[] for _ in widths]
    below: list[list[int]] = [[] for _ in widths]
    for tail, head in links:
        above[head].append(tail)
        below[tail].append(head)
    centres = [0.0] * len(widths)
    for layer in layers:
        _pack(layer, dict.fromkeys(layer, 0.0), widths, centres)
    for _ in range(_SWEEPS):
        for order, neighbours in ((layers, above), (layers[::-1], below)):
            for layer in order:
                wishes = {b: fmean([centres[n] for n in neighbours[b] or [b]]) for b in layer}
                layer.sort(key=wishes.__getitem__)
                _pack(layer, wishes, widths, centres)
    left = min((x - width / 2 for x, width in zip(centres, widths, strict=True)), default=0)
    return [x - left for x in centres]


def _pack(
    layer: list[int], wishes: dict[int, float], widths: list[float], centres: list[float]
) -> None:
    """Put a rank's boxes, in order, as near their wishes as they go without overlapping."""
    offsets = [0.0]
    for left, right in pairwise(layer):
        offsets.append(offsets[-1] + (widths[left] + widths[right]) / 2 + _GAP_ACROSS)
    blocks: list[tuple[float, int]] = []  # boxes that touch move as one: their mean shift, count
    for box, offset in zip(layer, offsets, strict=False):
        shift, count = wishes[box] - offset, 1
        while blocks and blocks[-1][0] > shift:
            earlier, more = blocks.pop()
            shift, count = (shift * count + earlier * more) / (count + more), count + more
        blocks.append((shift, count))
    shifts = [shift for shift, count in blocks for _ in range(count)]
    for box, offset, shift in zip(layer, offsets, shifts, strict=False):
        centres[box] = offset + shift


def _rank_heights(
    layers: list[list[int]], sizes: Sequence[Size]
) -> tuple[list[float], list[float]]:
    heights = [max(sizes[box][1] for box in layer if box < len(sizes)) for layer in layers]
    tops = [0.0]
    for height in heights:
        tops.append(tops[-1] + height + _GAP_DOWN)
    return tops, heights

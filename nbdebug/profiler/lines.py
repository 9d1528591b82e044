"""A profile's rows for what is no array op, and the view that lists source lines."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nbdebug.analysis.speed.costs import Costs, Split
from nbdebug.profiler.model import (
    BETWEEN_LINES,
    GUESTS,
    PYTHON,
    ROOT,
    Figures,
    Profile,
    ProfileNode,
    Row,
    Site,
    add_up,
)
from nbdebug.profiler.options import LINE_COLUMNS
from nbdebug.run.lines import LineCost
from nbdebug.run.run import Run
from nbdebug.run.source import Frame, Source

_MOST_ROWS = 12
_LEAST_SHARE = 0.01  # of the time
_LEAST_MEMORY_SHARE = 0.1  # of the largest line's
_LEAST_BYTES = 1_000_000
_COLUMN_SHARE = 0.05  # of the time, for waiting or calls to get a column


def line_nodes(run: Run, costs: Costs, steps: int, with_guests: bool) -> Iterator[ProfileNode]:
    """One for each line's own Python, and one for each library call. Their times are in `nanos`.

    `steps` is the most that a figure is divided by.
    """
    inclusive = Counter[tuple[tuple[Frame, ...], bool]]()
    for line in costs.lines:
        for depth in range(len(line.stack)):
            inclusive[line.stack[: depth + 1], line.in_thread] += line.nanos
    for line, split in costs.splits.items():
        divisor = max(min(line.runs, steps), 1)
        *parts, own = _nodes_of(line, split, run.sources, divisor, with_guests)
        micros = inclusive[line.stack, line.in_thread] // divisor // 1000
        own.figures = own.figures._replace(inclusive_micros=micros)
        yield from (*parts, own)
    if run.line_costs and (nanos := run.line_costs.unplaced_nanos // steps):
        yield ProfileNode(BETWEEN_LINES, BETWEEN_LINES, (BETWEEN_LINES,), Figures(nanos=nanos))


def _nodes_of(
    line: LineCost, split: Split, sources: Mapping[str, Source], divisor: int, with_guests: bool
) -> Iterator[ProfileNode]:
    name = line_name(line.stack[-1], sources)
    arrays = [node.totals.allocated_bytes for node in split.nodes]
    unseen = max(line.peak_bytes - sum(arrays), 0)  # as a library's workspace
    largest = (node.totals.allocated_bytes // (node.totals.count or 1) for node in split.nodes)
    waiting = line.waiting_nanos

    def node(label: str, op: str, nanos: int, figures: Figures) -> ProfileNode:
        figures = figures._replace(nanos=nanos // divisor)
        return ProfileNode(label, op, (op,), figures, stack=line.stack, line=line)

    for call in sorted(split.calls, key=lambda call: -call.nanos):
        waited = min(waiting, call.nanos)
        waiting -= waited
        figures = Figures(runs=call.runs // divisor, waiting_micros=waited // divisor // 1000)
        yield node(f"{name}/{call.callee}", call.callee, call.nanos, figures)
    if with_guests and split.guests:
        yield node(f"{name}/{GUESTS}", GUESTS, split.guests, Figures())
    figures = Figures(
        bytes=unseen,
        peak_bytes=unseen,
        hits=line.runs // divisor,
        waiting_micros=waiting // divisor // 1000,
        added_bytes=max([line.peak_bytes, *largest]),
    )
    yield node(name, PYTHON, split.rest, figures)


def line_name(frame: Frame, sources: Mapping[str, Source]) -> str:
    source = sources.get(frame.file)
    return f"{source.label if source else frame.file}:{frame.line}"


def merged_by_name(nodes: Iterable[ProfileNode]) -> list[ProfileNode]:
    """A line has nodes for each path by which it was reached."""
    merged: dict[str, ProfileNode] = {}
    for node in nodes:
        if (first := merged.setdefault(node.name, node)) is not node:
            most = max(first.figures.added_bytes, node.figures.added_bytes)
            figures = add_up([first.figures, node.figures])._replace(added_bytes=most)
            merged[node.name] = replace(first, figures=figures)
    return list(merged.values())


def lines_tree(profile: Profile) -> Row:
    """A row for each statement, whatever called it, above its ops and its library calls."""
    root, rows = Row(ROOT), dict[tuple[str, int], Row]()
    is_timed = any(node.line for node in profile.nodes)
    for node in merged_by_name(profile.nodes):
        if node.name == BETWEEN_LINES:
            root.children.append(Row(node.name, [node]))
        if not (stack := node.line.stack if node.line else () if is_timed else node.stack):
            continue
        frame = Frame(*stack[-1])
        if (row := rows.get(frame[:2])) is None:
            row = rows[frame[:2]] = Row(line_name(frame, profile.sources), [])
            row.site = _site(frame, node.line, profile.sources.get(frame.file))
            root.children.append(row)
        if node.op == PYTHON:
            row.nodes = [node]
        elif node.figures.nanos:
            row.children.append(Row(node.name, [node]))
    return root


def _site(frame: Frame, line: LineCost | None, source: Source | None) -> Site:
    if source is None:
        return Site(*frame, frame.file, "")
    numbers = range(frame.line, (line.end_line if line else frame.line) + 1)
    return Site(*frame, source.label, " ".join(source.line(n).strip() for n in numbers))


def is_in_thread(row: Row) -> bool:
    return any(node.line and node.line.in_thread for node in row.nodes)


def cell_nanos(root: Row) -> int:
    """What shares are of. Other threads' lines ran beside the cell's own."""
    return root.total.nanos - sum(row.total.nanos for row in root.children if is_in_thread(row))


def leading_rows(root: Row) -> int:
    """How many of the lines matter, for their time or their memory. They are put first.

    What lies between the lines is nothing to mend, so it never leads, however long it took.
    """
    whole = cell_nanos(root)
    root.children.sort(key=lambda row: row.site is None)
    most = max((row.total.added_bytes for row in root.children), default=0)
    least = max(most * _LEAST_MEMORY_SHARE, _LEAST_BYTES)
    slow = [row for row in root.children if row.total.nanos >= whole * _LEAST_SHARE][:_MOST_ROWS]
    large = [row for row in root.children if row.total.added_bytes >= least]
    large.sort(key=lambda row: -row.total.added_bytes)
    leading = {*slow, *large[: _MOST_ROWS // 4], *root.children[:1]}
    root.children.sort(key=lambda row: row not in leading)
    return len(leading)


def telling_columns(root: Row, rows: list[Row]) -> list[str]:
    """Those of the line view that have something to say of these rows."""
    notable = max(cell_nanos(root) * _COLUMN_SHARE / 1000, 2)
    has_calls = any(row.total.inclusive_micros - row.total.micros >= notable for row in rows)
    least = {
        "inclusive_micros": 0 if has_calls else math.inf,
        "hits": 2,
        "waiting_micros": notable,
        "added_bytes": _LEAST_BYTES,
        "float_ops": max(cell_nanos(root), 1),  # one GFLOP/s, over the whole cell
    }
    return [
        name
        for name in LINE_COLUMNS
        if name not in least or any(row.total[name] >= least[name] for row in rows)
    ]


def line_figure(row: Row, column: str) -> int:
    """0 where it is too small to be worth a glance."""
    amount: int = row.total[column]
    if column == "waiting_micros":
        return amount if amount >= row.total.micros / 5 else 0
    if column == "inclusive_micros":
        return amount if amount > 1.1 * row.total.micros else 0
    if column == "hits" and not row.site:
        return row.total.runs if row.nodes else 0
    if column == "added_bytes" and not row.site:
        amount = row.total.bytes // (row.total.runs or 1) if row.nodes else 0
    return 0 if column == "added_bytes" and amount < _LEAST_BYTES / 10 else amount

"""How much of a cell's time each op and each line took, for advice and for the profiler."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from nbdebug import ops
from nbdebug.run.lines import CallCost, LineCost
from nbdebug.run.model import Node
from nbdebug.run.run import Run
from nbdebug.run.source import Frame

_UNTIMED = ("<lambda>", "<genexpr>")  # these are part of the line that is running


class Split(NamedTuple):
    """A line's time, in parts that add up to it."""

    nodes: dict[Node, int]
    calls: list[CallCost]
    guests: int  # in ops whose nodes stand elsewhere: a backward pass's, or a graph's
    rest: int


class Costs:
    """Without `-p` there are only the ops' times, and a rough total."""

    def __init__(self, run: Run, remote: Iterable[Node] = ()) -> None:
        """`remote` nodes ran in other processes."""
        self._run, self._remote = run, set(remote)
        self.lines = run.line_costs.lines if run.line_costs else ()
        self._by_stack = {line.stack: line for line in reversed(self.lines)}
        self._by_start = {line.stack[-1]: line for line in reversed(self.lines)}
        self._starts = {
            start._replace(line=number): start
            for start, line in self._by_start.items()
            for number in range(start.line, line.end_line + 1)
        } | {start: start for start in self._by_start}

    @cached_property
    def whole(self) -> int:
        run = self._run
        if run.line_costs:
            return run.line_costs.nanos
        return run.outside_nanos + sum(node.totals.nanos for node in run.nodes.values())

    def line_of(self, node: Node) -> LineCost | None:
        """The line that was running when its op ran."""
        if not self.lines or ops.is_backward(node) or ops.is_graph_node(node):
            return None
        timed = (frame for frame in node.stack if frame.function not in _UNTIMED)
        stack = tuple(filter(None, map(self._starts.get, timed)))
        if not stack or node in self._remote:
            return None
        return self._by_stack.get(stack) or self._by_start[stack[-1]]

    @cached_property
    def splits(self) -> dict[LineCost, Split]:
        """A tiny op's time is swollen by reading the clock, and a call's may hold a callback's
        lines. So where the parts come to more than the line, they are scaled down.
        """
        members: dict[LineCost | None, list[Node]] = defaultdict(list)
        for node in self._run.nodes.values():
            if "jitted" not in node.attributes:
                members[self.line_of(node)].append(node)
        has_guests = any(node.totals.nanos and node not in self._remote for node in members[None])
        return {line: _split(line, members[line], has_guests) for line in self.lines}

    def nanos(self, node: Node) -> int:
        line = self.line_of(node)
        return self.splits[line].nodes.get(node, 0) if line else node.totals.nanos

    def lines_under(self, file: str, first: int, last: int) -> list[LineCost]:
        """Some lines, and all that they call."""

        def is_among(frame: Frame) -> bool:
            return frame.file == file and first <= frame.line <= last

        return [line for line in self.lines if any(map(is_among, line.stack))]

    def nanos_around(self, nodes: Iterable[Node]) -> int:
        """Of the whole lines that some ops are on."""
        if not self.lines:
            return sum(node.totals.nanos for node in nodes)
        return sum(line.nanos for line in set(map(self.line_of, nodes)) if line)


def _split(line: LineCost, nodes: list[Node], has_guests: bool) -> Split:
    in_nodes = sum(max(node.totals.nanos, 0) for node in nodes)
    guests = min(max(line.op_nanos - in_nodes, 0), line.nanos) if has_guests else 0
    room, parts = line.nanos - guests, in_nodes + sum(call.nanos for call in line.calls)

    def fitted(nanos: int) -> int:
        return max(nanos, 0) * room // parts if parts > room else max(nanos, 0)

    times = {node: fitted(node.totals.nanos) for node in nodes}
    calls = [call._replace(nanos=fitted(call.nanos)) for call in line.calls]
    rest = room - sum(times.values()) - sum(call.nanos for call in calls)
    return Split(times, calls, guests, rest)

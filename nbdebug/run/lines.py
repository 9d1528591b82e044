"""What each line of the user's code cost, as `-p` measured it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nbdebug.run.source import Frame

# A node with this attribute ran mostly unrecorded. It gives how many executions were seen, and
# the node's totals and signatures are scaled up from those.
SEEN = "executions_seen"


class CallCost(NamedTuple):
    """Calls into a library that were no array op."""

    callee: str  # "time.sleep"
    runs: int
    nanos: int


@dataclass(frozen=True, slots=True)
class LineCost:
    """One statement, or the header of a compound one, as reached by one call path.

    Its figures leave out the user's functions that it calls, and the recorder's own work.
    """

    stack: tuple[Frame, ...]  # outermost first; each at the first line of its statement
    end_line: int
    runs: int = 0  # for a loop, its passes
    nanos: int = 0
    waiting_nanos: int = 0  # the part of that in which its thread was not running
    op_nanos: int = 0  # of the ops that were recorded in it, wherever their nodes stand
    peak_bytes: int = 0  # the most that it added to the process's resident memory
    calls: tuple[CallCost, ...] = ()
    in_thread: bool = False  # beside the cell's own, so its time is no part of the total


class Holding(NamedTuple):
    """Memory that a variable keeps alive."""

    variable: str
    nbytes: int
    visible_bytes: int  # less than that, for a view of a larger array


@dataclass(frozen=True, slots=True)
class LineCosts:
    lines: tuple[LineCost, ...] = ()
    unplaced_nanos: int = 0  # the cell's time in none of its lines, as IPython's between them
    # Resident memory above that at the start: nanoseconds and bytes. Empty if it cannot be read.
    memory: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    peak_stack: tuple[Frame, ...] = ()  # where that was highest
    holdings: tuple[Holding, ...] = ()  # the largest first

    @property
    def nanos(self) -> int:
        """What the cell would have taken unrecorded."""
        return self.unplaced_nanos + sum(line.nanos for line in self.lines if not line.in_thread)

    @property
    def peak_bytes(self) -> int:
        return max((nbytes for _, nbytes in self.memory), default=0)

    def with_stacks(self, change: Callable[[tuple[Frame, ...]], tuple[Frame, ...]]) -> LineCosts:
        lines = tuple(replace(line, stack=change(line.stack)) for line in self.lines)
        return replace(self, lines=lines, peak_stack=change(self.peak_stack))

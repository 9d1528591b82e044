"""One recorded cell, and the values that it left."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nbdebug.analysis.faults.lineage import Operand
from nbdebug.analysis.faults.ways_back import WaysBack
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.verdict import diagnose
from nbdebug.recorder.handover import Fingerprint, Handover, Spot
from nbdebug.recorder.recorder import NODE_BYTES
from nbdebug.run.outline import outline_of
from nbdebug.run.run import Run

if TYPE_CHECKING:
    from nbdebug.history.trails import Trail

_RUN_BYTES, _TENSOR_BYTES, _TREND_BYTES = 8_000, 600, 8


class Cell:
    """It is whole at first. Then it keeps only an outline of its Run, and at last nothing."""

    def __init__(
        self, number: int, part: int, identity: str, run: Run, handover: Handover | None
    ) -> None:
        self.number, self.part = number, part  # one cell may make several recordings
        self.identity = identity  # the same when it is rerun
        self.handover = handover  # while it is whole
        self.links: dict[int, Holding] = {}  # what its feeds were, by execution id
        self.addresses: list[int] = []  # of the values that it left
        self.is_whole = True
        self.nbytes = 0
        self.on_loss: set[Callable[[], None]] = set()  # tells panels to let go of its Run
        self._run: Run | None = run
        self._whole = weakref.ref(run)  # a variable or a panel may keep it for longer
        self._ways: WaysBack | None = None
        self._findings: list[Finding] | None = None
        self.value_findings: list[Finding] | None = None  # if linking had to work them out

    @property
    def label(self) -> str:
        return f"Cell {self.number}"

    @property
    def scope(self) -> str:
        """What comes before its nodes' names in later Runs."""
        return f"cell_{self.number}" + (f"_{self.part}" if self.part else "")

    @property
    def run(self) -> Run:
        """The most that is left of it. Ask only of a cell that the history lists."""
        run = self._whole() or self._run
        assert run is not None
        return run

    @property
    def is_gone(self) -> bool:
        return self._run is None

    @property
    def findings(self) -> list[Finding]:
        if self._findings is None:
            self._findings = diagnose(self.run) if self.run.mode != "off" else []
        return self._findings

    @property
    def ways(self) -> WaysBack:
        self._ways = self._ways or WaysBack(self.run)
        return self._ways

    def weigh(self) -> None:
        run = self._run
        assert run is not None
        trends = sum(len(getattr(node.trend, "numbers", ())) for node in run.nodes.values())
        records = NODE_BYTES * len(run.nodes) + _TENSOR_BYTES * len(run.all_tensors)
        operands = sum(a.nbytes for event in run.events for a in event.operands if a is not None)
        self.nbytes = _RUN_BYTES + run.kept_bytes + operands + records + _TREND_BYTES * trends

    def lose_values(self) -> None:
        outline = outline_of(self.run)
        outline.findings = self.findings
        self._keep_only(outline)
        self.weigh()

    def lose_record(self) -> None:
        self._keep_only(None)
        self.nbytes, self._findings = 0, None

    def _keep_only(self, run: Run | None) -> None:
        self._run, self.is_whole, self.handover, self._ways = run, False, None, None
        self.links, self.addresses, self.value_findings = {}, [], None
        while self.on_loss:
            self.on_loss.pop()()


@dataclass(eq=False, slots=True)
class Holding:
    """A value that a cell left, as far as anyone knows still alive."""

    cell: Cell
    address: int
    fingerprint: Fingerprint
    spots: tuple[Spot, ...]
    variable: str | None
    scalar: Any
    # For each of the spots. A healthy value has that of its maker, under the kind "origin".
    trails: dict[Spot, list[Trail]] = field(default_factory=dict)
    is_borrowed: bool = False  # the cell left another array on its memory, and not this one
    table: Callable[[], Any] | None = None  # a weak reference, until a later cell has read it

    @property
    def is_needless(self) -> bool:
        """Whether it is a table that died unread, so that nobody can ask where it came from."""
        return self.table is not None and self.table() is None

    def operand(self) -> Operand | None:
        """What it is in its cell's Run, while that is whole."""
        handover = self.cell.handover
        if handover is None or handover.resolve is None or self.is_borrowed:
            return None
        return handover.resolve(handover.left[self.address].operand)

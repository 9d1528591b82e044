"""The History: every recorded cell of a kernel, under one budget.

Old cells lose their values first, and then their records. Before a cell loses anything, the trails
of the bad values that it left are worked out, and those stay for as long as the values do.

A cell that has lost its values keeps its findings, its profile, and each node's first and last
execution. Such outlines take at most a quarter of the budget, and trails that no variable leads to
at most a sixteenth. At most 500 cells are listed. Running a cell again replaces its record.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np

from nbdebug.analysis.faults.lineage import tensor_of
from nbdebug.analysis.findings import Finding, serious
from nbdebug.arrays import kernels
from nbdebug.arrays.adapter import stand_in_for
from nbdebug.history.cells import Cell, Holding
from nbdebug.history.linking import link
from nbdebug.history.live import live_values
from nbdebug.history.sharing import explained_by
from nbdebug.history.trails import doubted, trails_of
from nbdebug.recorder.handover import Fingerprint, Handover, Spot, bad_spots
from nbdebug.recorder.recorder import Recorder
from nbdebug.run import active
from nbdebug.run.errors import InputError
from nbdebug.run.interrupts import in_own_context
from nbdebug.run.model import Node
from nbdebug.run.run import Run

MOST_CELLS = 500  # more would slow the cycle collector, and so every cell
_MOST_VIEWS = 16
_HOLDING_BYTES = 2_000
_CLAIM_BYTES = 8_000_000
_MOST_BAD_REMEMBERED, _MOST_HEALTHY_REMEMBERED = 200, 50  # of one cell's values


class History:
    def __init__(self, namespace: dict[str, Any], budget: int) -> None:
        self.namespace, self.budget = namespace, budget
        self.cells: dict[str, Cell] = {}  # by identity, oldest first
        self.holdings: dict[int, Holding] = {}  # by the id of the value
        self._written_views: dict[int, list[int]] = {}  # by their base: the latest, by id
        self._whole: dict[Cell, None] = {}
        self._remembered: dict[Holding, int] = {}  # those whose cells are not whole, with bytes
        self._whole_bytes = self._outline_bytes = self._trail_bytes = self._needed_bytes = 0
        self.running: int | None = None  # the execution count of the cell that is under way
        self._latest = 0, 0  # a number, and a count that tells apart those which repeat it
        self._announced: set[str | None] = set()
        self._dismissed: set[tuple[str, str, str]] = set()

    @property
    def nbytes(self) -> int:
        return self._whole_bytes + self._outline_bytes + self._trail_bytes

    def cell(self, number: int) -> Cell:
        for cell in reversed(self.cells.values()):
            if cell.number == number:
                return cell
        if not self.cells:
            raise InputError("The history has no cell. `%graphrun on` records them all.")
        nearest = min(self.cells.values(), key=lambda cell: abs(cell.number - number))
        raise InputError(
            f"The history has no record of cell {number}: it computed no array, was not recorded, "
            f"or has been rerun or let go of. The nearest is `%tfdbg cell {nearest.number}`."
        )

    def begin(self, recorder: Recorder, identity: str) -> None:
        """A cell is about to be recorded. Its earlier run, if it had one, is out of date."""
        if replaced := self.cells.get(identity):
            self._drop(replaced)
        if recorder.control.checks:
            recorder.handover = Handover(self.holdings, self.recognise, self.namespace)
        retention = recorder.retention
        retention.claimed, retention.claim = self.budget - self.nbytes, self._claim

    @in_own_context
    def recognise(
        self, value: Any, found: Fingerprint, spots: list[Spot] | None = None
    ) -> Holding | None:
        """What is known of a live value. If its fingerprint differs, it has changed since."""
        if holding := self.holdings.get(id(value)):
            holding.table = None  # what is made of it may outlive it
        if holding and holding.fingerprint.matches(found):
            return holding
        holding = holding if holding and holding.fingerprint.layout == found.layout else None
        owner = kernels.owner_of(value) if type(value) is np.ndarray and found.health.bad else None
        if owner is None:
            return holding
        addresses = *self._written_views.get(id(owner), ()), id(owner)
        others = filter(None, map(self.holdings.get, addresses))
        with np.errstate(all="ignore"):
            spots = spots or list(bad_spots(value, found.health))
            return explained_by(others, value, owner, found, spots) or holding

    def linked(
        self, run: Run, handover: Handover | None, number: int | None, identity: str
    ) -> Cell:
        """A Run as a cell that comes after all the others. The history itself is not changed."""
        latest, part = self._latest
        is_new = number is not None and number > latest
        cell = Cell(number or latest, 0 if is_new else part + 1, identity, run, handover)
        link(cell)
        return cell

    def add(self, cell: Cell) -> None:
        if replaced := self.cells.get(cell.identity):
            self._drop(replaced)
        if handover := cell.handover:
            for fed in handover.fed:
                if fed.address not in handover.left:
                    self._forget(fed.address)
            for address, left in handover.left.items():
                if left.written_owner:
                    older = self._written_views.get(left.written_owner, [])
                    views = list(dict.fromkeys([address, *older]))
                    self._written_views[left.written_owner] = views[:_MOST_VIEWS]
                holding = self.holding_left_by(cell, address)
                if holding.cell is cell:
                    self._forget(address)
                    self.holdings[address] = holding
                    cell.addresses.append(address)
            handover.fed = []
        cell.weigh()
        self.cells[cell.identity], self._whole[cell] = cell, None
        self._whole_bytes += cell.nbytes
        self._latest = max(cell.number, self._latest[0]), cell.part
        self._trim(self.budget, spared=cell)

    def holding_left_by(self, cell: Cell, address: int) -> Holding:
        """A value that the cell only read is still the earlier cell's."""
        assert cell.handover is not None
        left, variable = cell.handover.left[address], cell.handover.variables.get(address)
        holding = cell.links.get(getattr(left.operand, "id", -1))
        if not holding or holding.is_borrowed or not holding.fingerprint.matches(left.fingerprint):
            return Holding(
                cell, address, left.fingerprint, left.spots, variable, left.scalar, table=left.table
            )
        holding.variable = variable or holding.variable
        return holding

    def note_unrecorded(self, assigned: Collection[str]) -> None:
        """Code that was not recorded has assigned these variables.

        It may have made a new array at a dead one's address, with the same contents.
        """
        for name in assigned:
            holding = self.holdings.get(self._address_of(name))
            if holding is None or holding.scalar is not None:
                continue
            is_alias = self._is_named(holding)
            if holding.variable == name or not (is_alias or holding.fingerprint.norm):
                self._forget(holding.address)

    def reset(self) -> None:
        for cell in self.cells.values():
            cell.lose_record()
        for collection in (self.cells, self.holdings, self._whole, self._remembered):
            collection.clear()
        self._announced.clear()
        self._written_views.clear()
        self._whole_bytes = self._outline_bytes = self._trail_bytes = self._needed_bytes = 0

    def news_in(self, cell: Cell, findings: list[Finding]) -> list[Finding]:
        """Those that the user has yet to hear of. From now on they count as announced."""
        news = []
        for finding in serious(findings):
            if finding.evidence.get("inherited"):
                if finding.evidence["severity_then"] != "note" or finding.tensor in self._announced:
                    continue
                self._announced.add(finding.tensor)
            if not self.is_dismissed(cell.run, finding):
                news.append(finding)
        return news

    def dismiss(self, run: Run, finding: Finding) -> None:
        """Announce no more of this kind on this line, for as long as its text stays the same."""
        self._dismissed.add(_place_of(run, finding))

    def is_dismissed(self, run: Run, finding: Finding) -> bool:
        return _place_of(run, finding) in self._dismissed

    @in_own_context
    def _claim(self, nbytes: int) -> int:
        """Make room for a recording that is under way, and say how much it has."""
        with np.errstate(all="ignore"):
            self._trim(self.budget - nbytes - _CLAIM_BYTES)
        return max(self.budget - self.nbytes, nbytes + _CLAIM_BYTES)

    def _trim(self, most: int, spared: Cell | None = None) -> None:
        while len(self.cells) > MOST_CELLS:
            self._drop(next(iter(self.cells.values())))
        while self.nbytes > most and (oldest := next(iter(self._whole), spared)) is not spared:
            assert oldest is not None
            was_last = active.last_run() is oldest.run
            self._retire(oldest)
            oldest.lose_values()
            self._outline_bytes += oldest.nbytes
            if was_last:
                active.stand_in_for_last_run(None)  # or that alone would keep it whole
                active.stand_in_for_last_run(oldest.run)
        # Records give way only to each other, or to values that could not be had otherwise.
        limit = max(min(self.budget // 4, most - self._whole_bytes), self.budget // 16)
        while self._outline_bytes > limit:
            self._drop(next(cell for cell in self.cells.values() if not cell.is_whole))
        if self._trail_bytes > self._needed_bytes * 5 // 4 + self.budget // 16:
            self._trim_trails()

    def _drop(self, cell: Cell) -> None:
        if cell.is_whole:
            self._retire(cell)
        else:
            self._outline_bytes -= cell.nbytes
        del self.cells[cell.identity]
        cell.lose_record()

    def _retire(self, cell: Cell) -> None:
        """Work out the trails of what a cell left, since its Run is about to be cut down."""
        left = [h for a in cell.addresses if (h := self.holdings.get(a)) and h.cell is cell]
        room = {True: _MOST_BAD_REMEMBERED, False: _MOST_HEALTHY_REMEMBERED}
        by_node: dict[object, Holding] = {}
        for holding in sorted(left, key=lambda each: not self._is_named(each)):
            is_bad = bool(holding.spots) and not holding.is_needless
            room[is_bad] -= 1
            if room[is_bad] >= 0 and (is_bad or self._is_named(holding)):
                nbytes = sum(trail.nbytes for trail in trails_of(holding))
                self._trail_bytes += nbytes - self._remembered.get(holding, 0)
                self._remembered[holding] = nbytes
                by_node.setdefault(is_bad and _node_of(holding), holding)
            elif is_bad and (like := by_node.get(_node_of(holding))):
                # There are too many to follow each, and the same op's are likely to be alike.
                holding.trails = {("like", ()): list(map(doubted, trails_of(like)))}
                self._trail_bytes += _HOLDING_BYTES - self._remembered.get(holding, 0)
                self._remembered[holding] = _HOLDING_BYTES
            else:
                self._forget(holding.address)
        with suppress(KeyError):  # an interrupt may have cut an earlier try short
            del self._whole[cell]
            self._whole_bytes -= cell.nbytes

    def _trim_trails(self) -> None:
        """Those of values that no variable leads to go first. A live bad value's never goes."""
        alive = {id(value) for _, value in live_values(self.namespace)}
        alive.update(map(id, list(self.namespace.values())))
        spare = [h for h in self._remembered if not (h.spots and h.address in alive)]
        self._needed_bytes = self._trail_bytes - sum(self._remembered[h] for h in spare)
        for holding in sorted(spare, key=lambda h: h.address in alive):
            if self._trail_bytes > self._needed_bytes + self.budget // 32:
                self._forget(holding.address)

    def _is_named(self, holding: Holding) -> bool:
        return self._address_of(holding.variable or "") == holding.address

    def _address_of(self, variable: str) -> int:
        return id(stand_in_for(self.namespace.get(variable)))

    def _forget(self, address: int) -> None:
        if holding := self.holdings.pop(address, None):
            self._trail_bytes -= self._remembered.pop(holding, 0)


def _node_of(holding: Holding) -> Node | None:
    operand = holding.operand()
    return None if operand is None else tensor_of(operand).node


def _place_of(run: Run, finding: Finding) -> tuple[str, str, str]:
    source = run.sources.get(finding.file or "")
    line = source.line(finding.line or 0).strip() if source else ""
    return finding.kind, finding.expression or finding.evidence.get("node", ""), line


_current: History | None = None


def current() -> History | None:
    """That of the kernel in which the extension is loaded."""
    return _current


def set_current(history: History | None) -> None:
    global _current
    _current = history

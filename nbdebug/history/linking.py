"""Joining a cell's Run to the earlier cells whose values it read."""

from __future__ import annotations

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.inherited import Inherited
from nbdebug.analysis.faults.lineage import Lineage, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.history.cells import Cell, Holding
from nbdebug.history.trails import MAKER, Trail, add_to, follow, trails_of
from nbdebug.recorder.handover import MOST_PINNED
from nbdebug.run.model import Event, Execution

_MOST_CAUSES = 8


def link(cell: Cell) -> None:
    """Give each bad feed its trails, and then each healthy one that is the cause of a finding."""
    run, handover = cell.run, cell.handover
    if handover is None or handover.resolve is None:
        return
    bad: list[tuple[Execution, Holding, list[Trail] | None]] = []
    for row, _, fingerprint, holding in handover.fed:
        if is_same := holding.fingerprint.matches(fingerprint):
            cell.links[row.id] = holding
        feed = run.execution(tensor_of(handover.resolve(row)).execution_id)
        if feed and fingerprint.health.bad and len(bad) < MOST_PINNED:
            bad.append((feed, holding, trails_of(holding) if is_same else None))
    _note(cell, bad)
    if run.events and not all(holding.spots for holding in cell.links.values()):
        findings = value_findings(Lineage(run))
        _note(cell, causes := _causes(cell, findings))
        cell.value_findings = None if causes else findings


def _causes(
    cell: Cell, findings: list[Finding]
) -> list[tuple[Execution, Holding, list[Trail] | None]]:
    run, found = cell.run, dict[int, tuple[Execution, Holding, list[Trail] | None]]()
    serious = [each for each in findings if each.severity != "note"]
    for cause in [cause for finding in serious for cause in finding.causes]:
        number = cause.evidence.get("execution", -1)  # an assignment is a cause, but runs no op
        holding, feed = cell.links.get(number), run.execution(number)
        if holding and feed and not holding.spots and len(found) < _MOST_CAUSES:
            at = cause.evidence.get("at")  # without the very element, only its maker is sure
            kind, index = MAKER if at is None else (cause.kind, tuple(at))
            if trails := [t for t in follow(holding, kind, index)[0] if not t.begins_at_feed]:
                found[number] = feed, holding, trails
    return list(found.values())


def _note(cell: Cell, feeds: list[tuple[Execution, Holding, list[Trail] | None]]) -> None:
    """The trails are None for an array that has changed since it was left."""
    run = cell.run
    if arrivals := [(trail, feed.node) for feed, _, trails in feeds for trail in trails or ()]:
        add_to(run, arrivals)
    for feed, holding, trails in feeds:
        accounts = [trail.account for trail in trails or ()]
        details = Inherited(cell=holding.cell.label, is_changed=trails is None, accounts=accounts)
        run.events.append(Event("inherited", feed, (), dict(details)))

"""The findings that a finite value was computed from, in its own cell or in earlier ones."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from nbdebug.analysis.faults.lineage import Lineage, finding_at, tensor_of
from nbdebug.analysis.findings import Finding, serious
from nbdebug.history.cells import Cell, Holding
from nbdebug.history.history import History
from nbdebug.history.trails import Leg, Trail, trail_from
from nbdebug.run.model import Node, Rewritten

_MOST_HOLDINGS = 200


def findings_behind(history: History, holding: Holding) -> Iterator[Trail]:
    """Nearest first. It follows whole arrays, not elements, and only through whole cells."""
    queue, seen = deque[tuple[Holding, list[Leg]]]([(holding, [])]), {holding}
    lineages: dict[Cell, Lineage] = {}
    told: set[tuple[Cell, Finding]] = set()
    while queue and len(seen) < _MOST_HOLDINGS:
        holding, legs = queue.popleft()
        if (operand := holding.operand()) is None:
            continue
        cell = holding.cell
        lineage = lineages[cell] = lineages.get(cell) or Lineage(cell.run)
        ends = [tensor_of(operand), *([operand.write] if isinstance(operand, Rewritten) else [])]
        latest = max(tensor.execution_id for tensor in ends)
        readers = _readers_towards(lineage, [tensor.node for tensor in ends])
        for finding in _own_findings(history, cell):
            node = cell.run.nodes.get(finding.evidence["node"])
            is_behind = node in readers and finding.evidence["execution"] <= latest
            if node and is_behind and (cell, finding) not in told:
                told.add((cell, finding))
                yield trail_from(cell, finding, [*legs, (cell, _route(lineage, readers, node))])
        for feed in (node for node in readers if node.kind == "feed"):
            for execution in lineage.kept(feed):
                earlier = cell.links.get(execution.id)
                if earlier and earlier not in seen and execution.id <= latest:
                    seen.add(earlier)
                    queue.append((earlier, [*legs, (cell, _route(lineage, readers, feed))]))


def _own_findings(history: History, cell: Cell) -> Iterator[Finding]:
    for finding in serious(cell.findings):
        is_here = "execution" in finding.evidence and not finding.evidence.get("inherited")
        is_placed = finding.tensor and is_here and not finding.device
        if is_placed and not history.is_dismissed(cell.run, finding):
            yield finding


def _readers_towards(lineage: Lineage, ends: list[Node]) -> dict[Node, Node | None]:
    """Each node that leads to one of the ends, with the next on its shortest way there."""
    readers: dict[Node, Node | None] = dict.fromkeys(ends)
    queue = deque(ends)
    while queue:
        node = queue.popleft()
        for producer in lineage.producers(node) if node.kind != "feed" else ():
            if producer not in readers:
                readers[producer] = node
                queue.append(producer)
    return readers


def _route(lineage: Lineage, readers: dict[Node, Node | None], node: Node) -> list[Finding]:
    stages = []
    while reader := readers[node]:
        node = reader
        if node.kind == "op" and (tensors := lineage.outputs(node)):
            stages.append(finding_at(tensors[-1], "note", "origin", "It is on the way."))
    return stages

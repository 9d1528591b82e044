"""Trails: where a value began and how it came from there, in a form that outlasts the records."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from nbdebug.analysis.faults.elements import BAD, Index
from nbdebug.analysis.faults.inherited import Account, frozen, tensors_named
from nbdebug.analysis.findings import Finding
from nbdebug.history.cells import Cell, Holding
from nbdebug.recorder.handover import Spot
from nbdebug.run.merging import detached, put_before
from nbdebug.run.model import Node, Tensor
from nbdebug.run.names import parse_tensor_name
from nbdebug.run.run import Run
from nbdebug.run.source import Source

Leg = tuple[Cell, list[Finding]]  # the part of a route that lies in one cell
MAKER: Spot = "origin", ()
_FIRST_STAGES, _LAST_STAGES = 16, 48  # of a route that is longer than both
_MOST_OF_A_KIND, _MOST_LEGS = 3, 4
_STAGE_BYTES = 2_000


class Trail(NamedTuple):
    account: Account
    tensors: dict[str, tuple[Tensor, Source | None]]  # all that it names

    @property
    def kind(self) -> str:
        return str(self.account["finding"]["kind"])

    @property
    def begins_at_feed(self) -> bool:
        """Whether it goes back only to a cell that read the value, and did not make it."""
        return self.tensors[self.account["finding"]["tensor"]][0].op_type == "Feed"

    @property
    def is_expected(self) -> bool:
        """Whether it is of gaps that came with the data, or that an op leaves by design."""
        return self.account["finding"]["why"] in ("data", "design")

    @property
    def nbytes(self) -> int:
        values = (tensor.value for tensor, _ in self.tensors.values())
        return sum(_STAGE_BYTES + (0 if value is None else value.nbytes) for value in values)


def trails_of(holding: Holding) -> list[Trail]:
    """One for each origin that was found of its NaNs and infs; if it has none, its maker's."""
    for spot in holding.spots or [MAKER]:
        if spot not in holding.trails:
            holding.trails[spot] = follow(holding, *spot)[0]
    return _distinct(trail for trails in holding.trails.values() for trail in trails)


def follow(
    holding: Holding, kind: str, index: Index | None, by_element: bool = False
) -> tuple[list[Trail], bool]:
    """The trails of one element, and whether that very one was followed all the way.

    A NaN is followed through a few cells, and then joined to the trails that its feed came with.
    With `by_element`, it is followed through all that are whole.
    """
    legs: list[Leg] = []
    while (operand := holding.operand()) is not None:
        cell = holding.cell
        way = cell.ways.find(operand, kind, index)
        legs.append((cell, way.route))
        index = None if index is None else way.at  # once lost, it stays lost
        earlier = cell.links.get(way.start.evidence["execution"])
        if earlier is None:
            return [trail_from(cell, way.start, legs)], index is not None
        holding = earlier
        is_known = index is None or (kind, index) in holding.trails
        if kind in BAD and not by_element and (is_known or len(legs) == _MOST_LEGS):
            trails_of(holding)
            break
    if index is not None and (same := holding.trails.get((kind, index))):
        return _extended(same, legs), len(same) == 1
    known = _distinct(trail for trails in holding.trails.values() for trail in trails)
    if (found := [t for t in known if t.kind in (kind, "origin")]) or kind in BAD:
        return _extended(found if len(found) < 2 else list(map(doubted, found)), legs), False
    # Its maker is forgotten, but a later write may not be.
    return [_begun(cell, route[-1]) for cell, route in legs if route][:1], False


def trail_from(cell: Cell, start: Finding, legs: list[Leg]) -> Trail:
    """The legs are in the order in which they were walked: the latest first."""
    return _extended([_begun(cell, start)], legs)[0]


def doubted(trail: Trail) -> Trail:
    return trail._replace(account=trail.account | {"is_sure": False})


def without_causes(trail: Trail) -> Trail:
    account = trail.account | {"finding": trail.account["finding"] | {"causes": []}}
    names = [stage["tensor"] for stage in (account["finding"], *account["route"])]
    return Trail(account, {name: trail.tensors[name] for name in names})


def add_to(run: Run, arrivals: Sequence[tuple[Trail, Node]]) -> None:
    """Put each trail's tensors in a Run, before the node that reads the last of them."""
    chains = [(chain, node) for trail, node in arrivals for chain in _chains(trail)]
    put_before(run, [chain for chain, _ in chains], [node for _, node in chains])


def _chains(trail: Trail) -> list[list[tuple[Tensor, Source | None]]]:
    """A maker's causes are its operands, so none of them leads to another."""
    causes = trail.account["finding"]["causes"] if trail.kind == "origin" else []
    operands = [cause["tensor"] for cause in causes]
    rest = [entry for name, entry in trail.tensors.items() if name not in operands]
    return [[trail.tensors[name], *rest] for name in operands] or [rest]


def _begun(cell: Cell, start: Finding) -> Trail:
    finding = frozen(start, cell.scope)
    account = Account(finding=finding, route=[], skipped=0, cells=0, is_sure=True)
    return Trail(account, _tensors(cell, tensors_named(finding)))


def _extended(trails: list[Trail], legs: list[Leg]) -> list[Trail]:
    for cell, stages in reversed(legs):
        if route := [frozen(stage, cell.scope) for stage in stages]:
            tensors = _tensors(cell, [stage["tensor"] for stage in route])
            trails = [_with_route(trail, route, tensors) for trail in trails]
    return trails


def _with_route(trail: Trail, more: list[dict[str, Any]], tensors: dict[str, Any]) -> Trail:
    old = trail.account
    route = old["route"] + more
    skipped = max(len(route) - _FIRST_STAGES - _LAST_STAGES, 0)
    del route[_FIRST_STAGES : _FIRST_STAGES + skipped]
    if skipped:
        route[_FIRST_STAGES] = route[_FIRST_STAGES] | {"skipped": old["skipped"] + skipped}
    account = Account(
        finding=old["finding"],
        route=route,
        skipped=old["skipped"] + skipped,
        cells=old["cells"] + 1,
        is_sure=old["is_sure"],
    )
    names, known = [*tensors_named(old["finding"]), *(s["tensor"] for s in route)], trail.tensors
    return Trail(account, {name: known.get(name) or tensors[name] for name in names})


def _tensors(cell: Cell, names: list[str]) -> dict[str, tuple[Tensor, Source | None]]:
    found = {}
    for name in names:
        tensor = _find(cell.run, name.removeprefix(f"{cell.scope}/"))
        span = tensor.node.span
        found[name] = detached(tensor, cell.scope), span and cell.run.sources.get(span.file)
    return found


def _find(run: Run, name: str) -> Tensor:
    """`run.tensor` would make every tensor of the node, and there may be thousands."""
    _, node, slot, _, index = parse_tensor_name(name)
    kept = run.tensors_by_node[node]
    first = bisect_left(kept, index, key=attrgetter("index"))
    nearby = (t for t in kept[first : first + slot + 1] if (t.slot, t.index) == (slot, index))
    return next(nearby, None) or run.tensor(name)


def _distinct(trails: Iterable[Trail]) -> list[Trail]:
    by_kind: dict[str, dict[str, Trail]] = {}
    for trail in trails:
        node = trail.account["finding"]["tensor"].rpartition(":")[0]
        same = by_kind.setdefault(trail.kind, {})
        if node not in same or (trail.account["is_sure"] and not same[node].account["is_sure"]):
            same[node] = trail
    # Missing data must not crowd out a fault.
    ranked = (sorted(same.values(), key=attrgetter("is_expected")) for same in by_kind.values())
    return [trail for same in ranked for trail in same[:_MOST_OF_A_KIND]]

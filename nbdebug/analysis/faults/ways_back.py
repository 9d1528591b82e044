"""Following one element of a tensor back, within a Run, to the op that made it what it is."""

from __future__ import annotations

from collections import deque
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults import reasons, words
from nbdebug.analysis.faults.causes import stage, story_of, why_zero
from nbdebug.analysis.faults.dialects import translated
from nbdebug.analysis.faults.elements import BAD, NEGATIVE, ZERO, Index, Spot, trace
from nbdebug.analysis.faults.fates import Paths
from nbdebug.analysis.faults.gradients import is_gradient
from nbdebug.analysis.faults.inherited import with_earlier_cells
from nbdebug.analysis.faults.judging import Judgement
from nbdebug.analysis.faults.lineage import Lineage, Operand, finding_at, tensor_of
from nbdebug.analysis.faults.nonfinite import judge_all, title_of
from nbdebug.analysis.faults.origins import Origin, Way, bad_elements, contacts, origins_in
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.intended import marked
from nbdebug.run.model import Node, Rewritten, Tensor, operands_in
from nbdebug.run.run import Run

_TRAITS = {**BAD, "zero": ZERO, "negative": NEGATIVE}
_MOST_OPERANDS = 4


class WayBack(NamedTuple):
    start: Finding  # it may be on a feed, and so go on in an earlier cell
    route: list[Finding]  # from there, in order of time
    at: Index | None  # the element at the start; None if that very one could not be followed


class WaysBack:
    def __init__(self, run: Run) -> None:
        self._lineage = Lineage(run)

    def find(self, operand: Operand, kind: str, index: Index | None) -> WayBack:
        """`kind` is that of a finding or a cause. For any other than a trait's, give the maker."""
        trait = _TRAITS.get(kind)
        chain = trace(self._lineage, operand, index, trait) if trait else []
        if trait is None or not (chain or kind in BAD):
            return self._to_maker(operand)
        chain = chain or [Spot(_latest(operand), None)]
        at = None if any(spot.is_guess for spot in chain) else chain[-1].at
        if kind in BAD:
            return self._to_origin(chain, kind, at)
        why, remedy = why_zero(self._lineage, chain[-1]) if trait is ZERO else ("", "")
        root = stage(chain[-1], trait)
        root = replace(root, message=words.sentences(root.message, why), remedy=remedy)
        return WayBack(root, _route(chain[:-1], kind), at)

    def _to_maker(self, operand: Operand) -> WayBack:
        tensor = tensor_of(operand)
        maker = self._lineage.maker(tensor)
        if maker and maker.inputs and (tensor.node.kind == "final" or tensor.op_type == "View"):
            return self._to_maker(maker.arguments[0])
        message = f"{words.code(tensor.node)} made it."
        if tensor.node.kind == "feed":
            message = "It was there before this cell read it, and no recorded op made it."
        read = list(dict.fromkeys(maker.inputs if maker else ()))[:_MOST_OPERANDS]
        causes = [finding_at(t, "note", "origin", f"It is an operand, {t.shape}.") for t in read]
        writes = [operand.write] if isinstance(operand, Rewritten) else []
        route = [finding_at(t, "note", "origin", "It last wrote to the array.") for t in writes]
        return WayBack(
            finding_at(tensor, "note", "origin", message, causes=(*causes,)), route, None
        )

    def _to_origin(self, chain: list[Spot], kind: str, at: Index | None) -> WayBack:
        last = chain[-1].tensor
        execution, judgement = self._lineage.maker(last), self._judged.get((last.node, kind))
        origin = self._origins.get((last.node, kind))
        if origin and execution:
            origin = origin if origin.execution is execution else origin.at(execution)
            origin = origin if at is None else replace(origin, first=at)
            return WayBack(self._finding(origin, judgement), _route(chain[:-1], kind), at)
        # The record of a long loop has gaps. Each node's first contact with a NaN is always kept.
        origin, between = self._upstream(last.node, kind)
        route = _route([*chain, *(Spot(tensor, None) for tensor in between)], kind)
        if origin is None:
            lost = f"The record of where {words.code(last.node)} got it was not kept."
            return WayBack(replace(_passing(chain[-1], kind), message=lost), route[1:], None)
        route = [each for each in route if each.evidence["node"] != origin.node.name]
        return WayBack(self._finding(origin, self._judged.get((origin.node, kind))), route, None)

    def _upstream(self, start: Node, kind: str) -> tuple[Origin | None, list[Tensor]]:
        """The earliest origin that reaches a node, and the tensors between, nearest first."""
        queue, towards = deque([start]), dict[Node, tuple[Node, Tensor]]()
        while queue:
            node = queue.popleft()
            for tensor in self._carriers.get((node, kind), ()):
                if tensor.node not in towards and tensor.node is not start:
                    towards[tensor.node] = node, tensor
                    queue.append(tensor.node)
        found = filter(None, (self._origins.get((node, kind)) for node in (start, *towards)))
        origin = min(found, key=lambda each: each.execution.id, default=None)
        between, node = list[Tensor](), origin.node if origin else start
        while node is not start:
            node, tensor = towards[node]
            between.insert(0, tensor)
        return origin, between

    def _finding(self, origin: Origin, judgement: Judgement | None) -> Finding:
        kind, infs = origin.kind, self._judgements[1].get(origin.node, [])
        slopes = (inf for inf in infs if inf.way is Way.POLE and is_gradient(inf.lineage, inf.node))
        if kind == "nan" and (slope := next(slopes, None)):  # as the verdict tells it
            origin, infs = slope, []
        story = story_of(origin, infs)
        finding = finding_at(
            origin.tensor,
            judgement.severity if judgement else "fault",
            kind,
            words.sentences(reasons.reason_for(origin).sentence, story.start),
            title=title_of(origin, kind) + words.when(origin.execution),
            remedy=translated(story.remedy, ops.framework_of(origin.node)),
            count=origin.count,
            first_index=origin.position,
            operands=reasons.operands(origin),
            variables=self._lineage.variables.get(origin.execution.id, {}),
            labels=origin.labels,
            evidence=origin.evidence if origin.way is Way.GAP or origin.execution.task else {},
            causes=story.causes,
        )
        if origin.node.kind == "feed":
            return finding
        return marked(self._lineage.run, with_earlier_cells(self._lineage, [finding]))[0]

    @cached_property
    def _origins(self) -> dict[tuple[Node, str], Origin]:
        found = origins_in(self._lineage, contacts(self._lineage))
        return {(origin.node, origin.kind): origin for origin in reversed(found)}

    @cached_property
    def _judgements(self) -> tuple[list[Judgement], dict[Node, list[Origin]]]:
        events = contacts(self._lineage)
        return judge_all(Paths(self._lineage, events), origins_in(self._lineage, events))

    @cached_property
    def _judged(self) -> dict[tuple[Node, str], Judgement]:
        return {(each.origin.node, each.origin.kind): each for each in self._judgements[0]}

    @cached_property
    def _carriers(self) -> dict[tuple[Node, str], list[Tensor]]:
        """For each node, the tensors whose bad values it passed on."""
        found: dict[tuple[Node, str], list[Tensor]] = {}
        for event in contacts(self._lineage):
            operands = operands_in(event.execution.arguments)
            for operand, kinds in zip(operands, event.details["passes"], strict=False):
                for kind in kinds:
                    tensors = dict.fromkeys([_latest(operand), tensor_of(operand)])
                    found.setdefault((event.execution.node, kind), []).extend(tensors)
        return found


def _latest(operand: Operand) -> Tensor:
    return operand.write if isinstance(operand, Rewritten) else operand


def _route(chain: list[Spot], kind: str) -> list[Finding]:
    """One stage for each node, however often a loop went round."""
    spots = {spot.tensor.node: spot for spot in reversed(chain) if spot.tensor.node.kind == "op"}
    return [_passing(spot, kind) for spot in spots.values()]


def _passing(spot: Spot, kind: str) -> Finding:
    if kind not in BAD:
        return stage(spot, _TRAITS[kind])
    count, first = bad_elements(spot.tensor, kind)
    message = f"It passes the {words.NAMES[kind]} on."
    at = first if spot.at is None else spot.at
    return finding_at(spot.tensor, "note", kind, message, count=count, first_index=at)

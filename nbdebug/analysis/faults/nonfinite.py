"""NaN and Inf findings: one for each fault, however many tensors it spoils."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from nbdebug import ops
from nbdebug.analysis.faults import reasons, words
from nbdebug.analysis.faults.causes import as_cause, story_of
from nbdebug.analysis.faults.fates import Fate, Paths
from nbdebug.analysis.faults.judging import Judgement, judge
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way, contacts, origins_in
from nbdebug.analysis.findings import SEVERITIES, Finding, Severity
from nbdebug.run.model import Node

_MOST_NOTES = 20
_EFFORT_EACH = 10  # visits to each edge, after which only a new kind of trouble is followed
_GRADIENT = "`where` guards the value but not its gradient: make the operand safe before the op."
# A bad value that left the recorded ops may come back in any of these ways.
_RETURNS = (Way.STORED, Way.COLLECTED, Way.FED, Way.LOADED, Way.WRITTEN)


@dataclass
class _Fault:
    members: list[Judgement] = field(default_factory=list)
    reached: set[Node] = field(default_factory=set)  # every node that its results can affect


def bad_values(lineage: Lineage) -> Iterator[Finding]:
    events = contacts(lineage)
    if not events:
        return
    judgements, parents = _judge_all(Paths(lineage, events), origins_in(lineage, events))
    faults: list[_Fault] = []
    for judgement in judgements:
        if judgement.severity != "note":
            _file(lineage, faults, judgement, parents.get(judgement.origin.node, []))
    findings = [_fault_finding(fault, parents) for fault in faults]
    yield from sorted(findings, key=lambda finding: finding.kind != "nan")
    spoiled = {node for fault in faults for node in fault.reached}
    spoiled.update(
        p.node for f in faults for m in f.members for p in parents.get(m.origin.node, ())
    )
    harmless: dict[object, Judgement] = {}
    for judgement in judgements:
        origin = judgement.origin
        is_echo = origin.way in (Way.STORED, Way.FED) and any(_belongs(f, origin) for f in faults)
        if not (origin.node in spoiled or is_echo or origin.way is Way.UNINITIALIZED):
            harmless.setdefault((origin.node.span or origin.node, origin.kind), judgement)
    yield from map(_note, list(harmless.values())[:_MOST_NOTES])


def _judge_all(
    paths: Paths, origins: list[Origin]
) -> tuple[list[Judgement], dict[Node, list[Origin]]]:
    """Judgements in order of time, and for each node the infs that it turned into NaN."""
    parents: dict[Node, list[Origin]] = {}
    explained: set[Node] = set()
    judged: dict[tuple[Node, str], Judgement] = {}
    effort = _EFFORT_EACH * paths.size  # many origins can share one long path
    settled: set[object] = set()  # the kinds with a fault, and the places that were judged
    # Infs go before the NaNs that they cause, and a mark is not blamed for a fault's harm.
    for origin in sorted(origins, key=lambda o: (o.kind == "nan", o.way is Way.WRITTEN)):
        place = origin.node.span or origin.op, origin.kind
        is_spare = origin.way is Way.WRITTEN or not settled.isdisjoint({place, origin.kind})
        if (origin.node, origin.kind) in judged or (effort < 0 and is_spare):
            continue
        sources = parents.get(origin.node, [])
        from_marker = bool(sources) and all(source.way is Way.WRITTEN for source in sources)
        judgement = judged[origin.node, origin.kind] = judge(paths, origin, explained, from_marker)
        effort -= len(judgement.spread.carriers)
        settled.update([place] if judgement.severity == "note" else [place, origin.kind])
        is_own = origin.way not in (Way.STORED, Way.COLLECTED)
        if judgement.severity != "note" and origin.kind == "nan" and is_own:
            explained.update(judgement.spread.carriers)
            explained.update(end.execution.node for end in judgement.spread.ends)
        for end in judgement.spread.having(Fate.BECAME_NAN):
            parents.setdefault(end.execution.node, []).append(origin)
    return sorted(judged.values(), key=lambda each: each.origin.execution.id), parents


def _file(lineage: Lineage, faults: list[_Fault], new: Judgement, parents: list[Origin]) -> None:
    fault = next(
        (f for f in faults if any(_belongs(f, each) for each in (new.origin, *parents))), None
    )
    if fault is None:
        faults.append(fault := _Fault())
    fault.members.append(new)
    if new.origin.node not in fault.reached:
        fault.reached.update([new.origin.node, *lineage.downstream(new.origin.node)])
    fault.reached.update(new.spread.carriers)


def _belongs(fault: _Fault, origin: Origin) -> bool:
    first = fault.members[0]
    if origin.execution.id < first.origin.execution.id:
        return False
    if origin.node in fault.reached and (first.severity == "fault" or origin.way not in COMPUTED):
        return True
    if origin.node.span and origin.node.span == first.origin.node.span:
        return True
    if origin.way in _RETURNS:
        is_file = origin.way is Way.LOADED and origin.node.callee.startswith("numpy.")
        return not is_file and any(m.origin.kind == origin.kind for m in fault.members)
    # When a loop diverges, one op after another overflows.
    is_same_loop = origin.execution.loop and origin.execution.loop is first.origin.execution.loop
    return bool(is_same_loop) and origin.way is first.origin.way is Way.OVERFLOW


def _fault_finding(fault: _Fault, parents: dict[Node, list[Origin]]) -> Finding:
    first = fault.members[0]
    head = next((member for member in fault.members if member.origin.kind == "nan"), first)
    origin = head.origin
    story = story_of(origin, parents.get(origin.node, []))
    causes, earlier = story.causes, ""
    if head is not first and all(c.evidence["node"] != first.origin.node.name for c in causes):
        cause = as_cause(first.origin)
        causes += (cause,)
        step = "" if cause.step is None else f", step {cause.step}"
        line = origin.lineage.line_of(first.origin.node, origin.node)
        earlier = f"The first inf came earlier, on {line}{step}."
    carriers = {node for member in fault.members for node in member.spread.carriers}
    spoiled = max(sum(node.totals.bad for node in carriers) - 1, 0)
    name, formula = words.NAMES[origin.kind], reasons.formula(origin)
    title = f"{name} arrives in {words.code(origin.node)}"
    if origin.way in COMPUTED:
        title = f"First {name}: {f'`{formula}`' if formula else words.code(origin.node)}"
        if formula and ops.is_graph_node(origin.node):
            title += f" in {words.code(origin.node)}"
    elif origin.way is Way.WRITTEN:
        title = f"A {name} written by {words.code(origin.node)} spoils a result"
    reason = reasons.reason_for(origin).sentence
    message = words.sentences(
        "" if story.start and reason == f"`{formula}` is NaN." else reason,  # the title says that
        story.start,
        earlier,
        _harmless_before(head),
        words.inner_passes(origin.execution),
        head.outcome(),
        f"It reaches {words.counted(spoiled, 'later tensor')}." if spoiled else "",
    )
    severity: Severity = min((member.severity for member in fault.members), key=SEVERITIES.index)
    return finding_at(
        origin.tensor,
        severity,
        origin.kind,
        message,
        title=title + words.when(origin.execution),
        remedy=_GRADIENT if _leaks_through_gradient(head) else story.remedy,
        count=origin.count,
        first_index=origin.position,
        operands=reasons.operands(origin),
        evidence={"later_tensors": spoiled, "arrived": origin.way not in COMPUTED},
        causes=causes,
    )


def _harmless_before(judgement: Judgement) -> str:
    if (first := judgement.harmless) is None:
        return ""
    step = first.execution.step
    when = "earlier" if step in (None, judgement.origin.execution.step) else f"in step {step}"
    return f"It first gave {words.NAMES[first.kind]} {when}, but until now that was discarded."


def _leaks_through_gradient(judgement: Judgement) -> bool:
    node = judgement.origin.node
    if not ops.is_graph_node(node):
        return False
    fates = judgement.spread.having(Fate.DISCARDED)
    is_guarded = any(ops.operation(end.execution.node) == "Select" for end in fates)
    return is_guarded and any(each.op_type.endswith("Grad") for each in judgement.spread.carriers)


def _note(judgement: Judgement) -> Finding:
    origin = judgement.origin
    return finding_at(
        origin.tensor,
        "note",
        origin.kind,
        words.sentences(reasons.reason_for(origin).sentence, judgement.outcome()),
        title=f"Harmless {words.NAMES[origin.kind]} in {words.code(origin.node)}",
        count=origin.count,
        first_index=origin.position,
        operands=reasons.operands(origin),
    )

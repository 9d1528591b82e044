"""NaN and Inf findings: one for each fault, however many tensors it spoils."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from nbdebug import ops
from nbdebug.analysis.faults import gap_words, reasons, words
from nbdebug.analysis.faults.causes import as_cause, story_of
from nbdebug.analysis.faults.exemptions import excuse
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.fates import Fate, Paths, is_inside
from nbdebug.analysis.faults.gaps import SILENT, Gap
from nbdebug.analysis.faults.gradients import (
    MASK_FIRST,
    forward_of,
    is_called_by_autograd,
    is_gradient,
)
from nbdebug.analysis.faults.judging import Judgement, judge
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way, contacts, origins_in
from nbdebug.analysis.findings import SEVERITIES, Finding
from nbdebug.analysis.speed.calls import function_of
from nbdebug.run.model import Node, Opaque
from nbdebug.run.workers import short_key

_MOST_NOTES = 20
_MOST_PLACES = 5
_CALLABLES = ("function", "method", "functools.partial")
_EFFORT_EACH = 10  # visits to each edge, after which only a new kind of trouble is followed
_LATE = (
    "It was checked late, on its device, so its elements are not known. "
    "`-f has_inf_or_nan` waits for each op, and shows them."
)
# A bad value that left the recorded ops may come back in any of these ways.
_RETURNS = (Way.STORED, Way.PYTHON, Way.FED, Way.LOADED, Way.WRITTEN)


@dataclass
class _Fault:
    members: list[Judgement] = field(default_factory=list)
    reached: set[Node] = field(default_factory=set)  # every node that its results can affect
    infs: set[Node] = field(default_factory=set)  # the origins of those that became its NaNs
    outbreaks: dict[object, Origin] = field(default_factory=dict)  # where they did, by place


def bad_values(lineage: Lineage) -> Iterator[Fact | Finding]:
    events = contacts(lineage)
    if not events:
        return
    judgements, parents = judge_all(Paths(lineage, events), origins_in(lineage, events))
    faults: list[_Fault] = []
    for judgement in judgements:
        if judgement.severity != "note":
            _file(lineage, faults, judgement, parents.get(judgement.origin.node, []))
    findings = _one_a_root([_fault_finding(fault, parents) for fault in faults])
    yield from sorted(findings, key=lambda finding: finding.kind != "nan")
    spoiled = {node for fault in faults for node in fault.reached}
    spoiled.update(
        p.node for f in faults for m in f.members for p in parents.get(m.origin.node, ())
    )
    harmless: dict[object, Judgement] = {}
    # What a callback made is told where it made it.
    relayed = {n for each in judgements for n in each.spread.carriers if n is not each.origin.node}
    for judgement in judgements:
        origin = judgement.origin
        if origin.way is Way.GAP:
            if judgement.severity == "note" and origin.cause["why"] not in SILENT:
                yield Gap(lineage, origin.execution, origin, judgement.spread)
            continue
        if origin.cause.get("why") == "callback" and origin.node in relayed:
            continue
        is_echo = origin.way in (Way.STORED, Way.FED) and any(_belongs(f, origin) for f in faults)
        if not (origin.node in spoiled or is_echo or origin.way is Way.UNINITIALIZED):
            is_scaled = judgement.exemption and judgement.exemption.name == "loss_scaling"
            place = "scaled" if is_scaled else (origin.node.span or origin.node, origin.kind)
            harmless.setdefault(place, judgement)
    yield from map(_note, list(harmless.values())[:_MOST_NOTES])


def judge_all(
    paths: Paths, origins: list[Origin]
) -> tuple[list[Judgement], dict[Node, list[Origin]]]:
    """Judgements in order of time, and for each node the infs that it turned into NaN."""
    parents: dict[Node, list[Origin]] = {}
    explained: set[Node] = set()
    judged: dict[tuple[Node, str], Judgement] = {}
    effort = _EFFORT_EACH * paths.size  # many origins can share one long path
    settled: set[object] = set()  # the kinds with a fault, and the places that were judged
    # Infs go before the NaNs that they cause, and a mark is not blamed for a fault's harm.
    for origin in sorted(origins, key=lambda o: (o.kind == "nan", _is_innocent(o))):
        place = origin.node.span or origin.op, origin.kind
        is_spare = _is_innocent(origin) or not settled.isdisjoint({place, origin.kind})
        is_glance = origin.kind == "nan" and origin.node in paths.glance_nans
        if (origin.node, origin.kind) in judged or is_glance or (effort < 0 and is_spare):
            continue
        origin.infs = list(parents.get(origin.node, ()))
        judgement = judged[origin.node, origin.kind] = judge(paths, origin, explained)
        effort -= len(judgement.spread.carriers)
        settled.update([place] if judgement.severity == "note" else [place, origin.kind])
        is_own = origin.way not in (Way.STORED, Way.PYTHON)
        if judgement.severity != "note" and origin.kind == "nan" and is_own:
            explained.update(judgement.spread.carriers)
            explained.update(end.execution.node for end in judgement.spread.ends)
        for end in judgement.spread.having(Fate.BECAME_NAN):
            parents.setdefault(end.execution.node, []).append(origin)
    return sorted(judged.values(), key=lambda each: each.origin.execution.id), parents


def _is_innocent(origin: Origin) -> bool:
    return origin.way is Way.WRITTEN or origin.cause.get("why") in SILENT


def _file(lineage: Lineage, faults: list[_Fault], new: Judgement, parents: list[Origin]) -> None:
    sources = {parent.node for parent in parents}
    for fault in faults:
        if sources & fault.infs or any(_belongs(fault, each) for each in (new.origin, *parents)):
            break
    else:
        faults.append(fault := _Fault())
    if new.origin.kind == "nan" and new.origin.node not in fault.reached and parents:
        fault.outbreaks.setdefault(new.origin.node.span or new.origin.node, new.origin)
    fault.members.append(new)
    fault.infs |= sources
    if new.origin.node not in fault.reached:
        fault.reached.update([new.origin.node, *lineage.downstream(new.origin.node)])
    fault.reached.update(new.spread.carriers)


def _belongs(fault: _Fault, origin: Origin) -> bool:
    first = fault.members[0]
    if origin.execution.id < first.origin.execution.id:
        return False
    if first.origin.execution.id in origin.lineage.inherited and origin.way in COMPUTED:
        return False  # it is this cell's own, though it shares an array with an earlier cell's
    if origin.way is Way.GAP:  # each column's gaps have their own cause
        return origin.node in first.spread.carriers and origin.cause["why"] in SILENT
    if origin.node in fault.reached and (first.severity == "fault" or origin.way not in COMPUTED):
        return True
    if origin.node.span and origin.node.span == first.origin.node.span:
        return True
    if _is_from_hook(origin, first.origin) or _is_from_callback(origin, first.origin):
        return True
    if origin.way in _RETURNS:
        is_file = origin.way is Way.LOADED and bool(function_of(origin.node))
        is_alike = any(member.origin.kind == origin.kind for member in fault.members)
        return not is_file and (is_alike or origin.way is Way.PYTHON)
    # When a loop diverges, one op after another overflows.
    is_same_loop = origin.execution.loop and origin.execution.loop is first.origin.execution.loop
    return bool(is_same_loop) and origin.way is first.origin.way is Way.OVERFLOW


def _is_from_callback(origin: Origin, earlier: Origin) -> bool:
    """Whether it is a call, and the earlier one arose in the function that it was given."""
    arguments = origin.execution.arguments
    has_function = any(type(each) is Opaque and each.type_name in _CALLABLES for each in arguments)
    return has_function and is_inside(earlier.execution, origin.execution)


def _is_from_hook(origin: Origin, earlier: Origin) -> bool:
    """What a hook returns goes on through the backward pass with no edge."""
    if not ops.is_backward(origin.node) or origin.execution.step != earlier.execution.step:
        return False
    is_own = origin.slope and origin.slope.singularity()
    return not is_own and is_called_by_autograd(origin.lineage, earlier.node)


def _fault_finding(fault: _Fault, parents: dict[Node, list[Origin]]) -> Finding:
    first = fault.members[0]
    nans = (m for m in fault.members if m.origin.kind == "nan" and m.origin.way in COMPUTED)
    worst = min(fault.members, key=lambda member: SEVERITIES.index(member.severity))
    head = first if first.origin.kind == "nan" else next(nans, worst)
    origin, outcome, lineage = head.origin, head.outcome(), head.origin.lineage
    sources, kind = parents.get(origin.node, []), origin.kind
    is_one_pole = len(sources) == 1 and sources[0].way is Way.POLE
    if len(fault.outbreaks) > 1 and is_one_pole and not is_gradient(lineage, origin.node):
        # No one of the NaNs is the fault, but the inf that they all come from.
        origin, sources, kind = sources[0], [], "inf"
        places = (lineage.line_of(each.node, origin.node) for each in fault.outbreaks.values())
        outcome = f"It turns into NaN on {', '.join(list(dict.fromkeys(places))[:_MOST_PLACES])}."
    elif origin.kind == "nan" and (inf := _inf_behind_gradient(origin, sources, first)):
        outcome = f"NaN follows in {words.code(origin.node)}"
        outcome += f" on {lineage.line_of(origin.node, inf.node)}."
        outcome = "" if origin.node.span == inf.node.span and inf in sources else outcome
        origin, sources = inf, []
        kind = "nan" if is_gradient(lineage, inf.node) else "inf"
    story = story_of(origin, sources)
    causes, earlier = story.causes, ""
    is_told = any(cause.evidence["node"] == first.origin.node.name for cause in causes)
    if first.origin.node is not origin.node and origin is head.origin and not is_told:
        cause = as_cause(first.origin)
        step = "" if cause.step is None else f", step {cause.step}"
        place = f"{lineage.line_of(first.origin.node, origin.node)}{step}"
        earlier = f"An inf that does not feed it came earlier, on {place}."
        if origin.node in first.spread.carriers or first.origin.node in fault.infs:
            causes, earlier = _in_order([*causes, cause]), f"The first inf came on {place}."
    carriers = {n for m in fault.members for n in m.spread.carriers.keys() - m.spread.glances}
    spoiled = max(sum(node.totals.bad for node in carriers | {origin.node}) - 1, 0)
    reason = reasons.reason_for(origin).sentence
    place = gap_words.place_text(origin.cause) if origin.cause and origin.way in COMPUTED else ""
    is_title = story.start and reason == f"`{reasons.formula(origin)}` is NaN."
    is_late = origin.node.attributes.get("checked") == "late"
    message = words.sentences(
        "" if is_title else reason,
        place and f"It gives {origin.count:,} {words.NAMES[origin.kind]}{place}.",
        story.start,
        earlier,
        _harmless_before(head),
        words.inner_passes(origin.execution),
        words.inside(origin.node),
        _among_tasks(origin),
        origin.node.attributes.get("replay", ""),
        _LATE if is_late else "",
        outcome,
        f"It reaches {words.counted(spoiled, 'later tensor')}." if spoiled else "",
    )
    is_arrival = origin.way not in COMPUTED and origin.cause.get("why", "data") == "data"
    severity = worst.severity
    if origin.way is Way.GAP and origin.cause["why"] not in SILENT:
        own = excuse(Gap(lineage, origin.execution, origin, head.spread))[0]
        severity = min(severity, own, key=SEVERITIES.index)
    return finding_at(
        origin.tensor,
        severity,
        kind,
        message,
        title=title_of(origin, kind) + words.when(origin.execution),
        remedy=MASK_FIRST if _leaks_through_gradient(head) else story.remedy,
        count=origin.count,
        first_index=origin.position,
        operands=reasons.operands(origin),
        exemption=worst.exemption.name if worst.exemption else "",
        evidence={"later_tensors": spoiled, "arrived": is_arrival} | origin.evidence,
        labels=origin.labels,
        causes=causes,
        **_at_forward_op(origin),
    )


def _inf_behind_gradient(nan: Origin, infs: list[Origin], earliest: Judgement) -> Origin | None:
    """The inf to blame for a NaN that a backward pass or an update only made of it in passing."""
    lineage = nan.lineage
    is_update = "ApplyGradient" in (nan.node.op_type, earliest.origin.node.op_type)
    if not (is_update or is_gradient(lineage, nan.node)):
        return None
    is_inf = earliest.origin.way in (Way.POLE, Way.OVERFLOW)
    is_harmful = earliest.severity == "fault" and not _leaks_through_gradient(earliest)
    if ops.is_graph_node(nan.node):
        infs = [inf for inf in infs if inf.way is Way.POLE and is_gradient(lineage, inf.node)]
    elif is_inf and (is_harmful or is_update):
        return earliest.origin
    computed = (inf for inf in infs if inf.way in COMPUTED)
    first = min(computed, key=lambda inf: inf.execution.id, default=None)
    is_own = first and first.node is forward_of(lineage, nan.node)
    return None if is_own or (is_update and not is_inf) else first


def _among_tasks(origin: Origin) -> str:
    known = origin.evidence
    if (count := known.get("bad_tasks")) is None:
        return ""
    keys = origin.node.attributes.get("bad_task_keys", ()) if count > 1 else ()
    named = words.listed([words.one_line(short_key(key)) for key in keys])
    named = named and f"{':' if len(keys) == count else ', among them'} {named}"
    tasks = f"The op gives NaN or inf in {words.counted(count, 'task')}{named}."
    chunk = f"This is chunk {tuple(known['block'])}" if "block" in known else ""
    index = known.get("global_index")
    whole = f", and element {index} of the whole array" if index else ""
    return words.sentences(tasks, chunk and f"{chunk}{whole}.")


def _at_forward_op(origin: Origin) -> dict[str, Any]:
    """A graph's gradient nodes were built by the line that asked for them."""
    if not (origin.slope and ops.is_graph_node(origin.node)):
        return {}
    forward = origin.slope.forward
    place = {"span": forward.span, "expression": forward.expression, "phase": "backward"}
    return place | {
        "file": forward.span and forward.span.file,
        "line": forward.span and forward.span.line,
    }


def title_of(origin: Origin, kind: str = "") -> str:
    """`kind` is what its value became, if that is to be told instead."""
    name = words.NAMES[kind or origin.kind]
    formula, code = reasons.formula(origin), words.code(origin.node)
    if origin.way in COMPUTED and is_gradient(origin.lineage, origin.node):
        if origin.slope:
            code = words.derivative(origin.node) + words.code(origin.slope.forward)
        return f"First {name}: {code}"
    if origin.way is Way.GAP:
        return gap_words.title(origin)
    if origin.way is Way.WRITTEN and not ops.is_a(origin.node, "reduction"):
        return f"A{'n' * (name == 'inf')} {name} written by {code} spoils a result"
    if origin.way not in COMPUTED:
        return f"{name} arrives in {code}"
    where = f" in {code}" if ops.is_graph_node(origin.node) else ""
    return f"First {name}: `{formula}`{where}" if formula else f"First {name}: {code}"


def _in_order(causes: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(causes, key=lambda cause: -cause.evidence["execution"]))


def _one_a_root(findings: list[Finding]) -> list[Finding]:
    """One zero can spoil several divisions. The first is told, and it names the others."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        roots = [c for c in finding.causes[-1:] if c.kind in ("zero", "negative", "empty")]
        key = (roots[0].tensor, roots[0].kind, finding.severity) if roots else id(finding)
        groups.setdefault(key, []).append(finding)
    told = []
    for first, *others in groups.values():
        codes = words.listed([words.one_line(each.expression) for each in others])
        also = f"The same cause spoils {codes}." if others else ""
        told.append(replace(first, message=words.sentences(first.message, also)))
    return told


def _harmless_before(judgement: Judgement) -> str:
    if (first := judgement.harmless) is None:
        return ""
    step = first.execution.step
    when = "earlier" if step in (None, judgement.origin.execution.step) else f"in step {step}"
    return f"It first gave {words.NAMES[first.kind]} {when}, but until now that was discarded."


def _leaks_through_gradient(judgement: Judgement) -> bool:
    lineage, node = judgement.origin.lineage, judgement.origin.node
    if "jitted" in node.attributes and ops.is_backward(node) and (span := node.span):
        # A jaxpr may have dropped the forward `where`, but its gradient is still there.
        spans = (each.span for each in lineage.run.nodes.values() if each.op_type == "Select")
        return any(s and s != span and s[:3] <= span[:3] and span[3:] <= s[3:] for s in spans)
    fates = judgement.spread.having(Fate.DISCARDED)
    is_guarded = any(ops.operation(end.execution.node) == "Select" for end in fates)
    return is_guarded and any(is_gradient(lineage, each) for each in judgement.spread.carriers)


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
        labels=origin.labels,
        exemption=judgement.exemption.name if judgement.exemption else "",
    )

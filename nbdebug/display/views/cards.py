"""One finding, stop or failure as a card: headline, reasons, chain of causes and source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nbdebug.analysis.findings import SPEED_KINDS, Finding
from nbdebug.analysis.networks import has_counts, parameter_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.views.catalog import full_name
from nbdebug.display.views.earlier import cell_label
from nbdebug.display.views.excerpt import Excerpt, Pointer, excerpts, place, whole_line
from nbdebug.display.views.rows import tone_of
from nbdebug.display.views.tables.grid import place_text
from nbdebug.display.views.tasks import key_label, task_phrase, when
from nbdebug.ops import is_captured
from nbdebug.run.model import Failure, LoopPass, Stop, Tensor
from nbdebug.run.source import Source, Span
from nbdebug.run.workers import CPU, Task

_MOST_CAUSES = 6
_ROUTE_START, _ROUTE_END = 2, 3  # links that are never folded
_MOST_LABELS = 3
# What a finding counts, where that is not elements.
_UNITS = {
    "repeated_index": "lost update",
    "untrained_parameters": "parameter",
    "stale_gradients": "parameter",
}
_ROW_KINDS = {"duplicated_rows": "extra", "dropped_rows": "lost"}  # their labels are keys
_LONGEST_LABEL = 80
_LONGEST_MESSAGE = 600


class Link(NamedTuple):
    """One stage in a chain of causes."""

    label: str
    tensor: str | None
    tone: str
    hint: str
    is_beside: bool = False  # another operand, rather than an effect of the link before it
    element: tuple[int, ...] | None = None
    cell: str = ""  # where the chain crosses cells
    is_folded: bool = False  # in the middle of a long route


@dataclass(frozen=True, slots=True)
class Card:
    """In its sentences, text between backticks is code."""

    tone: str  # "fault", "warning", "note", "info" or "clean"
    title: str
    sentences: tuple[str, ...] = ()
    remedy: str = ""
    where: str = ""  # "Cell 3, line 7, step 10 of `for epoch in range(40)`"
    facts: str = ""  # "2 elements, first at [19, 1]"
    operands: str = ""
    tensor: str | None = None
    causes: tuple[str, ...] = ()  # nearest first
    chain: tuple[Link, ...] = ()  # from the first cause to the symptom
    excerpts: Sequence[Excerpt] = ()
    route: tuple[Link, ...] = ()  # on from the symptom, through later cells
    folded: str = ""  # what stands for the route's folded links: "48 more ops"
    route_text: str = ""
    place: str = ""  # of `where`, the file and the line alone
    is_of_element: bool = False  # `facts` ends with one, and `operands` are its own
    is_ending: bool = False  # the title says how the run ended, so it needs no "Fault:"


def finding_card(
    finding: Finding, sources: Mapping[str, Source], variables: Mapping[str, str] | None = None
) -> Card:
    is_advice = finding.kind in SPEED_KINDS and finding.severity != "fault"
    tone = "info" if is_advice else finding.severity
    causes = _all_causes(finding)
    stages = [(finding, tone), *((cause, _cause_tone(cause)) for cause in causes)]
    pointers = [
        Pointer(span, stage_tone, _operands(stage), stage.tensor, stage.step, stage.first_index)
        for stage, stage_tone in stages
        if (span := _span_of(stage, sources))
    ]
    chain = _chain(stages, variables or {})
    has_source = _span_of(finding, sources) is not None
    line = place(sources, finding.file, finding.line)
    where = [line, _step(finding.step, finding.loop)]
    if finding.task and key_label(finding.task)[:20] not in finding.title:
        where.append(_task(finding))
    if finding.expression and not has_source:
        where.insert(0, f"`{formatting.one_line(finding.expression, 80)}`")
    route, folded = _route(finding)
    told = [c for c in causes if not c.evidence.get("told") and finding.kind != "origin"]
    return Card(
        tone=tone,
        title=finding.title or finding.message,
        sentences=tuple(filter(None, [finding.title and finding.message, _given(finding)])),
        remedy=finding.remedy,
        where=", ".join(filter(None, where)),
        facts=_count(finding),
        operands=_operands(finding),
        tensor=finding.tensor,
        causes=tuple(_cause_sentence(c, sources, finding.task) for c in told),
        chain=chain if causes or route else (),
        excerpts=excerpts(sources, pointers) if has_source else (),
        route=route,
        folded=folded,
        route_text=_route_text(finding, route, folded),
        place=line,
        is_of_element=bool(_first_element(finding)),
    )


def _cell_of(stage: Finding) -> str:
    """The earlier cell that it ran in, which need not be the one that has its code."""
    name, execution = stage.evidence.get("node", ""), stage.evidence.get("execution", 0)
    return cell_label(name) if execution < 0 and name.startswith("cell_") else ""


def _route(finding: Finding) -> tuple[tuple[Link, ...], str]:
    """A link for each stage and each gap, and the words for those that are folded."""
    stages, links, count = finding.route, [], 0
    middle = range(_ROUTE_START, len(stages) - _ROUTE_END)
    tone = finding.kind if finding.kind in ("nan", "inf") else "plain"
    for at, stage in enumerate(stages):
        is_folded = len(middle) > 1 and at in middle
        if skipped := stage.evidence.get("skipped", 0):
            label = f"{formatting.plural(skipped, 'op')} not kept"
            links.append(Link(label, None, "plain", "", is_folded=is_folded))
        label, cell = formatting.one_line(stage.expression, 28) or stage.kind, _cell_of(stage)
        hint, element = stage.message, stage.first_index
        links.append(Link(label, stage.tensor, tone, hint, False, element, cell, is_folded))
        count += is_folded * (1 + skipped)
    return tuple(links), formatting.plural(count, "more op") if count else ""


def _route_text(finding: Finding, route: Sequence[Link], folded: str) -> str:
    if len(route) < 2:  # the message has said it all
        return ""
    code = formatting.one_line(finding.expression, 28)
    links = [Link(code, None, "", "", cell=_cell_of(finding)), *route]
    words = [
        folded if link.is_folded else f"`{link.label}`" + (link.cell and f" ({link.cell})")
        for at, link in enumerate(links)
        if not (link.is_folded and links[at - 1].is_folded)
    ]
    return " → ".join(words)


def _all_causes(finding: Finding) -> list[Finding]:
    """Causes and their own causes, nearest first."""
    found = list(finding.causes[:_MOST_CAUSES])
    for cause in found:
        found += [deeper for deeper in cause.causes if deeper not in found]
        del found[_MOST_CAUSES:]
    return found


def _cause_tone(cause: Finding) -> str:
    return "cause" if cause.kind in ("nan", "inf") else "plain"


def _span_of(finding: Finding, sources: Mapping[str, Source]) -> Span | None:
    if finding.span:
        return finding.span if finding.span.file in sources else None
    if finding.file and finding.file in sources and finding.line:
        return whole_line(sources[finding.file], finding.file, finding.line)
    return None


def _chain(stages: Sequence[tuple[Finding, str]], variables: Mapping[str, str]) -> tuple[Link, ...]:
    """A link for each tensor, given the stages from the symptom backwards."""
    distinct: dict[object, tuple[Finding, str]] = {}
    for stage, tone in stages:
        distinct.setdefault(stage.tensor or id(stage), (stage, tone))
    labels = _distinct_labels([stage for stage, _ in distinct.values()], variables)
    are_operands = stages[0][0].kind in ("exception", "origin")
    links = [
        Link(
            label,
            stage.tensor,
            tone,
            stage.message,
            are_operands and at > 0,
            stage.first_index,
            _cell_of(stage),
        )
        for at, (label, (stage, tone)) in enumerate(zip(labels, distinct.values(), strict=True))
    ]
    return tuple(reversed(links))


def _distinct_labels(stages: Sequence[Finding], variables: Mapping[str, str]) -> list[str]:
    """Labels that would be the same get the first addition that tells them apart.

    A stage in another step than the symptom's always says so.
    """
    labels = [_label(stage, variables) for stage in stages]
    keys = [(label, _cell_of(stage)) for label, stage in zip(labels, stages, strict=True)]
    for label, cell in set(keys):
        same = {at: stage for at, stage in enumerate(stages) if keys[at] == (label, cell)}
        choices = (
            [_label(stage, variables, _LONGEST_LABEL) for stage in same.values()],
            [label if s.step is None else f"{label}, step {s.step}" for s in same.values()],
            [f"{label}, line {stage.line}" for stage in same.values()],
            [stage.tensor or f"{label} ({stage.kind})" for stage in same.values()],
        )
        if len(same) > 1:
            best = max(choices, key=lambda texts: len(set(texts)))
            for at, text in zip(same, best, strict=True):
                labels[at] = text
    return [
        label
        if stage.step in (None, stages[0].step) or label.endswith(f", step {stage.step}")
        else f"{label}, step {stage.step}"
        for label, stage in zip(labels, stages, strict=True)
    ]


def _label(finding: Finding, variables: Mapping[str, str], width: int = 22) -> str:
    """The variable's name where the tensor has one, else the expression."""
    if variable := variables.get((finding.tensor or "").partition("[")[0]):
        return variable
    name = (finding.tensor or "").rpartition(":")[0].rpartition("/")[2]
    if finding.phase == "backward" and finding.expression and not name.endswith(".grad"):
        return f"gradient of {formatting.one_line(finding.expression, width)}"
    is_variable = name[:1].islower() or not finding.expression
    return formatting.one_line(name if name and is_variable else finding.expression, width) or (
        finding.kind
    )


def _operands(finding: Finding) -> str:
    return "; ".join(f"{label} = {text}" for label, text in finding.operands)


def _given(finding: Finding) -> str:
    numbers = [f"`{name}` = {formatting.number(v)}" for name, v in finding.variables.items()]
    return f"The call was given {', '.join(numbers[:_MOST_CAUSES])}." if numbers else ""


def _step(step: int | None, loop: str | None) -> str:
    if step is None:
        return ""
    return f"step {step} of `{formatting.one_line(loop, 60)}`" if loop else f"step {step}"


def _count(finding: Finding) -> str:
    columns, rows = (_listed(finding.labels.get(part, ())) for part in ("columns", "rows"))
    if finding.kind in _ROW_KINDS:
        count = f"{finding.count:,} {_ROW_KINDS[finding.kind]}" if finding.count else ""
        keys = f"with {columns or 'a label'} of {rows}" if rows else columns and f"by {columns}"
        return ", ".join(filter(None, [count, keys]))
    unit = _UNITS.get(finding.kind, "element")
    count = formatting.plural(finding.count, unit) if finding.count else ""
    count = f"{count} in {columns}".lstrip() if columns else count
    # A route is that of one element, which need not be the first.
    which = "among them" if finding.route and (finding.count or 0) > 1 else "first at"
    first = _first_element(finding)
    return ", ".join(filter(None, [count, first and f"{which} {first}"]))


def _first_element(finding: Finding) -> str:
    if finding.kind in _UNITS or finding.kind in _ROW_KINDS:
        return ""
    if labels := finding.labels.get("rows"):
        # A labelled array's have the names of their dimensions: "lat=60".
        return ("" if "=" in labels[0] else "row ") + formatting.code(labels[0])
    return formatting.index(finding.first_index) if finding.first_index else ""


def _listed(labels: Sequence[str]) -> str:
    texts = [formatting.code(formatting.shorten(label, 40)) for label in labels[:_MOST_LABELS]]
    return ", ".join(texts + ["…"] * (len(labels) > _MOST_LABELS))


def _task(finding: Finding) -> str:
    return task_phrase(Task(finding.task, finding.device or CPU)) if finding.task else ""


def _cause_sentence(cause: Finding, sources: Mapping[str, Source], task: str | None) -> str:
    code = formatting.one_line(cause.expression, 60)
    expression = f"`{code}`" if code and f"`{code[:30]}" not in cause.message else ""
    where = [expression, place(sources, cause.file, cause.line), _step(cause.step, None)]
    lead = ", ".join(filter(None, [*where, _task(cause) if cause.task != task else ""]))
    return f"{lead}: {cause.message}" if lead else cause.message


def _passes(passes: Sequence[LoopPass]) -> str:
    words = ("step", *["pass"] * len(passes))
    return ", ".join(
        task_phrase(loop.tasks[number])
        if number in loop.tasks
        else f"{word} {number} of `{formatting.one_line(loop.header, 60)}`"
        for word, (loop, number) in zip(words, passes, strict=False)
    )


def stop_card(stop: Stop, sources: Mapping[str, Source], findings: Sequence[Finding] = ()) -> Card:
    left = "The rest did not run; variables are as they were at that point."
    tensor = stop.tensor
    if stop.by_stepper:
        later = "Nothing later was replayed, and the program's variables are unchanged."
        return Card("info", "Replayed by the stepper", (later,), where=_passes(stop.passes))
    if tensor is None:
        cause = f"by `{stop.filter_name}`" if stop.filter_name else "as `-t` asked"
        return Card("info", f"Stopped {cause}", (left,), where=_passes(stop.passes))
    if stop.loop and stop.loop.span is None and not stop.task:
        left = "That `Session.run` call completed, its updates included; the rest did not run."
    tone = "fault" if tone_of(tensor) else "info"
    node, span, name = tensor.node, tensor.node.span, full_name(tensor)
    expression = formatting.one_line(node.expression, 40) if is_captured(node) else node.name
    is_gradient = phase_of(node) == "backward" and not parameter_of(node)
    subject = f"the gradient of `{expression}`" if is_gradient else f"`{expression}`"
    step = "" if stop.step is None else f", {when(stop, is_marked=True)}"
    line = place(sources, span.file, span.line) if span else ""
    note = formatting.bad_counts(tensor.health) if has_counts(tensor) else ""
    own = (each for each in findings if each.tensor == name and each.kind in ("nan", "inf"))
    made_at = next((each.first_index for each in own if each.labels), None)
    return Card(
        tone=tone,
        title=f"Stopped by `{stop.filter_name}` at {subject}{step}",
        sentences=(left,),
        where=", ".join(filter(None, [line, _passes(stop.passes)])),
        facts=f"`{name}`: {bad_elements(tensor, made_at) or _extent(tensor)}",
        tensor=name,
        excerpts=excerpts(sources, [Pointer(span, tone, note, name)]) if span else (),
        place=line,
        is_ending=True,
    )


def bad_elements(tensor: Tensor, made_at: tuple[int, ...] | None = None) -> str:
    """ "2 inf of 480 elements, first at [19, 1]", or nothing.

    `made_at` is the first that a table's op made, which missing data may come before.
    """
    health = tensor.health
    if health is None or not health.bad:
        return ""
    if not has_counts(tensor):
        return formatting.bad_kinds(health)
    table, size = tensor.table, formatting.plural(tensor.size, "element")
    size = f"{table.stored:,} stored" if table and table.is_sparse else size
    text = f"{formatting.bad_counts(health)} of {size}"
    first = min((at for at in (health.first_nan, health.first_inf) if at), default=None)
    if not first:
        return text
    at = made_at or first
    where = (table and place_text(table, at)) or formatting.index(at)
    return f"{text}, {'first' if at == first else 'the first new one'} at {where}"


def _extent(tensor: Tensor) -> str:
    kind, shape = formatting.kind(tensor.layout), formatting.shape(tensor.shape)
    text = f"{kind} of shape {shape}" if tensor.shape else f"{kind} {shape}"
    if (summary := tensor.summary) is None or summary.min is None:
        return text
    if summary.min == summary.max:
        return f"{text}, equal to {formatting.number(summary.min)}"
    return f"{text}, from {formatting.number(summary.min)} to {formatting.number(summary.max)}"


def explained_stop(stop: Card, finding: Card) -> Card:
    """One card for a stop and the finding about the same tensor."""
    return replace(
        finding,
        title=stop.title,
        sentences=(*(finding.sentences or (finding.title,)), *stop.sentences),
        where=stop.where,
        facts=stop.facts,
        excerpts=finding.excerpts or stop.excerpts,
        is_ending=True,
    )


def failure_card(failure: Failure, sources: Mapping[str, Source]) -> Card:
    # An interrupt can land between two lines.
    frame = next((at for at in reversed(failure.stack) if at.file in sources and at.line), None)
    interrupted = failure.type_name == "KeyboardInterrupt"
    tone = "warning" if interrupted else "fault"
    message = formatting.shorten(failure.message.strip(), _LONGEST_MESSAGE)
    card = Card(
        tone=tone,
        title="Interrupted" if interrupted else f"Failed with `{failure.type_name}`",
        sentences=tuple(filter(None, [message, "The record ends at that point."])),
        is_ending=not interrupted,
    )
    if frame is None:
        return card
    pointer = Pointer(whole_line(sources[frame.file], frame.file, frame.line), tone)
    where = place(sources, frame.file, frame.line)
    return replace(card, where=where, place=where, excerpts=excerpts(sources, [pointer]))

"""A comparison or a precision report as people read it. It holds no tensor values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nbdebug.analysis.compare.result import Change, Comparison, Difference
from nbdebug.analysis.faults.words import listed
from nbdebug.analysis.networks import code_of, layer_of, parameter_of, phase_of
from nbdebug.display import formatting
from nbdebug.display.views.cards import Card
from nbdebug.display.views.excerpt import Excerpt, Pointer, excerpts, place
from nbdebug.display.views.tasks import when
from nbdebug.display.views.verdict import Verdict
from nbdebug.run.model import Node, Tensor
from nbdebug.run.source import Source
from nbdebug.stepper.precision_problems import Problem
from nbdebug.stepper.precision_report import PrecisionReport

_MOST_NAMES = 6
_listed = partial(listed, most=_MOST_NAMES)
_MOST_MINOR = 12
_OTHERS = {
    "overflow": "overflow",
    "invalid": "give NaN or inf",
    "flush": "flush to zero",
    "loss": "lose accuracy",
}
_CLEAR = {"float32": "The results survive {}", "float64": "The {} results were right"}
_VERBS = {
    "overflow": "overflows",
    "invalid": "breaks",
    "flush": "flushes to zero",
    "loss": "loses accuracy",
}


class Entry(NamedTuple):
    """A row of the table, and a point of the plot."""

    label: str
    code: str
    shape: str
    status: str
    result: str
    error: float | None
    detail: str


@dataclass(frozen=True, slots=True)
class ComparisonView:
    verdict: Verdict
    entries: list[Entry]
    first: int | None  # the position of the first divergence
    totals: str
    costs: list[str]  # the totals, then a node that the clock chose, which plain text leaves out
    keep: tuple[str, ...] = ()


def comparison_view(comparison: Comparison) -> ComparisonView:
    entries = [_entry(row, comparison.labels) for row in comparison.rows]
    first = next((at for at, entry in enumerate(entries) if entry.status == "differs"), None)
    totals, costs = _totals(comparison), _costs(comparison)
    if isinstance(comparison, PrecisionReport):
        verdict = _precision_verdict(comparison)
        return ComparisonView(verdict, entries, first, totals, costs, comparison.keep)
    missed = [f"Not compared: {gap}" for gap in comparison.unchecked[:_MOST_NAMES]]
    if missed and first is not None:
        missed.append("The runs may have parted there before this.")
    notices = [*missed, *_unpaired(comparison), *comparison.notes]
    return ComparisonView(Verdict([_card(comparison)], notices), entries, first, totals, costs)


def error_text(error: float | None) -> str:
    is_small = error is not None and 0 < error < 0.01
    return f"{error:.1e}".replace("e-0", "e-") if is_small else formatting.number(error)


def _label(row: Difference) -> str:
    return row.name + (f"[{row.index}]" if row.index else "")


def _entry(row: Difference, labels: tuple[str, str]) -> Entry:
    only = {"only_a": f"only in {labels[0]}", "only_b": f"only in {labels[1]}"}
    return Entry(
        _label(row),
        formatting.one_line(code_of(row.tensor.node), 60) or row.op_type,
        formatting.shape(row.tensor.shape),
        row.status,
        only.get(row.status) or row.status.replace("_", " "),
        row.error,
        " ".join(filter(None, [_elements(row), _sentence(row.reason)])),
    )


def _sentence(text: str) -> str:
    return text and f"{text[0].upper()}{text[1:]}{'' if text.endswith(('.', '?')) else '.'}"


def _elements(row: Difference) -> str:
    if row.worst_values is None or row.worst_index is None:
        return ""
    change = " → ".join(map(formatting.element, row.worst_values))
    if row.tensor.size == 1:
        return f"{change}."
    at, size = formatting.index(row.worst_index), row.tensor.size
    how = "differs," if row.differing == 1 else "differ, most"
    return f"{row.differing:,} of {size:,} elements {how} at {at}: {change}."


def _subject(node: Node, name: str) -> str:
    is_code = node.expression and node.kind == "op"
    if parameter_of(node) or not is_code:
        return f"`{name}`"
    code = f"`{formatting.one_line(node.expression, 60)}`"
    code = f"the gradient of {code}" if phase_of(node) == "backward" else code
    return f"{code}, in `{layer_of(node)}`" if layer_of(node) else code


def _excerpts(node: Node | None, sources: dict[str, Source], tone: str) -> list[Excerpt]:
    return excerpts(sources, [Pointer(node.span, tone)]) if node and node.span else []


def _place(node: Node | None, sources: dict[str, Source]) -> str:
    return place(sources, node.span.file, node.span.line) if node and node.span else ""


def _length_card(first: Difference, a: Tensor, b: Tensor) -> Card:
    """The tensor has no partner to diverge from: a variable only ends with another value."""
    counts = [formatting.plural(tensor.node.totals.count, "time") for tensor in (a, b)]
    ran = f"`{_label(first)}` was computed {counts[0]} in the first and {counts[1]} in the second."
    return Card("warning", "The runs agree as far as both go", (ran, _sentence(first.reason)))


def _card(comparison: Comparison) -> Card:
    first = comparison.first_divergence
    if first is None:
        return _agreement_card(comparison)
    assert first.a is not None
    if first.b and first.a.name == first.b.name and first.a.index != first.b.index:
        return _length_card(first, first.a, first.b)
    node, old = first.tensor.node, first.a.node
    sources = comparison.sources[first.tensor is first.b]
    is_edited = old.expression and old.expression != node.expression
    has_error = first.error is not None and math.isfinite(first.error)
    sentences = (
        _elements(first),
        f"It was `{formatting.one_line(old.expression, 60)}`." if is_edited else "",
        _sentence(first.reason),
        f"It is read by {_listed(first.readers)}." if first.readers else "",
    )
    step = "" if first.step is None or node.totals.count == 1 else f"step {first.step}"
    step = when(first.tensor, is_marked=True) if first.tensor.task else step
    where = _place(node, sources)
    subject, error = _subject(node, _label(first)), f"error {error_text(first.error)}"
    facts = [subject != f"`{_label(first)}`" and _label(first), first.op_type, has_error and error]
    return Card(
        "warning",
        f"First divergence at {subject}",
        tuple(filter(None, sentences)),
        where=", ".join(filter(None, [where, step])) if where else step.capitalize(),
        facts=" · ".join(fact for fact in facts if fact),
        excerpts=_excerpts(node, sources, "warning"),
    )


def _agreement_card(comparison: Comparison) -> Card:
    compared = [row for row in comparison if row.status in ("same", "close")]
    close = [row for row in compared if row.status == "close"]
    if not compared:
        reasons = (row.reason for row in comparison if row.reason)
        why = _sentence(next(reasons, "the two sides have no tensor in common"))
        return Card("warning", "Nothing could be compared", (why,))
    tone = "clean" if len(compared) == len(comparison) and not comparison.unchecked else "info"
    count = formatting.plural(len(compared), "compared tensor")
    if comparison.unchecked:
        count = f"what was recorded ({count})"
    if not close:
        return Card(tone, f"No difference in {count}")
    worst = max(close, key=lambda row: row.error or 0)
    begins = f"Differences begin at {_subject(close[0].tensor.node, _label(close[0]))}."
    largest = f"The largest error is {error_text(worst.error)}, at `{_label(worst)}`."
    sentences = (begins, _sentence(close[0].reason), largest)
    return Card(tone, f"No divergence beyond rounding in {count}", tuple(filter(None, sentences)))


def _unpaired(comparison: Comparison) -> Iterator[str]:
    for status, label in zip(("only_a", "only_b"), comparison.labels, strict=True):
        firsts = {row.name: row for row in reversed(comparison.rows) if row.status == status}
        rows = [row for row in comparison if firsts.get(row.name) is row]
        if rows:
            yield f"Only in {label}: {_listed([_label(row) for row in rows])}."
    if lost := comparison.not_kept:
        count = formatting.plural(len(lost), "tensor")
        reason = Counter(row.reason for row in lost).most_common(1)[0][0]
        yield f"{count} could not be compared, for lack of a value: {reason}."


def _totals(comparison: Comparison) -> str:
    words = {"close": "close", "differs": "differ", "same": "same", "not_kept": "not kept"}
    counts = Counter(words.get(row.status, "unpaired") for row in comparison)
    order = ("differ", "close", "same", "unpaired", "not kept")
    return " · ".join(f"{counts[word]:,} {word}" for word in order if counts[word])


def _costs(comparison: Comparison) -> list[str]:
    if comparison.nanos is None or comparison.peak_bytes is None:
        return []

    def durations(change: Change) -> str:
        return " → ".join(map(formatting.duration, change))

    name, change = next(iter(comparison.node_nanos.items()))
    peak = " → ".join(map(formatting.byte_size, comparison.peak_bytes))
    return [
        f"Peak memory {peak} · Time in ops {durations(comparison.nanos)}",
        f"changed most at {name} ({durations(change)})",
    ]


def _precision_verdict(report: PrecisionReport) -> Verdict:
    by_kind: dict[str, list[Problem]] = {}
    for problem in report.problems:
        if problem.is_serious:
            by_kind.setdefault(problem.kind, []).append(problem)
    cards = [_problem_card(group, report, at == 0) for at, group in enumerate(by_kind.values())]
    if not cards:
        title = _all_clear(report) + ", in what was checked" * bool(report.unchecked)
        is_clean = not (report.notes if report.dtype in _CLEAR else report.first_divergence)
        is_clean = is_clean and report.output_error != math.inf and not report.unchecked
        cards = [Card("clean" if is_clean else "info", title, (*_outcome(report), *_most(report)))]
    minor = [problem for problem in report.problems if not problem.is_serious]
    minor.sort(key=lambda problem: -problem.error)
    folded = [Card("note", f"`{one.node}`", (one.message,)) for one in minor[:_MOST_MINOR]]
    missed = [f"Not checked: {gap}" for gap in report.unchecked]
    return Verdict(cards, [*missed, *report.notes], folded, len(minor))


def _all_clear(report: PrecisionReport) -> str:
    if report.dtype not in _CLEAR:
        return f"No node overflows, vanishes or loses much in {report.dtype}"
    title, error = _CLEAR[report.dtype].format(report.labels[1]), report.output_error
    if error is None:
        return f"No result is spoilt in {report.labels[1]}"
    if error == math.inf:
        return f"The run in {report.labels[1]} failed"
    return f"{title}, to {min(int(-math.log10(error)), 7)} digits" if error else title


def _most(report: PrecisionReport) -> tuple[str, ...]:
    if not (worst := report.worst) or not worst.origin:
        return ()
    where = _place(worst.origin, report.sources[0])
    return (f"{_subject(worst.origin, worst.node)}{where and f' ({where})'} loses most.",)


def _outcome(report: PrecisionReport) -> tuple[str, ...]:
    error, with_keep = report.output_error, report.output_error_with_keep
    if error is None:
        return ()
    told = (
        "infinite (a NaN, inf or failure on one side)" if error == math.inf else error_text(error)
    )
    text = f"In {report.labels[1]}, the error in the outputs is {told}."
    if with_keep is not None and with_keep != error:
        text += f" With the nodes below kept, it is {error_text(with_keep)}."
    return (text,)


def _problem_card(group: list[Problem], report: PrecisionReport, is_first: bool) -> Card:
    first, *others = group
    assert first.origin is not None
    tone = "fault" if first.kind in ("overflow", "invalid") else "warning"
    sentences = [first.message]
    if others:
        sentences.append(f"Others that {_OTHERS[first.kind]}: {_listed([p.node for p in others])}.")
    count = formatting.plural(len(report.keep), "node")
    how = (
        f"Compute {count} in float64"
        if report.dtype in _CLEAR
        else f"Keep {count} at full precision"
    )
    remedy = f"{how} (`.keep` has them): {_listed(report.keep)}."
    return Card(
        tone,
        f"{_subject(first.origin, first.node)} {_VERBS[first.kind]} in {report.labels[1]}",
        (*sentences, *(_outcome(report) if is_first else ())),
        remedy=remedy if is_first and report.keep else "",
        where=_place(first.origin, report.sources[0]),
        excerpts=_excerpts(first.origin, report.sources[0], tone),
    )

"""The answer that comes first: the stop, the findings, the failure and the recording's notes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from nbdebug.analysis.coverage import (
    MOST_TOLD,
    coverage,
    gap_sentence,
    gaps_in,
    not_checked,
    was_checked,
)
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.verdict import all_findings, diagnose
from nbdebug.display import formatting
from nbdebug.display.views import cards
from nbdebug.display.views.cards import Card
from nbdebug.display.views.catalog import variable_names
from nbdebug.run.errors import InputError, is_strict
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run
from nbdebug.run.source import Source, read_source

_MOST_CARDS = 5
_MOST_FOLDED = 12
_MOST_UNSEEN = 30


@dataclass(frozen=True, slots=True)
class Verdict:
    cards: list[Card] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)  # always visible
    folded: list[Card] = field(default_factory=list)  # findings that are only notes
    folded_count: int = 0
    unseen: list[str] = field(default_factory=list)  # what went unchecked, in full
    unseen_count: int = 0


def findings_verdict(
    findings: Sequence[Finding],
    sources: dict[str, Source] | None = None,
    most: int = _MOST_CARDS,
    variables: dict[str, str] | None = None,
) -> Verdict:
    if sources is None:
        files = {f.file for finding in findings for f in (finding, *finding.causes) if f.file}
        sources = {file: source for file in files if (source := read_source(file))}
    serious = [finding for finding in findings if finding.severity != "note"]
    notes = [finding for finding in findings if finding.severity == "note"]
    more = len(serious) - most
    notice = f"{formatting.plural(more, 'more finding')}: `nbdebug.diagnose(run)` lists them all."
    return Verdict(
        cards=[cards.finding_card(finding, sources, variables) for finding in serious[:most]],
        notices=[notice] if more > 0 else [],
        folded=[
            replace(cards.finding_card(note, sources), excerpts=(), chain=(), causes=(), route=())
            for note in notes[: max(most, _MOST_FOLDED)]
        ],
        folded_count=len(notes),
    )


def findings_of(run: Run, in_values: list[Finding] | None = None) -> list[Finding]:
    if in_values is not None:
        return all_findings(run, in_values)
    return diagnose(run) if run.mode != "off" else []


def run_verdict(
    run: Run, found: Callable[[], list[Finding]] | None = None, most: int = _MOST_CARDS
) -> Verdict:
    """`found` gives the Run's findings, for a caller that keeps them."""
    try:
        findings = found() if found else findings_of(run)
        verdict = findings_verdict(findings, run.sources, most, variable_names(run))
    except Exception as error:
        if is_strict():
            raise
        notices = [*run.notes, f"No verdict: nbdebug failed with {error!r}."]
        return Verdict(_with_stop_and_failure(run, [], [], False), notices)
    is_explained = any(f.kind == "exception" for f in findings[: len(verdict.cards)])
    ordered = _with_stop_and_failure(run, findings, verdict.cards, is_explained)
    gaps = gaps_in(run) if run.mode == "debug" else []
    missed = not_checked(run) if gaps else []
    return replace(
        verdict,
        cards=ordered or _headline(run, missed),
        notices=[*run.notes, *verdict.notices, *(missed if ordered else [])],
        unseen=[gap_sentence(run, gap) for gap in gaps[:_MOST_UNSEEN] if gaps[MOST_TOLD:]],
        unseen_count=len(gaps),
    )


def _with_stop_and_failure(
    run: Run, findings: Sequence[Finding], found: list[Card], is_explained: bool
) -> list[Card]:
    ordered = list(found)
    if run.stop:
        stop = cards.stop_card(run.stop, run.sources, findings)
        same = next((card for card in found if stop.tensor and card.tensor == stop.tensor), None)
        rest = [card for card in found if card is not same]
        ordered = [cards.explained_stop(stop, same) if same else stop, *rest]
    if run.failure and not is_explained:
        failure = cards.failure_card(run.failure, run.sources)
        is_shown = any(card.place == failure.place for card in ordered)
        ordered.append(replace(failure, excerpts=()) if is_shown else failure)
    return ordered


def _headline(run: Run, missed: list[str]) -> list[Card]:
    """For a Run with no finding: the all-clear, which only a complete check earns."""
    if run.mode != "debug":
        return []
    if not (run.execution_count or missed):
        return [Card("note", "No array operation was recorded")]
    if missed or not was_checked(run):
        return [Card("info", "No faults found in what was checked", (*missed, *coverage(run)))]
    return [Card("clean", "No faults found", tuple(coverage(run)))]


def focus_of(run: Run, verdict: Verdict) -> Tensor | None:
    """The tensor that the answer is about."""
    if run.stop and run.stop.tensor:
        return run.stop.tensor
    for card in verdict.cards:
        for name in (card.tensor, *(link.tensor for link in reversed(card.chain))):
            if tensor := find(run, name):
                return tensor
    return None


def find(run: Run, name: str | None) -> Tensor | None:
    """A tensor by name, or None where the Run has no record of it."""
    try:
        return run.tensor(name) if name else None
    except InputError:
        return None

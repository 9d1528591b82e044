"""Whether a Run fails a check, and what to say about it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from nbdebug.analysis.coverage import coverage, gap_sentence, gaps_in, not_checked, was_checked
from nbdebug.analysis.findings import Finding, serious
from nbdebug.display.text import verdict_text
from nbdebug.display.views.cards import finding_card
from nbdebug.display.views.verdict import findings_of, run_verdict
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.run import Run

THRESHOLDS = ("fault", "warning")  # worst first


class Outcome(NamedTuple):
    """Plain values, which can be sent from a kernel or from one of pytest's workers."""

    severity: str  # of the worst finding; empty if there is none
    coverage: str  # "whole", "part" or "none"
    text: str  # the verdict, if there is a finding or a stop
    headlines: list[str]  # a line for each finding
    gaps: dict[str, str]  # a sentence for each thing that was not checked


def unchecked(reason: str) -> Outcome:
    return Outcome("", "none", "", [], {reason: f"Not checked: {reason}"})


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    """That of several Runs. Each gap is told where it was first met."""
    gaps: dict[str, str] = {}
    for outcome in outcomes:
        gaps |= {what: told for what, told in outcome.gaps.items() if what not in gaps}
    is_checked = any(outcome.coverage != "none" for outcome in outcomes)
    return Outcome(
        worst(outcome.severity for outcome in outcomes),
        "none" if not is_checked else "part" if gaps else "whole",
        "\n\n".join(outcome.text for outcome in outcomes if outcome.text),
        [headline for outcome in outcomes for headline in outcome.headlines],
        gaps,
    )


def checked_threshold(fail_on: object) -> str:
    if fail_on not in THRESHOLDS:
        raise unknown("severity", str(fail_on), THRESHOLDS)
    return str(fail_on)


def fails(severity: str, fail_on: str) -> bool:
    return severity in THRESHOLDS[: THRESHOLDS.index(fail_on) + 1]


def worst(severities: Iterable[str]) -> str:
    present = set(severities)
    return next((severity for severity in THRESHOLDS if severity in present), "")


def severity_of(run: Run) -> str:
    """An exception that ended the Run is a fault."""
    return "fault" if run.failure else worst(f.severity for f in serious(findings_of(run)))


def outcome_of(run: Run, findings: list[Finding]) -> Outcome:
    if run.mode != "debug":
        return unchecked("a cell with `-p` or `-n`, which leave values alone.")
    gaps: dict[str, str] = {}
    for gap in gaps_in(run):
        gaps.setdefault(gap.what, f"Not checked: {gap_sentence(run, gap)}")
    text = ""
    if findings or run.stop:
        # The gaps are told apart, once for all Runs.
        text = verdict_text(replace(run_verdict(run, lambda: findings, len(findings)), notices=[]))
    cards = [finding_card(finding, run.sources) for finding in findings]
    return Outcome(
        worst(finding.severity for finding in findings),
        "none" if not was_checked(run) else "part" if gaps else "whole",
        text,
        [f"{card.title} ({card.place or card.where})" for card in cards],
        gaps,
    )


def assert_no_faults(run: Run, *, fail_on: Literal["fault", "warning"] = "warning") -> None:
    """Raise AssertionError, with the verdict, if the Run has a fault or a warning.

    Notes and advice on speed pass. A Run that checked no value does not.
    """
    __tracebackhide__ = True
    if not isinstance(run, Run):
        given = "None: nothing was recorded" if run is None else f"a {type(run).__name__}"
        raise InputError(f"assert_no_faults takes a Run, not {given}. nbdebug.record gives one.")
    if fails(severity_of(run), checked_threshold(fail_on)):
        raise AssertionError(verdict_text(run_verdict(run, lambda: serious(findings_of(run)))))
    if run.mode != "debug" or not was_checked(run):
        reasons = not_checked(run) or (coverage(run) if run.execution_count else [])
        said = " ".join(reasons) or "No array operation was recorded."
        raise AssertionError(f"This Run checked no value, so it cannot show a fault. {said}")

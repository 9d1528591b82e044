"""Findings about values, in three steps.

A detector states a fact about values and data flow, never about what a name says. An exemption may
lower its severity. Then the fact words its finding, as a detector with no exemptions does at once.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.aliasing import changed_aliases
from nbdebug.analysis.faults.broadcasting import accidental_broadcasts
from nbdebug.analysis.faults.dead_units import dead_layers
from nbdebug.analysis.faults.dialects import translated
from nbdebug.analysis.faults.exceptions import failing_op
from nbdebug.analysis.faults.exemptions import excuse
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.fates import is_inside
from nbdebug.analysis.faults.finite.cancellation import lost_digits
from nbdebug.analysis.faults.finite.digits import rounding_faults
from nbdebug.analysis.faults.finite.lost_data import lost_data
from nbdebug.analysis.faults.finite.lost_writes import lost_writes
from nbdebug.analysis.faults.finite.not_found import not_found_indices
from nbdebug.analysis.faults.finite.solvers import solver_faults
from nbdebug.analysis.faults.indexing import indexing_faults
from nbdebug.analysis.faults.inherited import with_earlier_cells
from nbdebug.analysis.faults.integers import truncated_floats, wrapped_integers
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.faults.magnitudes import runaway_values
from nbdebug.analysis.faults.nonfinite import bad_values
from nbdebug.analysis.faults.promotion import widened_floats
from nbdebug.analysis.faults.rows import changed_rows
from nbdebug.analysis.faults.training import training_faults
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.intended import marked
from nbdebug.run.model import Node

# In the order in which findings of equal severity are listed.
_DETECTORS = (
    failing_op,
    bad_values,
    changed_rows,
    indexing_faults,
    training_faults,
    accidental_broadcasts,
    wrapped_integers,
    truncated_floats,
    changed_aliases,
    lost_data,
    lost_writes,
    not_found_indices,
    solver_faults,
    rounding_faults,
    lost_digits,
    dead_layers,
    runaway_values,
    widened_floats,
)
_SYMPTOMS = ("exception", "nan", "inf")
_TRENDS = ("exploding", "vanishing")


def value_findings(lineage: Lineage) -> list[Finding]:
    run = lineage.run
    detectors = _DETECTORS if run.mode == "debug" else (failing_op,)  # `-p` looks at no values
    findings = _one_a_place([each for detect in detectors for each in _worded(detect(lineage))])
    given = lineage.variables
    findings = [replace(f, variables=given.get(f.evidence["execution"], {})) for f in findings]
    findings = [_in_its_dialect(lineage, finding) for finding in findings]
    findings = marked(run, findings)  # before one that is meant can be taken for a cause
    findings = _without_leftovers(lineage, findings)
    for symptom in [each for each in findings if _is_symptom(each)][::-1]:
        if any(each is symptom for each in findings):
            findings = _gather_causes(lineage, symptom, findings)
    return marked(run, with_earlier_cells(lineage, findings))


def _worded(facts: Iterable[Fact | Finding]) -> Iterator[Finding]:
    explained: set[object] = set()
    for fact in facts:
        if isinstance(fact, Finding):
            yield fact
        elif explained.isdisjoint(fact.subjects()):
            severity, exemption = excuse(fact)
            explained.update(fact.explains(severity))
            finding = fact.finding(severity)
            if exemption:
                message = words.sentences(finding.message, exemption.reason)
                remedy = "" if severity == "note" else finding.remedy
                finding = replace(finding, message=message, remedy=remedy, exemption=exemption.name)
            yield finding


def _in_its_dialect(lineage: Lineage, finding: Finding) -> Finding:
    framework = ops.framework_of(_node_of(lineage, finding))
    return replace(finding, remedy=translated(finding.remedy, framework)) if framework else finding


def _one_a_place(findings: list[Finding]) -> list[Finding]:
    """A function that is called from several places has one fault, not one for each call."""
    kept: dict[object, Finding] = {}
    for finding in findings:
        place = finding.kind, finding.severity, finding.span or finding.evidence["node"]
        kept.setdefault(place, finding)
    return list(kept.values())


def _without_leftovers(lineage: Lineage, findings: list[Finding]) -> list[Finding]:
    """Whether unwritten memory happens to hold a NaN is luck, and must not change the verdict."""
    spoilt: set[Node] = set()
    for finding in findings:
        if finding.kind == "uninitialized" and finding.severity != "note":
            node = _node_of(lineage, finding)
            moved = (n for n in lineage.upstream(node, ops.MOVES) if n.totals.bad)
            blanks = (n for n in lineage.upstream(node, ops.MOVES) if ops.of(n).uninitialized)
            spoilt |= {node, *moved, *blanks, *lineage.downstream(node)}
    by_luck = ("nan", "inf", "truncation", "int_overflow", *_TRENDS)
    return [f for f in findings if f.kind not in by_luck or _node_of(lineage, f) not in spoilt]


def _is_symptom(finding: Finding) -> bool:
    return finding.kind in _SYMPTOMS and finding.severity == "fault"


def _gather_causes(lineage: Lineage, symptom: Finding, findings: list[Finding]) -> list[Finding]:
    """Fold the findings that lead to a symptom into its causes."""
    node, is_failure = _node_of(lineage, symptom), symptom.kind == "exception"
    ancestors = {node, *lineage.upstream(node)}
    causes: list[Finding] = []
    rest: list[Finding] = []
    for finding in findings:
        source = _node_of(lineage, finding)
        is_lesser = finding.kind not in (("exception",) if is_failure else _SYMPTOMS)
        is_wrong = finding.severity != "note" or finding.exemption == "looked_out_for"
        is_wrong = is_wrong and finding.kind != "promotion"
        is_earlier = finding.evidence["execution"] <= symptom.evidence["execution"]
        is_cause = is_lesser and is_wrong and is_earlier and source in ancestors
        if finding.kind == "not_converged" and _is_called_by(lineage, symptom, finding):
            continue  # no solver can do anything with a NaN
        if finding.kind in _TRENDS and _shares_state(lineage, source, ancestors) and not is_failure:
            # It is the same story, which the symptom's own causes may have told already.
            if is_cause and all(c.kind != finding.kind for c in (*symptom.causes, *causes)):
                causes.append(finding)
        else:
            (causes if is_cause else rest).append(finding)
    faults = [cause for cause in causes if is_failure or cause.kind not in _TRENDS]
    remedies = (each.remedy for each in faults or causes if each.remedy)
    whole = replace(
        symptom,
        message=" ".join([symptom.message, *(f"Before that: {each.title}." for each in faults)]),
        remedy=next(remedies, symptom.remedy) if faults or not symptom.remedy else symptom.remedy,
        causes=(*causes, *symptom.causes) if is_failure else (*symptom.causes, *causes),
    )
    return [whole if finding is symptom else finding for finding in rest]


def _is_called_by(lineage: Lineage, inner: Finding, call: Finding) -> bool:
    first, second = (lineage.run.execution(each.evidence["execution"]) for each in (inner, call))
    return bool(first and second and is_inside(first, second))


def _shares_state(lineage: Lineage, node: Node, ancestors: set[Node]) -> bool:
    repeated = (each for each in lineage.upstream(node) if each.totals.count > 1)
    return node in ancestors or not ancestors.isdisjoint(repeated)


def _node_of(lineage: Lineage, finding: Finding) -> Node:
    return lineage.run.nodes[finding.evidence["node"]]

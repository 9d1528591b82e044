"""Findings about time and memory. Rules read counts, sizes and data flow; times rank them."""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.blas import products_without_blas
from nbdebug.analysis.speed.flow import Flow
from nbdebug.analysis.speed.growth import regrown_arrays
from nbdebug.analysis.speed.loops import loops_over_tiny_arrays
from nbdebug.analysis.speed.repeats import (
    needless_inverses,
    repeated_calls,
    repeated_factorisations,
)
from nbdebug.analysis.speed.rows import indexing_by_cells, parsing_by_values, work_by_rows
from nbdebug.analysis.speed.tables import (
    groups_by_masks,
    regrown_tables,
)
from nbdebug.analysis.speed.temporaries import huge_temporaries
from nbdebug.run.run import Run

_RULES = (huge_temporaries, regrown_arrays, products_without_blas, loops_over_tiny_arrays)
# Only their cost makes these worth a word, and only `-p` measures that.
# An op's time goes to the first of them that explains it.
_TIMED_RULES = (
    *(regrown_tables, groups_by_masks, parsing_by_values, work_by_rows, indexing_by_cells),
    *(repeated_calls, repeated_factorisations, needless_inverses),
)
# The part of a finding's time that its remedy is expected to save.
_SAVED = {
    "memory": 0.7,
    "slow_growth": 0.95,
    "slow_matmul": 0.9,
    "slow_loop": 0.9,
    "slow_rows": 0.95,
    "repeated_call": 1.0,
    "needless_inverse": 0.65,
}
_LEAST_SHARE = 0.03  # for a warning
_LEAST_NANOS = 5_000_000  # for a timed rule to speak at all


def speed_findings(run: Run, flow: Flow | None = None) -> list[Finding]:
    """Warnings, where the cost is material, then notes; within each, the most to gain first."""
    flow = copy(flow or Flow(run))
    flow.explained = set()
    # The rules know what NumPy's ops cost, and how to rewrite them.
    flow.ops = [node for node in flow.ops if not ops.framework_of(node)]
    if any(loop.tasks for loop in run.loops):  # too little of a task's record is kept to advise
        flow.ops, flow.table_ops = (
            [node for node in nodes if (first := flow.first(node)) and not first.task]
            for nodes in (flow.ops, flow.table_ops)
        )
    timed = (finding for rule in _TIMED_RULES if run.line_costs for finding in rule(flow))
    found = [finding for finding in timed if finding.evidence["nanos"] >= _LEAST_NANOS]
    for rows in [finding for finding in found if finding.kind == "slow_rows"]:
        # Its remedy takes the tiny ops inside it away too.
        inside = set(flow.costs.lines_under(rows.file or "", *rows.evidence["lines"]))
        flow.ops = [node for node in flow.ops if flow.costs.line_of(node) not in inside]
    found += (finding for rule in _RULES for finding in rule(flow))
    weighed = (_weighed(finding, flow) for finding in found)
    return sorted(weighed, key=lambda one: (one.severity != "warning", -one.evidence["share"]))


def _weighed(finding: Finding, flow: Flow) -> Finding:
    """With the share of the cell's time that mending it would save."""
    evidence, costs = finding.evidence, flow.run.line_costs
    share = min(_SAVED[finding.kind] * evidence["nanos"] / max(flow.costs.whole, 1), 0.99)
    peak = max(flow.run.peak.nbytes, costs.peak_bytes if costs else 0, 1)
    weight = max(share, evidence.get("temporary_bytes", 0) / peak)
    is_small = flow.costs.whole and weight < _LEAST_SHARE
    finding = replace(
        finding,
        severity="note" if is_small else finding.severity,
        evidence=evidence | {"share": share},
    )
    if costs is None:  # the recorder's own cost blurs the figure too much to quote it
        return finding
    saving = "under 1%" if share < 0.01 else f"about {share:.0%}"
    return replace(finding, title=f"{finding.title}: {saving} of the time could be saved")

"""Findings about time and memory. The rules read counts, sizes and data flow, not the clock."""

from __future__ import annotations

from copy import copy

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.blas import products_without_blas
from nbdebug.analysis.speed.flow import Flow
from nbdebug.analysis.speed.growth import regrown_arrays
from nbdebug.analysis.speed.loops import loops_over_tiny_arrays
from nbdebug.analysis.speed.temporaries import huge_temporaries
from nbdebug.run.run import Run

_RULES = (huge_temporaries, regrown_arrays, products_without_blas, loops_over_tiny_arrays)


def speed_findings(run: Run, flow: Flow | None = None) -> list[Finding]:
    """Warnings, where the cost is material, then notes; the slowest first within each."""
    flow = copy(flow or Flow(run))
    # The rules know what NumPy's ops cost, and how to rewrite them.
    flow.ops = [node for node in flow.ops if not ops.framework_of(node)]
    if any(loop.tasks for loop in run.loops):  # too little of a task's record is kept to advise
        flow.ops = [node for node in flow.ops if (first := flow.first(node)) and not first.task]
    findings = [finding for rule in _RULES for finding in rule(flow)]
    return sorted(findings, key=lambda one: (one.severity != "warning", -one.evidence["nanos"]))

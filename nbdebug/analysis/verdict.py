"""The verdict on a Run: what went wrong, where it began and why."""

from __future__ import annotations

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.findings import SEVERITIES, Finding
from nbdebug.analysis.intended import marked
from nbdebug.analysis.speed import speed_findings
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run


def diagnose(run: Run) -> list[Finding]:
    """Everything that a Run shows to be wrong: faults, then warnings, then notes."""
    if not isinstance(run, Run):
        raise InputError(
            f"diagnose takes a Run, not a {type(run).__name__}. "
            "Record one with %%graphrun or nbdebug.record, then pass nbdebug.last_run()."
        )
    if run.findings is not None:
        return list(run.findings)
    return all_findings(run)


@collector_paused()
def all_findings(run: Run, in_values: list[Finding] | None = None) -> list[Finding]:
    """`in_values` are its `value_findings`, from a caller that has them already."""
    lineage = Lineage(run)
    in_values = value_findings(lineage) if in_values is None else in_values
    findings = [*in_values, *marked(run, speed_findings(run, lineage))]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))

"""The verdict on a Run: what went wrong, where it began and why."""

from __future__ import annotations

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed import speed_findings
from nbdebug.run.run import Run


def diagnose(run: Run) -> list[Finding]:
    """Everything that the Run shows to be wrong, worst first."""
    return [*_first_nan(run), *speed_findings(run)]


def coverage(run: Run) -> list[str]:
    """Sentences on what was checked and what could not be seen."""
    return [f"Checked {run.execution_count:,} operations for NaN."]


def _first_nan(run: Run) -> list[Finding]:
    for event in run.events:
        for tensor in event.execution.outputs:
            if tensor.health and tensor.health.nan:
                span = tensor.node.span
                finding = Finding(
                    severity="fault",
                    kind="nan",
                    title="First NaN",
                    message=f"`{tensor.node.expression or tensor.node.name}` gave NaN.",
                    tensor=f"{tensor.name}[{tensor.index}]",
                    file=span and span.file,
                    line=span and span.line,
                    span=span,
                    expression=tensor.node.expression,
                    loop=tensor.loop and tensor.loop.header,
                    step=tensor.step,
                    count=tensor.health.nan,
                    first_index=tensor.health.first_nan,
                )
                return [finding]
    return []

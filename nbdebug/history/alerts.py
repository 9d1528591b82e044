"""What a cell that was recorded unasked has to say: its new faults and warnings."""

from __future__ import annotations

from dataclasses import dataclass

from nbdebug.analysis.findings import Finding
from nbdebug.history.cells import Cell
from nbdebug.history.history import History


@dataclass(frozen=True)
class Alert:
    """It holds no Run, so that the history alone decides how long one lives."""

    history: History
    cell: Cell
    findings: list[Finding]

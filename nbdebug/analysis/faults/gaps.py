"""A gap in a table, judged by how it came about and never by how many there are."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nbdebug import ops
from nbdebug.analysis.faults import gap_words, words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.fates import End, Fate, Spread
from nbdebug.analysis.faults.lineage import finding_at
from nbdebug.analysis.faults.origins import Origin
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.tables import EXPECTED_CAUSES

SILENT = EXPECTED_CAUSES  # these are findings only if they spoil an array
_HARMS = {
    Fate.UNGROUPED: "{} leaves those rows out of every group.",
    Fate.SKIPPED: "{} skips them, so its result hides the loss.",
}


@dataclass(eq=False)
class Gap(Fact):
    origin: Origin
    spread: Spread

    @property
    def cause(self) -> dict[str, Any]:
        return self.origin.cause

    @property
    def why(self) -> str:
        return str(self.cause["why"])

    @property
    def is_slip(self) -> bool:
        """Whether a key failed only by its case, spacing, type or rounding."""
        return bool(self.cause.get("mismatch", {}).get("is_slip"))

    @property
    def share(self) -> float:
        """Of the rows or labels, those that failed."""
        failed, total = self.cause.get("failed", (0, 1))
        return 1.0 if self.why != "lookup" and self.cause.get("is_whole") else failed / total

    @cached_property
    def uses(self) -> list[End]:
        return [end for end in self.spread.ends if not end.is_glance]

    def is_mended(self) -> bool:
        return any(end.fate is Fate.HANDLED for end in self.uses)

    def is_ungrouped(self) -> bool:
        return bool(self.spread.having(Fate.UNGROUPED))

    def is_part_of_other(self) -> bool:
        """Whether the operand that lacks labels is a new column, or was cut from the other."""
        if not self.cause.get("is_subset") or self.share == 1:
            return False
        inputs = self.execution.inputs
        short, lineage = inputs[self.cause["lacking"]].node, self.lineage
        if not ops.is_a(self.node, "elementwise"):
            return True
        roots = {short, *lineage.upstream(short)}
        others = (tensor.node for tensor in inputs if tensor.node is not short)
        tables = (node for other in others for node in (other, *lineage.upstream(other)))
        return any(node in roots and lineage.gives_table(node) for node in tables)

    def explains(self, severity: Severity) -> Iterable[object]:
        return ()

    def finding(self, severity: Severity) -> Finding:
        origin = self.origin
        sentence, remedy = gap_words.reason(origin)
        return finding_at(
            origin.tensor,
            severity,
            "nan",
            words.sentences(sentence, self._harm()),
            title=gap_words.title(origin) + words.when(origin.execution),
            remedy=remedy,
            count=origin.count,
            first_index=origin.first,
            labels=origin.labels,
            evidence=origin.evidence,
        )

    def _harm(self) -> str:
        for fate, harm in _HARMS.items():
            for end in sorted(self.spread.having(fate), key=lambda end: end.is_glance)[:1]:
                node = end.execution.node
                return harm.format(f"{words.code(node)} on {self.lineage.line_of(node, self.node)}")
        return ""

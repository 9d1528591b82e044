"""A gap in a table, judged by how it came about and never by how many there are.

- Gaps that came with the data, or that `shift`, `where`, an outer join or the like leave by design,
  are silent.
- Arithmetic that makes a NaN or an inf is a fault, unless the program fills, drops or masks it.
- Labels that do not line up are a warning. They are a fault if a whole column is missing, and a
  note if one side is a part of the other.
- A failed look-up is a note, a warning if most fail, and a fault if all do.
- Text that could not be read is a note, and a warning if most fails.
- A statistic of too few values is a note, and a warning if nothing else is left.
- A gap from an op that is not known is a note.

The severity is lowered one step if the program later fills, drops or tests for the gaps, though not
if it only prints their count. It is at least a warning if a key failed by a *slip*: only its case,
spacing, accents, type or rounding differs from one on the other side. So is a number such as
"1,200" that could not be read, a value on the outer edge of the bins, and an unmatched row that a
`groupby` then leaves out. A gap of any origin is a fault if it spoils a NumPy result, or makes a
conversion or another library raise. One that NumPy only compares is a warning.
"""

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

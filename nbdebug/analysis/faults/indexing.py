"""Two ways in which indexing a JAX array differs from NumPy's, and raises nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import Lineage, finding_at
from nbdebug.analysis.findings import Finding, Severity


@dataclass(eq=False)
class OutOfBounds(Fact):
    details: dict[str, Any]

    def explains(self, severity: Severity) -> Iterable[object]:
        return ()

    def has_mode(self) -> bool:
        """Whether the call says what becomes of such indices."""
        with suppress(SyntaxError):
            call = ast.parse(f"({self.node.expression})", mode="eval").body
            given = (keyword.arg for keyword in getattr(call, "keywords", ()))
            return not {"mode", "fill_value"}.isdisjoint(given)
        return False

    def is_masked(self) -> bool:
        uses = self.lineage.uses(self.node)
        is_arm = bool(uses) and all(ops.operation(node) == "Select" for node in uses)
        return bool(self.node.attributes.get("is_masked", is_arm))  # a jaxpr's ops have no edges

    def finding(self, severity: Severity) -> Finding:
        details, node = self.details, self.node
        count, total, index = details["count"], details["total"], details["index"]
        which = f"{count:,} of {total:,} indices {'are' if count > 1 else 'is'}"
        which = which if total > 1 else f"The index {index} is"
        first = f" The first is {index}, at {details['first']}." if total > 1 else ""
        fate = "drops such an update" if ops.is_a(node, "scatters") else "takes the nearest element"
        fate = "gives a filler" if "take" in node.callee else fate
        fate = "" if self.has_mode() else f" JAX {fate}, where NumPy would raise an error."
        return finding_at(
            self.execution,
            severity,
            "out_of_bounds",
            f"{which} outside axis {details['axis']}, whose length is {details['length']:,}."
            f"{first}{fate}",
            title=f"Index out of bounds in {words.code(node)}" + words.when(self.execution),
            remedy="Correct the indices or the array's size. If they are meant to be out, say so "
            "with `.at[...]` and `mode=`.",
            count=count,
            first_index=tuple(details["first"]),
        )


def indexing_faults(lineage: Lineage) -> Iterator[Fact | Finding]:
    for event in lineage.events("out_of_bounds"):
        yield OutOfBounds(lineage, event.execution, event.details)
    for node in lineage.ops:
        statement = lineage.statement(node) if ops.is_a(node, "scatters") else None
        is_whole = statement and node.span and statement.call == node.span[3:]
        is_lost = statement and is_whole and statement.value == "dropped"
        if is_lost and (execution := lineage.first(node)):
            yield finding_at(
                execution,
                "fault",
                "lost_write",
                "A JAX array never changes. This gives a changed copy, and nothing keeps it.",
                title=f"The result of {words.code(node)} is thrown away",
                remedy="Assign it: `x = x.at[i].set(v)`.",
            )

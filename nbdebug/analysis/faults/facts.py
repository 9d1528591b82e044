"""What passes between the verdict's three steps: detect, excuse, word."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Execution, Node

Test: TypeAlias = Callable[[Any], object]  # of a fact


@dataclass(eq=False)
class Fact:
    """Something true of an execution's values, which is wrong unless an exemption holds."""

    worst: ClassVar[Severity] = "fault"

    lineage: Lineage
    execution: Execution

    @property
    def node(self) -> Node:
        return self.execution.node

    def subjects(self) -> set[object]:
        """What it is about. It is not told if an earlier fact of its kind explains any of them."""
        return {self.node}

    def explains(self, severity: Severity) -> Iterable[object]:
        return () if severity == "note" else self.lineage.downstream(self.node)

    def finding(self, severity: Severity) -> Finding:
        raise NotImplementedError


class Exemption(NamedTuple):
    name: str
    severity: Severity  # that it lowers a fact to
    holds: Test
    reason: str

"""The execution at which a rectifier's output turns to all zeros."""

from __future__ import annotations

from collections.abc import Iterator

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, Observation
from nbdebug.run.model import Node
from nbdebug.run.tables import LABELLED


class AllZero(Check):
    deaths_left = 3  # an activation may come back to life and die again

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        applies = ops.is_a(node, "rectifier") and node.attributes.get("value_type") not in LABELLED
        return screens.ALL_ZERO if applies and dtype.startswith("float") else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        if op.result is not None:
            self.deaths_left -= 1
            self.is_done = not self.deaths_left
            yield Observation("all_zero", {})

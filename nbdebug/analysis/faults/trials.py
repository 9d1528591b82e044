"""Sweeps, in which each trial starts afresh and the program sets aside those that diverge."""

from __future__ import annotations

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.run.model import Execution, Node


def is_test_of_trials(lineage: Lineage, test: Node) -> bool:
    """Whether it decides on independent trials, of which one ended well. Their order is no matter.

    A training loop that stops at its first NaN is no sweep: each of its passes feeds the next.
    """
    statement = lineage.statement(test) if ops.is_a(test, "finite_test") else None
    if not (statement and statement.branches) or lineage.run.failure:
        return False
    lasts = {each.step: each for each in lineage.kept(test) if each.step is not None}
    if len(lasts) < 2 or all(map(_reads_bad, lasts.values())):
        return False
    return is_trial(lineage, test, next(reversed(lasts)))


def is_trial(lineage: Lineage, node: Node, step: int | None) -> bool:
    """Whether an inner loop leads to the op, and takes over no state from the step before."""
    state = lineage.on_cycles([node, *lineage.upstream(node)])
    firsts = [next((e for e in lineage.kept(each) if e.step == step), None) for each in state]
    return bool(firsts) and all(
        first and all(t.step == step for t in first.inputs if t.node in state) for first in firsts
    )


def _reads_bad(execution: Execution) -> bool:
    return any(tensor.layout.is_bad for tensor in execution.inputs)

"""Sweeps, in which each trial starts afresh and the program sets aside those that diverge.

A training loop that stops at its first NaN is no sweep: each of its passes feeds the next.
"""

from __future__ import annotations

from bisect import bisect_left

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.run.model import Execution, Node

_MOST_TRIALS = 200


def trial_starts(lineage: Lineage, node: Node) -> list[int]:
    """The ids of the executions at which the loop that leads to an op takes over no state."""
    if node not in lineage.trial_starts:
        state = lineage.on_cycles([node, *lineage.upstream(node)]) & lineage.executions.keys()
        head = min(state, key=lambda each: lineage.executions[each][0].id, default=None)
        firsts = (each for each in lineage.kept(head) if _is_first_pass(each)) if head else ()
        ids = [each.id for each in firsts][-_MOST_TRIALS:]
        lineage.trial_starts[node] = [at for at in ids if _is_afresh(lineage, state, at)]
    return lineage.trial_starts[node]


def has_good_trial(lineage: Lineage, node: Node) -> bool:
    """Whether there are several, and one of them ended with no NaN or inf at this op."""
    starts, kept = trial_starts(lineage, node), lineage.executions.get(node, ())
    if len(starts) < 2:
        return False
    ends = {*(position_of(lineage, node, start) for start in starts[1:]), len(kept)} - {0}
    lasts = (kept[end - 1] for end in ends)
    return any(not any(t.layout.is_bad for t in (*e.inputs, *e.outputs)) for e in lasts)


def is_test_of_trials(lineage: Lineage, test: Node) -> bool:
    """Whether the program branches on it. The order of the trials is then no matter."""
    statement = lineage.statement(test) if ops.is_a(test, "finite_test") else None
    is_deciding = statement is not None and statement.branches and not lineage.run.failure
    return is_deciding and has_good_trial(lineage, test)


def position_of(lineage: Lineage, node: Node, execution_id: int) -> int:
    """Among an op's kept executions, that of the first one from then on."""
    return bisect_left(lineage.executions.get(node, ()), execution_id, key=lambda each: each.id)


def _is_first_pass(execution: Execution) -> bool:
    return bool(execution.passes) and execution.passes[-1].number == 0


def _is_afresh(lineage: Lineage, state: set[Node], start: int) -> bool:
    for node in state:
        at = position_of(lineage, node, start)
        for execution in lineage.executions[node][at : at + 1]:
            if any(t.node in state and t.execution_id < start for t in execution.inputs):
                return False
    return True

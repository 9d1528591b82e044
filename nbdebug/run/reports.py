"""What a worker sends home: totals for all its tasks, and a Run of the few that matter."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from nbdebug.run.model import Event, Execution, Health, Layout, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.workers import Task

SLOWEST = 5
_MOST_RESULTS = 500
_MOST_KEYS = 2_000  # of one node's bad tasks. Past this, a retry may be counted twice
_MOST_SIGNATURES = 16
_MOST_EXECUTIONS = 5_000
# What tells one bad value from another, so that it is known again in another process.
Likeness = tuple[Any, ...]


class Outcome(NamedTuple):
    """Of one attempt at a task."""

    task: Task
    has_failed: bool
    bad_nodes: tuple[str, ...]
    bad_results: tuple[tuple[Likeness, str], ...]  # with the node that gave each


@dataclass
class Tally:
    tasks: int = 0
    failed: int = 0
    nanos: int = 0
    slowest: list[tuple[int, Task]] = field(default_factory=list)  # a heap
    bad_keys: dict[str, dict[str, None]] = field(default_factory=dict)  # by node
    more_bad: dict[str, int] = field(default_factory=dict)
    results: dict[Likeness, str] = field(default_factory=dict)
    failures: set[Task] = field(default_factory=set)

    def add(self, outcome: Outcome) -> None:
        task = outcome.task
        self.nanos += task.nanos
        push = heapq.heappush if len(self.slowest) < SLOWEST else heapq.heappushpop
        push(self.slowest, (task.nanos, task))
        if outcome.has_failed:
            self.failed += 1
            self.failures.update([task][: _MOST_KEYS - len(self.failures)])
            return
        self.tasks += 1
        for name in outcome.bad_nodes:
            if len(keys := self.bad_keys.setdefault(name, {})) < _MOST_KEYS:
                keys[task.key] = None
            else:
                self.more_bad[name] = self.more_bad.get(name, 0) + 1
        self.results.update(outcome.bad_results[: _MOST_RESULTS - len(self.results)])


@dataclass
class Report:
    name: str  # the worker's
    tally: Tally
    run: Run
    # A key for each kind of event that it has, whether or not the Run was sent with them.
    topics: frozenset[Any] = frozenset()
    counted: int = 0  # the tasks that the Run's totals include
    began: int = 0  # its recording, in nanoseconds since the epoch


def likeness(layout: Layout, health: Health, norm: float | None) -> Likeness:
    # The last digits of a norm depend on the memory order.
    return layout.shape, health, float(f"{max(norm or 0, 0):.4g}")


def identity_of(node: Node) -> tuple[Any, ...]:
    """The same for one expression and call path in any worker, whatever it was named there."""
    return (
        node.kind,
        node.op_type,
        node.callee,
        node.span,
        node.stack,
        node.attributes.get("lazy"),
    )


def topics_of(run: Run) -> frozenset[Any]:
    return frozenset(
        (identity_of(event.execution.node), event.kind, *event.details.get("made", ()))
        for event in run.events
    )


def totals_of(run: Run) -> Run:
    """With no execution, and so a few kilobytes."""
    nodes = {name: _abridged(node) for name, node in run.nodes.items()}
    return Run(
        nodes,
        aliases=run.aliases,
        unseen=run.unseen,
        unchecked=run.unchecked,
        peak=replace(run.peak, execution_id=None, tensors=[]),
    )


def evidence_of(run: Run, allowance: int) -> Run:
    """The executions behind its events, each node's first, and any that were watched.

    Only those of events and watches keep their values, nearest first, within `allowance` bytes.
    It takes the Run's own objects.
    """
    wanted = dict.fromkeys(_behind_events(run))
    if run.selective:
        wanted |= dict.fromkeys(e for e in run.executions if any(t.debug_ops for t in e.outputs))
    valued = list(dict.fromkeys(t for execution in wanted for t in _tensors_of(execution)))
    wanted |= dict.fromkeys(e for node in run.nodes.values() for e in run.executions_of(node)[:1])
    executions = sorted(wanted, key=lambda execution: execution.id)
    tensors = {tensor for execution in executions for tensor in _tensors_of(execution)}
    for event in run.events:
        sizes = sum(array.nbytes for array in event.operands if array is not None)
        event.operands = event.operands if sizes <= allowance else (None,) * len(event.operands)
        allowance -= sizes if sizes <= allowance else 0
    kept = set()
    for tensor in valued:
        if (tensor.value is not None or tensor.table) and tensor.layout.nbytes <= allowance:
            allowance -= tensor.layout.nbytes
            kept.add(tensor)
    for tensor in tensors - kept:
        if tensor.value is not None or tensor.table or tensor.missing == "thinned":
            tensor.value, tensor.table, tensor.missing = None, None, "worker"
    for node in run.nodes.values():
        node.signatures, node.trend = list(node.signatures)[:_MOST_SIGNATURES], list(node.trend)
    return replace(
        totals_of(run),
        nodes=run.nodes,
        executions=executions,
        all_tensors=sorted(tensors, key=lambda tensor: (tensor.execution_id, tensor.slot)),
        loops=run.loops,
        sources=run.sources,
        events=run.events,
    )


def _abridged(node: Node) -> Node:
    node = node.copy()
    node.signatures, node.trend = list(node.signatures)[:_MOST_SIGNATURES], []
    return node


def _tensors_of(execution: Execution) -> Iterable[Tensor]:
    return (*execution.outputs, *execution.inputs, *execution.writes_read)


def _behind_events(run: Run) -> Iterator[Execution]:
    waiting, seen = [event.execution for event in run.events], set[Execution]()
    for execution in waiting:
        if execution not in seen:
            seen.add(execution)
            yield execution
            if len(seen) < _MOST_EXECUTIONS:
                sources = (*execution.inputs, *execution.writes_read)
                waiting += filter(None, (run.execution(each.execution_id) for each in sources))


def is_arrival(event: Event) -> bool:
    """Whether its NaN or inf came from somewhere that the recording did not see."""
    execution, made = event.execution, event.details.get("made", {})
    is_given = any(each.get("from_python") for each in made.values())
    is_lazy = all(tensor.missing == "lazy" for tensor in execution.inputs)  # or it has none
    return bool(made) and (is_given or is_lazy)

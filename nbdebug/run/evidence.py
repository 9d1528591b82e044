"""All the evidence from one recording, as data. `Run` adds the look-ups by name."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from nbdebug.run.columns import Columns, columns_of
from nbdebug.run.lines import LineCosts
from nbdebug.run.model import (
    Checkpoint,
    Event,
    Execution,
    Failure,
    Loop,
    Node,
    Peak,
    Placement,
    SessionCall,
    Stop,
    Tensor,
    Unchecked,
    Unseen,
)
from nbdebug.run.source import Source
from nbdebug.run.workers import Worker

# An "urgent" note is shown even under `-q`, as the results would mislead without it. An
# "unmatched" one says that a watch or a filter found nothing among this process's ops.
NoteKind = Literal["plain", "urgent", "unmatched"]


class Index(Protocol):
    """Answers the look-ups of the same names, making no object but those that are asked for."""

    def execution(self, execution_id: int) -> Execution | None: ...
    def executions_of(self, node: Node) -> Sequence[Execution]: ...
    def tensors_by_node(self) -> Mapping[str, Sequence[Tensor]]: ...
    def columns(self, loops: list[Loop]) -> Columns: ...


@dataclass(eq=False, repr=False)
class Evidence:
    """A recorded Run makes an execution or a tensor when it is first looked at. There may be
    100,000, so code that runs for every cell uses the methods, and does not walk them all.
    """

    # In order of first execution; then a graph's other nodes, whose totals.count is 0.
    nodes: dict[str, Node] = field(default_factory=dict)
    executions: Sequence[Execution] = field(default_factory=list)  # those kept, by id
    # Every tensor that the Run mentions, watched or not, by execution id and slot.
    all_tensors: Sequence[Tensor] = field(default_factory=list)
    # Other names for outputs: `p = softmax(z)` makes "p" stand for ("softmax/RealDiv", 0).
    aliases: dict[str, tuple[str, int]] = field(default_factory=dict)
    # Arrays that the top-level variables held at the end, by variable name.
    variables: dict[str, Tensor] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)  # by Span.file and Frame.file
    events: list[Event] = field(default_factory=list)
    unseen: list[Unseen] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the user: "the filter matched nothing"
    stop: Stop | None = None
    failure: Failure | None = None
    session_call: SessionCall | None = None
    # Live objects, by step, from which the stepper makes Session.run calls again. Never saved.
    call_starts: dict[int, Any] = field(default_factory=dict, compare=False)
    peak: Peak = field(default_factory=Peak)
    # Of feeds and views that no op made.
    placements: Sequence[Placement] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    mode: Literal["debug", "profile", "off"] = "debug"  # bare, `-p`, `-n`
    selective: bool = False  # watches or regex flags chose the tensors
    wall_nanos: int = 0  # the recorder's own time included
    outside_nanos: int = 0  # thread 0's time outside array ops and the recorder
    kept_bytes: int = 0
    budget_bytes: int = 0
    # From a dump directory: each file's time and size, by execution id, slot and debug op.
    dump_files: dict[tuple[int, int, str], tuple[int, int]] = field(default_factory=dict)
    workers: list[Worker] = field(default_factory=list)  # other processes that ran its tasks
    line_costs: LineCosts | None = None  # under `-p`

    def __post_init__(self) -> None:
        self.index: Index | None = None
        self.findings: list[Any] | None = None  # if they rest on more than it holds. Never saved
        self.note_kinds: dict[str, NoteKind] = {}  # by note. Never saved

    def notes_of(self, kind: NoteKind) -> list[str]:
        return [note for note in self.notes if self.note_kinds.get(note) == kind]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"index": None}

    def reindex(self, index: Index | None) -> None:
        """For when records have been added."""
        self.index = index
        for cached in ("columns", "tensors_by_node", "_by_node"):
            vars(self).pop(cached, None)

    def execution(self, execution_id: int) -> Execution | None:
        if self.index:
            return self.index.execution(execution_id)
        at = bisect_left(self.executions, execution_id, key=lambda execution: execution.id)
        found = self.executions[at : at + 1]
        return found[0] if found and found[0].id == execution_id else None

    def executions_of(self, node: Node) -> Sequence[Execution]:
        """Those that were kept, in order."""
        return self.index.executions_of(node) if self.index else self._by_node.get(node, ())

    def tensors_in_step(self, loop: Loop, number: int) -> list[Tensor]:
        columns = self.columns
        is_inside = (columns.loop_ids == self.loops.index(loop)) & (columns.steps == number)
        return [self.all_tensors[at] for at in np.flatnonzero(is_inside).tolist()]

    @cached_property
    def columns(self) -> Columns:
        return (
            self.index.columns(self.loops)
            if self.index
            else columns_of(self.all_tensors, self.loops)
        )

    @property
    def main_loop(self) -> Loop | None:
        """The loop that a bare step number counts: the one with the most executions."""
        busiest = max(self.loops, key=lambda loop: loop.executions, default=None)
        return busiest if busiest and busiest.executions else None

    @property
    def execution_count(self) -> int:
        return sum(node.totals.count for node in self.nodes.values())

    @cached_property
    def tensors_by_node(self) -> Mapping[str, Sequence[Tensor]]:
        if self.index:
            return self.index.tensors_by_node()
        grouped: dict[str, list[Tensor]] = {}
        for tensor in self.all_tensors:
            grouped.setdefault(tensor.node.name, []).append(tensor)
        return grouped

    @cached_property
    def _by_node(self) -> dict[Node, list[Execution]]:
        grouped: dict[Node, list[Execution]] = {}
        for execution in self.executions:
            grouped.setdefault(execution.node, []).append(execution)
        return grouped

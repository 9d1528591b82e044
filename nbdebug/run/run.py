"""The Run: all the evidence from one recording."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from nbdebug.run import equality, listing, lookup
from nbdebug.run.errors import InputError
from nbdebug.run.model import (
    Array,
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


@dataclass(eq=False, repr=False)
class Run:
    """What a recording saw. `run["h:0[3]"]` is a value, and `run.tensors()` lists them."""

    # In order of first execution; then a graph's other nodes, whose totals.count is 0.
    nodes: dict[str, Node] = field(default_factory=dict)
    executions: list[Execution] = field(default_factory=list)  # those kept, by id
    # Every tensor that the Run mentions, watched or not, by execution id and slot.
    all_tensors: list[Tensor] = field(default_factory=list)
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
    placements: list[Placement] = field(default_factory=list)  # of feeds and views that no op made
    checkpoint: Checkpoint | None = None
    mode: Literal["debug", "profile", "off"] = "debug"  # bare, `-p`, `-n`
    selective: bool = False  # watches or regex flags chose the tensors
    wall_nanos: int = 0  # the recorder's own time included
    outside_nanos: int = 0  # thread 0's time outside array ops and the recorder
    kept_bytes: int = 0
    budget_bytes: int = 0
    # From a dump directory: each file's time and size, by execution id, slot and debug op.
    dump_files: dict[tuple[int, int, str], tuple[int, int]] = field(default_factory=dict)

    __hash__ = object.__hash__  # views are cached by the Run itself, not by its content

    def __eq__(self, other: object) -> bool:
        """Whether two Runs hold the same evidence, as a Run and its saved copy do."""
        if not isinstance(other, Run):
            return NotImplemented
        return equality.same(self, other)

    def __contains__(self, name: str) -> bool:
        """Whether `run[name]` has a value to give."""
        try:
            lookup.value_of(self, name)
        except InputError:
            return False
        return True

    def __getitem__(self, name: str) -> Array:
        return lookup.value_of(self, name)

    def tensor(self, name: str) -> Tensor:
        """The record behind a debug tensor name, whether or not its value was kept."""
        return lookup.find_tensor(self, name)

    def tensors(
        self,
        *,
        tensor_filter: str | None = None,
        filter_exclude_node_names: str | None = None,
        node_name_filter: str | None = None,
        op_type_filter: str | None = None,
        tensor_dtype_filter: str | None = None,
        step: int | Literal["all"] | None = None,
        loop: int | None = None,
        sort_by: str = "timestamp",
        reverse: bool = False,
    ) -> listing.TensorList:
        """The watched tensors; after a stop, those of the stopping step unless `step` is given.

        `loop` is the line of the loop that `step` counts, if it is not the busiest one.
        """
        rows = listing.in_step(self, step, loop)
        rows = listing.matching(self, rows, node_name_filter, op_type_filter, tensor_dtype_filter)
        rows = listing.passing(self, rows, tensor_filter, filter_exclude_node_names)
        return listing.ordered(self, rows, sort_by, reverse)

    def execution(self, execution_id: int) -> Execution | None:
        at = bisect_left(self.executions, execution_id, key=lambda execution: execution.id)
        found = self.executions[at : at + 1]
        return found[0] if found and found[0].id == execution_id else None

    @property
    def main_loop(self) -> Loop | None:
        """The loop that a bare step number counts: the one with the most executions."""
        busiest = max(self.loops, key=lambda loop: loop.executions, default=None)
        return busiest if busiest and busiest.executions else None

    @property
    def execution_count(self) -> int:
        return sum(node.totals.count for node in self.nodes.values())

    @cached_property
    def tensors_by_node(self) -> dict[str, list[Tensor]]:
        grouped: dict[str, list[Tensor]] = {}
        for tensor in self.all_tensors:
            grouped.setdefault(tensor.node.name, []).append(tensor)
        return grouped

    def __repr__(self) -> str:
        ran = sum(node.totals.count > 0 for node in self.nodes.values())
        return f"<Run: {ran:,} nodes, {self.execution_count:,} executions>"

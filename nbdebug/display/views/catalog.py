"""A Run's listed tensors as columns, so that views can choose among 100,000 of them at once."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import count
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.networks import PHASES, phase_of
from nbdebug.analysis.variables import Output, assignments, variable_name
from nbdebug.display.views.earlier import is_earlier, with_value
from nbdebug.display.views.glance import glance_at
from nbdebug.display.views.tables.blame import Blame
from nbdebug.run.columns import OUTSIDE as OUTSIDE
from nbdebug.run.columns import Kind
from nbdebug.run.lazy import LazyList
from nbdebug.run.merging import full_name as full_name
from nbdebug.run.model import Layout, Loop, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.summary import Summary
from nbdebug.run.workers import Task

Positions: TypeAlias = NDArray[np.intp]  # into Catalog.tensors
TONES = ("", "inf", "nan")  # from healthy to worst


def scope_of(run: Run, node: Node) -> str:
    """The function or name scope of a node. `softmax/e/Sub` is part of `e`, in `softmax`."""
    scope = node.name.rpartition("/")[0]
    # NumPy code has a scope for each call. The ops of Dask itself share one.
    if ops.is_captured(node) and node.stack and "lazy" not in node.attributes:
        scope = "/".join(scope.split("/")[: len(node.stack) - (not is_earlier(node))])
    while scope in run.nodes or scope in run.aliases:
        scope = scope.rpartition("/")[0]
    return scope


def is_unnamed(node: Node) -> bool:
    """Whether the name is only the op type, as in `softmax/e/Sub_1`."""
    return node.name.rpartition("/")[2].rstrip("0123456789_") == node.op_type.rstrip("0123456789_")


def variable_names(run: Run) -> dict[str, str]:
    """What a caller named each returned expression: `p = softmax(z)` names `softmax/RealDiv:0`."""
    return {
        f"{name}:{slot}": alias.rpartition("/")[2]
        for alias, (name, slot) in reversed(run.aliases.items())
        if (node := run.nodes.get(name)) and ops.is_captured(node) and is_unnamed(node)
    }


def is_bad(tensor: Tensor) -> bool:
    return tensor.health is not None and tensor.health.bad > 0


def likeness(tensor: Tensor, other: Tensor) -> tuple[bool, bool, bool]:
    """How well another execution of its node stands for a tensor: `params[k]` is many arrays."""
    return other.shape == tensor.shape, is_bad(other), other.passes[1:] == tensor.passes[1:]


def _distinct(numbers: Positions) -> Positions:
    """`np.unique` imports `numpy.ma` on first use, which takes longer than drawing the verdict."""
    ordered = np.sort(numbers)
    return np.compress(np.diff(ordered, prepend=-1) != 0, ordered)


class Catalog:
    """The watched tensors in execution order. Each column is made when it is first used."""

    def __init__(self, run: Run, findings: Callable[[], Sequence[Finding]] = list) -> None:
        self.run, self.blame = run, Blame(run, findings)
        self._columns = columns = run.columns
        is_listed = np.array([kind.is_listed for kind in columns.kinds], bool)[columns.kind_ids]
        self._listed = np.flatnonzero(is_listed)
        self._kind_ids = columns.kind_ids[self._listed]
        self.tensors = LazyList(run.all_tensors.__getitem__, self._listed.tolist)
        self.loop_ids, self.steps = columns.loop_ids[self._listed], columns.steps[self._listed]
        # By name: the figures, and which of them are known so far. See views.statistics.
        self.statistics: dict[str, tuple[NDArray[np.float64], NDArray[np.bool_]]] = {}
        self.glance: Callable[[Tensor], Summary | None] = cache(glance_at)
        self._named: dict[str, Tensor] = {}

    @cached_property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys([kind.node for kind in self._columns.kinds if kind.is_listed]))

    @cached_property
    def phases(self) -> list[str]:
        found = set(map(phase_of, self.nodes))
        return [phase for phase in PHASES if phase in found]

    @cached_property
    def variables(self) -> dict[str, str]:
        return variable_names(self.run)

    @cached_property
    def assignments(self) -> dict[str, list[Output]]:
        return assignments(self.run)

    @cached_property
    def node_ids(self) -> Positions:
        ids = {node: at for at, node in enumerate(self.nodes)}
        return self._by_kind(lambda kind: ids.get(kind.node, 0))

    @cached_property
    def layouts(self) -> tuple[list[Layout], Positions]:
        """The distinct layouts, and which of them each tensor has."""
        ids: dict[Layout, int] = defaultdict(count().__next__)
        layout_ids = self._by_kind(lambda kind: ids[kind.layout] if kind.is_listed else 0)
        return list(ids), layout_ids

    def _by_kind(self, function: Callable[[Kind], int]) -> Positions:
        return np.array(list(map(function, self._columns.kinds)), np.intp)[self._kind_ids]

    def by_layout(self, function: Callable[[Layout], Any]) -> NDArray[Any]:
        """A column of something that depends on the layout alone."""
        layouts, layout_ids = self.layouts
        return np.array([function(layout) for layout in layouts])[layout_ids]

    @cached_property
    def badness(self) -> NDArray[np.uint8]:
        """Each tensor's place in TONES. A table's missing data does not count."""

        def level(kind: Kind) -> int:
            layout = kind.layout
            is_faulty = layout.has_nan and (not layout.is_labelled or self.blame.reaches(kind.node))
            return 2 if is_faulty else layout.has_inf

        return self._by_kind(level).astype(np.uint8)

    @cached_property
    def bad(self) -> NDArray[np.bool_]:
        return self._by_kind(lambda kind: kind.layout.is_bad) > 0

    @cached_property
    def recorded_steps(self) -> dict[int, Positions]:
        """The steps with a listed tensor, for each loop that has any, by its place in run.loops."""
        loops, steps = self.loop_ids, self.steps
        return {at: _distinct(steps[loops == at]) for at in _distinct(loops[loops >= 0]).tolist()}

    def of_tasks(self, test: Callable[[Task], bool]) -> NDArray[np.bool_]:
        """A column: whether each tensor was made in a task that passes the test."""
        mask = np.zeros(len(self.steps), np.bool_)
        for at, loop in enumerate(self.run.loops):
            if numbers := [number for number, task in loop.tasks.items() if test(task)]:
                mask |= (self.loop_ids == at) & np.isin(self.steps, numbers)
        return mask

    def loop_id(self, loop: Loop | None) -> int:
        return self.run.loops.index(loop) if loop in self.run.loops else OUTSIDE

    def main_loop_id(self) -> int:
        loops = self.run.loops
        return max(self.recorded_steps, key=lambda at: loops[at].executions, default=OUTSIDE)

    def nearest_step(self, loop_id: int, step: int) -> int:
        steps = self.recorded_steps.get(loop_id)
        if steps is None:
            return step
        return int(steps[np.abs(steps - min(max(step, 0), int(steps[-1]))).argmin()])

    def last_step(self, loop_id: int) -> int:
        """The latest step whose values were all kept; for a run cut short, the one it ended in."""
        if self.run.loops[loop_id].tasks:  # which have no order, so the one with most to show
            steps, counts = np.unique(self.steps[self.loop_ids == loop_id], return_counts=True)
            return int(steps[counts.argmax()])
        kept = [] if self.run.failure else self.run.loops[loop_id].kept_steps
        return self.nearest_step(loop_id, max(kept or self.recorded_steps[loop_id][-1:].tolist()))

    def around_step(self, loop_id: int, step: int | None) -> Positions:
        """One step of this loop, the last of each other one, and all that ran outside loops."""
        if step is None:
            return np.arange(len(self.tensors))
        wanted = np.full(len(self.run.loops) + 1, OUTSIDE)  # the last entry is for OUTSIDE
        for at in self.recorded_steps:
            wanted[at] = step if at == loop_id else self.last_step(at)
        return np.flatnonzero(self.steps == wanted[self.loop_ids])

    def name_of(self, tensor: Tensor) -> str:
        """The full name, which `find` then knows without a search."""
        name = full_name(tensor)
        if not is_earlier(tensor.node):  # whose value may be borrowed
            self._named[name] = tensor
        return name

    def find(self, name: str) -> Tensor:
        """The tensor for a debug tensor name. A full one needs no search through the nodes."""
        if name in self._named:
            return self._named[name]
        output, _, index = name.removesuffix("]").rpartition("[")
        for tensor in self.run.tensors_by_node.get(output.rpartition(":")[0], ()):
            if str(tensor.index) == index and tensor.name == output:
                return with_value(tensor)
        return self.run.tensor(name)

    def meant_by(self, name: str, loop_id: int, step: int | None) -> Tensor:
        """The tensor that a name means at a step, even if its first execution was dropped.

        A variable means what the loop last assigns to it, and otherwise its latest value.
        """
        name = variable_name(name.strip())
        if name.endswith("]"):
            return self.find(name)
        found = [
            tensor for output in self._outputs_of(name) if (tensor := self.in_step(*output, step))
        ]
        if not found:
            tensor = self.find(name)
            return self.in_step(tensor.node, tensor.slot, step) or tensor
        return max(
            found,
            key=lambda t: (
                t.loop is not None and self.loop_id(t.loop) == loop_id,
                t.step == step,
                t.execution_id,
            ),
        )

    def _outputs_of(self, name: str) -> list[Output]:
        """All that a variable was given. Of several functions' variables, that of the loop."""

        def repeats(outputs: list[Output]) -> bool:
            return any(node.totals.count > 1 for node, _ in outputs)

        known = self.assignments
        if name not in known:
            ends = [key for key in known if key.endswith(f"/{name.removeprefix('self.')}")]
            ends = [key for key in ends if repeats(known[key])] or ends
            if len(ends) != 1:
                node = self.run.nodes.get(name.removesuffix(":0"))
                return [(node, 0)] if node else []
            name = ends[0]
        if repeats(known[name]):
            return known[name]
        # A loop that only writes to parts of an array, as in `u[1:-1] = ...`.
        parts = [node for node in self.nodes if node.name.rpartition("/")[0] == name]
        stores = [(node, 0) for node in parts if ops.is_store(node) or ops.is_update(node)]
        return stores if repeats(stores) else known[name]

    def position(self, tensor: Tensor | None) -> int | None:
        if tensor is None or not tensor.debug_ops:
            return None
        first = bisect_left(self.tensors, tensor.execution_id, key=attrgetter("execution_id"))
        return self.tensors.index(tensor, first)

    def of_node(self, node: Node, slot: int) -> list[Tensor]:
        """Every recorded execution of one output, watched or not."""
        return [t for t in self.run.tensors_by_node.get(node.name, ()) if t.slot == slot]

    def counterpart(self, tensor: Tensor, step: int | None) -> Tensor | None:
        """What a tensor was in another step of its loop, if that step has a record of it."""
        others = self.of_node(tensor.node, tensor.slot)
        there = [other for other in others if other.step == step and other.loop is tensor.loop]
        return max(there, key=lambda other: likeness(tensor, other), default=None)

    def in_step(self, node: Node, slot: int, step: int | None) -> Tensor | None:
        """The execution that stands for an output in a step: a bad one, else the nearest."""
        tensors = self.of_node(node, slot)
        same = [tensor for tensor in tensors if step is None or tensor.step in (step, None)]
        if same:
            return next(filter(is_bad, same), same[0])
        return min(tensors, key=lambda t: abs((t.step or 0) - (step or 0)), default=None)

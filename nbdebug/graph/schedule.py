"""Which nodes a run needs, and in what order, with each loop's nodes gathered into a frame."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Operation, Tensor

ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
MERGES = frozenset({"Merge", "RefMerge"})
SWITCHES = frozenset({"Switch", "RefSwitch"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})
_CYCLE_SHOWN = 8


@dataclass(eq=False)
class Frame:
    """The nodes of one loop, or of the top level. An inner loop is a single unit."""

    name: str = ""
    parent: Frame | None = None
    index: int = 0  # of its last Enter, which places it among its parent's units
    units: list[Unit] = field(default_factory=list)
    enters: list[Operation] = field(default_factory=list)  # they run in the parent


Unit: TypeAlias = Operation | Frame
Sorted = TypeVar("Sorted", bound=Unit)


def is_supplied(op: Operation, supplied: Collection[Tensor]) -> bool:
    return bool(op.outputs) and all(tensor in supplied for tensor in op.outputs)


def _producers(op: Operation, supplied: Collection[Tensor]) -> Iterator[Operation]:
    for tensor in op.inputs:
        if tensor not in supplied:
            yield tensor.op
    for control in op.control_inputs:
        if not is_supplied(control, supplied):
            yield control


def _forward_producers(op: Operation, supplied: Collection[Tensor]) -> list[Operation]:
    """Without the edge that closes a loop."""
    if op.type in MERGES:
        return [one for one in _producers(op, supplied) if one.type not in NEXT_ITERATIONS]
    return list(_producers(op, supplied))


def needed_operations(
    targets: Iterable[Tensor | Operation], supplied: Collection[Tensor] = frozenset()
) -> list[Operation]:
    """The nodes that the targets need, inputs first and otherwise in creation order.

    A value already supplied is not computed.
    """
    pending = [
        target.op if isinstance(target, Tensor) else target
        for target in targets
        if not (target in supplied if isinstance(target, Tensor) else is_supplied(target, supplied))
    ]
    needs: dict[Operation, list[Operation]] = {}
    while pending:
        op = pending.pop()
        if op not in needs:
            needs[op] = _forward_producers(op, supplied)
            pending.extend(_producers(op, supplied) if op.type in MERGES else needs[op])
    return _in_order(needs)


def _in_order(needs: Mapping[Sorted, list[Sorted]]) -> list[Sorted]:
    waiting = {unit: len(earlier) for unit, earlier in needs.items()}
    users: dict[Sorted, list[Sorted]] = {unit: [] for unit in needs}
    for unit, earlier in needs.items():
        for one in earlier:
            users[one].append(unit)
    ready = [(unit.index, id(unit), unit) for unit, count in waiting.items() if not count]
    heapq.heapify(ready)
    order = []
    while ready:
        unit = heapq.heappop(ready)[2]
        order.append(unit)
        for user in users[unit]:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, (user.index, id(user), user))
    if len(order) < len(needs):
        raise _cycle_error(needs, waiting)
    return order


def _cycle_error(needs: Mapping[Sorted, list[Sorted]], waiting: Mapping[Sorted, int]) -> GraphError:
    path: dict[Sorted, int] = {}
    unit = next(one for one, count in waiting.items() if count)
    while unit not in path:
        path[unit] = len(path)
        unit = next(one for one in needs[unit] if waiting[one])
    names = [one.name for one in reversed(list(path)[path[unit] :])]
    shown = [*names[:_CYCLE_SHOWN], "..." if len(names) > _CYCLE_SHOWN else names[0]]
    return GraphError(
        f"The graph has a cycle: {' -> '.join(shown)}. "
        "Only an edge from NextIteration to Merge may close a loop."
    )


def schedule(
    order: list[Operation], supplied: Collection[Tensor], targets: Iterable[Tensor | Operation]
) -> Frame:
    """Gather ordered nodes into the top frame and the loops inside it."""
    top = Frame()
    if not any(op.type in ENTERS or op.type in EXITS or op.type in NEXT_ITERATIONS for op in order):
        top.units = list(order)
        return top
    runs_in: dict[Operation, Frame] = {}
    outputs_in: dict[Operation, Frame] = {}
    loops: dict[tuple[Frame, str], Frame] = {}
    for op in order:
        frame = runs_in[op] = outputs_in[op] = _frame_of(op, supplied, outputs_in, top)
        frame.units.append(op)
        if op.type in ENTERS:
            outputs_in[op] = _enter(op, frame, loops)
        elif frame.parent is None and (op.type in EXITS or op.type in NEXT_ITERATIONS):
            raise GraphError(f"{op.name} ({op.type}) is not inside a loop.")
        elif frame.parent is not None and op.type in EXITS:
            outputs_in[op] = frame.parent
    for target in targets:
        loop = outputs_in.get(target.op if isinstance(target, Tensor) else target, top)
        if loop is not top:
            raise GraphError(
                f"{target.name} is inside the loop {loop.name!r}, so it has no single value. "
                "Fetch the loop's result, and record the run to see each pass."
            )
    for frame in (top, *loops.values()):
        frame.units = _in_order({unit: _needs(unit, supplied, runs_in) for unit in frame.units})
    return top


def _frame_of(
    op: Operation, supplied: Collection[Tensor], outputs_in: Mapping[Operation, Frame], top: Frame
) -> Frame:
    frames = {outputs_in[producer] for producer in _forward_producers(op, supplied)}
    if any(tensor in supplied for tensor in op.inputs):
        frames.add(top)
    if len(frames) > 1:
        names = " and ".join(sorted(repr(frame.name or "the top level") for frame in frames))
        raise GraphError(
            f"{op.name} has inputs from different loops: {names}. "
            "A tensor inside a loop cannot be fed, or used outside it."
        )
    return frames.pop() if frames else top


def _enter(op: Operation, parent: Frame, loops: dict[tuple[Frame, str], Frame]) -> Frame:
    key = (parent, op.attrs["frame_name"])
    if key not in loops:
        loops[key] = Frame(key[1], parent)
        parent.units.append(loops[key])
    loops[key].enters.append(op)
    loops[key].index = op.index
    return loops[key]


def _needs(
    unit: Unit, supplied: Collection[Tensor], runs_in: Mapping[Operation, Frame]
) -> list[Unit]:
    if isinstance(unit, Frame):
        return list(unit.enters)
    return [
        runs_in[producer] if producer.type in EXITS else producer
        for producer in _forward_producers(unit, supplied)
        if producer.type not in ENTERS
    ]

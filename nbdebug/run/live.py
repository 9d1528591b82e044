"""The recorder's working objects: cheap to make, and turned into the model only if kept.

None of them refers to one of the program's arrays, and an Output does not refer to its inputs,
so a long loop leaves no chain behind.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, fields
from math import inf, sqrt
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nbdebug.run.debug_ops import DebugOp
from nbdebug.run.health import check, vdot
from nbdebug.run.model import Array, Health, Layout, Loop, Node, Opaque, Signature
from nbdebug.run.summary import Summary

TREND_POINTS = 256  # a node's trend has between this many points and twice as many
_parts_of_node = attrgetter(*(part.name for part in fields(Node)))
_PLAIN_GROUPS: dict[int, tuple[Any, ...]] = {}


class Uninitialized(NamedTuple):
    """Stands for the value of a variable that has none yet."""

    shape: tuple[int, ...]
    dtype: Any


class Facts(NamedTuple):
    """What is known of an output beyond its layout. Steady executions share one."""

    health: Health | None = None
    debug_ops: tuple[str, ...] = ()
    missing: str = ""
    debug_values: dict[str, Array] | None = None
    summary: Summary | None = None


@dataclass(slots=True, eq=False, init=False)
class Output:
    """Made empty and then filled in, which is much quicker than a call of `__init__`."""

    id: int  # the execution's
    log: NodeLog
    index: int
    slot: int
    where: Pass
    ended: int
    layout: Layout
    facts: Facts
    known_norm: float | None
    key: int  # id() of the array, to find it while it lives
    # An array or a scalar; or a tiny array's bytes, whose norm is left until it is asked for.
    copy: Any
    is_numpy = True

    def place(
        self, number: int, log: NodeLog, index: int, slot: int, where: Pass, ended: int
    ) -> None:
        self.id, self.log, self.index = number, log, index
        self.slot, self.where, self.ended = slot, where, ended

    @property
    def value(self) -> Array | None:
        if self.copy is not None and type(self.copy) is not np.ndarray:
            self._unpack()
        value: Array | None = self.copy
        return value

    @value.setter
    def value(self, value: Array | None) -> None:
        self.known_norm, self.copy = self.norm, value

    @property
    def norm(self) -> float | None:
        if type(self.copy) is bytes:
            self._unpack()
        return self.known_norm

    def _unpack(self) -> None:
        copy = self.copy
        if type(copy) is bytes:
            copy = np.ndarray(self.layout.shape, self.layout.dtype, copy)
            squares = vdot(copy, copy)
            self.known_norm = sqrt(squares) if squares < inf else check(copy)[1]
        self.copy = None if copy is None else np.asarray(copy)


class Number(Output):
    """A Python number computed from an array. It carries edges, but its arithmetic is not an op."""

    __slots__ = ()
    is_numpy = False


@dataclass(slots=True, eq=False)
class Stale:
    """An array whose memory was written after its output was recorded."""

    output: Output
    write: Output
    layout: Layout  # its NaN and Inf flags mean "may have"
    is_numpy = True


@dataclass(slots=True, eq=False)
class Plain:
    """An immutable value that is not a tensor, or an Opaque in place of anything else."""

    value: Any
    layout = None
    is_numpy = False


class Group:
    """A tuple or list of arguments."""

    __slots__ = ("is_numpy", "items", "kind", "layout")

    def __init__(self, kind: type, items: list[Operand]) -> None:
        self.kind, self.items = kind, items
        layout = tuple([item.layout for item in items])
        has_tensors = layout.count(None) < len(layout)
        # One object for all groups of plain values, which the short way then knows at a glance.
        self.layout: tuple[Any, ...] = (
            layout if has_tensors else _PLAIN_GROUPS.setdefault(len(layout), layout)
        )
        self.is_numpy: bool = has_tensors and any(item.is_numpy for item in items)


Operand: TypeAlias = Output | Stale | Plain | Group
UNKNOWN = Plain(Opaque("unknown"))


def tensors_in(arguments: Iterable[Operand]) -> Iterator[Output | Stale]:
    for argument in arguments:
        if isinstance(argument, Group):
            yield from tensors_in(argument.items)
        elif not isinstance(argument, Plain):
            yield argument


def copy_of(node: Node) -> Node:
    """A shallow copy, several times quicker than `dataclasses.replace`."""
    return Node(*_parts_of_node(node))


def as_output(operand: Output | Stale) -> Output:
    return operand.output if isinstance(operand, Stale) else operand


class Record(NamedTuple):
    """One execution."""

    id: int
    log: NodeLog
    execution_index: int
    where: Pass
    arguments: list[Operand]
    outputs: tuple[Output, ...]
    ended: int
    nanos: int
    allocated: int
    thread: int
    traced: tuple[int, int] | None  # tracemalloc's peak and residual bytes


# An execution that took the short way: its output, nanos, allocated bytes, thread and arguments.
Brief: TypeAlias = tuple[Output, int, int, int, *tuple[Operand, ...]]


def as_record(execution: Record | Brief) -> Record:
    if isinstance(execution, Record):
        return execution
    o, nanos, allocated, thread, *arguments = execution
    parts = o.id, o.log, o.index, o.where, arguments, (o,), o.ended, nanos, allocated, thread, None
    return tuple.__new__(Record, parts)


@dataclass(slots=True, eq=False)
class Tally:
    """Running sums for one signature."""

    signature: Signature
    allocated: int  # by each execution


# Given an execution's result and arguments: True if it is plainly harmless.
Guard: TypeAlias = Callable[[Any, list[Operand]], bool]


class Recheck(NamedTuple):
    """When the checks next need to see a node whose executions stay alike."""

    after: int = 1 << 62  # executions from now; 1 is the very next
    guard: Guard | None = None  # sees each execution meanwhile


@dataclass(slots=True, eq=False)
class Steady:
    """One of a node's executions, when the next one like it needs nothing but the routine."""

    kind: type
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: Any
    arity: int
    ends_suffice: bool  # no argument but the first and the last can change
    first_input: Any  # a layout
    last_input: Any
    is_fresh: bool  # the result was a new array with memory of its own
    is_view: bool
    reuses: bool  # the result was an operand's own array
    in_place: bool
    is_found: bool
    guard: Guard | None
    due: int  # the execution index at which there are chores to do
    until: int  # the execution index that takes the full way again
    allocated: int
    signature: Signature
    output_class: type[Output]
    layout: Layout
    facts: Facts
    top_bytes: slice | None  # of a tiny array, which is checked and copied as bytes
    check: Callable[[Any], tuple[Health, float | None]] | None
    is_simple: bool  # vdot alone can do the check
    copy: Callable[[Any], Any] | None
    following: Steady | None = None  # the node's next state last time, which is tried first
    is_routine: bool = False  # its site records it without even a call of `repeat`
    is_fleeting: bool = False  # its array is too tiny and short-lived to be counted in the peak


@dataclass(slots=True, eq=False)
class NodeLog:
    """A node and its running figures."""

    node: Node
    callee: Any = None  # for capture, to tell when a site calls something else
    aliases: list[str] = field(default_factory=list)
    output_dtypes: list[str] = field(default_factory=list)  # a graph's own names for them
    count: int = 0
    first_id: int = 0
    steps: int = 0
    step: Step | None = None
    tallies: dict[Any, Tally] = field(default_factory=dict)
    steady: Steady | None = None  # None also voids the variants
    variants: dict[Hashable, Steady] = field(default_factory=dict)
    producers: dict[tuple[NodeLog, int], None] = field(default_factory=dict)
    patterns: set[Any] = field(default_factory=set)  # of NaN and Inf, already given an event
    watches: dict[str, tuple[DebugOp, ...]] = field(default_factory=dict)  # by dtype
    trend: list[tuple[int, int | None, float]] = field(default_factory=list)
    trend_stride: int = 1
    next_trend: int = 0

    def note_producers(self, arguments: list[Operand]) -> None:
        for operand in arguments:
            if isinstance(operand, Output):
                self.producers[operand.log, operand.slot] = None
            elif type(operand) is Stale:
                self.note_producers([operand.output, operand.write])
            elif type(operand) is Group:
                self.note_producers(operand.items)

    def add_trend(self, output: Output) -> None:
        if (norm := output.norm) is None:
            return
        if len(self.trend) >= 2 * TREND_POINTS:
            del self.trend[1::2]
            self.trend_stride *= 2
        self.trend.append((output.index, output.where.step.number, norm))
        self.next_trend = output.index + self.trend_stride


@dataclass(slots=True, eq=False)
class LoopLog:
    """A loop and the state of its thinning."""

    loop: Loop
    begun: int = 0  # passes, over every time that the loop ran
    stride: int = 1  # one pass in this many is kept
    thinned: bool = False
    steps: list[Step] = field(default_factory=list)  # those with kept records
    offered_at_start: tuple[int, int, int] = (0, 0, 0)


@dataclass(slots=True, eq=False)
class Step:
    """A pass of an outermost loop, or (with no number) everything outside loops."""

    log: LoopLog
    number: int | None
    ordinal: int = 0  # among all passes of its loop
    whole: bool = True
    pinned: bool = False
    record_ids: list[int] | None = None


@dataclass(slots=True, eq=False)
class Pass:
    log: LoopLog
    number: int
    length: int | None
    outer: Pass | None  # None only outside all loops
    step: Step
    keeping: bool


@dataclass(slots=True, eq=False)
class ThreadState:
    number: int
    # Nanoseconds given to ops and to the recorder. The clock minus this runs only outside
    # them, so an op's time leaves out the ops nested in it.
    spent: int = 0
    busy: bool = False  # running the user's code for the recorder: a filter, or a prompt

"""The parts of a Run: plain data, the same for NumPy code and for graphs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from numpy.typing import NDArray

from nbdebug.run.lazy import LazyList
from nbdebug.run.source import Frame, Span
from nbdebug.run.summary import Summary, summarize
from nbdebug.run.tables import LABELLED, Table
from nbdebug.run.workers import CPU as CPU
from nbdebug.run.workers import Task

Array: TypeAlias = NDArray[Any]

# A Tensor, a Rewritten, an Opaque, a plain value (number, str, None, slice, Ellipsis, np.dtype),
# or a tuple or list of these.
Argument: TypeAlias = Any


class Layout(NamedTuple):
    """What a tensor is like, apart from its elements."""

    shape: tuple[int, ...]
    dtype: str  # "float32"; a graph's may be "float32_ref", "string" or "resource"
    nbytes: int
    has_nan: bool = False
    has_inf: bool = False
    container: str = ""  # for a table: "DataFrame", "Series", "DataArray", "csr_array"

    @property
    def is_labelled(self) -> bool:
        """Whether it is a table that skips its gaps and matches its labels: no sparse matrix."""
        return self.container in LABELLED

    @property
    def is_sparse(self) -> bool:
        return bool(self.container) and not self.is_labelled

    @property
    def is_bad(self) -> bool:
        return self.has_nan or self.has_inf


class Health(NamedTuple):
    """The result of the NaN and Inf check."""

    nan: int = 0
    pos_inf: int = 0
    neg_inf: int = 0
    first_nan: tuple[int, ...] | None = None  # in C order
    first_inf: tuple[int, ...] | None = None

    @property
    def inf(self) -> int:
        return self.pos_inf + self.neg_inf

    @property
    def bad(self) -> int:
        return self.nan + self.inf


@dataclass(slots=True)
class Signature:
    """The executions of a node that had the same input and output layouts."""

    inputs: tuple[Layout, ...]
    outputs: tuple[Layout, ...]
    arguments: tuple[Argument, ...]  # of the first of them, with a Layout for each tensor
    count: int = 0
    nanos: int = 0


@dataclass(slots=True)
class Totals:
    """Sums over all of a node's executions, whether or not they were kept."""

    count: int = 0
    nanos: int = 0  # without nested ops and the recorder's own time
    allocated_bytes: int = 0  # new output buffers: 0 for views and in-place results
    output_bytes: int = 0
    steps: int = 0  # how many steps it ran in; running outside any loop counts as one
    bad: int = 0  # executions with a NaN or Inf in an output
    traced_bytes: int | None = None  # tracemalloc's peak inside the op, summed; None if off
    traced_residual_bytes: int | None = None


class TrendPoint(NamedTuple):
    execution_index: int
    step: int | None
    norm: float


class Trend(LazyList[TrendPoint]):
    """Points that are held as numbers in a row: an execution index, a step (or -1), a norm."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: Sequence[float]) -> None:
        super().__init__(_trend_point, _in_threes, numbers)
        self.numbers = numbers


def _in_threes(numbers: Sequence[float]) -> list[tuple[float, float, float]]:
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


def _trend_point(numbers: tuple[float, float, float]) -> TrendPoint:
    index, step, norm = numbers
    return TrendPoint(int(index), None if step < 0 else int(step), norm)


@dataclass(slots=True, eq=False)
class Node:
    """A graph node, or one source expression reached by one call path."""

    name: str
    op_type: str
    # "final": an array that was written in parts, as its variable held it at the end.
    # "earlier": an op of an earlier cell that led to a feed. It has tensors, but no executions.
    kind: Literal["op", "feed", "constant", "variable", "final", "earlier"] = "op"
    device: str = CPU
    # NumPy code only: "numpy.exp", "numpy.ndarray.sum", "operator.add", "operator.setitem".
    callee: str = ""
    keywords: tuple[str, ...] = ()  # names of the trailing arguments
    span: Span | None = None
    expression: str = ""
    stack: tuple[Frame, ...] = ()  # outermost first
    inputs: tuple[str, ...] = ()  # "node:slot"; in NumPy code, the producers that were seen
    control_inputs: tuple[str, ...] = ()
    attributes: dict[str, Any] = field(default_factory=dict)  # JSON values
    trainable: bool = False
    totals: Totals = field(default_factory=Totals)
    # Their counts fall short of totals.count only if the shapes varied past the recorder's limit.
    signatures: Sequence[Signature] = field(default_factory=list)
    trend: Sequence[TrendPoint] = field(default_factory=list)  # the first output's norm, thinned

    @property
    def trend_norms(self) -> Sequence[float]:
        trend = self.trend
        return trend.numbers[2::3] if isinstance(trend, Trend) else [p.norm for p in trend]

    @property
    def has_tensors(self) -> bool:
        return self.totals.count > 0 or self.kind == "earlier"

    def copy(self) -> Node:
        """A shallow one, several times quicker than `dataclasses.replace`."""
        return Node(*_parts_of_node(self))

    def __repr__(self) -> str:
        return f"<Node {self.name} {self.op_type}>"


_parts_of_node = attrgetter(*(part.name for part in fields(Node)))


@dataclass(slots=True, eq=False)
class Loop:
    """A `for` or `while` statement, or the sequence of `Session.run` calls or tasks (no span)."""

    header: str  # "for epoch in range(40)", or "Session.run"
    span: Span | None = None
    passes: int = 0  # the most that it made in one go
    executions: int = 0  # ops that ran while it was the outermost loop
    # Steps with every execution in the Run, and those of them with every watched value too.
    recorded_steps: list[int] = field(default_factory=list)
    kept_steps: list[int] = field(default_factory=list)
    tasks: dict[int, Task] = field(default_factory=dict)  # by pass, those that the Run mentions


class LoopPass(NamedTuple):
    loop: Loop
    number: int


class Moment:
    """Something that happened during the passes of some loops, outermost first."""

    __slots__ = ()
    passes: tuple[LoopPass, ...]

    @property
    def loop(self) -> Loop | None:
        return self.passes[0].loop if self.passes else None

    @property
    def step(self) -> int | None:
        return self.passes[0].number if self.passes else None

    @property
    def task(self) -> Task | None:
        return self.passes[0].loop.tasks.get(self.passes[0].number) if self.passes else None


@dataclass(slots=True, eq=False)
class Tensor(Moment):
    """One output of one execution. That of a store such as `a[i] = v` is the part written."""

    node: Node
    slot: int
    index: int  # the execution index
    execution_id: int  # see Run.execution; a long run may have dropped that record
    layout: Layout
    passes: tuple[LoopPass, ...] = ()
    time: int = 0  # nanoseconds from the start of the recording to the end of the op
    health: Health | None = None  # None: not checked
    norm: float | None = None  # Euclidean, of the finite elements
    debug_ops: tuple[str, ...] = ()  # the watches on it; with none, it is not listed
    value: Array | None = None  # a read-only snapshot
    debug_values: dict[str, Array] = field(default_factory=dict)  # but for DebugIdentity
    missing: str = ""  # why there is no snapshot: a key of lookup.WHY_MISSING
    stored_summary: Summary | None = None
    table: Table | None = None  # a table's snapshot; `value` is its array, if it is one
    has_leftovers: bool = False  # it may hold what was in the memory that `np.empty` took
    unwritten: Array | None = None  # in which elements, if that is known: a mask in packed bits

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.slot}"

    @property
    def device(self) -> str:
        return task.device if (task := self.task) else self.node.device

    @property
    def op_type(self) -> str:
        return self.node.op_type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> str:
        return self.layout.dtype

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    @property
    def has_value(self) -> bool:
        """Whether all of it was kept, as an array or as a table."""
        return self.value is not None or (self.table is not None and self.table.kept is None)

    @property
    def summary(self) -> Summary | None:
        """Statistics and a histogram, worked out from the snapshot when first asked for."""
        if self.stored_summary is None and self.value is not None:
            self.stored_summary = summarize(self.value)
        elif self.stored_summary is None and self.table and self.has_value:
            numbers = self.table.numbers()
            self.stored_summary = summarize(numbers) if numbers.size else None
        return self.stored_summary

    def __repr__(self) -> str:
        step = "" if self.step is None else f" step {self.step}"
        return f"<Tensor {self.name}[{self.index}] {self.op_type} {self.dtype}{self.shape}{step}>"


@dataclass(frozen=True, slots=True)
class Rewritten:
    """An operand whose memory was written after `tensor` was recorded, so its snapshot is stale."""

    tensor: Tensor
    write: Tensor  # the latest write to that memory, through any view


@dataclass(frozen=True, slots=True)
class Opaque:
    """An argument that is neither an array nor a plain value."""

    type_name: str


@dataclass(slots=True, eq=False)
class Execution(Moment):
    """One run of one node."""

    id: int  # orders all executions of the recording
    node: Node
    index: int
    arguments: tuple[Argument, ...] = ()  # a method's array comes first; keywords come last
    outputs: tuple[Tensor, ...] = ()
    passes: tuple[LoopPass, ...] = ()
    start: int = 0  # nanoseconds from the start of the recording, on the wall clock
    nanos: int = 0
    allocated_bytes: int = 0
    thread: int = 0  # 0 is the thread that began the recording
    traced_bytes: int | None = None
    traced_residual_bytes: int | None = None

    @property
    def device(self) -> str:
        return task.device if (task := self.task) else self.node.device

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The tensors among the arguments, in order."""
        return tuple(
            operand.tensor if isinstance(operand, Rewritten) else operand
            for operand in operands_in(self.arguments)
        )

    @property
    def writes_read(self) -> tuple[Tensor, ...]:
        """In-place writes that reached this execution through an older array or view."""
        found = operands_in(self.arguments)
        return tuple(operand.write for operand in found if isinstance(operand, Rewritten))

    def __repr__(self) -> str:
        return f"<Execution {self.node.name}[{self.index}]>"


def operands_in(argument: Argument) -> Iterator[Tensor | Rewritten]:
    if isinstance(argument, Tensor | Rewritten):
        yield argument
    elif type(argument) in (tuple, list):
        for item in argument:
            yield from operands_in(item)


@dataclass(slots=True, eq=False)
class Event:
    """Something that a check saw while the operands were still alive."""

    # "nonfinite": a node's first execution with this pattern of NaN and Inf in and out.
    # "exception": the op that raised; its execution has no outputs.
    # "inherited": a feed that an earlier cell left, with what that cell's record said of it.
    kind: str
    execution: Execution
    operands: tuple[Array | None, ...] = ()  # execution.inputs as the op read them, where known
    # JSON values. "leftovers" lists the operands that may hold those, as a Tensor may.
    details: dict[str, Any] = field(default_factory=dict)
    # The numbers that the enclosing call's parameters held, such as a solver's `t`.
    variables: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Stop(Moment):
    """Why and where the recording ended the program early."""

    filter_name: str | None  # None for `-t`
    tensor: Tensor | None  # the first to pass the filter
    passes: tuple[LoopPass, ...] = ()
    by_stepper: bool = False  # the Run is a stepper's, and ends with the step that it replayed


@dataclass(frozen=True, slots=True)
class Failure:
    """The exception or interrupt that ended the program."""

    type_name: str
    message: str
    stack: tuple[Frame, ...] = ()


@dataclass(frozen=True, slots=True)
class Unseen:
    """Code whose ops are not in the Run."""

    # "idle": left alone for showing no array, so it is unlikely that an op was missed.
    kind: Literal["library", "no_source", "stale_source", "untapped", "idle", "magic", "fault"]
    name: str
    reason: str


@dataclass(frozen=True, slots=True)
class Unchecked:
    """Array-like values, or work on them, that the program had and no check saw."""

    what: str  # a type such as "pandas.DataFrame", "worker processes", or an op's expression
    count: int
    file: str | None  # where it was first met
    line: int | None
    reason: str


@dataclass(slots=True, eq=False)
class Peak:
    """The most memory that arrays made during the recording held at once."""

    nbytes: int = 0
    execution_id: int | None = None
    tensors: Sequence[tuple[Tensor, int]] = field(default_factory=list)  # and bytes; largest first


@dataclass(slots=True, eq=False)
class Placement:
    """Where a tensor's array lay in a block of memory, which other arrays may share."""

    tensor: Tensor
    memory: int  # the block's number
    extent: int  # its size in bytes
    offset: int
    strides: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Checkpoint:
    """The arrays that were alive when a step that `-t` watched began."""

    execution_id: int  # the step's first
    placements: list[Placement]
    memories: list[tuple[int, Array]]  # each block's number and bytes
    # Blocks that may hold leftovers, each with its unwritten bytes as a Tensor has its elements.
    unwritten: list[tuple[int, Array | None]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class SessionCall:
    """The latest watched `Session.run` call."""

    step: int
    fetches: tuple[str, ...]
    feeds: tuple[str, ...]
    global_step: int = -1

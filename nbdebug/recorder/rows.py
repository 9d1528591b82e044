"""What the core writes: a row for each output of each execution, and what rows share.

Rows are small, hidden from the cycle collector, and refer to none of the program's arrays. A row
refers to its operands only while it is in the window or kept, so a long loop leaves no chain.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels
from nbdebug.arrays.kernels import Measures
from nbdebug.recorder import codes
from nbdebug.run.model import Array, Health, Layout, Loop, Node, Opaque

UNKNOWN = Opaque("unknown")


class RunningTotal:
    """The first element of a sum that a node adds to in each pass, beside the same in doubles."""

    value: float
    exact: float
    peak: float
    terms: int
    told_error: float  # relative, when the screen last tripped
    told_terms: int

    def __init__(self, value: float) -> None:
        self.value = self.exact = value
        self.peak, self.told_error, self.terms, self.told_terms = abs(value), 0.0, 1, 0


class NodeLog:
    """A node and its running totals."""

    # Uncompiled, a dict with this many keys would cost each node over a kilobyte.
    __slots__ = tuple(
        """node key tag aliases output_dtypes is_feed is_view is_elementwise is_move is_select
        is_bulky count nanos allocated output_bytes steps bad first_id step_serial
        kinds_made muted was_zero next_look total epoch form specialisation
        specialisation_count trend trend_stride next_trend""".split()  # noqa: SIM905
    )

    node: Node
    key: int
    tag: Any  # for the source that made it
    aliases: tuple[str, ...]
    output_dtypes: Any  # a graph's own names for them
    is_feed: bool
    is_view: bool
    is_elementwise: bool
    is_move: bool
    is_select: bool
    is_bulky: bool  # its values are kept only if they are watched
    count: int
    nanos: int
    allocated: int
    output_bytes: int
    steps: int
    bad: int
    first_id: int
    step_serial: int  # of the latest step that it ran in
    kinds_made: int  # HAS_NAN and HAS_INF, once it has given one that no operand had
    muted: int  # the screens of checks that are done with it
    was_zero: bool
    next_look: int  # the first execution at which a sampled screen may trip again
    total: RunningTotal | None
    epoch: int  # goes up when its treatments are to be decided again
    form: Form | None  # the latest, and so the likeliest
    specialisation: Specialisation | None
    specialisation_count: int
    trend: Any  # the bytes of doubles: execution index, step and norm, in turn
    trend_stride: int
    next_trend: int

    def __init__(self, node: Node, serial: int) -> None:
        self.node, self.key, self.is_feed = node, kernels.mix(serial, 0), node.kind == "feed"
        self.tag = self.form = self.specialisation = self.trend = None
        self.aliases = self.output_dtypes = ()
        self.is_view = self.is_elementwise = self.is_move = self.is_select = self.was_zero = False
        self.is_bulky, self.next_look, self.total = False, 0, None
        self.count = self.nanos = self.allocated = self.output_bytes = self.steps = self.bad = 0
        self.kinds_made = self.muted = self.epoch = self.specialisation_count = self.next_trend = 0
        self.first_id = self.step_serial = -1
        self.trend_stride = 1


class Treatment:
    """What is done with a node's outputs of one slot and dtype. The Recorder decides it once."""

    log: NodeLog
    slot: int
    key: int
    dtype: str
    container: str  # as in a Layout
    unread: str  # why some or all of such a value cannot be checked
    raw_dtype: Any  # for reading a copy that is only bytes
    traits: int
    nature: int
    adapter: Any  # None where the kernels do its work
    debug_ops: Any
    names: tuple[str, ...]  # of the debug ops
    missing: str  # why values are not kept
    keeps_value: bool
    is_selected: bool  # by a watch or a regex flag, and so kept at every step
    is_fetched: bool  # from an accelerator, at once
    screens: int
    least: float  # what an integer dtype can safely hold
    most: float
    epsilon: float  # of a floating-point dtype; otherwise 0


class Form:
    """The layout of some of a node's outputs. A guard compares the keys of forms."""

    treatment: Treatment
    key: int
    layout_key: int
    shape: tuple[int, ...]
    size: int
    nbytes: int
    copy_bytes: int
    traits: int
    writer: Treatment | None  # that of the write which made it stale
    variant: Form | None
    known_layout: Any

    def varied(self, traits: int, writer: Treatment | None) -> Form:
        """This form with another health, or as it is after a write."""
        traits |= self.traits & codes.LASTING
        variant = self.variant
        if variant is None or variant.traits != traits or variant.writer is not writer:
            variant = new_form(self.treatment, self.layout_key, self.shape, self.nbytes)
            variant.copy_bytes, variant.traits, variant.writer = self.copy_bytes, traits, writer
            variant.key = kernels.mix(variant.key + traits, 0 if writer is None else writer.key)
            self.variant = variant
        return variant

    def layout(self) -> Layout:
        if self.known_layout is None:
            has_nan, has_inf = self.traits & codes.HAS_NAN != 0, self.traits & codes.HAS_INF != 0
            dtype, container = self.treatment.dtype, self.treatment.container
            parts = (self.shape, dtype, self.nbytes, has_nan, has_inf, container)
            self.known_layout = tuple.__new__(Layout, parts)
        layout: Layout = self.known_layout
        return layout


def new_form(treatment: Treatment, layout_key: int, shape: tuple[int, ...], nbytes: int) -> Form:
    form = Form()
    form.treatment, form.layout_key, form.shape = treatment, layout_key, shape
    form.key, form.traits = kernels.mix(treatment.key, layout_key), treatment.traits
    form.nbytes = form.copy_bytes = nbytes
    form.writer = form.variant = form.known_layout = None
    form.size = 1
    for length in shape:
        form.size *= length
    return form


class Specialisation:
    """The executions of a node that passed one guard: they had the same forms in and out."""

    log: NodeLog
    guard: int
    arguments: Any  # of the first of them, with a Form for each tensor
    inputs: list[Form]
    outputs: list[Form]
    count: int
    nanos: int
    stories: int  # a bit for each pattern of NaN and Inf that the checks have seen


class LoopLog:
    """A loop and the state of its thinning."""

    loop: Loop
    passes: int
    executions: int
    begun: int  # passes, over every time that the loop ran
    stride: int  # one pass in this many is kept
    is_thinned: bool
    bytes_at_start: int
    rows_at_start: int
    output_at_start: int

    def __init__(self, loop: Loop) -> None:
        self.loop, self.stride, self.is_thinned = loop, 1, False
        self.passes = self.executions = self.begun = 0
        self.bytes_at_start = self.rows_at_start = self.output_at_start = 0


class Step:
    """A pass of an outermost loop, or (with the number -1) everything outside loops."""

    log: LoopLog
    number: int
    ordinal: int  # among all passes of its loop
    serial: int  # among all steps
    is_whole: bool
    is_pinned: bool
    is_sampled: bool  # some of its rows are kept for its sake
    lacks_values: bool
    task: Any  # if it is one
    bad_logs: Any  # for a task: the nodes that have given a NaN or an Inf in it


class Pass:
    log: LoopLog
    number: int
    length: int  # -1 if it is not known
    outer: Pass | None  # None only outside all loops
    step: Step
    keeping: bool


def new_step(log: LoopLog, number: int, ordinal: int, serial: int) -> Step:
    step: Step = Step.__new__(Step)
    step.log, step.number, step.ordinal, step.serial = log, number, ordinal, serial
    step.is_whole, step.task, step.bad_logs = True, None, None
    step.is_pinned = step.is_sampled = step.lacks_values = False
    return step


def new_pass(
    log: LoopLog, number: int, length: int, outer: Pass | None, step: Step, keeping: bool
) -> Pass:
    where: Pass = Pass.__new__(Pass)
    where.log, where.number, where.length = log, number, length
    where.outer, where.step, where.keeping = outer, step, keeping
    return where


class Thread:
    number: int
    # Nanoseconds given to ops and to the recorder. The clock minus this runs only outside
    # them, so an op's time leaves out the ops nested in it.
    spent: int
    in_ops: int  # the part of that which went to ops
    is_muted: bool  # it is running a filter, a prompt or another cell
    base: Any  # the Pass of the task that it is running, if any

    def __init__(self, number: int) -> None:
        self.number, self.spent, self.is_muted, self.base = number, 0, False, None
        self.in_ops = 0


class Operand(Measures):
    """A tensor as an op reads it."""

    form: Form


class Row(Operand):
    """One output of one execution. An execution's first row also has its arguments and times.

    An argument is an Operand, a Group, or any other value as it is.
    """

    # These three are first, where `kernels.prefetch` looks for what is freed with a row.
    copy: Any  # an array, a small array's bytes, or the scalar itself
    first: Any
    second: Any
    id: int  # the execution's
    index: int
    log: NodeLog
    where: Pass
    thread: int
    ended: int
    nanos: int
    allocated: int
    health: Health | None
    notes: Any  # what few rows have, by the name of the Tensor's or the Execution's field
    address: int  # the value's, to find it while it lives
    live: Any  # the value, only while it is being recorded
    seen: Any  # and its adapter's description, if it has one
    sibling: Row | None  # the execution's next output
    arity: int
    third: Any
    rest: Any
    guard: int
    reads: int
    kept: int
    is_owner: bool  # the value is a plain array that has its own memory
    is_listed: bool  # a scratch mark, for indexing
    charge: int  # bytes, against the budget


class Stale(Operand):
    """An array whose memory was written after its row was recorded. Its health is a "may have"."""

    row: Row
    write: Row


class Group:
    """A tuple or list of arguments that is mutable, or has tensors in it."""

    kind: Any
    items: list[Any]
    key: int
    traits: int


def stale(row: Row, write: Row, health: int, low: float, high: float) -> Stale:
    traits: int = health | codes.STALE_BAD if health else 0
    if row.log.is_view:
        traits |= codes.STALE_VIEW
    operand: Stale = Stale.__new__(Stale)
    operand.form = row.form.varied(traits, write.form.treatment)
    operand.row, operand.write = row, write
    operand.norm, operand.low, operand.high = -1.0, low, high
    return operand


def new_row() -> Row:
    """Its source gives it arguments, a node, a pass, a thread and times."""
    row: Row = Row.__new__(Row)
    row.is_listed, row.live, row.seen = False, None, None
    return cleared(row)


def cleared(row: Row) -> Row:
    row.form, row.is_owner = NO_OUTPUT, False
    row.arity = row.guard = row.reads = row.kept = row.charge = row.allocated = 0
    row.health = row.copy = row.notes = row.sibling = None
    return row


def add_argument(row: Row, argument: Any) -> None:
    key: int = 0
    kind = type(argument)
    if kind is Row:
        other: Row = argument
        key = other.form.key
        row.reads |= other.form.traits
    elif kind is Stale:
        operand: Stale = argument
        key = operand.form.key
        row.reads |= operand.form.traits
    elif kind is Group:
        group: Group = argument
        key = group.key
        row.reads |= group.traits
    elif kind is float:
        number: float = argument
        if number - number != 0:
            row.reads |= codes.BAD_LITERAL
    position = row.arity
    row.arity = position + 1
    # With these weights no two orders of the same forms give one sum.
    if position == 0:
        row.first, row.guard = argument, key
    elif position == 1:
        row.second, row.guard = argument, row.guard + 3 * key
    elif position == 2:
        row.third, row.guard = argument, row.guard + 9 * key
    else:
        if position == 3:
            row.rest = []
            kernels.hide(row.rest)
        row.rest.append(argument)
        row.guard = kernels.mix(row.guard, key)


def new_group(kind: Any, items: list[Any]) -> Group:
    group: Group = Group.__new__(Group)
    group.kind, group.items, group.key, group.traits = kind, items, 0, 0
    kernels.hide(items)
    for item in items:
        if type(item) is Row or type(item) is Stale:
            operand: Operand = item
            group.key = kernels.mix(group.key, operand.form.key)
            group.traits |= operand.form.traits
        elif type(item) is Group:
            inner: Group = item
            if inner.key:
                group.key = kernels.mix(group.key, inner.key)
            group.traits |= inner.traits
        elif type(item) is float and item - item != 0:
            group.traits |= codes.BAD_LITERAL
    return group


def arguments_of(row: Row) -> list[Any]:
    if row.arity < 3:
        return [] if row.arity == 0 else [row.first] if row.arity == 1 else [row.first, row.second]
    return [row.first, row.second, row.third, *(row.rest if row.arity > 3 else ())]


def drop_arguments(row: Row) -> None:
    row.arity = row.guard = row.reads = 0
    row.first = row.second = row.third = row.rest = None


def set_arguments(row: Row, arguments: list[Any]) -> None:
    drop_arguments(row)
    for argument in arguments:
        add_argument(row, argument)


def add_hidden_operands(row: Row, operands: list[Any], keyword_count: int) -> None:
    """Give an op edges from values that it used, though the program did not pass them."""
    arguments = arguments_of(row)
    arguments.insert(max(len(arguments) - keyword_count, 0), new_group(list, operands))
    set_arguments(row, arguments)


def outputs_of(row: Row | None) -> list[Row]:
    outputs = []
    while row is not None and row.form is not NO_OUTPUT:
        outputs.append(row)
        row = row.sibling
    return outputs


def operands_in(arguments: list[Any]) -> list[Any]:
    """The rows and stale rows among some arguments, in order."""
    found: list[Any] = []
    for argument in arguments:
        if type(argument) is Row or type(argument) is Stale:
            found.append(argument)
        elif type(argument) is Group:
            group: Group = argument
            if group.key:
                found += operands_in(group.items)
    return found


def row_of(operand: Any) -> Row:
    if type(operand) is Stale:
        stale: Stale = operand
        return stale.row
    row: Row = operand
    return row


def traits_of(argument: Any) -> int:
    if type(argument) is Row:
        row: Row = argument
        return row.form.traits
    if type(argument) is Stale:
        stale: Stale = argument
        return stale.form.traits
    if type(argument) is Group:
        group: Group = argument
        return group.traits
    return 0


def is_of(row: Row, value: Any) -> bool:
    """Whether a row is that of this very value, which is still alive."""
    return row.form is not NO_OUTPUT and row.address == kernels.address(value)


def has_output(row: Row) -> bool:
    return row.form is not NO_OUTPUT


def value_of(row: Row) -> Array | None:
    """A row's snapshot, if it has one."""
    treatment, copy = row.form.treatment, row.copy
    if copy is None or not treatment.keeps_value:
        return None
    if type(copy) is bytes:
        row.copy = copy = np.ndarray(row.form.shape, treatment.raw_dtype, copy)
    array: Array | None = copy.array if row.form.traits & codes.TABLE else np.asarray(copy)
    return array


def table_of(row: Row) -> Any:
    """A table's snapshot, if it has one."""
    return row.copy if row.form.traits & codes.TABLE and row.form.treatment.keeps_value else None


def note(row: Row, field: str, value: Any) -> None:
    if row.notes is None:
        row.notes = {}
    row.notes[field] = value


def _no_output() -> Form:
    treatment = Treatment()
    treatment.key = treatment.traits = treatment.screens = treatment.slot = 0
    treatment.keeps_value = treatment.is_selected = treatment.is_fetched = False
    treatment.dtype, treatment.container, treatment.names = "", "", ()
    treatment.epsilon = 0.0
    return new_form(treatment, 0, (), 0)


NO_OUTPUT: Form = _no_output()
NO_NODE = NodeLog(Node("", ""), -1)

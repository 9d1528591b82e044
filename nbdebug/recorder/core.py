"""The one way in which an op is recorded. It is compiled where that is possible.

The core measures the result, tests a guard (the forms seen before), adds to the totals and
appends a row. It calls the Recorder only for something new, or when a screen trips.
"""

from __future__ import annotations

import sys
import threading
from math import inf
from typing import Any, Protocol

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import Seen, adapter_for, describe
from nbdebug.arrays.census import census
from nbdebug.arrays.kernels import Table
from nbdebug.checks import screens
from nbdebug.recorder import codes, filling, leftovers, retention, rows, screening
from nbdebug.recorder.retention import Retention
from nbdebug.recorder.rows import (
    Form,
    Group,
    LoopLog,
    NodeLog,
    Operand,
    Pass,
    Row,
    Specialisation,
    Stale,
    Thread,
    Treatment,
)
from nbdebug.recorder.storage import Storage
from nbdebug.run.health import CLEAN, KINDS

TREND_POINTS = 256  # a node's trend has between this many points and twice as many
# Shapes that vary without end would otherwise grow the recording without end.
_SPECIALISATIONS_EACH: int = 16
_SPECIALISATIONS_SHARED: int = 20_000
_MOST_FORMS: int = 50_000
_MOST_FLEETING_BYTES: int = 2_048
_FEWEST_UNREAD_BYTES: int = 1 << 16
_READ_ONE_IN: int = 16  # for the trend
_SAFE_BOUND: float = 1e18  # its square fits a float32
_POINT_BYTES: int = 24
_NEVER: int = 1 << 62
_INFINITY: float = inf
_NAN: Any = np.nan  # libraries return this very object, which the program may also write
_CLEAN: Any = CLEAN
# Those that are running a cell. A kernel's subshells run theirs beside the one that is recorded.
cell_threads = set[int]()


class Hooks(Protocol):
    """What the core leaves to the Recorder."""

    def classify(self, kind: type) -> int:
        """The nature of a type that the kernels do not know."""

    def treat(self, log: NodeLog, slot: int, value: Any, seen: Seen | None) -> Treatment:
        """Decide what to do with a node's outputs that are like this one."""

    def verify(self, row: Row, target: Any) -> None:
        """An op is about to count as a NaN's or an Inf's origin. Mend its operands if need be."""

    def inspect(self, row: Row, tripped: int, how: int, target: Any) -> None:
        """Run the checks, watches and filters whose screens an execution tripped."""

    def check_late(self, row: Row, seen: Seen) -> None:
        """Queue the check of an output that is on an accelerator."""

    def step_began(self, where: Pass) -> None:
        """Called while steps are being counted."""

    def tick(self) -> None:
        """Called when the clock passes `next_tick`."""


class Core:
    hooks: Hooks
    clock: Any  # None for the kernels' own
    storage: Storage
    retention: Retention
    outside: Pass
    latest_step: Pass
    latest_id: int
    unused_ids: int  # below that one, which are left for the workers' executions
    latest_tensor_id: int  # of the latest execution that had more than Python's floats
    checks: bool  # values are read, as they are unless under `-p`
    screens: int  # those that apply to every execution
    counts_steps: bool
    injects: bool
    is_halting: bool  # the source is to call `pause_or_stop` at its next chance
    is_closed: bool  # stopped, finished or faulty: nothing more is recorded
    next_tick: int
    trend_points: int
    lock: Any
    is_shared: bool  # by several threads, so that the lock is needed
    threads: Any
    thread_count: int
    natures: dict[int, tuple[int, type, Any]]  # with the adapter's `lend`
    treatments: dict[int, Treatment]
    forms: Table
    by_guard: Table
    specialisations: list[Specialisation]
    spare_specialisations: int
    unfiled_edges: dict[NodeLog, dict[Treatment | None, None]]  # of those past the limit

    def __init__(self, hooks: Hooks, clock: Any, kept: Retention) -> None:
        self.hooks, self.clock, self.storage, self.retention = hooks, clock, Storage(), kept
        self.outside = self.latest_step = kept.outside
        self.latest_id, self.latest_tensor_id, self.unused_ids = -1, -1, 0
        self.checks = self.counts_steps = self.injects = self.is_halting = self.is_closed = False
        self.screens, self.next_tick, self.trend_points = 0, _NEVER, TREND_POINTS
        self.lock, self.threads, self.thread_count = threading.RLock(), threading.local(), 0
        self.is_shared = not sys._is_gil_enabled() if hasattr(sys, "_is_gil_enabled") else False
        self.natures, self.treatments, self.specialisations = {}, {}, []
        self.forms, self.by_guard = Table(), Table()
        self.spare_specialisations, self.unfiled_edges = _SPECIALISATIONS_SHARED, {}

    def now(self) -> int:
        if self.clock is None:
            return kernels.now()
        nanos: int = self.clock()
        return nanos

    def thread(self) -> Thread:
        thread: Thread | None = getattr(self.threads, "thread", None)
        if thread is None:
            with self.lock:
                thread = self.threads.thread = Thread(self.thread_count)
                thread.is_muted = self.thread_count > 0 and threading.get_ident() in cell_threads
                self.thread_count += 1
                self.is_shared = self.is_shared or self.thread_count > 1
        return thread

    def nature(self, value: Any) -> int:
        nature: int = kernels.nature(value)
        if nature == natures.UNSEEN:
            kind = type(value)
            known = self.natures.get(kernels.address(kind))
            if known is None:
                nature = self.hooks.classify(kind)
                adapter: Any = adapter_for(kind) if nature == natures.LENT else None
                if adapter is not None:
                    self.storage.lent_kinds.add(kernels.address(kind))
                known = (nature, kind, adapter and adapter.lend)
                self.natures[kernels.address(kind)] = known
            nature = known[0]
        return nature

    def operand(self, value: Any) -> Any:
        """The Row or Stale that one of the program's values is now; None if no op gave it."""
        nature = self.nature(value)
        if nature == natures.LENT:
            return self.storage.operand(self.lend(value, False)[0])
        if nature == natures.ARRAY:
            return self.storage.operand(value)
        return self.storage.scalar(value)

    def lend(self, tensor: Any, is_noting: bool) -> Any:
        """As `Adapter.lend`, for a value whose nature has been found to be LENT."""
        return self.natures[kernels.address(type(tensor))][2](tensor, is_noting)

    def sweep(self) -> None:
        """Take note of the arrays that have died."""
        if self.is_shared:
            with self.lock:
                self.storage.sweep()
        else:
            self.storage.sweep()

    def begin_pass(self, log: LoopLog, number: int, length: int, outer: Pass) -> Pass:
        """Begin a pass of a loop. `length` is the number of passes, or -1."""
        if self.is_shared:
            with self.lock:
                where = self.retention.begin_pass(log, number, length, outer)
        else:
            where = self.retention.begin_pass(log, number, length, outer)
        if outer is self.outside:
            self.latest_step = where
            if self.counts_steps:
                self.hooks.step_began(where)
        return where

    def new_row(self) -> Row:
        """As `rows.new_row`, but quicker."""
        return rows.new_row() if self.is_shared else self.retention.unused_row()

    def record(self, row: Row, value: Any, how: int, target: Any) -> None:
        """Record an execution, given a new row with its arguments.

        `value` is its output, a list with one for each slot (None where empty), or None.
        `target` is the array that a store wrote `value` into.
        """
        if self.is_shared:
            with self.lock:
                self._record(row, value, how, target)
        else:
            self._record(row, value, how, target)
        if row.ended >= self.next_tick:
            self.hooks.tick()

    def measure_again(self, row: Row, value: Any) -> None:
        """For an output whose node is treated differently now. The caller lets go of the value."""
        self._measure(row, row.form.treatment.slot, value, codes.FOUND)

    def add_trend(self, row: Row) -> None:
        if row.index >= row.log.next_trend:
            self._add_trend(row)

    def close(self) -> None:
        self.storage.close()
        self.retention.close()
        self.natures, self.treatments, self.specialisations = {}, {}, []
        self.forms, self.by_guard = Table(), Table()

    def _record(self, row: Row, value: Any, how: int, target: Any) -> None:
        log, step = row.log, row.where.step
        output: Row | None = None
        gives: int = 0
        if row.reads & codes.UNINITIALIZED and how == codes.COMPUTED and _copies_blank(row):
            how = codes.ALLOCATED
        try:
            if type(value) is list:
                gives = self._measure_all(row, value, how)
            elif value is not None:
                gives = self._measure(row, 0, value, how)
            if gives & codes.BAD & ~(row.reads | log.kinds_made) and row.reads & codes.TENSOR:
                log.kinds_made |= gives & codes.BAD & ~row.reads
                self.hooks.verify(row, target)

            self.latest_id = row.id = self.latest_id + 1
            if (gives | row.reads) & codes.TENSOR:
                self.latest_tensor_id = row.id
            row.index = log.count
            wanted, guard = self.screens, row.guard + log.key
            output = row if row.live is not None else None
            while output is not None:
                output.id, output.index = row.id, row.index
                row.allocated += self._track(output, how, target)
                log.output_bytes += output.form.nbytes
                wanted |= output.form.treatment.screens
                guard = (
                    guard + 27 * row.form.key
                    if output is row
                    else kernels.mix(guard, output.form.key)
                )
                output = output.sibling
            if how == codes.ALLOCATED:
                filling.add_blank(self.storage, row, self.checks)
            elif how == codes.FOUND or row.reads & codes.LEFTOVERS or wanted & screens.UNWRITTEN:
                if how != codes.IN_PLACE and not filling.settles(self.storage, row, how):
                    leftovers.follow(self.storage, row, how, target)

            specialisation = log.specialisation
            if specialisation is None or specialisation.guard != guard:
                specialisation = self._specialise(row, guard)
            specialisation.count += 1
            specialisation.nanos += row.nanos
            if log.first_id < 0:
                log.first_id = row.id
            log.count += 1
            log.nanos += row.nanos
            log.allocated += row.allocated
            if gives & codes.BAD:
                log.bad += 1
                if step.task is not None:
                    step.bad_logs = step.bad_logs or {}
                    step.bad_logs[log] = None
            if log.step_serial != step.serial:
                log.step_serial = step.serial
                log.steps += 1
            step.log.executions += 1

            self.retention.add(row, self.storage.is_crowded)
            if row.reads & codes.LEFTOVERS and row.index >= log.next_look:
                wanted |= screens.UNWRITTEN if filling.reads_blank(self.storage, row) else 0
            if wanted & ~(screens.NONFINITE | screens.STALE_VIEW) or (gives | row.reads) & (
                codes.BAD | codes.STALE_VIEW
            ):
                wanted &= ~(log.muted | (screens.NONFINITE if row.reads & codes.PENDING else 0))
                tripped = screening.tripped(row, wanted, gives, specialisation)
                if tripped:
                    self.hooks.inspect(row, tripped, how, target)
            if how == codes.IN_PLACE and row.reads & codes.LEFTOVERS:  # the checks saw it unwritten
                if not filling.settles(self.storage, row, how):
                    leftovers.follow(self.storage, row, how, target)
            if row.index >= log.next_trend and row.health is not None:
                self._add_trend(row)
        finally:
            output = row
            while output is not None:
                output.live = output.seen = None
                output = output.sibling
            if self.storage.secured:
                self.storage.secured = []

    def _measure_all(self, row: Row, values: list[Any], how: int) -> int:
        output: Row | None = None
        gives: int = 0
        for slot in range(len(values)):
            if values[slot] is None:
                continue
            if output is None:
                output = row
            else:
                output.sibling = rows.new_row()
                output = output.sibling
                output.log, output.where, output.ended = row.log, row.where, row.ended
            gives |= self._measure(output, slot, values[slot], how)
        return gives

    def _measure(self, row: Row, slot: int, value: Any, how: int) -> int:
        """Give a row its form, its health and, if it is small, its copy. Returns its traits."""
        log, seen = row.log, None
        layout_key: int = kernels.layout_key(value)
        if not layout_key:
            row.seen = seen = describe(value)
            layout_key = hash((seen.layout, _dtype_key(value, seen), _repeats(seen)))
        form = log.form
        if form is None or form.layout_key != layout_key or form.treatment.slot != slot:
            form = log.form = self._form(log, slot, layout_key, value, seen)
        treatment = form.treatment
        if seen is not None and seen.remote is not None and treatment.is_fetched:
            row.seen = seen = seen.fetched()
        row.live, row.address = value, kernels.address(value)
        row.norm, row.low, row.high = -1.0, -_INFINITY, _INFINITY
        is_read: bool = self.checks
        is_small: bool = form.copy_bytes <= self.retention.small_bytes
        if treatment.nature != natures.ARRAY:
            row.copy = value if seen is None or seen.array is not None else None
        else:
            row.is_owner = seen is None and kernels.owner_of(value) is value
            is_view: bool = how == codes.COMPUTED and not row.is_owner
            buffer = self.storage.viewed_buffer(value) if is_view else None
            # Until something is written to it, np.empty holds nothing of the program's.
            if how == codes.ALLOCATED or (
                buffer is not None and buffer.traits & codes.UNINITIALIZED and buffer.write is None
            ):
                row.form, row.low, row.high = (
                    form.varied(codes.UNINITIALIZED, None),
                    _INFINITY,
                    -_INFINITY,
                )
                return row.form.traits
            # A large view of memory that was found clean is not read again.
            is_unproved: bool = seen is not None and seen.remote is not None
            if buffer is not None and not (is_small or is_unproved or buffer.traits & codes.BAD):
                is_read, row.low, row.high = False, buffer.low, buffer.high
            elif row.reads & codes.SUMMAND and is_read and self._is_proved_finite(row, form):
                is_read, row.health = False, _CLEAN
            elif row.reads & codes.UNCHANGED and is_read and not is_unproved:
                known: Row = self.storage.operand(value)
                row.norm, row.low, row.high = known.norm, known.low, known.high
                is_read, row.health = False, known.health
        row.form = form
        if is_read:
            if seen is None:
                row.health = kernels.measure(value, row)
            elif seen.remote is None:
                row.health = _probe(row, seen, how)
            else:
                self.hooks.check_late(row, seen)
        if row.health is not _CLEAN and row.health is not None:
            if self.storage.blanks and seen is None and _is_view(row, how):
                row.health = (
                    None if filling.has_only_bad_leftovers(self.storage, value) else row.health
                )
        if row.health is not _CLEAN and row.health is not None:
            row.form = form.varied(_traits_of(row.health), None)
        if is_small and treatment.keeps_value and row.copy is None:
            retention.copy_value(row)
        return row.form.traits

    def _is_proved_finite(self, row: Row, form: Form) -> bool:
        """A large partial sum need not be read if its operands' bounds rule out an overflow.

        The whole sum is read, and that would show any NaN or Inf from a write that went unseen.
        """
        treatment = form.treatment
        if (
            form.nbytes < _FEWEST_UNREAD_BYTES
            or row.log.count % _READ_ONE_IN == 0
            or row.where.keeping
        ):
            return False
        if (
            treatment.screens & ~(self.screens | screens.SAMPLED | screens.DRIFT)
            or treatment.is_selected
            or treatment.adapter is not None
        ):
            return False
        bound = screening.float_bound(row)
        row.low, row.high = -bound, bound
        return bound < _SAFE_BOUND

    def _form(self, log: NodeLog, slot: int, layout_key: int, value: Any, seen: Any) -> Form:
        output_key = kernels.mix(log.key + log.epoch, slot)
        key = kernels.mix(output_key, layout_key)
        form: Form | None = self.forms.find(key)
        if form is not None:
            return form
        like: int = kernels.dtype_key(value) if seen is None else _dtype_key(value, seen)
        like = kernels.mix(output_key, like)
        treatment: Treatment | None = self.treatments.get(like)
        if treatment is None:
            treatment = self.treatments[like] = self.hooks.treat(log, slot, value, seen)
            treatment.key = like
        if seen is not None:
            form = rows.new_form(treatment, layout_key, seen.layout.shape, seen.layout.nbytes)
            if not treatment.keeps_value:
                form.copy_bytes = 0
            elif seen.remote is None:
                form.copy_bytes = treatment.adapter.copy_bytes(seen)
        elif treatment.nature == natures.ARRAY:
            form = rows.new_form(treatment, layout_key, value.shape, value.nbytes)
        else:
            form = rows.new_form(treatment, layout_key, (), treatment.raw_dtype.itemsize)
        if len(self.forms) >= _MOST_FORMS:
            self.forms = Table()  # one that is made again has the same key
        self.forms.put(key, form)
        return form

    def _track(self, row: Row, how: int, target: Any) -> int:
        """Know the value as this row from now on. Returns the bytes that it newly took."""
        nature = row.form.treatment.nature
        if how == codes.STORED:
            self.storage.note_write(target, row, False)
        elif nature == natures.ARRAY:
            if row.reads & codes.FLEETING and self._can_go_untracked(row):
                if row.is_owner:
                    return row.form.nbytes
                owner = kernels.owner_of(row.live)
                if owner is not None and self.storage.entry(owner) is not None:
                    return 0
            allocated = self.storage.adopt(row.live, row, how != codes.FOUND)
            if how == codes.IN_PLACE:
                self.storage.note_write(row.live, row, True)
            if row.form.traits & codes.TABLE:
                self.storage.note_parts(row.live, row)
            return allocated
        elif row.reads & codes.FLEETING:
            pass
        elif nature == natures.SCALAR or (
            nature == natures.FLOAT
            and row.live is not _NAN
            and not _is_among(row.live, rows.arguments_of(row))
        ):  # a float that was handed back, as by max(x, 0.0), may be a constant
            self.storage.add_scalar(row)
        return 0

    def _can_go_untracked(self, row: Row) -> bool:
        """Whether a temporary is too small to matter to the peak, and will not be looked for."""
        form = row.form
        if (
            row.where.keeping
            or form.nbytes > _MOST_FLEETING_BYTES
            or form.treatment.adapter is not None
        ):
            return False
        return row.copy is not None or not self.checks

    def _specialise(self, row: Row, guard: int) -> Specialisation:
        log = row.log
        operand: Operand
        output: Row
        found: Specialisation | None = self.by_guard.find(guard)
        if found is None:
            arguments = rows.arguments_of(row)
            found = Specialisation()
            found.log, found.guard, found.arguments = log, guard, _example(arguments)
            found.inputs, found.outputs = [], []
            for operand in rows.operands_in(arguments):
                found.inputs.append(operand.form)
            for output in rows.outputs_of(row):
                found.outputs.append(output.form)
            kernels.hide(found.inputs)
            kernels.hide(found.outputs)
            kernels.hide(found.arguments)
            found.count = found.nanos = found.stories = 0
            log.specialisation_count += 1
            if log.specialisation_count > _SPECIALISATIONS_EACH:
                self.spare_specialisations -= 1 + len(found.inputs) // 4
            if log.specialisation_count <= _SPECIALISATIONS_EACH or self.spare_specialisations >= 0:
                self.by_guard.put(guard, found)
                self.specialisations.append(found)
            else:
                self._note_edges(found)
        log.specialisation = found
        return found

    def _note_edges(self, specialisation: Specialisation) -> None:
        form: Form
        read = self.unfiled_edges.setdefault(specialisation.log, {})
        for form in specialisation.inputs:
            read[form.treatment] = read[form.writer] = None

    def _add_trend(self, row: Row) -> None:
        log = row.log
        if row.norm < 0 or row.form.treatment.slot or row.form.traits & codes.LEFTOVERS:
            return
        if log.trend is None:
            log.trend = bytearray()
        elif len(log.trend) >= 2 * _POINT_BYTES * self.trend_points:
            log.trend = bytearray(np.frombuffer(log.trend).reshape(-1, 3)[::2].tobytes())
            log.trend_stride *= 2
        kernels.add_doubles(log.trend, row.index, row.where.step.number, row.norm)
        log.next_trend = row.index + log.trend_stride


def _copies_blank(row: Row) -> bool:
    """Whether it only copies an array to which nothing has been written."""
    if type(row.first) is not Row or not row.log.is_move or row.log.is_view:
        return False
    first: Row = row.first
    is_alone: bool = len(rows.operands_in(rows.arguments_of(row))) == 1
    is_copy: bool = row.log.node.op_type in ("array", "asarray", "copy")
    return is_alone and is_copy and first.form.traits & codes.UNINITIALIZED != 0


def _is_view(row: Row, how: int) -> bool:
    is_array: bool = row.form.treatment.nature == natures.ARRAY
    return is_array and not row.is_owner and how <= codes.FOUND


def _probe(row: Row, seen: Any, how: int) -> Any:
    if not seen.is_readable:
        return None
    adapter: Any = adapter_for(type(row.live))
    health, norm = adapter.probe(seen) if seen.table is None else _count(row, seen.table, how)
    if row.form.traits & codes.INTEGRAL:
        row.low, row.high = adapter.bounds(seen)
    if norm is not None:
        row.norm = norm
        if not health.bad:
            row.low, row.high = -row.norm, row.norm
    return health


def _count(row: Row, table: Any, how: int) -> Any:
    """As with a large view of an array, a long column that an operand shares is not read again."""
    known: dict[Any, Any] = {}
    if (how == codes.COMPUTED and row.log.node.callee) or row.reads & codes.SHARING:
        for operand in rows.operands_in(rows.arguments_of(row)):
            if type(operand) is Row and operand.notes:
                known.update(operand.notes.get("long_columns", ()))
    health, norm = census(table, known)
    if table.long_columns:
        rows.note(row, "long_columns", table.long_columns)
    if health.bad:
        rows.note(row, "columns", {kind: table.bad_columns(kind) for kind in KINDS})
    return health, norm


def _repeats(seen: Any) -> Any:
    """Which axes are broadcast, since that decides the size of a copy."""
    return None if seen.array is None else tuple([not stride for stride in seen.array.strides])


def _dtype_key(value: Any, seen: Any) -> int:
    return hash(
        (seen.layout.dtype, seen.layout.shape == (), seen.missing, seen.unread, id(type(value)))
    )


def _traits_of(health: Any) -> int:
    return (codes.HAS_NAN if health[0] else 0) | (codes.HAS_INF if health[1] or health[2] else 0)


def _is_among(value: Any, arguments: list[Any]) -> bool:
    for argument in arguments:
        if argument is value or (type(argument) is Group and _is_among(value, argument.items)):
            return True
        if type(argument) is tuple and _is_among(value, list(argument)):
            return True
    return False


def _example(arguments: list[Any]) -> list[Any]:
    """Arguments with a Form for each tensor, so that they keep no row alive."""
    found = []
    for argument in arguments:
        if type(argument) is Row or type(argument) is Stale:
            found.append(argument.form)
        elif type(argument) is Group:
            found.append(argument.kind(_example(argument.items)))
        else:
            found.append(argument)
    return found

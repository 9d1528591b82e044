"""What is kept of a recording, within a budget counted in bytes and executions.

A run that fits is kept whole. Otherwise loops are thinned to every second, fourth, ... pass, which
leaves whole steps to look at. Each node's first execution, the last pass and whatever a finding
pins come before that sample, and a window always holds the latest executions.
"""

from __future__ import annotations

from collections import deque
from operator import attrgetter
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import describe
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Form, Group, LoopLog, Pass, Row, Stale, Step
from nbdebug.run.model import Array, Loop
from nbdebug.run.summary import summarize
from nbdebug.run.values import snapshot, snapshot_bytes

WINDOW = 2_048  # both are powers of two
PROFILE_WINDOW = 512  # with no values checked, there are no causes to trace back
MOST_ROWS = 100_000
_ROW_BYTES: int = 500  # roughly what an execution costs without its values
_ITEM_BYTES: int = 200  # and for each item of a list that it read
_SAMPLE_ROWS: int = 8_000
_HEAVY_SAMPLE_ROWS: int = 1_000  # for a loop whose outputs outgrow the budget
_SAMPLE_PASSES: int = 200
_MOST_SUMMARISED: int = 1 << 24  # elements; a summary of more would take seconds
_MOST_PINNED_CAUSES: int = 200
_RETIRED: int = 32  # a power of two


class Retention:
    budget: int
    small_bytes: int  # a value of up to this size is always copied, for the window
    largest_copy: int
    limit: int
    pinning_limit: int
    most_rows: int
    used: int
    claimed: int  # of a budget that a history shares
    claim: Any  # given the bytes that are needed, it makes room and says how many are granted
    window: list[Row | None]
    window_size: int
    retired: list[Row | None]  # the last to leave the window, which its oldest may have as operands
    retired_at: int
    kept: list[Row]
    spare_rows: int  # those of `kept` that are not pinned
    loops: list[LoopLog]
    steps: list[Step]  # those that are sampled
    step_count: int
    outside: Pass
    offered_bytes: int
    offered_rows: int
    output_bytes: int
    watch_stride: int
    pinning_until: int  # executions up to this id are pinned as they come
    step_values: Any
    step_bytes: int

    def __init__(self, budget: int, window_size: int) -> None:
        self.budget, self.most_rows = budget, MOST_ROWS
        # A sixteenth is the window's, and an eighth is saved for findings and final values.
        self.small_bytes = min(8_192, budget // 16 // WINDOW)
        self.largest_copy = budget // 4
        self.limit, self.pinning_limit = budget * 13 // 16, budget * 15 // 16
        self.window, self.window_size = [None] * window_size, window_size
        self.retired, self.retired_at = [None] * _RETIRED, 0
        self.kept, self.loops, self.steps, self.step_values = [], [], [], deque()
        self.used = self.spare_rows = self.step_count = self.step_bytes = 0
        self.offered_bytes = self.offered_rows = self.output_bytes = 0
        self.watch_stride, self.claimed, self.claim = 1, budget, None
        self.pinning_until = -1
        no_loop = LoopLog(Loop(""))
        self.outside = rows.new_pass(no_loop, 0, -1, None, rows.new_step(no_loop, -1, 0, 0), True)

    def add_loop(self, loop: Loop) -> LoopLog:
        log = LoopLog(loop)
        self.loops.append(log)
        return log

    def begin_pass(self, log: LoopLog, number: int, length: int, outer: Pass) -> Pass:
        ordinal, step, is_outermost = log.begun, outer.step, outer is self.outside
        log.begun += 1
        if number >= log.passes:
            log.passes = number + 1
        if not (is_outermost or outer.keeping):
            return rows.new_pass(log, number, length, outer, step, False)
        if number == 0:
            log.bytes_at_start, log.rows_at_start = self.offered_bytes, self.offered_rows
            log.output_at_start = self.output_bytes
        elif number == 1 and length > 0 and log.stride == 1:
            self._plan(log, length)
        # Only the first time that a loop runs is its last pass special.
        is_last: bool = number + 1 == length and (number == ordinal or not is_outermost)
        keeping: bool = is_last or ordinal % log.stride == 0 or (number == 0 and not is_outermost)
        if is_outermost:
            self.step_count += 1
            step = rows.new_step(log, number, ordinal, self.step_count)
            step.is_pinned = is_last
        if not keeping:
            step.is_whole, step.log.is_thinned = False, True
        return rows.new_pass(log, number, length, outer, step, keeping)

    def _plan(self, log: LoopLog, length: int) -> None:
        """Thin a loop from the start if its first pass shows that all of them will not fit."""
        nbytes, count = (
            self.offered_bytes - log.bytes_at_start,
            self.offered_rows - log.rows_at_start,
        )
        left: float = length - 1
        # With or without their values, as under `-p`, the same runs count as long.
        is_heavy: bool = left * (self.output_bytes - log.output_at_start) > self.limit
        most: int = _SAMPLE_ROWS if is_heavy else self.most_rows - len(self.kept)
        if self.used + left * nbytes <= self.limit and left * count <= most:
            return
        sample = _HEAVY_SAMPLE_ROWS if is_heavy else _SAMPLE_ROWS
        passes: int = min(self.budget // 8 // nbytes, sample // count) if count else 1
        while log.stride <= length // max(1, min(passes, _SAMPLE_PASSES)):
            log.stride *= 2

    def add(self, row: Row, is_crowded: bool) -> None:
        """Put a new execution in the window, and keep it with its values if the policy wants it.

        `is_crowded` says that the program is collecting arrays, whose copies would add up.
        """
        at = row.id & self.window_size - 1
        oldest: Row | None = self.window[at]
        self.window[at] = row
        kernels.prefetch(self.window, at)
        if oldest is not None and not oldest.kept:
            rows.drop_arguments(oldest)
            if is_crowded and oldest.form.treatment.nature == natures.ARRAY:
                oldest.copy = None
            self.retired[self.retired_at] = oldest
            self.retired_at = (self.retired_at + 1) & (_RETIRED - 1)
        where, index = row.where, row.index
        reasons: int = 0
        # Powers of two sample a step that is too long to keep, and cost little.
        if where.keeping or (
            not index & (index - 1) and where.step.is_sampled and not where.step.is_whole
        ):
            reasons = codes.SAMPLED
        if row.form.treatment.is_selected and index % self.watch_stride == 0:
            reasons |= codes.WATCHED
        if index == 0 or row.id <= self.pinning_until:
            reasons |= codes.PINNED
        if reasons:
            self._offer(row, reasons)

    def unused_row(self) -> Row:
        """One that nothing refers to any more: making and freeing a row is a tenth of an op."""
        row: Row | None = self.retired[self.retired_at]
        if row is None or row.arity or kernels.is_shared(row):
            return rows.new_row()
        self.retired[self.retired_at] = None
        return rows.cleared(row)

    def _offer(self, row: Row, reasons: int) -> None:
        where, step, nbytes = row.where, row.where.step, self._cost(row, True)
        if where.keeping and not row.log.is_feed:
            self.offered_bytes += nbytes
            self.offered_rows += 1
            self.output_bytes += row.form.nbytes
        is_urgent: bool = reasons & codes.PINNED != 0 or step.is_pinned
        has_room = self._make_room(nbytes, step, is_urgent, self.limit)
        if not has_room and not reasons & codes.PINNED:
            step.is_whole, step.log.is_thinned = False, True
            self._set_keeping(where, False)
            return
        self._keep(row, reasons, has_room)
        if reasons & codes.SAMPLED and not step.is_sampled:
            step.is_sampled = True
            self.steps.append(step)

    def pin(self, row: Row) -> None:
        """Keep an execution to the end. If it is being recorded, copy its values if they fit."""
        nbytes = self._cost(row, True) - row.charge
        self._keep(
            row, codes.PINNED, self._make_room(nbytes, row.where.step, True, self.pinning_limit)
        )

    def pin_causes(self, row: Row) -> None:
        """Pin the nearest ancestors of an execution that are still in the window."""
        queue, seen = deque([row]), {row.id}
        while queue and len(seen) <= _MOST_PINNED_CAUSES and self.used < self.pinning_limit:
            for operand in rows.operands_in(rows.arguments_of(queue.popleft())):
                for output in (
                    (operand.row, operand.write) if type(operand) is Stale else (operand,)
                ):
                    cause = self.in_window(output.id)
                    if cause is not None and cause.id not in seen:
                        seen.add(cause.id)
                        queue.append(cause)
                        self._keep(cause, codes.PINNED, True)

    def pin_window(self) -> None:
        row: Row | None
        for row in self.window:
            if row is not None and self.used < self.pinning_limit:
                self._keep(row, codes.PINNED, True)

    def in_window(self, execution_id: int) -> Row | None:
        row: Row | None = self.window[execution_id & self.window_size - 1]
        return row if row is not None and row.id == execution_id else None

    def keep_rest_of_step(self, where: Pass) -> None:
        where.step.is_pinned = True
        self._set_keeping(where, True)

    def hold_for_step(self, row: Row) -> None:
        """Copy a value until its step is over, in case the program is stopped in that step."""
        old: Row
        held, nbytes = self.step_values, row.form.copy_bytes
        if nbytes > self.largest_copy:
            return
        while held and (
            held[0].where.step is not row.where.step or self.step_bytes + nbytes > self.budget // 4
        ):
            old = held.popleft()
            self.step_bytes -= old.form.copy_bytes
            self.used -= old.form.copy_bytes
            if not old.kept:
                old.copy = None
        if self.reserve(nbytes, row.where.step):
            copy_value(row)
            held.append(row)
            self.step_bytes += nbytes

    def reserve(self, nbytes: int, step: Step) -> bool:
        """Find room for a finding's values or a final one, at the sample's expense."""
        fits = self._make_room(nbytes, step, True, self.pinning_limit)
        if fits:
            self.used += nbytes
        return fits

    def copy(self, array: Array, step: Step) -> Array | None:
        nbytes = snapshot_bytes(array)
        return (
            snapshot(array) if nbytes <= self.largest_copy and self.reserve(nbytes, step) else None
        )

    def executions(self) -> list[Row]:
        """The first row of each execution that is kept or in the window, in order."""
        row: Row | None
        found = self.kept.copy()
        for row in self.window:
            if row is not None and not row.kept:
                found.append(row)
        found.sort(key=attrgetter("id"))
        return found

    def close(self) -> None:
        self.kept, self.window, self.steps = [], [None] * self.window_size, []
        self.retired = [None] * _RETIRED
        self.step_values.clear()

    def _cost(self, row: Row, counts_uncopied: bool) -> int:
        nbytes = _ROW_BYTES
        if row.arity and type(row.first) is Group:
            nbytes += _ITEM_BYTES * len(row.first.items)
        output: Row | None = row
        while output is not None:
            form = output.form
            if form.treatment.keeps_value and form.copy_bytes <= self.largest_copy:
                if output.copy is not None or (counts_uncopied and _is_copyable(output)):
                    nbytes += form.copy_bytes
            output = output.sibling
        return nbytes

    def _keep(self, row: Row, reasons: int, has_room: bool) -> None:
        output: Row | None = row
        while output is not None:
            if not has_room and output.form.copy_bytes > _ROW_BYTES and _is_copyable(output):
                if self.used > self.pinning_limit and not row.kept:
                    output.copy = None  # even small copies add up, over very many nodes
            if output.copy is None and _is_copyable(output):
                if output.form.copy_bytes > self.largest_copy:
                    _explain(output, "too_large", reasons & codes.PINNED != 0)
                elif has_room:
                    copy_value(output)
                else:
                    _explain(output, "budget", True)
            output = output.sibling
        nbytes = self._cost(row, False)
        self.used += nbytes - row.charge
        if not row.kept:
            self.kept.append(row)
            self.spare_rows += 1
        if reasons & codes.PINNED and not row.kept & codes.PINNED:
            self.spare_rows -= 1
        row.charge, row.kept = nbytes, row.kept | reasons

    def _set_keeping(self, where: Pass, keeping: bool) -> None:
        where.keeping = keeping
        while where.outer is not None and where.outer is not self.outside:
            where = where.outer
            where.keeping = keeping

    def _fits(self, nbytes: int, limit: int) -> bool:
        return self.used + nbytes <= limit and len(self.kept) < self.most_rows

    def _make_room(self, nbytes: int, current: Step, is_urgent: bool, limit: int) -> bool:
        if self.used + nbytes > self.claimed and self.claim is not None:
            self.claimed = self.claim(self.used + nbytes)
        if self._fits(nbytes, limit):
            return True
        if self.spare_rows:
            # Halve the sample a few times at once, so that it is not copied in and out for ever.
            self._thin_loops(current, 3)
            while not self._fits(nbytes, limit) and (
                self._thin_loops(current, 1) or self._thin_watched()
            ):
                pass
            if is_urgent and not self._fits(nbytes, limit):
                self._evict(nbytes + limit // 64, current, limit)
        return self.used + nbytes <= limit and (is_urgent or self._fits(nbytes, limit))

    def _thin_loops(self, current: Step, times: int) -> bool:
        """Drop every other kept step of the loop that has most of them. False if none has any."""
        step: Step
        log: LoopLog
        row: Row
        has_thinned = False
        for _ in range(times):
            spare: dict[LoopLog, list[Step]] = {}
            for step in self.steps:
                if step.ordinal and step.is_sampled and not step.is_pinned and step is not current:
                    spare.setdefault(step.log, []).append(step)
            if not spare:
                break
            steps = max(spare.values(), key=len)
            log = steps[0].log
            log.stride *= 2
            has_thinned = log.is_thinned = True
            for step in steps:
                if step.ordinal % log.stride:
                    step.is_sampled = step.is_whole = False
        if has_thinned:
            self.steps = [step for step in self.steps if step.is_sampled]
            for row in self.kept:
                if not row.where.step.is_sampled:
                    self._drop(row, codes.SAMPLED)
            self._compact()
        return has_thinned

    def _thin_watched(self) -> bool:
        row: Row
        spare = [row for row in self.kept if row.kept & codes.WATCHED and row.kept < codes.PINNED]
        if spare:
            self.watch_stride *= 2
        for row in spare:
            if row.index % self.watch_stride:
                self._drop(row, codes.WATCHED | codes.SAMPLED)
        self._compact()
        return bool(spare)

    def _evict(self, nbytes: int, current: Step, limit: int) -> None:
        """Drop the latest rows of any step: pinned steps after the others, the current one last."""
        row: Row
        most = self.most_rows - self.most_rows // 64
        count: int = len(self.kept)
        for rank in range(3):
            for row in reversed(self.kept):
                if self.used + nbytes <= limit and count < most:
                    break
                step = row.where.step
                if row.kept and rank == (2 if step is current else 1 if step.is_pinned else 0):
                    self._drop(row, codes.WATCHED | codes.SAMPLED)
                    count -= row.kept == 0
        self._compact()

    def _drop(self, row: Row, reasons: int) -> None:
        """Take away some reasons to keep an execution, and let it go if none is left."""
        if not row.kept & reasons:
            return
        row.kept &= ~reasons
        if row.kept:
            return
        self.used -= row.charge
        self.spare_rows -= 1
        row.charge = 0
        row.where.step.is_whole, row.where.step.log.is_thinned = False, True
        if self.in_window(row.id) is None:
            rows.drop_arguments(row)
        output: Row | None = row
        while output is not None:
            if output.form.copy_bytes > self.small_bytes and output.form.shape:
                output.copy = None
            output = output.sibling

    def _compact(self) -> None:
        row: Row
        kept = []
        for row in self.kept:
            if row.kept:
                kept.append(row)
        self.kept = kept


def copy_value(row: Row) -> None:
    adapter = row.form.treatment.adapter
    row.copy = kernels.copy(row.live) if adapter is None else adapter.copy(row.seen)


def _is_copyable(row: Row) -> bool:
    form: Form = row.form
    return (
        row.live is not None
        and form.treatment.keeps_value
        and form.treatment.nature == natures.ARRAY
        and not form.traits & codes.UNINITIALIZED
    )


def _explain(row: Row, missing: str, summarises: bool) -> None:
    rows.note(row, "missing", missing)
    row.where.step.lacks_values = True
    if row.form.traits & codes.TABLE:
        return
    if summarises and row.form.size <= _MOST_SUMMARISED and "stored_summary" not in row.notes:
        rows.note(row, "stored_summary", summarize(describe(row.live).elements))

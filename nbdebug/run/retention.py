"""What is kept of a recording, within a budget counted in bytes and executions.

A run that fits is kept whole. Otherwise loops are thinned to every second, fourth, ... pass, which
leaves whole steps to look at. Each node's first execution, the last pass and whatever a finding
pins come before that sample, and a window always holds the latest executions.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence

from nbdebug.run.live import (
    Brief,
    LoopLog,
    Output,
    Pass,
    Record,
    Stale,
    Step,
    as_record,
    tensors_in,
)
from nbdebug.run.model import Array, Loop
from nbdebug.run.summary import summarize
from nbdebug.run.values import snapshot, snapshot_bytes

WINDOW = 2_048
PROFILE_WINDOW = 512  # with no values checked, there are no causes to trace back
MOST_RECORDS = 100_000
RECORD_BYTES = 500  # roughly what a record costs without its values
_SAMPLE_RECORDS = 8_000
_HEAVY_SAMPLE_RECORDS = 1_000  # for a loop whose outputs outgrow the budget
_SAMPLE_PASSES = 200
_MOST_SUMMARISED = 1 << 24  # elements; a summary of more would take seconds
_MOST_PINNED_CAUSES = 200


class Retention:
    def __init__(self, budget: int, window: int = WINDOW) -> None:
        self.budget = budget
        # A sixteenth is the window's, and an eighth is saved for findings and final values.
        self.small_bytes = min(8_192, budget // 16 // WINDOW)
        self.largest_copy = budget // 4
        self._pinning_limit = budget * 15 // 16
        self._limit = budget * 13 // 16
        self.window: deque[Record | Brief] = deque(maxlen=window)
        self.kept: dict[int, Record] = {}
        self._charges: dict[int, int] = {}  # bytes, for each kept record
        self._essential: set[int] = set()
        self.used = 0
        self.loops: list[LoopLog] = []
        no_loop = LoopLog(Loop(""))
        self.outside = Pass(no_loop, 0, None, None, Step(no_loop, None), keeping=True)
        self._offered_bytes = self._offered_records = self._output_bytes = 0
        self._watched_ids: list[int] = []
        self._watch_stride = 1
        self._step_values: deque[tuple[Output, int]] = deque()
        self._step_bytes = 0

    def add_loop(self, loop: Loop) -> LoopLog:
        self.loops.append(log := LoopLog(loop))
        return log

    def begin_pass(self, log: LoopLog, number: int, length: int | None, outer: Pass) -> Pass:
        ordinal, log.begun = log.begun, log.begun + 1
        if number >= log.loop.passes:
            log.loop.passes = number + 1
        outermost = outer is self.outside
        if not (outermost or outer.keeping):
            return Pass(log, number, length, outer, outer.step, False)
        if number == 0:
            log.offered_at_start = self._offered_bytes, self._offered_records, self._output_bytes
        elif number == 1 and length and log.stride == 1:
            self._plan(log, length)
        # Only the first time that a loop runs is its last pass special.
        is_last = number + 1 == length and (number == ordinal or not outermost)
        keeping = is_last or ordinal % log.stride == 0 or (number == 0 and not outermost)
        step = Step(log, number, ordinal, pinned=is_last) if outermost else outer.step
        if not keeping:
            step.whole, step.log.thinned = False, True
        return Pass(log, number, length, outer, step, keeping)

    def _plan(self, log: LoopLog, length: int) -> None:
        """Thin a loop from the start if its first pass shows that all of them will not fit."""
        nbytes = self._offered_bytes - log.offered_at_start[0]
        records = self._offered_records - log.offered_at_start[1]
        left = length - 1
        # With or without their values, as under `-p`, the same runs count as long.
        is_heavy = left * (self._output_bytes - log.offered_at_start[2]) > self._limit
        most = _SAMPLE_RECORDS if is_heavy else MOST_RECORDS - len(self.kept)
        if self.used + left * nbytes <= self._limit and left * records <= most:
            return
        sample = _HEAVY_SAMPLE_RECORDS if is_heavy else _SAMPLE_RECORDS
        passes = min(self.budget // 8 // nbytes, sample // records) if records else 1
        log.stride = 1 << (length // max(1, min(passes, _SAMPLE_PASSES))).bit_length()

    def offer(self, record: Record, arrays: Sequence[Array | None], selected: bool) -> None:
        """Keep a record and copies of its watched arrays if the policy wants them."""
        where, index = record.where, record.execution_index
        nbytes = RECORD_BYTES + sum(map(self._cost, arrays))
        if where.keeping:
            self._count_offer(record, nbytes)
        essential = index == 0
        watched = selected and index % self._watch_stride == 0
        sampled = where.keeping or _samples_long_step(where, index)
        if not (essential or watched or sampled):
            return
        if self._make_room(nbytes, where.step, essential or where.step.pinned):
            self._keep(record, arrays, essential)
        elif essential:
            self._summarise(record, arrays)
            self._keep(record, (), essential)
        else:
            self._close(where)
            return
        if watched:
            self._watched_ids.append(record.id)
        if sampled:
            self._join(where.step, record.id)

    def offer_brief(self, brief: Brief, uncopied: Array | None) -> None:
        """As `offer`, for an execution that took the short way."""
        output = brief[0]
        where, key = output.where, output.id
        if not (where.keeping or _samples_long_step(where, output.index)):
            return
        nbytes = RECORD_BYTES + (0 if output.copy is None else output.layout.nbytes)
        is_routine = where.keeping and uncopied is None and len(self.kept) < MOST_RECORDS
        if not is_routine or self.used + nbytes > self._limit:
            self.offer(as_record(brief), [output.value if uncopied is None else uncopied], False)
            return
        self.kept[key] = record = as_record(brief)
        self._charges[key] = nbytes
        self._count_offer(record, nbytes)
        self.used += nbytes
        self._join(where.step, key)

    def hold_for_step(self, output: Output, array: Array) -> None:
        """Copy a value until its step is over, in case the program is stopped in that step."""
        held, nbytes = self._step_values, self._cost(array)
        while held and (
            held[0][0].where.step is not output.where.step
            or self._step_bytes + nbytes > self.budget // 4
        ):
            old, old_bytes = held.popleft()
            self._step_bytes -= old_bytes
            self.used -= old_bytes
            if old.id not in self.kept:
                old.value = None
        if nbytes and self._make_room(nbytes, output.where.step, True, self._pinning_limit):
            output.value = snapshot(array)
            held.append((output, nbytes))
            self._step_bytes += nbytes
            self.used += nbytes

    def pin(self, record: Record, arrays: Sequence[Array | None] = ()) -> None:
        """Keep a record to the end, with copies of these arrays if there is room."""
        if not self.reserve(sum(map(self._cost, arrays)), record.where.step, charge=False):
            self._summarise(record, arrays)
            arrays = ()
        self._keep(record, arrays, essential=True)

    def pin_causes(self, record: Record) -> None:
        """Pin the nearest ancestors of a record that are still in the window."""
        recent = {other.id: other for other in self.recent()}
        queue, pinned = deque([record]), 0
        while queue and pinned < _MOST_PINNED_CAUSES and self.used < self._pinning_limit:
            for operand in tensors_in(queue.popleft().arguments):
                both = (operand.output, operand.write) if isinstance(operand, Stale) else (operand,)
                for output in both:
                    if cause := recent.pop(output.id, None):
                        self._keep(cause, (), essential=True)
                        queue.append(cause)
                        pinned += 1

    def pin_window(self) -> None:
        for record in self.recent():
            if self.used < self._pinning_limit:
                self._keep(record, (), essential=True)

    def keep_rest_of_step(self, where: Pass) -> None:
        where.step.pinned = True
        for level in self._levels(where):
            level.keeping = True

    def reserve(self, nbytes: int, step: Step, *, charge: bool = True) -> bool:
        """Find room for a finding's values or a final one, at the sample's expense."""
        fits = self._make_room(nbytes, step, True, self._pinning_limit)
        if fits and charge:
            self.used += nbytes
        return fits

    def copy(self, array: Array, step: Step) -> Array | None:
        nbytes = snapshot_bytes(array)
        return (
            snapshot(array) if nbytes <= self.largest_copy and self.reserve(nbytes, step) else None
        )

    def recent(self) -> list[Record]:
        return list(map(as_record, list(self.window)))

    def records(self) -> list[Record]:
        by_id = {record.id: record for record in self.recent()} | self.kept
        return [by_id[key] for key in sorted(by_id)]

    def close(self) -> None:
        for held in (self.kept, self._charges, self._essential, self.window, self._step_values):
            held.clear()

    def _count_offer(self, record: Record, nbytes: int) -> None:
        if record.log.node.kind != "feed":
            self._offered_bytes += nbytes
            self._offered_records += 1
            for output in record.outputs:
                self._output_bytes += output.layout.nbytes

    def _cost(self, array: Array | None) -> int:
        nbytes = 0 if array is None else snapshot_bytes(array)
        return nbytes if nbytes <= self.largest_copy else 0

    def _keep(self, record: Record, arrays: Sequence[Array | None], essential: bool) -> None:
        for output, array in zip(record.outputs, arrays, strict=False):
            if array is None or output.copy is not None:
                continue
            if snapshot_bytes(array) <= self.largest_copy:
                output.copy = snapshot(array)
            else:
                _explain(output, array, "too_large", summarise=essential)
        nbytes = RECORD_BYTES + sum([self._cost(output.value) for output in record.outputs])
        self.used += nbytes - self._charges.get(record.id, 0)
        self.kept[record.id], self._charges[record.id] = record, nbytes
        if essential:
            self._essential.add(record.id)

    def _summarise(self, record: Record, arrays: Sequence[Array | None]) -> None:
        for output, array in zip(record.outputs, arrays, strict=False):
            if array is not None and output.value is None:
                _explain(output, array, "budget", summarise=True)

    def _join(self, step: Step, record_id: int) -> None:
        if step.record_ids is None:
            step.record_ids = []
            step.log.steps.append(step)
        step.record_ids.append(record_id)

    def _close(self, where: Pass) -> None:
        where.step.whole, where.step.log.thinned = False, True
        for level in self._levels(where):
            level.keeping = False

    def _levels(self, where: Pass) -> Iterable[Pass]:
        yield where
        while where.outer is not None and where.outer is not self.outside:
            yield (where := where.outer)

    def _make_room(self, nbytes: int, current: Step, urgent: bool, limit: int = 0) -> bool:
        limit = limit or self._limit
        if self.used + nbytes <= limit and len(self.kept) < MOST_RECORDS:
            return True

        def fits() -> bool:
            return self.used + nbytes <= limit and len(self.kept) < MOST_RECORDS

        # Halve the sample a few times at once, so that it is not copied in and out for ever.
        for _ in range(3):
            self._thin_loops(current)
        while not fits() and (self._thin_loops(current) or self._thin_watched()):
            pass
        if urgent and not fits():
            steps = [step for log in (self.outside.log, *self.loops) for step in log.steps]
            for step in sorted(steps, key=lambda step: (step is current, step.pinned)):
                while step.record_ids and not fits():
                    if self._drop(step.record_ids.pop()):
                        step.whole, step.log.thinned = False, True
        return self.used + nbytes <= limit and (urgent or fits())

    def _thin_loops(self, current: Step) -> bool:
        """Drop every other kept step of the loop that has most of them. False if none has any."""

        def spare(log: LoopLog) -> list[Step]:
            return [s for s in log.steps if s.ordinal and not s.pinned and s is not current]

        log = max(self.loops, key=lambda log: len(spare(log)), default=None)
        if log is None or not (steps := spare(log)):
            return False
        log.stride *= 2
        log.thinned = True
        dropped = {step for step in steps if step.ordinal % log.stride}
        log.steps = [step for step in log.steps if step not in dropped]
        watched = set(self._watched_ids)
        for step in dropped:
            record_ids, step.record_ids, step.whole = step.record_ids, None, False
            for record_id in record_ids or ():
                if record_id not in watched:
                    self._drop(record_id)
        return True

    def _thin_watched(self) -> bool:
        spare = [key for key in self._watched_ids if key in self.kept]
        spare = [key for key in spare if key not in self._essential]
        if not spare:
            return False
        self._watch_stride *= 2
        self._watched_ids = []
        for key in spare:
            record = self.kept[key]
            if record.execution_index % self._watch_stride:
                record.where.step.whole, record.where.step.log.thinned = False, True
                self._drop(key)
            else:
                self._watched_ids.append(key)
        return True

    def _drop(self, record_id: int) -> bool:
        if record_id not in self.kept or record_id in self._essential:
            return False
        self.used -= self._charges.pop(record_id)
        for output in self.kept.pop(record_id).outputs:
            if output.value is not None and output.value.nbytes > self.small_bytes:
                output.value = None
        return True


def _samples_long_step(where: Pass, index: int) -> bool:
    """Powers of two sample a step that is too long to keep, and cost little."""
    return not (index & (index - 1) or where.step.whole or where.step.record_ids is None)


def _explain(output: Output, array: Array, missing: str, *, summarise: bool) -> None:
    summary = output.facts.summary
    if summary is None and summarise and array.size <= _MOST_SUMMARISED:
        summary = summarize(array)
    output.facts = output.facts._replace(missing=missing, summary=summary)

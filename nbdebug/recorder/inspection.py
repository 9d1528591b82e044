"""Showing an execution to the live checks, and keeping the evidence for what they observe."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug.arrays.adapter import describe
from nbdebug.arrays.census import census
from nbdebug.checks import screens
from nbdebug.checks.registry import (
    Check,
    LiveTensor,
    Observation,
    RunningTotal,
    checks_for,
    tensors_in,
)
from nbdebug.recorder import codes, filling, leftovers, rows
from nbdebug.recorder.retention import Retention
from nbdebug.recorder.rows import Group, NodeLog, Row, Stale
from nbdebug.recorder.storage import Storage
from nbdebug.run.health import check, count_of, kinds_in
from nbdebug.run.interrupts import in_own_context
from nbdebug.run.model import Array, Node
from nbdebug.run.tables import Table

_HISTORIES_KEPT = 4
_EFFECTS_KEPT = 16
_EFFECT_EXECUTIONS = 48
_FREE_LOOKS = 16  # for each node, of operands with up to _LOOK_ELEMENTS
_LOOK_ELEMENTS = 2_048
_LARGEST_DENSE = 1 << 20  # bytes of a sparse operand


@dataclass(slots=True, eq=False)
class LiveEvent:
    kind: str
    row: Row
    operands: tuple[Array | None, ...]
    details: dict[str, Any]
    variables: dict[str, float]


class _Tensor(LiveTensor):
    def __init__(self, op: Execution, operand: Row | Stale) -> None:
        self._op, self.row = op, rows.row_of(operand)
        row = self.row
        self.node, self.slot = row.log.node, row.form.treatment.slot
        self.layout, self.health = operand.form.layout(), row.health
        self.norm = None if row.norm < 0 else row.norm
        self.snapshot = rows.value_of(row)
        self.writer = _tensor(op, operand.write) if isinstance(operand, Stale) else None
        self.is_uninitialized = bool(row.form.traits & codes.UNINITIALIZED)
        self.is_from_this_pass = row.where is op.where

    def now(self) -> Array | None:
        return self._op.readable(self._op.storage.current_value(self.row))

    def before(self) -> Array | None:
        live = self.now()
        if self.row.address in self._op.written_tables and self.row.form.treatment.adapter:
            live = None  # its adapter may give a copy, which shares memory with nothing
        if live is not None and not any(np.may_share_memory(live, w) for w in self._op.written):
            return live
        return None if self.writer else self.snapshot

    def bad_columns(self, kind: str) -> dict[str, int]:
        if kind not in kinds_in(self.layout):
            return {}
        value = self.before() if self.writer else None
        count = count_of(self.health if value is None else check(value)[0], kind)
        return {"": max(count, 1)} if count or (self.writer and value is None) else {}

    def has_unseen_bad_values(self) -> bool:
        array = self.before()
        return array is not None and array is not self.snapshot and check(array)[0].bad > 0

    def written(self) -> Array | None:
        storage = self._op.storage
        array = storage.current_value(self.row)
        blank = None if array is None else storage.blank_of(storage.entry(array))
        if blank is None or blank.log is None:
            return None
        mask: Array | None = blank.mask_of(array, False)
        if mask is None or not (self._is_written_now or blank.is_untouched(storage.owner(array))):
            self.assume_written()
            return None
        return mask

    @property
    def _is_written_now(self) -> bool:
        array = self.now()
        return array is not None and any(np.may_share_memory(array, w) for w in self._op.written)

    def assume_written(self) -> None:
        storage = self._op.storage
        entry = storage.entry(storage.current_value(self.row))
        if (blank := storage.blank_of(entry)) and blank.log is not None:
            blank.log.muted |= screens.UNWRITTEN
            blank.doubt()


class _Table(_Tensor):
    """`now` and `before` give its numbers as a dense array, where they can be one."""

    @cached_property
    def _live(self) -> Table | None:
        value = None if self.row.seen else self._op.storage.current_value(self.row)
        table: Table | None = (self.row.seen or describe(value)).table
        return table

    @property
    def _is_overwritten(self) -> bool:
        return self.row.live is None and self.row.address in self._op.written_tables

    def table(self) -> Table | None:
        if self._live is not None and not self._is_overwritten:
            return self._live
        kept: Table | None = rows.table_of(self.row)
        return kept if kept and kept.kept is None and not self.writer else None

    def now(self) -> Array | None:
        return self._live.dense() if self._live else None

    def before(self) -> Array | None:
        table = self.table()
        return table.dense() if table else None

    def bad_columns(self, kind: str) -> dict[str, int]:
        if self.writer and any(self.layout[3:5]) and (table := self.table()):
            if len(table.nan) != table.names.length:
                census(table)
            return table.bad_columns(kind)
        counts: dict[str, int] = (self.row.notes or {}).get("columns", {}).get(kind, {})
        return counts

    def has_unseen_bad_values(self) -> bool:
        is_live = self._live is not None and not self._is_overwritten
        return is_live and self._live is not None and census(self._live)[0].bad > 0


def _tensor(op: Execution, operand: Row | Stale) -> _Tensor:
    return (_Table if operand.form.traits & codes.TABLE else _Tensor)(op, operand)


class Execution:
    """The `LiveOp` for a row that is being recorded. Close it, since it holds live arrays."""

    def __init__(self, inspector: Inspector, row: Row, target: Any) -> None:
        self._inspector, self.storage, self.where = inspector, inspector.storage, row.where
        self.node, self.index = row.log.node, row.log.count - 1
        total = row.log.total
        self.running_total = (
            None
            if total is None
            else RunningTotal(total.value, total.exact, total.peak, total.terms)
        )
        outputs = rows.outputs_of(row)
        self.arguments = list(map(self._argument, rows.arguments_of(row)))
        self.operands = list(tensors_in(self.arguments))
        self.outputs: list[LiveTensor] = [_tensor(self, output) for output in outputs]
        is_plain = len(outputs) == 1 and not row.form.traits & codes.UNINITIALIZED
        self._result = row.live if is_plain else None
        read = {rows.row_of(each).address for each in rows.operands_in(rows.arguments_of(row))}
        # A graph's kernels hand arrays on, but never write to them. A store's output is a new view,
        # which may have the address of the temporary that was stored.
        can_reuse = target is None and not row.log.output_dtypes
        reused = [output.live for output in outputs if can_reuse and output.address in read]
        self.is_in_place = bool(reused)
        written = reused if target is None else [target]
        self.written_tables = set(map(id, written))
        arrays = (self.readable(value) for value in written if describe(value).table is None)
        self.written = [array for array in arrays if array is not None and array.shape]

    @property
    def result(self) -> Array | None:
        is_table = self._result is not None and self.outputs[0].layout.container
        return self.outputs[0].now() if is_table else self.readable(self._result)

    def readable(self, value: Any) -> Array | None:
        seen = None if value is None else describe(value)
        seen = seen.fetched() if seen and self._inspector.fetches else seen
        return None if seen is None or seen.missing or seen.mask is not None else seen.array

    def __enter__(self) -> Execution:
        return self

    def __exit__(self, *_: object) -> None:
        self._result = None
        self.written, self.arguments, self.operands, self.outputs = [], [], [], []

    def _argument(self, argument: Any) -> Any:
        if type(argument) is Group:
            return argument.kind(map(self._argument, argument.items))
        return _tensor(self, argument) if type(argument) in (Row, Stale) else argument

    def value(self, argument: Any) -> Any:
        if isinstance(argument, LiveTensor):
            is_current = argument.writer is None and argument.snapshot is not None
            return argument.snapshot if is_current else argument.before()
        is_group = type(argument) is tuple or type(argument) is list
        return type(argument)(map(self.value, argument)) if is_group else argument

    def is_marker(self, number: Any) -> bool:
        return type(number) is not float or id(number) in self._inspector.markers

    def skip(self, reason: str) -> None:
        self._inspector.on_skip(self.node, reason)


class Inspector:
    def __init__(
        self, storage: Storage, retention: Retention, on_skip: Callable[[Node, str], None]
    ) -> None:
        self.events: list[LiveEvent] = []
        self.markers: dict[int, float] = {}  # by id: the NaNs and infinities that were spelt out
        self.call_numbers: Callable[[], dict[str, float]] = dict  # of the call that is running
        self.storage, self._retention, self.on_skip = storage, retention, on_skip
        self._checks: dict[tuple[NodeLog, type[Check]], Check] = {}
        self._look_costs: dict[NodeLog, int] = {}
        self._histories_left, self._effects_left = _HISTORIES_KEPT, _EFFECTS_KEPT
        self.fetches = False  # operands, from an accelerator

    def screens_for(self, node: Node, dtype: str) -> int:
        found = 0
        for _, screen in checks_for(node, dtype):
            found |= screen
        if leftovers.leaves_out(node):
            return found | screens.UNWRITTEN
        return found & ~screens.UNWRITTEN  # the core asks for this one itself

    @in_own_context
    def inspect(self, row: Row, tripped: int, target: Any) -> None:
        log, finished, unfinished = row.log, 0, 0
        with Execution(self, row, target) as op:
            if tripped & screens.SAMPLED:
                self._count_look(row, op)
            for kind, screen in checks_for(log.node, row.form.treatment.dtype):
                check = self._checks.get((log, kind))
                if screen & tripped and not (check and check.is_done):
                    check = check or kind()
                    # The sampled checks redo arithmetic, which must not warn or raise. The others
                    # ask which errors the program itself has silenced.
                    with np.errstate(all="ignore" if screen & screens.SAMPLED else None):
                        for observation in check.inspect(op):
                            self.add(observation, row, op)
                    if vars(check):  # one with nothing to remember is made anew
                        self._checks[log, kind] = check
                if check and check.is_done:
                    finished |= screen
                else:
                    unfinished |= screen
        log.muted |= finished & ~unfinished

    def _count_look(self, row: Row, op: Execution) -> None:
        """Once a node has had its share of looks, the wait for the next one doubles each time."""
        log, elements = row.log, sum(math.prod(each.layout.shape) for each in op.operands)
        cost = self._look_costs.get(log, 0) + 1 + elements // _LOOK_ELEMENTS
        if row.index:  # most nodes are looked at only once
            self._look_costs[log] = cost
        if cost >= _FREE_LOOKS:
            log.next_look = 2 * row.index + 1

    def add(self, observation: Observation, row: Row, op: Execution) -> LiveEvent:
        retention, evidence = self._retention, observation.evidence
        event = LiveEvent(observation.kind, row, (), dict(observation.details), {})
        retention.pin(row)
        if evidence != "execution":
            retention.pin_causes(row)
        if evidence in ("operands", "history"):
            event.operands = tuple(self._kept(operand, row) for operand in op.operands)
            event.variables = self.call_numbers()
            operands = rows.operands_in(rows.arguments_of(row))
            if spoilt := [
                at
                for at, (operand, kept) in enumerate(zip(operands, event.operands, strict=False))
                if kept is not None and filling.may_hold_leftovers(self.storage, operand)
            ]:
                event.details["leftovers"] = spoilt
        if evidence == "history" and self._histories_left:
            self._histories_left -= 1
            retention.pin_window()
            retention.keep_rest_of_step(row.where)
        if observation.keeps_effects and self._effects_left:
            self._effects_left -= 1
            retention.pinning_until = row.id + _EFFECT_EXECUTIONS
        self.events.append(event)
        return event

    def _kept(self, operand: LiveTensor, row: Row) -> Array | None:
        if operand.layout.container and math.prod(operand.layout.shape) * 8 > _LARGEST_DENSE:
            return None
        if operand.layout.is_labelled:
            return None if operand.writer else operand.snapshot
        value, known = operand.before(), operand.snapshot
        if value is None or value is known:
            return value
        if known is not None and known.nbytes > 1 << 16 and _same_bits(known, value):
            # The snapshot may be thinned out later, so this reference is charged for itself.
            return known if self._retention.reserve(known.nbytes, row.where.step) else None
        return self._retention.copy(value, row.where.step)


def _same_bits(first: Array, second: Array) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype) or first.itemsize not in (4, 8):
        return False
    bits = f"u{first.itemsize}"
    return bool((first.view(bits) == second.view(bits)).all())

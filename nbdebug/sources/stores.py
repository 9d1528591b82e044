"""Taps on statements that write: `a[i] = v`, `a += v`, `a[i] += v` and `a.x += v`."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures, parts
from nbdebug.arrays.adapter import adapter_for, describe, measured
from nbdebug.arrays.numpy import FLAT
from nbdebug.instrument.table import NO_KEY
from nbdebug.recorder import codes, filling, rows
from nbdebug.recorder.rows import UNKNOWN, Operand, Row, Stale
from nbdebug.run.health import CLEAN
from nbdebug.sources import frames, operands
from nbdebug.sources.frames import Activation, Callee
from nbdebug.sources.operands import OperandTap
from nbdebug.sources.sites import Site

_FLAT: Any = FLAT
_NO_KEY: Any = NO_KEY
_ABSENT: Any = object()
_MOST_CELLS_READ: int = 2_000


class StoreSite(Site):
    """`a[i] = v`, with the operands a, i and v. The output is the part that was written."""

    key: Any  # a literal index, or an attribute's name
    target_slot: int

    def done(self, /) -> None:
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), 0)
            if act is not None:
                self.end(act, _ABSENT)
        except Exception as error:
            frames.absorb(error)

    def end(self, act: Activation, variable: Any) -> None:
        core = act.core
        target = None if act.held is None else act.held[self.target_slot]
        if target is not None and operands.is_table(act.slots[self.target_slot]):
            row = self.store_in_table(act, target)
        elif self.is_lent_target(act, target):
            row = self.write(act, core.lend(target, True)[0], variable)
            if row is not None:
                act.context.follow(row, target, act.thread)
        else:
            row = self.write(act, target, variable)
        if not self.is_settled:
            self.note_run(act, natures.OTHER, row)
        if act.held_count:
            act.let_go(self.first, self.last)
        if row is not None:
            target = None
            if core.storage.dead.has_any():
                core.sweep()
            act.thread.spent = core.now() - act.started
            if core.is_halting:
                act.context.hooks.pause()

    def is_lent_target(self, act: Activation, target: Any) -> bool:
        """Whether part of a tensor with a stand-in is written, and not one of its attributes."""
        described = act.slots[self.target_slot]
        is_tensor: bool = type(described) is Row or type(described) is Stale
        return is_tensor and act.core.nature(target) == natures.LENT

    def write(self, act: Activation, target: Any, variable: Any) -> Row | None:
        if target is None or act.core.nature(target) == natures.LENT:
            return None
        return self.store(act, target, self.key_of(act), act.slots[self.first + 3])

    def store(self, act: Activation, target: Any, key: Any, stored: Any) -> Row:
        core, ended = act.core, act.core.now()
        callee: Callee = act.slots[self.first - 1]
        row, part = self.draft(act, callee), None
        if type(target) is _FLAT:
            target = target.base
            rows.add_argument(row, core.storage.operand(target))  # what it held before
        elif key is not _NO_KEY:
            part = self.part_of(
                act, target, key, not core.injects and (not core.checks or _is_scalar(stored))
            )
        if core.injects:
            part = act.context.hooks.injected_store(self.log(act, callee, False), target, key, part)
        if part is None:
            self.record(act, row, callee, False, ended, target, codes.IN_PLACE, None)
        else:
            self.record(act, row, callee, False, ended, part, codes.STORED, target)
            if core.storage.blanks:
                filling.fill_blank(core.storage, target, key, row.form.size)
        return row

    def store_in_table(self, act: Activation, indexer: Any) -> Row | None:
        """The output is the whole table, or one good cell of one too large to read each time."""
        core, ended = act.core, act.core.now()
        callee: Callee = act.slots[self.first - 1]
        old = rows.row_of(act.slots[self.target_slot])
        target = core.storage.current_value(old)
        if target is None:  # it was a temporary
            if core.checks and old.index == 0:
                act.context.hooks.note_store_in_temporary(old)
            return None
        if self.key is not _NO_KEY:
            act.slots[self.target_slot + 1] = self.key
        row, part, key = self.draft(act, callee), None, self.key_of(act)
        if core.injects:
            act.context.hooks.injected_store(self.log(act, callee, False), target, _NO_KEY, None)
        if old.form.size > _MOST_CELLS_READ and core.storage.change_to(target, old) is None:
            part = old.form.treatment.adapter.cell(target, indexer, key)
        if part is not None and _is_good_part(act, part):
            part = np.array(part) if type(part) is str else part
            self.record(act, row, callee, False, ended, part, codes.STORED, target)
        else:
            is_frame: bool = indexer is type(target) and old.form.treatment.container == "DataFrame"
            if is_frame and type(key) is str and self.info.kind == "store":
                row.reads |= codes.SHARING
            self.record(act, row, callee, False, ended, target, codes.IN_PLACE, None)
        return row

    def key_of(self, act: Activation) -> Any:
        held = None if act.held is None else act.held[self.target_slot + 1]
        return self.key if held is None else held[0]

    def part_of(self, act: Activation, target: Any, key: Any, is_filled: bool) -> Any:
        """`target[key]`, or None if that cannot be relied on to give the part that was written."""
        if kernels.layout_key(target):
            is_basic: bool = operands.is_basic_key(act.slots[self.target_slot + 1])
            return target[key] if is_basic else parts.part_of(target, key, is_filled)
        adapter: Any = adapter_for(type(target))
        return adapter.part(target, key, is_filled)


class UpdateSite(StoreSite):
    """An augmented assignment. Its operands are the old value and the right-hand side.

    For part of an array, `a[i] += v`, a and i follow, and the output is that part.
    """

    old: OperandTap
    part: Site | None  # reads `a[i]`

    def peek(self, /) -> None:
        """Note the old value, which Python has just read, before the right-hand side runs."""
        try:
            act = self.function.find(kernels.frame(), 0)
            if act is not None:
                self.note_old(act, _ABSENT)
        except Exception as error:
            frames.absorb(error)

    def peek_at(self, variable: Any, /) -> None:
        try:
            act = self.function.find(kernels.frame(), 0)
            if act is not None:
                self.note_old(act, variable)
        except Exception as error:
            frames.absorb(error)

    def done_with(self, variable: Any, /) -> None:
        try:
            act = self.function.find(kernels.frame(), 0)
            if act is not None:
                self.end(act, variable)
        except Exception as error:
            frames.absorb(error)

    def note_old(self, act: Activation, variable: Any) -> None:
        core = act.core
        target = None if act.held is None else act.held[self.target_slot]
        act.started = core.now() - act.thread.spent
        if operands.is_table(act.slots[self.target_slot]):
            target = None
        elif self.is_lent_target(act, target):
            target = core.lend(target, False)[0]
        if variable is _ABSENT and target is not None and not self.is_array(act, target):
            variable = self.element_of(act, target)
        if variable is not _ABSENT:
            act.slots[self.first + 1] = self.old.describe(act, variable, 0)
        else:
            act.slots[self.first + 1] = self.read_part(act, target)

    def is_array(self, act: Activation, target: Any) -> bool:
        return type(target) is _FLAT or act.core.nature(target) == natures.ARRAY

    def read_part(self, act: Activation, target: Any) -> Any:
        if self.part is None or act.core.nature(target) != natures.ARRAY:
            return UNKNOWN
        ended = act.started + act.thread.spent
        part = self.part_of(act, target, self.key_of(act), False)
        if part is None:
            return UNKNOWN
        callee: Callee = act.slots[self.part.first - 1]
        if act.core.injects:
            act.context.hooks.refuse_injection(self.part.log(act, callee, False), True)
        row = act.core.new_row()
        rows.add_argument(row, act.slots[self.target_slot])
        rows.add_argument(row, act.slots[self.target_slot + 1])
        self.part.record(act, row, callee, False, ended, part, codes.COMPUTED, None)
        part = None
        if act.core.storage.dead.has_any():
            act.core.sweep()
        act.thread.spent = act.core.now() - act.started
        return row

    def element_of(self, act: Activation, holder: Any) -> Any:
        """The container's item or the object's attribute, if reading it runs none of their code."""
        key = self.key_of(act)
        if act.core.nature(holder) == natures.LENT:
            adapter: Any = adapter_for(type(holder))
            member = adapter.member(holder, key) if self.part is None else None
            return _ABSENT if member is None else member
        if self.part is None:
            is_readable = act.context.hooks.readable_attributes.get(
                (kernels.address(type(holder)), key)
            )
            if is_readable is not True:
                return act.context.hooks.read_attribute(holder, key, _ABSENT)
        elif not operands.is_basic_key(act.slots[self.target_slot + 1]):
            return _ABSENT
        try:
            if self.part is None:
                return object.__getattribute__(holder, key)
            if issubclass(type(holder), dict):
                return dict.get(holder, key, _ABSENT)
            return list.__getitem__(holder, key)
        except AttributeError:
            return act.context.hooks.read_attribute(holder, key, _ABSENT)
        except IndexError:  # the right-hand side removed it
            return _ABSENT

    def draft(self, act: Activation, callee: Callee) -> Row:
        row, target = act.core.new_row(), act.slots[self.target_slot]
        is_part: bool = type(target) is Row or type(target) is Stale
        for slot in range(self.first + 1, self.last if is_part else self.target_slot):
            rows.add_argument(row, act.slots[slot])
        return row

    def write(self, act: Activation, target: Any, variable: Any) -> Row | None:
        core = act.core
        if target is not None and self.is_array(act, target):  # with no part, it is `a.real += v`
            return self.store(
                act, target, _NO_KEY if self.part is None else self.key_of(act), UNKNOWN
            )
        if type(variable) is int:
            return None
        ended = core.now()
        callee: Callee = act.slots[self.first - 1]
        result = variable if target is None else self.element_of(act, target)
        row, nature, tensor = self.draft(act, callee), core.nature(result), None
        if nature == natures.LENT:
            tensor, lent = result, core.lend(result, True)
            result, nature = (tensor, lent[1]) if lent[0] is None else (lent[0], natures.ARRAY)
        if not natures.ARRAY <= nature <= natures.TRUTH and not (
            nature == natures.FLOAT and row.reads & (codes.TENSOR | codes.NUMBER)
        ):
            if nature == natures.FOREIGN:
                act.context.hooks.note_result(result, nature, self.info.span)
            elif result is _ABSENT and row.reads & codes.TENSOR:
                act.context.hooks.note_unreadable_update(self.info.span)
            return None
        if core.injects:
            act.context.hooks.injected_store(self.log(act, callee, True), result, _NO_KEY, None)
        old = row.first
        is_same: bool = (type(old) is Row or type(old) is Stale) and rows.is_of(
            rows.row_of(old), result
        )
        how: int = codes.IN_PLACE if is_same and nature == natures.ARRAY else codes.COMPUTED
        self.record(act, row, callee, True, ended, result, how, None)
        if tensor is not None:
            act.context.follow(row, tensor, act.thread)
        return row


def _is_good_part(act: Activation, part: Any) -> bool:
    if type(part) is str:
        return True
    is_sparse: bool = act.core.nature(part) == natures.ARRAY and describe(part).layout.is_sparse
    return (is_sparse or kernels.layout_key(part) != 0) and measured(part)[0] == CLEAN


def _is_scalar(argument: Any) -> bool:
    if type(argument) is Row:
        operand: Operand = argument
        return not operand.form.shape
    return type(argument) is int or type(argument) is float or type(argument) is bool

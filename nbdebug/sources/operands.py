"""Taps on an op's operands: where each came from, and what must stay alive until it returns."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures, parts
from nbdebug.arrays.adapter import adapter_for, class_member, subject_of
from nbdebug.arrays.columns import is_value
from nbdebug.arrays.numpy import ELISION_BYTES, FLAT
from nbdebug.instrument import table
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, NodeLog, Operand, Row, Stale
from nbdebug.run.model import Opaque
from nbdebug.sources import frames
from nbdebug.sources.frames import Activation, Callee, Function, Loop

CONTAINER = Opaque("container")
_CONTAINER: Any = CONTAINER
_OPAQUE: Any = Opaque
_FLAT: Any = FLAT
_DTYPE: Any = np.dtype
_FUNCTION: Any = FunctionType
_LONG_LIST: Any = Opaque("list")
_LONG_TEXT: Any = Opaque("str")
_ELISION_BYTES: int = ELISION_BYTES
_MOST_ITEMS: int = 32
_MOST_SCALARS: int = 256
_MOST_ARRAYS: int = 4_096
_MOST_BAD_ITEMS: int = 4  # of each kind
_LONGEST_TEXT: int = 200
_MOST_ROWS_FED: int = 8


class OperandTap:
    info: Any
    function: Function
    loop: Loop | None
    frames_up: int
    slot: int
    callee_slot: int
    is_last: bool
    is_alone: bool  # an operator's other operand is a literal, so a plain value makes no op
    is_subject: bool  # `a` in `a[i]` or `a.x`
    is_attributed: bool  # `a` in `a.x`, which matters only if it is a table
    is_read_from: bool  # `a` in `a[i]` or `a.x`, which are not assigned to
    is_evidence: bool  # held only so that a finding can show its value
    is_argument: bool
    is_keywords: bool  # `options` in `f(**options)`
    is_stored_with: bool  # a store needs it to find what it wrote
    is_key: bool
    is_owner: bool
    of_update: bool
    is_only_read: bool  # by an operator
    may_write: bool
    may_be_in_place: bool  # it is the table whose method is called with `inplace`

    def __init__(self, info: table.Operand, function: Function, loop: Any) -> None:
        site, use = info.site, info.use
        self.info, self.function, self.loop, self.frames_up = info, function, loop, site.frames_up
        self.slot, self.callee_slot, self.is_last = info.slot, site.first - 1, info.is_last
        literals = [
            slot for slot in range(site.first, site.last) if slot in site.gate.function.literals
        ]
        self.is_alone = site.kind == "op" and site.last - site.first - len(literals) == 2
        self.is_subject = use in ("indexed", "target", "owner")
        self.is_attributed, self.is_argument = use == "attributed", use == "argument"
        self.is_read_from = use in ("indexed", "attributed") and site.callee.startswith("operator.")
        self.is_evidence = use in ("temporary", "indexed", "attributed")
        self.may_be_in_place = info.slot == site.first and bool(
            {"inplace", "**"} & {*site.keywords}
        )
        position = info.slot - (site.last - len(site.keywords))
        self.is_keywords = position >= 0 and site.keywords[position : position + 1] == ("**",)
        self.is_stored_with = use in ("target", "key", "owner")
        self.is_key, self.is_owner = use == "key", use == "owner"
        self.of_update, self.may_write = site.kind == "update", site.may_write
        self.is_only_read = site.kind != "call" and not (
            self.is_stored_with or self.is_attributed or self.is_argument
        )

    def __reduce__(self) -> Any:
        return self.function.__reduce__()

    def arg(self, value: Any, /) -> Any:
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                self.take(act, value)
        except Exception as error:
            frames.absorb(error)
        return value

    def timed_arg(self, value: Any, /) -> Any:
        """Under `-p`, where its own time must not count as the line's."""
        try:
            act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                started, spent, began = kernels.now(), act.thread.spent, act.started
                self.take(act, value)
                act.discount(started, spent, began)
        except Exception as error:
            frames.absorb(error)
        return value

    def take(self, act: Activation, value: Any) -> None:
        """Note a value that is not the new result of an op, and begin the op if it is the last."""
        if self.is_only_read and self._take_usual(act, value):
            return
        if self.is_read_from and kernels.nature(value) == natures.UNSEEN:
            if act.context.feeds.find(kernels.address(self)) is type(value):
                act.slots[self.slot] = _CONTAINER
                act.hold(self.slot, value)
                act.started = act.core.now() - act.thread.spent
                return
        if self.is_attributed and not _may_be_table(act, value):
            act.slots[self.slot] = _CONTAINER
            return
        callee: Callee = act.slots[self.callee_slot]
        if callee.layer is not None and callee.is_quiet and act.scope.layer is not None:
            return  # one layer hands it to another, whose own ops will read it
        if type(value) is int and not (self.is_subject or self.is_key or callee.is_compiled):
            act.slots[self.slot] = value
            if self.is_alone:
                return
        else:
            self.put(act, value, self.describe(act, value, 0))
        if self.is_last:
            act.begin_op()

    def _take_usual(self, act: Activation, value: Any) -> bool:
        """A shorter way to the same end, for NumPy's known arrays and for plain indices."""
        found = value
        if type(value) is int and not self.is_subject:
            if self.is_alone:
                act.slots[self.slot] = value
                return True
        elif kernels.nature(value) == natures.ARRAY:
            found = act.core.storage.operand(value)
            if found is None:
                return False
            if self.is_evidence:
                self._hold_array(act, value, found)
        else:
            found = None if self.is_subject else kernels.plain_index(value)
            if found is None:
                return False
        act.slots[self.slot] = found
        if self.is_last:
            act.begin_op()
        return True

    def put(self, act: Activation, value: Any, argument: Any) -> None:
        """Fill the slot, and hold what the record will need if that cannot change the program."""
        act.slots[self.slot] = argument
        if self.is_only_read and type(argument) is Row:
            copied: Row = argument
            if copied.copy is not None and copied.address == kernels.address(value):
                if not copied.form.traits & codes.TABLE:
                    return
        callee: Callee = act.slots[self.callee_slot]
        if callee.is_compiled:
            act.hold(self.slot, (value,))
            if callee.donates:
                act.context.hooks.jax.spare(value)
        elif kernels.nature(value) == natures.UNSEEN and act.core.nature(value) == natures.LENT:
            self._hold_lent(act, value)
        elif is_table(argument):
            self._hold_table(act, value, argument)
        elif self.is_attributed:
            act.slots[self.slot] = _CONTAINER
        elif self.is_stored_with:
            act.hold(self.slot, self._needed_by_store(act, value))
        elif not (self.is_evidence or self.is_argument):
            pass
        elif type(argument) is Row:
            row: Row = argument
            if row.form.treatment.nature == natures.ARRAY and (
                self.is_argument or row.copy is None
            ):
                self._hold_array(act, value, row)
        elif type(argument) is Stale:
            stale: Stale = argument
            self._hold_array(act, value, stale)

    def _hold_lent(self, act: Activation, tensor: Any) -> None:
        """Python has it until the op returns, and nothing in PyTorch counts those references."""
        if self.is_attributed or self.is_owner:
            act.slots[self.slot] = _CONTAINER
        if self.is_key:
            act.hold(self.slot, (rows.UNKNOWN,))
        elif not (self.is_attributed or act.slots[self.callee_slot].is_quiet):
            act.hold(self.slot, tensor)

    def _hold_table(self, act: Activation, value: Any, argument: Any) -> None:
        """pandas counts the references to a table that is written, so its class stands for it."""
        callee: Callee = act.slots[self.callee_slot]
        if self.is_key:
            act.hold(self.slot, (value,))
        elif callee.is_quiet:
            pass
        elif self.is_stored_with or (self.is_argument and self._may_be_written(callee)):
            act.hold(self.slot, type(value) if type(argument) is not Group else None)
        elif self.is_evidence or self.is_argument:
            act.hold(self.slot, value)

    def _may_be_written(self, callee: Callee) -> bool:
        is_receiver: bool = self.slot == self.callee_slot + 1
        return self.may_be_in_place or (is_receiver and (callee.writes_first or callee.may_write))

    def _hold_array(self, act: Activation, value: Any, operand: Operand) -> None:
        is_evidence: bool = act.core.checks
        if type(operand) is Row:
            row: Row = operand
            is_evidence = is_evidence and row.copy is None
        if self.is_evidence:
            form = operand.form
            if is_evidence and form.nbytes < _ELISION_BYTES and form.treatment.adapter is None:
                act.hold(self.slot, value)
            return
        callee: Callee = act.slots[self.callee_slot]
        if callee.is_quiet:
            return
        if callee.resizes:
            act.core.storage.forget(value)
        elif callee.may_write or self.may_write:
            act.hold(self.slot, (value, act.context.hooks.fingerprint(act, value)))
        elif callee.writes_first or is_evidence:
            act.hold(self.slot, value)

    def _needed_by_store(self, act: Activation, value: Any) -> Any:
        """None for a target that must not be held: a library may count references to one."""
        if self.is_key:  # any other is never used again, and holding it would delay its finalizer
            is_usable: bool = is_basic_key(act.slots[self.slot]) or parts.is_safe_index(value, 0)
            is_usable = is_usable or (is_table(act.slots[self.slot - 1]) and is_value(value))
            return (value if is_usable else rows.UNKNOWN,)
        kind = type(value)
        if act.core.nature(value) == natures.ARRAY or kind is _FLAT:
            return value
        if not self.of_update:
            return None
        if self.is_owner or kind is dict or kind is list:
            return value
        base: Any = dict if issubclass(kind, dict) else list
        is_plain = issubclass(kind, base) and class_member(kind, "__getitem__") is base.__getitem__
        return value if is_plain else None

    def describe(self, act: Activation, value: Any, depth: int) -> Any:
        """A value as an argument of a row."""
        nature: int = kernels.nature(value)
        if nature == natures.UNSEEN:
            nature = act.core.nature(value)
            if nature == natures.PROXY:
                return self.describe(act, subject_of(value), depth)
            if nature == natures.ARRAY:
                return self._describe_adapted(act, value)
            if nature == natures.LENT:
                return self._describe_lent(act, value)
        if nature == natures.ARRAY:
            found = act.core.storage.operand(value)
            return self.feed(act, value, None) if found is None else found
        if nature == natures.SCALAR or nature == natures.FLOAT:
            found = act.core.storage.scalar(value)
            if found is None:
                if nature == natures.FLOAT and not _is_inherited_fault(act, value):
                    return value
                return self.feed(act, value, None)
            return found
        if nature == natures.PLAIN or nature == natures.TRUTH:
            return value
        callee: Callee = act.slots[self.callee_slot]
        if callee.takes_trees and not depth and nature >= natures.SEQUENCE:
            tree = act.context.hooks.jax.describe_tree(act, self, value)
            if tree is not None:
                return tree
        if (
            self.is_subject
            and not depth
            and (nature == natures.SEQUENCE or nature == natures.CONTAINER)
        ):
            return _CONTAINER
        if nature == natures.SEQUENCE and depth < 3:
            return self._describe_items(act, value, depth + 1)
        if type(value) is dict and not depth and len(value) <= _MOST_SCALARS:
            if callee.takes_dicts or (self.is_keywords and value.get("out") is not None):
                return self._describe_entries(act, value)
        if type(value) is dict and depth == 1 and callee.takes_dicts and callee.converts_lists:
            bad: list[Any] = []  # it is a row of a table, of which only these cells matter
            self._add_bad_items(act, value.values(), depth + 1, bad)
            if bad:
                return rows.new_group(list, [_LONG_LIST, *bad])
        if nature == natures.TEXT:
            return value if len(value) <= _LONGEST_TEXT and not self.is_subject else _LONG_TEXT
        if nature == natures.SLICE and _is_plain_slice(value):
            return kernels.plain_index(value) or value
        return self._describe_other(act, value, nature)

    def _describe_adapted(self, act: Activation, value: Any) -> Any:
        storage = act.core.storage
        found = storage.operand(value)
        if found is None:
            return self.feed(act, value, None)
        change = storage.change_to(value, rows.row_of(found)) if is_table(found) else None
        if change is None:
            return found
        return self.feed(act, value, [found] if change is True else [found, change])

    def _describe_lent(self, act: Activation, tensor: Any) -> Any:
        core = act.core
        lent = core.lend(tensor, True)
        stand_in = lent[0]
        if stand_in is None:
            return self._describe_other(act, tensor, lent[1])
        found = core.storage.operand(stand_in)
        if found is None:
            row = self.feed(act, stand_in, None)
        elif lent[1] == natures.WRITTEN:
            row = self.feed(act, stand_in, [found])
            core.storage.note_write(stand_in, row, True)
        else:
            return found
        act.context.follow(row, tensor, act.thread)
        return row

    def _describe_entries(self, act: Activation, entries: Any) -> Any:
        """A dict, as a list of pairs."""
        pairs = []
        for key, item in entries.items():
            pair = [self.describe(act, key, 1), self.describe(act, item, 1)]
            pairs.append(rows.new_group(tuple, pair))
        return rows.new_group(list, pairs)

    def _describe_other(self, act: Activation, value: Any, nature: int) -> Any:
        """A class is known by itself, a function by its code, and anything else by its class."""
        kind, context = type(value), act.context
        if issubclass(kind, _DTYPE):
            return value
        anchor: Any = value if kind is type else value.__code__ if kind is _FUNCTION else kind
        key: int = kernels.address(anchor) + (kind is type)
        known = context.others.find(key)
        if known is None:
            known = anchor, context.hooks.describe_other(value, nature, self.info.span)
            if kind is not _FUNCTION or table.mark_of(anchor):  # another's closure may lead on
                context.others.put(key, known)
        return known[1]

    def _describe_items(self, act: Activation, sequence: Any, depth: int) -> Any:
        index = kernels.plain_index(sequence) if type(sequence) is tuple else None
        if index is not None:
            return index
        callee: Callee = act.slots[self.callee_slot]
        if callee.is_quiet:
            return _LONG_LIST
        kind: Any = tuple if issubclass(type(sequence), tuple) else list
        if type(sequence) is not kind:  # none of a subclass's code may run
            sequence = (
                kind.__getitem__(sequence, slice(None)) if kind is tuple else list.copy(sequence)
            )
        size: int = len(sequence)
        if size > _MOST_ITEMS and not self._is_worth_listing(act, sequence, size):
            return self._abridged(act, sequence, depth) if callee.converts_lists else _LONG_LIST
        items = []
        is_plain: bool = kind is tuple
        for item in sequence:
            argument = item if type(item) is int else self.describe(act, item, depth)
            is_same: bool = argument is item or type(argument) is slice
            is_plain = is_plain and is_same and type(item) is not float
            items.append(argument)
        return sequence if is_plain else rows.new_group(kind, items)

    def _is_worth_listing(self, act: Activation, sequence: Any, size: int) -> bool:
        nature: int = act.core.nature(sequence[0])
        if nature == natures.ARRAY or nature == natures.LENT:
            return size <= _MOST_ARRAYS
        storage = act.core.storage
        return size <= _MOST_SCALARS and (
            storage.scalar(sequence[0]) is not None
            or storage.scalar(sequence[size - 1]) is not None
        )

    def _abridged(self, act: Activation, sequence: Any, depth: int) -> Any:
        """A long list as an Opaque, and then its first few bad items and its last."""
        items = [_LONG_LIST]
        self._add_bad_items(act, sequence, depth, items)
        last = sequence[len(sequence) - 1]
        if kernels.nature(last) == natures.ARRAY or act.core.storage.scalar(last) is not None:
            items.append(self.describe(act, last, depth))
        return rows.new_group(list, items) if len(items) > 1 else _LONG_LIST

    def _add_bad_items(self, act: Activation, sequence: Any, depth: int, items: list[Any]) -> None:
        """A few with an inf, and a few with a NaN: a diverging loss gives many infs first."""
        infs: int = 0
        nans: int = 0
        for item in sequence:
            nature: int = kernels.nature(item)
            traits: int = 0
            if nature == natures.SEQUENCE and depth < 3 and len(items) < 8 * _MOST_BAD_ITEMS:
                self._add_bad_items(act, item, depth + 1, items)
            elif type(item) is dict and depth == 1 and len(items) < 8 * _MOST_BAD_ITEMS:
                self._add_bad_items(act, item.values(), depth + 1, items)
            elif nature == natures.ARRAY:
                operand: Operand | None = act.core.storage.operand(item)
                traits = 0 if operand is None else operand.form.traits
            elif nature == natures.FLOAT or nature == natures.SCALAR:
                if not abs(item) <= _LARGEST:
                    traits = codes.HAS_INF if item == item else codes.HAS_NAN
            infs, nans = (
                infs + (traits & codes.BAD == codes.HAS_INF),
                nans + (traits & codes.HAS_NAN),
            )
            if traits & codes.BAD and (nans if traits & codes.HAS_NAN else infs) <= _MOST_BAD_ITEMS:
                items.append(self.describe(act, item, depth))
            if nans >= _MOST_BAD_ITEMS and infs:
                return

    def feed(self, act: Activation, value: Any, sources: Any) -> Row:
        """Record a tensor that no recorded op gave: from outside, or a view made by iterating.

        One that has changed unseen has `sources`: what it was, and any write that is known.
        """
        return self.feed_as(act, value, sources, None)

    def feed_as(self, act: Activation, value: Any, sources: Any, log: NodeLog | None) -> Row:
        core, context, storage = act.core, act.context, act.core.storage
        row, started = rows.new_row(), core.now()
        owner = storage.owner(value) if core.nature(value) == natures.ARRAY else value
        entry = None if owner is value else storage.entry(owner)
        if entry is not None and log is None and not sources:
            rows.add_argument(row, storage.operand(owner) or entry.row)
        for source in sources or ():
            rows.add_argument(row, source)
        key = kernels.mix(kernels.address(self), kernels.address(act.scope) + row.arity)
        log = log or context.feeds.find(key)
        if log is None:
            op_type = "Changed" if sources else "View" if row.arity else "Feed"
            log = context.hooks.feed_for(act.scope, self.info, op_type)
            context.feeds.put(key, log)
        assert log is not None
        if core.injects:
            context.hooks.refuse_injection(log)
        row.log, row.where, row.thread = log, act.pass_in(self.loop), act.thread.number
        row.ended, row.nanos = started, 0
        core.record(row, value, codes.FOUND, None)
        if log.count > _MOST_ROWS_FED and row.form.treatment.container == "Series":
            # Rows, as from `iterrows`. From now on one is fed only if a bad cell is read from it.
            context.feeds.put(kernels.address(self), type(value))
        if not row.arity and context.left_behind:
            if row.form.traits & codes.BAD or kernels.address(value) in context.left_behind:
                context.hooks.recorder.handover.note_fed(row, value, core.retention)
        if row.where.keeping and row.form.treatment.keeps_value and row.form.shape:
            context.hooks.note_placement(row, value)
        act.thread.spent += core.now() - started
        if core.is_halting:
            context.hooks.pause()
        return row


_LARGEST: float = 1.7976931348623157e308


def is_table(argument: Any) -> bool:
    """Or a list, a tuple or a dict with a table in it."""
    return rows.traits_of(argument) & codes.TABLE != 0


def _may_be_table(act: Activation, value: Any) -> bool:
    if kernels.nature(value) != natures.UNSEEN:
        return False
    nature: int = act.core.nature(value)
    if nature != natures.ARRAY:
        return nature == natures.PROXY
    adapter: Any = adapter_for(type(value))
    return bool(adapter.is_of_tables)


def _is_inherited_fault(act: Activation, value: Any) -> bool:
    number: float = value
    return number - number != 0 and kernels.address(value) in act.context.left_behind


def is_basic_key(argument: Any) -> bool:
    """Whether an index has no array and no object in it, so that using it again is harmless."""
    if type(argument) is Row:
        row: Row = argument
        return row.form.treatment.nature != natures.ARRAY
    if type(argument) is Group:
        group: Group = argument
        for item in group.items:
            if not is_basic_key(item):
                return False
        return group.kind is tuple
    return type(argument) is not Stale and type(argument) is not _OPAQUE


def _is_plain_slice(value: Any) -> bool:
    return _is_bound(value.start) and _is_bound(value.stop) and _is_bound(value.step)


def _is_bound(value: Any) -> bool:
    nature: int = kernels.nature(value)
    return nature == natures.PLAIN or nature == natures.SCALAR

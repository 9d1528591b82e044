"""Following the filling of arrays from `np.empty`, through the usual ops. It is compiled."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.kernels import Measures
from nbdebug.checks import screens
from nbdebug.recorder import blanks, codes, rows
from nbdebug.recorder.blanks import Blank
from nbdebug.recorder.rows import Group, Operand, Row, Stale
from nbdebug.recorder.storage import Entry, Storage, mark
from nbdebug.run.health import CLEAN

_MOST_CHECKED: int = 4_096  # at once
_LARGEST_MEASURED: int = 4_096
_FIRST_BLANKS: int = 8
_LARGEST_MASK_KEPT: int = 1 << 20
_CLEAN: Any = CLEAN
_TRUE: Any = np.True_
_NEEDS_INIT: int = 8  # a dtype's flag: NumPy clears the memory of such an array


def add_blank(storage: Storage, row: Row, checks: bool) -> None:
    """Follow the filling of an array from `np.empty`.

    In a loop ever fewer have their reads checked, but for those whose leftovers could pass for
    a fault.
    """
    if row.form.treatment.nature != natures.ARRAY or not row.form.size:
        return
    if row.seen is not None and _is_cleared(row.seen.array):
        return
    mark(row)
    blank = spoil(storage, row.live, False)
    if not checks or row.seen is not None or not row.allocated:
        return
    blank.trust(row.live)
    if row.index >= _FIRST_BLANKS and row.index & (row.index - 1):
        if row.form.size > _LARGEST_MEASURED or kernels.measure(row.live, Measures()) is _CLEAN:
            return
    if not row.log.muted & screens.UNWRITTEN and storage.blanks <= _MOST_CHECKED:
        blank.log = None if blank.leftovers is None else row.log


def spoil(storage: Storage, array: Any, is_part: bool) -> Blank:
    """The Blank of an array's memory. If it is for a part, the rest of a new one is written."""
    owner = storage.owner(array)
    entry = storage.entry(owner)
    blank = storage.blank_of(entry)
    if blank is None:
        blank = Blank(owner)
        if is_part and blank.size > 0:
            blank.written = np.ones(blank.size, bool)
        _attach(storage, entry, blank)
    blank.doubt()
    return blank


def _attach(storage: Storage, entry: Entry | None, blank: Blank | None) -> None:
    if entry is not None and blank is not None:
        storage.buffer(entry).blank = blank
        storage.blanks += 1


def settles(storage: Storage, row: Row, how: int) -> bool:
    """Deal with a usual op on memory that may hold leftovers. False leaves it to `follow`."""
    if how == codes.STORED:
        return row.arity != 3 or not may_hold_leftovers(storage, row.third)
    if how == codes.FOUND:
        if storage.blanks or blanks.is_any_left():
            for output in rows.outputs_of(row):
                _mark_found(storage, output)
        return True
    if not row.log.is_view:
        if storage.computing.get(row.log) != how:
            return False
        for output in rows.outputs_of(row) if how == codes.IN_PLACE else ():
            fill_blank(storage, output.live, Ellipsis, output.form.size)
        return True
    if how != codes.COMPUTED or row.arity != 2 or row.log.node.op_type != "GetItem":
        return False
    mask = _mask_of(storage, row.first)
    if mask is None:
        return False
    try:
        part = mask[plain(storage, row.second)]
    except (IndexError, TypeError, ValueError):
        return False
    if part is _TRUE or blanks.is_all(part):
        return True
    is_array: bool = row.form.treatment.nature == natures.ARRAY
    blank = blank_under(storage, row.live) if is_array else None
    if blank is not None:
        mark_if_unwritten(storage, row, blank)
    return blank is not None


def _mark_found(storage: Storage, row: Row) -> None:
    if row.form.treatment.nature == natures.ARRAY:
        owner = storage.owner(row.live)
        entry = storage.entry(owner)
        if storage.blank_of(entry) is None:
            _attach(storage, entry, blanks.left_for(owner))
        blank = storage.blank_of(entry)
        if blank is not None:
            mark_if_unwritten(storage, row, blank)


def mark_if_unwritten(storage: Storage, row: Row, blank: Blank) -> None:
    """For an output that lies in a Blank. One that is likely to be kept gets its mask too."""
    written = blank.mask_of(row.live, False)
    if blanks.is_all(written):
        return
    mark(row)
    is_kept: bool = row.where.keeping or row.index == 0
    if is_kept and written is not None and row.form.size <= _LARGEST_MASK_KEPT:
        if not row.form.traits & codes.UNINITIALIZED:
            if blank.is_untouched(storage.owner(row.live)):
                rows.note(row, "unwritten", np.packbits(~written))


def may_hold_leftovers(storage: Storage, argument: Any) -> bool:
    if type(argument) is Group:
        for item in argument.items:
            if may_hold_leftovers(storage, item):
                return True
    if type(argument) is not Row and type(argument) is not Stale:
        return False
    operand: Operand = argument
    if not operand.form.traits & codes.LEFTOVERS:
        return False
    return type(argument) is Row or not blanks.is_all(_mask_of(storage, argument))


def _mask_of(storage: Storage, argument: Any) -> Any:
    if type(argument) is not Row and type(argument) is not Stale:
        return None
    row = rows.row_of(argument)
    entry: Entry | None = storage.entries.find(row.address)
    blank = storage.blank_of(entry)
    if entry is None or blank is None or entry.born > row.id:
        return None
    array = storage.array_of(entry)
    return None if array is None else blank.mask_of(array, entry.is_owner)


def plain(storage: Storage, argument: Any) -> Any:
    """An index or a mask as the op was given it, with UNKNOWN for a value that is lost."""
    if type(argument) is Group:
        items = []
        for item in argument.items:
            items.append(plain(storage, item))
        return argument.kind(items)
    if type(argument) is not Row and type(argument) is not Stale:
        return argument
    value = storage.current_value(rows.row_of(argument))
    if value is None and type(argument) is Row:
        value = rows.value_of(argument)
    return value if value is not None and kernels.layout_key(value) else rows.UNKNOWN


def blank_under(storage: Storage, array: Any) -> Blank | None:
    return storage.blank_of(storage.entry(storage.owner(array)))


def has_only_bad_leftovers(storage: Storage, view: Any) -> bool:
    """Whether all of a view's NaNs and infs lie where nothing has been written."""
    owner = storage.owner(view)
    blank = storage.blank_of(storage.entry(owner))
    written = None if blank is None else blank.mask_of(view, False)
    if blank is None or written is None or not blank.is_untouched(owner):
        return False
    return kernels.measure(view[written], Measures()) is _CLEAN


def reads_blank(storage: Storage, row: Row) -> bool:
    for operand in rows.operands_in(rows.arguments_of(row)):
        blank = storage.blank_of(storage.entries.find(rows.row_of(operand).address))
        if blank is not None and blank.log is not None:
            return True
    return False


def fill_blank(storage: Storage, target: Any, key: Any, count: int) -> None:
    """Note that `target[key]`, which has `count` elements, has been written."""
    entry = storage.entry(target)
    if entry is None and kernels.nature(target) == natures.ARRAY:
        entry = storage.entry(storage.owner(target))
    blank = storage.blank_of(entry)
    if entry is not None and blank is not None:
        is_own: bool = entry.is_owner and entry.address == kernels.address(target)
        if blank.fill(target, is_own, key, count):
            storage.drop_blank(entry)


def _is_cleared(array: Any) -> bool:
    return array is not None and bool(array.dtype.flags & _NEEDS_INIT)

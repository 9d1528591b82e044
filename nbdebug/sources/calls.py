"""Taps on calls: what is being called, which results are new, and which arguments it wrote."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.recorder import codes, rows
from nbdebug.recorder.rows import Group, Row
from nbdebug.sources import frames, sites
from nbdebug.sources.callees import has_own_name, is_jitted, is_network_module
from nbdebug.sources.frames import Activation, Callee, Context
from nbdebug.sources.operands import OperandTap, is_table
from nbdebug.sources.sites import Site

_BUILTIN: Any = BuiltinFunctionType
_FUNCTION: Any = FunctionType
_METHOD: Any = MethodType
_METHOD_WRAPPER: Any = MethodWrapperType
_BY_ADDRESS: Any = object()
_MOST_OUTPUTS: int = 256
_MOST_FLOATS: int = 32


class CallSite(Site):
    receiver: OperandTap
    known: Any  # a callable that lives for ever
    known_callee: Callee | None
    may_write: bool
    has_out: bool  # among its keywords
    unpacks: bool  # a mapping of keywords
    calls: int

    def reset(self, /) -> None:
        self.mixed_runs = self.calls = 0
        self.known = self.known_callee = None

    def callee(self, function: Any, /) -> Any:
        act: Activation | None = self.function.latest
        try:
            if self.function.latest.key != kernels.frame_key():
                act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                self.begin(act, function)
        except Exception as error:
            frames.absorb(error)
        return function

    def timed_callee(self, function: Any, /) -> Any:
        """Under `-p`, where its own time must not count as the line's."""
        try:
            act = self.function.find(kernels.frame(), self.frames_up)
            if act is not None:
                started, spent, began = kernels.now(), act.thread.spent, act.started
                self.begin(act, function)
                act.discount(started, spent, began)
        except Exception as error:
            frames.absorb(error)
        return function

    def begin(self, act: Activation, function: Any) -> None:
        callee: Callee | None = self.known_callee
        if function is not self.known or callee is None:
            callee = self.identify(act, function)
        act.slots[self.first - 1] = callee
        if not callee.skipped:
            tensor = function.__self__
            self.receiver.put(act, tensor, self.receiver.describe(act, tensor, 0))
        elif callee.is_compiled:
            act.hold(self.first, (function,))
        elif callee.resizes:
            act.context.hooks.forget_arrays_of(function)
        if self.receiver.is_last and not callee.is_quiet:
            act.begin_op()

    def identify(self, act: Activation, function: Any) -> Callee:
        key = _callee_key(function, act.context)
        callee: Callee | None = act.context.callees.find(key)
        if callee is None or (callee.module is not None and not _is_its_module(callee, function)):
            callee = act.context.hooks.describe_callee(function, self.info, act)
            # A function that has just been given its tapped code has another key.
            act.context.add_callee(_callee_key(function, act.context), callee)
        if callee.is_permanent:
            self.known, self.known_callee = function, callee
        return callee

    def outputs(self, act: Activation, callee: Callee, row: Row, value: Any, nature: int) -> Any:
        is_unwritten: bool = callee.is_uninitialized and not _has_given_buffer(callee, value)
        act.how = codes.ALLOCATED if is_unwritten else codes.COMPUTED
        takes: bool = row.reads & (codes.TENSOR | codes.NUMBER) != 0 and not callee.is_maker
        written = self.written(act, callee) if act.held_count and act.held is not None else None
        if written is None and nature != natures.SEQUENCE:
            if nature == natures.TRUTH or (
                natures.ARRAY <= nature <= natures.SCALAR and not _is_known(act, value, nature)
            ):
                return value
            if nature > natures.SCALAR:
                return None if not takes else value if _is_number(value, nature) else []
            if nature == natures.SCALAR:  # it was handed back, as by `max`
                return None
        parts = _parts_of(act, value, nature, takes and callee.op_type == "tolist")
        written = written or []
        has_out: bool = self.has_out or (self.unpacks and self.has_unpacked_out(act, callee))
        if callee.takes_out or has_out:  # `out` comes back as the result
            first: int = 0 if has_out else 1
            for part in parts:
                if sites.position_among(row, part, first) >= 0 and not _has(written, part):
                    written.append(part)
        values = []
        is_any_new: bool = False
        for part in parts:
            is_new: bool = part is not None and (
                _has(written, part) or not _is_known(act, part, act.core.nature(part))
            )
            is_any_new = is_any_new or is_new
            values.append(part if is_new else None)
        if not is_any_new:
            values = [value] if takes and _is_number(value, nature) else []
        for array in written:
            if not _has(values, array):
                values.append(array)
        if written:
            act.how = codes.IN_PLACE
            positions = [
                -1 if item is None else sites.position_among(row, item, 0) for item in values
            ]
            log = self.log(act, callee, len(values) == 1)
            log.node.attributes["writes"] = [None if at < 0 else at for at in positions]
        return values if values or (takes and not parts) else None

    def has_unpacked_out(self, act: Activation, callee: Callee) -> bool:
        """Unless the callee takes dicts, only a mapping with an `out` is described as a Group."""
        keywords = self.info.keywords
        for at in range(len(keywords)):
            if keywords[at] == "**" and type(act.slots[self.last - len(keywords) + at]) is Group:
                return not callee.takes_dicts
        return False

    def written(self, act: Activation, callee: Callee) -> list[Any] | None:
        """The arguments that the call has changed; None if there are none."""
        assert act.held is not None
        if not (callee.writes_first or callee.may_write or self.may_write):
            return None
        found = []
        self.calls += 1
        for slot in range(self.first, self.last):
            held = act.held[slot]
            array = held[0] if type(held) is tuple else held
            if array is None or act.core.nature(array) == natures.LENT:
                continue
            if is_table(act.slots[slot]):
                array = self.written_table(act, callee, slot)
                if array is not None:
                    found.append(array)
            elif (callee.writes_first and slot == self.first + callee.skipped) or (
                type(held) is tuple
                and act.context.hooks.has_changed(act, array, held[1], self.calls)
            ):
                found.append(array)
        return found or None

    def written_table(self, act: Activation, callee: Callee, slot: int) -> Any:
        if type(act.slots[slot]) is Group:
            return None
        storage, row = act.core.storage, rows.row_of(act.slots[slot])
        value, keywords = storage.current_value(row), self.info.keywords
        is_in_place: bool = callee.writes_first or (
            "inplace" in keywords
            and act.slots[self.last - len(keywords) + keywords.index("inplace")] is True
        )
        if value is None or (slot == self.first and is_in_place):
            return value
        # Unless a callback's own ops have recorded the change.
        is_same: bool = storage.operand(value) is act.slots[slot]
        return value if is_same and storage.change_to(value, row) is not None else None


def _is_its_module(callee: Callee, function: Any) -> bool:
    known = callee.module()
    if type(function) is _METHOD:
        return known is function.__self__ or known is function.__func__
    return known is function


def _has_given_buffer(callee: Callee, array: Any) -> bool:
    return callee.op_type in ("ndarray", "recarray") and array.base is not None


def _callee_key(function: Any, context: Context) -> int:
    """Equal for callables that one Callee describes."""
    kind = type(function)
    if kind is _FUNCTION:
        # All the functions that one decorator has wrapped have the same code.
        name = kernels.mix(kernels.address(function.__module__), hash(function.__qualname__))
        return kernels.mix(kernels.address(function.__code__), name)
    if kind is _METHOD:
        return kernels.mix(
            _callee_key(function.__func__, context), _anchor(function.__self__, context)
        )
    if kind is _BUILTIN or kind is _METHOD_WRAPPER:
        return kernels.mix(hash(function.__name__), _anchor(function.__self__, context))
    return kernels.mix(kernels.address(kind), _anchor(function, context))


def _anchor(thing: Any, context: Context) -> int:
    """An ordinary object is known by its class, and one that has a name of its own by itself."""
    kind = type(thing)
    is_named = context.named_kinds.find(kernels.address(kind))
    if is_named is None:
        is_mortal: bool = is_network_module(kind) or is_jitted(kind)
        is_named = _BY_ADDRESS if is_mortal else has_own_name(kind)
        context.named_kinds.put(kernels.address(kind), is_named)
        context.anchors.put(kernels.address(kind), kind)
    if is_named is _BY_ADDRESS:  # it must not be kept alive, so its Callee checks that it still is
        return kernels.address(thing)
    anchor = thing if is_named else kind
    context.anchors.put(kernels.address(anchor), anchor)  # so that its address is not used again
    return kernels.address(anchor)


def _is_known(act: Activation, value: Any, nature: int) -> bool:
    if nature == natures.ARRAY:
        found = act.core.storage.operand(value)
        if found is None or not is_table(found):
            return found is not None
        # `assign` shows a callback the table that it then fills and returns.
        return act.core.storage.change_to(value, rows.row_of(found)) is None
    return nature == natures.SCALAR and act.core.storage.scalar(value) is not None


def _is_number(value: Any, nature: int) -> bool:
    kind = type(value)
    return (
        nature == natures.FLOAT
        or kind is bool
        or kind is complex
        or (kind is int and value.bit_length() < 64)
    )


def _parts_of(act: Activation, value: Any, nature: int, has_floats: bool) -> list[Any]:
    """The tensors in a result, one to a slot; empty if it has none."""
    if nature != natures.SEQUENCE:
        return [value] if natures.ARRAY <= nature <= natures.TRUTH else []
    kind: Any = tuple if issubclass(type(value), tuple) else list
    size: int = kind.__len__(value)
    parts = []
    has_any: bool = False
    for item in kind.__iter__(value) if size <= _MOST_OUTPUTS else ():
        inner = act.core.nature(item)
        if inner == natures.LENT:
            item = act.core.lend(item, True)[0]
            inner, act.has_lent_parts = act.core.nature(item), True
        is_part: bool = natures.ARRAY <= inner <= natures.TRUTH or (
            has_floats and inner == natures.FLOAT and size <= _MOST_FLOATS
        )
        has_any = has_any or is_part
        parts.append(item if is_part else None)
    return parts if has_any else []


def _has(items: list[Any], value: Any) -> bool:
    for item in items:
        if item is value:
            return True
    return False

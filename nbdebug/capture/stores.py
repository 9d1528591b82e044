"""Taps on statements that write: `a[i] = v`, `a += v`, `a[i] += v` and `a.x += v`."""

from __future__ import annotations

from sys import _getframe
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nbdebug.capture import taps
from nbdebug.capture.callees import Callee, Role, class_member
from nbdebug.capture.functions import Activation, Position
from nbdebug.capture.gates import Gate
from nbdebug.capture.injecting import overwrite, stored_part
from nbdebug.capture.operands import OperandTap, Use, is_tensor
from nbdebug.capture.sites import Site
from nbdebug.capture.writes import filled_part, is_safe_index, part_of
from nbdebug.run.live import UNKNOWN, NodeLog, Operand, Output, Plain, Stale, as_output
from nbdebug.run.model import Unseen
from nbdebug.run.observing import Result
from nbdebug.run.repeating import repeat
from nbdebug.run.source import Span
from nbdebug.run.stopping import pause_or_stop

if TYPE_CHECKING:
    from nbdebug.capture.loops import LoopTaps

ndarray = np.ndarray
SET_ITEM = Callee("SetItem", "operator.setitem", Role.MAKER)
GET_ITEM = Callee("GetItem", "operator.getitem", Role.MAKER)
_ABSENT: Any = object()
_KEY, _OWNER, _TARGET = Use.KEY, Use.OWNER, Use.TARGET  # reading a member from its enum is slow


class _Slot(NamedTuple):
    """An attribute kept in `__slots__`."""

    descriptor: MemberDescriptorType
    owner: Any


class StoreSite(Site):
    """`a[i] = v`, with the operands a, i and v. The output is the part that was written."""

    __slots__ = ("key", "target_slot")

    def __init__(
        self,
        gate: Gate,
        loop: LoopTaps | None,
        span: Span,
        at: Position,
        callee: Callee,
        count: int,
    ) -> None:
        super().__init__(gate, loop, span, at, callee, count)
        self.key: Any = _ABSENT  # a literal index, or an attribute's name
        self.target_slot = self.first + 1

    def what_to_hold(self, act: Activation, use: Use, value: Any) -> Any:
        # pandas counts references to tell chained assignment, so nothing else may be held.
        if use is _KEY:
            return value if is_safe_index(value) else _ABSENT
        if type(value) is np.flatiter:
            return value
        return value if issubclass(type(value), ndarray) else None

    def done(self, *value: Any) -> None:
        try:
            act = self.activations.get(id(_getframe(1))) or self.function.activation(_getframe(1))
            if act is None:
                return
            clock, thread = act.clock, act.thread
            ended = clock()
            recorded = self._finish(act, act.held.pop(self, {}), ended, *value)
            if self.gate.waiting >= 0:
                self.note_run(recorded)
            if not recorded:
                act.started = ended - thread.spent
            if act.dead:
                act.recorder.arrays.sweep()
            thread.spent = clock() - act.started
            if act.recorder.control.halt:
                pause_or_stop(act.recorder)
        except RecursionError:
            pass  # no room even to absorb it; the program is about to meet the limit itself
        except Exception as error:
            taps.absorb(error)

    def _finish(self, act: Activation, held: dict[int, Any], ended: int) -> bool:
        return self._store(act, held, self.arguments(act), ended)

    def _store(
        self, act: Activation, held: dict[int, Any], arguments: list[Operand], ended: int
    ) -> bool:
        target: Any = held.get(self.target_slot)
        part, recorder = None, act.recorder
        if type(target) is np.flatiter:
            target = target.base
        elif not issubclass(type(target), ndarray):
            return False
        elif (key := self._key(held)) is not _ABSENT:
            is_fill = not act.checks or (len(arguments) == 3 and _is_scalar(arguments[2]))
            part = filled_part(target, key) if is_fill and not recorder.injector else None
            part = part_of(target, key) if part is None else part
        log = self._log(act, named=False)
        timing = self.where(act), ended, ended - act.thread.spent - act.started, act.thread.number
        if recorder.injector and part is None:
            overwrite(recorder.injector, log, target)
        elif recorder.injector:
            part = stored_part(recorder.injector, log, target, key, part)
        if part is None:
            recorder.record(log, arguments, (target,), *timing, Result.IN_PLACE)
            log.steady = None
        elif recorder.repeat(log, arguments, part, *timing, target) is None:
            recorder.record(log, arguments, (part,), *timing, Result.STORED, target)
        return True

    def _log(self, act: Activation, named: bool) -> NodeLog:
        callee = act.slots[self.first - 1]
        return act.logs[self.index] or act.capture.nodes.log(act, self, callee, named=named)

    def _key(self, held: dict[int, Any]) -> Any:
        return held.get(self.target_slot + 1, self.key)


class UpdateSite(StoreSite):
    """An augmented assignment. Its operands are the old value and the right-hand side.

    For part of an array, `a[i] += v`, a and i follow, and the output is that part.
    """

    __slots__ = ("old", "part_site")

    def __init__(self, gate: Gate, loop: LoopTaps | None, span: Span, at: Position, callee: Callee):
        super().__init__(gate, loop, span, at, callee, 4)
        self.old: OperandTap | None = None
        self.part_site: Site | None = None  # reads `a[i]`
        self.target_slot = self.first + 3

    def arguments(self, act: Activation) -> list[Operand]:
        operands: list[Operand] = act.slots[self.first + 1 : self.last]
        return operands if operands[2].is_numpy else operands[:2]

    def what_to_hold(self, act: Activation, use: Use, value: Any) -> Any:
        kind = type(value)
        if use is _TARGET and (kind is dict or kind is list or kind is ndarray):
            return value
        if use is _KEY and (kind is str or kind is int):
            return value
        if use is _OWNER and not issubclass(kind, ndarray):
            return _attribute_holder(value, self.key)
        if use is _TARGET and issubclass(kind, (dict, list)):
            base: Any = dict if issubclass(kind, dict) else list
            return value if class_member(kind, "__getitem__") is base.__getitem__ else None
        return StoreSite.what_to_hold(self, act, use, value)

    def peek(self, *value: Any) -> None:
        """Note the old value, which Python has just read, before the right-hand side runs."""
        try:
            act = self.activations.get(id(_getframe(1))) or self.function.activation(_getframe(1))
            if act is None:
                return
            assert self.old is not None
            clock, thread, held = act.clock, act.thread, act.held.get(self, {})
            act.started = clock() - thread.spent
            if value:
                operand = self.old.describe(act, value[0])
            elif issubclass(type(target := held.get(self.target_slot)), ndarray):
                operand = self._read_part(act, target, self._key(held))
            elif (element := self._element(held)) is not _ABSENT:
                operand = self.old.describe(act, element)
            else:
                operand = UNKNOWN
            act.slots[self.first + 1] = operand
            if act.dead:
                act.recorder.arrays.sweep()
            thread.spent = clock() - act.started
        except RecursionError:
            pass  # no room even to absorb it; the program is about to meet the limit itself
        except Exception as error:
            taps.absorb(error)

    def _read_part(self, act: Activation, target: Any, key: Any) -> Operand:
        recorder = act.recorder
        part = None if self.part_site is None or key is _ABSENT else part_of(target, key)
        if part is None or self.part_site is None:
            return UNKNOWN
        log = act.capture.nodes.log(act, self.part_site, GET_ITEM, named=False)
        if recorder.injector:
            recorder.injector.refuse(
                log, "it is the old value of an update. Inject into the update"
            )
        arguments = act.slots[self.target_slot : self.last]
        timing = self.where(act), act.started + act.thread.spent, 0, act.thread.number
        output = recorder.repeat(log, arguments, part, *timing)
        return output or recorder.record(log, arguments, (part,), *timing).outputs[0]

    def _element(self, held: dict[int, Any]) -> Any:
        holder: Any = held.get(self.target_slot)
        key = held.get(self.target_slot + 1, self.key)
        try:
            if type(holder) is dict:
                return holder.get(key, _ABSENT)
            if type(holder) is _Slot:
                return holder.descriptor.__get__(holder.owner)
            if key is not _ABSENT and issubclass(type(holder), dict):
                return dict.get(holder, key, _ABSENT)
            if issubclass(type(holder), list) and issubclass(type(key), (int, np.integer)):
                return list.__getitem__(holder, key)
        except (AttributeError, IndexError):
            pass  # the right-hand side removed it
        return _ABSENT

    def _finish(self, act: Activation, held: dict[int, Any], ended: int, *value: Any) -> bool:
        arguments = self.arguments(act)
        target = held.get(self.target_slot)
        if issubclass(type(target), (ndarray, np.flatiter)):
            if self.part_site is None:  # `a.real += v`
                held, target = {self.target_slot: np.asarray(target).flat}, None
            return self._store(act, held, arguments, ended)
        result = value[0] if value else self._element(held)
        if not is_tensor(result):
            if result is _ABSENT and arguments[1].is_numpy:
                reason = "it updates a property or a custom container, whose value cannot be read"
                act.recorder.unseen[Unseen("untapped", act.capture.place(self.span), reason)] = None
            return False
        old, recorder = arguments[0], act.recorder
        log = self._log(act, named=True)
        where, thread = act.passes[self.depth] or self.where(act), act.thread
        nanos = ended - thread.spent - act.started
        if recorder.injector:
            overwrite(recorder.injector, log, result)
        if repeat(recorder, log, arguments, result, where, ended, nanos, thread.number) is None:
            in_place = isinstance(old, Output | Stale) and as_output(old).key == id(result)
            how = Result.IN_PLACE if in_place else Result.COMPUTED
            recorder.record(log, arguments, (result,), where, ended, nanos, thread.number, how)
        return True


def _is_scalar(operand: Operand) -> bool:
    if isinstance(operand, Plain):
        return type(operand.value) in (int, float, bool)
    return isinstance(operand, Output) and not operand.layout.shape


def _attribute_holder(owner: Any, name: str) -> Any:
    """Something from which the attribute can be read again with none of the owner's code."""
    member = class_member(type(owner), name)
    if type(member) is MemberDescriptorType:
        return _Slot(member, owner)
    if member is not None and class_member(type(member), "__set__") is not None:
        return None
    try:
        members = object.__getattribute__(owner, "__dict__")
    except (AttributeError, TypeError):
        return None
    if issubclass(type(owner), type):
        member = class_member(owner, name)
    elif type(members) is dict and (name in members or not issubclass(type(member), ndarray)):
        return members
    return {name: member} if issubclass(type(member), ndarray) else None

"""Taps on calls: what is called, and which of its arguments it writes to."""

from __future__ import annotations

from sys import _getframe
from typing import TYPE_CHECKING, Any

from nbdebug.capture import taps
from nbdebug.capture.callees import QUIET, Callee, Role, receiver_of
from nbdebug.capture.functions import Activation, Position
from nbdebug.capture.gates import Gate
from nbdebug.capture.operands import OperandTap
from nbdebug.capture.results import is_known, is_number, position_among
from nbdebug.capture.sites import Site
from nbdebug.capture.taps import T
from nbdebug.capture.writes import changed_unseen
from nbdebug.run.live import Group, Operand
from nbdebug.run.observing import Result
from nbdebug.run.source import Span

if TYPE_CHECKING:
    from nbdebug.capture.loops import LoopTaps


class CallSite(Site):
    __slots__ = ("known", "known_callee", "receiver")

    def __init__(self, gate: Gate, loop: LoopTaps | None, span: Span, at: Position, count: int):
        super().__init__(gate, loop, span, at, QUIET, count)
        self.known: Any = self
        self.known_callee = QUIET
        self.receiver: OperandTap | None = None

    def callee(self, function: T) -> T:
        try:
            act = self.activations.get(id(_getframe(1))) or self.function.activation(_getframe(1))
            if act is None:
                return function
            receiver = self.receiver
            starts_op = receiver is not None and receiver.is_last
            if function is self.known and not starts_op:
                act.slots[self.first - 1] = self.known_callee
                return function
            clock, thread = act.clock, act.thread
            now = clock() - thread.spent
            self._describe(act, function)
            if starts_op:
                act.started = now
                if act.dead:
                    act.recorder.arrays.sweep()
            thread.spent = clock() - now
        except RecursionError:
            pass  # no room even to absorb it; the program is about to meet the limit itself
        except Exception as error:
            taps.absorb(error)
        return function

    def _describe(self, act: Activation, function: Any) -> None:
        is_same = function is self.known
        callee = self.known_callee if is_same else act.capture.callees.describe(function)
        act.slots[self.first - 1] = callee
        if callee.permanent:
            self.known, self.known_callee = function, callee
        if callee.skipped or self.receiver is None:
            return
        array = receiver_of(function)
        operand = act.slots[self.first] = self.receiver.describe(act, array)
        if callee.name.endswith(".resize"):
            # It refuses an array that anything else refers to, even weakly.
            act.recorder.arrays.forget(array)
        else:
            self.receiver.keep(act, array, operand)

    def arguments(self, act: Activation) -> list[Operand]:
        start = self.first + act.slots[self.first - 1].skipped
        if not self.starred:
            return act.slots[start : self.last]
        flat: list[Operand] = []
        for slot in range(start, self.last):
            operand = act.slots[slot]
            flat += operand.items if slot in self.starred and type(operand) is Group else [operand]
        return flat

    def results(
        self,
        act: Activation,
        callee: Callee,
        arguments: list[Operand],
        value: Any,
        parts: list[Any],
    ) -> tuple[list[Any], Result]:
        if callee.uninitialized:
            return parts, Result.UNINITIALIZED
        written = self._written(act, callee, arguments, parts)
        values = [
            part if any(part is other for other in written) or not is_known(act, part) else None
            for part in parts
        ]
        if not parts and is_number(value) and callee.role is Role.OP:
            values = [value]
        if all(item is None for item in values):
            values = []
        values += [array for array in written if not any(array is item for item in values)]
        return values, Result.IN_PLACE if written else Result.COMPUTED

    def _written(
        self, act: Activation, callee: Callee, arguments: list[Operand], parts: list[Any]
    ) -> list[Any]:
        held, arrays = act.held.get(self, {}), act.recorder.arrays
        written = [
            array
            for slot, array in held.items()
            if slot >= 0
            and (
                (callee.writes_first and slot == self.first + callee.skipped)
                or (~slot in held and changed_unseen(arrays, array, held[~slot]))
            )
        ]
        if callee.name.startswith(("numpy.", "scipy.special.", "ufunc.")):
            # `out`, by keyword or by position, comes back as the result.
            keyed = "out" in self.keywords or "**" in self.keywords
            outs = arguments if keyed else arguments[1:] if callee.takes_out else []
            written += [
                part
                for part in parts
                if position_among(outs, part) is not None and not any(part is w for w in written)
            ]
        return written

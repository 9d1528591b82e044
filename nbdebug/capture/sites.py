"""Taps on the results of ops."""

from __future__ import annotations

from math import inf, sqrt
from sys import _getframe
from typing import TYPE_CHECKING, Any
from weakref import getweakrefcount

import numpy as np

from nbdebug.capture import taps
from nbdebug.capture.callees import Callee, Role
from nbdebug.capture.functions import Activation, FunctionTaps, Position
from nbdebug.capture.gates import PROBATION, Gate
from nbdebug.capture.injecting import injected_result
from nbdebug.capture.nodes import Target
from nbdebug.capture.operands import CONTAINER, OperandTap, Use, is_tensor
from nbdebug.capture.results import is_known, items_of, parts_of, position_among
from nbdebug.capture.taps import T
from nbdebug.run.arrays import Entry
from nbdebug.run.health import vdot
from nbdebug.run.live import UNKNOWN, Operand, Output, Pass, Record
from nbdebug.run.observing import Result
from nbdebug.run.repeating import repeat
from nbdebug.run.source import Span
from nbdebug.run.stopping import pause_or_stop

if TYPE_CHECKING:
    from nbdebug.capture.loops import LoopTaps

ndarray = np.ndarray
_SIMPLE = frozenset(map(id, (int, float, bool, str, complex, type(None))))
_QUIET, _OP = Role.QUIET, Role.OP  # reading a member from its enum is slow


class Site(taps.Tap):
    """One op in the source. Its slots are the callee, a method's array, then the operands."""

    __slots__ = (
        *(
            "activations",
            "callee_label",
            "callee_slot",
            "last_slot",
            "consumer",
            "depth",
            "first",
            "function",
            "gate",
            "index",
        ),
        *("is_direct", "keywords", "last", "loop", "may_write", "position", "runs_left", "span"),
        *("starred", "target", "texts", "unpacked"),
    )

    def __init__(
        self,
        gate: Gate,
        loop: LoopTaps | None,
        span: Span,
        position: Position,
        callee: Callee,
        operand_count: int,
    ) -> None:
        function: FunctionTaps = gate.function
        self.function, self.activations, self.gate = function, function.activations, gate
        self.loop, self.depth = loop, loop.depth if loop else 0
        self.span, self.position = span, position
        self.index, self.first = len(function.sites), len(function.slots) + 1
        function.slots += [callee, *[UNKNOWN] * (1 + operand_count)]
        self.last = len(function.slots)
        self.callee_slot, self.last_slot = self.first - 1, self.last - 1
        function.sites.append(self)
        function.site_at[position] = self
        gate.sites.append(self)
        self.runs_left = PROBATION
        self.consumer: OperandTap | None = None  # the operand of another op that this one is
        self.target: Target | None = None
        self.is_direct = False  # its result is what the statement assigns
        self.unpacked: tuple[Target | None, ...] = ()
        self.keywords: tuple[str, ...] = ()
        self.texts: list[str] = []  # source of a method's array, then of each operand
        self.callee_label = ""
        self.may_write = False
        self.starred: tuple[int, ...] = ()  # slots

    def out(self, value: T) -> T:
        """Most ops give a new array, as they did before, in a pass that is not kept.

        That case is `repeat` written out for it alone: on tiny arrays every call and test shows.
        """
        try:
            act = self.activations.get(id(_getframe(1))) or self.function.activation(_getframe(1))
            if act is None:
                return value
            clock = act.clock
            ended = clock()
            log, where, slots = act.logs[self.index], act.passes[self.depth], act.slots
            array: Any = value
            if (
                log is None
                or (steady := log.steady) is None
                or not steady.is_routine
                or where is None
                or where.keeping
                or type(array) is not ndarray
                or (callee := slots[self.callee_slot]) is not log.callee
                or (first := slots[self.first + callee.skipped]).layout is not steady.first_input
                or (last := slots[self.last_slot]).layout is not steady.last_input
                or array.shape != steady.shape
                or array.dtype is not steady.dtype
                or (steady.strides and array.strides != steady.strides)
                or array.base is not None
                or getweakrefcount(array)
                or log.count >= steady.due
            ):
                return self._out(act, value, ended)
            output = Output()
            output.known_norm = output.copy = None
            if steady.top_bytes is not None:
                output.copy = content = array.tobytes()
                content = content[steady.top_bytes]
                if 0x7F in content or 0xFF in content:
                    return self._out(act, value, ended)
            elif act.checks:
                if steady.is_simple:
                    output.known_norm = norm = sqrt(vdot(array, array))
                    if not norm < inf:
                        return self._out(act, value, ended)
                if steady.copy is not None:
                    output.copy = array.copy("K")
            recorder, thread, step = act.recorder, act.thread, where.step
            recorder.latest_id = output.id = next(recorder.ids)
            output.index = index = log.count
            log.count = index + 1
            output.log = log
            output.slot = 0
            output.where = where
            output.ended = ended
            output.layout = steady.layout
            output.facts = steady.facts
            output.key = key = id(array)
            nanos, signature = ended - thread.spent - act.started, steady.signature
            signature.count += 1
            signature.nanos += nanos
            step.log.loop.executions += 1
            if log.step is not step:
                log.step = step
                log.steps += 1
            if steady.is_simple and index >= log.next_trend:
                log.add_trend(output)
            if steady.is_fleeting:
                entry = Entry(array)
                entry.output = output
                entry.born = output.id
                entry.key = key
                entry.nbytes = 0
                entry.buffer = None
                act.entries[key] = entry
            else:
                recorder.arrays.add(array, output, steady.allocated)
            if steady.arity == 2:
                brief: Any = output, nanos, steady.allocated, thread.number, first, last
            elif steady.arity == 1:
                brief = output, nanos, steady.allocated, thread.number, first
            else:
                brief = output, nanos, steady.allocated, thread.number, *self.arguments(act)
            recorder.window.append(brief)
            if act.held:
                act.held.pop(self, None)
            if (consumer := self.consumer) is not None:
                slots[consumer.slot] = output
                if not consumer.is_evidence or (act.checks and output.copy is None):
                    consumer.keep(act, array, output)
            if act.dead:
                recorder.arrays.sweep()
            # The op's time and the recorder's are both accounted for, so the clock goes back.
            thread.spent = clock() - act.started
        except RecursionError:
            pass  # no room even to absorb it; the program is about to meet the limit itself
        except Exception as error:
            taps.absorb(error)
        return value

    def _out(self, act: Activation, value: T, ended: int) -> T:
        clock, slots, thread = act.clock, act.slots, act.thread
        callee, log = slots[self.callee_slot], act.logs[self.index]
        output: Output | None = None
        if log is not None and callee is log.callee:
            output = repeat(
                act.recorder,
                log,
                slots[self.first + callee.skipped : self.last],
                value,
                act.passes[self.depth] or self.where(act),
                ended,
                ended - thread.spent - act.started,
                thread.number,
            )
        if output is None:
            if act.recorder.injector:
                value = self._injected(act, callee, value)
            if self._is_plainly_no_op(act, callee, value):
                act.started = ended - thread.spent
            else:
                output = self._observe(act, callee, value, ended)
        if act.held:
            act.held.pop(self, None)
        if (consumer := self.consumer) is not None:
            slots[consumer.slot] = operand = output or consumer.describe(act, value)
            is_covered = not act.checks or (output is not None and output.copy is not None)
            if not (is_covered and consumer.is_evidence):
                consumer.keep(act, value, operand)
        if act.dead:
            act.recorder.arrays.sweep()
        thread.spent = clock() - act.started
        return value

    def where(self, act: Activation) -> Pass:
        where: Pass = self.loop.current(act) if self.loop else act.passes[0]
        return where

    def arguments(self, act: Activation) -> list[Operand]:
        return act.slots[self.first + act.slots[self.first - 1].skipped : self.last]

    def argument_texts(self, callee: Callee) -> list[str]:
        return self.texts[callee.skipped :]

    def what_to_hold(self, act: Activation, use: Use, value: Any) -> Any:
        raise NotImplementedError("only stores hold their targets")

    def note_run(self, saw_array: bool) -> None:
        if saw_array:
            self.gate.waiting = -1
        elif self.runs_left:
            self.runs_left -= 1
            if not self.runs_left:
                self.gate.site_is_idle()

    def record(
        self,
        act: Activation,
        callee: Callee,
        arguments: list[Operand],
        values: list[Any],
        ended: int,
        result: Result,
    ) -> Record:
        log = act.capture.nodes.log(act, self, callee, named=len(values) == 1)
        nanos = ended - act.thread.spent - act.started
        timing = self.where(act), ended, nanos, act.thread.number
        if result is Result.IN_PLACE:  # for each output, the operand that it overwrote
            log.node.attributes["writes"] = [position_among(arguments, item) for item in values]
        record = act.recorder.record(log, arguments, values, *timing, result)
        if (steady := log.steady) is not None and self._has_plain_middle(callee):
            is_plain = steady.guard is None and (steady.is_simple or steady.check is None)
            steady.ends_suffice, steady.is_routine = True, steady.is_fresh and is_plain
        return record

    def _has_plain_middle(self, callee: Callee) -> bool:
        """Whether there are arguments, and all but the first and the last are literals."""
        written = self.function.slots[self.first + callee.skipped : self.last]
        return bool(written) and not self.starred and UNKNOWN not in written[1:-1]

    def _injected(self, act: Activation, callee: Callee, value: T) -> T:
        assert act.recorder.injector
        arguments, parts = self.arguments(act), parts_of(value)
        outputs: tuple[list[Any], Result] = [], Result.COMPUTED
        if callee.role is not Role.QUIET and (parts or any(a.is_numpy for a in arguments)):
            outputs = self.results(act, callee, arguments, value, parts)
        new: T = injected_result(act.recorder.injector, act, self, callee, value, outputs)
        return new

    def _is_plainly_no_op(self, act: Activation, callee: Callee, value: Any) -> bool:
        """Whether `_observe` would find nothing to do: for `len(x)`, `params[k]` or `i + 1`."""
        if self.gate.waiting > 0 or act.recorder.control.halt:
            return False
        if self.is_direct and self not in act.scope.aliased:
            return False
        if callee.role is _QUIET:
            return True
        if callee.role is not _OP:
            is_lookup = callee.op_type == "GetItem" and act.slots[self.first + 1] is CONTAINER
            return is_lookup or id(type(value)) in _SIMPLE
        return id(type(value)) in _SIMPLE and not any(a.is_numpy for a in self.arguments(act))

    def _observe(self, act: Activation, callee: Callee, value: Any, ended: int) -> Output | None:
        """Record the op if it is one. Returns the output that `value` is, if it is a new one."""
        arguments = self.arguments(act)
        takes_array = any(argument.is_numpy for argument in arguments)
        parts = parts_of(value)
        self.note_run(takes_array or bool(parts))
        output = None
        if (takes_array or parts) and callee.role is not Role.QUIET:
            values, result = self.results(act, callee, arguments, value, parts)
            is_op = takes_array and callee.role is Role.OP and not (parts and not values)
            if any(item is not None for item in values) or is_op:
                record = self.record(act, callee, arguments, values, ended, result)
                if values and values[0] is value:
                    output = record.outputs[0]
                if output is None or callee.may_write or self.may_write:
                    record.log.steady = None
            else:
                act.started = ended - act.thread.spent
        else:
            act.started = ended - act.thread.spent  # no op: that time was spent outside them
        if self.is_direct and self not in act.scope.aliased:
            self._add_aliases(act, value, output)
        if act.recorder.control.halt:
            act.thread.spent = act.clock() - act.started
            pause_or_stop(act.recorder)
        return output

    def results(
        self,
        act: Activation,
        callee: Callee,
        arguments: list[Operand],
        value: Any,
        parts: list[Any],
    ) -> tuple[list[Any], Result]:
        """The op's outputs, one to a slot, and how they came about."""
        if arguments[0] is CONTAINER or not is_tensor(value):
            return [], Result.COMPUTED
        # NumPy may reuse a temporary operand for the result; anything else only handed it back.
        if is_known(act, value) and not self._may_reuse(callee, arguments, value):
            return [], Result.COMPUTED
        return [value], Result.COMPUTED

    def _may_reuse(self, callee: Callee, arguments: list[Operand], value: Any) -> bool:
        is_operator = callee.name.startswith("operator.") and callee.op_type != "GetItem"
        return is_operator and position_among(arguments, value) is not None

    def _add_aliases(self, act: Activation, value: Any, output: Output | None) -> None:
        act.scope.aliased.add(self)
        nodes = act.capture.nodes
        if self.unpacked and issubclass(type(value), (tuple, list)):
            for target, item in zip(self.unpacked, items_of(value), strict=False):
                if target is not None:
                    nodes.alias(act, self, target, item)
        elif self.target is not None and output is None:
            nodes.alias(act, self, self.target, value)

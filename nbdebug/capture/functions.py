"""The taps of a function as a whole, and the state of one call of it."""

from __future__ import annotations

import sys
from sys import _getframe
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from nbdebug.capture import taps
from nbdebug.capture.gates import PROBATION, Gate
from nbdebug.capture.taps import T
from nbdebug.run.control import StopRun
from nbdebug.run.failures import trim_traceback
from nbdebug.run.live import Pass, ThreadState
from nbdebug.run.source import Source

if TYPE_CHECKING:
    from nbdebug.capture.capture import Capture
    from nbdebug.capture.loops import LoopTaps
    from nbdebug.capture.scopes import Scope
    from nbdebug.capture.sites import Site

Position: TypeAlias = tuple[int, int, int, int]  # line, offset, end line, end offset
Kind: TypeAlias = Literal["module", "def", "class", "lambda", "genexpr"]


class Activation:
    """One running frame. Its operands wait in fixed slots, so nothing can interleave them."""

    __slots__ = (
        *("capture", "checks", "clock", "dead", "early_pass", "entries", "held", "lengths", "logs"),
        *("passes", "recorder", "scope", "slots", "started", "thread"),
    )

    def __init__(self, capture: Capture, scope: Scope, outer: Pass, thread: ThreadState) -> None:
        function, recorder = scope.function, capture.recorder
        self.capture, self.scope, self.recorder, self.thread = capture, scope, recorder, thread
        self.clock, self.logs = recorder.clock, scope.logs
        # Whether operands' values may be wanted. A prompt can turn the checks on at any time.
        self.checks = recorder.control.checks or recorder.prompt is not None
        self.entries, self.dead = recorder.arrays.entries, recorder.arrays.dead
        self.slots: list[Any] = function.slots.copy()
        # Objects kept alive until their op returns, by site and slot.
        self.held: dict[Site, dict[int, Any]] = {}
        # The caller's pass, then one for each depth of this function's loops.
        self.passes: list[Any] = [outer] + [None] * function.depth
        self.lengths: list[int | None] = [None] * (function.depth + 1)
        self.early_pass: Pass | None = None
        self.started = recorder.clock() - thread.spent


class FunctionTaps(taps.Tap):
    """Activations are made on a frame's first tap, so a function with no arrays has none."""

    none = None

    def __init__(self, kind: Kind, name: str, file: str, source: Source, line: int) -> None:
        self.kind, self.name, self.file, self.source = kind, name, file, source
        self.line = line  # as in co_firstlineno
        self.body: Position | None = None  # a lambda's, to tell it from others on its line
        self.plain: CodeType | None = None  # what to give back to functions made from this code
        self.slots: list[Any] = []
        self.sites: list[Site] = []
        self.site_at: dict[Position, Site] = {}
        self.loops: list[LoopTaps] = []
        self.gates: list[Gate] = []
        self.cooled: list[Gate] = []
        self.depth = 0
        self.activations: dict[int, Activation] = {}  # by id(frame): holding it would hold locals

    def activation(self, frame: FrameType) -> Activation | None:
        # Before Python 3.12 a comprehension has a frame of its own, and shares its function's.
        is_inner = frame.f_code.co_name == "<listcomp>"
        found = self.activations.get(id(frame.f_back if is_inner else frame))
        if found is None and taps.capture is not None:
            return taps.capture.scopes.activate(self, frame)
        return found

    def reset(self) -> None:
        self.activations.clear()
        self.cooled.clear()
        for gate in self.gates:
            gate.warm(PROBATION)
        for loop in self.loops:
            if loop.log is not None:
                loop.log.loop.passes = max(loop.log.loop.passes, loop.count + 1)
            loop.reset()

    def rearm(self, runs: int = 1) -> None:
        """Tap the cold statements again: an array has come in."""
        while self.cooled:
            self.cooled.pop().warm(runs)

    def enter(self) -> None:
        # A lambda has no `finally`, so an earlier frame at this address may have left its state.
        self.activations.pop(id(_getframe(1)), None)

    def leave(self, value: Any = None) -> Any:
        act = self.activations.pop(id(_getframe(1)), None)
        if act is not None and (error := sys.exception()) is not None:
            try:
                act.capture.note_raising(act, _getframe(1), error)
            except Exception as fault:
                taps.absorb(fault)
        return value

    def resumed(self, value: T) -> T:
        """A generator or coroutine goes on, perhaps in another step or thread."""
        act = self.activations.get(id(_getframe(1)))
        if act is not None:
            try:
                act.capture.scopes.reattach(act, _getframe(1))
            except Exception as error:
                taps.absorb(error)
        return value

    def caught(self) -> None:
        """An `except` clause begins. It must not swallow a stop."""
        if isinstance(error := sys.exception(), StopRun):
            raise error
        if act := self.activations.get(id(_getframe(1))):
            act.held.clear()

    def with_ended(self) -> None:
        """The block may have swallowed an op's exception, and so left its operands held."""
        if act := self.activations.get(id(_getframe(1))):
            act.held.clear()

    def imported(self) -> None:
        if (capture := taps.capture) is not None:
            try:
                started = capture.recorder.clock()
                capture.code.notice_imports()
                capture.recorder.thread().spent += capture.recorder.clock() - started
            except Exception as error:
                taps.absorb(error)

    def failed(self) -> bool:
        """An exception is leaving top-level code. True if it is a stop, which ends here."""
        error = sys.exception()
        assert error is not None
        trim_traceback(error)
        if (capture := taps.capture) is None:
            return False
        if act := self.activations.pop(id(_getframe(1)), None):
            try:
                capture.note_raising(act, _getframe(1), error)
            except Exception as fault:
                taps.absorb(fault)
        return capture.ends_with(error)

"""Counting the passes of `for` and `while` statements."""

from __future__ import annotations

import sys
from operator import length_hint
from sys import _getframe
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.capture import taps
from nbdebug.capture.callees import module_of
from nbdebug.capture.gates import PROBATION
from nbdebug.capture.taps import T
from nbdebug.run.live import LoopLog, Pass
from nbdebug.run.model import Loop
from nbdebug.run.source import Span
from nbdebug.run.stopping import pause_or_stop

if TYPE_CHECKING:
    from nbdebug.capture.functions import Activation, FunctionTaps

_EMPTY: dict[None, None] = {}
_SIZED = tuple(map(type, (range(0), "", (), [0], {0}, _EMPTY, _EMPTY.items(), _EMPTY.values())))
_HINTED = tuple(map(type, (iter(range(0)), iter([0]), iter((0,)), reversed([0]))))


class LoopTaps(taps.Tap):
    """Rewritten code adds to `count` on every pass, and calls `advance` while `hot`.

    A loop in which nothing is recorded goes cold. If an op then turns up in it, `count` says
    which pass that is.
    """

    __slots__ = (
        *("count", "depth", "function", "header", "hot", "idle", "last_id", "length", "log"),
        *("parent", "reach", "span", "stopping"),
    )

    def __init__(
        self, function: FunctionTaps, parent: LoopTaps | None, header: str, span: Span
    ) -> None:
        self.function, self.parent, self.header, self.span = function, parent, header, span
        self.depth: int = parent.depth + 1 if parent else 1
        self.reach = (0, 0), (0, 0)  # the first and last positions that are inside a pass
        self.reset()

    def reset(self) -> None:
        self.count = self.last_id = -1
        self.idle = 0
        self.hot, self.stopping = True, False
        self.length: int | None = None
        self.log: LoopLog | None = None

    def begin(self, iterable: T) -> T:
        self.count, self.length = -1, None
        if self.hot:
            try:
                if (act := self.function.activation(_getframe(1))) is not None:
                    started = act.clock()
                    act.lengths[self.depth] = self.length = _length(iterable)
                    act.passes[self.depth] = None
                    act.thread.spent += act.clock() - started
            except Exception as error:
                taps.absorb(error)
        return iterable

    def advance(self) -> None:
        try:
            function = self.function
            act = function.activations.get(id(_getframe(1))) or function.activation(_getframe(1))
            if act is None:
                if taps.capture and sys.exception() is None:
                    taps.capture.repeat_stop()
                return
            recorder, started = act.recorder, act.clock()
            previous = act.passes[self.depth]
            if act.early_pass is previous is not None:
                act.early_pass = None
            else:
                self._begin_pass(act, 0 if previous is None else previous.number + 1)
            if recorder.latest_id != self.last_id:
                self.last_id, self.idle = recorder.latest_id, 0
            elif not (recorder.control.counts_steps or recorder.control.options.tap_all):
                self.idle += 1
                if self.idle >= PROBATION:
                    self._cool()
            act.thread.spent += act.clock() - started
            if recorder.control.halt:
                pause_or_stop(recorder)
        except Exception as error:
            taps.absorb(error)

    def _cool(self) -> None:
        self.hot = False
        for act in list(self.function.activations.values()):
            if (where := act.passes[self.depth]) is not None and where.log is self.log:
                act.passes[self.depth] = None

    def end_pass(self) -> None:
        """Called while `stopping`, however the pass ends."""
        try:
            act = self.function.activation(_getframe(1))
            error = sys.exception()
            failing = error and error.__traceback__ and error.__traceback__.tb_frame is _getframe(1)
            if act is not None and not failing and (where := act.passes[self.depth]):
                act.recorder.end_step(where)
                pause_or_stop(act.recorder)
        except Exception as fault:
            taps.absorb(fault)

    def current(self, act: Activation) -> Pass:
        """The pass that an activation is in, waking this loop and those around it if need be."""
        where: Pass | None = act.passes[self.depth]
        if not self.hot:
            self.hot, self.idle = True, 0
            act.lengths[self.depth] = self.length
        elif where is not None and where.log is self.log:
            return where
        where = self._begin_pass(act, max(self.count, 0))
        if self.count < 0:  # a `while` test, which belongs to the pass that it lets begin
            act.early_pass = where
        return where

    def _begin_pass(self, act: Activation, number: int) -> Pass:
        recorder = act.recorder
        if self.log is None:
            self.log = recorder.retention.add_loop(Loop(self.header, self.span))
        outer = self.parent.current(act) if self.parent else act.passes[0]
        assert outer is not None
        where = recorder.begin_pass(self.log, number, act.lengths[self.depth], outer)
        act.passes[self.depth] = where
        if where.step is recorder.control.target and outer is recorder.outside:
            self.stopping = True
        return where


def _length(iterable: Any) -> int | None:
    """How many passes a loop will make, where asking runs none of the program's code."""
    kind = type(iterable)
    try:
        if any(kind is sized for sized in _SIZED) or (kind is np.ndarray and iterable.ndim):
            return len(iterable)
        if any(kind is hinted for hinted in _HINTED):
            return length_hint(iterable)
    except OverflowError:
        return None
    if kind is enumerate or kind is zip:
        parts = iterable.__reduce__()[1]
        return _length(parts[0]) if parts else None
    if taps.capture and module_of(kind).partition(".")[0] == "tqdm":
        return _length(object.__getattribute__(iterable, "__dict__").get("iterable"))
    return None

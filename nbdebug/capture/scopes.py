"""Call paths: the scope that a frame's ops are named in, and the loop pass that it runs in."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from nbdebug import ops
from nbdebug.capture.callees import Role
from nbdebug.capture.functions import Activation, FunctionTaps, Position
from nbdebug.run.live import NodeLog, Pass, ThreadState
from nbdebug.run.source import Frame

if TYPE_CHECKING:
    from nbdebug.capture.capture import Capture
    from nbdebug.capture.loops import LoopTaps

# Before Python 3.12 these have frames of their own; they share their function's activation.
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_MOST_DEPTH = 60


@dataclass(slots=True, eq=False)
class Scope:
    function: FunctionTaps
    prefix: str  # "forward/dense_1/"
    stack: tuple[Frame, ...] = ()  # the callers
    parent: Scope | None = None
    call: Position | None = None  # where the parent called it
    logs: list[NodeLog | None] = field(default_factory=list)  # by site: the one used last
    all_logs: dict[Any, NodeLog] = field(default_factory=dict)
    children: dict[tuple[Position | None, FunctionTaps], Scope] = field(default_factory=dict)
    aliased: set[Any] = field(default_factory=set)


class _Point(NamedTuple):
    """Where a rewritten frame has got to."""

    function: FunctionTaps
    position: Position
    loop: LoopTaps | None


def position_at(code: CodeType, offset: int) -> Position:
    line, end_line, column, end_column = next(islice(code.co_positions(), offset // 2, None))
    return line or code.co_firstlineno, column or 0, end_line or 0, end_column or 0


def taps_of(code: CodeType) -> FunctionTaps | None:
    if code.co_name in _COMPREHENSIONS:
        return None
    return next((const for const in code.co_consts if type(const) is FunctionTaps), None)


class Scopes:
    def __init__(self, capture: Capture) -> None:
        self._capture, self._recorder = capture, capture.recorder
        self._roots: dict[tuple[Position | None, FunctionTaps], Scope] = {}
        self._functions: dict[int, tuple[FunctionTaps | None, CodeType]] = {}
        self._points: dict[tuple[int, int], _Point] = {}
        self.entered: set[FunctionTaps] = set()
        self.entry: FunctionTaps | None = None  # the function that stands for a cell

    def activate(self, function: FunctionTaps, frame: FrameType) -> Activation | None:
        while frame.f_code.co_name in _COMPREHENSIONS and frame.f_back is not None:
            frame = frame.f_back
            if found := function.activations.get(id(frame)):
                return found
        thread = self._recorder.thread()
        if self._recorder.closed or thread.busy:
            return None
        started = self._recorder.clock()
        act = function.activations[id(frame)] = self._make(
            function, *self._caller(frame, thread), thread
        )
        thread.spent += self._recorder.clock() - started
        return act

    def reattach(self, act: Activation, frame: FrameType) -> None:
        act.thread = self._recorder.thread()
        caller, point = self._caller(frame, act.thread)
        outer = self._pass_at(caller, point)
        if outer is act.passes[0]:
            return
        act.passes[0] = outer
        for depth, old in enumerate(act.passes[1:], 1):
            if old is None:
                break
            step = old.step if outer is self._recorder.outside else outer.step
            outer = act.passes[depth] = Pass(
                old.log, old.number, old.length, outer, step, outer.keeping
            )

    def _caller(
        self, frame: FrameType, thread: ThreadState
    ) -> tuple[Activation | None, _Point | None]:
        """The nearest rewritten frame above, giving activations to those that have none yet."""
        waiting: list[tuple[_Point, FrameType]] = []
        act = point = None
        while found := self._next_above(frame):
            point, frame = found
            if act := point.function.activations.get(id(frame)):
                break
            waiting.append(found)
            point = None
        for next_point, frame in reversed(waiting):
            function = next_point.function
            act, point = self._make(function, act, point, thread), next_point
            if function.kind not in ("lambda", "genexpr"):  # nothing would remove theirs
                function.activations[id(frame)] = act
        return act, point

    def _next_above(self, frame: FrameType) -> tuple[_Point, FrameType] | None:
        above, innermost = frame.f_back, None
        while above is not None:
            code = above.f_code
            if (known := self._functions.get(id(code))) is None:
                known = self._functions[id(code)] = taps_of(code), code
            if known[0] is not None:
                return self._point(known[0], innermost or above), above
            innermost = (innermost or above) if code.co_name in _COMPREHENSIONS else None
            above = above.f_back
        return None

    def _point(self, function: FunctionTaps, frame: FrameType) -> _Point:
        key = id(frame.f_code), frame.f_lasti
        if (point := self._points.get(key)) is None:
            position = position_at(frame.f_code, frame.f_lasti)
            around = [
                loop for loop in function.loops if loop.reach[0] <= position[:2] <= loop.reach[1]
            ]
            point = self._points[key] = _Point(function, position, around[-1] if around else None)
        return point

    def _pass_at(self, act: Activation | None, point: _Point | None) -> Pass:
        if act is None or point is None:
            return self._recorder.outside
        where: Pass = point.loop.current(act) if point.loop else act.passes[0]
        return where

    def _make(
        self,
        function: FunctionTaps,
        caller: Activation | None,
        point: _Point | None,
        thread: ThreadState,
    ) -> Activation:
        parent = caller.scope if caller else None
        siblings = parent.children if parent else self._roots
        key = point.position if point else None, function
        if (scope := siblings.get(key)) is None:
            with self._recorder.lock:
                scope = siblings[key] = siblings.get(key) or self._scope(function, caller, key[0])
        return Activation(self._capture, scope, self._pass_at(caller, point), thread)

    def _scope(
        self, function: FunctionTaps, caller: Activation | None, call: Position | None
    ) -> Scope:
        parent = caller.scope if caller else None
        self.entered.add(function)
        self._recorder.sources[function.file] = function.source
        ancestor = parent
        while ancestor is not None:
            # Recursion is folded, so it adds no nodes however deep it goes.
            if ancestor.function is function and (
                ancestor is parent or ancestor.call == call or len(ancestor.stack) > _MOST_DEPTH
            ):
                return ancestor
            ancestor = ancestor.parent
        prefix, stack = (parent.prefix, parent.stack) if parent else ("", ())
        if parent and call:
            stack = (*stack, Frame(parent.function.file, call[0], parent.function.name))
        is_entry = function is self.entry and parent is None
        if function.kind not in ("module", "genexpr") and not is_entry:
            prefix = self._recorder.names.take(prefix + _scope_name(function, caller, call)) + "/"
        return Scope(function, prefix, stack, parent, call, [None] * len(function.sites))


def _scope_name(function: FunctionTaps, caller: Activation | None, call: Position | None) -> str:
    """The function's name; for a lambda, a constructor or `__call__`, what the caller calls it."""
    if function.name not in ("<lambda>", "__init__", "__call__"):
        return function.name.strip("<>")
    site = caller.scope.function.site_at.get(call) if caller and call else None
    # Otherwise the call at that site is to a library, which has called this back.
    if caller and site and caller.slots[site.first - 1].role is Role.QUIET:
        label = site.callee_label
        if label and label not in ops.members("plumbing") and not label.startswith("__"):
            return label
    if function.kind == "lambda":
        return "lambda"
    owner = function.plain.co_qualname.split(".")[-2:][0] if function.plain else ""
    return owner if owner.isidentifier() else function.name

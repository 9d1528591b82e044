"""Making the taps for a table of sites. They last as long as the code whose constants they are."""

from __future__ import annotations

import sys
from functools import cache
from threading import get_ident
from types import FunctionType
from typing import Any

from nbdebug import ops
from nbdebug.arrays import kernels, natures
from nbdebug.instrument import table
from nbdebug.recorder.control import StopRun
from nbdebug.run.failures import trim_traceback
from nbdebug.sources import frames
from nbdebug.sources.callees import receiver_of
from nbdebug.sources.calls import CallSite
from nbdebug.sources.elements import ElementsTap, Lookout
from nbdebug.sources.frames import Callee
from nbdebug.sources.gates import Flags, FunctionFlags, Gate, LoopFlags, Sentry
from nbdebug.sources.marks import Mark, Passes
from nbdebug.sources.operands import OperandTap
from nbdebug.sources.sites import Site
from nbdebug.sources.stores import StoreSite, UpdateSite

_SITES = {"op": Site, "call": CallSite, "store": StoreSite, "update": UpdateSite}
_OF_FUNCTION_MARKS = {
    "enter_lines": "enter",
    "leave_lines": "leave",
    "leave_activated": "leave_activated",
}
_QUIET = Callee("", "")
_QUIET.is_quiet = True


class Linker:
    """It is called with an entry and a tap's name, and gives the constant for them."""

    def __init__(self) -> None:
        self._made: dict[table.Entry, Any] = {}
        self._function_marks: dict[table.Function, Mark] = {}

    def __call__(self, entry: table.Entry, name: str) -> Any:
        made = self._of(entry)
        if isinstance(entry, table.Function) and name in _OF_FUNCTION_MARKS:
            return getattr(self._mark_of(entry), _OF_FUNCTION_MARKS[name])
        if name == "is_resting":
            return made.mark.is_resting
        if name == "is_hot_pass":
            return made.flags.is_hot
        if not name:
            return made.flags if isinstance(entry, table.Function | table.Loop) else made
        if name == "see":
            return Lookout(made).see
        return getattr(made, name, None) or getattr(RareTaps(made), name)

    def _of(self, entry: Any) -> Any:
        if entry is None or entry in self._made:
            return self._made.get(entry)
        made: Any
        match entry:
            case table.Function():
                made = self._made[entry] = FunctionFlags(entry).taps
                made.loops += map(self._of, entry.loops)
                made.sites += map(self._of, entry.sites)
                for site in made.sites:
                    self._complete(site, site.info)
            case table.Loop(function, parent):
                flags = Passes(self._of(entry.line)) if entry.line else LoopFlags()
                made = frames.Loop(entry, flags, self._of(function), self._of(parent))
            case table.Line(function):
                made = Mark(entry, self._of(function).flags, self._mark_of(function))
            case table.Gate(function):
                made = self._made.setdefault(entry, Gate(entry, self._of(function).flags))
                if function.is_timed and made.mark is None:
                    made.mark = self._of(entry.line) or Mark(entry, made.flags, None)
                    made.mark.gate = made
            case table.Site(kind, gate, loop):
                made = _SITES[kind](entry, self._of(gate.function), self._of(loop), self._of(gate))
            case table.Operand(site):
                made = OperandTap(entry, self._of(site.gate.function), self._of(site.loop))
                if made.is_read_from and entry not in self._made:
                    self._of(site).subject = made
            case table.Elements(source, sites):
                parts = self._of(source), list(map(self._of, sites)), self._of(entry.statement)
                made = ElementsTap(entry, *parts)
                made.source.loop = made.statement.parent if made.statement else made.source.loop
            case table.Sentry(function, _, gate):
                made = Sentry(entry, self._of(function).flags, self._of(gate))
                made.flags.sentries.append(made)
            case _:
                made = ResizeTaps()
        # Making its function may have made it too.
        return self._made.setdefault(entry, made)

    def _mark_of(self, function: table.Function) -> Mark:
        flags = self._of(function).flags
        return self._function_marks.setdefault(function, Mark(function, flags, None))

    def _complete(self, site: Any, info: table.Site) -> None:
        function, gate = site.function, site.gate
        function.slots[info.first - 1] = operator_callee(info.callee) if info.callee else _QUIET
        function.site_at.setdefault(info.position, site)
        site.consumer = self._of(info.consumer)
        if info in gate.info.sites:
            if not gate.sites:
                function.flags.gates.append(gate)
            gate.sites.append(site)
        if info.kind == "call":
            site.receiver, site.may_write = self._of(info.receiver), info.may_write
            site.has_out, site.unpacks = "out" in info.keywords, "**" in info.keywords
            site.reset()
        elif info.kind != "op":
            site.key, site.target_slot = info.key, info.first + (3 if info.kind == "update" else 1)
        if info.kind == "update":
            site.old, site.part = self._of(info.old), self._of(info.part)
            if info.part:
                function.site_at[info.part.position] = site


@cache
def operator_callee(name: str) -> Callee:
    callee = Callee("SetAttr" if name == "builtins.setattr" else ops.describe_call(name)[0], name)
    callee.is_maker = callee.converts_lists = True
    callee.is_lookup = callee.op_type in ("GetItem", "GetAttr")
    callee.is_operator = name.startswith("operator.") and not callee.is_lookup
    return callee


class RareTaps(Flags):
    """The taps of a function or a loop that a steady pass does not call."""

    __slots__ = ("_owner",)

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def raised(self) -> None:
        """An exception is leaving a function."""
        error = sys.exception()
        assert error is not None
        self._note_raising(error)

    def failed(self) -> bool:
        """An exception is leaving top-level code. True if it is a stop, which ends here."""
        error, context = sys.exception(), frames.context()
        assert error is not None
        trim_traceback(error)
        self._note_raising(error)
        return context is not None and bool(context.hooks.errors.ends_with(error))

    def _note_raising(self, error: BaseException) -> None:
        frame = sys._getframe(2)
        if act := self._owner.activations.get(id(frame)):
            try:
                act.context.hooks.errors.note_raising(act, frame, error)
            except Exception as fault:
                frames.absorb(fault)

    def caught(self) -> None:
        """An `except` clause begins. It must not swallow a stop."""
        if isinstance(error := sys.exception(), StopRun):
            raise error
        if act := self._owner.activations.get(id(sys._getframe(1))):
            act.held = None

    def imported(self) -> None:
        if context := frames.context():
            try:
                context.hooks.notice_imports(sys._getframe(1))
            except Exception as error:
                frames.absorb(error)

    def made(self, function: FunctionType) -> FunctionType:
        """Tapped code has made a function, which must have its plain code after the recording."""
        plain, context = self._owner.flags.plain, frames.context()
        if plain is not None and context is not None:
            context.hooks.code.note_made(function, plain, function.__code__)
        elif plain is not None:
            function.__code__ = plain
        return function

    def end_pass(self) -> None:
        """Called while `stopping`, however the pass ends."""
        frame, error = sys._getframe(1), sys.exception()
        is_failing = error and error.__traceback__ and error.__traceback__.tb_frame is frame
        try:
            act = self._owner.function.find(frame, 0)
            if act is not None and not is_failing and (where := act.passes[self._owner.depth]):
                act.context.hooks.end_step(where)
        except Exception as fault:
            frames.absorb(fault)


class ResizeTaps(Flags):
    """`a.resize(len(a) * 2)` becomes `note(a.resize)(release(len(a) * 2))`.

    `resize` refuses an array that anything else refers to, even weakly. The arguments may read the
    array, so it can only be forgotten after the last of them.
    """

    __slots__ = ("_addresses",)

    def __init__(self) -> None:
        self._addresses: dict[int, int] = {}  # the array's, by thread

    def is_plain_array(self, value: Any) -> bool:
        return kernels.nature(value) == natures.ARRAY

    def note(self, method_or_array: Any) -> Any:
        receiver = receiver_of(method_or_array)
        self._addresses[get_ident()] = id(method_or_array if receiver is None else receiver)
        return method_or_array

    def release(self, last_argument: Any) -> Any:
        address, context = self._addresses.pop(get_ident(), 0), frames.context()
        if context is not None and (entry := context.core.storage.entries.get(address)):
            context.core.storage.forget(context.core.storage.array_of(entry))
        return last_argument

"""Taps on an op's operands: where each came from, and what must stay alive until it returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from sys import _getframe
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.capture import taps
from nbdebug.capture.callees import Role, members_of, module_of
from nbdebug.capture.taps import T
from nbdebug.capture.writes import fingerprint
from nbdebug.run.live import UNKNOWN, Group, Operand, Output, Plain
from nbdebug.run.model import Opaque
from nbdebug.run.source import Span

if TYPE_CHECKING:
    from nbdebug.capture.functions import Activation
    from nbdebug.capture.sites import Site

ndarray = np.ndarray
ELISION_BYTES = 256 * 1024  # NumPy reuses a temporary this large, unless something else holds it
_MOST_ITEMS = 32
_LONGEST_TEXT = 200
_MOST_ARRAYS = 4_096
_IMMUTABLE = frozenset(map(id, (int, bool, complex, type(None), type(...), np.bool_, range)))
_DTYPE_CLASSES = frozenset(map(id, (int, float, complex, bool, str, bytes, object)))
_name_of = type.__dict__["__name__"].__get__
_TENSORS = (ndarray, np.number, np.bool_, np.datetime64)
_opaque: dict[tuple[str, str], Plain] = {}

CONTAINER = Plain(Opaque("container"))


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), _TENSORS)


def is_container(value: Any) -> bool:
    return issubclass(type(value), (dict, list, tuple)) or module_of(type(value)) == "collections"


class Use(Enum):
    """What the op does with an operand, which decides whether it is held."""

    NAMED = auto()  # a variable, as an operator's operand: alive anyway
    TEMPORARY = auto()  # any other operand of an operator
    ARGUMENT = auto()
    INDEXED = auto()  # `a` in `a[i]`
    TARGET = auto()  # `a` in `a[i] = v`
    KEY = auto()  # `i` in `a[i] = v`
    OWNER = auto()  # `a` in `a.x += v`


# Reading a member from its enum is slow.
_ARGUMENT, _KEY, _TARGET, _QUIET = Use.ARGUMENT, Use.KEY, Use.TARGET, Role.QUIET


@dataclass(slots=True, eq=False)
class OperandTap(taps.Tap):
    site: Site
    slot: int
    use: Use
    label: str  # names the operand if it turns out to be a feed
    is_local: bool
    span: Span
    activations: dict[int, Activation]
    keeps: bool
    is_last: bool = False
    is_subject: bool = field(init=False)  # `a` in `a[i]` or `a.x`
    is_evidence: bool = field(init=False)  # held only so that a finding can show its value
    latest: Plain = field(init=False)  # saves describing the same number or key again

    def __post_init__(self) -> None:
        self.is_subject = self.use in (Use.INDEXED, Use.TARGET, Use.OWNER)
        self.is_evidence = self.use in (Use.TEMPORARY, Use.INDEXED)
        self.latest = UNKNOWN

    def arg(self, value: T) -> T:
        try:
            act = self.activations.get(id(_getframe(1))) or self.site.function.activation(
                _getframe(1)
            )
            if act is None:
                return value
            entry = act.entries.get(id(value))
            if entry is not None and entry.buffer is None and entry() is value:
                act.slots[self.slot] = output = entry.output
                if self.keeps and ((act.checks and output.copy is None) or self._is_written(act)):
                    self._take_slowly(act, value, output)
                    return value
            elif value is self.latest.value and (self.is_evidence or not self.keeps):
                act.slots[self.slot] = self.latest
            elif type(value) is dict and self.is_subject and self.is_evidence:
                act.slots[self.slot] = CONTAINER
            elif type(value) is dict and self.use is _TARGET:
                act.slots[self.slot] = CONTAINER
                held = self.site.what_to_hold(act, _TARGET, value)
                act.held.setdefault(self.site, {})[self.slot] = held
            elif type(value) is str and not self.is_subject and len(str(value)) <= _LONGEST_TEXT:
                act.slots[self.slot] = Plain(value)
                if self.use is _KEY:
                    act.held.setdefault(self.site, {})[self.slot] = value
            else:
                self._take_slowly(act, value, None)
                return value
            if self.is_last:
                if act.dead:
                    act.recorder.arrays.sweep()
                clock = act.clock
                act.started = clock() - act.thread.spent
        except RecursionError:
            pass  # no room even to absorb it; the program is about to meet the limit itself
        except Exception as error:
            taps.absorb(error)
        return value

    def _is_written(self, act: Activation) -> bool:
        """Whether the op may write to this operand, or needs it to find what it wrote."""
        if self.use is not _ARGUMENT:
            return not self.is_evidence
        callee = act.slots[self.site.callee_slot]
        return bool(callee.may_write or callee.writes_first or self.site.may_write)

    def _take_slowly(self, act: Activation, value: Any, operand: Operand | None) -> None:
        """What takes long enough to be left out of the program's time."""
        clock, thread = act.clock, act.thread
        now = clock() - thread.spent
        if operand is None:
            operand = act.slots[self.slot] = self.describe(act, value)
        if self.keeps and (act.checks or not self.is_evidence):
            self.keep(act, value, operand)
        if self.is_last:
            act.started = now
            if act.dead:
                act.recorder.arrays.sweep()
        thread.spent = clock() - now

    def describe(self, act: Activation, value: Any, depth: int = 0) -> Operand:
        kind = type(value)
        if kind is ndarray:
            return act.recorder.arrays.operand(value) or act.capture.nodes.feed(act, self, value)
        if self.is_subject and not depth and (kind is dict or kind is list or kind is tuple):
            return CONTAINER
        if kind is float and (found := act.recorder.arrays.scalar(value)):
            return found
        is_text = kind is str and len(value) <= _LONGEST_TEXT and not self.is_subject
        if is_text or kind is float or id(kind) in _IMMUTABLE:
            self.latest = plain = Plain(value)
            return plain
        if issubclass(kind, _TENSORS):
            arrays = act.recorder.arrays
            known = arrays.operand(value) if issubclass(kind, ndarray) else arrays.scalar(value)
            return known or act.capture.nodes.feed(act, self, value)
        if self.is_subject and not depth:
            return CONTAINER if is_container(value) else _opaque_of(kind)
        if issubclass(kind, (tuple, list)) and depth < 3 and self._looks_inside(act):
            base: Any = tuple if issubclass(kind, tuple) else list
            size = base.__len__(value)
            if size <= _MOST_ITEMS or (
                size <= _MOST_ARRAYS and issubclass(type(base.__getitem__(value, 0)), ndarray)
            ):
                items = [self.describe(act, item, depth + 1) for item in base.__iter__(value)]
                return Group(base, items)
        return Plain(value) if _is_plain(value) else _opaque_of(kind)

    def _looks_inside(self, act: Activation) -> bool:
        return self.use is not _ARGUMENT or act.slots[self.site.first - 1].role is not _QUIET

    def keep(self, act: Activation, value: Any, operand: Operand) -> None:
        """Hold what the op's record will need, where holding it cannot change the program."""
        site = self.site
        if self.is_evidence:
            if type(value) is not ndarray or not act.checks or value.nbytes >= ELISION_BYTES:
                return
            if type(operand) is Output and operand.copy is not None:
                return
        elif self.use is _ARGUMENT:
            callee = act.slots[site.first - 1]
            if callee.role is _QUIET or not issubclass(type(value), ndarray):
                return
            if callee.may_write or site.may_write:
                seen = fingerprint(act.recorder.arrays, value)
                act.held.setdefault(site, {})[~self.slot] = seen
            elif not callee.writes_first and (
                not act.checks or (type(operand) is Output and operand.copy is not None)
            ):
                return
        else:
            value = site.what_to_hold(act, self.use, value)
        if site in act.held:
            act.held[site][self.slot] = value
        else:
            act.held[site] = {self.slot: value}


def _is_plain(value: Any) -> bool:
    kind = type(value)
    if kind is slice:
        return all(map(_is_bound, (value.start, value.stop, value.step)))
    if kind is str or kind is bytes:
        return len(value) <= _LONGEST_TEXT
    if kind is type:
        return id(value) in _DTYPE_CLASSES or (
            issubclass(value, np.generic) and "__module__" not in members_of(value)
        )
    return issubclass(kind, np.dtype)


def _is_bound(value: Any) -> bool:
    return value is None or type(value) is int or issubclass(type(value), np.integer)


def _opaque_of(kind: type) -> Plain:
    key = module_of(kind), _name_of(kind)
    if key not in _opaque:
        _opaque[key] = Plain(Opaque(".".join(key).removeprefix("builtins.")))
    return _opaque[key]

"""Taps that give an edge to each element that is taken from a vector by iterating or unpacking."""

from __future__ import annotations

from typing import Any

from nbdebug.arrays import kernels, natures
from nbdebug.instrument import table
from nbdebug.sources import frames
from nbdebug.sources.frames import Activation, Callee, Function, Loop
from nbdebug.sources.lengths import Counted
from nbdebug.sources.operands import OperandTap
from nbdebug.sources.sites import Site

_MOST_UNPACKED: int = 64


class ElementsTap:
    """The program gets an iterator for the array, where only Python itself will see it."""

    source: OperandTap
    sites: list[Site]
    has_rows: bool
    statement: Loop | None
    call_slot: int  # of the `zip` or `enumerate` that will see it, or -1

    def __init__(
        self, info: table.Elements, source: OperandTap, sites: Any, statement: Any
    ) -> None:
        self.source, self.sites, self.statement = source, sites, statement
        self.has_rows = info.has_rows
        self.call_slot = -1 if info.through is None else info.through.first - 1

    def __reduce__(self) -> Any:
        return self.source.__reduce__()

    def unpack(self, value: Any, /) -> Any:
        try:
            value = self._unpacked(value, kernels.frame())
        except Exception as error:
            frames.absorb(error)
        return value

    def _unpacked(self, value: Any, frame: Any) -> Any:
        site: Site = self.sites[0]
        nature = kernels.nature(value)
        act = None
        if nature == natures.ARRAY or not site.is_settled:
            act = site.function.find(frame, site.frames_up)
        if act is None:
            return value
        if not site.is_settled:
            site.note_run(act, nature, None)
        if nature != natures.ARRAY or not _has_rank(value, 1) or len(value) > _MOST_UNPACKED:
            return value
        elements, array = list(value), self.source.describe(act, value, 0)
        for position in range(len(elements)):
            site = self.sites[min(position, len(self.sites) - 1)]
            site.element(act, array, position, elements[position])
        return iter(elements)

    def iterate(self, value: Any, /) -> Any:
        if kernels.nature(value) != natures.ARRAY:
            return value
        try:
            function: Function = self.source.function
            act = function.find(kernels.frame(), self.source.frames_up)
            if (
                act is not None
                and _has_rank(value, 2 if self.has_rows else 1)
                and self._is_unseen(act)
            ):
                self.source.describe(act, value, 0)
                if self.statement is not None:
                    self.statement.heat()
                value = Iteration(self, act, value)
        except Exception as error:
            frames.absorb(error)
        return value

    def _is_unseen(self, act: Activation) -> bool:
        """False if the program has a `zip` or an `enumerate` of its own."""
        if self.call_slot < 0:
            return True
        callee: Callee = act.slots[self.call_slot]
        return callee.name == "builtins.zip" or callee.name == "builtins.enumerate"


class Iteration(Counted):
    tap: ElementsTap
    act: Activation
    array: Any
    items: Any
    position: int

    def __init__(self, tap: ElementsTap, act: Activation, array: Any) -> None:
        self.tap, self.act, self.array, self.items, self.position = tap, act, array, iter(array), 0
        self.length = len(array)

    def __iter__(self) -> Iteration:
        return self

    def __next__(self) -> Any:
        item = next(self.items, None)
        if item is None:  # compiled, a bare `raise` here makes no traceback
            raise StopIteration
        self.position += 1
        try:
            if not self.act.core.is_closed:
                item = self._noted(item, self.position - 1)
        except Exception as error:
            frames.absorb(error)
        return item

    def _noted(self, item: Any, position: int) -> Any:
        array = self.act.core.storage.operand(self.array)
        if array is None or self.array.ndim != (2 if self.tap.has_rows else 1):
            return item
        if not self.tap.has_rows:
            self._note(0, array, position, item)
        elif len(item) <= _MOST_UNPACKED:
            elements = list(item)
            for column in range(len(elements)):
                self._note(column, array, (position, column), elements[column])
            return iter(elements)
        return item

    def _note(self, number: int, array: Any, key: Any, element: Any) -> None:
        act = self.act
        site: Site = self.tap.sites[min(number, len(self.tap.sites) - 1)]
        if self.tap.statement is None:
            site.element(act, array, key, element)
        elif act.elements is None:  # it belongs to a pass that has not begun yet
            act.elements = [(site, array, key, element)]
        else:
            act.elements.append((site, array, key, element))


class Lookout:
    """Shows a sentry those results of a gate's plain side that may be tensors."""

    sentry: Any

    def __init__(self, sentry: Any) -> None:
        self.sentry = sentry

    def __reduce__(self) -> Any:
        return self.sentry.__reduce__()

    def see(self, value: Any, /) -> Any:
        kind = type(value)
        if kind is int or kind is float or kind is str:
            return value
        if kernels.nature(value) <= natures.TRUTH and kind is not self.sentry.kind:
            self.sentry.look(value, kernels.frame())
        return value


def _has_rank(array: Any, rank: int) -> bool:
    return bool(kernels.layout_key(array) and array.ndim == rank)

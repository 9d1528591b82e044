"""What every view of a Run looks at, and the few ways in which that can move."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nbdebug.display.views.catalog import OUTSIDE, Catalog
from nbdebug.display.views.detail import first_bad
from nbdebug.display.views.elements import plane_around
from nbdebug.display.views.slicing import Plane, parse_slicing, slicing_text
from nbdebug.display.views.tables.sheet import has_sheet
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array, Tensor


class Selection(NamedTuple):
    """A tensor, a step, a slice and an element. Each move gives a whole that agrees with itself."""

    selected: str = ""  # a full debug tensor name
    loop: int = OUTSIDE  # the loop that `step` counts
    step: int | None = None  # None: every step
    slicing: str = ""
    cursor: tuple[int, ...] | None = None

    def tensor(self, catalog: Catalog) -> Tensor | None:
        return catalog.find(self.selected) if self.selected else None

    def on_tensor(self, catalog: Catalog, tensor: Tensor | None) -> Selection:
        """The step follows. The place in the array is kept only from one execution to another."""
        if tensor is None:
            return Selection("", self.loop, self.step)
        before, moved = self.tensor(catalog), self._replace(selected=catalog.name_of(tensor))
        if not (before and (before.name, before.shape) == (tensor.name, tensor.shape)):
            moved = moved._replace(slicing="", cursor=None)
        if (loop := catalog.loop_id(tensor.loop)) in catalog.recorded_steps:
            moved = moved._replace(loop=loop, step=None if self.step is None else tensor.step)
        return moved

    def at_step(self, catalog: Catalog, loop: int, step: int | None) -> Selection:
        """The tensor follows, if that loop makes it and that step has a record of it."""
        tensor, moved = self.tensor(catalog), self._replace(loop=loop, step=step)
        if tensor is None or step in (None, tensor.step) or catalog.loop_id(tensor.loop) != loop:
            return moved
        there = catalog.counterpart(tensor, step)
        return moved.on_tensor(catalog, there) if there else moved

    def on_finding(self, catalog: Catalog, tensor: Tensor, at: Sequence[int] | None) -> Selection:
        """A tensor with the element that a finding is about, whatever was looked at before."""
        moved = self.on_tensor(catalog, tensor)._replace(slicing="", cursor=None)
        has_map = tensor.value is not None and not has_sheet(tensor)
        if at is None or not has_map or not is_inside(at, tensor.shape):
            return moved
        return moved.on_element(catalog, tuple(at))

    def on_element(self, catalog: Catalog, position: tuple[int, ...]) -> Selection:
        """The slice follows, so that the element has a cell of its own."""
        value = self.value(catalog)
        around = plane_around(value, self.plane(catalog), position)
        is_whole = around == [range(length) for length in value.shape]
        slicing = "" if is_whole else slicing_text(around, value.shape)
        return self._replace(slicing=slicing, cursor=position)

    def value(self, catalog: Catalog) -> Array:
        tensor = self.tensor(catalog)
        if tensor is None or tensor.value is None:
            raise InputError("The selected tensor has no value.")
        return tensor.value

    def element(self, catalog: Catalog) -> tuple[int, ...] | None:
        """The cursor, which starts on the first bad element."""
        tensor = self.tensor(catalog)
        return self.cursor or (first_bad(tensor) if tensor else None)

    def plane(self, catalog: Catalog) -> Plane:
        shape, through = self.value(catalog).shape, self.element(catalog)
        try:
            return parse_slicing(self.slicing, shape, through)
        except InputError:
            return parse_slicing("", shape, through)


def is_inside(position: Sequence[int], shape: Sequence[int]) -> bool:
    pairs = zip(position, shape, strict=False)
    return len(position) == len(shape) and all(-length <= at < length for at, length in pairs)

"""What a gradient check found."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from nbdebug.run import hooks
from nbdebug.run.model import Array

Status: TypeAlias = Literal["right", "kink", "wrong", "undecided"]


class Element(NamedTuple):
    at: tuple[int, ...]  # in the gradient: the output's index, and then that in x
    given: float
    estimate: float
    error: float  # a bound on the estimate's
    status: Status

    @property
    def factor(self) -> float:
        """The given value over the estimate; NaN if the estimate may be zero."""
        return self.given / self.estimate if abs(self.estimate) > self.error else math.nan


@dataclass(eq=False, repr=False)
class GradientCheck:
    """True only if no element is wrong and none is undecided.

    The arrays have the gradient's shape. Where an element was not checked by itself, `status` is
    "" and the estimate NaN.
    """

    given: Array
    estimate: Array
    error: Array
    status: Array
    headline: str
    is_right: bool
    wrong: list[Element] = field(default_factory=list)  # the furthest off first
    undecided: list[Element] = field(default_factory=list)
    explanation: str = ""  # one mistake that would account for all that is wrong
    notes: list[str] = field(default_factory=list)
    calls: int = 0  # of f

    def __bool__(self) -> bool:
        return self.is_right

    def __repr__(self) -> str:
        return f"<GradientCheck: {self.headline}.{self.explanation and ' '}{self.explanation}>"

    def _ipython_display_(self) -> None:
        hooks.show(self)

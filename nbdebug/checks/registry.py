"""What a live check is, and what it is shown.

To add one, add a module to this package with a subclass of `Check`.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple, Protocol

from nbdebug.run.model import Array, Health, Layout, Node
from nbdebug.run.tables import Table

_registered: list[type[Check]] = []


class LiveTensor:
    """An operand or an output of the execution that is being checked."""

    node: Node  # the one that gave it
    slot: int
    layout: Layout  # if there is a `writer`, its NaN and Inf flags mean "may have"
    health: Health | None  # this, the norm and the snapshot are from when it was made
    norm: float | None
    snapshot: Array | None
    writer: LiveTensor | None  # the latest write to its memory since then
    is_uninitialized: bool
    is_from_this_pass: bool

    def now(self) -> Array | None:
        """The program's own array as it is after the op, if it is still alive. Never change it."""
        raise NotImplementedError

    def before(self) -> Array | None:
        """The operand as the op read it, if that is known. It may be the program's own array."""
        raise NotImplementedError

    def table(self) -> Table | None:
        """A table as the op read or gave it, if that is known. It may be the program's own."""
        return None

    def bad_columns(self, kind: str) -> dict[str, int]:
        """How many of "nan" or "inf" it had in each column. All but a frame have one, called ""."""
        raise NotImplementedError

    def has_unseen_bad_values(self) -> bool:
        """Whether the program's own array has any, though its record says that it has none."""
        raise NotImplementedError

    def written(self) -> Array | None:
        """In memory from `np.empty`, which elements had been written. None if all may have been."""
        return None

    def assume_written(self) -> None:
        """Its memory has gone to code that may fill it unseen."""


class RunningTotal(NamedTuple):
    """The first element of a low-precision sum that a node adds to in each pass."""

    value: float
    exact: float
    peak: float  # the largest magnitude that it has had
    terms: int


class LiveOp(Protocol):
    """One execution, just after it has run."""

    node: Node
    index: int  # the execution index
    # Each a LiveTensor, a plain value, an Opaque, or a tuple or list of these. A method's array
    # comes first, and the values of `node.keywords` come last.
    arguments: list[Any]
    operands: list[LiveTensor]  # the tensors among them, in order
    outputs: list[LiveTensor]
    is_in_place: bool  # an output is one of the operands' own arrays
    running_total: RunningTotal | None  # for a check with the DRIFT screen

    @property
    def result(self) -> Array | None:
        """The program's own, if there is one output and it can be read."""

    def value(self, argument: Any) -> Any:
        """An argument with arrays for its tensors, and None for those that are gone."""

    def is_marker(self, number: Any) -> bool:
        """Whether the program spelt out this very NaN or infinity, as in `-np.inf`."""

    def skip(self, reason: str) -> None:
        """Say in `run.unchecked` that the check could not be made."""


class Observation(NamedTuple):
    """It becomes an Event of the Run."""

    kind: str
    details: Mapping[str, Any]  # JSON values, which the check declares as a TypedDict
    # What to keep besides the execution. Each includes those before it: its recent causes, copies
    # of its operands, and all that ran just before it and runs in the rest of its step.
    evidence: Literal["execution", "causes", "operands", "history"] = "operands"
    keeps_effects: bool = False  # the next few dozen executions, to see what became of the result


class Check:
    """Each node gets an instance of its own, when the screen first trips there."""

    is_done = False  # set it, and the node is not shown to this check again

    def __init_subclass__(cls) -> None:
        _registered.append(cls)

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        """One of `screens`, for a node's outputs of this dtype; 0 if the check does not apply.

        The answer is used for every node of the same op, so it must not depend on names or text.
        """
        raise NotImplementedError

    def inspect(self, op: LiveOp) -> Iterable[Observation]:
        raise NotImplementedError


def tensors_in(arguments: Iterable[Any]) -> Iterator[LiveTensor]:
    for argument in arguments:
        if isinstance(argument, LiveTensor):
            yield argument
        elif type(argument) is tuple or type(argument) is list:
            yield from tensors_in(argument)


@cache
def all_checks() -> list[type[Check]]:
    for module in pkgutil.iter_modules([os.path.dirname(__file__)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _registered


_checks_by_op: dict[object, list[tuple[type[Check], int]]] = {}
_TRAITS = ("value_type", "phase", "jitted")


def checks_for(node: Node, dtype: str) -> list[tuple[type[Check], int]]:
    """Those that apply, each with its screen."""
    traits = [str(node.attributes.get(name)) for name in _TRAITS]
    key = node.op_type, node.callee, node.keywords, dtype, *traits, *all_checks()
    if (found := _checks_by_op.get(key)) is None:
        every = ((kind, kind.screen(node, dtype)) for kind in all_checks())
        found = _checks_by_op[key] = [pair for pair in every if pair[1]]
    return found

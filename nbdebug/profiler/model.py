"""What the views read (a Profile of nodes) and what they make (rows)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any, NamedTuple, TypeAlias

from nbdebug.run.lines import LineCost
from nbdebug.run.model import Node, Tensor
from nbdebug.run.source import Source

ROOT = "_TFProfRoot"
PYTHON = "(Python)"  # the op type of what a line does besides its ops and its library calls
GUESTS = "(backward or graph ops)"
BETWEEN_LINES = "(between lines)"

Shape: TypeAlias = Sequence[int] | None  # None: unknown rank


class Figures(NamedTuple):
    """Figures that add up, by attribute or by key: `total.micros`, `total["bytes"]`."""

    micros: int = 0
    accelerator_micros: int = 0
    cpu_micros: int = 0
    bytes: int = 0
    peak_bytes: int = 0
    residual_bytes: int = 0
    output_bytes: int = 0
    params: int = 0
    float_ops: int = 0  # of the nodes that were counted
    runs: int = 0
    defined: int = 0  # how many nodes
    uncounted: int = 0  # how many of them have FLOPs that `float_ops` lacks
    nanos: int = 0  # `micros` before rounding
    forward_micros: int = 0  # of all ops but those of backward passes and optimizers
    backward_micros: int = 0
    op_micros: int = 0  # in the worker view: the part of a worker's time that was in array ops
    hits: int = 0  # how often a line ran
    waiting_micros: int = 0
    added_bytes: int = 0  # the most that a line added to the process, or its largest array
    inclusive_micros: int = 0  # of a line, with the user's functions that it calls

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return tuple.__getitem__(self, key)
        if key not in self._fields:
            raise KeyError(key)
        return getattr(self, key)

    @property
    def known_float_ops(self) -> int | None:
        """`float_ops`, or None where a 0 would only mean that nothing was counted."""
        return None if self.uncounted and not self.float_ops else self.float_ops

    @property
    def gflops_per_second(self) -> float | None:
        return self.float_ops / self.nanos if self.float_ops and self.nanos else None


ZERO = Figures()


def add_up(figures: Sequence[Figures]) -> Figures:
    if len(figures) < 2:
        return figures[0] if figures else ZERO
    if len(figures) == 2:
        return tuple.__new__(Figures, map(add, *figures))
    return Figures._make(map(sum, zip(*figures, strict=True)))


class ShapeUse(NamedTuple):
    """The runs of a node that had these input shapes."""

    shapes: tuple[Shape, ...]
    runs: int
    micros: int


@dataclass(slots=True, eq=False)
class ProfileNode:
    """A node, with its figures for the step that was asked for."""

    name: str
    op: str
    types: tuple[str, ...]
    figures: Figures
    device: str = ""  # empty if it never ran
    inputs: Sequence[str] = ()  # "node", "node:slot" or "^node"
    stack: Sequence[Sequence[Any]] = ()  # (file, line, function), outermost first
    param_shape: Shape = None
    data_format: str = ""
    origin: Node | None = None  # in the Run, if there is one
    line: LineCost | None = None  # that it is part of, under `-p`
    scope: str | None = None  # where its name does not say
    # These two are filled only when their columns are selected.
    shape_uses: Sequence[ShapeUse] = ()  # the commonest first
    kept_tensors: Sequence[Tensor] = ()


class Interval(NamedTuple):
    """When a node ran, in nanoseconds."""

    name: str
    device: str
    step: int | None
    start: int
    nanos: int
    thread: int = 0
    accelerator_nanos: int = 0


@dataclass(slots=True)
class Profile:
    nodes: list[ProfileNode]
    sources: Mapping[str, Source] = field(default_factory=dict)


class Site(NamedTuple):
    """The stack frame that a row of the code view stands for."""

    file: str
    line: int
    function: str
    label: str  # "Cell 3" or "model.py"
    source: str  # the text of the line; empty if unknown


class Row:
    """A line of a report: a node, a group, a source line or an op type."""

    __slots__ = ("accounted", "children", "name", "nodes", "self", "site", "total", "unshown")

    def __init__(self, name: str, nodes: Sequence[ProfileNode] = ()) -> None:
        self.name = name
        self.nodes = nodes  # its own node, or its members; a group has none
        self.accounted = False
        self.self = ZERO
        self.total = ZERO
        self.children: list[Row] = []
        self.site: Site | None = None
        self.unshown: Sequence[ProfileNode] = ()  # code view: members of filtered rows below

    def walk(self) -> Iterator[tuple[Row, int]]:
        """This row and those below it in display order, each with its indent."""
        pending = [(self, 0)]
        while pending:
            row, level = entry = pending.pop()
            yield entry
            if row.children:
                pending += [(child, level + 1) for child in reversed(row.children)]

    def __repr__(self) -> str:
        return f"<Row {self.name}, {len(self.children)} children>"


def producer_of(reference: str) -> tuple[str, int | None]:
    """The node and output slot of an input. A control edge has no slot."""
    if reference.startswith("^"):
        return reference[1:], None
    name, colon, slot = reference.rpartition(":")
    return (name, int(slot)) if colon and slot.isdecimal() else (reference, 0)


def describe_steps(steps: Iterable[int], most: int = 12) -> str:
    """Step numbers as ranges: "0-3, 8, 16"."""
    ranges: list[list[int]] = []
    for step in sorted(steps):
        if ranges and step == ranges[-1][1] + 1:
            ranges[-1][1] = step
        else:
            ranges.append([step, step])
    texts = [str(low) if low == high else f"{low}-{high}" for low, high in ranges]
    if len(texts) > most:
        texts[most - 2 : -1] = ["..."]
    return ", ".join(texts) or "none"

"""What a comparison found: a row for each tensor, and the totals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from nbdebug.run.errors import TensorLookupError, suggest
from nbdebug.run.model import Tensor
from nbdebug.run.source import Source

Status: TypeAlias = Literal["same", "close", "differs", "not_kept", "only_a", "only_b"]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Difference:
    """One execution of one tensor, on both sides or on one."""

    a: Tensor | None
    b: Tensor | None
    status: Status
    error: float | None = None  # the largest difference over a's largest value; None if unknown
    differing: int | None = None  # elements
    worst_index: tuple[int, ...] | None = None
    worst_values: tuple[Any, Any] | None = None
    reason: str = ""  # what else differs, or why the values were not compared
    readers: tuple[str, ...] = ()  # of a feed or a weight that differs: the nodes that take it

    @property
    def tensor(self) -> Tensor:
        """The side that the row is named after: b, unless only a was recorded."""
        if self.b is None or (self.a is not None and not self.b.node.op_type):
            assert self.a is not None
            return self.a
        return self.b

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def index(self) -> int:
        return self.tensor.index

    @property
    def step(self) -> int | None:
        return self.tensor.step

    @property
    def op_type(self) -> str:
        return self.tensor.op_type

    @property
    def expression(self) -> str:
        return self.tensor.node.expression

    @property
    def line(self) -> int | None:
        return span.line if (span := self.tensor.node.span) else None

    def __repr__(self) -> str:
        parts = [
            f"{self.name}[{self.index}] {self.status}",
            self.expression and f"`{self.expression}` on line {self.line}",
            f"error {self.error:.3g}" if self.error else "",
            self.reason,
            f"read by {', '.join(self.readers)}" if self.readers else "",
        ]
        return f"<Difference {'; '.join(filter(None, parts))}>"


class Change(NamedTuple):
    a: int
    b: int


@dataclass(eq=False, repr=False)
class Comparison:
    """Rows are in order of execution. `comparison["h:0[3]"]` is one of them."""

    rows: list[Difference]
    labels: tuple[str, str] = ("a", "b")
    sources: tuple[dict[str, Source], dict[str, Source]] = field(default_factory=lambda: ({}, {}))
    notes: list[str] = field(default_factory=list)
    nanos: Change | None = None  # in ops; None unless both sides measured it
    peak_bytes: Change | None = None
    node_nanos: dict[str, Change] = field(default_factory=dict)  # the largest change first
    aliases: dict[str, tuple[str, int]] = field(default_factory=dict)  # as in a Run
    unchecked: list[str] = field(default_factory=list)  # what either run met and did not record

    @property
    def first_divergence(self) -> Difference | None:
        return next((row for row in self.rows if row.status == "differs"), None)

    @property
    def unpaired(self) -> list[Difference]:
        return [row for row in self.rows if row.status in ("only_a", "only_b")]

    @property
    def not_kept(self) -> list[Difference]:
        return [row for row in self.rows if row.status == "not_kept"]

    def __iter__(self) -> Iterator[Difference]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: str | int) -> Difference:
        """By position, or by name: b's if it has one so called, else a's."""
        if not isinstance(key, str):
            return self.rows[key]
        name, bracket, index = key.partition("[")
        alias = self.aliases.get(name.removesuffix(":0"))
        for wanted in [key, f"{alias[0]}:{alias[1]}{bracket}{index}"] if alias else [key]:
            for side in ("b", "a"):
                for row in self.rows:
                    if (tensor := getattr(row, side)) and wanted in _names_of(tensor):
                        return row
        names = (row.name for row in self.rows)
        raise TensorLookupError(f"The comparison has no row {key!r}. {suggest(key, names)}")

    def __repr__(self) -> str:
        first = self.first_divergence
        answer = f"first divergence at {first.name}[{first.index}]" if first else "no divergence"
        partly = " in what was recorded" if self.unchecked and not first else ""
        return f"<Comparison: {len(self.rows):,} tensors, {answer}{partly}>"


def _names_of(tensor: Tensor) -> list[str]:
    names = [tensor.name] if tensor.slot else [tensor.name, tensor.node.name]
    return [*names, *(f"{name}[{tensor.index}]" for name in names)]

"""The kernels that stop a replay where the record no longer says what the program would do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.graph.errors import OpError
from nbdebug.run.source import Source, Span


class GuardError(OpError):
    """An injection has changed something that the program's own Python code depends on."""


@dataclass(frozen=True)
class Place:
    """Where a guard stops."""

    span: Span | None
    source: Source | None

    def error(self, reason: str) -> GuardError:
        where = ""
        if self.span and self.source:
            line = self.source.line(self.span.line).strip()
            where = f" at {self.source.label}, line {self.span.line}: {line}"
        return GuardError(
            f"The replay stops{where}\n{reason} "
            "To see what the program would do, run the cell with %%graphrun --inject NAME=EXPR."
        )


@dataclass(frozen=True, eq=False)
class Guard:
    """Passes while each input is like the recorded one."""

    place: Place
    is_like: Callable[[Any, Any], bool]
    recorded: Sequence[Any]
    names: Sequence[str]
    reason: str  # with {name} and {change} to fill in

    def __call__(self, *values: Any) -> None:
        for name, value, recorded in zip(self.names, values, self.recorded, strict=True):
            if not self.is_like(value, recorded):
                reason = self.reason.replace("{name}", name)
                raise self.place.error(reason.replace("{change}", _change(recorded, value)))


def same_layout(value: Any, recorded: Any) -> bool:
    first, second = np.asarray(value), np.asarray(recorded)
    return first.shape == second.shape and first.dtype == second.dtype


def same_truth(value: Any, recorded: Any) -> bool:
    return np.array_equal(np.asarray(value).astype(bool), np.asarray(recorded).astype(bool))


def _change(recorded: Any, value: Any) -> str:
    before, after = np.asarray(recorded), np.asarray(value)
    if not same_layout(before, after):
        return f"changed from {before.dtype} {before.shape} to {after.dtype} {after.shape}"
    return f"changed from {before.item()} to {after.item()}" if before.size == 1 else "changed"

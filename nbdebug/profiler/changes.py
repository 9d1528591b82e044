"""Two profiles, line by line: before a change and after it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from nbdebug.profiler.build import build_report
from nbdebug.profiler.options import Options
from nbdebug.run.errors import InputError
from nbdebug.run.lines import LineCosts
from nbdebug.run.run import Run

_TARGET = re.compile(r"([\w.,\[\]'\" ]+?)\s*[-+*/@]?=(?!=)")


class LineFigures(NamedTuple):
    place: str  # "Cell 3:7"
    code: str
    nanos: int
    nbytes: int


class LineChange(NamedTuple):
    """One side is None for a line that was added or taken out."""

    before: LineFigures | None
    after: LineFigures | None

    @property
    def nanos(self) -> int:
        """Negative where time was saved."""
        return (self.after.nanos if self.after else 0) - (self.before.nanos if self.before else 0)

    @property
    def nbytes(self) -> int:
        before, after = (side.nbytes if side else 0 for side in self)
        return after - before


@dataclass(frozen=True, slots=True, repr=False)
class ProfileChange:
    before: LineCosts
    after: LineCosts
    lines: list[LineChange]  # the largest change of time first

    @property
    def speedup(self) -> float:
        return self.before.nanos / max(self.after.nanos, 1)

    def __repr__(self) -> str:
        return f"<ProfileChange: {self.speedup:.3g} times as fast, {len(self.lines):,} lines>"


def compare_profiles(before: Run, after: Run) -> ProfileChange:
    """Compare two `-p` Runs. Lines are paired by their text, or else by what they assign to."""
    old, new = _costs_of(before, "first"), _costs_of(after, "second")
    changes = _paired(_lines_of(before), _lines_of(after))
    return ProfileChange(old, new, sorted(changes, key=lambda change: -abs(change.nanos)))


def _costs_of(run: Run, which: str) -> LineCosts:
    if not isinstance(run, Run):
        raise InputError(
            f"The {which} profile must be a Run, not {type(run).__name__}. "
            "Keep one with `%%graphrun -p -o before`."
        )
    if run.line_costs is None:
        raise InputError(f"The {which} Run has no times for its lines. Record it with -p.")
    return run.line_costs


def _lines_of(run: Run) -> list[LineFigures]:
    rows = build_report(run, Options("lines")).root.children
    placed = sorted((row.site, row.name, row.total) for row in rows if row.site)
    return [LineFigures(name, site.source, t.nanos, t.added_bytes) for site, name, t in placed]


def _paired(old: list[LineFigures], new: list[LineFigures]) -> Iterator[LineChange]:
    for key in (_code, _target):
        waiting: dict[str, list[LineFigures]] = {}
        for line in new:
            waiting.setdefault(key(line), []).append(line)
        unpaired = []
        for line in old:
            if partners := waiting.get(key(line)):
                yield LineChange(line, partners.pop(0))
            else:
                unpaired.append(line)
        # Of several that assign to one name, the slowest belong together.
        old, new = _slowest_first(unpaired), _slowest_first(chain(*waiting.values()))
    yield from (LineChange(line, None) for line in old)
    yield from (LineChange(None, line) for line in new)


def _slowest_first(lines: Iterable[LineFigures]) -> list[LineFigures]:
    return sorted(lines, key=lambda line: -line.nanos)


def _code(line: LineFigures) -> str:
    return line.code


def _target(line: LineFigures) -> str:
    match = _TARGET.match(line.code)
    return match[1] if match else line.code

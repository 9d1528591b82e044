"""Where a program in single precision parts from the same one in double, and which op is to blame.

A tensor may be all rounding error and do no harm, as a residual is. So only results are judged,
and an error in one is traced back to the op at which most digits went.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.compare.measure import Gap, default_tolerance, measure
from nbdebug.run.model import Array, Node, Tensor
from nbdebug.stepper.precision_passes import Key, Originals
from nbdebug.stepper.precision_problems import NOTABLE_SHARE, Problem
from nbdebug.stepper.rounding import Width

_NOTABLE_DIGITS = 2
_DOUBLE_NOISE = 1e-13  # beside its operands, what is left of a sum that should be zero
_DEPTHS = (0, 1, 2, 4, 8, 1 << 30)  # how far back from the blamed ops to try float64


class Made(NamedTuple):
    tensor: Tensor
    array: Array
    sources: Sequence[Key]  # what it was computed from
    home: Sequence[Key] = ()  # the array that it is stored into


Widths: TypeAlias = Callable[[str], Width]  # by node
Visit: TypeAlias = Callable[[Made], float]  # gives the tensor's error


class ReplayError(Exception):
    def __init__(self, node: Node | None, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}")
        self.node = node


class Replay(Protocol):
    shown: set[Key]  # results, even if another op reads them too

    def run(self, widths: Widths, visit: Visit) -> None: ...


def key_of(tensor: Tensor) -> Key:
    return tensor.node.name, tensor.slot, tensor.index


class Reference:
    """The run in double precision."""

    def __init__(self, replay: Replay, widths: Widths, originals: Originals) -> None:
        self.originals, self.tensors = originals, dict[Key, Tensor]()
        replay.run(widths, self._visit)

    def _visit(self, made: Made) -> float:
        self.tensors[key_of(made.tensor)] = made.tensor
        self.originals.add(key_of(made.tensor), made.array, is_lasting=False)
        return 0.0


@dataclass(slots=True, eq=False)
class Measured:
    tensor: Tensor
    gap: Gap | None  # None if the shape changed
    error: float  # of whole numbers and flags, the share that changed
    size: float  # the largest magnitude, in double precision
    sources: list[Measured]
    home: list[Measured]
    is_float: bool
    is_noise: bool = False  # it is zero but for rounding, in double precision too


class Trial:
    """A run with some or all ops in single precision, measured against the reference."""

    def __init__(self, replay: Replay, widths: Widths, reference: Reference) -> None:
        self._originals, self._read = reference.originals, set[Key]()
        self.found: dict[Key, Measured] = {}
        self.failure: ReplayError | None = None
        self._formats = {"float32"}
        try:
            replay.run(widths, self._visit)
        except ReplayError as error:
            self.failure = error.with_traceback(None)
        self.format = min(self._formats)  # the coarsest
        self._limits = np.finfo(self.format)
        self.results = [
            one
            for key, one in self.found.items()
            if (key in replay.shown or key not in self._read) and not one.is_noise
        ]
        self.spoilt = sorted(filter(self._is_spoilt, self.results), key=lambda one: -one.error)

    @property
    def output_error(self) -> float | None:
        errors = (one.error for one in self.results if one.is_float or self._is_spoilt(one))
        return math.inf if self.failure else max(errors, default=None)

    def spoilt_on_the_way(self) -> list[str]:
        """The nodes whose last value is spoilt, the worst first."""
        lasts = {name: one for (name, _, _), one in self.found.items()}
        names = [name for name, one in lasts.items() if self._is_spoilt(one) and not one.is_noise]
        return sorted(names, key=lambda name: -lasts[name].error)

    def _visit(self, made: Made) -> float:
        key, array = key_of(made.tensor), made.array
        if (original := self._originals.get(key)) is None:
            return 0.0
        gap = measure(original, array) if original.shape == array.shape else None
        is_float = original.dtype.kind in "fc"
        error = 1.0 if gap is None else gap.error if is_float else gap.differing / (array.size or 1)
        sources, home = ([self.found[k] for k in ks if k in self.found] for ks in made[2:])
        size = _largest(original) if is_float else 0.0
        one = self.found[key] = Measured(made.tensor, gap, error, size, sources, home, is_float)
        if is_float and 0.5 < error < math.inf:
            one.is_noise = _is_noise(one, _largest(array))
        self._read.update(made.sources)
        if array.dtype == np.float16:
            self._formats.add("float16")
        return error

    def _is_spoilt(self, one: Measured) -> bool:
        return one.error > (default_tolerance(self.format) if one.is_float else NOTABLE_SHARE)

    def problems(self) -> list[Problem]:
        """The ops to blame for spoilt results, worst first, and then those that do no harm."""
        found: dict[str, Problem] = {}
        if self.failure and (node := self.failure.node):
            message = f"In {self.format} it raises {self.failure}"
            found[node.name] = Problem(node.name, "invalid", message, 0, math.inf, True, node)
        explained: set[Measured] = set()
        for result in self.spoilt:
            if result not in explained:
                explained.update(path := self._path(result))
                problem = self._blame(path)
                found.setdefault(problem.node, problem)
        steps = [[one, *self._path(one, 2)[1:]] for one in self.found.values() if one.error]
        steps.sort(key=lambda step: (step[0].is_noise, -self._lost(step)[0]))
        for step in steps:
            name, is_first = step[0].tensor.node.name, not found
            if name not in found and self._lost(step)[0] >= (0.5 if is_first else _NOTABLE_DIGITS):
                found[name] = self._problem(step[:1], step[1:], self._lost(step)[0], False)
        return list(found.values())

    def _path(self, result: Measured, most: float = math.inf) -> list[Measured]:
        """Back through the operand with the largest error. Noise counts only if no other does."""
        path = [result]
        while len(path) < most and (sources := [one for one in path[-1].sources if one.error]):
            path.append(
                max(sources, key=lambda s: (self._is_spoilt(s) and not s.is_noise, s.error))
            )
        return path

    def _digits(self, error: float) -> float:
        return -math.log10(min(max(error, float(self._limits.eps) / 2), 1))

    def _lost(self, path: Sequence[Measured]) -> list[float]:
        """The digits that go at each step of a path, and that no later one brings back."""
        digits = np.maximum.accumulate(
            [*(self._digits(one.error) for one in path), self._digits(0)]
        )
        return [float(lost) for lost in np.diff(digits)]

    def _blame(self, path: list[Measured]) -> Problem:
        by_node: dict[str, list[int]] = defaultdict(list)
        for at, one in enumerate(path):
            by_node[one.tensor.node.name].append(at)
        lost = self._lost(path)
        places = max(by_node.values(), key=lambda places: sum(lost[at] for at in places))
        if path[0].error == math.inf:  # where the NaN or inf begins, unless no digit was left
            first = next((at for at, one in enumerate(path) if one.error < math.inf), len(path))
            if first == len(path) or path[first].error < 0.5:
                places = [first - 1]
        steps, total = [path[at] for at in places], sum(lost[at] for at in places)
        problem = self._problem(steps, path[places[-1] + 1 :], total, True)
        if path[0].tensor.node is steps[0].tensor.node:
            return problem
        effect = f" It spoils `{path[0].tensor.node.name}`: {self._values(path[0])}."
        return replace(problem, message=problem.message + effect)

    def _problem(
        self, steps: list[Measured], before: list[Measured], lost: float, is_serious: bool
    ) -> Problem:
        """`steps` are executions of one node, the latest first."""
        one, kind = steps[0], self._kind(steps[0])
        left, had = self._digits(one.error), self._digits(before[0].error if before else 0)
        if one.is_noise:
            what = "It is zero but for rounding, in float64 too"
        elif kind == "loss" and one.is_float and one.gap:
            loss = f"{lost:.1f} digits over {len(steps):,} executions"
            loss = loss if steps[1:] else f"{had - left:.1f} digits"
            what = f"It loses {loss}, and leaves {f'{left:.1f}' if left >= 0.05 else 'none'}"
        else:
            what = {
                "loss": "Rounding changes its outcome",
                "overflow": f"{self.format} ends at {self._limits.max:.3g}",
                "flush": f"{self.format} begins at {self._limits.smallest_subnormal:.0e}",
                "invalid": "It gives NaN or inf in only one of the two runs",
            }[kind]
        node, count = one.tensor.node, one.gap.differing if one.gap else one.tensor.size
        message = f"{what}: {self._values(one)}."
        return Problem(node.name, kind, message, count, one.error, is_serious, node)

    def _kind(self, one: Measured) -> Literal["overflow", "invalid", "flush", "loss"]:
        if not (one.is_float and one.gap and one.gap.worst_values):
            return "loss"
        wide, narrow = (float(abs(value)) for value in one.gap.worst_values)
        if one.error == math.inf:
            return "overflow" if float(self._limits.max) < wide < math.inf else "invalid"
        return "flush" if narrow == 0 < wide < float(self._limits.tiny) else "loss"

    def _values(self, one: Measured) -> str:
        if one.gap is None:
            return f"its shape is {one.tensor.shape} in {self.format}, and another in float64"
        assert one.gap.worst_values and one.gap.worst_index is not None
        wide, narrow = (f"{v:.8g}" if one.is_float else str(v) for v in one.gap.worst_values)
        where = f" at {list(one.gap.worst_index)}" if one.tensor.size > 1 else ""
        return f"{narrow} in {self.format} and {wide} in float64{where}"

    def widenings(self, blamed: Collection[str]) -> Iterator[set[str]]:
        """Ever larger sets of nodes that might mend the results, if they were in float64."""
        sources: dict[str, set[str]] = defaultdict(set)
        for (name, _, _), one in self.found.items():
            sources[name].update(
                s.tensor.node.name for s in (*one.sources, *one.home) if s.is_float
            )
        chosen, edge, depth = set(blamed), set(blamed), 0
        for wanted in _DEPTHS:
            while edge and depth < wanted:
                edge, depth = {s for name in edge for s in sources[name]} - chosen, depth + 1
                chosen |= edge
            yield set(chosen)
            if not edge:
                return


def _largest(array: Array) -> float:
    return float(np.abs(array).max(where=np.isfinite(array), initial=0))


def _is_noise(one: Measured, narrow_size: float) -> bool:
    if any(source.is_noise for source in one.sources):
        return one.size <= 1e-4 * narrow_size or not narrow_size
    node = one.tensor.node
    is_sum = ops.operation(node) in ("Add", "Sub", "Mean") or ops.is_a(node, "sum", "product")
    return is_sum and one.size <= _DOUBLE_NOISE * max((s.size for s in one.sources), default=0)

"""The slopes of a function along one line, each with a bound on its error.

No one step suits every function, so differences are taken on a ladder of steps. Each four rungs
give a candidate by Richardson's extrapolation. Its bound comes from what extrapolation leaves
unexplained there and on every lower rung, which measures the function's noise too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nbdebug.run.model import Array

_RATIO = 3.0  # between rungs; powers of two would fall in step with periods and with rounding
_WINDOW = 4
_FIRST_RUNGS = 6
_SAFETY = 3
_SHARP = 0.01  # a bound this small beside its value shows a slope, and no chance agreement
_ROUGH = 1e-3
_SINGLE_NOISE = 1e-5  # beside a function's value, what float32 inside it may leave


@dataclass(frozen=True)
class Line:
    at: Callable[[float], Array]  # the outputs at a distance from the point; NaN if there are none
    centre: Array
    position: float  # the point's distance from zero, which limits how small a step can be
    dtype: np.dtype[np.floating]  # of the point
    epsilon: float  # of the coarser of the point and the outputs


class Slopes(NamedTuple):
    """An item for each output. At a kink, `value` is the side's slope nearest to the given one."""

    value: Array
    error: Array
    is_kink: Array
    reach: Array  # the steepest chord nearby, which gives a scale where the slope is zero


class _Candidates(NamedTuple):
    """A row for each window of rungs, the largest steps first."""

    value: Array
    error: Array  # inf where there is no value
    raw_error: Array  # without the noise that only higher rungs show


def is_sharp(value: Array, error: Array) -> Array:
    return np.asarray(error < _SHARP * np.abs(value))


def agrees(given: Array, value: Array, error: Array, tolerance: float) -> Array:
    return np.asarray(np.abs(given - value) <= error + tolerance * np.abs(value))


def slopes_along(line: Line, given: Array, tolerance: float) -> Slopes:
    """`given` only says when to stop, and settles a tie between two slopes that both show."""
    ladder = _Ladder(line)
    first = ladder.slopes(range(ladder.start, ladder.start + _FIRST_RUNGS), given, tolerance)
    size = tolerance * np.abs(first.value)
    is_right = agrees(given, first.value, first.error, tolerance) & (first.error <= size)
    is_settled = is_right | (first.error <= 1e-3 * size) | ((first.reach == 0) & (given == 0))
    if (is_settled & (first.error < math.inf)).all():
        return first
    return ladder.slopes(range(len(ladder.steps)), given, tolerance)


class _Ladder:
    def __init__(self, line: Line) -> None:
        self._line, self._rungs = line, dict[int, tuple[Array, Array]]()
        is_single = line.dtype.itemsize < 8
        # Whole multiples of the point's last digit, so that stepping rounds nothing.
        size = max(line.position or (1e-9 if is_single else 1e-16), 1e-25 if is_single else 1e-45)
        least = 2 * float(np.spacing(line.dtype.type(size)))
        count = int(math.log(0.5 * max(line.position, 1) / least, _RATIO)) + 1
        self.steps = least * _RATIO ** np.arange(count)[::-1]
        self.start = 0 if line.epsilon > 1e-10 else 3

    def slopes(self, rungs: range, given: Array, tolerance: float) -> Slopes:
        for rung in rungs:
            if rung not in self._rungs:
                step, centre = float(self.steps[rung]), self._line.centre
                self._rungs[rung] = self._line.at(step) - centre, centre - self._line.at(-step)
        ahead, behind = (np.array([self._rungs[rung][side] for rung in rungs]) for side in (0, 1))
        steps, near = self.steps[rungs][:, None], self.start - rungs[0]
        table = _Table(self._line, steps, ahead, behind, near)
        left, right, both = table.one_sided(behind), table.one_sided(ahead), table.central()
        # Where the domain ends, the side that exists has to do.
        for side, other in ((left, right), (right, left)):
            is_alone = np.isinf(other.error) & np.isinf(both.error)
            both = _Candidates(
                *(np.where(is_alone, *pair) for pair in zip(side, both, strict=True))
            )
        value, error = _best(both, given, tolerance)
        (low, low_error), (high, high_error) = (_best(s, given, tolerance) for s in (left, right))
        jump, doubt = np.abs(high - low), low_error + high_error
        is_kink = (doubt < 0.1 * jump) & (error > 0.25 * jump)
        nearest = np.clip(given, np.minimum(low, high), np.maximum(low, high))
        chords = np.fmax(np.abs(ahead[near:]), np.abs(behind[near:])) / steps[near:]
        return Slopes(
            np.where(is_kink, np.where(np.isnan(nearest), high, nearest), value),
            np.where(is_kink, doubt, error),
            is_kink,
            np.where(np.isfinite(chords[0]), chords[0], 0),
        )


class _Table:
    """`ahead` and `behind` have the rise on each side, with a row for each rung."""

    def __init__(self, line: Line, steps: Array, ahead: Array, behind: Array, near: int) -> None:
        self._line, self._steps, self._ahead, self._behind = line, steps, ahead, behind
        rises = np.abs([ahead, behind])
        rises[~np.isfinite(rises)] = np.nan
        self._sizes = np.abs(line.centre) + np.nan_to_num(np.fmax(*rises))
        # A function that moves on both sides, but not for the smallest steps, moves in jumps.
        is_stepped = (rises[:, -1] == 0).all(0) & (rises[:, near:] > 0).any(1).all(0)
        self._jump = np.where(is_stepped, rises.min((0, 1), where=rises > 0, initial=math.inf), 0)

    def central(self) -> _Candidates:
        estimates = _extrapolated((self._ahead + self._behind) / (2 * self._steps), (2, 4))
        # A central difference is blind to a kink, but the gap between the two sides is not.
        gap = _extrapolated((self._ahead - self._behind) / (2 * self._steps), (1, 3, 5))
        found = self._bounded(
            estimates[:-1], np.maximum(*np.abs([np.diff(estimates, axis=0), gap]))
        )
        # Across many kinks extrapolation gains nothing, though its terms may agree by chance.
        is_rough = found.raw_error > _ROUGH * np.abs(found.value)
        plain = np.abs(np.diff((self._ahead + self._behind) / (2 * self._steps), axis=0))
        extra = np.where(is_rough, np.nan_to_num(plain[1:-1]), 0)
        return _Candidates(found.value, found.error + extra, found.raw_error + extra)

    def one_sided(self, rises: Array) -> _Candidates:
        estimates = _extrapolated(rises / self._steps, (1, 2))
        return self._bounded(estimates[:-1], np.abs(np.diff(estimates, axis=0)))

    def _bounded(self, value: Array, unexplained: Array) -> _Candidates:
        line, count = self._line, len(value)
        steps, sizes = self._steps[_WINDOW - 2 : -1], self._sizes[:count]
        is_known = np.isfinite(value) & np.isfinite(unexplained)
        seen = np.where(is_known, unexplained * steps, 0)
        noise = np.maximum.accumulate(seen[::-1])[::-1]
        rounding = 2 * line.epsilon * (sizes + line.position * np.abs(value))
        rounding += np.finfo(np.float32 if line.epsilon > 1e-10 else np.float64).tiny  # underflow
        raw = np.where(is_known, (_SAFETY * noise + rounding + self._jump) / steps, math.inf)
        # What does not shrink with the step is noise. Where only a part of the function is in
        # float32, the smallest steps do not move that part, and would seem free of it.
        lower = np.concatenate([noise[_WINDOW - 1 :], np.zeros_like(noise[: _WINDOW - 1])])
        is_level = is_known & (lower > noise / _RATIO) & (noise < _SINGLE_NOISE * sizes)
        level = np.maximum.accumulate(np.where(is_level, noise, 0))
        return _Candidates(value, np.maximum(raw, _SAFETY * level / steps), raw)


def _extrapolated(rows: Array, powers: Iterable[int]) -> Array:
    """Without the terms in these powers of the step. Each takes a row."""
    for power in powers:
        rows = rows[1:] + (rows[1:] - rows[:-1]) / (_RATIO**power - 1)
    return rows


def _best(found: _Candidates, given: Array, tolerance: float) -> tuple[Array, Array]:
    def row(at: Array, errors: Array) -> tuple[Array, Array]:
        columns = np.arange(len(at))
        return found.value[at, columns], errors[at, columns]

    def least(where: Array, errors: Array) -> Array:
        return np.asarray(np.where(where, errors, math.inf).argmin(0))

    at = found.error.argmin(0)
    value, error = row(at, found.error)
    # Large steps pass over a narrow feature with little error. Smaller ones contradict them.
    is_lower = np.arange(len(found.value))[:, None] > at
    finer = is_lower & is_sharp(found.value, found.error)
    finer &= np.abs(found.value - value) > found.error + error
    value, error = row(np.where(finer.any(0), least(finer, found.error), at), found.error)
    # A fine ripple may be meant or may be noise, so either scale's slope is accepted.
    rivals = is_sharp(found.value, found.raw_error)
    rivals &= np.abs(found.value - value) > found.raw_error + error
    rival, rival_error = row(least(rivals, found.raw_error), found.raw_error)
    is_meant = rivals.any(0) & agrees(given, rival, rival_error, tolerance)
    return np.where(is_meant, rival, value), np.where(is_meant, rival_error, error)

"""Whether the values that an optimiser was given agree with the gradients that it was given."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from nbdebug.run.model import Array

_MOST_NUMBERS = 1 << 22  # in a point, a gradient or a Jacobian
_MOST_STEPS = 256
_NOISE = 2e-12  # of the value; a smaller change says nothing
_LONGEST = 0.2  # of `x`; over more, a function may bend both ways
_LONGER = 3.0
_ALIKE = 0.4  # noise and curvature would each need a power of 1 or more


class Contradiction(TypedDict):
    change: float  # of the value, over one short step
    predicted: float  # by the gradients at its ends
    step: float  # its length


class _Step(NamedTuple):
    length: float
    miss: float  # how far the change is outside what the slopes at its ends allow
    change: float
    predicted: float


@dataclass(slots=True)
class _Point:
    x: Array
    value: Any = None  # a number, or a vector of residuals
    slope: Array | None = None

    @property
    def cost(self) -> float:
        return float(self.value @ self.value / 2 if np.ndim(self.value) else self.value)


class Trail:
    """The best point that one optimiser has tried, and the steps from such points that missed."""

    def __init__(self) -> None:
        self.is_whole = True
        self._best: _Point | None = None
        self._latest: _Point | None = None
        self._is_single = True  # every value has fitted a float32
        self._missed: deque[_Step] = deque(maxlen=_MOST_STEPS)

    def add(self, x: Any, value: Any, is_slope: bool) -> None:
        if value is None or type(value) is int:
            return
        is_plain = type(x) is np.ndarray and isinstance(value, np.ndarray | np.floating | float)
        value = np.asarray(value if is_plain else None)  # so that no subclass's code is run
        if value.dtype.kind not in "iuf" or max(x.size, value.size) > _MOST_NUMBERS:
            self.is_whole = False
            return
        with np.errstate(all="ignore"):
            point = self._latest
            if point is None or point.x.tobytes() != x.tobytes():
                self._leave_latest()
                point = self._latest = _Point(x.copy())
            if not is_slope:
                point.value = np.array(value, float)
            elif np.ndim(value) < 2:
                point.slope = np.array(value, float)
            elif np.shape(point.value) == np.shape(value)[:1]:
                point.slope = np.asarray(point.value @ value, float)

    def contradiction(self) -> Contradiction | None:
        """Ever shorter steps whose change in value the gradient misses in proportion to the step.

        What curvature adds shrinks faster than the step, and what noise adds does not shrink.
        """
        with np.errstate(all="ignore"):
            self._leave_latest()
        steps = sorted(self._missed)
        for start in range(min(len(steps), 3)):
            chain = [steps[start]]
            for step in steps[start + 1 :]:
                if len(chain) < 3 and step.length >= _LONGER * chain[-1].length:
                    chain.append(step)
            rates = [step.miss / step.length for step in chain]
            span = chain[-1].length / chain[0].length
            if len(chain) == 3 and max(rates) <= span**_ALIKE * min(rates):
                alike = [s for s in steps if min(rates) / 2 <= s.miss / s.length <= 2 * max(rates)]
                length, _, change, predicted = alike[len(alike) * 2 // 3]
                return Contradiction(change=change, predicted=predicted, step=length)
        return None

    def _leave_latest(self) -> None:
        point, best, self._latest = self._latest, self._best, None
        if point is None or point.value is None:
            return
        self._is_single = self._is_single and float(np.float32(point.cost)) == point.cost
        if best is not None and (step := self._missed_step(best, point)):
            self._missed.append(step)
        if point.slope is not None and (best is None or point.cost < best.cost):
            self._best = point

    def _missed_step(self, start: _Point, end: _Point) -> _Step | None:
        """The step, if no convex or concave curve fits the values and the slopes at its ends."""
        step, change = end.x - start.x, end.cost - start.cost
        ends = (start.slope, end.slope)
        slopes = [float(g @ step) for g in ends if g is not None and g.shape == step.shape]
        if len(slopes) == 2:
            miss = max(min(slopes) - change, change - max(slopes))
            miss *= miss > abs(slopes[0] - slopes[1]) / 2  # or there is a cusp between
        else:  # least squares asks for no Jacobian where the cost has gone up
            miss = change - slopes[0] if slopes and np.ndim(end.value) and change > 0 else 0.0
        noise = (1e-5 if self._is_single else _NOISE) * abs(start.cost)
        if not (change and max(noise, 0.1 * max(map(abs, slopes), default=0)) < miss < np.inf):
            return None
        length = float(np.linalg.norm(step))
        is_short = 0 < length < _LONGEST * max(float(np.linalg.norm(end.x)), 1)
        return _Step(length, miss, change, sum(slopes) / len(slopes)) if is_short else None

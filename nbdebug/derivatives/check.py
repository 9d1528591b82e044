"""`check_gradient`: choose the elements to check, judge each, and word the outcome."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from numbers import Integral, Real
from typing import Any

import numpy as np

from nbdebug.analysis.faults.words import counted
from nbdebug.derivatives.calls import Function, Jacobian
from nbdebug.derivatives.differences import Slopes, agrees, is_sharp, slopes_along
from nbdebug.derivatives.patterns import Evidence, explain
from nbdebug.derivatives.result import Element, GradientCheck
from nbdebug.recorder import active
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array

_VAGUE = 0.05  # a bound this large, beside the steepest slope, decides nothing
_OWN_ROUNDINGS = 20  # of its largest element, that a right gradient may have in any other
_MARGIN = 3  # bounds beyond the bound, which is itself an estimate, before an element is accused
_DIRECTIONS = 2


def check_gradient(
    f: Callable[..., Any],
    grad: Any,
    x: Any,
    *,
    args: Any = (),
    tolerance: float | None = None,
    max_elements: int = 200,
) -> GradientCheck:
    """Compare `grad(x, *args)`, a gradient or a Jacobian, with differences of `f(x, *args)`.

    `grad` may also be the gradient itself, or True if `f` returns its value and its gradient.
    An element is right if it is within the estimate's error bound plus `tolerance` of its size:
    1e-6 by default, or 1e-3 with float32. It is wrong if it is well outside. Of a larger `x`,
    `max_elements` are checked one by one, and the rest together along random directions.
    """
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise InputError(f"tolerance is a relative error from 0 to 1, not {tolerance!r}.")
    if not isinstance(max_elements, Integral) or max_elements < 1:
        raise InputError(f"max_elements is a whole number from 1 up, not {max_elements!r}.")
    # Steps may leave the function's domain, which is no fault of the program's.
    unrecorded = active.recorder.muted() if active.recorder else nullcontext()
    with unrecorded, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inquiry = _Inquiry(Function(f, grad, x, args), tolerance)
        inquiry.measure(max_elements)
        return _Outcome(inquiry).result()


class _Inquiry:
    def __init__(self, function: Function, tolerance: float | None) -> None:
        given, epsilon = function.gradient()
        self.function, self.epsilon = function, max(epsilon, function.epsilon)
        self.jacobian = Jacobian.of(given, function.output_shape, function.shape)
        usual = 1e-6 if self.epsilon < 1e-10 else max(1e-3, 4 * self.epsilon)
        self.tolerance = usual if tolerance is None else tolerance
        self.is_repeatable = function.is_repeatable()
        self.columns: dict[int, Slopes] = {}
        self.rest_agrees = True  # the elements that were only checked together

    def measure(self, most: int) -> None:
        point, generator = self.function.point, np.random.default_rng(0)
        # Mistakes gather at the ends, and a NaN would spoil every direction.
        is_bad = ~np.isfinite(np.atleast_2d(self.jacobian.values)).all(0)
        order = generator.random(point.size) - is_bad
        order[[0, -1]] = -2
        chosen, rest = np.split(np.argsort(order), [most])
        for at in chosen:
            self._measure(int(at))
        sizes = np.maximum(np.abs(point), np.median(np.abs(point)) or 1)
        for _ in range(_DIRECTIONS if rest.size else 0):
            weights = generator.choice([-1, 1], point.size) * generator.uniform(0.5, 1, point.size)
            if not self._search(rest, sizes * weights):
                self.rest_agrees = False
                return

    def _measure(self, at: int) -> None:
        line = self.function.along_element(at)
        self.columns[at] = slopes_along(line, self.jacobian.column(at), self.tolerance)

    def _search(self, suspects: Array, direction: Array) -> bool:
        """Whether these elements agree together. If not, halving finds one to measure alone."""
        is_off, is_clear = self._together(suspects, direction)
        if is_off:
            while len(suspects) > 1:
                first, second = np.array_split(suspects, 2)
                suspects = first if self._together(first, direction)[0] else second
            self._measure(int(suspects[0]))
        return is_clear and not is_off

    def _together(self, places: Array, direction: Array) -> tuple[bool, bool]:
        """Whether they are off along a direction, and whether that could have been seen."""
        part = np.zeros_like(direction)
        part[places] = direction[places]
        given = self.jacobian.times(part)
        found = slopes_along(self.function.along(part), given, self.tolerance)
        # The terms may cancel by chance, so they give the scale and their sum does not.
        terms = np.sqrt(Jacobian(self.jacobian.values**2).times(part**2))
        error = found.error + _OWN_ROUNDINGS * self.epsilon * terms
        is_off = ~agrees(given, found.value, error, self.tolerance) & np.isfinite(error)
        return bool(is_off.any()), bool((_is_clear(found, given, terms) & ~found.is_kink).all())


def _is_clear(found: Slopes, given: Array, scale: Array) -> Array:
    """Whether the bound is small enough for agreement to mean something."""
    scale = np.maximum(np.fmax(scale, np.abs(found.value)), _VAGUE * found.reach)
    is_flat = (given == 0) & (found.value == 0)
    return np.asarray(((found.error <= _VAGUE * scale) | is_flat) & np.isfinite(found.error))


class _Outcome:
    """Its arrays have a row for each output, and a column for each element that was measured."""

    def __init__(self, inquiry: _Inquiry) -> None:
        self._inquiry, self._function = inquiry, inquiry.function
        self._places = sorted(inquiry.columns)
        parts = zip(*(inquiry.columns[at] for at in self._places), strict=True)
        self._found = found = Slopes(*(np.stack(part, 1) for part in parts))
        self._given = given = np.stack([inquiry.jacobian.column(at) for at in self._places], 1)
        sure = np.where(is_sharp(found.value, found.error), np.abs(found.value), 0)
        scale = sure.max(1, keepdims=True)
        own = _OWN_ROUNDINGS * inquiry.epsilon * np.where(sure > 0, 0, scale)
        self._allowed = found.error + own + inquiry.tolerance * np.abs(found.value)
        is_clear = _is_clear(found, given, scale.max())
        excess = np.abs(given - found.value) - self._allowed
        is_off = excess > _MARGIN * found.error
        is_wrong = np.isnan(given) | (is_off & (is_clear | (np.abs(given) < math.inf)))
        conditions = [is_wrong, ~is_clear | (excess > 0), found.is_kink]
        self._status = np.select(conditions, ["wrong", "undecided", "kink"], "right")
        # Of a function that acts element by element, only the diagonal is of interest.
        self._is_diagonal = is_diagonal = np.arange(len(given))[:, None] == self._places
        self._is_brief = inquiry.jacobian.values.ndim == 1
        self._is_brief &= bool((self._status[~is_diagonal] == "right").all())
        self._counts = is_diagonal if self._is_brief else np.ones_like(is_diagonal)

    def result(self) -> GradientCheck:
        inquiry, wrong, undecided = self._inquiry, *map(self._elements, ("wrong", "undecided"))
        is_right = inquiry.rest_agrees and not (wrong or undecided or inquiry.jacobian.is_flipped)
        given = inquiry.jacobian.values
        if given.ndim == 1 and not self._is_brief:
            given = np.diag(given)
        return GradientCheck(
            given.reshape(self._shape),
            self._spread(self._found.value, math.nan),
            self._spread(self._found.error, math.nan),
            self._spread(self._status, ""),
            self._headline(len(wrong), len(undecided)),
            is_right,
            wrong,
            undecided,
            self._explanation(),
            list(self._notes()),
            self._function.calls,
        )

    @property
    def _shape(self) -> tuple[int, ...]:
        function = self._function
        is_plain = self._is_brief or function.centre.size == 1
        return function.shape if is_plain else (*function.output_shape, *function.shape)

    def _spread(self, part: Array, blank: Any) -> Array:
        part = part.T[self._counts.T][None] if self._is_brief else part
        whole = np.full((len(part), self._function.point.size), blank, part.dtype)
        whole[:, self._places] = part
        return whole.reshape(self._shape)

    def _elements(self, status: Any) -> list[Element]:
        found, (rows, columns) = self._found, np.nonzero(self._status == status)
        places = np.array(self._places)[columns]
        flat = places if self._is_brief else rows * self._function.point.size + places
        indices = np.transpose(np.unravel_index(flat, self._shape or (1,)))[:, : len(self._shape)]
        figures = np.stack([part[rows, columns] for part in (self._given, *found[:2])], 1)
        order = np.argsort(-np.nan_to_num(np.abs(figures[:, 0] - figures[:, 1]), nan=math.inf))
        pairs = zip(indices[order].tolist(), figures[order].tolist(), strict=True)
        return [Element(tuple(at), one[0], one[1], one[2], status) for at, one in pairs]

    def _headline(self, wrong: int, undecided: int) -> str:
        function, count = self._function, int(self._counts.sum())
        name = "derivative" if self._is_brief or not self._shape else "gradient"
        name = "Jacobian" if len(self._shape) > len(function.shape) else name
        checked = " that were checked one by one" * (len(self._places) < function.point.size)

        def share(some: int) -> str:
            whole = "both" if count == 2 else f"all {count:,}"
            how_many = whole if some == count else f"{some:,} of {count:,}"
            return f" in {how_many} elements{checked}" * (count > 1)

        if wrong:
            return f"The {name} is wrong{share(wrong)}"
        if self._inquiry.jacobian.is_flipped:
            return f"The {name} is transposed"
        if undecided:
            return f"Differences cannot decide on the {name}{share(undecided)}"
        if not self._inquiry.rest_agrees:
            return f"The {name} agrees{share(count)}, but the rest is undecided"
        return f"The {name} agrees with differences{share(count)}"

    def _explanation(self) -> str:
        function, jacobian, is_wrong = (
            self._function,
            self._inquiry.jacobian,
            self._status == "wrong",
        )
        if jacobian.values.ndim == 1 and (is_wrong & ~self._is_diagonal).any():
            return (
                "It has the shape of x, but f does not act element by element. "
                f"Give the whole Jacobian, of shape {self._shape}, or make f return one number."
            )
        values, transposed = jacobian.values, None
        if values.ndim == 2 and values.shape[0] == values.shape[1]:
            transposed = values.T[:, self._places]
        elif len(values) == 1 and function.shape == function.shape[::-1]:
            transposed = values.reshape(function.shape).T.reshape(1, -1)[:, self._places]
        indices = (np.unravel_index(at, function.shape) for at in self._places)
        names = [f"`x[{', '.join(map(str, at))}]`" if at else "`x`" for at in indices]
        point = function.point[self._places]
        seen = Evidence(
            self._given, self._found.value, self._allowed, is_wrong, point, names, transposed
        )
        flipped = f"It should have shape {self._shape}, and was read as its transpose."
        return " ".join(filter(None, [flipped * jacobian.is_flipped, explain(seen)]))

    def _notes(self) -> Iterator[str]:
        inquiry, function, found, status = self._inquiry, self._function, self._found, self._status
        if rest := function.point.size - len(self._places):
            outcome = "agree" if inquiry.rest_agrees else "were not confirmed"
            yield (
                f"The other {counted(rest, 'element')} of x were checked together, along random "
                f"directions, and {outcome}. `max_elements={function.point.size}` checks each."
            )
        if not inquiry.is_repeatable:
            yield "f gave two different results for the same x. Fix its seed, or reset its state."
        gaps = np.abs(self._given / found.value - 1)[status == "wrong"]
        if gaps.size and gaps.max() < 1e-3:
            yield "The gaps are small. If f is only approximate, as a solver is, raise `tolerance`."
        if kinks := int(found.is_kink.sum()):
            yield (
                f"f has a kink at x in {counted(kinks, 'element')}. There, any value between the "
                "slopes of the two sides counts as right."
            )
        is_small = (status == "right") & (found.error >= np.abs(self._given)) & (self._given != 0)
        if (status == "right").all() and (np.abs(found.value) <= found.error).all():
            yield "Every slope is zero here, so a wrong factor would not show. Try another x too."
        elif small := int(is_small.sum()):
            yield f"In {counted(small, 'element')}, all that shows is that the slope is near zero."
        if (status == "undecided").any():
            if function.failure and np.isinf(found.error).any():
                yield f"Beside x, f {function.failure}."
            elif function.epsilon > 1e-10:
                yield "With x and f in float64, differences are far sharper."
            elif inquiry.is_repeatable:
                yield "Here f jumps, is infinitely steep or is too noisy. Try another x."

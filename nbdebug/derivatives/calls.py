"""The user's function and gradient, as functions of flat float64 arrays."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.derivatives.differences import Line
from nbdebug.run.errors import InputError
from nbdebug.run.model import Array

_SINGLE, _DOUBLE = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)
_EPSILONS = {"float32": _SINGLE, "float16": 2.0**-10, "bfloat16": 2.0**-7}


def numbers_in(value: Any, what: str) -> tuple[Array, float]:
    """A float64 copy of any library's array, and the epsilon of the dtype that it had."""
    torch = sys.modules.get("torch")
    name = str(getattr(value, "dtype", "")).removeprefix("torch.")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.double() if value.is_floating_point() else value
    elif hasattr(value, "toarray"):
        value = value.toarray()
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        if isinstance(value, list | tuple) and value:  # of tensors that track gradients, perhaps
            parts = [numbers_in(part, what) for part in value]
            if len({part.shape for part, _ in parts}) == 1:
                return np.array([part for part, _ in parts]), max(one for _, one in parts)
        array = np.array(None)
    if array.dtype.kind == "c":
        raise InputError(f"{what} is complex. Check its real and imaginary parts as real numbers.")
    if array.dtype.kind not in "biuf" and name != "bfloat16":
        kind = "None" if value is None else f"a {type(value).__name__}"
        is_pair = what == "The result of f" and isinstance(value, tuple) and len(value) == 2
        hint = "If that is the value and the gradient, pass grad=True."
        hint = hint if is_pair else "It must be a number or one array of numbers."
        raise InputError(f"{what} is {kind}. {hint}")
    return array.astype(np.float64), _EPSILONS.get(name or array.dtype.name, _DOUBLE)


class Function:
    """Each call gets a new array of the kind that `x` is, so it may change its argument."""

    def __init__(self, f: Any, grad: Any, x: Any, args: Any) -> None:
        if not callable(f):
            raise InputError(f"f must be a function, not a {type(f).__name__}.")
        if callable(x) or grad is None or grad is False or isinstance(grad, str):
            raise InputError(
                "Write check_gradient(f, grad, x), where grad is a function, the gradient at x, "
                "or True if f returns both its value and its gradient."
            )
        self._f, self._grad, self._like = f, grad, x
        self._args = args if isinstance(args, tuple) else (args,)
        point, epsilon = numbers_in(x, "x")
        if epsilon > _SINGLE:
            raise InputError(f"x is {x.dtype}, too coarse for differences. Give it in float64.")
        if not point.size or not np.isfinite(point).all():
            raise InputError(f"x {'has NaN or inf' if point.size else 'is empty'}.")
        self.dtype: np.dtype[Any] = np.dtype("float32" if epsilon == _SINGLE else "float64")
        self.shape, self.point = point.shape, point.ravel()
        self.calls, self.failure = 0, ""
        value, own_epsilon = self._value(self.point)
        if not value.size or not np.isfinite(value).all():
            what = "has NaN or inf" if value.size else "is empty"
            raise InputError(f"f(x) {what}, so it has no slope. Choose another x.")
        self.output_shape, self.centre = value.shape, value.ravel()
        self.epsilon = max(epsilon, own_epsilon)

    def gradient(self) -> tuple[Array, float]:
        found = self._grad
        if found is True:
            found = self._call(self._f, self.point)[1]
        elif callable(found):
            found = self._call(found, self.point)
        return numbers_in(found, "The gradient")

    def is_repeatable(self) -> bool:
        return np.array_equal(self._outputs(self.point), self.centre)

    def along_element(self, at: int) -> Line:
        def outputs(step: float) -> Array:
            moved = self.point.copy()
            moved[at] += step
            return self._outputs(moved)

        return Line(outputs, self.centre, abs(self.point[at]), self.dtype, self.epsilon)

    def along(self, direction: Array) -> Line:
        """The direction's elements are about as large as the point's, or zero."""

        def outputs(step: float) -> Array:
            return self._outputs(self.point + step * direction)

        return Line(outputs, self.centre, 1.0, self.dtype, self.epsilon)

    def _outputs(self, point: Array) -> Array:
        try:
            value = self._value(point)[0]
            if value.shape == self.output_shape:
                return value.ravel()
            self.failure = f"gave the shape {value.shape}"
        except Exception as error:  # as outside its domain
            self.failure = f"raised {type(error).__name__} ({error})"
        return np.full(self.centre.shape, math.nan)

    def _value(self, point: Array) -> tuple[Array, float]:
        self.calls += 1
        result = self._call(self._f, point)
        if self._grad is True:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise InputError(
                    "With grad=True, f must return a pair: its value and its gradient."
                )
            result = result[0]
        return numbers_in(result, "The result of f")

    def _call(self, function: Callable[..., Any], point: Array) -> Any:
        return function(
            _like(self._like, point.astype(self.dtype).reshape(self.shape)), *self._args
        )


def _like(x: Any, array: Array) -> Any:
    torch, jax, pandas = map(sys.modules.get, ("torch", "jax", "pandas"))
    if torch and isinstance(x, torch.Tensor):
        return torch.from_numpy(array).to(x.device).requires_grad_(x.requires_grad)
    if jax and isinstance(x, jax.Array):
        return jax.numpy.asarray(array)
    if pandas and isinstance(x, pandas.Series):
        return pandas.Series(array, x.index, name=x.name)
    if pandas and isinstance(x, pandas.DataFrame):
        return pandas.DataFrame(array, x.index, x.columns)
    if isinstance(x, np.generic):
        return array[()]
    return array.item() if isinstance(x, int | float) else array


@dataclass(frozen=True)
class Jacobian:
    """The given derivatives, with a row for each output and a column for each element of x."""

    values: Array  # only the diagonal, for a function that is taken to act element by element
    is_flipped: bool = False  # it came in the shape of its transpose

    @classmethod
    def of(cls, given: Array, output_shape: tuple[int, ...], shape: tuple[int, ...]) -> Jacobian:
        def is_like(*wanted: int) -> bool:
            return [n for n in given.shape if n != 1] == [n for n in wanted if n != 1]

        rows, columns = math.prod(output_shape), math.prod(shape)
        if is_like(*output_shape, *shape) or is_like(rows, columns):
            return cls(given.reshape(rows, columns))
        if output_shape == shape and is_like(*shape):
            return cls(given.ravel())
        if is_like(*shape, *output_shape) or is_like(columns, rows):
            return cls(given.reshape(columns, rows).T, True)
        if rows == 1 and is_like(*shape[::-1]):
            return cls(given.T.reshape(1, columns), True)
        hint = " Should f return the sum or the mean?" if is_like(*shape) else ""
        raise InputError(
            f"The gradient has shape {given.shape}. As f(x) has shape {output_shape} and x has "
            f"{shape}, it should have {(*output_shape, *shape)}.{hint}"
        )

    def column(self, at: int) -> Array:
        if self.values.ndim == 2:
            return self.values[:, at]
        return np.where(np.arange(len(self.values)) == at, self.values[at], 0)

    def times(self, direction: Array) -> Array:
        terms = np.where(direction != 0, self.values * direction, 0)
        return np.asarray(terms.sum(1)) if terms.ndim == 2 else terms

"""Functions that NumPy lacks, from Python's `math`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from nbdebug.graph.kernels.common import Value, like
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_FIT_UP_TO = 10.0  # past this, erfc is below float32's range
_FIT_DEGREE = 11


def _each(function: Callable[[float], float], x: Array) -> Value:
    values = np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size)
    return like(values.reshape(x.shape), x)


@cache
def _tail_coefficients() -> list[float]:
    """A polynomial in t = 2 / (2 + x) for erfc(x) * exp(x * x), highest power first."""

    def scaled_tail(t: Array) -> Value:
        x = 2 / t - 2
        return _each(math.erfc, x) * np.exp(x * x)

    fit = np.polynomial.Chebyshev.interpolate(scaled_tail, _FIT_DEGREE, (2 / (2 + _FIT_UP_TO), 1))
    coefficients: list[float] = fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()
    return coefficients


def _tail(x: Array) -> Value:
    """erfc(|x|) to float32's precision, several times faster than a call for each element."""
    size = np.abs(x, dtype=np.float64)
    t, total = 2 / (2 + size), np.zeros(x.shape)
    for coefficient in _tail_coefficients():
        total *= t
        total += coefficient
    return total * np.exp(-size * size)


@kernel("Erfc", "y:T")
def erfc(x: Array) -> Value:
    if x.dtype == np.float64:
        return _each(math.erfc, x)
    tail = _tail(x)
    return like(np.where(x < 0, 2 - tail, tail), x)


@kernel("Erf", "y:T")
def erf(x: Array) -> Value:
    if x.dtype == np.float64:
        return _each(math.erf, x)
    near_zero = x * (2 / math.sqrt(math.pi)) * (1 - x * x / 3)  # where 1 - erfc would cancel
    return like(np.where(np.abs(x) < 0.02, near_zero, np.copysign(1 - _tail(x), x)), x)


def _log_gamma(value: float) -> float:
    try:
        return math.lgamma(value)
    except (ValueError, OverflowError):
        return math.inf


@kernel("Lgamma", "y:T")
def log_gamma(x: Array) -> Value:
    return _each(_log_gamma, x)

"""Functions that NumPy lacks: from Python's `math`, or from fits that are exact to float32."""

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
_BLOCK = 1 << 15  # elements; a few arrays of this size stay in the cache between passes
# A minimax fit of erf(x) = tanh(x * p(x * x)), highest power first. Its relative error is 3e-7.
_ERF_FIT = (
    *(1.40288662e-07, -5.63675076e-06, 8.74165271e-05, -6.19126251e-04),
    *(-1.92678519e-04, 1.02769464e-01, 1.12837923),
)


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
    flat, result = x.astype(np.float32, copy=False).reshape(-1), np.empty(x.size, np.float32)
    for start in range(0, x.size, _BLOCK):
        piece, total = flat[start : start + _BLOCK], result[start : start + _BLOCK]
        square = piece * piece
        np.multiply(square, _ERF_FIT[0], out=total)
        for coefficient in _ERF_FIT[1:-1]:
            total += coefficient
            total *= square
        total += _ERF_FIT[-1]
        total *= piece
        np.tanh(total, out=total)
    return like(result.reshape(x.shape), x)


def _log_gamma(value: float) -> float:
    try:
        return math.lgamma(value)
    except (ValueError, OverflowError):
        return math.inf


@kernel("Lgamma", "y:T")
def log_gamma(x: Array) -> Value:
    return _each(_log_gamma, x)

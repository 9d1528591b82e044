"""What an element would have been with no rounding, from the recorded ops that led to it.

Float64 is worked out again in 60 digits, and narrower types in float64.
"""

from __future__ import annotations

import decimal
import math
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.finite.formulas import evaluate, is_repeatable, recorded
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.run.model import Array, Execution, Tensor
from nbdebug.run.values import epsilon_of

_DIGITS = 60
_MOST_EXECUTIONS = 400
_MOST_DECIMALS = 120_000
_MOST_DOUBLES = 8_000_000
_SLOW = 40  # the cost of an exponential or the like, beside that of a sum
_LARGEST_WHOLE = 64  # of a larger elementwise result, only the one element is worked out
_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459230781640628621")


class Exact(NamedTuple):
    value: float
    # How far it moves, relative to itself, when the data is changed by one rounding. If that is
    # far, as for a residual, no formula could have found it.
    uncertainty: float
    is_from_data: bool  # no op on the way was left out


def exact_element(lineage: Lineage, execution: Execution, index: tuple[int, ...]) -> Exact | None:
    output = execution.outputs[0]
    is_double = output.dtype == "float64"
    at = index if output.size > _LARGEST_WHOLE and ops.is_a(execution.node, "elementwise") else None
    found = None
    for one in dict.fromkeys((at, None)):
        steps, is_whole = _ancestors(lineage, execution, is_double, one is not None)
        with decimal.localcontext(decimal.Context(_DIGITS, traps=[])):
            first, second = (_worked_out(steps, index, one, is_double, s) for s in (False, True))
        if first is not None and second is not None:
            found = Exact(first, abs(second / first - 1) if first else math.inf, is_whole)
            if found.uncertainty < 0.01 or is_whole:
                break
    return found


def _ancestors(
    lineage: Lineage, last: Execution, is_double: bool, is_by_element: bool
) -> tuple[list[Execution], bool]:
    """The ops to repeat, in order, and whether they reach back to the data."""
    budget, is_whole = _MOST_DECIMALS if is_double else _MOST_DOUBLES, True
    queue, met, steps = deque([last]), {last.id}, list[Execution]()
    while queue:
        execution = queue.popleft()
        cost = 1 if is_by_element else _cost(execution)
        is_fit = cost <= budget and len(steps) < _MOST_EXECUTIONS
        is_fit = is_fit and (not is_by_element or ops.is_a(execution.node, "elementwise"))
        if not (is_fit and is_repeatable(execution)):
            is_whole = is_whole and not any(map(_may_be_rounded, execution.inputs))
            continue
        budget -= cost
        steps.append(execution)
        for tensor in execution.inputs:
            if epsilon_of(tensor.dtype) and tensor.execution_id not in met:
                met.add(tensor.execution_id)
                maker = lineage.maker(tensor)
                queue.extend([maker] if maker else [])
                is_whole = is_whole and maker is not None
    return sorted(steps, key=lambda execution: execution.id), is_whole


def _may_be_rounded(tensor: Tensor) -> bool:
    return bool(epsilon_of(tensor.dtype) or tensor.layout.container)


def _cost(execution: Execution) -> int:
    size = sum(tensor.size for tensor in (*execution.inputs, *execution.outputs))
    if ops.is_a(execution.node, "bilinear"):
        return int(size**1.5)
    is_root = ops.operation(execution.node) == "Pow" and type(execution.arguments[-1]) is not int
    return size * (_SLOW if is_root or ops.operation(execution.node) in _IN_DECIMALS else 1)


def _worked_out(
    steps: list[Execution],
    index: tuple[int, ...],
    one: tuple[int, ...] | None,
    is_double: bool,
    is_shaken: bool,
) -> float | None:
    """`one` is the only element to work out, if any."""
    if not steps:
        return None
    known: dict[Tensor, Any] = {}
    last = steps[-1].outputs[0]

    def widened(value: Any, epsilon: float) -> Any:
        array = np.asarray(value, float)
        shake = epsilon * _shake(array, epsilon) if is_shaken else np.zeros_like(array)
        if is_double:
            return _to_decimal(array) * (1 + _to_decimal(shake))
        return array * (1 + shake)

    def value_of(tensor: Tensor) -> Any:
        if tensor not in known and (value := recorded(tensor)) is not None:
            value = value if one is None else np.broadcast_to(value, last.shape)[one]
            is_real = value.dtype.kind == "f"
            known[tensor] = widened(value, epsilon_of(tensor.dtype)) if is_real else value
        return known.get(tensor)

    for step in steps:
        function = _IN_DECIMALS.get(step.node.op_type.capitalize()) if is_double else None
        value = evaluate(step, value_of, lambda n: widened(n, epsilon_of("float64")), function)
        if value is not None and (not is_double or np.asarray(value).dtype == object):
            known[step.outputs[0]] = value
        elif step is steps[-1]:
            return None
    try:
        result = float(np.asarray(known[last])[() if one is not None else index])
    except (IndexError, TypeError):
        return None
    return result if math.isfinite(result) else None


def _shake(array: Array, epsilon: float) -> Array:
    """A number of about 1 in size for each value, the same for equal values; 0 for round ones."""
    mantissas = np.frexp(np.nan_to_num(np.abs(array)))[0]
    is_round = mantissas * 2**-3 / epsilon**0.5 % 1 == 0
    scrambled = (mantissas * 2**53).astype(np.uint64) % np.uint64(1_009) * np.uint64(613)
    shares = (scrambled % np.uint64(1_009)).astype(float) / 1_009
    return np.where(is_round, 0, np.where(shares < 0.5, -1, 0) + shares * 2 - 0.5)


def _to_decimal(array: Array) -> Any:
    return np.frompyfunc(Decimal, 1, 1)(array)


def _each(function: Callable[[Decimal], Decimal]) -> Callable[..., Any]:
    return lambda values: np.frompyfunc(lambda value: function(Decimal(value)), 1, 1)(values)


def _sine(x: Decimal) -> Decimal:
    x = x.remainder_near(2 * _PI)
    term = total = x
    for n in range(3, 80, 2):
        term *= -x * x / (n * (n - 1))
        total += term
    return total


_IN_DECIMALS = {
    "Sqrt": _each(Decimal.sqrt),
    "Exp": _each(Decimal.exp),
    "Log": _each(Decimal.ln),
    "Sin": _each(_sine),
    "Cos": _each(lambda x: 1 - 2 * _sine(x / 2) ** 2),
    "Tan": _each(lambda x: _sine(x) / _sine(x + _PI / 2)),
    "Sinh": _each(lambda x: (x.exp() - (-x).exp()) / 2),
    "Cosh": _each(lambda x: (x.exp() + (-x).exp()) / 2),
    "Tanh": _each(lambda x: 1 - 2 / ((2 * x).exp() + 1)),
}

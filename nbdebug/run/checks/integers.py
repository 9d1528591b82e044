"""Integer results that wrapped round, and floats that lost their fraction in an integer array."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.run.checks.operands import Check, Details, Reader, first_index
from nbdebug.run.live import Operand, Plain
from nbdebug.run.model import Array, Node

_MOST_ELEMENTS = 1 << 24  # beyond this, a float64 copy would cost too much memory
# A 64-bit sum that has wrapped lands this near zero about once in 30,000 times.
_SMALL = 1 << 48

_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Pow": operator.pow,
    "Neg": operator.neg,
    "Abs": operator.abs,
    "Square": lambda a: a * a,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
}
_UNARY = ops.family("Neg Abs Square")
_SUMS = ops.family("sum cumsum diff trace")
_BILINEAR = ops.family("matmul dot inner outer vdot tensordot einsum convolve correlate cross kron")
_POWERS = ops.family("prod cumprod matrix_power")
_GRAPH_REDUCTIONS: dict[str, Callable[..., Any]] = {"Sum": np.sum, "Prod": np.prod}
_CONVERSIONS = ops.family("Cast array asarray int8 int16 int32 uint8 uint16 uint32")
# Where the stored value is among the arguments.
_STORED_AT = {"SetItem": 2, "fill": 1, "copyto": 1, "put": 2, "putmask": 2, "full_like": 1}


def check_for(node: Node, reader: Reader) -> Check | None:
    """The check for a node whose result is of an integer type, if one applies."""
    op = ops.operation(node)
    name = node.callee.rpartition(".")[2]
    if ops.library_of(node) or node.callee.startswith(("builtins.", "math.", "numpy.ma.")):
        return None
    if "where" in node.keywords:
        return None
    if op in _STORED_AT:
        return partial(_check_conversion, reader, _STORED_AT[op], True)
    if op in _CONVERSIONS:
        return partial(_check_conversion, reader, 0, False)
    if op in _ELEMENTWISE or (op == "RealDiv" and ops.is_update(node)):
        return partial(_check_arithmetic, reader, op, ops.is_update(node))
    if name in _SUMS | _BILINEAR | _POWERS:
        return partial(_check_call, reader, name, node.keywords)
    if op in _GRAPH_REDUCTIONS and not node.callee:
        return partial(_check_graph_reduction, reader, _GRAPH_REDUCTIONS[op])
    if node.op_type == "MatMul" and not any(node.attributes.get(f"transpose_{x}") for x in "ab"):
        return partial(_check_call, reader, "matmul", ())
    return None


def _check_arithmetic(
    reader: Reader, op: str, is_update: bool, result: Any, arguments: list[Operand]
) -> Details | None:
    if type(result) is np.int64 and not is_update and 0 < abs(int(result)) < _SMALL:
        return None  # index arithmetic, by the quickest way; only powers of two wrap to zero
    if op in ("Add", "Sub") and not is_update and _is_small_for_64_bits(result):
        return None
    values = [reader.argument(each, result) for each in arguments[: 1 if op in _UNARY else 2]]
    if op in ("Add", "Sub") and len(values) == 2:
        if _is_integral(values[1]) and _is_small_for_64_bits(result):
            return None
        values = _with_overwritten_operand(op, values, result)
    if len(values) != (1 if op in _UNARY else 2) or not all(map(_is_real, values)):
        return None
    function: Callable[..., Any] = _ELEMENTWISE.get(op, operator.truediv)
    if op == "RealDiv" or not all(map(_is_integral, values)):
        # `a[i] += 0.5` works in floats, and then stores the result.
        with np.errstate(all="ignore"):
            exact = np.asarray(function(*map(_wide, values)))
        return _lost_fraction(exact, result) if is_update else None
    if not result.size or _fits(result, *_bounds(op, function, values)):
        return None
    return _wrapped(result, lambda: function(*map(_wide, values)), values)


def _with_overwritten_operand(op: str, values: list[Any], result: Any) -> list[Any]:
    """Wrapping arithmetic can be undone exactly, which gives back an overwritten first operand."""
    if values[0] is not None or not _is_real(values[1]) or not _is_integral(values[1]):
        return values
    undo = np.subtract if op == "Add" else np.add
    with np.errstate(all="ignore"):
        return [undo(result, np.asarray(values[1]).astype(result.dtype)), values[1]]


def _bounds(op: str, function: Callable[..., Any], values: list[Any]) -> tuple[float, float]:
    """Limits that the exact result cannot pass."""
    (low, high), *others = map(_extent, values)
    if op == "Pow":
        peak, power = max(-low, high, 1), others[0][1]
        bound = peak ** max(power, 0) if math.log2(peak) * power < 65 else math.inf
        return -bound if low < 0 else 0, bound
    if others:
        corners = [function(a, b) for a in (low, high) for b in others[0]]
    else:
        corners = [function(low), function(high)]
    return min(corners), max(corners)


def _check_call(
    reader: Reader, name: str, keywords: tuple[str, ...], result: Any, arguments: list[Operand]
) -> Details | None:
    """Sums and products: NumPy's own function is called again, on floats."""
    if not result.size or (name in _SUMS and _is_small_for_64_bits(result)):
        return None
    values = [reader.argument(argument, result) for argument in arguments]
    count = len(values) - len(keywords)
    at = [n for n in range(count) if arguments[n].is_numpy and type(values[n]) is not tuple]
    if not at or not all(isinstance(values[n], np.ndarray) and _is_real(values[n]) for n in at):
        return None
    if name not in _POWERS and (name != "diff" or result.dtype.kind == "i"):
        terms = [values[n].size for n in at]
        peaks = [max(map(abs, _extent(values[n]))) for n in at]
        bound = math.prod(peaks) * (2 if name == "diff" else max(terms))
        is_signed = name == "cross" or any(values[n].dtype.kind == "i" for n in at)
        if _fits(result, -bound if is_signed else 0, bound):
            return None
    named = {
        key: value
        for key, value in zip(keywords, values[count:], strict=True)
        if key not in ("dtype", "out")
    }
    function = getattr(np.linalg if name == "matrix_power" else np, name)

    def exact() -> Any:
        return function(
            *(_wide(v) if n in at else v for n, v in enumerate(values[:count])), **named
        )

    return _wrapped(result, exact, [])


def _check_graph_reduction(
    reader: Reader, function: Callable[..., Any], result: Any, arguments: list[Operand]
) -> Details | None:
    values = [reader.argument(argument, result) for argument in arguments]
    if len(values) != 2 or not all(map(_is_real, values)):
        return None
    axes = tuple(np.ravel(values[1]).tolist())
    return _wrapped(result, lambda: function(_wide(values[0]), axes).reshape(result.shape), [])


def _check_conversion(
    reader: Reader, position: int, is_store: bool, result: Any, arguments: list[Operand]
) -> Details | None:
    if position >= len(arguments):
        return None
    source = arguments[position]
    if isinstance(source, Plain) and type(source.value) is not float:
        return None  # NumPy itself refuses a Python integer that does not fit
    value = reader.argument(source, result)
    if type(value) in (list, tuple) and all(type(v) is float or np.isscalar(v) for v in value):
        value = np.array(value)
    if not _is_real(value):
        return None
    array = np.asarray(value)
    if array.dtype == result.dtype or not array.size or array.size > _MOST_ELEMENTS:
        return None
    if array.dtype.kind != "f" and array.itemsize <= result.itemsize:
        # At the same width only the sign is read differently, which programs do on purpose.
        return None
    low, high = _extent(array)
    if math.isfinite(low + high) and not _fits(result, int(low), int(high)):
        limits = np.iinfo(result.dtype)
        wide = np.trunc(_wide(array))
        return _report("int_overflow", (wide < limits.min) | (wide > limits.max), array, result)
    return _lost_fraction(array, result) if is_store and array.dtype.kind == "f" else None


def _lost_fraction(exact: Array, result: Any) -> Details | None:
    with np.errstate(all="ignore"):
        lost = np.isfinite(exact) & (np.trunc(exact) != exact)
    if not np.size(result) or not (details := _report("truncation", lost, exact, result)):
        return None
    return details | {"largest": float(np.abs(exact[np.isfinite(exact)]).max())}


def _wrapped(result: Any, compute: Callable[[], Any], values: list[Any]) -> Details | None:
    if result.size > _MOST_ELEMENTS:
        return None
    with np.errstate(all="ignore"):
        try:
            exact = np.asarray(compute())
        except (TypeError, ValueError, OverflowError):  # an argument that the record cannot give
            return None
        if exact.shape != result.shape:
            return None
        # Rounding in float64 errs by far less than half the type's range.
        wrong = np.abs(exact - _wide(result)) > 2.0 ** (8 * result.itemsize - 1)
    details = _report("int_overflow", wrong, exact, result)
    if details:
        index = tuple(details["first"])
        details["operands"] = [int(np.broadcast_to(v, result.shape)[index]) for v in values]
        details["largest"] = int(np.asarray(result)[wrong].max())
    return details


def _report(kind: str, wrong: Array, exact: Array, result: Any) -> Details | None:
    if not wrong.any():
        return None
    try:
        wrong, exact = (np.broadcast_to(each, result.shape) for each in (wrong, exact))
        stored = int(np.asarray(result)[tuple(first_index(wrong))])
    except ValueError:  # `put` and its like give the whole target, not the part written
        stored = None
    first = first_index(wrong)
    return {
        "kind": kind,
        "count": int(np.count_nonzero(wrong)),
        "first": first,
        "exact": str(exact[tuple(first)]),
        "stored": stored,
        "silenced": np.geterr()["over"] == "ignore",
    }


def _is_small_for_64_bits(result: Any) -> bool:
    if result.itemsize < 8:
        return False
    low, high = _extent(result)
    return bool(low > -_SMALL and high < _SMALL)


def _extent(value: Any) -> tuple[Any, Any]:
    """The least and greatest elements, as Python numbers."""
    if type(value) is not np.ndarray:
        number = value.item() if isinstance(value, np.generic) else value
        return number, number
    if not value.size:
        return 0, 0
    if value.size <= 1_024:  # these cost a third of what `min` and `max` do on small arrays
        return value.item(value.argmin()), value.item(value.argmax())
    return value.min().item(), value.max().item()


def _fits(result: Any, low: float, high: float) -> bool:
    span = 1 << 8 * result.itemsize
    least = 0 if result.dtype.kind == "u" else -span // 2
    return bool(least <= low and high < least + span)


def _is_real(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def _is_integral(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(value, int) if dtype is None else dtype.kind in "biu"


def _wide(value: Any) -> Array:
    return np.asarray(value, np.float64)

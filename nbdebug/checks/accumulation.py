"""Sums in low precision that their own rounding has led astray, confirmed in doubles."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.checks.tables.arguments import given
from nbdebug.run.model import Array, Node
from nbdebug.run.values import epsilon_of

_MOST_LANES = 4
_MOST_TERMS = 1 << 27
_PIECE = 1 << 16
_UNDERSTOOD = frozenset({"axis", "dim", "keepdims", "keepdim", "dtype", "ddof", "correction"})
_LOW = ("float32", "float16", "bfloat16")


class Astray(TypedDict):
    first: list[int]
    value: float
    exact: float
    error: float  # relative to the exact value, or to the size of the terms if that is larger
    terms: int


def tolerance(dtype: str) -> float:
    return max(1e-3, 16 * epsilon_of(dtype))


class RunningTotal(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        return screens.DRIFT if dtype in _LOW and ops.operation(node) in ("Add", "Sub") else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        if (total := op.running_total) is not None:
            details = Astray(
                first=[0] * len(op.outputs[0].layout.shape),
                value=total.value,
                exact=total.exact,
                error=abs(total.value - total.exact) / total.peak,
                terms=total.terms,
            )
            yield Observation("accumulation", details, "execution")


class LongSum(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        is_plain = _UNDERSTOOD.issuperset(node.keywords) and not ops.is_backward(node)
        return screens.LONG_SUM if dtype in _LOW and is_plain and ops.is_a(node, "total") else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        operand, result = op.arguments[0], op.result
        name = ops.operation(op.node).lower().removeprefix("nan")
        if not isinstance(operand, LiveTensor) or result is None or operand.layout.is_bad:
            return
        axes, array = _summed_axes(op, operand), operand.before()
        if axes is None or array is None or array.dtype.kind != "f" or operand.layout.is_sparse:
            return
        lanes = np.moveaxis(array, axes, range(-len(axes), 0))
        shape = lanes.shape[: lanes.ndim - len(axes)]
        terms, count = array.size // math.prod(shape), math.prod(shape)
        if result.size != (array.size if name == "cumsum" else count):
            return
        if name == "cumsum" and len(axes) > 1:
            result = result.ravel()  # np.matrix gives a row
        if _is_pairwise(op, lanes[(0,) * len(shape)], name):
            return
        if terms > _MOST_TERMS:
            return op.skip("its sum is too long to be worked out again in float64")
        results = np.take(result, -1, axes[0] % result.ndim) if name == "cumsum" else result
        picked = {int(np.abs(results).argmax()), *range(0, count, count // _MOST_LANES + 1)}
        found = []
        for at in sorted(picked)[: _MOST_TERMS // terms]:
            index = [int(each) for each in np.unravel_index(at, results.shape)]
            if name == "cumsum":
                index.insert(axes[0] % result.ndim, result.shape[axes[0] % result.ndim] - 1)
            value = float(results.flat[at])
            exact, size = _in_doubles(lanes[np.unravel_index(at, shape)], name)
            error = abs(value - exact) / max(abs(exact), size) if size else 0.0
            found.append(Astray(first=index, value=value, exact=exact, error=error, terms=terms))
        worst = max(found, key=lambda each: each["error"])
        if tolerance(op.outputs[0].layout.dtype) < worst["error"] < math.inf:
            self.is_done = True
            yield Observation("accumulation", worst, "execution")


def _summed_axes(op: LiveOp, operand: LiveTensor) -> tuple[int, ...] | None:
    rank = len(operand.layout.shape)
    if op.node.callee == "builtins.sum":
        return (0,) if len(op.arguments) == 1 else None
    axis: Any = given(op, "dim", None, given(op, "axis", 1))
    if axis is None:
        return (0,) if op.node.callee.startswith("pandas.") else tuple(range(rank))
    try:
        return tuple(sorted(normalize_axis_tuple(axis, rank)))
    except (TypeError, ValueError):  # a dimension's name, or a tensor
        return None


def _is_pairwise(op: LiveOp, lane: Array, name: str) -> bool:
    """NumPy and PyTorch sum contiguous float32 in a tree, whose error hardly grows."""
    is_tree = name != "cumsum" and op.node.callee.startswith(("numpy.", "torch.", "pandas."))
    return is_tree and lane.dtype == np.float32 and lane.flags.forc


def _in_doubles(lane: Array, name: str) -> tuple[float, float]:
    """The result for one lane, and the size below which an error in it would be no surprise."""

    def pieces() -> Iterator[Any]:
        flags: Any = ["external_loop", "buffered"]
        return iter(np.nditer(lane, flags, op_dtypes=[np.float64], buffersize=_PIECE))

    sums = [(float(piece.sum()), float(piece @ piece)) for piece in pieces()]
    total, squares = map(math.fsum, zip(*sums, strict=True))
    mean, rounding = total / lane.size, float(np.finfo(lane.dtype).eps)
    if name == "mean":
        return mean, math.sqrt(squares) / lane.size
    if name not in ("var", "std"):
        return total, math.sqrt(squares)
    variance = math.fsum(float(np.square(piece - mean).sum()) for piece in pieces()) / lane.size
    # Of a constant, any spread is wrong by an infinite factor, but this much does no harm.
    floor = abs(mean) * math.sqrt(rounding)
    return (variance, floor**2) if name == "var" else (math.sqrt(variance), floor)

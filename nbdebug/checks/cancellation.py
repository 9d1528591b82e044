"""Differences that are no larger than a few roundings of their operands.

Most are residuals, and healthy. The verdict finds out which have lost digits that matter.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.checks.tables.arguments import terms_of
from nbdebug.run.model import Array, Node
from nbdebug.run.values import epsilon_of

_MOST_READ = 1 << 12  # elements, spread over the result
# These come close to a constant or to each other for some elements, and not for the rest.
_SMOOTH = ops.family("Exp Cos Cosh Sin Sinh Sqrt Pow Prod Cumprod Log hypot erf ndtr cdf")


class Cancelled(TypedDict):
    first: list[int]  # the element that was looked at
    operand: float  # the magnitude of either operand there
    count: int | None  # of such elements, if all were read
    is_whole: bool  # it is so of the result as a whole


class Cancellation(Check):
    # An exact zero often comes first, as in the first pass of a running mean.
    _noted: frozenset[tuple[bool, bool]] = frozenset()

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        is_difference = ops.operation(node) in ("Sub", "Add", "diff") and not ops.is_backward(node)
        return screens.CANCELLED if is_difference and dtype.startswith(("float", "bfloat")) else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        output = op.outputs[0]
        terms = op.arguments[:1] if op.node.op_type == "diff" else terms_of(op)[:2]
        few = screens.FEW_ROUNDINGS * epsilon_of(output.layout.dtype)
        is_whole = (output.norm or 0) < few * max(map(_norm, terms), default=0)
        if not (is_whole or any(map(_is_smooth, terms))):
            return
        pattern, result = (is_whole, not output.norm), op.result
        if pattern in self._noted or result is None or not result.size:
            return
        stride = result.size // _MOST_READ | 1
        sizes = (_magnitudes(op.value(term), result, stride, is_whole) for term in terms)
        size = next((each for each in sizes if each is not None), None)
        if size is None:
            return
        left = np.abs(result.flat[::stride], dtype=float)
        is_lost = (left < few * size) & (size < np.inf)  # a long double may not fit a double
        if not is_lost.any():
            return
        self._noted |= {pattern}
        self.is_done = (True, False) in self._noted
        # One that is not zero, since a zero may be exact; or else the last, as the first may be.
        lost = np.flatnonzero(is_lost)
        nonzero = lost[left[lost] > 0]
        at = int(nonzero[left[nonzero].argmin()] if len(nonzero) else lost[len(lost) // 2])
        details = Cancelled(
            first=[int(each) for each in np.unravel_index(at * stride, result.shape)],
            operand=float(size[at]),
            count=len(lost) if stride == 1 else None,
            is_whole=is_whole,
        )
        yield Observation("cancellation", details, "causes", keeps_effects=True)


def _norm(term: Any) -> float:
    if isinstance(term, LiveTensor):
        return term.norm or 0
    return abs(term) if type(term) in (int, float) else 0


def _is_smooth(term: Any) -> bool:
    return isinstance(term, LiveTensor) and ops.operation(term.node) in _SMOOTH


def _magnitudes(value: Any, result: Array, stride: int, is_whole: bool) -> Array | None:
    """An operand's, beside each element of the result that is read."""
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or not array.size:
        return None
    try:
        return np.asarray(np.abs(np.broadcast_to(array, result.shape).flat[::stride], dtype=float))
    except ValueError:  # as for `diff`
        typical = np.median(np.abs(array.flat[:: array.size // _MOST_READ | 1], dtype=float))
        return np.full(len(range(0, result.size, stride)), typical) if is_whole else None

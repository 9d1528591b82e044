"""Solves and inverses that rounding alone has changed in their leading digits.

A large condition number proves nothing, since bad scaling gives one too. So the error is measured,
by a step of iterative refinement with the residual in the widest type that there is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.run.model import Array, Node
from nbdebug.run.values import epsilon_of

_MOST_ERROR = 1e-2
_LARGEST_ORDER = 1_500
_LARGEST_FOR_SVD = 300
_MOST_SYSTEMS = 256  # of a stack
_MOST_WORK = _LARGEST_ORDER**3


class Unstable(TypedDict):
    error: float  # relative, of the solution or of a column of the inverse
    condition: float | None
    order: int
    matrix: list[int]  # its place in a stack


class Conditioning(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        if not epsilon_of(dtype) or ops.is_backward(node):
            return 0
        if ops.is_a(node, "inverse"):
            return screens.HUGE_INVERSE
        return screens.REGULARLY if ops.is_a(node, "linear_solve") else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        result, output = op.result, op.outputs[0]
        if result is None or not result.size or output.layout.is_bad or not op.operands:
            return
        is_inverse = ops.is_a(op.node, "inverse")
        given = [_numbers(op, each) for each in op.arguments[: 1 if is_inverse else 2]]
        matrix, right = given[0], given[-1]
        if matrix is None or right is None or matrix.ndim < 2 or len(given) + is_inverse != 2:
            return
        order = matrix.shape[-1]
        if order > _LARGEST_ORDER:
            return op.skip(
                "its matrix is too large to be solved again, which would show lost digits"
            )
        try:
            found = _worst(matrix, None if is_inverse else right, result)
        except (ValueError, np.linalg.LinAlgError):  # it is no plain square system
            return
        if found is not None:
            self.is_done = True
            yield Observation("ill_conditioned", found, keeps_effects=True)


def _numbers(op: LiveOp, argument: object) -> Array | None:
    if isinstance(argument, LiveTensor) and argument.layout.is_sparse:
        return None
    array = np.asarray(op.value(argument))
    return array if array.dtype.kind in "iufc" else None


def _worst(matrix: Array, right: Array | None, result: Array) -> Unstable | None:
    order = matrix.shape[-1]
    if right is not None and (right.ndim == 1 or result.ndim < matrix.ndim):
        right, result = right[..., None], result[..., None]
    stack, width = result.shape[:-2], result.shape[-1]
    count = int(np.prod(stack))
    # The systems with the largest solutions are the likeliest, and of each the largest column.
    sizes = np.abs(result).max(axis=-2).reshape(count, width)
    systems = np.argsort(sizes.max(axis=1))[-min(_MOST_SYSTEMS, _MOST_WORK // order**3) :]
    places, columns = np.unravel_index(systems, stack or (1,)), sizes[systems].argmax(axis=1)

    def picked(array: Array, shape: tuple[int, int]) -> Array:
        return np.broadcast_to(array, (*(stack or (1,)), *shape))[places]

    a, each = picked(matrix, (order, order)), np.arange(len(systems))
    x = picked(result, (order, width))[each, :, columns]
    if right is None:
        b = (np.arange(order) == columns[:, None]).astype(float)
    else:
        b = picked(right, (order, width))[each, :, columns]
    wide, double = (np.result_type(x, kind) for kind in (np.longdouble, np.float64))
    residual = (b - np.einsum("sij,sj->si", a, x.astype(wide))).astype(double)
    correction = np.linalg.solve(a.astype(double), residual[..., None])[..., 0]
    errors = np.nan_to_num(np.abs(correction).max(axis=1) / np.abs(x).max(axis=1))
    at = int(errors.argmax())
    # A solver leaves a small residual. A large one means that it read only a triangle, or the like.
    rounding = order * float(np.finfo(x.dtype).eps) * np.abs(a[at]).max() * np.abs(x[at]).max()
    if errors[at] <= _MOST_ERROR or np.abs(residual[at]).max() > 1e3 * rounding:
        return None
    condition = float(np.linalg.cond(a[at].astype(double))) if order <= _LARGEST_FOR_SVD else None
    return Unstable(
        error=min(float(errors[at]), 1e300),
        condition=condition and min(condition, 1e300),
        order=order,
        matrix=[int(axis[at]) for axis in places] if stack else [],
    )

"""FLOPs of factorisations and transforms: the leading terms of the textbook counts."""

from __future__ import annotations

import math

from nbdebug.analysis.speed.calls import Call, size_of


def _matrices(call: Call) -> tuple[int, int, int]:
    """How many matrices the first input stacks, and their longer and shorter sides."""
    *stack, rows, columns = call.inputs[0].shape
    return math.prod(stack), max(rows, columns), min(rows, columns)


def cubic(call: Call, thirds: int) -> int:
    count, _, n = _matrices(call)
    return count * thirds * n**3 // 3


def solve(call: Call) -> int:
    return cubic(call, 2) + 2 * _matrices(call)[2] * call.output_size


def solve_triangular(call: Call) -> int:
    return _matrices(call)[2] * call.output_size


def qr(call: Call) -> int:
    count, m, n = _matrices(call)
    factorise = 2 * m * n**2 - 2 * n**3 // 3
    if len(call.outputs) == 1:
        return count * factorise
    width = call.outputs[0].shape[-1]
    form_q = 4 * m * width * n - 2 * (m + width) * n**2 + 4 * n**3 // 3
    return count * (factorise + form_q)


def svd(call: Call) -> int:
    count, m, n = _matrices(call)
    if len(call.outputs) == 1:
        return count * (4 * m * n**2 - 4 * n**3 // 3)
    if size_of(call.outputs[0]) + size_of(call.outputs[2]) > count * n * (m + n):
        return count * (4 * m**2 * n + 8 * m * n**2 + 9 * n**3)
    return count * (14 * m * n**2 + 8 * n**3)


def least_squares(call: Call) -> int:
    _, m, n = _matrices(call)
    return 4 * m * n**2 + 8 * n**3


def pseudo_inverse(call: Call) -> int:
    count, m, n = _matrices(call)
    return count * (16 * m * n**2 + 8 * n**3)


def norm(call: Call) -> int:
    axis = call.argument(2, "axis")
    of_matrix = isinstance(axis, tuple) or (axis is None and len(call.inputs[0].shape) == 2)
    if of_matrix and call.argument(1, "ord") in (2, -2, "nuc"):
        return svd(call)
    return 2 * call.input_size


def fourier(call: Call, rank: int, signal: str = "") -> int:
    """5 N log2 N for each transform of N points, and half of that if the `signal` side is real.

    A rank of 0 stands for any number of axes.
    """
    shape = list((call.inputs if signal == "input" else call.outputs)[0].shape)
    lengths = call.argument(1, "n" if rank == 1 else "s")
    if rank == 1:
        axes, lengths = [call.argument(2, "axis", -1)], lengths and [lengths]
    else:
        count = len(lengths) if lengths else rank or len(shape)
        axes = call.argument(2, "axes") or list(range(-count, 0))
    for axis, length in zip(axes, lengths or (), strict=False):
        shape[axis] = length if length > 0 else shape[axis]
    points = math.prod(shape[axis] for axis in axes)
    return round((2.5 if signal else 5) * math.prod(shape) * math.log2(points))

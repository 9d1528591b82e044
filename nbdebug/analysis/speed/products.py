"""Operation counts of matrix and tensor products. A multiply-add is two operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.run.model import Layout, Node

Formula: TypeAlias = Callable[[Call], int]
Labels: TypeAlias = set[str | int]  # letters, and negative positions for the axes of "..."


def product_formula(node: Node) -> Formula | None:
    return _PRODUCTS.get(ops.of(node).flops)


def _factors(call: Call) -> tuple[Layout, Layout]:
    left, right = call.arguments[:2] if ops.is_captured(call.node) else call.inputs[:2]
    if not (isinstance(left, Layout) and isinstance(right, Layout)):
        raise TypeError("a factor is not a dense array")
    return left, right


def matmul(call: Call) -> int:
    attributes = call.node.attributes
    transposed = any(attributes.get(key) for key in ("transpose_a", "adj_x", "transA"))
    return 2 * _factors(call)[0].shape[-2 if transposed else -1] * call.output_size


def gemm(call: Call) -> int:
    return matmul(call) + (call.output_size if len(call.inputs) > 2 else 0)


def tensordot(call: Call) -> int:
    """Also `dot` and `inner`. The summed axes are in both factors and not in the result."""
    left, right = _factors(call)
    if not (left.shape and right.shape and call.output_size):
        return call.output_size
    return 2 * math.isqrt(size_of(left) * size_of(right) // call.output_size) * call.output_size


def vecdot(call: Call) -> int:
    return 2 * math.prod(np.broadcast_shapes(*(factor.shape for factor in _factors(call))))


def vdot(call: Call) -> int:
    return 2 * call.input_size


def matrix_power(call: Call) -> int:
    """By repeated squaring; a negative power inverts first."""
    power = call.argument(1, "n")
    products = max(abs(power).bit_length() + abs(power).bit_count() - 2, 0) + (power < 0)
    return int(products * 2 * call.inputs[0].shape[-1] * call.output_size)


def multi_dot(call: Call) -> int:
    """In the cheapest order, as NumPy takes it."""
    shapes = [layout.shape for layout in call.arguments[0]]
    edges = [shapes[0][0] if len(shapes[0]) > 1 else 1]
    edges += [shape[1] if len(shape) > 1 else 1 for shape in shapes[1:]]
    edges.insert(1, shapes[0][-1])
    cost = {(at, at + 1): 0 for at in range(len(shapes))}
    for length in range(2, len(shapes) + 1):
        for low in range(len(shapes) - length + 1):
            high = low + length
            cost[low, high] = min(
                cost[low, cut] + cost[cut, high] + 2 * edges[low] * edges[cut] * edges[high]
                for cut in range(low + 1, high)
            )
    return cost[0, len(shapes)]


def numpy_einsum(call: Call) -> int:
    equation = call.arguments[0]
    shapes = [layout.shape for layout in call.arguments[1 : equation.count(",") + 2]]
    return _einsum(equation, shapes, call.argument(None, "optimize", False))


def graph_einsum(call: Call) -> int:
    shapes = [layout.shape for layout in call.inputs]
    return _einsum(call.node.attributes["equation"], shapes, optimize=True)


def _einsum(equation: str, shapes: Sequence[tuple[int, ...]], optimize: Any) -> int:
    terms, result, sizes = _parse_einsum(equation, shapes)
    path: Sequence[Sequence[int]] = [range(len(terms))]
    if optimize and len(terms) > 2:
        blanks = [np.broadcast_to(0.0, shape) for shape in shapes]
        path = np.einsum_path(equation, *blanks, optimize=optimize)[0][1:]
    operations = 0
    for positions in path:
        group = [terms.pop(at) for at in sorted(positions, reverse=True)]
        labels: Labels = set().union(*group)
        kept = labels & result.union(*terms)
        points = math.prod(sizes[label] for label in labels)
        if len(group) > 1:
            operations += points * (len(group) - 1 + (kept != labels))
        else:
            operations += max(points - math.prod(sizes[label] for label in kept), 0)
        terms.append(kept)
    return operations


def _parse_einsum(
    equation: str, shapes: Sequence[tuple[int, ...]]
) -> tuple[list[Labels], Labels, dict[str | int, int]]:
    """Each operand's labels, the result's, and the length of each label's axis."""
    operands, arrow, output = equation.replace(" ", "").partition("->")
    terms: list[Labels] = []
    sizes: dict[str | int, int] = {}
    for term, shape in zip(operands.split(","), shapes, strict=True):
        before, _, after = term.partition("...")
        labels: list[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
        for label, length in zip(labels, shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = length
        terms.append(set(labels))
    letters = output if arrow else [letter for letter in operands if operands.count(letter) == 1]
    return terms, {label for label in sizes if isinstance(label, int) or label in letters}, sizes


# By the names that the op table knows them by.
_PRODUCTS: dict[str, Formula] = {
    formula.__name__: formula
    for formula in (
        *(matmul, gemm, tensordot, vecdot, vdot, matrix_power, multi_dot),
        *(numpy_einsum, graph_einsum),
    )
}

"""Shapes that broadcast without an error into something that was probably not meant."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.elements import reduced_axes
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, finding_at, keyword
from nbdebug.analysis.faults.shapes import shape_cause, shaper_of
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Execution, Layout, Node, Tensor, operands_in

_BINARY = ops.ARITHMETIC | ops.COMPARISONS | ops.family("Maximum Minimum Select")
_AXIS_MAKERS = ops.family("ExpandDims Reshape Transpose atleast_2d vstack meshgrid ix_ array")
# What a program does with a table of all pairs, and not with a vector of errors.
_TABLE_USES = ops.family(
    """MatrixSolve MatrixInverse MatrixDeterminant Cholesky Svd eig eigh eigvalsh slogdet pinv
    fill_diagonal triu tril diag diagonal trace ArgMin argsort argpartition sort partition Min
    nonzero argwhere Softmax fft2 ifft2 Einsum"""
)
_GRIDS = ops.family("LinSpace Range fftfreq rfftfreq logspace geomspace")
_REPEATERS = ops.family("BroadcastTo Tile Fill OnesLike ZerosLike")
_DATA_USES = ops.PRODUCTS | ops.family("hstack column_stack ConcatV2 lstsq")


def accidental_broadcasts(lineage: Lineage) -> Iterator[Finding]:
    spoiled: set[Node] = set()
    suspects = [
        execution
        for node in lineage.of_type(_BINARY)
        if (execution := _suspect(lineage, node)) is not None
    ]
    for execution in sorted(suspects, key=lambda each: each.id):
        if execution.node in spoiled:
            continue
        finding = _column_against_vector(lineage, execution) or _totals_across(lineage, execution)
        if finding:
            if finding.severity != "note":
                spoiled.update(lineage.downstream(execution.node))
            yield finding


def _suspect(lineage: Lineage, node: Node) -> Execution | None:
    """An execution that gave a square from a vector and a matrix."""

    def is_square(inputs: tuple[Layout, ...], outputs: tuple[Layout, ...]) -> bool:
        shapes = {layout.shape for layout in inputs}
        shape = outputs[0].shape if outputs else ()
        if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
            return False
        return shape[1:] in shapes and not shapes.isdisjoint({shape, (shape[0], 1)})

    # An op that also runs on unequal lengths is an outer operation that happened to be square.
    if not all(is_square(each.inputs, each.outputs) for each in node.signatures):
        shapes = [each.outputs[0].shape for each in node.signatures if each.outputs]
        if any(len(shape) == 2 and shape[1] not in (1, shape[0]) for shape in shapes):
            return None
        if not any(is_square(each.inputs, each.outputs) for each in node.signatures):
            return None
    for execution in lineage.executions.get(node, ()):
        layouts = [tuple(t.layout for t in side) for side in (execution.inputs, execution.outputs)]
        if is_square(*layouts):
            return execution
    return None


def _column_against_vector(lineage: Lineage, execution: Execution) -> Finding | None:
    result, n = execution.outputs[0], execution.outputs[0].shape[0]
    by_shape = {tensor.shape: tensor for tensor in execution.inputs}
    column, vector = by_shape.get((n, 1)), by_shape[n,]
    if column is None or (n, n) in by_shape:
        return None
    severity = _judge(lineage, execution, column, vector)
    if severity is None:
        return None
    operands = list(operands_in(data_arguments(execution)))
    shapes = " and ".join(str(t.shape) for t in execution.inputs if t.shape)
    name = next(
        words.label(execution, operand)
        for operand, tensor in zip(operands_in(execution.arguments), execution.inputs, strict=True)
        if tensor is column
    )
    doubt = "" if severity == "fault" else " That is right only if a table of all pairs was meant."
    return finding_at(
        result,
        severity,
        "broadcast",
        f"{words.code(execution.node)} pairs every element of one operand with every element of "
        f"the other: {n * n:,} results from {n:,} pairs.{doubt}",
        title=f"{shapes} broadcast to {result.shape}",
        remedy=f"Give both the same shape, for example by flattening `{name}`.",
        operands=tuple(
            (words.label(execution, operand), f"shape {tensor.shape}")
            for operand, tensor in zip(operands, execution.inputs, strict=False)
        ),
        causes=(shape_cause(lineage, column),),
    )


def _judge(
    lineage: Lineage, execution: Execution, column: Tensor, vector: Tensor
) -> Severity | None:
    node, op = execution.node, ops.operation(execution.node)
    source, vector_source = shaper_of(lineage, column), shaper_of(lineage, vector)
    if _holds_the_same(column, vector):
        return None
    stages = [node, *lineage.downstream(node, ops.ELEMENTWISE)]
    if _is_used_as_table(lineage, stages, execution.outputs[0].shape):
        return None
    is_averaged = op not in ("Less", "LessEqual", "Greater", "GreaterEqual") and any(
        ops.operation(each) in ("Mean", "Sum", "norm", "sum", "L2Loss")
        and any(not out.shape for signature in each.signatures for out in signature.outputs)
        for each in stages
    )
    maker = lineage.maker(source) or lineage.first(source.node)
    # Boxes are clipped against all other boxes, and three points may well have three coordinates.
    is_outer = op in ("Maximum", "Minimum") or (op in ("Mul", "RealDiv") and vector.size <= 4)
    if is_outer and not is_averaged:
        return None
    if maker is not None and _keeps_dims(maker):
        return "warning"
    if maker is None or not _inserts_axis(maker):
        return "fault" if is_averaged else "warning"
    is_prediction = ops.operation(vector_source.node) in ops.PRODUCTS
    if _is_same_statement(source.node, node):
        return "warning" if is_prediction and is_averaged and op in ("Sub", "Equal") else None
    is_noise = op in ("Add", "Sub") and vector_source.node.callee.startswith("numpy.random")
    is_data = any(ops.operation(each) in _DATA_USES for each in lineage.readers(source.node))
    is_kernel = any(ops.operation(each) in ops.EXPONENTIALS for each in stages)
    is_grid = ops.operation(vector_source.node) in _GRIDS
    is_likely = (is_prediction and (is_averaged or op in ("Sub", "Equal"))) or (
        (is_data or is_noise or is_averaged) and not (is_kernel or is_grid)
    )
    return "warning" if is_likely else "note"


def _holds_the_same(column: Tensor, vector: Tensor) -> bool:
    """Whether a vector meets itself, which only all pairs can be the point of."""
    if column.value is None or vector.value is None:
        return bool(column.norm) and column.norm == vector.norm
    is_same = np.array_equal(column.value[:, 0], vector.value)
    return bool(is_same and (vector.value != vector.value[0]).any())


def _is_used_as_table(lineage: Lineage, stages: list[Node], square: tuple[int, ...]) -> bool:
    derived = set(stages)
    for node in stages[1:]:
        execution, op = lineage.first(node), ops.operation(node)
        inputs = execution.inputs if execution else ()
        squares = [tensor for tensor in inputs if tensor.shape == square]
        if not squares:
            continue
        if op in _TABLE_USES or node.callee.startswith(("scipy.linalg", "scipy.optimize")):
            return True
        if op == "MatMul" and inputs[0].shape == square and inputs[0].node in derived:
            return True
        for other in squares:
            is_ours = other.node in derived or _is_no_table(lineage, other)
            if not is_ours and op in ops.ELEMENTWISE | {"SetItem", "GetItem"}:
                return True
    return False


def _is_no_table(lineage: Lineage, tensor: Tensor) -> bool:
    """Whether a square is only one value repeated, as in a gradient, or the same slip again."""
    source, n = shaper_of(lineage, tensor), tensor.shape[0]
    execution = lineage.maker(source)
    shapes = {each.shape for each in execution.inputs} if execution else set()
    return ops.operation(source.node) in _REPEATERS or {(n,), (n, 1)} <= shapes


def _keeps_dims(execution: Execution) -> bool:
    attributes = execution.node.attributes
    flags = keyword(execution, "keepdims"), attributes.get("keep_dims"), attributes.get("keepdims")
    return any(flag is True or flag == 1 for flag in flags)


def _inserts_axis(execution: Execution) -> bool:
    node, op = execution.node, ops.operation(execution.node)
    if op == "GetItem":
        rank = len(execution.inputs[0].shape) if execution.inputs else 0  # `np.ogrid` has none
        key = execution.arguments[-1]
        has_none = type(key) is tuple and any(item is None for item in key)
        return rank < 2 or has_none or bool(node.attributes.get("new_axis_mask"))
    return op in _AXIS_MAKERS and (op != "array" or bool(execution.inputs))


def _is_same_statement(first: Node, second: Node) -> bool:
    if first.span is None or second.span is None:
        return f"{first.name}:0" in second.inputs
    is_near = second.span.line <= first.span.line <= second.span.end_line
    return first.span.file == second.span.file and is_near


def _totals_across(lineage: Lineage, execution: Execution) -> Finding | None:
    """`a / a.sum(axis=1)` on a square matrix, where each row's total meets a column."""
    if len(execution.inputs) != 2 or ops.operation(execution.node) not in ("Sub", "RealDiv"):
        return None
    matrix, totals = execution.inputs
    reduction = lineage.maker(totals)
    if reduction is None or ops.operation(reduction.node) not in ops.REDUCTIONS:
        return None
    if reduction.inputs[:1] != (matrix,) or reduced_axes(reduction) != {1}:
        return None
    # Row and column totals of a symmetric matrix are the same, so either may have been meant.
    with np.errstate(all="ignore"):
        if matrix.value is not None and np.allclose(matrix.value, matrix.value.T):
            return None
    return finding_at(
        execution.outputs[0],
        "warning",
        "broadcast",
        f"{words.code(totals.node)} has one value for each row, but shape {totals.shape} lines up "
        "with the columns. Only the matrix being square hides the mismatch.",
        title=f"Row totals are applied to the columns of {matrix.shape}",
        remedy="Pass `keepdims=True` to the reduction.",
        causes=(shape_cause(lineage, totals),),
    )

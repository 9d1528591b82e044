"""The op that raised: its operands, where each got its shape, and what was wrong before."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, finding_at, target_of, tensor_of
from nbdebug.analysis.faults.shapes import dtype_cause, empty_cause, shape_cause, sizer_of, typer_of
from nbdebug.analysis.findings import Finding
from nbdebug.run.model import Array, Event, Execution, Tensor, operands_in

_MOST_OPERANDS = 4
_LONGEST_MESSAGE = 300
_LARGEST_FACTORED = 500  # rows of a matrix whose rank is worked out


def failing_op(lineage: Lineage) -> Iterator[Finding]:
    failure, events = lineage.run.failure, lineage.events("exception")
    if failure is None or not events:
        return
    event = events[-1]
    execution = event.execution
    operands = list(operands_in(execution.arguments))[:_MOST_OPERANDS]
    text = failure.message.strip().partition("\n")[0]
    text = text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 1] + "…"
    mistyped, insight, remedy = _about_dtypes(execution, failure.type_name)
    if mistyped:
        found = [dtype_cause(typer_of(lineage, tensor)) for tensor in mistyped]
    else:
        insight, remedy = _about_matrix(event) or _about_shapes(execution) or ("", "")
        arrays = [tensor for tensor in execution.inputs[:_MOST_OPERANDS] if tensor.shape]
        sized = zip(arrays, _clash(execution), strict=False)
        arrays += [sizer_of(lineage, tensor, size) for tensor, size in sized]
        found = [shape_cause(lineage, each) if each.size else empty_cause(each) for each in arrays]
    causes = {(cause.span or cause.tensor, cause.message): cause for cause in found}
    yield finding_at(
        execution,
        "fault",
        "exception",
        words.sentences(text and text.rstrip(". ") + ".", insight, words.inner_passes(execution)),
        title=f"`{failure.type_name}` from {words.code(execution.node)}{words.when(execution)}",
        remedy=remedy,
        operands=tuple(
            (words.label(execution, operand), _describe(tensor_of(operand))) for operand in operands
        ),
        causes=tuple(causes.values()),
    )


def _describe(tensor: Tensor) -> str:
    if not tensor.shape and tensor.value is not None:
        return words.exactly(tensor.value[()])
    health = tensor.health
    counts = [(health.nan, "NaN"), (health.inf, "inf")] if health else []
    bad = "".join(f", {count:,} {name}" for count, name in counts if count)
    return f"{tensor.dtype}, shape {tensor.shape}{bad}"


def _about_dtypes(execution: Execution, error: str) -> tuple[list[Tensor], str, str]:
    """The operands whose dtype the op refused, a sentence and a remedy; no operands otherwise."""
    node, op = execution.node, ops.operation(execution.node)
    if op in ("GetItem", "SetItem", "GatherV2"):
        indices = map(tensor_of, operands_in(execution.arguments[1:2]))
        if floats := [tensor for tensor in indices if "float" in tensor.dtype]:
            remedy = "Divide with `//`, or round the positions and use `.astype(int)`."
            return floats, f"The index is {floats[0].dtype}.", remedy
    inputs = list(execution.inputs[:_MOST_OPERANDS])
    if not error.endswith(("TypeError", "CastingError", "NoLoopError", "ResolutionError")):
        return [], "", ""
    dtypes, target = {tensor.dtype for tensor in inputs}, target_of(execution)
    if dtypes == {"bool"} and op in ("Sub", "Neg"):
        return inputs, "", f"Use `{'^' if op == 'Sub' else '~'}` on masks, or `.astype(int)` first."
    if ops.is_a(node, "bitwise") and (floats := [t for t in inputs if "float" in t.dtype]):
        remedy = "Bracket each comparison, as in `(a > 0) & (b > 0)`, or convert to integers."
        return floats, f"An operand is {floats[0].dtype}.", remedy
    if target and "Func" in error:
        array = tensor_of(target)
        remedy = "Create the array with the result's dtype, or assign without working in place."
        return [array], f"The result has to fit the array, which is {array.dtype}.", remedy
    if odd := [t for t in inputs if not t.dtype.startswith(("bool", "int", "uint", "float"))]:
        return odd, f"An operand is {odd[0].dtype}.", ""
    is_vector_for_number = ops.is_a(node, "to_python") or node.callee.startswith("math.")
    return [] if is_vector_for_number else [t for t in inputs if t.dtype != "int64"], "", ""


def _clash(execution: Execution) -> tuple[int, ...]:
    """The two sizes that had to agree, one from each operand; nothing if that was not the fault."""
    op, shapes = ops.operation(execution.node), [t.shape for t in execution.inputs[:2]]
    if len(shapes) != 2 or not all(shapes):
        return ()
    left, right = shapes
    if op == "MatMul" and words.function_name(execution.node) in ("matmul", "imatmul", "dot"):
        inner = right[-2] if len(right) > 1 else right[0]
        return () if left[-1] == inner else (left[-1], inner)
    pairs = zip(left[::-1], right[::-1], strict=False) if op in ops.ELEMENTWISE else ()
    return next(((a, b) for a, b in pairs if 1 != a != b != 1), ())


def _about_shapes(execution: Execution) -> tuple[str, str] | None:
    if not (clash := _clash(execution)):
        return None
    left, right = (tensor.shape for tensor in execution.inputs[:2])
    if ops.operation(execution.node) == "MatMul":
        side = "right" if left[-1] == right[-1] else "left" if left[0] == clash[1] else ""
        remedy = side and f"The shapes would fit with the {side} operand transposed."
        return f"The inner sizes of {left} and {right} differ: {clash[0]} and {clash[1]}.", remedy
    short, long = sorted((left, right), key=len)
    remedy = ""
    if len(short) < len(long) and long[: len(short)] == short:
        remedy = f"To match {short} with the leading axes, use `keepdims=True` or `x[..., None]`."
    return f"Shapes line up from the right, where {clash[0]} meets {clash[1]}.", remedy


def _about_matrix(event: Event) -> tuple[str, str] | None:
    matrix = next(iter(event.operands), None)
    is_cholesky = "cho" in event.execution.node.op_type.lower()
    if not (is_cholesky or ops.is_a(event.execution.node, "factorisation")) or matrix is None:
        return None
    if matrix.ndim != 2 or not 0 < matrix.shape[0] == matrix.shape[1] <= _LARGEST_FACTORED:
        return None
    if matrix.dtype.kind not in "iuf" or not np.isfinite(matrix).all():
        return None
    try:
        with np.errstate(all="ignore"):
            return _defect(matrix.astype(np.float64), is_cholesky)
    except np.linalg.LinAlgError:
        return None


def _defect(matrix: Array, must_be_definite: bool) -> tuple[str, str] | None:
    if must_be_definite:
        least = float(np.linalg.eigvalsh(matrix)[0])
        remedy = "Add a small multiple of the identity, or check how the matrix was built."
        return f"The matrix's least eigenvalue is {words.roughly(least)}.", remedy
    rank = int(np.linalg.matrix_rank(matrix))
    if rank == len(matrix):
        return None
    blank = np.flatnonzero(~matrix.any(axis=0))
    detail = f", and column {blank[0]} is all zeros" if blank.size else ""
    remedy = "Drop the dependent columns, add a ridge term, or use `np.linalg.lstsq`."
    return f"The matrix has rank {rank} of {len(matrix)}{detail}.", remedy

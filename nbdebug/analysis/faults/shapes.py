"""Where a tensor got its shape and its dtype."""

from __future__ import annotations

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, finding_at, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.run.model import Execution, Node, Tensor, operands_in

_SHAPE_KEEPERS = ops.ELEMENTWISE | ops.RESHAPES | {"Softmax", "Cumsum", "Assign", "sort"}


def shaper_of(lineage: Lineage, tensor: Tensor) -> Tensor:
    """The earliest tensor of this shape from which it was handed down unchanged."""

    def same_shape(execution: Execution, current: Tensor) -> Tensor | None:
        if ops.operation(execution.node) not in _SHAPE_KEEPERS:
            return None
        operands = map(tensor_of, operands_in(data_arguments(execution)))
        return next((each for each in operands if each.shape == current.shape), None)

    return lineage.back(tensor, same_shape)[-1]


def sizer_of(lineage: Lineage, tensor: Tensor, size: int) -> Tensor:
    """The earliest tensor from which an axis of this length was handed down."""

    def same_size(execution: Execution, _: Tensor) -> Tensor | None:
        operands = map(tensor_of, operands_in(data_arguments(execution)))
        return next((each for each in operands if size in each.shape), None)

    return lineage.back(tensor, same_size)[-1]


def dtype_chain(lineage: Lineage, tensor: Tensor) -> list[Tensor]:
    """The tensors through which its dtype was handed down unchanged, nearest first."""

    def same_dtype(execution: Execution, current: Tensor) -> Tensor | None:
        if names_its_dtype(execution.node) or ops.is_a(execution.node, "layout"):
            return None
        operands = map(tensor_of, operands_in(data_arguments(execution)))
        return next((each for each in operands if each.dtype == current.dtype), None)

    return lineage.back(tensor, same_dtype)


def typer_of(lineage: Lineage, tensor: Tensor) -> Tensor:
    return dtype_chain(lineage, tensor)[-1]


def names_its_dtype(node: Node) -> bool:
    """Whether the program asked for the result's type."""
    arguments = [each for signature in node.signatures[:1] for each in signature.arguments]
    is_given = any(isinstance(each, type | np.dtype) for each in arguments)
    return is_given or "dtype" in node.keywords or node.op_type == "Cast"


def shape_cause(lineage: Lineage, tensor: Tensor) -> Finding:
    source = shaper_of(lineage, tensor)
    execution = lineage.maker(source)
    shapes = [str(each.shape) for each in execution.inputs[:3] if each.shape] if execution else []
    verb = "arrived with" if source.node.kind == "feed" else "gives"
    message = f"It {verb} shape {source.shape}"
    return finding_at(
        source, "note", "origin", message + (f", from {' and '.join(shapes)}." if shapes else ".")
    )


def empty_cause(tensor: Tensor) -> Finding:
    return finding_at(tensor, "note", "empty", f"It is empty: shape {tensor.shape}.")


def dtype_cause(source: Tensor) -> Finding:
    verb = "arrived as" if source.node.kind == "feed" else "gives"
    return finding_at(source, "note", "origin", f"It {verb} {source.dtype}.")


def gives(node: Node, dtype: str) -> bool:
    return any(out.dtype == dtype for each in node.signatures for out in each.outputs)

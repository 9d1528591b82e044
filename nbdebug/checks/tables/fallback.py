"""What an op and its arguments say of a bad value, without a look at any cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.checks.registry import LiveOp
from nbdebug.run.model import Opaque

_SAMPLE_STATISTICS = ops.members("needs_sample")


def fallback(op: LiveOp, kind: str) -> str:
    """What the op table says of a bad value that no closer look explains."""
    node = op.node
    if has_callback(op):
        return "callback"
    if node.op_type == "Changed" or node.kind == "final":
        old, new = (tensors[0].table() for tensors in (op.operands, op.outputs))
        is_set = old and new and old.has_columns and old.is_like(new)  # as by `df.x = other`
        return "unknown" if is_set else "data"
    if has_literal(op, kind) or ops.is_a(node, "store", "sets_columns", "move"):
        return "design"
    if ops.operation(node) == "Cast":
        return "data"
    if node.op_type == "eval" and kind == "nan":
        return "callback" if op.operands[0].bad_columns(kind) else "arithmetic"
    if kind == "inf":
        is_text = any(each.layout.dtype in ("object", "str", "string") for each in op.operands)
        return "data" if is_text else "arithmetic"
    if ops.is_a(node, "leaves_gaps", "mends_gaps", "groups"):
        return "design"
    named = {node.op_type, *(leaf for leaf in _leaves(op.arguments) if type(leaf) is str)}
    is_empty = any(0 in each.layout.shape for each in op.operands)
    if any(each.bad_columns("inf") for each in op.operands):
        return "arithmetic"
    if is_empty or not _SAMPLE_STATISTICS.isdisjoint(named):
        return "too_little"
    return "design" if "GroupBy" in node.callee else "unknown"


def has_callback(op: LiveOp) -> bool:
    kinds = (leaf.type_name for leaf in _leaves(op.arguments) if isinstance(leaf, Opaque))
    return any(kind in ("function", "method", "functools.partial") for kind in kinds)


def has_literal(op: LiveOp, kind: str) -> bool:
    test = np.isnan if kind == "nan" else np.isinf
    return any(type(leaf) is float and test(leaf) for leaf in _leaves(op.arguments))


def _leaves(arguments: Any) -> list[Any]:
    if type(arguments) not in (list, tuple):
        return [arguments]
    return [leaf for argument in arguments for leaf in _leaves(argument)]

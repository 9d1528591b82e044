"""How many arithmetic operations a call makes, from the shapes that it ran with."""

from __future__ import annotations

from nbdebug.analysis.speed.calls import UNFIT, Call, is_numpy_code
from nbdebug.analysis.speed.products import Formula, product_formula
from nbdebug.profiler.flops.formulas import nothing
from nbdebug.profiler.flops.graph_ops import graph_formula
from nbdebug.profiler.flops.numpy_calls import numpy_formula
from nbdebug.run.model import Node


def formula_for(node: Node) -> Formula | None:
    if node.kind != "op":
        return nothing
    return product_formula(node) or (numpy_formula if is_numpy_code(node) else graph_formula)(node)


def count_flops(call: Call) -> int | None:
    """None if there is no formula for the op, or for this form of call."""
    formula = formula_for(call.node)
    try:
        return max(int(formula(call)), 0) if formula else None
    except UNFIT:
        return None

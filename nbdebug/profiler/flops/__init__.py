"""How many arithmetic operations a call makes, from the shapes that it ran with."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from nbdebug.analysis.speed.calls import UNFIT, Call, is_numpy_code
from nbdebug.analysis.speed.products import Formula, product_formula
from nbdebug.profiler.flops.formulas import nothing
from nbdebug.profiler.flops.graph_ops import graph_formula
from nbdebug.profiler.flops.numpy_calls import numpy_formula
from nbdebug.run.model import Node, Signature


def count_flops(node: Node, signatures: Iterable[Signature], runs: int) -> tuple[int, bool]:
    """The operations that were counted, and whether they cover all of the node's runs."""
    formula = _formula_for(node.op_type, node.callee) if node.kind == "op" else nothing
    if formula is None or formula is nothing:
        return 0, formula is nothing or not runs
    flops = 0
    for signature in signatures:
        try:
            flops += max(int(formula(Call.of_signature(node, signature))), 0) * signature.count
        except UNFIT:
            continue
        runs -= signature.count
    return flops, runs <= 0


@cache
def _formula_for(op_type: str, callee: str) -> Formula | None:
    node = Node("", op_type, callee=callee)
    return product_formula(node) or (numpy_formula if is_numpy_code(node) else graph_formula)(node)

"""How many arithmetic operations a call makes, from the shapes that it ran with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from nbdebug import ops
from nbdebug.analysis.speed import products
from nbdebug.analysis.speed.calls import UNFIT, Call
from nbdebug.profiler.flops import formulas, graph_ops, linalg, networks, numpy_calls
from nbdebug.profiler.flops.formulas import nothing, per_input, per_output
from nbdebug.run.model import Node, Signature

# A row of the op table names a function of one of these modules, or gives a short name.
_MODULES = (formulas, graph_ops, linalg, networks, numpy_calls, products)
_SHORT_NAMES = {"none": nothing, "input": per_input, "output": per_output}


def count_flops(node: Node, signatures: Iterable[Signature], runs: int) -> tuple[int, bool]:
    """The operations that were counted, and whether they cover all of the node's runs."""
    formula = formula_of(ops.of(node).flops) if node.kind == "op" else nothing
    if formula is None or formula is nothing:
        return 0, formula is nothing or not runs
    flops = 0
    for signature in signatures:
        if any(layout.is_sparse for layout in signature.inputs):  # the formulas are for dense ones
            continue
        try:
            flops += max(int(formula(Call.of_signature(node, signature))), 0) * signature.count
        except UNFIT:
            continue
        runs -= signature.count
    return flops, runs <= 0


@cache
def formula_of(flops: str) -> products.Formula | None:
    """The formula that a row's `flops` stands for: a function's name, and then its parameters."""
    if not flops:
        return None
    name, *words = flops.split()
    found = (vars(module)[name] for module in _MODULES if name in vars(module))
    function: Callable[..., int] | None = _SHORT_NAMES.get(name) or next(found, None)
    if function is None:
        raise LookupError(f"The op table names a formula that the profiler lacks: {name!r}.")
    parameters = [int(word) if word.isdigit() else word for word in words]
    return (lambda call: function(call, *parameters)) if parameters else function

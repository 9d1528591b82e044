"""Arguments that the record holds only as opaque objects, but that the source settles.

Each is a guess until the rehearsal has repeated the op with it, bit for bit.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nbdebug.run.model import Argument, Execution, Opaque, Tensor
from nbdebug.run.source import Span
from nbdebug.stepper.lifting.code_index import CodeIndex

_JOINERS = {
    Opaque(f"{type(joiner).__module__}.{type(joiner).__name__}"): joiner
    for joiner in (np.r_, np.c_)
}


def with_settled_arguments(executions: Sequence[Execution], code: CodeIndex) -> list[Execution]:
    """The executions, or copies of them for `sum(f(a) for ...)`, `a[0] = a[-1] = v` and `np.r_`."""
    results: dict[Span | None, list[Tensor]] = defaultdict(list)
    stored: dict[ast.AST | None, Argument] = {}  # by statement
    settled = []
    for execution in executions:
        span, arguments = execution.node.span, execution.arguments
        node = code.at.get(span) if span else None
        match execution.node.callee, arguments, node:
            case "builtins.sum", (Opaque(), *rest), ast.Call(args=[ast.GeneratorExp(term), *_]):
                if terms := results.pop(code.span_of[term], None):
                    arguments = (terms, *rest)
            case "operator.setitem", (_, _, value), ast.Assign():
                stored[node] = value
            case "operator.setitem", (array, key, Opaque() as value), ast.Subscript() as target:
                arguments = (array, key, stored.get(code.parent[target], value))
            case "operator.getitem", (Opaque() as joiner, key), _:
                arguments = (_JOINERS.get(joiner, joiner), key)
        if len(execution.outputs) == 1:
            results[span].append(execution.outputs[0])
        is_same = arguments is execution.arguments
        settled.append(execution if is_same else replace(execution, arguments=arguments))
    return settled

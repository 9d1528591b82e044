"""Where the record can be relied on for Python's floats.

An op on a float that came from an array is recorded with its edge, but not at every run: a line
may have gone idle, and no op is recorded for a comparison or a complex result. The edge goes with
the float object, so a copy has none.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

import numpy as np

from nbdebug import ops
from nbdebug.analysis.syntax import called_name
from nbdebug.run.model import Execution
from nbdebug.stepper.lifting.code_index import CodeIndex
from nbdebug.stepper.lifting.control import Control
from nbdebug.stepper.lifting.ops import has_opaque_argument, plain_values
from nbdebug.stepper.lifting.rehearsal import is_python_number

_OTHER_NUMBERS = ("complex", "Fraction")


class FloatEdges:
    def __init__(
        self, code: CodeIndex, control: Control, executions: Sequence[Execution], has_gaps: bool
    ) -> None:
        self._code, self._control, self._has_gaps = code, control, has_gaps
        self._unlinked = set(_given_copies(code, executions))
        self._has_other_numbers = any(map(code.calls_to, _OTHER_NUMBERS)) or any(
            isinstance(node, ast.Constant) and isinstance(node.value, complex)
            for node in code.parent
        )
        # Given floats alone, as in a generator, these leave no record.
        self._on_containers = {
            e.node.span
            for e in executions
            if has_opaque_argument(e) or ops.is_a(e.node, "collector")
        }

    def are_all_at(self, node: ast.AST) -> bool:
        """Of an op that was recorded in the step: whether each of its runs on a float was."""
        if node in self._unlinked:
            return False
        if not self._control.may_repeat(node):
            return True
        if self._has_gaps or isinstance(node, ast.Compare):
            return False
        if not isinstance(node, ast.Call):
            return not self._has_other_numbers
        if called_name(node) in ("max", "min") and isinstance(node.func, ast.Name):
            # Nothing is recorded when they hand back one of NumPy's scalars.
            variable = [each for each in node.args if not _is_literal(each)]
            if len(node.args) < 2 or len(variable) > 1:
                return False
        is_on_container = self._code.span_of[node] in self._on_containers
        return not is_on_container and node not in self._code.indirect


def _given_copies(code: CodeIndex, executions: Sequence[Execution]) -> Iterator[ast.AST]:
    """Ops that were given a recorded float's value with no edge, as from an `array.array`."""
    tensors = [t for e in executions for t in (*e.inputs, *e.outputs) if is_python_number(t)]
    floats = [t.value for t in tensors if t.dtype == "float64" and t.value is not None]
    with np.errstate(all="ignore"):
        known = {*map(str, np.array(floats).tolist()), *map(str, np.array(floats, "f4").tolist())}
    for execution in executions:
        given = [each for each in plain_values(execution.arguments) if type(each) is float]
        copies = [each for each in given if str(each) in known]  # as text, a NaN equals itself
        if copies and (span := execution.node.span) and (node := code.at.get(span)):
            operands = [part for part in ast.iter_child_nodes(node) if _is_literal(part)]
            if not set(copies) <= set(map(ast.literal_eval, operands)):
                yield node


def _is_literal(node: ast.AST) -> bool:
    match node:
        case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return True
    return False

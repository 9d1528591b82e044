"""The op table: what each operation is, in one vocabulary for every library.

The rows are in a file for each library, and `table.py` says what a row holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Protocol

from nbdebug.ops import frameworks, numpy, onnx, tables, tensorflow
from nbdebug.ops.table import FAMILIES_OF_NAMES, checked
from nbdebug.ops.table import Op as Op

_ROWS = [
    row
    for rows in (
        frameworks.ROWS,
        *frameworks.BY_OWNER.values(),
        onnx.ROWS,
        tensorflow.ROWS,
        *numpy.MODULES.values(),
    )
    for row in rows.values()
]
# These take families from their namesakes, and give none: `Series.median` skips its gaps.
_TABLE_ROWS = [
    (op_type, replace(op, families=op.families - FAMILIES_OF_NAMES.keys()))
    for op_type, op in tables.ROWS.values()
]
_FAMILIES: dict[str, set[str]] = {}
for _, _op in _ROWS:
    _FAMILIES.setdefault(_op.name, set()).update(_op.families & FAMILIES_OF_NAMES.keys())
# An op with no row of its own, such as `scipy.sparse.csr_array.sqrt`, is taken for its namesake.
_NAMES = {op_type: op.name for op_type, op in _ROWS if op_type not in _FAMILIES}
_FRAMEWORKS_BY_TYPE = {"Tensor": "torch", "ArrayImpl": "jax"}


class Node(Protocol):
    @property
    def op_type(self) -> str: ...
    @property
    def callee(self) -> str: ...
    @property
    def keywords(self) -> Sequence[str]: ...
    @property
    def attributes(self) -> Mapping[str, Any]: ...


class Roles(NamedTuple):
    """Where each role is among an execution's arguments, or None where nothing has it."""

    target: int | None  # the array that is written
    key: int | None  # the index or mask that says where
    value: int | None  # what is stored, or the right-hand side of an update
    data: slice  # what the result is made of: not a subscript's array and index, nor keywords
    is_part: bool  # `a[i] = v` or `a[i] += v`, whose result is only the part written


@cache
def describe_call(callee: str) -> tuple[str, Op]:
    """The op type and row for a callee such as "numpy.ndarray.sum" or "operator.iadd"."""
    op_type, op = numpy.row_of_call(callee)
    return op_type, _with_namesakes(op)


def of(node: Node) -> Op:
    return describe_op(node.op_type, node.callee)


@cache
def describe_op(op_type: str, callee: str) -> Op:
    """The row for a node's op type and callee. A TensorFlow op has no callee."""
    if callee and not callee.startswith("onnx."):
        usual_type, op = describe_call(callee)
        return op if op_type == usual_type else _with_namesakes(Op(op_type))
    first, second = (onnx.ROWS, tensorflow.ROWS) if callee else (tensorflow.ROWS, onnx.ROWS)
    _, op = first.get(op_type) or second.get(op_type) or (op_type, Op(op_type))
    # The nodes of a function's body have its counts.
    return _with_namesakes(replace(op, flops="none") if callee == "onnx.function" else op)


def _with_namesakes(op: Op) -> Op:
    name = _NAMES.get(op.name, op.name)
    return replace(op, name=name, families=op.families.union(_FAMILIES.get(name, ())))


def operation(node: Node) -> str:
    """What a node computes, however it was spelt: `a += b`, `np.add` and AddV2 are all "Add"."""
    return of(node).name


def is_a(node: Node, *families: str) -> bool:
    """Whether a node's op is in any of these families."""
    return not of(node).families.isdisjoint(_checked(families))


_checked = cache(checked)


@cache
def members(family: str) -> frozenset[str]:
    """The names of the ops whose rows put them in a family."""
    checked([family])
    return frozenset(op.name for _, op in [*_ROWS, *_TABLE_ROWS] if family in op.families)


def roles(node: Node, arguments: Sequence[object]) -> Roles:
    op, count = of(node), len(arguments) - len(node.keywords)
    if "update" in op.families and count == 4:  # the old part and `v`, and then `a` and `i`
        return Roles(2, 3, 1, slice(0, 2), True)
    at = {role: position for position, role in enumerate(op.roles[:count])}
    if "out" in node.keywords and count >= 0:
        at["target"] = count + node.keywords.index("out")
    is_part = "store" in op.families
    data = slice(2 if is_part else 0, at.get("out", count))
    return Roles(at.get("target", at.get("out")), at.get("index"), at.get("value"), data, is_part)


def argument(
    node: Node, arguments: Sequence[Any], name: str, position: int | None, default: Any = None
) -> Any:
    """One that was given by keyword or by position. A method's own array is at 0."""
    count = len(arguments) - len(node.keywords)
    if name in node.keywords and count >= 0:
        return arguments[count + node.keywords.index(name)]
    return arguments[position] if position is not None and position < count else default


def is_graph_node(node: Node) -> bool:
    return "output_dtypes" in node.attributes


def is_captured(node: Node) -> bool:
    """Whether it is an op of Python code. A graph node's expression is only what built it."""
    return bool(node.callee) and not node.callee.startswith("onnx.")


def is_backward(node: Node) -> bool:
    """Whether it works out a gradient, of the expression that is its own."""
    return node.attributes.get("phase") == "backward"


def framework_of(node: Node) -> str:
    """ "torch" or "jax" for an op of one of those, or on its tensors; otherwise nothing."""
    package = node.callee.partition(".")[0]
    by_type = _FRAMEWORKS_BY_TYPE.get(node.attributes.get("value_type", ""), "")
    return package if package in frameworks.PACKAGES else by_type


def is_formula(node: Node) -> bool:
    """Whether the table knows it to work out a result from its operands, and to do no more."""
    op, is_frameworks = of(node), node.callee.partition(".")[0] in frameworks.PACKAGES
    return op.pure or (is_frameworks and bool(op.families & FAMILIES_OF_NAMES.keys()))


def is_update(node: Node) -> bool:
    """Whether NumPy code wrote it as `a += b` or the like."""
    return "update" in of(node).families


def is_store(node: Node) -> bool:
    return "store" in of(node).families


def library_of(node: Node) -> str:
    """The package of a call whose insides went unseen; nothing for NumPy, Python and graphs."""
    package = node.callee.partition(".")[0]
    if package in frameworks.PACKAGES and (of(node).families or is_backward(node)):
        return ""  # the table says what it does
    return "" if package in ("numpy", "operator", "builtins", "math", "onnx", "copy") else package


def family(names: str) -> frozenset[str]:
    return frozenset(names.split())


ACTIVATIONS = members("activation")
ARITHMETIC = members("arithmetic")
BIT_OPS = members("bitwise")
COMPARISONS = members("comparison")
ELEMENTWISE = members("elementwise")
EXPONENTIALS = members("exponential")
MOVES = members("move")
PRODUCTS = members("product")
REDUCTIONS = members("reduction")
RESHAPES = members("reshape")
SELECTIONS = members("selection")

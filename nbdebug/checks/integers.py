"""Integer results that wrapped round, and floats that lost their fraction in an integer array.

The screens bound a result by its operands' bounds. Only if it may not fit is it worked out again,
in floats, a piece at a time.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.checks.tables.arguments import setting_of, terms_of
from nbdebug.checks.tables.overlay import overlay
from nbdebug.run.labels import labels_text
from nbdebug.run.model import Array, Node
from nbdebug.run.tables import LABELLED, labels_of

_PIECE = 1 << 16
_MOST_WIDENED = 1 << 22  # elements of a sum's or a product's operands, which are copied whole
_GONE = "an operand was gone before its integer result could be checked for wrap-around"
_TOO_LARGE = "it is too large to be checked for integer wrap-around"

_ELEMENTWISE: dict[str, tuple[Callable[..., Any], int, int]] = {  # with its arity and its screen
    "Add": (operator.add, 2, screens.SUM),
    "Sub": (operator.sub, 2, screens.DIFFERENCE),
    "Mul": (operator.mul, 2, screens.PRODUCT),
    "Pow": (operator.pow, 2, screens.POWER),
    "Square": (np.square, 1, screens.PRODUCT),
    "Abs": (operator.abs, 1, screens.SUM_OF_PRODUCTS),
    "Neg": (operator.neg, 1, screens.SUM_OF_PRODUCTS),
    "SquaredDifference": (lambda a, b: (a - b) ** 2, 2, screens.ALWAYS),
    "RealDiv": (operator.truediv, 2, screens.ALWAYS),  # only as `a[i] /= 2`
}
_DTYPES = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_SUBTRACTING = ("Neg", "diff", "cross")  # so an unsigned result may wrap however small it is
_GRAPH_FUNCTIONS = {"Sum": "sum", "Prod": "prod", "MatMul": "matmul"}


class WrongIntegers(TypedDict):
    count: int
    first: list[int]
    exact: str
    stored: int | None
    silenced: bool
    operands: NotRequired[list[int]]
    largest: NotRequired[float]
    dtype: NotRequired[str]  # these two are for a table's column
    labels: NotRequired[dict[str, list[str]]]


class Integers(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        if node.attributes.get("value_type") in LABELLED:
            return _screen_for_table(node, dtype)
        if dtype not in _DTYPES or "where" in node.keywords:
            return 0
        if ops.is_a(node, "filter"):
            return screens.ALWAYS if _function_of(node) else 0
        is_sparse = node.callee.startswith("scipy.sparse.") and ops.is_a(node, "conversion")
        if (ops.library_of(node) and not is_sparse) or node.callee.startswith(
            ("builtins.", "math.", "numpy.ma.")
        ):
            return 0
        name = ops.operation(node)
        if ops.is_a(node, "storing"):
            return screens.STORE if ops.is_store(node) else screens.ALWAYS
        if ops.is_a(node, "conversion"):
            return screens.CAST
        if name in _SUBTRACTING and dtype.startswith("u"):
            return screens.ALWAYS
        if name in ("Mul", "Pow") and node.attributes.get("value_type", "").endswith("_matrix"):
            return screens.SUM_OF_PRODUCTS if name == "Mul" else screens.ALWAYS
        if name in _ELEMENTWISE:
            return _ELEMENTWISE[name][2] if name != "RealDiv" or ops.is_update(node) else 0
        if _function_of(node) is None:
            return 0
        return screens.ALWAYS if ops.is_a(node, "power") else screens.SUM_OF_PRODUCTS

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        if not op.outputs or 0 in op.outputs[0].layout.shape:
            return
        is_silenced = np.geterr()["over"] == "ignore"
        with np.errstate(all="ignore"):
            if op.outputs[0].layout.is_labelled:
                found = _check_table(op)
            elif (result := op.result) is None:
                if op.outputs[0].layout.is_sparse:
                    op.skip(_TOO_LARGE)
                return
            elif ops.is_a(op.node, "storing", "conversion"):
                found = _check_conversion(op, result)
            elif ops.operation(op.node) in _ELEMENTWISE and not _is_matrix_product(op):
                found = _check_arithmetic(op, result)
            else:
                found = _check_call(op, result)
        if found is not None:
            self.is_done, found[1]["silenced"] = True, is_silenced
            yield Observation(*found)


_Found = tuple[str, WrongIntegers] | None


def _screen_for_table(node: Node, dtype: str) -> int:
    name = ops.operation(node)
    if name != "Cast" and name not in ("Add", "Sub", "Mul", "Pow", "Square"):
        return 0
    if dtype.lower() not in _DTYPES:
        return screens.ALWAYS if dtype == "mixed" else 0
    return screens.CAST if name == "Cast" else _ELEMENTWISE[name][2]


def _check_table(op: LiveOp) -> _Found:
    """Each column of integers, against the operands' values under the same labels."""
    result, name = op.outputs[0].table(), ops.operation(op.node)
    if result is None or not any(block.kind in "iu" for block in result.blocks):
        return None
    function, arity, _ = _ELEMENTWISE.get(name, (np.asarray, 1, 0))
    arguments, setting = terms_of(op)[:arity], setting_of(op, result)
    if setting:  # `table["n"] += 1`
        arguments[0] = op.arguments[2]
    for place in range(result.names.length):
        column = result.column(place)
        if column.kind not in "iu" or (setting and result.name(place) not in setting.columns):
            continue
        laid = [overlay(op, argument, result, place, bool(setting)) for argument in arguments]
        values = [each.spread(each.block.filled(0)[0, ...]) for each in laid if each and each.block]
        if len(values) < arity:
            if name != "Cast":
                op.skip(_GONE)
            continue
        if any(value.dtype.kind not in ("iuf" if name == "Cast" else "iub") for value in values):
            continue
        if column.gaps is not None:
            values = [np.where(column.gaps[0], 0, value) for value in values]
        stored = column.filled(0)[0, ...]
        if name == "Cast":
            found = _outside_range(values[0], stored)
        elif found := _wrapped(function, values, stored):
            found[1]["operands"] = [int(value[tuple(found[1]["first"])]) for value in values]
        if found:
            details, axes = found[1], [result.axes[axis] for axis in column.axes]
            details["dtype"] = stored.dtype.name
            details["labels"] = labels_of(
                [result.name(place)], [labels_text(axes, details["first"])]
            )
            details["first"] = list(result.index_of(place, details["first"]))
            return found
    return None


def _is_matrix_product(op: LiveOp) -> bool:
    """`*` and `**` are products of matrices for SciPy's older classes."""
    matrices = [each for each in op.operands if each.layout.container.endswith("_matrix")]
    name = ops.operation(op.node)
    is_product = name == "Pow" or (name == "Mul" and all(o.layout.shape for o in op.operands[1:2]))
    return bool(matrices) and is_product and (name == "Pow" or len(op.operands) == 2)


def _function_of(node: Node) -> Any:
    """The library's own function for a sum, a product or a filter."""
    module, _, name = node.callee.rpartition(".")
    if ops.is_a(node, "filter"):
        return getattr(sys.modules.get(module), name, None)
    if not ops.is_a(node, "sum", "bilinear", "power"):
        return None
    if ops.is_graph_node(node):
        is_transposed = any(node.attributes.get(f"transpose_{side}") for side in "ab")
        is_plain = not is_transposed and (not node.callee or node.op_type == "MatMul")
        name = _GRAPH_FUNCTIONS.get(node.op_type, "") if is_plain else ""
    return vars(np).get(name) or vars(np.linalg).get(name)


def _check_arithmetic(op: LiveOp, result: Array) -> _Found:
    name = ops.operation(op.node)
    function, arity, _ = _ELEMENTWISE[name]
    values = [_numbers(op.value(argument)) for argument in op.arguments[:arity]]
    if len(values) != arity:
        return None
    is_integral = all(value is None or value.dtype.kind != "f" for value in values)
    if name in ("Add", "Sub") and values[0] is None and values[1] is not None and is_integral:
        # Wrapping arithmetic can be undone exactly, which gives back an overwritten operand.
        undo: Any = np.subtract if name == "Add" else np.add
        values[0] = np.asarray(undo(result, values[1], dtype=result.dtype, casting="unsafe"))
    known = [value for value in values if value is not None]
    if len(known) < arity:
        if any(isinstance(a, LiveTensor) and op.value(a) is None for a in op.arguments[:arity]):
            op.skip(_GONE)
        return None
    if name == "RealDiv" or not is_integral:
        # `a[i] += 0.5` works in floats, and then stores the result.
        return _lost_fraction(function, known, result) if ops.is_update(op.node) else None
    found = _wrapped(function, known, result)
    if found:
        at = tuple(found[1]["first"])
        found[1]["operands"] = [int(np.broadcast_to(value, result.shape)[at]) for value in known]
    return found


def _check_call(op: LiveOp, result: Array) -> _Found:
    """Sums, products and filters: the library's own function is called again, on floats."""
    function, keywords = _function_of(op.node), op.node.keywords
    if _is_matrix_product(op):
        function = np.matmul if ops.operation(op.node) == "Mul" else np.linalg.matrix_power
    values = [op.value(argument) for argument in op.arguments]
    count = len(values) - len(keywords)
    named = dict(zip(keywords, values[count:], strict=True))
    named = {key: value for key, value in named.items() if key not in ("dtype", "out", "output")}
    at = [n for n in range(count) if isinstance(op.arguments[n], LiveTensor)]
    if any(values[n] is None for n in at):
        op.skip(_GONE)
        return None
    if ops.is_graph_node(op.node) and function is not np.matmul:
        at, values[1] = [0], tuple(np.ravel(values[1]).tolist())
    if not at or any(_numbers(values[n]) is None for n in at):
        return None
    if function in (np.sum, np.prod) and count <= 2:
        named["dtype"] = np.float64  # these convert a piece at a time themselves
    elif sum(values[n].size for n in at) + result.size > _MOST_WIDENED:
        op.skip(_TOO_LARGE)
        return None
    else:
        values = [value.astype(float) if n in at else value for n, value in enumerate(values)]
    try:
        exact = np.reshape(function(*values[:count], **named), result.shape)
    except (TypeError, ValueError, OverflowError):  # an argument that the record cannot give
        return None
    found = _wrapped(np.asarray, [exact], result)
    if found:
        found[1]["operands"] = []
    return found


def _check_conversion(op: LiveOp, result: Array) -> _Found:
    is_store = ops.is_a(op.node, "storing")
    position = ops.roles(op.node, op.arguments).value if is_store else 0
    if position is None or position >= len(op.arguments):
        return None
    source = op.arguments[position]
    if not isinstance(source, LiveTensor | float | tuple | list):
        return None  # NumPy itself refuses a Python integer that does not fit
    array = _numbers(op.value(source))
    if array is None or array.dtype == result.dtype or not array.size:
        return None
    found = _outside_range(array, result)
    may_truncate = is_store and array.dtype.kind == "f" and found is None
    return _lost_fraction(np.asarray, [array], result) if may_truncate else found


def _outside_range(array: Array, result: Array) -> _Found:
    if array.dtype.kind != "f" and array.itemsize <= result.itemsize:
        # At the same width only the sign is read differently, which programs do on purpose.
        return None
    limits = np.iinfo(result.dtype)

    def is_outside(exact: Array, _: Array) -> Array:
        whole = np.trunc(exact)
        return np.asarray(np.isfinite(exact) & ((whole < limits.min) | (whole > limits.max)))

    if details := _find_wrong(np.asarray, [array], result, is_outside)[0]:
        if array.dtype.kind != "f":
            details["exact"] = str(int(float(details["exact"])))
        return "int_overflow", details
    return None


def _lost_fraction(function: Callable[..., Any], values: Sequence[Array], result: Array) -> _Found:
    largest = 0.0

    def has_fraction(exact: Array, _: Array) -> Array:
        nonlocal largest
        is_finite = np.isfinite(exact)
        largest = max(largest, float(np.abs(exact).max(where=is_finite, initial=0)))
        return np.asarray(is_finite & (np.trunc(exact) != exact))

    details = _find_wrong(function, values, result, has_fraction)[0]
    return details and ("truncation", details | {"largest": largest})


def _wrapped(function: Callable[..., Any], values: Sequence[Array], result: Array) -> _Found:
    # Rounding in float64 errs by far less than half the type's range.
    half = 2.0 ** (8 * result.itemsize - 1)
    details, largest = _find_wrong(
        function, values, result, lambda exact, stored: np.abs(exact - stored) > half
    )
    return details and ("int_overflow", details | {"largest": largest})


def _find_wrong(
    function: Callable[..., Any],
    values: Sequence[Array],
    result: Array,
    is_wrong: Callable[[Array, Array], Array],
) -> tuple[WrongIntegers | None, int]:
    """Compare `function` of the values with the result. Also gives its largest wrong element."""
    try:
        shape = np.broadcast_shapes(*(value.shape for value in values))
        is_aligned = np.broadcast_shapes(shape, result.shape) == result.shape
    except ValueError:
        is_aligned = False
    # `put` and its like give the whole target, not the part written.
    stored = result if is_aligned else np.zeros((), result.dtype)
    pieces: Any = np.nditer(
        [*values, stored],
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[*[np.float64] * len(values), result.dtype],
        order="C",
        casting="unsafe",
        buffersize=_PIECE,
    )
    details, largest, offset = None, -math.inf, 0
    for *operands, piece in pieces:
        exact = function(*operands)
        wrong = is_wrong(exact, piece)
        if count := int(np.count_nonzero(wrong)):
            largest, at = max(largest, int(piece[wrong].max())), int(wrong.argmax())
            first = np.unravel_index(offset + at, result.shape if is_aligned else shape)
            details = details or WrongIntegers(
                count=0,
                first=list(map(int, first)),
                exact=str(exact[at]),
                stored=int(piece[at]) if is_aligned else None,
                silenced=False,
            )
            details["count"] += count
        offset += piece.size
    return details, int(largest) if details else 0


def _numbers(value: Any) -> Array | None:
    """An operand as an array of real numbers, if that is what it is."""
    try:
        array = np.asarray(value) if isinstance(value, _NUMERIC) else None
    except ValueError:  # a ragged list
        return None
    return array if array is not None and array.dtype.kind in "biuf" else None


_NUMERIC = (np.ndarray, np.generic, int, float, tuple, list)

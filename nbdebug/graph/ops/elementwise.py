"""Elementwise math."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nbdebug.graph.dtypes import DType, as_dtype
from nbdebug.graph.graph import Tensor
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    binary,
    cannot_build,
    convert_alike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    float_unary,
    op_scope,
    unary,
)

BOOL = DType("bool")


class Unary(Protocol):
    def __call__(self, x: TensorLike, name: Name = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: TensorLike, y: TensorLike, name: Name = None) -> Tensor: ...


def unary_op(op_type: str, build: Callable[[str, TensorLike, Name], Tensor] = float_unary) -> Unary:
    def function(x: TensorLike, name: Name = None) -> Tensor:
        return build(op_type, x, name)

    function.__doc__ = f"TensorFlow's {op_type}, element by element."
    return function


def _binary_op(op_type: str) -> Binary:
    def function(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
        return binary(op_type, x, y, name)

    function.__doc__ = f"TensorFlow's {op_type}, element by element, with broadcasting."
    return function


def abs(x: TensorLike, name: Name = None) -> Tensor:
    """The magnitude of each element, which is real for complex ones too."""
    with op_scope(name, "Abs", x) as scope:
        tensor = convert_to_tensor(x, name="x")
        if (dtype := dtype_of(tensor).dtype).kind == "c":
            return emit("ComplexAbs", [tensor], scope, Tout=as_dtype(np.finfo(dtype).dtype))
        return emit("Abs", [tensor], scope)


negative = unary_op("Neg", unary)
round = unary_op("Round", unary)
sign = unary_op("Sign", unary)
square = unary_op("Square", unary)
acos = unary_op("Acos")
asin = unary_op("Asin")
atan = unary_op("Atan")
ceil = unary_op("Ceil")
cos = unary_op("Cos")
cosh = unary_op("Cosh")
erf = unary_op("Erf")
exp = unary_op("Exp")
expm1 = unary_op("Expm1")
floor = unary_op("Floor")
is_finite = unary_op("IsFinite")
is_inf = unary_op("IsInf")
is_nan = unary_op("IsNan")
log = unary_op("Log")
log1p = unary_op("Log1p")
reciprocal = unary_op("Reciprocal")
rsqrt = unary_op("Rsqrt")
sigmoid = unary_op("Sigmoid")
sin = unary_op("Sin")
sinh = unary_op("Sinh")
sqrt = unary_op("Sqrt")
tan = unary_op("Tan")
tanh = unary_op("Tanh")

add = _binary_op("Add")
div_no_nan = _binary_op("DivNoNan")
equal = _binary_op("Equal")
floordiv = _binary_op("FloorDiv")
greater = _binary_op("Greater")
greater_equal = _binary_op("GreaterEqual")
less = _binary_op("Less")
less_equal = _binary_op("LessEqual")
maximum = _binary_op("Maximum")
minimum = _binary_op("Minimum")
mod = _binary_op("FloorMod")
multiply = _binary_op("Mul")
not_equal = _binary_op("NotEqual")
pow = _binary_op("Pow")
squared_difference = _binary_op("SquaredDifference")
subtract = _binary_op("Sub")


def divide(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    """True division: integers become float64 first."""
    with op_scope(name, "truediv", x, y) as scope:
        operands = convert_alike([x, y], "xy")
        if dtype_of(operands[0]).is_integer:
            operands = [cast(operand, "float64") for operand in operands]
        return emit("RealDiv", operands, scope)


def _logical(op_type: str, values: Sequence[TensorLike], name: Name) -> Tensor:
    with op_scope(name, op_type, values) as scope:
        return create_op(op_type, convert_alike(values, "xy", BOOL), scope).outputs[0]


def logical_and(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    return _logical("LogicalAnd", [x, y], name)


def logical_or(x: TensorLike, y: TensorLike, name: Name = None) -> Tensor:
    return _logical("LogicalOr", [x, y], name)


def logical_not(x: TensorLike, name: Name = None) -> Tensor:
    return _logical("LogicalNot", [x], name)


def cast(x: TensorLike, dtype: object, name: Name = None) -> Tensor:
    """Convert the elements. With no name given, a tensor of that dtype is returned as it is."""
    target = as_dtype(dtype).base_dtype
    if name is None and isinstance(x, Tensor) and x.dtype == target:
        return x
    with op_scope(name, "Cast", x) as scope:
        tensor = convert_to_tensor(x, name="x")
        return create_op("Cast", [tensor], scope, SrcT=dtype_of(tensor), DstT=target).outputs[0]


def add_n(inputs: Sequence[TensorLike], name: Name = None) -> Tensor:
    with op_scope(name, "AddN", inputs) as scope:
        terms = convert_alike(inputs, ["inputs"] * len(inputs))
        return emit("AddN", terms, scope, N=len(terms))


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: Name = None
) -> Tensor:
    with op_scope(name, "clip_by_value", t) as scope:
        return maximum(minimum(t, clip_value_max), clip_value_min, scope)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: Name = None
) -> Tensor:
    """Choose from x and y, which broadcast. Without them, the true elements' indices.

    As in TensorFlow 1, a vector of conditions chooses rows when x and y have one, higher rank.
    """
    with op_scope(name, "Where" if x is None else "Select", condition, x, y) as scope:
        chooser = convert_to_tensor(condition, BOOL, "condition")
        if x is None and y is None:
            return emit("Where", [chooser], scope)
        arms = convert_alike([x, y], "te")
        ranks = [len(tensor.shape or ()) for tensor in (chooser, *arms)]
        unranked = [arm for arm in arms if arm.shape is None]
        if ranks[0] == 1 and unranked and all(a.shape is None or len(a.shape) > 1 for a in arms):
            reason = "a vector may choose rows or broadcast. Give x and y a rank with set_shape"
            raise cannot_build("where", reason, [chooser, *arms])
        if ranks[0] == 1 < ranks[1] == ranks[2]:
            chooser = chooser[(slice(None), *[None] * (ranks[1] - 1))]
        return emit("SelectV2", [chooser, *arms], scope, T=dtype_of(arms[0]))


def check_numerics(tensor: TensorLike, message: str, name: Name = None) -> Tensor:
    """The tensor itself, but a run fails here if it has a NaN or an Inf."""
    return float_unary("CheckNumerics", tensor, name, message=message)

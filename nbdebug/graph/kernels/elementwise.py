"""Arithmetic, comparisons and casts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from nbdebug.graph.dtypes import DType
from nbdebug.graph.kernels.common import Value, check_same_shape, like, scalar
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_UFUNCS: dict[str, dict[str, np.ufunc]] = {
    "y:T": {
        "Abs": np.abs,
        "Acos": np.arccos,
        "Acosh": np.arccosh,
        "Asin": np.arcsin,
        "Asinh": np.arcsinh,
        "Atan": np.arctan,
        "Atanh": np.arctanh,
        "Ceil": np.ceil,
        "Conj": np.conjugate,
        "Cos": np.cos,
        "Cosh": np.cosh,
        "Exp": np.exp,
        "Expm1": np.expm1,
        "Floor": np.floor,
        "Invert": np.invert,
        "Log": np.log,
        "Log1p": np.log1p,
        "Neg": np.negative,
        "Reciprocal Inv": np.reciprocal,
        "Rint": np.rint,
        "Sign": np.sign,
        "Sin": np.sin,
        "Sinh": np.sinh,
        "Sqrt": np.sqrt,
        "Square": np.square,
        "Tan": np.tan,
        "Tanh": np.tanh,
    },
    "y:bool": {
        "IsFinite": np.isfinite,
        "IsInf": np.isinf,
        "IsNan": np.isnan,
        "LogicalNot": np.logical_not,
    },
    "y:Tout=float32": {"ComplexAbs": np.abs},
    "z:T": {
        "Add AddV2": np.add,
        "Atan2": np.arctan2,
        "BitwiseAnd": np.bitwise_and,
        "BitwiseOr": np.bitwise_or,
        "BitwiseXor": np.bitwise_xor,
        "Maximum": np.maximum,
        "Minimum": np.minimum,
        "Mul": np.multiply,
        "Pow": np.power,
        "Sub": np.subtract,
    },
    "z:bool": {
        "Greater": np.greater,
        "GreaterEqual": np.greater_equal,
        "Less": np.less,
        "LessEqual": np.less_equal,
        "LogicalAnd": np.logical_and,
        "LogicalOr": np.logical_or,
    },
}
for _outputs, _table in _UFUNCS.items():
    for _names, _ufunc in _table.items():
        kernel(_names, _outputs)(_ufunc)


def _is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def _divisor(y: Array) -> Array:
    if _is_integer(y) and not y.all():
        raise ZeroDivisionError("integer division by zero")
    return y


@kernel("RealDiv Div", "z:T")
def divide(x: Array, y: Array) -> Value:
    return truncate_div(x, y) if _is_integer(x) else np.divide(x, y)


@kernel("TruncateDiv", "z:T")
def truncate_div(x: Array, y: Array) -> Value:
    return (x - np.fmod(x, _divisor(y))) // y if _is_integer(x) else np.trunc(x / y)


@kernel("FloorDiv", "z:T")
def floor_div(x: Array, y: Array) -> Value:
    return x // _divisor(y) if _is_integer(x) else np.floor(x / y)


@kernel("FloorMod", "z:T")
def floor_mod(x: Array, y: Array) -> Value:
    return np.mod(x, _divisor(y))


@kernel("Mod TruncateMod", "z:T")
def truncate_mod(x: Array, y: Array) -> Value:
    return np.fmod(x, _divisor(y))


@kernel("DivNoNan", "z:T")
def div_no_nan(x: Array, y: Array) -> Value:
    return np.where(y == 0, 0, x / y)


@kernel("MulNoNan", "z:T")
def mul_no_nan(x: Array, y: Array) -> Value:
    return np.where(y == 0, 0, x * y)


@kernel("Xdivy", "z:T")
def xdivy(x: Array, y: Array) -> Value:
    return np.where(x == 0, 0, x / y)


@kernel("Xlogy", "z:T")
def xlogy(x: Array, y: Array) -> Value:
    return np.where(x == 0, 0, x * np.log(y))


@kernel("Xlog1py", "z:T")
def xlog1py(x: Array, y: Array) -> Value:
    return np.where(x == 0, 0, x * np.log1p(y))


@kernel("SquaredDifference", "z:T")
def squared_difference(x: Array, y: Array) -> Value:
    difference = x - y
    return difference * (difference.conj() if x.dtype.kind == "c" else difference)


def _shift_count(x: Array, y: Array) -> Value:
    return np.clip(y, 0, x.dtype.itemsize * 8 - 1)


@kernel("LeftShift", "z:T")
def left_shift(x: Array, y: Array) -> Value:
    return np.left_shift(x, _shift_count(x, y))


@kernel("RightShift", "z:T")
def right_shift(x: Array, y: Array) -> Value:
    return np.right_shift(x, _shift_count(x, y))


def _compare(ufunc: Callable[..., Value], x: Array, y: Array, otherwise: bool | None) -> Value:
    try:
        return ufunc(x, y)
    except ValueError:
        if otherwise is None:
            raise
        return np.bool_(otherwise)


@kernel("Equal", "z:bool")
def equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Value:
    return _compare(np.equal, x, y, None if incompatible_shape_error else False)


@kernel("NotEqual", "z:bool")
def not_equal(x: Array, y: Array, *, incompatible_shape_error: bool = True) -> Value:
    return _compare(np.not_equal, x, y, None if incompatible_shape_error else True)


@kernel("ApproximateEqual", "z:bool")
def approximate_equal(x: Array, y: Array, *, tolerance: float = 1e-5) -> Value:
    return np.abs(x - y) < tolerance


@kernel("Round", "y:T")
def round_half_even(x: Array) -> Value:
    return x if _is_integer(x) else np.rint(x)


@kernel("Rsqrt", "y:T")
def rsqrt(x: Array) -> Value:
    return 1 / np.sqrt(x)


@kernel("SqrtGrad", "z:T")
def sqrt_grad(y: Array, dy: Array) -> Value:
    return 0.5 * dy / y


@kernel("RsqrtGrad", "z:T")
def rsqrt_grad(y: Array, dy: Array) -> Value:
    return -0.5 * dy * y * y * y


@kernel("ReciprocalGrad InvGrad", "z:T")
def reciprocal_grad(y: Array, dy: Array) -> Value:
    return -dy * y * y


@kernel("AddN", "sum:T")
@kernel("AccumulateNV2", "sum:T", hints="shape")
def add_n(first: Value, *others: Value) -> Value:
    if isinstance(first, np.ndarray | np.generic):  # the gradients of TensorLists add up too
        check_same_shape(np.asarray(first), *others)
    return sum(others, first)


@kernel("ClipByValue")
def clip_by_value(x: Array, low: Array, high: Array) -> Value:
    return np.maximum(np.minimum(x, high), low)


@kernel("Select")
def select(condition: Array, x: Array, y: Array) -> Value:
    """A vector of conditions chooses rows here, where SelectV2 would broadcast it over columns."""
    check_same_shape(x, y)
    if condition.shape not in ((), x.shape[:1], x.shape):
        raise ValueError("the condition must be a scalar, one value per row, or of the same shape")
    return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)


@kernel("SelectV2")
def select_v2(condition: Array, x: Array, y: Array) -> Value:
    return np.where(condition, x, y)


@kernel("Cast", "y:DstT")
def cast(x: Array, *, DstT: DType, Truncate: Literal[False] = False) -> Value:
    if "S" in (x.dtype.kind, DstT.dtype.kind) and x.dtype.kind != DstT.dtype.kind:
        raise ValueError("strings cannot be cast to numbers, nor numbers to strings")
    if x.dtype.kind == "c" and DstT.dtype.kind not in "cb":
        x = x.real
    return x.astype(DstT.dtype, copy=False)


@kernel("Bitcast", "output:type")
def bitcast(x: Array, *, type: DType) -> Value:
    old, new = x.dtype.itemsize, type.dtype.itemsize
    if old < new and x.shape[-1:] != (new // old,):
        raise ValueError(f"the last dimension must be {new // old} to make {type}")
    shape = x.shape if old == new else (*x.shape, old // new) if old > new else x.shape[:-1]
    return np.ascontiguousarray(x).reshape(-1).view(type.dtype).reshape(shape)


@kernel("Complex", "out:Tout=complex64")
def make_complex(real: Array, imag: Array) -> Value:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), np.result_type(real, 1j))
    result.real, result.imag = real, imag
    return result


@kernel("Real", "output:Tout=float32")
def real_part(x: Array) -> Value:
    return x.real


@kernel("Imag", "output:Tout=float32")
def imaginary_part(x: Array) -> Value:
    return x.imag


@kernel("CheckNumerics")
def check_numerics(x: Array, *, message: str) -> Value:
    found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
    if found:
        raise FloatingPointError(f"{message}: the tensor had {' and '.join(found)} values")
    return x


def _fake_quantize(x: Array, low: Value, high: Value, num_bits: int, narrow_range: bool) -> Value:
    low, high = np.asarray(low, np.float32), np.asarray(high, np.float32)
    first, last = int(narrow_range), 2**num_bits - 1
    scale = (high - low) / (last - first)
    zero_point = np.floor(np.clip(first - low / scale, first, last) + 0.5)
    nudged_low, nudged_high = (first - zero_point) * scale, (last - zero_point) * scale
    steps = np.floor((np.clip(x, nudged_low, nudged_high) - nudged_low) * (1 / scale) + 0.5)
    return like(np.where((low == 0) & (high == 0), 0, steps * scale + nudged_low), x)


@kernel("FakeQuantWithMinMaxArgs", "outputs:float32")
def fake_quant_with_args(
    x: Array, *, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return _fake_quantize(x, min, max, num_bits, narrow_range)


@kernel("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", "outputs:float32")
def fake_quant_with_vars(
    x: Array, low: Array, high: Array, *, num_bits: int = 8, narrow_range: bool = False
) -> Value:
    return _fake_quantize(x, low, high, num_bits, narrow_range)


@kernel("LinSpace")
def lin_space(start: Array, stop: Array, count: Array) -> Value:
    return np.linspace(start, stop, scalar(count), dtype=start.dtype)

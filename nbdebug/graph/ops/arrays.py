"""Making, reshaping, joining and splitting tensors."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.graph.dtypes import as_dtype
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Tensor
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    cannot_build,
    constant,
    convert_alike,
    convert_to_tensor,
    create_op,
    dtype_of,
    emit,
    index_tensor,
    op_scope,
    unary,
)
from nbdebug.graph.spellings import also_takes


def with_indices(
    op_type: str,
    x: TensorLike,
    indices: dict[str, TensorLike],
    index_attribute: str,
    name: Name,
    **attrs: Any,
) -> Tensor:
    """An op of one tensor and some integer inputs, whose dtype goes in `index_attribute`."""
    with op_scope(name, op_type, x, *indices.values()) as scope:
        tensor = convert_to_tensor(x, name="input")
        others = [index_tensor(value, key) for key, value in indices.items()]
        attrs[index_attribute] = dtype_of(others[0])
        return emit(op_type, [tensor, *others], scope, **attrs)


def identity(input: TensorLike, name: Name = None) -> Tensor:
    return unary("Identity", input, name)


def stop_gradient(input: TensorLike, name: Name = None) -> Tensor:
    return unary("StopGradient", input, name)


def shape(input: TensorLike, name: Name = None, out_type: Any = "int32") -> Tensor:
    return unary("Shape", input, name, out_type=as_dtype(out_type))


def size(input: TensorLike, name: Name = None, out_type: Any = "int32") -> Tensor:
    return unary("Size", input, name, out_type=as_dtype(out_type))


def rank(input: TensorLike, name: Name = None) -> Tensor:
    return unary("Rank", input, name)


def all_axes(x: Tensor) -> TensorLike:
    return range(rank(x)) if x.shape is None else list(builtins.range(len(x.shape)))


def zeros_like(tensor: TensorLike, dtype: Any = None, name: Name = None) -> Tensor:
    if dtype is not None:
        return zeros(shape(tensor), dtype, name or "zeros_like")
    return unary("ZerosLike", tensor, name or "zeros_like")


def ones_like(tensor: TensorLike, dtype: Any = None, name: Name = None) -> Tensor:
    if dtype is not None:
        return ones(shape(tensor), dtype, name or "ones_like")
    return unary("OnesLike", tensor, name or "ones_like")


def shape_tensor(dims: TensorLike, name: str = "shape") -> Tensor:
    return index_tensor([dims] if isinstance(dims, int | np.integer) else dims, name)


def fill(dims: TensorLike, value: TensorLike, name: Name = None) -> Tensor:
    with op_scope(name, "Fill", dims, value) as scope:
        inputs = [shape_tensor(dims, "dims"), convert_to_tensor(value, name="value")]
        return emit("Fill", inputs, scope, T=dtype_of(inputs[1]), index_type=dtype_of(inputs[0]))


def _filled(dims: TensorLike, value: int, dtype: Any, name: str) -> Tensor:
    element = (np.ones if value else np.zeros)((), as_dtype(dtype).dtype)
    if isinstance(dims, list | tuple) and all(isinstance(one, int | np.integer) for one in dims):
        return constant(element, shape=dims, name=name)
    return fill(dims, element, name)


def zeros(shape: TensorLike, dtype: Any = "float32", name: Name = None) -> Tensor:
    return _filled(shape, 0, dtype, name or "zeros")


def ones(shape: TensorLike, dtype: Any = "float32", name: Name = None) -> Tensor:
    return _filled(shape, 1, dtype, name or "ones")


def eye(
    num_rows: int, num_columns: int | None = None, *, dtype: Any = "float32", name: Name = None
) -> Tensor:
    return constant(np.eye(num_rows, num_columns), dtype, name=name or "eye")


def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: Name = None,
) -> Tensor:
    bounds = [0, start, delta] if limit is None else [start, limit, delta]
    with op_scope(name, "range", bounds) as scope:
        inputs = convert_alike(bounds, ("start", "limit", "delta"), dtype)
        return create_op("Range", inputs, scope, Tidx=dtype_of(inputs[0])).outputs[0]


def linspace(start: TensorLike, stop: TensorLike, num: TensorLike, name: Name = None) -> Tensor:
    with op_scope(name, "LinSpace", start, stop, num) as scope:
        ends, count = convert_alike([start, stop], ("start", "stop")), index_tensor(num, "num")
        if not dtype_of(ends[0]).is_floating:
            raise cannot_build("LinSpace", "it takes floats, such as 0.0 and 1.0", ends)
        return emit("LinSpace", [*ends, count], scope, Tidx=dtype_of(count))


def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = 1.0,
    off_value: TensorLike = 0,
    axis: int = -1,
    dtype: Any = None,
    name: Name = None,
) -> Tensor:
    with op_scope(name, "one_hot", indices, depth) as scope:
        chosen, count = index_tensor(indices, "indices"), index_tensor(depth, "depth")
        on, off = convert_alike([on_value, off_value], ("on_value", "off_value"), dtype)
        attrs = {"T": dtype_of(on), "TI": dtype_of(chosen), "axis": axis}
        return emit("OneHot", [chosen, count, on, off], scope, **attrs)


def reshape(tensor: TensorLike, shape: TensorLike, name: Name = None) -> Tensor:
    dims = [shape] if isinstance(shape, int) else shape
    return with_indices("Reshape", tensor, {"shape": dims}, "Tshape", name)


def broadcast_to(input: TensorLike, shape: TensorLike, name: Name = None) -> Tensor:
    return with_indices("BroadcastTo", input, {"shape": shape}, "Tidx", name)


@also_takes(dim="axis")
def expand_dims(input: TensorLike, axis: TensorLike, name: Name = None) -> Tensor:
    return with_indices("ExpandDims", input, {"dim": axis}, "Tdim", name)


@also_takes(squeeze_dims="axis")
def squeeze(input: TensorLike, axis: Any = None, name: Name = None) -> Tensor:
    axes = [] if axis is None else np.ravel(axis).tolist()
    return unary("Squeeze", input, name, squeeze_dims=axes)


def transpose(a: TensorLike, perm: TensorLike = None, name: Name = None) -> Tensor:
    with op_scope(name, "transpose", a) as scope:
        x = convert_to_tensor(a, name="a")
        order = all_axes(x)[::-1] if perm is None else perm
        return with_indices("Transpose", x, {"perm": order}, "Tperm", scope)


def reverse(tensor: TensorLike, axis: TensorLike, name: Name = None) -> Tensor:
    axes = [axis] if isinstance(axis, int) else axis
    return with_indices("ReverseV2", tensor, {"axis": axes}, "Tidx", name)


def tile(input: TensorLike, multiples: TensorLike, name: Name = None) -> Tensor:
    return with_indices("Tile", input, {"multiples": multiples}, "Tmultiples", name)


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    name: Name = None,
    constant_values: TensorLike = 0,
) -> Tensor:
    widths = {"paddings": paddings}
    if mode.upper() != "CONSTANT":
        return with_indices("MirrorPad", tensor, widths, "Tpaddings", name, mode=mode.upper())
    if isinstance(constant_values, int | float) and constant_values == 0:
        return with_indices("Pad", tensor, widths, "Tpaddings", name)
    with op_scope(name, "PadV2", tensor) as scope:
        x, filler = convert_alike([tensor, constant_values], ("input", "constant_values"))
        pairs = index_tensor(paddings, "paddings")
        return emit("PadV2", [x, pairs, filler], scope, Tpaddings=dtype_of(pairs))


def band_part(
    input: TensorLike, num_lower: TensorLike, num_upper: TensorLike, name: Name = None
) -> Tensor:
    """Zero all but a band of each matrix. -1 keeps a triangle: (-1, 0) is a causal mask."""
    band = {"num_lower": num_lower, "num_upper": num_upper}
    return with_indices("MatrixBandPart", input, band, "Tindex", name)


def _convert_list(values: Sequence[TensorLike]) -> list[Tensor]:
    if not isinstance(values, list | tuple):
        raise GraphError(f"Expected a list of tensors, and then the axis, not {values!r}.")
    return convert_alike(values, [f"values_{at}" for at, _ in enumerate(values)])


def concat(values: Sequence[TensorLike], axis: TensorLike, name: Name = None) -> Tensor:
    with op_scope(name, "concat", values) as scope:
        parts = _convert_list(values)
        if len(parts) == 1:
            return identity(parts[0], scope)
        along = index_tensor(axis, "axis")
        return emit("ConcatV2", [*parts, along], scope, N=len(parts), Tidx=dtype_of(along))


def stack(values: Sequence[TensorLike], axis: int = 0, name: Name = None) -> Tensor:
    with op_scope(name, "stack", values) as scope:
        return emit("Pack", _convert_list(values), scope, N=len(values), axis=axis)


def unstack(
    value: TensorLike, num: int | None = None, axis: int = 0, name: Name = None
) -> list[Tensor]:
    with op_scope(name, "unstack", value) as scope:
        x = convert_to_tensor(value, name="value")
        count = num if num is not None or not x.shape else x.shape[axis]
        if count is None:
            raise GraphError(f"The size of axis {axis} of {x.name} is not known. Pass num=.")
        return list(create_op("Unpack", [x], scope, T=dtype_of(x), num=count, axis=axis).outputs)


def split(
    value: TensorLike, num_or_size_splits: Any, axis: TensorLike = 0, name: Name = None
) -> list[Tensor]:
    """Into so many equal parts, or into parts of the listed sizes."""
    with op_scope(name, "split", value) as scope:
        x, along = convert_to_tensor(value, name="value"), index_tensor(axis, "split_dim")
        if isinstance(num_or_size_splits, int | np.integer):
            count = int(num_or_size_splits)
            return list(
                create_op("Split", [along, x], scope, T=dtype_of(x), num_split=count).outputs
            )
        sizes = index_tensor(num_or_size_splits, "size_splits")
        attrs = {"Tlen": dtype_of(sizes), "num_split": (sizes.shape or [None])[0]}
        return list(emit("SplitV", [x, sizes, along], scope, **attrs).op.outputs)

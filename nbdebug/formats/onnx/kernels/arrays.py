"""Making, moving and picking elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nbdebug.formats.onnx.kernels.table import kernel, use_reference
from nbdebug.formats.onnx.values import numpy_type
from nbdebug.graph.dtypes import frozen
from nbdebug.graph.kernels.common import Value, ints
from nbdebug.run.model import Array

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@kernel("Constant")
def constant(
    *,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    for given, dtype in (
        *((value, None), (sparse_value, None)),
        *((value_float, np.float32), (value_floats, np.float32)),
        *((value_int, np.int64), (value_ints, np.int64)),
    ):
        if given is not None:
            return given if dtype is None else frozen(np.array(given, dtype))
    raise ValueError("it has no value")


@kernel("Identity")
def identity(value: Value) -> Value:
    return value


@kernel("Optional")
def optional(value: Value = None, *, type: object = None) -> Value:
    """An optional is its value, or None."""
    return value


@kernel("Dropout")
def dropout(x: Array, *, ratio: float = 0.5, is_test: int = 1, outputs: int) -> Value:
    """Before opset 12, a model cannot ask for training."""
    return x, np.ones(x.shape if outputs > 1 else (), x.dtype)


@kernel("Dropout", since=10)
def dropout_with_bool_mask(x: Array, *, ratio: float = 0.5, outputs: int) -> Value:
    return x, np.ones(x.shape if outputs > 1 else (), bool)


use_reference("Dropout", since=12)


@kernel("Cast", since=6)
def cast(x: Array, *, to: int, saturate: int = 1) -> Value:
    target = numpy_type(to)
    if not all(dtype.isbuiltin == 1 and dtype.kind in "biuf" for dtype in (x.dtype, target)):
        raise NotImplementedError("text, and types that NumPy lacks")
    return x.astype(target, copy=False)


@kernel("Shape")
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(x.shape[start:end], np.int64)


@kernel("Reshape")
def reshape(
    x: Array, target: Array | None = None, *, shape: Sequence[int] = (), allowzero: int = 0
) -> Value:
    sizes = shape if target is None else ints(target)
    return x.reshape([size if size or allowzero else x.shape[at] for at, size in enumerate(sizes)])


@kernel("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Value:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@kernel("Transpose")
def transpose(x: Array, *, perm: Sequence[int] | None = None) -> Value:
    return x.transpose(perm)


@kernel("Unsqueeze")
def unsqueeze(x: Array, axes_input: Array | None = None, *, axes: Sequence[int] = ()) -> Value:
    return np.expand_dims(x, tuple(axes) if axes_input is None else ints(axes_input))


@kernel("Squeeze")
def squeeze(x: Array, axes_input: Array | None = None, *, axes: Sequence[int] = ()) -> Value:
    return x.squeeze((tuple(axes) or None) if axes_input is None else ints(axes_input))


@kernel("Concat")
def concat(*parts: Array, axis: int = 1) -> Value:
    return np.concatenate(parts, axis)


@kernel("Expand")
def expand(x: Array, shape: Array) -> Value:
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, ints(shape)))


@kernel("Where")
def where(condition: Array, chosen: Array, otherwise: Array) -> Value:
    return np.where(condition, chosen, otherwise)


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Value:
    """The reference fails on a depth of shape [1]."""
    (count,) = ints(depth.astype(np.int64))
    chosen = np.asarray(indices, np.int64)[..., None]
    is_on = np.where(chosen < 0, chosen + count, chosen) == np.arange(count)
    return values[np.moveaxis(is_on, -1, axis).astype(np.intp)]


@kernel("Slice")
def slice_by_attributes(
    x: Array, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] = ()
) -> Value:
    return _sliced(x, starts, ends, axes, ())


@kernel("Slice", since=10)
def slice_by_inputs(
    x: Array, starts: Array, ends: Array, axes: Array | None = None, steps: Array | None = None
) -> Value:
    return _sliced(x, *(() if one is None else ints(one) for one in (starts, ends, axes, steps)))


def _sliced(x: Array, *bounds: Sequence[int]) -> Value:
    starts, ends, axes, steps = bounds
    cuts, count = [slice(None)] * x.ndim, len(starts)
    for axis, start, end, step in zip(
        axes or range(count), starts, ends, steps or [1] * count, strict=True
    ):
        # Going backwards from before the first element, ONNX takes that element; Python none.
        cuts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(cuts)]


@kernel("Gather")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Value:
    return np.asarray(np.take(x, indices, axis), x.dtype)


def _along(indices: Array, axis: int) -> tuple[Array, ...]:
    """An index that follows `indices` on one axis and each element's own place on the others."""
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


@kernel("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Value:
    return x[_along(indices, axis)]


@kernel("Scatter ScatterElements")
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return _scattered(x, _along(indices, axis), updates, reduction)


@kernel("ScatterND")
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Value:
    return _scattered(x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def _scattered(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Value:
    result = x.copy()
    if reduction == "none":
        result[index] = updates
    elif reduction in _REDUCTIONS:
        _REDUCTIONS[reduction].at(result, index, updates)
    else:
        raise NotImplementedError(f"reduction {reduction!r}")
    return result

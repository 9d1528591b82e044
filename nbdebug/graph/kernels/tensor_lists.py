"""TensorFlow 2's TensorList and Optional: immutable values of the dtype `variant`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbdebug.graph.dtypes import DType, ShapeAttribute, as_dtype, as_shape, shape_fits
from nbdebug.graph.kernels.common import Value, check_indices, ints, scalar
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

Dims = Sequence[int | None] | None
INT32 = DType("int32")


def zeros_of(dtype: DType, *shapes: Dims) -> Array:
    """The value of an element that was never set, from all that is known of its shape."""
    known = [dims for dims in shapes if dims is not None]
    sizes = [max(-1 if n is None else n for n in column) for column in zip(*known, strict=True)]
    if not known or -1 in sizes:
        raise ValueError("an element was never set, and its shape is not known")
    return np.zeros(sizes, dtype.dtype)


def _dims(element_shape: Array) -> Dims:
    return as_shape(ints(element_shape)) if element_shape.ndim else None


@dataclass(frozen=True, eq=False)
class TensorList:
    dtype: DType
    element_shape: Dims
    items: tuple[Any, ...] = ()  # None where nothing was set
    limit: int = -1

    def get(self, index: int, element_shape: Dims = None) -> Value:
        if self.items[index] is not None:
            return self.items[index]
        sibling = next((item.shape for item in self.items if item is not None), None)
        return zeros_of(self.dtype, self.element_shape, element_shape, sibling)

    def stacked(self, indices: Sequence[int], element_shape: Dims) -> Array:
        if not indices:
            return zeros_of(self.dtype, self.element_shape, element_shape)[None][:0]
        return np.stack([self.get(index, element_shape) for index in indices])

    def with_items(self, indices: Sequence[int], values: Sequence[Value]) -> TensorList:
        items = [*self.items, *[None] * (max(indices, default=-1) + 1 - len(self.items))]
        for index, value in zip(indices, values, strict=True):
            if index < 0:
                raise IndexError(f"index {index} is negative")
            if self.dtype.has_elements and not shape_fits(value.shape, self.element_shape):
                raise ValueError(f"the list's elements have shape {self.element_shape}")
            items[index] = value
        return replace(self, items=tuple(items))

    def zeros_like(self) -> TensorList:
        zeros = (None if item is None else zeros_like(item) for item in self.items)
        return replace(self, items=tuple(zeros))

    def __add__(self, other: TensorList) -> TensorList:
        pairs = zip(self.items, other.items, strict=True)
        sums = (b if a is None else a if b is None else a + b for a, b in pairs)
        return replace(self, items=tuple(sums))


@kernel("ZerosLike", "y:T")
def zeros_like(x: Value) -> Value:
    return x.zeros_like() if isinstance(x, TensorList | Optional) else np.zeros(x.shape, x.dtype)


@kernel("EmptyTensorList", "handle:variant")
def empty(element_shape: Array, limit: Array, *, element_dtype: DType) -> Value:
    return TensorList(element_dtype, _dims(element_shape), limit=scalar(limit))


@kernel("TensorListReserve", "handle:variant")
def reserve(element_shape: Array, count: Array, *, element_dtype: DType) -> Value:
    return TensorList(element_dtype, _dims(element_shape), (None,) * scalar(count))


@kernel("TensorListFromTensor", "output_handle:variant", hints="element_dtype")
def from_tensor(tensor: Array, element_shape: Array) -> Value:
    return TensorList(as_dtype(tensor.dtype), _dims(element_shape), tuple(tensor))


@kernel("TensorListScatter TensorListScatterV2", "output_handle:variant", hints="element_dtype")
def scatter(
    tensor: Array, indices: Array, element_shape: Array, count: Array | None = None
) -> Value:
    unset = (None,) * (0 if count is None else scalar(count))
    blank = TensorList(as_dtype(tensor.dtype), _dims(element_shape), unset)
    return scatter_into(blank, tensor, indices)


@kernel("TensorListScatterIntoExistingList", "output_handle:variant", hints="element_dtype")
def scatter_into(values: TensorList, tensor: Array, indices: Array) -> Value:
    return values.with_items(ints(indices), list(tensor))


@kernel("TensorListSetItem", "output_handle:variant", hints="element_dtype")
def set_item(
    values: TensorList, index: Array, item: Value, *, resize_if_index_out_of_bounds: bool = False
) -> Value:
    if not resize_if_index_out_of_bounds:
        check_indices(index, len(values.items))
    return values.with_items(ints(index), [item])


@kernel("TensorListGetItem", "item:element_dtype")
def get_item(values: TensorList, index: Array, element_shape: Array) -> Value:
    check_indices(index, len(values.items))
    return values.get(scalar(index), _dims(element_shape))


@kernel("TensorListPushBack", "output_handle:variant", hints="element_dtype")
def push_back(values: TensorList, item: Value) -> Value:
    if len(values.items) == values.limit:
        raise IndexError(f"the list is full, at {values.limit} elements")
    return values.with_items([len(values.items)], [item])


@kernel("TensorListPopBack", "output_handle:variant tensor:element_dtype")
def pop_back(values: TensorList, element_shape: Array) -> Value:
    return replace(values, items=values.items[:-1]), values.get(-1, _dims(element_shape))


@kernel("TensorListStack", "tensor:element_dtype")
def stack(values: TensorList, element_shape: Array, *, num_elements: int = -1) -> Value:
    if num_elements not in (-1, len(values.items)):
        raise ValueError(f"the list has {len(values.items)} elements, not {num_elements}")
    return values.stacked(range(len(values.items)), _dims(element_shape))


@kernel("TensorListGather", "values:element_dtype")
def gather(values: TensorList, indices: Array, element_shape: Array) -> Value:
    check_indices(indices, len(values.items))
    return values.stacked(ints(indices), _dims(element_shape))


@kernel("TensorListConcatV2", "tensor:element_dtype lengths:int64")
def concat(values: TensorList, element_shape: Array, leading_dims: Array) -> Value:
    parts = [values.get(index, _dims(element_shape)) for index in range(len(values.items))]
    return np.concatenate(parts), np.array([len(part) for part in parts], np.int64)


@kernel("TensorListResize", "output_handle:variant")
def resize(values: TensorList, size: Array) -> Value:
    return replace(values, items=(values.items + (None,) * scalar(size))[: scalar(size)])


@kernel("TensorListLength", "length:int32")
def length(values: TensorList) -> Value:
    return np.int32(len(values.items))


@kernel("TensorListElementShape", "element_shape:shape_type")
def element_shape_of(values: TensorList, *, shape_type: DType = INT32) -> Value:
    dims = values.element_shape
    sizes = -1 if dims is None else [-1 if size is None else size for size in dims]
    return np.array(sizes, shape_type.dtype)


@dataclass(frozen=True, eq=False)
class Optional:
    """How one branch of an If hands its intermediate values to its gradient."""

    values: tuple[Value, ...] | None = None

    def zeros_like(self) -> Optional:
        return Optional(self.values and tuple(map(zeros_like, self.values)))


@kernel("OptionalFromValue", "optional:variant")
def optional_from_value(*values: Value) -> Value:
    return Optional(values)


@kernel("OptionalNone", "optional:variant")
def optional_none() -> Value:
    return Optional()


@kernel("OptionalHasValue", "has_value:bool")
def optional_has_value(optional: Optional) -> Value:
    return np.bool_(optional.values is not None)


@kernel("OptionalGetValue", "components:output_types", hints="output_shapes")
def optional_get_value(optional: Optional) -> Value:
    if optional.values is None:
        raise ValueError("the Optional has no value")
    return optional.values


@kernel("FakeParam", "output:dtype")
def fake_param(*, dtype: DType, shape: ShapeAttribute) -> Value:
    return np.zeros([size or 0 for size in shape.dims or ()], dtype.dtype)

"""TensorFlow 1's TensorArray and Stack: mutable, and reached through a handle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nbdebug.graph.dtypes import DType, ShapeAttribute, shape_fits
from nbdebug.graph.kernels.common import Value, ints, scalar
from nbdebug.graph.kernels.tensor_lists import zeros_of
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_ANY_SHAPE = ShapeAttribute(None)
_FLOW = np.float32(0)  # it only orders the reads after the writes


@dataclass(eq=False)
class TensorArray:
    dtype: DType
    size: int
    element_shape: Sequence[int | None] | None
    grows: bool = False
    clears: bool = False
    same_shapes: bool = False
    sums_writes: bool = False  # as the arrays for gradients do
    items: dict[int, Array] = field(default_factory=dict)
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of all that were written
    gradients: dict[str, TensorArray] = field(default_factory=dict)

    def write(self, index: int, value: Array) -> None:
        if index < 0 or (index >= self.size and not self.grows):
            raise IndexError(f"index {index} is outside a TensorArray of size {self.size}")
        if not shape_fits(value.shape, self.element_shape):
            raise ValueError(f"the TensorArray's elements have shape {self.element_shape}")
        if index in self.shapes and not self.sums_writes:
            raise ValueError(f"index {index} of the TensorArray was already written")
        self.items[index] = self.items[index] + value if index in self.items else value
        self.shapes[index] = value.shape
        self.size = max(self.size, index + 1)
        if self.same_shapes:
            self.element_shape = value.shape

    def read(self, index: int) -> Array:
        if not 0 <= index < self.size:
            raise IndexError(f"index {index} is outside a TensorArray of size {self.size}")
        if index in self.items:
            return self.items.pop(index) if self.clears else self.items[index]
        if index in self.shapes and not self.sums_writes:
            raise ValueError(f"index {index} was read before, and clear_after_read is set")
        return zeros_of(self.dtype, self.shapes.get(index), self.element_shape)


@kernel("TensorArrayV3", "handle:resource flow:float32", hints="tensor_array_name", stateful=True)
def tensor_array(
    size: Array,
    *,
    dtype: DType,
    element_shape: ShapeAttribute = _ANY_SHAPE,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> Value:
    flags = dynamic_size, clear_after_read, identical_element_shapes
    return TensorArray(dtype, scalar(size), element_shape.dims, *flags), _FLOW


@kernel("TensorArrayGradV3", "grad_handle:resource flow_out:float32", stateful=True)
def tensor_array_grad(array: TensorArray, flow: Array, *, source: str) -> Value:
    if source not in array.gradients:
        array.gradients[source] = TensorArray(
            array.dtype, array.size, array.element_shape, sums_writes=True, shapes={**array.shapes}
        )
    return array.gradients[source], flow


@kernel("TensorArrayWriteV3", "flow_out:float32", stateful=True)
def write(array: TensorArray, index: Array, value: Array, flow: Array) -> Value:
    array.write(scalar(index), value)
    return flow


@kernel("TensorArrayReadV3", "value:dtype", stateful=True)
def read(array: TensorArray, index: Array, flow: Array) -> Value:
    return array.read(scalar(index))


@kernel("TensorArrayScatterV3", "flow_out:float32", stateful=True)
def scatter(array: TensorArray, indices: Array, values: Array, flow: Array) -> Value:
    for index, value in zip(ints(indices), values, strict=True):
        array.write(index, value)
    return flow


@kernel("TensorArrayGatherV3", "value:dtype", stateful=True)
def gather(
    array: TensorArray, indices: Array, flow: Array, *, element_shape: ShapeAttribute = _ANY_SHAPE
) -> Value:
    if not indices.size:
        return zeros_of(array.dtype, element_shape.dims, array.element_shape)[None][:0]
    if array.element_shape is None or None in array.element_shape:
        array.element_shape = element_shape.dims or array.element_shape
    return np.stack([array.read(index) for index in ints(indices)])


@kernel("TensorArraySplitV3", "flow_out:float32", stateful=True)
def split(array: TensorArray, value: Array, lengths: Array, flow: Array) -> Value:
    if lengths.sum() != len(value):
        raise ValueError(f"the lengths do not add up to {len(value)}")
    for index, part in enumerate(np.split(value, np.cumsum(lengths)[:-1])):
        array.write(index, part)
    return flow


@kernel("TensorArrayConcatV3", "value:dtype lengths:int64", stateful=True)
def concat(
    array: TensorArray, flow: Array, *, element_shape_except0: ShapeAttribute = _ANY_SHAPE
) -> Value:
    parts = [array.read(index) for index in range(array.size)]
    lengths = np.array([len(part) for part in parts], np.int64)
    if not parts:
        return zeros_of(array.dtype, element_shape_except0.dims)[None][:0], lengths
    return np.concatenate(parts), lengths


@kernel("TensorArraySizeV3", "size:int32", stateful=True)
def size(array: TensorArray, flow: Array) -> Value:
    return np.int32(array.size)


@kernel("TensorArrayCloseV3", "", stateful=True)
def close(array: TensorArray) -> None:
    array.items.clear()


@dataclass(eq=False)
class Stack:
    limit: int
    items: list[Value] = field(default_factory=list)


@kernel("StackV2", "handle:resource", hints="elem_type stack_name", stateful=True)
def stack(limit: Array) -> Value:
    return Stack(scalar(limit))


@kernel("StackPushV2", hints="swap_memory", stateful=True)
def push(stack: Stack, value: Value) -> Value:
    if len(stack.items) == stack.limit:
        raise IndexError(f"the stack is full, at {stack.limit} elements")
    stack.items.append(value)
    return value


@kernel("StackPopV2", "elem:elem_type", stateful=True)
def pop(stack: Stack) -> Value:
    return stack.items.pop()

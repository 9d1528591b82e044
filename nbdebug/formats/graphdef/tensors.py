"""TensorProto and TensorShapeProto, to and from NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbdebug.formats.graphdef.schema import DTYPE_NAMES, DTYPE_NUMBERS
from nbdebug.graph.dtypes import DType, Shape, as_dtype, as_shape, frozen
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import LARGEST_CONSTANT_BYTES
from nbdebug.run.model import Array

_MOST_DIMENSIONS = 64
_LISTS = {
    "float16": "half_val",
    "float32": "float_val",
    "float64": "double_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "string": "string_val",
}


def read_dtype(number: int) -> DType:
    return DType(DTYPE_NAMES.get(number, f"type number {number}"))


def read_shape(proto: Any) -> Shape | None:
    return None if proto.unknown_rank else as_shape(dim.size for dim in proto.dim)


def write_shape(shape: tuple[int | None, ...] | None, proto: Any) -> None:
    proto.SetInParent()
    proto.unknown_rank = shape is None
    for size in shape or ():
        proto.dim.add(size=-1 if size is None else size)


def read_tensor(proto: Any, most_bytes: int = LARGEST_CONSTANT_BYTES) -> Array:
    """A read-only array. A file may list fewer values than the shape needs: the last repeats."""
    dtype = read_dtype(proto.dtype).base_dtype
    if not dtype.has_elements:
        raise NotImplementedError(f"dtype {dtype}")
    shape = tuple(dim.size for dim in proto.tensor_shape.dim)
    if min(shape, default=0) < 0:
        raise GraphError(f"its shape {shape} is not fully known")
    if len(shape) > _MOST_DIMENSIONS:
        raise GraphError(f"its shape has {len(shape)} dimensions; NumPy allows {_MOST_DIMENSIONS}")
    count = math.prod(shape)
    values = _stored_values(proto, dtype, count)
    if len(values) > count:
        raise GraphError(f"it has {len(values):,} values for the shape {shape}")
    if len(values) == count:
        try:
            return frozen(values.reshape(shape))
        except ValueError:  # empty, but with other sizes that overflow
            raise GraphError(f"its shape {shape} is too large") from None
    nbytes = count * values.itemsize
    if nbytes > most_bytes:
        raise GraphError(
            f"its shape {shape} takes {nbytes / 2**30:,.1f} GiB, and the limit for a file's "
            f"filled-in constants is {LARGEST_CONSTANT_BYTES // 2**30} GiB in all"
        )
    filled = np.zeros(count, values.dtype)
    if len(values):
        filled[: len(values)], filled[len(values) :] = values, values[-1]
    return frozen(filled.reshape(shape))


def _stored_values(proto: Any, dtype: DType, count: int) -> Array:
    numpy_dtype = dtype.dtype
    if content := proto.tensor_content:
        if dtype.name == "string":
            raise NotImplementedError("strings packed in tensor_content")
        if len(content) != count * numpy_dtype.itemsize:
            raise GraphError(f"it has {len(content):,} bytes for {count:,} {dtype} values")
        return np.frombuffer(content, numpy_dtype.newbyteorder("<")).astype(numpy_dtype, copy=False)
    field = _LISTS.get(dtype.name, "int_val")
    listed = list(getattr(proto, field))
    for other in () if listed else ("int_val", *_LISTS.values()):
        if getattr(proto, other):
            raise GraphError(f"{dtype} values belong in {field}, not in {other}")
    if dtype.name == "float16":
        return np.array(listed, np.int64).astype(np.uint16).view(np.float16)
    if numpy_dtype.kind == "c":
        return np.array(listed[: len(listed) // 2 * 2], np.finfo(numpy_dtype).dtype).view(
            numpy_dtype
        )
    if dtype.name not in _LISTS:
        return np.array(listed, np.int64).astype(numpy_dtype)
    return np.array(listed, numpy_dtype)


def write_tensor(array: Array, proto: Any) -> None:
    dtype = as_dtype(array.dtype)
    proto.dtype = DTYPE_NUMBERS[dtype.name]
    write_shape(array.shape, proto.tensor_shape)
    flat = np.ascontiguousarray(array).reshape(-1)
    if dtype.name == "string":
        proto.string_val.extend(flat.tolist())
    elif flat.size and flat.dtype.kind != "c" and dtype.name != "float16" and _is_uniform(flat):
        getattr(proto, _LISTS.get(dtype.name, "int_val")).append(flat[0].item())
    else:
        proto.tensor_content = flat.astype(flat.dtype.newbyteorder("<"), copy=False).tobytes()


def _is_uniform(flat: Array) -> bool:
    bits = flat.view(f"u{flat.itemsize}")  # so that 0.0 and -0.0 differ
    return bool((bits == bits[0]).all())

"""ONNX's types, tensors and attributes as NumPy and Python values."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from nbdebug.graph.dtypes import DType, frozen
from nbdebug.graph.errors import GraphError
from nbdebug.run.model import Array
from nbdebug.run.values import permanent

_MOST_DENSE_ELEMENTS = 2**30


class ElementType(DType):
    """An element type that TensorFlow's table lacks, or holds otherwise: text is `str` here."""

    @property
    def has_elements(self) -> bool:
        return True

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.name == "string" else self.name)


def numpy_type(code: int) -> np.dtype[Any]:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        raise ValueError(f"{code} is not an element type") from None


def graph_type(dtype: np.dtype[Any]) -> DType:
    if dtype.kind == "O":
        return ElementType("string")
    plain = DType(dtype.name)
    return plain if plain.has_elements else ElementType(dtype.name)


def read_type(proto: Any) -> tuple[DType | None, list[int | None] | None]:
    """The dtype and shape that a TypeProto declares."""
    kind = proto.WhichOneof("value")
    if kind != "tensor_type":
        return DType(kind.removesuffix("_type")) if kind else None, None
    tensor = proto.tensor_type
    is_known = tensor.elem_type in helper.get_all_tensor_dtypes()
    dtype = graph_type(numpy_type(tensor.elem_type)) if is_known else None
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]


def _stores_of(model: Path) -> list[Path]:
    """The folders into which a download cache may link a model's weights, given its real path.

    Hugging Face keeps a file in CACHE/models--NAME/blobs or, by its hash, in CACHE/blobs/XX.
    """
    folder = model.parent
    if folder.parent.name == "blobs" and len(folder.name) == 2 and model.name[:2] == folder.name:
        return [folder.parent]
    if folder.name == "blobs" and folder.parent.name.startswith("models--"):
        return [folder, folder.parent.parent / "blobs"]
    return [folder]


class ValueReader:
    """Reads the values of one model, whose weights may be in files beside it."""

    def __init__(self, model_path: str) -> None:
        self._folder = os.path.dirname(os.path.abspath(model_path))
        folders = [Path(self._folder), *_stores_of(Path(os.path.realpath(model_path)))]
        # Weights may stay in the repository's own store when the model is in the shared one.
        if os.path.islink(model_path):
            folders.append(Path(self._folder, os.readlink(model_path)).parent)
        self._allowed = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)

    def tensor(self, proto: Any) -> Array:
        try:
            if any(size < 0 for size in proto.dims):
                raise ValueError(f"its shape is {list(proto.dims)}")
            is_external = proto.data_location == TensorProto.EXTERNAL
            array = self._external(proto) if is_external else numpy_helper.to_array(proto)
            return permanent(frozen(array))
        except GraphError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise GraphError(f"the tensor {proto.name!r} is damaged: {error}") from None

    def sparse_tensor(self, proto: Any) -> Array:
        values, indices = self.tensor(proto.values), self.tensor(proto.indices)
        try:
            if math.prod(proto.dims) > _MOST_DENSE_ELEMENTS:
                raise ValueError(f"it has over {_MOST_DENSE_ELEMENTS:,} elements")
            dense = np.zeros(tuple(proto.dims), values.dtype)
            if indices.ndim == 1:
                dense.flat[indices] = values
            else:
                dense[tuple(indices.T)] = values
        except (IndexError, ValueError) as error:
            name = proto.values.name
            raise GraphError(f"the sparse tensor {name!r} cannot be read: {error}") from None
        return frozen(dense)

    def attribute(self, proto: Any) -> Any:
        if proto.type == AttributeProto.TENSOR:
            return self.tensor(proto.t)
        if proto.type == AttributeProto.SPARSE_TENSOR:
            return self.sparse_tensor(proto.sparse_tensor)
        try:
            value = helper.get_attribute_value(proto)
        except ValueError:
            raise GraphError(f"the attribute {proto.name!r} has no value") from None
        if proto.type == AttributeProto.STRINGS:
            return [item.decode(errors="replace") for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _external(self, proto: Any) -> Array:
        entries = {entry.key: entry.value for entry in proto.external_data}
        path = self._locate(entries.get("location", ""), proto.name)
        dtype, offset = numpy_type(proto.data_type), int(entries.get("offset", 0))
        available = os.path.getsize(path) - offset
        unpacked = math.prod(proto.dims) * dtype.itemsize
        is_plain = dtype.kind in "biufc" and dtype.isbuiltin == 1
        length = int(entries.get("length", unpacked if is_plain else min(unpacked, available)))
        if offset < 0 or not 0 <= length <= available:
            raise GraphError(
                f"the weight file {path} is too short: {proto.name!r} needs bytes "
                f"{offset:,} to {offset + length:,}. Was all of it copied?"
            )
        try:
            with open(path, "rb") as file:
                file.seek(offset)
                content = file.read(length)
        except OSError as error:
            raise GraphError(f"the weight file {path} cannot be read: {error.strerror}") from None
        if is_plain:
            return np.frombuffer(content, dtype).reshape(tuple(proto.dims))
        inline = TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=content)
        return numpy_helper.to_array(inline)

    def _locate(self, location: str, name: str) -> str:
        path = os.path.normpath(os.path.join(self._folder, location))
        if not os.path.realpath(path).startswith(self._allowed):
            raise GraphError(
                f"the weights of {name!r} are at {location!r}, outside the model's folder. "
                "Only files in that folder are read"
            )
        if not os.path.isfile(path):
            raise GraphError(f"its weight file {location!r} is missing. Put it at {path}")
        return path

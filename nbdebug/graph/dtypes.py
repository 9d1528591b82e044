"""Element types and static shapes, under TensorFlow's names."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from nbdebug.run.errors import InputError, unknown
from nbdebug.run.model import Array

_NUMERIC = (
    *("float16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
HANDLES = ("resource", "variant")
DTYPE_NAMES = (*_NUMERIC, "string", *HANDLES)
_SYNONYMS = {"half": "float16", "float": "float32", "double": "float64", "int": "int32"}


@dataclass(frozen=True, eq=False)
class DType:
    """An element type. A name that ends in `_ref` marks a variable's own storage."""

    name: str

    @property
    def is_ref(self) -> bool:
        return self.name.endswith("_ref")

    @property
    def base_dtype(self) -> DType:
        return DType(self.name.removesuffix("_ref")) if self.is_ref else self

    @property
    def as_ref(self) -> DType:
        return self if self.is_ref else DType(f"{self.name}_ref")

    @property
    def is_floating(self) -> bool:
        return self.name.startswith("float")

    @property
    def is_integer(self) -> bool:
        return self.name.startswith(("int", "uint"))

    @property
    def is_supported(self) -> bool:
        return self.base_dtype.name in DTYPE_NAMES

    @property
    def has_elements(self) -> bool:
        """Whether values are arrays, unlike handles and types that NumPy lacks."""
        return self.base_dtype.name in (*_NUMERIC, "string")

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's equivalent. NumPy reads this attribute, so `dtype=ng.float32` works there."""
        return _numpy_dtype(self.name)

    @property
    def as_numpy_dtype(self) -> type:
        scalar_type: type = self.dtype.type
        return scalar_type

    def __eq__(self, other: object) -> bool:
        try:
            return self.name == as_dtype(other).name
        except InputError:
            return False

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


@cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    base = name.removesuffix("_ref")
    return np.dtype(base if base in _NUMERIC else "S" if base == "string" else object)


def as_dtype(value: Any) -> DType:
    """The DType for a DType, a name, a NumPy dtype or a Python type."""
    if isinstance(value, DType):
        return value
    if value is float or value is int:
        value = value.__name__
    if isinstance(value, str):
        name = _SYNONYMS.get(value, value)
        if name.removesuffix("_ref") in DTYPE_NAMES:
            return DType(name)
    try:
        found = np.dtype(value) if value is not None else None
    except (TypeError, ValueError):
        found = None
    if found is not None and found.kind in "SUO":
        return DType("string")
    if found is None or found.name not in _NUMERIC:
        raise unknown("dtype", str(value), DTYPE_NAMES)
    return DType(found.name)


class Shape(tuple[int | None, ...]):
    """A static shape. None stands for a size that is known only at run time."""

    __slots__ = ()

    @property
    def ndims(self) -> int:
        return len(self)

    def as_list(self) -> list[int | None]:
        return list(self)


@dataclass(frozen=True)
class ShapeAttribute:
    """A shape as a node's attribute. `dims` is None when even the rank is unknown."""

    dims: Shape | None


def as_shape(dims: Iterable[int | None] | int | None) -> Shape | None:
    if dims is None:
        return None
    sizes = dims if isinstance(dims, Iterable) else [dims]
    return Shape(None if size is None or size < 0 else int(size) for size in sizes)


def shape_fits(actual: Sequence[int | None] | None, declared: Sequence[int | None] | None) -> bool:
    """Whether two shapes agree wherever both are known."""
    if actual is None or declared is None:
        return True
    return len(actual) == len(declared) and all(
        one is None or other is None or one == other
        for one, other in zip(actual, declared, strict=True)
    )


def to_array(value: Any, dtype: DType) -> Array:
    """Convert a user's value. Floats may be rounded, but an integer must keep its value."""
    array = np.asarray(value)
    target = dtype.dtype
    if array.dtype == target:
        return array
    if target.kind == "O" and array.dtype.kind in "UT":
        return array.astype(object)
    if target.kind == "S":
        return _to_bytes(array)
    if array.dtype.kind == "O":
        if not all(isinstance(item, int | float | complex | np.number) for item in array.flat):
            raise ValueError(f"a {type(value).__name__} is not an array of numbers")
    elif array.dtype.kind not in ("biufc" if target.kind == "c" else "biuf"):
        raise ValueError(f"{as_dtype(array.dtype)} values cannot become {dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(target)
    if target.kind in "biu" and not np.array_equal(converted, array):
        raise ValueError(f"these {array.dtype} values would change as {dtype}")
    return converted


def _to_bytes(array: Array) -> Array:
    items = array.ravel().tolist()
    if not all(isinstance(item, str | bytes) for item in items):
        raise ValueError(f"{array.dtype} values cannot become string")
    encoded = [item.encode() if isinstance(item, str) else item for item in items]
    return np.array(encoded, "S").reshape(array.shape)


def frozen(value: Any) -> Array:
    """Mark an array that nobody else holds as read-only, so that a fetch knows to copy it."""
    array: Array = np.asarray(value)
    array.setflags(write=False)
    return array

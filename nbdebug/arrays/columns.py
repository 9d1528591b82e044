"""pandas' arrays and indexes as Blocks and Axes. Text is decoded only when it is looked at."""

from __future__ import annotations

import math
import sys
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug.arrays import kernels
from nbdebug.arrays.adapter import module_of, name_of
from nbdebug.run.model import Array
from nbdebug.run.tables import FIRST, Axis, Block
from nbdebug.run.values import dtype_name

# Objects of these are immutable, lead to no others, and run none of the program's code.
_VALUE_MODULES = ("cftime", "datetime", "decimal", "fractions", "numpy", "uuid")
_SAVED = (str, int, float, bool, complex, bytes, type(None))
_SAVED_IDS = frozenset(map(id, _SAVED))
_PANDAS_VALUES = ("Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType")
_MASKED = ("IntegerArray", "FloatingArray", "BooleanArray")


def is_pandas_own(value: Any) -> bool:
    return module_of(type(value)).partition(".")[0] == "pandas"


def block_of(array: Any, places: Array, axes: tuple[int, ...] = (0,)) -> Block:
    """`array` is an ndarray, whose first axis counts columns, or one of pandas' own."""
    if issubclass(type(array), np.ndarray):
        array = np.asarray(array)
        if array.dtype.kind == "O":
            return Objects("object", places, array, axes)
        return Block(dtype_name(array.dtype), places, array, None, axes)
    kind = name_of(type(array))
    if not is_pandas_own(array):
        return Unknown(kind, places, len(array))
    dtype = str(array.dtype)
    if kind in _MASKED:
        return Block(dtype, places, array._data[None], array._mask[None], axes)
    if isinstance(array.dtype, np.dtype) or kind == "NumpyExtensionArray":
        return block_of(array._ndarray[None] if array.ndim == 1 else array._ndarray, places, axes)
    if kind.startswith("StringArray"):
        return Objects(array.dtype, places, array._ndarray[None], axes)
    if kind == "ArrowExtensionArray" and array.dtype.kind in "biuf":
        own = array.dtype.numpy_dtype
        values = array.to_numpy(own, na_value=own.type())
        return Block(dtype, places, values[None], array.isna()[None], axes)
    if kind == "SparseArray":
        block = block_of(np.asarray(array)[None], places, axes)
        return block if block.kind == "O" else Block(dtype, places, block.values, None, axes)
    return Encoded(dtype, places, array if array.ndim == 1 else array[0], axes)


class Objects(Block):
    """Columns of Python objects. `values` has text for any that a saved Run could not hold."""

    kind, is_plain = "O", False

    def __init__(self, dtype: Any, places: Array, items: Array, axes: tuple[int, ...]) -> None:
        self.dtype, self.places, self.axes = str(dtype), places, axes
        self._dtype, self._items = dtype, items

    @property
    def nbytes(self) -> int:
        return self._items.nbytes

    @cached_property
    def _unusual(self) -> tuple[Array, Array]:
        """The positions of the items that are neither text nor integers, and those items."""
        flat = self._items.reshape(-1)
        at = kernels.unusual_items(flat)
        return at, flat[at]

    @cached_property
    def _kinds(self) -> dict[int, type]:
        kinds = list(map(type, self._unusual[1]))
        return dict(zip(map(id, kinds), kinds, strict=True))

    def _marked(self, marks: Any) -> Array:
        mask = np.zeros(self._items.size, bool)
        mask[self._unusual[0]] = marks
        return mask.reshape(self._items.shape)

    @cached_property
    def gaps(self) -> Array | None:  # type: ignore[override]
        others = self._unusual[1]
        return self._marked(sys.modules["pandas"].isna(others)) if others.size else None

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return self._replaced(lambda item: item if id(type(item)) in _SAVED_IDS else _text(item))

    def _replaced(self, change: Any, is_needed: bool = True) -> Array:
        items = self._items.copy()
        if is_needed and not _SAVED_IDS.issuperset(self._kinds):
            at, others = self._unusual
            items.reshape(-1)[at] = np.frompyfunc(change, 1, 1)(others)
        return items

    def mask(self, kind: str) -> Array | None:
        if kind == "nan":
            return self.gaps
        if not any(issubclass(each, float) for each in self._kinds.values()):
            return None
        return self._marked([_is_float(item) and math.isinf(item) for item in self._unusual[1]])

    def column(self, at: int) -> Block:
        if len(self.places) == 1:
            return self
        return Objects(self._dtype, self.places[at : at + 1], self._items[at : at + 1], self.axes)

    def copy(self, rows: Array | None = None) -> Block:
        if rows is not None:
            return Objects(self._dtype, self.places, self._items[:, rows], self.axes).copy()
        items = self._replaced(
            lambda item: item if is_value(item) else _text(item), not self._has_only_values()
        )
        return Objects(self._dtype, self.places.copy(), items, self.axes)

    def _has_only_values(self) -> bool:
        kinds = self._kinds.values()
        return all(map(_is_value_type, kinds)) or all(map(is_value, self._unusual[1]))

    def as_pandas(self) -> Any:
        if not self._has_only_values():
            raise TypeError("comparing these objects would run the program's code")
        items = self._items[0]
        return items if self.dtype == "object" else sys.modules["pandas"].array(items, self._dtype)


class Encoded(Block):
    """A column in an encoding of pandas' own: categories, Arrow's text, periods, time zones."""

    kind, is_plain = "O", False

    def __init__(self, dtype: str, places: Array, array: Any, axes: tuple[int, ...]) -> None:
        self.dtype, self.places, self.axes, self._array = dtype, places, axes, array
        self._arrow: Any = getattr(array, "_pa_array", None)

    @property
    def nbytes(self) -> int:
        return int(self._array.nbytes)

    @cached_property
    def gaps(self) -> Array | None:  # type: ignore[override]
        if self._arrow is None:
            return np.asarray(self._array.isna())[None]
        if not self._arrow.null_count:
            return None
        # Arrow takes ten times as long to turn bits into bytes.
        nulls = self._arrow.is_null().combine_chunks()
        flags = np.unpackbits(np.frombuffer(nulls.buffers()[1], np.uint8), bitorder="little")
        return flags[None, nulls.offset : nulls.offset + len(nulls)].view(bool)

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        return Objects(self.dtype, self.places, np.asarray(self._array, object)[None], (0,)).values

    def mask(self, kind: str) -> Array | None:
        return self.gaps if kind == "nan" else None

    def item(self, at: Any) -> Any:
        if name_of(type(self._array)) == "ArrowStringArray":
            return self._arrow[at[0]].as_py()
        if "values" in vars(self) or len(self._array) <= 64:
            return super().item(at)
        return self.copy(np.array(at)).item([0])

    def copy(self, rows: Array | None = None) -> Block:
        array = self._array.copy() if rows is None else self._array.take(rows)
        return Encoded(self.dtype, self.places.copy(), array, self.axes)

    def as_pandas(self) -> Any:
        return self._array


class Unknown(Block):
    """A column of another package's extension type, which is never read."""

    def __init__(self, dtype: str, places: Array, length: int) -> None:
        super().__init__(dtype, places, np.broadcast_to(np.str_("?"), (1, length)))

    def as_pandas(self) -> Any:
        raise TypeError("its values were not read")


class Labels(Axis):
    """An axis whose labels are a pandas Index."""

    def __init__(self, name: str, index: Any) -> None:
        self.name, self.length, self._index = name, len(index), index
        self.span = index._range if name_of(type(index)) == "RangeIndex" else None

    @property
    def has_labels(self) -> bool:
        return True

    @cached_property
    def level_names(self) -> tuple[Any, ...]:  # type: ignore[override]
        return tuple(map(plain_name, self._index.names))

    @cached_property
    def levels(self) -> tuple[Block, ...]:  # type: ignore[override]
        index = self._index
        if self.span is not None:
            return ()
        if name_of(type(index)) != "MultiIndex":
            return (column_of(index._data),)
        return tuple(column_of(index.get_level_values(at)._data) for at in range(index.nlevels))

    def texts(self) -> list[str]:
        array: Any = vars(self._index).get("_data")
        if name_of(type(array)) == "ArrowStringArray":
            return list(map(str, array._pa_array.to_pylist()))
        return super().texts()

    def label(self, at: int) -> Any:
        if "levels" in vars(self) or self.length <= 20_000:
            return super().label(at)
        return Labels(self.name, self._index[at : at + 1]).label(0)

    def copy(self, rows: Array | None = None) -> Axis:
        if self.span is not None:
            return super().copy(rows)
        index = self._index
        if name_of(type(index)) == "MultiIndex":  # its levels may hold the program's objects
            return Axis.copy(self if rows is None else Labels(self.name, index.take(rows)))
        return super().copy(rows)

    def is_like(self, other: Axis) -> bool:
        if isinstance(other, Labels) and self._index.is_(other._index):
            return True
        return super().is_like(other)


def column_of(array: Any, places: Array = FIRST) -> Block:
    """One column, from a vector."""
    return block_of(np.asarray(array)[None] if isinstance(array, np.ndarray) else array, places)


def axis_of_names(names: list[Any]) -> Axis:
    items = np.empty((1, len(names)), object)
    for at, name in enumerate(names):
        items[0, at] = plain_name(name)
    return Axis("", len(names), None, (Block("object", FIRST, items),))


def plain_name(name: Any) -> Any:
    if type(name) is tuple:
        return tuple(map(plain_name, name))
    return name if id(type(name)) in _SAVED_IDS else _text(name)


def _is_float(item: Any) -> bool:
    return type(item) is float or type(item) is np.float64


def _is_value_type(kind: type) -> bool:
    if id(kind) in _SAVED_IDS:
        return True
    package = module_of(kind).partition(".")[0]
    if package == "pandas":
        return name_of(kind) in _PANDAS_VALUES
    return package in _VALUE_MODULES and not issubclass(kind, np.ndarray)


def is_value(item: Any) -> bool:
    return all(map(is_value, item)) if type(item) is tuple else _is_value_type(type(item))


def _text(item: Any) -> Any:
    if issubclass(type(item), (np.number, np.bool_, np.str_)) and item.dtype.kind != "m":
        return item.item()
    return str(item) if is_value(item) else f"<{name_of(type(item))}>"

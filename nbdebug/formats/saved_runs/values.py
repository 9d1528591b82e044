"""Free-form values, such as an op's arguments: a JSON scalar, or `[tag, part, ...]`.

These are the tags and their parts:

- `tensor`, `rewritten`, `layout`, `opaque`: the number of a row of that table.
- `tuple`, `list`, `dict`: the items. A dict's keys and values alternate.
- `slice`, `range`: start, stop and step. `complex`: the real and imaginary parts. `...`: none.
- `int`: a large integer in hex. `float`: its bits in hex. `bytes`: Latin-1 text. `class`: a name
  such as "numpy.float32".
- `array`: the member's number, an offset and a shape. If it is not in C order, then also the shape
  without broadcast axes, and the axes from outermost to innermost.
- `scalar`: an array with no axes. `items`: the dtype, shape and elements of an array of objects.
- `dtype`: the "descr" of the .npy format. `string_dtype`: the settings of a StringDType.
  `subarray_dtype`: a base and a shape.
- `ml_dtype`: the name of bfloat16, float8 or another of the ml_dtypes. `ml_array`: such a dtype and
  an array, which is stored as float32, and stays so where that package is missing.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy

from nbdebug.formats.saved_runs.columns import (
    Column,
    float_bits,
    float_of_bits,
    misfit,
    require_instances,
)
from nbdebug.formats.saved_runs.tables import Reader, Writer
from nbdebug.run.model import Array, Opaque

_RECORDS = ("tensor", "rewritten", "layout", "opaque")  # the tables that a value may refer to
# Classes that may be an op's argument, as in `astype(float)`.
_CLASSES: dict[str, type] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (int, float, complex, bool, str, bytes, object, *vars(np).values())
    if isinstance(kind, type) and (kind.__module__ == "builtins" or issubclass(kind, np.generic))
}
_LARGEST_INTEGER = 2**64


class Value:
    def __init__(self, kind: type = object, expected: str = "a value") -> None:
        self._kind, self._expected = kind, expected

    def write(self, values: Column, writer: Writer) -> Column:
        require_instances(values, self._kind, self._expected)
        return list(map(_Encoder(writer).encode, values))

    def read(self, column: Column, reader: Reader) -> Column:
        values = list(map(_Decoder(reader).decode, column))
        require_instances(values, self._kind, self._expected)
        return values


VALUE = Value()
ARRAY = Value(np.ndarray, "an array")


class _Encoder:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._tables: dict[Any, str] = {writer.schema[name].record: name for name in _RECORDS}

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if table := self._tables.get(kind):
            return table, self._writer.number(table, value)
        if (
            value is None
            or kind is str
            or kind is bool
            or (kind is int and abs(value) < _LARGEST_INTEGER)
            or (kind is float and math.isfinite(value))
        ):
            return value
        return self._array(value) if isinstance(value, np.ndarray) else self._tagged(value)

    def _tagged(self, value: Any) -> Any:
        kind, part = type(value), self.encode
        match value:
            case slice() | range():
                return [kind.__name__, part(value.start), part(value.stop), part(value.step)]
            case tuple():
                return ["tuple", *map(part, value)]
            case list():
                return ["list", *map(part, value)]
            case dict():
                return ["dict", *[part(item) for pair in value.items() for item in pair]]
            case np.generic():
                return ["scalar", part(np.asarray(value))]
            case int():
                return ["int", hex(value)]
            case float():
                return ["float", float_bits(value)]
            case complex():
                return ["complex", part(value.real), part(value.imag)]
            case bytes():
                return ["bytes", value.decode("latin-1")]
            case str():
                return str.__str__(value)
            case np.dtype():
                return self._dtype(value)
            case type() if (name := f"{value.__module__}.{value.__name__}") in _CLASSES:
                return ["class", name]
        return ["..."] if value is ... else part(Opaque(kind.__name__))

    def _array(self, array: Array) -> list[Any]:
        if _is_ml_dtype(array.dtype):
            wide = array.astype(_wide_dtype(array.dtype.name))
            return ["ml_array", self._dtype(array.dtype), self._array(wide)]
        if not array.dtype.hasobject and array.itemsize:
            return ["array", *self._writer.arrays.add(array)]
        items = array.ravel().tolist()  # .npy would pickle these
        return ["items", *map(self.encode, (array.dtype, array.shape, items))]

    def _dtype(self, dtype: np.dtype[Any]) -> list[Any]:
        if _is_ml_dtype(dtype):
            return ["ml_dtype", dtype.name]
        if dtype.kind == "T":
            settings = {
                key: getattr(dtype, key) for key in ("na_object", "coerce") if hasattr(dtype, key)
            }
            return ["string_dtype", self.encode(settings)]
        if dtype.subdtype:
            return ["subarray_dtype", *map(self.encode, dtype.subdtype)]
        return ["dtype", self.encode(npy.dtype_to_descr(npy.drop_metadata(dtype)))]


class _Decoder:
    def __init__(self, reader: Reader) -> None:
        self._array = reader.arrays.get
        self._rows = {name: reader.rows.get(name, ()) for name in _RECORDS}

    def decode(self, stored: Any) -> Any:
        if type(stored) is not list:
            if type(stored) is dict:
                raise misfit(stored, "a value")
            return stored
        tag = stored[0]
        if (rows := self._rows.get(tag)) is not None:
            _, number = stored
            if type(number) is not int or not 0 <= number < len(rows):
                raise misfit(number, f"a row of {tag}")
            return rows[number]
        if tag == "array":
            return self._array(*stored[1:])
        if tag not in BUILDERS:
            raise misfit(tag, "a value's tag")
        return BUILDERS[tag](*map(self.decode, stored[1:]))


def _is_ml_dtype(dtype: np.dtype[Any]) -> bool:
    """bfloat16, float8 and the like, which .npy cannot name."""
    return bool(dtype.type.__module__.startswith("ml_dtypes"))


def _wide_dtype(name: str) -> np.dtype[Any]:
    """One of NumPy's own that holds every value of the type."""
    return np.dtype(np.complex64 if "complex" in name else np.float32)


def _ml_dtype(name: str) -> np.dtype[Any]:
    try:
        importlib.import_module("ml_dtypes")
        return np.dtype(name)
    except (ImportError, TypeError):
        return _wide_dtype(name)


def _ml_array(dtype: np.dtype[Any], wide: Array) -> Array:
    with np.errstate(all="ignore"):
        array = np.ndarray.astype(wide, dtype)
    array.flags.writeable = False
    return array


def _array_of_items(dtype: np.dtype[Any], shape: tuple[int, ...], items: list[Any]) -> Array:
    array = np.empty(len(items), dtype)
    for at, item in enumerate(items):
        array[at] = item
    array.flags.writeable = False
    return array.reshape(shape)


BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "items": _array_of_items,
    "ml_array": _ml_array,
    "ml_dtype": _ml_dtype,
    "scalar": lambda array: array[()],
    "int": partial(int, base=16),
    "float": float_of_bits,
    "complex": lambda real, imaginary: complex(real, imaginary),
    "bytes": lambda text: str.encode(text, "latin-1"),
    "slice": lambda start, stop, step: slice(start, stop, step),
    "range": lambda start, stop, step: range(start, stop, step),
    "dtype": npy.descr_to_dtype,
    "string_dtype": lambda settings: np.dtypes.StringDType(**settings),
    "subarray_dtype": lambda base, shape: np.dtype((base, shape)),
    "class": lambda name: _CLASSES.get(name) or Opaque(name),  # it may be another platform's
    "...": lambda: ...,
}

"""A Run's objects as JSON.

The document is a list of entries, each `[type, part, ...]`. A part is a JSON scalar, or `[n]` for
an earlier entry, so what is shared in memory is shared again on loading. A record's parts follow
the field names that the document lists for its type: a reader passes over fields that it does not
know, and gives defaults to those that the file lacks.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import numpy as np
from numpy.lib import format as npy

from nbdebug.formats.saved_runs.arrays import ArrayPools, ArrayReader
from nbdebug.run import model, source, summary
from nbdebug.run.equality import data_fields
from nbdebug.run.model import Array, Opaque
from nbdebug.run.run import Run

# The only classes that a file can make.
RECORDS: dict[str, type] = {
    kind.__name__: kind
    for module in (model, source, summary)
    for kind in vars(module).values()
    if isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields"))
} | {"Run": Run}
# Classes that may be an op's argument, as in `astype(float)`.
_CLASSES: dict[str, type] = {
    f"{kind.__module__}.{kind.__name__}": kind
    for kind in (int, float, complex, bool, str, bytes, object, *vars(np).values())
    if isinstance(kind, type) and (kind.__module__ == "builtins" or issubclass(kind, np.generic))
}
_LARGEST_INTEGER = 2**64


class Encoder:
    def __init__(self, pools: ArrayPools) -> None:
        self._pools = pools
        self._entries: list[list[Any]] = []
        self._fields: dict[str, tuple[str, ...]] = {}
        self._known: dict[int, list[int]] = {}  # by id()
        self._alive: list[Any] = []  # so that no id is used twice

    def document(self, run: Run) -> dict[str, Any]:
        root = self._part(run)
        return {"fields": self._fields, "entries": self._entries, "run": root}

    def _part(self, value: Any) -> Any:
        kind = type(value)
        if (
            value is None
            or kind is str
            or kind is bool
            or (kind is int and abs(value) < _LARGEST_INTEGER)
            or (kind is float and math.isfinite(value))
        ):
            return value
        if (reference := self._known.get(id(value))) is None:
            entry = self._entry(value)
            reference = self._known[id(value)] = [len(self._entries)]
            self._entries.append(entry)
            self._alive.append(value)
        return reference

    def _entry(self, value: Any) -> list[Any]:
        kind, part = type(value), self._part
        if RECORDS.get(kind.__name__) is kind:
            names = self._fields[kind.__name__] = data_fields(kind)
            return [kind.__name__, *[part(getattr(value, name)) for name in names]]
        match value:
            case tuple():
                return ["tuple", *map(part, value)]
            case list():
                return ["list", *map(part, value)]
            case dict():
                return ["dict", *[part(item) for pair in value.items() for item in pair]]
            case np.ndarray():
                return self._array_entry(value)
            case np.generic():
                return ["scalar", part(np.asarray(value))]
            case int():
                return ["int", hex(value)]
            case float():
                return ["scalar_item", part(np.asarray(value))]  # which keeps a NaN's bits
            case complex():
                return ["complex", part(value.real), part(value.imag)]
            case bytes():
                return ["bytes", value.decode("latin-1")]
            case str():
                return ["str", str.__str__(value)]
            case slice() | range():
                return [kind.__name__, part(value.start), part(value.stop), part(value.step)]
            case np.dtype():
                return self._dtype_entry(value)
            case type() if (name := f"{value.__module__}.{value.__name__}") in _CLASSES:
                return ["class", name]
        return ["..."] if value is ... else ["opaque", kind.__name__]

    def _array_entry(self, array: Array) -> list[Any]:
        if _is_ml_dtype(array.dtype):
            wide = array.astype(_wide_dtype(array.dtype.name))
            return ["ml_array", self._part(array.dtype), self._part(wide)]
        if not array.dtype.hasobject and array.itemsize:
            return ["array", *self._pools.add(array)]
        items = array.ravel().tolist()  # .npy would pickle these
        return ["items", self._part(array.dtype), self._part(array.shape), self._part(items)]

    def _dtype_entry(self, dtype: np.dtype[Any]) -> list[Any]:
        if _is_ml_dtype(dtype):
            return ["ml_dtype", dtype.name]
        if dtype.kind == "T":
            settings = {
                key: getattr(dtype, key) for key in ("na_object", "coerce") if hasattr(dtype, key)
            }
            return ["string_dtype", self._part(settings)]
        if dtype.subdtype:
            return ["subarray_dtype", *map(self._part, dtype.subdtype)]
        return ["dtype", self._part(npy.dtype_to_descr(npy.drop_metadata(dtype)))]


def _is_ml_dtype(dtype: np.dtype[Any]) -> bool:
    """bfloat16, float8 and the like, which .npy cannot name."""
    return bool(dtype.type.__module__.partition(".")[0] == "ml_dtypes")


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
        array = wide.astype(dtype)
    array.flags.writeable = False
    return array


def _array_of_items(dtype: np.dtype[Any], shape: tuple[int, ...], items: list[Any]) -> Array:
    array = np.empty(len(items), dtype)
    for at, item in enumerate(items):
        array[at] = item
    array.flags.writeable = False
    return array.reshape(shape)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "items": _array_of_items,
    "ml_array": _ml_array,
    "ml_dtype": _ml_dtype,
    "scalar": lambda array: array[()],
    "scalar_item": np.ndarray.item,
    "int": lambda text: int(text, 16),
    "complex": complex,
    "bytes": lambda text: str.encode(text, "latin-1"),
    "str": str,
    "slice": slice,
    "range": range,
    "dtype": npy.descr_to_dtype,
    "string_dtype": lambda settings: np.dtypes.StringDType(**settings),
    "subarray_dtype": lambda base, shape: np.dtype((base, shape)),
    "class": lambda name: _CLASSES.get(name) or Opaque(name),
    "...": lambda: ...,
    "opaque": Opaque,
}


def decode(document: Any, arrays: ArrayReader) -> Any:
    builders = dict(_BUILDERS)
    for name, fields in document["fields"].items():
        if name in RECORDS:
            builders[name] = _record_builder(RECORDS[name], fields)
    built: list[Any] = []
    for tag, *parts in document["entries"]:
        if tag == "array":
            built.append(arrays.get(*parts))
        elif builder := builders.get(tag):
            built.append(builder(*[built[p[0]] if type(p) is list else p for p in parts]))
        else:
            built.append(Opaque(tag))  # from a later nbdebug
    return built[document["run"][0]]


def _record_builder(kind: type, names: list[str]) -> Callable[..., Any]:
    known = data_fields(kind)
    if tuple(names) == known and len(known) == len(getattr(kind, "__match_args__", ())):
        return kind

    def build(*parts: Any) -> Any:
        return kind(**{n: part for n, part in zip(names, parts, strict=True) if n in known})

    return build

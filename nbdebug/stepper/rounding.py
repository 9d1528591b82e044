"""The float formats. Those of 16 bits are imitated by rounding, and the others are cast to."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nbdebug.run.errors import unknown
from nbdebug.run.model import Array

# np.float32 narrows what is wider, np.float64 widens what is narrower, and None changes nothing.
Width: TypeAlias = "type[np.floating[Any]] | None"

_NAMES = {
    "float16": ("half", "fp16", "f16"),
    "bfloat16": ("bf16",),
    "float32": ("single", "fp32", "f32"),
    "float64": ("double", "fp64", "f64"),
}


class Format(NamedTuple):
    name: str
    largest: float
    smallest: float  # above zero
    roundoff: float  # the relative error of one rounding

    def round(self, array: Array) -> Array:
        """To the nearest value, ties to even. What is too large becomes inf."""
        if self.name == "float16":
            return array.astype(np.float16).astype(array.dtype)
        single = array.astype(np.float32)
        bits = single.view(np.uint32)
        bits += np.uint32(0x7FFF) + ((bits >> 16) & 1)
        bits &= np.uint32(0xFFFF0000)
        np.copyto(single, np.nan, where=np.isnan(array))  # the carry may have changed a NaN
        return single.astype(array.dtype, copy=False)


FORMATS = {
    "float16": Format("float16", 65504.0, 2.0**-24, 2.0**-11),
    "bfloat16": Format("bfloat16", (2 - 2.0**-7) * 2.0**127, 2.0**-133, 2.0**-8),
}


def format_name(dtype: Any) -> str:
    word = (getattr(dtype, "__name__", None) or str(dtype)).lower().removeprefix("torch.")
    for name, others in _NAMES.items():
        if word in (name, *others):
            return name
    raise unknown("precision", word, _NAMES)


def recast_dtype(dtype: np.dtype[Any], width: Width) -> np.dtype[Any]:
    if width is None or dtype.kind not in "fc":
        return dtype
    new = np.result_type(width, np.complex64 if dtype.kind == "c" else width)
    is_changed = new.itemsize > dtype.itemsize if width is np.float64 else new < dtype
    return new if is_changed else dtype


def recast(value: Any, width: Width) -> Any:
    """An array or a NumPy scalar at this width. Python's own numbers stay as they are."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    dtype = recast_dtype(value.dtype, width)
    return value if dtype == value.dtype else value.astype(dtype)


def is_wide_float(array: Array | None) -> bool:
    return array is not None and array.dtype.kind == "f" and array.dtype.itemsize > 2

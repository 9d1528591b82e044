"""Rounding to the 16-bit float formats, with the result in the array's own dtype."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nbdebug.run.errors import unknown
from nbdebug.run.model import Array

_SYNONYMS = {"half": "float16", "fp16": "float16", "f16": "float16", "bf16": "bfloat16"}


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


_FORMATS = {
    "float16": Format("float16", 65504.0, 2.0**-24, 2.0**-11),
    "bfloat16": Format("bfloat16", (2 - 2.0**-7) * 2.0**127, 2.0**-133, 2.0**-8),
}


def find_format(dtype: Any) -> Format:
    name = getattr(dtype, "__name__", None) or str(dtype)
    name = _SYNONYMS.get(name.lower(), name.lower())
    if name not in _FORMATS:
        raise unknown("precision", name, _FORMATS)
    return _FORMATS[name]


def is_wide_float(array: Array | None) -> bool:
    return array is not None and array.dtype.kind == "f" and array.dtype.itemsize > 2

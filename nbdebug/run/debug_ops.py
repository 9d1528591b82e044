"""Debug ops: what a watch records of a tensor.

DebugIdentity records the value, and DebugNanCount the number of NaNs as int64 of shape [1].
DebugNumericSummary records this float64 vector, for real numbers and bools:

    0        1 if initialised
    1        size
    2        count of NaN
    3        count at or below `lower_bound` (-inf)
    4, 5, 6  counts of the other negatives, zeros and positives
    7        count at or above `upper_bound` (+inf)
    8 to 11  min, max, mean and variance of the finite elements
    12       TensorFlow's number for the dtype
    13 on    the rank, and then the shape

With `mute_if_healthy` it records nothing when entries 2, 3 and 7 are zero. Of a table, the last two
ops read the numeric columns, and count <NA> as NaN.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from nbdebug.run.errors import InputError, unknown
from nbdebug.run.health import check
from nbdebug.run.interrupts import in_own_context
from nbdebug.run.model import Array, Layout
from nbdebug.run.names import IDENTITY
from nbdebug.run.summary import chunks, summarize
from nbdebug.run.tables import Table

NAN_COUNT = "DebugNanCount"
NUMERIC_SUMMARY = "DebugNumericSummary"
ATTRIBUTES = {
    IDENTITY: (),
    NAN_COUNT: (),
    NUMERIC_SUMMARY: ("lower_bound", "upper_bound", "mute_if_healthy"),
}

# TensorFlow's DataType numbers.
DTYPE_CODES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}

_CALL = re.compile(r"\s*(\w*)\s*(?:\((.*)\))?\s*", re.DOTALL)
# With pandas' nullable, sparse and Arrow dtypes, and a table whose columns have several.
_REAL = re.compile(r"(sparse\[)?(float|halffloat|double|u?int(?!erval)|bool|mixed)", re.IGNORECASE)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True, slots=True)
class DebugOp:
    name: str
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    mute_if_healthy: bool = False

    def accepts(self, dtype: str) -> bool:
        real = bool(_REAL.match(dtype))
        return self.name == IDENTITY or real or (self.name == NAN_COUNT and dtype[:7] == "complex")

    def numbers_of(self, table: Table) -> Array:
        """The cells of those columns that it accepts."""
        return table.numbers("biufc" if self.name == NAN_COUNT else "biuf")

    def apply(self, array: Array | None, layout: Layout) -> Array | None:
        """The dump of an array (None: uninitialised), or None if the op is muted."""
        if self.name == NAN_COUNT:
            return np.array([0 if array is None else check(array)[0].nan], np.int64)
        if self.name == NUMERIC_SUMMARY:
            return self._numeric_summary(array, layout)
        return array

    @in_own_context
    def _numeric_summary(self, array: Array | None, layout: Layout) -> Array | None:
        counts = np.zeros(6)
        for piece in () if array is None else chunks(array):
            with np.errstate(all="ignore"):
                values = piece.astype(np.float64)
            nan, low = np.isnan(values), values <= self.lower_bound
            high = ~low & (values >= self.upper_bound)
            rest = values[~(nan | low | high)]
            counts += list(map(np.count_nonzero, (nan, low, rest < 0, rest == 0, rest > 0, high)))
        if self.mute_if_healthy and not counts[[0, 1, 5]].any():
            return None
        summary = None if array is None else summarize(array)
        figures: list[float | None] = [math.inf, -math.inf, math.nan, math.nan]
        if summary is not None and summary.std is not None:
            figures = [summary.min, summary.max, summary.mean, summary.std * summary.std]
        code = DTYPE_CODES.get(layout.dtype.removesuffix("_ref"), 0)
        head = [array is not None, counts.sum()]
        return np.array([*head, *counts, *figures, code, len(layout.shape), *layout.shape], float)


@cache
def parse_debug_op(text: str) -> DebugOp:
    """Read `Name` or `Name(key=value;key=value)`."""
    match = _CALL.fullmatch(text)
    if match is None:
        raise InputError(
            f"Malformed debug op {text!r}. Write {NUMERIC_SUMMARY}(lower_bound=-1;upper_bound=2)."
        )
    name, attributes = match[1], dict[str, float | bool]()
    if name not in ATTRIBUTES:
        raise unknown("debug op", name, ATTRIBUTES)
    for pair in filter(str.strip, (match[2] or "").split(";")):
        key, _, value = map(str.strip, pair.partition("="))
        if key not in ATTRIBUTES[name]:
            raise unknown(f"{name} attribute", key, ATTRIBUTES[name])
        if key in attributes:
            raise InputError(f"{key} is given twice in {text!r}.")
        attributes[key] = _attribute_value(key, value)
    mute = bool(attributes.pop("mute_if_healthy", False))
    return DebugOp(name, mute_if_healthy=mute, **attributes)


def _attribute_value(key: str, text: str) -> float | bool:
    if "," in text:
        raise InputError(f"Separate debug op attributes with semicolons, not commas: {text!r}.")
    try:
        return _TRUTH[text.lower()] if key == "mute_if_healthy" else float(text)
    except (KeyError, ValueError):
        expected = "true or false" if key == "mute_if_healthy" else "a number"
        raise InputError(f"{key} must be {expected}, not {text!r}.") from None

"""The slices and ranges of `pt`, which are parsed and never evaluated."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from nbdebug.run.errors import InputError
from nbdebug.run.model import Array

Range: TypeAlias = tuple[float, float]

_INTEGER = r"\s*([-+]?[0-9]{1,18})?\s*"
_PART = re.compile(rf"{_INTEGER}(?:(:){_INTEGER}(?::{_INTEGER})?)?")
_PAIR = r"[\[(]([^\[\](),]*),([^\[\](),]*)[\])]"
_PAIRS = re.compile(rf"{_PAIR}(?:,{_PAIR})*,?")


class SliceError(InputError, IndexError):
    """The slice does not fit the array."""


def take_slice(value: Array, text: str) -> Array:
    """Index an array with the inside of one bracket: integers, `start:stop:step` and `...`."""
    index = parse_index(text)
    try:
        return value[(*index,) if ... in index else (*index, ...)]
    except (IndexError, ValueError) as error:
        raise SliceError(f"[{text}] does not fit shape {value.shape}: {error}.") from None


def parse_index(text: str) -> list[Any]:
    parts = [] if text.strip() == "()" else text.strip().removesuffix(",").split(",")
    return [_parse_part(part.strip()) for part in parts]


def _parse_part(part: str) -> Any:
    if part in ("...", "…"):
        return ...
    match = _PART.fullmatch(part.replace("−", "-"))
    if not part or match is None:
        raise InputError(
            f"{part!r} is not an index or a slice. Write [0, 2:8:2, ...]; for more, use eval."
        )
    start, stop, step = (int(number) if number else None for number in match.group(1, 3, 4))
    return slice(start, stop, step) if match[2] else start


def parse_ranges(text: str) -> list[Range]:
    """Read `lo,hi`, `[lo,hi]` or `[[lo,hi],...]`."""
    bare = re.sub(r"\s|np\.", "", text).replace("−", "-")
    inner = next((t for t in (bare, bare[1:-1], f"[{bare}]") if _PAIRS.fullmatch(t)), "")
    try:
        ranges = [(float(low), float(high)) for low, high in re.findall(_PAIR, inner)]
    except ValueError:
        ranges = []
    if not ranges or any(map(math.isnan, sum(ranges, ()))):
        raise InputError(f"{text!r} is not a range. Write [0,5] or [[-inf,-1],[1,inf]].")
    for low, high in ranges:
        if low > high:
            raise InputError(f"[{low:g},{high:g}] is empty. Did you mean [{high:g},{low:g}]?")
    return ranges


def within(value: Any, ranges: Sequence[Range]) -> Array:
    """Which elements lie in any range, ends included. The ends are rounded to the value's dtype."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"Ranges apply to real numbers, and this is {array.dtype}.")
    found = np.zeros(array.shape, bool)
    with np.errstate(all="ignore"):
        for low, high in ranges:
            found |= (array >= _end(low, array)) & (array <= _end(high, array))
    return found


def _end(number: float, array: Array) -> Any:
    # 0.1 must match a float32 that prints as 0.1, but 1e6 must not become a float16's inf.
    rounded = array.dtype.type(number) if array.dtype.kind == "f" else np.float64(number)
    return rounded if np.isfinite(rounded) else np.float64(number)

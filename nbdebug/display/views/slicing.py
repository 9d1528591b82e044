"""The plane of an array that a heat map shows, written as in NumPy: `0, :, 10:20`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TypeAlias

from nbdebug.display import formatting
from nbdebug.run.errors import InputError

Plane: TypeAlias = list[int | range]  # for each axis a position or a range; at most two ranges
_INTEGER = r"\s*([-+]?[0-9]{1,18})?\s*"
_PART = re.compile(rf"{_INTEGER}(?:(:){_INTEGER}(?::{_INTEGER})?)?")


def parse_slicing(text: str, shape: Sequence[int], through: Sequence[int] | None = None) -> Plane:
    """The plane for a slicing. Leading axes left over are fixed so that it holds `through`."""
    inner = text.strip().removeprefix("[").removesuffix("]").strip().removesuffix(",")
    parts = [part.strip() for part in inner.split(",")] if inner else []
    if "..." not in parts:
        parts.append("...")
    if len(parts) - 1 > len(shape):
        raise InputError(f"{text!r} has too many indices for shape {formatting.shape(shape)}.")
    at = parts.index("...")
    parts[at : at + 1] = [":"] * (len(shape) - len(parts) + 1)
    plane = [_parse_part(part, axis, shape[axis]) for axis, part in enumerate(parts)]
    for axis, positions in list(free_axes(plane).items())[:-2]:
        plane[axis] = through[axis] if through and through[axis] in positions else positions[0]
    return plane


def _parse_part(part: str, axis: int, length: int) -> int | range:
    match = _PART.fullmatch(part)
    if not match or not part:
        raise InputError(f"{part!r} is not an index or a slice. Write it like 0, :, 10:20.")
    start, stop, stride = (int(n) if n else None for n in match.group(1, 3, 4))
    if not match[2]:
        if start is None or not -length <= start < length:
            raise InputError(f"Index {start} is outside axis {axis}, which has length {length}.")
        return start % length
    positions = range(length)[start:stop:stride] if stride != 0 else range(0)
    if not positions:
        raise InputError(f"{part!r} selects nothing on axis {axis}, which has length {length}.")
    return positions


def free_axes(plane: Plane) -> dict[int, range]:
    return {axis: part for axis, part in enumerate(plane) if isinstance(part, range)}


def as_slice(positions: range) -> slice:
    return slice(positions.start, positions.stop if positions.stop >= 0 else None, positions.step)


def slicing_text(plane: Plane, shape: Sequence[int]) -> str:
    return ", ".join(map(_part_text, plane, shape))


def _part_text(part: int | range, length: int) -> str:
    if isinstance(part, int):
        return str(part)
    if part == range(length):
        return ":"
    text = f"{part.start}:{part.stop if part.stop >= 0 else ''}"
    return text if part.step == 1 else f"{text}:{part.step}"

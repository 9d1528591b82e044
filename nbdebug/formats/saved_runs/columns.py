"""The types that a saved field may have. Each writes, reads and checks a whole column at once.

TEXT, FLAG, INTEGER   A JSON string, boolean or integer. A COUNT is not negative.
NUMBER                A JSON number or, if it is not finite, the 16 hex digits of its bits.
Row("table")          The number of a row of that table, from 0.
Maybe(x)              An x, or null.
Many(x), Group(x, y)  A list of any length, and one of a fixed length.
Map(x, y)             A list of pairs.
VALUE, ARRAY          A free-form value as in values.py, and one that must be an array.
"""

from __future__ import annotations

import math
import reprlib
import struct
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from nbdebug.run.lazy import LazyList

if TYPE_CHECKING:
    from nbdebug.formats.saved_runs.tables import Reader, Writer

Column: TypeAlias = Sequence[Any]


class SchemaError(ValueError):
    """Something is not as the format says. The message is a clause that says what."""


class Kind(Protocol):
    def write(self, values: Column, writer: Writer) -> Column: ...

    def read(self, column: Column, reader: Reader) -> Column: ...


def misfit(value: Any, expected: str) -> SchemaError:
    return SchemaError(f"{reprlib.repr(value)} is not {expected}")


def require_types(column: Column, types: Collection[type], expected: str) -> None:
    if not set(map(type, column)).issubset(types):
        raise misfit(next(value for value in column if type(value) not in types), expected)


def require_instances(values: Column, types: type | tuple[type, ...], expected: str) -> None:
    found = {kind for kind in set(map(type, values)) if issubclass(kind, types)}
    if len(found) != len(set(map(type, values))):
        require_types(values, found, expected)


def require_names(found: Any, names: Collection[str], what: str) -> None:
    if type(found) is not dict:
        raise SchemaError(f"{what} is not an object")
    if unknown := [name for name in found if name not in names]:
        raise SchemaError(f"{what} has the unknown field {reprlib.repr(unknown[0])}")
    if missing := [name for name in names if name not in found]:
        raise SchemaError(f"{what} lacks the field {missing[0]!r}")


def float_bits(value: float) -> str:
    """JSON has no NaN or infinity, and a name would lose a NaN's sign."""
    return struct.pack(">d", value).hex()


def float_of_bits(bits: str) -> float:
    if len(packed := bytes.fromhex(bits)) != 8:
        raise misfit(bits, "a number")
    return float(struct.unpack(">d", packed)[0])


@dataclass(frozen=True)
class Scalar:
    """Values that JSON holds as they are."""

    kind: type
    expected: str
    bounds: tuple[int, int] | None = None
    choices: tuple[str, ...] = ()

    def write(self, values: Column, writer: Writer) -> Column:
        if set(map(type, values)) - {self.kind}:
            values = [value.item() if isinstance(value, np.generic) else value for value in values]
        return self._checked(values)

    def read(self, column: Column, reader: Reader) -> Column:
        return self._checked(column)

    def _checked(self, column: Column) -> Column:
        require_types(column, [self.kind], self.expected)
        if self.bounds and column:
            for value in (min(column), max(column)):
                if not self.bounds[0] <= value < self.bounds[1]:
                    raise misfit(value, self.expected)
        if self.choices and (others := set(column).difference(self.choices)):
            raise misfit(min(others), self.expected)
        return column


def one_of(*choices: str) -> Scalar:
    return Scalar(str, f"one of {', '.join(choices)}", choices=choices)


class Number:
    def write(self, values: Column, writer: Writer) -> Column:
        if set(map(type, values)) - {int, float}:
            require_instances(values, (int, float, np.integer, np.floating), "a number")
            values = [int(v) if isinstance(v, int | np.integer) else float(v) for v in values]
        return [v if type(v) is int or math.isfinite(v) else float_bits(v) for v in values]

    def read(self, column: Column, reader: Reader) -> Column:
        require_types(column, (int, float, str), "a number")
        return [float_of_bits(value) if type(value) is str else value for value in column]


@dataclass(frozen=True)
class Maybe:
    kind: Kind

    def write(self, values: Column, writer: Writer) -> Column:
        return self._around_gaps(values, lambda present: self.kind.write(present, writer))

    def read(self, column: Column, reader: Reader) -> Column:
        return self._around_gaps(column, lambda present: self.kind.read(present, reader))

    @staticmethod
    def _around_gaps(column: Column, convert: Callable[[Column], Column]) -> Column:
        if not (present := [value for value in column if value is not None]):
            return column
        if len(present) == len(column):
            return convert(present)
        converted = iter(convert(present))
        return [None if value is None else next(converted) for value in column]


@dataclass(frozen=True)
class Many:
    """A list of any length, which Python holds as a `container`."""

    kind: Kind
    container: Callable[[Any], Any] = tuple

    def write(self, values: Column, writer: Writer) -> Column:
        require_instances(values, (tuple, list, LazyList), "a list")
        items = list(chain.from_iterable(values))
        written = self.kind.write(items, writer)
        return values if written is items else _regrouped(written, values)

    def read(self, column: Column, reader: Reader) -> Column:
        require_types(column, [list], "a list")
        items = list(chain.from_iterable(column))
        read = self.kind.read(items, reader)
        return list(map(self.container, column if read is items else _regrouped(read, column)))


def _regrouped(items: Column, like: Column) -> Column:
    return [items[start:end] for start, end in pairwise(accumulate(map(len, like), initial=0))]


class Group:
    """A tuple with a type for each place."""

    def __init__(self, *kinds: Kind) -> None:
        self.kinds = kinds

    def write(self, values: Column, writer: Writer) -> Column:
        require_instances(values, (tuple, list, LazyList), "a list")
        return list(zip(*[k.write(part, writer) for k, part in self._parts(values)], strict=True))

    def read(self, column: Column, reader: Reader) -> Column:
        require_types(column, [list], "a list")
        return list(zip(*[k.read(part, reader) for k, part in self._parts(column)], strict=True))

    def _parts(self, column: Column) -> list[tuple[Kind, Column]]:
        if set(map(len, column)) - {size := len(self.kinds)}:
            raise misfit(next(item for item in column if len(item) != size), f"a list of {size}")
        return list(zip(self.kinds, zip(*column, strict=True), strict=False))


class Map:
    """A dict, as a list of pairs."""

    def __init__(self, key: Kind, value: Kind) -> None:
        self._pairs = Many(Group(key, value), dict)

    def write(self, values: Column, writer: Writer) -> Column:
        require_instances(values, dict, "a dict")
        return self._pairs.write([tuple(each.items()) if each else () for each in values], writer)

    def read(self, column: Column, reader: Reader) -> Column:
        found = self._pairs.read(column, reader)
        if sum(map(len, found)) != sum(map(len, column)):
            raise SchemaError("a key is there twice")
        return found


@dataclass(frozen=True)
class Row:
    """A row of another table, by its number. What is shared in memory is shared again."""

    table: str

    def write(self, values: Column, writer: Writer) -> Column:
        return writer.numbers(self.table, values)

    def read(self, column: Column, reader: Reader) -> Column:
        rows = reader.rows.get(self.table, ())
        numbers = Scalar(int, f"a row of {self.table}", (0, len(rows))).read(column, reader)
        return list(map(rows.__getitem__, numbers))


TEXT = Scalar(str, "text")
FLAG = Scalar(bool, "true or false")
INTEGER = Scalar(int, "a whole number", (-(2**127), 2**127))
COUNT = Scalar(int, "a count", (0, 2**127))
NUMBER = Number()

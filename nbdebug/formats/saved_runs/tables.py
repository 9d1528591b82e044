"""From a Run to a JSON document of tables and back, by a schema."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

from nbdebug.formats.saved_runs.arrays import ArrayPools, ArrayReader
from nbdebug.formats.saved_runs.columns import (
    Column,
    Kind,
    SchemaError,
    require_instances,
    require_names,
    require_types,
)


@dataclass(frozen=True)
class Field:
    name: str  # in the file, for good
    kind: Kind
    attribute: str = ""  # in Python, where that differs
    since: int = 0  # files of an earlier revision lack it, and get the class's default

    @property
    def python_name(self) -> str:
        return self.attribute or self.name


class Table:
    """A record type. With no class, a row is the value of its one field."""

    def __init__(self, record: type | None, *fields: Field, unsaved: tuple[str, ...] = ()) -> None:
        self.record, self.fields, self.unsaved = record, fields, unsaved

    def column(self, field: Field, rows: Column) -> Column:
        return list(map(attrgetter(field.python_name), rows)) if self.record else rows

    def builder(self, names: Iterable[str]) -> Callable[..., Any]:
        """Makes a row from the values of the fields that have these saved names."""
        if (record := self.record) is None:
            return lambda value: value
        python_names = {field.name: field.python_name for field in self.fields}
        keywords = [python_names[name] for name in names]
        if keywords == _parameters(record)[: len(keywords)]:
            return record
        return lambda *values: record(**dict(zip(keywords, values, strict=True)))


@cache
def _parameters(record: type) -> list[str]:
    return list(inspect.signature(record).parameters)


class Writer:
    """Fills the tables from the last to the first, since a row refers only to earlier tables."""

    def __init__(self, schema: Mapping[str, Table], arrays: ArrayPools) -> None:
        self.schema, self.arrays = schema, arrays
        self._rows: dict[str, list[Any]] = {name: [] for name in schema}  # keeps each id in use
        self._numbers: dict[str, dict[int, int]] = {name: {} for name in schema}

    def document(self, root: Any) -> dict[str, dict[str, Column]]:
        self.number(next(reversed(list(self.schema))), root)
        document: dict[str, dict[str, Column]] = {}
        for name, table in reversed(list(self.schema.items())):
            del self._numbers[name]
            if not (rows := self._rows[name]):
                continue
            with _in_place(name):
                require_instances(rows, table.record or object, "a record of that type")
            columns = document[name] = {}
            for field in table.fields:
                with _in_place(f"{name}.{field.name}"):
                    columns[field.name] = field.kind.write(table.column(field, rows), self)
        return dict(reversed(document.items()))

    def number(self, table: str, row: Any) -> int:
        known, rows = self._numbers[table], self._rows[table]
        if (number := known.setdefault(id(row), len(rows))) == len(rows):
            rows.append(row)
        return number

    def numbers(self, table: str, values: Column) -> Column:
        known, rows = self._numbers[table], self._rows[table]
        keys = list(map(id, values))
        for key, row in dict(zip(keys, values, strict=True)).items():
            if key not in known:
                known[key] = len(rows)
                rows.append(row)
        return list(map(known.__getitem__, keys))


class Reader:
    def __init__(self, schema: Mapping[str, Table], arrays: ArrayReader, revision: int) -> None:
        self.schema, self.arrays, self._revision = schema, arrays, revision
        self.rows: dict[str, Column] = {}

    def root(self, document: Any) -> Any:
        require_types([document], [dict], "an object of tables")
        if unknown := [name for name in document if name not in self.schema]:
            raise SchemaError(f"it has the unknown table {unknown[0][:50]!r}")
        for name in self.schema:
            if name in document:
                self.rows[name] = self._table(name, document.pop(name))
        if len(roots := self.rows.get(name, ())) != 1:
            raise SchemaError(f"it holds {len(roots)} of {name}, not one")
        return roots[0]

    def _table(self, name: str, stored: Any) -> Column:
        fields = [field for field in self.schema[name].fields if field.since <= self._revision]
        require_names(stored, [field.name for field in fields], name)
        columns: dict[str, Column] = {}
        for field in fields:
            with _in_place(f"{name}.{field.name}"):
                require_types([stored[field.name]], [list], "a column")
                columns[field.name] = field.kind.read(stored.pop(field.name), self)
        if len(set(map(len, columns.values()))) != 1:
            raise SchemaError(f"the columns of {name} differ in length")
        return list(map(self.schema[name].builder(columns), *columns.values()))


@contextmanager
def _in_place(place: str) -> Iterator[None]:
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"in {place}, {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise SchemaError(f"in {place}, a value is malformed: {str(error)[:100]}") from None

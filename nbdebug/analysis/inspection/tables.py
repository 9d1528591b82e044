"""Rows that convert to records and to a DataFrame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol, TypeVar

from nbdebug.run.listing import dataframe


class _NamedRow(Protocol):
    def _asdict(self) -> dict[str, Any]: ...


Row = TypeVar("Row", bound=_NamedRow)


class Table(list[Row]):
    """A list of named tuples. `notes` says what the rows leave out."""

    def __init__(self, rows: Iterable[Row] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(rows)
        self.notes = list(notes)

    def to_records(self) -> list[dict[str, Any]]:
        return [row._asdict() for row in self]

    def to_dataframe(self) -> Any:
        return dataframe(self.to_records())

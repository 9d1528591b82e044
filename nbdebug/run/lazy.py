"""Collections whose items are made when they are looked at. A recorded Run is full of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

T = TypeVar("T")


class LazyList(Sequence[T]):
    """`make` of each of the sources, or the sources themselves.

    The sources are found once, by `find(*arguments)`. `make` is called at each look.
    """

    __slots__ = ("_arguments", "_find", "_make", "_sources")

    def __init__(
        self, make: Callable[[Any], T] | None, find: Callable[..., Sequence[Any]], *arguments: Any
    ) -> None:
        self._make, self._find, self._arguments = make or _same, find, arguments
        self._sources: Sequence[Any] | None = None

    @property
    def sources(self) -> Sequence[Any]:
        if self._sources is None:
            self._sources = self._find(*self._arguments)
        return self._sources

    def __len__(self) -> int:
        return len(self.sources)

    @overload
    def __getitem__(self, at: int) -> T: ...
    @overload
    def __getitem__(self, at: slice) -> list[T]: ...
    def __getitem__(self, at: int | slice) -> T | list[T]:
        if isinstance(at, slice):
            return list(map(self._make, self.sources[at]))
        return self._make(self.sources[at])

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self.sources)

    def __reversed__(self) -> Iterator[T]:
        return map(self._make, reversed(self.sources))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | LazyList) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


def _same(item: Any) -> Any:
    return item

"""Each thread's default graphs and sessions."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from nbdebug.graph.errors import GraphError

if TYPE_CHECKING:
    from nbdebug.graph.graph import Graph
    from nbdebug.graph.session import Session

Item = TypeVar("Item")


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Session] = []


stacks = _Stacks()


@contextmanager
def pushed(stack: list[Item], item: Item) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def require_session() -> Session:
    if not stacks.sessions:
        raise GraphError("There is no default session. Use `with ng.Session():` or pass session=.")
    return stacks.sessions[-1]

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
        self.interactive: Session | None = None


stacks = _Stacks()


@contextmanager
def pushed(stack: list[Item], item: Item) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def require_session() -> Session:
    session = stacks.sessions[-1] if stacks.sessions else stacks.interactive
    if session is None:
        raise GraphError("There is no default session. Use `with ng.Session():` or pass session=.")
    return session

"""The builder's state for one graph: open name scopes, control dependencies and contexts."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from nbdebug.graph.errors import GraphError

if TYPE_CHECKING:
    from nbdebug.graph.graph import Operation, Tensor

_NOT_IN_NAMES = re.compile(r"[^\w.\-/>]")


class Context(Protocol):
    """A branch or a loop that is being built."""

    outer: Context | None

    def admit(
        self, inputs: list[Tensor], controls: list[Operation]
    ) -> tuple[list[Tensor], list[Operation]]:
        """The inputs and control inputs as a node inside must have them."""


@dataclass
class VariableScope:
    name: str = ""
    reuse: bool | str = False
    initializer: Any = None

    def reuse_variables(self) -> None:
        self.reuse = True


class Scopes:
    def __init__(self, taken: Container[str]) -> None:
        self.prefix = ""  # ends in "/" unless it is empty
        self.device = ""
        self.variables = VariableScope()
        self.controls: tuple[Operation, ...] = ()
        self.context: Context | None = None
        # In a function's body: outer tensors, and the arguments that stand for them.
        self.captures: dict[Tensor, Tensor] | None = None
        self._taken = taken
        self._uses: dict[str, int] = {}

    def unique_name(self, name: str) -> str:
        """`name` in the open scope, with a suffix if needed. "a/b/" means exactly "a/b"."""
        if not name or _NOT_IN_NAMES.search(name):
            instead = _NOT_IN_NAMES.sub("_", name) or "node"
            raise GraphError(f"{name!r} cannot name a node or scope. Did you mean {instead!r}?")
        if name.endswith("/") and name[:-1] not in self._taken:
            return name[:-1]
        base = candidate = name[:-1] if name.endswith("/") else self.prefix + name
        count = self._uses.get(base, 0)
        while candidate in self._uses or candidate in self._taken:
            count = max(count, 1)
            candidate = f"{base}_{count}"
            count += 1
        self._uses[candidate] = 1
        self._uses[base] = max(count, 1)
        return candidate

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Open a scope. "a/" reopens exactly that one; None or "" goes back to the top."""
        prefix = name or ""
        if prefix and not prefix.endswith("/"):
            prefix = self.unique_name(prefix) + "/"
        with self.changed(prefix=prefix):
            yield prefix

    @contextmanager
    def changed(self, **fields: Any) -> Iterator[None]:
        before = {key: getattr(self, key) for key in fields}
        vars(self).update(fields)
        try:
            yield
        finally:
            vars(self).update(before)

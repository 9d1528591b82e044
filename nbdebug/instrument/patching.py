"""Replacing members of a library's class or module for the length of a recording."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

Undo: TypeAlias = Callable[[], object]


def patch(owner: Any, **members: Any) -> Undo:
    """Undoing it leaves the owner as it was: a member that it inherited is inherited again."""
    own = {name: vars(owner)[name] for name in members if name in vars(owner)}
    for name, member in members.items():
        setattr(owner, name, member)

    def undo() -> None:
        for name in members:
            setattr(owner, name, own[name]) if name in own else delattr(owner, name)

    return undo

"""Node names for one ONNX graph: unique, with scopes, and fit for debug tensor names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from nbdebug.run.names import UniqueNames

_RESERVED = re.compile(r"[:\[\]`\s]")


def tidy(name: str) -> str:
    """ "/encoder/Add" is "encoder/Add", "input:0" is "input", and "onnx::Add" is "onnx__Add"."""
    return "/".join(filter(None, _RESERVED.sub("_", name.removesuffix(":0")).split("/")))


class NodeNames:
    def __init__(self, value_names: Iterable[str]) -> None:
        self._values = frozenset(value_names)
        self._unique = UniqueNames()

    def take(self, wanted: str, outputs: Collection[str]) -> str:
        """A name that no other node has, and that does not stand for another node's value."""
        while True:
            name = self._unique.take(tidy(wanted) or "node")
            if all(one in outputs or one not in self._values for one in (name, f"{name}:0")):
                return name

    def take_for_weight(self, value_name: str, user: str) -> str:
        """A weight joins its first user's scope, so that each layer counts its own parameters."""
        name, scope = tidy(value_name), tidy(user).rpartition("/")[0]
        if scope and "/" not in name:
            name = f"{scope}/{name.removeprefix(scope.replace('/', '.') + '.')}"
        return self.take(name, [value_name])

"""The nodes of a Run as a tree of scopes, none with more parts than one drawing can hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from nbdebug.display.views.catalog import is_captured, is_unnamed, scope_of, variable_names
from nbdebug.run.model import Node
from nbdebug.run.run import Run

MOST_PARTS = 60
_PARTS_OF_A_SPLIT = 12


@dataclass(slots=True, eq=False)
class Part:
    """A node, or a scope with parts of its own."""

    key: str  # a node's name; a scope's name and a slash
    label: str
    node: Node | None = None
    parts: list[Part] = field(default_factory=list)
    parent: Part | None = None
    size: int = 1
    nanos: int = 0
    order: float = 0  # the mean place of its nodes in execution order

    def ancestors(self) -> Iterator[Part]:
        """From its own scope outwards, to the root."""
        part = self.parent
        while part:
            yield part
            part = part.parent


class ScopeTree:
    def __init__(self, run: Run) -> None:
        ran = [node for node in run.nodes.values() if node.has_tensors]
        self.root = Part("/", "")
        self._scopes = {"": self.root}
        self.leaves: dict[str, Part] = {}
        variables = variable_names(run)
        for order, node in enumerate(ran or run.nodes.values()):
            scope = scope_of(run, node)
            label = node.name.removeprefix(f"{scope}/")
            if is_captured(node) and is_unnamed(node):
                label = variables.get(f"{node.name}:0") or node.expression or label
            leaf = Part(node.name, label, node, nanos=node.totals.nanos, order=order)
            self.leaves[node.name] = leaf
            self._scope(scope).parts.append(leaf)
        for part in reversed(self._scopes.values()):
            _finish(part)
        self.edges = [
            (tail, head)
            for head in self.leaves.values()
            if head.node
            for name in dict.fromkeys([*head.node.inputs, *head.node.control_inputs])
            if (tail := self.leaves.get(name.rpartition(":")[0]) or self.leaves.get(name))
        ]

    def _scope(self, name: str) -> Part:
        if name not in self._scopes:
            outer, _, label = name.rpartition("/")
            parent = self._scope(outer)
            self._scopes[name] = Part(f"{name}/", label)
            parent.parts.append(self._scopes[name])
        return self._scopes[name]


def _finish(scope: Part) -> None:
    """Order and sum a scope's parts, and split too many of them into numbered stretches."""
    parts = sorted(scope.parts, key=lambda part: part.order)
    if len(parts) > MOST_PARTS:
        length = max(math.ceil(len(parts) / _PARTS_OF_A_SPLIT), MOST_PARTS // 3)
        stretches = [parts[at : at + length] for at in range(0, len(parts), length)]
        parts = [
            Part(f"{scope.key}#{at}/", f"{some[0].label} … {some[-1].label}", parts=some)
            for at, some in enumerate(stretches)
        ]
        for stretch in parts:
            _finish(stretch)
    scope.parts = parts
    for part in parts:
        part.parent = scope
    scope.size = sum(part.size for part in parts)
    scope.nanos = sum(part.nanos for part in parts)
    scope.order = sum(part.order * part.size for part in parts) / (scope.size or 1)

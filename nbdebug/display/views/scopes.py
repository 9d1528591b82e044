"""The nodes of a Run as a tree of scopes, none with more parts than one drawing can hold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from nbdebug.analysis.networks import code_of, layer_of, parameter_scopes, scope_of_layer
from nbdebug.display.views.catalog import is_unnamed, scope_of, variable_names
from nbdebug.display.views.earlier import cell_label, cell_number, is_earlier
from nbdebug.ops import is_captured
from nbdebug.run.model import Node
from nbdebug.run.run import Run

MOST_PARTS = 60
_PARTS_OF_A_SPLIT = 12
_FIRST_CELLS, _LAST_CELLS = 3, 1  # of the earlier cells, those that are drawn on their own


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
    is_aside: bool = False  # it stays closed until it is asked for

    def ancestors(self) -> Iterator[Part]:
        """From its own scope outwards, to the root."""
        part = self.parent
        while part:
            yield part
            part = part.parent


class ScopeTree:
    def __init__(self, run: Run, gaps: Mapping[str, str] | None = None) -> None:
        """`gaps` has the words for what a long route leaves out, by the node that comes after."""
        ran = [node for node in run.nodes.values() if node.has_tensors]
        ran = _with_gaps(ran, gaps or {})
        self.root = Part("/", "")
        self._scopes = {"": self.root}
        self.leaves: dict[str, Part] = {}
        variables = variable_names(run)
        parameters = parameter_scopes(ran)
        for order, node in enumerate(ran or run.nodes.values()):
            scope = parameters.get(node) or _layer_scope(run, node) or scope_of(run, node)
            label = node.name.removeprefix(f"{scope}/")
            if is_earlier(node) or (node.kind == "feed" and not node.span):
                label = node.expression or label
            elif is_captured(node) and is_unnamed(node):
                label = variables.get(f"{node.name}:0") or code_of(node) or label
            leaf = Part(node.name, label, node, nanos=node.totals.nanos, order=order)
            self.leaves[node.name] = leaf
            self._scope(scope).parts.append(leaf)
        self._gather_cells({node.name.partition("/")[0] for node in ran if is_earlier(node)})
        for part in reversed(self._scopes.values()):
            _finish(part)
        self.edges = [
            (tail, head)
            for head in self.leaves.values()
            if head.node
            for name in dict.fromkeys([*head.node.inputs, *head.node.control_inputs])
            if (tail := self.leaves.get(name.rpartition(":")[0]) or self.leaves.get(name))
        ]

    def _gather_cells(self, names: set[str]) -> None:
        """Name the scopes of earlier cells, and put the middle ones of many in one."""
        in_order = sorted(names, key=lambda name: (cell_number(name), name))
        cells = {name: self._scopes[name] for name in in_order if name in self._scopes}
        for name, part in cells.items():
            part.label = cell_label(name)
        if len(middle := list(cells)[_FIRST_CELLS:-_LAST_CELLS]) > 1:
            first, last = cell_number(middle[0]), cell_number(middle[-1])
            label = f"Cells {first} to {last}" if first < last else f"Cell {first}"
            parts = [cells[name] for name in middle]
            group = Part("#cells/", label, parts=parts, is_aside=True)
            self.root.parts = [*(part for part in self.root.parts if part not in parts), group]
            self._scopes = {"": self.root, group.key: group} | self._scopes

    def _scope(self, name: str) -> Part:
        if name not in self._scopes:
            outer, _, label = name.rpartition("/")
            parent = self._scope(outer)
            self._scopes[name] = Part(f"{name}/", label)
            parent.parts.append(self._scopes[name])
        return self._scopes[name]


def _with_gaps(nodes: list[Node], gaps: Mapping[str, str]) -> list[Node]:
    """A box for each gap, so that no arrow claims to cross it."""
    found = []
    for node in nodes:
        if node.name in gaps:
            name = f"{node.name.partition('/')[0]}/#gap"
            gap = Node(
                name, "in between", "earlier", expression=gaps[node.name], inputs=node.inputs
            )
            found += [gap, replace(node, inputs=(f"{name}:0",))]
        else:
            found.append(node)
    return found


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


def _layer_scope(run: Run, node: Node) -> str:
    """A library's layers are scopes too, though they add no frame to the stack."""
    scope = scope_of_layer(node.name, layer_of(node)) if layer_of(node) else ""
    return scope if scope not in run.nodes and len(scope) > len(scope_of(run, node)) else ""

"""The data flow of a Run, as the speed rules read it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.run.model import Execution, Layout, Node, Tensor
from nbdebug.run.run import Run

_LONGEST_CODE = 60
_CHUNK = 256


class _Search:
    """Each node's nearest execution from one end of a Run."""

    def __init__(self, executions: Iterable[Execution]) -> None:
        self._rest = iter(executions)
        self._found: dict[Node, Execution] = {}

    def find(self, node: Node) -> Execution | None:
        while node not in self._found and (chunk := list(islice(self._rest, _CHUNK))[::-1]):
            self._found = (
                dict(zip(map(attrgetter("node"), chunk), chunk, strict=True)) | self._found
            )
        return self._found.get(node)


class Flow:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._producers: dict[Node, list[Node]] = {}
        self._firsts, self._lasts = _Search(run.executions), _Search(reversed(run.executions))
        self.ops = [
            node
            for node in run.nodes.values()
            if node.kind == "op" and node.totals.count and node.signatures
        ]

    @cached_property
    def executions(self) -> dict[Node, list[Execution]]:
        """Those that the Run kept."""
        grouped: dict[Node, list[Execution]] = defaultdict(list)
        for execution in self.run.executions:
            grouped[execution.node].append(execution)
        return dict(grouped)

    def first(self, node: Node) -> Execution | None:
        """Its first kept execution, without going through the rest."""
        return self._firsts.find(node)

    def kept(self, node: Node) -> Iterator[Execution]:
        """In order. The rest are grouped only if the first is not enough."""
        if first := self.first(node):
            yield first
            yield from self.executions[node][1:]

    def last(self, node: Node) -> Execution | None:
        return self._lasts.find(node)

    @cached_property
    def consumers(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {}
        for node in self.ops:
            for producer in self.producers(node):
                found.setdefault(producer, []).append(node)
        return found

    def producers(self, node: Node) -> list[Node]:
        """The nodes whose outputs it read, and those whose in-place writes it saw."""
        if node in self._producers:
            return self._producers[node]
        named = (self.run.nodes.get(name.rpartition(":")[0]) for name in node.inputs)
        found = self._producers[node] = list(dict.fromkeys(filter(None, named)))
        return found

    def on_cycles(self, nodes: Collection[Node]) -> set[Node]:
        """Those of the nodes whose results come round, through the others, to their inputs."""
        members = set(nodes)
        sources = {node: [p for p in self.producers(node) if p in members] for node in nodes}
        readers = {
            node: [c for c in self.consumers.get(node, ()) if c in members] for node in nodes
        }
        # Kosaraju's two walks: the second finds one strongly connected component at a time.
        seen: set[Node] = set()
        finished = [node for start in nodes for node in _post_order(start, sources, seen)]
        seen.clear()
        cyclic: set[Node] = set()
        for start in reversed(finished):
            component = list(_post_order(start, readers, seen))
            if len(component) > 1 or (component and start in sources[start]):
                cyclic.update(component)
        return cyclic

    def outputs(self, node: Node) -> list[Tensor]:
        return [tensor for tensor in self.run.tensors_by_node.get(node.name, ()) if not tensor.slot]

    def finding(self, node: Node, kind: str, is_material: bool, **details: Any) -> Finding:
        """A finding at a node. Cost belongs to all of its executions, so there is no step."""
        execution = self.first(node)
        first = next(iter(execution.outputs if execution else self.outputs(node)), None)
        place: dict[str, Any] = {
            "tensor": first and f"{first.name}[{first.index}]",
            "file": node.span and node.span.file,
            "line": node.span and node.span.line,
            "span": node.span,
            "expression": node.expression,
            "loop": first and first.loop and first.loop.header,
        }
        return Finding(severity="warning" if is_material else "note", kind=kind, **place | details)


def _post_order(start: Node, edges: dict[Node, list[Node]], seen: set[Node]) -> Iterator[Node]:
    if start in seen:
        return
    seen.add(start)
    path = [(start, iter(edges[start]))]
    while path:
        node, rest = path[-1]
        following = next((other for other in rest if other not in seen), None)
        if following is None:
            path.pop()
            yield node
        else:
            seen.add(following)
            path.append((following, iter(edges[following])))


def may_write(node: Node) -> bool:
    return ops.of(node).writes == "first" or "out" in node.keywords


def one_line(text: str) -> str:
    text = " ".join(text.replace("`", "'").split())
    return text if len(text) <= _LONGEST_CODE else text[: _LONGEST_CODE - 1] + "…"


def describe(layout: Layout) -> str:
    return f"{layout.shape} {layout.dtype}"


def mention(node: Node) -> str:
    """The node's source expression on one line, or its name if it has none."""
    return f"`{' '.join(node.expression.split()) or node.name}`"

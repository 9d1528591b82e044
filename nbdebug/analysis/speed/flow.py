"""The data flow of a Run, as the speed rules read it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

from nbdebug import ops
from nbdebug.analysis import abridging
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.costs import Costs
from nbdebug.run.model import Execution, Layout, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.tables import WITH_COLUMNS

_LONGEST_CODE, _LONGEST_MENTION = 60, 100

T = TypeVar("T")


class Flow:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.explained: set[Node] = set()  # ops whose time some advice has already claimed
        self._producers: dict[Node, list[Node]] = {}
        self._all_ops = [
            node
            for node in run.nodes.values()
            if node.kind == "op" and node.totals.count and node.signatures
        ]
        # Tables have their own rules for shapes, dtypes and views, so arrays' rules skip them.
        # So they do a backward pass, whose ops are not the program's own.
        self.ops = [n for n in self._all_ops if not (_meets_table(n) or ops.is_backward(n))]
        self.table_ops = [n for n in self._all_ops if _meets_table(n)] if run.line_costs else []

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.run)

    def gives_table(self, node: Node) -> bool:
        return any(out.container for each in node.signatures[:1] for out in each.outputs)

    @cached_property
    def executions(self) -> dict[Node, Sequence[Execution]]:
        """Those that the Run kept. Each is made when it is looked at."""
        kept = ((node, self.run.executions_of(node)) for node in self.run.nodes.values())
        return {node: executions for node, executions in kept if executions}

    def first(self, node: Node) -> Execution | None:
        return self.executions[node][0] if node in self.executions else None

    def kept(self, node: Node) -> Iterator[Execution]:
        return iter(self.executions.get(node, ()))

    def last(self, node: Node) -> Execution | None:
        return self.executions[node][-1] if node in self.executions else None

    @cached_property
    def consumers(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {}
        for node in self._all_ops:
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

    def outputs(self, node: Node) -> Sequence[Tensor]:
        """Its first output's tensors. Of a node with no other, each is made when looked at."""
        tensors = self.run.tensors_by_node.get(node.name, ())
        is_alone = {len(each.outputs) for each in node.signatures} == {1}
        if is_alone and tensors and not (tensors[0].slot or tensors[-1].slot):
            return tensors
        return [tensor for tensor in tensors if not tensor.slot]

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


def _meets_table(node: Node) -> bool:
    first = node.signatures[0]
    return any(layout.container for layout in (*first.inputs, *first.outputs))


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


def sample(items: Sequence[T], count: int) -> list[T]:
    """The first and the last `count`, and about as many from between them, in order."""
    if len(items) <= 3 * count:
        return list(items)
    return [*items[:count], *items[count : -count : len(items) // count | 1], *items[-count:]]


def may_write(node: Node) -> bool:
    return ops.of(node).writes == "first" or "out" in node.keywords


def one_line(text: str, most: int = _LONGEST_CODE) -> str:
    return abridging.one_line(text.replace("`", "'"), most)


def describe(layout: Layout) -> str:
    """A frame's columns have dtypes of their own, so it goes by its class."""
    has_one = layout.container not in WITH_COLUMNS and layout.dtype != "labels"
    return " ".join(filter(None, [str(layout.shape), layout.container, layout.dtype * has_one]))


def mention(node: Node) -> str:
    """The node's source expression on one line, or its name if it has none."""
    text = node.expression.replace("\\\n", "\n")
    return f"`{one_line(text, _LONGEST_MENTION) or node.name}`"

"""Where a tensor came from and where it went, for the rules about values."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any, TypeAlias

from nbdebug import ops
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.speed.flow import Flow
from nbdebug.run.model import Argument, Event, Execution, Node, Rewritten, Tensor

Operand: TypeAlias = Tensor | Rewritten
_WRITERS = ops.family("fill sort shuffle copyto fill_diagonal add.at")
_LONGEST_CHAIN = 5_000


def tensor_of(operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Rewritten) else operand


def is_operand(argument: Argument) -> bool:
    return isinstance(argument, Tensor | Rewritten)


def data_arguments(execution: Execution) -> tuple[Argument, ...]:
    """The arguments that the result is made of: not a store's target and index, nor keywords."""
    node, arguments = execution.node, execution.arguments
    if ops.is_store(node):
        return arguments[2:]
    return (
        arguments[:2] if ops.is_update(node) else arguments[: len(arguments) - len(node.keywords)]
    )


def may_write(node: Node) -> bool:
    is_statement = ops.is_store(node) or ops.is_update(node)
    return is_statement or "out" in node.keywords or node.op_type in _WRITERS


def target_of(execution: Execution) -> Operand | None:
    """The array that a store, an update or a call with `out` wrote to."""
    node, arguments = execution.node, execution.arguments
    if not may_write(node) or not arguments:
        return None
    if "out" in node.keywords:
        target = keyword(execution, "out")
    else:
        target = arguments[2 if ops.is_update(node) and len(arguments) == 4 else 0]
    is_copy = node.op_type in _WRITERS and execution.allocated_bytes  # `np.sort`, not `a.sort`
    return target if is_operand(target) and tensor_of(target).shape and not is_copy else None


def keyword(execution: Execution, name: str, position: int | None = None) -> Argument:
    keywords, arguments = execution.node.keywords, execution.arguments
    count = len(arguments) - len(keywords)
    if name in keywords and count >= 0:
        return arguments[count + keywords.index(name)]
    return arguments[position] if position is not None and position < count else None


class Lineage(Flow):
    def events(self, kind: str) -> list[Event]:
        return [event for event in self.run.events if event.kind == kind]

    def maker(self, operand: Operand) -> Execution | None:
        """The execution that gave a tensor, if the Run kept it."""
        return self.run.execution(tensor_of(operand).execution_id)

    def of_type(self, types: Collection[str]) -> list[Node]:
        return [node for op, nodes in self._by_type.items() if op in types for node in nodes]

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        grouped: dict[str, list[Node]] = {}
        for node in self.ops:
            grouped.setdefault(ops.operation(node), []).append(node)
        return grouped

    def readers(self, node: Node) -> list[Node]:
        return self.consumers.get(node, [])

    def downstream(self, node: Node, through: Collection[str] | None = None) -> Iterator[Node]:
        """Nodes that read this one's result, directly or by way of ops of the given types."""
        return _walk(node, self.readers, through)

    def upstream(self, node: Node, through: Collection[str] | None = None) -> Iterator[Node]:
        return _walk(node, self.producers, through)

    def back(
        self, tensor: Tensor, choose: Callable[[Execution, Tensor], Operand | None]
    ) -> list[Tensor]:
        """A tensor and its ancestors, nearest first, for as long as `choose` names the next."""
        chain = [tensor]
        while len(chain) < _LONGEST_CHAIN:
            # A long loop drops most executions, and its first then stands for them.
            execution = self.maker(chain[-1]) or self.first(chain[-1].node)
            if execution is None or (operand := choose(execution, chain[-1])) is None:
                break
            chain.append(tensor_of(operand))
        return chain

    def line_of(self, node: Node, seen_from: Node | None = None) -> str:
        """ "line 7", with the cell or file where that is another one; else the node's name."""
        if node.span is None:
            return f"node `{node.name}`"
        here = seen_from.span if seen_from else None
        source = self.run.sources.get(node.span.file)
        elsewhere = source is not None and here is not None and here.file != node.span.file
        return f"line {node.span.line}" + (f" of {source.label}" if source and elsewhere else "")


def finding_at(
    subject: Tensor | Execution, severity: Severity, kind: str, message: str, **details: Any
) -> Finding:
    node, span = subject.node, subject.node.span
    tensor = subject if isinstance(subject, Tensor) else next(iter(subject.outputs), None)
    passes = [[loop.header, number] for loop, number in subject.passes]
    place: dict[str, Any] = {
        "tensor": tensor and f"{tensor.name}[{tensor.index}]",
        "file": span and span.file,
        "line": span and span.line,
        "span": span,
        "expression": node.expression,
        "loop": subject.loop and subject.loop.header,
        "step": subject.step,
    }
    order = subject.execution_id if isinstance(subject, Tensor) else subject.id
    known = {"node": node.name, "execution": order, "passes": passes}
    details["evidence"] = known | details.get("evidence", {})
    return Finding(severity=severity, kind=kind, message=message, **place | details)


def _walk(
    start: Node, neighbours: Callable[[Node], list[Node]], through: Collection[str] | None
) -> Iterator[Node]:
    seen: set[Node] = set()
    queue = deque([start])
    while queue:
        for node in neighbours(queue.popleft()):
            if node not in seen:
                seen.add(node)
                yield node
                if through is None or ops.operation(node) in through:
                    queue.append(node)

"""Where a tensor came from and where it went, for the rules about values."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any, TypeAlias

from nbdebug import ops
from nbdebug.analysis.faults.statements import Statement, statement_of
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.speed.flow import Flow, may_write
from nbdebug.run.model import Argument, Event, Execution, Node, Rewritten, Tensor, operands_in
from nbdebug.run.run import Run

Operand: TypeAlias = Tensor | Rewritten
# The ops with which people look at a value.
_LOOKING = (
    *("comparison", "finite_test", "layout", "logical", "ranking", "reduction", "reshape"),
    *("selection", "sink", "skips_nan", "statistic"),
)
_ALSO_LOOKING = ops.family(
    """Abs Round round Transpose tolist format repr str int
    describe sort_values sort_index groupby unique table_to_dict table_tolist"""
)
_IN_PYTORCH = {"axis": "dim", "keepdims": "keepdim"}
_LONGEST_CHAIN = 5_000


def tensor_of(operand: Operand) -> Tensor:
    return operand.tensor if isinstance(operand, Rewritten) else operand


def is_operand(argument: Argument) -> bool:
    return isinstance(argument, Tensor | Rewritten)


def data_arguments(execution: Execution) -> tuple[Argument, ...]:
    """The arguments that the result is made of: not a store's target and index, nor keywords."""
    return execution.arguments[roles_of(execution).data]


def roles_of(execution: Execution) -> ops.Roles:
    return ops.roles(execution.node, execution.arguments)


def target_of(execution: Execution) -> Operand | None:
    """The array that a store, an update or a call with `out` wrote to."""
    at = roles_of(execution).target if may_write(execution.node) else None
    target = None if at is None else execution.arguments[at]
    return target if target and is_operand(target) and tensor_of(target).shape else None


def keyword(execution: Execution, name: str, position: int | None = None) -> Argument:
    spelling = name if name in execution.node.keywords else _IN_PYTORCH.get(name, name)
    return ops.argument(execution.node, execution.arguments, spelling, position)


class Lineage(Flow):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.steps_back: dict[Any, Any] = {}  # many traces go down the same long loop
        self.trial_starts: dict[Node, list[int]] = {}
        self._statements: dict[Node, Statement | None] = {}

    def events(self, kind: str) -> list[Event]:
        return [event for event in self.run.events if event.kind == kind]

    @cached_property
    def inherited(self) -> dict[int, dict[str, Any]]:
        """What is known of feeds that earlier cells left, by execution id."""
        return {event.execution.id: event.details for event in self.events("inherited")}

    @cached_property
    def variables(self) -> dict[int, dict[str, float]]:
        """The numbers that the enclosing call was given, by execution id."""
        return {event.execution.id: event.variables for event in self.run.events if event.variables}

    @cached_property
    def table_events(self) -> dict[Node, list[Event]]:
        """Where ops on labelled tables read or gave gaps and infs."""
        found: dict[Node, list[Event]] = {}
        for event in self.events("nonfinite"):
            if "routes" in event.details:
                found.setdefault(event.execution.node, []).append(event)
        return found

    def has_raised(self, execution: Execution) -> bool:
        return any(event.execution is execution for event in self.events("exception"))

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

    def indices(self, node: Node) -> list[Node]:
        """The producers of the index of a subscript or a `take`."""
        first = self.first(node)
        if first is None or ops.operation(node) not in ("GetItem", "SetItem", "GatherV2"):
            return []
        return [tensor_of(operand).node for operand in operands_in(first.arguments[1:2])]

    def statement(self, node: Node) -> Statement | None:
        if node not in self._statements:
            source = self.run.sources.get(node.span.file) if node.span else None
            self._statements[node] = statement_of(node, source)
        return self._statements[node]

    def is_same_statement(self, first: Node, second: Node) -> bool:
        one, other = self.statement(first), self.statement(second)
        return one.place == other.place if one and other else f"{first.name}:0" in second.inputs

    def is_glance(self, node: Node, at: Node | None = None) -> bool:
        """Whether an op only looks at a value, as in `print(x.min())`, or draws it.

        A look in the statement that made the value, `at`, is that statement's own result.
        """
        is_plot = ops.is_a(node, "plot")
        if not (is_plot or _may_look(node)) or (at and self.is_same_statement(at, node)):
            return False
        if is_plot:
            return True
        statement = self.statement(node)
        if statement is None or statement.value == "used":
            return False
        rest = [each for each in self.downstream(node) if self.is_same_statement(node, each)]
        rest = [each for each in rest if not ops.is_backward(each)]
        ends = [each.span[3:] for each in (node, *rest) if each.span]
        return all(map(_may_look, rest)) and (statement.call is None or statement.call in ends)

    def uses(self, node: Node) -> list[Node]:
        """Its readers, but for glances and backward ops. Only these show what the program means."""
        readers = (each for each in self.readers(node) if "forward" not in each.attributes)
        return [each for each in readers if not self.is_glance(each, node)]

    def used_by(self, node: Node, through: Collection[str] | None = None) -> list[Node]:
        return list(_walk(node, self.uses, through))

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


def _may_look(node: Node) -> bool:
    is_listed = ops.is_a(node, *_LOOKING) or ops.operation(node) in _ALSO_LOOKING
    return is_listed and not (may_write(node) or ops.is_graph_node(node) or ops.is_a(node, "plot"))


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
        "phase": "backward" if ops.is_backward(node) else ops.framework_of(node) and "forward",
    }
    if task := subject.task:
        place |= {"loop": None, "step": None, "device": task.device, "task": task.key}
        passes = passes[1:]
    order = subject.execution_id if isinstance(subject, Tensor) else subject.id
    known = {"node": node.name, "execution": order, "passes": passes}
    details["evidence"] = known | details.get("evidence", {})
    if node.attributes.get("checked") == "late" and kind in ("nan", "inf"):
        details["count"] = details["first_index"] = None  # only that it has some is known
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

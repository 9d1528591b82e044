"""What must hold between a Run's records, beyond the type of each field."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from nbdebug.formats.saved_runs.columns import SchemaError
from nbdebug.run.run import Run


def check_consistency(run: Run) -> None:
    if problem := next(_problems(run), None):
        raise SchemaError(problem)


def _problems(run: Run) -> Iterator[str]:
    nodes = set(run.nodes.values())
    for name, node in run.nodes.items():
        if node.name != name:
            yield f"the node {node.name!r} is listed as {name!r}"
        if (span := node.span) and span.end_line < span.line:
            yield f"the span of {name!r} ends before it starts"
    for alias, (name, _) in run.aliases.items():
        if name not in run.nodes:
            yield f"{alias!r} stands for {name!r}, which is no node"
    for tensor in run.all_tensors:
        if tensor.node not in nodes:
            yield f"the node of {tensor.name!r} is not listed"
        if tensor.value is not None and tensor.value.shape != tensor.layout.shape:
            yield f"the value of {tensor.name!r} is not of its shape"
    for execution in run.executions:
        node = execution.node
        if node not in nodes:
            yield f"the node {node.name!r} ran, and is not listed"
        for output in execution.outputs:
            if output.node is not node or output.execution_id != execution.id:
                yield f"{output.name!r} is an output of an execution that did not make it"
    if any(first.id >= second.id for first, second in pairwise(run.executions)):
        yield "the executions are out of order"

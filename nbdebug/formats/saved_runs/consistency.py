"""What must hold between a Run's records, beyond the type of each field."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from nbdebug.formats.saved_runs.columns import SchemaError
from nbdebug.run.run import Run
from nbdebug.run.tables import Table

_MOST_LINES = 1_000_000  # of one statement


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
        if tensor.table is not None and not _is_whole(tensor.table, tensor.shape):
            yield f"the table of {tensor.name!r} does not fit its shape"
    for execution in run.executions:
        node = execution.node
        if node not in nodes:
            yield f"the node {node.name!r} ran, and is not listed"
        for output in execution.outputs:
            if output.node is not node or output.execution_id != execution.id:
                yield f"{output.name!r} is an output of an execution that did not make it"
    for line in run.line_costs.lines if run.line_costs else ():
        if not line.stack or not 0 <= line.end_line - line.stack[-1].line < _MOST_LINES:
            yield "a timed line has no place in the source"
    if any(first.id >= second.id for first, second in pairwise(run.executions)):
        yield "the executions are out of order"


def _is_whole(table: Table, shape: tuple[int, ...]) -> bool:
    """Whether every column is there once, with as many values as it has labels."""
    width, lengths = table.names.length, [axis.length for axis in table.axes]
    places = [place for block in table.blocks for place in block.places.ravel().tolist()]
    if table.shape != shape or len(lengths) != len(table.lengths):
        return False
    if table.coordinates is not None:
        lengths = (
            [table.coordinates.shape[-1]] if table.coordinates.shape[:-1] == (len(shape),) else []
        )
    for block in table.blocks:
        expected = (
            len(block.places),
            *(lengths[at] if at < len(lengths) else -1 for at in block.axes),
        )
        if any(part is not None and part.shape != expected for part in (block.values, block.gaps)):
            return False
    axes = (*table.axes, table.names)
    return (
        sorted(places) == list(range(width))
        and table.nan.shape == table.inf.shape == (width,)
        and table.is_sparse == (table.coordinates is not None)
        and all(type(axis.span) is range or axis.span is None for axis in axes)
        and all(level.values.shape == (1, axis.length) for axis in axes for level in axis.levels)
    )

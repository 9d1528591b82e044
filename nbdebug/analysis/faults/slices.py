"""Slices that are worked on as if they were copies, and so change the array behind them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, finding_at, roles_of, target_of, tensor_of
from nbdebug.analysis.faults.second_names import Alias
from nbdebug.run.model import Execution, Node, Rewritten, operands_in

_VIEWS = ops.members("view") - {"View"}  # iterating over rows is how one edits them


def edited_slices(lineage: Lineage, writers: list[Node]) -> Iterator[Alias]:
    """A write that is meant for the array behind a view has no further use for the view."""
    edits: dict[Node, list[Node]] = {}
    views: dict[Node, Node] = {}
    for writer in writers:
        execution = next(lineage.kept(writer))
        target = target_of(execution)
        assert target is not None
        view = views.get(tensor_of(target).node, tensor_of(target).node)
        if view.op_type in _VIEWS and not view.totals.allocated_bytes and _edits(execution):
            views[writer] = view
            edits.setdefault(view, []).append(writer)
    for view, writes in edits.items():
        if alias := _edited_slice(lineage, view, writes):
            yield alias


def _edits(write: Execution) -> bool:
    """Whether it changes the values that a named view holds, rather than filling or indexing it."""
    if ops.is_store(write.node):
        return any(tensor.dtype == "bool" for tensor in write.inputs[1:2])
    if ops.is_update(write.node):
        return not roles_of(write).is_part
    return ops.is_a(write.node, "local")  # a sort or a shuffle


def _edited_slice(lineage: Lineage, view: Node, writes: list[Node]) -> Alias | None:
    taken = lineage.first(view)
    if taken is None or not taken.inputs or ops.is_a(taken.inputs[0].node, "blank"):
        return None
    handles = {view, *writes}
    readers = dict.fromkeys(r for w in writes for r in lineage.readers(w) if r not in handles)
    of_view = [r for r in readers if any(t.node in handles for t in _last(lineage, r).inputs)]
    results = [reader for reader in of_view if _has_its_own_result(lineage, reader, handles)]
    if not results:
        return None
    # Overlap-add also writes through overlapping slices, but makes no new array of each.
    makes_arrays = any(reader.totals.allocated_bytes for reader in results)
    is_overlap = makes_arrays and _overlaps_itself(lineage.executions[view])
    if is_overlap:
        effect = "The next slice overlaps this one, and starts from the changed values."
    elif view.totals.count == 1 == writes[0].totals.count:
        later = (r for r in readers if r not in of_view and _reads_whole(lineage, r, taken))
        if (reader := next(later, None)) is None:
            return None
        effect = f"{words.code(reader)} on {lineage.line_of(reader, writes[0])} reads the result."
    else:
        return None
    name, code = words.label(taken, taken.arguments[0]), words.code(view)
    # A function that edits a slice of its caller's array does so out of the caller's sight.
    whole = taken.inputs[0].node
    is_foreign = len(writes[0].stack) > (1 if whole.kind == "feed" else len(whole.stack))
    return Alias(
        lineage,
        lineage.executions[writes[0]][0],
        name,
        f"changes `{name}` too, of which {code} is a view. {effect}",
        words.told(finding_at(taken, "note", "origin", "It is a view, not a copy.")),
        f"Unless that is meant, take a copy: `{code.strip('`')}.copy()`.",
        "slice" if is_overlap or is_foreign else "own slice",
    )


def _last(lineage: Lineage, node: Node) -> Execution:
    return lineage.executions[node][-1]


def _has_its_own_result(lineage: Lineage, reader: Node, handles: set[Node]) -> bool:
    """Whether what it makes of the view is kept or computed with, and not just written back."""
    is_written_back = not handles.isdisjoint({reader, *lineage.downstream(reader)})
    return not is_written_back and not lineage.is_glance(reader)


def _overlaps_itself(takings: Sequence[Execution]) -> bool:
    """Whether a window that moves along one array comes over elements that it has had before."""
    for first, second in pairwise(takings):
        if first.node.op_type != "GetItem" or not (first.inputs and second.inputs):
            return False
        keys = [each.arguments[1] for each in (first, second)]
        if first.inputs[0] is not second.inputs[0] or any(type(key) is not slice for key in keys):
            continue
        try:
            one, other = (range(first.inputs[0].shape[0])[key] for key in keys)
        except TypeError:  # a bound was not kept
            return False
        if len(one) == len(other) > 0 and one != other and other[0] in one:
            return True
    return False


def _reads_whole(lineage: Lineage, reader: Node, taken: Execution) -> bool:
    execution = _last(lineage, reader)
    is_read = ops.operation(reader) not in ops.MOVES and not target_of(execution)
    return is_read and any(
        isinstance(operand, Rewritten) and operand.tensor is taken.inputs[0]
        for operand in operands_in(execution.arguments)
    )

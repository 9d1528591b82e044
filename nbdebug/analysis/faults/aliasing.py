"""In-place writes that change an array which the program had put aside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, finding_at, target_of, tensor_of
from nbdebug.analysis.faults.second_names import Alias, second_names, writer_of
from nbdebug.analysis.faults.slices import edited_slices
from nbdebug.analysis.speed.flow import may_write
from nbdebug.run.model import Event, Execution, Node, Rewritten, Tensor, operands_in

_DIFFERENCES = ("Sub", "allclose", "isclose", "array_equal")
_JOINS = ops.members("join") | {"array", "asarray", "Mean"}
_FEWEST_COPIES = 4
_IS_VIEW = "It is a view, not a copy."


def changed_aliases(lineage: Lineage) -> Iterator[Alias]:
    writers = [node for node in lineage.ops if may_write(node)]
    writers = [node for node in writers if (one := lineage.first(node)) and target_of(one)]
    if not writers:
        return
    views = (_saved_view(lineage, event, writers) for event in lineage.events("changed_view"))
    yield from filter(None, views)
    yield from _swapped_rows(lineage)
    yield from second_names(lineage, writers)
    yield from _self_differences(lineage)
    yield from _repeated_items(lineage)
    yield from edited_slices(lineage, writers)


def _saved_view(lineage: Lineage, event: Event, writers: list[Node]) -> Alias | None:
    reader = event.execution
    operand = list(operands_in(reader.arguments))[event.details["operand"]]
    assert isinstance(operand, Rewritten)
    view, writer = operand.tensor, operand.write.node
    taken = lineage.first(view.node)
    if taken is None or not taken.inputs or _is_written_through(lineage, view.node, writers):
        return None
    if view.node.totals.allocated_bytes:  # an index list copies, though its result has a base
        return None
    is_whole = _is_whole(taken)
    is_swap = event.details["replaced"] and _is_stored_back(reader, operand)
    is_sure = is_swap or (is_whole and bool(view.passes)) or _is_taken_from_itself(lineage, reader)
    is_likely = is_whole or _outlives_its_pass(view, operand.write, reader)
    if not (is_sure or is_likely):
        return None
    writes = lineage.executions[writer]
    write = next((each for each in writes if each.id > taken.id), writes[-1])
    name, line = words.label(reader, operand), lineage.line_of(view.node, writer)
    if reader.node.kind == "final":
        name = reader.node.expression
    return Alias(
        lineage,
        write,
        name,
        f"changes `{name}` too, a view of the same memory taken on {line}.",
        words.told(finding_at(taken, "note", "origin", _IS_VIEW)),
        f"Take a copy: `{words.one_line(view.node.expression)}.copy()`.",
        "values" if is_sure else "part",
    )


def _is_whole(view: Execution) -> bool:
    """Whether a view shows the same array the same way, which only a copy has a reason to."""
    if not view.outputs or view.outputs[0].shape != view.inputs[0].shape:
        return False
    if view.node.op_type != "GetItem":
        is_same = view.node.op_type == "view" and view.outputs[0].dtype == view.inputs[0].dtype
        return is_same and bool(view.passes)  # made once, it may be a read-only handle
    key = view.arguments[1]
    return all(item in (..., slice(None)) for item in (key if type(key) is tuple else (key,)))


def _is_taken_from_itself(lineage: Lineage, reader: Execution) -> bool:
    """`a[0] - before`, where `before` is `a[0]` too."""
    if ops.operation(reader.node) not in _DIFFERENCES or len(reader.inputs) != 2:
        return False
    first, second = map(lineage.maker, reader.inputs)
    if not (first and second and first.node.op_type == second.node.op_type == "GetItem"):
        return False
    is_same_array = first.inputs[0].shape == second.inputs[0].shape
    result = reader.outputs[0].value if reader.outputs else None
    is_nil = result is not None and not result.any()
    return is_same_array and is_nil and first.arguments[1] == second.arguments[1]


def _swapped_rows(lineage: Lineage) -> Iterator[Alias]:
    """`a[i], a[j] = a[j], a[i]`: the first store overwrites the view that the second one reads."""
    stores = lineage.of_type({"SetItem"})
    lines = Counter(node.span[:2] for node in stores if node.span)
    for node in (node for node in stores if node.span and lines[node.span[:2]] > 1):
        for second in lineage.kept(node):
            view, first = second.arguments[2], lineage.run.execution(second.id - 1)
            if not isinstance(view, Tensor) or view.op_type != "GetItem" or not view.shape:
                break
            if first is None or not ops.is_store(first.node) or not second.outputs:
                continue
            wanted, stored = view.value, second.outputs[0].value
            if wanted is None or stored is None or view.layout != second.outputs[0].layout:
                continue
            if wanted.tobytes() != stored.tobytes():
                name = words.one_line(view.node.expression)
                yield Alias(
                    lineage,
                    first,
                    name,
                    f"overwrites the view `{name}` before it is stored: both parts end up equal.",
                    finding_at(view, "note", "origin", _IS_VIEW),
                    "Swap with an index list, as in `a[[i, j]] = a[[j, i]]`, which copies.",
                )
                break


def _is_stored_back(reader: Execution, operand: Rewritten) -> bool:
    """The second half of a swap of rows: the view has just been overwritten by the first."""
    is_value = ops.is_store(reader.node) and reader.arguments[2] is operand
    target = reader.arguments[0]
    is_same_array = isinstance(target, Rewritten) and target.write is operand.write
    return is_value and is_same_array and ops.is_store(operand.write.node)


def _outlives_its_pass(view: Tensor, write: Tensor, reader: Execution) -> bool:
    """Whether a view was taken in one pass of a loop that writes, and read after a later one."""
    for taken, written in zip(view.passes, write.passes, strict=False):
        if taken != written:
            is_later = taken.loop is written.loop
            return is_later and reader.node.kind != "final" and view.op_type != "View"
    return False


def _is_written_through(lineage: Lineage, view: Node, writers: list[Node]) -> bool:
    handles = {view, *lineage.downstream(view, ops.SELECTIONS | {"Reshape", "Transpose"})}
    for writer in writers:
        first = lineage.first(writer)
        target = first and target_of(first)
        node = tensor_of(target).node if target else writer
        if node is view or (target and node in handles and not node.totals.allocated_bytes):
            return True
    return False


def _self_differences(lineage: Lineage) -> Iterator[Alias]:
    """`new - old`, where both turn out to be one array that was updated in place."""
    for node in lineage.of_type(_DIFFERENCES):
        last = lineage.last(node)
        kept = lineage.executions[node] if last and _reads_one_array_twice(last) else []
        if last is None or not kept or not all(_reads_one_array_twice(each) for each in kept):
            continue
        names = [words.label(last, each) for each in last.arguments[:1]]
        names += map(words.one_line, node.attributes.get("arguments", ())[1:2])
        writer = writer_of(lineage, last.arguments[0])
        if writer is not None and len(set(names)) == 2:
            both = f"`{names[0]}` and `{names[1]}`"
            yield Alias(
                lineage,
                lineage.executions[writer][0],
                names[1],
                f"changes both {both}. They are one array, so {words.code(node)} on "
                f"{lineage.line_of(node, writer)} never sees a difference.",
                finding_at(kept[0], "note", "origin", f"{both} are the same array."),
                "Keep the old values with `.copy()`.",
            )


def _reads_one_array_twice(execution: Execution) -> bool:
    pair = list(operands_in(execution.arguments[:2]))
    return len(pair) == 2 and tensor_of(pair[0]) is tensor_of(pair[1]) and bool(pair[0] == pair[1])


def _repeated_items(lineage: Lineage) -> Iterator[Alias]:
    """A history in which every entry is the one array that each step updated."""
    for node in lineage.of_type(_JOINS):
        if execution := lineage.last(node):
            items = list(operands_in(execution.arguments[:1]))[1:]
            if len(items) < _FEWEST_COPIES or any(item != items[0] for item in items):
                continue
            writer = writer_of(lineage, items[0])
            if writer is None or writer.totals.count < len(items):
                continue
            name = words.label(execution, execution.arguments[0])
            if name.startswith(("[", "(")):
                continue  # repeated on the spot, as in `[x] * n`
            yield Alias(
                lineage,
                lineage.executions[writer][:2][-1],
                name,
                f"changes every entry of `{name}`: they are all the same array.",
                finding_at(execution, "note", "origin", f"`{name}` holds one array many times."),
                "Append a copy each time: `x.copy()`.",
            )

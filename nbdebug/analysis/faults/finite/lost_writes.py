"""Writes into a copy that nothing reads, where the array that it was taken from was meant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.finite.code import Code, code_of
from nbdebug.analysis.faults.lineage import Lineage, finding_at, target_of, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.flow import may_write
from nbdebug.run.model import Execution, Node

_IN_ONE_STEP = "Index once, in the store itself, as in `a[rows[chosen]] = v` or `a[rows, 2] = v`."
_REMEDIES = {
    "table": "Store in one step: `df.loc[rows, column] = v`.",
    "reshape": "Write through `a.flat[i] = v`, which never copies.",
    "named": "Store it back afterwards, as in `a[rows] = part`.",
}


def lost_writes(lineage: Lineage) -> Iterator[Finding]:
    for event in lineage.events("store_in_temporary"):
        copy, code = event.execution, code_of(lineage.run, event.execution.node)
        is_copy = event.details["copies_on_write"] or copy.allocated_bytes > 0
        if is_copy and code and not code.targets() and ops.is_a(copy.node, "move", "conversion"):
            yield _finding(lineage, copy, copy, "table")
    for node in filter(may_write, lineage.ops):
        if (write := lineage.first(node)) and (finding := _lost(lineage, write)):
            yield finding


def _lost(lineage: Lineage, write: Execution) -> Finding | None:
    node, target = write.node, target_of(write)
    copy = _copy_under(lineage, lineage.maker(target)) if target else None
    if copy is None or _is_read(lineage, copy.node, node):
        return None
    statement, code = lineage.statement(node), code_of(lineage.run, copy.node)
    # A call may hand its target on, as PyTorch's do.
    is_handed_on = statement and statement.value == "used" and not ops.is_a(node, "operator")
    if code is None or is_handed_on:
        return None
    if not lineage.is_same_statement(copy.node, node):
        return _finding(lineage, write, copy, "named") if _dies_unread(code, copy) else None
    kind = "reshape" if ops.is_a(copy.node, "reshape") else ""
    return None if _is_stored_back(code) else _finding(lineage, write, copy, kind)


def _copy_under(lineage: Lineage, execution: Execution | None) -> Execution | None:
    """The op that copied part or all of an array, if this result is that copy or a view of it."""
    while execution and ops.is_a(execution.node, "view") and not execution.allocated_bytes:
        execution = lineage.maker(execution.inputs[0]) if execution.inputs else None
    if execution is None or not execution.inputs or not execution.allocated_bytes:
        return None
    is_copy = ops.is_a(execution.node, "selection", "reshape", "conversion")
    return execution if is_copy and execution.node.op_type not in ("copy", "array") else None


def _is_read(lineage: Lineage, copy: Node, write: Node) -> bool:
    """By any op but writes, and the subscripts that lead to them."""
    for reader in lineage.readers(write):
        ends = lineage.readers(reader) if reader.op_type == "GetItem" else [reader]
        if not (ends and all(may_write(end) and _writes_to(lineage, end, copy) for end in ends)):
            return True
    return False


def _writes_to(lineage: Lineage, write: Node, copy: Node) -> bool:
    execution = lineage.first(write)
    target = target_of(execution) if execution else None
    node = tensor_of(target).node if target else None
    return node is not None and (node is copy or copy in lineage.upstream(node))


def _is_stored_back(copy: Code) -> bool:
    """`a[mask] += v` makes a copy too, and Python stores it back."""
    parent = copy.parent.node
    return isinstance(parent, ast.AugAssign | ast.NamedExpr) or bool(copy.targets())


def _dies_unread(code: Code, copy: Execution) -> bool:
    """A variable that is only written to, and that no later cell can read."""
    match code.targets():
        case [ast.Name(name)] if code.is_in_function or copy.node.totals.count > 1:
            is_shared = any(isinstance(n, ast.Global | ast.Nonlocal) for n in code.syntax.parent)
            return not is_shared and all(map(_leads_to_write, code.reads(name)))
    return False


def _leads_to_write(mention: Code) -> bool:
    """Whether a name is read only within the target of a store, as both are in `a[a < 0] = 0`."""
    code = mention
    while isinstance(code.node, ast.expr):
        node, code = code.node, code.parent
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return ast.unparse(node).startswith(ast.unparse(mention.node) + "[")
    return False


def _finding(lineage: Lineage, write: Execution, copy: Execution, kind: str) -> Finding:
    made = words.code(copy.node)
    if not lineage.is_same_statement(write.node, copy.node):
        made += f" on {lineage.line_of(copy.node, write.node)}"
    source = words.label(copy, copy.arguments[0])
    what = "The store into " if write is copy else ""
    return finding_at(
        write,
        "fault",
        "lost_write",
        f"{made} is a copy, and nothing reads it afterwards. `{source}` does not change.",
        title=f"{what}{words.code(write.node)} changes only a copy{words.when(write)}",
        remedy=_REMEDIES.get(kind, _IN_ONE_STEP),
    )

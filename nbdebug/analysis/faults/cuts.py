"""Where the way from a parameter to the loss leaves autograd's graph."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.syntax import Syntax, syntax_in
from nbdebug.run.model import Node
from nbdebug.run.source import Span

_DETACHERS = ("detach", "detach_", "data")
# Any other op that only moves elements stays in the graph, though it has no backward op of ours.
_NEW_LEAVES = ("tensor", "Tensor", "item", "tolist", "numpy")


class Cut(NamedTuple):
    span: Span
    code: str


def cut_after(lineage: Lineage, parameters: Collection[str]) -> Cut | None:
    """None unless there is just one such place."""
    nodes = lineage.run.nodes
    backward = [node for node in nodes.values() if node.attributes.get("forward") in nodes]
    in_graph = {nodes[node.attributes["forward"]] for node in backward}
    reached = {nodes[node.attributes["forward"]] for node in backward if node.totals.count}
    leads_to_loss = set(reached)
    for last in (node for node in reached if reached.isdisjoint(lineage.readers(node))):
        leads_to_loss.update(lineage.upstream(last))
    queue = [node for node in nodes.values() if node.attributes.get("parameter") in parameters]
    cuts: set[Cut] = set()
    for node in queue:
        for reader in leads_to_loss.intersection(lineage.readers(node)):
            stays = reader in in_graph or _keeps_gradient(reader)
            if detachings := set(_detachings(lineage, node, reader)):
                cuts |= detachings
            elif not stays and reader.span and node in in_graph and _has_no_slope(reader):
                cuts.add(Cut(reader.span, reader.expression))
            elif stays and reader not in reached and reader not in queue:
                queue.append(reader)
                in_graph |= {reader} if node in in_graph else set()
    return cuts.pop() if len(cuts) == 1 else None


def _keeps_gradient(node: Node) -> bool:
    is_torch = ops.framework_of(node) == "torch"
    return is_torch and ops.is_a(node, "move") and node.op_type not in _NEW_LEAVES


def _has_no_slope(node: Node) -> bool:
    """Any other op that is outside the graph was given something that was cut off before."""
    return node.op_type in _NEW_LEAVES or ops.is_a(node, "comparison", "ranking")


def _detachings(lineage: Lineage, node: Node, reader: Node) -> Iterator[Cut]:
    """`detach()` and `.data` are no ops, so they are looked for in the source between the two."""
    made, read = node.span, reader.span
    if not (made and read and made.file == read.file):
        return
    syntax = syntax_in(lineage.run, made.file)
    own = (each for each, span in syntax.span_of.items() if span == made)
    results = [link for each in own for link in _chain(syntax, each)]
    names = {name for each in results for name in _targets(syntax.parent[each])}
    operands = {ast.unparse(each) for each, span in syntax.span_of.items() if _is_in(span, read)}
    for each, span in syntax.span_of.items():
        if not (isinstance(each, ast.Attribute) and each.attr in _DETACHERS):
            continue
        is_between = _start(made) <= _start(span) and _end(span) <= _end(read)
        if not (is_between and (each.value in results or ast.unparse(each.value) in names)):
            continue
        whole = each if each.attr == "data" else syntax.parent[each]
        # A copy that is only kept for a log leaves the tensor as it was.
        is_used = _is_in(span, read) or not operands.isdisjoint(_targets(syntax.parent[whole]))
        if is_used or each.attr == "detach_":
            yield Cut(syntax.span_of[whole], ast.unparse(whole))


def _chain(syntax: Syntax, result: ast.AST) -> Iterator[ast.AST]:
    """It, and the methods called on it. One that changes nothing, as `contiguous()`, is no op."""
    yield result
    method = syntax.parent[result]
    is_method = isinstance(method, ast.Attribute) and method.attr not in _DETACHERS
    if is_method and isinstance(call := syntax.parent[method], ast.Call):
        yield from _chain(syntax, call)


def _targets(statement: ast.AST) -> list[str]:
    return list(map(ast.unparse, statement.targets)) if isinstance(statement, ast.Assign) else []


def _is_in(inner: Span, outer: Span) -> bool:
    return _start(outer) <= _start(inner) and _end(inner) <= _end(outer)


def _start(span: Span) -> tuple[int, int]:
    return span.line, span.column


def _end(span: Span) -> tuple[int, int]:
    return span.end_line, span.end_column

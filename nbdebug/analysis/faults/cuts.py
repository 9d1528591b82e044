"""Where the way from a parameter to the loss leaves autograd's graph."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.syntax import syntax_in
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
            elif not stays and reader.span and node in in_graph:
                cuts.add(Cut(reader.span, reader.expression))
            elif stays and reader not in reached and reader not in queue:
                queue.append(reader)
                in_graph |= {reader} if node in in_graph else set()
    return cuts.pop() if len(cuts) == 1 else None


def _keeps_gradient(node: Node) -> bool:
    is_torch = ops.framework_of(node) == "torch"
    return is_torch and ops.is_a(node, "move") and node.op_type not in _NEW_LEAVES


def _detachings(lineage: Lineage, node: Node, reader: Node) -> Iterator[Cut]:
    """`detach()` and `.data` are no ops, so they are looked for in the source between the two."""
    made, read = node.span, reader.span
    if not (made and read and made.file == read.file):
        return
    syntax = syntax_in(lineage.run, made.file)
    results = [each for each, span in syntax.span_of.items() if span == made]
    for each in results:  # nor is a method that changes nothing, as `contiguous()` may
        method = syntax.parent[each]
        if isinstance(method, ast.Attribute) and method.attr not in _DETACHERS:
            results += [call for call in [syntax.parent[method]] if isinstance(call, ast.Call)]
    holders = (syntax.parent[each] for each in results)
    names = {ast.unparse(name) for each in holders for name in getattr(each, "targets", ())}
    for each, span in syntax.span_of.items():
        if not (isinstance(each, ast.Attribute) and each.attr in _DETACHERS):
            continue
        is_between = made[1:3] <= span[1:3] and span[3:] <= read[3:]
        if not (is_between and (each.value in results or ast.unparse(each.value) in names)):
            continue
        whole = each if each.attr == "data" else syntax.parent[each]
        is_operand = read[1:3] <= span[1:3]
        # `history.append(h.detach())` leaves `h` as it was.
        if is_operand or each.attr == "detach_" or isinstance(syntax.parent[whole], ast.Assign):
            yield Cut(syntax.span_of[whole], ast.unparse(whole))

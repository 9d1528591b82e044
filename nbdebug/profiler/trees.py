"""The unfiltered trees of the scope, graph and code views. Nothing recurses: graphs are deep."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from nbdebug.ops.frameworks import BACKWARD
from nbdebug.profiler.model import BETWEEN_LINES, ROOT, Profile, ProfileNode, Row, Site, producer_of

NO_SOURCE = "(no source)"
_GRADIENT = re.compile(r"gradients/(.+?)_grad/")
_LONGEST_FUNCTION = 19
_by_name = attrgetter("name")


def scope_tree(profile: Profile) -> Row:
    """A row's parent is its name up to the last slash. A parameter's is its layer's scope."""
    root = Row(ROOT)
    rows = {node.name: Row(node.name, (node,)) for node in profile.nodes}
    unplaced = list(rows.values())
    parents = [root]
    while unplaced:
        row = unplaced.pop()
        scope = (row.nodes[0].scope if row.nodes else None) or row.name.rpartition("/")[0]
        parent = rows.get(scope) if scope else root
        if parent is None:
            parent = rows[scope] = Row(scope)
            unplaced.append(parent)
        if not parent.children:
            parents.append(parent)
        parent.children.append(row)
    for parent in parents:
        parent.children.sort(key=_by_name)
    return root


def graph_tree(profile: Profile, starts: Sequence[ProfileNode] | None = None) -> Row:
    """A row's children are its inputs, each under the first consumer to reach it."""
    unplaced = {node.name: node for node in profile.nodes}
    inputs = _producers(unplaced)
    tops = _unconsumed(profile, inputs) if starts is None else starts
    root = Row(ROOT)
    root.children = [Row(node.name, (unplaced.pop(node.name),)) for node in tops]
    for row in root.children:
        _hand_out_inputs(row, inputs, unplaced)
    # Every node of a loop has a consumer. The last to run stands for the loop's result.
    while starts is None and unplaced:
        name, node = unplaced.popitem()
        root.children.append(Row(name, (node,)))
        _hand_out_inputs(root.children[-1], inputs, unplaced)
    return root


def _producers(nodes: dict[str, ProfileNode]) -> dict[str, list[str]]:
    references = {text for node in nodes.values() for text in node.inputs}
    names = {text: text if text in nodes else producer_of(text)[0] for text in references}
    return {name: list(map(names.__getitem__, node.inputs)) for name, node in nodes.items()}


def _unconsumed(profile: Profile, inputs: dict[str, list[str]]) -> list[ProfileNode]:
    consumed = {name for user, names in inputs.items() for name in names if name != user}
    return sorted((node for node in profile.nodes if node.name not in consumed), key=_by_name)


def _hand_out_inputs(
    top: Row, inputs: dict[str, list[str]], unplaced: dict[str, ProfileNode]
) -> None:
    pending = [(top, name) for name in reversed(inputs[top.name])]
    while pending:
        consumer, name = pending.pop()
        if node := unplaced.pop(name, None):
            row = Row(name, (node,))
            consumer.children.append(row)
            pending += [(row, producer) for producer in reversed(inputs[name])]


def code_tree(profile: Profile) -> Row:
    """A row per stack frame. A node is a member of its innermost frame's row."""
    root = Row(ROOT)
    rows: dict[tuple[Any, ...], Row] = {}
    members: dict[Row, list[ProfileNode]] = {}
    for node, stack, suffix in _stacks(profile):
        row = root
        for frame in stack or [(node.name if node.name == BETWEEN_LINES else NO_SOURCE, 0, "")]:
            parent, key = row, (row, suffix, *frame)
            if key not in rows:
                rows[key] = _frame_row(profile, frame, suffix)
                parent.children.append(rows[key])
            row = rows[key]
        members.setdefault(row, []).append(node)
    for row, nodes in members.items():
        row.nodes = nodes
    return root


def _stacks(profile: Profile) -> Iterator[tuple[ProfileNode, Sequence[Sequence[Any]], str]]:
    """Each node with the stack that it is shown under: a gradient takes its forward node's."""
    nodes = {node.name: node for node in profile.nodes}
    gradients: dict[str, list[ProfileNode]] = {}
    for node in sorted(profile.nodes, key=_by_name):
        forward = _forward_name(node)
        if node.origin and node.origin.callee.startswith(BACKWARD) and node.op != "Gradient":
            yield node, node.stack, " (gradient)"
        # A recorded node's time must not vanish for want of a forward node.
        elif forward is None or (node.origin and forward not in nodes):
            yield node, node.stack, ""
        elif forward in nodes:
            gradients.setdefault(forward, []).append(node)
    for forward in sorted(gradients):
        for node in gradients[forward]:
            yield node, nodes[forward].stack, " (gradient)"


def _forward_name(node: ProfileNode) -> str | None:
    # In NumPy code such a name comes from the user's own function and variable.
    if node.line or (node.origin and node.origin.callee):
        return None
    match = _GRADIENT.search(node.name)
    return match[1] if match else None


def _frame_row(profile: Profile, frame: Iterable[Any], suffix: str) -> Row:
    file, line, function = frame
    if file in (BETWEEN_LINES, NO_SOURCE):
        return Row(file + suffix)
    source = profile.sources.get(file)
    label = source.label if source else re.split(r"[/\\]", file)[-1]
    short = function if len(function) <= _LONGEST_FUNCTION else f"{function[:17]}..."
    row = Row(f"{label}:{line}:{short}{suffix}")
    row.site = Site(file, line, function, label, source.line(line).strip() if source else "")
    return row

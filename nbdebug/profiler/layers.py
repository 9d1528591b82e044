"""Where a network's nodes stand in a profile: under which layer, and under which scope."""

from __future__ import annotations

from collections.abc import Sequence

from nbdebug.analysis.networks import layer_of, outwards, parameter_of, phase_of
from nbdebug.profiler.model import BETWEEN_LINES, ROOT, Profile, ProfileNode, Row
from nbdebug.run.model import Node

NO_LAYER = "(no layer)"
OPTIMIZER = "(optimizer)"
OTHER_CODE = "(other code)"


def layer_tree(profile: Profile) -> Row:
    """A row per module, in the order in which they first ran. Its members are its own nodes."""
    root = Row(ROOT)
    members: dict[str, list[ProfileNode]] = {}
    for node in sorted(profile.nodes, key=lambda node: node.op == "Parameter"):
        members.setdefault(_row_name(node), []).append(node)
    rows: dict[str, Row] = {}
    for name in sorted(members, key=lambda name: name in (NO_LAYER, OPTIMIZER, OTHER_CODE)):
        parent = root
        for layer in reversed(list(outwards(name))):
            if layer not in rows:
                rows[layer] = Row(layer, members.get(layer, ()))
                parent.children.append(rows[layer])
            parent = rows[layer]
    return root


def _row_name(node: ProfileNode) -> str:
    if node.origin is None:
        return OTHER_CODE if node.line or node.name == BETWEEN_LINES else NO_LAYER
    if phase_of(node.origin) == "update":  # a step is timed only as a whole
        return OPTIMIZER
    return layer_of(node.origin) or NO_LAYER


def parameter_nodes(nodes: Sequence[Node]) -> set[Node]:
    """One node for each parameter. A tensor of no module is one if an optimizer updates it."""
    own = [node for node in nodes if parameter_of(node)]
    updated = {parameter_of(node) for node in own if phase_of(node) == "update"}
    chosen: dict[str, Node] = {}
    for node in sorted(own, key=lambda node: (node.op_type != "Parameter", phase_of(node))):
        if node.op_type == "Parameter" or parameter_of(node) in updated:
            chosen.setdefault(parameter_of(node), node)
    return set(chosen.values())

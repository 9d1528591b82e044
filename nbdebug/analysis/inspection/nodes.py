"""`ni`, `li` and `lo`: a node and its neighbours, in the part of the graph that the run needed."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from nbdebug.analysis.inspection.dumps import DumpRow, dumps_of, first_dump_time, row_of
from nbdebug.analysis.inspection.tables import Table
from nbdebug.run import listing, lookup
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.model import Node
from nbdebug.run.run import Run

DEFAULT_DEPTH = 20
MOST_TREE_ROWS = 2_000  # shared subtrees repeat, so a tree can be exponentially large
CUT = "..."


class Neighbour(NamedTuple):
    name: str  # with `:slot` for an input from a slot above 0
    op_type: str
    node: str
    is_control: bool


class NodeInfo(NamedTuple):
    node: Node  # has the op type, device, attributes and creation stack
    inputs: list[Neighbour]
    control_inputs: list[Neighbour]
    recipients: list[Neighbour]
    control_recipients: list[Neighbour]
    dumps: Table[DumpRow]


class TreeRow(NamedTuple):
    depth: int
    name: str  # "..." for a branch that was cut
    op_type: str = ""
    is_control: bool = False
    is_cycle: bool = False  # the node is further up this branch, so it is not followed


_Neighbours = dict[str, list[Neighbour]]


def node_info(run: Run, name: str) -> NodeInfo:
    node, inputs, recipients = _locate(run, name)
    tensors = listing.in_view(run, run.tensors_by_node.get(node.name, ()))
    origin = first_dump_time(run)
    sources, targets = inputs[node.name], recipients[node.name]
    return NodeInfo(
        node,
        [other for other in sources if not other.is_control],
        [other for other in sources if other.is_control],
        [other for other in targets if not other.is_control],
        [other for other in targets if other.is_control],
        Table(row_of(dump, origin) for dump in dumps_of(run, tensors)),
    )


def list_inputs(run: Run, name: str, *, control: bool = False, depth: int = 1) -> Table[TreeRow]:
    """The tree of a node's inputs, depth first."""
    node, inputs, _ = _locate(run, name)
    return _tree(node.name, inputs, control, depth)


def list_outputs(run: Run, name: str, *, control: bool = False, depth: int = 1) -> Table[TreeRow]:
    """The tree of a node's recipients, depth first."""
    node, _, recipients = _locate(run, name)
    return _tree(node.name, recipients, control, depth)


def _locate(run: Run, text: str) -> tuple[Node, _Neighbours, _Neighbours]:
    text = text.strip().strip("`")
    if text in run.nodes or text in run.aliases:
        node = run.nodes.get(text) or run.nodes[run.aliases[text][0]]
    else:
        name = lookup.parse_with_or_without_slot(text)[0]._replace(slot=0)
        if not lookup.candidates(run, name):
            raise unknown("node", name.node, [*_needed(run), *run.aliases])
        node = lookup.find_output(run, name)[0]
    needed = _needed(run)
    if node.name not in needed:
        raise InputError(f"{node.name} was not part of this run: the fetches did not need it.")
    return node, *_edges(needed)


def _needed(run: Run) -> dict[str, Node]:
    """The nodes that ran, and those that would have but for a failure or an untaken branch."""
    if run.dump_files:
        return run.nodes
    reached = lookup.needed_by(run.session_call, run.nodes) if run.session_call else set()
    return {name: node for name, node in run.nodes.items() if node.has_tensors or name in reached}


def _edges(nodes: dict[str, Node]) -> tuple[_Neighbours, _Neighbours]:
    inputs: _Neighbours = defaultdict(list)
    recipients: _Neighbours = defaultdict(list)
    data = [(name, node) for node in nodes.values() for name in node.inputs]
    control = [(name, node) for node in nodes.values() for name in node.control_inputs]
    control.sort(key=lambda edge: (edge[0], edge[1].name))
    for is_control, edges in ((False, data), (True, control)):
        for name, target in edges:
            if source := nodes.get(name if is_control else name.rpartition(":")[0]):
                label = name if is_control else name.removesuffix(":0")
                inputs[target.name].append(
                    Neighbour(label, source.op_type, source.name, is_control)
                )
                recipients[source.name].append(
                    Neighbour(target.name, target.op_type, target.name, is_control)
                )
    return inputs, recipients


def _tree(root: str, edges: _Neighbours, control: bool, most: int) -> Table[TreeRow]:
    if most < 1:
        raise InputError(f"The depth must be at least 1, not {most}.")

    def children(name: str, depth: int) -> list[tuple[int, Neighbour]]:
        return [(depth, other) for other in edges[name][::-1] if control or not other.is_control]

    rows: Table[TreeRow] = Table()
    path, pending = [root], children(root, 1)
    while pending and len(rows) < MOST_TREE_ROWS:
        depth, other = pending.pop()
        del path[depth:]
        is_cycle = other.node in path
        rows.append(TreeRow(depth, other.name, other.op_type, other.is_control, is_cycle))
        below = [] if is_cycle else children(other.node, depth + 1)
        if depth < most:
            path.append(other.node)
            pending += below
        elif below:
            rows.append(TreeRow(depth + 1, CUT))
    if pending:
        rows.notes.append(f"The tree stops after {MOST_TREE_ROWS:,} rows. Lower the depth with -d.")
    return rows

"""Adding tensors of earlier cells to a Run, so that its causes lead into those cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nbdebug.run.columns import Columns, columns_of
from nbdebug.run.evidence import Evidence, Index
from nbdebug.run.lazy import LazyList
from nbdebug.run.model import Execution, Loop, Node, Tensor, Totals
from nbdebug.run.source import Source

_LARGEST_VALUE = 16_384  # bytes


def detached(tensor: Tensor, scope: str) -> Tensor:
    """A copy that keeps nothing else of its Run alive, under the name that it has in others."""
    node = tensor.node
    name = node.name if node.kind == "earlier" else f"{scope}/{node.name}"
    own = Node(name, node.op_type, "earlier", node.device, node.callee)
    own.span, own.expression, own.stack = node.span, node.expression, node.stack
    is_small = tensor.has_value and tensor.layout.nbytes <= _LARGEST_VALUE
    missing = "history" if tensor.table else tensor.missing or "history"
    return replace(
        tensor,
        node=own,
        passes=(),
        time=0,
        debug_ops=(),
        debug_values={},
        value=tensor.value if is_small else None,
        missing=tensor.missing if is_small else missing,
        table=tensor.table if is_small else None,
    )


def full_name(tensor: Tensor) -> str:
    """The debug tensor name of this very execution."""
    return f"{tensor.name}[{tensor.index}]"


def put_before(
    run: Evidence, chains: Iterable[Sequence[tuple[Tensor, Source | None]]], readers: Sequence[Node]
) -> None:
    """Each chain has detached tensors and their sources, in order. It ends at a reader."""
    known = {full_name(t): t for node in run.nodes.values() for t in _if_earlier(run, node)}
    nodes, added = dict[str, Node](), list[Tensor]()
    for chain, reader in zip(chains, readers, strict=True):
        previous: Tensor | None = None
        for tensor, source in chain:
            name = tensor.node.name
            node = run.nodes.get(name) or nodes.get(name) or _placed(run, tensor.node, source)
            if name not in run.nodes:
                nodes[name] = node
            if full_name(tensor) not in known:
                added.append(known.setdefault(full_name(tensor), replace(tensor, node=node)))
            _connect(previous, node)
            previous = tensor
        _connect(previous, reader)
    own, first = run.all_tensors, min([0, *(t.execution_id for t in run.all_tensors[:1])])
    for number, tensor in enumerate(added, first - len(added)):
        tensor.execution_id = number
    run.nodes = nodes | run.nodes
    run.all_tensors = LazyList(
        lambda at: added[at] if at < 0 else own[at], range, -len(added), len(own)
    )
    run.reindex(run.index and _Merged(run.index, added))


def _if_earlier(run: Evidence, node: Node) -> Sequence[Tensor]:
    return run.tensors_by_node[node.name] if node.kind == "earlier" else ()


def _placed(run: Evidence, node: Node, source: Source | None) -> Node:
    """A copy of a node, whose file is among the Run's sources."""
    node = node.copy()
    node.totals, node.inputs, node.attributes = Totals(), (), {}
    if node.span is None or source is None:
        return node
    file = node.span.file
    if run.sources.setdefault(file, source) != source:  # the same cell or file, at another time
        file = f"{file} ({source.label})"
        run.sources[file] = source
    node.span = node.span._replace(file=file)
    # The frames of its callers may be in files that the Run does not have.
    node.stack = tuple(frame._replace(file=file, line=node.span.line) for frame in node.stack)
    return node


def _connect(previous: Tensor | None, reader: Node) -> None:
    if previous and previous.node.name != reader.name and previous.name not in reader.inputs:
        reader.inputs += (previous.name,)


class _Merged:
    """The `Index` of a Run that has tensors before its own."""

    def __init__(self, own: Index, earlier: list[Tensor]) -> None:
        self._own, self._earlier = own, earlier

    def execution(self, execution_id: int) -> Execution | None:
        return self._own.execution(execution_id)

    def executions_of(self, node: Node) -> Sequence[Execution]:
        return self._own.executions_of(node)

    def tensors_by_node(self) -> Mapping[str, Sequence[Tensor]]:
        grouped = dict(self._own.tensors_by_node())
        for tensor in reversed(self._earlier):
            grouped[tensor.node.name] = [tensor, *grouped.get(tensor.node.name, ())]
        return grouped

    def columns(self, loops: list[Loop]) -> Columns:
        first, rest = columns_of(self._earlier, loops), self._own.columns(loops)
        rest = rest._replace(kind_ids=rest.kind_ids + len(first.kinds))
        arrays = map(np.concatenate, zip(first[1:], rest[1:], strict=True))
        return Columns(first.kinds + rest.kinds, *arrays)

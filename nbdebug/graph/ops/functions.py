"""Graph functions: a body that is built once and called from many nodes."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from nbdebug.graph import nests
from nbdebug.graph.binding import is_stateful
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph, Tensor, get_default_graph
from nbdebug.graph.ops.arrays import identity
from nbdebug.graph.ops.core import (
    Name,
    TensorLike,
    add_argument,
    convert_to_tensor,
    create_op,
    dtype_of,
    op_scope,
)

_SEED_STRIDE = 1_000_003  # keeps the seeds of nested bodies apart


@dataclass(frozen=True)
class _Traced:
    body: Graph
    returned: Any  # the form of the result


def function(python_function: Callable[..., Any]) -> Callable[..., Any]:
    """Make each call one node, which runs a body built once for each set of dtypes and shapes.

    The body may read outer tensors and variables. Each call takes `name=` for its node.
    """
    label = re.sub(r"\W", "", getattr(python_function, "__name__", "")).strip("_") or "function"
    traces: WeakKeyDictionary[Graph, dict[Any, _Traced]] = WeakKeyDictionary()
    tracing: list[None] = []

    @functools.wraps(python_function)
    def call(*arguments: TensorLike, name: Name = None) -> Any:
        if tracing:
            raise GraphError(f"The graph function {label} calls itself. Use ng.while_loop.")
        with op_scope(name, label, arguments) as scope:
            graph = get_default_graph()
            inputs = [convert_to_tensor(argument) for argument in arguments]
            known = traces.setdefault(graph, {})
            # A body's reads of variables belong to the branch and controls that it was built in.
            place = graph.scopes.context, graph.scopes.controls
            key = (*place, *((dtype_of(one), one.shape) for one in inputs))
            if key not in known or _has_seeded_draws(known[key].body):
                tracing.append(None)
                try:
                    known[key] = _trace(python_function, _unused_name(graph, label), inputs)
                finally:
                    tracing.clear()
                graph.functions[known[key].body.name] = known[key].body
            return _call(known[key], inputs, scope)

    return call


def _has_seeded_draws(body: Graph) -> bool:
    """Seeds are attributes of its nodes, so calls that shared it would draw the same numbers."""
    return body.seed is not None and any(map(is_stateful, body.operations.values()))


def _unused_name(graph: Graph, label: str) -> str:
    stem = f"{graph.name}_{label}" if graph.name else label
    names = (f"{stem}_{number}" for number in itertools.count())
    return next(name for name in names if name not in graph.functions)


def _trace(python_function: Callable[..., Any], name: str, inputs: Sequence[Tensor]) -> _Traced:
    body, outer = Graph(name), get_default_graph()
    body.scopes.captures = {}
    if outer.seed is not None:
        body.seed = outer.seed * _SEED_STRIDE + len(outer.operations) + 1
    with body.as_default():
        returned = python_function(*(add_argument(body, tensor, "arg") for tensor in inputs))
        if returned is None:
            raise GraphError("A graph function must return tensors.")
        body.outputs = [identity(leaf) for leaf in nests.flatten(returned)]
    body.control_outputs = [
        op for op in body.operations.values() if op.type == "Assert" and not op.context
    ]
    return _Traced(body, returned)


def _call(traced: _Traced, arguments: list[Tensor], name: str) -> Any:
    body = traced.body
    op = create_op(
        "StatefulPartitionedCall"
        if any(map(is_stateful, body.operations.values()))
        else "PartitionedCall",
        [*arguments, *(body.scopes.captures or ())],
        name,
        f=body,
        Tin=[dtype_of(tensor) for tensor in body.inputs],
        Tout=[dtype_of(tensor) for tensor in body.outputs],
    )
    for output, inner in zip(op.outputs, body.outputs, strict=True):
        output.shape = inner.shape
    return nests.rebuild(traced.returned, iter(op.outputs))

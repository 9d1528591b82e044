"""A graph's nodes as the records of a Run."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbdebug.graph.binding import bodies_of, body_prefixes
from nbdebug.graph.dtypes import DType, ShapeAttribute
from nbdebug.graph.graph import Graph, Operation, Unreadable
from nbdebug.graph.origin import Origin, OriginResolver
from nbdebug.run.model import CPU, Node

_LARGEST_LISTED = 16  # elements of a tensor attribute
_DEVICE_PART = re.compile(r"/?(?:device:)?([A-Za-z_]+):([\w*]+)")


def describe_nodes(graph: Graph) -> list[Node]:
    return list(_describe(graph, "", OriginResolver()))


def _describe(graph: Graph, prefix: str, resolver: OriginResolver) -> Iterator[Node]:
    arguments = {tensor.op for tensor in graph.inputs} if prefix else set()
    for op in graph.operations.values():
        node = _node(op, prefix, resolver.resolve(op.created_at))
        if op in arguments:
            node.kind = "op"  # its value comes from the caller, not from outside the recording
        yield node
        bodies = bodies_of(op)
        for label, inner_prefix in body_prefixes(op, node.name).items():
            yield from _describe(bodies[label], inner_prefix, resolver)


def _node(op: Operation, prefix: str, origin: Origin) -> Node:
    attributes = {key: _plain(value) for key, value in op.attrs.items()}
    attributes["output_dtypes"] = [_plain(tensor.dtype) for tensor in op.outputs]
    attributes["output_shapes"] = [_plain(tensor.shape) for tensor in op.outputs]
    return Node(
        prefix + op.name,
        op.type,
        kind=op.kind,
        device=_full_device(op.device),
        span=origin.span,
        expression=origin.expression,
        stack=origin.stack,
        inputs=tuple(prefix + tensor.name for tensor in op.inputs),
        control_inputs=tuple(prefix + control.name for control in op.control_inputs),
        attributes=attributes,
        trainable=op.trainable,
        callee=op.callee,
    )


def _full_device(device: str) -> str:
    """Complete a request such as "/cpu:1" to a whole device name."""
    if not device:
        return CPU
    place = {"job": "localhost", "replica": "0", "task": "0"}
    unit = "CPU:0"
    for key, value in _DEVICE_PART.findall(device):
        if key in place:
            place[key] = value
        else:
            unit = f"{key.upper()}:{value.replace('*', '0')}"
    return "".join(f"/{key}:{value}" for key, value in place.items()) + f"/device:{unit}"


def _plain(value: Any) -> Any:
    """The value as JSON can hold it."""
    match value:
        case np.ndarray() if value.size > _LARGEST_LISTED:
            return f"<{value.dtype} {value.shape}>"
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float() if not math.isfinite(value):
            return str(value)
        case None | bool() | int() | float():
            return value
        case str():
            return value.encode(errors="replace").decode()
        case bytes():
            return value.decode(errors="replace")
        case list() | tuple():
            return [_plain(item) for item in value]
        case DType() | Graph():
            return value.name
        case ShapeAttribute():
            return _plain(value.dims)
        case Unreadable():
            return f"<{value.reason}>"
    return f"<{type(value).__name__}>"

"""Messages that lead from a failed run back to the node and the line that made it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from nbdebug.graph.errors import OpError
from nbdebug.graph.graph import Graph, Operation, Tensor
from nbdebug.graph.state import Storage

_INPUTS_SHOWN = 8


def made_at(op: Operation) -> str:
    """A last line for a message, or nothing if the node's origin is unknown."""
    if place := str(op.origin):
        return f"\n  created at {place}"
    return f"\n  loaded from {os.path.basename(op.graph.path)}" if op.graph.path else ""


def declared(tensor: Tensor) -> str:
    shape = "of any shape" if tensor.shape is None else str(tuple(tensor.shape))
    return f"{tensor.dtype or 'any dtype'} {shape}"


def inputs_of(graph: Graph) -> str:
    """A last sentence for a message, or nothing if the graph has no placeholders."""
    ops = graph.operations.values()
    inputs = graph.inputs or [op.outputs[0] for op in ops if op.kind == "feed"]
    listed = ", ".join(f"{one.op.name}: {declared(one)}" for one in inputs[:_INPUTS_SHOWN])
    more = f" and {len(inputs) - _INPUTS_SHOWN:,} more" if len(inputs) > _INPUTS_SHOWN else ""
    return f" The graph takes {listed}{more}." if inputs else ""


def _actual(value: Any) -> str:
    if isinstance(value, Storage):
        return "uninitialised" if value.value is None else _actual(value.value)
    if isinstance(value, np.ndarray | np.generic):
        return f"{'string' if value.dtype.kind == 'S' else value.dtype} {value.shape}"
    return type(value).__name__


def kernel_failed(op: Operation, name: str, inputs: Sequence[Any], error: Exception) -> OpError:
    reason = str(error).strip() or type(error).__name__
    lines = [f"Node {name!r} ({op.type}) failed: {reason}"]
    for tensor, value in zip(op.inputs, inputs, strict=False):
        lines.append(f"  input {tensor.name}: {_actual(value)}")
    return OpError("\n".join(lines) + made_at(op), name)


def missing_feeds(placeholders: Sequence[Operation]) -> OpError:
    lines = [
        f"Placeholder {op.name!r} needs a value in feed_dict: "
        f"{declared(op.outputs[0])}.{made_at(op)}"
        for op in placeholders
    ]
    return OpError("\n".join(lines), placeholders[0].name)


def bad_feed(tensor: Tensor, reason: str) -> OpError:
    message = f"Cannot feed {tensor.name}, which takes {declared(tensor)}: {reason}."
    return OpError(message + made_at(tensor.op), tensor.op.name)

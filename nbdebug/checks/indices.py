"""Indices past the end of a JAX array, which it clamps or drops where NumPy would raise."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.run.model import Node

_TAKERS = ("take", "take_along_axis")


class Beyond(TypedDict):
    axis: int
    length: int
    count: int
    total: int
    index: int  # the first that is out
    first: list[int]  # its place among the indices


class OutOfBounds(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        is_indexing = node.op_type == "GetItem" or node.callee.startswith("jax.at.")
        is_indexing = is_indexing or node.callee.rpartition(".")[2] in _TAKERS
        is_eager = ops.framework_of(node) == "jax" and "jitted" not in node.attributes
        return screens.ALWAYS if is_indexing and is_eager else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        array, key = _array_and_key(op)
        if not isinstance(array, LiveTensor):
            return
        for axis, length, item in _by_axis(array.layout.shape, key):
            index = op.value(item)
            if index is not None and (details := beyond(index, length, axis, -length)):
                self.is_done = True
                yield Observation("out_of_bounds", details)
                return


def beyond(index: Any, length: int, axis: int, least: int) -> Beyond | None:
    index = np.asarray(index)
    if index.dtype.kind not in "iu" or not index.size:
        return None
    if least <= int(index.min()) and int(index.max()) < length:
        return None
    is_out = (index.astype(np.int64) < least) | (index.astype(np.int64) >= length)
    first = [int(at) for at in np.argwhere(is_out)[0]]
    value = int(index[tuple(first)])
    value -= length if value < 0 and not least else 0  # as the program wrote it
    count = int(is_out.sum())
    return Beyond(axis=axis, length=length, count=count, total=index.size, index=value, first=first)


def _array_and_key(op: LiveOp) -> tuple[Any, Any]:
    arguments, node = op.arguments, op.node
    if node.callee.startswith("jax.at."):
        return arguments[0] if type(arguments[0]) is tuple else (None, None)
    if node.op_type == "GetItem":
        return arguments[0], arguments[1]
    given = dict(
        zip(("a", "indices", "axis"), arguments[: -len(node.keywords) or None], strict=False)
    )
    given |= dict(zip(node.keywords[::-1], arguments[::-1], strict=False))
    array, axis = given.get("a"), given.get("axis")
    if not isinstance(array, LiveTensor) or (axis is None and len(array.layout.shape) != 1):
        return None, None
    return array, (*[slice(None)] * ((axis or 0) % len(array.layout.shape)), given.get("indices"))


def _by_axis(shape: tuple[int, ...], key: Any) -> Iterator[tuple[int, int, Any]]:
    items = [item for item in (key if type(key) is tuple else (key,)) if item is not None]
    axis = 0
    for item in items:
        if item is ...:
            axis += len(shape) - sum(map(_axes_taken, items))
        elif (type(item) is int or isinstance(item, LiveTensor)) and axis < len(shape):
            yield axis, shape[axis], item
        axis += _axes_taken(item)


def _axes_taken(item: Any) -> int:
    is_mask = isinstance(item, LiveTensor) and item.layout.dtype == "bool"
    return len(item.layout.shape) if is_mask else int(item is not ... and type(item) is not bool)

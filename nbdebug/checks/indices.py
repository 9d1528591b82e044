"""Indices that raise no error, and yet do not do what they seem to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.checks.tables.arguments import given
from nbdebug.run.health import first_index, unravel
from nbdebug.run.model import Array, Node, Opaque
from nbdebug.run.tables import LABELLED

_TAKERS = ("take", "take_along_axis")
_PLAIN_INDICES = (int, list, tuple, range)
_MOST_INDICES = 1 << 23


class Beyond(TypedDict):
    axis: int
    length: int
    count: int
    total: int
    index: int  # the first that is out
    first: list[int]  # its place among the indices


class Repeats(TypedDict):
    total: int  # places that the index names
    distinct: int
    place: list[int]  # the one that it names most often
    times: int


class MinusOnes(TypedDict):
    argument: int | None  # the index's position among the inputs; None for Python's own numbers
    count: int
    total: int
    first: list[int]
    is_last_reached: bool  # by an index that is not negative


class OutOfBounds(Check):
    """JAX clamps or drops an index past the end, where NumPy would raise."""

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


class RepeatedIndex(Check):
    """`a[i] += v` reads all of `a[i]` first, so a place that `i` names twice gets one addition."""

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        is_sum = ops.is_update(node) and ops.operation(node) in ("Add", "Sub")
        is_array = dtype != "bool" and node.attributes.get("value_type") not in LABELLED
        return screens.INDEX_ARRAY if is_sum and is_array else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        if len(op.arguments) != 4 or not isinstance(target := op.arguments[2], LiveTensor):
            return
        key, shape = op.arguments[3], target.layout.shape
        items = key if type(key) is tuple else ()
        if any(isinstance(item, Opaque) and item.type_name != "slice" for item in items):
            return op.skip("a part of its index is not an array, and was not checked for repeats")
        named = [(length, op.value(item)) for _, length, item in _by_axis(shape, key)]
        if any(index is None for _, index in named):
            return op.skip("its index was gone before it could be checked for repeats")
        indices = [np.asarray(index) for _, index in named]
        if not indices or any(index.dtype.kind not in "iu" for index in indices):
            return  # a mask names each place once
        if np.broadcast(*indices).size > _MOST_INDICES:
            return op.skip("its index is too long to be checked for repeats")
        if any(_is_ascending(index, indices) for index in indices):
            return
        lengths = [length for length, _ in named]
        places = np.ravel_multi_index([i.astype(np.intp) for i in indices], lengths, mode="wrap")
        amounts = op.value(op.arguments[1])
        leading = {np.shape(amounts)[: places.ndim], op.outputs[0].layout.shape[: places.ndim]}
        if leading == {places.shape} and places.size:
            places = _without_padding(places, np.asarray(amounts))
        distinct, times = np.unique(places, return_counts=True)
        if len(distinct) < places.size:
            self.is_done = True
            place = list(unravel(distinct[times.argmax()], tuple(lengths)))
            details = Repeats(
                total=places.size, distinct=len(distinct), place=place, times=int(times.max())
            )
            yield Observation("repeated_index", details, "execution")


def _is_ascending(index: Array, indices: list[Array]) -> bool:
    """As `np.arange(n)` is. Then no place comes twice, whatever the other indices are."""
    if index.ndim != 1 or not index.size or any(i.shape not in (index.shape, ()) for i in indices):
        return False
    return bool(index[0] >= 0 and (index[1:] > index[:-1]).all())


def _without_padding(places: Array, amounts: Array) -> Array:
    """The places, but for additions of zero that another overwrites, and so lose nothing."""
    is_needed = (amounts != 0).reshape(places.size, -1).any(axis=1)
    places = places.ravel()
    is_needed[places.size - 1 - np.unique(places[::-1], return_index=True)[1]] = True
    return places.compress(is_needed)


class MinusOne(Check):
    """An index of -1 takes the last element. The verdict asks whether it meant "not found"."""

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        if "mode" in node.keywords:  # the program says what becomes of such an index
            return 0
        is_indexing = node.op_type in ("GetItem", "SetItem", "GatherV2") or ops.is_update(node)
        return screens.NEGATIVE_INDEX if is_indexing and node.callee else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        is_part, texts = ops.is_update(op.node), op.node.attributes.get("arguments", ())
        key_texts = texts[3:4] if is_part else texts[1:2]
        if not any(map(_may_be_looked_up, key_texts)) or (is_part and len(op.arguments) < 4):
            self.is_done = True
            return
        array, key = op.arguments[2:4] if is_part else _array_and_key(op)
        if not isinstance(array, LiveTensor) or _is_by_label(op, array):
            return
        for _, length, item in _by_axis(array.layout.shape, key):
            is_plain = type(item) is int and item is not key
            index = np.asarray(None if is_plain else op.value(item))
            if index.dtype.kind == "i" and (count := np.count_nonzero(index == -1)):
                self.is_done = True
                details = MinusOnes(
                    argument=op.operands.index(item) if isinstance(item, LiveTensor) else None,
                    count=int(count),
                    total=index.size,
                    first=first_index(np.asarray(index == -1)),
                    is_last_reached=bool(index.max() == length - 1),
                )
                yield Observation("minus_one", details, "execution")
                return


def _may_be_looked_up(key: str) -> bool:
    """Not so `-1`, `i - 1` or `i + 1, 2:`, which are most of the indices in a loop."""
    items = (item.strip() for item in key.split(","))
    return any(item.isidentifier() or "(" in item or "[" in item or "." in item for item in items)


def _is_by_label(op: LiveOp, array: LiveTensor) -> bool:
    if not array.layout.is_labelled or array.layout.container in ("Index", "DataArray"):
        return False
    text: str = op.node.attributes["arguments"][2 if ops.is_update(op.node) else 0]
    return not (text.endswith(("iloc", "iat")) or op.node.callee.endswith("take"))


def beyond(index: Any, length: int, axis: int, least: int) -> Beyond | None:
    index = np.asarray(index)
    if index.dtype.kind not in "iu" or not index.size:
        return None
    if least <= int(index.min()) and int(index.max()) < length:
        return None
    is_out = (index.astype(np.int64) < least) | (index.astype(np.int64) >= length)
    first = first_index(np.asarray(is_out))
    value = int(index[tuple(first)])
    value -= length if value < 0 and not least else 0  # as the program wrote it
    count = int(is_out.sum())
    return Beyond(axis=axis, length=length, count=count, total=index.size, index=value, first=first)


def _array_and_key(op: LiveOp) -> tuple[Any, Any]:
    arguments, node = op.arguments, op.node
    if node.callee.startswith("jax.at."):
        return arguments[0] if type(arguments[0]) is tuple else (None, None)
    if node.op_type in ("GetItem", "SetItem"):
        return arguments[0], arguments[1]
    array, axis = given(op, "a", 0), op.value(given(op, "axis", 2))
    rank = len(array.layout.shape) if isinstance(array, LiveTensor) else 0
    axis = np.asarray(0 if axis is None and rank == 1 else axis)
    if not rank or axis.dtype.kind not in "iu" or axis.ndim:
        return None, None
    return array, (*[slice(None)] * (int(axis) % rank), given(op, "indices", 1))


def _by_axis(shape: tuple[int, ...], key: Any) -> Iterator[tuple[int, int, Any]]:
    items = [item for item in (key if type(key) is tuple else (key,)) if item is not None]
    axis = 0
    for item in items:
        if item is ...:
            axis += len(shape) - sum(map(_axes_taken, items))
        elif (type(item) in _PLAIN_INDICES or isinstance(item, LiveTensor)) and axis < len(shape):
            yield axis, shape[axis], item
        axis += _axes_taken(item)


def _axes_taken(item: Any) -> int:
    is_mask = isinstance(item, LiveTensor) and item.layout.dtype == "bool"
    return len(item.layout.shape) if is_mask else int(item is not ... and type(item) is not bool)

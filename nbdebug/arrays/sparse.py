"""SciPy's sparse arrays and matrices. Their own methods would sort and merge entries in place."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from nbdebug.arrays.adapter import Seen, members, module_of, mro_of, name_of
from nbdebug.arrays.parts import is_safe_index
from nbdebug.arrays.tables import TableAdapter
from nbdebug.run.model import Array, Layout
from nbdebug.run.tables import FIRST, Axis, Block, Table

_Entries = tuple[Array, Callable[[], Any]]  # the values, and what works out their coordinates
_NAMELESS = Axis("", 1)


class _Unlocated(Table):
    """Most matrices are only counted, and need no coordinates."""

    locate: Callable[[], Any]

    @cached_property
    def coordinates(self) -> Array:  # type: ignore[override]
        return np.array(self.locate(), np.int64).reshape(len(self.lengths), -1)


class Sparse(TableAdapter):
    types = ("scipy._spbase",)

    def table(self, value: Any) -> Table:
        own, container = members(value), _container_of(value)
        shape = tuple(map(int, own["_shape"]))
        values, locate = _READERS[container[:3]](own, shape)
        axes = tuple(Axis("", length) for length in shape)
        block = Block(values.dtype.name, FIRST, values[None])
        table = _Unlocated(container, shape, axes, _NAMELESS, (block,), stored=len(values))
        del table.coordinates
        table.locate = locate
        return table

    def describe(self, value: Any) -> Seen:
        table = self.table(value)
        block = table.blocks[0]
        nbytes = block.nbytes + 4 * table.stored * (2 if table.container[:3] == "coo" else 1)
        layout = Layout(table.shape, block.dtype, nbytes, container=table.container)
        return Seen(layout, None, table=table)

    def cell(self, table: Any, indexer: type, key: Any) -> Any:
        """The formats that are filled an entry or a row at a time can be read with no effect."""
        is_own = module_of(type(table)).startswith("scipy.")
        is_safe = is_own and _container_of(table)[:3] in ("lil", "dok") and is_safe_index(key, 0)
        return table[key] if is_safe else None

    def parts(self, value: Any) -> list[Any]:
        own = members(value)
        return [own.get("data"), own.get("indices"), own.get("_shape")]


def _container_of(value: Any) -> str:
    return next(name_of(k) for k in mro_of(type(value)) if module_of(k).startswith("scipy."))


def _compressed(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    starts, count = own["indptr"], own["indptr"][-1]
    return own["data"][:count], lambda: [
        *[np.arange(len(starts) - 1).repeat(np.diff(starts))][: len(shape) - 1],
        own["indices"][:count],
    ]


def _by_column(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    values, locate = _compressed(own, shape)
    return values, lambda: locate()[::-1]


def _in_blocks(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    blocks, locate = _compressed(own, shape)
    within, sizes = np.indices(blocks.shape[1:]), blocks.shape[1:]
    return blocks.reshape(-1), lambda: [
        corner[:, None, None] * size + offsets
        for corner, size, offsets in zip(locate(), sizes, within, strict=True)
    ]


def _by_diagonal(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    """Its padding may hold anything."""
    columns = np.broadcast_to(np.arange(own["data"].shape[1]), own["data"].shape)
    rows = columns - own["offsets"][:, None]
    is_inside = (rows >= 0) & (rows < shape[0]) & (columns < shape[1])
    return own["data"][is_inside], lambda: [rows[is_inside], columns[is_inside]]


def _by_list(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    return np.array([*chain.from_iterable(own["data"])], own["dtype"]), lambda: [
        np.arange(shape[0]).repeat([*map(len, own["rows"])]),
        [*chain.from_iterable(own["rows"])],
    ]


def _by_key(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    entries = own["_dict"]
    return np.array([*entries.values()], own["dtype"]), lambda: np.transpose([*entries])


def _by_coordinate(own: dict[str, Any], shape: tuple[int, ...]) -> _Entries:
    return own["data"], lambda: own["coords"]


_READERS = {
    "csr": _compressed,
    "csc": _by_column,
    "bsr": _in_blocks,
    "dia": _by_diagonal,
    "lil": _by_list,
    "dok": _by_key,
    "coo": _by_coordinate,
}

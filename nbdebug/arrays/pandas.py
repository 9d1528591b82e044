"""pandas' tables, read from the blocks beneath them.

The public ways to read one have side effects: they fill caches, add references that decide
copy-on-write, and run a subclass's constructor.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import Seen, members, module_of, mro_of, name_of, unread
from nbdebug.arrays.columns import (
    Labels,
    Unknown,
    axis_of_names,
    block_of,
    column_of,
    is_pandas_own,
    is_value,
)
from nbdebug.arrays.tables import TableAdapter, seen_as
from nbdebug.run.tables import Axis, Block, Table

# Each of these only leads to a table, which has this attribute.
_SUBJECTS = {
    "NDFrameIndexerBase": "obj",
    "BaseGroupBy": "obj",
    "BaseWindow": "obj",
    "StringMethods": "_orig",
    "Properties": "_parent",
    "CategoricalAccessor": "_parent",
    "PlotAccessor": "_parent",
}
_INDEXERS = {
    **{f"_{name}Indexer": name.lower() for name in ("At", "iAt", "Loc", "iLoc")},
    "Series": "loc",
}
_CONTAINERS = {
    "DataFrame": "DataFrame",
    "Series": "Series",
    "Index": "Index",
    "ExtensionArray": "Array",
}


class Pandas(TableAdapter):
    types = tuple(f"pandas.{name}" for name in (*_CONTAINERS, *_SUBJECTS))

    def nature(self, kind: type) -> int:
        if ".interchange." in module_of(kind):  # a namesake
            return natures.OTHER
        return natures.PROXY if _base_among(kind, _SUBJECTS) else natures.ARRAY

    def subject(self, proxy: Any) -> Any:
        try:
            return object.__getattribute__(proxy, _SUBJECTS[_base_among(type(proxy), _SUBJECTS)])
        except AttributeError:
            return None

    def describe(self, value: Any) -> Seen:
        try:
            table = self.table(value)
        except (AttributeError, KeyError, TypeError):  # half made, or from a pandas to come
            return unread(_container_of(value), "its layout is not understood")
        unknown = [block.dtype for block in table.blocks if type(block) is Unknown]
        return seen_as(table, f"a column of {unknown[0]} cannot be read" if unknown else "")

    def table(self, value: Any) -> Table:
        container = _container_of(value)
        if container == "Array":
            if value.ndim != 1:  # only pandas itself has these
                raise TypeError("it is no vector")
            block = column_of(value)
            return _vector(container, Axis("", len(value)), None, block)
        if container == "Index":
            labels = Labels("", value)
            return _vector(container, labels, None, _values_of(labels))
        own = members(value)
        manager = own["_mgr"]
        rows = Labels("index", manager.axes[-1])
        if container == "Series":
            return _vector(container, rows, own.get("_name"), column_of(manager.blocks[0].values))
        blocks = [block_of(block.values, block.mgr_locs.as_array) for block in manager.blocks]
        names = Labels("columns", manager.axes[0])
        return Table(container, (rows.length,), (rows,), names, tuple(blocks))

    def parts(self, value: Any) -> list[Any]:
        manager = members(value).get("_mgr")
        if manager is None or not hasattr(manager, "blocks"):
            return []
        arrays = [block.values for block in manager.blocks]
        # Views of an Index share its `_id`. A store into Arrow's memory replaces that.
        return [
            *[axis._id for axis in manager.axes],
            *[getattr(array, "_pa_array", array) for array in arrays],
        ]

    def cell(self, table: Any, indexer: type, key: Any) -> Any:
        # The program has just looked these labels up, so doing it again builds nothing.
        name, kind = _INDEXERS.get(name_of(indexer)), type(table)
        keys = key if type(key) is tuple else (key,)
        if not (name and is_pandas_own(table) and len(keys) == table.ndim and is_value(keys)):
            return None
        try:
            return (table if indexer is kind else getattr(table, name))[key]
        except (IndexError, KeyError):
            return None

    def copies_on_write(self) -> bool:
        pandas = sys.modules["pandas"]
        return not pandas.__version__.startswith("2.") or pandas.options.mode.copy_on_write is True

    def allocated_bytes(self, owner: Any) -> int:
        blocks = getattr(members(owner).get("_mgr"), "blocks", None)
        if blocks is None:
            return 0
        return sum(_nbytes(block.values) for block in blocks if not block.refs.has_reference())


def _nbytes(array: Any) -> int:
    return array.nbytes if type(array) is np.ndarray else column_of(array).nbytes


def _values_of(labels: Labels) -> Block:
    """An Index as one column. Numbers that count up, and tuples, can be neither NaN nor inf."""
    if len(labels._index.names) == 1 and labels.span is None:
        return labels.levels[0]
    return Block("labels", np.zeros(1, np.intp), np.broadcast_to(np.str_(""), (1, labels.length)))


def _vector(container: str, rows: Axis, name: Any, block: Block) -> Table:
    return Table(container, (rows.length,), (rows,), axis_of_names([name]), (block,))


def _base_among(kind: type, names: dict[str, str]) -> str:
    if name_of(kind) in _CONTAINERS and module_of(kind).startswith("pandas"):
        return name_of(kind) * (names is _CONTAINERS)
    return next((name for name in map(name_of, mro_of(kind)) if name in names), "")


def _container_of(value: Any) -> str:
    return _CONTAINERS[_base_among(type(value), _CONTAINERS)]

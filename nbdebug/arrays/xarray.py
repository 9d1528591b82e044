"""xarray's labelled arrays. Data that is not in memory is never loaded."""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import Seen, module_of, mro_of, name_of
from nbdebug.arrays.columns import Labels, axis_of_names, block_of, is_pandas_own
from nbdebug.arrays.tables import TableAdapter, seen_as
from nbdebug.run.model import Layout
from nbdebug.run.tables import Axis, Table

_read = object.__getattribute__
# Each of these only leads to a labelled array, which has this attribute.
_SUBJECTS = {
    "GroupBy": "_original_obj",
    "Rolling": "obj",
    "RollingExp": "obj",
    "Coarsen": "obj",
    "Weighted": "obj",
    "TimeAccessor": "_obj",
    "StringAccessor": "_obj",
    "DataArrayPlotAccessor": "_da",
}
# These hold an array that is in memory, or another wrapper. Any other would read a file.
_WRAPPERS = ("MemoryCachedArray", "CopyOnWriteArray", "NumpyIndexingAdapter")
_LAZY = "its data is not in memory, and is never loaded in order to check it"


class Xarray(TableAdapter):
    types = tuple(f"xarray.{name}" for name in ("DataArray", "Dataset", "_LocIndexer", *_SUBJECTS))

    def nature(self, kind: type) -> int:
        is_table = not {"DataArray", "Dataset"}.isdisjoint(map(name_of, mro_of(kind)))
        return natures.ARRAY if is_table else natures.PROXY

    def subject(self, proxy: Any) -> Any:
        names = [_SUBJECTS.get(name_of(base), "") for base in mro_of(type(proxy))]
        found = (getattr(proxy, name, None) for name in (*names, "data_array", "dataset") if name)
        return next((each for each in found if each is not None), None)

    def describe(self, value: Any) -> Seen:
        container, variables = _variables(value)
        if all(_loaded(variable) is not None for variable in variables.values()):
            return seen_as(self.table(value))
        dtypes = {str(variable.dtype) for variable in variables.values()}
        shape = (*_sizes(variables).values(), *[len(variables)] * (container == "Dataset"))
        dtype = dtypes.pop() if len(dtypes) == 1 else "mixed"
        lazy = (type(each._data) for each in variables.values() if _loaded(each) is None)
        # Dask's tasks are checked when they run.
        is_dasks = all(module_of(kind).startswith("dask.") for kind in lazy)
        layout = Layout(shape, dtype, 0, container=container)
        return Seen(layout, None, "lazy", unread="" if is_dasks else _LAZY)

    def table(self, value: Any) -> Table:
        container, variables = _variables(value)
        sizes, indexes = _sizes(variables), _read(value, "_indexes")
        axes = [_axis(dim, length, indexes.get(dim)) for dim, length in sizes.items()]
        order, blocks = {dim: at for at, dim in enumerate(sizes)}, []
        for place, variable in enumerate(variables.values()):
            array, own = _loaded(variable), tuple(order[dim] for dim in variable.dims)
            array = array[None] if isinstance(array, np.ndarray) else array
            blocks.append(block_of(array, np.array([place]), own))
        lengths = tuple(sizes.values())
        return Table(container, lengths, tuple(axes), axis_of_names([*variables]), tuple(blocks))

    def parts(self, value: Any) -> list[Any]:
        arrays = map(_unwrapped, _variables(value)[1].values())
        return [*_read(value, "_indexes").values(), *arrays]

    def allocated_bytes(self, owner: Any) -> int:
        arrays = (part for part in self.parts(owner) if type(part) is np.ndarray)
        return sum(array.nbytes for array in arrays if array.base is None)


def _variables(value: Any) -> tuple[str, dict[Any, Any]]:
    if "DataArray" in map(name_of, mro_of(type(value))):
        return "DataArray", {_read(value, "_name"): _read(value, "_variable")}
    coordinates, every = _read(value, "_coord_names"), _read(value, "_variables")
    return "Dataset", {name: each for name, each in every.items() if name not in coordinates}


def _sizes(variables: dict[Any, Any]) -> dict[Any, int]:
    return {d: n for v in variables.values() for d, n in zip(v.dims, v.shape, strict=True)}


def _unwrapped(variable: Any) -> Any:
    data = variable._data
    while module_of(type(data)).startswith("xarray.") and name_of(type(data)) in _WRAPPERS:
        data = data.array
    return data


def _loaded(variable: Any) -> Any:
    """Its array, or None if that would have to be read or computed."""
    data = _unwrapped(variable)
    if name_of(type(data)) == "PandasIndexingAdapter":
        return np.asarray(data.array) if data.array.dtype.kind != "O" else data.array.to_numpy()
    if name_of(type(data)) == "PandasExtensionArray" and is_pandas_own(data.array):
        return data.array
    return data if type(data) is np.ndarray else None


def _axis(dim: Any, length: int, index: Any) -> Axis:
    name, labels = dim if type(dim) is str else "?", getattr(index, "index", None)
    is_labelled = labels is not None and module_of(type(labels)).startswith(("pandas", "xarray"))
    return Labels(name, labels) if is_labelled else Axis(name, length)

"""A recorded table as a new object of its own library."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.run.errors import TensorLookupError
from nbdebug.run.tables import Axis, Block, Table


def rebuilt(table: Table) -> Any:
    """An excerpt gives the rows that it has."""
    build = _sparse if table.is_sparse else _BUILDERS[table.container]
    try:
        return build(table)
    except ImportError as error:
        raise TensorLookupError(
            f"This tensor is a {table.container}, which needs {error.name}. Install that, or look "
            "at it with `pt` or in the panel."
        ) from None


def _series(table: Table, place: int = 0) -> Any:
    import pandas as pd

    array = table.column(place).as_pandas()
    return pd.Series(array, dtype=array.dtype, copy=True)


def _named_series(table: Table) -> Any:
    series = _series(table)
    series.index, series.name = table.axes[0].as_pandas(), table.names.label(0)
    return series


def _frame(table: Table) -> Any:
    import pandas as pd

    rows = table.axes[0].as_pandas()
    columns = {place: _series(table, place) for place in range(table.names.length)}
    frame = pd.DataFrame(columns, index=range(len(rows)))
    frame.index, frame.columns = rows, table.names.as_pandas()
    return frame


def _index(table: Table) -> Any:
    return table.axes[0].as_pandas()


def _variable(table: Table, block: Block) -> tuple[list[str], Any]:
    values = block.values[0, ...] if block.is_plain else block.filled(None)[0, ...]
    return [table.axes[axis].name for axis in block.axes], np.array(values)


def _dataset(table: Table) -> Any:
    import xarray as xr

    variables = {
        table.names.label(place): _variable(table, table.column(place))
        for place in range(table.names.length)
    }
    dataset = xr.Dataset(variables)
    for axis in table.axes:
        if len(axis.levels) > 1:
            labels = xr.Coordinates.from_pandas_multiindex(axis.as_pandas(), axis.name)
            dataset = dataset.assign_coords(labels)
        elif axis.has_labels:
            dataset = dataset.assign_coords({axis.name: (axis.name, axis.as_pandas())})
    return dataset


def _data_array(table: Table) -> Any:
    array = _dataset(replace(table, names=Axis("", 1)))[0]
    return array.rename(table.names.label(0))


def _sparse(table: Table) -> Any:
    import scipy.sparse

    assert table.coordinates is not None
    layout, _, flavour = table.container.partition("_")
    kind = scipy.sparse.coo_matrix if flavour == "matrix" else scipy.sparse.coo_array
    entries = table.blocks[0].values[0].copy(), tuple(table.coordinates.copy())
    return kind(entries, shape=table.shape).asformat(layout)


_BUILDERS = {
    "DataFrame": _frame,
    "Series": _named_series,
    "Index": _index,
    "Array": lambda table: _series(table).array,
    "Dataset": _dataset,
    "DataArray": _data_array,
}

"""Where a sparse matrix has its entries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbdebug.run.tables import Table

_MOST_CELLS = 32  # along each side


@dataclass(frozen=True, slots=True)
class Pattern:
    shape: tuple[int, int]
    columns: int
    levels: list[int | str]  # 0 for no entry, up to 100 for the fullest cell; or "nan" or "inf"
    block: int  # how many elements a cell stands for


def pattern_of(table: Table) -> Pattern | None:
    where = table.coordinates
    if where is None or len(table.lengths) > 2 or 0 in table.lengths:
        return None
    height, width = (1, *table.lengths)[-2:]
    down, across = min(height, _MOST_CELLS), min(width, _MOST_CELLS)
    # In floats, since the product may not fit an integer.
    rows = np.minimum(where[0] / height * down + 1e-9, down - 1) * (len(where) == 2)
    columns = np.minimum(where[-1] / width * across + 1e-9, across - 1)
    cells = rows.astype(np.intp) * across + columns.astype(np.intp)
    even = cells if table.kept is None else cells[table.kept % table.stride == 0]
    counts = np.bincount(even, minlength=down * across)
    levels: list[int | str] = np.ceil(100 * counts / (counts.max() or 1)).astype(int).tolist()
    for kind in ("inf", "nan"):
        if (mask := table.blocks[0].mask(kind)) is not None:
            for cell in np.unique(cells[mask[0]]).tolist():
                levels[cell] = kind
    return Pattern((height, width), across, levels, -(-height * width // (down * across)))

"""One column of a table: its dtype, its health, and its histogram or commonest values."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from nbdebug.display import formatting
from nbdebug.display.views.rows import coarse, negative_bars
from nbdebug.display.views.tables.blame import column_name
from nbdebug.display.views.tables.grid import text_of
from nbdebug.run.model import Array, Layout, Tensor
from nbdebug.run.summary import Summary, summarize
from nbdebug.run.tables import Block, Table

_MOST_COUNTED = 20_000  # texts; decoding and counting more would be felt
_MOST_TOP = 12


@dataclass(frozen=True, slots=True)
class Column:
    place: int
    name: str
    dtype: str
    is_number: bool
    bad: str  # "2 NaN", or "2 gaps" for missing data
    tone: str
    bars: tuple[int, ...] = ()
    negative_bars: int = 0
    min: str = ""
    max: str = ""
    top: tuple[tuple[str, int], ...] = ()  # the commonest values, with their counts
    distinct: int = 0
    counted: int = 0  # the values that the figures come from
    is_sample: bool = False

    @property
    def extent(self) -> str:
        """Its values in a few words."""
        if self.top:
            return f"{self.distinct:,}{'+' * self.is_sample} distinct"
        return self.min if self.min == self.max else f"{self.min} to {self.max}"


def column_of(table: Table, place: int, is_faulty: bool = False) -> Column:
    block = table.column(place)
    nan, inf = int(table.nan[place]), int(table.inf[place])
    values, is_sample = present_values(table, block)
    name = column_name(table, place)
    column = Column(
        place=place,
        name=text_of(table.names.label(place)) if name or table.has_columns else "value",
        dtype=formatting.shorten(_dtype_of(table, block), 32),
        is_number=block.kind in "iufc",
        bad=formatting.gap_counts(nan * is_faulty, inf, nan * (not is_faulty)),
        tone="nan" if nan and is_faulty else "inf" if inf else "gap" if nan else "",
        counted=values.size,
        is_sample=is_sample,
    )
    if block.dtype == "labels" or not values.size:
        return column
    if block.kind not in "iufcmM":
        counts = Counter(values.tolist())
        top = tuple((text_of(item, 24), count) for item, count in counts.most_common(_MOST_TOP))
        return replace(column, top=top, distinct=len(counts))
    if block.kind in "mM":
        times = summarize(values.astype(np.int64))
        assert times is not None
        first, last = text_of(values.min()), text_of(values.max())
        return replace(column, bars=coarse(times.histogram), min=first, max=last)
    summary = summarize(values)
    assert summary is not None
    bars, (low, high) = coarse(summary.histogram), map(formatting.number, summary[7:9])
    return replace(
        column, bars=bars, negative_bars=negative_bars(summary, len(bars)), min=low, max=high
    )


def _dtype_of(table: Table, block: Block) -> str:
    if table.container == "Dataset":
        return f"{block.dtype} ({', '.join(table.axes[axis].name for axis in block.axes)})"
    return table.axes[0].dtype if block.dtype == "labels" else block.dtype


def present_values(table: Table, block: Block) -> tuple[Array, bool]:
    """A column's values without its gaps, and whether they are only an even sample."""
    rows, is_flat = None, table.container not in ("DataArray", "Dataset")
    if table.kept is not None:  # its first and bad rows would skew the picture
        rows = np.flatnonzero(table.kept % table.stride == 0)
    elif is_flat and block.kind in "OUS" and table.lengths[0] > _MOST_COUNTED:
        # Random rows, since a stride could line up with a pattern that repeats.
        rows = np.random.default_rng(0).choice(table.lengths[0], _MOST_COUNTED, replace=False)
    block = block if rows is None else block.copy(rows)
    gaps = block.mask("nan")
    return (block.values.ravel() if gaps is None else block.values[~gaps]), rows is not None


def numbers_of(table: Table, place: int) -> Summary | None:
    return summarize(present_values(table, table.column(place))[0])


def as_array(tensor: Tensor, place: int) -> Tensor:
    """A column of numbers as a tensor of its own, for a histogram. Its NaNs are all counted."""
    table = tensor.table
    assert table is not None
    values = present_values(table, table.column(place))[0]
    if summary := summarize(values):
        nan = int(table.nan[place])
        unseen = int(table.inf[place]) - summary.pos_inf - summary.neg_inf
        # The sign of an inf outside the sample is known only if the table has just one sign.
        side = "neg_inf" if tensor.health and not tensor.health.pos_inf else "pos_inf"
        summary = summary._replace(size=summary.size + nan + unseen, nan=nan)
        summary = summary._replace(**{side: getattr(summary, side) + unseen})
    layout = Layout(values.shape, values.dtype.name, values.nbytes)
    return replace(tensor, layout=layout, value=values, table=None, stored_summary=summary)

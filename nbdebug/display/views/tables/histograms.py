"""The histogram of one column of a table, or of its commonest values."""

from __future__ import annotations

from dataclasses import replace

from nbdebug.display.views.distribution import Bar, Distribution, Tick, distribution_of
from nbdebug.display.views.tables.blame import Blame
from nbdebug.display.views.tables.columns import as_array, column_of
from nbdebug.display.views.tables.sheet import Pages
from nbdebug.run.model import Tensor

_CHOOSE = "Its columns have several dtypes. Choose one, as with column=0."


def histogram_of(
    tensor: Tensor,
    blame: Blame,
    log_bins: bool = False,
    chosen: int | None = None,
    whole: bool = False,
) -> Distribution:
    """Of any tensor. For a table it is of the chosen column, or of the one with a finding.

    With neither there is none, unless `whole` asks for that of all its columns.
    """
    table = tensor.table
    if table is None:
        return distribution_of(tensor, log_bins)
    pages = Pages(tensor, blame)
    if (place := pages.focus(chosen)) is None:
        # Columns of one plain dtype are an array, and may have a histogram in common.
        is_array = whole and tensor.value is not None
        return distribution_of(tensor, log_bins) if is_array else Distribution(note=_CHOOSE * whole)
    column, kind = column_of(table, place), table.column(place).kind
    if kind in "biufc":
        found = distribution_of(as_array(tensor, place), log_bins) if pages.grid.total else None
    elif column.top:
        bars = tuple(Bar(text, count, "positive") for text, count in column.top)
        note = f"The {len(bars)} commonest of {column.extent} values."
        found = Distribution(top=bars, note=note if column.distinct > len(bars) else "")
    else:
        bars = tuple(Bar("Rows", count, "positive") for count in column.bars)
        ticks = (Tick(0, column.min), Tick(len(bars), column.max))
        found = Distribution(bars, ticks[: len(bars)])
    if found is None:
        return Distribution()
    quiet = () if pages.faulty[place] else ("NaN",)
    bad = tuple(Bar("gaps", b.height, "gap") if b.label in quiet else b for b in found.bad)
    sample = f"From a sample of {column.counted:,} values." if column.is_sample else ""
    return replace(
        found,
        bad=bad,
        note=" ".join(filter(None, [found.note, sample])),
        title=column.name if table.has_columns else "",
    )

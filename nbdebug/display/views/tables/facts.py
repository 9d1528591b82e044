"""A table in a few words and figures."""

from __future__ import annotations

from nbdebug.display import formatting
from nbdebug.display.views.tables.blame import Blame
from nbdebug.display.views.tables.grid import text_of
from nbdebug.run.model import Execution, Tensor

_BY_ROW = ("DataFrame", "Series", "Index", "Array")
_MOST_INPUTS = 6


def shape_text(tensor: Tensor) -> str:
    """A labelled array's has the names of its dimensions."""
    table = tensor.table
    if table is None or table.container not in ("DataArray", "Dataset") or not table.axes:
        return formatting.shape(tensor.shape)
    return " × ".join(f"{text_of(axis.name)}: {axis.length}" for axis in table.axes)


def table_figures(
    tensor: Tensor, execution: Execution | None, blame: Blame
) -> list[tuple[str, str, str]]:
    """Label, figure and tone: its rows in and out, or its stored entries, and its bad values."""
    table, layout, health = tensor.table, tensor.layout, tensor.health
    figures, size = [], tensor.size
    if layout.container in _BY_ROW and tensor.shape:
        inputs = dict.fromkeys(execution.inputs if execution else ())
        rows = [f"{t.shape[0]:,}" for t in inputs if t.layout.container in _BY_ROW and t.shape]
        more = ["…"] * (len(rows) > _MOST_INPUTS)
        figures += [("Rows in", ", ".join(rows[:_MOST_INPUTS] + more), "")] * bool(rows)
        tone = "warning" if blame.mark(tensor).badge else ""
        figures.append(("Rows out" if rows else "Rows", f"{tensor.shape[0]:,}", tone))
    if layout.container in ("DataFrame", "Dataset") and tensor.shape:
        noun = "Columns" if layout.container == "DataFrame" else "Variables"
        figures.append((noun, f"{tensor.shape[-1]:,}", ""))
    if table and table.is_sparse:
        share = formatting.number(100 * table.stored / size, 2) if size else "0"
        figures += [("Stored", f"{table.stored:,}", ""), ("Density", f"{share}%", "")]
        size = table.stored
    if health:
        nan = blame.faulty_nan(tensor)
        counts = (
            ("NaN", nan, "nan"),
            ("inf", health.inf, "inf"),
            ("Gaps", health.nan - nan, "gap"),
        )
        # A Dataset's variables need not fill its shape.
        whole = "" if layout.container == "Dataset" else f" of {size:,}"
        figures += [(name, f"{count:,}{whole}", tone) for name, count, tone in counts if count]
    return figures

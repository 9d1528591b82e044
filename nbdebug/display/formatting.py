"""Numbers, times, sizes and shapes as people read them. What was not measured is blank."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from nbdebug.analysis.abridging import one_line as one_line
from nbdebug.analysis.abridging import shorten as shorten
from nbdebug.analysis.faults.words import counted
from nbdebug.analysis.speed.units import spoken_bytes, spoken_count, spoken_nanos
from nbdebug.run.model import Health, Layout
from nbdebug.run.tables import WITH_COLUMNS

BLOCKS = "▁▂▃▄▅▆▇█"
_LONGEST_ELEMENT = 60

plural = counted


def number(value: float | None, digits: int = 3) -> str:
    """A statistic to a few digits: 0.0943, -115, 4096, 1.9e33."""
    if value is None:
        return ""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(float(value))
    if 10**digits - 0.5 <= abs(value) < 99_999.5:
        return f"{value:.0f}"
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def distinct_numbers(values: Sequence[float]) -> list[str]:
    """Axis labels, with as many digits as it takes to tell them apart."""
    for digits in range(3, 18):
        labels = [number(value, digits) for value in values]
        if len(set(labels)) == len(set(values)):
            break
    return labels


def element(value: Any) -> str:
    """One element of an array, with every digit that its dtype holds."""
    if isinstance(value, np.floating | float) and value != value:
        return "NaN"
    if isinstance(value, np.str_ | np.bytes_):
        value = value.item()
    if isinstance(value, np.generic):
        return shorten(str(value), _LONGEST_ELEMENT)
    if value is None or type(value) in (str, bytes, bool, int, float, complex):
        return shorten(repr(value), _LONGEST_ELEMENT)
    return f"<{type(value).__name__}>"  # its repr is the user's code, which a display never runs


def duration(nanos: float | None) -> str:
    return "" if nanos is None else spoken_nanos(nanos)


def byte_size(nbytes: float | None) -> str:
    return "" if nbytes is None else spoken_bytes(nbytes, "B")


def large_count(count: float | None) -> str:
    return "" if count is None else spoken_count(count)


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def shape(dimensions: Sequence[int]) -> str:
    return "×".join(map(str, dimensions)) or "scalar"


def index(position: Sequence[int]) -> str:
    return f"[{', '.join(map(str, position)) or '()'}]"


def bad_counts(health: Health | None) -> str:
    """ "2 NaN, 1 inf", or nothing for a tensor that is finite or was not checked."""
    if health is None:
        return ""
    counts = ((health.nan, "NaN"), (health.inf, "inf"))
    return ", ".join(f"{count:,} {name}" for count, name in counts if count)


def bad_kinds(health: Health) -> str:
    """ "has NaN", for a check that could not count."""
    return "has NaN" if health.nan else "has inf" if health.inf else ""


def gap_counts(nan: int, inf: int, gaps: int) -> str:
    """ "2 NaN, 3 gaps", where the gaps are a table's missing data."""
    parts = [bad_counts(Health(nan, inf)), plural(gaps, "gap") if gaps else ""]
    return ", ".join(filter(None, parts))


def kind(layout: Layout) -> str:
    """The dtype, after a table's container. A frame's columns have their own."""
    if layout.container in WITH_COLUMNS or layout.dtype == "labels":
        return layout.container
    return f"{layout.container} {layout.dtype}".lstrip()


def code(text: str) -> str:
    """The user's text as code in a sentence, which a backtick of its own would end."""
    return "`" + text.replace("`", "'") + "`"


def sparkline(counts: Sequence[int]) -> str:
    """A bar for each count. Only an empty bin gets the lowest one."""
    tallest = max(counts, default=0) or 1
    return "".join(BLOCKS[math.ceil(7 * count / tallest)] for count in counts)


def text_table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Lines of aligned columns. The first row is the heading; empty columns are left out."""
    columns = list(zip(*rows, strict=True))
    widths = {at: max(map(len, cells)) for at, cells in enumerate(columns) if any(cells[1:])}
    return [
        "  ".join(
            row[at].rjust(width) if at in right else row[at].ljust(width)
            for at, width in widths.items()
        ).rstrip()
        for row in rows
    ]

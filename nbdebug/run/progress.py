"""What a display is told while a long cell runs."""

from __future__ import annotations

from typing import NamedTuple


class Progress(NamedTuple):
    loop_header: str | None
    step: int | None
    total: int | None  # the loop's length, where it is known
    elapsed_seconds: float
    executions: int
    # Watched tensors by label, as (execution index, value): a single element itself, otherwise the
    # norm, which is NaN or inf if any element is.
    curves: dict[str, list[tuple[int, float]]]
    is_slowed: bool = False  # to about a third of its speed or less, over the last few seconds
    is_automatic: bool = False  # the cell did not ask to be recorded

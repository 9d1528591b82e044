"""Which of the displayed panels may keep their Runs alive: the recent ones, within a budget.

That is the latest 8, up to 256 MB in all. An older panel goes on working while a variable holds its
Run. Stepper widgets keep the latest 4 steppers, within a second allowance of that size.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

from nbdebug.display.live.selection import RunWidget
from nbdebug.display.output import current_request

MOST_RUNS = 8
MOST_BYTES = 256_000_000
_BYTES_OF_A_RECORD = 600
_Widget = TypeVar("_Widget", bound=RunWidget)


class _Shown(NamedTuple):
    widget: RunWidget
    run_id: int
    nbytes: int
    cell: Any  # the notebook's id for the cell, if the front end sends one
    request: Any


_shown: list[_Shown] = []


def hold(widget: _Widget) -> _Widget:
    """Note a new panel. Those that it replaces close, and the oldest let go of their Runs."""
    request = current_request()
    cell, request_id = request.get("metadata", {}).get("cellId"), request.get("msg_id")
    for old in _shown:
        if cell and old.cell == cell and old.request != request_id:
            old.widget.close()
    _shown[:] = [old for old in _shown if old.widget.comm is not None]
    _shown.append(_Shown(widget, 0, 0, cell, request_id))
    weigh(widget)
    return widget


def weigh(widget: RunWidget) -> None:
    """Count a noted panel as the latest, with the Run that it has now."""
    run = widget.run
    nbytes = run.kept_bytes + _BYTES_OF_A_RECORD * len(run.all_tensors)
    for old in [old for old in _shown if old.widget is widget]:
        _shown.remove(old)
        _shown.append(old._replace(run_id=id(run), nbytes=nbytes))
    held: dict[int, int] = {}
    for shown in (shown for shown in reversed(_shown) if shown.nbytes):
        held.setdefault(shown.run_id, shown.nbytes)
        is_over = len(held) > MOST_RUNS or sum(held.values()) > MOST_BYTES
        if is_over and shown.widget is not widget:
            shown.widget.release()

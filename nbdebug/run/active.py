"""The last Run."""

from __future__ import annotations

from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

_last_run: Run | None = None
times_set = 0


def last_run() -> Run | None:
    """The latest Run, even if an exception ended it; None before the first."""
    return _last_run


def set_last_run(run: Run | None) -> None:
    global _last_run, times_set
    _last_run, times_set = run, times_set + 1


def stand_in_for_last_run(run: Run | None) -> None:
    """Put another form of the same Run in its place."""
    global _last_run
    _last_run = run


def require_last_run() -> Run:
    if _last_run is None:
        raise InputError("Nothing has been recorded yet. Run a cell with %%graphrun first.")
    return _last_run

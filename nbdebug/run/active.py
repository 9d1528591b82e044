"""The process's state: the recording under way, and the last Run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nbdebug.run.errors import InputError

if TYPE_CHECKING:
    from nbdebug.run.recorder import Recorder
    from nbdebug.run.run import Run

recorder: Recorder | None = None
_last_run: Run | None = None


def last_run() -> Run | None:
    """The latest Run, even if an exception ended it; None before the first."""
    return _last_run


def set_last_run(run: Run | None) -> None:
    global _last_run
    _last_run = run


def require_last_run() -> Run:
    if _last_run is None:
        raise InputError("Nothing has been recorded yet. Run a cell with %%graphrun first.")
    return _last_run

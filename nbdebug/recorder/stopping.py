"""What happens when run control asks for a halt: a pause at the prompt, or the end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbdebug.recorder.control import Control, StopRun
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.segment import run_of
from nbdebug.run.active import set_last_run


def pause_or_stop(recorder: Recorder, variables: Callable[[], dict[str, Any]] = dict) -> None:
    """Act on `recorder.control.halt`. Other threads run on: only the cell's own is stopped.

    `variables` gives those of the frame that is paused.
    """
    core, halt = recorder.core, recorder.control.halt
    thread = core.thread()
    if halt is None or thread is not recorder.main_thread or thread.is_muted or core.is_closed:
        return
    if recorder.prompt is not None:
        started = core.now()
        try:
            with recorder.muted():
                set_last_run(run := run_of(recorder))
                options = recorder.prompt(run, variables())
        finally:
            thread.spent += core.now() - started
        if options is not None:
            recorder.set_control(Control(options, core.latest_id + 1, halt.where.step))
            return
    recorder.is_stopped = True
    recorder.stop_recording()
    raise StopRun

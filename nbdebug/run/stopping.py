"""What happens when run control asks for a halt: a pause at the prompt, or the end."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from nbdebug.run import active
from nbdebug.run.assemble import assemble
from nbdebug.run.control import Control, StopRun
from nbdebug.run.options import RecordOptions
from nbdebug.run.recorder import Recorder
from nbdebug.run.run import Run

# Given the Run so far, returns the options of the next `run` command, or None to end the program.
Prompt: TypeAlias = Callable[[Run], RecordOptions | None]


def pause_or_stop(recorder: Recorder) -> None:
    """Act on `recorder.control.halt`. Other threads run on: only the cell's own is stopped."""
    halt, thread = recorder.control.halt, recorder.thread()
    if halt is None or thread is not recorder.main_thread or thread.busy or recorder.closed:
        return
    if recorder.prompt is not None:
        started, thread.busy = recorder.clock(), True
        try:
            active.set_last_run(run := assemble(recorder))
            options = recorder.prompt(run)
        finally:
            thread.busy = False
            thread.spent += recorder.clock() - started
        if options is not None:
            recorder.control = Control(options, recorder.latest_id + 1, halt.where.step)
            recorder.unsteady()
            return
    recorder.stopped = True
    recorder.stop_recording()
    raise StopRun

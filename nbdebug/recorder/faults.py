"""A fault in the recorder ends the recording, never the program."""

from __future__ import annotations

import traceback

from nbdebug.recorder.recorder import Recorder
from nbdebug.run.errors import is_strict
from nbdebug.run.model import Unseen
from nbdebug.run.source import is_library_file


def absorb(recorder: Recorder | None, error: Exception) -> None:
    """Deal with an exception that the recorder's own code raised during the program."""
    below = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, RecursionError):
        return  # the program is about to meet the limit itself
    if isinstance(error, TimeoutError) or not all(
        is_library_file(frame.f_code.co_filename) or frame.f_code.co_filename == "<string>"
        for frame in below
    ):
        raise error  # from a signal handler of the program's, which happened to run here
    if recorder is None or recorder.core.is_closed:
        return
    recorder.stop_recording()
    recorder.fault = error if is_strict() else error.with_traceback(None)
    place = below[-1].f_code.co_qualname if below else "the recorder"
    reason = f"nbdebug failed with {error!r} in {place}, and recorded nothing more"
    recorder.unseen[Unseen("fault", "The rest of the program", reason)] = None

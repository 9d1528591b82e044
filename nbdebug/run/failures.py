"""The exception that ended a recorded program."""

from __future__ import annotations

import traceback

from nbdebug.run.insets import frame_at
from nbdebug.run.model import Failure
from nbdebug.run.source import PACKAGE_DIR, is_library_file


def describe_failure(error: BaseException) -> Failure:
    frames = [
        frame_at(frame.f_code, line or frame.f_code.co_firstlineno)
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    try:
        message = str(error)
    except Exception:
        message = ""
    own = [frame for frame in frames if not is_library_file(frame.file)]
    return Failure(type(error).__name__, message, tuple(own[-50:]))


def trim_traceback(error: BaseException) -> None:
    """Cut the recorder's frames from the end of a traceback: an interrupt may land in them."""
    # At the recursion limit each tap fails in turn, and Python chains their errors.
    while _is_a_taps_overflow(context := error.__context__):
        error.__context__ = context and context.__context__
    entry = error.__traceback__
    while entry is not None and (below := entry.tb_next) is not None:
        if _is_tap(below.tb_frame.f_code.co_filename):
            rest = below.tb_next
            while rest is not None and _is_not_the_users(rest.tb_frame.f_code.co_filename):
                rest = rest.tb_next
            entry.tb_next = rest
        else:
            entry = below


def _is_not_the_users(file: str) -> bool:
    """A dataclass's or a named tuple's methods are generated, and so have no file."""
    return file == "<string>" or is_library_file(file)


def _is_a_taps_overflow(error: BaseException | None) -> bool:
    frames = traceback.walk_tb(error.__traceback__) if type(error) is RecursionError else ()
    return any(_is_tap(frame.f_code.co_filename) for frame, _ in frames)


def _is_tap(file: str) -> bool:
    inside = file.removeprefix(PACKAGE_DIR) if file.startswith(PACKAGE_DIR) else ""
    inside = file.removeprefix("nbdebug/") if file.startswith("nbdebug/") else inside
    return inside.startswith("sources") and not inside.endswith("graph.py")

"""What goes on beside a cell that is recorded unasked: debuggers, and earlier cells' work."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, FunctionType, MethodType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbdebug.arrays.adapter import module_of
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Thread
from nbdebug.run.source import is_library_file

_ONLY_COUNTS = ("coverage", "trace")  # modules whose trace functions never pause
_POOL_LOOPS = ("_worker", "worker")  # as in concurrent.futures and multiprocessing.pool
_NOT_THIS_CELLS = "its work is not this cell's, so it is not recorded"
_cell: ContextVar[object] = ContextVar("nbdebug cell", default=None)  # tasks inherit it


def is_debugging(shell: InteractiveShell) -> bool:
    """Whether a debugger may stop in this thread's code, which must then be the user's own."""
    debugger = getattr(getattr(shell, "kernel", None), "debugger", None)
    if getattr(debugger, "is_started", False):
        return True
    tracer: Any = sys.gettrace()
    if tracer is None:
        return False
    tracer = tracer.__func__ if type(tracer) is MethodType else tracer
    module = tracer.__module__ if type(tracer) is FunctionType else module_of(type(tracer))
    if "pydevd" in str(module) and getattr(debugger, "debugpy_initialized", False):
        return False  # the kernel's debugger leaves it in place when it is turned off
    return str(module).partition(".")[0] not in _ONLY_COUNTS


@contextmanager
def others_muted(recorder: Recorder, may_await: bool) -> Iterator[None]:
    """Record nothing of the threads and tasks that were at work before this cell."""
    core, own, token = recorder.core, recorder.core.threads, _cell.set(object())
    try:
        alive = {thread.ident: thread for thread in threading.enumerate()}
        busy = {
            ident: alive.get(ident)
            for ident, frame in sys._current_frames().items()
            if ident != threading.get_ident() and not _is_idle_worker(frame)
        }
        core.threads = threads = _Threads(recorder, threading.get_ident(), busy)
        if may_await:  # it costs a call into Python at each of the program's
            core.threads = _Tasks(recorder, threads)
        yield
    finally:
        core.threads = own
        _cell.set(None if token.old_value is token.MISSING else token.old_value)


def _is_idle_worker(frame: FrameType) -> bool:
    """Whatever a pool's idle thread does next, this cell has given it."""
    codes = [each.f_code for each, _ in traceback.walk_stack(frame)]
    is_worker = any(code.co_name in _POOL_LOOPS for code in codes)
    return is_worker and all(is_library_file(code.co_filename) for code in codes)


class _Threads(threading.local):
    """The core's table of threads. It is initialised in each, when that first runs tapped code."""

    def __init__(
        self, recorder: Recorder, main: int, busy: dict[int, threading.Thread | None]
    ) -> None:
        if (ident := threading.get_ident()) == main:
            self.thread = recorder.main_thread
            return
        thread, earlier = recorder.core.thread(), busy.get(ident)
        if module_of(type(earlier or threading.current_thread())).startswith("ipykernel."):
            thread.is_muted = True  # a subshell
        elif ident in busy and (earlier is None or earlier.is_alive()):  # numbers are used again
            thread.is_muted = True
            _note(recorder, "a thread begun by an earlier cell")


class _Tasks:
    """The same, but while the cell awaits, other tasks and callbacks run in its own thread."""

    def __init__(self, recorder: Recorder, threads: _Threads) -> None:
        self._recorder, self._threads, self._cell = recorder, threads, _cell.get()
        self._other: Thread | None = None

    @property
    def thread(self) -> Thread:
        thread = self._threads.thread
        if thread is not self._recorder.main_thread or _cell.get() is self._cell:
            return thread
        if self._other is None:
            self._other = Thread(thread.number)
            self._other.is_muted = True
            _note(self._recorder, "a task or callback that this cell did not begin")
        return self._other

    @thread.setter
    def thread(self, thread: Thread) -> None:
        self._threads.thread = thread


def _note(recorder: Recorder, what: str) -> None:
    with recorder.core.lock:
        recorder.note_unchecked(what, _NOT_THIS_CELLS, None)

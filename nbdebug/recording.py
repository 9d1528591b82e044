"""A whole recording: the recorder, the taps in Python code, and the Run that they leave."""

from __future__ import annotations

import ast
import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, TracebackType
from typing import Any

from nbdebug.recorder import active
from nbdebug.recorder.control import Control
from nbdebug.recorder.injector import Injector
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.segment import finished_run
from nbdebug.recorder.ticker import Ticker
from nbdebug.run import hooks
from nbdebug.run.active import set_last_run
from nbdebug.run.errors import InputError, is_strict
from nbdebug.run.failures import trim_traceback
from nbdebug.run.interrupts import interrupts_held
from nbdebug.run.model import Unseen
from nbdebug.run.progress import Progress
from nbdebug.run.run import Run
from nbdebug.run.source import Source
from nbdebug.sources.python import PythonSource

_under_way: Recording | None = None


class Recording:
    """A context manager. It swallows a stop, and lets every other exception through.

    An interrupt can land just outside a `with` block's reach, so call `close` in a `finally` too.
    """

    run: Run

    def __init__(
        self,
        options: RecordOptions,
        namespace: dict[str, Any] | None = None,
        prompt: Any = None,
        *,
        is_automatic: bool = False,
    ) -> None:
        """An automatic one was not asked for by its cell. It gives way to any other, runs what
        cannot meet an array as it is, and leaves the last Run and its own faults to its caller.
        """
        _clear_the_way()
        if active.recorder is not None:
            raise InputError("A recording is already under way, and recordings do not nest.")
        self.recorder, self.is_automatic = Recorder(options), is_automatic
        self.thread_ident = threading.get_ident()
        self.recorder.give_way = self._give_way if is_automatic else None
        self.recorder.prompt = prompt and partial(self._pause, prompt)
        self._paused: Control | None = None  # the command that led to the last pause
        self.injector = Injector(self.recorder, options.inject) if options.inject else None
        if self.injector:
            self.injector.namespace = namespace
        # A worker's recording is automatic, and has tasks where a cell has lines.
        is_timed = options.profile and not (is_automatic or options.prompt or options.inject)
        self.source = PythonSource(self.recorder, namespace, is_timed)
        self.on_end: Callable[[Run], None] | None = None
        # `-n` alone has nothing to count or watch, so the program runs as it is.
        self.is_plain = options.no_debug and not (
            options.times or options.prompt or options.profile or options.inject
        )
        self._is_open = False
        self._lock = threading.RLock()  # a subshell may make an automatic one give way

    def is_injection_error(self, error: BaseException) -> bool:
        """Whether an exception is `--inject`'s refusal of a value, and so not the program's."""
        return self.injector is not None and error is self.injector.error

    def report_progress(self, report: Callable[[Progress], None]) -> None:
        self.recorder.listen(Ticker(self.recorder, report))

    def code_for(
        self, body: list[ast.stmt], plain: CodeType, source: Source, mode: str
    ) -> CodeType:
        """The code to run for top-level statements, given their own."""
        with self.preparing() as is_recording:
            if is_recording:
                return self.source.rewrite(body, plain, source, mode)
        return plain

    def begin_with(self, function: Callable[[], Any], variables: dict[str, Any] | None) -> None:
        """Get ready for a function that stands for a cell."""
        if self.injector:
            self.injector.namespace = variables
        with self.preparing() as is_recording:
            if is_recording:
                self.source.begin_with(function)

    def __enter__(self) -> Recording:
        global _under_way
        self._is_open = True
        if not self.is_automatic:
            set_last_run(None)  # so that two Runs' values are not held at once
        with self.preparing() as is_recording:
            if is_recording:
                active.recorder, _under_way = self.recorder, self
                self.source.start()
        self.recorder.started, self.recorder.main_thread.spent = self.recorder.core.now(), 0
        if self.source.timing and not self.recorder.core.is_closed:
            self.source.timing.begin()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        is_stop = False
        try:
            if error is not None:
                trim_traceback(error)
                is_stop = self.source.errors.ends_with(error)
        finally:
            self.close()
        self._report_fault()
        if self.injector and self.injector.error:
            raise self.injector.error from None
        if self.on_end is not None:
            self.on_end(self.run)
        return is_stop

    def close(self) -> None:
        """Give the program its plain code back, and make the Run. An interrupt waits for both."""
        global _under_way
        if not self._is_open:
            return
        recorder, ended = self.recorder, self.recorder.core.now()
        with interrupts_held(math.inf), self._lock:
            if not self._is_open:
                return
            active.recorder = recorder.give_way = _under_way = None
            try:
                recorder.listen(None)
                self.source.restore()
                self.source.finish()
                self._keep_the_last_step()
                costs = self.source.timing.finish() if self.source.timing else None
                self.run = finished_run(recorder, ended, costs)
                self.source.workers.add_to(self.run)
            except Exception as error:
                self._give_up(error)
                self.run = Run(unseen=list(recorder.unseen), failure=recorder.failure)
                with suppress(Exception):
                    recorder.release()
                    self.source.workers.abandon()
            if not self.is_automatic:
                set_last_run(self.run)
            self._is_open = False

    def _give_way(self) -> None:
        reason = "a debugger or another recording took the place of this one"
        self.recorder.note_unchecked("the rest of the cell", reason, None)
        self.close()

    def _pause(self, prompt: Any, run: Run, variables: dict[str, Any]) -> Any:
        self._paused = self.recorder.control
        return prompt(run, variables)

    def _keep_the_last_step(self) -> None:
        """A `run` that met no op before the end leaves the dumps of the pause before it."""
        recorder, paused = self.recorder, self._paused
        if paused and recorder.core.latest_id < recorder.control.first_id:
            paused.halt = paused.filter = None
            recorder.control = paused

    @contextmanager
    def preparing(self) -> Iterator[bool]:
        """For the recorder's own work between the program's. A fault in it ends the recording."""
        core, thread = self.recorder.core, self.recorder.main_thread
        started = core.now()
        try:
            with self._lock:
                yield not (self.is_plain or core.is_closed)
        except Exception as error:
            self._give_up(error)
        finally:
            thread.spent += core.now() - started

    def _give_up(self, error: Exception) -> None:
        recorder = self.recorder
        recorder.fault = recorder.fault or error
        recorder.unseen[Unseen("fault", "The program", f"nbdebug failed with {error!r}")] = None
        recorder.stop_recording()

    def _report_fault(self) -> None:
        if (fault := self.recorder.fault) is None or self.is_automatic:
            return
        if is_strict():
            raise fault
        message = f"nbdebug failed with {fault!r}. Your code ran as usual, but its Run is partial."
        with warnings.catch_warnings():
            warnings.simplefilter("always")  # the program's filters must not make this an error
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def recording_here() -> Recording | None:
    """The one under way, if this thread began it and it is not muted."""
    recording = _under_way
    if recording is None or recording.recorder is not active.recorder:  # as after a fork
        return None
    thread = recording.recorder.main_thread
    is_here = recording.thread_ident == threading.get_ident() and not thread.is_muted
    return recording if is_here else None


def _clear_the_way() -> None:
    if active.recorder is not None and active.recorder.give_way is not None:
        active.recorder.give_way()


def prepare_recording(
    options: RecordOptions,
    namespace: dict[str, Any] | None = None,
    variables: dict[str, Any] | None = None,
) -> Recording | None:
    """A Recording, with the prompt that `--prompt` asks for. None if the user left at once.

    `variables` are those that the prompt's `eval` sees, if they are not `namespace`.
    """
    _clear_the_way()
    if not options.prompt or active.recorder is not None:
        return Recording(options, namespace)
    prompt = hooks.make_prompt(options, variables or namespace)
    if (first := prompt.before_start()) is None:
        return None
    recording = Recording(first, namespace, prompt)
    recording.on_end = prompt.after_end
    return recording


def record(fn: Callable[[], Any], **options: Any) -> Run:
    """Call `fn()` and return its Run. The options are the long flags of `%%graphrun`.

    An exception propagates, and `last_run()` then gives the Run up to that point.
    """
    if not callable(fn):
        raise InputError(
            f"record takes a function, not a {type(fn).__name__}. Write record(lambda: f(x))."
        )
    variables = getattr(fn, "__globals__", None)
    recording = prepare_recording(RecordOptions.from_keywords(**options), None, variables)
    if recording is None:
        return Run()
    recording.source.floors.add(record.__code__)
    try:
        with recording:
            recording.begin_with(fn, variables)
            fn()
    finally:
        recording.close()
    return recording.run

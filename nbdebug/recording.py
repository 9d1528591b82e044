"""A whole recording: the recorder, capture, and the Run that they leave."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable
from types import CodeType, TracebackType
from typing import Any

from nbdebug.capture.capture import Capture
from nbdebug.run import active, hooks
from nbdebug.run.assemble import assemble
from nbdebug.run.errors import InputError, is_strict
from nbdebug.run.failures import trim_traceback
from nbdebug.run.model import Unseen
from nbdebug.run.options import RecordOptions
from nbdebug.run.progress import Progress
from nbdebug.run.recorder import Recorder
from nbdebug.run.run import Run
from nbdebug.run.source import Source
from nbdebug.run.stopping import Prompt
from nbdebug.run.ticker import Ticker


class Recording:
    """A context manager. It swallows a stop, and lets every other exception through."""

    run: Run

    def __init__(
        self,
        options: RecordOptions,
        namespace: dict[str, Any] | None = None,
        prompt: Prompt | None = None,
    ) -> None:
        if active.recorder is not None:
            raise InputError("A recording is already under way, and recordings do not nest.")
        self.recorder = Recorder(options)
        self.recorder.prompt = prompt
        self.capture = Capture(self.recorder, namespace)
        self.on_end: Callable[[Run], None] | None = None
        if self.recorder.injector:
            self.recorder.injector.namespace = namespace
        # `-n` alone has nothing to count or watch, so the program runs as it is.
        self.is_plain = options.no_debug and not (
            options.times or options.prompt or options.profile or options.inject
        )

    def is_injection_error(self, error: BaseException) -> bool:
        """Whether an exception is `--inject`'s refusal of a value, and so not the program's."""
        return self.recorder.injector is not None and error is self.recorder.injector.error

    def report_progress(self, report: Callable[[Progress], None]) -> None:
        self.recorder.on_tick = Ticker(self.recorder, report)

    def code_for(
        self, body: list[ast.stmt], plain: CodeType, source: Source, mode: str
    ) -> CodeType:
        """The code to run for top-level statements, given their own."""
        if self.is_plain or self.recorder.closed:
            return plain
        started = self.recorder.clock()
        try:
            return self.capture.rewrite(body, plain, source, mode)
        except Exception as error:
            self._give_up(error)
            return plain
        finally:
            self.recorder.main_thread.spent += self.recorder.clock() - started

    def __enter__(self) -> Recording:
        active.set_last_run(None)  # so that two Runs' values are not held at once
        if not self.is_plain:
            active.recorder = self.recorder
            try:
                self.capture.start()
            except Exception as error:
                self._give_up(error)
            except BaseException:
                self.__exit__(None, None, None)
                raise
        self.recorder.started = self.recorder.clock()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        recorder, is_stop = self.recorder, False
        ended = recorder.clock()
        active.recorder = recorder.on_tick = None
        try:
            if error is not None:
                trim_traceback(error)
                is_stop = self.capture.ends_with(error)
        finally:
            self._finish(ended)
        self._report_fault()
        if recorder.injector and recorder.injector.error:
            raise recorder.injector.error from None
        if self.on_end is not None:
            self.on_end(self.run)
        return is_stop

    def _finish(self, ended: int) -> None:
        recorder = self.recorder
        try:
            if not self.is_plain:
                self.capture.finish()
            self.run = assemble(recorder, ended)
        except Exception as error:
            self._give_up(error)
            self.run = Run(unseen=list(recorder.unseen), failure=recorder.failure)
        finally:
            recorder.release()
        active.set_last_run(self.run)

    def _give_up(self, error: Exception) -> None:
        self.recorder.fault = self.recorder.fault or error
        self.recorder.unseen[Unseen("fault", "The program", f"nbdebug failed with {error!r}")] = (
            None
        )
        self.recorder.stop_recording()

    def _report_fault(self) -> None:
        if (fault := self.recorder.fault) is None:
            return
        if is_strict():
            raise fault
        message = f"nbdebug failed with {fault!r}. Your code ran as usual, but its Run is partial."
        with warnings.catch_warnings():
            warnings.simplefilter("always")  # the program's filters must not make this an error
            warnings.warn(message, RuntimeWarning, stacklevel=3)


def prepare_recording(
    options: RecordOptions,
    namespace: dict[str, Any] | None = None,
    variables: dict[str, Any] | None = None,
) -> Recording | None:
    """A Recording, with the prompt that `--prompt` asks for. None if the user left at once.

    `variables` are those that the prompt's `eval` sees, if they are not `namespace`.
    """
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
    with recording:
        if injector := recording.recorder.injector:
            injector.namespace = variables
        if not recording.is_plain:
            recording.capture.begin_with(fn)
        fn()
    return recording.run

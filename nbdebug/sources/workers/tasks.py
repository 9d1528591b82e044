"""Recording a task as one step, in whichever process runs it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from nbdebug.arrays import natures
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.recorder import codes, faults
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import LoopLog, Pass, Row
from nbdebug.run.gathering import TASKS
from nbdebug.run.model import Loop
from nbdebug.run.reports import Likeness, Outcome, Tally, likeness
from nbdebug.run.workers import Task

_MOST_ITEMS = 256
_MOST_ERRORS = 8


class Tasks:
    def __init__(
        self, recorder: Recorder, code: CodeSwapper, note_error: Callable[[BaseException], None]
    ) -> None:
        self.recorder, self.tally = recorder, Tally()
        self.on_outcome: Callable[[Outcome], None] = self.tally.add
        self.is_remote = False  # so that only what a finding or a watch needs will be looked at
        self._code, self._note_error = code, note_error
        self._loop: LoopLog | None = None
        self._numbers, self._errors = itertools.count(), 0

    def run(self, key: str, function: Any, arguments: Any, keywords: Any = None) -> Any:
        """Call the function. Its frames begin here, as if nothing had called this."""
        core = self.recorder.core
        thread = core.thread()
        was, where, result = (thread.base, thread.is_muted), None, None
        try:
            if not core.is_closed:
                where = thread.base = self._begin(key)
                thread.is_muted = False
        except Exception as fault:
            faults.absorb(self.recorder, fault)
        failure: BaseException | None = None
        try:
            result = function(*arguments, **keywords or {})
            return result
        except BaseException as error:
            failure = error
            without_this_frame(error)
            raise
        finally:
            thread.base, thread.is_muted = was
            try:
                if where is not None and not core.is_closed:
                    self._end(where, result, failure)
            except Exception as fault:
                faults.absorb(self.recorder, fault)
            failure = None  # its traceback leads back to this frame

    def reach(self, *things: Any, **options: int) -> None:
        with self.recorder.core.lock:
            self._code.reach(*things, **options)

    def _begin(self, key: str) -> Pass:
        recorder, core = self.recorder, self.recorder.core
        with core.lock:
            if self._loop is None:
                self._loop = recorder.add_loop(Loop(TASKS))
                self._loop.stride = 1 << 30 if self.is_remote else 1
            where = core.retention.begin_pass(self._loop, next(self._numbers), -1, core.outside)
        where.step.task = Task(key, start=core.now() - recorder.started)
        return where

    def _end(self, where: Pass, result: Any, failure: BaseException | None) -> None:
        step, core = where.step, self.recorder.core
        nanos = core.now() - self.recorder.started - step.task.start
        step.task = step.task._replace(nanos=nanos)
        bad = tuple(log.node.name for log in step.bad_logs or ())
        results = tuple(self._bad_results(result)) if bad else ()
        step.bad_logs = None
        with core.lock:
            if failure is not None and self._errors < _MOST_ERRORS:
                self._errors += 1
                self._note_error(failure)
            self.on_outcome(Outcome(step.task, failure is not None, bad, results))

    def _bad_results(self, result: Any) -> Iterator[tuple[Likeness, str]]:
        core = self.recorder.core
        for value in parts_of(result):
            is_known = core.nature(value) <= natures.FLOAT or core.nature(value) == natures.LENT
            row = core.operand(value) if is_known else None
            if type(row) is Row and row.health is not None and row.form.traits & codes.BAD:
                yield likeness(row.form.layout(), row.health, row.norm), row.log.node.name


def parts_of(value: Any, depth: int = 3) -> list[Any]:
    """What is in nested lists, tuples and dicts."""
    kind = type(value)
    if not depth or kind not in (list, tuple, dict):
        return [value]
    items = itertools.islice(value.values() if kind is dict else value, _MOST_ITEMS)
    return [part for item in items for part in parts_of(item, depth - 1)][:_MOST_ITEMS]


def without_this_frame(error: BaseException) -> None:
    """For an `except` clause that ends with a bare `raise`, so that the traceback is the usual."""
    if error.__traceback__ is not None:
        error.__traceback__ = error.__traceback__.tb_next

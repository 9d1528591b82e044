"""The exception that ends a program, and the op that it came from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from nbdebug.instrument import table
from nbdebug.recorder import codes, faults, rows
from nbdebug.recorder.control import StopRun
from nbdebug.recorder.inspection import Execution
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Pass
from nbdebug.run.failures import describe_failure
from nbdebug.run.model import Array
from nbdebug.run.values import snapshot, snapshot_bytes
from nbdebug.sources import objects
from nbdebug.sources.frames import Activation, Callee, Scope
from nbdebug.sources.naming import Naming

_MOST_OPERAND_BYTES = 1 << 20


class _Raising(NamedTuple):
    """The op that an exception came from, in case it turns out to end the program."""

    error_id: int
    scope: Scope
    site: table.Site
    callee: Callee
    arguments: list[Any]
    values: tuple[Array | None, ...]
    where: Pass


class Errors:
    def __init__(self, recorder: Recorder, naming: Naming) -> None:
        self._recorder, self._naming = recorder, naming
        self._raising: _Raising | None = None
        self._has_ended = False  # by a stop or an exception
        self._left_magic: list[BaseException] | None = None  # errors, while a magic runs code

    def note_raising(self, act: Activation, frame: FrameType, error: BaseException) -> None:
        entry = error.__traceback__
        if not isinstance(error, Exception) or entry is None or entry.tb_frame is not frame:
            return
        if self._raising and self._raising.error_id == id(error) and entry.tb_next:
            return  # a frame further in has the op
        self._raising = None
        while entry.tb_next and entry.tb_next.tb_frame.f_code.co_name in table.COMPREHENSIONS:
            entry = entry.tb_next
        site = act.scope.function.site_at.get(
            objects.position_at(entry.tb_frame.f_code, entry.tb_lasti)
        )
        if site is not None and not (callee := act.slots[site.first - 1]).is_quiet:
            row = site.drafted(act)
            if row.reads & codes.TENSOR:
                row.log, row.where = rows.NO_NODE, act.pass_in(site.loop)
                with Execution(self._recorder.inspector, row, None) as op:
                    values = tuple(_small_copy(operand.before()) for operand in op.operands)
                arguments = rows.arguments_of(row)
                self._raising = _Raising(
                    id(error), act.scope, site.info, callee, arguments, values, row.where
                )
        act.held = None

    @contextmanager
    def inside_magic(self) -> Iterator[None]:
        """An error that leaves a magic's code is the Run's only if the magic goes no further."""
        outer, errors = self._left_magic, list[BaseException]()
        self._left_magic = errors
        try:
            yield
            if errors:
                self._note_failure(errors[-1])
        finally:
            self._left_magic = outer
            errors.clear()

    def ends_with(self, error: BaseException) -> bool:
        """Note the exception that ends the program. True if it is a stop, and so no error."""
        is_stop = isinstance(error, StopRun)
        if self._left_magic is not None and not is_stop:
            self._left_magic.append(error)
        elif not self._has_ended:
            self._has_ended = True
            self._note_failure(error)
        return is_stop

    def note_in_task(self, error: BaseException) -> None:
        """In a worker. If the error goes on to end the cell, this op is the one that raised."""
        if self._raising and self._raising.error_id == id(error):
            failure = describe_failure(error)
            self._record(self._raising, error=[failure.type_name, failure.message])

    def forget(self) -> None:
        self._raising = None

    def _note_failure(self, error: BaseException) -> None:
        is_exit = isinstance(error, SystemExit) and error.code in (None, 0)
        if isinstance(error, StopRun) or is_exit:
            return
        raising, recorder = self._raising, self._recorder
        try:
            recorder.failure = describe_failure(error)
            if raising and raising.error_id == id(error) and not recorder.core.is_closed:
                self._record(raising)
        except Exception as fault:
            faults.absorb(recorder, fault)

    def _record(self, raising: _Raising, **details: Any) -> None:
        log = self._naming.log(raising.scope, raising.site, raising.callee, True)
        row = self._recorder.record(log, raising.arguments, (), raising.where)
        self._recorder.record_exception(row, raising.values, **details)


def _small_copy(array: Array | None) -> Array | None:
    is_small = array is not None and snapshot_bytes(array) <= _MOST_OPERAND_BYTES
    return snapshot(array) if array is not None and is_small else None

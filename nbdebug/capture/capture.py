"""One recording of NumPy code: from swapping the code in to giving it back."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from nbdebug.capture import taps
from nbdebug.capture.callees import Callee, Callees, Role
from nbdebug.capture.compiler import Rewritten
from nbdebug.capture.files import CANNOT_REWRITE
from nbdebug.capture.functions import Activation
from nbdebug.capture.gates import PROBATION, Gate
from nbdebug.capture.nodes import Nodes
from nbdebug.capture.scopes import Scopes, position_at, taps_of
from nbdebug.capture.sites import Site
from nbdebug.capture.swapping import CodeSwapper
from nbdebug.run import active
from nbdebug.run.control import StopRun
from nbdebug.run.failures import describe_failure
from nbdebug.run.live import Operand, Pass, tensors_in
from nbdebug.run.model import Array, Unseen
from nbdebug.run.recorder import Recorder
from nbdebug.run.source import Source, Span, label_of
from nbdebug.run.values import snapshot, snapshot_bytes

_STACK_MARGIN = 60  # frames that taps need on top of the program's own
_MOST_OPERAND_BYTES = 1 << 20
_NOT_LIBRARIES = ("numpy", "__main__", "ufunc", "", "IPython", "ipykernel")


class _Raising(NamedTuple):
    """The op that an exception came from, in case it turns out to end the program."""

    error_id: int
    act: Activation
    site: Site
    callee: Callee
    arguments: list[Operand]
    values: tuple[Array | None, ...]
    where: Pass


class Capture:
    def __init__(self, recorder: Recorder, namespace: dict[str, Any] | None) -> None:
        self.recorder, self.options = recorder, recorder.control.options
        self._namespace = namespace
        self.code = CodeSwapper(
            self.options.include, recorder.unseen, {} if namespace is None else namespace
        )
        self.callees = Callees(self.code.is_recorded, self._note_unseen)
        self.scopes = Scopes(self)
        self.nodes = Nodes(recorder)
        self.cooled: set[Gate] = set()
        self.ended = False  # by a stop or an exception
        self._raising: _Raising | None = None
        self._recursion_limit = 0
        recorder.on_close = self._deactivate

    def start(self) -> None:
        self._recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(self._recursion_limit + _STACK_MARGIN)
        self.code.start()
        taps.capture = self

    def finish(self) -> None:
        taps.capture = None
        try:
            self.code.finish()
        finally:
            if sys.getrecursionlimit() == self._recursion_limit + _STACK_MARGIN:
                sys.setrecursionlimit(self._recursion_limit)
            for function in self.scopes.entered:
                function.reset()
            self._raising = None
        if self.cooled:
            places = sorted({gate.span[:2] for gate in self.cooled})
            more = f" and {len(places) - 1} more" if len(places) > 1 else ""
            first = self.place(min(gate.span for gate in self.cooled))
            reason = (
                f"plain Python, not watched after {PROBATION} runs with no array. See --tap_all"
            )
            self.recorder.unseen[Unseen("idle", first + more, reason)] = None
        if self._namespace is not None and not self.recorder.closed:
            self.nodes.note_variables(self._namespace)

    def begin_with(self, function: Callable[..., Any]) -> None:
        """Treat this function's body as a cell is treated: its names get no scope."""
        target = function.__func__ if type(function) is MethodType else function
        if self.code.is_recorded(target) and type(target) is FunctionType:
            self.scopes.entry = taps_of(target.__code__)

    def rewrite(self, body: list[ast.stmt], plain: CodeType, source: Source, mode: str) -> CodeType:
        """Tapped code for top-level statements whose own code is `plain`."""
        file = plain.co_filename
        self.code.prepare_for(body)
        try:
            unit = Rewritten(body, file, source, plain.co_flags, mode)
        except CANNOT_REWRITE as error:
            name = f"{source.label}, line {body[0].lineno}"
            self.recorder.unseen[Unseen("untapped", name, f"it is too deeply nested ({error})")] = (
                None
            )
            return plain
        unit.pair(plain)
        if unit.codes:
            self.code.expect_functions_from(file)
        return unit.code

    def place(self, span: Span) -> str:
        return f"{label_of(span.file)}, line {span.line}"

    def repeat_stop(self) -> None:
        """Raise the stop again if the program has swallowed it."""
        if self.recorder.stopped and self.recorder.thread() is self.recorder.main_thread:
            raise StopRun

    def note_raising(self, act: Activation, frame: FrameType, error: BaseException) -> None:
        entry = error.__traceback__
        if not isinstance(error, Exception) or entry is None or entry.tb_frame is not frame:
            return
        if self._raising and self._raising.error_id == id(error) and entry.tb_next:
            return  # a frame further in has the op
        self._raising = None
        while entry.tb_next and entry.tb_next.tb_frame.f_code.co_name.endswith("comp>"):
            entry = entry.tb_next
        site = act.scope.function.site_at.get(position_at(entry.tb_frame.f_code, entry.tb_lasti))
        if site is None or (callee := act.slots[site.first - 1]).role is Role.QUIET:
            return
        arguments = site.arguments(act)
        if any(argument.is_numpy for argument in arguments):
            read = self.recorder.events.operand_value
            values = tuple(_small_copy(read(operand, ())) for operand in tensors_in(arguments))
            self._raising = _Raising(
                id(error), act, site, callee, arguments, values, site.where(act)
            )
        act.held.clear()

    def ends_with(self, error: BaseException) -> bool:
        """Note the exception that ends the program. True if it is a stop, and so no error."""
        if self.ended:
            return isinstance(error, StopRun)
        self.ended = True
        if isinstance(error, StopRun):
            return True
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return False
        self.recorder.failure = describe_failure(error)
        raising, recorder = self._raising, self.recorder
        if raising and raising.error_id == id(error) and not recorder.closed:
            try:
                log = self.nodes.log(raising.act, raising.site, raising.callee)
                record = recorder.record(
                    log, raising.arguments, (), raising.where, recorder.clock(), 0, 0
                )
                recorder.events.add("exception", record).operands = raising.values
            except Exception as fault:
                taps.absorb(fault)
        return False

    def _note_unseen(self, package: str, name: str) -> None:
        if package == "builtins" and name in ("eval", "exec"):
            reason = "the text that it runs is not recorded; the functions that it calls are"
            self.recorder.unseen[Unseen("no_source", f"{name}()", reason)] = None
        elif package == "multiprocessing" or name == "ProcessPoolExecutor":
            reason = "what runs in other processes is not recorded"
            self.recorder.unseen[Unseen("untapped", "Worker processes", reason)] = None
        elif package not in _NOT_LIBRARIES and package not in sys.stdlib_module_names:
            module_file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
            if package not in self.options.include and self.code.is_library(module_file):
                reason = f"a call into it is one node. Use --include {package} to see inside"
                self.recorder.unseen[Unseen("library", package, reason)] = None

    def _deactivate(self) -> None:
        for function in list(self.scopes.entered):
            function.activations.clear()


def _leave_child_unrecorded() -> None:
    """Nobody would see a forked worker's Run, and a stop there would hang its pool."""
    capture, taps.capture, active.recorder = taps.capture, None, None
    if capture is not None:
        capture.recorder.on_tick = None
        capture.recorder.stop_recording()
        capture.code.finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_child_unrecorded)


def _small_copy(array: Array | None) -> Array | None:
    return (
        snapshot(array)
        if array is not None and snapshot_bytes(array) <= _MOST_OPERAND_BYTES
        else None
    )

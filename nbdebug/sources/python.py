"""One recording of Python code: from swapping the code in to giving it back.

The compiled taps call the methods of the second section, for all that is new or rare.
"""

from __future__ import annotations

import ast
import gc
import os
import sys
from collections.abc import Callable
from functools import cached_property, wraps
from importlib import import_module
from threading import get_ident
from types import CodeType, FrameType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import class_member, module_of, name_of, nature_of
from nbdebug.arrays.numpy import is_dtype
from nbdebug.instrument import table
from nbdebug.instrument.compiler import nested_code
from nbdebug.instrument.emitter import Resolve
from nbdebug.instrument.files import CANNOT_REWRITE, Rewriter
from nbdebug.instrument.purity import meets_no_array
from nbdebug.instrument.readers import Readers
from nbdebug.instrument.swapping import CodeSwapper, names_in
from nbdebug.recorder import active, codes, faults, rows
from nbdebug.recorder.control import StopRun
from nbdebug.recorder.injector import Injector
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Pass
from nbdebug.recorder.stopping import pause_or_stop
from nbdebug.run.insets import Inset, frame_at, note_inset
from nbdebug.run.model import Opaque, Unseen
from nbdebug.run.source import Source, Span
from nbdebug.sources import callees, frames, objects
from nbdebug.sources.frames import PROBATION, Activation, Callee, Function, Point, Scope
from nbdebug.sources.gates import Gate, Sentry
from nbdebug.sources.injecting import Injecting
from nbdebug.sources.linking import Linker
from nbdebug.sources.naming import Naming
from nbdebug.sources.pytorch.layers import module_member
from nbdebug.sources.raising import Errors
from nbdebug.sources.sites import Site
from nbdebug.sources.solvers import Solvers
from nbdebug.sources.timing import LineTiming
from nbdebug.sources.unchecked import Blindspots, name_place
from nbdebug.sources.workers.lazy import Place, is_lazy, is_probing, note_lazy
from nbdebug.sources.workers.source import Workers
from nbdebug.sources.workers.tasks import Tasks

if TYPE_CHECKING:
    from nbdebug.sources.jax.source import JaxSource
    from nbdebug.sources.pytorch.source import TorchSource

F = TypeVar("F", bound=Callable[..., Any])
_STACK_MARGIN = 60  # frames that taps need on top of the program's own
# Of an argument that may be read after a call, at a tenth or so of its time.
_BYTES_A_NANOSECOND = 4
_NO_REGISTRY = ("numpy.", "builtins.", "math.")
_SOURCES = {"torch": "nbdebug.sources.pytorch.source", "jax": "nbdebug.sources.jax.source"}


def _debugging() -> None:
    """The program is about to start a debugger, which should step through plain code."""
    recorder = active.recorder
    if recorder and recorder.give_way and recorder.core.thread() is recorder.main_thread:
        recorder.give_way()


def _linker() -> Resolve:
    link = Linker()
    return lambda entry, name: _debugging if name == "debugging" else link(entry, name)


_rewriter, _timing_rewriter = Rewriter(_linker), Rewriter(_linker, is_timed=True)


def _own_time(method: F) -> F:
    """Leave a method's time out of the program's, and let one thread at a time into it."""

    @wraps(method)
    def timed(self: PythonSource, *arguments: Any) -> Any:
        core = self.recorder.core
        thread, started = core.thread(), core.now()
        spent = thread.spent
        try:
            with core.lock:
                return method(self, *arguments)
        finally:
            thread.spent = spent + core.now() - started

    return timed  # type: ignore[return-value]


class PythonSource:
    def __init__(
        self, recorder: Recorder, namespace: dict[str, Any] | None, is_timed: bool
    ) -> None:
        options = recorder.control.options
        self.recorder, self._namespace, self.taps_all = recorder, namespace, options.tap_all
        self.code = CodeSwapper(_rewriter, options.include, self._note_unrecorded)
        self.timing = LineTiming(recorder, self._has_network) if is_timed else None
        self.code.users_rewriter = _timing_rewriter if is_timed else _rewriter
        self.blindspots = Blindspots(recorder, self.code)
        self.cooled: set[Gate] = set()
        self.readable_attributes: dict[tuple[int, str], bool] = {}  # by the class's id
        self.floors: set[CodeType] = set()  # code that runs what is to be recorded
        self._readers, self._naming = Readers(self.code), Naming(recorder, self.code.is_wanted)
        self._injector: Injector | None = recorder.states.get(Injector)
        if self._injector:
            injecting = Injecting(recorder, self._injector, self._naming)
            self.injected, self.injected_store = injecting.result, injecting.store
        self.note_placement = recorder.placements.note_found
        self._entered: set[Function] = set()
        self._held: list[Any] = []  # objects whose ids are in the taps' tables
        self._place: Span | None = None  # of the call that is being described
        self.errors = Errors(recorder, self._naming)
        self._recursion_limit = 0
        tasks = Tasks(recorder, self.code, self._note_task_error)
        self.workers = Workers(recorder, self.code, tasks, self._place_now)
        self.solvers = Solvers(recorder)
        self._home_thread = get_ident()
        # Until their functions have been reached. A whole notebook's would cost every cell.
        self._variables = None if recorder.give_way else namespace

    def start(self) -> None:
        recorder = self.recorder
        recorder.on_close, recorder.on_new_type = self._deactivate, self._note_type
        recorder.inspector.call_numbers = objects.call_numbers
        self._recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(self._recursion_limit + _STACK_MARGIN)
        left_behind = recorder.handover.left_behind if recorder.handover else ()
        self._context = frames.Context(recorder.core, self, left_behind)
        self._readers.hooks |= self.workers.hooks() | self.solvers.hooks()
        self.notice_hooks()
        frames.set_context(self._context)
        if self.timing:
            self._context.timing = self.timing
            self.timing.start(self._namespace)

    def _has_network(self) -> bool:
        return "torch" in vars(self) and self.torch.has_network

    def notice_hooks(self) -> bool:
        """Hook the libraries that have been imported. True if there are new modules."""
        self._context.has_probes = "dask" in sys.modules
        for library, source in _SOURCES.items():
            # At the first tensor, the program might be in a loop over `sys.modules`.
            if library in sys.modules and source not in sys.modules:
                import_module(source)
        return self._readers.notice_imports()

    @cached_property
    def torch(self) -> TorchSource:
        from nbdebug.sources.pytorch.source import TorchSource

        return TorchSource(self.recorder, self._context, self.code, self._namespace)

    @cached_property
    def jax(self) -> JaxSource:
        from nbdebug.sources.jax.source import JaxSource

        return JaxSource(self.recorder, self._naming, self.code.is_wanted)

    def _note_type(self, kind: type) -> None:
        self.code.reach(kind)
        if nature_of(kind) == natures.LENT and not self.recorder.core.is_closed:
            self.torch.optimizers.hook()

    def restore(self) -> None:
        """Put the program back as it was. After an interrupt it can be called again."""
        if self.timing:
            self.timing.stop()
        frames.set_context(None)
        self.code.finish()
        if "torch" in vars(self):
            self.torch.close()
        self._readers.close()
        if sys.getrecursionlimit() == self._recursion_limit + _STACK_MARGIN:
            sys.setrecursionlimit(self._recursion_limit)
        for function in self._entered:
            function.flags.reset()
        self._entered.clear()
        self.errors.forget()
        self.recorder.on_new_type = None

    def finish(self) -> None:
        self.workers.gather()
        for module in self._readers.failed & self.workers.hooks().keys():
            self.workers.note_missing_hook(module)
        idle = (gate.info.span for gate in self.cooled)
        self.blindspots.finish(span for span in idle if not self._is_in_module(span))
        if "torch" in vars(self) and self.recorder.core.checks and not self.recorder.core.is_closed:
            self.torch.finish()
        if self._namespace is not None and not self.recorder.core.is_closed:
            self._naming.note_variables(self._namespace)

    def begin_with(self, function: Callable[..., Any]) -> None:
        """Treat this function's body as a cell is treated: its names get no scope."""
        self.code.reach(function)
        self._variables = getattr(function, "__globals__", None)
        if self.timing:
            self.timing.watch(self._variables)
        target = function.__func__ if type(function) is MethodType else function
        if self.code.is_recorded(target) and type(target) is FunctionType:
            mark: Any = table.mark_of(target.__code__)
            self._naming.entry = mark.taps

    def rewrite(
        self,
        body: list[ast.stmt],
        plain: CodeType,
        source: Source,
        mode: str,
        inset: Inset | None = None,
        *,
        is_global: bool = True,
    ) -> CodeType:
        """Tapped code for top-level statements whose own code is `plain`.

        `is_global` says that they see the namespace's variables, and no others.
        """
        if inset:
            note_inset(inset, (plain, *nested_code(plain)))
        if self.recorder.give_way and not self.taps_all and is_global:
            is_users, is_followed = self.code.is_wanted, self._is_followed
            if meets_no_array(body, plain, self._namespace or {}, is_users, is_followed):
                return plain
        self.notice_hooks()  # the statement that made them may have run plain
        # What an earlier run of this cell defined under the same name is about to be replaced.
        replaced = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        names = names_in(plain) - (replaced if len(body) == 1 else set())
        self.code.reach_names(names, self._namespace or {}, _rebound(body))
        try:
            return self.code.users_rewriter.statements(body, plain, source, mode, inset)
        except CANNOT_REWRITE as error:
            file, line, _ = frame_at(plain, body[0].lineno)
            place, reason = Span(file, line, 0, line, 0), f"it is too deeply nested ({error})"
            self.blindspots.code("untapped", f"{source.label}, line {line}", reason, place)
            return plain

    def _is_followed(self, number: float) -> bool:
        """Whether a float came from an array, in this cell or an earlier one."""
        handover = self.recorder.handover
        is_left = handover is not None and id(number) in handover.left_behind
        return is_left or self.recorder.core.storage.scalar(number) is not None

    def _note_task_error(self, error: BaseException) -> None:
        if self.workers.is_worker:
            self.errors.note_in_task(error)

    def _place_now(self) -> Place | None:
        """The user's expression that is running, or that is waiting for other threads."""
        is_home = get_ident() == self._home_thread
        frame: FrameType | None = sys._getframe() if is_home else None
        frame = frame or sys._current_frames().get(self._home_thread)
        while frame is not None and not (
            (mark := table.mark_of(frame.f_code)) and self.code.is_wanted(mark.function.file)
        ):
            frame = frame.f_back
        if frame is None or mark is None:
            return None
        info = mark.function
        line, column, end_line, end = objects.position_at(frame.f_code, frame.f_lasti)
        span = info.source.span(info.file, line + info.shift, column, end_line + info.shift, end)
        return Place(span, info.source)

    # For the taps.

    def absorb(self, error: Exception) -> None:
        faults.absorb(self.recorder, error)

    def pause(self) -> None:
        pause_or_stop(self.recorder, _paused_variables)

    def repeat_stop(self) -> None:
        """Raise the stop again if the program has swallowed it."""
        recorder = self.recorder
        if (
            recorder.is_stopped
            and recorder.core.thread() is recorder.main_thread
            and not sys.exception()
        ):
            raise StopRun

    def stops_after(self, where: Pass) -> bool:
        return where.step is self.recorder.control.target

    def end_step(self, where: Pass) -> None:
        self.recorder.end_step(where)
        self.pause()

    def point_of(self, code: CodeType, offset: int) -> Point:
        self._held.append(code)
        mark: Any = table.mark_of(code)
        is_comprehension = code.co_name in table.COMPREHENSIONS
        position = objects.position_at(code, offset) if mark or is_comprehension else (0, 0, 0, 0)
        loops = mark.taps.loops if mark else ()
        around = [
            loop for loop in loops if loop.info.reach[0] <= position[:2] <= loop.info.reach[1]
        ]
        innermost = around[-1] if around else None
        point = Point(mark and mark.taps, position, innermost, is_comprehension)
        point.is_task = code is Tasks.run.__code__
        point.is_floor = point.is_task or any(code is floor for floor in self.floors)
        point.is_probing = is_probing(code)
        return point

    def scope_for(
        self, function: Function, caller: Activation | None, point: Point | None, layer: Any
    ) -> Scope:
        with self.recorder.core.lock:
            self._entered.add(function)
            self.recorder.sources[function.info.file] = function.info.source
            return self._naming.scope(function, caller, point.position if point else None, layer)

    def node_for(self, scope: Scope, site: table.Site, callee: Callee, is_named: bool) -> NodeLog:
        with self.recorder.core.lock:
            return self._naming.log(scope, site, callee, is_named)

    def feed_for(self, scope: Scope, operand: table.Operand, op_type: str) -> NodeLog:
        label = (scope.prefix if operand.is_local else "") + operand.label
        with self.recorder.core.lock:
            return self._naming.feed(scope, label, operand.span, op_type)

    @_own_time
    def name_result(self, act: Activation, site: Site, value: Any) -> None:
        info, pairs = site.info, [(site.info.target, value)]
        if info.unpacked and issubclass(type(value), (tuple, list)):
            kind: Any = tuple if issubclass(type(value), tuple) else list
            pairs = list(zip(info.unpacked, kind.__iter__(value), strict=False))
        for target, item in pairs:
            if target is not None:
                self._naming.alias(act.scope, info, target, item)

    @_own_time
    def describe_callee(self, function: Any, site: table.Site, act: Activation) -> Callee:
        place = self._place = act.scope.outer_call[0] if act.scope.outer_call else site.span
        if self.notice_hooks():
            self.code.forget_sources()
        inner = function.__func__ if type(function) is MethodType else function
        if type(inner) is FunctionType:
            self._held.append(inner.__code__)
        callee = callees.describe(function, self.code.is_recorded)
        is_own = callee.is_quiet and not callee.name.startswith("nbdebug.")
        if not callee.is_permanent:
            self.code.reach(callees.receiver_of(function))
        if self._variables and not callee.name.startswith(_NO_REGISTRY) and not is_own:
            # A library may hold functions that nothing here names, such as a graph's kernels.
            variables, self._variables = list(self._variables.values()), None
            self.code.reach(*(value for value in variables if type(value) is FunctionType))
        if "torch" in sys.modules:
            self._describe_for_torch(function, callee, site, act)
        if not callee.is_quiet and callee.layer is None:
            self.blindspots.call(callee.name, place)
        return callee

    def _describe_for_torch(
        self, function: Any, callee: Callee, site: table.Site, act: Activation
    ) -> None:
        receiver, name = callees.receiver_of(function), callee.name.rpartition(".")[2]
        module = function if receiver is None else receiver
        if not callees.is_network_module(type(module)):
            if name == "zero_grad" and callee.name.startswith("torch.optim"):
                self.torch.optimizers.has_zeroed = True
            elif name == "apply" and name_of(type(receiver)) == "FunctionMeta":
                callee.has_own_gradient = True
        elif receiver is None or name == "forward":
            self.torch.note_module(module, callee, act, site)
        elif act.scope.outer_call and type(function) is MethodType:  # a helper of `forward`
            if type(helper := function.__func__) is FunctionType and not name.startswith("__"):
                if helper.__qualname__.partition(".")[0] != "Module":
                    self.code.swap(helper)
                    callee.is_quiet = table.mark_of(helper.__code__) is not None

    def _is_in_module(self, place: Span) -> bool:
        """Whether it is in a library's `forward`."""
        return not self.code.is_wanted(place.file)

    def _users_place(self, place: Span) -> Span | None:
        found = self._context.caller_of(sys._getframe()) if self._is_in_module(place) else None
        return (
            place
            if found is None or not found[0].scope.outer_call
            else found[0].scope.outer_call[0]
        )

    def describe_other(self, value: Any, nature: int, place: Span) -> Any:
        """An argument that is neither a tensor nor one of Python's plain values."""
        kind = type(value)
        if is_dtype(value):
            return value
        if nature == natures.FOREIGN:
            self.blindspots.foreign(kind, self._users_place(place), is_result=False)
        elif kind is FunctionType and not table.mark_of(value.__code__):
            self.code.reach(value)  # it may be a callback
        return Opaque(f"{module_of(kind)}.{name_of(kind)}".removeprefix("builtins."))

    def note_result(self, value: Any, nature: int, place: Span) -> None:
        if nature == natures.FOREIGN and is_lazy(type(value)):
            if source := self.recorder.sources.get(place.file):
                note_lazy(value, Place(place, source))
        elif nature == natures.FOREIGN:
            self.blindspots.foreign(type(value), self._users_place(place), is_result=True)
        elif nature == natures.FLOAT:
            self.recorder.note_marker(value)

    def note_store_in_temporary(self, table: rows.Row) -> None:
        is_lost = table.form.treatment.adapter.copies_on_write()
        self.recorder.add_event(table, "store_in_temporary", {"copies_on_write": is_lost})

    def note_unreadable_update(self, place: Span) -> None:
        reason = "it updates a property or a custom container, whose value cannot be read"
        self.blindspots.code("untapped", name_place(place), reason, place)

    def read_attribute(self, owner: Any, name: str, absent: Any) -> Any:
        kind = type(owner)
        if (id(kind), name) not in self.readable_attributes:
            self._held.append(kind)
            self.readable_attributes[id(kind), name] = objects.is_readable(kind, name)
        if issubclass(kind, type):
            member = class_member(owner, name)
            return member if class_member(type(member), "__get__") is None else absent
        try:
            is_readable = self.readable_attributes[id(kind), name]
            return object.__getattribute__(owner, name) if is_readable else absent
        except AttributeError:
            return module_member(owner, name, absent) if callees.is_network_module(kind) else absent

    @_own_time
    def fingerprint(self, act: Activation, value: Any) -> Any:
        return objects.fingerprint(act.core, value)

    def has_changed(self, act: Activation, value: Any, before: Any, calls: int) -> bool:
        """A large array is read whole only now and then, unless the call itself took long."""
        nanos = act.core.now() - act.thread.spent - act.started
        affordable = nanos * _BYTES_A_NANOSECOND if calls & (calls - 1) else sys.maxsize
        return objects.changed_unseen(act.core, value, before, affordable)

    def forget_arrays_of(self, method: Any) -> None:
        """It may resize one of its object's arrays, which a weak reference would prevent."""
        storage, found = self.recorder.core.storage, [callees.receiver_of(method)]
        for _ in range(3):
            found = [
                part for part in gc.get_referents(*found)[:256] if not issubclass(type(part), type)
            ]
            for part in found:
                storage.forget(part)

    def refuse_injection(self, log: NodeLog, is_old_value: bool = False) -> None:
        assert self._injector is not None
        reason = "no op made it. Assign it, or inject where it is used"
        old = "it is the old value of an update. Inject into the update"
        self._injector.refuse(log, old if is_old_value else reason)

    @_own_time
    def notice_imports(self, frame: FrameType) -> None:
        self.notice_hooks()
        self.code.forget_sources()
        self.code.reach_names(names_in(frame.f_code), frame.f_globals, ())

    @_own_time
    def woke(self, sentry: Sentry, value: Any, frame: FrameType) -> None:
        """A statement that had gone cold gave a tensor after all."""
        core, gate = self.recorder.core, sentry.gate
        assert gate is not None
        for flags in {each.flags for each in self.cooled}:
            flags.rearm(PROBATION)
        gate.settle()
        act, place = gate.flags.taps.find(frame, 0), gate.info.span
        if act is None or core.operand(value) is not None:
            return
        if (nature := core.nature(value)) == natures.LENT:
            stand_in, state = core.lend(value, True)
            value, nature = (value, state) if stand_in is None else (stand_in, natures.ARRAY)
        if nature == natures.FOREIGN:
            self.blindspots.foreign(type(value), place, is_result=True)
        elif nature not in (natures.TRUTH, natures.PROXY, natures.TRACED):
            log = self._naming.feed(act.scope, act.scope.prefix + sentry.info.label, place, "Feed")
            self.recorder.record(log, [], [value], act.pass_in(gate.sites[0].loop), codes.FOUND)
        if not all(site.callee.startswith("operator.get") for site in gate.info.sites):
            reason = (
                f"it gave an array after {PROBATION} runs without one, and only the result of that "
                "run was seen. Use --tap_all to see every run"
            )
            self.blindspots.code("untapped", name_place(place), reason, place)

    def _note_unrecorded(self, entry: Unseen) -> None:
        if entry not in self.recorder.unseen:
            self.blindspots.code(entry.kind, entry.name, entry.reason, self._place)

    def _deactivate(self) -> None:
        for function in list(self._entered):
            function.forget_frames()


def _paused_variables() -> dict[str, Any]:
    """Those of the innermost tapped function, and of its running comprehensions."""
    variables: dict[str, Any] = {}
    for frame in objects.tapped_frames():
        variables = objects.variables_of(frame) | variables
        if table.mark_of(frame.f_code):
            return frame.f_globals | variables
    return variables


def _rebound(body: list[ast.stmt]) -> list[str]:
    targets = [target for node in body if isinstance(node, ast.Assign) for target in node.targets]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _leave_child_unrecorded() -> None:
    """Nobody would see a forked worker's Run, and a stop there would hang its pool."""
    context, active.recorder = frames.context(), None
    if context is not None:
        context.hooks.recorder.listen(None)
        context.hooks.recorder.stop_recording()
        context.hooks.restore()


def _prepare_to_fork() -> None:
    """Python warns of a fork in a process that has other threads."""
    if (context := frames.context()) is not None and context.timing is not None:
        context.timing.gauge.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_to_fork, after_in_child=_leave_child_unrecorded)

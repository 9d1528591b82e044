"""Dask's tasks. One that runs none of the user's code is an op, checked by its result."""

from __future__ import annotations

import itertools
import re
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from nbdebug import ops
from nbdebug.arrays import natures
from nbdebug.arrays.adapter import name_of
from nbdebug.recorder import codes, faults, rows
from nbdebug.recorder.rows import NodeLog
from nbdebug.run.model import Node, Opaque
from nbdebug.sources import callees
from nbdebug.sources.workers.lazy import is_probing
from nbdebug.sources.workers.tasks import Tasks, parts_of, without_this_frame

MODULE = "dask._task_spec"
_FUSED = "_execute_subgraph"
_AXES = re.compile(r"(_\.\d+)+$")  # after an array's name, in the key of a part of a fused task
_BOUNDED = ("operator.add", "operator.sub", "operator.mul")
_NEAR = 8  # frames
_MOST_LAYERS = 2_000
_running = threading.local()  # `task`: whether this thread is in one. `chunk`: its block


def hook_tasks(module: Any, choose: Callable[[], DaskTasks | None]) -> Callable[[], None]:
    """`choose` gives what records the task that is beginning, if anything. Returns the undoing."""
    kind, call = module.Task, vars(module.Task)["__call__"]

    def run(task: Any, values: Any = ()) -> Any:
        try:
            if type(task) is not kind:  # it only builds a list or a dict
                return call(task, values)
            outer = getattr(_running, "task", None)
            recording = outer or choose()
            if recording is None or task.key is None:
                return call(task, values)
            if outer is not None:
                return recording.run_part(call, task, values)
            _running.task = recording
            try:
                return recording.tasks.run(str(task.key), recording.run_part, (call, task, values))
            finally:
                _running.task = None
        except BaseException as error:
            without_this_frame(error)
            raise

    def undo() -> None:
        if vars(kind)["__call__"] is run:
            kind.__call__ = call

    kind.__call__ = run
    return undo


class DaskTasks:
    def __init__(self, tasks: Tasks) -> None:
        self.tasks, self._recorder = tasks, tasks.recorder
        self.on_new_layer: Callable[[str], None] = lambda layer: None
        self._logs: dict[tuple[str, str], NodeLog] = {}
        self._callees: dict[Any, str] = {}

    def run_part(self, call: Any, task: Any, values: Any) -> Any:
        """A whole task, or one of those that Dask has fused into it."""
        key, outer_chunk = task.key, getattr(_running, "chunk", None)
        is_fused = getattr(task.func, "__name__", "") == _FUSED
        if type(key) is tuple and all(type(number) is int for number in key[1:]):
            names = [_AXES.sub("", str(part)) for part in task.args[0]] if is_fused else [key[0]]
            _running.chunk = list(key[1:]), names
        if not is_fused:
            twin = object.__new__(type(task))
            twin.func = partial(self._apply, task.func, key)
            twin.key, twin.args, twin.kwargs = key, task.args, task.kwargs
            twin._dependencies, task = task._dependencies, twin
        try:
            return call(task, values)
        except BaseException as error:
            without_this_frame(error)
            raise
        finally:
            _running.chunk = outer_chunk

    def _apply(self, function: Any, key: Any, /, *arguments: Any, **keywords: Any) -> Any:
        recorder, core = self._recorder, self._recorder.core
        thread, first_event = core.thread(), len(recorder.inspector.events)
        try:
            self.tasks.reach(function, *arguments, *keywords.values())
        except Exception as fault:
            faults.absorb(recorder, fault)
        started = core.now() - thread.spent
        try:
            result = function(*arguments, **keywords)
        except BaseException as error:
            without_this_frame(error)
            raise
        try:
            if not core.is_closed and thread.base is not None:
                nanos = core.now() - thread.spent - started
                self._record(function, layer_of(key), arguments, keywords, result, nanos)
                self._note_chunk(layer_of(key), first_event)
        except Exception as fault:
            faults.absorb(recorder, fault)
        return result

    def _record(
        self, function: Any, layer: str, arguments: Any, keywords: Any, result: Any, nanos: int
    ) -> None:
        core = self._recorder.core
        outputs = [
            part
            for part in parts_of(result, 1)
            if core.nature(part) in (natures.ARRAY, natures.SCALAR) and core.operand(part) is None
        ]
        if not outputs:
            return
        while type(function) is partial:
            arguments, keywords = (*function.args, *arguments), function.keywords | keywords
            function = function.func
        callee = self._callee_of(function)
        # A reduction's steps are told what to reduce with.
        helpers = (each for each in keywords.values() if callable(each))
        if callee.startswith("dask.") and any(map(_skips_nan, (function, *helpers))):
            callee = "dask.nan_reduction"
        given = [self._argument(each, layer) for each in (*arguments, *keywords.values())]
        if all(map(core.operand, outputs)):  # it only handed on what came from another worker
            return
        log = self._log(layer, callee)
        log.node.keywords = tuple(keywords)
        how = codes.ALLOCATED if ops.of(log.node).uninitialized else codes.COMPUTED
        row = rows.new_row()
        rows.set_arguments(row, given)
        # Nothing else writes to a chunk, so its operands' bounds may prove the result finite.
        row.reads |= codes.SUMMAND if callee in _BOUNDED else 0
        self._recorder.record_row(row, log, outputs, core.thread().base, how, nanos)
        core.sweep()

    def _argument(self, value: Any, layer: str) -> Any:
        core = self._recorder.core
        nature = core.nature(value)
        if nature in (natures.ARRAY, natures.SCALAR):
            if (known := core.operand(value)) is not None:
                return known
            where = core.thread().base
            return self._recorder.record(self._log(layer, ""), [], [value], where, codes.FOUND)
        if type(value) in (list, tuple, dict):
            items = [self._argument(part, layer) for part in parts_of(value)]
            return rows.new_group(tuple if type(value) is tuple else list, items)
        if nature == natures.FLOAT and value - value != 0:
            self._recorder.note_marker(value)  # the graph spells it out
        is_plain = nature in (natures.PLAIN, natures.FLOAT, natures.TRUTH, natures.SLICE)
        return value if is_plain else Opaque(name_of(type(value)))

    def _callee_of(self, function: Any) -> str:
        name = str(getattr(function, "__name__", "") or name_of(type(function)))
        if (callee := self._callees.get(key := (type(function), name, _home_of(function)))) is None:
            callee = callees.describe(function, lambda _: False).name.replace(
                "_operator", "operator"
            )
            is_dasks = not callee.startswith(("numpy.", "operator.", "scipy.", "pandas."))
            callee = self._callees[key] = f"dask.{name.strip('<>')}" if is_dasks else callee
        return callee

    def _log(self, layer: str, callee: str) -> NodeLog:
        """With no callee, that of the layer's inputs from other workers."""
        stem = str(sys.modules["dask.utils"].key_split(layer))
        layer = layer if len(self._logs) < _MOST_LAYERS else stem
        with self._recorder.core.lock:
            if (log := self._logs.get((layer, callee))) is None:
                name = self._recorder.names.take(f"dask/{stem}" + ("" if callee else "/input"))
                node = Node(name, ops.describe_call(callee)[0] if callee else "Feed", callee=callee)
                node.kind, node.attributes = "op" if callee else "feed", {"lazy": layer}
                log = self._logs[layer, callee] = self._recorder.add_node(node)
                self.on_new_layer(layer)
        return log

    def _note_chunk(self, layer: str, first_event: int) -> None:
        if chunk := getattr(_running, "chunk", None):
            step = self._recorder.core.thread().base.step
            for event in self._recorder.inspector.events[first_event:]:
                if event.row.where.step is step:
                    block, fused = chunk
                    event.details.setdefault(
                        "chunk", {"array": layer, "block": block, "with": fused}
                    )


def is_unpacking() -> bool:
    """Whether `dask.compute` is putting its results in order, which it does with tasks."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe()), _NEAR)
    return any(frame.f_code.co_name == "repack" and is_probing(frame.f_code) for frame, _ in frames)


def layer_of(key: Any) -> str:
    """The name of the lazy array that a task is a chunk of, or else the task's prefix."""
    if type(key) is tuple:
        return str(key[0])
    name = _AXES.sub("", str(key))
    is_part = name != key or getattr(_running, "chunk", None)
    return name if is_part else str(sys.modules["dask.utils"].key_split(key))


def _skips_nan(function: Any) -> bool:
    function = function.func if type(function) is partial else function
    return str(getattr(function, "__name__", "")).lstrip("_").startswith("nan")


def _home_of(function: Any) -> Any:
    module = getattr(function, "__module__", None)
    return module if type(module) is str else None

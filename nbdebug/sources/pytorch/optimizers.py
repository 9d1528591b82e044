"""Optimizers' steps, as writes to their parameters."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from nbdebug.arrays import lending, natures
from nbdebug.arrays.adapter import members, name_of
from nbdebug.recorder import codes, rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Pass, Row, Thread
from nbdebug.run.interrupts import in_own_context
from nbdebug.sources import frames
from nbdebug.sources.pytorch.parameters import Parameter, Parameters, sample_of

_EVERY_STEP_UNTIL: int = 16  # after which the ratio of update to weight is sampled ever more thinly
_THINNING: float = 1.15


class Optimizers:
    recorder: Recorder
    parameters: Parameters
    has_zeroed: bool  # the program has called one's `zero_grad`
    idle: dict[Any, Row]  # by place: a step that found no gradient at all
    idle_for: dict[Parameter, Row]
    latest: Row | None
    _core: Core
    _caller_in: Any
    _handles: list[Any]
    _samples: dict[Parameter, Any]  # of the weights, before a step

    def __init__(
        self, recorder: Recorder, parameters: Parameters, caller_in: Callable[[Any], Any]
    ) -> None:
        self.recorder, self.parameters, self.has_zeroed = recorder, parameters, False
        self.idle, self.idle_for, self.latest = {}, {}, None
        self._core, self._caller_in, self._handles, self._samples = recorder.core, caller_in, [], {}

    def hook(self, /) -> None:
        if not self._handles:
            module = sys.modules["torch.optim.optimizer"]
            self._handles = [
                module.register_optimizer_step_pre_hook(self.before),
                module.register_optimizer_step_post_hook(self.after),
            ]

    def unhook(self, /) -> None:
        while self._handles:
            self._handles.pop().remove()

    def before(self, optimizer: Any, arguments: Any, keywords: Any, /) -> None:
        try:
            if self._core.checks and self._is_recording():
                self._take_samples(_tensors_of(optimizer))
        except Exception as error:
            frames.absorb(error)

    def after(self, optimizer: Any, arguments: Any, keywords: Any, /) -> None:
        try:
            if self._is_recording():
                self._record_step(optimizer)
        except Exception as error:
            frames.absorb(error)

    def _is_recording(self) -> bool:
        return not (self._core.is_closed or self._core.thread().is_muted)

    def _take_samples(self, tensors: list[Any]) -> None:
        core, self._samples = self._core, {}
        thread: Thread = core.thread()
        started = core.now()
        for tensor in tensors:
            parameter = self.parameters.of(tensor)
            if parameter is not None and _is_sampled(parameter):
                self._samples[parameter] = sample_of(lending.lend(tensor, False)[0])
        thread.spent += core.now() - started

    def _record_step(self, optimizer: Any) -> None:
        parameter: Parameter | None
        core = self._core
        thread, ended = core.thread(), core.now()
        caller = self._caller_in(sys._getframe())
        if caller is None:
            return
        started: int = caller.started(ended - thread.spent)
        due, idle = [], []
        for tensor in _tensors_of(optimizer):
            parameter = self.parameters.of(tensor)
            if parameter is not None:
                parameter.is_in_optimizer = True
                gradient = lending.attribute(tensor, "grad")
                if gradient is not None:
                    due.append((parameter, tensor, gradient))
                elif lending.attribute(tensor, "requires_grad"):
                    parameter.idle_steps += 1
                    idle.append(parameter)
        # A step's time is known only as a whole.
        thread.in_ops += ended - thread.spent - started
        each: int = (ended - thread.spent - started) // max(len(due), 1)
        where: Pass = caller.where
        for parameter, tensor, gradient in due:
            if parameter.update_log is None:
                self._add_log(parameter, caller, optimizer)
            self._update(parameter, tensor, gradient, where, each)
        if idle and not due:
            self._note_idle(idle, caller, optimizer)
        thread.spent = core.now() - started

    def _update(
        self, parameter: Parameter, tensor: Any, gradient: Any, where: Pass, nanos: int
    ) -> None:
        core, last, used = self._core, parameter.update, parameter.gradient
        stand_in, state = lending.lend(tensor, True)
        if state == natures.UNWRITTEN and last is not None and used is not None:
            if last.id > used.id:
                return  # one optimizer wraps another. A fused one's writes are not counted
        row = rows.new_row()
        for operand in (stand_in, lending.lend(gradient, False)[0]):
            known = core.storage.operand(operand)
            rows.add_argument(row, rows.UNKNOWN if known is None else known)
        assert parameter.update_log is not None
        row.log, row.where, row.nanos = parameter.update_log, where, nanos
        row.thread, row.ended = core.thread().number, core.now()
        core.record(row, stand_in, codes.IN_PLACE, None)
        parameter.update = self.latest = row
        if parameter.stale_gradients:
            self.parameters.note_stale(parameter)
        if self._samples:
            _note_ratio(parameter, row, self._samples.pop(parameter, None), stand_in)

    def _add_log(self, parameter: Parameter, caller: Any, optimizer: Any) -> None:
        """The parameter's name goes to its values over the steps."""
        recorder, name = self.recorder, parameter.name
        if parameter.first_log is not None:
            recorder.rename(parameter.first_log, recorder.names.take(f"{name}/initial"))
        else:
            name = recorder.names.take(name)
        node = caller.node(name, "ApplyGradient", _callee_of(optimizer))
        node.trainable = parameter.first_log is None
        node.attributes |= {"phase": "update", "writes": [0], "update_ratios": []}
        node.attributes["arguments"] = [parameter.name, f"{parameter.name}.grad"]
        if name != parameter.name:
            node.attributes["variable"] = parameter.name
        log = parameter.update_log = self.parameters.add_node(parameter, node)
        log.aliases += (parameter.name,)

    def _note_idle(self, idle: list[Parameter], caller: Any, optimizer: Any) -> None:
        row = self.idle.get(caller.point)
        if row is None:
            node = caller.node(
                self.recorder.names.take("step"), "ApplyGradient", _callee_of(optimizer)
            )
            log = self.recorder.add_node(node)
            row = self.idle[caller.point] = self.recorder.record(log, [], [], caller.where)
        self.idle_for.update(dict.fromkeys(idle, row))


def _tensors_of(optimizer: Any) -> list[Any]:
    tensors: list[Any] = []
    for group in members(optimizer).get("param_groups", ()):
        tensors.extend(group["params"])
    return tensors


def _callee_of(optimizer: Any) -> str:
    return f"torch.optim.{name_of(type(optimizer))}.step"


def _is_sampled(parameter: Parameter) -> bool:
    count: int = 0 if parameter.update_log is None else parameter.update_log.count
    if count < _EVERY_STEP_UNTIL:
        return True
    if parameter.latest_ratio < 0:
        return not count & count - 1
    return count >= parameter.latest_ratio * _THINNING


@in_own_context
def _note_ratio(parameter: Parameter, row: Row, old: Any, stand_in: Any) -> None:
    new = None if old is None else sample_of(stand_in)
    if new is not None and new.size == old.size:
        with np.errstate(all="ignore"):
            old = old.astype(np.result_type(old, np.float64))
            ratio: Any = float(np.linalg.norm(new - old) / np.linalg.norm(old))
        if math.isfinite(ratio):
            ratios = row.log.node.attributes["update_ratios"]
            ratios.append([row.index, row.where.step.number, ratio])
            parameter.latest_ratio = row.index

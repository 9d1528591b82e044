"""Optimizers' steps, as writes to their parameters, and the parameters that no step reaches."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import members, name_of
from nbdebug.arrays.torch import attribute
from nbdebug.recorder import codes, rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Row
from nbdebug.run.model import Array
from nbdebug.sources import frames
from nbdebug.sources.pytorch.layers import Layers
from nbdebug.sources.pytorch.parameters import Parameter, Parameters, sample_of

_EVERY_STEP_UNTIL = 16  # after which the ratio of update to weight is sampled ever more thinly
_THINNING = 1.15
_FEWEST_STEPS = 2


class Optimizers:
    def __init__(
        self, recorder: Recorder, parameters: Parameters, caller_in: Callable[[Any], Any]
    ) -> None:
        self.has_zeroed = False  # the program has called one's `zero_grad`
        self._recorder, self._parameters, self._caller_in = recorder, parameters, caller_in
        self._handles: list[Any] = []
        self._samples: dict[int, Array | None] = {}
        self._idle: dict[Any, Row] = {}  # by place: a step that found no gradient at all
        self._idle_for: dict[Parameter, Row] = {}
        self._latest: Row | None = None

    def hook(self) -> None:
        if not self._handles:
            module = sys.modules["torch.optim.optimizer"]
            self._handles = [
                module.register_optimizer_step_pre_hook(self._guarded(self._before)),
                module.register_optimizer_step_post_hook(self._guarded(self._after)),
            ]

    def unhook(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def _guarded(self, method: Callable[[list[Any], Any], None]) -> Callable[..., None]:
        def hook(optimizer: Any, *_: Any) -> None:
            core = self._recorder.core
            try:
                if not (core.is_closed or core.thread().is_muted):
                    groups = members(optimizer).get("param_groups", ())
                    method([tensor for group in groups for tensor in group["params"]], optimizer)
            except Exception as error:
                frames.absorb(error)

        return hook

    def _before(self, tensors: list[Any], _: Any) -> None:
        core, self._samples = self._recorder.core, {}
        started = core.now()
        for tensor in tensors if core.checks else ():
            parameter = self._parameters.of(tensor)
            if parameter is not None and _is_sampled(parameter.update_log):
                self._samples[id(tensor)] = sample_of(self._parameters.lend(tensor)[0])
        core.thread().spent += core.now() - started

    def _after(self, tensors: list[Any], optimizer: Any) -> None:
        core = self._recorder.core
        thread, ended = core.thread(), core.now()
        caller = self._caller_in(sys._getframe())
        if caller is None:
            return
        started = caller.started(ended - thread.spent)
        callee = f"torch.optim.{name_of(type(optimizer))}.step"
        due, idle = [], []
        for tensor in tensors:
            if (parameter := self._parameters.of(tensor)) is not None:
                parameter.is_in_optimizer = True
                if (gradient := attribute(tensor, "grad")) is not None:
                    due.append((parameter, tensor, gradient))
                elif attribute(tensor, "requires_grad"):
                    parameter.idle_steps += 1
                    idle.append(parameter)
        # A step's time is known only as a whole.
        each = (ended - thread.spent - started) // max(len(due), 1)
        for parameter, tensor, gradient in due:
            self._update(parameter, tensor, gradient, caller, callee, each)
        if idle and not due:
            self._note_idle(idle, caller, callee)
        thread.spent = core.now() - started

    def _update(
        self, parameter: Parameter, tensor: Any, gradient: Any, caller: Any, callee: str, nanos: int
    ) -> None:
        storage, lend = self._recorder.core.storage, self._parameters.lend
        stand_in, state = lend(tensor, True)
        last, used = parameter.update, parameter.gradient
        if state == natures.UNWRITTEN and last and used and last.id > used.id:
            return  # one optimizer wraps another. A fused one's writes are not counted
        row, log = rows.new_row(), parameter.update_log or self._log_for(parameter, caller, callee)
        for operand in (stand_in, lend(gradient)[0]):
            rows.add_argument(row, storage.operand(operand) or rows.UNKNOWN)
        self._recorder.record_row(row, log, stand_in, caller.where, codes.IN_PLACE, nanos)
        parameter.update = self._latest = row
        if parameter.stale_gradients:
            self._parameters.note_stale(parameter)
        old = self._samples.pop(id(tensor), None)
        new = None if old is None else sample_of(stand_in)
        if old is not None and new is not None and new.size == old.size:
            with np.errstate(all="ignore"):
                old = old.astype(np.result_type(old, np.float64))
                ratio = float(np.linalg.norm(new - old) / np.linalg.norm(old))
            if math.isfinite(ratio):
                log.node.attributes["update_ratios"].append(
                    [row.index, row.where.step.number, ratio]
                )

    def _log_for(self, parameter: Parameter, caller: Any, callee: str) -> NodeLog:
        """The parameter's name goes to its values over the steps."""
        recorder, name = self._recorder, parameter.name
        if parameter.first_log is not None:
            recorder.rename(parameter.first_log, recorder.names.take(f"{name}/initial"))
        else:
            name = recorder.names.take(name)
        node = caller.node(name, "ApplyGradient", callee)
        node.trainable = parameter.first_log is None
        node.attributes |= {"phase": "update", "writes": [0], "update_ratios": []}
        node.attributes["arguments"] = [parameter.name, f"{parameter.name}.grad"]
        if name != parameter.name:
            node.attributes["variable"] = parameter.name
        log = parameter.update_log = self._parameters.add_node(parameter, node)
        log.aliases += (parameter.name,)
        return log

    def _note_idle(self, idle: list[Parameter], caller: Any, callee: str) -> None:
        if (row := self._idle.get(caller.point)) is None:
            node = caller.node(self._recorder.names.take("step"), "ApplyGradient", callee)
            log = self._recorder.add_node(node)
            row = self._idle[caller.point] = self._recorder.record(log, [], [], caller.where)
        self._idle_for.update(dict.fromkeys(idle, row))

    def note_untrained(self, layers: Layers) -> None:
        """Leave an event for each model's parameters that went untrained in the same way."""
        everyone = list(self._parameters.by_name.values())
        trained = {p.layer.model for p in everyone if p.layer and p.changes}
        groups: dict[tuple[str, Any], list[tuple[Parameter, Row]]] = {}
        # The optimizer was made before a layer was replaced, and still has the old one's.
        has_orphans = any(p.idle_steps and not (p.layer or p.update) for p in everyone)
        for parameter, why, row in self._untrained(everyone):
            why = "replaced" if why == "no_optimizer" and has_orphans else why
            root = layers.root_of(parameter.layer) if parameter.layer else None
            is_stray = root is not None and root.holder is not None and why == "no_optimizer"
            key = root.holder if root and is_stray else root if why == "no_optimizer" else None
            groups.setdefault(("unregistered" if is_stray else why, key), []).append(
                (parameter, row)
            )
        for (why, layer), found in groups.items():
            module = layer and layer.module()
            details = {
                "why": why,
                "parameters": [parameter.name for parameter, _ in found],
                "layer": layer.name if layer else "",
                "is_partly_trained": bool(layer and layer.model in trained),
                "is_in_eval_mode": bool(module and not members(module).get("training")),
            }
            self._recorder.add_event(found[0][1], "untrained", details)

    def _untrained(self, everyone: list[Parameter]) -> Iterator[tuple[Parameter, str, Row]]:
        updated = [p for p in everyone if p.update_log and p.update_log.count >= _FEWEST_STEPS]
        is_any_changed = any(parameter.changes >= _FEWEST_STEPS for parameter in everyone)
        is_still = all(_has_never_moved(parameter) for parameter in updated)
        for each in everyone:
            if each.update is not None:
                if is_still and each in updated:
                    yield each, "no_change", each.update
            elif each.idle_steps >= _FEWEST_STEPS and not each.changes:
                if row := self._idle_for.get(each):
                    yield each, "no_gradients", row
                elif self._latest is not None:
                    yield each, "detached" if each.is_in_graph else "unused", self._latest
            elif each.is_weight and each.gradient and not (each.changes or each.is_in_optimizer):
                if updated and each.gradient.index >= _FEWEST_STEPS - 1:
                    yield each, "no_optimizer", updated[0].update or each.gradient
                elif self.has_zeroed and each.fresh_gradients > _FEWEST_STEPS:
                    is_skipped = each.gradient.log.bad  # by a GradScaler
                    if not (is_any_changed or is_skipped or self._latest or self._idle):
                        yield each, "no_step", each.gradient


def _is_sampled(log: NodeLog | None) -> bool:
    ratios = log.node.attributes["update_ratios"] if log else ()
    if log is None or log.count < _EVERY_STEP_UNTIL:
        return True
    return bool(log.count >= ratios[-1][0] * _THINNING) if ratios else not log.count & log.count - 1


def _has_never_moved(parameter: Parameter) -> bool:
    ratios = parameter.update_log.node.attributes["update_ratios"] if parameter.update_log else []
    has_gradient = parameter.gradient is not None and parameter.gradient.norm > 0
    return len(ratios) > _FEWEST_STEPS and has_gradient and not any(ratio for *_, ratio in ratios)

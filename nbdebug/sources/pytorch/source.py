"""One recording's view of PyTorch. It is made when the program first shows a tensor or a module."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, NamedTuple

from nbdebug.arrays import lending
from nbdebug.arrays.adapter import members
from nbdebug.instrument import table
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.recorder import rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Pass, Row
from nbdebug.run.model import Node
from nbdebug.run.source import Span
from nbdebug.sources.frames import Activation, Callee, Context, Point
from nbdebug.sources.naming import node_in
from nbdebug.sources.pytorch.backward import Backward
from nbdebug.sources.pytorch.layers import Layers, forward_of
from nbdebug.sources.pytorch.optimizers import Optimizers
from nbdebug.sources.pytorch.parameters import Parameters
from nbdebug.sources.pytorch.untrained import note_untrained


class Caller(NamedTuple):
    """The tapped code that is waiting for PyTorch."""

    act: Activation
    point: Point

    @property
    def where(self) -> Pass:
        return self.act.pass_in(self.point.loop)

    def started(self, otherwise: int) -> int:
        """When its call began, by the clock that stands still during ops."""
        site = self.point.site
        is_timed = site is not None and not self.act.slots[site.first - 1].is_quiet
        return self.act.started if is_timed else otherwise

    def node(self, name: str, op_type: str, callee: str) -> Node:
        info, site = self.act.scope.function.info, self.point.site
        line = self.point.position[0] + info.shift
        span = site.info.span if site else Span(info.file, line, 0, line, 0)
        node = node_in(self.act.scope, span, name, op_type)
        node.callee = callee
        return node


class TorchSource:
    def __init__(
        self,
        recorder: Recorder,
        context: Context,
        code: CodeSwapper,
        namespace: dict[str, Any] | None,
    ) -> None:
        lending.prepare()
        self._context, self._code, self._layers = context, code, Layers()
        self._has_modules = False
        self._parameters = Parameters(recorder, namespace)
        self._backward = Backward(recorder, self._parameters, self._caller_in)
        self.optimizers = Optimizers(recorder, self._parameters, self._caller_in)
        context.follow = self._backward.follow
        # `torch.compile` would trace the hooks, and compile again when they had gone.
        code.followers.append((self.optimizers.unhook, self.optimizers.hook))
        self.optimizers.hook()

    def note_module(self, module: Any, callee: Callee, act: Activation, site: table.Site) -> None:
        """A module is about to be called. It is a node only if its own ops go unrecorded."""
        label, self._has_modules = site.callee_label, True
        if label == "forward" and site.receiver:
            label = site.receiver.label
        layer, new = self._layers.of(module, label, act.scope.layer)
        callee.layer, callee.is_maker, callee.may_write = layer, True, False
        callee.module = weakref.ref(module)
        if forward := forward_of(module):
            self._code.swap(forward)
            is_compiled = members(module).get("_compiled_call_impl") is not None
            is_own = "forward" not in members(module) and table.mark_of(forward.__code__)
            callee.is_quiet = callee.is_quiet or (bool(is_own) and not is_compiled)
        where = act.pass_in(act.scope.function.sites[site.index].loop)
        self._parameters.add_layers(new, partial(_parameter_node, act, site.span), where)

    @property
    def has_network(self) -> bool:
        """Whether a module has been called, or an op has joined autograd's graph."""
        return self._has_modules or bool(self._backward.logs or self._backward.handles)

    def add_gradients(self, row: Row, keyword_count: int) -> None:
        if latest := self._backward.latest:
            rows.add_hidden_operands(row, latest.copy(), keyword_count)

    def finish(self) -> None:
        note_untrained(self.optimizers, self._layers)

    def close(self) -> None:
        self.optimizers.unhook()
        self._backward.close()

    def _caller_in(self, frame: Any) -> Caller | None:
        found = None if frame is None else self._context.caller_of(frame)
        return None if found is None else Caller(*found)


def _parameter_node(act: Activation, span: Span, name: str, op_type: str, _: str) -> Node:
    node = node_in(act.scope, span, name, op_type)
    node.expression = name
    return node

"""Nodes for NumPy code, named after functions and assignment targets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nbdebug.capture.callees import Callee
from nbdebug.run.live import NodeLog, Operand, Output, Stale
from nbdebug.run.model import Node
from nbdebug.run.observing import Result
from nbdebug.run.recorder import Recorder
from nbdebug.run.source import Frame, Span
from nbdebug.run.stopping import pause_or_stop

if TYPE_CHECKING:
    from nbdebug.capture.functions import Activation
    from nbdebug.capture.operands import OperandTap
    from nbdebug.capture.scopes import Scope
    from nbdebug.capture.sites import Site


@dataclass(frozen=True, slots=True, eq=False)
class Target:
    """What a statement assigns to. Its ops are named after it."""

    label: str
    is_part: bool = False  # `a[1:] = ...`, which gives `a` no new value of its own


class Nodes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._stems: dict[tuple[str, Target], str] = {}
        self._feeds: dict[tuple[str, str], NodeLog] = {}
        self._scope_of: dict[NodeLog, Scope] = {}

    def log(self, act: Activation, site: Site, callee: Callee, *, named: bool = True) -> NodeLog:
        """The node for a site in a scope. If `named`, it may take its target's bare name."""
        scope = act.scope
        if (log := scope.all_logs.get((site, callee.name))) is None:
            with self._recorder.lock:
                log = scope.all_logs.get((site, callee.name)) or self._add(
                    scope, site, callee, named
                )
        log.callee = callee
        scope.logs[site.index] = log
        return log

    def _add(self, scope: Scope, site: Site, callee: Callee, named: bool) -> NodeLog:
        recorder = self._recorder
        stem = self.stem(scope, site.target) if site.target else None
        if (
            stem
            and named
            and site.is_direct
            and not (site.target and site.target.is_part)
            and not (stem in recorder.logs or stem in recorder.aliases)
        ):
            name = stem
        else:
            name = recorder.names.take(
                (f"{stem}/" if stem else scope.prefix) + _clean(callee.op_type)
            )
        node = _node(name, callee.op_type, scope, site.span)
        node.callee, node.keywords = callee.name, site.keywords
        node.attributes["arguments"] = site.argument_texts(callee)
        log = scope.all_logs[site, callee.name] = recorder.add_node(node)
        self._scope_of[log] = scope
        if name == stem and site.target:
            _note_variable(log, name, scope.prefix + site.target.label)
        return log

    def add_named(self, act: Activation, site: Site, name: str, op_type: str) -> NodeLog:
        return self._recorder.add_node(_node(name, op_type, act.scope, site.span))

    def stem(self, scope: Scope, target: Target) -> str:
        if target.is_part:
            return scope.prefix + target.label
        key = scope.prefix, target
        if key not in self._stems:
            self._stems[key] = self._recorder.names.take(scope.prefix + target.label)
        return self._stems[key]

    def alias(self, act: Activation, site: Site, target: Target, value: Any) -> None:
        """Let `p = softmax(z)` or `q, r = qr(a)` name the output that the call made."""
        arrays = self._recorder.arrays
        found = (
            arrays.operand(value) if issubclass(type(value), np.ndarray) else arrays.scalar(value)
        )
        if found is None or target.is_part:
            return
        output = found.output if isinstance(found, Stale) else found
        made_in = self._scope_of.get(output.log)
        while made_in is not None and made_in.parent is not act.scope:
            made_in = made_in.parent
        inside = made_in is not None and made_in.call == site.position
        if inside or output.log is act.logs[site.index]:
            name = self.stem(act.scope, target)
            if name not in self._recorder.logs and name not in self._recorder.aliases:
                _note_variable(output.log, name, act.scope.prefix + target.label)
                self._recorder.add_alias(name, output, value)

    def feed(self, act: Activation, tap: OperandTap, value: Any) -> Output:
        """Record an array that no recorded op gave: from outside, or a view made by iterating."""
        recorder, started = self._recorder, act.clock()
        arguments: list[Operand] = []
        if issubclass(type(value), np.ndarray) and (owner := recorder.arrays.owner_entry(value)):
            base: Any = owner()
            arguments = [] if base is value else [recorder.arrays.operand(base) or owner.output]
        op_type = "View" if arguments else "Feed"
        key = (act.scope.prefix if tap.is_local else "") + tap.label, op_type
        if (log := self._feeds.get(key)) is None:
            with recorder.lock:
                node = _node(recorder.names.take(key[0]), op_type, act.scope, tap.span)
                node.kind = "op" if arguments else "feed"
                log = self._feeds[key] = recorder.add_node(node)
        if recorder.injector:
            recorder.injector.refuse(log, "no op made it. Assign it, or inject where it is used")
        timing = tap.site.where(act), started, 0, act.thread.number
        output = recorder.repeat(log, arguments, value, *timing)
        if output is None:
            output = recorder.record(log, arguments, (value,), *timing, Result.FOUND).outputs[0]
        if timing[0].keeping and recorder.control.watching:
            recorder.placements.note_found(output, value)
        act.thread.spent += act.clock() - started
        if recorder.control.halt:
            pause_or_stop(recorder)
        return output

    def note_variables(self, namespace: dict[str, Any]) -> None:
        """Say which tensor each variable holds, recording arrays that were filled part by part."""
        recorder = self._recorder
        for name, value in list(namespace.items()):
            if type(name) is not str or name.startswith("_"):
                continue
            arrays = recorder.arrays
            found = (
                arrays.operand(value)
                if issubclass(type(value), np.ndarray)
                else arrays.scalar(value)
            )
            if isinstance(found, Stale):
                if not recorder.control.checks or recorder.control.halt:
                    continue
                made = found.output.log.node
                node = Node(
                    recorder.names.take(f"{name}/final"), "Identity", "final", expression=name
                )
                node.span, node.stack = made.span, made.stack
                timing = recorder.outside, recorder.clock(), 0, 0
                record = recorder.record(
                    recorder.add_node(node), [found], (value,), *timing, Result.FOUND
                )
                found, recorder.control.halt = record.outputs[0], None
            if found is not None:
                recorder.variables[name] = found


def _note_variable(log: NodeLog, name: str, variable: str) -> None:
    """Let a regex for `w` find `w_1`, the next statement that assigns to that variable."""
    if name != variable:
        log.aliases.append(variable)
        log.node.attributes["variable"] = variable


def _node(name: str, op_type: str, scope: Scope, span: Span) -> Node:
    function = scope.function
    stack = (*scope.stack, Frame(function.file, span.line, function.name))
    return Node(name, op_type, span=span, expression=function.source.segment(span), stack=stack)


def _clean(op_type: str) -> str:
    return "".join(c if c.isalnum() or c in "._" else "_" for c in op_type) or "call"

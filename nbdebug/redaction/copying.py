"""A copy of a Run's records, in which the strings that ops were given are withheld."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from nbdebug.ops import is_graph_node
from nbdebug.redaction.strings import Strings
from nbdebug.run.equality import data_fields
from nbdebug.run.model import (
    Execution,
    LoopPass,
    Node,
    Placement,
    Rewritten,
    Tensor,
)
from nbdebug.run.run import Run


class Copier:
    """Copies each record that leads to a node or a loop, once."""

    def __init__(self, run: Run, strings: Strings) -> None:
        self._run, self._strings = run, strings
        self.loops = _Copies(copy.copy)
        self.old_passes: list[tuple[LoopPass, ...]] = []
        self._new_passes: dict[int, tuple[LoopPass, ...]] = {}
        self._nodes = _Copies(self._node)
        self._tensors = _Copies(self._copier_of(Tensor))
        self._executions = _Copies(self._execution)
        self._copy_execution = self._copier_of(Execution)

    def run(self) -> Run:
        run, tensors, executions = self._run, self._tensors, self._executions
        fields = {name: getattr(run, name) for name in data_fields(Run)}
        fields.update(
            nodes={name: self._nodes[node] for name, node in run.nodes.items()},
            all_tensors=list(map(tensors.__getitem__, run.all_tensors)),
            executions=list(map(executions.__getitem__, run.executions)),
            variables={name: tensors[tensor] for name, tensor in run.variables.items()},
            events=[replace(event, execution=executions[event.execution]) for event in run.events],
            peak=replace(run.peak, tensors=[(tensors[t], size) for t, size in run.peak.tensors]),
            placements=self._placements(run.placements),
        )
        if stop := run.stop:
            tensor = stop.tensor and tensors[stop.tensor]
            fields["stop"] = replace(stop, tensor=tensor, passes=self._passes(stop.passes))
        if point := run.checkpoint:
            fields["checkpoint"] = replace(point, placements=self._placements(point.placements))
        return Run(**fields)

    def _node(self, node: Node) -> Node:
        strings = self._strings
        attributes = {
            name: value
            if name == "arguments" and not is_graph_node(node)
            else with_texts(value, partial(strings.attribute, name))
            for name, value in node.attributes.items()
        }
        signatures = [
            replace(each, arguments=self._argument(node, each.arguments))
            for each in node.signatures
        ]
        return replace(node, attributes=attributes, signatures=signatures)

    def _copier_of(self, kind: type) -> Callable[[Any], Any]:
        """`dataclasses.replace` would take longer than all the rest of a save."""
        read, nodes, passes = attrgetter(*data_fields(kind)), self._nodes, self._passes

        def copy_of(old: Any) -> Any:
            new = kind(*read(old))
            new.node, new.passes = nodes[old.node], passes(old.passes)
            return new

        return copy_of

    def _execution(self, old: Execution) -> Execution:
        new: Execution = self._copy_execution(old)
        tensors = self._tensors
        new.outputs = tuple(map(tensors.__getitem__, old.outputs))
        new.arguments = tuple(
            [
                tensors[a] if type(a) is Tensor else self._argument(old.node, a)
                for a in old.arguments
            ]
        )
        return new

    def _argument(self, node: Node, value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)([self._argument(node, item) for item in value])
        if isinstance(value, Tensor):
            return self._tensors[value]
        if isinstance(value, Rewritten):
            return Rewritten(self._tensors[value.tensor], self._tensors[value.write])
        if isinstance(value, (str, bytes, dict, slice)):
            return with_texts(value, partial(self._strings.argument, node))
        return value

    def _passes(self, old: tuple[LoopPass, ...]) -> tuple[LoopPass, ...]:
        if (new := self._new_passes.get(id(old))) is None:
            new = tuple([LoopPass(self.loops[loop], number) for loop, number in old])
            self._new_passes[id(old)] = new
            self.old_passes.append(old)
        return new

    def _placements(self, placements: Sequence[Placement]) -> list[Placement]:
        return [replace(each, tensor=self._tensors[each.tensor]) for each in placements]


class _Copies(dict[Any, Any]):
    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    def __missing__(self, old: Any) -> Any:
        new = self[old] = self._make(old)
        return new


def with_texts(value: Any, change: Callable[[str | bytes], Any]) -> Any:
    if isinstance(value, str | bytes):
        return change(value)
    if type(value) in (tuple, list):
        return type(value)([with_texts(item, change) for item in value])
    if isinstance(value, slice):
        return slice(*with_texts((value.start, value.stop, value.step), change))
    if isinstance(value, dict):
        return {key: with_texts(item, change) for key, item in value.items()}
    return value

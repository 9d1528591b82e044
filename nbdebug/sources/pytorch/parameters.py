"""The tensors that get gradients: their names, their nodes, and what training does to them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug.arrays import kernels, natures
from nbdebug.arrays.adapter import describe, measured, name_of
from nbdebug.arrays.torch import attribute, lend
from nbdebug.recorder import codes, rows
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Pass, Row, Stale
from nbdebug.run.model import Array, Node
from nbdebug.sources.pytorch.layers import Layer, parameters_of

# Given a name, an op type and a callee: a node that stands where the program is.
MakeNode = Callable[[str, str, str], Node]
_SAMPLE = 4_096
_MOST_LOOKED_UP = 256


@dataclass(eq=False, slots=True)
class Parameter:
    name: str
    layer: Layer | None
    is_weight: bool  # it is an `nn.Parameter`, and not an input whose gradient is wanted
    alive: Callable[[], Any]  # its stand-in
    tensor_id: int = 0
    first_log: NodeLog | None = None
    gradient_log: NodeLog | None = None
    update_log: NodeLog | None = None
    gradient: Row | None = None  # the latest, and so for the update
    update: Row | None = None
    sample: bytes = b""
    changes: int = 0
    fresh_gradients: int = 0
    stale_gradients: int = 0  # in a row
    stale_event: dict[str, Any] | None = None
    idle_steps: int = 0  # of its optimizer, at which it had no gradient
    is_in_graph: bool = False
    is_in_optimizer: bool = False


class Parameters:
    def __init__(self, recorder: Recorder, namespace: dict[str, Any] | None) -> None:
        self.by_name: dict[str, Parameter] = {}
        self._recorder, self._core, self._namespace = recorder, recorder.core, namespace or {}
        # Each with a test that the id still belongs to the same tensor.
        self._by_id: dict[int, tuple[Parameter, Callable[[Any], bool]]] = {}
        self._bytes = self._looked_up = 0

    def lend(self, tensor: Any, is_noting: bool = False) -> tuple[Any, int]:
        return (None, 0) if tensor is None else lend(tensor, is_noting)

    def add_layers(self, layers: list[Layer], make_node: MakeNode, where: Pass) -> None:
        """Record a model's parameters as they are when it is first called."""
        found = [(layer, *pair) for layer in layers for pair in parameters_of(layer.module())]
        found = [each for each in found if self._core.nature(each[2]) == natures.LENT]
        self._bytes += sum(describe(self.lend(tensor)[0]).layout.nbytes for *_, tensor in found)
        for layer, key, tensor in found:
            stand_in = self.lend(tensor, True)[0]
            if (known := self._known(tensor)) and known.layer:
                continue  # two layers share it
            parameter = self._named(layer, key)
            parameter.alive, parameter.gradient = _weakly(stand_in), None
            self._know(tensor, parameter, _is_member(layer.module, key))
            if stand_in is None:
                continue
            if parameter.first_log is None:
                node = make_node(parameter.name, "Parameter", "")
                node.kind, node.trainable = "feed", bool(attribute(tensor, "requires_grad"))
                parameter.first_log = self.add_node(parameter, node)
            before = self._core.storage.operand(stand_in)
            arguments = [] if before is None else [before]
            row = self._recorder.record(
                parameter.first_log, arguments, [stand_in], where, codes.FOUND
            )
            if before is None and (handover := self._recorder.handover):
                handover.note_fed(row, stand_in, self._core.retention)

    def add_node(self, parameter: Parameter, node: Node) -> NodeLog:
        node.attributes["parameter"] = parameter.name
        if parameter.layer is not None:
            node.attributes["layer"] = parameter.layer.name
        log = self._recorder.add_node(node)
        log.is_bulky = self.is_bulky
        return log

    @property
    def is_bulky(self) -> bool:
        """Whether copies of the weights and their gradients would crowd all else out."""
        return self._bytes > self._core.retention.budget // 16

    def of(self, tensor: Any) -> Parameter | None:
        """For a leaf of the autograd graph."""
        if known := self._known(tensor):
            return known
        if (stand_in := self.lend(tensor)[0]) is None:
            return None
        stem, number = self._label(tensor, stand_in), 0
        while (parameter := self.by_name.get(name := f"{stem}_{number}" if number else stem)) and (
            parameter.alive() is not None and parameter.alive() is not stand_in
        ):
            number += 1
        if parameter is None:
            is_weight = name_of(type(tensor)) == "Parameter"
            parameter = self.by_name[name] = Parameter(name, None, is_weight, _weakly(None))
        alive = parameter.alive = _weakly(stand_in)
        parameter.gradient = None
        self._know(tensor, parameter, lambda other: alive() is self.lend(other)[0])
        return parameter

    def note_in_graph(self, tensor: Any) -> None:
        known = self._by_id.get(id(tensor))
        if known is not None:
            known[0].is_in_graph = True

    def _know(self, tensor: Any, parameter: Parameter, is_it: Callable[[Any], bool]) -> None:
        """In place of the tensor that it was before."""
        if (old := self._by_id.get(parameter.tensor_id)) and old[0] is parameter:
            del self._by_id[parameter.tensor_id]
        self._by_id[id(tensor)], parameter.tensor_id = (parameter, is_it), id(tensor)

    def _known(self, tensor: Any) -> Parameter | None:
        known = self._by_id.get(id(tensor))
        return known[0] if known is not None and known[1](tensor) else None

    def _named(self, layer: Layer, key: str) -> Parameter:
        """By the model's own name for it, unless that is bare or another model has it too."""
        whole, own = f"{layer.name}.{key}", f"{layer.path}.{key}"
        for name in (own, whole):
            if (known := self.by_name.get(name)) and known.layer is layer:
                return known
        name = self._recorder.names.take(whole if not layer.path or own in self.by_name else own)
        parameter = self.by_name[name] = Parameter(name, layer, True, _weakly(None))
        return parameter

    def _label(self, tensor: Any, stand_in: Any) -> str:
        self._looked_up += 1
        variables = dict.items(self._namespace) if self._looked_up < _MOST_LOOKED_UP else ()
        names = (name for name, value in list(variables) if value is tensor and name[:1] != "_")
        found = self._core.storage.operand(stand_in)
        node = None if found is None else rows.row_of(found).log.node
        return next(names, node.attributes.get("variable", node.name) if node else "parameter")

    def add_gradient(
        self, tensor: Any, parts: list[Row], before: Earlier | None, log_for: Any, where: Pass
    ) -> None:
        """Record `tensor.grad` after a backward pass. `parts` reached it in that pass."""
        parameter, storage = self.of(tensor), self._core.storage
        stand_in, state = self.lend(attribute(tensor, "grad"), True)
        if parameter is None or stand_in is None:
            return
        is_same = before is not None and before.stand_in() is stand_in
        if is_same and state == natures.UNWRITTEN:
            return  # as after `torch.autograd.grad`
        is_added = before is not None and before.is_nonzero
        has_changed = self._has_changed(parameter, tensor)
        parameter.changes += has_changed
        parameter.fresh_gradients += not is_added
        is_stale = is_added and (has_changed or parameter.stale_gradients > 0)
        parameter.stale_gradients = parameter.stale_gradients + has_changed if is_stale else 0
        if parameter.gradient_log is None:
            name = self._recorder.names.take(f"{parameter.name}.grad")
            parameter.gradient_log = self.add_node(parameter, log_for(name))
        row = rows.new_row()
        rows.add_argument(row, rows.new_group(list, parts))
        if before is not None and is_added and before.operand is not None:
            rows.add_argument(row, before.operand)
        if len(parts) == 1 and state == natures.UNWRITTEN and storage.operand(stand_in) is parts[0]:
            row.reads |= 0 if parts[0].health is None else codes.UNCHANGED
        how = codes.IN_PLACE if is_same else codes.FOUND
        parameter.gradient = self._recorder.record_row(
            row, parameter.gradient_log, stand_in, where, how
        )
        if parameter.stale_gradients > 1 and not parameter.is_in_optimizer:
            self.note_stale(parameter)

    def earlier_gradient(self, tensor: Any) -> Earlier | None:
        """`tensor.grad`, just before a backward pass adds to it."""
        stand_in, state = self.lend(attribute(tensor, "grad"), True)
        if stand_in is None:
            return None
        known = self._core.storage.operand(stand_in)
        health, norm = measured(stand_in)
        if health is None:  # it is on a device
            is_nonzero = state == natures.UNWRITTEN and type(known) is Row
            is_nonzero = is_nonzero and "parameter" in known.log.node.attributes
        else:
            is_nonzero = norm != 0 or health.bad > 0
        return Earlier(weakref.ref(stand_in), known, is_nonzero)

    def note_stale(self, parameter: Parameter) -> None:
        """A gradient that an earlier update had used has been used again."""
        assert parameter.gradient is not None
        if parameter.stale_event is None:
            details = {"parameter": parameter.name, "times": 0}
            event = self._recorder.add_event(parameter.gradient, "stale_gradient", details)
            parameter.stale_event = event
        parameter.stale_event["times"] += 1

    def _has_changed(self, parameter: Parameter, tensor: Any) -> bool:
        """Since its latest gradient."""
        if (last := parameter.gradient) and parameter.update and parameter.update.id > last.id:
            return True
        found = self._core.storage.operand(stand_in := self.lend(tensor)[0])
        row = found.write if type(found) is Stale else found
        has_changed = last is not None and row is not None and row.id > last.id
        if not (parameter.changes or has_changed):  # `.data` hides a library's writes
            values = sample_of(stand_in)
            old, parameter.sample = parameter.sample, b"" if values is None else values.tobytes()
            return last is not None and old != parameter.sample
        return has_changed


@dataclass(slots=True)
class Earlier:
    stand_in: Callable[[], Any]
    operand: Any
    is_nonzero: bool


def sample_of(stand_in: Any) -> Array | None:
    """A copy of a spread of its elements; None if they are on a device."""
    array = stand_in if kernels.layout_key(stand_in) else describe(stand_in).array
    if array is None:
        return None
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return np.array(flat[:: array.size // _SAMPLE | 1])


def _weakly(stand_in: Any) -> Callable[[], Any]:
    return (lambda: None) if stand_in is None else weakref.ref(stand_in)


def _is_member(module: Callable[[], Any], key: str) -> Callable[[Any], bool]:
    def is_member(tensor: Any) -> bool:
        owner = module()
        return owner is not None and vars(owner)["_parameters"].get(key) is tensor

    return is_member

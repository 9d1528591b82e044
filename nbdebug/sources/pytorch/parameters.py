"""The tensors that get gradients: their names, their nodes, and what training does to them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from nbdebug.arrays import kernels, lending, natures
from nbdebug.arrays.adapter import describe, measured, name_of
from nbdebug.arrays.kernels import Table
from nbdebug.recorder import codes, rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog, Pass, Row, Stale
from nbdebug.run.model import Array, Node
from nbdebug.sources.pytorch.layers import Layer, parameters_of

# Given a name, an op type and a callee: a node that stands where the program is.
MakeNode = Callable[[str, str, str], Node]
_SAMPLE = 4_096
_MOST_LOOKED_UP = 256


class Parameter:
    name: str
    layer: Layer | None
    is_weight: bool  # it is an `nn.Parameter`, and not an input whose gradient is wanted
    alive: Callable[[], Any]  # its stand-in
    module: Any  # a weak reference to the one that has it under `key`, or None
    key: str
    tensor_id: int
    first_log: NodeLog | None
    gradient_log: NodeLog | None
    update_log: NodeLog | None
    gradient: Row | None  # the latest, and so for the update
    update: Row | None
    sample: bytes
    latest_ratio: int  # the index of the update whose ratio to the weight was last noted, or -1
    changes: int
    fresh_gradients: int
    stale_gradients: int  # in a row
    stale_event: dict[str, Any] | None
    idle_steps: int  # of its optimizer, at which it had no gradient
    is_in_graph: bool
    is_differentiated: bool  # a derivative was taken through its op, for a loss to use
    is_in_optimizer: bool

    def __init__(self, name: str, layer: Layer | None, is_weight: bool) -> None:
        self.name, self.layer, self.is_weight, self.alive = name, layer, is_weight, _weakly(None)
        self.module, self.key, self.sample, self.latest_ratio = None, "", b"", -1
        self.first_log = self.gradient_log = self.update_log = None
        self.gradient = self.update = self.stale_event = None
        self.tensor_id = self.changes = self.idle_steps = 0
        self.fresh_gradients = self.stale_gradients = 0
        self.is_in_graph = self.is_differentiated = self.is_in_optimizer = False

    def is_of(self, tensor: Any) -> bool:
        """For a tensor with its id, which may have been another's."""
        if self.module is None:
            return self.alive() is lending.lend(tensor, False)[0]
        module = self.module()
        return module is not None and vars(module)["_parameters"].get(self.key) is tensor


class Earlier:
    """A tensor's `grad`, just before a backward pass adds to it."""

    stand_in: Callable[[], Any]
    operand: Any
    is_nonzero: bool

    def __init__(self, stand_in: Any, operand: Any, is_nonzero: bool) -> None:
        self.stand_in, self.operand, self.is_nonzero = weakref.ref(stand_in), operand, is_nonzero


class Parameters:
    by_name: dict[str, Parameter]
    _by_id: Table
    _recorder: Recorder
    _core: Core
    _namespace: Any
    _bytes: int
    _looked_up: int

    def __init__(self, recorder: Recorder, namespace: Any) -> None:
        self._recorder, self._core, self._namespace = recorder, recorder.core, namespace or {}
        self.by_name, self._by_id = {}, Table()
        self._bytes = self._looked_up = 0

    def add_layers(self, layers: list[Layer], make_node: MakeNode, where: Pass) -> None:
        """Record a model's parameters as they are when it is first called."""
        found = [(layer, *pair) for layer in layers for pair in parameters_of(layer.module())]
        found = [each for each in found if self._core.nature(each[2]) == natures.LENT]
        for *_, tensor in found:
            self._bytes += describe(lending.lend(tensor, False)[0]).layout.nbytes
        for layer, key, tensor in found:
            stand_in = lending.lend(tensor, True)[0]
            known = self._known(tensor)
            if known is not None and known.layer:
                continue  # two layers share it
            parameter = self._named(layer, key)
            self._know(tensor, stand_in, parameter)
            parameter.module, parameter.key = layer.module, key
            if stand_in is None:
                continue
            if parameter.first_log is None:
                node = make_node(parameter.name, "Parameter", "")
                node.kind, node.trainable = "feed", bool(lending.attribute(tensor, "requires_grad"))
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
        log.is_bulky = self.is_bulky()
        return log

    def is_bulky(self) -> bool:
        """Whether copies of the weights and their gradients would crowd all else out."""
        return self._bytes > self._core.retention.budget // 16

    def of(self, tensor: Any) -> Parameter | None:
        """For a leaf of the autograd graph."""
        known = self._known(tensor)
        return self._add_leaf(tensor) if known is None else known

    def _add_leaf(self, tensor: Any) -> Parameter | None:
        if (stand_in := lending.lend(tensor, False)[0]) is None:
            return None
        name = stem = self._label(tensor, stand_in)
        number: int = 0
        while name in self.by_name and _is_another(self.by_name[name].alive(), stand_in):
            number += 1
            name = f"{stem}_{number}"
        if name not in self.by_name:
            self.by_name[name] = Parameter(name, None, name_of(type(tensor)) == "Parameter")
        parameter: Parameter = self.by_name[name]
        self._know(tensor, stand_in, parameter)
        return parameter

    def note_in_graph(self, tensor: Any) -> None:
        known: Parameter | None = self._by_id.find(kernels.address(tensor))
        if known is not None:
            known.is_in_graph = True

    def note_differentiated(self, tensor: Any) -> None:
        known: Parameter | None = self._by_id.find(kernels.address(tensor))
        if known is not None:
            known.is_differentiated = True

    def _know(self, tensor: Any, stand_in: Any, parameter: Parameter) -> None:
        """In place of the tensor that it was before."""
        if self._by_id.find(parameter.tensor_id) is parameter:
            self._by_id.remove(parameter.tensor_id)
        parameter.alive, parameter.tensor_id = _weakly(stand_in), kernels.address(tensor)
        parameter.gradient = parameter.module = None
        self._by_id.put(parameter.tensor_id, parameter)

    def _known(self, tensor: Any) -> Parameter | None:
        known: Parameter | None = self._by_id.find(kernels.address(tensor))
        return known if known is not None and known.is_of(tensor) else None

    def _named(self, layer: Layer, key: str) -> Parameter:
        """By the model's own name for it, unless that is bare or another model has it too."""
        whole, own = f"{layer.name}.{key}", f"{layer.path}.{key}"
        for name in (own, whole):
            if name in self.by_name and self.by_name[name].layer is layer:
                return self.by_name[name]
        name = self._recorder.names.take(whole if not layer.path or own in self.by_name else own)
        parameter = self.by_name[name] = Parameter(name, layer, True)
        return parameter

    def _label(self, tensor: Any, stand_in: Any) -> str:
        self._looked_up += 1
        variables = dict.items(self._namespace) if self._looked_up < _MOST_LOOKED_UP else ()
        names = [name for name, value in list(variables) if value is tensor and name[:1] != "_"]
        found = self._core.storage.operand(stand_in)
        node = None if found is None else rows.row_of(found).log.node
        otherwise = node.attributes.get("variable", node.name) if node else "parameter"
        return str(names[0] if names else otherwise)

    def add_gradient(
        self, tensor: Any, parts: list[Row], before: Earlier | None, log_for: Any, where: Pass
    ) -> None:
        """Record `tensor.grad` after a backward pass. `parts` reached it in that pass."""
        parameter, storage = self.of(tensor), self._core.storage
        stand_in, state = lending.lend(lending.attribute(tensor, "grad"), True)
        if parameter is None or stand_in is None:
            return
        is_same: bool = before is not None and before.stand_in() is stand_in
        if is_same and state == natures.UNWRITTEN:
            return  # as after `torch.autograd.grad`
        is_added: bool = before is not None and before.is_nonzero
        has_changed = self._has_changed(parameter, tensor)
        parameter.changes += has_changed
        parameter.fresh_gradients += not is_added
        is_stale: bool = is_added and (has_changed or parameter.stale_gradients > 0)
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
        row.log, row.where, row.nanos = parameter.gradient_log, where, 0
        row.thread, row.ended = self._core.thread().number, self._core.now()
        self._core.record(row, stand_in, how, None)
        parameter.gradient = row
        if parameter.stale_gradients > 1 and not parameter.is_in_optimizer:
            self.note_stale(parameter)

    def earlier_gradient(self, tensor: Any) -> Earlier | None:
        stand_in, state = lending.lend(lending.attribute(tensor, "grad"), True)
        if stand_in is None:
            return None
        known = self._core.storage.operand(stand_in)
        health, norm = measured(stand_in)
        if health is None:  # it is on a device
            is_nonzero = state == natures.UNWRITTEN and type(known) is Row
            is_nonzero = is_nonzero and "parameter" in known.log.node.attributes
        else:
            is_nonzero = norm != 0 or health.bad > 0
        return Earlier(stand_in, known, is_nonzero)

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
        last = parameter.gradient
        if last is not None and parameter.update is not None and parameter.update.id > last.id:
            return True
        stand_in = lending.lend(tensor, False)[0]
        found = self._core.storage.operand(stand_in)
        row = found.write if type(found) is Stale else found
        has_changed = last is not None and row is not None and row.id > last.id
        if not (parameter.changes or has_changed):  # `.data` hides a library's writes
            values = sample_of(stand_in)
            old, parameter.sample = parameter.sample, b"" if values is None else values.tobytes()
            return last is not None and old != parameter.sample
        return has_changed


def sample_of(stand_in: Any) -> Array | None:
    """A copy of a spread of its elements; None if they are on a device."""
    array = stand_in if kernels.layout_key(stand_in) else describe(stand_in).array
    if array is None:
        return None
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return np.array(flat[:: array.size // _SAMPLE | 1])


def _is_another(alive: Any, stand_in: Any) -> bool:
    return alive is not None and alive is not stand_in


def _weakly(stand_in: Any) -> Any:
    return type(None) if stand_in is None else weakref.ref(stand_in)  # NoneType() is None

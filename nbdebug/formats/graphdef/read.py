"""From a GraphDef message to a Graph."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nbdebug.formats.graphdef import tensors
from nbdebug.formats.graphdef.schema import TRAINABLE, VIEW_ONLY, FunctionDef
from nbdebug.graph.binding import is_stateful
from nbdebug.graph.dtypes import DType, Shape, ShapeAttribute, as_dtype
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import LARGEST_CONSTANT_BYTES, Graph, Operation, Tensor, Unreadable
from nbdebug.graph.kernels import OPS
from nbdebug.graph.schedule import needed_operations
from nbdebug.run.errors import suggest

# "node", "node:1" or, inside a function, "node:output_name:1".
_INPUT = re.compile(r"(?P<node>[^:]*)(?::(?P<output>[A-Za-z_]\w*))?(?::(?P<index>\d{1,9}))?")
_LIST_KINDS = ("s", "i", "f", "b", "type", "shape", "tensor", "func")
_SCALAR_PLACEHOLDERS_SINCE = 22  # before this version, an empty shape meant any shape
_DEEPEST_CALLS = 50
_UPDATE = re.compile(r"(Resource)?(Sparse)?Apply[A-Z]\w*")


def read_graph_def(graph_def: Any, path: str = "") -> Graph:
    reader = _Reader(graph_def, path)
    graph = Graph()
    graph.path = path
    reader.add_nodes(graph, graph_def.node)
    for name in reader.definitions:
        reader.function(name)
    graph.functions = reader.functions
    graph.inputs = [op.outputs[0] for op in graph.operations.values() if op.kind == "feed"]
    graph.file_details["versions"] = graph_def.versions.SerializeToString()
    _mark_trainable(graph)
    return graph


class _Reader:
    def __init__(self, graph_def: Any, path: str) -> None:
        self.definitions = {one.signature.name: one for one in graph_def.library.function}
        self.functions: dict[str, Graph] = {}
        self._path = path
        self._reading: list[str] = []
        self._spare_bytes = LARGEST_CONSTANT_BYTES
        self._is_legacy = 0 < graph_def.versions.producer < _SCALAR_PLACEHOLDERS_SINCE

    def add_nodes(self, graph: Graph, nodes: Iterable[Any]) -> None:
        added = [(self._add_node(graph, node), node) for node in nodes]
        for op, node in added:
            op.inputs = tuple(
                _find_tensor(graph, name, op.name) for name in node.input if name[:1] != "^"
            )
            op.control_inputs = tuple(
                _find_node(graph, name[1:], op.name) for name in node.input if name[:1] == "^"
            )
        for op in needed_operations(graph.operations.values()):  # which refuses a cycle
            _inherit_dtypes(op)
            op.refusal = op.refusal or _dtype_conflict(op)

    def _add_node(self, graph: Graph, node: Any) -> Operation:
        if not node.name or not node.op:
            raise GraphError(f"node {node.name or len(graph.operations)!r} lacks a name or an op")
        try:
            attrs = {key: self._attribute(node.attr[key]) for key in sorted(node.attr)}
            op_type = node.op
            if op_type in self.definitions and op_type not in OPS:
                op_type, attrs = "PartitionedCall", attrs | self._call_attributes(op_type)
            if op_type == "Placeholder" and self._is_legacy and not _declared_shape(attrs):
                attrs["shape"] = ShapeAttribute(None)
            dtypes = _output_dtypes(op_type, attrs)
        except GraphError as error:
            raise GraphError(f"node {node.name!r}: {error}") from None
        op = graph.add_operation(
            node.name,
            op_type,
            output_dtypes=dtypes,
            output_shapes=_output_shapes(op_type, attrs, len(dtypes)),
            attrs=attrs,
            device=node.device,
        )
        if attrs.get(VIEW_ONLY) is True:
            op.refusal = "it was dumped for viewing only"
        op.open_ended = bool(op.refusal) or (op_type not in OPS and op.kind != "feed")
        return op

    def _call_attributes(self, name: str) -> dict[str, Any]:
        """For the older way to call a function, in which its name is the op type."""
        signature = self.definitions[name].signature
        return {
            "f": self._callee(name),
            "Tin": [tensors.read_dtype(argument.type) for argument in signature.input_arg],
            "Tout": [tensors.read_dtype(argument.type) for argument in signature.output_arg],
        }

    def _attribute(self, proto: Any) -> Any:
        kind = proto.WhichOneof("value")
        try:
            if kind == "list":
                listed = [(one, item) for one in _LIST_KINDS for item in getattr(proto.list, one)]
                return [self._value(one, item) for one, item in listed]
            if kind is None or kind == "placeholder":
                raise NotImplementedError("a template's parameter" if kind else "no value")
            return self._value(kind, getattr(proto, kind))
        except NotImplementedError as error:
            return Unreadable(str(error), proto.SerializeToString())

    def _value(self, kind: str, value: Any) -> Any:
        match kind:
            case "s":
                return value.decode(errors="surrogateescape")
            case "type":
                return tensors.read_dtype(value)
            case "shape":
                return ShapeAttribute(tensors.read_shape(value))
            case "tensor":
                array = tensors.read_tensor(value, self._spare_bytes)
                self._spare_bytes -= 0 if value.tensor_content else array.nbytes
                return array
            case "func":
                callee = self._callee(value.name)
                if isinstance(callee, Unreadable):
                    raise NotImplementedError(callee.reason)
                return callee
        return value

    def _callee(self, name: str) -> Graph | Unreadable:
        if name not in self.definitions:
            return Unreadable(f"the file has no function {name!r}")
        if name in self._reading:
            return Unreadable(f"the function {name!r} calls itself")
        if len(self._reading) >= _DEEPEST_CALLS:
            raise GraphError(f"functions are nested more than {_DEEPEST_CALLS} deep")
        return self.function(name)

    def function(self, name: str) -> Graph:
        if name not in self.functions:
            self._reading.append(name)
            self.functions[name] = self._read_function(self.definitions[name])
            self._reading.pop()
        return self.functions[name]

    def _read_function(self, definition: Any) -> Graph:
        signature = definition.signature
        body = Graph(signature.name)
        body.path = self._path
        body.file_details["definition"] = definition.SerializeToString()
        for argument in signature.input_arg:
            dtype = tensors.read_dtype(argument.type) if argument.type else None
            op = body.add_operation(argument.name, "_Arg", output_dtypes=[dtype], kind="feed")
            body.inputs.append(op.outputs[0])
        self.add_nodes(body, definition.node_def)
        for argument in signature.output_arg:
            if argument.name not in definition.ret:
                raise GraphError(f"function {body.name!r} does not return its {argument.name!r}")
            body.outputs.append(_find_tensor(body, definition.ret[argument.name], body.name))
        awaited = {_find_node(body, name, body.name) for name in definition.control_ret.values()}
        body.control_outputs = [
            op for op in body.operations.values() if op in awaited or _has_effects(op)
        ]
        return body


def _has_effects(op: Operation) -> bool:
    """TensorFlow runs a function's stateful nodes even if no result needs them."""
    return op.type != "ReadVariableOp" and is_stateful(op)


def _output_dtypes(op_type: str, attrs: Mapping[str, Any]) -> list[DType | None]:
    if op_type in OPS:
        value = attrs.get("value")
        fallback = as_dtype(value.dtype) if isinstance(value, np.ndarray) else None
        return OPS[op_type].output_dtypes(attrs, fallback)
    dtype = attrs.get("dtype") if op_type.startswith("Placeholder") else None
    return [dtype if isinstance(dtype, DType) else None]


def _inherit_dtypes(op: Operation) -> None:
    """A file written by hand may leave out T, which is then the type of the first input."""
    if op.type in OPS and op.inputs and any(tensor.dtype is None for tensor in op.outputs):
        dtypes = OPS[op.type].output_dtypes(op.attrs, op.inputs[0].dtype)
        for tensor, dtype in zip(op.outputs, dtypes, strict=False):
            tensor.dtype = dtype


def _dtype_conflict(op: Operation) -> str:
    """Kernels go by the dtypes of their values, so an attribute that says otherwise is refused."""
    value = op.attrs.get("value")
    if op.type == "Const" and isinstance(value, np.ndarray):
        key, found = "dtype", {as_dtype(value.dtype).name}
    else:
        key, found = "T", {str(tensor.dtype and tensor.dtype.base_dtype) for tensor in op.inputs}
    stated = op.attrs.get(key)
    if op.type not in OPS or not isinstance(stated, DType) or not stated.is_supported:
        return ""
    if not found or not found.isdisjoint({"None", stated.base_dtype.name}):
        return ""
    return f"attribute {key}={stated} (it is given {' and '.join(sorted(found))})"


def _declared_shape(attrs: Mapping[str, Any]) -> Shape | None:
    shape = attrs.get("shape")
    return shape.dims if isinstance(shape, ShapeAttribute) else None


def _output_shapes(op_type: str, attrs: Mapping[str, Any], count: int) -> list[Any] | None:
    if op_type == "Const" and isinstance(attrs.get("value"), np.ndarray):
        return [attrs["value"].shape] * count
    if op_type.startswith("Placeholder") or op_type == "VariableV2":
        return [_declared_shape(attrs)] * count
    noted = attrs.get("_output_shapes")
    if isinstance(noted, list) and len(noted) == count:
        return [shape.dims if isinstance(shape, ShapeAttribute) else None for shape in noted]
    return None


def _find_node(graph: Graph, name: str, user: str) -> Operation:
    if name not in graph.operations:
        advice = suggest(name, graph.operations)
        raise GraphError(f"{user!r} needs the node {name!r}, which is not there. {advice}")
    return graph.operations[name]


def _find_tensor(graph: Graph, name: str, user: str) -> Tensor:
    match = _INPUT.fullmatch(name)
    if match is None:
        raise GraphError(f"{user!r} has the input {name!r}, which is not a tensor's name")
    op = _find_node(graph, match["node"], user)
    slot = int(match["index"] or 0)
    if op.open_ended:
        return _unknown_output(op, match["output"], slot)
    if match["output"] and op.type in OPS:
        slot += _first_slot(op, match["output"])
    if slot >= len(op.outputs):
        raise GraphError(f"{user!r} needs {name!r}, but that node has {len(op.outputs)} outputs")
    return op.outputs[slot]


def _first_slot(op: Operation, output_name: str) -> int:
    outputs, slot = OPS[op.type].outputs, 0
    if len(outputs) == 1 and op.type != "PartitionedCall":
        return 0
    for output in outputs:
        if output.name == output_name:
            return slot
        slot += len(output.dtypes(op.attrs, None))
    callee = op.attrs.get("f")
    if isinstance(callee, Graph):
        definition = FunctionDef.FromString(callee.file_details["definition"])
        names = [argument.name for argument in definition.signature.output_arg]
        if output_name in names:
            return names.index(output_name)
    raise GraphError(f"{op.name!r} ({op.type}) has no output called {output_name!r}")


def _unknown_output(op: Operation, output_name: str | None, slot: int) -> Tensor:
    """An op with no kernel has as many outputs as its users need."""
    if output_name:
        names = op.graph.file_details.setdefault("output_names", {}).setdefault(op.name, set())
        names.add(output_name)
        if len(names) > 1:  # their order is known only from a kernel
            op.refusal = "no kernel was registered when the file was loaded"
    op.extend_outputs(slot + 1)
    return op.outputs[slot]


def _mark_trainable(graph: Graph) -> None:
    """TensorFlow's files do not say: take those that an optimizer updates, or else the floats."""
    ops = graph.operations.values()
    updated = {op.inputs[0].op for op in ops if op.inputs and _UPDATE.fullmatch(op.type)}
    for op in ops:
        dtype = op.attrs.get("dtype")
        if op.kind == "variable" and isinstance(dtype, DType):
            guess = op in updated if updated else dtype.is_floating
            op.trainable = op.attrs.get(TRAINABLE, guess) is True

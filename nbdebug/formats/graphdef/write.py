"""From a Graph to a GraphDef message."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from nbdebug.formats.graphdef import schema, tensors
from nbdebug.graph.binding import is_stateful
from nbdebug.graph.dtypes import DType, ShapeAttribute, as_dtype
from nbdebug.graph.graph import Graph, Operation, Tensor, Unreadable
from nbdebug.graph.kernels import OPS
from nbdebug.run.errors import InputError

PRODUCER = 134  # the GraphDef version whose rules we follow


def write_graph_def(graph: Graph) -> Any:
    graph_def = schema.GraphDef()
    for op in graph.operations.values():
        node = _write_node(op, graph_def.node.add(), _name_in_graph)
        if op.outputs and "_output_shapes" not in op.attrs and not graph.path:
            shapes = [ShapeAttribute(tensor.shape) for tensor in op.outputs]
            write_attribute(shapes, node.attr["_output_shapes"])
    graph_def.library.function.extend(map(write_function_def, _library(graph)))
    graph_def.versions.producer = PRODUCER
    graph_def.versions.MergeFromString(graph.file_details.get("versions", b""))
    return graph_def


def _library(graph: Graph) -> Iterable[Graph]:
    found: dict[str, Graph] = {}
    callers = [graph]
    for caller in callers:
        for name, body in caller.functions.items():
            if name not in found:
                found[name] = body
                callers.append(body)
    return found.values()


def write_function_def(body: Graph) -> Any:
    if "definition" in body.file_details:
        return schema.FunctionDef.FromString(body.file_details["definition"])
    definition = schema.FunctionDef()
    signature = definition.signature
    signature.name = body.name or "function"
    signature.is_stateful = any(map(is_stateful, body.operations.values()))
    arguments = {tensor.op for tensor in body.inputs}

    def name_of(tensor: Tensor) -> str:
        return tensor.op.name if tensor.op in arguments else _name_in_function(tensor)

    for tensor in body.inputs:
        signature.input_arg.add(name=tensor.op.name, type=_type_number(tensor.dtype))
    for op in body.operations.values():
        if op not in arguments:
            _write_node(op, definition.node_def.add(), name_of)
    for number, tensor in enumerate(body.outputs):
        signature.output_arg.add(name=f"output_{number}", type=_type_number(tensor.dtype))
        definition.ret[f"output_{number}"] = name_of(tensor)
    for number, op in enumerate(body.control_outputs):
        signature.control_output.append(f"effect_{number}")
        definition.control_ret[f"effect_{number}"] = op.name
    return definition


def _name_in_graph(tensor: Tensor) -> str:
    return tensor.name if tensor.value_index else tensor.op.name


def _name_in_function(tensor: Tensor) -> str:
    op, index = tensor.op, tensor.value_index
    for output in OPS[op.type].outputs if op.type in OPS else ():
        count = len(output.dtypes(op.attrs, None))
        if index < count:
            return f"{op.name}:{output.name}:{index}"
        index -= count
    return f"{op.name}:output:{tensor.value_index}"


def _write_node(op: Operation, node: Any, name_of: Callable[[Tensor], str]) -> Any:
    node.name, node.op, node.device = op.name, op.type, op.device
    node.input.extend(map(name_of, op.inputs))
    node.input.extend(f"^{control.name}" for control in op.control_inputs)
    attrs = dict(op.attrs)
    if op.kind == "variable":
        attrs[schema.TRAINABLE] = op.trainable
    if op.kernel is not None:
        attrs[schema.VIEW_ONLY] = True
    for key, value in attrs.items():
        write_attribute(value, node.attr[key])
    return node


def _type_number(dtype: DType | None) -> int:
    return schema.DTYPE_NUMBERS.get(dtype.name, 0) if dtype else 0


def write_attribute(value: Any, proto: Any) -> None:
    if isinstance(value, Unreadable):
        proto.MergeFromString(value.serialized)
    elif isinstance(value, list | tuple):
        proto.list.SetInParent()
        for item in value:
            single = schema.AttrValue()
            _write_single(item, single)
            kind = single.WhichOneof("value")
            getattr(proto.list, kind).append(getattr(single, kind))
    else:
        _write_single(value, proto)


def _write_single(value: Any, proto: Any) -> None:
    match value:
        case bool() | np.bool_():
            proto.b = bool(value)
        case int() | np.integer() if -(2**63) <= value < 2**63:
            proto.i = int(value)
        case float() | np.floating():
            proto.f = float(value)
        case bytes():
            proto.s = value
        case DType():
            proto.type = _type_number(value)
        case ShapeAttribute():
            tensors.write_shape(value.dims, proto.shape)
        case Graph():
            proto.func.name = value.name
            proto.func.SetInParent()
        case np.ndarray() if _has_tensor_type(value):
            tensors.write_tensor(value, proto.tensor)
        case _:
            proto.s = str(value).encode(errors="surrogateescape")


def _has_tensor_type(array: Any) -> bool:
    try:
        return bool(array.dtype.kind not in "UO" and as_dtype(array.dtype))
    except InputError:
        return False

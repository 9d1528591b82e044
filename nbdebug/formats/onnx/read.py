"""From an ONNX model to a Graph: a node for each of the file's nodes, inputs and weights."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from nbdebug.formats.onnx import control
from nbdebug.formats.onnx.binding import choose_kernel
from nbdebug.formats.onnx.names import NodeNames, tidy
from nbdebug.formats.onnx.values import ValueReader, graph_type, read_type
from nbdebug.graph.errors import GraphError
from nbdebug.graph.graph import Graph, Invoke, Kind, Operation, SubgraphKernel, Tensor
from nbdebug.graph.schedule import needed_operations
from nbdebug.run.errors import suggest
from nbdebug.run.model import Array

_OUTPUT_NAMES = "_output_names"  # the recorder makes aliases of these
_LARGEST_SHAPE_TENSOR = 64  # elements; type inference has no use for the values of larger ones
_DEEPEST_BODIES = 40
_MOST_NODES = 1_000_000  # every call of a function has its own copy of the body


def read_file(path: str) -> Graph:
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise GraphError("it begins as an ONNX model, but is cut short or damaged") from None
    _check_names([model.graph, *model.functions, *model.opset_import])
    return read_model(model, path)


def _check_names(messages: list[Any]) -> None:
    """protobuf gives bytes for a string that is not UTF-8."""
    for message in messages:
        is_tensor = isinstance(message, onnx.TensorProto)  # listing its fields would copy its data
        for field, value in () if is_tensor else message.ListFields():
            items = [value] if isinstance(value, str | bytes | Message) else value
            if field.type == field.TYPE_MESSAGE and field.name != "metadata_props":
                messages.extend(items)
            elif field.type == field.TYPE_STRING and field.name != "doc_string":
                _check_text(items)
        if is_tensor:
            _check_text([message.name, *(entry.value for entry in message.external_data)])


def _check_text(names: Iterable[object]) -> None:
    for name in names:
        if isinstance(name, bytes):
            raise GraphError(f"it is damaged: the name {name!r} is not text")


def read_model(model: Any, path: str = "") -> Graph:
    if not (model.graph.node or model.graph.output):
        raise GraphError("it has no nodes")
    if not model.opset_import:
        raise GraphError("it names no opset, so it is probably cut short")
    reader = _GraphReader(_Model(model, path), model.graph.name, _opsets_of(model))
    return reader.read_graph(model.graph, _inferred_types(model))


def _opsets_of(proto: Any) -> dict[str, int]:
    return {_domain_of(entry): entry.version for entry in proto.opset_import}


def _domain_of(proto: Any) -> str:
    return "" if proto.domain == "ai.onnx" else str(proto.domain)


def _inferred_types(model: Any) -> Sequence[Any]:
    """The types of the values between nodes, as far as onnx can tell without the weights."""
    graph = model.graph
    light = onnx.ModelProto(
        ir_version=max(model.ir_version, 4),
        opset_import=model.opset_import,
        graph=onnx.GraphProto(node=graph.node, input=graph.input),
    )
    declared = {value.name for value in graph.input}
    for weight in graph.initializer:
        if math.prod(weight.dims) <= _LARGEST_SHAPE_TENSOR and not weight.external_data:
            light.graph.initializer.append(weight)
        elif weight.name not in declared:
            value = onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
            light.graph.input.append(value)
    with contextlib.suppress(Exception):  # a model that it rejects is one to be debugged
        return list(onnx.shape_inference.infer_shapes(light).graph.value_info)
    return ()


class _Model:
    """What all the graphs of a model share."""

    def __init__(self, proto: Any, path: str) -> None:
        self.path = path
        self.values = ValueReader(path)
        self.functions = {(_domain_of(f), f.name, f.overload): f for f in proto.functions}
        self.node_count = 0


class _GraphReader:
    """Reads the main graph, the body of an If, Loop or Scan, or one call of a function."""

    def __init__(
        self,
        model: _Model,
        name: str,
        opsets: Mapping[str, int],
        caller: _GraphReader | None = None,
        call_attributes: Mapping[str, Any] | None = None,
    ) -> None:
        self.graph = Graph(name)
        self.graph.path = model.path
        self.captured: list[Tensor] = []  # outer values, which follow the declared arguments
        self._model, self._opsets = model, opsets
        self._depth: int = caller._depth + 1 if caller else 0
        if self._depth > _DEEPEST_BODIES:
            raise GraphError(f"{name!r} calls itself, or is over {_DEEPEST_BODIES} calls deep")
        # A function sees its own attributes and none of the caller's values.
        self._outer = caller if call_attributes is None else None
        self._call_attributes: Mapping[str, Any] = (
            self._outer._call_attributes if self._outer else call_attributes or {}
        )
        self._names = NodeNames(())
        self._types: dict[str, Any] = {}
        self._weights: dict[str, Array] = {}  # those that have no node yet
        self._omitted: set[str] = set()  # a function's inputs that this call left out

    def read_graph(self, proto: Any, inferred: Sequence[Any] = ()) -> Graph:
        values = self._model.values
        declared = (*proto.value_info, *proto.output, *inferred, *proto.input)
        self._types = {value.name: value.type for value in declared}
        self._weights = {weight.name: values.tensor(weight) for weight in proto.initializer}
        for sparse in proto.sparse_initializer:
            self._weights[sparse.values.name] = values.sparse_tensor(sparse)
        inputs = [value.name for value in proto.input if value.name not in self._weights]
        return self._read(inputs, proto.node, [value.name for value in proto.output])

    def read_call(self, function: Any, call: Any) -> Graph:
        given = [name for name, actual in zip(function.input, call.input, strict=False) if actual]
        self._omitted = set(function.input) - set(given)
        return self._read(given, function.node, function.output[: _output_count(call)])

    def _read(self, inputs: Sequence[str], nodes: Sequence[Any], outputs: Sequence[str]) -> Graph:
        graph = self.graph
        self._model.node_count += len(nodes)
        if self._model.node_count > _MOST_NODES:
            raise GraphError(f"with its functions expanded, it has over {_MOST_NODES:,} nodes")
        made = (name for node in nodes for name in node.output)
        self._names = NodeNames([*inputs, *self._weights, *made])
        for name in inputs:
            self._add_input(name)
        added = [(self._add_node(node), node) for node in nodes]
        for name in list(self._weights):
            self._add_weight(name, user="")
        for op, node in added:
            self._connect(op, node)
        graph.outputs = [self.find(name, "the list of outputs") for name in outputs]
        needed_operations(graph.operations.values())  # which refuses a cycle
        for op, node in added:
            if op.outputs and node.name and node.name not in graph.operations:
                graph.aliases.setdefault(node.name, op.outputs[0])
        return graph

    def find(self, name: str, user: str) -> Tensor:
        values = self.graph.aliases
        if name not in values:
            if self._outer is None:
                advice = suggest(name, values)
                raise GraphError(f"{user} needs the value {name!r}, which nothing makes. {advice}")
            self.captured.append(self._outer.find(name, user))
            self._add_input(name)
        return values[name]

    def _add(self, name: str, op_type: str, outputs: Sequence[str], kind: Kind) -> Operation:
        types = [read_type(self._types.get(value) or onnx.TypeProto()) for value in outputs]
        op = self.graph.add_operation(
            name,
            op_type,
            output_dtypes=[dtype for dtype, _ in types],
            output_shapes=[shape for _, shape in types],
            attrs={} if self._depth else {_OUTPUT_NAMES: list(outputs)},
            kind=kind,
        )
        for value, tensor in zip(outputs, op.outputs, strict=True):
            if value and self.graph.aliases.setdefault(value, tensor) is not tensor:
                raise GraphError(f"two nodes make the value {value!r}")
        return op

    def _add_input(self, name: str) -> None:
        op_type = "_Arg" if self._depth else "Placeholder"
        op = self._add(self._names.take(name, [name]), op_type, [name], "feed")
        self.graph.inputs.append(op.outputs[0])

    def _add_weight(self, name: str, user: str) -> None:
        value = self._weights.pop(name)
        is_parameter = value.size > 1 and value.dtype.name not in ("int64", "bool", "object")
        kind: Kind = "variable" if is_parameter else "constant"
        op = self._add(self._names.take_for_weight(name, user), "Const", [name], kind)
        op.attrs["value"], op.trainable = value, is_parameter
        op.outputs[0].dtype = graph_type(value.dtype)
        op.outputs[0].set_shape(value.shape)

    def _add_node(self, node: Any) -> Operation:
        outputs = node.output[: _output_count(node)]
        wanted = tidy(node.name) or tidy(next(filter(None, outputs), "")) or node.op_type
        for name in node.input:
            if name in self._weights:
                self._add_weight(name, wanted)
        kind: Kind = "constant" if node.op_type == "Constant" and not _domain_of(node) else "op"
        op = self._add(self._names.take(wanted, outputs), node.op_type, outputs, kind)
        op.callee = f"onnx.{node.op_type}"
        return op

    def _connect(self, op: Operation, node: Any) -> None:
        """Give a node its inputs, attributes and kernel, now that every value has a tensor."""
        node = self._resolved(node)
        user = f"the node {op.name!r}"
        op.inputs = tuple(self.find(name, user) for name in node.input if name)
        subgraphs = {one.name: one.g for one in node.attribute if one.HasField("g")}
        plain = (one for one in node.attribute if one.name not in subgraphs)
        attributes = {one.name: self._model.values.attribute(one) for one in plain}
        op.attrs |= attributes
        function = self._model.functions.get((node.domain, node.op_type, node.overload))
        if function is not None:
            op.kernel, op.callee = self._call_kernel(function, node), "onnx.function"
        elif subgraphs:
            self._connect_bodies(op, node, subgraphs, attributes)
        else:
            op.kernel = choose_kernel(node, attributes, self._opsets)
        if op.kernel is None:  # under this name, `register_kernel` can give it one
            op.type = f"{node.domain or 'ai.onnx'}.{node.op_type}"

    def _resolved(self, node: Any) -> Any:
        """A copy with what a function's call supplies: attributes, and gaps for omitted inputs."""
        return onnx.NodeProto(
            op_type=node.op_type,
            domain=_domain_of(node),
            overload=node.overload,
            input=["" if self._is_omitted(name) else name for name in node.input],
            output=node.output[: _output_count(node)],
            attribute=self._resolved_attributes(node),
        )

    def _is_omitted(self, name: str) -> bool:
        return name in self._omitted or bool(self._outer and self._outer._is_omitted(name))

    def _resolved_attributes(self, node: Any) -> Iterator[Any]:
        for attribute in node.attribute:
            if not attribute.ref_attr_name:
                yield attribute
            elif attribute.ref_attr_name in self._call_attributes:
                given = onnx.AttributeProto()
                given.CopyFrom(self._call_attributes[attribute.ref_attr_name])
                given.name = attribute.name
                yield given

    def _call_kernel(self, function: Any, call: Any) -> SubgraphKernel:
        attributes = {one.name: one for one in (*function.attribute_proto, *call.attribute)}
        opsets = {**self._opsets, **_opsets_of(function)}
        reader = _GraphReader(self._model, function.name, opsets, self, attributes)
        return SubgraphKernel(control.call, {control.BODY: reader.read_call(function, call)})

    def _connect_bodies(
        self, op: Operation, node: Any, subgraphs: Mapping[str, Any], attributes: Mapping[str, Any]
    ) -> None:
        """The outer values that the bodies read become further inputs of the node."""
        declared = len(op.inputs)
        bodies, captures = {}, {}
        for key, proto in subgraphs.items():
            label = key.removesuffix("_branch")
            reader = _GraphReader(self._model, proto.name, self._opsets, self)
            bodies[label] = reader.read_graph(proto)
            captures[label] = slice(len(op.inputs), len(op.inputs) + len(reader.captured))
            op.inputs += tuple(reader.captured)
        if rule := control.rule_for(node, attributes, bodies, self._opsets.get("", 0)):
            op.kernel = SubgraphKernel(
                partial(_run_with_captures, rule, declared, captures), bodies
            )
        elif len(op.inputs) == declared:
            op.kernel = choose_kernel(node, attributes, self._opsets)


def _run_with_captures(
    rule: control.Rule, declared: int, captures: Mapping[str, slice], invoke: Invoke, *inputs: Any
) -> Sequence[Any]:
    def invoke_with_captures(label: str, arguments: Sequence[Any]) -> list[Any]:
        return invoke(label, [*arguments, *inputs[captures[label]]])

    return rule(invoke_with_captures, *inputs[:declared])


def _output_count(node: Any) -> int:
    """Without the optional outputs that are left out at the end."""
    return max((at + 1 for at, name in enumerate(node.output) if name), default=0)

"""The graphs in a dump directory: one for each device, pruned to what the call needed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from nbdebug.formats.graphdef.read import read_graph_def
from nbdebug.formats.graphdef.schema import GraphDef
from nbdebug.formats.graphdef.write import write_graph_def
from nbdebug.graph.graph import Graph, kind_of
from nbdebug.run.errors import InputError
from nbdebug.run.lookup import needed_by
from nbdebug.run.model import Node, SessionCall

_ARGUMENT = re.compile(r"_arg_(.+)_([0-9]+)_[0-9]+")
_ADDED_BETWEEN_DEVICES = re.compile(r".*/_[0-9]+")
_SENDS, _RECEIVES = ("_Send", "_HostSend"), ("_Recv", "_HostRecv")
_LARGEST_ATTRIBUTE = 1 << 16  # bytes; a larger constant's value is left to its own dump


class Partitions(NamedTuple):
    graphs: dict[str, bytes]  # a GraphDef by device
    devices: dict[str, str]  # by node
    dtypes: dict[str, list[str]]  # of each node's outputs


def partition(graph: Graph, call: SessionCall) -> Partitions:
    nodes = {node.name: node for node in graph.describe_nodes()}
    whole = write_graph_def(graph)
    definitions = {definition.name: definition for definition in whole.node}
    computed = needed_by(call, nodes)
    fed = {name.rpartition(":")[0] for name in call.feeds}
    graphs: dict[str, Any] = defaultdict(lambda: GraphDef(versions=whole.versions))
    for name, node in nodes.items():
        in_body = name not in definitions and not computed.isdisjoint(_scopes(name))
        if not (name in computed or name in fed or in_body):
            continue
        written = graphs[node.device].node.add(name=name, op=node.op_type, device=node.device)
        if name in computed or in_body:
            written.input.extend(tensor.removesuffix(":0") for tensor in node.inputs)
            written.input.extend(f"^{control}" for control in node.control_inputs)
        for key, value in definitions[name].attr.items() if name in definitions else ():
            if value.ByteSize() <= _LARGEST_ATTRIBUTE:
                written.attr[key].CopyFrom(value)
    return Partitions(
        {device: part.SerializeToString(deterministic=True) for device, part in graphs.items()},
        {name: node.device for name, node in nodes.items()},
        {name: node.attributes["output_dtypes"] for name, node in nodes.items()},
    )


def _scopes(name: str) -> list[str]:
    return [name[:at] for at, character in enumerate(name) if character == "/"]


def fed_tensor(node: str) -> tuple[str, int] | None:
    """The node and slot that one of TensorFlow's `_arg_` nodes feeds."""
    match = _ARGUMENT.fullmatch(node)
    return (match[1], int(match[2])) if match else None


def original_nodes(graphs: Iterable[tuple[str, Any]]) -> dict[tuple[str, str], Node]:
    """The user's nodes by device and name, without those that TensorFlow added to run them."""
    found: dict[tuple[str, str], Any] = {}
    for device, graph_def in graphs:
        for definition in graph_def.node:
            known = found.setdefault((device, definition.name), definition)
            if len(definition.input) > len(known.input):  # another call fed it
                found[device, definition.name] = definition
    stand_ins = _stand_ins(list(found.values()))
    kept = {key: one for key, one in found.items() if not _is_added(one, stand_ins)}
    names = {name for _, name in kept}
    for (device, name), definition in found.items():
        fed = stand_ins.get(name, "").rpartition(":")[0]
        if fed and fed not in names and not definition.input and not _is_relay(definition):
            kept[device, fed] = type(definition)(name=fed, op="Placeholder")
            names.add(fed)
    cleaned, nodes = GraphDef(), {}
    for (device, name), definition in kept.items():
        texts = (_original_input(text, stand_ins) for text in definition.input)
        inputs = [text for text in texts if text.lstrip("^").partition(":")[0] in names]
        nodes[device, name] = Node(
            name,
            definition.op,
            kind=kind_of(definition.op),
            device=device,
            inputs=tuple(t if ":" in t else f"{t}:0" for t in inputs if t[0] != "^"),
            control_inputs=tuple(dict.fromkeys(t[1:] for t in inputs if t[0] == "^")),
        )
        cleaned.node.add(name=name, op=definition.op, input=inputs, attr=definition.attr)
    with suppress(InputError):  # the edges stand even if the attributes cannot be read
        described = {node.name: node for node in read_graph_def(cleaned).describe_nodes()}
        for node in nodes.values():
            node.kind, node.attributes = described[node.name].kind, described[node.name].attributes
    return nodes


def _is_relay(definition: Any) -> bool:
    """Whether a node receives from another device, and not from the caller."""
    return definition.op in _RECEIVES and not definition.attr["client_terminated"].b


def _stand_ins(definitions: list[Any]) -> dict[str, str]:
    """For each added node that passes a value or a control edge on, where that comes from."""
    senders = {d.attr["tensor_name"].s: d for d in definitions if d.op in _SENDS and d.input}
    copies = {d.name: d.input[0] for d in definitions if d.name[:7] == "__copy_" and d.input}
    sent = {copies.get(sender.input[0], sender.input[0]) for sender in senders.values()}
    received = {definition.name for definition in definitions if definition.op in _RECEIVES}

    def carries_control(one: Any) -> bool:
        """A control edge crosses devices as a Const before the send and an Identity after it."""
        if not _ADDED_BETWEEN_DEVICES.fullmatch(one.name):
            return False
        source = copies.get(one.input[0], one.input[0])
        return (
            one.name in sent if one.op == "Const" else one.op == "Identity" and source in received
        )

    stand_ins = {}
    for definition in definitions:
        name, op = definition.name, definition.op
        if op == "_Arg" and (fed := fed_tensor(name)):
            stand_ins[name] = "{}:{}".format(*fed)
        elif op in _RECEIVES:
            channel = definition.attr["tensor_name"].s
            sender = senders.get(channel)
            stand_ins[name] = sender.input[0] if sender else channel.decode(errors="replace")
        elif definition.input and (name.startswith("__copy_") or carries_control(definition)):
            stand_ins[name] = definition.input[0]
    return stand_ins


def _is_added(definition: Any, stand_ins: dict[str, str]) -> bool:
    return (
        definition.name in stand_ins
        or definition.name.startswith("__dbg_")
        or definition.name in ("_SOURCE", "_SINK")
        or definition.op in ("_Retval", *_SENDS)
    )


def _original_input(text: str, stand_ins: dict[str, str]) -> str:
    is_control = text.startswith("^")
    for _ in stand_ins:  # a damaged graph may go round in a circle
        if (source := stand_ins.get(text.lstrip("^").partition(":")[0])) is None:
            break
        text = source
    return "^" + text.lstrip("^").partition(":")[0] if is_control else text.lstrip("^")

"""What a node is to a network: its phase of training, its layer and its code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from nbdebug import ops
from nbdebug.run.model import Node, Tensor

PHASES = ("forward", "backward", "update")
_COUNTER = re.compile(r"_\d+$")


def phase_of(node: Node) -> str:
    phase = node.attributes.get("phase")
    return str(phase) if phase in PHASES else "forward"


def layer_of(node: Node) -> str:
    """Its dotted name, which begins with the model's. A graph's attributes are its own affair."""
    return "" if ops.is_graph_node(node) else str(node.attributes.get("layer", ""))


def parameter_of(node: Node) -> str:
    """The parameter whose value or gradient it is."""
    return "" if ops.is_graph_node(node) else str(node.attributes.get("parameter", ""))


def outwards(layer: str) -> Iterator[str]:
    """A layer, and then each that holds it."""
    while layer:
        yield layer
        layer = layer.rpartition(".")[0]


def parameter_scopes(nodes: Iterable[Node]) -> dict[Node, str]:
    """For parameters' nodes, whose names have no scope: that of the first call of their layer."""
    scopes: dict[str, str] = {}
    parameters = []
    for node in filter(layer_of, nodes):
        if parameter_of(node):
            parameters.append(node)
            continue
        for layer in outwards(layer_of(node)):
            if layer not in scopes:
                scopes[layer] = scope_of_layer(node.name, layer)
    return {
        node: next(filter(None, map(scopes.get, outwards(layer_of(node)))), "")
        for node in parameters
    }


def scope_of_layer(name: str, layer: str) -> str:
    """The start of a node's name whose end spells most of the layer's."""
    parts, best, most = name.split("/")[:-1], "", 0
    for end in range(1, len(parts) + 1):
        rest = f".{layer}"
        for part in reversed(parts[:end]):
            ends = (f".{part}", f".{_COUNTER.sub('', part)}")
            if not (found := next(filter(rest.endswith, ends), "")):
                break
            rest = rest.removesuffix(found)
        if (length := len(layer) + 1 - len(rest)) > most:
            best, most = "/".join(parts[:end]), length
    return best


def code_of(node: Node) -> str:
    """What it computes. In a library's layer that says more than the user's call of the model."""
    if parameter_of(node):
        return str(node.attributes.get("call", node.expression))
    code = str(node.attributes.get("inner_expression", node.expression))
    return f"gradient of {code}" if code and phase_of(node) == "backward" else code


def has_counts(tensor: Tensor) -> bool:
    """Whether its health has numbers of NaN and inf. A late check only knows that it has some."""
    health = tensor.health
    if health is None or not health.bad or tensor.node.attributes.get("checked") != "late":
        return True
    return health.first_nan is not None or health.first_inf is not None

"""The phrases that findings share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbdebug.analysis.faults.lineage import is_operand, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.flow import one_line as one_line
from nbdebug.ops import is_backward, is_graph_node
from nbdebug.run.labels import labels_text
from nbdebug.run.model import Argument, Execution, Node, Tensor
from nbdebug.run.workers import short_key, worker_label

_MOST_NAMED = 4
_DERIVATIVES = ("the gradient of ", "the second derivative of ", "a higher derivative of ")
NAMES = {"nan": "NaN", "inf": "inf"}


def code(node: Node) -> str:
    """A node as the user knows it. One line can build many graph nodes, so those go by name."""
    text = node.name if is_graph_node(node) else _layer_of(node) or node.expression or node.name
    text = f"`{one_line(text)}`"
    return derivative(node) + text if is_backward(node) and node.op_type != "Gradient" else text


def derivative(node: Node) -> str:
    """What a backward op works out of its expression."""
    return _DERIVATIVES[min(node.attributes.get("order", 1), len(_DERIVATIVES)) - 1]


def _layer_of(node: Node) -> str:
    """For an op in a library's module, which one call of the user's may reach many of."""
    layer: str = node.attributes.get("layer", "")
    return layer if "inner_expression" in node.attributes and "." in layer else ""


def inside(node: Node) -> str:
    """For an op in a library's module or in a compiled loop, where in there it is."""
    inner, passes = node.attributes.get("inner_expression"), node.attributes.get("passes")
    if inner:
        return f"The op is `{one_line(inner)}`, in the layer's own code."
    return f"It is in {', '.join(passes)}." if passes else ""


def function_name(node: Node) -> str:
    return node.callee.rpartition(".")[2] or node.op_type


def label(execution: Execution, argument: Argument) -> str:
    """The source text of one of an execution's arguments, or the name of its tensor."""
    texts = execution.node.attributes.get("arguments") or ()
    if len(texts) >= len(execution.arguments):
        for text, each in zip(texts, execution.arguments, strict=False):
            if each is argument:
                return one_line(text)
    if not is_operand(argument):
        return "operand"
    node = tensor_of(argument).node
    is_variable = "/" not in node.name and not node.name.startswith(node.op_type)
    if "jitted" in execution.node.attributes and is_variable:
        return str(node.attributes.get("variable", node.name))
    return code(node).replace("`", "")


def exactly(value: Any) -> str:
    """A number with every digit that its type holds."""
    return "NaN" if isinstance(value, float | np.floating) and value != value else str(value)


def readably(value: Any) -> str:
    """Six digits, unless they would pass for a round number, as 1.0000000000000002 would."""
    if not isinstance(value, float | np.floating) or not np.isfinite(value):
        return exactly(value)
    short = f"{value:.6g}"
    is_round = short == f"{value:.3g}" or len(short) >= len(exactly(value))
    return exactly(value) if is_round else short


def roughly(value: float) -> str:
    mantissa, _, exponent = f"{value:.3g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def position(tensor: Tensor, index: tuple[int, ...]) -> str:
    """An element by its labels, if the tensor has any and they were kept; or else "[2, 0]"."""
    table = tensor.table
    if (
        table is None
        or table.is_sparse
        or table.kept is not None
        or len(index) != len(tensor.shape)
    ):
        return str(list(index))
    labels = labels_text(table.axes, index[: len(table.axes)])
    row = f"{'' if table.container in ('DataArray', 'Dataset') else 'row '}`{one_line(labels)}`"
    return f"{row} of `{one_line(table.name(index[-1]))}`" if table.has_columns else row


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"`{name}`" for name in names[:most]) + more


def when(execution: Execution) -> str:
    """ " in `softmax`, step 41", as far as either applies."""
    stack = () if is_graph_node(execution.node) else execution.node.stack
    scope = stack[-1].function.rpartition(".")[2] if stack else ""
    inside = f" in `{scope}`" if scope and not scope.startswith("<") else ""
    if layer := execution.node.attributes.get("layer"):
        is_named = not {"parameter", "inner_expression"}.isdisjoint(execution.node.attributes)
        inside = "" if is_named else f" in `{layer}`"
    if task := execution.task:
        worker = f" on {label}" if (label := worker_label(task.device)) else ""
        return f"{inside}, task `{one_line(short_key(task.key))}`{worker}"
    return inside + ("" if execution.step is None else f", step {execution.step}")


def inner_passes(execution: Execution) -> str:
    inner = [f"pass {number} of `{one_line(loop.header)}`" for loop, number in execution.passes[1:]]
    return f"It is in {', '.join(inner)}." if inner else ""


def told(cause: Finding) -> Finding:
    """Mark a cause that its finding's message has spelt out, so that no display repeats it."""
    return replace(cause, evidence=cause.evidence | {"told": True})


def sentences(*parts: str) -> str:
    text = " ".join(filter(None, parts))
    return re.sub(f"(^|[.] )({'|'.join(_DERIVATIVES)})", lambda m: m[1] + m[2].capitalize(), text)

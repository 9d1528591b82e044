"""A NaN or an Inf that is born in a backward pass, told by the forward op whose slope it is."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.elements import INF, NEGATIVE, ZERO, Element, Index, Trait, elements_of
from nbdebug.analysis.faults.lineage import Lineage, is_operand, tensor_of
from nbdebug.run.health import first_index
from nbdebug.run.model import Array, Execution, Node, operands_in

_GRAPH_GRADIENT = re.compile(r"gradients(?:_\d+)?/(.+?)_grad(?:_\d+)?/")
_EDGE = Trait("out_of_range", lambda array: abs(array) >= 1, ops.MOVES)
ADD_A_LITTLE = "Add a small constant under the root, or leave the zeros out before it."
_KEEP_OFF_ZERO = "Keep the operand away from zero, by clipping it or adding a small constant."
MASK_FIRST = "`where` guards the value but not its gradient: make the operand safe before the op."


class Singularity(NamedTuple):
    operand: int
    trait: Trait
    fact: str
    remedy: str
    applies: Callable[[Slope], Any] = bool


def _is_root(slope: Slope) -> bool:
    """Whether the derivative of a power has a negative exponent."""
    exponent = slope.operands[1].value if slope.operands[1:] else None
    return exponent is not None and bool(exponent < slope.order)


_ROOT = Singularity(0, ZERO, "The slope of a root is infinite at zero", ADD_A_LITTLE)
_SPREAD = Singularity(-1, ZERO, "It takes a root, whose slope is infinite at zero", ADD_A_LITTLE)
_ARC = Singularity(
    0, _EDGE, "Its slope is infinite at 1 and at -1", "Clip the operand to just inside that range."
)
_SINGULARITIES: dict[str, list[Singularity]] = {
    **{op: [_ROOT] for op in ("Sqrt", "Rsqrt")},
    **{op: [_SPREAD] for op in ("norm", "std", "hypot", "cdist")},  # -1 is its result
    **{op: [_ARC] for op in ("Acos", "Asin", "Atanh", "Acosh")},
    "Pow": [
        _ROOT._replace(applies=lambda slope: slope.order == 1 and _is_root(slope)),
        Singularity(0, ZERO, "That derivative divides by the base", _KEEP_OFF_ZERO, _is_root),
        Singularity(0, NEGATIVE, "The slope by an exponent is the log of the base", _KEEP_OFF_ZERO),
    ],
    "Log": [Singularity(0, ZERO, "The slope of a log is infinite at zero", _KEEP_OFF_ZERO)],
    "RealDiv": [Singularity(1, ZERO, "A quotient has no slope at a zero divisor", _KEEP_OFF_ZERO)],
    "Reciprocal": [Singularity(0, ZERO, "It has no slope at zero", _KEEP_OFF_ZERO)],
    "Atan2": [Singularity(1, ZERO, "An angle has no slope at the origin", _KEEP_OFF_ZERO)],
    "Exp": [Singularity(-1, INF, "Its slope is its own value, which has overflowed", "")],
}


class Slope(NamedTuple):
    """What went into one element of a gradient."""

    forward: Node
    operands: list[Element]  # the forward op's
    result: Element | None
    order: int = 1

    def singularity(self) -> tuple[Singularity, Element] | None:
        for known in _SINGULARITIES.get(ops.operation(self.forward), ()):
            given = [*self.operands[: known.operand + 1 or None]]
            element = self.result if known.operand < 0 else given[-1] if given else None
            is_due = self.operands and known.applies(self)
            if element is not None and is_due and (found := _having(element, known.trait)):
                return known, found
        return None


def _having(element: Element, trait: Trait) -> Element | None:
    if element.value is not None:
        return element if trait.test(element.value) else None
    if element.array is None or not (mask := np.asarray(trait.test(element.array))).any():
        return None
    at = tuple(first_index(mask))
    return element._replace(at=at, value=element.array[at])


def forward_of(lineage: Lineage, node: Node) -> Node | None:
    """The op whose gradient a node of PyTorch's or of a graph works out."""
    match = _GRAPH_GRADIENT.search(node.name) if ops.is_graph_node(node) else None
    return lineage.run.nodes.get(match[1] if match else node.attributes.get("forward", ""))


def is_gradient(lineage: Lineage, node: Node) -> bool:
    return ops.is_backward(node) or forward_of(lineage, node) is not None


def is_called_by_autograd(lineage: Lineage, node: Node) -> bool:
    """Whether it is in a hook or a custom `backward`, which a backward pass runs."""
    calls = lineage.of_type({"backward", "grad"})
    return any(call.stack[-1] in node.stack[:-1] for call in calls if call.stack)


def slope_at(
    lineage: Lineage, execution: Execution, index: Index, arrays: tuple[Array | None, ...]
) -> Slope | None:
    """`arrays` are the execution's inputs, as it read them."""
    if (node := forward_of(lineage, execution.node)) is None:
        return None
    if ops.is_graph_node(node):
        kept = lineage.executions.get(node, ())
        at = bisect_left(kept, execution.id, key=lambda each: each.id)
        if not at or kept[at - 1].step != execution.step:
            return Slope(node, [], None)
        forward, arrays = kept[at - 1], ()
        result = forward.outputs[0] if forward.outputs else None
    else:
        # It read the gradients that reached it, the forward op's arguments, and that op's result.
        gradients, *arguments, result = execution.arguments
        outputs = (tensor_of(result),) if is_operand(result) else ()
        forward = replace(execution, node=node, arguments=tuple(arguments), outputs=outputs)
        arrays = arrays[len(list(operands_in(gradients))) :]
    is_aligned = result is not None and any(
        each.shape == tensor_of(result).shape for each in execution.outputs
    )
    operands = elements_of(forward, index if is_aligned else (), arrays)
    order = execution.node.attributes.get("order", 1)
    if result is None:
        return Slope(node, operands, None, order)
    array = arrays[-1] if arrays and arrays[-1] is not None else tensor_of(result).value
    at_result = index if is_aligned and len(index) == len(tensor_of(result).shape) else None
    value = None if array is None or at_result is None else array[at_result]
    return Slope(node, operands, Element(result, array, at_result, value), order)


def is_masked(lineage: Lineage, forward: Node) -> bool:
    """Whether the forward result goes into a `where`, which hands back zeros as its gradient."""
    later = lineage.used_by(forward, ops.ELEMENTWISE - {"Select"})
    near = (n for n in later if n in lineage.uses(forward) or lineage.is_same_statement(forward, n))
    return any(ops.is_a(node, "choice") for node in near)

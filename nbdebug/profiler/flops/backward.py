"""FLOPs of PyTorch's backward pass, from the forward op and the gradients that came out.

Autograd may split one op's work among several nodes, and those that are recorded are the ones
whose results leave the op. So they are counted together.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from nbdebug import ops
from nbdebug.analysis.speed.calls import UNFIT, Call
from nbdebug.profiler.flops import formula_of, networks
from nbdebug.run.model import Layout, Node, Signature

# For each formula of a product with a bias: where the bias is, and its keyword.
_BIASES = {
    **dict.fromkeys(("linear", "conv", "conv_transpose"), (2, "bias")),
    "added_product": (0, "input"),
}
_PRODUCTS = ("matmul", "tensordot", "numpy_einsum")


@dataclass(slots=True)
class _Passes:
    """The backward passes through calls that had the same shapes."""

    call: Call
    by_node: Counter[int] = field(default_factory=Counter)
    gradients: Counter[tuple[int, ...]] = field(default_factory=Counter)  # by shape

    @property
    def count(self) -> int:
        return max(self.by_node.values())


def count_backward_flops(
    forward: Node, nodes: Sequence[tuple[Sequence[Signature], int]]
) -> tuple[int, bool]:
    """As `count_flops`, given the signatures and the runs of each of an op's backward nodes."""
    if ops.of(forward).flops == "none":
        return 0, True
    groups: dict[object, _Passes] = {}
    for at, (signatures, _) in enumerate(nodes):
        for signature in signatures:
            # The gradient that came in, the forward op's arguments, and its result.
            arguments, result = signature.arguments[1:-1], signature.arguments[-1:]
            inputs = tuple(one for one in arguments if isinstance(one, Layout))
            key = tuple(layout.shape for layout in inputs)
            passes = groups.setdefault(key, _Passes(Call(forward, inputs, result, arguments)))
            passes.by_node[at] += signature.count
            for output in signature.outputs:
                passes.gradients[output.shape] += signature.count
    flops, runs = 0, sum(count for _, count in nodes)
    for passes in groups.values():
        try:
            flops += _count(passes, ops.of(forward).flops)
        except UNFIT:
            continue
        runs -= passes.by_node.total()
    return flops, runs <= 0


def _count(passes: _Passes, name: str) -> int:
    call, formula = passes.call, formula_of(name)
    if formula is None:
        raise LookupError("the forward op has no formula")
    forward, gradients = formula(call), passes.gradients.total()
    if name in _BIASES and (bias := call.argument(*_BIASES[name])) is not None:
        biases = _bias_gradients(passes, bias)
        summing = call.output_size - math.prod(bias.shape)
        return (gradients - biases) * (forward - call.output_size) + biases * summing
    if name in _BIASES or (name in _PRODUCTS and len(call.inputs) == 2):
        return gradients * forward  # each factor's gradient is a product of the same size
    if name == "attention" and gradients == 3 * passes.count:
        return 2 * forward * passes.count
    if name == "multi_head":
        return (2 * forward - _spared_projections(passes)) * passes.count
    raise LookupError("there is no formula for its gradients")


def _bias_gradients(passes: _Passes, bias: Layout) -> int:
    alike = sum(layout.shape == bias.shape for layout in passes.call.inputs)
    found = passes.gradients[bias.shape]
    if found not in (0, alike * passes.count) and alike > 1:
        raise LookupError("a factor has the shape of the bias")
    return found // alike


def _spared_projections(passes: _Passes) -> int:
    """What is saved when the inputs of an attention layer need no gradients."""
    wanted = [one.shape in passes.gradients for one in networks.attention_inputs(passes.call)]
    weights = networks.operand(passes.call, 11, "out_proj_weight")
    if weights.shape not in passes.gradients or any(wanted) != all(wanted):
        raise LookupError("only a part of it is trained")
    return 0 if all(wanted) else networks.input_projections(passes.call)

"""FLOPs of PyTorch's layers. Attention and recurrent layers count only their matrix products."""

from __future__ import annotations

import math
from collections.abc import Iterable

from nbdebug.analysis.speed.calls import Call, size_of
from nbdebug.run.model import Layout


def operand(call: Call, position: int, keyword: str) -> Layout:
    found = call.argument(position, keyword)
    if not isinstance(found, Layout):
        raise TypeError(f"{keyword} is not a dense tensor")
    return found


def _bias(call: Call) -> int:
    return 0 if call.argument(2, "bias") is None else call.output_size


def _positions(sequence: Layout) -> int:
    return math.prod(sequence.shape[:-1])


def _in_matrices(arguments: Iterable[object]) -> int:
    return sum(size_of(a) for a in arguments if isinstance(a, Layout) and len(a.shape) == 2)


def linear(call: Call) -> int:
    return 2 * operand(call, 1, "weight").shape[-1] * call.output_size + _bias(call)


def added_product(call: Call) -> int:
    """`addmm` and `baddbmm`, whose first operand is what is added."""
    return (2 * operand(call, 1, "mat1").shape[-1] + 1) * call.output_size


def conv(call: Call) -> int:
    """The weights are output channels x input channels of a group x the window."""
    return 2 * call.output_size * math.prod(operand(call, 1, "weight").shape[1:]) + _bias(call)


def conv_transpose(call: Call) -> int:
    taps = math.prod(operand(call, 1, "weight").shape[1:])
    return 2 * size_of(operand(call, 0, "input")) * taps + _bias(call)


def attention(call: Call) -> int:
    """Every query meets every key, whatever a mask leaves out."""
    *_, keys, width = operand(call, 1, "key").shape
    return 2 * _positions(call.outputs[0]) * keys * (width + call.outputs[0].shape[-1])


def attention_inputs(call: Call) -> list[Layout]:
    return [operand(call, at, name) for at, name in enumerate(("query", "key", "value"))]


def input_projections(call: Call) -> int:
    inputs = attention_inputs(call)
    return 2 * inputs[0].shape[-1] * sum(map(size_of, inputs))


def multi_head(call: Call) -> int:
    """The sequence is the first axis. A bias for the keys adds one, and so does a zero key."""
    query, key, _ = attention_inputs(call)
    added = (call.argument(7, "bias_k") is not None) + bool(call.argument(9, "add_zero_attn"))
    return _projected_attention(call, query, key.shape[0] + added)


def fused_multi_head(call: Call) -> int:
    query, key, _ = attention_inputs(call)
    return _projected_attention(call, query, key.shape[-2])


def _projected_attention(call: Call, query: Layout, keys: int) -> int:
    return input_projections(call) + 2 * size_of(query) * (2 * keys + query.shape[-1])


def fused_encoder_layer(call: Call) -> int:
    """Its weights come before its mask, which is the 19th argument."""
    source = operand(call, 0, "src")
    weights = _in_matrices(call.arguments[1:18])
    return 2 * _positions(source) * weights + 4 * size_of(source) * source.shape[-2]


def recurrent(call: Call) -> int:
    """Every position meets every weight once. A packed sequence has its lengths second."""
    weights = call.arguments[2 if isinstance(call.arguments[3], bool) else 3]
    if type(weights) not in (list, tuple) or not _in_matrices(weights):
        raise TypeError("the weights are not known")
    return 2 * _positions(operand(call, 0, "input")) * _in_matrices(weights)


def recurrent_cell(call: Call) -> int:
    return 2 * _positions(operand(call, 0, "input")) * _in_matrices(call.arguments[2:4])

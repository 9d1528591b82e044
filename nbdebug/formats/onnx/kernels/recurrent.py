"""RNN, GRU and LSTM, in both directions and with a length for each sequence."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.graph import Kernel
from nbdebug.graph.kernels.activations import leaky_relu, relu, sigmoid, softplus, softsign
from nbdebug.graph.kernels.common import Value
from nbdebug.run.model import Array

# One step: from the activations, the weighted input, the recurrent weights and bias, the
# peepholes and the states, to the new states.
Cell = Callable[..., tuple[Array, ...]]
_ACTIVATIONS: dict[str, Kernel] = {
    "relu": relu,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "softsign": softsign,
    "tanh": np.tanh,
}


def _hard_sigmoid(alpha: float, beta: float, x: Array) -> Value:
    return np.clip(alpha * x + beta, 0, 1)


def _clipped(rule: Kernel, limit: float, x: Array) -> Value:
    return rule(x.clip(-limit, limit))


def _activation(name: str, alphas: Iterator[float], betas: Iterator[float]) -> Kernel:
    if name == "hardsigmoid":
        return partial(_hard_sigmoid, next(alphas, 0.2), next(betas, 0.5))
    if name == "leakyrelu":
        return partial(leaky_relu, alpha=next(alphas, 0.01))
    if name not in _ACTIVATIONS:  # the reference would ignore it, and give a wrong result
        raise ValueError(f"the activation {name!r} is not supported")
    return _ACTIVATIONS[name]


def _plain_cell(
    rules: Sequence[Kernel], fed: Array, weights: Array, bias: Array, _: None, hidden: Array
) -> tuple[Array, ...]:
    return (rules[0](fed + hidden @ weights.T + bias),)


def _gated_cell(
    resets_late: int,
    rules: Sequence[Kernel],
    fed: Array,
    weights: Array,
    bias: Array,
    _: None,
    hidden: Array,
) -> tuple[Array, ...]:
    cut = 2 * hidden.shape[1]
    update, reset = np.split(rules[0](fed[:, :cut] + hidden @ weights[:cut].T + bias[:cut]), 2, 1)
    if resets_late:
        recalled = reset * (hidden @ weights[cut:].T + bias[cut:])
    else:
        recalled = (reset * hidden) @ weights[cut:].T + bias[cut:]
    return ((1 - update) * rules[1](fed[:, cut:] + recalled) + update * hidden,)


def _memory_cell(
    is_coupled: int,
    rules: Sequence[Kernel],
    fed: Array,
    weights: Array,
    bias: Array,
    peepholes: Array | None,
    hidden: Array,
    memory: Array,
) -> tuple[Array, ...]:
    gate, squash_in, squash_out = rules
    enter, leave, forget, new = np.split(fed + hidden @ weights.T + bias, 4, 1)
    to_enter, to_leave, to_forget = (0, 0, 0) if peepholes is None else np.split(peepholes, 3)
    entering = gate(enter + to_enter * memory)
    staying = 1 - entering if is_coupled else gate(forget + to_forget * memory)
    memory = staying * memory + entering * squash_in(new)
    return gate(leave + to_leave * memory) * squash_out(memory), memory


def _recurrent(
    op_type: str,
    x: Array,
    weights: Array,
    recurrent_weights: Array,
    biases: Array | None = None,
    lengths: Array | None = None,
    hidden: Array | None = None,
    memory: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
    outputs: int,
) -> Value:
    cells: dict[str, tuple[Cell, Sequence[str]]] = {
        "RNN": (_plain_cell, ["tanh"]),
        "GRU": (partial(_gated_cell, linear_before_reset), ["sigmoid", "tanh"]),
        "LSTM": (partial(_memory_cell, input_forget), ["sigmoid", "tanh", "tanh"]),
    }
    cell, usual = cells[op_type]
    names = [name.lower() for name in activations] or [*usual, *usual]
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    all_rules = [_activation(name, alphas, betas) for name in names]
    starts = [hidden, memory] if op_type == "LSTM" else [hidden]
    if layout:
        x = x.swapaxes(0, 1)
        starts = [None if start is None else start.swapaxes(0, 1) for start in starts]
    ways, width, size = recurrent_weights.shape
    blank = np.zeros((ways, x.shape[1], size), x.dtype)
    finals = [(blank if start is None else start).copy() for start in starts]
    biases = np.zeros((ways, 2 * width), x.dtype) if biases is None else biases
    history = np.zeros((len(x), *blank.shape), x.dtype)
    for way in range(ways):
        rules = all_rules[way * len(usual) :][: len(usual)]
        if clip is not None:  # as in onnxruntime, an LSTM's memory is not clipped
            rules[:2] = [partial(_clipped, rule, clip) for rule in rules[:2]]
        fed = x @ weights[way].T + biases[way, :width]
        peeping = None if peepholes is None else peepholes[way]
        fixed = recurrent_weights[way], biases[way, width:], peeping
        for time in range(len(x))[:: -1 if way or direction == "reverse" else 1]:
            running = True if lengths is None else (time < lengths)[:, None]
            states = cell(rules, fed[time], *fixed, *(final[way] for final in finals))
            np.copyto(history[time, way], states[0], where=running)
            for final, state in zip(finals, states, strict=True):
                np.copyto(final[way], state, where=running)
    if layout:
        return history.transpose(2, 0, 1, 3), *(final.swapaxes(0, 1) for final in finals)
    return history, *finals


for _op_type in ("RNN", "GRU", "LSTM"):
    kernel(_op_type, widens=True)(partial(_recurrent, _op_type))

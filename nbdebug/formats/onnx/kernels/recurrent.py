"""RNN, GRU and LSTM, in both directions and with a length for each sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nbdebug.formats.onnx.kernels.table import kernel
from nbdebug.graph.graph import Kernel
from nbdebug.graph.kernels.activations import relu, sigmoid
from nbdebug.graph.kernels.common import Value
from nbdebug.run.model import Array

# One step: from the activations, the weighted input, the recurrent weights and bias, the
# peepholes and the states, to the new states.
Cell = Callable[..., tuple[Array, ...]]
_ACTIVATIONS: dict[str, Kernel] = {"sigmoid": sigmoid, "tanh": np.tanh, "relu": relu}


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
    kept = gate(forget + to_forget * memory) * memory
    memory = kept + gate(enter + to_enter * memory) * squash_in(new)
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
    activations: Sequence[str] = (),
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
        "LSTM": (_memory_cell, ["sigmoid", "tanh", "tanh"]),
    }
    cell, usual = cells[op_type]
    names = [name.lower() for name in activations] or [*usual, *usual]
    if input_forget or not _ACTIVATIONS.keys() >= set(names):
        raise NotImplementedError("coupled gates, and activations but for Sigmoid, Tanh and Relu")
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
        rules = [_ACTIVATIONS[name] for name in names[way * len(usual) :][: len(usual)]]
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

"""TensorFlow 1's fused LSTM and GRU cells."""

from __future__ import annotations

import numpy as np

from nbdebug.graph.kernels.activations import sigmoid
from nbdebug.graph.kernels.common import Value, scalar
from nbdebug.graph.registry import kernel
from nbdebug.run.model import Array

_LSTM_OUTPUTS = "i:T cs:T f:T o:T ci:T co:T h:T"


@kernel("LSTMBlockCell", _LSTM_OUTPUTS)
def lstm_cell(
    x: Array,
    cell: Array,
    hidden: Array,
    weights: Array,
    peep_input: Array,
    peep_forget: Array,
    peep_output: Array,
    bias: Array,
    *,
    forget_bias: float = 1,
    cell_clip: float = 3,
    use_peephole: bool = False,
) -> Value:
    admit, candidate, forget, emit = np.split(np.hstack([x, hidden]) @ weights + bias, 4, 1)
    if use_peephole:
        admit, forget = admit + cell * peep_input, forget + cell * peep_forget
    admit, candidate, forget = sigmoid(admit), np.tanh(candidate), sigmoid(forget + forget_bias)
    cell = candidate * admit + cell * forget
    if cell_clip > 0:
        cell = np.clip(cell, -cell_clip, cell_clip)
    emit, squashed = sigmoid(emit + cell * peep_output if use_peephole else emit), np.tanh(cell)
    return admit, cell, forget, emit, candidate, squashed, squashed * emit


@kernel("BlockLSTM", _LSTM_OUTPUTS)
def block_lstm(
    length: Array,
    x: Array,
    cell: Array,
    hidden: Array,
    *parameters: Array,
    forget_bias: float = 1,
    cell_clip: float = 3,
    use_peephole: bool = False,
) -> Value:
    outputs = np.zeros((7, len(x), *cell.shape), x.dtype)
    for time in range(scalar(length)):
        outputs[:, time] = lstm_cell(
            x[time],
            cell,
            hidden,
            *parameters,
            forget_bias=forget_bias,
            cell_clip=cell_clip,
            use_peephole=use_peephole,
        )
        cell, hidden = outputs[1, time], outputs[6, time]
    return list(outputs)


@kernel("GRUBlockCell", "r:T u:T c:T h:T")
def gru_cell(
    x: Array, hidden: Array, gate_weights: Array, weights: Array, gate_bias: Array, bias: Array
) -> Value:
    reset, update = np.split(sigmoid(np.hstack([x, hidden]) @ gate_weights + gate_bias), 2, 1)
    candidate = np.tanh(np.hstack([x, hidden * reset]) @ weights + bias)
    return reset, update, candidate, update * (hidden - candidate) + candidate

"""Rectified layers that have stopped passing anything on."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, finding_at, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.run.checks import ops
from nbdebug.run.checks.activations import RECTIFIERS
from nbdebug.run.model import Node, Tensor, operands_in

_AFFINE = ops.RESHAPES | ops.family("Add Transpose Cast")
_NORMALISED = _AFFINE | ops.family("Sub Mul RealDiv FusedBatchNormV3 BatchNormalization")
_BETWEEN_LAYERS = _AFFINE | ops.family("Mul RealDiv MaxPool AvgPool Max Mean")
_FEWEST_ROWS = 32  # a unit that is silent on fewer inputs may only be selective
_MOST_DEAD = 0.8  # of the units; healthy layers are sparse too
_MOST_BATCHES = 64
_REMEDY = "Lower the learning rate, scale the inputs or the bias, or use a leaky ReLU."


def dead_layers(lineage: Lineage) -> Iterator[Finding]:
    starved: set[Node] = set()
    layers = [node for node in lineage.of_type(RECTIFIERS | {"Mul"}) if _is_layer(lineage, node)]
    for node in sorted(layers, key=lambda node: lineage.executions[node][0].id):
        if node in starved:
            continue
        if finding := _wholly_dead(lineage, node) or _mostly_dead(lineage, node):
            starved.update(lineage.downstream(node))
            yield finding


def _is_layer(lineage: Lineage, node: Node) -> bool:
    """Whether it rectifies one product for another. A hinge loss is meant to reach zero."""
    execution = lineage.first(node)
    if execution is None or not execution.outputs or "float" not in execution.outputs[0].dtype:
        return False
    tensors = [tensor_of(operand) for operand in operands_in(data_arguments(execution))]
    arrays = [tensor for tensor in tensors if tensor.size > 1]
    signal = [tensor for tensor in arrays if tensor.dtype != "bool"]
    if len(signal) != 1:
        return False
    if ops.operation(node) in ("Mul", "Select"):  # `x * (x > 0)`
        tests = [lineage.maker(tensor) for tensor in arrays if tensor.dtype == "bool"]
        if not any(test and signal[0] in test.inputs for test in tests):
            return False
    # A vector such as `A @ x - b` is more often a constraint's violation than a layer.
    is_batch = sum(size > 1 for size in signal[0].shape) > 1
    sources, through = [signal[0].node], _NORMALISED if is_batch else _AFFINE
    if ops.operation(sources[0]) in through:
        sources += lineage.upstream(sources[0], through)
    if node in sources:
        return False  # a projection of its own last result
    return all(
        any(ops.operation(each) in ops.PRODUCTS for each in nodes)
        for nodes in (sources, lineage.downstream(node, _BETWEEN_LAYERS))
    )


def _wholly_dead(lineage: Lineage, node: Node) -> Finding | None:
    outputs = lineage.outputs(node)
    alive = [point.execution_index for point in node.trend if point.norm]
    alive += [tensor.index for tensor in outputs if not _is_zero(tensor)]
    last_alive = max(alive, default=-1)
    dead = next((tensor for tensor in outputs if tensor.index > last_alive), None)
    if dead is None:
        return None
    runs = node.totals.count - dead.index
    if runs * (dead.size // dead.shape[-1]) < _FEWEST_ROWS // 4:
        return None
    before = lineage.maker(dead)
    if before and all(not tensor.norm for tensor in before.inputs if tensor.size > 1):
        return _finding(dead, "is 100% zeros because its input is", "Start from random weights.")
    since = "" if dead.step is None or runs == 1 else f" from step {dead.step} on"
    return _finding(dead, f"is 100% zeros{since}", _REMEDY)


def _is_zero(tensor: Tensor) -> bool:
    """A norm of 0 is not enough: the squares of tiny values underflow."""
    is_clean = tensor.norm == 0 and not (tensor.layout.has_nan or tensor.layout.has_inf)
    return is_clean and (tensor.value is None or not tensor.value.any())


def _finding(dead: Tensor, state: str, remedy: str) -> Finding:
    return finding_at(
        dead,
        "fault",
        "dead_units",
        f"{words.code(dead.node)} {state}, so no signal or gradient passes through it.",
        title=f"Every unit of {words.code(dead.node)} is dead",
        remedy=remedy,
        count=dead.size,
        first_index=(0,) * len(dead.shape),
    )


def _mostly_dead(lineage: Lineage, node: Node) -> Finding | None:
    kept = [tensor for tensor in lineage.outputs(node) if tensor.value is not None]
    if not kept or len(kept[-1].shape) > 2 or (units := kept[-1].shape[-1]) < 8:
        return None
    silent, rows = np.ones(units, bool), 0
    for tensor in kept[: -_MOST_BATCHES - 1 : -1]:
        if tensor.value is None or tensor.shape[-1:] != (units,) or rows >= 4 * _FEWEST_ROWS:
            break
        silent &= ~tensor.value.reshape(-1, units).any(axis=0)
        rows += tensor.size // units
        if silent.mean() < _MOST_DEAD:
            return None
    if rows < _FEWEST_ROWS:
        return None
    since = kept[-1]
    for tensor in reversed(kept):
        if tensor.value is None or tensor.shape[-1:] != (units,) or tensor.value[..., silent].any():
            break
        since = tensor
    count = int(silent.sum())
    return finding_at(
        since,
        "warning",
        "dead_units",
        f"{count} of the {units} units of {words.code(node)} give zero for each of the last "
        f"{rows:,} inputs that were kept, so they no longer learn.",
        title=f"{count / units:.0%} of the units of {words.code(node)} are dead",
        remedy=_REMEDY,
        count=count * (since.size // units),
        first_index=(*(0,) * (len(since.shape) - 1), int(silent.argmax())),
    )

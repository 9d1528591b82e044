"""Layers that have stopped passing anything on: rectifiers at zero, and saturated units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, finding_at, tensor_of
from nbdebug.analysis.findings import Finding
from nbdebug.run.health import first_index
from nbdebug.run.model import Array, Node, Tensor, operands_in

_AFFINE = ops.RESHAPES | {"Add", "Transpose", "Cast"}
_NORMALISED = _AFFINE | {"Sub", "Mul", "RealDiv", "FusedBatchNormV3", "BatchNormalization"}
_BETWEEN_LAYERS = _AFFINE | {"Mul", "RealDiv", "MaxPool", "AvgPool", "Max", "Mean"}
_FEWEST_ROWS = 32  # a unit that is silent on fewer inputs may only be selective
_MOST_DEAD = 0.8  # of the units; healthy layers are sparse too
_MOST_BATCHES = 64
# Each with the lower of its limits. The upper one is 1.
_SQUASHERS = {"Tanh": -1, "Sigmoid": 0, "expit": 0, "RealDiv": 0, "Reciprocal": 0}
_LOGISTIC = {"Add", "Exp", "Neg", "Mul", "ClipByValue"}
_BACKWARD = ("Transpose", "outer", "TanhGrad", "SigmoidGrad")  # as in `h.T @ error`
_FLAT = 1e-3  # of the steepest slope
_MOST_FLAT = 0.9  # of the values
_REMEDY = "Lower the learning rate, scale the inputs or the bias, or use a leaky ReLU."


def dead_layers(lineage: Lineage) -> Iterator[Finding]:
    starved: set[Node] = set()
    rectifiers = lineage.of_type(ops.members("rectifier") | {"Mul"})
    layers = [node for node in rectifiers if _is_layer(lineage, node) and _is_quiet(lineage, node)]
    for node in sorted(layers, key=lambda node: next(lineage.kept(node)).id):
        if node in starved:
            continue
        if finding := _wholly_dead(lineage, node) or _mostly_dead(lineage, node):
            starved.update(lineage.downstream(node))
            yield finding
    for node in lineage.of_type(_SQUASHERS.keys()):
        if node not in starved and (finding := _saturated(lineage, node)):
            starved.update(lineage.downstream(node))
            yield finding


def _is_quiet(lineage: Lineage, node: Node) -> bool:
    """Whether its last result leaves room for a finding."""
    last = lineage.last(node)
    value = last.outputs[0].value if last and last.outputs else None
    return value is None or int(np.count_nonzero(value)) <= (1 - _MOST_DEAD) * value.size + 1


def _is_layer(lineage: Lineage, node: Node) -> bool:
    """Whether it rectifies one product for another. A hinge loss is meant to reach zero."""
    if ops.operation(node) == "Mul" and all(t.dtype != "bool" for t in node.signatures[0].inputs):
        return False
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
    return _products(sources) > 0 and _products(lineage.downstream(node, _BETWEEN_LAYERS)) > 0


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


def _saturated(lineage: Lineage, node: Node) -> Finding | None:
    """Training may drive units to their limits in the end. These were there almost at once."""
    if node.totals.count < 2 or not _is_trained_squasher(lineage, node):
        return None
    last = lineage.last(node)
    tensors = (t for t in (last.outputs if last else ()) if t.value is not None and t.size)
    if any(_flat_share(tensor) < _MOST_FLAT for tensor in tensors):
        return None
    kept = [tensor for tensor in lineage.outputs(node) if tensor.value is not None and tensor.size]
    if not kept or _flat_share(kept[-1]) < _MOST_FLAT:
        return None
    early = (tensor for tensor in kept if tensor.index <= node.totals.count // 10)
    since = next((tensor for tensor in early if _flat_share(tensor) >= _MOST_FLAT), None)
    if since is None:
        return None
    flat, low = _flat(since), _SQUASHERS[ops.operation(node)]
    step = "" if since.step is None else f" in step {since.step}"
    return finding_at(
        since,
        "warning",
        "dead_units",
        f"{flat.mean():.0%} of the values of {words.code(node)} are at {low} or 1{step}, and "
        f"{_flat_share(kept[-1]):.0%} at the end. Its slope there is almost zero, so hardly any "
        "gradient passes through it.",
        title=f"The units of {words.code(node)} are saturated",
        remedy="Standardise the inputs, start from smaller weights, or lower the learning rate.",
        count=int(flat.sum()),
        first_index=tuple(first_index(flat)),
    )


def _is_trained_squasher(lineage: Lineage, node: Node) -> bool:
    """Whether it lies between two products, and a backward pass reads it."""
    is_written_out = ops.operation(node) in ("RealDiv", "Reciprocal")  # `1 / (1 + exp(-z))`
    if is_written_out and not any(
        ops.operation(each) == "Exp" for each in lineage.upstream(node, {"Add"})
    ):
        return False
    before = lineage.upstream(node, _AFFINE | _LOGISTIC if is_written_out else _AFFINE)
    after = list(lineage.downstream(node, _AFFINE))
    is_trained = any(ops.operation(each) in _BACKWARD for each in after)
    return is_trained and _products(before) > 0 and _products(after) > 0


def _products(nodes: Iterable[Node]) -> int:
    return sum(ops.operation(node) in ops.PRODUCTS for node in nodes)


def _flat(tensor: Tensor) -> Array:
    assert tensor.value is not None
    low = _SQUASHERS[ops.operation(tensor.node)]
    share = (tensor.value.real.astype(float) - low) / (1 - low)
    return np.asarray(np.minimum(abs(share), abs(1 - share)) < _FLAT / 4)


def _flat_share(tensor: Tensor) -> float:
    return float(_flat(tensor).mean())

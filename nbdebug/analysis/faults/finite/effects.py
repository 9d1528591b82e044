"""What becomes of an error in a tensor: the ops after it are worked out again, with the error."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.finite.formulas import evaluate, is_repeatable, recorded
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, roles_of, tensor_of
from nbdebug.run.model import Array, Execution, Node, Tensor, operands_in

_MOST_FOLLOWED = 60
_ELEMENTS_AN_OP = 100_000  # an op on more counts as several
_NEXT_EXECUTIONS = 3  # of a reader, among which the one that read a tensor is looked for
_NEGLIGIBLE = 1e-3
_SIGNIFICANT = 0.02
# It is shown, stored or left; it is compared; the next op cannot be worked out again; or it was
# still spreading when enough ops had been followed.
End: TypeAlias = Literal["result", "compared", "unseen", "spreading"]


class Effect(NamedTuple):
    """The last tensor on one path in which the error still shows."""

    end: End
    tensor: Tensor
    change: float  # the largest, of any element
    path: tuple[Node, ...]  # the ops since the error was made


def effects_of(lineage: Lineage, tensor: Tensor, other: Array) -> Iterator[Effect]:
    """Where it would show if `tensor` had the value `other`."""
    changed: dict[Tensor, tuple[Array, tuple[Node, ...]]] = {}
    waiting: list[int] = []
    met: set[int] = set()

    def shown(end: End, at: Tensor) -> Iterator[Effect]:
        change = _change(at, changed[at][0])
        if change > _SIGNIFICANT * _usual_size(at):
            yield Effect(end, at, change, changed[at][1])

    def spread(at: Tensor, value: Array, path: tuple[Node, ...]) -> Iterator[Effect]:
        changed[at] = value, path
        readers = list(_readers(lineage, at))
        for reader in readers:
            if reader.id not in met:
                met.add(reader.id)
                heapq.heappush(waiting, reader.id)
        if not readers:
            yield from shown("result", at)

    yield from spread(tensor, other, ())
    followed = 0.0
    while True:
        execution = lineage.run.execution(heapq.heappop(waiting)) if waiting else None
        if execution is None:
            return
        node = execution.node
        given = map(tensor_of, operands_in(data_arguments(execution)))
        inputs = [each for each in given if each in changed]
        if not inputs or ops.is_a(node, "finite_test", "layout"):
            continue
        followed += 1 + inputs[0].size / _ELEMENTS_AN_OP
        if followed >= _MOST_FOLLOWED or ops.is_a(node, "comparison", "ranking"):
            yield from shown("compared" if followed < _MOST_FOLLOWED else "spreading", inputs[0])
            continue
        if ops.is_a(node, "sink", "plot", "store") or not execution.outputs:
            yield from shown("result", inputs[0])
            continue
        value = evaluate(execution, lambda t: changed[t][0] if t in changed else recorded(t))
        if value is None or not is_repeatable(execution):
            yield from shown("unseen", inputs[0])
            continue
        output, path = execution.outputs[0], (*changed[inputs[0]][1], node)
        if _is_felt(output, np.asarray(value)):
            if roles_of(execution).is_part:
                changed[output] = np.asarray(value), path
                yield from shown("result", output)
            else:
                yield from spread(output, np.asarray(value), path)


def _readers(lineage: Lineage, tensor: Tensor) -> Iterator[Execution]:
    for node in lineage.uses(tensor.node):
        kept = lineage.executions.get(node, ())
        at = bisect_right(kept, tensor.execution_id, key=lambda execution: execution.id)
        for execution in kept[at : at + _NEXT_EXECUTIONS]:
            if tensor in execution.inputs:
                yield execution
                break


def _differences(tensor: Tensor, other: Array) -> Array:
    assert tensor.value is not None
    with np.errstate(all="ignore"):
        wide = np.result_type(other, tensor.value, float)
        differences: Array = np.abs(np.subtract(other, tensor.value, dtype=wide))
    if not np.isnan(differences.max(initial=0)):
        return differences
    is_same = (other == tensor.value) | (np.isnan(other) & np.isnan(tensor.value))
    return np.where(is_same, 0, np.nan_to_num(differences, nan=np.inf))


def _change(tensor: Tensor, other: Array) -> float:
    return float(_differences(tensor, other).max(initial=0))


def _is_felt(tensor: Tensor, other: Array) -> bool:
    """In any element, however small that is: a later op may enlarge it."""
    if tensor.value is None or other.shape != tensor.shape or other.dtype.kind not in "iufc":
        return False
    sizes = np.abs(tensor.value)
    sizes = np.nan_to_num(sizes, nan=0, posinf=0) if tensor.layout.is_bad else sizes
    return bool((_differences(tensor, other) > _NEGLIGIBLE * sizes).any())


def _usual_size(tensor: Tensor) -> float:
    """Of its elements or, in a loop, of those of its node's other results."""
    norms = tensor.node.trend_norms
    norm = max(tensor.norm or 0.0, float(np.median(norms)) if len(norms) > 2 else 0.0)
    return float(norm / np.sqrt(max(tensor.size, 1)))

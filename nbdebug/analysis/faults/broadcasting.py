"""Shapes that broadcast without an error into something that was probably not meant."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.elements import reduced_axes
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import (
    Lineage,
    Operand,
    data_arguments,
    finding_at,
    keyword,
    tensor_of,
)
from nbdebug.analysis.faults.shapes import shape_cause, shaper_of
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Execution, Node, Tensor, operands_in

Shape = tuple[int, ...]
_BINARY = ops.ARITHMETIC | ops.COMPARISONS | {"Maximum", "Minimum", "Select"}
_ERRORS = ("Sub", "Equal")  # how a prediction is held against its target
_TOTALS = (ops.REDUCTIONS - ops.members("extreme")) | {"L2Loss"}
_MATRIX_USES = ops.members("factorisation") | (ops.members("choice") - {"Select"})
_MATRIX_USES |= {"diag", "diagonal", "trace", "Softmax", "fft2", "ifft2", "Einsum"}
_SEARCHES = ops.members("ranking") | {"Min", "sort", "partition", "nonzero", "argwhere"}
_FEWEST_PAIRED = 5  # three points may well have three coordinates


@dataclass(eq=False)
class AllPairs(Fact):
    """`(n, 1)` against `(n,)`."""

    column: Tensor
    vector: Tensor

    @property
    def op(self) -> str:
        return ops.operation(self.node)

    @cached_property
    def stages(self) -> list[Node]:
        """The op, those that carry its square on element by element, and the uses of these."""
        return [self.node, *self.lineage.used_by(self.node, ops.ELEMENTWISE)]

    @cached_property
    def maker(self) -> Execution | None:
        """Where the column got its shape."""
        source = shaper_of(self.lineage, self.column)
        return self.lineage.maker(source) or self.lineage.first(source.node)

    @cached_property
    def _vector_source(self) -> Node:
        return shaper_of(self.lineage, self.vector).node

    @cached_property
    def is_averaged(self) -> bool:
        """Into one number, as errors are. The share of pairs in some order is a statistic."""
        is_order = self.op in ops.COMPARISONS - {"Equal", "NotEqual", "isclose"}
        totals = (each for each in self.stages if ops.operation(each) in _TOTALS)
        return not is_order and not all(map(_gives_arrays, totals))

    @property
    def is_error(self) -> bool:
        return ops.is_a(self._vector_source, "product") and self.op in _ERRORS

    @property
    def is_loss(self) -> bool:
        return self.is_error and self.is_averaged

    def meets_itself(self) -> bool:
        column, vector = self.column, self.vector
        if column.value is None or vector.value is None:
            return bool(column.norm) and column.norm == vector.norm
        is_same = np.array_equal(column.value[:, 0], vector.value)
        return bool(is_same and (vector.value != vector.value[0]).any())

    def is_used_as_matrix(self) -> bool:
        for node, inputs in self._uses_of_square():
            op = ops.operation(node)
            if op in _MATRIX_USES or ops.library_of(node) == "scipy":
                return True
            if op == "MatMul" and inputs[0].shape == self._square and inputs[0].node in self.stages:
                return True
            others = (t for t in inputs if t.shape == self._square and t.node not in self.stages)
            is_table = not all(_is_no_table(self.lineage, other) for other in others)
            if is_table and op in ops.ELEMENTWISE | {"SetItem", "GetItem"}:
                return True
        return False

    def is_searched(self) -> bool:
        """Row by row, as for nearest neighbours, and not also averaged as errors are."""
        searches = (node for node, _ in self._uses_of_square() if ops.operation(node) in _SEARCHES)
        return not self.is_averaged and any(map(_gives_arrays, searches))

    def is_clipped_or_scaled(self) -> bool:
        is_few = self.op in ("Mul", "RealDiv") and self.vector.size < _FEWEST_PAIRED
        return (ops.is_a(self.node, "extreme") or is_few) and not self.is_averaged

    def keeps_dims(self) -> bool:
        return self.maker is not None and _keeps_dims(self.maker)

    def has_added_axis(self) -> bool:
        if (maker := self.maker) is None or self.keeps_dims():
            return False
        node, op = maker.node, ops.operation(maker.node)
        if op == "GetItem":
            rank = len(maker.inputs[0].shape) if maker.inputs else 0  # `np.ogrid` has none
            key = maker.arguments[-1]
            has_none = type(key) is tuple and any(item is None for item in key)
            return rank < 2 or has_none or bool(node.attributes.get("new_axis_mask"))
        is_shaper = op in ops.RESHAPES or op in ("Transpose", "vstack", "meshgrid", "ix_")
        return is_shaper and node.kind == "op" and bool(maker.inputs)

    def is_axis_added_on_the_spot(self) -> bool:
        is_here = self.maker and self.lineage.is_same_statement(self.maker.node, self.node)
        return bool(is_here) and self.has_added_axis() and not self.is_loss

    def is_plain_outer_op(self) -> bool:
        """An axis was added, and nothing suggests data, noise or errors that should line up."""
        if self.maker is None or not self.has_added_axis():
            return False
        source, uses = self._vector_source, self.lineage.uses(self.maker.node)
        is_noise = self.op in ("Add", "Sub") and ops.is_a(source, "random")
        is_data = any(ops.is_a(each, "product", "join", "factorisation") for each in uses)
        is_field = ops.is_a(source, "grid") or any(ops.is_a(n, "exponential") for n in self.stages)
        if self.is_error or (self.is_averaged and ops.is_a(source, "product")):
            return False
        return is_field or not (is_data or is_noise or self.is_averaged)

    @property
    def _square(self) -> Shape:
        return self.execution.outputs[0].shape

    def _uses_of_square(self) -> Iterator[tuple[Node, tuple[Tensor, ...]]]:
        for node in self.stages[1:]:
            inputs = first.inputs if (first := self.lineage.first(node)) else ()
            if any(tensor.shape == self._square for tensor in inputs):
                yield node, inputs

    def finding(self, severity: Severity) -> Finding:
        execution, n = self.execution, self.vector.size
        operands = {words.label(execution, o): tensor_of(o) for o in _operands(execution)}
        shapes = " and ".join(str(t.shape) for t in execution.inputs if t.shape)
        name = next((text for text, t in operands.items() if t is self.column), "the column")
        return finding_at(
            execution.outputs[0],
            severity,
            "broadcast",
            f"{words.code(self.node)} pairs every element of one operand with every element of "
            f"the other: {n * n:,} results from {n:,} pairs.",
            title=f"{shapes} broadcast to {self._square}",
            remedy=f"Give both the same shape, for example by flattening `{name}`.",
            operands=tuple((text, f"shape {t.shape}") for text, t in operands.items()),
            causes=(shape_cause(self.lineage, self.column),),
        )


@dataclass(eq=False)
class MisplacedTotals(Fact):
    """`a / a.sum(axis=-1)`, where the totals line up with other axes that are just as long."""

    worst = "warning"

    whole: Tensor
    reduction: Execution
    axes: list[int]  # of the whole, that the totals belong to

    def is_symmetric(self) -> bool:
        """Whether the totals would be the same along the axes that they landed on."""
        array, rank = self.reduction.inputs[0].value, len(self.whole.shape)
        if array is None:
            return False
        moved = np.moveaxis(array, self.axes, range(rank - len(self.axes), rank))
        with np.errstate(all="ignore"):
            return moved.shape == array.shape and np.allclose(array, moved)

    def is_on_both_sides(self) -> bool:
        """Whether they are also applied along their own axes, as in `A / d / d[:, None]`."""
        totals = min(self.execution.inputs, key=lambda tensor: len(tensor.shape)).node
        turned = {use for use in self.lineage.uses(totals) if ops.is_a(use, "move")}
        steps = [self.whole.node, *self.lineage.uses(self.node)]
        return any(turned.intersection(self.lineage.producers(step)) for step in steps)

    def finding(self, severity: Severity) -> Finding:
        totals, shape = self.reduction.outputs[0], self.whole.shape
        landed = list(range(len(shape) - len(self.axes), len(shape)))
        title = f"Totals are applied along the wrong axes of {shape}"
        own, other = (f"ax{'e' if axes[1:] else 'i'}s {_and(axes)}" for axes in (self.axes, landed))
        if len(shape) == 2:
            title = f"Row totals are applied to the columns of {shape}"
            own, other = "the rows", "the columns"
        return finding_at(
            self.execution.outputs[0],
            severity,
            "broadcast",
            f"{words.code(totals.node)} runs along {own}, but shape {totals.shape} lines up "
            f"with {other}. Only their equal lengths hide the mismatch.",
            title=title,
            remedy="Pass `keepdims=True` to the reduction.",
            causes=(shape_cause(self.lineage, totals),),
        )


def accidental_broadcasts(lineage: Lineage) -> Iterator[Fact | Finding]:
    found: list[Fact | None] = []
    for node in lineage.of_type(_BINARY):
        if execution := _first_with(lineage, node, _is_all_pairs):
            # An op that also runs on unequal lengths is an outer op that happened to be square.
            shapes = (each.outputs[0].shape for each in node.signatures if each.outputs)
            if not any(len(shape) == 2 and shape[1] not in (1, shape[0]) for shape in shapes):
                by_shape = {tensor.shape: tensor for tensor in execution.inputs}
                n = execution.outputs[0].shape[0]
                found.append(AllPairs(lineage, execution, by_shape[n, 1], by_shape[n,]))
        elif execution := _first_with(lineage, node, _is_ambiguous):
            found.append(_misplaced_totals(lineage, execution))
    yield from sorted(filter(None, found), key=lambda fact: fact.execution.id)
    for node in (node for node in lineage.ops if ops.is_a(node, "pairs_up")):
        if execution := _first_with(lineage, node, lambda shapes, _: bool(_outgrown(shapes[:2]))):
            yield _mismatched_loss(lineage, execution)


def _outgrown(shapes: list[Shape]) -> Shape:
    """What two shapes broadcast to, if that is larger than either."""
    common = np.broadcast_shapes(*shapes)
    return common if all(math.prod(shape) < math.prod(common) for shape in shapes) else ()


def _mismatched_loss(lineage: Lineage, execution: Execution) -> Finding:
    prediction, target = execution.inputs[:2]
    common = _outgrown([prediction.shape, target.shape])
    return finding_at(
        execution.outputs[0],
        "fault",
        "broadcast",
        f"{words.code(execution.node)} holds every prediction against every target: "
        f"{math.prod(common):,} errors from {prediction.size:,} predictions. The model can then "
        "learn only their mean.",
        title=f"{prediction.shape} and {target.shape} broadcast to {common}",
        remedy="Give both the same shape, as with `squeeze(-1)` on the one with more axes.",
        operands=(("prediction", f"shape {prediction.shape}"), ("target", f"shape {target.shape}")),
        causes=(shape_cause(lineage, max(prediction, target, key=lambda t: len(t.shape))),),
    )


def _first_with(
    lineage: Lineage, node: Node, test: Callable[[list[Shape], Shape], bool]
) -> Execution | None:
    """The signatures are asked first, which spares a healthy run a walk through its executions."""
    for each in node.signatures:
        if each.outputs and test([layout.shape for layout in each.inputs], each.outputs[0].shape):
            kept = (one for one in lineage.kept(node) if one.outputs)
            found = (e for e in kept if test([t.shape for t in e.inputs], e.outputs[0].shape))
            return next(found, None)
    return None


def _is_all_pairs(inputs: list[Shape], result: Shape) -> bool:
    if len(result) != 2 or not 1 < result[0] == result[1]:
        return False
    return result[1:] in inputs and (result[0], 1) in inputs and result not in inputs


def _is_ambiguous(inputs: list[Shape], result: Shape) -> bool:
    """Whether an operand of lower rank would fit other axes too."""
    if len(result) < 2 or len(inputs) != 2 or result not in inputs:
        return False
    return any(n > 1 and result.count(n) > 1 for s in inputs if len(s) < len(result) for n in s)


def _misplaced_totals(lineage: Lineage, execution: Execution) -> MisplacedTotals | None:
    totals, whole = sorted(execution.inputs, key=lambda tensor: len(tensor.shape))
    reduction = lineage.maker(shaper_of(lineage, totals))
    if reduction is None or not ops.is_a(reduction.node, "reduction", "skips_nan"):
        return None
    reduced, rank = reduced_axes(reduction), len(whole.shape)
    if not reduced or reduction.inputs[0].shape != whole.shape:
        return None
    axes = [axis for axis in range(rank) if axis not in reduced]
    landed = range(rank - len(axes), rank)
    if all(own == at or whole.shape[own] == 1 for own, at in zip(axes, landed, strict=True)):
        return None
    is_own = shaper_of(lineage, reduction.inputs[0]) is shaper_of(lineage, whole)
    return MisplacedTotals(lineage, execution, whole, reduction, axes) if is_own else None


def _operands(execution: Execution) -> list[Operand]:
    return list(operands_in(data_arguments(execution)))


def _and(axes: list[int]) -> str:
    return " and ".join(map(str, axes))


def _gives_arrays(node: Node) -> bool:
    return all(out.shape for signature in node.signatures for out in signature.outputs)


def _is_no_table(lineage: Lineage, tensor: Tensor) -> bool:
    """Whether a square is only one value repeated, as in a gradient, or the same slip again."""
    source, n = shaper_of(lineage, tensor), tensor.shape[0]
    execution = lineage.maker(source)
    shapes = {each.shape for each in execution.inputs} if execution else set()
    is_repeated = ops.operation(source.node) in ("BroadcastTo", "Tile", "Fill")
    return is_repeated or ops.is_a(source.node, "layout") or {(n,), (n, 1)} <= shapes


def _keeps_dims(execution: Execution) -> bool:
    attributes = execution.node.attributes
    flags = keyword(execution, "keepdims"), attributes.get("keep_dims"), attributes.get("keepdims")
    return any(flag is True or flag == 1 for flag in flags)

"""Following one element back through ops, views and stores, while it stays inf or zero."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.columns import step_back
from nbdebug.analysis.faults.lineage import (
    Lineage,
    Operand,
    data_arguments,
    is_operand,
    keyword,
    roles_of,
    target_of,
    tensor_of,
)
from nbdebug.analysis.faults.moves import moved_from
from nbdebug.run.health import count_of, first_index, unravel
from nbdebug.run.model import Argument, Array, Execution, Rewritten, Tensor, operands_in

Index: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[int | slice, ...]
_MOST_HOPS = 20_000
_MOST_MAPPED = 1 << 22  # elements of an array whose positions are worked out


class Spot(NamedTuple):
    tensor: Tensor
    at: Index | None
    is_guess: bool = False  # it is such an element, but perhaps not the one that was asked for

    @property
    def value(self) -> Any:
        array = self.tensor.value
        return None if array is None or self.at is None else array[self.at]


class Element(NamedTuple):
    """What one argument contributed to one element of a result."""

    argument: Argument
    array: Array | None  # as the op read it
    at: Index | None
    value: Any  # None if it is not known


class Trait(NamedTuple):
    """Something true of an element, and the ops whose result has it because an operand does."""

    kind: str
    test: Callable[[Array], Any]
    carried_by: frozenset[str] | None  # None: every op


def _is_negative(array: Array) -> Any:
    return np.real(array) < 0


def _is_zero(array: Array) -> Any:
    return array == 0


INF = Trait("inf", np.isinf, None)
NAN = Trait("nan", np.isnan, None)
BAD = {"nan": NAN, "inf": INF}
NEGATIVE = Trait("negative", _is_negative, ops.MOVES | {"Mul", "RealDiv", "Cast"})
_KEEPS_ZERO = ops.MOVES | {"Mul", "RealDiv", "Sqrt", "Abs", "Neg", "Square", "Pow", "Cast"}
ZERO = Trait(
    "zero", _is_zero, _KEEPS_ZERO | {"Sum", "Mean", "Max", "Prod", "MatMul", "norm", "sum"}
)


def _is_in_order(execution: Execution) -> bool:
    """Whether its operands are matched by position, and not by labels that differ."""
    tables = [tensor for tensor in execution.inputs if tensor.layout.is_labelled]
    if not tables:
        return True
    result = execution.outputs[0].table if execution.outputs else None
    if result is None or not ops.is_a(execution.node, "elementwise"):
        return False
    return all(each.table and each.table.is_like(result) for each in tables)


def _is_elementwise(execution: Execution) -> bool:
    node = execution.node
    is_ufunc = ops.library_of(node) and ops.of(node).takes_out
    if ops.operation(node) not in ops.ELEMENTWISE and not is_ufunc:
        return False
    shape = execution.outputs[0].shape if execution.outputs else None
    arrays = (
        tensor_of(a) if is_operand(a) else _literal_array(a) for a in data_arguments(execution)
    )
    shapes = [array.shape for array in arrays if array is not None]
    try:
        return np.broadcast_shapes(*shapes) == shape
    except ValueError:
        return False


def _literal_array(argument: Argument) -> Array | None:
    """A number, or a list of numbers, that the program gave to an op directly."""
    try:
        array = None if is_operand(argument) else np.asarray(_plain(argument))
    except ValueError:  # a ragged list
        return None
    return array if array is not None and array.dtype.kind in "biufc" else None


def _broadcast_index(index: Index, shape: tuple[int, ...]) -> Index:
    tail = index[len(index) - len(shape) :]
    return tuple(at if size > 1 else 0 for at, size in zip(tail, shape, strict=True))


def elements_of(
    execution: Execution, index: Index, arrays: Sequence[Array | None] = ()
) -> list[Element]:
    """What went into one element of a result. `arrays` are the inputs as the op read them."""
    read = dict(zip(map(id, operands_in(execution.arguments)), arrays, strict=False))
    by_element = _is_elementwise(execution) or ops.is_store(execution.node)
    found = []
    for argument in data_arguments(execution):
        if is_operand(argument):
            shape, array = tensor_of(argument).shape, read.get(id(argument))
            if array is None and isinstance(argument, Tensor):
                array = argument.value
        elif by_element and (array := _literal_array(argument)) is not None:
            shape = array.shape
        else:
            continue
        at = _broadcast_index(index, shape) if by_element and len(shape) <= len(index) else None
        value = None if array is None or at is None else array[at]
        found.append(Element(argument, array, at, value))
    return found


def trace(lineage: Lineage, operand: Operand, region: Region | None, trait: Trait) -> list[Spot]:
    """The tensors that held such an element on its way to `operand`, nearest first."""
    chain: list[Spot] = []
    spot = _locate(lineage, operand, region, trait)
    while spot is not None and len(chain) < _MOST_HOPS:
        chain.append(spot)
        if (key := (spot.tensor, spot.at, trait)) not in lineage.steps_back:
            lineage.steps_back[key] = next(_sources(lineage, spot, trait), None)
        spot = lineage.steps_back[key]
    return chain


def _sources(lineage: Lineage, spot: Spot, trait: Trait) -> Iterator[Spot]:
    execution = lineage.maker(spot.tensor)
    if execution is None:
        return
    if trait.kind in BAD and execution.node in lineage.table_events:
        if back := step_back(lineage, execution, spot.tensor, spot.at, trait.kind):
            found = _locate(lineage, back[0], back[1], trait)
            yield from [found._replace(is_guess=found.is_guess or back[2])] if found else []
        return
    op = ops.operation(execution.node)
    if trait.kind not in BAD and (kept := _left_by_partial_write(lineage, execution, spot, trait)):
        yield kept
    if trait.carried_by is not None and op not in trait.carried_by:
        return
    operands = list(operands_in(data_arguments(execution)))
    if op == "Cast" and operands and tensor_of(operands[0]).dtype == "bool":
        return
    if (
        spot.at is not None
        and _is_in_order(execution)
        and (moved := moved_from(execution, spot.at))
    ):
        yield from filter(None, [_locate(lineage, *moved, trait)])
        return
    if trait.kind not in BAD and op not in ("Mul", "MatMul", "ConcatV2", "Pack", "Assign"):
        operands = operands[:1]  # the rest are axes, indices, divisors and exponents
    for operand in operands:
        region = _region(execution, operand, spot.at)
        if op == "MatMul" and trait.kind in BAD:
            region = _row_or_column(execution, operand, spot.at)
        # A sum is zero because of its terms only if they all are.
        is_total = trait is ZERO and op not in ops.MOVES | ops.ELEMENTWISE | {"Prod"}
        if is_total and not _is_all_zero(tensor_of(operand), operand, region):
            continue
        if is_total and region is not None:
            # The first term is the likeliest to be zero for some reason of its own.
            sizes = zip(region, tensor_of(operand).shape, strict=True)
            region = tuple(size // 2 if isinstance(at, slice) else at for at, size in sizes)
        found = _locate(lineage, operand, region, trait)
        if found and region is not None:
            yield found
        elif found and _may_guess(spot, found, trait):
            yield found._replace(is_guess=found.tensor.size > 1 or len(operands) > 1)


def _left_by_partial_write(
    lineage: Lineage, execution: Execution, spot: Spot, trait: Trait
) -> Spot | None:
    """`put`, or a store into a table, gives the whole array, most of which was there before."""
    is_whole = ops.is_store(execution.node) and spot.tensor.layout.is_labelled
    target = target_of(execution) if is_whole or ops.is_a(execution.node, "choice") else None
    if not target or spot.at is None or tensor_of(target).shape != spot.tensor.shape:
        return None
    found = _locate(lineage, target, spot.at, trait)
    return found if found and found.value == spot.value else None


def _row_or_column(product: Execution, operand: Operand, index: Index | None) -> Region | None:
    """The elements of a vector or a matrix that make one element of a product."""
    ranks = [len(tensor.shape) for tensor in product.inputs]
    if index is None or ops.is_graph_node(product.node) or len(ranks) != 2 or {*ranks} - {1, 2}:
        return None
    if product.arguments[0] is product.arguments[1]:
        return None
    if len(tensor_of(operand).shape) == 1:
        return (slice(None),)
    return (index[0], slice(None)) if operand is product.arguments[0] else (slice(None), index[-1])


def _may_guess(spot: Spot, source: Spot, trait: Trait) -> bool:
    """Whether any element with the trait will do, where the very one cannot be worked out."""
    values = spot.tensor.value, source.tensor.value
    if trait is not ZERO or values[0] is None or values[1] is None:
        return True
    return not values[1].any() or np.sum(values[0] == 0) == np.sum(values[1] == 0)


def _is_all_zero(tensor: Tensor, operand: Operand, region: Region | None) -> bool:
    if isinstance(operand, Rewritten):
        return True  # its snapshot is stale; the search of its writes decides
    if tensor.value is None:
        return tensor.norm == 0
    return not np.any(tensor.value[region or ...])


def _region(execution: Execution, operand: Operand, index: Index | None) -> Region | None:
    """The elements of an operand that make one element of the result, if that is known."""
    if index is None or not _is_in_order(execution):
        return None
    op, source, result = ops.operation(execution.node), tensor_of(operand), execution.outputs[0]
    if len(index) != len(result.shape) or not source.size:
        return None
    if _is_elementwise(execution) or (op == "SetItem" and len(source.shape) <= len(index)):
        return _broadcast_index(index, source.shape)
    if op in ops.RESHAPES and source.size == result.size:
        flat = np.ravel_multi_index(index, result.shape) if index else 0
        return unravel(int(flat), source.shape)
    if execution.node.op_type == "GetItem" and operand is execution.arguments[0]:
        picked = _pick(_positions(source), execution.arguments[1])
        if picked is not None and picked.shape == result.shape:
            return unravel(int(picked[index]), source.shape)
    if op == "Transpose" and len(execution.arguments) == 1:
        return index[::-1] if result.shape == source.shape[::-1] else None
    if op in ops.REDUCTIONS and (axes := reduced_axes(execution)) is not None:
        rest = iter(index)
        if len(index) == len(source.shape):
            return tuple(slice(None) if n in axes else at for n, at in enumerate(index))
        if len(index) + len(axes) == len(source.shape):
            return tuple(slice(None) if n in axes else next(rest) for n in range(len(source.shape)))
    return None


def reduced_axes(execution: Execution) -> set[int] | None:
    if not execution.inputs or not (rank := len(execution.inputs[0].shape)):
        return None
    axis = _plain(keyword(execution, "axis", 2 if execution.node.op_type == "norm" else 1))
    axes = np.ravel(range(rank) if axis is None else axis)
    return {int(each) % rank for each in axes} if axes.dtype.kind in "iu" else None


def _locate(lineage: Lineage, operand: Operand, region: Region | None, trait: Trait) -> Spot | None:
    if isinstance(operand, Rewritten):
        return _locate_written(lineage, operand, region, trait)
    if operand.value is None or operand.value.dtype.kind not in "biufc":
        if trait.kind in BAD and operand.health and count_of(operand.health, trait.kind):
            first = operand.health.first_inf if trait is INF else operand.health.first_nan
            if operand.layout.is_labelled and region is not None and not _spans(region):
                return Spot(operand, tuple(map(operator.index, region)))  # type: ignore[arg-type]
            return Spot(operand, first, operand.size > 1 and region != first)
        is_known = trait is ZERO and operand.norm == 0
        return Spot(operand, None) if is_known else None
    region = region if region is not None else (slice(None),) * operand.value.ndim
    mask = np.asarray(trait.test(operand.value[region]))
    if not mask.any():
        return None
    inner = iter(first_index(mask))
    return Spot(operand, tuple(next(inner) if isinstance(at, slice) else at for at in region))


def _locate_written(
    lineage: Lineage, operand: Rewritten, region: Region | None, trait: Trait
) -> Spot | None:
    """Search an array's writes, latest first, for the one that put the element there."""
    array, positions = operand.tensor, _positions(operand.tensor)
    wanted = None
    if (
        region is not None
        and positions is not None
        and (trait.kind not in BAD or not _spans(region))
    ):
        wanted = int(np.ravel(positions[region])[0])
    current: Operand | None = operand
    for _ in range(_MOST_HOPS):
        if not isinstance(current, Rewritten):
            break
        write, execution = current.write, lineage.maker(current.write)
        current = target_of(execution) if execution else None
        part = None
        if execution and current and wanted is not None and tensor_of(current) is array:
            part = _pick(positions, _key_of(execution))
        if part is None or part.shape != write.shape:
            if found := _locate(lineage, write, None, trait):
                return found._replace(is_guess=region is not None and array.size > 1)
        elif (hit := np.asarray(part == wanted)).any():
            return _locate(lineage, write, tuple(first_index(hit)), trait)
    return _locate(lineage, array, region, trait) if current is not None else None


def position_in_target(write: Execution, index: Index) -> Index:
    """Where an element of the part that was written lies in the whole array, if that is known."""
    target = target_of(write)
    part = None if target is None else _pick(_positions(tensor_of(target)), _key_of(write))
    if target is None or part is None or part.ndim != len(index) or not _is_in_order(write):
        return index
    return unravel(int(part[index]), tensor_of(target).shape)


def _spans(region: Region) -> bool:
    return any(isinstance(at, slice) for at in region)


def _key_of(write: Execution) -> Argument:
    roles = roles_of(write)
    return write.arguments[roles.key] if roles.is_part and roles.key else ...


def _positions(tensor: Tensor) -> Array | None:
    return np.arange(tensor.size).reshape(tensor.shape) if tensor.size <= _MOST_MAPPED else None


def _pick(positions: Array | None, key: Argument) -> Array | None:
    try:
        return None if positions is None else np.asarray(positions[_plain(key)])
    except (IndexError, TypeError, ValueError):  # part of the key was not kept
        return None


def _plain(argument: Argument) -> Any:
    if is_operand(argument):
        is_known = isinstance(argument, Tensor) and argument.value is not None
        return argument.value if is_known else "unknown"
    return type(argument)(map(_plain, argument)) if type(argument) in (tuple, list) else argument

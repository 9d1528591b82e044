"""Reads of elements from `np.empty` that the program has not written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.arrays.parts import is_safe_index
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation, tensors_in
from nbdebug.checks.tables.arguments import given
from nbdebug.run.health import unravel
from nbdebug.run.model import Array, Node

_READS_NO_ELEMENT = ("layout", "plumbing", "blank")
# These hand the memory on, or read only one triangle of it.
_MAY_NOT_READ = ops.family(
    "memoryview from_numpy as_tensor broadcast_arrays eigh eigvalsh cholesky cho_factor cho_solve "
    "solve_triangular"
)
_PARTS = ("Real", "Imag")  # views of half of each element, which the mask cannot follow


class Unread(TypedDict):
    operand: int | None  # its position among the inputs; None for the result
    count: int
    total: int
    first: list[int]  # in the operand or, for a subscript, in the result


class Unwritten(Check):
    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        return screens.UNWRITTEN

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        node, roles = op.node, ops.roles(op.node, op.arguments)
        if node.kind != "op" or ops.is_a(node, *_READS_NO_ELEMENT):
            return
        if not _is_understood(node) or ops.operation(node) in _PARTS:
            for operand in op.operands:
                operand.assume_written()
            return
        if any(output.is_uninitialized and not ops.is_a(node, "view") for output in op.outputs):
            return  # a copy, which is followed in its turn
        is_update = ops.is_update(node) and not roles.is_part
        # The arrays in `**options` are known only when one of them is `out`.
        keywords = enumerate(node.keywords, len(op.arguments) - len(node.keywords))
        targets = [roles.target, *(at for at, keyword in keywords if keyword == "**")]
        arguments = [
            argument
            for at, argument in enumerate(op.arguments)
            if is_update or not (at in targets or _is_its_output(op, argument))
        ]
        for operand in tensors_in(arguments):
            written = operand.written()
            if written is not None and node.op_type == "GetItem" and operand is op.arguments[0]:
                written = _part(written, op.value(op.arguments[1]))
            if written is not None and not written.all():
                self.is_done = True
                details = _unread(written, op.operands.index(operand))
                is_view = ops.is_a(node, "view")  # most are taken in order to be written
                yield Observation("unwritten", details, "execution", keeps_effects=not is_view)
                return


class LeftOut(Check):
    """A ufunc that is given `where` and no `out` leaves the rest of its result unwritten."""

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        is_partial = "where" in node.keywords and "out" not in node.keywords
        is_ufunc = node.callee.startswith("numpy.") and ops.is_a(node, "elementwise")
        return screens.REGULARLY if is_partial and is_ufunc else 0

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        mask = np.asarray(op.value(given(op, "where")))
        if mask.dtype.kind not in "biu" or op.is_in_place:
            return
        written = np.broadcast_to(mask.astype(bool, copy=False), op.outputs[0].layout.shape)
        if not written.all():
            self.is_done = True
            yield Observation("unwritten", _unread(written, None), "execution", keeps_effects=True)


def _unread(written: Array, operand: int | None) -> Unread:
    first = list(unravel(int(written.argmin()), written.shape))
    count = int(written.size - np.count_nonzero(written))
    return Unread(operand=operand, count=count, total=written.size, first=first)


def _is_understood(node: Node) -> bool:
    is_known = ops.is_formula(node) or ops.of(node).writes == "first"
    is_known = is_known or ops.is_a(node, "sink", "to_python")
    return is_known and node.callee.rpartition(".")[2] not in _MAY_NOT_READ


def _is_its_output(op: LiveOp, argument: object) -> bool:
    """As the third argument of `np.add(a, b, c)` is, unless it is the first or second too."""
    if not (op.is_in_place and isinstance(argument, LiveTensor)):
        return False
    array, result = argument.now(), op.result
    is_result = array is not None and result is not None and np.may_share_memory(array, result)
    return is_result and argument is op.arguments[len(op.arguments) - len(op.node.keywords) - 1]


def _part(written: Array, key: object) -> Array | None:
    items = key if type(key) is tuple else (key,)
    plain = tuple(item[()] if getattr(item, "ndim", None) == 0 else item for item in items)
    try:
        return np.asarray(written[plain]) if is_safe_index(plain, 0) else None
    except (IndexError, TypeError, ValueError):
        return None

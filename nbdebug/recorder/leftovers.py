"""Marking the values that may hold leftovers: whatever was in the memory that `np.empty` took.

Those can be the program's freed strings, so a saved Run leaves them out. The mark is a trait of the
form, so only the ops that read a marked operand come here. It follows views, copies and stores, and
ends where an op computes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.arrays import natures
from nbdebug.recorder import codes, filling, rows
from nbdebug.recorder.rows import Row
from nbdebug.recorder.storage import Storage, mark
from nbdebug.run.model import Node

_CARRIERS = ("move", "view", "conversion", "choice", "local", "gives_data", "sets_columns")
_FILLS = ops.family("Fill fill copyto Assign")
_FOLDS = ("reduction", "total", "skips_nan")


def leaves_out(node: Node) -> bool:
    """Whether it is a ufunc with `where`, which does not write the rest of its result."""
    if "where" not in node.keywords or not node.callee.startswith(("numpy.", "scipy.")):
        return False
    return not (ops.is_a(node, *_FOLDS) or node.callee.endswith(".reduce"))


def follow(storage: Storage, row: Row, how: int, target: Any) -> None:
    """For an execution that `filling.settles` has left open."""
    node, arguments = row.log.node, rows.arguments_of(row)
    if how == codes.STORED:
        mark(row)
        filling.spoil(storage, target, True).is_given_leftovers = True
        return
    outputs, is_partial = rows.outputs_of(row), leaves_out(node)
    overwrites = how == codes.IN_PLACE and _overwrites(node)
    operands = rows.operands_in(arguments)
    if how == codes.IN_PLACE:
        written = {output.address for output in outputs}
        # An op that gave the array new memory, as `resize` does, has lost its mask.
        if overwrites or all(
            filling.blank_under(storage, each.live) for each in outputs if _is_array(each)
        ):
            operands = [each for each in operands if rows.row_of(each).address not in written]
    carries = _carries(node)
    is_given = carries and any(filling.may_hold_leftovers(storage, each) for each in operands)
    if not (carries or is_partial) and (overwrites or how == codes.COMPUTED):
        storage.computing[row.log] = how
    for output in outputs:
        blank = filling.blank_under(storage, output.live) if _is_array(output) else None
        if how == codes.IN_PLACE and blank is not None and not is_given:
            if overwrites:
                filling.fill_blank(storage, output.live, Ellipsis, output.form.size)
                continue
            blank.doubt()  # it may have written any of them
        if blank is not None and not (how == codes.IN_PLACE and is_given):
            filling.mark_if_unwritten(storage, output, blank)
        elif is_given or (is_partial and how == codes.COMPUTED):
            _add(storage, output, how, None if is_given else _where(storage, node, arguments))


def _add(storage: Storage, output: Row, how: int, written: Any) -> None:
    """`written` is a mask of the elements that are the program's own, if that is known."""
    if written is not None and written.all():
        return
    mark(output)
    if _is_array(output):
        blank = filling.spoil(storage, output.live, how == codes.IN_PLACE)
        if (mask := blank.mask_of(output.live, False)) is not None:
            mask[...] = False if written is None else written
            if written is not None:
                blank.trust(output.live)
                filling.mark_if_unwritten(storage, output, blank)


def _where(storage: Storage, node: Node, arguments: list[Any]) -> Any:
    mask = np.asarray(filling.plain(storage, ops.argument(node, arguments, "where", None)))
    return mask.astype(bool, copy=False) if mask.dtype.kind in "biu" else None


def _is_array(row: Row) -> bool:
    return row.form.treatment.nature == natures.ARRAY


def _carries(node: Node) -> bool:
    """Whether its result may have an operand's very bytes, as that of an unknown call may."""
    op = ops.of(node)
    if op.families - {"self_contained", "to_python"}:
        return ops.is_a(node, *_CARRIERS)
    return op.flops in ("", "none") and not node.callee.startswith("torch.nn.")


def _overwrites(node: Node) -> bool:
    """Whether an op that works in place is sure to write every element."""
    op = ops.of(node)
    if "where" in node.keywords or (node.callee == "numpy.copyto" and "**" in node.keywords):
        return False
    if op.writes != "first":
        return op.takes_out or "out" in node.keywords
    return op.name in _FILLS or "random" in op.families or node.callee.startswith("torch.nn.init.")

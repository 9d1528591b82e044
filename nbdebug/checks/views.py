"""Views that are read after a write has changed what they show."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TypedDict

from nbdebug import ops
from nbdebug.arrays.adapter import measured
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation
from nbdebug.run.model import Array, Node


class ChangedView(TypedDict):
    operand: int  # the view's position among the execution's inputs
    replaced: bool  # the write gave it all of its elements


class ChangedViews(Check):
    def __init__(self) -> None:
        self._noted: set[tuple[Node, bool]] = set()

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        return screens.STALE_VIEW

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        writes_first = ops.is_store(op.node) or ops.is_update(op.node)
        for position, view in enumerate(op.operands):
            if view.writer is None or view.layout.container or not ops.is_a(view.node, "view"):
                continue
            pattern = view.node, view.is_from_this_pass
            if (writes_first and position == 0) or pattern in self._noted:
                continue
            value, written = view.now(), view.writer.snapshot
            if value is not None and value.base is not None and _has_changed(view, value):
                self._noted.add(pattern)
                replaced = written is not None and _equal(written, value)
                details = ChangedView(operand=position, replaced=replaced)
                yield Observation("changed_view", details, "execution")


def _has_changed(view: LiveTensor, value: Array) -> bool:
    if view.snapshot is not None:
        return not _equal(view.snapshot, value)
    if view.norm is None:  # too large to have been looked at, so only the write is known
        return not view.is_uninitialized
    return not math.isclose(measured(value)[1], view.norm, rel_tol=1e-6)


def _equal(first: Array, second: Array) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()

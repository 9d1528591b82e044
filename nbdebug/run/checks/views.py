"""Views that are read after a write has changed what they show."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.run import health
from nbdebug.run.checks.operands import Details, Reader
from nbdebug.run.live import Output, Record, Stale
from nbdebug.run.model import Array

_VIEWS = ops.family("GetItem View Reshape Transpose Squeeze ravel view")


def changed_views(
    reader: Reader, record: Record, operands: list[Output | Stale]
) -> Iterator[Details]:
    node = record.log.node
    for position, operand in enumerate(operands):
        if not isinstance(operand, Stale) or operand.output.log.node.op_type not in _VIEWS:
            continue
        view, write = operand.output, operand.write
        pattern = "view", view.log, view.where is record.where
        is_target = (ops.is_store(node) or ops.is_update(node)) and position == 0
        if is_target or pattern in record.log.patterns:
            continue
        value = reader.now(operand)
        if value is not None and value.base is not None and _has_changed(view, value):
            record.log.patterns.add(pattern)
            replaced = write.value is not None and _equal(write.value, value)
            yield {"operand": position, "replaced": replaced}


def _has_changed(view: Output, value: Array) -> bool:
    if view.value is not None:
        return not _equal(view.value, value)
    if view.norm is None:  # too large to have been looked at, so only the write is known
        return view.facts.missing != "uninitialized"
    return not np.isclose(health.check(value)[1] or 0.0, view.norm, rtol=1e-6, atol=0)


def _equal(first: Array, second: Array) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()

"""Evidence that has to be taken while an op's operands are still alive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.live import Output, Recheck, Record, Stale, as_output, tensors_in
from nbdebug.run.model import Array
from nbdebug.run.retention import Retention
from nbdebug.run.values import Seen, look

_WINDOWS_PINNED = 4


@dataclass(slots=True, eq=False)
class LiveEvent:
    kind: str
    record: Record
    operands: tuple[Array | None, ...]
    details: dict[str, Any] = field(default_factory=dict)


class EventLog:
    def __init__(self, arrays: LiveArrays, retention: Retention) -> None:
        self.events: list[LiveEvent] = []
        self._arrays, self._retention = arrays, retention
        self._windows_left = _WINDOWS_PINNED

    def inspect(
        self,
        record: Record,
        seen: Sequence[Seen],
        results: Sequence[Array | None],
        overwritten: Sequence[Any],
    ) -> Recheck:
        """Run the checks on an execution.

        `seen` has each output's live array, and `results` those that may be copied. `overwritten`
        has the arrays that the op wrote to or reused.
        """
        self._check_nonfinite(record, results, overwritten)
        return Recheck()

    def _check_nonfinite(
        self, record: Record, results: Sequence[Array | None], overwritten: Sequence[Any]
    ) -> None:
        """Give an event to each node's first execution with some pattern of NaN and Inf."""
        inputs = [operand.layout[3:] for operand in tensors_in(record.arguments)]
        outputs = [output.layout[3:] for output in record.outputs]
        bad_in, bad_out = any(map(any, inputs)), any(map(any, outputs))
        pattern = tuple(inputs if len(inputs) <= 4 else sorted(set(inputs))), tuple(outputs)
        if not (bad_in or bad_out) or pattern in record.log.patterns:
            return
        record.log.patterns.add(pattern)
        self.add("nonfinite", record, results, overwritten)
        makes_nan = any(nan for nan, _ in outputs) and not any(nan for nan, _ in inputs)
        if (makes_nan or not bad_in) and record.execution_index and self._windows_left:
            # Something went wrong after running well: keep what led there and what follows.
            self._windows_left -= 1
            self._retention.pin_window()
            self._retention.keep_rest_of_step(record.where)

    def add(
        self,
        kind: str,
        record: Record,
        results: Sequence[Array | None] = (),
        overwritten: Sequence[Any] = (),
        **details: Any,
    ) -> LiveEvent:
        """Note an event, and pin its execution, operands and recent causes."""
        self._retention.pin(record, results)
        self._retention.pin_causes(record)
        operands = tuple(
            self._kept_operand(operand, record, overwritten)
            for operand in tensors_in(record.arguments)
        )
        self.events.append(LiveEvent(kind, record, operands, details))
        return self.events[-1]

    def operand_value(self, operand: Output | Stale, overwritten: Sequence[Any]) -> Array | None:
        """An operand as the op read it, if that is known. It may be the program's own array."""
        output = as_output(operand)
        live = self._arrays.current_value(output)
        if live is not None and not any(_overlap(live, result) for result in overwritten):
            seen = look(live)
            return None if seen.missing else seen.array
        return output.value if operand is output else None

    def _kept_operand(
        self, operand: Output | Stale, record: Record, overwritten: Sequence[Any]
    ) -> Array | None:
        value, known = self.operand_value(operand, overwritten), as_output(operand).value
        if value is None or value is known:
            return value
        if known is not None and known.nbytes > 1 << 16 and _same_bits(known, value):
            # The snapshot may be thinned out later, so this reference is charged for itself.
            return known if self._retention.reserve(known.nbytes, record.where.step) else None
        return self._retention.copy(value, record.where.step)


def _overlap(operand: Any, result: Any) -> bool:
    arrays = [np.asarray(x) for x in (operand, result) if issubclass(type(x), np.ndarray)]
    return len(arrays) == 2 and bool(np.may_share_memory(arrays[0], arrays[1]))


def _same_bits(first: Array, second: Array) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype) or first.itemsize not in (4, 8):
        return False
    bits = f"u{first.itemsize}"
    return bool((first.view(bits) == second.view(bits)).all())

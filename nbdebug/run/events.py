"""Evidence that has to be taken while an op's operands are still alive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nbdebug.run.arrays import LiveArrays
from nbdebug.run.checks import activations, integers, views
from nbdebug.run.checks.nonfinite import Contact
from nbdebug.run.checks.operands import Check, Reader
from nbdebug.run.live import NodeLog, Output, Recheck, Record, Stale, as_output, tensors_in
from nbdebug.run.model import Array, Node
from nbdebug.run.retention import Retention
from nbdebug.run.values import Seen

_WINDOWS_PINNED = 4
_MOST_DEATHS = 3  # an activation may come back to life and die again
_NEVER, _NOW_AND_THEN = Recheck(), Recheck(after=64)


@dataclass(slots=True, eq=False)
class LiveEvent:
    kind: str
    record: Record
    operands: tuple[Array | None, ...]
    details: dict[str, Any] = field(default_factory=dict)


class _Watcher:
    """A check that looks at every execution of one node, on the short way too."""

    __slots__ = ("check", "events_left", "is_firing", "recheck")

    def __init__(self, check: Check, events: int) -> None:
        self.check, self.events_left, self.is_firing = check, events, False
        self.recheck = Recheck(guard=lambda result, arguments: check(result, arguments) is None)


class EventLog:
    def __init__(self, arrays: LiveArrays, retention: Retention) -> None:
        self.events: list[LiveEvent] = []
        self._reader, self._retention = Reader(arrays), retention
        self._windows_left = _WINDOWS_PINNED
        self._watchers: dict[tuple[NodeLog, str], _Watcher | None] = {}
        self.operand_value = self._reader.before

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
        operands = list(tensors_in(record.arguments))
        is_plain = len(seen) == 1 and not seen[0].missing and seen[0].mask is None
        result = seen[0].array if is_plain else None
        is_bad = is_stale = False
        for tensor in (*operands, *record.outputs):
            is_bad = is_bad or tensor.layout.has_nan or tensor.layout.has_inf
            is_stale = is_stale or type(tensor) is Stale
        if is_bad:
            self._check_nonfinite(record, result, results, overwritten)
        index = record.execution_index
        if is_stale and not index & (index - 1):
            for change in views.changed_views(self._reader, record, operands):
                self.events.append(LiveEvent("changed_view", record, (), change))
                self._retention.pin(record)
        if result is None:
            return _NEVER
        key = record.log, result.dtype.kind
        if key not in self._watchers:
            self._watchers[key] = self._watcher(record.log.node, result.dtype.kind)
        watcher = self._watchers[key]
        if watcher is None:
            return _NEVER
        details = watcher.check(result, record.arguments)
        if details is None:
            watcher.is_firing = False
            return watcher.recheck
        if not watcher.is_firing:
            watcher.is_firing, watcher.events_left = True, watcher.events_left - 1
            self.add(details.pop("kind"), record, results, overwritten, **details)
            if not watcher.events_left:
                self._watchers[key] = None
        return _NOW_AND_THEN if watcher.events_left else _NEVER

    def _watcher(self, node: Node, dtype_kind: str) -> _Watcher | None:
        if dtype_kind in "iu" and (check := integers.check_for(node, self._reader)):
            return _Watcher(check, events=1)
        if dtype_kind == "f" and activations.may_rectify(node):
            return _Watcher(activations.check_all_zero, events=_MOST_DEATHS)
        return None

    def _check_nonfinite(
        self,
        record: Record,
        result: Array | None,
        results: Sequence[Array | None],
        overwritten: Sequence[Any],
    ) -> None:
        """Give an event to each node's first execution with some pattern of NaN and Inf."""
        contact = Contact(self._reader, record, result, overwritten)
        if (pattern := contact.pattern()) in record.log.patterns:
            return
        is_leak = any(type(old) is tuple and old[0] == pattern[0] for old in record.log.patterns)
        record.log.patterns.add(pattern)
        if not contact.made:
            self._retention.pin(record, results)
            if is_leak:  # what it used to drop it now lets through, or the reverse
                self._retention.pin_causes(record)
            self.events.append(LiveEvent("nonfinite", record, (), contact.details()))
            return
        self.add("nonfinite", record, results, overwritten, **contact.details())
        if contact.is_computed and record.execution_index and self._windows_left:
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


def _same_bits(first: Array, second: Array) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype) or first.itemsize not in (4, 8):
        return False
    bits = f"u{first.itemsize}"
    return bool((first.view(bits) == second.view(bits)).all())

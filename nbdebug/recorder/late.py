"""Checks of tensors on an accelerator, which are queued there and read when they have arrived.

By then the operands are gone, so a row learns only its norm and whether it has a NaN or an Inf.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Hashable
from typing import Any

from nbdebug.arrays.adapter import Seen
from nbdebug.arrays.devices import Delivery, Remote
from nbdebug.checks import screens
from nbdebug.recorder import codes, rows
from nbdebug.recorder.core import Core
from nbdebug.recorder.inspection import Inspector
from nbdebug.recorder.rows import Group, Row, Stale
from nbdebug.run.health import CLEAN
from nbdebug.run.model import Health

_BATCH = 256  # rows that are sent together, unless their step ends first
_Queued = list[tuple[Row, Any]]


class LateChecks:
    def __init__(self, core: Core, inspector: Inspector) -> None:
        self._core, self._inspector = core, inspector
        self._queues: dict[Hashable, tuple[Remote, _Queued]] = {}
        self._count = 0
        self._step: Any = None
        self._sent: deque[list[tuple[list[Row], Delivery]]] = deque()
        self._next_id = 0  # of the first execution that may lack its result
        self._has_bad = False

    def add(self, row: Row, seen: Seen) -> None:
        """The row is being recorded, and has no id yet."""
        assert seen.remote is not None
        if not seen.layout.dtype.startswith(("float", "bfloat", "complex")):
            row.health = CLEAN
            return
        if row.form.treatment.slot == 0 or not self._count:  # so never between an op's outputs
            self._poll(row)
        if not (self._count or self._sent):
            self._next_id = self._core.latest_id + 1
        row.reads |= codes.PENDING
        row.log.node.attributes["checked"] = "late"
        _, queued = self._queues.setdefault(seen.remote.queue, (seen.remote, []))
        queued.append((row, seen.remote.summary()))
        self._count += 1

    def finish(self) -> None:
        self._send()
        while self._sent:
            self._receive()

    def _poll(self, row: Row) -> None:
        core = self._core
        if self._queues and any(q[-1][0].live is not None for _, q in self._queues.values()):
            return
        if self._count >= _BATCH or row.where.step is not self._step:
            self._step = row.where.step
            self._send()
        # A row keeps its edges only while it is in the window, so the device must not lag further.
        while self._sent and (
            core.latest_id - self._next_id > core.retention.window_size // 2
            or all(delivery.is_ready() for _, delivery in self._sent[0])
        ):
            self._receive()

    def _send(self) -> None:
        batch = [
            ([row for row, _ in queued], remote.send([summary for _, summary in queued]))
            for remote, queued in self._queues.values()
        ]
        self._sent.extend([batch] if batch else [])
        self._queues, self._count = {}, 0

    def _receive(self) -> None:
        last_id = self._next_id
        for waiting, delivery in self._sent.popleft():
            for row, summary in zip(waiting, delivery.wait().tolist(), strict=True):
                self._fill_in(row, *summary)
                last_id = max(last_id, row.id)
        if not (self._sent or self._count):
            last_id = self._core.latest_id
        first_id = max(self._next_id, last_id - self._core.retention.window_size)
        for execution_id in range(first_id, last_id + 1) if self._has_bad else ():
            if head := self._core.retention.in_window(execution_id):
                self._inspect(head)
        self._next_id = last_id + 1

    def _fill_in(self, row: Row, low: float, high: float, norm: float) -> None:
        # A maximum need not pass a NaN on, but a sum does.
        is_nan = math.isnan(norm) or math.isnan(high)
        if math.isfinite(low) and math.isfinite(high) and not is_nan:
            row.health, row.low, row.high = CLEAN, low, high
            row.norm = norm if math.isfinite(norm) else -1.0  # the squares may overflow
            self._core.add_trend(row)
            return
        self._has_bad = True
        infinities = Health(pos_inf=int(high == math.inf), neg_inf=int(low == -math.inf))
        row.health = Health(nan=1) if is_nan else infinities
        row.form = row.form.varied(codes.HAS_NAN if is_nan else codes.HAS_INF, None)
        row.log.bad += 1

    def _inspect(self, row: Row) -> None:
        rows.set_arguments(row, list(map(_refreshed, rows.arguments_of(row))))
        gives = any(output.form.traits & codes.BAD for output in rows.outputs_of(row))
        if gives or row.reads & codes.BAD:
            self._inspector.inspect(row, screens.NONFINITE, None)


def _refreshed(argument: Any) -> Any:
    """With what has been learnt of its tensors since it was read."""
    if type(argument) is Group:
        return rows.new_group(argument.kind, list(map(_refreshed, argument.items)))
    if type(argument) is not Stale:
        return argument
    traits = argument.form.traits | argument.row.form.traits | argument.write.form.traits
    return rows.stale(argument.row, argument.write, traits & codes.BAD, argument.low, argument.high)

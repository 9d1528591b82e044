"""Exact sums per node, filed by the layouts of an execution's inputs and outputs."""

from __future__ import annotations

from dataclasses import fields
from operator import attrgetter
from typing import Any

from nbdebug.run.live import Group, NodeLog, Operand, Plain, Record, Tally, tensors_in
from nbdebug.run.model import Signature, Totals

# Shapes that vary without end would otherwise grow the Run without end.
_SIGNATURES_EACH = 16
_SIGNATURES_SHARED = 20_000
_parts_of_totals = attrgetter(*(part.name for part in fields(Totals)))


class Tallies:
    def __init__(self) -> None:
        self._spare = _SIGNATURES_SHARED

    def count(self, record: Record) -> Tally | None:
        """Add an execution to its node's sums. Returns its tally, if it has one of its own."""
        log, totals = record.log, record.log.node.totals
        log.note_producers(record.arguments)
        if record.traced is not None:
            totals.traced_bytes = (totals.traced_bytes or 0) + record.traced[0]
            totals.traced_residual_bytes = (totals.traced_residual_bytes or 0) + record.traced[1]
        inputs = tuple([operand.layout for operand in tensors_in(record.arguments)])
        outputs = tuple([output.layout for output in record.outputs])
        key = inputs, outputs, record.allocated
        tally = log.tallies.get(key)
        if tally is None:
            arguments = tuple(map(_example, record.arguments))
            tally = Tally(Signature(inputs, outputs, arguments), record.allocated)
            if len(log.tallies) >= _SIGNATURES_EACH:
                if not self._spare:
                    tally.signature.count, tally.signature.nanos = 1, record.nanos
                    _add(totals, tally)
                    return None
                self._spare -= 1
            log.tallies[key] = tally
        tally.signature.count += 1
        tally.signature.nanos += record.nanos
        return tally


def totals_of(log: NodeLog) -> Totals:
    totals = Totals(*_parts_of_totals(log.node.totals))
    totals.steps = log.steps
    for tally in log.tallies.values():
        _add(totals, tally)
    return totals


def signatures_of(log: NodeLog) -> list[Signature]:
    running = [tally.signature for tally in log.tallies.values()]
    return [Signature(s.inputs, s.outputs, s.arguments, s.count, s.nanos) for s in running]


def _add(totals: Totals, tally: Tally) -> None:
    signature = tally.signature
    totals.count += signature.count
    totals.nanos += signature.nanos
    totals.allocated_bytes += signature.count * tally.allocated
    is_bad = False
    for output in signature.outputs:
        totals.output_bytes += signature.count * output.nbytes
        is_bad = is_bad or output.has_nan or output.has_inf
    totals.bad += signature.count * is_bad


def _example(argument: Operand) -> Any:
    if isinstance(argument, Plain):
        return argument.value
    if isinstance(argument, Group):
        return argument.kind(map(_example, argument.items))
    return argument.layout

"""Withholding memory that the program never wrote, where its freed strings may still lie."""

from __future__ import annotations

import numpy as np

from nbdebug.analysis.faults.finite.lost_data import computing_readers, unwritten_reads
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.run.health import check
from nbdebug.run.model import Array, Checkpoint, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.values import read_only


def withhold_leftovers(run: Run) -> None:
    """`run` is a copy, with records of its own. The arrays that it shares are not changed."""
    computed = _computed_from_leftovers(run)
    for node in computed:
        node.trend = []
    for tensor in run.all_tensors:
        if tensor.node in computed:
            tensor.has_leftovers, tensor.unwritten = True, None
        if tensor.has_leftovers:
            _withhold(tensor)
    for event in run.events:
        if event.execution.node in computed:
            event.operands, event.variables = (None,) * len(event.operands), {}
        elif spoilt := event.details.get("leftovers"):
            kept = enumerate(event.operands)
            event.operands = tuple(None if at in spoilt else operand for at, operand in kept)
    if computed:
        run.checkpoint = None
    elif run.checkpoint:
        _clear(run.checkpoint)


def _computed_from_leftovers(run: Run) -> set[Node]:
    """`x + 0` has all of their bits, and any later op may pass those on."""
    events = [event for event in run.events if event.kind == "unwritten"]
    if not events:
        return set()
    lineage, found = Lineage(run), list[Node]()
    for event in events:
        reads = list(unwritten_reads(lineage, event))
        event.details["dropped_after"] = [read.node.name for read in reads if read.is_dropped()]
        for read in reads:
            if event.details["operand"] is None:  # the result's own unwritten elements are known
                found += (each.node for each in computing_readers(lineage, read.operand))
            elif not read.may_be_filled_unseen():
                found.append(read.node)
    computed = {each for node in found for each in (node, *lineage.downstream(node))}
    finals = (node for node in run.nodes.values() if node.kind == "final")
    return computed | {node for node in finals if not computed.isdisjoint(lineage.producers(node))}


def _withhold(tensor: Tensor) -> None:
    """Its measures go too, since a norm or a maximum can be one element's very bits."""
    value = _cleared(tensor.value, tensor.unwritten)
    if value is None and (tensor.value is not None or tensor.table):
        tensor.missing = "leftovers"
    tensor.value, tensor.table, tensor.stored_summary, tensor.debug_values = value, None, None, {}
    tensor.norm = None if value is None or tensor.norm is None else check(value)[1]


def _clear(point: Checkpoint) -> None:
    memories: dict[int, Array | None] = dict(point.memories)
    for number, unwritten in point.unwritten:
        memories[number] = _cleared(memories.get(number), unwritten)
    point.memories = [(number, kept) for number, kept in memories.items() if kept is not None]
    point.placements = [p for p in point.placements if memories.get(p.memory) is not None]


def _cleared(value: Array | None, unwritten: Array | None) -> Array | None:
    """With zeros where it is unwritten, as a replay's `np.empty` has. None if that is not known."""
    if value is None or unwritten is None or unwritten.dtype != np.uint8:
        return None
    mask = np.unpackbits(unwritten, count=value.size).reshape(value.shape).astype(bool)
    cleared = value.copy("K")
    cleared[mask] = 0
    if value.dtype.kind in "fc":  # its health has counted these
        cleared[mask & np.isinf(value)] = np.inf
        cleared[mask & (value == -np.inf)] = -np.inf
        cleared[mask & np.isnan(value)] = np.nan
    return read_only(cleared)

"""Withholding memory that the program never wrote, where its freed strings may still lie."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.finite.lost_data import unwritten_reads
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.run.health import check
from nbdebug.run.model import Array, Checkpoint, Event, Node, Tensor, Unchecked
from nbdebug.run.run import Run
from nbdebug.run.values import read_only

_KEPT = ("unwritten", "exception")  # the details of any other event may quote an element
_LEFT_OUT = 'a saved Run leaves them out, unless it is given source="all"'


def withhold_leftovers(run: Run) -> None:
    """`run` is a copy, with records of its own. The arrays that it shares are not changed."""
    if events := [event for event in run.events if event.kind == "unwritten"]:
        _withhold_results(run, events)
    for tensor in run.all_tensors:
        if tensor.has_leftovers:
            _withhold(tensor)
    for event in run.events:
        if spoilt := event.details.get("leftovers"):
            kept = enumerate(event.operands)
            event.operands = tuple(None if at in spoilt else operand for at, operand in kept)
    if run.checkpoint:
        _clear(run.checkpoint)


def _withhold_results(run: Run, events: list[Event]) -> None:
    """`x + 0` has all of their bits, and any later op may pass those on."""
    lineage = Lineage(run)
    marked = {tensor.node for tensor in run.all_tensors if tensor.has_leftovers}
    readers = [node for event in events for node in _computing_with(lineage, event, marked)]
    spoilt = {each for node in readers for each in (node, *lineage.downstream(node))}
    if not spoilt:
        return
    for event in events:  # the verdict could not tell this again without the values
        reads = unwritten_reads(lineage, event)
        event.details["dropped_after"] = [read.node.name for read in reads if read.is_dropped()]
    finals = [node for node in run.nodes.values() if node.kind == "final"]
    spoilt.update([node for node in finals if not spoilt.isdisjoint(lineage.producers(node))])
    for node in spoilt:
        node.trend = []
    for tensor in run.all_tensors:
        if tensor.node in spoilt:
            tensor.has_leftovers, tensor.unwritten = True, None
    run.events = [e for e in run.events if e.kind in _KEPT or e.execution.node not in spoilt]
    for event in run.events:
        if event.execution.node in spoilt:
            event.operands, event.variables = (None,) * len(event.operands), {}
    file, line = readers[0].span[:2] if readers[0].span else (None, None)
    gap = Unchecked("results of unwritten memory", len(spoilt), file, line, _LEFT_OUT)
    run.unchecked = [*(each for each in run.unchecked if each.reason != _LEFT_OUT), gap]
    run.checkpoint = None


def _computing_with(lineage: Lineage, event: Event, marked: set[Node]) -> Iterator[Node]:
    """The ops that compute with the elements that an op has read, left unwritten or copied."""
    node, reads = event.execution.node, list(unwritten_reads(lineage, event))
    is_left_out = event.details["operand"] is None
    if not is_left_out:
        yield from (read.node for read in reads if not ops.is_a(read.node, "choice", "store"))
    is_view = ops.is_a(node, "view") and any(tensor.shape for tensor in event.execution.outputs)
    is_filled = is_left_out and any(map(ops.is_store, lineage.readers(node)))
    if is_view or (is_filled and all(read.is_dropped() for read in reads)):
        return  # a view is followed as its array is
    holders, waiting = {node}, [node]
    while waiting:
        for reader in set(lineage.readers(waiting.pop())) - holders:
            holders.add(reader)
            if reader in marked and not ops.is_a(reader, "choice"):
                waiting.append(reader)
            elif not ops.is_a(reader, "layout", "sink", "store", "selection", "choice"):
                yield reader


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

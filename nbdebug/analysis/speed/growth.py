"""An array that is copied whole on every pass of a loop, to add a little to it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import function_of, size_of
from nbdebug.analysis.speed.flow import Flow, describe, mention
from nbdebug.analysis.speed.units import spoken_bytes, spoken_nanos
from nbdebug.run.model import Node, Tensor

_FEWEST_CALLS = 32
_FEWEST_SIZES = 8
_WASTE = 8  # bytes copied per byte of the finished array
_NOTABLE_BYTES = 1_000_000
_MATERIAL_BYTES = 50_000_000
# These rebuild an array from a list that grows, which leaves no cycle in the data flow.
_JOINS = frozenset(
    {"array", "asarray", "concatenate", "concat", "stack", "vstack", "hstack", "dstack"}
    | {"column_stack", "block"}
)


def regrown_arrays(flow: Flow) -> Iterator[Finding]:
    repeated = [node for node in flow.ops if node.totals.count >= _FEWEST_CALLS]
    suspects = [node for node in repeated if _allocates_many_sizes(node) and _enlarges(node)]
    cyclic = flow.on_cycles(repeated) if suspects else set()
    for node in suspects:
        outputs = flow.outputs(node)
        if not outputs or not _grows(node, node in cyclic):
            continue
        if node in cyclic or function_of(node) in _JOINS:
            largest = max(reversed(outputs), key=lambda tensor: tensor.layout.nbytes)
            if node.totals.allocated_bytes >= _WASTE * largest.layout.nbytes:
                yield _finding(flow, node, largest)


def _allocates_many_sizes(node: Node) -> bool:
    return node.totals.allocated_bytes >= _NOTABLE_BYTES and len(_sizes(node)) >= _FEWEST_SIZES


def _sizes(node: Node) -> list[int]:
    """Output sizes, in order of first appearance."""
    return list(dict.fromkeys(size_of(one.outputs[0]) for one in node.signatures if one.outputs))


def _enlarges(node: Node) -> bool:
    """Whether the result outgrows every input, as opposed to following one that grew elsewhere."""
    latest = node.signatures[-1]
    largest_input = max(map(size_of, latest.inputs), default=0)
    return bool(latest.outputs) and size_of(latest.outputs[0]) > largest_input


def _grows(node: Node, feeds_itself: bool) -> bool:
    rises = [after > before for before, after in pairwise(_sizes(node))]
    # An inner loop may start again from nothing.
    return sum(rises) >= 0.75 * len(rises) if feeds_itself else all(rises)


def _finding(flow: Flow, node: Node, largest: Tensor) -> Finding:
    calls, copied, final = node.totals.count, node.totals.allocated_bytes, largest.layout.nbytes
    saw_the_end = flow.outputs(node)[-1].index == calls - 1
    size = spoken_bytes(final) if saw_the_end else f"at least {spoken_bytes(final)}"
    return flow.finding(
        node,
        "slow_growth",
        copied >= _MATERIAL_BYTES,
        title=f"An array is copied {calls:,} times as it grows",
        message=(
            f"The output of {mention(node)} grows with each call, and each call copies all of it: "
            f"{calls:,} calls copy {spoken_bytes(copied)} in all to build an array of {size}, "
            f"in {spoken_nanos(flow.costs.nanos(node))}."
        ),
        remedy="Collect the pieces in a list and join them once after the loop, "
        "or allocate the full array first and fill it in.",
        operands=(
            ("first result", describe(flow.outputs(node)[0].layout)),
            ("largest result seen", describe(largest.layout)),
        ),
        evidence={
            "calls": calls,
            "copied_bytes": copied,
            "final_bytes": final,
            "nanos": flow.costs.nanos(node),
        },
    )

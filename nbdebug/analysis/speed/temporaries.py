"""A huge temporary that is built from small inputs, only to give a small result."""

from __future__ import annotations

from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import function_of, size_of
from nbdebug.analysis.speed.flow import Flow, describe, mention
from nbdebug.analysis.speed.products import product_formula
from nbdebug.analysis.speed.units import spoken_bytes
from nbdebug.run.model import Layout, Node, Signature
from nbdebug.run.source import Span

_NOTABLE_BYTES = 4_000_000
_MATERIAL_BYTES = 16_000_000
_MATERIAL_PRODUCT_BYTES = 256_000_000  # wide layers and score matrices are meant to be large
_RATIO = 4  # how many times larger than its inputs and its result the temporary must be
_FROM_NOTHING = ("eye", "identity", "tri")
_LONGEST_VIEW_CHAIN = 16


def huge_temporaries(flow: Flow) -> Iterator[Finding]:
    """One finding for temporaries that flow together, and for an expression reached in two ways."""
    explained: set[Node] = set()
    told: set[Span | None] = set()
    for node in flow.ops:
        if node.totals.allocated_bytes < _NOTABLE_BYTES or node in explained:
            continue
        signature = _largest(node)
        if not (signature.outputs and _expands(flow, node, signature)):
            continue
        large, results = _follow(flow, node, size_of(signature.outputs[0]))
        if results and not _is_wanted(flow, large, results):
            if explained.isdisjoint(large) and (node.span not in told or not ops.is_captured(node)):
                is_diagonal = function_of(node) == "diag"  # its products go with it
                spared = (each for each in (*large, *results) if is_diagonal or _is_a_sweep(each))
                nanos = sum(map(flow.costs.nanos, {node, *spared}))
                yield _finding(flow, node, signature, max(results, key=_output_bytes), nanos)
            explained.update(large)
            told.add(node.span)


def _is_a_sweep(node: Node) -> bool:
    """Whether its time goes on passing over memory, and not on arithmetic that must be done."""
    return not ops.of(node).families.isdisjoint(("elementwise", "reduction", "move"))


def _largest(node: Node) -> Signature:
    return max(node.signatures, key=lambda one: sum(layout.nbytes for layout in one.outputs))


def _output(node: Node) -> Layout | None:
    outputs = _largest(node).outputs if node.signatures else ()
    return max(outputs, key=size_of, default=None)


def _output_bytes(node: Node) -> int:
    output = _output(node)
    return output.nbytes if output else 0


def _expands(flow: Flow, node: Node, signature: Signature) -> bool:
    output = signature.outputs[0]
    if output.nbytes < _NOTABLE_BYTES:
        return False
    if not any(layout.shape for layout in signature.inputs):  # a size is no small input
        return function_of(node) in _FROM_NOTHING
    given = sum(map(size_of, signature.inputs))
    behind_views = sum(_stored_size(flow, producer) for producer in flow.producers(node))
    return size_of(output) >= _RATIO * min(given, behind_views or given)


def _stored_size(flow: Flow, node: Node) -> int:
    """Elements in memory behind a node's output: a broadcast or a sliding window has fewer."""
    sizes = []
    for _ in range(_LONGEST_VIEW_CHAIN):
        output, producers = _output(node), flow.producers(node)
        sizes.append(size_of(output) if output else 0)
        if node.totals.allocated_bytes or node.totals.count == 0 or len(producers) != 1:
            break
        node = producers[0]
    return min(sizes)


def _follow(flow: Flow, start: Node, size: int) -> tuple[list[Node], list[Node]]:
    """The large arrays that come of `start`, and the small ones that they end in.

    There are no results if a large array is an end in itself, is written into another array, is
    factorised, or is a table that is read many times.
    """
    large, results, seen = [start], list[Node](), {start}
    for node in large:
        consumers = flow.consumers.get(node, [])
        if not consumers and node.totals.allocated_bytes:
            return large, []
        for consumer in consumers:
            is_needed_whole = ops.is_a(consumer, "factorisation")
            if is_needed_whole or consumer.totals.count > _RATIO * start.totals.count:
                return large, []
            if consumer not in seen and (output := _output(consumer)):
                is_large = size_of(output) * _RATIO > size
                if is_large and _writes_elsewhere(flow, consumer, seen):
                    return large, []
                seen.add(consumer)
                (large if is_large else results).append(consumer)
    return large, results


def _writes_elsewhere(flow: Flow, node: Node, derived: set[Node]) -> bool:
    execution = flow.first(node) if ops.is_store(node) or ops.is_update(node) else None
    return bool(execution and execution.inputs and execution.inputs[0].node not in derived)


def _is_wanted(flow: Flow, large: list[Node], results: list[Node]) -> bool:
    """Whether the user kept a large array, and merely took a look at it."""
    kept = {tensor.node for tensor in flow.run.variables.values()}
    if kept.isdisjoint(large):
        return False
    arrays = [node for node in results if (output := _output(node)) and output.shape]
    readers = (reader for node in arrays for reader in flow.consumers.get(node, ()))
    return kept.isdisjoint(arrays) and not any(map(_output, readers))


def _finding(flow: Flow, node: Node, signature: Signature, ending: Node, nanos: int) -> Finding:
    temporary, result = signature.outputs[0], _output(ending)
    assert result is not None
    is_product = product_formula(node) is not None
    message = (
        f"{mention(node)} builds a {describe(temporary)} temporary of {temporary.nbytes:,} bytes "
        f"for a {result.nbytes:,}-byte result, {describe(result)}."
    )
    if flow.run.peak.nbytes:
        message += f" The run's peak is {spoken_bytes(flow.run.peak.nbytes)}."
    remedy = "Work through the first axis in blocks, so that only one block exists at a time."
    if function_of(node) == "diag":
        remedy = "Keep the diagonal as a vector: `A @ np.diag(d)` is `A * d`. Or slice `d` first."
    elif not is_product:
        remedy += (
            " A sum of products needs no temporary as `@` or `np.einsum`;"
            " for distances, use `scipy.spatial.distance.cdist`."
        )
    return flow.finding(
        node,
        "memory",
        temporary.nbytes >= (_MATERIAL_PRODUCT_BYTES if is_product else _MATERIAL_BYTES),
        title=f"A temporary of {spoken_bytes(temporary.nbytes)} for a result of "
        f"{spoken_bytes(result.nbytes)}",
        message=message,
        remedy=remedy,
        operands=(
            *(("input", describe(layout)) for layout in signature.inputs[:4]),
            ("temporary", describe(temporary)),
            ("result", describe(result)),
        ),
        evidence={
            "temporary_shape": list(temporary.shape),
            "temporary_bytes": temporary.nbytes,
            "result_bytes": result.nbytes,
            "peak_bytes": flow.run.peak.nbytes,
            "nanos": nanos,
        },
    )

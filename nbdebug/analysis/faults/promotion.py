"""Single-precision arrays that an operand turns into double precision."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.lineage import (
    Lineage,
    data_arguments,
    finding_at,
    target_of,
    tensor_of,
)
from nbdebug.analysis.faults.shapes import (
    dtype_cause,
    dtype_chain,
    gives,
    names_its_dtype,
    typer_of,
)
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Execution, Layout, Node, Tensor, operands_in

_NARROW = ("float16", "float32", "complex64")
_WIDE = ("float64", "complex128")
_WIDENERS = ops.ARITHMETIC | ops.PRODUCTS | ops.family("Maximum Minimum Select ClipByValue")
_WIDENERS |= ops.family("ConcatV2 Pack vstack hstack append")
_FEWEST_WIDENED = 64  # elements
_WIDE_FLOW = (ops.ELEMENTWISE | ops.PRODUCTS | ops.MOVES | ops.REDUCTIONS) - {"Cast"}


def widened_floats(lineage: Lineage) -> Iterator[Finding]:
    suspects = [
        execution
        for node in lineage.of_type(_WIDENERS)
        if any(_widens(each.inputs, each.outputs) for each in node.signatures)
        for execution in _first_widening(lineage, node)
    ]
    told: set[Node] = set()
    for execution in sorted(suspects, key=lambda each: each.id):
        if execution.node in told or (finding := _promotion(lineage, execution)) is None:
            continue
        if finding.severity != "note":
            told.update(lineage.downstream(execution.node))
        yield finding


def _widens(inputs: tuple[Layout, ...], outputs: tuple[Layout, ...]) -> bool:
    return (
        any(out.dtype in _WIDE and math.prod(out.shape) >= _FEWEST_WIDENED for out in outputs[:1])
        and any(each.dtype in _NARROW and math.prod(each.shape) > 1 for each in inputs)
        and any(each.dtype not in _NARROW for each in inputs)
    )


def _first_widening(lineage: Lineage, node: Node) -> Iterator[Execution]:
    for execution in lineage.executions.get(node, ()):
        layouts = [tuple(t.layout for t in side) for side in (execution.inputs, execution.outputs)]
        if _widens(*layouts):
            yield execution
            return


def _promotion(lineage: Lineage, execution: Execution) -> Finding | None:
    node, result = execution.node, execution.outputs[0]
    narrow, wide = _sides(execution)
    if wide is None or target_of(execution) or "dtype" in node.keywords:
        return None
    source = typer_of(lineage, wide)
    if names_its_dtype(source.node) and source.dtype in _WIDE:
        return None
    later = [each for each in lineage.downstream(node, _WIDE_FLOW) if each.signatures]
    still_wide = [each for each in later if gives(each, result.dtype) and each is not node]
    is_undone = any(map(_is_narrowing, later)) and not any(
        ops.operation(each) in ops.PRODUCTS for each in (node, *still_wide)
    )
    meets_narrow = any(_widens(s.inputs, s.outputs) for n in still_wide for s in n.signatures)
    stays_wide = not all(_widens(each.inputs, each.outputs) for each in node.signatures)
    is_surprise = (not wide.shape or "int" in wide.dtype) and narrow.size >= result.size
    is_repeated = wide.size < narrow.size and node.totals.count > 1
    is_costly = meets_narrow or stays_wide or is_surprise or is_repeated
    severity: Severity = "warning" if is_costly and not is_undone else "note"
    if severity == "warning" and (first := _first_meeting(lineage, wide)):
        execution, node, result = first, first.node, first.outputs[0]
        narrow, wide = _sides(first)
        assert wide is not None
    what = f"{wide.dtype} array" if wide.shape else f"NumPy {wide.dtype} scalar"
    after = (
        f" It carries on into {words.counted(len(still_wide), 'later op')}." if still_wide else ""
    )
    return finding_at(
        result,
        severity,
        "promotion",
        f"{words.code(node)} combines a {narrow.dtype} array with a {what}, so the result is "
        f"{result.dtype} and takes more memory and time.{after}",
        title=f"{narrow.dtype} is promoted to {result.dtype}{words.when(execution)}",
        remedy=f"Convert the other operand to {narrow.dtype}"
        + (" first." if wide.shape else ", or to a Python number with `float(x)`."),
        operands=tuple(
            (
                words.label(execution, operand),
                f"{tensor_of(operand).dtype}{tensor_of(operand).shape}",
            )
            for operand in operands_in(data_arguments(execution))
        )[:4],
        causes=(dtype_cause(source),),
    )


def _sides(execution: Execution) -> tuple[Tensor, Tensor | None]:
    narrow = max((t for t in execution.inputs if t.dtype in _NARROW), key=lambda t: t.size)
    return narrow, next((t for t in execution.inputs if t.dtype not in (*_NARROW, "bool")), None)


def _first_meeting(lineage: Lineage, wide: Tensor) -> Execution | None:
    """Where a wide operand was itself made from narrow arrays, too small to matter alone."""
    for execution in filter(None, map(lineage.maker, reversed(dtype_chain(lineage, wide)))):
        is_mixed = any(t.dtype in _NARROW and t.size > 1 for t in execution.inputs)
        if is_mixed and ops.operation(execution.node) in _WIDENERS and _sides(execution)[1]:
            return None if target_of(execution) else execution
    return None


def _is_narrowing(node: Node) -> bool:
    return any(
        any(each.dtype in _WIDE for each in signature.inputs)
        and any(each.dtype in _NARROW for each in signature.outputs)
        for signature in node.signatures
    )

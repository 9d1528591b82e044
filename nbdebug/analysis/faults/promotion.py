"""Single-precision arrays that an operand turns into double precision."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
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
from nbdebug.analysis.speed.calls import signature_of, size_of
from nbdebug.run.model import Execution, Node, Signature, Tensor, operands_in

_NARROW = ("float16", "float32", "complex64")
_WIDE = ("float64", "complex128")
_WIDENERS = ops.ARITHMETIC | ops.PRODUCTS | ops.members("join")
_WIDENERS |= {"Maximum", "Minimum", "Select", "ClipByValue"}
_FEWEST_WIDENED = 64  # elements
_WIDE_FLOW = (ops.ELEMENTWISE | ops.PRODUCTS | ops.MOVES | ops.REDUCTIONS) - {"Cast"}


@dataclass(eq=False)
class Promotion(Fact):
    worst = "warning"

    narrow: Tensor
    wide: Tensor

    @cached_property
    def source(self) -> Tensor:
        return typer_of(self.lineage, self.wide)

    @cached_property
    def later(self) -> list[Node]:
        return [each for each in self.lineage.used_by(self.node, _WIDE_FLOW) if each.signatures]

    @cached_property
    def still_wide(self) -> list[Node]:
        dtype = self.execution.outputs[0].dtype
        return [each for each in self.later if gives(each, dtype) and each is not self.node]

    def was_asked_for(self) -> bool:
        return names_its_dtype(self.source.node) and self.source.dtype in _WIDE

    def is_undone(self) -> bool:
        has_product = any(ops.is_a(each, "product") for each in (self.node, *self.still_wide))
        return any(map(_is_narrowing, self.later)) and not has_product

    def is_cheap(self) -> bool:
        node, narrow, wide = self.node, self.narrow, self.wide
        meets_narrow = any(_widens(s) for each in self.still_wide for s in each.signatures)
        stays_wide = not all(map(_widens, node.signatures))
        is_whole = narrow.size >= self.execution.outputs[0].size
        is_surprise = (not wide.shape or "int" in wide.dtype) and is_whole
        is_repeated = wide.size < narrow.size and node.totals.count > 1
        return not (meets_narrow or stays_wide or is_surprise or is_repeated)

    def finding(self, severity: Severity) -> Finding:
        first = _first_meeting(self.lineage, self.wide) if severity == "warning" else None
        execution = first or self.execution
        (narrow, wide), result = _sides(execution), execution.outputs[0]
        assert wide is not None
        what = f"{wide.dtype} array" if wide.shape else f"NumPy {wide.dtype} scalar"
        count = len(self.still_wide)
        after = f" It carries on into {words.counted(count, 'later op')}." if count else ""
        operands = [(o, tensor_of(o)) for o in operands_in(data_arguments(execution))][:4]
        return finding_at(
            result,
            severity,
            "promotion",
            f"{words.code(execution.node)} combines a {narrow.dtype} array with a {what}, so the "
            f"result is {result.dtype} and takes more memory and time.{after}",
            title=f"{narrow.dtype} is promoted to {result.dtype}{words.when(execution)}",
            remedy=f"Convert the other operand to {narrow.dtype}"
            + (" first." if wide.shape else ", or to a Python number with `float(x)`."),
            operands=tuple((words.label(execution, o), f"{t.dtype}{t.shape}") for o, t in operands),
            causes=(dtype_cause(self.source),),
        )


def widened_floats(lineage: Lineage) -> Iterator[Fact]:
    found = []
    for node in lineage.of_type(_WIDENERS):
        is_numpys = "dtype" not in node.keywords and not ops.framework_of(node)
        if is_numpys and any(map(_widens, node.signatures)):
            execution = next((e for e in lineage.kept(node) if _widens(signature_of(e))), None)
            if execution and not target_of(execution):
                narrow, wide = _sides(execution)
                found += [Promotion(lineage, execution, narrow, wide)] if wide else []
    yield from sorted(found, key=lambda fact: fact.execution.id)


def _widens(call: Signature) -> bool:
    return (
        any(each.dtype in _NARROW and size_of(each) > 1 for each in call.inputs)
        and any(out.dtype in _WIDE and size_of(out) >= _FEWEST_WIDENED for out in call.outputs[:1])
        and any(each.dtype not in _NARROW for each in call.inputs)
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

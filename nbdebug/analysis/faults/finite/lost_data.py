"""Values that never arrived: imaginary parts, repeated additions, and elements left unwritten."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.finite.code import is_part_of
from nbdebug.analysis.faults.finite.effects import effects_of
from nbdebug.analysis.faults.finite.formulas import recorded
from nbdebug.analysis.faults.lineage import (
    Lineage,
    data_arguments,
    finding_at,
    is_operand,
    roles_of,
    tensor_of,
)
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.syntax import syntax_in
from nbdebug.run.model import Argument, Event, Execution, Node, Rewritten, Tensor, operands_in
from nbdebug.run.values import epsilon_of

_RAW_MEMORY = ("ctypes", "data", "__array_interface__", "data_ptr")
_LINEAR = ops.RESHAPES | ops.family("Transpose Neg Conj Real Imag Sum Mean diff")
_MOST_ROUNDINGS = 100
_DEEPEST = 6  # ops


@dataclass(eq=False)
class Imaginary(Fact):
    details: dict[str, Any]

    def is_cast(self) -> bool:
        return not ops.is_a(self.node, "storing", "update")

    def finding(self, severity: Severity) -> Finding:
        details, output = self.details, self.execution.outputs[0]
        number = complex(details["real"], details["imaginary"])
        count = details["count"]
        many = f" {count:,} elements lose more than rounding." if (count or 0) > 1 else ""
        return finding_at(
            self.execution,
            severity,
            "discarded_imaginary",
            f"{output.dtype} has no imaginary part, so {number:.4g} becomes {number.real:.4g}."
            + many,
            title=f"{words.code(self.node)} drops imaginary parts{words.when(self.execution)}",
            remedy="Keep the array complex, with `dtype=complex`. If the real part or the "
            "magnitude is meant, write `.real` or `np.abs`.",
            count=count,
            evidence={"real": number.real, "imaginary": number.imag},
        )


@dataclass(eq=False)
class Repeated(Fact):
    details: dict[str, Any]

    def is_counted_apart(self) -> bool:
        """Whether the program also counts how often each of these indices comes."""
        index, added = self.execution.inputs[-1].node, self.execution.arguments[1]
        is_array = is_operand(added) and tensor_of(added).size > 1
        if is_array and index not in self.lineage.upstream(tensor_of(added).node):
            return False  # each repeat brings an amount of its own
        return any(n.op_type in ("Unique", "Bincount", "add.at") for n in self.lineage.uses(index))

    def is_only_a_mark(self) -> bool:
        """Whether the totals are only ever compared with zero."""
        uses = self.lineage.uses(self.node)
        readers = [n for n in uses if n is not self.node and not is_part_of(n, self.node)]
        return bool(readers) and all(
            ops.is_a(node, "logical")
            or (ops.is_a(node, "comparison") and node.signatures[0].arguments[-1] == 0)
            for node in readers
        )

    def finding(self, severity: Severity) -> Finding:
        details, name = self.details, ops.operation(self.node)
        lost, function = (
            details["total"] - details["distinct"],
            "add" if name == "Add" else "subtract",
        )
        remedy = {
            "torch": "Use `a.index_add_(0, i, v)`, or `a.index_put_((i,), v, accumulate=True)`.",
        }.get(ops.framework_of(self.node), f"Use `np.{function}.at(a, i, v)`, or `np.bincount`.")
        return finding_at(
            self.execution,
            severity,
            "repeated_index",
            f"Its {details['total']:,} indices name only "
            f"{words.counted(details['distinct'], 'place')}, and {details['place']} is named "
            f"{details['times']:,} times. Each place keeps only the last of its updates.",
            title=f"{words.code(self.node)} loses {words.counted(lost, 'update')} to repeated "
            f"indices{words.when(self.execution)}",
            remedy=remedy,
            count=lost,
            first_index=tuple(details["place"]),
        )


@dataclass(eq=False)
class UnwrittenRead(Fact):
    details: dict[str, Any]
    operand: Tensor
    blank: Node | None

    def subjects(self) -> set[object]:
        return {self.node, self.blank or self.node}

    def explains(self, severity: Severity) -> list[object]:
        return [] if severity == "note" else [self.blank, *self.lineage.downstream(self.node)]

    def is_only_shown(self) -> bool:
        return not self.execution.outputs or self.lineage.is_glance(self.node)

    def is_shown_whole(self) -> bool:
        return self.is_only_shown() and self.details["count"] == self.details["total"]

    def may_be_filled_unseen(self) -> bool:
        span = self.blank and self.blank.span
        nodes = syntax_in(self.lineage.run, span.file).parent if span else ()
        name = self.blank and self.blank.attributes.get("variable", self.blank.name)
        return any(
            isinstance(node, ast.Attribute)
            and node.attr in _RAW_MEMORY
            and isinstance(node.value, ast.Name)
            and node.value.id == str(name).rpartition("/")[2]
            for node in nodes
        )

    def is_dropped(self) -> bool:
        """Whether what was worked out from them is overwritten, sliced away or not chosen."""
        if "dropped_after" in self.details:  # a saved Run withholds the values that show it
            return self.node.name in self.details["dropped_after"]
        readers = self.lineage.readers(self.node)
        if ops.is_a(self.node, "choice") or any(map(self._overwrites, readers)):
            return True
        output = next(iter(self.execution.outputs), None)
        value = recorded(output) if output else None
        if output is None or value is None or output.shape != self.operand.shape:
            return False
        if not (ops.is_a(self.node, "elementwise") and epsilon_of(output.dtype)):
            return False
        other = value.astype(complex if value.dtype.kind == "c" else float)
        if output.layout.is_bad:
            other = np.nan_to_num(other, posinf=0, neginf=0)
        elif output.unwritten is not None:
            other[np.unpackbits(output.unwritten, count=other.size).reshape(other.shape) > 0] = (
                np.nan
            )
        else:
            other[tuple(self.details["first"])] = np.nan
        return not any(effects_of(self.lineage, output, other))

    def _overwrites(self, store: Node) -> bool:
        execution = self.lineage.first(store) if ops.is_store(store) else None
        is_own = execution is not None and execution.inputs[0].node is self.node
        return is_own and not ops.is_update(self.node)

    def finding(self, severity: Severity) -> Finding:
        count, total = self.details["count"], self.details["total"]
        if self.operand in self.execution.outputs:
            return self._finding_for_result(severity)
        label = words.label(self.execution, self._argument())
        which = (
            f"{count:,} of the {total:,} elements of `{label}`" if count < total else f"`{label}`"
        )
        first = f" The first is {self.details['first']}." if count < total else ""
        blank = self.blank
        made = f"{words.code(blank)} on {self.lineage.line_of(blank, self.node)}" if blank else ""
        return finding_at(
            self.execution,
            severity,
            "uninitialized",
            f"Nothing has been written to {which} since {made or 'its allocation'}, so "
            f"{'they hold' if 1 < count < total else 'it holds'} whatever was in that memory."
            + first,
            title=f"{words.code(self.node)} reads memory that was never written"
            + words.when(self.execution),
            remedy="Start from `np.zeros` or `np.full`, or write every element first.",
            count=count,
            first_index=tuple(self.details["first"]),
        )

    def _finding_for_result(self, severity: Severity) -> Finding:
        count, first = self.details["count"], self.details["first"]
        return finding_at(
            self.execution,
            severity,
            "uninitialized",
            f"With `where` and no `out`, the other elements hold whatever was in that memory. The "
            f"first is {first}.",
            title=f"{words.code(self.node)} leaves {words.counted(count, 'element')} unwritten"
            + words.when(self.execution),
            remedy="Give it `out=np.zeros(shape)`, or an array of whatever the rest should be.",
            count=count,
            first_index=tuple(first),
        )

    def _argument(self) -> Any:
        arguments = operands_in(self.execution.arguments)
        return next(a for a in arguments if getattr(a, "tensor", a) is self.operand)


def unwritten_reads(lineage: Lineage, event: Event) -> Iterator[UnwrittenRead]:
    execution, details = event.execution, event.details
    if details["operand"] is None:
        yield UnwrittenRead(lineage, execution, details, execution.outputs[0], None)
        return
    operand = execution.inputs[details["operand"]]
    sources = [operand.node, *lineage.upstream(operand.node, ops.MOVES)]
    blank = next((node for node in sources if ops.of(node).uninitialized), None)
    if not ops.is_a(execution.node, "move") or ops.is_store(execution.node):
        # Copying leftovers about does no harm, unless they are put among good values.
        if not ops.is_store(execution.node) or details["count"] == details["total"] == 1:
            yield UnwrittenRead(lineage, execution, details, operand, blank)
        return
    for output in execution.outputs[:1]:
        reader = next(_computing_readers(lineage, output), None)
        if reader is not None and output.size == details["total"]:
            yield UnwrittenRead(lineage, reader, details, output, blank)


def _computing_readers(lineage: Lineage, tensor: Tensor) -> Iterator[Execution]:
    """Those that compute with it as it was, before any write."""
    for node in lineage.readers(tensor.node):
        if not ops.is_a(node, "move", "layout", "storing") and "out" not in node.keywords:
            is_understood = ops.is_formula(node) or ops.is_a(node, "update", "sink")
            kept = lineage.kept(node) if is_understood else iter(())
            after = next((each for each in kept if each.id > tensor.execution_id), None)
            if after and any(each is tensor for each in operands_in(data_arguments(after))):
                yield after


def _term_size(lineage: Lineage, argument: Argument, depth: int) -> float:
    """The size of the terms that a value is a sum of. Its rounding is relative to that."""
    if not is_operand(argument):
        return abs(argument) if isinstance(argument, int | float | complex) else 0.0
    tensor = argument.write if isinstance(argument, Rewritten) else argument
    own = (tensor.norm or 0.0) / math.sqrt(tensor.size or 1)
    if not depth or (maker := lineage.maker(tensor)) is None:
        return own
    op, given = ops.of(maker.node), data_arguments(maker)
    if op.name in ("Add", "Sub", "Mul", "MatMul"):
        sizes = [_term_size(lineage, each, depth - 1) for each in given[:2]]
        return max(own, sum(sizes) if op.name in ("Add", "Sub") else math.prod(sizes))
    is_linear = op.name in _LINEAR or op.flops.startswith("fourier")
    return max(own, _term_size(lineage, given[0], depth - 1)) if is_linear and given else own


def _is_rounding(lineage: Lineage, event: Event) -> bool:
    """Beside its terms, or all that the node has stored. The live check saw neither."""
    execution, lost = event.execution, abs(event.details["imaginary"])
    tensor, value = execution.outputs[0], execution.arguments[roles_of(execution).value or 0]
    epsilon = epsilon_of(tensor_of(value).dtype) if is_operand(value) else 0
    if lost <= _MOST_ROUNDINGS * epsilon * _term_size(lineage, value, _DEEPEST):
        return True
    largest = max(tensor.node.trend_norms, default=0.0) / max(tensor.size, 1) ** 0.5
    noise = epsilon_of(tensor.dtype) ** 0.4 if tensor.dtype == "float32" else 1e-6
    return bool(lost <= noise * largest)


def lost_data(lineage: Lineage) -> Iterator[Fact]:
    for event in lineage.events("discarded_imaginary"):
        if not _is_rounding(lineage, event):
            yield Imaginary(lineage, event.execution, event.details)
    for event in lineage.events("repeated_index"):
        yield Repeated(lineage, event.execution, event.details)
    for event in lineage.events("unwritten"):
        yield from unwritten_reads(lineage, event)

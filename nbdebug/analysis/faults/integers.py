"""Integers that wrap round, and fractions that a store into an integer array cuts off."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.elements import position_in_target
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import (
    Lineage,
    data_arguments,
    finding_at,
    is_operand,
    target_of,
    tensor_of,
)
from nbdebug.analysis.faults.shapes import dtype_cause, gives, names_its_dtype, typer_of
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.run.model import Node, Tensor, operands_in

# Their results are right modulo the type's range, if their operands are.
_MODULAR = ops.MOVES | ops.members("conversion") | ops.members("sum")
_MODULAR |= {"Add", "Sub", "Mul", "Neg", "int", "uint64"}
_DIFFERENCES = ("Sub", "diff")


@dataclass(eq=False)
class Wrap(Fact):
    details: dict[str, Any]

    @property
    def op(self) -> str:
        return ops.operation(self.node)

    @property
    def dtype(self) -> np.dtype[Any]:
        name = self.details.get("dtype") or self.execution.outputs[0].dtype
        return np.dtype(name.removesuffix("_ref"))

    @property
    def is_word(self) -> bool:
        return _is_word(self.dtype.name)

    @property
    def is_too_large(self) -> bool:
        """As opposed to negative."""
        return float(self.details["exact"]) > 0

    @cached_property
    def is_modular(self) -> bool:
        """A float that does not fit has no modular meaning."""
        has_integers = any("int" in tensor.dtype for tensor in self.execution.inputs)
        return has_integers or "." not in self.details["exact"]

    @cached_property
    def after(self) -> list[Node]:
        """The ops that get the wrapped value, before anything but modular arithmetic does."""
        return self.lineage.used_by(self.node, _MODULAR) if self.is_modular else []

    def is_silenced(self) -> bool:
        return self.details["silenced"] and not ops.is_graph_node(self.node)

    def is_among_bit_ops(self) -> bool:
        looks_back = self.is_modular and (self.dtype.itemsize >= 4 or self.op == "Cast")
        before = self.lineage.upstream(self.node, _MODULAR) if looks_back else ()
        mixers = [*self.after, *(node for node in before if not ops.is_a(node, "division"))]
        return any(_mixes_bits(self.lineage, node) for node in mixers)

    def is_multiplied_word(self) -> bool:
        factors = [_integer(each) for each in data_arguments(self.execution)]
        is_hash = self.node in self.after or any(f > 1 << 16 and f % 2 for f in factors)
        return self.is_word and self.op == "Mul" and is_hash

    def is_short_step(self) -> bool:
        is_small = self.details.get("largest", math.inf) < np.iinfo(self.dtype).max / 4
        is_counter = self.dtype.kind == "u" and self.dtype.itemsize > 1
        return self.op in _DIFFERENCES and is_counter and is_small

    def is_chosen_from(self) -> bool:
        uses = {ops.operation(each) for each in self.lineage.uses(self.node)}
        return self.op == "Sub" and uses == {"Select"}

    def is_read_as_signed(self) -> bool:
        uses, signed = self.lineage.uses(self.node), self.dtype.name.removeprefix("u")
        return self.dtype.kind == "u" and bool(uses) and all(gives(use, signed) for use in uses)

    def is_wrapped_back(self) -> bool:
        later = {
            (ops.operation(event.execution.node), event.details["count"])
            for event in self.lineage.events("int_overflow")
            if event.execution.node in self.after
        }
        is_summed = self.op in _DIFFERENCES and any(op == "Cumsum" for op, _ in later)
        opposite = {"Add": "Sub", "Sub": "Add"}.get(self.op)
        return is_summed or (opposite, self.details["count"]) in later

    def explains(self, severity: Severity) -> Iterable[object]:
        through = _MODULAR | ops.BIT_OPS if severity == "note" else None
        return self.lineage.downstream(self.node, through)

    def finding(self, severity: Severity) -> Finding:
        execution, details, limits = self.execution, self.details, np.iinfo(self.dtype)
        result, exact = execution.outputs[0], float(details["exact"])
        true_value = f"{exact:.0f}" if exact.is_integer() and abs(exact) < 2**53 else f"{exact:.6g}"
        became = "" if details["stored"] is None else f" and became {details['stored']}"
        source = typer_of(self.lineage, tensor_of(target_of(execution) or result))
        read = map(tensor_of, operands_in(data_arguments(execution)))
        remedy = "Convert to a wider signed type or to float first, as in `x.astype(np.int64)`."
        if not any(each.dtype == result.dtype for each in read):
            remedy = f"Clip to {limits.min} to {limits.max} first, or use a wider type."
        elif limits.bits == 64 and exact > 0:
            remedy = "Use floats, or Python's own integers, which have no limit."
        values = zip(data_arguments(execution), details.get("operands", ()), strict=False)
        operands = {words.label(execution, a): str(v) for a, v in values if is_operand(a)}
        return finding_at(
            result,
            severity,
            "int_overflow",
            f"{words.code(self.node)} should be {true_value}, which is outside "
            f"{limits.dtype}'s range of {limits.min} to {limits.max}{became}.",
            title=f"{limits.dtype} wraps round: {words.code(self.node)}{words.when(execution)}",
            remedy=remedy,
            count=details["count"],
            first_index=tuple(details["first"]),
            operands=tuple(operands.items()),
            labels=details.get("labels", {}),
            causes=() if source is result else (dtype_cause(source),),
        )


@dataclass(eq=False)
class Truncation(Fact):
    details: dict[str, Any]

    @cached_property
    def source(self) -> Tensor:
        """Where the array got its integer type."""
        target = target_of(self.execution) or self.execution.inputs[0]
        return typer_of(self.lineage, tensor_of(target))

    def is_used_as_index(self) -> bool:
        uses = self.lineage.downstream(self.node, ops.MOVES)
        indices = (index for use in uses for index in self.lineage.indices(use))
        return any(n is self.source.node or self.node in self.lineage.producers(n) for n in indices)

    def is_narrow(self) -> bool:
        return self.execution.outputs[0].dtype.endswith(("int8", "int16"))

    def is_quantised(self) -> bool:
        is_wiped = self.details["largest"] <= 1 and self.details["count"] > 4
        return self.is_narrow() and not is_wiped

    def has_chosen_dtype(self) -> bool:
        return self.is_narrow() or names_its_dtype(self.source.node)

    def subjects(self) -> set[object]:
        return {self.source.node}

    def explains(self, severity: Severity) -> Iterable[object]:
        return self.subjects()

    def finding(self, severity: Severity) -> Finding:
        result, details, source = self.execution.outputs[0], self.details, self.source.node
        stored = "" if details["stored"] is None else f" as {details['stored']}"
        return finding_at(
            result,
            severity,
            "truncation",
            f"{details['exact']} is stored{stored}: the array is {result.dtype}, a type that it "
            f"got from {words.code(source)} on {self.lineage.line_of(source, self.node)}.",
            title=f"A float is truncated to {result.dtype}{words.when(self.execution)}",
            remedy="Create the array with `dtype=float`, or round the value if that is meant.",
            count=details["count"],
            first_index=position_in_target(self.execution, tuple(details["first"])),
            causes=(words.told(dtype_cause(self.source)),),
        )


def wrapped_integers(lineage: Lineage) -> Iterator[Fact]:
    return (Wrap(lineage, e.execution, e.details) for e in lineage.events("int_overflow"))


def truncated_floats(lineage: Lineage) -> Iterator[Fact]:
    return (Truncation(lineage, e.execution, e.details) for e in lineage.events("truncation"))


def _is_word(dtype: str) -> bool:
    return dtype.startswith(("uint32", "uint64"))


def _mixes_bits(lineage: Lineage, node: Node) -> bool:
    op, execution = ops.operation(node), lineage.first(node)
    if execution is None or not execution.outputs or "int" not in execution.outputs[0].dtype:
        return False
    is_word = _is_word(execution.outputs[0].dtype)
    last = _integer(next(reversed(data_arguments(execution)), None))
    is_binary = last > 0 and not last & (last - 1)
    if op in ("RightShift", "right_shift") or (op == "FloorDiv" and is_binary):
        # It is a division, whose numerator must not wrap, unless the top bits pick from a table.
        return is_word or any(node in lineage.indices(each) for each in lineage.readers(node))
    return op in ops.BIT_OPS or (op == "FloorMod" and (is_word or is_binary))


def _integer(argument: Any) -> int:
    """0 unless it is one integer."""
    value = tensor_of(argument).value if is_operand(argument) else argument
    array = np.asarray(value if isinstance(value, int | np.ndarray | np.integer) else 0)
    return int(array) if array.ndim == 0 and array.dtype.kind in "iu" else 0

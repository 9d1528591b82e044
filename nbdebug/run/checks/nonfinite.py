"""What an op did with NaN and Inf: which it read, which it let through and which it made."""

from __future__ import annotations

import cmath
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.run import health
from nbdebug.run.checks.operands import Details, Reader, first_index
from nbdebug.run.live import Group, Operand, Output, Plain, Record, Stale, tensors_in
from nbdebug.run.model import Array, Health, Layout

KINDS = ("nan", "inf")
_MOST_LISTED = 4  # operands whose order is part of a pattern


def kinds_in(layout: Layout) -> list[str]:
    return [kind for kind, has in zip(KINDS, layout[3:], strict=True) if has]


def count_of(found: Health | None, kind: str) -> int:
    return 0 if found is None else found.nan if kind == "nan" else found.inf


def infs_in(found: Health | None) -> list[int]:
    return [0, 0] if found is None else [found.pos_inf, found.neg_inf]


def mask_of(array: Array, kind: str) -> Array:
    if array.dtype.kind not in "fc":
        return np.zeros(array.shape, bool)
    return np.asarray(np.isnan(array) if kind == "nan" else np.isinf(array) & ~np.isnan(array))


class Contact:
    """One execution that read or gave a NaN or an Inf."""

    def __init__(
        self, reader: Reader, record: Record, result: Array | None, overwritten: Sequence[Any]
    ) -> None:
        self._reader, self._record = reader, record
        self._result, self._overwritten = result, overwritten
        node, arguments = record.log.node, record.arguments
        self._op = ops.operation(node)
        self._operands = list(tensors_in(arguments))
        self._gives = {kind for output in record.outputs for kind in kinds_in(output.layout)}
        # A store's result is only the part written, so its target is no source of that result.
        self._target: Operand | None = None
        if (roles := ops.roles(node, arguments)).is_part and roles.target is not None:
            self._target, arguments = arguments[roles.target], arguments[roles.data]
        self._data = arguments
        self._sources = list(tensors_in(arguments))
        self._counts: dict[Output | Stale, Health | None] = {}
        self._written = self._gives.intersection(_literal_kinds(arguments))
        self.made = [kind for kind in KINDS if kind in self._gives and self._makes(kind)]
        self.is_computed = any(kind not in self._written for kind in self.made)

    def pattern(self) -> tuple[Hashable, ...]:
        """Equal for executions of a node that tell the same story. What it read comes first."""
        edges = [
            (*_producers(operand), operand.layout[3:])
            for operand in self._operands
            if any(operand.layout[3:])
        ]
        reads = tuple(edges) if len(edges) <= _MOST_LISTED else frozenset(edges)
        arms = [self._passes(o) for o in self._operands] if self._op == "Select" else []
        return reads, frozenset(self._gives), tuple(self.made), tuple(map(tuple, arms))

    def details(self) -> Details:
        """For each tensor among the arguments, `reads` and `passes` have a list of kinds.

        `infs` has its counts of +inf and -inf, which its record lacks if it was written since.
        """
        state = np.geterr()
        return {
            "reads": [self._reads(operand) for operand in self._operands],
            "passes": [self._passes(operand) for operand in self._operands],
            "infs": [infs_in(self._health(operand)) for operand in self._operands],
            "made": {kind: self._describe(kind) for kind in self.made},
            # NumPy ignores only underflow unless the program says otherwise.
            "silenced": [key for key in ("divide", "over", "invalid") if state[key] == "ignore"],
        }

    def _health(self, operand: Output | Stale) -> Health | None:
        if isinstance(operand, Output):
            return operand.facts.health
        if operand not in self._counts:
            value = self._reader.before(operand, self._overwritten)
            self._counts[operand] = None if value is None else health.check(value)[0]
        return self._counts[operand]

    def _reads(self, operand: Output | Stale) -> list[str]:
        found = self._health(operand)
        if found is None:
            # An overwritten operand "may have" had one; what became of it shows in the result.
            is_doubtful = isinstance(operand, Stale) and self._op in ops.ARITHMETIC
            return [k for k in kinds_in(operand.layout) if self._gives or not is_doubtful]
        return [kind for kind in KINDS if count_of(found, kind)]

    def _carriers(self, kind: str) -> list[Output | Stale]:
        """The operands that a recorded op is known to have given such a value."""
        flagged = [operand for operand in self._sources if kind in kinds_in(operand.layout)]
        return [operand for operand in flagged if kind in self._reads(operand)]

    def _makes(self, kind: str) -> bool:
        if kind in self._written:
            return True
        if self._op in ops.MOVES:  # picking one element must not cost a scan of its array
            return not any(kind in kinds_in(operand.layout) for operand in self._sources)
        carriers = self._carriers(kind)
        if not carriers or self._op not in ops.ELEMENTWISE:
            return not carriers
        output, explained = self._record.outputs[0], 0
        for operand in carriers:
            if (found := self._health(operand)) is None:
                return False
            repeats = math.prod(output.layout.shape) // max(math.prod(operand.layout.shape), 1)
            explained += count_of(found, kind) * repeats
        return count_of(output.facts.health, kind) > explained

    def _passes(self, operand: Output | Stale) -> list[str]:
        kinds = self._reads(operand)
        if operand is self._target:
            return self._left_in_target(operand, kinds)
        if not any(operand is source for source in self._sources):
            return []
        return [kind for kind in kinds if kind in self._gives and self._is_chosen(operand, kind)]

    def _left_in_target(self, target: Output | Stale, kinds: list[str]) -> list[str]:
        value = self._reader.now(target) if kinds else None
        if value is None or not self._record.outputs:
            return kinds
        whole, part = health.check(value)[0], self._record.outputs[0].facts.health
        return [kind for kind in kinds if count_of(whole, kind) > count_of(part, kind)]

    def _is_chosen(self, operand: Output | Stale, kind: str) -> bool:
        """False for an arm of `where` whose bad elements were all passed over."""
        if self._op != "Select" or len(self._data) != 3 or operand is self._data[0]:
            return True
        condition = self._reader.argument(self._data[0], self._result)
        value = self._reader.before(operand, self._overwritten)
        if value is None or type(condition) not in (np.ndarray, np.bool_, bool):
            return kind not in self._written
        taken = np.asarray(condition, bool) == (operand is self._data[1])
        try:
            return bool((taken & mask_of(value, kind)).any())
        except ValueError:  # TensorFlow's Select matches a vector against the first axis
            return True

    def _describe(self, kind: str) -> Details:
        output = next(o for o in self._record.outputs if kind in kinds_in(o.layout))
        found = output.facts.health or Health()
        count, first = count_of(found, kind), found.first_nan if kind == "nan" else found.first_inf
        index = list(first or ())
        if (fresh := self._fresh(kind)) is not None:
            count, index = int(np.count_nonzero(fresh)), first_index(fresh)
        written = kind in self._written
        return {"slot": output.slot, "count": count, "first": index, "written": written}

    def _fresh(self, kind: str) -> Array | None:
        """The bad elements that no operand brought, where operands brought some."""
        carriers = self._carriers(kind)
        if not carriers or self._op not in ops.ELEMENTWISE or self._result is None:
            return None
        fresh = mask_of(self._result, kind)
        for operand in carriers:
            value = self._reader.before(operand, self._overwritten)
            if value is None or value.shape != fresh.shape[fresh.ndim - value.ndim :]:
                continue
            fresh = fresh & ~mask_of(value, kind)
        return fresh if fresh.any() else None


def _producers(operand: Output | Stale) -> tuple[Any, Any]:
    if isinstance(operand, Stale):
        return operand.output.log, operand.write.log
    return operand.log, None


def _literal_kinds(arguments: Sequence[Operand]) -> Iterator[str]:
    for argument in arguments:
        if isinstance(argument, Group):
            yield from _literal_kinds(argument.items)
        elif isinstance(argument, Plain):
            value = argument.value
            if type(value) in (float, complex) and not cmath.isfinite(value):
                yield "nan" if cmath.isnan(value) else "inf"

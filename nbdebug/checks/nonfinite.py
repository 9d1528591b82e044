"""What an op did with NaN and Inf: which it read, which it let through and which it made."""

from __future__ import annotations

import cmath
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypedDict

import numpy as np

from nbdebug import ops
from nbdebug.checks import screens
from nbdebug.checks.registry import Check, LiveOp, LiveTensor, Observation, tensors_in
from nbdebug.checks.tables.contact import TableContact, is_table_op
from nbdebug.run import health
from nbdebug.run.health import KINDS, count_of, first_index, infs_in, kinds_in
from nbdebug.run.model import Array, Health, Node

_MOST_LISTED = 4  # operands whose order is part of a pattern
_MOST_TABLE_PATTERNS = 500
_ZERO_AT_MINUS_INF = ("Exp", "Expm1", "exp2")


class Made(TypedDict):
    slot: int
    count: int
    first: list[int]
    written: bool  # the program spelt it out, as in `np.full(3, np.inf)`
    from_python: bool  # it came as a Python float, from arithmetic or data that was not recorded


class NonFiniteDetails(TypedDict):
    # These have an item for each tensor among the arguments.
    reads: list[list[str]]  # "nan" and "inf"
    passes: list[list[str]]
    infs: list[list[int]]  # counts of +inf and -inf, which its record lacks if it was written since
    made: dict[str, Made]
    silenced: list[str]  # by np.errstate


class NonFinite(Check):
    """Gives an event to a node's first execution with each pattern of NaN and Inf."""

    def __init__(self) -> None:
        self._patterns: set[tuple[Hashable, ...]] = set()

    @staticmethod
    def screen(node: Node, dtype: str) -> int:
        return screens.NONFINITE

    def inspect(self, op: LiveOp) -> Iterator[Observation]:
        if is_table_op(op):
            yield from self._inspect_tables(op)
            return
        contact = _Contact(op)
        if (pattern := contact.pattern()) in self._patterns:
            return
        # What it used to drop it now lets through, or the reverse.
        is_leak = any(old[0] == pattern[0] for old in self._patterns)
        self._patterns.add(pattern)
        if not contact.made:
            yield Observation("nonfinite", contact.details(), "causes" if is_leak else "execution")
        elif contact.is_computed and op.index:  # something went wrong after running well
            yield Observation("nonfinite", contact.details(), "history")
        else:
            yield Observation("nonfinite", contact.details())

    def _inspect_tables(self, op: LiveOp) -> Iterator[Observation]:
        contact = TableContact(op)
        if (signature := ("counts", contact.signature())) in self._patterns:
            return
        self._patterns.add(signature)
        details = contact.details()
        details["silenced"] = _silenced()
        whys = [made["cause"]["why"] for made in details["made"].values()]
        self.is_done = len(self._patterns) > _MOST_TABLE_PATTERNS
        if self.is_done:
            op.skip("its gaps varied too much to be followed each time")
        yield Observation("nonfinite", details, "operands" if "arithmetic" in whys else "execution")


def _silenced() -> list[str]:
    """NumPy ignores only underflow unless the program says otherwise."""
    state = np.geterr()
    return [key for key in ("divide", "over", "invalid") if state[key] == "ignore"]


class _Contact:
    """One execution that read or gave a NaN or an Inf."""

    def __init__(self, op: LiveOp) -> None:
        self._op, arguments = op, op.arguments
        self._is_select = ops.operation(op.node) == "Select"
        self._gives = {kind for output in op.outputs for kind in kinds_in(output.layout)}
        # A store's result is only the part written, so its target is no source of that result.
        self._target = None
        if (roles := ops.roles(op.node, arguments)).is_part and roles.target is not None:
            self._target, arguments = arguments[roles.target], arguments[roles.data]
            if op.is_in_place:  # that part could not be told, so the whole target stands for it
                self._target, arguments = None, [self._target, *arguments]
        self._data = arguments
        self._sources = list(tensors_in(arguments))
        self._counts: dict[LiveTensor, Health | None] = {}
        numbers = [pair for pair in _bad_numbers(arguments) if pair[0] in self._gives]
        self._given = {kind for kind, _ in numbers}
        self._from_python = {kind for kind, number in numbers if not op.is_marker(number)}
        self.made = [kind for kind in KINDS if kind in self._gives and self._makes(kind)]
        self.is_computed = any(kind not in self._given - self._from_python for kind in self.made)

    def pattern(self) -> tuple[Hashable, ...]:
        """Equal for executions of a node that tell the same story. What it read comes first."""
        operands = self._op.operands
        edges = [
            (operand.node, operand.writer and operand.writer.node, operand.layout[3:])
            for operand in operands
            if operand.layout.is_bad
        ]
        reads = tuple(edges) if len(edges) <= _MOST_LISTED else frozenset(edges)
        arms = [self._passes(operand) for operand in operands] if self._is_select else []
        return reads, frozenset(self._gives), tuple(self.made), tuple(map(tuple, arms))

    def details(self) -> NonFiniteDetails:
        operands = self._op.operands
        return {
            "reads": [self._reads(operand) for operand in operands],
            "passes": [self._passes(operand) for operand in operands],
            "infs": [infs_in(self._health(operand)) for operand in operands],
            "made": {kind: self._describe(kind) for kind in self.made},
            "silenced": _silenced(),
        }

    def _health(self, operand: LiveTensor) -> Health | None:
        if operand.writer is None:
            return operand.health
        if operand not in self._counts:
            value = operand.before()
            is_read = value is not None and value.dtype.names is None  # a record's fields are not
            self._counts[operand] = health.check(np.asarray(value))[0] if is_read else None
        return self._counts[operand]

    def _reads(self, operand: LiveTensor) -> list[str]:
        found = self._health(operand)
        if found is None:
            # An overwritten operand "may have" had one; what became of it shows in the result.
            is_doubtful = operand.writer is not None and ops.is_a(self._op.node, "arithmetic")
            return [k for k in kinds_in(operand.layout) if self._gives or not is_doubtful]
        return [kind for kind in KINDS if count_of(found, kind)]

    def _carriers(self, kind: str) -> list[LiveTensor]:
        """The operands that a recorded op is known to have given such a value."""
        flagged = [operand for operand in self._sources if kind in kinds_in(operand.layout)]
        return [operand for operand in flagged if kind in self._reads(operand)]

    def _makes(self, kind: str) -> bool:
        if kind in self._given:
            return True
        if ops.is_a(self._op.node, "move"):  # picking one element must not cost a scan of its array
            return not any(kind in kinds_in(operand.layout) for operand in self._sources)
        carriers = self._carriers(kind)
        if not carriers or not ops.is_a(self._op.node, "elementwise"):
            return not carriers
        output, explained = self._op.outputs[0], 0
        for operand in carriers:
            if (found := self._health(operand)) is None:
                return False
            repeats = math.prod(output.layout.shape) // max(math.prod(operand.layout.shape), 1)
            is_absorbed = kind == "inf" and ops.operation(self._op.node) in _ZERO_AT_MINUS_INF
            explained += (found.pos_inf if is_absorbed else count_of(found, kind)) * repeats
        if count_of(output.health, kind) > explained:
            return True
        # An op may absorb as many infs as it makes, as `1 / x` does if x has an inf and a zero.
        if kind == "nan" or not ops.is_a(self._op.node, "division"):
            return False
        shape = output.layout.shape
        is_known = all(
            each.layout.shape == shape and each.before() is not None for each in carriers
        )
        return is_known and self._fresh(kind) is not None

    def _passes(self, operand: LiveTensor) -> list[str]:
        kinds = self._reads(operand)
        if operand is self._target:
            return self._left_in_target(operand, kinds)
        if not kinds or operand not in self._sources:
            return []
        if ops.operation(self._op.node) in _ZERO_AT_MINUS_INF and (found := self._health(operand)):
            kinds = [kind for kind in kinds if kind == "nan" or found.pos_inf]
        return [kind for kind in kinds if kind in self._gives and self._is_chosen(operand, kind)]

    def _left_in_target(self, target: LiveTensor, kinds: list[str]) -> list[str]:
        value = target.now() if kinds else None
        if value is None or not self._op.outputs:
            return kinds
        whole, part = health.check(value)[0], self._op.outputs[0].health
        return [kind for kind in kinds if count_of(whole, kind) > count_of(part, kind)]

    def _is_chosen(self, operand: LiveTensor, kind: str) -> bool:
        """False for an arm of `where` whose bad elements were all passed over."""
        if not self._is_select or len(self._data) != 3 or operand is self._data[0]:
            return True
        condition, value = self._op.value(self._data[0]), operand.before()
        if value is None or not isinstance(condition, np.ndarray | np.bool_ | bool):
            return kind not in self._given
        taken = np.asarray(condition, bool) == (operand is self._data[1])
        try:
            return bool((taken & _mask_of(value, kind)).any())
        except ValueError:  # TensorFlow's Select matches a vector against the first axis
            return True

    def _describe(self, kind: str) -> Made:
        output = next(o for o in self._op.outputs if kind in kinds_in(o.layout))
        found = output.health or Health()
        count, first = count_of(found, kind), found.first_nan if kind == "nan" else found.first_inf
        index = list(first or ())
        if (fresh := self._fresh(kind)) is not None:
            count, index = int(np.count_nonzero(fresh)), first_index(fresh)
        from_python = kind in self._from_python
        written = kind in self._given and not from_python
        return Made(
            slot=output.slot, count=count, first=index, written=written, from_python=from_python
        )

    def _fresh(self, kind: str) -> Array | None:
        """The bad elements that no operand brought, where operands brought some."""
        carriers, result = self._carriers(kind), self._op.result
        if not carriers or not ops.is_a(self._op.node, "elementwise") or result is None:
            return None
        fresh = _mask_of(result, kind)
        for operand in carriers:
            value = operand.before()
            if value is None or value.shape != fresh.shape[fresh.ndim - value.ndim :]:
                continue
            fresh = fresh & ~_mask_of(value, kind)
        return fresh if fresh.any() else None


def _mask_of(array: Array, kind: str) -> Array:
    if array.dtype.kind not in "fc":
        return np.zeros(array.shape, bool)
    return np.asarray(np.isnan(array) if kind == "nan" else np.isinf(array) & ~np.isnan(array))


def _bad_numbers(arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for argument in arguments:
        if type(argument) is tuple or type(argument) is list:
            yield from _bad_numbers(argument)
        elif type(argument) in (float, complex) and not cmath.isfinite(argument):
            yield "nan" if cmath.isnan(argument) else "inf", argument

"""The places where a NaN or an Inf first appears, and how each came about."""

from __future__ import annotations

import ast
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults.elements import (
    Element,
    Index,
    elements_of,
    position_in_target,
)
from nbdebug.analysis.faults.gradients import Slope, slope_at
from nbdebug.analysis.faults.lineage import Lineage, data_arguments, is_operand, tensor_of
from nbdebug.analysis.syntax import called_name, syntax_in
from nbdebug.run.health import count_of, infs_in, kinds_in
from nbdebug.run.model import (
    Argument,
    Array,
    Event,
    Execution,
    Node,
    Opaque,
    Tensor,
    operands_in,
)
from nbdebug.run.tables import labels_of

_LOGS = ("Log", "Log1p", "Atanh")
_POLES = ops.members("division") | {"Pow", "SqrtGrad"}
# With ordinary operands, any other op's inf is the function's own answer.
_OVERFLOWERS = ("elementwise", "reduction", "bilinear", "product", "move", "power", "sum")
_HUGE = 1e18
_WARNING_FILTERS = ("catch_warnings", "simplefilter", "filterwarnings")
_STATE_READERS = ("ReadVariable", "ResourceGather", "TensorArray", "TensorList", "StackPop")


class Way(Enum):
    WRITTEN = auto()  # by the user, as a mask, a start value or a mark for missing data
    PYTHON = auto()  # it was in a Python number or list, and no recorded op made that
    FED = auto()  # the array was there before the recording, or came by unseen means
    STORED = auto()  # read back from a graph's variable
    LOADED = auto()  # a call with no array operands gave it
    GAP = auto()  # in a table, and no arithmetic made it
    UNINITIALIZED = auto()
    INVALID = auto()  # a NaN that arithmetic made
    POLE = auto()  # an exact infinity, such as 1/0
    OVERFLOW = auto()


COMPUTED = (Way.INVALID, Way.POLE, Way.OVERFLOW)


@dataclass(eq=False)
class Origin:
    lineage: Lineage
    execution: Execution
    tensor: Tensor
    kind: str
    count: int
    first: Index
    arrays: tuple[Array | None, ...] = ()  # `execution.inputs` as they were read
    is_written: bool = False
    silenced: tuple[str, ...] = ()
    is_from_python: bool = False
    cause: dict[str, Any] = field(default_factory=dict)  # in a table: see checks/tables/causes.py
    chunk: dict[str, Any] = field(default_factory=dict)  # of a Dask array: its block and offset
    infs: list[Origin] = field(default_factory=list)  # those that it is made of, if it is a NaN

    @cached_property
    def is_from_pole(self) -> bool:
        return any(each.way is Way.POLE or each.is_from_pole for each in self.infs)

    @property
    def labels(self) -> dict[str, list[str]]:
        return labels_of(self.cause.get("columns", ()), self.cause.get("rows", ()))

    @property
    def evidence(self) -> dict[str, Any]:
        """For a gap, how it came about and the keys that failed. In a task, where it lies."""
        known: dict[str, Any] = {
            key: self.cause[key] for key in ("why", "mismatch") if key in self.cause
        }
        if self.execution.task:
            known["bad_tasks"] = self.node.attributes.get("bad_tasks", 1)
        if "block" in self.chunk:
            known["block"] = self.chunk["block"]
        if len(offset := self.chunk.get("offset", ())) == len(self.position) > 0:
            known["global_index"] = [sum(pair) for pair in zip(offset, self.position, strict=True)]
        return known

    @property
    def node(self) -> Node:
        return self.execution.node

    @property
    def op(self) -> str:
        return ops.operation(self.node)

    @property
    def position(self) -> Index:
        """`first`, but for a store in the whole array and not in the part that was written."""
        is_store = ops.is_store(self.node)
        return position_in_target(self.execution, self.first) if is_store else self.first

    @cached_property
    def slope(self) -> Slope | None:
        return slope_at(self.lineage, self.execution, self.first, self.arrays)

    @cached_property
    def elements(self) -> list[Element]:
        if self.slope and not ops.is_graph_node(self.node):
            return self.slope.operands
        if not self.cause:
            return elements_of(self.execution, self.first, self.arrays)
        if "values" not in self.cause and self.kind == "nan":  # as in the `std` of an inf
            operands = operands_in(self.execution.arguments)
            return [Element(o, None, None, None) for o in operands if tensor_of(o).layout.has_inf]
        found = []
        for place, text, at in self.cause.get("values", ()):
            argument = self.execution.arguments[place]
            array = argument.value if isinstance(argument, Tensor) else None
            found.append(Element(argument, array, None if at is None else tuple(at), _number(text)))
        return found

    @cached_property
    def way(self) -> Way:
        node, arguments = self.node, data_arguments(self.execution)
        if why := self.cause.get("why"):
            if why == "arithmetic":
                is_pole = self._is_pole() or ops.is_a(node, "relative_change")
                return Way.INVALID if self.kind == "nan" else Way.POLE if is_pole else Way.OVERFLOW
            if self.kind == "nan":
                return Way.GAP
            return (
                Way.WRITTEN if self.is_written else Way.FED if node.kind == "feed" else Way.LOADED
            )
        if (
            self.is_written
            or node.kind == "constant"
            or ops.is_a(node, "masks")
            or self.marks_no_data
        ):
            return Way.WRITTEN
        if node.op_type == "Changed":
            return Way.FED
        if self.slope and not ops.is_graph_node(node):
            known = self.slope.singularity()
            is_pole = known is not None and known[0].trait.kind != "inf"
            return Way.INVALID if self.kind == "nan" else Way.POLE if is_pole else Way.OVERFLOW
        if node.kind == "variable" or node.op_type.startswith(_STATE_READERS):
            return Way.STORED
        if node.kind == "feed":
            return Way.FED
        if node.callee == "numpy.ndarray" or any(
            self._is_blank(operand) for operand in operands_in(arguments)
        ):
            return Way.UNINITIALIZED
        if self.is_from_python:
            return Way.PYTHON
        if any(argument.type_name in ("list", "tuple") for argument in _opaque(arguments)):
            is_log = self.op == "Log" and self.kind == "inf"
            return Way.POLE if is_log else Way.PYTHON
        is_arithmetic = self.op in ops.ELEMENTWISE | ops.REDUCTIONS and not _opaque(arguments)
        is_parsed = any(tensor.dtype in ("string", "object") for tensor in self.execution.inputs)
        if is_parsed or self.unchecked_operands or node.callee.startswith("pandas."):
            return Way.LOADED
        is_bound = self.kind == "inf" and ops.is_a(node, "bounds") and not self.has_huge_operand
        if is_bound or not (self.execution.inputs or is_arithmetic):
            return Way.LOADED
        if self.op in ops.MOVES and not self._narrows():
            return Way.LOADED if _opaque(arguments) else Way.FED
        if self.kind == "nan":
            return Way.INVALID
        return Way.POLE if self._is_pole() else Way.OVERFLOW

    @property
    def marks_no_data(self) -> bool:
        """Whether it is a gap among an interpolator's results. Nothing but gaps is a fault."""
        totals = self.node.totals
        has_values = self.count < self.tensor.size or totals.bad < totals.count
        return self.kind == "nan" and has_values and ops.is_a(self.node, "marks_no_data")

    @property
    def unchecked_operands(self) -> list[str]:
        """The types of the op's operands that no check saw, and that may have held the value."""
        given = {each.type_name.rpartition(".")[2] for each in _opaque(self.execution.arguments)}
        gaps = (gap.what for gap in self.lineage.run.unchecked)
        return [what for what in gaps if what.rpartition(".")[2] in given]

    @property
    def is_expected(self) -> bool:
        """Whether the program turned NumPy's warning off for it. A graph's kernels always do."""
        flag = {Way.INVALID: "invalid", Way.POLE: "divide", Way.OVERFLOW: "over"}.get(self.way)
        if self.op == "Abs":  # of `inf + nanj`, which an overflow gives as well
            flag = "over" if "over" in self.silenced else flag
        is_off = flag in self.silenced or (flag is not None and self._is_in_quiet_block)
        return is_off and not ops.is_graph_node(self.node)

    @cached_property
    def _is_in_quiet_block(self) -> bool:
        """Under `with warnings.catch_warnings()`. A filter for a whole notebook shows no intent."""
        span = self.node.span
        return span is not None and any(
            isinstance(block, ast.With)
            and place.line <= span.line <= place.end_line
            and _ignores_warnings(block)
            for block, place in syntax_in(self.lineage.run, span.file).span_of.items()
        )

    @property
    def has_huge_operand(self) -> bool:
        return any((tensor.norm or 0) >= _HUGE for tensor in self.execution.inputs)

    def at(self, execution: Execution) -> Origin:
        """The same op making the same kind of value in another execution."""
        tensor = next(each for each in execution.outputs if each.slot == self.tensor.slot)
        count, first = bad_elements(tensor, self.kind)
        later = replace(self, execution=execution, tensor=tensor, count=count, first=first)
        is_given = any(type(a) is float and not np.isfinite(a) for a in execution.arguments)
        later.chunk = {}
        later.cause = self.cause and self.cause | {"count": count, "rows": [], "values": []}
        return replace(later, arrays=(), is_from_python=self.is_from_python or is_given)

    def last_before(self, reader: Execution) -> Origin | None:
        """The op's latest execution before `reader`, if that is another one and as bad."""
        kept = self.lineage.executions[self.node]
        last = kept[bisect_left(kept, reader.id, key=lambda each: each.id) - 1]
        is_bad = any(self.kind in kinds_in(tensor.layout) for tensor in last.outputs)
        return self.at(last) if is_bad and self.execution.id < last.id < reader.id else None

    def _is_blank(self, operand: Argument) -> bool:
        """Whether the bad value was in memory from `np.empty` that nothing had written."""
        if tensor_of(operand).missing != "uninitialized":
            return False
        arrays = [e.array for e in self.elements if e.argument is operand and e.array is not None]
        is_unwritten = self.op in ops.MOVES or isinstance(operand, Tensor)
        return is_unwritten or not all(np.isfinite(array).all() for array in arrays)

    def _narrows(self) -> bool:
        dtype = self.tensor.dtype
        return self.kind == "inf" and any(
            tensor_of(e.argument).dtype != dtype if is_operand(e.argument) else self.op == "SetItem"
            for e in self.elements
        )

    def _is_pole(self) -> bool:
        if self.op == "Abs" and any(each.layout.has_nan for each in self.execution.inputs):
            return True  # of `inf + nanj`, which a division by zero gives
        is_known = ops.is_a(self.node, *_OVERFLOWERS, "factorisation") or self.op == "L2Loss"
        if ops.framework_of(self.node) and ops.is_a(self.node, "loss", "attention", "normalises"):
            # A layer overflows a narrow float long before its operands are huge.
            return self.op in ("kl_div", "LogSoftmax") and not self.has_huge_operand
        if self.node.op_type == "ApplyGradient":
            return False
        if (ops.library_of(self.node) and not self.cause) or not (is_known or self.op == "polyval"):
            return not self.has_huge_operand
        if self.op in _LOGS:
            return True
        if self.op not in _POLES or not self.elements:
            return False
        divisor = self.elements[0 if self.op in ("Pow", "SqrtGrad") else -1]
        if divisor.value is None:
            return self.op != "Pow"
        return bool(divisor.value == 0)


def _number(text: str | None) -> Any:
    if text is None or text == "None":
        return None
    if text in ("True", "False"):
        return np.bool_(text == "True")
    return int(text) if text.lstrip("-").isdigit() else np.float64(text)


def _ignores_warnings(block: ast.With) -> bool:
    calls = [each for each in ast.walk(block) if isinstance(each, ast.Call)]
    filters = [call for call in calls if called_name(call) in _WARNING_FILTERS]
    is_caught = any(called_name(call) == "catch_warnings" for call in filters)
    words = (getattr(each, "value", None) for call in filters for each in ast.walk(call))
    return is_caught and "ignore" in words


def _opaque(arguments: tuple[Argument, ...]) -> list[Opaque]:
    return [argument for argument in arguments if isinstance(argument, Opaque)]


def contacts(lineage: Lineage) -> list[Event]:
    """The executions that read or gave bad values, in order."""
    recorded = [event for event in lineage.events("nonfinite") if "reads" in event.details]
    if recorded or not any(node.totals.bad for node in lineage.run.nodes.values()):
        return recorded
    # A dump directory has tensors but no events.
    inferred = {}
    for execution in lineage.run.executions:
        reads = [kinds_in(tensor.layout) for tensor in execution.inputs]
        gives = [kinds_in(tensor.layout) for tensor in execution.outputs]
        pattern = execution.node, str(reads), str(gives)
        if (any(reads) or any(gives)) and pattern not in inferred:
            inferred[pattern] = _inferred_event(execution, reads)
    return list(inferred.values())


def _inferred_event(execution: Execution, reads: list[list[str]]) -> Event:
    made, given = {}, set()
    for tensor in execution.outputs:
        for kind in kinds_in(tensor.layout):
            given.add(kind)
            if not any(kind in kinds for kinds in reads):
                count, first = bad_elements(tensor, kind)
                made[kind] = {"slot": tensor.slot, "count": count, "first": first, "written": False}
    passes = [[kind for kind in kinds if kind in given] for kinds in reads]
    infs = [infs_in(tensor.health) for tensor in execution.inputs]
    details = {"reads": reads, "passes": passes, "infs": infs, "made": made, "silenced": []}
    return Event("nonfinite", execution, (), details)


def bad_elements(tensor: Tensor, kind: str) -> tuple[int, Index]:
    health = tensor.health
    first = health and (health.first_nan if kind == "nan" else health.first_inf)
    return count_of(health, kind), first or (0,) * len(tensor.shape)


def origins_in(lineage: Lineage, events: list[Event]) -> list[Origin]:
    found = []
    carried: set[tuple[Node, str]] = set()
    for event in events:
        execution, details = event.execution, event.details
        for kind, made in details["made"].items():
            # A placeholder knows which op made its array only the first time that it is fed.
            if execution.node.kind == "feed" and (execution.node, kind) in carried:
                continue
            tensor = next(each for each in execution.outputs if each.slot == made["slot"])
            place = execution, tensor, kind, made["count"], tuple(made["first"])
            how = made["written"], tuple(details["silenced"]), made.get("from_python", False)
            cause = made.get("cause", {})
            found.append(
                Origin(lineage, *place, event.operands, *how, cause, details.get("chunk", {}))
            )
        carried.update((execution.node, kind) for kinds in details["passes"] for kind in kinds)
    return found

"""Where a NaN or an Inf ends up, and whether that does harm."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.columns import Columns, carried, is_table_event
from nbdebug.analysis.faults.lineage import Lineage, Operand, roles_of, target_of, tensor_of
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way
from nbdebug.analysis.faults.trials import is_test_of_trials
from nbdebug.run.health import count_of, kinds_in
from nbdebug.run.model import Event, Execution, Node, Rewritten, Tensor, operands_in

# The ops through which a mask stays a mask, or a count of its elements.
_MASK_OPS = ops.members("logical") | ops.BIT_OPS | ops.RESHAPES
_MASK_OPS |= {"Cast", "Transpose", "Sum", "Equal", "Greater", "Select"}
_EDGES = {"searchsorted": 0, "digitize": 1, "histogram": 1}  # the operand with the bins
_TESTS = {"nan": ("IsNan", "IsFinite"), "inf": ("IsInf", "IsFinite")}
_SLICERS = ("getitem", "head", "tail", "sample", "isel")
_REFUSALS = ("ValueError", "NaNError", "LinAlgError", "MissingDataError")
_TOTALS = ("reduction", "bilinear", "sum", "power")
# Each element of the result depends on a few neighbours at most, so a gap stays a gap.
_LOCAL = ("elementwise", "move", "choice", "guard", "local", "blank", "skips_nan")


class Fate(Enum):
    """At equal severity, the earlier one is reported."""

    HANDLED = auto()  # by a NaN-aware call, or picked out by a test
    DISCARDED = auto()
    ABSORBED = auto()  # an inf, at its correct limit
    BECAME_NAN = auto()  # which is judged for itself
    SLICED = auto()  # only other elements were taken
    TESTED = auto()
    RAISED = auto()  # the op refused a table's gaps
    UNGROUPED = auto()  # it was a key of `groupby`, so its row is in no group
    SKIPPED = auto()  # a table's own method left it out
    HIDDEN = auto()  # it gave a finite answer that means nothing
    SHOWN = auto()  # given to a call that returns no array
    KEPT = auto()  # nothing read it
    FED_BACK = auto()  # it is in the state of a loop
    COMPARED = auto()


HARMLESS = (Fate.HANDLED, Fate.DISCARDED, Fate.ABSORBED, Fate.BECAME_NAN)


class End(NamedTuple):
    fate: Fate
    execution: Execution
    mixer: Execution | None  # the first op on the way that spread it to other elements' results
    is_glance: bool = False  # the program only looks at it there
    is_in_table: bool = False  # it is in a labelled table there, or that table's method has it


class _Carrier(NamedTuple):
    execution: Execution
    mixer: Execution | None
    is_shrunk: bool  # by a root or a logarithm, so its true value may be ordinary
    is_glance: bool = False
    columns: Columns = None


@dataclass
class Spread:
    carriers: dict[Node, Execution] = field(default_factory=dict)
    glances: set[Node] = field(default_factory=set)  # those carriers that only look
    ends: list[End] = field(default_factory=list)

    def having(self, *fates: Fate) -> list[End]:
        return [end for end in self.ends if end.fate in fates]


class Paths:
    """The edges that bad values travelled, between nodes."""

    def __init__(self, lineage: Lineage, contacts: list[Event]) -> None:
        self._lineage = lineage
        self._readers: dict[tuple[Node, str], list[tuple[Event, int]]] = {}
        self.glance_nans: set[Node] = set()  # glances that make NaN of an inf, as `std` does
        self._callers = [event for event in contacts if event.details.get("has_callback")]
        stores: dict[Node, set[Node]] = {}
        for event in contacts:
            if target := target_of(event.execution):
                stores.setdefault(tensor_of(target).node, set()).add(event.execution.node)
        for event in contacts:
            for position, operand in enumerate(operands_in(event.execution.arguments)):
                tensor = tensor_of(operand)
                sources, kinds = [tensor.node], {*event.details["reads"][position]}
                if isinstance(operand, Rewritten):
                    sources += [operand.write.node, *stores.get(tensor.node, ())]
                    kinds.update(kinds_in(tensor.layout), kinds_in(operand.write.layout))
                for source in dict.fromkeys(sources):
                    for kind in kinds:
                        self._readers.setdefault((source, kind), []).append((event, position))

    @property
    def size(self) -> int:
        return len(self._readers)

    def spread(self, origin: Origin, before: float = math.inf) -> Spread:
        """Where the value goes, in executions with an id below `before`."""
        spread, kind = Spread(), origin.kind
        edges: dict[Node, set[Node]] = {}
        mixers: dict[Node, Execution | None] = {}
        # A sum of a list's items has spread a gap among them before any tensor holds it.
        is_total = origin.way not in COMPUTED and ops.is_a(origin.node, *_TOTALS)
        is_total = is_total and not origin.cause
        start = frozenset(origin.cause["columns"]) if origin.cause else None
        mixer = origin.execution if is_total else None
        queue = deque([_Carrier(origin.execution, mixer, False, False, start)])
        seen = {(origin.node, is_total, False, start)}
        while queue:
            carrier = queue.popleft()
            node, is_used = carrier.execution.node, False
            spread.carriers.setdefault(node, carrier.execution)
            if carrier.is_glance:
                spread.glances.add(node)
            mixers[node] = mixers.get(node) or carrier.mixer
            for event, position in self._readers.get((node, kind), ()):
                reader = event.execution
                is_read, columns = carried(event, position, kind, carrier.columns)
                goes_on = columns is None or bool(columns)
                is_glance = carrier.is_glance or self._lineage.is_glance(reader.node, node)
                if reader.id < before and self.is_made_to_be_tested(origin.node, reader.node):
                    is_used, is_found = True, ops.operation(reader.node) in _TESTS[kind]
                    end = Fate.TESTED if is_found else Fate.DISCARDED
                    spread.ends.append(End(end, reader, carrier.mixer, is_glance))
                    continue
                if reader.id >= before or self._is_no_read(reader.node, is_glance):
                    continue
                if _is_unused_by_backward(event, position, kind):
                    continue
                fate = self._fate(origin, carrier, event, position, is_glance) if is_read else None
                if fate:
                    mixer = carrier.mixer
                    if is_glance and fate is Fate.BECAME_NAN:  # the look is at fault for that
                        self.glance_nans.add(reader.node)
                        fate, mixer = Fate.SHOWN, reader
                    is_in_table = _is_in_table(fate, event, position)
                    spread.ends.append(End(fate, reader, mixer, is_glance, is_in_table))
                    is_looking = is_glance and not carrier.is_glance
                    is_used |= _is_meant(fate, event) if is_looking else fate is not Fate.TESTED
                if fate is Fate.BECAME_NAN and _wipes_the_rest(origin, carrier, reader, position):
                    spread.ends.append(End(Fate.HIDDEN, reader, carrier.mixer))
                if not goes_on:
                    continue
                is_used |= reader.node is not node and is_glance == carrier.is_glance
                if not _is_part_target(reader, position):
                    edges.setdefault(reader.node, set()).add(node)
                mixer = carrier.mixer or (reader if self._mixes(event, position, kind) else None)
                is_shrunk = carrier.is_shrunk or _is_root(reader)
                if (key := (reader.node, mixer is not None, is_shrunk, columns)) not in seen:
                    seen.add(key)
                    queue.append(_Carrier(reader, mixer, is_shrunk, is_glance, columns))
            if not is_used and (caller := self._caller_of(carrier.execution, kind)):
                made = caller.details["made"].get(kind, {}).get("cause", {})
                columns = frozenset(made["columns"]) if made else None
                if (key := (caller.execution.node, False, False, columns)) not in seen:
                    seen.add(key)
                    queue.append(_Carrier(caller.execution, None, False, False, columns))
            elif not is_used:
                spread.ends.append(_end_at(Fate.KEPT, *carrier[:2], carrier.is_glance))
        if state := _on_cycle(edges):
            spread.ends.append(_end_at(Fate.FED_BACK, spread.carriers[state], mixers[state], False))
        return spread

    def _caller_of(self, inner: Execution, kind: str) -> Event | None:
        """The call, such as `apply`, that puts what an op's function returns in a table."""
        for event in self._callers:
            outer = event.execution
            if is_inside(inner, outer) and any(kind in kinds_in(t.layout) for t in outer.outputs):
                return event
        return None

    def is_made_to_be_tested(self, node: Node, test: Node) -> bool:
        """Whether it is a temporary in the test's own call, as in `np.isnan(np.log(x))`."""
        inner, outer = node.span, test.span
        if not (inner and outer and ops.is_a(test, "finite_test")) or self._lineage.run.failure:
            return False
        is_inside = (outer.line, outer.column) <= (inner.line, inner.column) and (
            (inner.end_line, inner.end_column) <= (outer.end_line, outer.end_column)
        )
        return is_inside and inner.file == outer.file and ":=" not in test.expression

    def _is_no_read(self, node: Node, is_glance: bool) -> bool:
        if node.kind == "final" or ops.is_a(node, "layout"):
            return True
        statement = self._lineage.statement(node) if is_glance else None
        is_seen = ops.is_a(node, "plot", "sink") or (statement and statement.value != "dropped")
        return is_glance and not is_seen

    def _fate(
        self, origin: Origin, carrier: _Carrier, event: Event, position: int, is_glance: bool
    ) -> Fate | None:
        reader, kind = event.execution, origin.kind
        node, op = reader.node, ops.operation(reader.node)
        if kind not in event.details["reads"][position]:
            return Fate.DISCARDED  # it had been overwritten
        if origin.way is Way.GAP and self._refuses_gaps(event):
            return Fate.RAISED
        if _is_for_masked(node) and node.op_type == "count":
            return None  # it reads only the mask
        if _is_for_masked(node) or (kind == "nan" and "skipna" in node.keywords):
            if kind not in event.details["passes"][position]:
                return Fate.HANDLED
        elif _is_aware(node, kind) and not self._lineage.has_raised(reader):
            return Fate.HANDLED
        if node.op_type == "Changed":  # by a write that was not recorded
            is_gone = carried(event, position, kind, carrier.columns)[1] == frozenset()
            return Fate.HANDLED if is_gone else None
        if is_table_event(event):
            return _fate_in_table(origin, carrier, event, position, is_glance)
        if kind == "inf" and "nan" in event.details["made"]:
            return Fate.BECAME_NAN
        if kind in event.details["passes"][position]:
            return None
        if ops.is_backward(node) and not any(t.layout.is_bad for t in reader.outputs):
            return Fate.DISCARDED  # only a choice of elements turns a gradient finite
        if any(t.health is None and "float" in t.dtype for t in reader.outputs):
            return Fate.SHOWN  # its result was not checked
        is_itself = op in ("Equal", "NotEqual") and _compares_with_itself(reader)
        if op in ("IsNan", "IsInf") and op not in _TESTS[kind]:
            return None  # it tests for the other kind
        if is_itself or ops.is_a(node, "finite_test"):
            statement = self._lineage.statement(node)
            is_handled = self.choosers(node) or (statement and statement.falls_back)
            is_handled = is_handled or (not is_glance and self.recovers(node, kind))
            return Fate.HANDLED if is_handled else Fate.TESTED
        if op in ops.COMPARISONS:
            return Fate.COMPARED
        if _is_part_target(reader, position) or op == "Assign" or "where" in node.keywords:
            return Fate.DISCARDED
        if ops.is_a(node, "selection", "choice"):
            is_slice = op in ("GetItem", "View", "Split", "Unpack") and not _is_masked(reader)
            return Fate.SLICED if is_slice else Fate.DISCARDED
        if origin.way not in COMPUTED and not carrier.mixer and _takes_gaps(reader):
            return Fate.HANDLED
        if kind == "inf" and (fate := _fate_of_inf(origin, carrier, event, position)):
            return fate
        if ops.operation(node) == "Abs" and any(out.layout.has_inf for out in reader.outputs):
            # The size of `inf + nanj` is inf, which hides nothing and is judged for itself.
            return Fate.ABSORBED if origin.is_expected else Fate.SHOWN
        is_hidden = (reader.outputs and not ops.is_a(node, "plot")) or ops.is_a(node, "extreme")
        return Fate.HIDDEN if is_hidden else Fate.SHOWN

    def _refuses_gaps(self, event: Event) -> bool:
        """Whether it is the op that raised, and is a conversion or another library's."""
        reader, failure = event.execution, self._lineage.run.failure
        is_refusal = failure and failure.type_name.endswith(_REFUSALS)
        if not (is_refusal and self._lineage.has_raised(reader)):
            return False
        is_foreign = ops.library_of(reader.node) and not is_table_event(event)
        return bool(is_foreign or ops.is_a(reader.node, "conversion", "factorisation"))

    def choosers(self, test: Node) -> list[Node]:
        """The ops that use the result of a test or a comparison to pick elements."""
        return [
            node
            for node in self._lineage.downstream(test, _MASK_OPS)
            if ops.is_a(node, "selection", "choice", "store")
            or ops.operation(node) == "Mul"
            or _is_aware(node, "nan")
            or "where" in node.keywords
        ]

    def recovers(self, test: Node, kind: str) -> bool:
        """Whether the program went on to test good values, as one that rejects a trial does."""
        last = self._lineage.last(test)
        is_good = last is not None and not any(kind in kinds_in(t.layout) for t in last.inputs)
        return is_good or is_test_of_trials(self._lineage, test)

    def _mixes(self, event: Event, position: int, kind: str) -> bool:
        """Whether bad elements make up more of an op's result than of its operand."""
        reader = event.execution
        operand = list(operands_in(reader.arguments))[position]
        source = tensor_of(operand)
        if is_table_event(event):  # a table's own methods skip its gaps
            families = ("bilinear",) if kind == "nan" else ("reduction", "statistic", "bilinear")
            return ops.is_a(reader.node, *families)
        if ops.is_a(reader.node, *_LOCAL) or source.op_type == "sliding_window_view":
            return False
        result = next((t for t in reader.outputs if kind in kinds_in(t.layout)), None)
        if result and source.layout.is_labelled and result.health == source.health:
            return False  # they are where they were
        if result is None or count_of(result.health, kind) == result.size:
            return True
        is_written = isinstance(operand, Rewritten) and not ops.library_of(reader.node)
        if result.size == source.size and is_written:
            return ops.is_a(reader.node, "product", "sum", "power")
        return count_of(result.health, kind) * source.size > self._held(operand, kind) * result.size

    def _held(self, operand: Operand | None, kind: str) -> int:
        """How many such elements an array was given, by its op and by its writes since."""
        count = 0
        while isinstance(operand, Rewritten):
            count += count_of(operand.write.health, kind)
            write = self._lineage.maker(operand.write)
            operand = target_of(write) if write else None
        return count + (count_of(operand.health, kind) if operand else 0)


def is_inside(inner: Execution, call: Execution) -> bool:
    """Whether an op ran in a function that was called from a call's own lines, before it ended."""
    stack, span, depth = inner.node.stack, call.node.span, len(call.node.stack) - 1
    if not span or len(stack) <= depth + 1 or stack[:depth] != call.node.stack[:depth]:
        return False
    is_there = stack[depth].file == span.file and span.line <= stack[depth].line <= span.end_line
    return is_there and call.id > inner.id


def _is_unused_by_backward(event: Event, position: int, kind: str) -> bool:
    """A backward op is given all of its forward op's operands, and its formula may use none."""
    reader = event.execution
    if "forward" not in reader.node.attributes or position < len(reader.arguments[0]):
        return False
    gives = {each for tensor in reader.outputs for each in kinds_in(tensor.layout)}
    was_bad = any(event.details["reads"][: len(reader.arguments[0])])
    return not gives or (was_bad and not event.details["made"])


def _end_at(fate: Fate, execution: Execution, mixer: Execution | None, is_glance: bool) -> End:
    is_in_table = any(tensor.layout.is_labelled for tensor in execution.outputs)
    return End(fate, execution, mixer, is_glance, is_in_table)


def _is_in_table(fate: Fate, event: Event, position: int) -> bool:
    is_shown = fate is Fate.SHOWN and event.execution.inputs[position].layout.is_labelled
    return is_shown or is_table_event(event)


def _fate_in_table(
    origin: Origin, carrier: _Carrier, event: Event, position: int, is_glance: bool
) -> Fate | None:
    reader, kind = event.execution, origin.kind
    node, goes_on = reader.node, carried(event, position, kind, carrier.columns)[1] != frozenset()
    if ops.is_a(node, "finite_test"):
        is_seen = ops.operation(node) in _TESTS[kind] or (kind == "nan" and ops.library_of(node))
        return (Fate.TESTED if is_glance else Fate.HANDLED) if is_seen else None
    is_filler = kind == "nan" and not ops.is_a(node, "leaves_gaps") and position == 0
    if ops.is_a(node, "mends_gaps") and (is_filler or not goes_on):
        return Fate.HANDLED
    made = event.details["made"].get("nan", {}).get("cause", {})
    if kind == "inf" and made.get("why") == "arithmetic":
        return Fate.BECAME_NAN
    if ops.is_a(node, "groups"):
        keys = (name for place, name, _ in event.details["keys"] if place == position)
        is_key = any(
            not name or carrier.columns is None or name in carrier.columns for name in keys
        )
        return Fate.UNGROUPED if is_key and kind == "nan" else None
    if goes_on or ops.operation(node) == "GetAttr":
        return None
    if ops.is_a(node, "comparison"):
        return Fate.COMPARED
    if ops.is_a(node, "store", "sets_columns", "selection", "choice", "matches_rows"):
        is_slice = words.function_name(node) in _SLICERS and not _is_masked(reader)
        return Fate.SLICED if is_slice else Fate.DISCARDED
    if ops.is_a(node, "sink") or all(each.missing == "objects" for each in reader.outputs):
        return Fate.SHOWN
    if kind == "nan":
        return Fate.SKIPPED
    is_count = ops.is_a(node, "statistic") and reader.outputs[0].dtype.startswith(("int", "bool"))
    is_place = words.function_name(node).startswith(("idx", "arg", "rank"))
    if is_count or is_place:
        return Fate.HIDDEN if is_place else Fate.DISCARDED
    return _fate_of_inf(origin, carrier, event, position) or Fate.HIDDEN


def _is_meant(fate: Fate, event: Event) -> bool:
    """Whether a glance leaves bad values out on purpose, and so is a use of their array."""
    reader = event.execution
    is_gone = not any(event.details["reads"])
    return fate is Fate.HANDLED or (fate is Fate.DISCARDED and (is_gone or _is_masked(reader)))


def _takes_gaps(reader: Execution) -> bool:
    """Whether a library's result is whole, or a plot has something to show beside the gaps."""
    if ops.is_a(reader.node, "plot"):
        return not any(t.health and t.health.bad == t.size > 1 for t in reader.inputs)
    is_finite = reader.outputs and not any(t.layout.is_bad for t in reader.outputs)
    return bool(ops.library_of(reader.node) and is_finite)


def _fate_of_inf(origin: Origin, carrier: _Carrier, event: Event, position: int) -> Fate | None:
    reader, op = event.execution, ops.operation(event.execution.node)
    if origin.way is Way.POLE and _EDGES.get(op) == position:
        return Fate.ABSORBED  # an open-ended bin
    if ops.is_a(reader.node, "ranking"):
        above, below = event.details["infs"][position]
        if origin.way in COMPUTED and above + below == reader.inputs[position].size:
            return Fate.HIDDEN  # there is nothing else to choose
        if op.startswith("arg"):  # a log of zero belongs last; a ratio over zero belongs nowhere
            is_ranked = origin.way not in COMPUTED or origin.op == "Log" or origin.is_expected
            return Fate.DISCARDED if is_ranked else Fate.HIDDEN
        return Fate.HIDDEN if (above if op == "ArgMax" else below) else Fate.DISCARDED
    if ops.is_a(reader.node, "extreme"):
        return Fate.DISCARDED
    if not reader.outputs or "int" in reader.outputs[0].dtype:
        return None if op == "Cast" or not reader.outputs else Fate.COMPARED
    if any(tensor.layout.has_nan for tensor in reader.outputs):
        return Fate.BECAME_NAN
    if origin.way is not Way.OVERFLOW:
        return Fate.ABSORBED
    # x / inf is right only if the true divisor is beyond all measure. A sum of squares that is
    # just too large for its type is not.
    is_vast = origin.op in ops.EXPONENTIALS or origin.tensor.dtype == "float64"
    is_division = op == "Pow" or ops.is_a(reader.node, "division")
    is_lost = carrier.is_shrunk or carrier.mixer or origin.op in ops.REDUCTIONS | ops.PRODUCTS
    return Fate.HIDDEN if is_division and (is_lost or not is_vast) else Fate.ABSORBED


def _wipes_the_rest(origin: Origin, carrier: _Carrier, reader: Execution, position: int) -> bool:
    """`x / x.max()` makes NaN of an inf, but it also makes zero of every good element."""
    is_divisor = ops.operation(reader.node) == "RealDiv" and position == 1
    is_partly_nan = any(count_of(t.health, "nan") < t.size for t in reader.outputs)
    return origin.way is Way.POLE and is_divisor and bool(carrier.mixer) and is_partly_nan


def _is_for_masked(node: Node) -> bool:
    return node.callee.startswith("numpy.ma.")


def _is_aware(node: Node, kind: str) -> bool:
    is_told = not {"nan_policy", "equal_nan"}.isdisjoint(node.keywords)
    return ops.is_a(node, "guard") or (kind == "nan" and (is_told or ops.is_a(node, "skips_nan")))


def _is_part_target(execution: Execution, position: int) -> bool:
    """Whether an operand is the array that a store writes part of."""
    operand = list(operands_in(execution.arguments))[position]
    return roles_of(execution).is_part and operand is target_of(execution)


def _is_root(execution: Execution) -> bool:
    power = execution.arguments[-1] if ops.operation(execution.node) == "Pow" else None
    return ops.is_a(execution.node, "compressing") or (isinstance(power, float) and 0 < power < 1)


def _is_masked(selection: Execution) -> bool:
    is_numpy = selection.node.op_type == "GetItem"
    return is_numpy and any(tensor.shape for tensor in selection.inputs[1:])


def _compares_with_itself(execution: Execution) -> bool:
    inputs: tuple[Tensor, ...] = execution.inputs
    return len(inputs) == 2 and inputs[0] is inputs[1]


def _on_cycle(edges: dict[Node, set[Node]]) -> Node | None:
    """A node that computes with the bad value and later reads its own bad result."""
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        computing = (node for node in error.args[1] if ops.operation(node) not in ops.MOVES)
        return next(computing, None)
    return None

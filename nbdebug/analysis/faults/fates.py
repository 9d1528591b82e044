"""Where a NaN or an Inf ends up, and whether that does harm."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.faults.lineage import Lineage, target_of, tensor_of
from nbdebug.analysis.faults.origins import COMPUTED, Origin, Way
from nbdebug.run.checks.nonfinite import count_of, kinds_in
from nbdebug.run.model import Event, Execution, Node, Rewritten, Tensor, operands_in

_TESTS = ops.family("IsNan IsInf IsFinite isna isnull notna notnull isnat")
_AWARE = ops.family("fmax fmin DivNoNan MulNoNan Xlogy Xdivy Xlog1py xlogy xlog1py fmax.reduce")
_SHAPE_ONLY = ops.family(
    """ZerosLike OnesLike empty_like full_like Shape ShapeN Size Rank shape size ndim result_type
    shares_memory may_share_memory iscomplexobj isscalar type"""
)
_MASK_OPS = ops.family(
    """Invert BitwiseAnd BitwiseOr BitwiseXor LogicalNot LogicalAnd LogicalOr Not And Or Any All
    nonzero flatnonzero argwhere Cast Reshape ExpandDims Transpose ravel Sum Equal Greater"""
)
_CHOOSERS = ops.family(
    "GetItem SetItem Select GatherV2 Mul compress extract delete copyto putmask place select"
)
_DROPPERS = ops.SELECTIONS | ops.family("Select select choose triu tril fill_diagonal putmask")
_OVERWRITERS = ops.family("fill copyto place put Assign")
_RANKERS = ops.family("ArgMax ArgMin argsort argpartition")
_EDGES = {"searchsorted": 0, "digitize": 1, "histogram": 1}  # the operand with the bins
_EXTREMES = ops.family("Max Min Maximum Minimum max min")
# Each element of the result depends on a few neighbours at most, so a gap stays a gap.
_LOCAL = ops.ELEMENTWISE | ops.MOVES | _DROPPERS | _OVERWRITERS | _AWARE
_LOCAL |= ops.family("diff gradient convolve interp sort Unique Fill round shuffle permutation")
_SHRINKERS = ops.family("Sqrt Log Log1p cbrt")


class Fate(Enum):
    """At equal severity, the earlier one is reported."""

    HANDLED = auto()  # by a NaN-aware call, or picked out by a test
    DISCARDED = auto()
    ABSORBED = auto()  # an inf, at its correct limit
    BECAME_NAN = auto()  # which is judged for itself
    SLICED = auto()  # only other elements were taken
    TESTED = auto()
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


class _Carrier(NamedTuple):
    execution: Execution
    mixer: Execution | None
    is_shrunk: bool  # by a root or a logarithm, so its true value may be ordinary


@dataclass
class Spread:
    carriers: dict[Node, Execution] = field(default_factory=dict)
    ends: list[End] = field(default_factory=list)

    def having(self, *fates: Fate) -> list[End]:
        return [end for end in self.ends if end.fate in fates]


class Paths:
    """The edges that bad values travelled, between nodes."""

    def __init__(self, lineage: Lineage, contacts: list[Event]) -> None:
        self._lineage = lineage
        self._readers: dict[tuple[Node, str], list[tuple[Event, int]]] = {}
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
        queue = deque([_Carrier(origin.execution, None, False)])
        seen = {(origin.node, False, False)}
        while queue:
            carrier = queue.popleft()
            node, is_used = carrier.execution.node, False
            spread.carriers.setdefault(node, carrier.execution)
            mixers[node] = mixers.get(node) or carrier.mixer
            for event, position in self._readers.get((node, kind), ()):
                reader, op = event.execution, ops.operation(event.execution.node)
                goes_on = kind in event.details["passes"][position]
                if op in _SHAPE_ONLY or reader.node.kind == "final" or reader.id >= before:
                    continue
                if fate := self._fate(origin, carrier, event, position, goes_on):
                    spread.ends.append(End(fate, reader, carrier.mixer))
                    is_used = is_used or fate is not Fate.TESTED
                if fate is Fate.BECAME_NAN and _wipes_the_rest(origin, carrier, reader, position):
                    spread.ends.append(End(Fate.HIDDEN, reader, carrier.mixer))
                if not goes_on or reader.node.callee.startswith("numpy.ma."):
                    continue
                is_used = is_used or reader.node is not node
                if not _is_part_target(reader, position):
                    edges.setdefault(reader.node, set()).add(node)
                mixer = carrier.mixer or (reader if _mixes(reader, position, kind) else None)
                is_shrunk = carrier.is_shrunk or op in _SHRINKERS or _is_root(reader)
                if (key := (reader.node, mixer is not None, is_shrunk)) not in seen:
                    seen.add(key)
                    queue.append(_Carrier(reader, mixer, is_shrunk))
            if not is_used:
                spread.ends.append(End(Fate.KEPT, carrier.execution, carrier.mixer))
        if state := _on_cycle(edges):
            spread.ends.append(End(Fate.FED_BACK, spread.carriers[state], mixers[state]))
        return spread

    def _fate(
        self, origin: Origin, carrier: _Carrier, event: Event, position: int, goes_on: bool
    ) -> Fate | None:
        reader, kind = event.execution, origin.kind
        node, op = reader.node, ops.operation(reader.node)
        if kind not in event.details["reads"][position]:
            return Fate.DISCARDED  # it had been overwritten
        if _is_aware(node, kind):
            return Fate.HANDLED
        if kind == "inf" and "nan" in event.details["made"]:
            return Fate.BECAME_NAN
        if goes_on:
            return None
        if any(t.health is None and "float" in t.dtype for t in reader.outputs):
            return Fate.SHOWN  # its result was not checked
        if op in _TESTS or (op in ("Equal", "NotEqual") and _compares_with_itself(reader)):
            is_handled = self.choosers(node) or self._recovers(node, kind)
            return Fate.HANDLED if is_handled else Fate.TESTED
        if op in ops.COMPARISONS:
            return Fate.COMPARED
        if _is_part_target(reader, position) or op in _OVERWRITERS or "where" in node.keywords:
            return Fate.DISCARDED
        if op in _DROPPERS:
            is_slice = op in ("GetItem", "View", "Split", "Unpack") and not _is_masked(reader)
            return Fate.SLICED if is_slice else Fate.DISCARDED
        if kind == "inf" and (fate := _fate_of_inf(origin, carrier, event, position)):
            return fate
        return Fate.HIDDEN if reader.outputs or op in _EXTREMES else Fate.SHOWN

    def choosers(self, test: Node) -> list[Node]:
        """The ops that use the result of a test or a comparison to pick elements."""
        return [
            node
            for node in self._lineage.downstream(test, _MASK_OPS | {"Select"})
            if ops.operation(node) in _CHOOSERS
            or _is_aware(node, "nan")
            or "where" in node.keywords
        ]

    def _recovers(self, test: Node, kind: str) -> bool:
        """Whether the program went on to test good values, as one that rejects a trial does."""
        last = self._lineage.executions[test][-1]
        return not any(kind in kinds_in(tensor.layout) for tensor in last.inputs)


def _fate_of_inf(origin: Origin, carrier: _Carrier, event: Event, position: int) -> Fate | None:
    reader, op = event.execution, ops.operation(event.execution.node)
    if origin.way is Way.POLE and _EDGES.get(op) == position:
        return Fate.ABSORBED  # an open-ended bin
    if op in _RANKERS:
        above, below = event.details["infs"][position]
        if origin.way in COMPUTED and above + below == reader.inputs[position].size:
            return Fate.HIDDEN  # there is nothing else to choose
        if op.startswith("arg"):  # a log of zero belongs last; a ratio over zero belongs nowhere
            is_ranked = origin.way not in COMPUTED or origin.op == "Log" or origin.is_expected
            return Fate.DISCARDED if is_ranked else Fate.HIDDEN
        return Fate.HIDDEN if (above if op == "ArgMax" else below) else Fate.DISCARDED
    if op in _EXTREMES:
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
    is_division = op in ("RealDiv", "Reciprocal", "Rsqrt", "Pow")
    is_lost = carrier.is_shrunk or carrier.mixer or origin.op in ops.REDUCTIONS | ops.PRODUCTS
    return Fate.HIDDEN if is_division and (is_lost or not is_vast) else Fate.ABSORBED


def _wipes_the_rest(origin: Origin, carrier: _Carrier, reader: Execution, position: int) -> bool:
    """`x / x.max()` makes NaN of an inf, but it also makes zero of every good element."""
    is_divisor = ops.operation(reader.node) == "RealDiv" and position == 1
    is_partly_nan = any(count_of(t.health, "nan") < t.size for t in reader.outputs)
    return origin.way is Way.POLE and is_divisor and bool(carrier.mixer) and is_partly_nan


def _is_aware(node: Node, kind: str) -> bool:
    op = ops.operation(node)
    if (
        op in _AWARE
        or op == "nan_to_num"
        or node.callee.startswith(("numpy.ma.", "sklearn.impute"))
    ):
        return True
    is_told = not {"nan_policy", "equal_nan"}.isdisjoint(node.keywords)
    return kind == "nan" and (op.startswith("nan") or is_told)


def _mixes(reader: Execution, position: int, kind: str) -> bool:
    """Whether bad elements make up more of an op's result than of its operand."""
    op, operand = ops.operation(reader.node), list(operands_in(reader.arguments))[position]
    source = tensor_of(operand)
    if op in _LOCAL or op.startswith("nan") or source.op_type == "sliding_window_view":
        return False
    result = next((t for t in reader.outputs if kind in kinds_in(t.layout)), None)
    if result is None or count_of(result.health, kind) == result.size:
        return True
    if isinstance(operand, Rewritten):  # how many it held is not known
        return result.size != source.size or op in ops.PRODUCTS | {"Cumsum", "Cumprod"}
    return count_of(result.health, kind) * source.size > count_of(source.health, kind) * result.size


def _is_part_target(execution: Execution, position: int) -> bool:
    """Whether an operand is the array that a store writes part of."""
    node = execution.node
    if not (ops.is_store(node) or (ops.is_update(node) and len(execution.arguments) == 4)):
        return False
    return list(operands_in(execution.arguments))[position] is target_of(execution)


def _is_root(execution: Execution) -> bool:
    power = execution.arguments[-1] if ops.operation(execution.node) == "Pow" else None
    return isinstance(power, float) and 0 < power < 1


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

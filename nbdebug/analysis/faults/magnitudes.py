"""Values that explode or vanish while staying finite."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import words
from nbdebug.analysis.faults.causes import SMALLER_STEPS, STAY_IN_LOGS
from nbdebug.analysis.faults.facts import Fact
from nbdebug.analysis.faults.lineage import (
    Lineage,
    data_arguments,
    finding_at,
    is_operand,
    tensor_of,
)
from nbdebug.analysis.faults.trends import Ramp, level, ramp, widest_moves
from nbdebug.analysis.findings import Finding, Severity
from nbdebug.analysis.speed.calls import size_of
from nbdebug.analysis.speed.flow import sample
from nbdebug.run.health import first_index
from nbdebug.run.lazy import LazyList
from nbdebug.run.model import Argument, Execution, Node, Tensor, TrendPoint, operands_in

_DECADES = 4  # of decay, or of growth across layers, below which nothing is said
_FEWEST_DECADES = 2  # of a loop's growth, if it goes on undiminished
_UNDIMINISHED = 0.8  # of its mean pace
_LARGE = 1e5  # a norm that no rounding noise or small start explains
_LARGE_ELEMENT = 30  # the root mean square at which an undiminished rise counts
_DECADES_IF_POSITIVE = 15  # populations and interest grow by design
_FEWEST_LAYERS = 4
_FEWEST_STEPS = 8
_LONGEST_LAYER = 12  # ops
_MOST_ANCESTORS = 2_000
_SAME_HEIGHT = 3  # the factor within which two swings are alike
_SCALINGS = ops.PRODUCTS | ops.ACTIVATIONS | ops.MOVES
_SCALINGS |= {"Mul", "RealDiv", "Neg", "Select", "Sum", "Cast"}
_SCALINGS |= {"SigmoidGrad", "TanhGrad", "ReluGrad"}
_NAMED_LAST = ops.MOVES | {"Abs", "norm"}  # a size has lost the signs
_RESCALE = "Scale each layer's weights by about `1 / sqrt(fan_in)`, or normalise between layers."


@dataclass(eq=False)
class Growth(Fact):
    """A loop's state that grows by a steady factor."""

    worst = "warning"

    rise: Ramp

    @cached_property
    def near_peak(self) -> list[Tensor]:
        kept = _kept_in(self.lineage, self.rise)
        return [*kept[len(kept) // 2 :: len(kept) // 32 | 1], *kept[-2:]]

    @cached_property
    def is_layers(self) -> bool:
        near, lineage = self.near_peak, self.lineage
        if ops.is_a(self.node, "activation") and _is_signed(list(self.execution.inputs[:1])):
            sums = lineage.upstream(self.node, {"Add"})  # as in a recurrent cell
            if any(
                ops.is_a(node, "product") and node in lineage.downstream(self.node) for node in sums
            ):
                return True
        return _is_layers(self.lineage, _cycle(self.lineage, near[-1]) if near else [])

    @cached_property
    def state(self) -> set[Node]:
        """The nodes that it both feeds and is fed by."""
        return {*self.lineage.upstream(self.node)} & {*self.lineage.downstream(self.node)}

    def keeps_its_sign(self) -> bool:
        seen = [tensor for tensor in self.near_peak if tensor.summary]
        seen = seen or sample(self.lineage.outputs(self.node), _FEWEST_STEPS)
        is_array = any(tensor.size > 1 for tensor in seen)
        is_vast = self.rise.decades >= _DECADES_IF_POSITIVE and is_array
        return not (self.is_layers or is_vast or _is_signed(seen))

    def starts_afresh(self) -> bool:
        """Whether the peak comes only of the latest few passes, which do not run away."""
        first, last = self.rise.points[0].execution_index, self.rise.points[-1].execution_index
        fed = _fed_back(self.lineage, self.near_peak[-1], first) if self.near_peak else []
        if not fed or 2 * fed[0].execution_index < first + last:
            return False
        own = Ramp(self.node, fed[fed.index(min(fed, key=lambda point: point.norm)) :])
        return own.decades < _FEWEST_DECADES or not own.is_geometric()

    def has_come_back_before(self) -> bool:
        """Whether it fell from such a height by degrees, and not as when a loop starts again."""
        first, peak = self.rise.points[0], self.rise.points[-1]
        norms = [p.norm for p in self.node.trend if p.execution_index <= first.execution_index]
        top = max(norms, default=0)
        if top * _SAME_HEIGHT < peak.norm:
            return False
        after = norms[norms.index(top) :]
        descent = list(takewhile(lambda norm: norm * _LARGE_ELEMENT > top, after))
        return _FEWEST_LAYERS <= len(descent) < len(after)

    def is_shot_again(self) -> bool:
        """Whether a secant or Newton step takes where it ends, and it then starts small again."""
        rare = (n for n in self.state if n.totals.count * _FEWEST_STEPS <= self.node.totals.count)
        divisions = (self.lineage.last(node) for node in rare if ops.is_a(node, "division"))
        if not any(each and each.outputs and not each.outputs[0].shape for each in divisions):
            return False
        peak = self.rise.points[-1]
        later = (p.norm for p in self.node.trend if p.execution_index > peak.execution_index)
        return any(norm * 10**_DECADES <= peak.norm for norm in later)

    def is_gathering(self) -> bool:
        """With n times the elements, each a sum of n times the terms, a norm gains n ** 1.5."""
        sizes = [self.rise.start(self.lineage).size, *(t.size for t in self.near_peak)]
        gained = 1.5 * math.log10(sizes[-1] / max(sizes[0], 1) or 1)
        return gained > 0 and self.rise.decades - gained < _FEWEST_DECADES

    def is_factorial(self) -> bool:
        """Whether a counter multiplies it from the start. An instability shows only later."""
        if self.rise.points[0].execution_index > _FEWEST_LAYERS:
            return False
        executions = self.lineage.executions
        products = (executions.get(n, ()) for n in self.state if ops.operation(n) == "Mul")
        calls = ([map(_number, e.arguments) for e in kept[:_FEWEST_LAYERS]] for kept in products)
        factors = (side for each in calls for side in zip(*each, strict=False))
        rises = ({after - before for before, after in pairwise(each)} for each in factors)
        return any(len(each) == 1 and min(each) > 0 and min(each) % 1 == 0 for each in rises)

    def is_escaping(self) -> bool:
        """Whether each element is iterated by itself, and the program asks which ran away."""
        stages = self.lineage.used_by(self.node, ops.ELEMENTWISE - ops.COMPARISONS)
        tests = (node.signatures[0].outputs for node in stages if ops.is_a(node, "comparison"))
        is_alone = self.node in stages and not any(ops.is_a(node, "product") for node in stages)
        return is_alone and any(size_of(mask) > 1 for masks in tests for mask in masks)

    def is_looked_out_for(self) -> bool:
        """That overflow is judged for itself."""
        own, lineage = {self.node, *self.state}, self.lineage
        contacts = [event for event in lineage.events("nonfinite") if "made" in event.details]
        overflows = [e for e in contacts if e.execution.node in own and e.details["made"]]
        if not overflows or ops.is_graph_node(self.node):
            return False
        met = {event.execution.node for event in contacts} & {*lineage.downstream(self.node)}
        return any("over" in event.details["silenced"] for event in overflows) or any(
            ops.is_a(node, "finite_test", "skips_nan") and not lineage.is_glance(node)
            for node in met
        )

    def is_rescaled(self) -> bool:
        """Whether it is divided by its own size afterwards, as a power iteration's vector is."""
        uses = self.lineage.uses(self.node)
        sizes = {use for use in uses if ops.is_a(use, "reduction")}
        ratios = (use for use in uses if ops.is_a(use, "division"))
        return any(sizes.intersection(self.lineage.producers(ratio)) for ratio in ratios)

    def is_tabulated(self) -> bool:
        """Whether it stores, pass by pass, a function of arrays that the loop does not change."""
        if not ops.is_store(self.node) or not is_operand(value := self.execution.arguments[2]):
            return False
        maker = self.lineage.maker(value)
        sources = [tensor_of(value).node, *self.lineage.upstream(tensor_of(value).node)]
        is_fed_back = self.node in sources or self.lineage.on_cycles(sources)
        return bool(maker and maker.inputs) and not is_fed_back

    def is_transform(self) -> bool:
        """A fast Fourier or Hadamard transform of n numbers multiplies the norm by sqrt(n)."""
        size = self.rise.start(self.lineage).size
        stages = self.rise.points[-1].execution_index - self.rise.points[0].execution_index
        return stages <= math.log2(size) and 2 * self.rise.decades <= math.log10(size) + 1e-3

    def explains(self, severity: Severity) -> Iterable[object]:
        return *self.lineage.downstream(self.node), *self.lineage.upstream(self.node)

    def finding(self, severity: Severity) -> Finding:
        return finding_at(
            self.rise.start(self.lineage),
            severity,
            "exploding",
            self.rise.sentence(),
            title=f"Values explode in {words.code(self.node)}",
            remedy=_RESCALE if self.is_layers else SMALLER_STEPS,
            evidence=self.rise.evidence(),
        )


def runaway_values(lineage: Lineage) -> Iterator[Fact | Finding]:
    nodes = lineage.run.nodes.values()
    repeated = [node for node in nodes if len(node.trend_norms) > _FEWEST_LAYERS]
    # A large view has no norm, and so no trend, but the state goes round through it.
    cyclic = lineage.on_cycles([node for node in nodes if node.totals.count > _FEWEST_LAYERS])
    # The node that hands its value to the next pass comes last, and is the one to name.
    state = [node for node in reversed(repeated) if node in cyclic or _is_variable(node)]
    state.sort(key=lambda node: (ops.is_backward(node), ops.operation(node) in _NAMED_LAST))
    moves = {node: widest_moves(lineage, node) for node in state}
    rising = (node for node in state if moves[node][0] >= 10**_FEWEST_DECADES)
    yield from filter(None, (_growth(lineage, node) for node in rising))
    covered: set[Node] = set()
    for node in (node for node in state if moves[node][1] >= 10**_DECADES):
        if node not in covered and (finding := _vanishing(lineage, node)):
            covered.update(lineage.downstream(node), lineage.upstream(node))
            yield finding
    yield from _across_layers(lineage)
    yield from _underflowing_products(lineage)


def _is_variable(node: Node) -> bool:
    return node.kind == "variable" or node.op_type == "ReadVariableOp"


def _growth(lineage: Lineage, node: Node) -> Growth | None:
    last = lineage.last(node)
    if last is None or not last.outputs:
        return None
    least = _LARGE_ELEMENT * math.sqrt(last.outputs[0].size)
    norms = [*node.trend_norms, last.outputs[0].norm or 0]
    start = next(filter(None, norms), 0)
    least = max(least, start * 10**_FEWEST_DECADES)
    late = norms[len(norms) * 3 // 5 :]
    if max(norms) < _LARGE and max(late) < max(least, 2 * min(late)):
        return None  # it is neither large nor under way
    rise = ramp(lineage, node, 1)
    if not rise or len(rise.points) < _FEWEST_LAYERS:
        return None
    peak = rise.points[-1]
    is_large = rise.decades >= _DECADES and peak.norm >= _LARGE
    # A smaller rise must be measured from the start, and still be going when the loop ends.
    is_under_way = (
        peak.norm >= least
        and len(rise.points) >= _FEWEST_STEPS
        and peak.execution_index >= 0.9 * last.index
        and rise.decades >= _FEWEST_DECADES
        and rise.is_geometric(_UNDIMINISHED)
    )
    return Growth(lineage, last, rise) if is_large or is_under_way else None


def _vanishing(lineage: Lineage, node: Node) -> Finding | None:
    """Residuals and rates shrink by design. A signal that layers multiply away does not."""
    last = lineage.last(node)
    cycle = _cycle(lineage, last.outputs[0]) if last and last.outputs else []
    stages = (node, *lineage.upstream(node, _SCALINGS | {"Add", "Sub"}))
    has_layers = any(ops.operation(stage) in ops.PRODUCTS for stage in stages)
    if not has_layers and last and any(tensor.norm for tensor in last.outputs[:1]):
        return None  # nor has it underflowed
    if cycle and not (
        _is_layers(lineage, cycle) or any(_factor_varies(lineage, *link) for link in cycle)
    ):
        return None  # without looking at every kept tensor
    fall = ramp(lineage, node, -1)
    if not fall or fall.decades < _DECADES:
        return None
    kept = _kept_in(lineage, fall)
    path = _cycle(lineage, kept[-1]) if kept else []
    if _is_layers(lineage, path):
        return finding_at(
            fall.start(lineage),
            "warning",
            "vanishing",
            fall.sentence(),
            title=f"Values vanish in {words.code(node)}",
            remedy=_RESCALE,
            evidence=fall.evidence(),
        )
    if not any(_factor_varies(lineage, execution, carried) for execution, carried in path):
        return None
    later = (t for t in lineage.outputs(node) if t.index > fall.points[-1].execution_index)
    zero = next((t for t in later if t.value is not None and not t.value.any()), None)
    if zero is None or lineage.outputs(node)[-1].norm:
        return None
    return finding_at(
        zero,
        "warning",
        "vanishing",
        f"{fall.sentence()} It then underflows {zero.dtype}, and stays at zero.",
        title=f"A running product underflows to zero in {words.code(node)}",
        remedy=STAY_IN_LOGS,
        count=zero.size,
        first_index=(0,) * len(zero.shape),
        evidence=fall.evidence(),
    )


def _kept_in(lineage: Lineage, stretch: Ramp) -> Sequence[Tensor]:
    first, last = stretch.points[0].execution_index, stretch.points[-1].execution_index
    kept = lineage.outputs(stretch.node)
    start, stop = (bisect_right(kept, at, key=lambda tensor: tensor.index) for at in (first, last))
    return LazyList(kept.__getitem__, range, start, stop)


def _fed_back(lineage: Lineage, peak: Tensor, since: int) -> list[TrendPoint]:
    """The results of its node from index `since` on that led to a tensor; none if not known."""
    kept = lineage.outputs(peak.node)
    at = bisect_right(kept, since, key=lambda tensor: tensor.index)
    earliest = kept[at - 1].execution_id if at else 0
    found, seen = [peak], {peak}
    for tensor in found:
        maker, node = lineage.maker(tensor), tensor.node
        is_made = node.kind == "op" and node.op_type != "Changed" and not ops.is_graph_node(node)
        if maker is None or not is_made or len(found) > _MOST_ANCESTORS:
            return []
        new = {t for t in (*maker.inputs, *maker.writes_read) if t.execution_id >= earliest} - seen
        seen |= new
        found += new
    return sorted(
        TrendPoint(t.index, t.step, t.norm) for t in found if t.node is peak.node and t.norm
    )


def _number(argument: Argument) -> float:
    """The size of a scalar; NaN for anything else."""
    if isinstance(argument, Tensor) and argument.value is not None and not argument.shape:
        argument = argument.value.item()
    return abs(argument) if isinstance(argument, int | float) else math.nan


def _is_signed(tensors: list[Tensor]) -> bool:
    """Populations and probabilities are not. With no value kept, they cannot be told apart."""
    summaries = [summary for tensor in tensors if (summary := tensor.summary)]
    if not summaries or any("complex" in tensor.dtype for tensor in tensors):
        return True
    return any(each.negative for each in summaries) and any(each.positive for each in summaries)


def _signal(execution: Execution) -> list[Tensor]:
    """The operands through which a signal is only scaled, latest first."""
    op = ops.operation(execution.node)
    operands = operands_in(data_arguments(execution))
    tensors = [each if isinstance(each, Tensor) else each.write for each in operands]
    if op in ("Add", "Sub"):  # only a bias of zeros leaves the signal alone
        tensors = [tensor for tensor in tensors if tensor.norm != 0]
        return tensors if len(tensors) == 1 else []
    return sorted(tensors, key=lambda t: -t.execution_id) if op in _SCALINGS else []


def _cycle(lineage: Lineage, tensor: Tensor) -> list[tuple[Execution, Tensor]]:
    """The ops that scale a node's previous result into this one, each with the operand carried."""
    paths: list[tuple[Tensor, list[tuple[Execution, Tensor]]]] = [(tensor, [])]
    seen = set()
    for current, path in paths:
        if len(path) < _LONGEST_LAYER and (execution := lineage.maker(current)):
            for operand in _signal(execution):
                if operand.node is tensor.node:
                    return [*path, (execution, operand)]
                is_signal = operand.norm is not None or "float" in operand.dtype  # a large view
                if is_signal and operand not in seen:
                    seen.add(operand)
                    paths.append((operand, [*path, (execution, operand)]))
    return []


def _is_layers(lineage: Lineage, path: list[tuple[Execution, Tensor]]) -> bool:
    """Whether a cycle is a network's: weights and an activation, or signed ones that vary."""
    products = [step for step in path if ops.operation(step[0].node) in ops.PRODUCTS]
    if products and any(ops.operation(execution.node) in ops.ACTIVATIONS for execution, _ in path):
        return True
    kept = [each.outputs[0] for each, _ in products if each.outputs[0].summary]
    return bool(kept) and _is_signed(kept) and any(_factor_varies(lineage, *step) for step in path)


def _factor_varies(lineage: Lineage, execution: Execution, carried: Tensor) -> bool:
    if ops.operation(execution.node) not in ops.PRODUCTS | {"Mul"}:
        return False
    kept = [each for each in lineage.executions[execution.node][:50] if len(each.inputs) == 2]
    if len(execution.inputs) != 2 or execution.inputs[0] is execution.inputs[1]:
        return False
    side = int(execution.inputs[0] is carried or carried in execution.writes_read[:1])
    return len({each.inputs[side].norm for each in kept[1:]}) > 1


def _across_layers(lineage: Lineage) -> Iterator[Finding]:
    """Layers that are written out one by one, as in a graph, each a node of its own."""
    products = lineage.of_type(ops.PRODUCTS)
    if len(products) < _FEWEST_LAYERS:
        return
    # Their last results are judged, since training may have mended a poor start.
    outputs = [t for last in map(lineage.last, products) if last for t in last.outputs if t.norm]
    if all(abs(level(tensor)) <= 3 for tensor in outputs):
        return
    chains: dict[tuple[Tensor, int], tuple[Tensor, int]] = {}  # the first layer, and how many
    for tensor in sorted(outputs, key=lambda t: t.execution_id):
        before = _previous_layer(lineage, tensor)
        if before and abs(change := level(tensor) - level(before)) >= math.log10(2):
            direction = 1 if change > 0 else -1
            first, depth = chains.get((before, direction), (before, 1))
            chains[tensor, direction] = first, depth + 1
    for direction, kind, verb in ((1, "exploding", "explode"), (-1, "vanishing", "vanish")):
        found = [
            (depth, first, last)
            for (last, way), (first, depth) in chains.items()
            if way == direction and depth >= _FEWEST_LAYERS and direction * level(last) > 3
            if abs(level(last) - level(first)) >= _DECADES
        ]
        # Of equally deep chains the first is the forward pass; the others end in its gradients.
        if not found:
            continue
        depth, first, last = max(found, key=lambda each: each[0])
        if _is_signed([last]):
            rate = 10 ** (abs(level(last) - level(first)) / (depth - 1))
            sizes = " to ".join(words.roughly(10 ** level(each)) for each in (first, last))
            yield finding_at(
                lineage.outputs(last.node)[0],
                "warning",
                kind,
                f"Over {depth} layers, from {words.code(first.node)} to {words.code(last.node)}, "
                f"the typical value goes from {sizes}: about {words.roughly(rate)}x a layer.",
                title=f"Values {verb} across layers",
                remedy=_RESCALE,
                evidence={"factor": rate, "per": "layer"},
            )


def _previous_layer(lineage: Lineage, tensor: Tensor) -> Tensor | None:
    found = [tensor]
    for current in found:
        execution = lineage.maker(current)
        if execution is None or len(found) > _LONGEST_LAYER:
            return None
        is_sum = ops.operation(execution.node) == "Add"
        for operand in execution.inputs if is_sum else _signal(execution):
            if ops.operation(operand.node) in ops.PRODUCTS:
                return operand if operand.norm else None
            found.append(operand)
    return None


def _underflowing_products(lineage: Lineage) -> Iterator[Finding]:
    for node in lineage.of_type({"Prod"}):
        for execution in lineage.executions.get(node, ()):
            if not execution.outputs or not execution.inputs or execution.outputs[0].norm != 0:
                continue
            result, factors = execution.outputs[0], tensor_of(execution.inputs[0]).value
            if result.value is None or factors is None or not factors.size or not factors.all():
                continue
            if (zeros := np.asarray(result.value == 0)).any():
                yield finding_at(
                    result,
                    "warning",
                    "vanishing",
                    f"None of its {factors.size:,} factors is zero, but the product is too small "
                    f"for {result.dtype}.",
                    title=f"{words.code(node)} underflows to zero",
                    remedy="Add logarithms instead of multiplying.",
                    count=int(zeros.sum()),
                    first_index=tuple(first_index(zeros)),
                )
                break

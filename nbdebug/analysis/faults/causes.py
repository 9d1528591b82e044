"""The chain of earlier values behind a NaN or an Inf."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nbdebug import ops
from nbdebug.analysis.faults import reasons, words
from nbdebug.analysis.faults.elements import (
    INF,
    ZERO,
    Element,
    Spot,
    Trait,
    elements_of,
    position_in_target,
    trace,
)
from nbdebug.analysis.faults.lineage import (
    Lineage,
    finding_at,
    is_operand,
    target_of,
    tensor_of,
)
from nbdebug.analysis.faults.origins import Origin, Way, bad_elements
from nbdebug.analysis.faults.shapes import empty_cause
from nbdebug.analysis.faults.trends import growth_before
from nbdebug.analysis.findings import Finding
from nbdebug.run.health import first_index
from nbdebug.run.model import Execution, Tensor

_STATES = {
    "inf": "passes the inf on",
    "zero": "is zero",
    "negative": "is negative",
    "out_of_range": "is out of range",
}
_STORES = _STATES | {
    "zero": "stores zero",
    "negative": "stores a negative number",
    "out_of_range": "stores a number that is out of range",
}
_UNDERFLOWERS = ops.EXPONENTIALS | ops.members("power")
_UNDERFLOWERS |= {"Mul", "RealDiv", "Pow", "Square", "Cast", "Softmax"}
STAY_IN_LOGS = "Work in logs, or rescale as you go, so that small numbers do not round to zero."
SHIFT = "Subtract the maximum before `exp`: `np.exp(x - x.max(axis=-1, keepdims=True))`."
SMALLER_STEPS = "The iteration diverges: use a smaller step or learning rate, or scale the inputs."


class Story(NamedTuple):
    """The causes of a bad value, nearest first, with the best remedy and a line on its start."""

    causes: tuple[Finding, ...] = ()
    remedy: str = ""
    start: str = ""


def story_of(origin: Origin, parents: list[Origin]) -> Story:
    """`parents` are the origins of the infs that reach a NaN's op."""
    reason, lineage = reasons.reason_for(origin), origin.lineage
    culprit, trait = reason.culprit, reason.trait
    if trait is None and (origin.way is Way.OVERFLOW or origin.has_huge_operand):
        return _growth(origin, reason.remedy)
    if culprit is None or trait is None or not is_operand(culprit.argument):
        return Story((), reason.remedy)
    if trait is reasons.EMPTY:
        return Story(_emptiness(lineage, tensor_of(culprit.argument)), reason.remedy)
    operand = culprit.argument
    if isinstance(operand, Tensor) and operand.value is None and trait is not INF:
        operand = replace(operand, value=culprit.array)  # the event kept what the Run did not
    chain = trace(lineage, operand, culprit.at, trait)
    if trait is INF:
        return _from_inf(origin, chain, parents)
    if not chain and _was_changed_unseen(culprit, trait):
        name = words.label(origin.execution, culprit.argument)
        made = lineage.line_of(tensor_of(culprit.argument).node, origin.node)
        start = f"`{name}` was not so on {made}: a write that was not recorded has changed it."
        return Story((), reason.remedy, start)
    if not chain:  # its value was not kept, but where it came from is known
        chain = [Spot(tensor_of(culprit.argument), None)]
    causes = [stage(spot, trait) for spot in _waypoints(chain)]
    root = stage(chain[-1], trait)
    why, remedy = why_zero(lineage, chain[-1]) if trait is ZERO else ("", "")
    why = why or _stored_element(lineage, chain[-1])
    root = replace(root, message=words.sentences(root.message, why))
    # Data is full of zeros. Where nothing explains this one, a total of zero says more.
    totals = [spot for spot in chain if ops.operation(spot.tensor.node) in ops.REDUCTIONS]
    is_data = trait is ZERO and not why and not ops.is_store(chain[-1].tensor.node)
    first, told = (totals[0], stage(totals[0], trait)) if is_data and totals else (chain[-1], root)
    place, code = lineage.line_of(first.tensor.node, origin.node), words.code(first.tensor.node)
    start = f"It starts on {place}: {code}{told.message.removeprefix('It')}"
    if first.tensor.node.kind == "feed" and not ops.is_graph_node(first.tensor.node):
        start = f"It starts with an input: {code}{told.message.removeprefix('It')}"
    if "is_inside_call" in first.tensor.node.attributes:
        what = first.tensor.node.expression
        start = f"The trail ends in the jitted call: {what}{told.message.removeprefix('It')}"
    causes = [words.told(each) if each == told else each for each in (*causes, root)]
    return Story(tuple(causes), remedy or reason.remedy, start)


def _was_changed_unseen(culprit: Element, trait: Trait) -> bool:
    """Whether an element had the trait as the op read it, and not as it was last recorded."""
    tensor, at = culprit.argument, culprit.at
    if not isinstance(tensor, Tensor) or tensor.value is None or culprit.value is None:
        return False
    if at is None or len(at) != tensor.value.ndim or tensor.value.dtype.kind not in "biufc":
        return False
    return bool(trait.test(culprit.value)) and not trait.test(tensor.value[at])


def as_cause(origin: Origin) -> Finding:
    return finding_at(
        origin.tensor,
        "note",
        origin.kind,
        reasons.reason_for(origin).sentence,
        count=origin.count,
        first_index=origin.position,
        operands=reasons.operands(origin),
    )


def _from_inf(nan: Origin, chain: list[Spot], parents: list[Origin]) -> Story:
    lineage = nan.lineage
    root = _origin_at(lineage, chain[-1], parents) if chain else None
    root = root or next(iter(parents), None)
    if root is None:
        return Story(tuple(stage(spot, INF) for spot in chain[:1]))
    if root.way is Way.WRITTEN:
        root = _narrowed(root, nan)
    cause = as_cause(root)
    deeper = story_of(root, [])
    stages = [stage(spot, INF) for spot in _waypoints(chain) if spot.tensor is not root.tensor]
    grew = next((each.message for each in deeper.causes if each.kind == "exploding"), "")
    lead = "The inf comes from" if deeper.start and not grew else "It starts on"
    start = f"{lead} {lineage.line_of(root.node, nan.node)}: {cause.message}"
    remedy = _remedy_for_pair(nan, root) or deeper.remedy
    if grew and remedy != SMALLER_STEPS:
        remedy += " The growth also suggests too large a step or learning rate."
    return Story(
        (*stages, words.told(cause), *deeper.causes), remedy, words.sentences(start, deeper.start)
    )


def _origin_at(lineage: Lineage, spot: Spot, parents: list[Origin]) -> Origin | None:
    """The origin where a trace ended, which may be a later execution than the one noted."""
    for parent in parents:
        if parent.tensor is spot.tensor:
            return parent
    execution = lineage.maker(spot.tensor)
    noted = next((parent for parent in parents if parent.node is spot.tensor.node), None)
    return noted.at(execution) if execution and noted else None


def _narrowed(marker: Origin, nan: Origin) -> Origin:
    """Of a mask's infs, only those that became NaN are a cause."""
    infs, nans = marker.tensor.value, nan.tensor.value
    if infs is None or nans is None or infs.shape != nans.shape:
        return marker
    both = np.isinf(infs) & np.isnan(nans)
    if not both.any():
        return marker
    return replace(marker, count=int(both.sum()), first=tuple(first_index(both)))


def _remedy_for_pair(nan: Origin, inf: Origin) -> str:
    if inf.op == "Exp" and nan.op == "RealDiv":
        is_summed = any(ops.operation(t.node) == "Sum" for t in nan.execution.inputs)
        return SHIFT if is_summed else "Write the ratio with `exp(-x)`, or use `expit` or `tanh`."
    if inf.op == "Log" and nan.op == "Mul":
        return (
            "Multiplying by zero does not guard a log: clip its operand, "
            "or use `np.where` or `scipy.special.xlogy`."
        )
    if inf.way is Way.WRITTEN and nan.op in ("Sub", "Softmax", "LogSoftmax"):
        return "Every value here is the inf marker: skip such rows, or use a large finite number."
    if inf.way is Way.WRITTEN:
        return "Apply the marker with `np.where` instead of arithmetic, or use a large finite one."
    return ""


def _growth(origin: Origin, remedy: str) -> Story:
    if origin.op == "Exp" and any(
        ops.operation(node) == "Sum" for node in origin.lineage.readers(origin.node)
    ):
        remedy = SHIFT
    inputs, call = origin.execution.inputs, origin.node.attributes.get("jitted")
    if call:  # only the call itself has run before
        calls = origin.lineage.kept(origin.lineage.run.nodes[call])
        later = next((each for each in calls if each.id > origin.execution.id), None)
        inputs = (
            tuple(t for t in later.inputs if "jitted" not in t.node.attributes) if later else ()
        )
    found = (growth_before(origin.lineage, tensor) for tensor in inputs)
    growth = next(filter(None, found), None)
    if growth is None:
        return Story((), remedy)
    # The state that grows may overflow first in something worked out from it, such as a loss.
    before = list(origin.lineage.upstream(origin.node))
    is_fed_back = bool(origin.lineage.on_cycles(before)) or ops.is_graph_node(origin.node)
    is_divergence = is_fed_back and origin.op not in ops.EXPONENTIALS
    return Story((words.told(growth),), SMALLER_STEPS if is_divergence else remedy, growth.message)


def _waypoints(chain: list[Spot]) -> list[Spot]:
    """A few stages short of the root: the nearest that computed something."""
    computed = [s for s in chain[:-1] if ops.operation(s.tensor.node) not in ops.MOVES]
    return list({spot.tensor.node: spot for spot in reversed(computed[:2])}.values())[::-1]


def stage(spot: Spot, trait: Trait) -> Finding:
    tensor = spot.tensor
    details: dict[str, Any] = {"evidence": {} if spot.at is None else {"at": list(spot.at)}}
    if trait is INF:
        details["count"], details["first_index"] = bad_elements(tensor, "inf")
    elif tensor.value is not None and (mask := np.asarray(trait.test(tensor.value))).any():
        details["count"], details["first_index"] = int(mask.sum()), tuple(first_index(mask))
    message = f"It {(_STORES if ops.is_store(tensor.node) else _STATES)[trait.kind]}"
    if spot.value is not None and trait.kind in ("negative", "out_of_range"):
        message += f", {words.readably(spot.value)}"
    if spot.at and not _is_stored_part(tensor):
        message += f" at {words.position(tensor, spot.at)}"
    ending = (
        "."
        if trait is INF or tensor.value is not None or tensor.table
        else " (its value was not kept)."
    )
    return finding_at(tensor, "note", trait.kind, message + ending, **details)


def _is_stored_part(tensor: Tensor) -> bool:
    """Its own positions are those of no array that the program has."""
    roles = ops.roles(tensor.node, tensor.node.attributes.get("arguments", ()))
    return roles.is_part and not tensor.layout.container


def _stored_element(lineage: Lineage, spot: Spot) -> str:
    """A sentence that names the element of the target, if the store's index was kept."""
    write = lineage.maker(spot.tensor) if _is_stored_part(spot.tensor) else None
    target = target_of(write) if write else None
    if write is None or target is None or spot.at is None or tensor_of(target).layout.container:
        return ""
    if len(spot.tensor.shape) and spot.tensor.size == tensor_of(target).size:
        return ""  # after `a.flat[i] = v` the result is all of `a`, and not the part
    at = position_in_target(write, spot.at)
    return "" if at is spot.at else f"The element is `{words.label(write, target)}{list(at)}`."


def why_zero(lineage: Lineage, spot: Spot) -> tuple[str, str]:
    """A sentence and a remedy."""
    why, remedy = _why_zero(lineage, spot)
    return words.sentences(_stored_element(lineage, spot), why), remedy


def _why_zero(lineage: Lineage, spot: Spot) -> tuple[str, str]:
    execution = lineage.maker(spot.tensor)
    if execution is None or spot.at is None:
        return "", ""
    op = ops.operation(execution.node)
    if op in ("std", "var", "ptp"):
        return "The values do not vary.", "Leave constant columns out, or divide them by 1."
    terms = elements_of(execution, spot.at)
    known = [term.array if term.value is None else term.value for term in terms]
    if op == "Sub":
        equal = next((term.value for term in reversed(terms) if term.value is not None), None)
        return ("" if equal is None else f"Both terms are exactly {words.exactly(equal)}."), ""
    factors: list[Any] = known if op in ops.ELEMENTWISE else known[:1]
    if op not in _UNDERFLOWERS or not factors or any(each is None for each in factors):
        return "", ""
    if not all(np.isfinite(each).all() for each in factors):
        return "An operand is infinite.", ""
    if "float" in spot.tensor.dtype and all(np.all(each) for each in factors):
        return f"It underflows {spot.tensor.dtype}.", STAY_IN_LOGS
    return "", ""


def _emptiness(lineage: Lineage, tensor: Tensor) -> tuple[Finding, ...]:
    def empty_input(execution: Execution, _: Tensor) -> Tensor | None:
        return next((each for each in execution.inputs[:1] if not each.size), None)

    chain = lineage.back(tensor, empty_input)
    return tuple(map(empty_cause, dict.fromkeys([chain[0], chain[-1]])))

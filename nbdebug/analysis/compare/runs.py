"""Comparing two Runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from types import EllipsisType

from nbdebug.analysis.compare.by_value import are_of_different_libraries, pair_by_value
from nbdebug.analysis.compare.judge import judge, not_kept
from nbdebug.analysis.compare.pairing import pair_nodes
from nbdebug.analysis.compare.result import Change, Comparison, Difference
from nbdebug.run.model import Argument, Node, Tensor
from nbdebug.run.run import Run
from nbdebug.run.withheld import STAND_IN

_MOST_READERS = 3


def compare_runs(a: Run, b: Run, tolerance: float | None) -> Comparison:
    pairs = pair_nodes(a, b)
    is_port = are_of_different_libraries(a, b)
    by_value = pair_by_value(a, b, pairs) if is_port else {}
    pairs |= by_value
    rows = _rows(a, b, pairs, tolerance)
    if tolerance is None and not is_port:
        _count_exact_changes(rows, a, b)
    if all(row.status != "differs" for row in rows):
        _count_changed_variables(rows, a, b, tolerance)
    comparison = Comparison(rows, sources=(a.sources, b.sources), aliases=a.aliases | b.aliases)
    if first := comparison.first_divergence:
        rows[rows.index(first)] = _explained(first, [] if is_port else rows, a, b)
    comparison.notes = [*_endings(a, b), *_gaps(comparison, pairs)]
    if by_value:
        comparison.notes.append(
            f"The runs use different libraries, so {len(by_value):,} of the nodes were paired by "
            "their values."
        )
    if all(any(node.totals.nanos for node in run.nodes.values()) for run in (a, b)):
        _add_costs(comparison, a, b, pairs)
    return comparison


def _rows(a: Run, b: Run, pairs: dict[Node, Node], tolerance: float | None) -> list[Difference]:
    """In a's order, with each tensor that only b has after the one that it followed."""
    in_a, in_b = ([t for t in run.all_tensors if t.node.kind != "earlier"] for run in (a, b))
    waiting = {(tensor.node, tensor.slot, _turn(tensor)): tensor for tensor in in_b}
    repeats = Counter((t.node, t.slot, _turn(t)) for t in (*in_a, *in_b) if t.task)
    for key in (key for key, count in repeats.items() if count > 1):
        waiting.pop(key, None)
    rows, places = [], {}
    for at, tensor in enumerate(in_a):
        partner = pairs.get(tensor.node)
        is_known = repeats[tensor.node, tensor.slot, _turn(tensor)] < 2
        if (
            partner
            and is_known
            and (other := waiting.pop((partner, tensor.slot, _turn(tensor)), None))
        ):
            places[other] = at
            rows.append((at, judge(tensor, other, tolerance)))
        else:
            rows.append((at, _alone(tensor, None, partner)))
    partners, at = {right: left for left, right in pairs.items()}, -1
    for tensor in in_b:
        at = places.get(tensor, at)
        if tensor not in places:
            rows.append((at, _alone(None, tensor, partners.get(tensor.node))))
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


def _turn(tensor: Tensor) -> object:
    """Which of its node's executions it is. Tasks run in another order each time."""
    task = tensor.task
    return (task.key, *(each.number for each in tensor.passes[1:])) if task else tensor.index


def _alone(a: Tensor | None, b: Tensor | None, partner: Node | None) -> Difference:
    row = Difference(a, b, "only_a" if a else "only_b")
    if row.tensor.task:
        return not_kept(a, b, "worker")
    if partner is None:
        return row
    count = partner.totals.count
    if row.index >= count:
        return replace(row, reason=f"the other side ran it {count:,} time{'s' * (count != 1)}")
    if partner.signatures and all(len(s.outputs) <= row.tensor.slot for s in partner.signatures):
        return row
    return not_kept(a, b, "thinned")


def _count_exact_changes(rows: list[Difference], a: Run, b: Run) -> None:
    """Rounding cannot explain a changed input, weight or constant, however small the change."""
    is_first = True
    for at, row in enumerate(rows):
        if row.a is None or row.b is None:
            continue
        if row.status == "same":
            # The tensor of a store is the part written, which may now go somewhere else.
            if row.b.node.callee == "operator.setitem" and _changed_place(row, a, b):
                rows[at] = replace(row, status="differs", reason="it is written to another place")
            continue
        if row.status == "close" and row.differing and row.a.dtype == row.b.dtype:
            # A plain number that the program worked out may carry an earlier rounding.
            is_edited = is_first or row.a.node.expression != row.b.node.expression
            if row.b.node.kind != "op" or (is_edited and _changed_constant(row, a, b)):
                rows[at] = replace(row, status="differs")
        is_first = is_first and row.status == "not_kept"


def _count_changed_variables(
    rows: list[Difference], a: Run, b: Run, tolerance: float | None
) -> None:
    """An added or removed line that nothing reads may still change what a variable ends as."""
    if a.stop or a.failure or b.stop or b.failure:
        return
    alone = {row.tensor: at for at, row in enumerate(rows) if row.status in ("only_a", "only_b")}
    for name, old in a.variables.items():
        new = b.variables.get(name)
        if new is not None and (at := alone.get(new, alone.get(old))) is not None:
            row = judge(old, new, tolerance)
            if row.status == "differs":
                reasons = filter(None, [row.reason, f"`{name}` ends with another value"])
                rows[at] = replace(row, reason="; ".join(reasons))


def _changed_constant(row: Difference, a: Run, b: Run) -> str:
    """ "0.1 → 0.2", for the first plain argument that differs between two calls of one op."""
    if row.a is None or row.b is None or row.a.op_type != row.b.op_type:
        return ""
    before, after = a.execution(row.a.execution_id), b.execution(row.b.execution_id)
    if before is None or after is None:
        return ""
    old, new = (list(_constants(execution.arguments)) for execution in (before, after))
    if len(old) != len(new):
        return ""
    return next((f"{x} → {y}" for x, y in zip(old, new, strict=True) if _differ(x, y)), "")


def _changed_place(row: Difference, a: Run, b: Run) -> bool:
    assert row.a is not None and row.b is not None
    before, after = a.execution(row.a.execution_id), b.execution(row.b.execution_id)
    if before is None or after is None:
        return False
    old, new = (list(_constants(execution.arguments[1:2])) for execution in (before, after))
    return len(old) != len(new) or any(map(_differ, old, new))


def _differ(old: str | None, new: str | None) -> bool:
    return old is not None and new is not None and old != new


def _constants(argument: Argument) -> Iterator[str | None]:
    """None for a string that a saved Run withheld, whose stand-in means nothing in another Run."""
    if type(argument) in (tuple, list):
        for item in argument:
            yield from _constants(item)
    elif isinstance(argument, str) and STAND_IN.fullmatch(argument):
        yield None
    elif argument is None or isinstance(
        argument, int | float | complex | str | slice | EllipsisType
    ):
        yield repr(argument)


def _explained(first: Difference, rows: list[Difference], a: Run, b: Run) -> Difference:
    """The first divergence, with what can be said of its cause and of what it reaches."""
    assert first.a is not None and first.b is not None
    reasons = [first.reason]
    if change := _changed_constant(first, a, b):
        reasons.append(f"an argument changed: {change}")
    unpaired = {row.tensor for row in rows if row.status in ("only_a", "only_b")}
    for side, run, tensor in (("second", b, first.b), ("first", a, first.a)):
        execution = run.execution(tensor.execution_id)
        sources = (*execution.inputs, *execution.writes_read) if execution else ()
        if source := next((one for one in sources if one in unpaired), None):
            code = source.node.expression or source.name
            reasons.append(f"it reads `{code}`, which only the {side} run has")
    readers = [node.name for node in b.nodes.values() if first.b.name in node.inputs]
    return replace(
        first,
        reason="; ".join(filter(None, reasons)),
        readers=tuple(readers[:_MOST_READERS]) if first.b.node.kind != "op" else (),
    )


def _endings(a: Run, b: Run) -> Iterator[str]:
    for side, run in (("first", a), ("second", b)):
        if run.failure:
            yield f"The {side} run ended early, with {run.failure.type_name}."
        elif run.stop and run.stop.by_stepper:
            yield f"The {side} run ends with the step that the stepper replayed."
        elif run.stop:
            yield f"The {side} run was stopped early, by {run.stop.filter_name or '-t'}."


def _gaps(comparison: Comparison, pairs: dict[Node, Node]) -> Iterator[str]:
    """What a long run dropped on both sides has no row, and may hide an earlier divergence."""
    lefts = {left: left for left in pairs} | {right: left for left, right in pairs.items()}
    rows = (row for row in comparison if row.status not in ("only_a", "only_b"))
    seen = {(lefts[t.node], row.index) for row in rows if (t := row.a or row.tensor).node in lefts}
    with_outputs = {node for node, _ in seen}
    shared = sum(min(node.totals.count, pairs[node].totals.count) for node in with_outputs)
    if shared > len(seen):
        yield f"{shared - len(seen):,} executions were thinned out of both runs, and have no row."
    first = comparison.first_divergence
    if first is None or first.a is None:
        return
    earlier = comparison.rows[: comparison.rows.index(first)]
    is_unknown = any(row.status == "not_kept" and _is_data(row) for row in earlier)
    counted = sum(1 for row in earlier if row.a and row.a.node is first.a.node and row.b)
    if is_unknown or counted < first.index:
        yield "Some earlier values were not kept, so the runs may have parted before this."


def _is_data(row: Difference) -> bool:
    return row.tensor.missing not in ("uninitialized", "handle")


def _add_costs(comparison: Comparison, a: Run, b: Run, pairs: dict[Node, Node]) -> None:
    comparison.nanos = Change(*(sum(n.totals.nanos for n in run.nodes.values()) for run in (a, b)))
    comparison.peak_bytes = Change(a.peak.nbytes, b.peak.nbytes)
    before = {right: left.totals.nanos for left, right in pairs.items()}
    times = {name: Change(before.get(node, 0), node.totals.nanos) for name, node in b.nodes.items()}
    for name, node in a.nodes.items():
        if node not in pairs and node.totals.count:
            times[f"{name} (removed)"] = Change(node.totals.nanos, 0)
    comparison.node_nanos = dict(sorted(times.items(), key=lambda it: -abs(it[1].b - it[1].a)))

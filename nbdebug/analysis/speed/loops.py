"""A Python loop over arrays so small that the time goes on calling NumPy, not on arithmetic."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import function_of, size_of
from nbdebug.analysis.speed.doubts import doubt_about
from nbdebug.analysis.speed.flow import Flow, may_write, mention, one_line, sample
from nbdebug.analysis.speed.passes import Body, Dependence
from nbdebug.analysis.speed.rewrites import rewrite
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.analysis.syntax import syntax_in, syntax_of
from nbdebug.run.model import Argument, Execution, Loop, Node, Opaque, Tensor
from nbdebug.run.source import Frame

_TINY = 256  # elements
_OVERHEAD = 2_000  # elements that NumPy gets through in the time that one call costs
_FEWEST_PASSES = 16
_FEWEST_CALLS = 500  # of one op
_NOTABLE_OPS = 4_000
_MATERIAL_OPS = 10_000
_INDEXING = ("getitem", "setitem")
# What an op costs, counted in simple calls, besides the elements that it goes through.
_CALL_COSTS = {"reduction": 3, "linalg": 10}
_WORTH_HOISTING = 0.1  # of the loop's cost
_SAMPLE = 16  # executions

_COMPILE = "A compiler such as numba removes that overhead"
_SIDE_BY_SIDE = "Independent cases can also run side by side, along a new axis."

Repeater: TypeAlias = Loop | tuple[Frame, ...]
Widths: TypeAlias = dict[Node, int]  # the most elements that one call of each op touches


def loops_over_tiny_arrays(flow: Flow) -> Iterator[Finding]:
    """One finding, for the loop with most to gain. It names the other loops."""
    if flow.run.execution_count < _NOTABLE_OPS:
        return
    found = []
    for repeater, nodes in _by_repeater(flow).items():
        if sum(node.totals.count for node in nodes) < _NOTABLE_OPS:
            continue
        widths = {node: _width(node) for node in nodes}
        tiny = [node for node in nodes if function_of(node) and widths[node] <= _TINY]
        calls = sum(node.totals.count for node in tiny)
        if calls < _NOTABLE_OPS or max(node.totals.count for node in tiny) < _FEWEST_CALLS:
            continue
        if sum(widths[node] * node.totals.count for node in nodes) <= calls * _OVERHEAD:
            found.append(_finding(flow, repeater, widths, tiny))
    if not found:
        return
    gain = "nanos" if flow.run.line_costs else "array_ops"
    first = max(found, key=lambda one: (one.severity == "warning", one.evidence[gain]))
    alike = {f.line for f in found if (f.severity, f.file) == (first.severity, first.file)}
    lines = ", ".join(map(str, sorted(filter(None, alike - {first.line}))))
    also = lines and f" The same goes for line{'s' * (',' in lines)} {lines}."
    yield replace(first, message=first.message + also)


def _by_repeater(flow: Flow) -> dict[Repeater, list[Node]]:
    """Nodes by their innermost long loop. A comprehension or a callback goes by its line."""
    groups: dict[Repeater, list[Node]] = {}
    for node in flow.ops:
        if node.totals.count >= _FEWEST_PASSES and ops.is_captured(node):
            first = flow.first(node)
            loops = [one.loop for one in first.passes] if first else []
            long_loops = [loop for loop in loops if loop.passes >= _FEWEST_PASSES]
            groups.setdefault(long_loops[-1] if long_loops else node.stack[:1], []).append(node)
    return groups


def _only_picks(node: Node) -> bool:
    """Whether it indexes or gives a view. A scalar result allocates nothing either."""
    gives_array = any(layout.shape for layout in node.signatures[0].outputs)
    return function_of(node) in _INDEXING or (gives_array and not node.totals.allocated_bytes)


def _width(node: Node) -> int:
    """A view touches only the part that it picks."""
    layouts = {layout for each in node.signatures for layout in each.outputs}
    if not _only_picks(node):
        layouts.update(layout for each in node.signatures for layout in each.inputs)
    mean_output = node.totals.allocated_bytes // (8 * node.totals.count)
    return max([mean_output, *map(size_of, layouts)])


def _finding(flow: Flow, repeater: Repeater, widths: Widths, tiny: list[Node]) -> Finding:
    count = sum(node.totals.count for node in tiny)
    nanos = flow.costs.nanos_around(tiny)
    anchor, place = _locate(flow, tiny)
    calls, width = anchor.totals.count, max(widths[node] for node in tiny)
    what = f"`{place['expression']}`" if "expression" in place else mention(anchor)
    arrays = f"arrays of at most {width} elements" if width > 1 else "single elements"
    body = _body(flow, repeater, list(widths))
    dependence = body.dependence() if body else Dependence("unknown")
    if body and dependence.kind == "independent" and (doubt := doubt_about(body)):
        dependence = Dependence("unknown", ast.unparse(doubt).partition("\n")[0])
    is_independent = dependence.kind == "independent"
    remedy = rewrite(body) if body and is_independent else _without_rewrite(dependence)
    if repeated := _recomputed(flow, widths):
        remedy += (
            f" {mention(repeated)} is recomputed from the same input: compute it once, before."
        )
    return flow.finding(
        anchor,
        "slow_loop",
        is_independent and count >= _MATERIAL_OPS,
        title=f"A Python loop makes {count:,} calls on tiny arrays",
        message=(
            f"{what} runs {calls:,} times on {arrays}, so the time is call overhead, not "
            f"arithmetic: {count:,} array ops took {spoken_nanos(nanos)}, "
            f"{spoken_nanos(nanos / count)} each."
        ),
        remedy=remedy,
        loop=repeater.header if isinstance(repeater, Loop) else None,
        evidence={
            "calls": calls,
            "array_ops": count,
            "elements": width,
            "nanos": nanos,
            "recomputed": repeated and repeated.expression,
            "sequential": dependence.kind == "recurrent",
        },
        **place,
    )


def _without_rewrite(dependence: Dependence) -> str:
    code = f"`{one_line(dependence.through)}`"
    if dependence.kind == "recurrent":
        return (
            f"Each pass needs the one before, through {code}, so the passes cannot be done at "
            f"once. {_COMPILE}. {_SIDE_BY_SIDE}"
        )
    doubt = f", because of {code}" if dependence.through else ""
    return f"The passes are not known to have a whole-array form{doubt}. {_COMPILE} either way."


def _body(flow: Flow, repeater: Repeater, nodes: list[Node]) -> Body | None:
    """None if a library does the repeating, as an optimiser does, or there is no source."""
    if isinstance(repeater, Loop):
        if (span := repeater.span) is None:
            return None
        for each in _on_line(flow, span.file, span.line):
            if isinstance(each, ast.For | ast.While) and each.lineno == span.line:
                # The loops inside it are part of each pass, however long they are.
                lines = range(each.lineno, (each.end_lineno or each.lineno) + 1)
                under = (n for n in flow.ops if any(frame.line in lines for frame in n.stack))
                inside = (n for n in under if (e := flow.first(n)) and _is_in(e, repeater))
                return Body(flow, each, list(inside))
        return None
    busiest = max(nodes, key=lambda node: node.totals.count)
    for depth, frame in enumerate(busiest.stack):
        for each in _on_line(flow, frame.file, frame.line):
            if isinstance(each, ast.ListComp | ast.GeneratorExp):
                path = busiest.stack[:depth]
                return Body(flow, each, [node for node in nodes if node.stack[:depth] == path])
    return None


def _on_line(flow: Flow, file: str, line: int) -> list[ast.AST]:
    """The statements and expressions that cover a line, outermost first."""
    spans = syntax_in(flow.run, file).span_of
    return [each for each, span in spans.items() if span.line <= line <= span.end_line]


def _is_in(execution: Execution, loop: Loop) -> bool:
    return any(each.loop is loop for each in execution.passes)


def _recomputed(flow: Flow, widths: Widths) -> Node | None:
    """The costliest op that was given the same unchanged arrays each time, if it matters."""
    costs = {node: _cost(node, width) for node, width in widths.items()}
    least = _WORTH_HOISTING * sum(costs.values())
    costly = [n for n in costs if costs[n] >= max(least, 2 * n.totals.count) and not _only_picks(n)]
    costly.sort(key=costs.__getitem__, reverse=True)
    return next((node for node in costly if _is_invariant(flow, node, set(costs))), None)


def _cost(node: Node, width: int) -> float:
    if not node.totals.output_bytes:  # it only asks for a shape or the like
        return node.totals.count
    is_reduction = ops.operation(node) in ops.REDUCTIONS | ops.PRODUCTS
    kind = "reduction" if is_reduction else function_of(node).partition(".")[0]
    return (_CALL_COSTS.get(kind, 1) + width / _OVERHEAD) * node.totals.count


def _is_invariant(flow: Flow, node: Node, others: set[Node]) -> bool:
    """Whether its arguments never change, or come from ops in the loop whose arguments do not."""
    kept, function = sample(flow.executions.get(node, []), _SAMPLE), function_of(node)
    if len(kept) < 2 or not function or function.startswith("random.") or may_write(node):
        return False
    others = others - {node}

    def is_same(one: Argument, other: Argument) -> bool:
        if type(one) in (tuple, list) and type(other) is type(one):
            return len(one) == len(other) and all(map(is_same, one, other))
        if isinstance(one, Tensor) and isinstance(other, Tensor) and one is not other:
            sources.add(one.node)
            return one.node is other.node
        return not isinstance(one, Opaque) and bool(one == other)

    sources: set[Node] = set()
    return all(is_same(kept[0].arguments, each.arguments) for each in kept[1:]) and all(
        source in others and _is_invariant(flow, source, others) for source in sources
    )


def _locate(flow: Flow, nodes: list[Node]) -> tuple[Node, dict[str, Any]]:
    """The busiest line of the loop's body: its widest op or, if it calls a function, that call."""
    depth = min(len(node.stack) for node in nodes)
    busy = Counter[tuple[Frame, ...]]()
    for node in nodes:
        busy[node.stack[:depth]] += node.totals.count
    path = busy.most_common(1)[0][0]
    on_line = [node for node in nodes if node.stack[:depth] == path]
    deeper = [node for node in on_line if len(node.stack) > depth]
    if depth and deeper and (source := flow.run.sources.get(path[-1].file)):
        anchor = max(deeper, key=_expression_length)
        # The call itself is no array op, so it has no node.
        syntax, function = syntax_of(path[-1].file, source), anchor.stack[depth].function
        if span := next(syntax.calls_of(function, path[-1].line), None):
            text = " ".join(source.segment(span).split())
            return anchor, {"file": span.file, "line": span.line, "span": span, "expression": text}
    return max(on_line, key=_expression_length), {}


def _expression_length(node: Node) -> int:
    return len(node.expression)

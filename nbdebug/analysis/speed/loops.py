"""A Python loop over arrays so small that the time goes on calling NumPy, not on arithmetic."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import function_of, is_numpy_code, size_of
from nbdebug.analysis.speed.flow import Flow, mention
from nbdebug.analysis.speed.units import format_nanos
from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.model import Loop, Node, Opaque, Rewritten, Signature, operands_in
from nbdebug.run.source import Frame

_TINY = 256  # elements
_OVERHEAD = 2_000  # elements that NumPy gets through in the time that one call costs
_FEWEST_PASSES = 16
_FEWEST_CALLS = 500  # of one op
_NOTABLE_OPS = 4_000
_MATERIAL_OPS = 10_000
_INDEXING = ("getitem", "setitem")
# A cycle of these alone is a running sum or extreme, which has a whole-array form.
_ACCUMULATING = frozenset({*_INDEXING, "add", "iadd", "maximum", "minimum", "append"})

_VECTORISE = (
    "Do all the passes at once on whole arrays: make the loop's index an axis, "
    "and use `@`, broadcasting and `axis=`."
)
_COMPILE = (
    "Each pass needs the one before, so the passes cannot be done at once. Run independent cases "
    "side by side along a new axis, or compile the loop with numba."
)


def loops_over_tiny_arrays(flow: Flow) -> Iterator[Finding]:
    for repeater, nodes in _by_repeater(flow).items():
        tiny = [node for node in nodes if function_of(node) and _width(node) <= _TINY]
        ops = sum(node.totals.count for node in tiny)
        if ops < _NOTABLE_OPS or max(node.totals.count for node in tiny) < _FEWEST_CALLS:
            continue
        if sum(map(_elements_handled, nodes)) <= ops * _OVERHEAD:
            yield _finding(flow, repeater if isinstance(repeater, Loop) else None, nodes, tiny)


def _by_repeater(flow: Flow) -> dict[Loop | tuple[Frame, ...], list[Node]]:
    """Nodes by their innermost long loop. A comprehension or a callback goes by its line."""
    groups: dict[Loop | tuple[Frame, ...], list[Node]] = {}
    for node in flow.ops:
        if node.totals.count >= _FEWEST_PASSES and is_numpy_code(node):
            kept = flow.executions.get(node)
            loops = [one.loop for one in kept[0].passes] if kept else []
            long_loops = [loop for loop in loops if loop.passes >= _FEWEST_PASSES]
            groups.setdefault(long_loops[-1] if long_loops else node.stack[:1], []).append(node)
    return groups


def _elements(node: Node, signature: Signature) -> int:
    """The most elements that a call touches. A view touches only the part that it picks."""
    layouts = signature.outputs if _only_picks(node) else (*signature.inputs, *signature.outputs)
    return max(map(size_of, layouts), default=0)


def _only_picks(node: Node) -> bool:
    """Whether it indexes or gives a view. A scalar result allocates nothing either."""
    gives_array = any(layout.shape for layout in node.signatures[0].outputs)
    return function_of(node) in _INDEXING or (gives_array and not node.totals.allocated_bytes)


def _width(node: Node) -> int:
    mean_output = node.totals.allocated_bytes // (8 * node.totals.count)
    return max(mean_output, *(_elements(node, signature) for signature in node.signatures))


def _elements_handled(node: Node) -> int:
    return _width(node) * node.totals.count


def _finding(flow: Flow, loop: Loop | None, nodes: list[Node], tiny: list[Node]) -> Finding:
    ops = sum(node.totals.count for node in tiny)
    nanos = sum(node.totals.nanos for node in tiny)
    anchor, place = _locate(flow, tiny)
    calls, width = anchor.totals.count, max(map(_width, tiny))
    what = f"`{place['expression']}`" if "expression" in place else mention(anchor)
    arrays = f"{width}-element arrays" if width > 1 else "single elements"
    message = (
        f"{what} runs {calls:,} times on {arrays}, so the time is call overhead, not arithmetic: "
        f"{ops:,} array ops took {format_nanos(nanos)}, {nanos / ops / 1000:.1f}us each."
    )
    repeated = _recomputed(flow, nodes)
    if repeated:
        message += f" {mention(repeated)} is recomputed every time from the same input."
    is_carried = any(function_of(node) not in _ACCUMULATING for node in flow.on_cycles(nodes))
    # Without a loop or a sweep over an array, the caller is a library: an optimiser, say.
    can_vectorise = not is_carried and (loop is not None or _sweeps_an_array(flow, nodes))
    remedy = _COMPILE if is_carried else _VECTORISE
    return flow.finding(
        anchor,
        "slow_loop",
        can_vectorise and ops >= _MATERIAL_OPS,
        title=f"A Python loop makes {ops:,} calls on tiny arrays",
        message=message,
        remedy=f"{remedy} Compute {mention(repeated)} once, before it." if repeated else remedy,
        loop=loop and loop.header,
        evidence={
            "calls": calls,
            "array_ops": ops,
            "elements": width,
            "nanos": nanos,
            "recomputed": repeated and repeated.expression,
            "sequential": is_carried,
        },
        **place,
    )


def _sweeps_an_array(flow: Flow, nodes: list[Node]) -> bool:
    """Whether the nodes take their input piece by piece from something made beforehand."""
    members = set(nodes)
    # Iterating over an array gives views, which are nodes but no calls.
    views = {p for node in nodes for p in flow.producers(node) if p.kind == "op" and not p.callee}
    firsts = (kept[0] for node in members | views if (kept := flow.executions.get(node)))
    return any(
        tensor.node not in members and tensor.size >= _FEWEST_CALLS
        for execution in firsts
        for tensor in execution.inputs
    )


def _recomputed(flow: Flow, nodes: list[Node]) -> Node | None:
    """The costliest op that was given the same unchanged arrays in every execution on record."""
    same = [node for node in nodes if not _only_picks(node) and _is_invariant(flow, node)]
    return max(same, key=lambda node: node.totals.nanos, default=None)


def _is_invariant(flow: Flow, node: Node) -> bool:
    kept = flow.executions.get(node, [])
    function = function_of(node)
    if len(kept) < 2 or not (kept[0].inputs and function) or function.startswith("random."):
        return False
    arguments = kept[0].arguments
    if any(isinstance(item, Opaque | Rewritten) for item in (*arguments, *operands_in(arguments))):
        return False
    # A fresh copy is made to be written to.
    return function not in ("copy", "zeros_like", "ones_like", "empty_like") and all(
        execution.arguments == arguments for execution in kept[1:]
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

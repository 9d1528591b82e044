"""Work that need not be done: a call that is repeated, and an inverse that is only multiplied."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nbdebug import ops
from nbdebug.analysis.findings import Finding
from nbdebug.analysis.speed.calls import size_of
from nbdebug.analysis.speed.flow import Flow, describe, may_write, mention
from nbdebug.analysis.speed.products import product_formula
from nbdebug.analysis.speed.units import spoken_nanos
from nbdebug.run.lines import SEEN
from nbdebug.run.model import Argument, Execution, Node, Opaque, Rewritten, Tensor
from nbdebug.run.withheld import BLANK

_LEAST_SHARE = 0.01  # of the cell, for an op to be looked at
_LEAST_CALL_NANOS = 20_000
_MOST_EXECUTIONS = 64  # of one node
_MOST_DEPTH = 4  # of ops that are repeated to give its operands
_MOST_VIEWS = 32
# A method of a grouping or a window also depends on keys that are not among its arguments.
_TABLE_CALLS = ("pandas.DataFrame.", "pandas.Series.", "pandas.merge", "pandas.concat")
_INVERSES = ("numpy.linalg.inv", "scipy.linalg.inv")
_SOLVERS = ("numpy.linalg.solve", "scipy.linalg.solve")
_FEWEST_ROWS = 32
_FEWEST_FACTORISED = 100  # rows, below which a call's overhead outweighs the factorisation
_MOST_PRODUCTS = 3  # for each inverse. One that is used more often has paid for itself
_FACTORISE = "Call `scipy.linalg.lu_factor` once, and then `lu_solve` for each right-hand side."
_SOLVE = (
    "`np.linalg.solve(a, b)` gives `inv(a) @ b` in a third of the operations, and more "
    "accurately. For `b @ inv(a)`, write `np.linalg.solve(a.T, b.T).T`."
)


def repeated_calls(flow: Flow) -> Iterator[Finding]:
    """One finding for each line."""
    costs, keys = flow.costs, _Keys(flow)
    costly = [
        node
        for node in (*flow.ops, *flow.table_ops)
        if costs.nanos(node)
        >= max(_LEAST_SHARE * costs.whole, _LEAST_CALL_NANOS * node.totals.count)
        and node not in flow.explained
        and _is_repeatable(node)
        and not _is_overwritten(flow, node)
    ]
    kept = [one for node in costly for one in flow.executions.get(node, [])[:_MOST_EXECUTIONS]]
    first: dict[Hashable, Node] = {}
    repeats: dict[Node, list[Node | None]] = {}
    for execution in sorted(kept, key=lambda one: one.id):
        key = keys.of_execution(execution, _MOST_DEPTH)
        repeats.setdefault(execution.node, []).append(first.get(key))
        first.setdefault(key, execution.node)
    by_line: dict[object, dict[Node, int]] = {}
    for node, earlier in repeats.items():
        if 2 * (count := sum(map(bool, earlier))) >= len(earlier):
            # If only the first that was kept is new, so was only the first of all.
            is_constant = count == len(earlier) - 1
            share = 1 - 1 / node.totals.count if is_constant else count / len(earlier)
            by_line.setdefault(node.stack[-1:], {})[node] = round(costs.nanos(node) * share)
    for wasted in by_line.values():
        flow.explained.update(wasted)
        node = max(wasted, key=wasted.__getitem__)
        yield _repeat(flow, node, next(filter(None, repeats[node])), sum(wasted.values()))


def _repeat(flow: Flow, node: Node, first: Node, nanos: int) -> Finding:
    calls = node.totals.count
    again = f"runs {calls:,} times, and most of those repeat an earlier call"
    if first is not node and first.span:
        again = f"repeats a call that line {first.span.line} has made"
    return flow.finding(
        node,
        "repeated_call",
        True,
        title="A costly call is repeated on the same operands",
        message=(
            f"{mention(node)} {again}, on operands that have not changed. "
            f"The repeats took {spoken_nanos(nanos)}."
        ),
        remedy="Compute it once, before the loop or the second use, and keep the result.",
        evidence={"calls": calls, "nanos": nanos},
    )


def _is_repeatable(node: Node) -> bool:
    is_known = not node.callee.startswith("pandas.") or node.callee.startswith(_TABLE_CALLS)
    is_plain = node.kind == "op" and ops.is_captured(node) and not _writes(node)
    return is_known and is_plain and ops.of(node).pure and "inplace" not in node.keywords


def _writes(node: Node) -> bool:
    return (
        may_write(node) or ops.is_store(node) or ops.is_update(node) or "writes" in node.attributes
    )


def _is_overwritten(flow: Flow, node: Node) -> bool:
    """Whether its result may be written to, so that each use needs one of its own."""
    sharing = [node]
    for maker in sharing:
        for reader in flow.consumers.get(maker, ()):
            first = flow.first(reader)
            is_target = not (first and first.inputs) or first.inputs[0].node is maker
            if _writes(reader) and (is_target or "out" in reader.keywords):
                return True
            is_view = "view" in ops.of(reader).families and not reader.totals.allocated_bytes
            if is_view and reader not in sharing and len(sharing) < _MOST_VIEWS:
                sharing.append(reader)
    return False


class _Keys:
    """Equal for values that are known to be equal."""

    def __init__(self, flow: Flow) -> None:
        self._run = flow.run
        nodes = flow.run.nodes.values()
        self._sees_all_writes = not any(SEEN in node.attributes and _writes(node) for node in nodes)

    def of_execution(self, execution: Execution, depth: int) -> Hashable:
        node = execution.node
        return node.callee, node.keywords, self.of(execution.arguments, depth)

    def of(self, argument: Argument, depth: int) -> Hashable:
        if type(argument) in (tuple, list):
            return type(argument), *(self.of(item, depth) for item in argument)
        if isinstance(argument, Tensor):
            is_derived = depth and _is_repeatable(argument.node)
            maker = self._run.execution(argument.execution_id) if is_derived else None
            is_known = maker is not None and bool(maker.inputs)
            return (
                (self.of_execution(maker, depth - 1), argument.slot)
                if maker and is_known
                else argument
            )
        if isinstance(argument, Rewritten):
            return argument if self._sees_all_writes else object()
        is_withheld = isinstance(argument, str) and BLANK in argument
        return object() if is_withheld or isinstance(argument, Opaque) else repr(argument)


def repeated_factorisations(flow: Flow) -> Iterator[Finding]:
    """`solve(a, b)` for one `a` and many a `b`, as in an implicit time step."""
    keys = _Keys(flow)
    for node in flow.ops:
        if node.callee not in _SOLVERS or node.keywords or node in flow.explained:
            continue
        first, kept = node.signatures[0], flow.executions.get(node, [])[:_MOST_EXECUTIONS]
        shape = first.inputs[0].shape if len(first.inputs) == 2 else ()
        if len(shape) != 2 or shape[0] < _FEWEST_FACTORISED or not kept:
            continue
        new = len({keys.of(each.arguments[0], _MOST_DEPTH) for each in kept})
        if 2 * new > len(kept):
            continue
        # Factorising takes 2n³/3 operations, and each right side 2n², at a lower rate.
        sides = size_of(first.inputs[1]) / shape[0]
        share = (1 - new / len(kept)) * shape[0] / (shape[0] + 12 * sides)
        nanos = round(flow.costs.nanos(node) * share)
        yield flow.finding(
            node,
            "repeated_call",
            True,
            title="The same matrix is factorised again and again",
            message=(
                f"{mention(node)} runs {node.totals.count:,} times, and most of those factorise "
                f"a matrix that has not changed. The repeats took about {spoken_nanos(nanos)}."
            ),
            remedy=_FACTORISE,
            evidence={"calls": node.totals.count, "nanos": nanos},
        )


def needless_inverses(flow: Flow) -> Iterator[Finding]:
    for node in flow.ops:
        if node.callee not in _INVERSES or node in flow.explained:
            continue
        readers = flow.consumers.get(node, [])
        if not readers or not all(map(product_formula, readers)):
            continue
        matrix, uses = node.signatures[0].outputs[0], sum(r.totals.count for r in readers)
        if uses > _MOST_PRODUCTS * node.totals.count or matrix.shape[-1] < _FEWEST_ROWS:
            continue
        # A product runs faster than a triangular solve, so with many right sides `inv` wins.
        results = sum(size_of(out) for r in readers for out in r.signatures[0].outputs)
        if 2 * results > size_of(matrix):
            continue
        nanos = flow.costs.nanos(node)
        reads = f"only {mention(readers[0])} reads" if len(readers) == 1 else "only products read"
        yield flow.finding(
            node,
            "needless_inverse",
            True,
            title="A matrix is inverted only to multiply by it",
            message=(
                f"{mention(node)} took {spoken_nanos(nanos)} for a {describe(matrix)} inverse, "
                f"and {reads} it."
            ),
            remedy=_FACTORISE if uses > node.totals.count else _SOLVE,
            evidence={"nanos": nanos},
        )

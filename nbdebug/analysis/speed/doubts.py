"""What keeps a loop with independent passes from having a rewrite that is sure to be right.

A rewrite gives every value that varies a leading axis for the passes. Code that would then mean
something else, and that no listed change puts right, gets no rewrite.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import combinations

from nbdebug.analysis.speed.passes import Body, array_of, split
from nbdebug.analysis.speed.rewrites import change_of_call, start_of
from nbdebug.analysis.syntax import names_in

_HIGHEST_POWER = 3  # of a counter, that is taken to fit in 64 bits
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def doubt_about(body: Body) -> ast.AST | None:
    if start_of(body) is None:
        return body.items
    doubtful = (node for node in body.code if _changes_meaning(body, node))
    return next(doubtful, None) or next(_unsure_writes(body), None)


def _changes_meaning(body: Body, node: ast.AST) -> bool:
    match node:
        case ast.For(_, items):
            return body.varies(items)
        case ast.ListComp(_, loops) | ast.GeneratorExp(_, loops):
            return len(loops) > 1 if node is body.loop else body.varies(node)
        case ast.Assert(test):
            return body.varies(test)
        case ast.Compare(_, tests) if body.varies(node):
            return any(isinstance(test, ast.In | ast.NotIn | ast.Is | ast.IsNot) for test in tests)
        case ast.Attribute(value, "T" | "shape" | "size" | "ndim"):
            return body.varies(value)
        case ast.Attribute(value, name) if name not in ("real", "imag") and body.varies(value):
            return not any(call.func is node for call in body.calls)  # a field of an object
        case ast.List():
            return body.varies(node)
        case ast.Call() if body.varies(node) and node not in body.appends:
            return change_of_call(body, node) is None
        case ast.BinOp(base, ast.Pow(), power) if not body.node_of(node):
            return body.varies(node) and _may_need_long_integers(base, power)
        case ast.BinOp(_, ast.LShift()):
            return body.varies(node)
        case ast.Subscript():
            return _misplaces_the_passes(body, node)
        case ast.If() | ast.IfExp():
            return body.varies(node.test) and _may_guard_an_index(body, node)
    return False


def _may_need_long_integers(base: ast.expr, power: ast.expr) -> bool:
    """Python's integers neither overflow nor refuse a negative power, as NumPy's do."""
    parts = [*ast.walk(base), *ast.walk(power)]
    if any(isinstance(getattr(part, "value", None), float | complex) for part in parts):
        return False
    if any(isinstance(part, ast.Div) for part in parts) or ast.unparse(base) == "-1":
        return False
    return ast.unparse(power) not in map(str, range(_HIGHEST_POWER + 1))


def _misplaces_the_passes(body: Body, pick: ast.Subscript) -> bool:
    """As `a[:, j]` does, which puts them last. So does a write into one pass's own array."""
    key, is_store = split(pick)[1], isinstance(pick.ctx, ast.Store)
    moving = [item for item in key if body.varies(item)]
    if body.varies(array_of(pick)):
        return is_store or bool(moving)
    if windows := [item for item in moving if isinstance(item, ast.Slice)]:
        is_sliding = windows[0].lower and windows[0].upper and not windows[0].step
        scales = any(isinstance(part, ast.Mult | ast.FloorDiv) for part in ast.walk(windows[0]))
        return is_store or len(key) > 1 or scales or not is_sliding
    is_mask = any(isinstance(item, ast.Compare) for item in moving)
    return is_mask or bool(moving and isinstance(key[0], ast.Slice))


def _may_guard_an_index(body: Body, branch: ast.If | ast.IfExp) -> bool:
    """`np.where` works out both arms for every pass, even those that the test keeps in range."""
    parts = list(ast.walk(branch.test))
    looked_up = {
        inner for part in parts if isinstance(part, ast.Subscript) for inner in ast.walk(part)
    }
    tested = {part.id for part in parts if isinstance(part, ast.Name) and part not in looked_up}
    is_bound = any(isinstance(part, _ORDERINGS) for part in parts)
    picks = [*body.picks, *(store for store, _ in body.stores)]
    indices = [item for pick in picks for item in split(pick)[1] if body.varies(item)]
    if any(ast.unparse(item) not in body.counters for item in indices):
        return bool(tested & body.counters) or any(tested & names_in(item) for item in indices)
    return is_bound and any(tested & names_in(item) for item in indices)


def _unsure_writes(body: Body) -> Iterator[ast.AST]:
    """Writes whose order matters."""
    for (one, adds), (other, also_adds) in combinations(body.stores, 2):
        (array, key), (other_array, other_key) = split(one), split(other)
        if array == other_array and not (adds and also_adds):
            pairs = zip(map(ast.unparse, key), map(ast.unparse, other_key), strict=False)
            if not any(a == b and a in body.distinct for a, b in pairs):
                yield other
    lists = [ast.unparse(call.func) for call in body.appends]
    inner = (node for node in body.code if isinstance(node, ast.For))
    repeated = {part for loop in inner for part in ast.walk(loop)}
    for call in body.appends:
        is_one_value = body.varies(call.args[0]) and not isinstance(call.args[0], ast.Tuple)
        if call in repeated or lists.count(ast.unparse(call.func)) > 1 or not is_one_value:
            yield call

"""Places that hold values, such as `w` or `params["W"]`, and the statements that change them."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from typing import NamedTuple

from nbdebug.analysis.syntax import Function


def prefixes(node: ast.AST) -> list[ast.expr]:
    """`m`, `m.w` and `m.w[0]` for the last of them. Empty for what is no place."""
    if isinstance(node, ast.Name):
        return [node]
    if isinstance(node, ast.Attribute | ast.Subscript) and (outer := prefixes(node.value)):
        return [*outer, node]
    return []


def keys_of(place: ast.AST) -> list[object]:
    """What selects each part. None is an index that could be any."""
    keys: list[object] = []
    for part in prefixes(place):
        match part:
            case ast.Name(key) | ast.Attribute(attr=key):
                keys.append(key)
            case ast.Subscript(slice=index):
                keys.append(index.value if isinstance(index, ast.Constant) else None)
    return keys


def _overlap(one: ast.AST, other: ast.AST) -> bool:
    pairs = list(zip(keys_of(one), keys_of(other), strict=False))
    return bool(pairs) and all(a is None or b is None or a == b for a, b in pairs)


class Lines(NamedTuple):
    first: int
    last: int


class Body:
    """The function or the cell that a line is in."""

    def __init__(self, tree: ast.Module, line: int) -> None:
        def holds(node: ast.stmt | ast.expr) -> bool:
            return node.lineno <= line <= (node.end_lineno or line)

        functions = [f for f in ast.walk(tree) if isinstance(f, Function) and holds(f)]
        self._function = functions[-1] if functions else None
        self._parts = list(_own_parts(self._function or tree, Lines(line, line)))
        loops = [p for p, _ in self._parts if isinstance(p, ast.For | ast.While) and holds(p)]
        self.loop_line = loops[0].lineno if loops else None

    def is_local(self, name: str) -> bool:
        parts = [part for part, _ in self._parts] if self._function else []
        return not any(isinstance(p, ast.Global) and name in p.names for p in parts) and any(
            (isinstance(part, ast.arg) and part.arg == name)
            or (isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store) and part.id == name)
            for part in parts
        )

    def calls(self) -> list[tuple[ast.Call, Lines, bool]]:
        """Each, with its statement's lines and whether it names a local variable."""
        return [
            (part, lines, any(self.is_local(n.id) for n in ast.walk(part) if type(n) is ast.Name))
            for part, lines in self._parts
            if isinstance(part, ast.Call)
        ]

    def changes(self, place: ast.expr) -> list[Lines]:
        """The statements that may change what a place holds, or which place it is."""
        indices = [part.slice for part in prefixes(place) if isinstance(part, ast.Subscript)]
        names = [n for index in indices for n in ast.walk(index) if isinstance(n, ast.Name)]
        return [
            lines
            for part, lines in self._parts
            if any(_may_change(part, one) for one in (place, *names))
        ]


def _own_parts(node: ast.AST, lines: Lines) -> Iterator[tuple[ast.AST, Lines]]:
    """Each part with its statement's lines; for a block, its header's."""
    for part in ast.iter_child_nodes(node):
        if isinstance(part, ast.stmt):
            end = part.lineno if hasattr(part, "body") else part.end_lineno or part.lineno
            lines_of_part = Lines(part.lineno, end)
        else:
            lines_of_part = lines
        if not isinstance(part, Function | ast.ClassDef | ast.comprehension):
            yield part, lines_of_part
            yield from _own_parts(part, lines_of_part)


def _may_change(part: ast.AST, place: ast.expr) -> bool:
    match part:
        case ast.Expr(ast.Call(ast.Name(name))) if hasattr(builtins, name):
            return False
        case ast.Expr(ast.Call(callee, arguments)):
            # A call whose result is dropped, as in `model.step()` or `update(params)`.
            holders = [one for one in arguments if len(prefixes(one)) < len(prefixes(place))]
            holders += [callee.value] if isinstance(callee, ast.Attribute) else []
            return any(_overlap(holder, place) for holder in holders)
    return isinstance(getattr(part, "ctx", None), ast.Store | ast.Del) and _overlap(part, place)

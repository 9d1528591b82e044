"""Statements that keep a reference to an array without running any op."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from nbdebug.analysis.syntax import Syntax, called_name, names_in

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_LOOPS = (ast.For, ast.While)
_REFERENCES = (ast.Name, ast.Attribute, ast.Subscript)


class _Scope:
    """A module's or a function's own statements."""

    def __init__(self, root: ast.AST) -> None:
        self.root = root
        self.parents: dict[ast.AST, ast.AST] = {}
        self.inner: list[ast.AST] = []
        nodes = [root]
        for node in nodes:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, _FUNCTIONS):
                    self.inner.append(child)
                elif isinstance(child, ast.stmt | ast.ExceptHandler | ast.match_case):
                    self.parents[child] = node
                    nodes.append(child)
        self.statements = [node for node in self.parents if isinstance(node, ast.stmt)]

    def holds(self, line: int) -> bool:
        is_inside = isinstance(self.root, ast.Module) or line in _lines(self.root)
        return is_inside and not any(line in _lines(function) for function in self.inner)

    def around(self, statement: ast.AST) -> Iterator[ast.AST]:
        while statement in self.parents:
            yield (statement := self.parents[statement])

    @cached_property
    def rebinds(self) -> dict[str, list[int]]:
        """The lines on which each name, attribute or item is given a new object."""
        found: dict[str, list[int]] = {}
        for statement in self.statements:
            targets = statement.targets if isinstance(statement, ast.Assign) else []
            if isinstance(statement, ast.For | ast.AnnAssign):
                targets = [statement.target]
            for target in targets:
                for each in _items(target):
                    found.setdefault(ast.unparse(each), []).append(statement.lineno)
        return found


@dataclass(frozen=True)
class Binding:
    """`holder = value`, `holder = f(value)`, or `value` put into the container `holder`."""

    scope: _Scope
    statement: ast.stmt
    target: ast.expr
    source: ast.expr
    is_call: bool = False
    is_collected: bool = False

    @cached_property
    def holder(self) -> str:
        return ast.unparse(self.target)

    @cached_property
    def value(self) -> str:
        return ast.unparse(self.source)

    @property
    def last_line(self) -> int:
        return _lines(self.statement)[-1]

    @property
    def is_top_level(self) -> bool:
        return isinstance(self.scope.root, ast.Module)

    def is_in_scope(self, line: int) -> bool:
        return self.scope.holds(line)

    @cached_property
    def _loop(self) -> ast.For | ast.While | None:
        return next((n for n in self.scope.around(self.statement) if isinstance(n, _LOOPS)), None)

    @property
    def loop_line(self) -> int | None:
        return self._loop.lineno if self._loop else None

    @property
    def is_snapshot(self) -> bool:
        """Whether it puts a value aside in a loop, to outlast the passes that follow."""
        loop, parent = self._loop, self.scope.parents[self.statement]
        if loop is None or self.is_call:
            return False
        is_conditional = isinstance(parent, ast.If)
        if not (is_conditional or self.is_collected or _is_keyed_by_pass(self.target, loop)):
            return False
        parts = [node for node in ast.walk(self.source) if isinstance(node, _REFERENCES)]
        rebound = (line for part in parts for line in self.scope.rebinds.get(ast.unparse(part), ()))
        if any(line in _lines(loop) for line in rebound):
            return False
        branch = parent.body if isinstance(parent, ast.If) else []
        if self.statement in branch and isinstance(branch[-1], ast.Break | ast.Return):
            return False
        if self.is_collected or _is_keyed_by_pass(self.target, loop):
            return True
        return not self._is_read_within(loop)

    def _is_read_within(self, loop: ast.stmt) -> bool:
        """Whether the holder is only a handle: computed with in the loop, and never read after."""
        lines = [
            node.lineno
            for node in ast.walk(self.scope.root)
            if isinstance(node, _REFERENCES)
            and isinstance(node.ctx, ast.Load)
            and type(node) is type(self.target)
            and ast.unparse(node) == self.holder
        ]
        inside = _lines(loop)
        looks = {at for s in self.scope.statements if isinstance(s, ast.Expr) for at in _lines(s)}
        return any(line in inside for line in set(lines) - looks) and max(lines) <= inside[-1]

    @property
    def is_second_name(self) -> bool:
        """Whether two plain names stand for these arrays from here on."""
        are_names = isinstance(self.target, ast.Name) and isinstance(self.source, ast.Name)
        if not are_names or self.is_collected or self.holder == self.value:
            return False
        line, rebinds = self.statement.lineno, self.scope.rebinds
        loops = (n.lineno for n in self.scope.around(self.statement) if isinstance(n, _LOOPS))
        start = min(loops, default=line)
        later = {at for name in (self.holder, self.value) for at in rebinds.get(name, ())}
        return {at for at in later if at >= start} - self._lines_bound_back == {line}

    @cached_property
    def _lines_bound_back(self) -> set[int]:
        """Where `value = holder` accepts a trial that `holder = value` began."""
        return {
            statement.lineno
            for statement in self.scope.statements
            if statement.lineno in self.scope.rebinds.get(self.value, ())
            and isinstance(self.scope.parents[statement], ast.If)
            for other in _bindings(self.scope, statement)
            if (other.holder, other.value, other.is_call) == (self.value, self.holder, False)
        }

    def are_both_used_after(self, line: int) -> bool:
        """Whether the program goes on as if the two names were two arrays."""
        loaded = {
            node.id
            for node in ast.walk(self.scope.root)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            if node.lineno > line and self.is_in_scope(node.lineno)
        }
        return bool(self._lines_bound_back) or {self.holder, self.value} <= loaded


def bindings_in(syntax: Syntax, writing: set[str]) -> Iterator[Binding]:
    """A call counts only if it is of one of the functions that are `writing` in place."""
    scopes = [_Scope(syntax.tree)]
    for scope in scopes:
        scopes += map(_Scope, scope.inner)
        for statement in scope.statements:
            call = statement.value if isinstance(statement, ast.Assign) else None
            if not isinstance(call, ast.Call) or writing & {called_name(call), "__call__"}:
                yield from _bindings(scope, statement)


def _bindings(scope: _Scope, statement: ast.stmt) -> Iterator[Binding]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(holder, "append" | "appendleft"), [value])):
            for item in _items(value):
                yield Binding(scope, statement, holder, item, is_collected=True)
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            for target, value in zip(targets, values, strict=True):
                yield from (Binding(scope, statement, target, item) for item in _items(value))
        case ast.Assign([target], ast.Call(args=values)):
            for value in values:
                if isinstance(value, ast.Name):
                    yield Binding(scope, statement, target, value, is_call=True)
        case ast.Assign([target], value):
            yield from (Binding(scope, statement, target, item) for item in _items(value))


def _items(node: ast.expr) -> Iterator[ast.expr]:
    """The references that an expression passes on as they are."""
    if isinstance(node, _REFERENCES):
        yield node
    elif isinstance(node, ast.Tuple | ast.List | ast.Dict):
        for item in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _items(item)


def _is_keyed_by_pass(target: ast.expr, loop: ast.stmt) -> bool:
    if not (isinstance(target, ast.Subscript) and isinstance(loop, ast.For)):
        return False
    return not names_in(target.slice).isdisjoint(names_in(loop.target))


def _lines(node: ast.AST) -> range:
    first = getattr(node, "lineno", 0)
    return range(first, (getattr(node, "end_lineno", None) or first) + 1)

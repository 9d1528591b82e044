"""Syntax that refers to taps. Each is compiled as a string, which `link` then replaces.

A tap is a constant of the code object. The operation itself stays in the user's frame: `a + b`
becomes `out(left(a) + right(b))`, and taps return their argument. Nothing is added to the
program's globals, locals or closures.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from nbdebug.instrument.syntax import at, local_names, position_of
from nbdebug.instrument.table import Entry, Function, Gate, Kind, Line, Loop, Sentry, Target
from nbdebug.run.source import Source, Span

# Gives the tap of this name for an entry of the table; with no name, the object with its flags.
Resolve: TypeAlias = Callable[[Entry, str], Any]
_LOAD = ast.Load()


class Context(NamedTuple):
    """Where in the program the rewriter is."""

    function: Function
    local_names: frozenset[str] = frozenset()
    class_name: str = ""  # for name mangling
    line: Line | None = None  # in timed code
    loop: Loop | None = None
    gate: Gate | None = None
    target: Target | None = None
    comprehensions: int = 0  # how many it is inside, within its function


class Emitter:
    def __init__(self, file: str, source: Source, shift: int, is_timed: bool) -> None:
        """Timed code has a mark before each statement, and marks for gates. It has no sentries."""
        self.file, self.source, self._shift, self.is_timed = file, source, shift, is_timed
        self._gate_tests: dict[ast.expr, Gate] = {}
        self.context = Context(self.add_function("module", "<module>", 1))
        self._constants: dict[str, tuple[Any, str | None]] = {}

    def add_function(self, kind: Kind, name: str, line: int) -> Function:
        return Function(
            kind, name, self.file, self.source, line, self._shift, is_timed=self.is_timed
        )

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        before, self.context = self.context, self.context._replace(**changes)
        try:
            yield
        finally:
            self.context = before

    def inside(self, function: Function, **changes: Any) -> Any:
        changes |= dict.fromkeys(("line", "loop", "gate"))
        return self.within(function=function, comprehensions=0, **changes)

    def names_inside(self, scope: ast.AST) -> frozenset[str]:
        """The local names for a new scope. A function's or a class's include its inner scopes'."""
        context = self.context
        is_covered = context.function.kind in ("def", "class", "lambda")
        return context.local_names if is_covered else context.local_names | local_names(scope)

    @contextmanager
    def gating(self, node: ast.AST, *, permanent: bool = False) -> Iterator[Gate]:
        """Put the sites made inside the block behind one new gate."""
        gate = Gate(self.context.function, self.span(node), permanent=permanent)
        with self.within(gate=gate):
            yield gate

    def span(self, node: ast.AST, last: ast.AST | None = None) -> Span:
        line, offset, end_line, end = position_of(node)
        if last is not None:
            end_line, end = position_of(last)[2:]
        return self.source.span(self.file, line + self._shift, offset, end_line + self._shift, end)

    def text(self, node: ast.AST) -> str:
        return self.source.segment(self.span(node))

    def constant(self, node: ast.AST, value: Any, tap: str | None = None) -> ast.expr:
        placeholder = f"\0nbdebug {id(value)} {tap}"
        self._constants[placeholder] = value, tap
        return at(node, ast.Constant(placeholder))

    def flag(self, node: ast.AST, entry: Entry, name: str, *, store: bool = False) -> ast.Attribute:
        owner = self.constant(node, entry, "")
        member = at(node, ast.Attribute(owner, name, ast.Store() if store else _LOAD))
        # On one line: Python moves the position of an attribute that spans several.
        for part in (owner, member):
            part.end_lineno, part.end_col_offset = part.lineno, part.col_offset
        return member

    def call(self, node: ast.AST, entry: Entry, tap: str, *arguments: ast.expr) -> ast.expr:
        return at(node, ast.Call(self.constant(node, entry, tap), list(arguments), []))

    def ask(self, node: ast.AST, entry: Entry, mark: str) -> ast.expr:
        """Call one of timed code's marks."""
        return self.call(node, entry, mark, at(node, ast.Constant(None)))

    def mark(self, node: ast.AST, entry: Entry, mark: str) -> ast.stmt:
        return at(node, ast.Expr(self.ask(node, entry, mark)))

    def is_cold(self, node: ast.AST, gate: Gate) -> ast.expr:
        """Whether to take a gate's plain side."""
        if not self.is_timed:
            return self.flag(node, gate, "cold")
        test = self.ask(node, gate, "is_resting")
        self._gate_tests[test] = gate
        return test

    def fuse(self, node: ast.stmt, line: Line) -> bool:
        """If a statement begins by asking a gate, let its line's mark answer, and save a call."""
        first = node.value if isinstance(node, ast.Return) else getattr(node, "test", None)
        first = first.test if isinstance(first, ast.IfExp) else first
        if not isinstance(first, ast.Call) or (gate := self._gate_tests.get(first)) is None:
            return False
        if isinstance(node, ast.Assert):  # `-O` drops it
            return False
        gate.line, first.func = line, self.constant(first, line, "begin_resting")
        return True

    def statement(self, node: ast.AST, entry: Entry, tap: str, *arguments: ast.expr) -> ast.stmt:
        return at(node, ast.Expr(self.call(node, entry, tap, *arguments)))

    def apart(self, node: ast.stmt) -> ast.stmt:
        """Run a top-level statement as code of its own."""
        code = compile(ast.Module([node], []), self.file, "exec", dont_inherit=True)
        call = ast.Call(self.constant(node, exec), [self.constant(node, code)], [])
        return at(node, ast.Expr(at(node, call)))

    def when(self, node: ast.AST, test: ast.expr, *body: ast.stmt) -> ast.stmt:
        return at(node, ast.If(test, list(body), []))

    def load(self, node: ast.AST, name: str) -> ast.expr:
        return at(node, ast.Name(name, _LOAD))

    def is_familiar(self, node: ast.AST, sentry: Sentry) -> ast.expr:
        """Whether a variable has one of the two types that its sentry saw last, and let pass."""
        tests: list[ast.expr] = []
        for flag in ("kind", "other_kind"):
            kind = ast.Call(self.constant(node, type), [self.load(node, sentry.label)], [])
            tests.append(
                at(node, ast.Compare(at(node, kind), [ast.Is()], [self.flag(node, sentry, flag)]))
            )
        return self.joined(node, ast.Or(), tests)

    def looked_at(self, node: ast.AST, sentry: Sentry) -> ast.expr:
        """An expression that shows a variable to its sentry, if its type is new there."""
        shown = self.call(node, sentry, "met", self.load(node, sentry.label))
        return self.joined(node, ast.Or(), [self.is_familiar(node, sentry), shown])

    def guarding(self, node: ast.AST, sentry: Sentry) -> ast.stmt:
        """The same as a statement."""
        is_new = at(node, ast.UnaryOp(ast.Not(), self.is_familiar(node, sentry)))
        return self.when(
            node, is_new, self.statement(node, sentry, "met", self.load(node, sentry.label))
        )

    def joined(self, node: ast.AST, operator: ast.boolop, values: list[ast.expr]) -> ast.expr:
        return values[0] if len(values) == 1 else at(node, ast.BoolOp(operator, values))

    def link(self, code: CodeType, resolve: Resolve) -> CodeType:
        constants = list(code.co_consts)
        for number, constant in enumerate(constants):
            if type(constant) is CodeType:
                constants[number] = self.link(constant, resolve)
            elif type(constant) is str and constant in self._constants:
                value, tap = self._constants[constant]
                constants[number] = value if tap is None else resolve(value, tap)
        return code.replace(co_consts=tuple(constants))

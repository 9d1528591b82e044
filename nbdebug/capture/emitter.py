"""Syntax that refers to taps. Each is compiled as a string, which `link` then replaces."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import numpy as np

from nbdebug.capture.functions import FunctionTaps, Kind
from nbdebug.capture.gates import PROBATION, Gate
from nbdebug.capture.loops import LoopTaps
from nbdebug.capture.nodes import Target
from nbdebug.capture.syntax import at, position_of
from nbdebug.run.source import Source, Span


@dataclass(frozen=True, slots=True)
class Context:
    """Where in the program the rewriter is."""

    function: FunctionTaps
    local_names: frozenset[str] = frozenset()
    class_name: str = ""  # for name mangling
    loop: LoopTaps | None = None
    gate: Gate | None = None
    target: Target | None = None


class Emitter:
    def __init__(self, file: str, source: Source) -> None:
        self.file, self.source = file, source
        self.functions: list[FunctionTaps] = []
        self.context = Context(self.add_function("module", "<module>", 1))
        self._objects: dict[str, Any] = {}

    def add_function(self, kind: Kind, name: str, line: int) -> FunctionTaps:
        self.functions.append(FunctionTaps(kind, name, self.file, self.source, line))
        return self.functions[-1]

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        before, self.context = self.context, replace(self.context, **changes)
        try:
            yield
        finally:
            self.context = before

    @contextmanager
    def gating(self, node: ast.AST) -> Iterator[Gate]:
        """Put the sites made inside the block behind one new gate."""
        gate = Gate(self.context.function, self.span(node))
        with self.within(gate=gate):
            yield gate
        if gate.sites:
            gate.warm(PROBATION)
            gate.function.gates.append(gate)

    @contextmanager
    def ungated(self, node: ast.AST) -> Iterator[None]:
        """The sites made inside the block are always tapped."""
        with self.gating(node) as gate:
            gate.permanent = True
            yield

    def span(self, node: ast.AST) -> Span:
        return self.source.span(self.file, *position_of(node))

    def text(self, node: ast.AST) -> str:
        return self.source.segment(self.span(node))

    def constant(self, node: ast.AST, value: Any) -> ast.expr:
        placeholder = f"\0nbdebug {id(value)}"
        self._objects[placeholder] = value
        return at(node, ast.Constant(placeholder))

    def member(self, node: ast.AST, tap: Any, name: str, *, store: bool = False) -> ast.Attribute:
        context = ast.Store() if store else ast.Load()
        # On one line: Python moves the position of a method call that spans several.
        owner = self.constant(node, tap)
        member = at(node, ast.Attribute(owner, name, context))
        for part in (owner, member):
            part.end_lineno, part.end_col_offset = part.lineno, part.col_offset
        return member

    def call(self, node: ast.AST, tap: Any, method: str, *arguments: ast.expr) -> ast.expr:
        return at(node, ast.Call(self.member(node, tap, method), list(arguments), []))

    def statement(self, node: ast.AST, tap: Any, method: str, *arguments: ast.expr) -> ast.stmt:
        return at(node, ast.Expr(self.call(node, tap, method, *arguments)))

    def apart(self, node: ast.stmt) -> ast.stmt:
        """Run a top-level statement as code of its own."""
        code = compile(ast.Module([node], []), self.file, "exec", dont_inherit=True)
        call = ast.Call(self.constant(node, exec), [self.constant(node, code)], [])
        return at(node, ast.Expr(at(node, call)))

    def when(self, node: ast.AST, test: ast.expr, *body: ast.stmt) -> ast.stmt:
        return at(node, ast.If(test, list(body), []))

    def load(self, node: ast.AST, name: str) -> ast.expr:
        return at(node, ast.Name(name, ast.Load()))

    def is_array(self, node: ast.AST, name: str, *, negate: bool = False) -> ast.expr:
        kind = at(node, ast.Call(self.constant(node, type), [self.load(node, name)], []))
        comparison = ast.IsNot() if negate else ast.Is()
        return at(node, ast.Compare(kind, [comparison], [self.constant(node, np.ndarray)]))

    def joined(self, node: ast.AST, operator: ast.boolop, values: list[ast.expr]) -> ast.expr:
        return values[0] if len(values) == 1 else at(node, ast.BoolOp(operator, values))

    def link(self, code: CodeType) -> CodeType:
        constants = tuple(
            self.link(constant)
            if isinstance(constant, CodeType)
            else self._objects.get(constant, constant)
            if isinstance(constant, str)
            else constant
            for constant in code.co_consts
        )
        return code.replace(co_consts=constants)

"""Compiling rewritten source, and pairing its code objects with the plain ones."""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from nbdebug.instrument.emitter import Emitter, Resolve
from nbdebug.instrument.statements import Statements
from nbdebug.instrument.table import Mark, Position, mark_of
from nbdebug.run.insets import Inset, note_inset
from nbdebug.run.source import Source

FUTURE_FLAGS = __future__.annotations.compiler_flag
# Tapped code needs a `try`, so an expression is run as a statement that leaves its value here.
last_values: list[Any] = []


@contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings. `catch_warnings` would make those shown once be shown again."""
    rule: Any = ("ignore", None, Warning, None, 0)
    # From Python 3.14, `catch_warnings` can give each context filters of its own.
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    try:
        filters.insert(0, rule)
        yield
    finally:
        filters.remove(rule)


def compile_quietly(source: Any, file: str, mode: str, flags: int) -> Any:
    with quietly():
        return compile(source, file, mode, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


class Rewritten:
    """Top-level statements, rewritten and compiled."""

    def __init__(
        self,
        body: list[ast.stmt],
        file: str,
        source: Source,
        flags: int,
        resolve: Resolve,
        mode: str = "exec",
        inset: Inset | None = None,
        is_timed: bool = False,
    ) -> None:
        self.source = source
        place, shift = (inset.file, inset.shift) if inset else (file, 0)
        emitter = Emitter(place, source, shift, is_timed)
        if mode == "eval" and isinstance(value := body[0], ast.Expr):
            body, mode = Statements(emitter).valued(value, last_values.append), "exec"
        else:
            body = Statements(emitter).top_level(body)
        tree = ast.Interactive(body) if mode == "single" else ast.Module(body, [])
        self.code = emitter.link(compile_quietly(tree, file, mode, flags & FUTURE_FLAGS), resolve)
        if inset:
            note_inset(inset, (self.code, *nested_code(self.code)))
        self.codes = {mark: code for code in nested_code(self.code) if (mark := mark_of(code))}
        self._by_start: dict[tuple[str, int], list[Mark]] = {}
        for mark in self.codes:
            if mark.function.kind in ("def", "lambda"):
                self._by_start.setdefault((mark.function.name, mark.function.line), []).append(mark)

    def match(self, plain: CodeType) -> Mark | None:
        """The mark of the function that this plain code was compiled from."""
        candidates = [
            mark
            for mark in self._by_start.get((plain.co_name, plain.co_firstlineno), ())
            if self.codes[mark].co_qualname == plain.co_qualname
        ]
        if len(candidates) > 1:  # lambdas on one line
            inside = [
                m for m in candidates if m.function.body and _lies_within(plain, m.function.body)
            ]
            candidates = sorted(inside, key=lambda mark: mark.function.body or ())[-1:]
        return candidates[0] if candidates else None

    def pair(self, plain: CodeType) -> None:
        """Say what code to give back to the functions that are made inside `plain`."""
        for code in nested_code(plain) if self.codes else ():
            if mark := self.match(code):
                mark.plain = code


def _lies_within(code: CodeType, body: Position) -> bool:
    """Whether all the instructions that stand for some source stand for part of `body`."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    # The return at the end has the whole lambda's position in some versions.
    inside = [body[:2] <= start and end <= body[2:] for start, end in spans]
    around = [start <= body[:2] and body[2:] <= end for start, end in spans]
    return any(inside) and all(a or b for a, b in zip(inside, around, strict=True))

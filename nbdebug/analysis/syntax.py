"""A Run's sources, parsed and indexed once for every analysis that reads them."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import TypeAlias

from nbdebug.run.run import Run
from nbdebug.run.source import Source, Span

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+=[ \t]*)?[%!].*$", re.MULTILINE)


class Syntax:
    """One cell or file. It is shared, so change nothing in it. Text that is not Python is empty."""

    def __init__(self, file: str, text: str) -> None:
        self._file, self._source = file, Source(file, text)
        self.tree = _parsed(text)

    @cached_property
    def parent(self) -> dict[ast.AST, ast.AST]:
        """Outer nodes come first. Operators and contexts are singletons, and so have no parent."""
        return {
            child: node
            for node in ast.walk(self.tree)
            for child in ast.iter_child_nodes(node)
            if not isinstance(
                child, ast.expr_context | ast.operator | ast.cmpop | ast.unaryop | ast.boolop
            )
        }

    @cached_property
    def function_of(self) -> dict[ast.AST, Function | None]:
        found: dict[ast.AST, Function | None] = {self.tree: None}
        for node, parent in self.parent.items():
            found[node] = parent if isinstance(parent, Function) else found[parent]
        return found

    @cached_property
    def definitions(self) -> list[ast.FunctionDef]:
        """Every `def`. Only statements are searched, since they are few."""
        found: list[ast.AST] = [self.tree]
        for node in found:
            found += (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
        return [node for node in found if isinstance(node, ast.FunctionDef)]

    @cached_property
    def span_of(self) -> dict[ast.AST, Span]:
        """Of expressions and statements."""
        return {
            node: self._source.span(
                self._file,
                node.lineno,
                node.col_offset,
                node.end_lineno or node.lineno,
                node.end_col_offset or 0,
            )
            for node in self.parent
            if isinstance(node, ast.expr | ast.stmt)
        }

    def calls_of(self, name: str, line: int) -> Iterator[Span]:
        """Where a line calls a function or a method of this name, outermost first."""
        for node, span in self.span_of.items():
            is_call = isinstance(node, ast.Call) and called_name(node) == name
            if is_call and span.line <= line <= span.end_line:
                yield span


def syntax_of(file: str, source: Source) -> Syntax:
    return _syntax_of(file, source.text)


_syntax_of = lru_cache(maxsize=64)(Syntax)


def syntax_in(run: Run, file: str) -> Syntax:
    """Empty if the Run does not hold that file."""
    return _syntax_of(file, run.sources[file].text if file in run.sources else "")


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "id", "") or getattr(call.func, "attr", "")


def _parsed(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the program has had its SyntaxWarnings already
        # As it is first, since a line of Python may begin with `%` or `!=` too.
        for attempt in (text, _MAGIC.sub(r"\1pass", text)):
            try:
                return ast.parse(attempt)
            except (SyntaxError, ValueError, RecursionError):
                continue
    return ast.Module([], [])

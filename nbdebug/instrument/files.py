"""Rewritten code for functions that already exist, from the source of their cell or file."""

from __future__ import annotations

import ast
import linecache
import sys
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from types import CodeType
from typing import Any, TypeAlias

from nbdebug.arrays.adapter import module_of
from nbdebug.instrument.compiler import (
    FUTURE_FLAGS,
    Rewritten,
    compile_quietly,
    nested_code,
    quietly,
)
from nbdebug.instrument.emitter import Resolve
from nbdebug.instrument.shipping import Shipment
from nbdebug.instrument.syntax import first_line_of
from nbdebug.run.insets import Inset
from nbdebug.run.source import Source, read_source

CANNOT_REWRITE = (SyntaxError, ValueError, RecursionError)
Linker: TypeAlias = Callable[[], Resolve]  # it gives the taps for one piece of rewritten code
_PYTEST = "_pytest.assertion.rewrite"
_MOST_FILES = 256
_MOST_STATEMENTS = 512


class SourceFile:
    """One cell or file. A top-level statement is rewritten when a function in it is needed."""

    def __init__(
        self, file: str, source: Source, rewriter: Rewriter, loader: Any, inset: Inset | None
    ) -> None:
        self.file, self.source, self._rewriter, self._inset = file, source, rewriter, inset
        try:
            tree = compile_quietly(source.text, file, "exec", ast.PyCF_ONLY_AST)
            if module_of(type(loader)) == _PYTEST:  # it rewrote the asserts as it imported this
                with quietly():
                    sys.modules[_PYTEST].rewrite_asserts(
                        tree, source.text.encode(), file, loader.config
                    )
            self._body: list[ast.stmt] = tree.body
            if inset:
                ast.increment_lineno(tree, -inset.shift)
        except CANNOT_REWRITE:
            self._body = []
        self._starts = list(map(first_line_of, self._body))
        self._plain: dict[tuple[int | None, int], dict[int, list[CodeType]]] = {}
        self._rewritten: dict[tuple[int, int], Rewritten | None] = {}
        self._answers: dict[tuple[int, str], tuple[CodeType, CodeType | None]] = {}

    def rewritten(self, live: CodeType, qualname: str) -> CodeType | None:
        """The tapped twin of a function's code; None if this source did not give that code."""
        if (key := (id(live), qualname)) not in self._answers:
            tapped = self.equal_to(live)
            if tapped is None and (moved := self._moved(live, qualname)):
                tapped = self.equal_to(moved)
            self._answers[key] = live, tapped
        return self._answers[key][1]

    def _moved(self, live: CodeType, qualname: str) -> CodeType | None:
        """This source's code for a function that differs from it only in where it lies.

        An edit higher up moves a function, and `%autoreload` compiles a changed one on its own,
        from text that it has laid out afresh.
        """
        flags, wanted, found = live.co_flags & FUTURE_FLAGS, _without_places(live), []
        for line, codes in self._compiled(None, flags).items():
            for code in codes:
                if code.co_qualname in (qualname, live.co_qualname):
                    statement = self._body[bisect_right(self._starts, line) - 1]
                    forms = [code, *_laid_out_afresh(statement, code.co_qualname, flags)]
                    found.append((code, wanted in map(_without_places, forms)))
        # With two of one name, such as a property's getter and setter, only a match tells which.
        matches = [code for code, is_same in found if is_same]
        if len(found) > 1:
            matches = [code for code in matches if _without_places(code) == wanted]
        return matches[0] if len(matches) == 1 else None

    def equal_to(self, live: CodeType) -> CodeType | None:
        """The tapped twin of code that this source gives, at the same lines."""
        flags = live.co_flags & FUTURE_FLAGS
        last = bisect_right(self._starts, live.co_firstlineno) - 1
        for number in range(last, -1, -1):  # several statements may share a line
            if (self._body[number].end_lineno or 0) < live.co_firstlineno:
                break
            # IPython compiles statement by statement, which gives other bytecode than a module's.
            if not any(
                live in self._compiled(part, flags).get(live.co_firstlineno, ())
                for part in (None, number)
            ):
                continue
            unit = self._statement(number, flags)
            if unit and (mark := unit.match(live)):
                unit.pair(live)
                mark.plain = live
                return unit.codes[mark]
        return None

    def _compiled(self, number: int | None, flags: int) -> dict[int, list[CodeType]]:
        if (number, flags) not in self._plain:
            by_line: dict[int, list[CodeType]] = {}
            body = self._body if number is None else [self._body[number]]
            with suppress(*CANNOT_REWRITE):
                module = compile_quietly(ast.Module(body, []), self.file, "exec", flags)
                for code in nested_code(module):
                    by_line.setdefault(code.co_firstlineno, []).append(code)
            self._plain[number, flags] = by_line  # only now, in case of an interrupt
        return self._plain[number, flags]

    def _statement(self, number: int, flags: int) -> Rewritten | None:
        if (number, flags) not in self._rewritten:
            try:
                body = [self._body[number]]
                unit = self._rewriter.unit(body, self.file, self.source, flags, "exec", self._inset)
            except CANNOT_REWRITE:  # nested past the compiler's limits
                unit = None
            self._rewritten[number, flags] = unit
        return self._rewritten[number, flags]


def _laid_out_afresh(statement: ast.stmt, qualname: str, flags: int) -> list[CodeType]:
    try:
        module = compile_quietly(ast.unparse(statement), "", "exec", flags)
    except CANNOT_REWRITE:
        return []
    return [code for code in nested_code(module) if code.co_qualname == qualname]


def _without_places(code: CodeType) -> CodeType:
    constants = tuple(_without_places(c) if type(c) is CodeType else c for c in code.co_consts)
    return code.replace(co_firstlineno=1, co_linetable=b"", co_qualname="", co_consts=constants)


class Rewriter:
    """Rewriting is slow, so the latest results are kept for as long as their text is the same."""

    def __init__(self, linker: Linker, *, is_timed: bool = False) -> None:
        self._linker, self._is_timed = linker, is_timed
        self._files: dict[str, SourceFile] = {}
        self._shipped: dict[Shipment, SourceFile] = {}
        self._statements: dict[tuple[str, CodeType, str], Rewritten] = {}

    def unit(
        self,
        body: list[ast.stmt],
        file: str,
        source: Source,
        flags: int,
        mode: str,
        inset: Inset | None,
    ) -> Rewritten:
        return Rewritten(body, file, source, flags, self._linker(), mode, inset, self._is_timed)

    def file(self, file: str, loader: Any, inset: Inset | None = None) -> SourceFile | None:
        """`loader` is that of the module, if it is one."""
        linecache.checkcache(file)
        key, source = (inset.file, inset.source) if inset else (file, read_source(file))
        known = self._files.pop(key, None)
        if source is None:
            return None
        if known is None or known.source.text != source.text or known.file != file:
            known = SourceFile(file, source, self, loader, inset)
        known.source.label = source.label
        _remember(self._files, key, known, _MOST_FILES)
        return known

    def shipped(self, shipment: Shipment) -> SourceFile:
        if (known := self._shipped.pop(shipment, None)) is None:
            source, moved = Source(shipment.label, shipment.text), shipment.inset
            inset = Inset(moved[0], source, moved[1]) if moved else None
            known = SourceFile(shipment.file, source, self, None, inset)
        _remember(self._shipped, shipment, known, _MOST_STATEMENTS)
        return known

    def statements(
        self, body: list[ast.stmt], plain: CodeType, source: Source, mode: str, inset: Inset | None
    ) -> CodeType:
        """Tapped code for top-level statements whose own code is `plain`."""
        key = inset.file if inset else plain.co_filename, plain, source.text
        unit = self._statements.pop(key, None) or self.unit(
            body, plain.co_filename, source, plain.co_flags, mode, inset
        )
        _remember(self._statements, key, unit, _MOST_STATEMENTS)
        unit.source.label = source.label
        unit.pair(plain)
        return unit.code


def _remember(cache: dict[Any, Any], key: Any, value: Any, most: int) -> None:
    cache[key] = value
    while len(cache) > most:
        del cache[next(iter(cache))]

"""The source of functions that travel by value, from which a worker can tap them.

cloudpickle keeps a function's code but not its file's name. So the statement that defined it is
sent apart, and the worker finds it again by compiling that to equal code.
"""

from __future__ import annotations

import ast
from contextlib import suppress
from types import CodeType
from typing import NamedTuple

from nbdebug.instrument.compiler import compile_quietly
from nbdebug.instrument.syntax import first_line_of
from nbdebug.run.insets import inset_of
from nbdebug.run.source import read_source


class Shipment(NamedTuple):
    """One top-level statement, with the imports. The rest of its cell may hold a secret."""

    file: str  # of its code
    label: str
    text: str  # with the statement on its own lines
    inset: tuple[str, int] | None  # the file and the shift, if a magic compiled it apart


def shipment_for(code: CodeType) -> Shipment | None:
    inset = inset_of(code)
    source = inset.source if inset else read_source(code.co_filename)
    line = code.co_firstlineno + (inset.shift if inset else 0)
    body: list[ast.stmt] = []
    with suppress(SyntaxError, ValueError):
        body = compile_quietly(source.text, "", "exec", ast.PyCF_ONLY_AST).body if source else []
    own = [node for node in body if line in _lines_of(node)]
    if source is None or not own:
        return None
    # Python compiles a call of a module's function differently if it sees the import.
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    kept = {number for node in (*own, *imports) for number in _lines_of(node)}
    lines = (text if number in kept else "" for number, text in enumerate(source.lines, 1))
    moved = (inset.file, inset.shift) if inset else None
    return Shipment(code.co_filename, source.label, "\n".join(lines) + "\n", moved)


def _lines_of(node: ast.stmt) -> range:
    return range(first_line_of(node), (node.end_lineno or node.lineno) + 1)

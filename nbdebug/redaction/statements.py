"""Which statements of the source have a part in what was recorded."""

from __future__ import annotations

import ast
import builtins
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_BLANKED_MAGIC = re.compile(r"^([ \t]*)(?:[\w, ]+=[ \t]*)?[%!][*\\]*\r?$", re.MULTILINE)


@dataclass(eq=False)
class _Block:
    """A top-level statement, or several that share a line."""

    file: str
    first: int
    last: int
    statements: list[ast.stmt] = field(default_factory=list)
    mentions: set[str] = field(default_factory=set)
    ties: set[str] = field(default_factory=set)  # it matters to any code that mentions one of these

    @property
    def is_definition(self) -> bool:
        return isinstance(self.statements[0], _DEFINITIONS)


def unused_lines(
    texts: Mapping[str, str], recorded: Mapping[str, Collection[int]]
) -> dict[str, set[int]]:
    """The lines of top-level statements that hold no recorded line and share no name with one.

    A function with no op of its own stays if it is called, since the stepper follows values into
    it. Text that is not Python cannot be told from its strings, so all of it goes.
    """
    unused: dict[str, set[int]] = {file: set() for file in texts}
    pending: list[_Block] = []
    waiting: set[_Block] = set()
    for file, text in texts.items():
        if (tree := _parse(text)) is None:
            unused[file].update(range(1, len(text) + 1))
            continue
        blocks, lines = _blocks(file, tree), set(recorded[file])
        used = {block for block in blocks if lines & set(range(block.first, block.last + 1))}
        ran_top_level = any(not block.is_definition for block in used)
        for block in blocks:
            is_import = all(isinstance(statement, _IMPORTS) for statement in block.statements)
            if block in used or is_import or (ran_top_level and not block.is_definition):
                pending.append(block)
            else:
                waiting.add(block)
    while pending:
        mentioned = set().union(*(block.mentions for block in pending))
        pending = [block for block in waiting if block.ties & mentioned]
        waiting.difference_update(pending)
    for block in waiting:
        unused[block.file].update(range(block.first, block.last + 1))
    return unused


def _blocks(file: str, tree: ast.Module) -> list[_Block]:
    imports = (node for node in tree.body if isinstance(node, _IMPORTS))
    foreign = {(a.asname or a.name).partition(".")[0] for node in imports for a in node.names}
    foreign.update(dir(builtins))
    blocks: list[_Block] = []
    for statement in tree.body:
        decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
        first = min([statement.lineno, *(decorator.lineno for decorator in decorators)])
        if not blocks or blocks[-1].last < first:
            blocks.append(_Block(file, first, first))
        block = blocks[-1]
        block.last = statement.end_lineno or first
        block.statements.append(statement)
        nodes = list(ast.walk(statement))
        variables = {node.id for node in nodes if isinstance(node, ast.Name)}
        block.mentions |= variables | {n.attr for n in nodes if isinstance(n, ast.Attribute)}
        block.mentions |= {node.name for node in nodes if isinstance(node, ast.alias)}
        if isinstance(statement, _DEFINITIONS):
            block.mentions.add(statement.name)
            block.ties.add(statement.name)
            nodes = [node for decorator in decorators for node in ast.walk(decorator)]
        block.ties |= {node.id for node in nodes if isinstance(node, ast.Name)} - foreign
        block.ties |= {node.name for node in nodes if isinstance(node, _DEFINITIONS)}
    return blocks


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(_BLANKED_MAGIC.sub(r"\1pass", text))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None

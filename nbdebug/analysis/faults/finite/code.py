"""The syntax around an op, for what only the source can tell: whether a name is ever read."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from nbdebug import ops
from nbdebug.analysis.syntax import Syntax, syntax_in
from nbdebug.run.model import Node
from nbdebug.run.run import Run


class Code(NamedTuple):
    syntax: Syntax
    node: ast.AST

    @property
    def parent(self) -> Code:
        return self.at(self.syntax.parent.get(self.node, self.syntax.tree))

    def at(self, node: ast.AST) -> Code:
        return Code(self.syntax, node)

    @property
    def is_in_function(self) -> bool:
        return self.syntax.function_of[self.node] is not None

    def mentions(self, name: str) -> Iterator[Code]:
        """Of a variable, within this code's function, or else in the whole file."""
        scope = self.syntax.function_of[self.node] or self.syntax.tree
        found = (each for each in ast.walk(scope) if isinstance(each, ast.Name) and each.id == name)
        return map(self.at, found)

    def reads(self, name: str) -> list[Code]:
        return [
            m for m in self.mentions(name) if isinstance(getattr(m.node, "ctx", None), ast.Load)
        ]

    def targets(self) -> list[ast.expr]:
        """What this expression is assigned to."""
        match self.parent.node:
            case ast.Assign(targets, value) if value is self.node:
                return targets
            case ast.AnnAssign(target, _, value) | ast.NamedExpr(target, value) if (
                value is self.node
            ):
                return [target]
        return []


def code_of(run: Run, node: Node) -> Code | None:
    if node.span is None:
        return None
    syntax = syntax_in(run, node.span.file)
    found = [each for each, span in syntax.span_of.items() if span == node.span]
    return Code(syntax, found[-1]) if found else None


def is_part_of(node: Node, update: Node) -> bool:
    """Whether it is the `a[i]` that Python reads for `a[i] += v`."""
    starts = [each.span and each.span[:3] for each in (node, update)]
    return node.op_type == "GetItem" and ops.is_update(update) and starts[0] == starts[1]

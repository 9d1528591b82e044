"""Small helpers for reading and building syntax trees."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from typing import Any, TypeVar

from nbdebug.capture.functions import Position

N = TypeVar("N", bound=ast.AST)

NOT_LITERAL: Any = object()
_SELVES = ("self", "cls")
_RECORDS = ("dict", "OrderedDict", "SimpleNamespace")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def position_of(node: Any) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def at(original: ast.AST, new: N) -> N:
    """New nodes take the original's position, so tracebacks and warnings do not move."""
    return ast.copy_location(new, original)


def changed(node: N, **fields: Any) -> N:
    duplicate = copy.copy(node)
    for name, value in fields.items():
        setattr(duplicate, name, value)
    return duplicate


def map_expressions(node: N, rewrite: Callable[[ast.expr], ast.expr]) -> N:
    """A copy of a node with each of its child expressions rewritten."""

    def visit(child: Any) -> Any:
        if isinstance(child, list):
            return [visit(item) for item in child]
        if isinstance(child, ast.keyword):
            return changed(child, value=rewrite(child.value))
        return rewrite(child) if isinstance(child, ast.expr) else child

    return changed(node, **{name: visit(child) for name, child in ast.iter_fields(node)})


def literal(node: ast.expr | None) -> Any:
    """The value of a constant, a negated number, or a slice or tuple of them."""
    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
            return -number
        case ast.Slice(lower, upper, step):
            parts = [literal(part) for part in (lower, upper, step)]
            return NOT_LITERAL if NOT_LITERAL in parts else slice(*parts)
        case ast.Tuple(elements):
            parts = [literal(part) for part in elements]
            return NOT_LITERAL if NOT_LITERAL in parts else tuple(parts)
    return NOT_LITERAL


def is_constant(node: ast.expr) -> bool:
    """Whether this is arithmetic on constants alone, which the compiler works out itself."""
    match node:
        case ast.BinOp(left, _, right):
            return is_constant(right) and is_constant(left)
        case ast.UnaryOp(_, operand):
            return is_constant(operand)
    return isinstance(node, ast.Constant)


def label_of(node: ast.expr) -> str:
    """A name for what an expression refers to: `w`, `params.W1`; empty if it has none."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name):
            stem = label_of(owner)
            return f"{stem}.{name}" if stem and stem not in _SELVES else name
        case ast.Subscript(owner, ast.Constant(str() as key)) if key.isidentifier():
            return f"{label_of(owner)}.{key}".lstrip(".")
        case ast.Subscript(owner) | ast.Starred(owner) | ast.Call(owner):
            return label_of(owner)
        case ast.List([first, *_]) | ast.Tuple([first, *_]):
            return label_of(first)
    return ""


def entries_of(node: ast.expr) -> list[tuple[str, ast.expr]]:
    """The values of `{"w": ...}` or `dict(w=...)` whose keys could be names."""
    pairs: list[tuple[Any, ast.expr]] = []
    if isinstance(node, ast.Dict):
        pairs = [(literal(key), value) for key, value in zip(node.keys, node.values, strict=True)]
    elif isinstance(node, ast.Call) and label_of(node.func).rpartition(".")[2] in _RECORDS:
        pairs = [(keyword.arg, keyword.value) for keyword in node.keywords]
    return [(key, value) for key, value in pairs if type(key) is str and key.isidentifier()]


def root_name(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def lines_run_by(body: list[ast.stmt]) -> list[int]:
    """The lines on which these statements can raise, without those inside their functions."""
    lines, waiting = set[int](), list[ast.AST](body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.stmt | ast.expr | ast.pattern):
            lines.add(node.lineno)
        if isinstance(node, ast.Attribute):
            lines.add(node.end_lineno or node.lineno)
        inner = node.body if isinstance(node, _Definition) else ()
        waiting += [child for child in ast.iter_child_nodes(node) if child not in inner]
    return sorted(lines)


def parameter_names(arguments: ast.arguments) -> list[str]:
    return [a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]


def assigned_names(*targets: ast.AST) -> list[str]:
    """The plain names among assignment targets."""
    names = []
    for target in targets:
        match target:
            case ast.Name(name):
                names.append(name)
            case ast.Tuple(elements) | ast.List(elements):
                names += assigned_names(*elements)
    return names


def local_names(node: ast.AST) -> set[str]:
    """The names that a function, or any scope inside it, binds."""
    return {
        child.arg if isinstance(child, ast.arg) else child.id
        for child in ast.walk(node)
        if isinstance(child, ast.arg)
        or (isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store))
    }

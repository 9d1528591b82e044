"""Small helpers for reading and building syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from nbdebug.instrument.table import Position, Target

N = TypeVar("N", bound=ast.AST)

NOT_LITERAL: Any = object()
_SELVES = ("self", "cls")
_RECORDS = ("dict", "OrderedDict", "SimpleNamespace")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_PLACED = (ast.stmt, ast.expr, ast.pattern)
_DISPLAYS = ast.Tuple | ast.List | ast.Constant | ast.ListComp | ast.GeneratorExp


def position_of(node: Any) -> Position:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def first_line_of(node: ast.stmt) -> int:
    """With its decorators, as in `co_firstlineno`."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def at(original: ast.AST, new: N) -> N:
    """New nodes take the original's position, so tracebacks and warnings do not move."""
    source: Any = original
    place: Any = new
    place.lineno, place.col_offset = source.lineno, source.col_offset
    place.end_lineno, place.end_col_offset = source.end_lineno, source.end_col_offset
    return new


def changed(node: N, **fields: Any) -> N:
    duplicate = type(node).__new__(type(node))
    vars(duplicate).update(vars(node), **fields)
    return duplicate


def map_expressions(node: N, rewrite: Callable[[ast.expr], ast.expr]) -> N:
    """A copy of a node with each of its child expressions rewritten."""
    duplicate = changed(node)
    for name in node._fields:
        if isinstance(child := getattr(node, name, None), ast.expr):
            setattr(duplicate, name, rewrite(child))
        elif isinstance(child, list):
            setattr(duplicate, name, [_mapped(item, rewrite) for item in child])
    return duplicate


def _mapped(item: Any, rewrite: Callable[[ast.expr], ast.expr]) -> Any:
    if isinstance(item, ast.keyword):
        return changed(item, value=rewrite(item.value))
    return rewrite(item) if isinstance(item, ast.expr) else item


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
        if isinstance(node, _PLACED):
            lines.add(node.lineno)
            if node.lineno == node.end_lineno and not isinstance(node, _Definition):
                continue
        if isinstance(node, ast.Attribute):
            lines.add(node.end_lineno or node.lineno)
        inner = set(node.body) if isinstance(node, _Definition) else ()
        waiting += [child for child in ast.iter_child_nodes(node) if child not in inner]
    return sorted(lines)


def parameters(arguments: ast.arguments) -> tuple[str, ...]:
    return tuple(a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs))


def target_of(node: ast.expr) -> Target | None:
    label = "" if isinstance(node, ast.Tuple | ast.List) else label_of(node)
    # A bare name or a string may be a dict's key; anything else is taken for an array's index.
    is_part = isinstance(node, ast.Subscript) and not (
        isinstance(node.slice, ast.Name | ast.JoinedStr) or type(literal(node.slice)) is str
    )
    # Names with a space or an @ are nbdebug's own, and those of pytest's rewritten asserts.
    is_named = label.strip("_") and " " not in label and "@" not in label
    return Target(label, is_part) if is_named else None


def unpacked_names(target: ast.expr | None) -> list[ast.expr]:
    """The items of a target such as `x, y`; only the first where they have no fixed places."""
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return [target] if target and any(isinstance(item, ast.Starred) for item in items) else items


def is_range(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and label_of(node.func) == "range"


def is_display(node: ast.expr) -> bool:
    """Whether this is plainly a container of Python's, and so no array."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr in ("items", "keys", "split")
    is_shape = isinstance(node, ast.Attribute) and node.attr == "shape"
    return is_shape or is_range(node) or isinstance(node, _DISPLAYS)


def zipped(node: ast.expr, target: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """The arguments of `zip(a, b)` or `enumerate(a)`, each with the target that gets its items."""
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    match node:
        case ast.Call(ast.Name("enumerate"), [iterable, *_]) if len(items) == 2:
            return zipped(iterable, items[1]) or [(iterable, items[1])]
        case ast.Call(ast.Name("zip"), iterables) if len(items) == len(iterables):
            return list(zip(iterables, items, strict=True))
    return []


def is_marker(node: ast.AST) -> bool:
    """Whether this spells out a NaN or an infinity: `-np.inf`, `float("nan")`."""
    match node:
        case ast.UnaryOp(_, ast.Name(name) | ast.Attribute(attr=name)):
            return name.lower() in ("inf", "nan", "infinity")
        case ast.UnaryOp(_, operand):
            return is_marker(operand)
        case ast.Call(ast.Name("float"), [ast.Constant(str())]):
            return True
    return False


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

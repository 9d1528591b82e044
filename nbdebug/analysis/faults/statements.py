"""The statement that an op stands in, and whether that statement only looks at values."""

from __future__ import annotations

import ast
from typing import Literal, NamedTuple

from nbdebug.analysis.syntax import syntax_of
from nbdebug.run.model import Node
from nbdebug.run.source import Source

_PRINTERS = ("print", "display", "pprint")


class Statement(NamedTuple):
    place: tuple[str, int, int]  # the file, line and column at which it begins
    # "shown": printed, or a cell's last expression. "dropped": nothing takes its value.
    value: Literal["used", "shown", "dropped"] = "used"
    call: tuple[int, int] | None = None  # where it ends, if it is one call with unknown effects
    branches: bool = False  # the op is in the condition of an `if` or a `while`
    retries: bool = False  # that condition decides whether a loop goes on
    falls_back: bool = False  # that condition picks the tested value or another, or filters a list


def statement_of(node: Node, source: Source | None) -> Statement | None:
    if (span := node.span) is None:
        return None
    tree = syntax_of(span.file, source).tree if source else ast.Module([], [])
    start = span.line, len(source.line(span.line)[: span.column].encode()) if source else 0
    found: ast.AST = tree
    while inner := next((each for each in _blocks(found) if _holds(each, start)), None):
        found = inner
    if not isinstance(found, ast.stmt):
        return Statement((span.file, span.line, 0))
    place = span.file, found.lineno, found.col_offset
    match found:
        case ast.Expr(ast.Call(ast.Name(name))) if name in _PRINTERS:
            return Statement(place, "shown")
        case ast.Expr(ast.Yield() | ast.YieldFrom() | ast.Await()):
            return Statement(place)
        case ast.Expr(value) if source:
            ends = value.end_lineno or 0, value.end_col_offset or 0
            whole = source.span(span.file, value.lineno, value.col_offset, *ends)
            call = (whole.end_line, whole.end_column) if isinstance(value, ast.Call) else None
            return Statement(place, "shown" if found is tree.body[-1] else "dropped", call)
        case ast.Assert():
            return Statement(place, "dropped")
    choices = (each for each in _own_nodes(found) if isinstance(each, ast.If | ast.IfExp))
    falls_back = any(_holds(each.test, start) and _has_fallback(each, start) for each in choices)
    loops = (each for each in _own_nodes(found) if isinstance(each, ast.comprehension))
    falls_back = falls_back or any(_holds(test, start) for loop in loops for test in loop.ifs)
    branches = isinstance(found, ast.If | ast.While)
    leaves = isinstance(found, ast.If) and isinstance(found.body[-1], ast.Break | ast.Return)
    retries = leaves or isinstance(found, ast.While)
    return Statement(place, branches=branches, retries=retries, falls_back=falls_back)


def _own_nodes(statement: ast.stmt) -> list[ast.AST]:
    """It and its expressions, without the statements in its blocks."""
    parts = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
    return [statement, *(node for part in parts for node in ast.walk(part))]


def _has_fallback(choice: ast.If | ast.IfExp, at: tuple[int, int]) -> bool:
    """As in `if isnan(x): x = 0`, `if isnan(x): return 0` or `0 if isnan(x) else x`."""
    test = choice.test
    while isinstance(test, ast.BoolOp):
        test = next((each for each in test.values if _holds(each, at)), test.values[0])
    calls = (each for each in ast.walk(test) if isinstance(each, ast.Call) and each.args)
    callees = {part for call in calls for part in _places_in(call.func)}
    tested = set(_places_in(test)) - callees

    def mentions(tree: ast.expr) -> bool:
        return not tested.isdisjoint(_places_in(tree))

    if isinstance(choice, ast.IfExp):
        return mentions(choice.body) != mentions(choice.orelse)
    for statement in (*choice.body, *choice.orelse):
        match statement:
            case ast.Assign([target], value) if ast.unparse(target) in tested:
                if not mentions(value):
                    return True
            case ast.Return(ast.Constant(number) | ast.UnaryOp(operand=ast.Constant(number))):
                if type(number) in (int, float):
                    return True
    return False


def _places_in(tree: ast.expr) -> list[str]:
    """The variables, attributes and items that it reads."""
    kinds = ast.Name | ast.Attribute | ast.Subscript
    return [ast.unparse(each) for each in ast.walk(tree) if isinstance(each, kinds)]


def _blocks(parent: ast.AST) -> list[ast.stmt]:
    children = list(ast.iter_child_nodes(parent))
    clauses = [each for each in children if isinstance(each, ast.ExceptHandler | ast.match_case)]
    children += [statement for clause in clauses for statement in clause.body]
    return [each for each in children if isinstance(each, ast.stmt)]


def _holds(statement: ast.stmt | ast.expr, at: tuple[int, int]) -> bool:
    end = statement.end_lineno or 0, statement.end_col_offset or 0
    return (statement.lineno, statement.col_offset) <= at < end

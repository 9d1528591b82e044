"""How to write one loop with independent passes as whole-array code."""

from __future__ import annotations

import ast
from collections.abc import Iterator

import numpy as np

from nbdebug import ops
from nbdebug.analysis.speed.flow import one_line
from nbdebug.analysis.speed.passes import Body, split
from nbdebug.analysis.syntax import names_in

_MOST_CHANGES = 4
_ARRAY_FORMS = {"max": "np.maximum", "min": "np.minimum", "round": "np.round"}
_TOTALS: dict[type, str] = {ast.Add: "sum", ast.Sub: "sum", ast.Mult: "multiply"}
_MATH_NAMES = {"pow": "power", "fabs": "abs", "atan2": "arctan2"}
_MATH_NAMES |= {f"a{name}{h}": f"arc{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")}


def rewrite(body: Body) -> str:
    changes = list(dict.fromkeys(_changes(body)))
    if more := len(changes[_MOST_CHANGES:]):
        changes[_MOST_CHANGES:] = [f"and {more} more of the kind"]
    rest = f". Then {'; '.join(changes)}" if changes else ", and keep its body as it is"
    return f"No pass needs another, so do them all at once: {_start(body)}{rest}."


def _code(node: ast.AST | None) -> str:
    return f"`{one_line(ast.unparse(node)) if node else ''}`"


def _start(body: Body) -> str:
    match body.target, body.items:
        case ast.Name(name), _ if name not in body.used:
            return "drop the loop"
        case ast.Name(name), ast.Call(ast.Attribute(_, "arange" | "linspace")) as items:
            return f"replace the loop with `{name} = {one_line(ast.unparse(items))}`"
        case ast.Name(name), ast.Call(ast.Name("range"), bounds):
            return (
                f"replace the loop with `{name} = np.arange({', '.join(map(ast.unparse, bounds))})`"
            )
        case ast.Name(name), ast.expr() as items:
            return f"replace the loop with `{name} = np.asarray({one_line(ast.unparse(items))})`"
    names = " and ".join(f"`{name}`" for name in sorted(body.counters))
    return f"make {names} whole arrays, with an element or a row for each pass"


def _changes(body: Body) -> Iterator[str]:
    for pick in body.picks:
        array, key = split(pick)
        moving = [item for item in key if body.counters & names_in(item)]
        if array in body.counters:
            indices = ", ".join(map(ast.unparse, key))
            yield f"write {_code(pick)} as `{array}[:, {one_line(indices)}]`"
        elif any(isinstance(item, ast.Slice) for item in moving):
            yield f"take the windows {_code(pick)} with `sliding_window_view`"
        elif moving and body.node_of(pick) is None:
            yield f"make `{array}` an array"
        elif moving and isinstance(pick.value, ast.Subscript):
            yield f"write {_code(pick)} with one pair of brackets"
    for call in body.calls:
        yield from _for_call(body, call)
    for node in body.nodes:
        if node.callee == "operator.matmul":
            yield _for_product(f"`{one_line(node.expression)}`")
    if tests := [test for test in body.branches if _varies(body, test)][:_MOST_CHANGES]:
        is_joined = any(isinstance(part, ast.BoolOp) for test in tests for part in ast.walk(test))
        joining = ", with `&` and `|` for `and` and `or`" if is_joined else ""
        yield f"choose with `np.where` on {' and '.join(map(_code, tests))}{joining}"
    for name, statement in body.totals.items():
        update = statement if isinstance(statement, ast.AugAssign) else statement.value
        how = _TOTALS.get(type(getattr(update, "op", None)), "take the extreme of")
        yield f"{how} the terms of `{name}` over the passes, with `axis=0`"
    for store, adds in body.stores:
        array, key = split(store)
        if isinstance(store.value, ast.Subscript) and body.counters & names_in(store):
            yield f"write {_code(store)} with one pair of brackets"
        if adds and not any(ast.unparse(item) in body.distinct for item in key):
            yield f"add into `{array}` with `np.add.at`, or sum the terms first"
    for name in sorted(body.collected):
        yield f"use the result itself as `{name}`"
    if any(len(layout.shape) for n in body.nodes for layout in n.signatures[0].outputs[:1]):
        yield "add `[:, None]` where a pass's single number meets its row"


def _varies(body: Body, test: ast.expr) -> bool:
    """Whether a test may come out differently from pass to pass, as a flag or a mode does not."""
    if names_in(test) & (body.counters | body.rebound):
        return True
    constants = (each.value for each in ast.walk(test) if isinstance(each, ast.Constant))
    return not isinstance(test, ast.Name) and all(isinstance(c, int | float) for c in constants)


def _for_product(code: str) -> str:
    return f"make {code} one product over all the rows, with `@` or `np.einsum`"


def _for_call(body: Body, call: ast.Call) -> Iterator[str]:
    path, node = ast.unparse(call.func), body.node_of(call)
    op = ops.operation(node) if node else ""
    module, _, name = (node.callee if node else path).rpartition(".")  # however it was imported
    if module in ("math", "cmath"):
        name = _MATH_NAMES.get(name, name)
        yield f"use `{f'np.{name}' if name in vars(np) else f'np.vectorize({path})'}` for `{path}`"
    elif path in _ARRAY_FORMS and (len(call.args) > 1 or path == "round"):
        yield f"use `{_ARRAY_FORMS[path]}` for `{path}`"
    elif path in ("int", "float", "bool"):
        yield f"use `.astype({path})` for `{path}(...)`"
    elif node is None or op in ops.ELEMENTWISE or not node.totals.output_bytes:
        return
    elif ops.is_a(node, "random"):
        yield f"draw for every pass at once, with `size=` in `{path}`"
    elif op in ops.PRODUCTS:
        yield _for_product(_code(call))
    elif op in ops.REDUCTIONS or op in ("ArgMax", "ArgMin", "Any", "All"):
        yield f"reduce {_code(call)} along `axis=-1`"
    elif node.inputs and not ops.is_a(node, "to_python"):
        yield f"give {_code(call)} a leading axis for the passes"

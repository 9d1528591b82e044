"""How to write one loop with independent passes as whole-array code."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from nbdebug import ops
from nbdebug.analysis.speed.passes import Body, array_of, split
from nbdebug.run.model import Node

_TOTALS: dict[type, str] = {ast.Add: "sum", ast.Sub: "sum", ast.Mult: "multiply"}
_UPDATES: dict[type, str] = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}
_TRIGONOMETRY = [name + h for name in ("sin", "cos", "tan") for h in ("", "h")]
_SAME_NAME = [*_TRIGONOMETRY, "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cbrt"]
_SAME_NAME += ["degrees", "radians", "isnan", "isinf", "isfinite"]
# What does the same for arrays, by a function of numbers and its count of arguments.
_ARRAY_FORMS = {
    **{(f"math.{name}", 1): f"np.{name}" for name in _SAME_NAME},
    **{(f"math.a{name}", 1): f"np.arc{name}" for name in _TRIGONOMETRY},
    **{(f"math.{name}", 2): f"np.{name}" for name in ("hypot", "copysign", "fmod", "gcd")},
    **{(f"math.{name}", 1): f"np.{name}(...).astype(int)" for name in ("floor", "ceil", "trunc")},
    **{(f"math.{name}", 1): f"scipy.special.{name}" for name in ("erf", "erfc", "gamma")},
    **{(name, 1): f"(...).astype({name})" for name in ("int", "float", "bool", "complex")},
    ("math.fabs", 1): "np.fabs",
    ("math.pow", 2): "np.float_power",
    ("math.atan2", 2): "np.arctan2",
    ("max", 2): "np.maximum",
    ("min", 2): "np.minimum",
    ("round", 1): "np.rint(...).astype(int)",
    ("round", 2): "np.round",
    ("complex", 2): "(lambda re, im: re + 1j * im)",
}
_DRAWS_BY_SHAPE = ("rand", "randn")
_DRAWS_OF_ONE_CASE = ("choice", "permutation", "permuted", "seed", "shuffle", "default_rng")


def rewrite(body: Body) -> str:
    changes = "; ".join(dict.fromkeys(filter(None, _changes(body))))
    rest = f". Then {changes}" if changes else ", and keep its body as it is"
    return f"No pass needs another, so do them all at once: {start_of(body)}{rest}."


def _code(node: ast.AST) -> str:
    return f"`{ast.unparse(node).replace('`', chr(39))}`"


def start_of(body: Body) -> str | None:
    """What takes the place of the loop's header, if that is known."""
    if isinstance(body.target, ast.Name) and body.target.id not in body.used:
        return "drop the loop" if any(map(body.varies, body.calls)) else None
    lines = _bindings(body, body.target, body.items)
    if None in lines:
        return None
    is_zipped = any(
        isinstance(n, ast.Name) and n.id == "zip" for n in ast.walk(body.items or body.loop)
    )
    cut = ", cut to one length" * is_zipped
    return f"replace the loop with `{'; '.join(filter(None, lines))}`{cut}"


def _bindings(body: Body, target: ast.expr | None, items: ast.expr | None) -> list[str | None]:
    match target, items:
        case ast.Name(name), ast.Call(ast.Name("range"), bounds):
            return [f"{name} = np.arange({', '.join(map(ast.unparse, bounds))})"]
        case ast.Name(name), ast.Call(ast.Attribute(_, "arange" | "linspace")) as call:
            return [f"{name} = {ast.unparse(call)}"]
        case ast.Tuple([ast.Name(name), item]), ast.Call(ast.Name("enumerate"), [source], []):
            first = next(n.id for n in ast.walk(item) if isinstance(n, ast.Name))
            return [*_bindings(body, item, source), f"{name} = np.arange(len({first}))"]
        case ast.Tuple(names), ast.Call(ast.Name("zip"), sources) if len(names) == len(sources):
            pairs = zip(names, sources, strict=True)
            return [line for name, source in pairs for line in _bindings(body, name, source)]
        case _, ast.Call() | ast.GeneratorExp():  # it may give an iterator, which is no array
            return [None]
        case ast.Name(name), ast.expr() as source:
            return [f"{name} = np.array({ast.unparse(source)})"]
        case ast.Tuple(names), ast.expr() as source if all(isinstance(n, ast.Name) for n in names):
            columns = f"np.array({ast.unparse(source)}).swapaxes(0, 1)"
            return [f"{', '.join(map(ast.unparse, names))} = {columns}"]
    return [None]


def _changes(body: Body) -> Iterator[str | None]:
    for pick in [*body.picks, *(store for store, _ in body.stores)]:
        yield from _for_index(body, pick)
    for node in filter(body.varies, body.code):
        match node:
            case ast.Call() if node not in body.appends:
                yield change_of_call(body, node)
            case ast.Assign([ast.Tuple()], value) if _gives_row(body, value):
                yield f"unpack {_code(value)} with `.swapaxes(0, 1)`"
            case ast.BinOp(_, ast.MatMult()):
                yield _for_product(node)
            case ast.BoolOp():
                yield "use `&` and `|` for `and` and `or`, with each side in brackets"
            case ast.UnaryOp(ast.Not()):
                yield "use `np.logical_not` for `not`"
            case ast.Compare(_, [_, _, *_]):
                yield f"split {_code(node)} into comparisons joined by `&`"
    yield from _for_branches(body)
    for name, statement in body.totals.items():
        update = statement if isinstance(statement, ast.AugAssign) else statement.value
        how = _TOTALS.get(type(getattr(update, "op", None)), "take the extreme of")
        yield f"{how} the terms of `{name}` over the passes, with `axis=0`"
    yield from _for_updates(body)
    for name in sorted(body.collected):
        yield f"use `{name}.extend` for `{name}.append`"
    if any(len(layout.shape) for n in body.nodes for layout in n.signatures[0].outputs[:1]):
        yield "add `[:, None]` where a pass's single number meets its row"


def _gives_row(body: Body, value: ast.expr) -> bool:
    """Whether it is one array for each pass, rather than a tuple of values."""
    return not (
        isinstance(value, ast.Tuple) or (isinstance(value, ast.Call) and body.callees(value))
    )


def _for_index(body: Body, pick: ast.Subscript) -> Iterator[str]:
    array, key = split(pick)
    moving = [item for item in key if body.varies(item)]
    if body.varies(array_of(pick)):
        if _gives_row(body, array_of(pick)):
            yield f"write {_code(pick)} as `{array}[:, {', '.join(map(ast.unparse, key))}]`"
    elif any(isinstance(item, ast.Slice) for item in moving):
        yield f"take the windows {_code(pick)} with `sliding_window_view`"
    elif moving:
        if not body.is_recorded(pick):
            yield f"make `{array}` an array" + " of the results' dtype" * isinstance(
                pick.ctx, ast.Store
            )
        if isinstance(pick.value, ast.Subscript):
            yield f"write {_code(pick)} with one pair of brackets"


def _for_branches(body: Body) -> Iterator[str]:
    tests = [test for test in body.branches if body.varies(test)]
    filters = {test for loop in getattr(body.loop, "generators", ()) for test in loop.ifs}
    for node in body.code:
        if isinstance(node, ast.If) and any(
            isinstance(part, ast.Continue) or part in body.appends for part in ast.walk(node)
        ):
            filters.add(node.test)
    if masks := [_code(test) for test in tests if test in filters]:
        yield f"select the passes for each branch with a mask, from {' and '.join(masks)}"
    if choices := dict.fromkeys(_code(test) for test in tests if test not in filters):
        yield f"choose with `np.where` on {' and '.join(choices)}"


def _for_updates(body: Body) -> Iterator[str]:
    """`a[k] += v` counts an index once, however many passes give it."""
    adding = {store for store, adds in body.stores if adds}
    for node in body.code:
        if isinstance(node, ast.AugAssign) and node.target in adding:
            (array, key), ufunc = split(node.target), _UPDATES[type(node.op)]
            if not any(map(body.varies, key)):
                yield f"{_TOTALS[type(node.op)]} the terms of {_code(node.target)} first"
            elif not any(ast.unparse(item) in body.distinct for item in key):
                yield f"update `{array}` with `np.{ufunc}.at`"


def _for_product(product: ast.AST) -> str:
    return f"make {_code(product)} one product over all the rows, with `np.einsum`"


def change_of_call(body: Body, call: ast.Call) -> str | None:
    """For a call that varies. It is empty if none is needed, and None if none is known."""
    path, node = ast.unparse(call.func), body.node_of(call)
    callee = node.callee.removeprefix("builtins.") if node else path  # however it was imported
    if body.callees(call) or callee == "abs":
        return ""
    if any(isinstance(total, ast.Assign) and total.value is call for total in body.totals.values()):
        return ""  # a running extreme
    if body.is_draw(call):
        return _for_draw(path)
    if (form := _ARRAY_FORMS.get((callee, len(call.args)))) and not call.keywords:
        return f"use `{form}` for `{path}`"
    if node is None or callee.startswith(("math.", "cmath.")) or "." not in callee:
        return None
    return _for_array_call(node, call)


def _for_draw(path: str) -> str | None:
    name = path.rpartition(".")[2]
    how = "a first argument" if name in _DRAWS_BY_SHAPE else "`size=`"
    draw = f"draw for every pass at once, with {how} in `{path}`"
    return None if name in _DRAWS_OF_ONE_CASE else draw


def _for_array_call(node: Node, call: ast.Call) -> str | None:
    op = ops.operation(node)
    name, signature = node.callee.rpartition(".")[2], node.signatures[0]
    ranks = {len(layout.shape) for layout in signature.inputs}
    if any(isinstance(argument, ast.Tuple) for argument in call.args):
        return None
    if op in ops.ELEMENTWISE or ops.is_a(node, "elementwise", "finite_test"):
        return ""
    if op in ops.PRODUCTS:
        return _for_product(call)
    if op in ops.REDUCTIONS or op in ("ArgMax", "ArgMin", "Any", "All"):
        is_of_a_row = ranks == {1} and "axis" not in node.keywords
        return f"reduce {_code(call)} along `axis=-1`" if is_of_a_row else None
    if ops.of(node).flops.startswith("fourier") or name in ("inv", "det", "eigvalsh"):
        return f"give {_code(call)} a leading axis for the passes"
    return None

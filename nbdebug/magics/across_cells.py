"""The `%tfdbg` commands that reach beyond the last run: `why`, `cell` and `cells`."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from nbdebug.arrays.adapter import describe
from nbdebug.display.show import show
from nbdebug.display.views.explanation import Explanation
from nbdebug.history import history
from nbdebug.history.why import BY_COLUMNS, explanation
from nbdebug.magics import command_flags as flags
from nbdebug.magics.inspecting import Request
from nbdebug.run import active
from nbdebug.run.errors import InputError, suggest


def explain(request: Request) -> None:
    words = request.words
    if not words or words[0] in ("-h", "--help"):
        flags.WHY.parse(words)
    text = request.line[words[0].start : words[-1].end]
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError as error:
        raise InputError(f"{text} is not an expression: {error.msg}.") from None
    if not isinstance(tree, ast.Name | ast.Attribute | ast.Subscript):
        names = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name)]
        arrays = [name for name in names if hasattr(type(request.namespace.get(name)), "dtype")]
        hint = f"Try `why {arrays[0]}`" if arrays else "Give a variable, or a part of one"
        raise InputError(f"why explains what a cell left, and {text} is a new value. {hint}.")
    if column := _column_in(tree, request.namespace):
        show(Explanation(explanation(*column, text)))
        return
    if not isinstance(tree, ast.Subscript):
        show(Explanation(explanation(_value_of(tree, request.namespace), name=text)))
        return
    # Indexing makes a new value, so it is the array itself that the history knows.
    whole, key = _value_of(tree.value, request.namespace), _key_of(tree, request.namespace)
    if isinstance(whole, np.ndarray) or describe(whole).layout.container:
        show(Explanation(explanation(whole, (None,) if key is None else key, text)))
    else:
        part = ast.Subscript(ast.Name("_", ast.Load()), ast.Name("__", ast.Load()), ast.Load())
        show(Explanation(explanation(_value_of(part, {"_": whole, "__": key}, text), name=text)))


def choose_cell(request: Request) -> str:
    number = flags.CELL.parse(request.words).number
    cell = kernel_history().cell(number)
    active.set_last_run(cell.run)
    return f"The last run is now that of {cell.label}: {repr(cell.run)[6:-1]}."


def list_cells(request: Request) -> None:
    flags.CELLS.parse(request.words)
    show(kernel_history())


def kernel_history() -> history.History:
    if (found := history.current()) is None:
        raise InputError("Only IPython keeps a history of cells. Run `%load_ext nbdebug` there.")
    return found


def _column_in(tree: ast.expr, namespace: dict[str, Any]) -> tuple[Any, str] | None:
    """The table and the name in `df.price`, which gives a new value that no cell left."""
    inner = tree.value if isinstance(tree, ast.Subscript) else tree
    # It may be evaluated again, so it must call nothing.
    if not isinstance(inner, ast.Attribute) or any(type(n) is ast.Call for n in ast.walk(inner)):
        return None
    whole = _value_of(inner.value, namespace)
    if (table := describe(whole).table) is None:
        return None
    if inner is tree and inner.attr in table.places:
        return whole, inner.attr
    if inner.attr in ("loc", "iloc", "at", "iat"):
        raise InputError(f"{BY_COLUMNS} Try `why {ast.unparse(inner.value)}`.")
    return None


def _key_of(tree: ast.Subscript, namespace: dict[str, Any]) -> Any:
    keyed = ast.Subscript(ast.Name("__nbdebug_key", ast.Load()), tree.slice, ast.Load())
    return _value_of(keyed, namespace | {"__nbdebug_key": np.s_}, ast.unparse(tree))


def _value_of(tree: ast.expr, namespace: dict[str, Any], text: str = "") -> Any:
    code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<why>", "eval")
    try:
        return eval(code, dict(namespace))
    except NameError as error:
        names = [name for name in namespace if not name.startswith("_")]
        raise InputError(f"There is no {error.name}. {suggest(error.name or '', names)}") from None
    except Exception as error:
        raise InputError(f"{text or ast.unparse(tree)} raised {error!r}.") from None

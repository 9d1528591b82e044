"""Expressions that reach variables or attributes without naming them: `eval`, `vars` and others."""

from __future__ import annotations

import ast
import re
from typing import Literal, NamedTuple

from nbdebug.analysis.syntax import called_name

Reach = Literal["globals", "locals", "variables", "attributes", "code"]

_FUNCTIONS: dict[str, Reach] = {
    **dict.fromkeys(("asdict", "astuple", "attrgetter", "getmembers"), "attributes"),
    **dict.fromkeys(("getattr", "__getattribute__", "vars"), "attributes"),
    "globals": "globals",
    "locals": "locals",
}
_ATTRIBUTES: dict[str, Reach] = {
    **dict.fromkeys(("f_globals", "__globals__", "user_ns"), "globals"),
    **dict.fromkeys(("f_locals", "cell_contents"), "variables"),
    "__dict__": "attributes",
}
# Methods and functions that run the text that they are given: pandas's, numexpr's and IPython's.
_RUNNING_TEXT = ("eval", "evaluate", "query", "run_cell", "run_cell_magic", "run_line_magic")


class Reflection(NamedTuple):
    reach: Reach  # "code": it runs text, which may do anything with whatever it names
    names: frozenset[str] | None  # None: any


def reflection_at(node: ast.AST, parent: ast.AST) -> Reflection | None:
    if isinstance(node, ast.Attribute) and node.attr in _ATTRIBUTES:
        return Reflection(_ATTRIBUTES[node.attr], _names_in_subscript(node, parent))
    if isinstance(node, ast.Name) and node.id in ("exec", "eval"):
        is_passed = isinstance(node.ctx, ast.Load) and getattr(parent, "func", None) is not node
        return Reflection("code", None) if is_passed else None
    if not isinstance(node, ast.Call):
        return None
    name = called_name(node)
    if name in ("exec", "eval") and isinstance(node.func, ast.Name):
        # With a namespace of its own, the text may know a value by any name.
        return Reflection("code", None if node.keywords else _names_in(node.args))
    first = node.args[0] if node.args else None
    is_text = isinstance(first, ast.JoinedStr) or isinstance(getattr(first, "value", None), str)
    if name in _RUNNING_TEXT and is_text:
        return Reflection("code", _names_in(node.args))
    if name in ("getattr", "attrgetter"):
        return Reflection(
            "attributes", _names_in(node.args[1:2] if name == "getattr" else node.args)
        )
    if name in _FUNCTIONS:
        reach = "locals" if name == "vars" and not node.args else _FUNCTIONS[name]
        return Reflection(reach, _names_in_subscript(node, parent))
    return None


def _names_in_subscript(node: ast.AST, parent: ast.AST) -> frozenset[str] | None:
    if isinstance(parent, ast.Subscript) and parent.value is node:
        return _names_in([parent.slice])
    return None


def _names_in(texts: list[ast.expr]) -> frozenset[str] | None:
    literals = [t.value for t in texts if isinstance(t, ast.Constant) and isinstance(t.value, str)]
    if not texts or len(literals) < len(texts):
        return None
    found = frozenset(re.findall(r"\w+", " ".join(literals)))
    reflects = not found.isdisjoint({*_FUNCTIONS, *_ATTRIBUTES, "exec", "eval"})
    return found if found and not reflects else None  # a saved Run's strings are blanked

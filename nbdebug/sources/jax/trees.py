"""The arrays in a pytree, by path. JAX's own walk would run the program's flattening functions."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from operator import methodcaller
from types import FunctionType
from typing import Any

from nbdebug.arrays import natures
from nbdebug.arrays.adapter import class_member, name_of
from nbdebug.recorder.core import Core

_MOST_LEAVES: int = 4_096
_MOST_DEPTH: int = 16


def leaves_of(core: Core, tree: Any) -> list[Any] | None:
    """None if there is a tracer among them."""
    found: list[Any] = []
    return found if _add_leaves(core, tree, found, None, "", 0) else None


def new_leaves(core: Core, tree: Any) -> tuple[list[Any], Any]:
    """The leaves, with None for each that is known already; and the last that is not."""
    leaves, last = leaves_of(core, tree) or [], None
    for at in range(len(leaves)):
        if core.operand(leaves[at]) is None:
            last = leaves[at]
        else:
            leaves[at] = None
    return leaves, last


def paths_in(core: Core, tree: Any) -> list[str]:
    """Of those leaves: ".dense.0.w"."""
    paths: list[str] = []
    _add_leaves(core, tree, [], paths, "", 0)
    return paths


def own_class_in(core: Core, tree: Any, is_users: Callable[[Any], bool], depth: int) -> str:
    """The name of a class in it whose own code JAX would run, to flatten it or to hash it."""
    if core.nature(tree) <= natures.TEXT or depth == _MOST_DEPTH:
        return ""
    kind = type(tree)
    entry = sys.modules["jax._src.tree_util"]._registry.get(kind)
    functions = [class_member(kind, "__hash__") if entry is None else entry.to_iter]
    if type(functions[0]) is methodcaller:
        functions = [
            class_member(kind, name) for name in ("tree_flatten", "tree_flatten_with_keys")
        ]
    for function in functions:
        file = function.__code__.co_filename if type(function) is FunctionType else None
        if file != "<string>" and is_users(file):  # a dataclass's methods are made from a string
            return name_of(kind)
    for _, part in _parts_of(tree):
        if name := own_class_in(core, part, is_users, depth + 1):
            return name
    return ""


def _add_leaves(
    core: Core, value: Any, found: list[Any], paths: list[str] | None, path: str, depth: int
) -> bool:
    nature = core.nature(value)
    if nature == natures.ARRAY or nature == natures.SCALAR:
        found.append(value)
        if paths is not None:
            paths.append(path)
    elif nature > natures.TEXT and depth < _MOST_DEPTH:
        for key, part in _parts_of(value):
            if len(found) == _MOST_LEAVES:
                break
            inner = "" if paths is None else path + _step_to(key)
            if not _add_leaves(core, part, found, paths, inner, depth + 1):
                return False
    return nature != natures.TRACED


def _parts_of(value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, dict):
        return dict.items(value)
    if issubclass(kind, list):
        return enumerate(list.__iter__(value))
    if issubclass(kind, tuple):
        fields = vars(kind).get("_fields") or range(tuple.__len__(value))
        return zip(fields, tuple.__iter__(value), strict=False)
    if not sys.modules["jax"].tree_util.default_registry.is_node(kind):
        return ()
    try:
        return object.__getattribute__(value, "__dict__").items()
    except AttributeError:
        return ()


def _step_to(key: Any) -> str:
    text = str(key) if type(key) in (str, int) else "item"
    # A private member only holds the rest, as a frozen dict's does.
    return "" if text[:1] == "_" else "." + re.sub(r"\W", "_", text)

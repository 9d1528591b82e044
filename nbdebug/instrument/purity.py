"""Whether a top-level statement is sure to meet no array, and so can run as it is."""

from __future__ import annotations

import ast
import builtins
import dis
import gc
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any

from nbdebug.arrays.adapter import members_of, module_of, mro_of
from nbdebug.instrument.compiler import nested_code
from nbdebug.instrument.swapping import names_in

# Given no array, nothing in these gives one.
_PURE_MODULES = frozenset(
    """__future__ abc array bisect builtins calendar cmath collections contextlib copy csv
    dataclasses datetime decimal enum fractions functools glob hashlib heapq io itertools json math
    numbers operator os pathlib posix pprint queue random re reprlib statistics string struct
    textwrap time types typing unicodedata warnings""".split()  # noqa: SIM905
)
_ESCAPES = frozenset({"__import__", "eval", "exec", "get_ipython", "globals", "locals", "vars"})
_ATOMS = frozenset(map(id, (int, float, complex, bool, str, bytes, range, type(None))))
_IMPORT = dis.opmap["IMPORT_NAME"]
_MOST_ITEMS, _MOST_VISITS = 50_000, 2_000


def meets_no_array(
    body: list[ast.stmt], code: CodeType, namespace: dict[str, Any], is_users: Callable[[Any], bool]
) -> bool:
    """`is_users` says whether a file's code is the user's own."""
    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in body):
        return True
    if all(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in body):
        # No body runs yet, unless a decorator or a base of the user's calls it.
        names = {node.id for node in _outside_bodies(body) if isinstance(node, ast.Name)}
        return _Search(is_users, may_call=False).finds_none(_named(names, namespace))
    return _Search(is_users, may_call=True).finds_none(_used_by(code, namespace))


def _outside_bodies(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        body = node.body if isinstance(node, ast.FunctionDef) else ()
        yield from _outside_bodies(part for part in ast.iter_child_nodes(node) if part not in body)


def _named(names: set[str], namespace: dict[str, Any]) -> list[Any] | None:
    if not _ESCAPES.isdisjoint(names):
        return None
    return [dict.get(namespace, name, vars(builtins).get(name)) for name in names]


def _used_by(code: CodeType, namespace: dict[str, Any]) -> list[Any] | None:
    imports = any(_IMPORT in part.co_code[::2] for part in (code, *nested_code(code)))
    return None if imports else _named(names_in(code), namespace)


class _Search:
    """A walk through all that some values lead to. It gives up at anything that it cannot know."""

    def __init__(self, is_users: Callable[[Any], bool], may_call: bool) -> None:
        self._is_users, self._may_call = is_users, may_call
        self._seen: set[int] = set()
        self._items = 0

    def finds_none(self, values: list[Any] | None) -> bool:
        waiting = [values]
        while waiting:
            if (parts := waiting.pop()) is None:
                return False
            self._items += len(parts)
            if self._items > _MOST_ITEMS or len(self._seen) > _MOST_VISITS:
                return False
            for value in () if _ATOMS.issuperset(map(id, map(type, parts))) else parts:
                if id(type(value)) not in _ATOMS and id(value) not in self._seen:
                    self._seen.add(id(value))
                    waiting.append(self._parts(value))
        return True

    def _parts(self, value: Any) -> list[Any] | None:
        kind = type(value)
        if kind is ModuleType:
            return [] if _is_pure(vars(value).get("__name__")) else None
        if kind is FunctionType:
            return self._function_parts(value)
        if kind is BuiltinFunctionType:
            return [value.__self__] if _is_pure(value.__module__ or "builtins") else None
        if issubclass(kind, type):
            own = [base for base in mro_of(value) if not _is_pure(module_of(base))]
            if any(module_of(base) != "__main__" for base in own):
                return None
            members = [member for base in own for member in members_of(base).values()]
            return (
                members if self._may_call else [m for m in members if type(m) is not FunctionType]
            )
        if (kind is list or kind is tuple or kind is dict) and len(value) > _MOST_ITEMS:
            return None
        is_opaque = module_of(kind) == "builtins" and kind.__name__ in ("generator", "frame")
        return None if is_opaque else gc.get_referents(value) + [kind] * (kind is not CellType)

    def _function_parts(self, function: FunctionType) -> list[Any] | None:
        closure = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        if not self._is_users(function.__code__.co_filename):
            return closure if _is_pure(function.__module__) else None
        used = _used_by(function.__code__, function.__globals__) if self._may_call else None
        return None if used is None else used + closure


def _is_pure(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0].lstrip("_") in _PURE_MODULES

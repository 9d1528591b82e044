"""What a call may change, judged from the source of the user's functions that it leads to."""

from __future__ import annotations

import ast
import gc
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nbdebug.analysis.syntax import Function, Syntax, syntax_of
from nbdebug.arrays.adapter import members_of, module_of, mro_of
from nbdebug.run.insets import frame_at
from nbdebug.run.source import is_library_file, read_source
from nbdebug.stepper.places import keys_of, prefixes

# Libraries' methods that change their object and may also give a result.
_CHANGING = ("pop", "popitem", "popleft", "setdefault", "step", "fit", "partial_fit")
_NEW = (ast.Constant, ast.BinOp, ast.Dict, ast.List, ast.Set, ast.DictComp, ast.ListComp)
_MAKERS = ("dict", "list", "copy", "array", "zeros", "ones", "empty", "zeros_like", "empty_like")
_FIXED = (int, float, complex, str, bytes, np.generic, np.dtype, type(None))
_MOST_VISITS = 100_000
_IN_PLACE = object()  # as by `a.w -= g`, which may write to an array that has other names


class Effects:
    """Of one call. If it names a local variable, any of the user's objects may be in that."""

    def __init__(self, call: ast.Call, namespace: Mapping[str, Any], has_locals: bool) -> None:
        self._call, self._namespace = call, namespace
        self._keys: set[object] = set()  # attributes and indices; None stands for any
        self._rebound: set[str] = set()
        names = _names_in(call)
        roots = [namespace.get(name) for name in names]
        if has_locals:
            roots += [value for value in namespace.values() if module_of(type(value)) == "__main__"]
            roots += [value for value in namespace.values() if isinstance(value, type)]
        self._reached = _reached(roots, names)
        for function in filter(_is_users_function, self._reached.values()):
            self._add(function.__code__)

    def moves(self, place: ast.expr) -> bool:
        """Whether the place may hold another object afterwards."""
        root, *keys = keys_of(place)
        if root in self._rebound or self._is_changing_method_of(place):
            return True
        is_any = None in self._keys or (None in keys and bool(self._keys))
        return bool(keys) and (is_any or not self._keys.isdisjoint(keys)) and self._reaches(root)

    def alters(self, place: ast.expr) -> bool:
        """Whether it may change something inside what the place holds."""
        root, *keys = keys_of(place)
        value = self._namespace.get(str(root))
        for key in keys:
            members = value if type(value) is dict else getattr(value, "__dict__", {})
            if key not in members:
                return False  # no stored part, so `moves` has the answer
            value = members[key]
        if isinstance(value, _FIXED):
            return False
        is_written = self._keys & {None, _IN_PLACE} if isinstance(value, np.ndarray) else self._keys
        return bool(is_written) and self._shares(value)

    def _is_changing_method_of(self, place: ast.expr) -> bool:
        method = self._call.func
        if not isinstance(method, ast.Attribute) or method.attr not in _CHANGING:
            return False
        is_users = any(
            _is_users_function(each) and each.__name__ == method.attr
            for each in self._reached.values()
        )
        return not is_users and keys_of(method.value)[:1] == keys_of(place)[:1]

    def _reaches(self, root: object) -> bool:
        return root not in self._namespace or self._shares(self._namespace[str(root)])

    def _shares(self, value: Any) -> bool:
        parts = _reached([value], None)
        return any(key in self._reached and type(part) is not tuple for key, part in parts.items())

    def _add(self, code: CodeType) -> None:
        file, line, _ = frame_at(code, code.co_firstlineno)
        source = read_source(file)
        definitions = _functions_by_line(syntax_of(file, source)).get(line) if source else None
        if not definitions and code.co_name not in ("__init__", "__repr__", "__eq__"):
            self._keys.add(None)  # it has no source, and is none of a dataclass's
        for function in definitions or ():
            self._keys.update(_changed_keys(function))
            declared = [part for part in ast.walk(function) if isinstance(part, ast.Global)]
            self._rebound.update(name for part in declared for name in part.names)


def _changed_keys(function: ast.AST) -> Iterator[object]:
    """The last key of each place that it stores to, unless that is part of an object of its own."""
    own = _own_objects(function)
    for part in ast.walk(function):
        changed: list[tuple[ast.expr, object]] = []
        match part:
            case ast.Attribute(owner, ctx=ast.Store() | ast.Del()):
                changed = [(owner, part.attr)]
            case ast.Subscript(owner, index, ast.Store() | ast.Del()):
                is_named = isinstance(index, ast.Constant) and isinstance(index.value, str)
                changed = [(owner, ast.literal_eval(index) if is_named else None)]
            case ast.AugAssign(ast.Name() as target):
                changed = [(target, None)]
            case ast.AugAssign(target):
                yield _IN_PLACE
            case ast.Expr(ast.Call(ast.Name(name), [owner, *_])) if name == "setattr":
                changed = [(owner, None)]
            case ast.Expr(ast.Call(ast.Attribute(owner), arguments)):
                changed = [
                    (arguments[0] if ast.unparse(owner) == "np" and arguments else owner, None)
                ]
            case ast.Call(ast.Attribute(owner, name)) if name in _CHANGING:
                changed = [(owner, None)]
            case ast.keyword("out", owner):
                changed = [(owner, None)]
        yield from (key for owner, key in changed if getattr(owner, "id", None) not in own)


def _own_objects(function: ast.AST) -> set[str]:
    """The local variables that only ever hold what the function has just made."""
    parts, made = list(ast.walk(function)), set[ast.AST]()
    for part in parts:
        match part:
            case ast.Assign(targets, value) if _is_new(value):
                made.update(targets)
            case ast.AugAssign(target):
                made.add(target)
    stores = [p for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)]
    others = {p.id for p in stores if p not in made} | {p.arg for p in parts if type(p) is ast.arg}
    others.update(name for part in parts if isinstance(part, ast.Global) for name in part.names)
    own = {part.id for part in stores} - others
    return own | {"self"} if getattr(function, "name", "") == "__init__" else own


def _is_new(value: ast.expr) -> bool:
    called = prefixes(value.func) if isinstance(value, ast.Call) else []
    return isinstance(value, _NEW) or (bool(called) and keys_of(called[-1])[-1] in _MAKERS)


@lru_cache(maxsize=64)
def _functions_by_line(syntax: Syntax) -> dict[int, list[ast.AST]]:
    found: dict[int, list[ast.AST]] = {}
    for node in ast.walk(syntax.tree):
        if isinstance(node, Function):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


def _reached(roots: list[Any], names: set[str] | None) -> dict[int, Any]:
    """All that some values lead to, by id. With `names`, also through the code that those name."""
    found: dict[int, Any] = {}
    waiting, spaces = list(roots), list[Mapping[str, Any]]()
    while waiting and len(found) < _MOST_VISITS:
        value = waiting.pop()
        kind = type(value)
        if id(value) in found or issubclass(kind, _FIXED):
            continue
        if module_of(kind).startswith(("IPython", "ipykernel", "nbdebug")):
            continue
        if not issubclass(kind, type | ModuleType | FunctionType):
            waiting += [value.base] if kind is np.ndarray else [kind, *gc.get_referents(value)]
        elif names is None:
            continue
        elif kind is FunctionType:
            waiting += [value.__closure__, value.__defaults__]
            if _is_users_function(value):
                own = _names_of(value.__code__)
                waiting += [space.get(name) for space in spaces for name in own - names]
                waiting += [value.__globals__.get(name) for name in own]
                names |= own
        else:
            for space in (
                map(members_of, mro_of(value)) if kind is not ModuleType else [vars(value)]
            ):
                if not is_library_file(space.get("__file__") or "<a class>"):
                    spaces.append(space)
                    waiting += [space[name] for name in list(space) if _is_used(name, names)]
        found[id(value)] = value
    return found


def _is_used(name: Any, names: set[str]) -> bool:
    return name in names or name in ("__call__", "__init__", "__next__", "__getitem__")


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and not is_library_file(value.__code__.co_filename)


def _names_in(call: ast.Call) -> set[str]:
    return {getattr(part, "id", "") or getattr(part, "attr", "") for part in ast.walk(call)}


def _names_of(code: CodeType) -> set[str]:
    nested = (_names_of(part) for part in code.co_consts if type(part) is CodeType)
    return set(code.co_names).union(*nested)

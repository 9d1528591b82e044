"""Whether a top-level statement is sure to meet no array, and so can run as it is."""

from __future__ import annotations

import ast
import builtins
import dis
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from nbdebug.arrays.adapter import members_of, module_of, mro_of, name_of
from nbdebug.instrument.compiler import nested_code
from nbdebug.instrument.syntax import is_marker, label_of

# Given no array, nothing in these gives one.
_PURE_MODULES = frozenset(
    """abc array bisect builtins calendar cmath collections contextlib copy csv dataclasses
    datetime decimal enum fractions functools genericpath glob hashlib heapq io itertools json math
    nt ntpath numbers operator os pathlib posix posixpath pprint queue random re reprlib statistics
    string struct textwrap time types typing unicodedata warnings""".split()  # noqa: SIM905
)
# Ways to what no name in the code leads to.
_ESCAPES = frozenset(
    """__annotations__ __builtins__ __dict__ __getattribute__ __globals__ __import__ __loader__
    __spec__ __subclasses__ attrgetter breakpoint eval exec f_back f_builtins f_globals f_locals
    get_ipython get_type_hints getattr globals locals methodcaller vars""".split()  # noqa: SIM905
)
_OPAQUE = ("async_generator", "code", "coroutine", "frame", "generator", "PyCapsule")
# Decorators that do not call what they are given.
_WRAPPERS = frozenset(
    """abstractmethod cache cached_property classmethod contextmanager dataclass deleter lru_cache
    property setter staticmethod total_ordering""".split()  # noqa: SIM905
)
_ATOMS = frozenset(map(id, (int, float, complex, bool, str, bytes, range, type(None))))
_CONTAINERS: tuple[Any, ...] = (list, tuple, dict, set, frozenset, deque)
_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMMUTABLE_TYPE = 1 << 8
_flags_of = type.__dict__["__flags__"].__get__
_MOST_ITEMS, _MOST_VISITS = 50_000, 2_000


class _Uses(NamedTuple):
    variables: frozenset[str]  # the globals that some code reads
    names: frozenset[str]  # those and its attributes


def meets_no_array(
    body: list[ast.stmt],
    code: CodeType,
    namespace: dict[str, Any],
    is_users: Callable[[Any], bool],
    is_followed: Callable[[float], bool],
) -> bool:
    """`is_users` says if a file's code is the user's, and `is_followed` if a float has edges."""
    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in body):
        return True
    assigned = [node.value for node in body if isinstance(node, ast.Assign | ast.AnnAssign)]
    if any(is_marker(part) for value in assigned if value for part in ast.walk(value)):
        return False  # a NaN or inf that the program spells out is no fault, if that is seen
    if uses := _uses_outside_bodies(body):
        search = _Search(is_users, is_followed, may_call=False)
        if search.finds_none(uses, namespace):
            return True
    return _Search(is_users, is_followed, may_call=True).finds_none(_uses_of(code), namespace)


def _uses_outside_bodies(body: list[ast.stmt]) -> _Uses | None:
    """What definitions use, if their syntax shows no way for one of their functions to run."""
    if not all(isinstance(node, _DEFINITIONS) for node in body):
        return None
    variables, attributes, defined, decorated = set[str](), set[str](), set[str](), set[ast.AST]()
    for node in _outside_bodies(body):
        if isinstance(node, ast.Import | ast.ImportFrom | ast.Lambda):
            return None
        if isinstance(node, ast.ClassDef) and (node.bases or node.keywords):
            return None  # as Enum does, a metaclass may call its methods
        if isinstance(node, _DEFINITIONS):
            if any(label_of(d).rpartition(".")[2] not in _WRAPPERS for d in node.decorator_list):
                return None
            defined.add(node.name)
            decorated.update(d.value for d in node.decorator_list if isinstance(d, ast.Attribute))
        elif isinstance(node, ast.Attribute):
            attributes.add(node.attr)
        elif isinstance(node, ast.Name):
            if node.id in defined and node not in decorated:  # `@size.setter` is no call
                return None
            variables.add(node.id)
    return _Uses(frozenset(variables), frozenset(variables | attributes))


def _outside_bodies(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        body = set(node.body) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ()
        yield from _outside_bodies(part for part in ast.iter_child_nodes(node) if part not in body)


def _uses_of(code: CodeType) -> _Uses | None:
    """None if it imports something."""
    parts = code, *nested_code(code)
    found = [_variables_read(part.co_code, part.co_names) for part in parts]
    names = frozenset(name for part in parts for name in part.co_names)
    return None if None in found else _Uses(frozenset().union(*filter(None, found)), names)


@lru_cache(maxsize=1_024)
def _variables_read(bytecode: bytes, names: tuple[str, ...]) -> frozenset[str] | None:
    """`dis` would take longer than most statements do."""
    read, argument = set(), 0
    for opcode, low in zip(bytecode[::2], bytecode[1::2], strict=True):
        argument, kind = argument << 8 | low, dis.opname[opcode]
        if kind == "IMPORT_NAME":
            return None
        if kind in _LOADS:
            read.add(names[argument >> (kind == "LOAD_GLOBAL")])
        argument *= opcode == dis.EXTENDED_ARG
    return frozenset(read)


class _Search:
    """A walk through all that some code leads to. It gives up at anything that it cannot know."""

    def __init__(
        self, is_users: Callable[[Any], bool], is_followed: Callable[[float], bool], may_call: bool
    ) -> None:
        self._is_users, self._is_followed, self._may_call = is_users, is_followed, may_call
        self._seen: dict[int, Any] = {}
        self._items = 0
        # Any name may be looked up in any pure module or class, as `sys` is in `os.sys`.
        self._names: set[str] = set()
        self._spaces: list[Mapping[str, Any]] = []

    def finds_none(self, uses: _Uses | None, namespace: dict[str, Any]) -> bool:
        waiting = [self._used(uses, namespace)]
        while waiting:
            if (parts := waiting.pop()) is None:
                return False
            self._items += len(parts)
            if self._items > _MOST_ITEMS or len(self._seen) > _MOST_VISITS:
                return False
            kinds = set(map(id, map(type, parts)))
            floats = (part for part in parts if type(part) is float) if id(float) in kinds else ()
            if any(map(self._is_followed, floats)):
                return False
            for value in () if kinds <= _ATOMS else parts:
                if id(type(value)) not in _ATOMS and id(value) not in self._seen:
                    self._seen[id(value)] = value
                    waiting.append(self._parts(value))
        return True

    def _used(self, uses: _Uses | None, namespace: dict[str, Any]) -> list[Any] | None:
        if uses is None or not _ESCAPES.isdisjoint(uses.names):
            return None
        new = uses.names - self._names
        self._names |= new
        members = [space.get(name) for space in self._spaces for name in new]
        return members + [dict.get(namespace, n, vars(builtins).get(n)) for n in uses.variables]

    def _members(self, space: Mapping[str, Any]) -> list[Any]:
        self._spaces.append(space)
        return [space.get(name) for name in self._names]

    def _parts(self, value: Any) -> list[Any] | None:
        kind = type(value)
        if kind is ModuleType:
            return self._members(vars(value)) if self._is_pure(vars(value)) else None
        if kind is FunctionType:
            return self._function_parts(value)
        if kind is BuiltinFunctionType:
            is_method = value.__module__ is None and value.__self__ is not None
            is_pure = is_method or _has_pure_name(value.__module__)
            return [value.__self__] if is_pure and value.__name__ not in _ESCAPES else None
        if issubclass(kind, type):
            return self._class_parts(value)
        if module_of(kind) == "builtins" and name_of(kind) in _OPAQUE:
            return None
        for container in _CONTAINERS:
            if issubclass(kind, container) and container.__len__(value) > _MOST_ITEMS:
                return None
        return [*gc.get_referents(value), kind]

    def _class_parts(self, kind: type) -> list[Any] | None:
        module, parts = module_of(kind), [type(kind), *mro_of(kind)]
        if _flags_of(kind) & _IMMUTABLE_TYPE:
            return [] if _has_pure_name(module) and name_of(kind) not in _ESCAPES else None
        if module == "__main__":
            return parts + list(members_of(kind).values())
        # A class that a library has made for the user may bear the library's name.
        home = sys.modules.get(module)
        space = vars(home) if type(home) is ModuleType else {}
        is_pure = self._is_pure(space) and id(kind) in map(id, list(space.values()))
        return parts + self._members(members_of(kind)) if is_pure else None

    def _function_parts(self, function: FunctionType) -> list[Any] | None:
        parts = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        parts += dict.values(function.__dict__)
        if not self._is_users(function.__code__.co_filename):
            is_pure = self._is_pure(function.__globals__)
            return parts if is_pure and function.__name__ not in _ESCAPES else None
        uses = _uses_of(function.__code__) if self._may_call else None
        used = self._used(uses, function.__globals__)
        return None if used is None else used + parts

    def _is_pure(self, module: dict[str, Any]) -> bool:
        """The user may have a `statistics.py` of their own."""
        name, file = dict.get(module, "__name__"), dict.get(module, "__file__")
        return _has_pure_name(name) and not self._is_users(file)


def _has_pure_name(module: Any) -> bool:
    return type(module) is str and module.partition(".")[0].lstrip("_") in _PURE_MODULES

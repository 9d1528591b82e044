"""What a call site is calling, found without running any of the callee's own code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from nbdebug import ops

_DISPATCHER = type(np.sum)
_CYTHON = ("cython_function_or_method", "fused_cython_function")
_CONTAINER_MODULES = ("builtins", "collections", "_heapq", "_bisect", "itertools")
# These count references, so their arguments must not be held.
_INSPECTORS = ("sys", "gc", "weakref", "_weakref")

mro_of = type.__dict__["__mro__"].__get__
members_of = type.__dict__["__dict__"].__get__
_name_of = type.__dict__["__name__"].__get__


class Role(Enum):
    QUIET = auto()  # never a node: a function whose own ops are recorded, or plumbing
    MAKER = auto()  # a node when it gives a new array
    OP = auto()  # a node when it takes or gives an array


@dataclass(slots=True, eq=False)
class Callee:
    op_type: str
    name: str
    role: Role = Role.OP
    skipped: int = 1  # slots before the arguments; 0 for an array's method, whose array is first
    writes_first: bool = False
    may_write: bool = False  # its array arguments are compared before and after
    takes_out: bool = False  # by position
    uninitialized: bool = False
    permanent: bool = False  # the callable lives for ever, so a site may hold on to it


QUIET = Callee("", "", Role.QUIET)


def class_member(kind: type, name: str) -> Any:
    return next((members_of(base)[name] for base in mro_of(kind) if name in members_of(base)), None)


def module_of(kind: type) -> str:
    module = type.__dict__["__module__"].__get__(kind)
    return module if type(module) is str else ""


def receiver_of(function: Any) -> Any:
    """The object whose method this is, if any."""
    kind = type(function)
    return function.__self__ if kind is MethodType or _is_builtin(kind) else None


def _is_builtin(kind: type) -> bool:
    return kind is BuiltinFunctionType or kind is MethodWrapperType


class Callees:
    """Describes callables for one recording.

    `is_recorded` makes a function or class report its own ops if it can, and says whether it
    does. `on_unseen` hears the package and the name of each callable whose insides go unseen.
    """

    def __init__(self, is_recorded: Callable[[Any], bool], on_unseen: Callable[[str, str], None]):
        self._is_recorded, self._on_unseen = is_recorded, on_unseen
        # Each value also holds the objects whose ids are in its key.
        self._known: dict[tuple[Any, ...], tuple[Callee, Any]] = {}
        self._array_methods: dict[str, Callee] = {}

    def describe(self, function: Any) -> Callee:
        if type(function) is BuiltinFunctionType and type(function.__self__) is np.ndarray:
            if (callee := self._array_methods.get(function.__name__)) is None:
                callee = self._array_methods[function.__name__] = self._describe(function)
            return callee
        return self._describe(function)

    def _describe(self, function: Any) -> Callee:
        receiver = receiver_of(function)
        if type(function) is MethodType:
            function = function.__func__
        kind = type(function)
        shared = issubclass(type(receiver), (ModuleType, np.ufunc, type))
        anchor = receiver if shared else type(receiver)
        if kind is FunctionType:
            identity, name = function.__code__, function.__qualname__
        elif _is_builtin(kind) or kind is MethodDescriptorType:
            identity, name = kind, function.__qualname__
        elif issubclass(kind, (type, np.ufunc)) or kind is _DISPATCHER or _name_of(kind) in _CYTHON:
            identity, name = function, ""
        else:
            identity, name = kind, "__call__"
        key = id(identity), name, id(anchor)
        if (known := self._known.get(key)) is None:
            known = self._known[key] = self._callee(function, receiver), (identity, anchor)
        return known[0]

    def _callee(self, function: Any, receiver: Any) -> Callee:
        is_method = receiver is not None and type(receiver) is not ModuleType
        if is_method:
            self._is_recorded(receiver if issubclass(type(receiver), type) else type(receiver))
        module, owner, name = _names(function, receiver if is_method else None)
        package = module.partition(".")[0]
        if package == "nbdebug" or self._is_recorded(function):
            return QUIET
        if package in _CONTAINER_MODULES and (owner or package != "builtins"):
            return QUIET
        full_name = ".".join(filter(None, (module, owner, name)))
        op_type, op = ops.describe_call(full_name)
        if package in _INSPECTORS or "plumbing" in op.families:
            return QUIET
        self._on_unseen(package, name)
        on_array = issubclass(type(receiver), np.ndarray | np.generic)
        role = Role.MAKER if "collector" in op.families else Role.OP
        callee = Callee(op_type, full_name, role, skipped=0 if on_array else 1)
        callee.writes_first, callee.may_write = op.writes == "first", op.writes == "optional"
        callee.takes_out, callee.uninitialized = op.takes_out, op.uninitialized
        callee.permanent = not is_method and (
            package in ("numpy", "builtins", "math") and name == _own_name(function)
        )
        return callee


def _own_name(function: Any) -> str | None:
    """The callable's own name, if it is of a type that gives one without running Python code."""
    kind = type(function)
    if issubclass(kind, type):
        return str(_name_of(function))
    named = (FunctionType, MethodDescriptorType, np.ufunc, _DISPATCHER)
    if _is_builtin(kind) or any(kind is known for known in named) or _name_of(kind) in _CYTHON:
        return str(function.__name__)
    return None


def _names(function: Any, receiver: Any) -> tuple[str, str, str]:
    """The public module, the class (for a method) and the name."""
    name = _own_name(function)
    if name is None:
        return _public(module_of(type(function))), "", _name_of(type(function))
    if type(receiver) is np.ufunc:
        return _ufunc_module(receiver), receiver.__name__, name
    if receiver is not None:
        kind = receiver if issubclass(type(receiver), type) else type(receiver)
        if issubclass(kind, np.ndarray | np.generic) and _is_builtin(type(function)):
            kind = np.ndarray
        elif _is_builtin(type(function)):
            # The class that defines it: a user's list subclass still has list's append.
            kind = next((base for base in mro_of(kind) if name in members_of(base)), kind)
        return _public(module_of(kind)), _name_of(kind), name
    if type(function) is np.ufunc:
        return _ufunc_module(function), "", name
    if type(function) is MethodDescriptorType:
        return _public(module_of(function.__objclass__)), _name_of(function.__objclass__), name
    module = module_of(function) if issubclass(type(function), type) else function.__module__
    return _public(module if type(module) is str else ""), "", name


def _public(module: str) -> str:
    """`numpy.linalg._linalg` as `numpy.linalg`."""
    first, *rest = module.split(".")
    private = next((at for at, part in enumerate(rest) if part.startswith("_")), len(rest))
    return ".".join([first, *rest[:private]])


def _ufunc_module(ufunc: np.ufunc) -> str:
    for module in ("numpy", "scipy.special"):
        if module in sys.modules and vars(sys.modules[module]).get(ufunc.__name__) is ufunc:
            return module
    return "ufunc"

"""Giving live functions their tapped code for one recording, and their own code back after it.

Swapping `__code__` reaches callbacks, dunder methods and decorated functions alike.
"""

from __future__ import annotations

import ast
import functools
import gc
import importlib.machinery
import os
import sys
import weakref
from collections.abc import Iterable
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from nbdebug.capture.callees import class_member, members_of, module_of, mro_of
from nbdebug.capture.compiler import nested_code
from nbdebug.capture.files import source_files
from nbdebug.capture.numba_bridge import NumbaBridge
from nbdebug.capture.scopes import taps_of
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.model import Unseen
from nbdebug.run.source import PACKAGE_DIR, is_library_file, label_of

# The user's files are rewritten at the start, smallest first, up to this much source. Larger ones,
# and included packages, are rewritten when the program names or calls something of theirs.
_EAGER_BYTES = 100_000
# The recorder runs on NumPy and the standard library, and would record itself.
_OWN_TOOLS = {"nbdebug", "numpy", *sys.stdlib_module_names}
_NUMPY_EXTRAS = ("numpy.ma", "numpy.polynomial")
# Where a wrapper keeps its function.
_WRAPPERS = {
    id(kind): attribute
    for attribute, kinds in {
        "__func__": (MethodType, classmethod, staticmethod),
        "func": (functools.cached_property, functools.partial),
        "fget": (property,),
    }.items()
    for kind in kinds
}


def package_paths(package: str) -> list[str]:
    """Where a package's or module's source lies, found without importing it."""
    if package.partition(".")[0] in _OWN_TOOLS and not package.startswith(_NUMPY_EXTRAS):
        raise InputError(f"--include cannot record inside {package}: each call to it is one node.")
    search, name, spec = None, "", None
    for part in package.split("."):
        name = f"{name}.{part}".lstrip(".")
        spec = getattr(sys.modules.get(name), "__spec__", None) or _find_spec(name, search)
        if spec is None:
            raise unknown("package", package, sorted(n for n in sys.modules if "._" not in f".{n}"))
        search = list(spec.submodule_search_locations or ())
    return [os.path.join(path, "") for path in search or ()] or [(spec and spec.origin) or package]


def _find_spec(name: str, search: list[str] | None) -> importlib.machinery.ModuleSpec | None:
    specs = (finder.find_spec(name, search) for finder in sys.meta_path)
    return next(filter(None, specs), None) if name else None


def all_functions() -> list[FunctionType]:
    return [thing for thing in gc.get_objects() if type(thing) is FunctionType]


class CodeSwapper:
    def __init__(
        self, include: Iterable[str], unseen: dict[Unseen, None], namespace: dict[str, Any]
    ) -> None:
        self._included = tuple(path for package in include for path in package_paths(package))
        self._unseen, self._namespace = unseen, namespace
        self._names: set[str] = set()  # of variables and attributes, in the top-level code
        self._old_generators: dict[str, str] = {}  # what each is called, by variable
        # Weak references, so that no function lives longer for being recorded.
        self._waiting: dict[str, list[weakref.ref[FunctionType]]] = {}
        self._swapped: list[tuple[weakref.ref[FunctionType], CodeType, CodeType]] = []
        self._started_files: set[str] = set()
        self._modules: set[str] = set()
        self._classes: set[int] = set()
        self._numba = NumbaBridge(self.suspend, self.resume)

    def start(self) -> None:
        self._modules = set(sys.modules)
        self._numba.listen()
        self._find_functions()
        source_files.keep_only(set(self._waiting))
        self._swap_user_files()
        self._old_generators = {
            name: f"{value.__qualname__} ({label_of(value.gi_code.co_filename)})"
            for name, value in list(self._namespace.items())
            if type(value) is GeneratorType
            and self._is_wanted(value.gi_code.co_filename)
            and value.gi_frame
            and not taps_of(value.gi_code)
        }

    def prepare_for(self, body: list[ast.stmt]) -> None:
        """Get ready for top-level statements, by what they name."""
        for statement in body:
            rebound = []
            for node in ast.walk(statement):
                if isinstance(node, ast.Attribute):
                    self._names.add(node.attr)
                elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    rebound.append(node.id)
                elif isinstance(node, ast.Name):
                    self._names.add(node.id)
                    if generator := self._old_generators.get(node.id):
                        reason = "the generator was made before the recording. Make it in this cell"
                        self._unseen[Unseen("untapped", generator, reason)] = None
            for name in rebound:
                self._old_generators.pop(name, None)
        self._reach_named(self._names, self._namespace)

    def notice_imports(self) -> None:
        self._notice_new_modules()
        self._reach_named(self._names, self._namespace)

    def _notice_new_modules(self) -> None:
        if len(sys.modules) == len(self._modules):
            return
        names, self._modules = sys.modules.keys() - self._modules, set(sys.modules)
        self._numba.listen()
        modules = [sys.modules.get(name) for name in names]
        files = [vars(m).get("__file__") for m in modules if type(m) is type(sys)]
        if any(type(file) is str and self._is_wanted(file) for file in files):
            self._find_functions()
            self._swap_user_files()

    def is_recorded(self, thing: Any) -> bool:
        """Make a function, class or callable report its ops if it can, and say if it does."""
        if type(thing) is FunctionType:
            return self._reach_function(thing)
        if not issubclass(type(thing), type):
            self._reach_class(type(thing))
            call = class_member(type(thing), "__call__")
            return type(call) is FunctionType and self._reach_function(call)
        self._reach_class(thing)
        file = getattr(sys.modules.get(module_of(thing)), "__dict__", {}).get("__file__")
        return self._is_wanted(file) if type(file) is str else module_of(thing) == "__main__"

    def finish(self) -> None:
        self._numba.stop_listening()
        self.suspend()
        self._swapped.clear()

    def suspend(self) -> None:
        """Give every function its plain code, those made during the recording too."""
        for reference, plain, tapped in self._swapped:
            if (function := reference()) is not None and function.__code__ is tapped:
                function.__code__ = plain
        files = self._started_files
        for function in all_functions() if files else ():
            code = function.__code__
            if code.co_filename in files and (taps := taps_of(code)) and taps.plain:
                function.__code__ = taps.plain
                self._swapped.append((weakref.ref(function), taps.plain, code))

    def resume(self) -> None:
        for reference, plain, tapped in self._swapped:
            if (function := reference()) is not None and function.__code__ is plain:
                function.__code__ = tapped

    def expect_functions_from(self, file: str) -> None:
        """Tapped code from this file may make functions, which will need their plain code."""
        self._started_files.add(file)

    def is_library(self, file: Any) -> bool:
        return type(file) is str and not self._is_wanted(file)

    def _is_wanted(self, file: str) -> bool:
        included = file.startswith(self._included) and not file.startswith(PACKAGE_DIR)
        return included or not is_library_file(file)

    def _find_functions(self) -> None:
        by_file: dict[str, list[FunctionType]] = {}
        for function in all_functions():
            by_file.setdefault(function.__code__.co_filename, []).append(function)
        self._waiting = {
            file: [weakref.ref(function) for function in functions]
            for file, functions in by_file.items()
            if self._is_wanted(file)
        }

    def _swap_user_files(self) -> None:
        sizes = {file: _size(file) for file in self._waiting if not is_library_file(file)}
        total = 0
        for file in sorted(sizes, key=sizes.__getitem__):
            total += sizes[file]
            if total <= _EAGER_BYTES:
                self._swap_file(file)

    def _swap_file(self, file: str, *also: FunctionType) -> None:
        waiting = [reference() for reference in self._waiting.pop(file, ())]
        functions = [f for f in (*waiting, *also) if f and not taps_of(f.__code__)]
        if not functions or (source := source_files.get(file)) is None:
            return
        for function in functions:
            plain = function.__code__
            tapped = (
                source.rewritten(plain, function.__qualname__)
                if plain.co_filename == file
                else None
            )
            if tapped is not None and tapped.co_freevars == plain.co_freevars:
                self._swapped.append((weakref.ref(function), plain, tapped))
                function.__code__ = tapped
                if any(type(constant) is CodeType for constant in tapped.co_consts):
                    self.expect_functions_from(file)

    def _reach_function(self, function: FunctionType, *, called: bool = True) -> bool:
        wrapped = function.__dict__.get("__wrapped__")
        if type(wrapped) is FunctionType and wrapped is not function:
            self._reach_function(wrapped, called=called)
        file = function.__code__.co_filename
        if not self._is_wanted(file):
            return False
        self._swap_file(file, function)
        recorded = taps_of(function.__code__) is not None
        if called and not recorded:
            self._note_unseen(function, file)
        if called and self._waiting and not is_library_file(file):
            codes = function.__code__, *nested_code(function.__code__)
            self._reach_named({n for code in codes for n in code.co_names}, function.__globals__)
        return recorded

    def _reach_class(self, kind: type) -> None:
        for base in mro_of(kind):
            if id(base) not in self._classes:
                self._classes.add(id(base))
                for member in list(members_of(base).values()):
                    if type(function := _unwrapped(member)) is FunctionType:
                        self._reach_function(function, called=False)

    def _reach_named(self, names: set[str], namespace: dict[str, Any]) -> None:
        """Reach what code names: no call site leads to a property, an operator or a callback."""
        spaces, seen = [namespace], set[int]()
        while spaces and self._waiting:
            space = spaces.pop()
            for value in [_unwrapped(dict.get(space, name)) for name in list(names)]:
                if type(value) is FunctionType:
                    self._reach_function(value, called=False)
                elif type(value) is not ModuleType:
                    self._reach_class(value if issubclass(type(value), type) else type(value))
                elif id(value) not in seen:
                    seen.add(id(value))
                    spaces.append(vars(value))

    def _note_unseen(self, function: FunctionType, file: str) -> None:
        name = f"{function.__qualname__} ({label_of(file)})"
        if source_files.get(file) is None:
            entry = Unseen("no_source", name, "its source is not available, so a call is one node")
        else:
            reason = "its source no longer matches its code, so a call is one node. Reload it"
            entry = Unseen("stale_source", name, reason)
        self._unseen[entry] = None


def _unwrapped(thing: Any) -> Any:
    attribute = _WRAPPERS.get(id(type(thing)))
    return thing if attribute is None else _unwrapped(getattr(thing, attribute))


def _size(file: str) -> int:
    try:
        return os.path.getsize(file)
    except (OSError, ValueError):
        return 0  # a cell

"""Giving live functions their tapped code for one recording, and their own code back after it.

Swapping `__code__` reaches callbacks, dunder methods and decorated functions alike. They are found
by walking from the names that the code uses, and from whatever it is seen to call or to handle.
"""

from __future__ import annotations

import gc
import importlib.machinery
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any

from nbdebug.arrays.adapter import class_member, members_of, module_of, mro_of
from nbdebug.instrument.compiler import nested_code
from nbdebug.instrument.files import Rewriter, SourceFile
from nbdebug.instrument.shipping import Shipment
from nbdebug.instrument.table import mark_of
from nbdebug.run.errors import InputError, unknown
from nbdebug.run.insets import inset_of
from nbdebug.run.model import Unseen
from nbdebug.run.source import PACKAGE_DIR, is_library_file, label_of

# The recorder runs on NumPy and the standard library, and would record itself.
_OWN_TOOLS = {"nbdebug", "numpy", *sys.stdlib_module_names}
_NUMPY_EXTRAS = ("numpy.ma", "numpy.polynomial")
_MOST_ITEMS = 256  # of one container
_MOST_VISITS = 3_000  # in one walk
_LIBRARY_DEPTH = 5  # how many steps a walk takes through objects that are not the user's
_DEAD_ENDS = (CodeType, FrameType, GeneratorType)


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


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that some code mentions."""
    return {name for part in (code, *nested_code(code)) for name in part.co_names}


class CodeSwapper:
    def __init__(
        self, rewriter: Rewriter, include: Iterable[str], on_unseen: Callable[[Unseen], None]
    ):
        self._rewriter, self._on_unseen = rewriter, on_unseen
        self.users_rewriter = rewriter  # for all but the `forward` of a library's module
        self._included = tuple(path for package in include for path in package_paths(package))
        self._files: dict[str, SourceFile | None] = {}
        # Weak references, so that no function lives longer for being recorded.
        self._swapped: list[tuple[weakref.ref[FunctionType], CodeType, CodeType]] = []
        self._prune_at = 1_024
        self._is_suspended = self._is_held = self._is_finished = False
        # Pairs of functions, to be called when it is suspended and when it is resumed.
        self.followers: list[tuple[Callable[[], None], Callable[[], None]]] = []
        self.on_pickle: Callable[[CodeType], None] | None = None  # of a function, by value
        self.is_in_worker = False
        self._shipments: list[Shipment] = []
        self._by_code: dict[CodeType, CodeType | None] = {}
        self._walked: dict[int, Any] = {}  # by id: classes, and the code of functions

    def reach_names(
        self, names: set[str], namespace: dict[str, Any], rebound: Collection[str]
    ) -> None:
        """Reach what code names: no call site leads to a property, an operator or a callback."""
        found = self._named(names, namespace)
        for value in [dict.get(namespace, name) for name in names if name not in rebound]:
            code = value.gi_code if type(value) is GeneratorType and value.gi_frame else None
            if code and self.is_wanted(code.co_filename) and not mark_of(code):
                name = f"{code.co_qualname} ({label_of(code.co_filename)})"
                reason = "the generator was made before the recording. Make it in this cell"
                self._on_unseen(Unseen("untapped", name, reason))
        self.reach(*found)

    def reach(self, *roots: Any, most_depth: int = _LIBRARY_DEPTH) -> None:
        """Swap the user's functions that these objects lead to."""
        queue, seen = deque((root, 0) for root in roots), set[int]()
        while queue and len(seen) < _MOST_VISITS:
            thing, depth = queue.popleft()
            if id(thing) in seen:
                continue
            seen.add(id(thing))
            is_own, parts = self._visit(thing)
            if (depth := 0 if is_own else depth + 1) < most_depth:
                queue += [(part, depth) for part in parts if gc.is_tracked(part)]

    def is_recorded(self, thing: Any) -> bool:
        """Make a function, class or callable report its ops if it can, and say if it does."""
        self.reach(thing)
        if issubclass(type(thing), type):
            return self._is_own_class(thing)
        function = thing if type(thing) is FunctionType else class_member(type(thing), "__call__")
        if type(function) is not FunctionType or not self.is_wanted(function.__code__.co_filename):
            return False
        self.swap(function)
        if mark_of(function.__code__) is None and not self._is_suspended:
            self._note_unseen(function)
            return False
        return True

    def swap(self, function: FunctionType) -> None:
        plain = function.__code__
        if mark_of(plain):
            return
        source = self._source_of(function)
        tapped = source.rewritten(plain, function.__qualname__) if source else self._shipped(plain)
        if tapped is not None and tapped.co_freevars == plain.co_freevars:
            self.note_made(function, plain, tapped)
        elif self.is_in_worker and function.__module__ == "__main__" and source is None:
            self._note_unseen(function)  # no call site will

    def receive(self, shipment: Shipment) -> None:
        """The source of a function that will come by value."""
        self._shipments.append(shipment)
        self._by_code = {code: tapped for code, tapped in self._by_code.items() if tapped}

    def _shipped(self, plain: CodeType) -> CodeType | None:
        """Each task brings a new code object, which equals the last."""
        if self._shipments and plain not in self._by_code:
            found = (self._rewriter.shipped(each).equal_to(plain) for each in self._shipments[::-1])
            self._by_code[plain] = next(filter(None, found), None)
        return self._by_code.get(plain)

    def note_made(self, function: FunctionType, plain: CodeType, tapped: CodeType) -> None:
        if len(self._swapped) > self._prune_at:
            self._swapped[:] = [entry for entry in self._swapped if entry[0]() is not None]
            self._prune_at = 2 * len(self._swapped) + 1_024
        self._swapped.append((weakref.ref(function), plain, tapped))
        if function.__code__ is not (code := plain if self._is_suspended else tapped):
            function.__code__ = code

    def suspend(self) -> None:
        """Give every function its plain code, those made during the recording too."""
        self._is_suspended = True
        for on_suspend, _ in self.followers:
            on_suspend()
        for reference, plain, tapped in self._swapped:
            if (function := reference()) is not None and function.__code__ is tapped:
                function.__code__ = plain

    def resume(self) -> None:
        if self._is_held:
            return
        for _, on_resume in self.followers:
            on_resume()
        for reference, plain, tapped in self._swapped if self._is_suspended else ():
            if (function := reference()) is not None and function.__code__ is plain:
                function.__code__ = tapped
        self._is_suspended = False

    @contextmanager
    def held_plain(self) -> Iterator[None]:
        """Suspend it for a whole block, even if a library's compiler comes and goes in there."""
        self._is_held = True
        try:
            self.suspend()
            yield
        finally:
            self._is_held = self._is_finished
            self.resume()

    def finish(self) -> None:
        self._is_held = self._is_finished = True
        self.suspend()
        self._swapped.clear()
        self.followers.clear()
        self._walked.clear()

    def is_wanted(self, file: Any) -> bool:
        if type(file) is not str:
            return False
        included = file.startswith(self._included) and not file.startswith(PACKAGE_DIR)
        return included or not is_library_file(file)

    def _visit(self, thing: Any) -> tuple[bool, Iterable[Any]]:
        """Whether it is the user's own, and what it leads to."""
        kind = type(thing)
        if kind is FunctionType:
            return self._visit_function(thing)
        if issubclass(kind, type):
            if id(thing) in self._walked:
                return False, ()
            self._walked[id(thing)] = thing
            bases = [base for base in mro_of(thing) if self._is_own_class(base)]
            return True, [member for base in bases for member in members_of(base).values()]
        if kind is dict or kind is list or kind is tuple or kind is set:
            return False, list(islice(thing.values() if kind is dict else thing, _MOST_ITEMS))
        if issubclass(kind, (ModuleType, *_DEAD_ENDS)) or module_of(kind).startswith(_KERNEL):
            return False, ()
        return self._is_own_class(kind), [kind, *gc.get_referents(thing)[:_MOST_ITEMS]]

    def _visit_function(self, function: FunctionType) -> tuple[bool, Iterable[Any]]:
        code, parts = function.__code__, [function.__closure__, function.__defaults__]
        parts += function.__dict__.values()  # such as `__wrapped__`
        if not self.is_wanted(code.co_filename):
            return False, parts
        self.swap(function)
        # An included package's other functions wait until they are called: it may be huge.
        if id(code) not in self._walked and not is_library_file(code.co_filename):
            if code not in self._by_code:  # such a function has globals of its own
                self._walked[id(code)] = code
            parts += self._named(names_in(code), function.__globals__)
        return True, parts

    def _named(self, names: set[str], namespace: dict[str, Any]) -> list[Any]:
        """What the names stand for, also as attributes of the user's modules."""
        spaces, found = {id(namespace): namespace}, []
        waiting = [namespace]
        while waiting:
            space = waiting.pop()
            for value in [dict.get(space, name) for name in names]:
                if type(value) is not ModuleType:
                    found += [] if value is None else [value]
                elif id(members := vars(value)) not in spaces and self._has_wanted(members):
                    waiting.append(spaces.setdefault(id(members), members))
        return found

    def _has_wanted(self, module: dict[str, Any]) -> bool:
        file = module.get("__file__")
        if type(file) is not str:
            return "__path__" in module or module.get("__spec__") is None
        folder = os.path.dirname(file)
        return self.is_wanted(file) or any(path.startswith(folder) for path in self._included)

    def _is_own_class(self, kind: type) -> bool:
        module = module_of(kind)
        file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
        return module == "__main__" or self.is_wanted(file) or module not in sys.modules

    def _source_of(self, function: FunctionType) -> SourceFile | None:
        file, inset = function.__code__.co_filename, inset_of(function.__code__)
        if (key := inset.file if inset else file) not in self._files:
            loader = function.__globals__.get("__loader__")
            rewriter = self.users_rewriter if self.is_wanted(file) else self._rewriter
            self._files[key] = rewriter.file(file, loader, inset)
        return self._files[key]

    def forget_sources(self) -> None:
        """A module has been imported, or imported again, so its file may have changed."""
        self._files.clear()

    def _note_unseen(self, function: FunctionType) -> None:
        name = f"{function.__qualname__} ({label_of(function.__code__.co_filename)})"
        if self._source_of(function) is None:
            entry = Unseen("no_source", name, "its source is not available, so a call is one node")
        else:
            reason = "its source no longer matches its code, so a call is one node. Reload it"
            entry = Unseen("stale_source", name, reason)
        self._on_unseen(entry)


# Through these, a walk would reach every variable of the notebook.
_KERNEL = ("IPython.", "ipykernel.", "nbdebug.", "_pytest.")

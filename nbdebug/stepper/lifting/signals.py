"""Floating-point errors and warnings: which an op gives, and which the program would act on."""

from __future__ import annotations

import ast
import builtins
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeAlias

import numpy as np

from nbdebug.stepper.lifting.code_index import CodeIndex
from nbdebug.stepper.lifting.control import Control, yields

Signal: TypeAlias = str | type[Warning]  # a keyword of `np.errstate`, or a category

_ERRORS = {
    "divide": "a division by zero",
    "over": "an overflow",
    "under": "an underflow",
    "invalid": "an invalid value",
}
_QUIET_MODES = (None, "ignore", "warn", "print")
_QUIET_ACTIONS = (None, "ignore", "default", "always", "all", "module", "once")
_SETTERS = ("errstate", "seterr", "simplefilter", "filterwarnings", "catch_warnings")


@contextmanager
def collected_signals(of_special: bool) -> Iterator[set[Signal]]:
    """The signals that the block gives, once it has ended. None is shown or raised."""
    signals: set[Signal] = set()

    def note(error: str, _: int) -> None:
        signals.update(kind for kind in _ERRORS if error.startswith(kind))

    special = sys.modules["scipy.special"].errstate(all="warn") if of_special else nullcontext()
    with np.errstate(all="call", call=note), warnings.catch_warnings(record=True) as given, special:
        warnings.simplefilter("always")
        yield signals
    signals.update(warning.category for warning in given)


def first_heeded(signals: set[Signal], heeded: set[Signal]) -> str:
    """In words, one of these signals that the program acts on; nothing if there is none."""
    categories = tuple(each for each in heeded if isinstance(each, type))
    for signal in sorted(signals, key=str):
        if isinstance(signal, type):
            if issubclass(signal, categories):
                return f"a {signal.__name__}"
        elif signal in heeded or (signal != "under" and issubclass(RuntimeWarning, categories)):
            return _ERRORS[signal]
    return ""


class Heeding:
    """Where signals raise, call a function or are recorded.

    A Run does not hold the settings. They are read from its source, and from this process, where
    an earlier cell may have made them.
    """

    def __init__(self, code: CodeIndex, control: Control) -> None:
        self._control = control
        modes = np.geterr().items()
        self._everywhere: set[Signal] = {kind for kind, mode in modes if mode not in _QUIET_MODES}
        for action, _, category, _, _ in warnings.filters:
            if action == "error":
                self._everywhere.update(category if isinstance(category, tuple) else [category])
        self._within: dict[ast.AST, set[Signal]] = {}
        for name in _SETTERS:
            for call in code.calls_to(name):
                scope = _scope(code, call, name)
                heeded = self._within.setdefault(scope, set()) if scope else self._everywhere
                if scope or control.side_of_loop(call) < 1:
                    heeded.update(_asked_for(call, name, code.full_name(call)))

    def at(self, node: ast.AST | None) -> set[Signal]:
        around = self._control.around(node) if node and self._within else self._within
        scopes = (heeded for scope, heeded in self._within.items() if scope in around)
        return set(filter(_is_numerical, self._everywhere.union(*scopes)))


def _is_numerical(signal: Signal) -> bool:
    about_code = (DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning)
    return isinstance(signal, str) or not issubclass(signal, about_code)


def _scope(code: CodeIndex, call: ast.Call, name: str) -> ast.With | None:
    """The `with` statement at whose end a setting is undone, if there is one."""
    undoer = "errstate" if name in ("errstate", "seterr") else "catch_warnings"
    node: ast.AST = call
    while node in code.parent and code.function_of[node] is code.function_of[call]:
        node = code.parent[node]
        if isinstance(node, ast.With):
            managers = {item.context_expr for item in node.items}
            if managers.intersection(code.calls_to(undoer)):
                # In a generator, the setting holds for whatever runs while it waits.
                is_made_here = name != "errstate" or call in managers
                return node if is_made_here and not yields(node) else None
    return None


def _asked_for(call: ast.Call, name: str, full_name: str) -> Iterator[Signal]:
    """An argument that is not a literal may be anything."""
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    if name in ("errstate", "seterr"):
        for kind, mode in [*given.items(), *((None, mode) for mode in call.args)]:
            if kind != "call" and not _is_one_of(mode, _QUIET_MODES):
                if "special" in full_name:
                    yield Warning
                yield from [kind] if kind in _ERRORS else _ERRORS
        return
    action = call.args[0] if call.args else given.get("action", given.get(None))
    is_recorded = not _is_one_of(given.get("record"), (None, False))
    if is_recorded or not _is_one_of(action, _QUIET_ACTIONS):
        category = given.get("category", call.args[-1] if call.args else None)
        known = getattr(builtins, getattr(category, "id", ""), None)
        yield known if isinstance(known, type) and issubclass(known, Warning) else Warning


def _is_one_of(node: ast.expr | None, values: tuple[object, ...]) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value in values)

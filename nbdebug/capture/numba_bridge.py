"""numba compiles from bytecode, so it has to find the plain code while it works."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from typing import Any

from nbdebug.capture.syntax import label_of

_EVENT = "numba:compiler_lock"


def is_stencil(function: ast.FunctionDef) -> bool:
    """`@stencil` reads a function's bytecode at once, and with no event to listen for."""
    return any(label_of(item).rpartition(".")[2] == "stencil" for item in function.decorator_list)


class NumbaBridge:
    def __init__(self, suspend: Callable[[], None], resume: Callable[[], None]) -> None:
        self._suspend, self._resume = suspend, resume
        self._listener: Any = None
        self._depth = 0

    def listen(self) -> None:
        """Start listening, if the program has imported numba."""
        events = sys.modules.get("numba.core.event")
        if events is not None and self._listener is None and hasattr(events, "unregister"):
            methods = {"on_start": self._on_start, "on_end": self._on_end}
            self._listener = type("Listener", (events.Listener,), methods)()
            events.register(_EVENT, self._listener)

    def stop_listening(self) -> None:
        if self._listener is not None:
            sys.modules["numba.core.event"].unregister(_EVENT, self._listener)
            self._listener = None

    def _on_start(self, event: object) -> None:
        self._depth += 1
        if self._depth == 1:
            self._suspend()

    def _on_end(self, event: object) -> None:
        self._depth = max(self._depth - 1, 0)
        if not self._depth:
            self._resume()

"""Work that an interrupt must not cut in two."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import wraps
from time import monotonic  # by name, since a test may patch the clock
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def in_own_context(function: Callable[P, R]) -> Callable[P, R]:
    """For one that uses `np.errstate`. An interrupt at that block's edge leaves it in force."""

    @wraps(function)
    def isolated(*arguments: P.args, **keywords: P.kwargs) -> R:
        return copy_context().run(function, *arguments, **keywords)

    return isolated


@contextmanager
def interrupts_held(most_seconds: float = 5) -> Iterator[None]:
    """Put an interrupt off until the block ends, unless that is long in coming."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT)
    if not (is_main and callable(handler)):
        yield
        return
    deadline = monotonic() + most_seconds
    held: list[tuple[Any, ...]] = []

    def hold(*arguments: Any) -> None:
        if monotonic() > deadline:
            held.clear()
            handler(*arguments)
        else:
            held.append(arguments)

    try:
        signal.signal(signal.SIGINT, hold)
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])

"""Work that an interrupt must not cut in two."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic  # by name, since a test may patch the clock
from typing import Any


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

"""What all taps share.

A tap is an object among the constants of rewritten code. The operation itself stays in the
user's frame: `a + b` becomes `site.out(left.arg(a) + right.arg(b))`, and taps return their
argument. Nothing is added to the program's globals, locals or closures.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from nbdebug.run import faults

if TYPE_CHECKING:
    from nbdebug.capture.capture import Capture

T = TypeVar("T")

capture: Capture | None = None  # the one under way; without one, taps only pass values through


def absorb(error: Exception) -> None:
    faults.absorb(capture.recorder if capture else None, error)


class Tap:
    __slots__ = ()

    def __reduce__(self) -> tuple[type[InertTap], tuple[()]]:
        # cloudpickle sends a function's constants along with it, as to joblib's workers.
        return InertTap, ()


class InertTap(Tap):
    """Stands for any tap in code that was sent to another process."""

    __slots__ = ("count",)
    cold = True
    hot = stopping = cooled = activations = none = None

    def __init__(self) -> None:
        self.count = 0

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _nothing if name in ("peek", "done", "woke") else _first


def _first(value: Any = None) -> Any:
    return value


def _nothing(value: Any = None) -> None:
    return None

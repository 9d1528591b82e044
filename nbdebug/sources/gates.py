"""The flags that tapped code reads, which keep pure Python fast.

They are plain objects, since Python reads a slot of one of those more quickly than of any other.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from nbdebug.arrays import natures
from nbdebug.instrument import table
from nbdebug.sources import frames
from nbdebug.sources.frames import PROBATION

_TENSORS = (
    *(natures.ARRAY, natures.SCALAR, natures.TRUTH),
    *(natures.FOREIGN, natures.PROXY, natures.LENT),
)


class Flags:
    __slots__ = ()

    def __reduce__(self) -> tuple[type[Inert], tuple[()]]:
        # For a pickler of code that `instrument.readers` does not know.
        return Inert, ()


class Inert:
    """Stands for any tap or flags in code that was sent to another process."""

    cold, count = True, 0
    hot = stopping = cooled = activations = none = kind = other_kind = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda value=None: None if name.startswith("peek") else value


class FunctionFlags(Flags, table.Mark):
    __slots__ = ("activations", "cooled", "gates", "sentries", "taps")
    none = None

    def __init__(self, function: table.Function) -> None:
        self.function, self.plain = function, None
        self.activations: dict[int, frames.Activation] = {}
        self.gates: list[Gate] = []
        self.cooled: list[Gate] = []
        self.sentries: list[Sentry] = []
        self.taps = frames.Function(function, self)

    def rearm(self, runs: int) -> None:
        """Tap the cold statements again: a tensor has come in."""
        while self.cooled:
            self.cooled.pop().warm(runs)

    def reset(self) -> None:
        self.taps.forget_frames()
        self.cooled.clear()
        for gate in self.gates:
            gate.warm(PROBATION)
            gate.has_cooled = False
        for sentry in self.sentries:
            sentry.kind = sentry.other_kind = None
        for part in (*self.taps.loops, *self.taps.sites):
            part.reset()


class LoopFlags(Flags):
    __slots__ = ("count", "hot", "stopping")


class Gate(Flags):
    """Goes cold when the sites behind it have run their probation and none has met a tensor."""

    __slots__ = ("cold", "flags", "has_cooled", "info", "mark", "sites", "waiting")

    def __init__(self, info: table.Gate, flags: FunctionFlags) -> None:
        self.info, self.flags, self.cold, self.has_cooled = info, flags, False, False
        self.sites: list[Any] = []
        self.waiting = len(info.sites)  # those still on probation
        self.mark: Any = None  # which answers in place of `cold`, in timed code

    @property
    def has_met_tensors(self) -> bool:
        return any(site.is_settled for site in self.sites)

    def warm(self, runs: int) -> None:
        self.cold, self.waiting = False, len(self.sites)
        for site in self.sites:
            site.runs_left, site.is_settled = runs, self.info.permanent

    def settle(self) -> None:
        self.cold = False
        for site in self.sites:
            site.is_settled = True

    def site_is_idle(self) -> None:
        self.waiting -= 1
        if not self.waiting:
            self.cool()

    def cool(self) -> None:
        context = frames.context()
        if context is None or context.hooks.taps_all or self.cold or self.mark:
            return
        if not self.has_cooled:  # a type that its sentries let pass may matter to this one
            for sentry in self.flags.sentries:
                sentry.kind = sentry.other_kind = None
        self.cold = self.has_cooled = True
        self.flags.cooled.append(self)
        context.hooks.cooled.add(self)


class Sentry(Flags):
    """Tapped code calls it only with a type that is not one of the two that it saw last."""

    __slots__ = ("flags", "gate", "info", "kind", "other_kind")

    def __init__(self, info: table.Sentry, flags: FunctionFlags, gate: Gate | None) -> None:
        self.info, self.flags, self.gate = info, flags, gate
        self.kind: type | None = None
        self.other_kind: type | None = None

    def met(self, value: Any) -> bool:
        """True if what was cold still is."""
        return self.look(value, sys._getframe(1))

    def look(self, value: Any, frame: FrameType) -> bool:
        context = frames.context()
        if context is None or context.core.is_closed:
            return True
        try:
            is_tensor = context.core.nature(value) in _TENSORS
            if is_tensor and self.gate is not None:
                context.hooks.woke(self, value, frame)
                return False
        except Exception as error:
            frames.absorb(error)
            return True
        self.kind, self.other_kind = type(value), self.kind
        if is_tensor:
            self.flags.rearm(1)
        return not is_tensor

"""Gates keep pure Python fast: `plain if gate.cold else tapped`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nbdebug.capture import taps
from nbdebug.run.model import Unseen
from nbdebug.run.source import Span

if TYPE_CHECKING:
    from nbdebug.capture.functions import FunctionTaps
    from nbdebug.capture.sites import Site

PROBATION = 64  # runs with no array, after which code is left untapped


class Gate(taps.Tap):
    """Goes cold when every site behind it has run its probation and none has met an array."""

    __slots__ = ("cold", "function", "permanent", "sites", "span", "waiting")

    def __init__(self, function: FunctionTaps, span: Span) -> None:
        self.function, self.span = function, span
        self.sites: list[Site] = []
        self.permanent = False
        self.cold = False
        self.waiting = 0  # sites still on probation; negative once an array was met

    def warm(self, runs: int) -> None:
        self.cold = False
        self.waiting = -1 if self.permanent else len(self.sites)
        for site in self.sites:
            site.runs_left = runs

    def site_is_idle(self) -> None:
        self.waiting -= 1
        capture = taps.capture
        if self.waiting == 0 and capture and not capture.options.tap_all:
            self.cold = True
            self.function.cooled.append(self)
            capture.cooled.add(self)

    def woke(self, array: Any) -> None:
        """The untapped statement gave an array after all."""
        capture = taps.capture
        if capture is None or not self.cold:
            return
        for function in {gate.function for gate in capture.cooled}:
            function.rearm(PROBATION)
        self.waiting = -1
        if capture.recorder.arrays.entry(array) is None:
            reason = (
                f"it gave an array after {PROBATION} runs without one, and that run was missed. "
                "Use --tap_all to see every run"
            )
            capture.recorder.unseen[Unseen("untapped", capture.place(self.span), reason)] = None

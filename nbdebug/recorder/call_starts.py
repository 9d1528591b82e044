"""What the stepper needs to make recorded `Session.run` calls again, within a budget."""

from __future__ import annotations

from typing import Any

_MOST_CALLS = 200
_MOST_PINNED = 4


class _Live(dict[int, Any]):
    """A pickled or deep-copied Run leaves these behind, as a saved one does."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


class CallStarts:
    """Keeps the latest call, the first few that led to an event, and recent ones that fit."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._pinned: dict[int, Any] = {}
        self._recent: dict[int, tuple[Any, int]] = {}
        self._nbytes = 0

    def add(self, step: int, start: Any, nbytes: int) -> None:
        self._recent[step] = start, nbytes
        self._nbytes += nbytes
        while len(self._recent) > (_MOST_CALLS if self._nbytes <= self._budget else 1):
            self._nbytes -= self._recent.pop(next(iter(self._recent)))[1]

    def pin(self, step: int) -> None:
        if step in self._recent and len(self._pinned) < _MOST_PINNED:
            self._pinned[step] = self._recent[step][0]

    def by_step(self) -> dict[int, Any]:
        return _Live(self._pinned | {step: start for step, (start, _) in self._recent.items()})

    def clear(self) -> None:
        self._pinned.clear()
        self._recent.clear()

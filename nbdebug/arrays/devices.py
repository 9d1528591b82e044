"""Tensors on an accelerator, where to read one is to wait for all the work queued before it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from nbdebug.run.model import Array

HOSTS = {"cpu"}  # the kinds of device whose memory is read at once


class Delivery(NamedTuple):
    """Summaries on their way to the host."""

    is_ready: Callable[[], bool]
    wait: Callable[[], Array]  # a row for each: a lower bound, an upper bound and the norm


class Remote:
    """Only `fetch` waits for the device."""

    queue: Hashable  # summaries from one queue can be sent together

    def summary(self) -> Any:
        """Queue the reductions of a tensor of floats."""
        raise NotImplementedError

    def send(self, summaries: list[Any]) -> Delivery:
        raise NotImplementedError

    def fetch(self) -> Array:
        raise NotImplementedError

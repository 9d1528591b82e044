"""Debug tensor names: `[device:]node:slot[:debug_op][[exec_index]]`."""

from __future__ import annotations

import re
from typing import NamedTuple

from nbdebug.run.errors import InputError

IDENTITY = "DebugIdentity"

_NAME = re.compile(
    r"(?:(?P<device>/job:\w+/replica:\d+/task:\d+/(?:device:)?\w+:\d+):)?"
    r"(?P<node>[^:]+):(?P<slot>\d+)(?::(?P<op>\w+))?(?:\[(?P<index>\d+)\])?",
    re.ASCII,
)


class TensorName(NamedTuple):
    device: str | None
    node: str
    slot: int
    debug_op: str
    exec_index: int


def parse_tensor_name(text: str) -> TensorName:
    """Split a debug tensor name into its five fields. The tensor need not exist."""
    match = _NAME.fullmatch(text)
    if match is None:
        raise InputError(
            f"The debug tensor name in the to-be-evaluated expression is malformed: {text!r}. "
            "Write node:slot, as in h:0, or h:0[3] for a later execution."
        )
    device, node, slot, debug_op, index = match.groups()
    return TensorName(device, node, int(slot), debug_op or IDENTITY, int(index or 0))


def same_device(first: str, second: str) -> bool:
    """Whether two names mean one device: `.../cpu:0` is `.../device:CPU:0`."""
    return first.lower().replace("device:", "") == second.lower().replace("device:", "")


class UniqueNames:
    """Hands out `name`, then `name_1`, `name_2`, ..."""

    def __init__(self) -> None:
        self._last_suffix: dict[str, int] = {}

    def take(self, name: str) -> str:
        candidate = name
        while candidate in self._last_suffix:
            self._last_suffix[name] += 1
            candidate = f"{name}_{self._last_suffix[name]}"
        self._last_suffix[candidate] = 0
        return candidate

    def reserve(self, name: str) -> None:
        self._last_suffix.setdefault(name, 0)

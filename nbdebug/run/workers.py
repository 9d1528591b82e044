"""Tasks, and the workers that ran them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
_TOKEN = re.compile(r"(?<=-[0-9a-f]{6})[0-9a-f-]{26,30}\b")


class Task(NamedTuple):
    """One of Dask's tasks, or one call that a pool made."""

    key: str  # Dask's own, or `f[37]` for the 38th call of `f` that the cell gave to a pool
    device: str = CPU
    start: int = 0  # nanoseconds from the start of the recording, by its worker's clock
    nanos: int = 0


@dataclass(slots=True, eq=False)
class Worker:
    """A process that ran some of the cell's tasks."""

    device: str
    name: str  # Dask's for it, or its process id
    tasks: int = 0  # that it finished
    failed: int = 0  # attempts that raised
    nanos: int = 0  # in all of those
    op_nanos: int = 0  # of that, in array ops
    peak_bytes: int = 0  # of the arrays that its tasks made
    slowest: tuple[Task, ...] = ()


def device_of_worker(number: int) -> str:
    return f"/job:worker/replica:0/task:{number}/device:CPU:0"


def worker_label(device: str) -> str:
    """ "worker 3"; nothing for the kernel's own process."""
    match = re.match(r"/job:worker/replica:0/task:(\d+)/", device)
    return f"worker {match[1]}" if match else ""


def short_key(key: str) -> str:
    """With six digits of each of Dask's hashes."""
    return _TOKEN.sub("", key)

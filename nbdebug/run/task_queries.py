"""Finding a Run's tasks and workers by what a user would call them."""

from __future__ import annotations

import re
from collections.abc import Callable

from nbdebug.run.errors import InputError, unknown
from nbdebug.run.evidence import Evidence
from nbdebug.run.model import Loop
from nbdebug.run.names import same_device
from nbdebug.run.workers import CPU, device_of_worker, short_key

KERNEL = "kernel"
_PUNCTUATION = re.compile(r"""[\s'"]""")


def task_loop(run: Evidence) -> Loop | None:
    return next((loop for loop in run.loops if loop.tasks), None)


def stepped_loop(run: Evidence) -> Loop | None:
    """The busiest loop whose passes have an order, as tasks do not."""
    loops = (loop for loop in run.loops if loop.executions and not loop.tasks)
    return max(loops, key=lambda loop: loop.executions, default=None)


def tasks_in_kernel(run: Evidence) -> int:
    """How many ran in the recording's own process, as those of Dask's threaded scheduler do."""
    loop = task_loop(run)
    if loop is None or not any(task.device == CPU for task in loop.tasks.values()):
        return 0
    return loop.passes - sum(worker.tasks + worker.failed for worker in run.workers)


def device_named(run: Evidence, name: str | int) -> str:
    """From a device's name, a worker's number, "worker 3" or "kernel"."""
    text = str(name).strip()
    if number := re.fullmatch(r"(?:worker ?)?([0-9]{1,9})", text):
        if (device := device_of_worker(int(number[1]))) in (w.device for w in run.workers):
            return device
        known = f"its last is worker {len(run.workers) - 1}" if run.workers else "it has none"
        raise InputError(f"This run has no worker {number[1]}: {known}.")
    if text == KERNEL:
        return CPU
    devices = {CPU, *(w.device for w in run.workers), *(n.device for n in run.nodes.values())}
    for device in sorted(devices):
        if same_device(device, text):
            return device
    raise unknown("device", text, [KERNEL, *sorted(devices)])


def key_test(text: str) -> Callable[[str], bool]:
    """Whether a key has this text, spaces and quotes aside. `6,9` is a chunk, and not `16,9`."""
    word = _PUNCTUATION.sub("", str(text))
    if chunk := re.fullmatch(r"\(?([0-9]+(?:,[0-9]+)*)\)?", word):
        pattern = re.compile(rf"[,\[]{chunk[1]}[)\]]$")
    else:
        pattern = re.compile(re.escape(word))

    def matches(key: str) -> bool:
        return any(pattern.search(_PUNCTUATION.sub("", each)) for each in (key, short_key(key)))

    return matches

"""Words for when something ran: in which step or, in place of that, which task on which worker."""

from __future__ import annotations

import re

from nbdebug.display import formatting
from nbdebug.run.model import Moment
from nbdebug.run.workers import Task, short_key, worker_label

_LONGEST_KEY = 48


def key_label(key: str) -> str:
    """A long one loses its middle, since a chunk's index is at the end."""
    text = re.sub(r"\s+", " ", short_key(key))
    return text if len(text) <= _LONGEST_KEY else f"{text[:27]}…{text[-20:]}"


def task_label(task: Task) -> str:
    """ "f[37] · worker 1"."""
    return " · ".join(filter(None, [key_label(task.key), worker_label(task.device)]))


def task_phrase(task: Task, is_marked: bool = True) -> str:
    """ "task `f[37]` on worker 1"."""
    key, worker = key_label(task.key), worker_label(task.device)
    return f"task {formatting.code(key) if is_marked else key}{worker and f' on {worker}'}"


def when(moment: Moment, is_marked: bool = False) -> str:
    """ "step 3", "task f[37] on worker 1", or nothing."""
    if task := moment.task:
        return task_phrase(task, is_marked)
    return "" if moment.step is None else f"step {moment.step}"

"""What runs on a Dask scheduler and its workers. It is sent as text, and needs no nbdebug there.

Nothing here may raise into a job. A worker that cannot record says why, and runs its tasks plain.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from contextlib import suppress
from importlib import import_module
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin

_TICK = 0.05  # seconds
_MOST_LOOKS = 100
_ENDED = ("memory", "erred")
_UNDER_WAY = ("waiting", "queued", "no-worker", "processing")


class Recording(WorkerPlugin):
    """A worker that joins late, or is restarted, gets it from the scheduler."""

    def __init__(self, token: str, version: str, settings: bytes, shipments: bytes) -> None:
        self.token, self.version, self.settings, self.shipments = (
            token,
            version,
            settings,
            shipments,
        )
        self.agent: Any = None

    def setup(self, worker: Any) -> None:
        try:
            if (version := import_module("nbdebug").__version__) != self.version:
                why = f"has nbdebug {version}, not {self.version}"
            else:
                on_cluster = import_module("nbdebug.worker").on_cluster
                self.agent, why = on_cluster(self.token, self.settings, self.shipments), ""
        except ImportError:
            why = "has no nbdebug"
        except Exception as error:
            why = f"could not record ({type(error).__name__})"

        def answer(request: str, argument: Any = None) -> Any:
            return why or getattr(self.agent, request)(str(worker.name), argument)

        worker.handlers[self.token] = answer

    def teardown(self, worker: Any) -> None:
        worker.handlers.pop(self.token, None)
        if self.agent is not None:
            with suppress(Exception):
                self.agent.close()


class Counting(SchedulerPlugin):
    """It knows how many tasks each worker ran, even one that has died since."""

    def __init__(self, scheduler: Any, token: str, client: str) -> None:
        self.scheduler, self.token, self.client = scheduler, token, client
        self.ended: dict[str, Counter[str]] = {state: Counter() for state in _ENDED}
        self.graphs = 0

    def update_graph(self, scheduler: Any, *, client: str, **_: Any) -> None:
        self.graphs += client == self.client

    def is_ours(self, task: Any) -> bool:
        is_marked = bool(task.annotations) and task.annotations.get("nbdebug") == self.token
        return is_marked and type(task.run_spec).__name__ == "Task"

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        if start == "processing" and finish in _ENDED:
            task = self.scheduler.tasks.get(key)
            if task is not None and self.is_ours(task):
                self.ended[finish][details.get("worker") or ""] += 1

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:  # its kernel has died
            self.ending = asyncio.ensure_future(end(self.token, scheduler))


async def begin(
    token: str, client: str, plugin: bytes, patience: float, dask_scheduler: Any
) -> None:
    scheduler = dask_scheduler
    if token not in scheduler.plugins:
        scheduler.add_plugin(Counting(scheduler, token, client), name=token)
    scheduler.worker_plugins[token] = plugin
    first = {"op": "plugin-add", "plugin": plugin, "name": token}
    await _ask(scheduler, dict.fromkeys(scheduler.workers, first), patience)


async def ship(
    token: str, plugin: bytes, shipments: bytes, patience: float, dask_scheduler: Any
) -> None:
    dask_scheduler.worker_plugins[token] = plugin
    message = {"op": token, "request": "receive", "argument": shipments}
    await _ask(dask_scheduler, dict.fromkeys(dask_scheduler.workers, message), patience)


async def totals(token: str, graphs: int, patience: float, dask_scheduler: Any) -> Any:
    scheduler, counting = dask_scheduler, dask_scheduler.plugins[token]
    for _ in range(_MOST_LOOKS):  # this request can overtake the client's last graphs
        if counting.graphs < graphs:
            await asyncio.sleep(_TICK / 10)
    scheduler.worker_plugins.pop(token, None)
    ended = {state: dict(counts) for state, counts in counting.ended.items()}
    tasks = scheduler.tasks.values()
    running = sum(task.state in _UNDER_WAY and counting.is_ours(task) for task in tasks)
    running += max(graphs - counting.graphs, 0)  # each has at least one
    message = {"op": token, "request": "totals"}
    return (
        await _ask(scheduler, dict.fromkeys(scheduler.workers, message), patience),
        ended,
        running,
    )


async def evidence(
    token: str, workers: list[str], allowance: int, patience: float, dask_scheduler: Any
) -> Any:
    message = {"op": token, "request": "evidence", "argument": allowance}
    try:
        return await _ask(dask_scheduler, dict.fromkeys(workers, message), patience)
    finally:
        await end(token, dask_scheduler)


async def end(token: str, dask_scheduler: Any) -> None:
    scheduler = dask_scheduler
    scheduler.worker_plugins.pop(token, None)
    if token in scheduler.plugins:
        scheduler.remove_plugin(token)
    message = {"op": "plugin-remove", "name": token}
    await _ask(scheduler, dict.fromkeys(scheduler.workers, message), 0.5)


async def _ask(scheduler: Any, messages: dict[str, Any], patience: float) -> dict[str, Any]:
    """The answers that come in time. A slow worker still gets its message."""
    asking = {
        address: asyncio.ensure_future(
            scheduler.broadcast(msg=message, workers=[address], on_error="ignore")
        )
        for address, message in messages.items()
    }
    # In ticks, so that the time for which the scheduler itself is busy does not count.
    for _ in range(round(patience / _TICK)):
        if not asking or not (await asyncio.wait(asking.values(), timeout=_TICK))[1]:
            break
    done = (each for each in asking.values() if each.done() and each.exception() is None)
    return {address: answer for each in done for address, answer in each.result().items()}

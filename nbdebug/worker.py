"""What runs in a worker process: one recording for all the tasks that one cell gives it."""

from __future__ import annotations

import itertools
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

from nbdebug.recorder import active
from nbdebug.recorder.segment import run_of
from nbdebug.recording import Recording
from nbdebug.run.reports import Outcome, Report, Tally, evidence_of, topics_of, totals_of
from nbdebug.run.run import Run
from nbdebug.sources.workers import batches, dask_tasks, pools
from nbdebug.sources.workers.tasks import without_this_frame

_SMALL_BYTES = 8_192
_IDLE, _POLL = 0.005, 0.1  # seconds: before a report is written, and between looks at the folder
_DEPTH = 14  # steps through a library's objects, as to a function in a scikit-learn pipeline
_POOL_ALLOWANCE = 16_000_000
_lock = threading.RLock()


class Agent:
    def __init__(self, settings: bytes) -> None:
        self.home_pid, self._options = pickle.loads(settings)
        self.recording: Recording | None = None
        self.is_closed = False
        self._shipments: list[Any] = []
        self._began = 0

    def start(self) -> bool:
        """False if this process is being recorded for someone else."""
        with _lock:
            if self.recording is None and not self.is_closed and active.recorder is None:
                recording = Recording(self._options, is_automatic=True)
                workers = recording.source.workers
                workers.is_worker = workers.tasks.is_remote = True
                recording.source.code.is_in_worker = True
                recording.recorder.retention.small_bytes = _SMALL_BYTES
                self.prepare(recording)
                self._began, self.recording = time.time_ns(), recording.__enter__()
                for shipment in self._shipments:
                    recording.source.code.receive(shipment)
            return self.recording is not None and not self.recording.recorder.core.is_closed

    def prepare(self, recording: Recording) -> None:
        raise NotImplementedError

    def take(self, shipments: list[Any]) -> None:
        with _lock:
            self._shipments += shipments
            for shipment in shipments if self.recording else ():
                assert self.recording is not None
                self.recording.source.code.receive(shipment)

    def report(self, name: str, run: Run, allowance: int | None) -> bytes:
        tally = self.recording.source.workers.tasks.tally if self.recording else Tally()
        sent = totals_of(run) if allowance is None else evidence_of(run, allowance)
        sent.kept_bytes = sum(t.layout.nbytes for t in sent.all_tensors if t.has_value)
        counted = tally.tasks + tally.failed
        return pickle.dumps(Report(name, tally, sent, topics_of(run), counted, self._began))

    def close(self) -> None:
        with _lock:
            self.is_closed = True
            if self.recording is not None:
                self.recording.close()


class ClusterAgent(Agent):
    """Its methods of two arguments answer the requests of remote.py."""

    def __init__(self, token: str, settings: bytes) -> None:
        super().__init__(settings)
        self.token = token

    def prepare(self, recording: Recording) -> None:
        recording.source.workers.hooks_tasks = False  # `on_cluster` has, for every client

    def receive(self, _: str, shipments: bytes) -> None:
        self.take(pickle.loads(shipments))

    def totals(self, name: str, _: None) -> bytes | bool:
        if self.home_pid == os.getpid() and self.recording is None:
            return True
        Agent.close(self)
        return self.report(name, self.recording.run if self.recording else Run(), None)

    def evidence(self, name: str, allowance: int) -> bytes:
        assert self.recording is not None
        return self.report(name, self.recording.run, allowance)

    def close(self) -> None:
        global _unhook
        super().close()
        with _lock:
            self.recording = None
            _cluster_agents.pop(self.token, None)
            if _unhook is not None and not _cluster_agents:
                _unhook()
                _unhook = None


_cluster_agents: dict[str, ClusterAgent] = {}
_unhook: Callable[[], None] | None = None


def on_cluster(token: str, settings: bytes, shipments: bytes) -> ClusterAgent:
    global _unhook
    with _lock:
        agent = _cluster_agents.get(token) or ClusterAgent(token, settings)
        if agent.home_pid == os.getpid() and active.recorder is not None:
            return agent  # the kernel's own recording sees its threads
        agent.take(pickle.loads(shipments))
        _cluster_agents[token] = agent
        _unhook = _unhook or dask_tasks.hook_tasks(sys.modules[dask_tasks.MODULE], _task_on_cluster)
    return agent


def _task_on_cluster() -> dask_tasks.DaskTasks | None:
    """A task is recorded only for the client that marked it. Any other's is muted."""
    state = sys.modules["distributed.utils"].thread_state
    worker = getattr(state, "execution_state", {}).get("worker")
    task = worker and worker.state.tasks.get(getattr(state, "key", None))
    agent = (
        _cluster_agents.get(task.annotations.get("nbdebug")) if task and task.annotations else None
    )
    with suppress(Exception):
        is_ours = agent is not None and agent.start()
        if (recorder := active.recorder) is not None and recorder.give_way is not None:
            recorder.core.thread().is_muted = True  # until a task of its own begins
        if agent is not None and is_ours and (recording := agent.recording):
            recording.source.notice_hooks()
            return recording.source.workers.dask
    return None


class PoolAgent(Agent):
    def __init__(self, folder: Path) -> None:
        super().__init__((folder / pools.SETTINGS).read_bytes())
        self.folder, self.pid = folder, os.getpid()
        self._stem = folder / f"{os.getpid():010}"
        self._ledger = self._stem.with_suffix(".ledger").open("ab", buffering=0)
        self._outcomes: list[Outcome] = []
        self._sources = itertools.count()
        self._next_source = folder / f"{next(self._sources)}.source"
        self._events_reported, self._is_behind = -1, False
        self._busy, self._woken = threading.Lock(), threading.Event()
        self._last_task = 0.0
        self._exit = Finalize(None, self._catch_up, exitpriority=10)
        threading.Thread(target=self._watch, name="nbdebug", daemon=True).start()

    def prepare(self, recording: Recording) -> None:
        tasks = recording.source.workers.tasks

        def note(outcome: Outcome) -> None:
            tasks.tally.add(outcome)
            self._outcomes.append(outcome)

        tasks.on_outcome = note

    def call(
        self, function: Any, arguments: Any, keywords: Any, ticket: tuple[str, int, int]
    ) -> Any:
        name, first, count = ticket
        with self._busy:
            is_recorded = False
            with suppress(Exception):
                self._take_sources()
                if is_recorded := self.start():
                    numbers = itertools.count(first)
                    each = lambda inner: _Numbered(self, inner, name, numbers)  # noqa: E731
                    function, arguments = batches.with_each(function, arguments, each)
                    assert self.recording is not None
                    self.recording.source.notice_hooks()
            try:
                return function(*arguments, **keywords)
            except BaseException as error:
                without_this_frame(error)
                raise
            finally:
                with suppress(Exception):  # such as a full disk. The task then counts as lacking
                    self._note_done(count if is_recorded else 0)

    def _take_sources(self) -> None:
        while self._next_source.exists():
            self.take([pickle.loads(self._next_source.read_bytes())])
            self._next_source = self.folder / f"{next(self._sources)}.source"

    def _note_done(self, count: int) -> None:
        if self.recording is None or self.recording.recorder.core.is_closed:
            return
        if len(self.recording.recorder.inspector.events) != self._events_reported:
            self._write_report()
        elif not self._is_behind:
            self._is_behind = True
            self._stem.with_suffix(".behind").touch()
            self._woken.set()
        outcomes, self._outcomes, self._last_task = self._outcomes, [], time.monotonic()
        self._ledger.write(pickle.dumps((count, outcomes)))

    def _write_report(self) -> None:
        assert self.recording is not None
        recorder = self.recording.recorder
        self._events_reported = len(recorder.inspector.events)
        report = self.report(str(self.pid), run_of(recorder), _POOL_ALLOWANCE)
        pools.write(self._stem.with_suffix(".report"), report)
        self._is_behind = False
        self._stem.with_suffix(".behind").unlink(missing_ok=True)

    def _catch_up(self) -> None:
        with self._busy, suppress(Exception):
            if self._is_behind and not self.is_closed:
                self._write_report()

    def _watch(self) -> None:
        """Report when no task has come for a moment, and stop when the cell has ended."""
        patience = _IDLE
        while self.folder.exists() and not self.is_closed:
            if not self._is_behind:
                self._woken.wait(_POLL)
                self._woken.clear()
                continue
            time.sleep(patience)
            if not self._busy.locked() and time.monotonic() - self._last_task >= patience:
                started = time.monotonic()
                self._catch_up()
                patience = min(max(_IDLE, 2 * (time.monotonic() - started)), _POLL)
        with self._busy:
            self.close()

    def close(self) -> None:
        global _pool_agent
        super().close()
        self._exit.cancel()
        self._ledger.close()
        self.recording = None
        with _lock:
            _pool_agent = None if _pool_agent is self else _pool_agent


class _Numbered:
    """One of the user's functions, each call of which is a task."""

    def __init__(self, agent: PoolAgent, function: Any, name: str, numbers: Any) -> None:
        self._agent, self._function, self._name, self._numbers = agent, function, name, numbers

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        assert self._agent.recording is not None
        tasks, key = (
            self._agent.recording.source.workers.tasks,
            f"{self._name}[{next(self._numbers)}]",
        )
        with suppress(Exception):
            tasks.reach(self._function, *arguments, *keywords.values(), most_depth=_DEPTH)
        try:
            return tasks.run(key, self._function, arguments, keywords)
        except BaseException as error:
            without_this_frame(error)
            raise


_pool_agent: PoolAgent | None = None


def pooled(function: Any, folder: str, name: str, first: int, count: int) -> Callable[..., Any]:
    """What a pool's worker calls in place of `function`."""
    global _pool_agent
    agent = _pool_agent if _pool_agent and _pool_agent.pid == os.getpid() else None
    if agent is None or str(agent.folder) != folder or agent.is_closed:
        if agent is not None:
            with agent._busy:
                agent.close()
        agent = _pool_agent = PoolAgent(Path(folder))

    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return agent.call(function, arguments, keywords, (name, first, count))
        except BaseException as error:
            without_this_frame(error)
            raise

    return call

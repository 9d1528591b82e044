"""One recording's workers: hooking what hands out tasks, and merging what comes back."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from time import perf_counter_ns, time_ns  # by name, since a test may patch the clock
from types import CodeType
from typing import Any

from nbdebug.instrument.patching import Undo
from nbdebug.instrument.shipping import Shipment, shipment_for
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.recorder.options import RecordOptions
from nbdebug.recorder.recorder import Recorder
from nbdebug.run.gathering import ID_GAP, choose, count_bad_tasks, merge
from nbdebug.run.model import Unchecked
from nbdebug.run.reports import Report, totals_of
from nbdebug.run.run import Run
from nbdebug.run.source import read_source
from nbdebug.sources.workers import dask_tasks
from nbdebug.sources.workers.cluster import Cluster, hook_client
from nbdebug.sources.workers.dask_tasks import DaskTasks
from nbdebug.sources.workers.lazy import Place, place_nodes
from nbdebug.sources.workers.pools import Pools
from nbdebug.sources.workers.tasks import Tasks

_WORKER_BUDGET = 64_000_000
_UNFINISHED = "were still running, were cancelled, or ran in a process that died"
_NOT_THERE = (
    "-f, -t, --inject and --trace_memory apply only to the kernel's own ops, not to workers'."
)


class Workers:
    def __init__(
        self,
        recorder: Recorder,
        code: CodeSwapper,
        tasks: Tasks,
        place_now: Callable[[], Place | None],
    ) -> None:
        self.tasks, self.dask = tasks, DaskTasks(tasks)
        self.is_worker = False  # this process is itself one, and hands out no tasks of its own
        self.hooks_tasks = True
        self._recorder, self._code, self._place_now = recorder, code, place_now
        self._pools, self._lock, self._pid = Pools(self._begin), threading.RLock(), os.getpid()
        self._clusters: list[Cluster] = []
        self._shipments: list[Shipment] = []
        self._shipped: set[tuple[str, int]] = set()
        self._reports: list[Report] = []
        self._lacking: Counter[str] = Counter()
        self._settings = b""
        self._first_id, self._began = -1, time_ns()
        self._asker: Place | None = None  # the latest line that handed out tasks
        self._askers: dict[str, Place] = {}
        self.dask.on_new_layer = self._note_asker
        code.on_pickle = self._note_pickled

    def hooks(self) -> dict[str, Callable[[Any], Undo]]:
        """By the module that each needs."""
        pools = self._pools
        own = {dask_tasks.MODULE: partial(dask_tasks.hook_tasks, choose=self._own_task)}
        return {
            **(own if self.hooks_tasks else {}),
            "distributed.client": lambda module: hook_client(module, self._mark, self._gather_from),
            "concurrent.futures.process": pools.hook_executor,
            "joblib.externals.loky.process_executor": pools.hook_executor,
            "loky.process_executor": pools.hook_executor,
            "multiprocessing.pool": pools.hook_pool,
        }

    def _own_task(self) -> DaskTasks | None:
        core = self._recorder.core
        is_off = core.is_closed or core.thread().is_muted
        return None if is_off or dask_tasks.is_unpacking() else self.dask

    def _note_asker(self, layer: str) -> None:
        if not self.is_worker and (place := self._place_now()):
            self._askers[layer] = place

    def _begin(self) -> bytes | None:
        """A task is being handed out. The workers' settings, if it is to be followed."""
        recorder, core = self._recorder, self._recorder.core
        if core.is_closed or core.thread().is_muted:
            return None
        if self.is_worker:
            recorder.note_unchecked("tasks that a worker handed out", "they are not followed", None)
            return None
        with self._lock:
            if not self._settings:
                self._settings = pickle.dumps((os.getpid(), self._options()))
                with core.lock:  # the workers' ops come before those that read their results
                    self._first_id, core.latest_id = core.latest_id + 1, core.latest_id + ID_GAP
                    core.unused_ids = ID_GAP
                self._asker = self._place_now()
        return self._settings

    def _options(self) -> RecordOptions:
        control = self._recorder.control
        given = control.options
        if given.till_filter_pass or given.times or given.inject or given.trace_memory:
            control.notes.append(_NOT_THERE)
        return replace(
            given,
            times=None,
            till_filter_pass=None,
            filter_exclude_node_names=None,
            prompt=False,
            inject=(),
            trace_memory=False,
            budget=min(self._recorder.retention.budget, _WORKER_BUDGET),
            clock=perf_counter_ns,
        )

    def _note_pickled(self, code: CodeType) -> None:
        key = code.co_filename, code.co_firstlineno
        if self.is_worker or key in self._shipped or not self._code.is_wanted(code.co_filename):
            return
        with self._lock:
            self._shipped.add(key)
            if (shipment := shipment_for(code)) and shipment not in self._shipments:
                self._shipments.append(shipment)
                self._pools.ship(shipment)
                self._code.receive(shipment)  # a worker may be a thread of this process

    def _mark(self, client: Any) -> str | None:
        if (settings := self._begin()) is None:
            return None
        with self._lock, self._recorder.muted():
            self._asker = self._place_now() or self._asker
            try:
                if client.asynchronous:
                    raise ConnectionError("it is asynchronous")
                if (cluster := next((c for c in self._clusters if c.is_of(client)), None)) is None:
                    self._clusters.append(cluster := Cluster(client, settings))
                cluster.prepare(self._shipments)
            except Exception as error:
                self._note_lost(error)
                return None
        return cluster.token

    def _gather_from(self, thing: Any) -> None:
        """A client, or its cluster, is about to go."""
        if self._pid == os.getpid():
            for cluster in [each for each in self._clusters if each.is_of(thing)]:
                self._gather(cluster)

    def _gather(self, cluster: Cluster) -> None:
        recorder = self._recorder
        with self._lock:
            if cluster not in self._clusters:
                return
            self._clusters.remove(cluster)
        try:
            is_watching = recorder.control.selection.narrows
            reports, lacking = cluster.gather(self._allowance(), is_watching)
            self._reports += reports
            self._lacking += lacking
        except Exception as error:
            self._note_lost(error)
            with suppress(Exception):
                cluster.abandon()

    def _allowance(self) -> int:
        retention = self._recorder.retention
        sent = sum(report.run.kept_bytes for report in self._reports)
        return max(min(retention.budget - retention.used - sent, retention.budget // 2), 0)

    def _note_lost(self, error: Exception) -> None:
        why = str(error) if type(error) is ConnectionError else f"{type(error).__name__} was raised"
        span = self._asker and self._asker.span
        self._recorder.note_unchecked("a Dask client's tasks", f"no record came, since {why}", span)

    def note_missing_hook(self, module: str) -> None:
        reason = f"this version of {module.partition('.')[0]} lacks what nbdebug hooks"
        self._recorder.note_unchecked("tasks", reason, None)

    def gather(self) -> None:
        """When the recording ends."""
        for cluster in self._clusters.copy():
            self._gather(cluster)
        reports, lacking = self._pools.gather()
        self._lacking[_UNFINISHED] += lacking
        self._reports += self._within_budget(reports)

    def _within_budget(self, reports: list[Report]) -> list[Report]:
        is_watching = self._recorder.control.selection.narrows
        chosen = range(len(reports)) if is_watching else choose(reports)
        room = self._allowance()
        for number, report in enumerate(reports):
            if number not in chosen:
                report.run = totals_of(report.run)
            elif (room := room - report.run.kept_bytes) < 0:
                for tensor in report.run.all_tensors:
                    tensor.value, tensor.table, tensor.missing = None, None, "budget"
        return reports

    def abandon(self) -> None:
        self._code.on_pickle = None
        self._pools.close()

    def add_to(self, run: Run) -> None:
        tally = self.tasks.tally
        count_bad_tasks({run.nodes[name]: [(tally, name)] for name in tally.bad_keys})
        if self._reports:
            merge(run, self._reports, self._first_id, self._began)
            tasks = sum(report.tally.tasks + report.tally.failed for report in self._reports)
            if (behind := tasks - sum(report.counted for report in self._reports)) > 0:
                run.notes.append(f"The ops' counts and times leave out {behind:,} healthy tasks.")
            for note in run.notes_of("unmatched"):  # a worker may have had a match
                run.notes.remove(note)
            for name in {frame.file for node in run.nodes.values() for frame in node.stack}:
                source = self._recorder.sources.get(name) or read_source(name)
                run.sources |= {name: copy(source)} if source else {}
        if "dask" in sys.modules and not self.is_worker:
            place_nodes(run, self._askers, self._asker)
        span = self._asker.span if self._asker else None
        file, line = (span.file, span.line) if span else (None, None)
        for reason, count in (+self._lacking).items():
            run.unchecked.append(Unchecked("tasks", count, file, line, f"they {reason}"))
            run.sources |= {self._asker.span.file: self._asker.source} if self._asker else {}

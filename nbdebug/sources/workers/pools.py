"""Process pools. Their workers write to a folder, since a pool can end at any time.

Each worker has a *ledger* there, to which it adds every task's outcome before the result is
returned, and a report, which it writes again when it has a new event or is idle.
"""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from time import monotonic, sleep  # by name, since a test may patch the clock
from typing import Any

from nbdebug.instrument.patching import Undo, patch
from nbdebug.instrument.shipping import Shipment
from nbdebug.run.reports import Report, Tally
from nbdebug.sources.workers.batches import calls_in

SETTINGS = "settings"
_PATIENCE = 0.5  # seconds, for idle workers to write their last reports
# Made of builtins, so that a worker with no nbdebug makes the plain call.
_UNPICKLE = """\
exec("try:\\n from nbdebug.worker import pooled\\n call = pooled(call, *ticket)\\n"
     "except Exception:\\n pass", scope) or scope["call"]"""


class _Tracked:
    def __init__(self, function: Any, ticket: tuple[str, str, int, int]) -> None:
        self._scope = {"call": function, "ticket": ticket}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._scope["call"](*arguments, **keywords)

    def __reduce__(self) -> Any:
        return eval, (_UNPICKLE, {"scope": self._scope})


class Pools:
    def __init__(self, begin: Callable[[], bytes | None]) -> None:
        """`begin` gives the workers' settings, or None if this task is not to be followed."""
        self.submitted = 0
        self._begin, self._lock = begin, threading.Lock()
        self._folder: Path | None = None
        self._numbers: Counter[str] = Counter()
        self._shipments: list[Shipment] = []
        self._is_open, self._pid = True, os.getpid()

    def hook_executor(self, module: Any) -> Undo:
        submit = module.ProcessPoolExecutor.submit

        @wraps(submit)
        def tracked_submit(executor: Any, function: Any, /, *arguments: Any, **more: Any) -> Any:
            return submit(executor, self._tracked(function, arguments), *arguments, **more)

        return patch(module.ProcessPoolExecutor, submit=tracked_submit)

    def hook_pool(self, module: Any) -> Undo:
        kind = module.Pool
        generate, apply, terminate = kind._guarded_task_generation, kind.apply_async, kind.terminate

        def tracked_tasks(pool: Any, *given: Any) -> Iterator[Any]:
            for job, number, function, arguments, keywords in generate(pool, *given):
                is_plain = isinstance(pool, module.ThreadPool)
                call = function if is_plain else self._tracked(function, arguments)
                yield job, number, call, arguments, keywords

        @wraps(apply)
        def tracked_apply(pool: Any, func: Any, args: Any = (), *rest: Any, **more: Any) -> Any:
            call = func if isinstance(pool, module.ThreadPool) else self._tracked(func, args)
            return apply(pool, call, args, *rest, **more)

        @wraps(terminate)
        def patient_terminate(pool: Any) -> Any:
            self._wait_for_reports()
            return terminate(pool)

        return patch(
            kind,
            _guarded_task_generation=tracked_tasks,
            apply_async=tracked_apply,
            terminate=patient_terminate,
        )

    def ship(self, shipment: Shipment) -> None:
        with self._lock:
            self._shipments.append(shipment)
            if self._folder is not None and self._is_open:
                with suppress(OSError):
                    self._write_shipment(len(self._shipments) - 1)

    def _tracked(self, function: Any, arguments: Any) -> Any:
        is_ours = self._is_open and self._pid == os.getpid()
        if not is_ours or (settings := self._begin()) is None:
            return function
        name, count = "", 1
        with self._lock, suppress(Exception):  # it then goes as it is, and counts as lacking
            self.submitted += 1
            name, count = calls_in(function, arguments)
            self.submitted += count - 1
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp(prefix="nbdebug-"))
                write(self._folder / SETTINGS, settings)
                for number in range(len(self._shipments)):
                    self._write_shipment(number)
            self._numbers[name] += count
            return _Tracked(function, (str(self._folder), name, self._numbers[name] - count, count))
        return function

    def _write_shipment(self, number: int) -> None:
        assert self._folder is not None
        write(self._folder / f"{number}.source", pickle.dumps(self._shipments[number]))

    def _wait_for_reports(self) -> None:
        """Only once every task is done, so that no running job is held up."""
        deadline = monotonic() + _PATIENCE
        ledgers = list(self._folder.glob("*.ledger")) if self._folder and self._is_open else []
        with suppress(OSError):
            behind = [path for path in ledgers if path.with_suffix(".behind").exists()]
            if behind and sum(_read_ledger(path)[0] for path in ledgers) == self.submitted:
                while behind and monotonic() < deadline:
                    sleep(0.002)
                    behind = [path for path in behind if path.with_suffix(".behind").exists()]

    def gather(self) -> tuple[list[Report], int]:
        """The reports, and how many tasks they lack. The workers stop when the folder is gone."""
        self._wait_for_reports()
        with self._lock:
            self._is_open = False
        reports, done = [], 0
        for path in sorted(self._folder.glob("*.report")) if self._folder else ():
            with suppress(OSError):
                report, (calls, tally) = pickle.loads(path.read_bytes()), _read_ledger(path)
                report.tally, done = tally, done + calls
                reports.append(report)
        self.close()
        return reports, self.submitted - done

    def close(self) -> None:
        self._is_open = False
        if self._folder is not None and self._pid == os.getpid():
            shutil.rmtree(self._folder, ignore_errors=True)


def write(path: Path, content: bytes) -> None:
    """So that a reader finds all of it or none."""
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)


def _read_ledger(path: Path) -> tuple[int, Tally]:
    """How many of the submitted calls it has, and their tasks."""
    calls, tally = 0, Tally()
    # The last entry is cut short if the worker was killed as it wrote.
    with path.with_suffix(".ledger").open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
        while True:
            count, outcomes = pickle.load(file)
            calls += count
            for outcome in outcomes:
                tally.add(outcome)
    return calls, tally

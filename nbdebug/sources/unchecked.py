"""Saying what the program did out of the recorder's sight."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from nbdebug.arrays.adapter import adapter_for, public_name
from nbdebug.instrument.swapping import CodeSwapper
from nbdebug.recorder.recorder import Recorder
from nbdebug.run.model import Unseen
from nbdebug.run.source import Span, label_of
from nbdebug.sources.frames import PROBATION
from nbdebug.sources.workers.lazy import is_lazy

_NOT_LIBRARIES = (
    "numpy",
    "__main__",
    "ufunc",
    "",
    "IPython",
    "ipykernel",
    "torch",
    "jax",
    "jaxlib",
)
_HAND_OUT_TASKS = ("dask", "distributed", "joblib", "toolz")
_OTHER_WORKERS = ("ray.get", "os.fork", "posix.fork", "distributed.client.Client.run")
_ODD_TENSORS = "these are meta, sparse, nested, quantised, or inside a function transform"
_WORKERS = "only the tasks of pools and of Dask are followed into other processes"


class Blindspots:
    def __init__(self, recorder: Recorder, code: CodeSwapper) -> None:
        self._recorder, self._code = recorder, code

    def foreign(self, kind: type, place: Span | None, *, is_result: bool) -> None:
        """An array of a library that has no adapter. An operand counts only if it is the first."""
        if is_lazy(kind):  # its tasks are checked when they run
            return
        reason = _ODD_TENSORS if adapter_for(kind) else "nbdebug cannot read this type yet"
        key = public_name(kind), reason
        if is_result or key not in self._recorder.unchecked:
            self._recorder.note_unchecked(*key, place)

    def code(self, kind: Any, name: str, reason: str, place: Span | None) -> None:
        """Some of the user's own code, whose ops are neither recorded nor checked."""
        self._recorder.unseen[Unseen(kind, name, reason)] = None
        self._recorder.note_unchecked(name, reason, place)

    def call(self, callee: str, place: Span) -> None:
        """The first call of something whose insides are not recorded."""
        package, name = callee.partition(".")[0], callee.rpartition(".")[2]
        if package == "builtins" and name in ("eval", "exec"):
            reason = "the text that it runs is not recorded; the functions that it calls are"
            self.code("no_source", f"{name}()", reason, place)
        elif (package == "multiprocessing" and name == "start") or callee in _OTHER_WORKERS:
            self._recorder.unseen[Unseen("untapped", "Worker processes", _WORKERS)] = None
            self._recorder.note_unchecked("worker processes", _WORKERS, place)
        elif package not in (*_NOT_LIBRARIES, *_HAND_OUT_TASKS, *sys.stdlib_module_names):
            file = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
            if (
                package not in self._recorder.control.options.include
                and file
                and not self._code.is_wanted(file)
            ):
                reason = f"a call into it is one node. Use --include {package} to see inside"
                self._recorder.unseen[Unseen("library", package, reason)] = None

    def finish(self, idle: Iterable[Span]) -> None:
        if places := sorted({span[:2]: span for span in idle}.values()):
            more = f" and {len(places) - 1} more" if len(places) > 1 else ""
            reason = (
                f"plain Python, not watched after {PROBATION} runs with no array. See --tap_all"
            )
            self._recorder.unseen[Unseen("idle", name_place(places[0]) + more, reason)] = None


def name_place(span: Span) -> str:
    return f"{label_of(span.file)}, line {span.line}"

"""Carries out a recording's injections: the one way in which a recording changes the program."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NoReturn

from nbdebug.arrays.adapter import describe
from nbdebug.recorder.control import StopRun
from nbdebug.recorder.injection import Injection, fitted, same_bits
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import NodeLog
from nbdebug.run.errors import InputError, suggest
from nbdebug.run.evidence import NoteKind


class Injector:
    def __init__(self, recorder: Recorder, injections: Sequence[Injection]) -> None:
        self.namespace: dict[str, Any] | None = None
        self.error: InputError | None = None
        self._recorder = recorder
        self._injections = injections
        self._matched: dict[Injection, str] = {}
        self._counts: Counter[Injection] = Counter()
        recorder.states[Injector], recorder.more_notes, recorder.core.injects = (
            self,
            self.notes,
            True,
        )

    def aimed_at(self, name: str) -> list[Injection]:
        return [injection for injection in self._injections if self._matches(injection, name)]

    def may_aim_at(self, label: str) -> bool:
        """Whether a target of this name is worth looking at; repeats of a name get a suffix."""
        return any(
            injection.node.rpartition("/")[2].startswith(label) for injection in self._injections
        )

    def applied(self, log: NodeLog, slot: int, value: Any, name: str = "") -> Any:
        """What the output about to be recorded is to be; `value` itself if it stays as it is."""
        name, new = name or log.node.name, value
        for injection in self.aimed_at(name):
            is_due = injection.index in (None, log.count)
            if is_due and (injection.slot == slot or name != log.node.name):
                new = self._replacement(injection, f"{name}:{injection.slot}", new)
                self._counts[injection] += 1
        return value if new is value or same_bits(new, value) else new

    def refuse(self, log: NodeLog, reason: str) -> None:
        if self.aimed_at(log.node.name):
            self._fail(InputError(f"Cannot inject into {log.node.name}: {reason}."))

    def notes(self) -> dict[str, NoteKind]:
        # After a refusal the program was cut short, and the counts would mislead.
        return {} if self.error else dict(map(self._note, self._injections))

    def _matches(self, injection: Injection, name: str) -> bool:
        if injection in self._matched:
            return self._matched[injection] == name
        # A bare name is a top-level one: the first op to end in it may not be the one meant.
        is_ending = "/" in injection.node and name.endswith(f"/{injection.node}")
        if name == injection.node or is_ending:
            self._matched[injection] = name
        return injection in self._matched

    def _replacement(self, injection: Injection, label: str, value: Any) -> Any:
        if container := describe(value).layout.container:
            advice = "Change it in the code, or inject into an array that is taken from it"
            self._fail(InputError(f"Cannot inject into {label}: it is a {container}. {advice}."))
        try:
            with self._recorder.muted():
                return fitted(value, injection.evaluate(value, self.namespace), label)
        except InputError as error:
            self._fail(error)

    def _fail(self, error: InputError) -> NoReturn:
        """End the program. Taps would take an ordinary exception for a fault of their own."""
        self.error = error
        self._recorder.is_stopped = True
        self._recorder.stop_recording()
        raise StopRun

    def _note(self, injection: Injection) -> tuple[str, NoteKind]:
        recorder, count = self._recorder, self._counts[injection]
        if (name := self._matched.get(injection)) is None:
            hint = suggest(injection.node, [*recorder.logs, *recorder.aliases])
            return f"--inject changed nothing: no op is named {injection.node!r}. {hint}", "urgent"
        label = f"{name}:{injection.slot}" + (
            "" if injection.index is None else f"[{injection.index}]"
        )
        later = self._later_values(name)
        if count:
            times = f" {count:,} times" if count > 1 else ""
            later = later if injection.index is None else ""
            return f"--inject replaced {label}{times}.{later}", "urgent" if later else "plain"
        log = recorder.logs.get(name)
        ran = f" {name} ran {log.count:,} time{'s' * (log.count != 1)}." if log else ""
        return f"--inject changed nothing: there was no {label}.{ran}{later}", "urgent"

    def _later_values(self, name: str) -> str:
        """After `w = start`, a loop's `w = w - g` is `w_1`, which is usually the one meant."""
        recorder = self._recorder
        repeat = re.compile(rf"{re.escape(name)}_\d+")
        reassigned = any(
            log.node.attributes.get("variable") == name for log in recorder.logs.values()
        )
        names = [known for known in (*recorder.logs, *recorder.aliases) if repeat.fullmatch(known)]
        if not (reassigned and names):
            return ""
        listed = ", ".join(names[:4])
        return f" Later assignments to that variable were left alone: they are named {listed}."

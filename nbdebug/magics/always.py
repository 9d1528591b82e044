"""Keeping the kernel's history, and recording every cell into it while `%graphrun on` holds."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.findings import Finding
from nbdebug.display.output import current_request
from nbdebug.display.progress import progress_reporter
from nbdebug.display.show import show
from nbdebug.history.alerts import Alert
from nbdebug.history.cells import Cell
from nbdebug.history.history import History
from nbdebug.magics import audit
from nbdebug.magics.bystanders import others_muted
from nbdebug.recorder.options import RecordOptions
from nbdebug.recording import Recording
from nbdebug.run import active
from nbdebug.run.collector import collector_paused
from nbdebug.run.errors import is_strict
from nbdebug.run.interrupts import interrupts_held
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run

_ALIVE = "_ nbdebug's history"  # `%reset` takes this key out of IPython's hidden variables
_OUTPUT = re.compile(r"_+\d*")


class Keeper:
    """Joins a History to a shell. A fault of nbdebug's own here never fails the user's cell."""

    def __init__(self, shell: InteractiveShell, budget: int, turn_off: Callable[[], None]) -> None:
        self.history = History(shell.user_ns, budget)
        self._shell, self._turn_off = shell, turn_off
        self._text, self._parts = "", 0
        self._times_set = 0  # as of the latest Run that it made the last
        self._identities: dict[Recording, tuple[str, int | None]] = {}  # with the cell's number
        self._has_failed = self._was_checked = False
        shell.user_ns_hidden[_ALIVE] = None

    def cell_begins(self, text: str, number: int | None) -> None:
        self._text, self.history.running, self._was_checked = text, number, False
        self._parts = 0
        with self._guarded():
            self._notice_reset()

    def cell_ended(self, nodes: list[ast.stmt]) -> None:
        with self._guarded():
            self._notice_reset()
            if self.history.holdings and not self._was_checked:
                names = [n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)]
                self.history.note_unrecorded({n.id for n in names if isinstance(n.ctx, ast.Store)})

    def begin(self, recording: Recording) -> None:
        with interrupts_held(), self._guarded():
            identity = self._identity()
            self._identities[recording] = identity, self.history.running
            self.history.begin(recording.recorder, identity)

    def end(self, recording: Recording) -> Cell | None:
        """Add a closed recording to the history, if it computed something."""
        run, cell = getattr(recording, "run", None), None
        identity, number = self._identities.pop(recording, ("", None))
        handover, recording.recorder.handover = recording.recorder.handover, None
        self._was_checked = handover is not None and not recording.is_plain
        with interrupts_held(), self._guarded(), collector_paused():
            if run is not None and not self._notice_reset():
                if _has_computed(run):
                    cell = self.history.linked(run, handover, number, identity)
                    self.history.add(cell)
                elif not recording.is_automatic:  # its verdict is shown, so it needs the origins
                    self.history.linked(run, handover, number, identity)
            if audit.current and run is not None and not recording.is_automatic:
                audit.current.note(run, self._news_in(cell), True)
        return cell

    @contextmanager
    def recorded(self, own: Callable[[], RecordOptions] | None) -> Iterator[Recording | None]:
        """Record a cell that did not ask for it, and show only what is new and wrong.

        `own` gives the options of `%graphrun on`. Without it, only an audit hears of the cell.
        It gives None if the cell is to run unrecorded.
        """
        __tracebackhide__ = True
        times_set, recording, around = active.times_set, None, ExitStack()
        self._has_failed = False  # it has been turned on since
        try:
            with self._guarded():
                options = audit.options_for(own)
                recording = Recording(options, self._shell.user_ns, is_automatic=True)
                self.begin(recording)
                may_await = "await" in self._text or "async" in self._text
                around.enter_context(others_muted(recording.recorder, may_await))
                if reporter := progress_reporter():
                    recording.report_progress(around.enter_context(reporter))
            with nullcontext() if self._has_failed or recording is None else recording as entered:
                yield entered
        finally:
            with interrupts_held():
                if recording is not None:
                    recording.close()
                with self._guarded():
                    around.close()
                    if recording is not None:
                        # The cell may have chosen the last Run itself, as by `%tfdbg load`.
                        self._conclude(recording, active.times_set == times_set, own is not None)

    def _news_in(self, cell: Cell | None) -> list[Finding]:
        if cell is None or cell.run.mode != "debug":
            return []
        with collector_paused():
            found = cell.value_findings
            found = value_findings(Lineage(cell.run)) if found is None else found
            return self.history.news_in(cell, found)

    def _conclude(self, recording: Recording, is_last: bool, is_shown: bool) -> None:
        cell = self.end(recording)
        news = [] if recording.recorder.fault or self._has_failed else self._news_in(cell)
        if audit.current and hasattr(recording, "run"):
            audit.current.note(recording.run, news, False)
        if fault := recording.recorder.fault:
            raise fault
        if cell is None or self._has_failed or not is_shown:
            return
        with collector_paused():
            # A Run that the user asked for stays while later cells only look at its results.
            was_asked_for = active.times_set != self._times_set and active.last_run() is not None
            if is_last and (news or cell.run.stop or not was_asked_for or self._left_work(cell)):
                active.set_last_run(cell.run)
                self._times_set = active.times_set
            if cell.run.stop:
                show(cell.run)
            elif news:
                show(Alert(self.history, cell, news))

    def _left_work(self, cell: Cell) -> bool:
        """Whether an array that it made or changed outlives it, other than as its output."""
        for holding in map(self.history.holdings.get, cell.addresses):
            if holding and holding.scalar is None and not _OUTPUT.fullmatch(holding.variable or ""):
                operand = holding.operand()
                if not isinstance(operand, Tensor) or operand.node.kind != "feed":
                    return True
        return False

    def _identity(self) -> str:
        """The front end's name for the cell, which outlasts an edit; or else its text."""
        cell = current_request().get("metadata", {}).get("cellId") or self._text
        self._parts += 1  # a cell may record several statements, each with `%graphrun`
        return f"{self._parts} {cell}"

    def _notice_reset(self) -> bool:
        hidden: dict[str, Any] = self._shell.user_ns_hidden
        if was_reset := _ALIVE not in hidden:
            hidden[_ALIVE] = None
            self.history.reset()
        return was_reset

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        for step in (self._turn_off, self.history.reset):
            with suppress(Exception):  # it may be the very part that is broken
                step()
        if is_strict():
            raise error
        if not self._has_failed:
            self._has_failed = True
            print(
                f"nbdebug failed with {error!r}. Your code ran as usual, and later cells will run "
                "unrecorded. `%graphrun on` tries again.",
                file=sys.stderr,
            )


def _has_computed(run: Run) -> bool:
    """A cell that only prints or plots has not."""
    ops = [node for node in run.nodes.values() if node.kind == "op"]
    return any(node.totals.output_bytes for node in ops) or (bool(ops) and run.failure is not None)

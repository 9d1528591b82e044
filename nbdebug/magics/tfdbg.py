"""The `%tfdbg` magic."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from nbdebug.display.formatting import plural
from nbdebug.display.show import show
from nbdebug.history import history
from nbdebug.history.cells import Cell
from nbdebug.magics.commands import execute, help_text
from nbdebug.magics.usage import one_line_errors
from nbdebug.recorder import active
from nbdebug.run.active import last_run, require_last_run
from nbdebug.run.run import Run

# A line that is neither a comment nor a look at the last Run.
_OTHER_CODE = re.compile(
    r"^[ \t]*(?!#|%tfdbg\b|%tfprof\b|%graphrun +o(n|ff) *($|[-#]))\S", re.MULTILINE
)


class _Moment(NamedTuple):
    number: int | None  # an execution count
    cells: int  # that had run code by then
    unrecorded: int  # those of them that ran with `%graphrun off`


@magics_class
class DebuggerMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._now = _Moment(None, 0, 0)
        self._made: WeakKeyDictionary[Cell | Run, _Moment] = WeakKeyDictionary()

    def count_cell(self, result: ExecutionResult | None) -> None:
        """For IPython's `post_run_cell` event."""
        if result is None or result.info is None:
            return
        shell: Any = self.shell
        is_code = bool(_OTHER_CODE.search(result.info.raw_cell or ""))
        is_unrecorded = is_code and not shell.magics_manager.registry["GraphRun"].always
        _, cells, unrecorded = self._now
        self._now = _Moment(result.execution_count, cells + is_code, unrecorded + is_unrecorded)
        for subject in filter(None, (_latest_cell(), _subject())):
            self._made.setdefault(subject, self._now)

    def _say_if_stale(self) -> None:
        subject, latest = _subject(), _latest_cell()
        if isinstance(subject, Cell) and latest and subject is not latest:
            print(f"This verdict is from {subject.label}. The latest recorded is {latest.label}.")
        elif subject and (made := self._made.get(subject)) and made.cells < self._now.cells:
            cell = "an earlier cell" if made.number is None else f"Cell {made.number}"
            since = self._now.cells - made.cells
            is_unrecorded = since == self._now.unrecorded - made.unrecorded
            how = "unrecorded" if is_unrecorded else "and no new array was recorded"
            print(f"This verdict is from {cell}: {plural(since, 'cell')} ran after it, {how}.")

    @no_var_expand
    @line_magic
    def tfdbg(self, line: str) -> None:
        assert self.shell is not None
        with one_line_errors(), _unrecorded():
            words = line.partition("#")[0].split()
            if words[:1] in ([], ["verdict"]):
                self._say_if_stale()
            if words:
                execute(line, self.shell.user_ns)
            else:
                show(require_last_run())


def _cells() -> Iterator[Cell]:
    """The latest first."""
    kept = history.current()
    return reversed(kept.cells.values()) if kept else iter(())


def _latest_cell() -> Cell | None:
    return next(_cells(), None)


def _subject() -> Cell | Run | None:
    """The last Run, or the cell whose it is: that stays the same when it loses its values."""
    run = last_run()
    return next((cell for cell in _cells() if cell.run is run), run)


def _unrecorded() -> AbstractContextManager[None]:
    """A command may run the user's code, and that is no part of the cell that it is typed in."""
    return active.recorder.muted() if active.recorder else nullcontext()


DebuggerMagics.tfdbg.__doc__ = (
    "Inspect the last run: `%tfdbg COMMAND`. Bare, it opens the panel.\n\n"
    + textwrap.indent(help_text(), "  ")
)

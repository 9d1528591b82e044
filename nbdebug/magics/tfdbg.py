"""The `%tfdbg` magic."""

from __future__ import annotations

import re
import textwrap
import weakref
from contextlib import AbstractContextManager, nullcontext

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from nbdebug.display.formatting import plural
from nbdebug.display.show import show
from nbdebug.magics.commands import execute, help_text
from nbdebug.magics.usage import one_line_errors
from nbdebug.recorder import active
from nbdebug.run.active import last_run, require_last_run
from nbdebug.run.run import Run

# A line that is neither a comment nor a look at the last Run.
_OTHER_CODE = re.compile(r"^[ \t]*(?!#|%tfdbg\b|%tfprof\b)\S", re.MULTILINE)


@magics_class
class DebuggerMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._run: weakref.ref[Run] | None = None
        self._made_in: int | None = None  # the execution count of that Run's cell
        self._cells_since = 0

    def count_cell(self, result: ExecutionResult | None) -> None:
        """For IPython's `post_run_cell` event."""
        run = last_run()
        if run is None or result is None or result.info is None:
            return
        if not self._knows(run):
            self._run, self._made_in = weakref.ref(run), result.execution_count
            self._cells_since = 0
        elif _OTHER_CODE.search(result.info.raw_cell or ""):
            self._cells_since += 1

    def _knows(self, run: Run | None) -> bool:
        return self._run is not None and run is not None and self._run() is run

    def _say_if_stale(self) -> None:
        if self._cells_since and self._knows(last_run()):
            cell = "an earlier cell" if self._made_in is None else f"Cell {self._made_in}"
            since = f"{plural(self._cells_since, 'cell')} ran after it, unrecorded"
            print(f"This verdict is from {cell}: {since}.")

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


def _unrecorded() -> AbstractContextManager[None]:
    """A command may run the user's code, and that is no part of the cell that it is typed in."""
    return active.recorder.muted() if active.recorder else nullcontext()


DebuggerMagics.tfdbg.__doc__ = (
    "Inspect the last run: `%tfdbg COMMAND`. Bare, it opens the panel.\n\n"
    + textwrap.indent(help_text(), "  ")
)

"""The `%tfdbg` magic."""

from __future__ import annotations

import textwrap

from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from nbdebug.display.show import show
from nbdebug.magics.commands import execute, help_text
from nbdebug.magics.usage import one_line_errors
from nbdebug.run.active import require_last_run


@magics_class
class DebuggerMagics(Magics):
    @no_var_expand
    @line_magic
    def tfdbg(self, line: str) -> None:
        assert self.shell is not None
        with one_line_errors():
            if line.partition("#")[0].strip():
                execute(line, self.shell.user_ns)
            else:
                show(require_last_run())


DebuggerMagics.tfdbg.__doc__ = (
    "Inspect the last run: `%tfdbg COMMAND`. Bare, it opens the panel.\n\n"
    + textwrap.indent(help_text(), "  ")
)

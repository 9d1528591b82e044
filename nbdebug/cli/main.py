"""Running the program, and giving its verdict as text, files and an exit status."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from nbdebug.cli.arguments import parse
from nbdebug.cli.results import Result, Status, result_of
from nbdebug.cli.scripts import run_program
from nbdebug.display.text import printable
from nbdebug.formats.atomic import replacing
from nbdebug.formats.saved_runs import load_run, save_run
from nbdebug.magics.words import HelpRequested
from nbdebug.run.errors import InputError
from nbdebug.testing.outcome import fails

BAD_INPUT, FINDING, INTERRUPTED = 2, 3, 130


def main(words: Sequence[str]) -> Status:
    process = os.getpid()
    try:
        arguments = parse(words)
        result = _result(arguments)
        # A child that the program forked ends here too.
        return _conclude(result, arguments) if os.getpid() == process else result.status
    except HelpRequested as help_text:
        _print(str(help_text))
        return 0
    except InputError as error:
        print(printable(f"nbdebug: {error}"), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _result(arguments: Namespace) -> Result:
    if arguments.kind == "saved":
        return result_of(load_run(arguments.target), 0, arguments)
    if arguments.kind == "notebook":
        from nbdebug.cli.notebooks import run_notebook  # IPython loads only when used

        return run_notebook(arguments)
    return run_program(arguments)


def _conclude(result: Result, arguments: Namespace) -> Status:
    if result.text:
        _print(result.text)
    if arguments.html and result.html:
        with replacing(arguments.html) as file:
            file.write(result.html.encode(errors="replace"))
    if arguments.save and result.run is not None:
        save_run(result.run, arguments.save)
    if result.status not in (None, 0) or arguments.fail_on is None:
        return result.status
    return FINDING if fails(result.severity, arguments.fail_on) else 0


def _print(text: str) -> None:
    """If nobody is reading, as after `| head`, the script still ends as it would have."""
    try:
        print(end="", flush=True)
    except (OSError, ValueError):  # about the script's own output, which Python deals with at exit
        return
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:  # or Python would try to write it again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

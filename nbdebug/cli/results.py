"""What a program leaves for the command line to print, write and exit with."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from typing import TypeAlias

from nbdebug.display import report
from nbdebug.display.text import run_text
from nbdebug.magics.flags import unquiet_notes
from nbdebug.run.run import Run
from nbdebug.testing.outcome import severity_of

Status: TypeAlias = int | str | None  # as `sys.exit` takes it


@dataclass(frozen=True, slots=True)
class Result:
    status: Status  # the program's own
    run: Run | None = None
    text: str = ""
    html: str = ""
    severity: str = ""


def result_of(run: Run, status: Status, arguments: Namespace, is_plain: bool = False) -> Result:
    is_quiet = arguments.quiet or is_plain
    return Result(
        status,
        run,
        unquiet_notes(run) if is_quiet else run_text(run),
        report.page(arguments.target, report.section(run)) if arguments.html else "",
        severity_of(run) if arguments.fail_on else "",
    )

"""What a program leaves for the command line to print, write and exit with."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from typing import TypeAlias

from nbdebug.display import report
from nbdebug.display.text import run_text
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
    is_quiet, urgent = arguments.quiet or is_plain, "\n".join(run.notes_of("urgent"))
    return Result(
        status,
        run,
        urgent if is_quiet else run_text(run) + _way_to_the_run(run, arguments),
        report.page(arguments.target, report.section(run)) if arguments.html else "",
        severity_of(run) if arguments.fail_on else "",
    )


def _way_to_the_run(run: Run, arguments: Namespace) -> str:
    """The verdict's hints are for Python, and name a `run` that a shell does not have."""
    if not run.execution_count:
        return ""
    path = arguments.target if arguments.kind == "saved" else arguments.save
    if path is None:
        return "\nTo look closer in Python, add `--save PATH`, then `run = nbdebug.load_run(PATH)`."
    return f"\nTo look closer in Python: `run = nbdebug.load_run({path!r})`."

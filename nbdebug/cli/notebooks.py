"""Running a notebook's cells in an IPython shell of this process, each under a recording."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import nbformat
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from nbdebug.analysis.findings import Finding
from nbdebug.cli.arguments import read
from nbdebug.cli.results import Result, Status
from nbdebug.display import report, static
from nbdebug.display.text import verdict_text
from nbdebug.display.views.cards import Card
from nbdebug.display.views.verdict import Verdict
from nbdebug.instrument.swapping import package_paths
from nbdebug.magics import audit, extension
from nbdebug.magics.flags import options_from
from nbdebug.recorder.options import RecordOptions
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run
from nbdebug.testing.outcome import Outcome, combined, outcome_of, worst

_FOR_A_FRONT_END = ("autosave", "clear", "connect_info")  # a kernel's own magics


def code_cells(path: str) -> list[tuple[str, list[str]]]:
    """Each one's source and tags. As in Jupyter, what is not needed need not be valid."""
    content = read(path)
    try:
        if "nbformat" not in json.loads(content):
            raise ValueError("it has no `nbformat` version")
        notebook = nbformat.convert(nbformat.reader.reads(content), 4)
        about = notebook.metadata
        language = about.get("kernelspec", {}).get("language")
        language = language or about.get("language_info", {}).get("name")
        code = [cell for cell in notebook.cells if cell.cell_type == "code"]
        cells = [(cell.source, list(cell.metadata.get("tags") or ())) for cell in code]
        if not all(isinstance(source, str) for source, _ in cells):
            raise TypeError("a cell's source is not text")
    except json.JSONDecodeError as error:
        cause = "it is empty" if not content.strip() else f"it is not JSON ({error})"
        raise InputError(f"{path} is not a notebook: {cause}.") from None
    except Exception as error:  # nbformat's reader trips over whatever is missing
        cause = str(error).partition("\n")[0].rstrip(".")
        cause = f"it lacks {cause!r}" if isinstance(error, AttributeError) else cause
        raise InputError(f"{path} is not a valid notebook: {cause}.") from None
    if language and "python" not in str(language).lower():
        raise InputError(f"{path} is written in {language}, and nbdebug records only Python.")
    return cells


class _Shell(InteractiveShell):
    has_exited = False

    def enable_gui(self, gui: Any = None) -> None:
        """There is no window to keep alive."""

    def ask_exit(self) -> None:
        self.has_exited = True

    def _showtraceback(self, kind: Any, error: Any, lines: Any) -> None:
        sys.stdout.flush()
        print(self.InteractiveTB.stb2text(lines), file=sys.stderr)


def _start_shell(folder: str) -> _Shell:
    """In the notebook's folder and with inline figures, as a kernel starts."""
    os.chdir(folder)
    sys.path[: 0 if sys.flags.safe_path else 1] = [folder]
    sys.argv[1:] = []
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    config = Config(HistoryManager={"enabled": False})
    shell: _Shell = _Shell.instance(config=config, colors="nocolor", display_page=True)
    for name in _FOR_A_FRONT_END:
        shell.register_magic_function(lambda line: None, "line", name)
    extension.load(shell)
    return shell


class _Cells:
    """What is kept of each cell's Run, so that a long notebook's are not all held."""

    def __init__(self, wants_html: bool, wants_run: bool) -> None:
        self._wants_html, self._wants_run = wants_html, wants_run
        self.outcomes: list[Outcome] = []
        self.sections: list[str] = []
        self.run = Run()  # the first with the worst finding; or else the last that computed
        self.severity, self.label = "", ""
        self.may_raise = self.is_stopped = False

    def note(self, run: Run, findings: list[Finding], is_asked_for: bool) -> None:
        if self.may_raise:
            findings = [finding for finding in findings if finding.kind != "exception"]
        outcome = outcome_of(run, findings)
        self.outcomes.append(outcome)
        self.is_stopped |= bool(run.stop) and not is_asked_for
        if self._wants_html and (findings or (run.stop and not is_asked_for)):
            self.sections.append(report.section(run, self.label, findings))
        severity = worst([self.severity, outcome.severity])
        is_better = severity != self.severity or (not severity and outcome.coverage != "none")
        self.severity = severity
        if self._wants_run and is_better:
            self.run = run

    def summary(self, failure: str) -> Verdict:
        """The all-clear, which only a complete check earns; else what was not checked."""
        checked = sum(outcome.coverage != "none" for outcome in self.outcomes)
        gaps = list(combined(self.outcomes).gaps.values())
        if failure:
            return Verdict([Card("fault", failure, is_ending=True)], gaps)
        if any(outcome.text for outcome in self.outcomes):
            return Verdict(notices=gaps)
        if not (checked or gaps):
            return Verdict([Card("note", "No array operation was recorded")])
        cells = f"{checked:,} {'cell' if checked == 1 else 'cells'}"
        card = Card("clean", "No faults found", (f"Checked the arrays of {cells}.", *gaps))
        if gaps:
            card = replace(card, tone="info", title="No faults found in what was checked")
        return Verdict([card])


def run_notebook(arguments: Namespace) -> Result:
    cells, kept = code_cells(arguments.target), _Cells(bool(arguments.html), bool(arguments.save))
    options = options_from(arguments, RecordOptions())
    shell = _start_shell(os.path.dirname(os.path.abspath(arguments.target)))
    for package in options.include:
        package_paths(package)
    audit.current = audit.Audit(options, kept.note)
    status, ending = _run_cells(shell, cells, kept)
    summary = kept.summary(ending if status else "")
    texts = [combined(kept.outcomes).text, verdict_text(summary)]
    html = report.page(arguments.target, *kept.sections, static.verdict_html(summary))
    text = "" if arguments.quiet else "\n\n".join(filter(None, texts))
    return Result(status, kept.run, text, html, kept.severity)


def _run_cells(shell: Any, cells: list[tuple[str, list[str]]], kept: _Cells) -> tuple[Status, str]:
    """The exit status, and what ended the notebook early."""
    for source, tags in cells:
        if kept.is_stopped or shell.has_exited:
            break
        if "skip-execution" in tags:
            continue
        kept.label, kept.may_raise = f"Cell {shell.execution_count}", "raises-exception" in tags
        result = shell.run_cell(source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        is_interrupt = isinstance(error, KeyboardInterrupt)
        if error is not None and (is_interrupt or not (kept.may_raise or kept.is_stopped)):
            ending = f"Failed: {type(error).__name__} in {kept.label} ended the notebook"
            status = 130 if is_interrupt else 1
            return error.code if isinstance(error, SystemExit) else status, ending
    return 0, ""

"""Checking the cells that nbval runs. The first half runs in pytest, the second in the kernel."""

from __future__ import annotations

import ast
import queue
import sys
from typing import Any

from nbdebug.analysis.findings import Finding
from nbdebug.magics import audit
from nbdebug.recorder.options import RecordOptions
from nbdebug.run.run import Run
from nbdebug.testing.outcome import Outcome, combined, outcome_of, unchecked

_SECONDS = 120
_outcomes: list[Outcome] = []


def is_cell(item: Any) -> bool:
    return type(item).__module__ == "nbval.plugin"


def before_cell(item: Any, keywords: dict[str, Any]) -> None:
    if not item.options["skip"]:
        _ask(item, f"expect({item.cell_num}, {keywords!r})")


def after_cell(item: Any) -> Outcome | None:
    """None if the kernel has died or hangs, which nbval reports."""
    if item.options["skip"] or item.parent.timed_out:
        return None
    answer = _ask(item, "collect()")
    return answer and Outcome(*answer)


def _ask(item: Any, call: str) -> Any:
    """The value of a call to this module in the kernel. It leaves no name and no output there."""
    kernel = item.parent.kernel
    if not kernel.is_alive():
        return None
    # IPython would cut a long list short, but not a string.
    wanted = {"answer": f"repr(__import__('importlib').import_module({__name__!r}).{call})"}
    try:
        reply = kernel.kc.execute(
            "", silent=True, user_expressions=wanted, reply=True, timeout=_SECONDS
        )
    except (TimeoutError, queue.Empty):
        return None
    answer = reply["content"].get("user_expressions", {}).get("answer", {})
    if answer.get("status") != "ok":
        return unchecked(f"its kernel could not run nbdebug ({answer.get('evalue')}).")
    return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))


def expect(number: int, keywords: dict[str, Any]) -> None:
    """The next cell is to be recorded. nbval counts no cell, so it is given its number here."""
    from nbdebug.magics import extension  # pytest's own process needs no IPython

    shell = sys.modules["IPython"].get_ipython()
    shell.execution_count = number
    audit.current = audit.Audit(RecordOptions.from_keywords(**keywords), _note)
    extension.load(shell)


def _note(run: Run, findings: list[Finding], is_asked_for: bool) -> None:
    # Whether a cell should raise is for nbval to say.
    _outcomes.append(outcome_of(run, [each for each in findings if each.kind != "exception"]))


def collect() -> tuple[Any, ...]:
    """The cell's outcome. It may have made several Runs."""
    audit.current, found = None, _outcomes[:]
    _outcomes.clear()
    return tuple(combined(found))

"""The verdict on a Run: what went wrong, where it began and why."""

from __future__ import annotations

from nbdebug.analysis.faults import value_findings
from nbdebug.analysis.faults.lineage import Lineage
from nbdebug.analysis.faults.words import counted
from nbdebug.analysis.findings import SEVERITIES, Finding
from nbdebug.analysis.speed import speed_findings
from nbdebug.run.errors import InputError
from nbdebug.run.run import Run

_MOST_NAMED = 4
_NEED_VALUES = "changed views, partly dead layers and products that underflow may have been missed"


def diagnose(run: Run) -> list[Finding]:
    """Everything that a Run shows to be wrong: faults, then warnings, then notes."""
    if not isinstance(run, Run):
        raise InputError(
            f"diagnose takes a Run, not a {type(run).__name__}. "
            "Record one with %%graphrun or nbdebug.record, then pass nbdebug.last_run()."
        )
    lineage = Lineage(run)
    findings = [*value_findings(lineage), *speed_findings(run, lineage)]
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def coverage(run: Run) -> list[str]:
    """Sentences on what was checked and what could not be seen."""
    if run.mode != "debug":
        return ["No values were checked: `-p` and `-n` leave them alone."]
    checked = (
        f"Checked {counted(run.execution_count, 'operation')} for NaN and Inf, accidental "
        "broadcasting, integer wrap-around and truncation, float promotion, changed aliases, "
        "dead units, and values that vanish or explode."
    )
    if not any(tensor.health for tensor in run.all_tensors):
        checked = f"None of the {counted(run.execution_count, 'operation')} had its values checked."
    return [checked, *_blind_spots(run)]


def _blind_spots(run: Run) -> list[str]:
    sentences = []
    libraries = [unseen.name for unseen in run.unseen if unseen.kind == "library"]
    if libraries:
        sentences.append(f"Calls into {_listed(libraries)} were checked only by their results.")
    if others := [unseen.name for unseen in run.unseen if unseen.kind not in ("library", "idle")]:
        sentences.append(f"Not seen: {_listed(others)}.")
    unread = [t.node.name for t in run.all_tensors if t.missing in ("mapped", "objects")]
    if unread:
        names = _listed(list(dict.fromkeys(unread)))
        sentences.append(f"Not read, being memory-mapped or of Python objects: {names}.")
    if run.selective:
        sentences.append(f"Only watched tensors were kept, so {_NEED_VALUES} in the others.")
    elif unkept := {t.node for t in run.all_tensors if t.missing in ("budget", "too_large")}:
        sentences.append(
            f"Values of {counted(len(unkept), 'op')} did not fit in the memory budget, so "
            f"{_NEED_VALUES} there. Raise `--budget` to check them."
        )
    if run.stop or run.failure:
        sentences.append("The program ended early, and what did not run was not checked.")
    return sentences


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(f"`{name}`" for name in names[:_MOST_NAMED]) + more

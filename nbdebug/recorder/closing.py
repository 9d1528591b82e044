"""What is added to a recording as it ends or pauses: the live arrays' values, and notes."""

from __future__ import annotations

from typing import Any

from nbdebug.arrays.adapter import Seen, describe, measured
from nbdebug.recorder.recorder import Recorder
from nbdebug.recorder.rows import Row
from nbdebug.run.errors import nearest
from nbdebug.run.evidence import NoteKind
from nbdebug.run.run import Run
from nbdebug.run.selection import Watch

_MOST_FINAL_ARRAYS = 5_000
_UNREAD = {"mapped": "memory-mapped arrays", "objects": "arrays of Python objects"}


def final_rows(recorder: Recorder) -> list[Row]:
    """The watched arrays that are alive and unwritten, with copies if their norms are unchanged."""
    storage, retention = recorder.core.storage, recorder.retention
    alive = [
        (value, row)
        for value, row in storage.arrays()
        if row.form.treatment.names and storage.operand(value) is row
    ]
    alive = sorted(alive, key=lambda pair: -pair[1].id)[:_MOST_FINAL_ARRAYS]
    for value, row in alive:
        is_measured = row.norm >= 0 or bool(row.form.treatment.container)
        is_wanted = row.copy is None and is_measured and row.form.treatment.keeps_value
        if is_wanted and row.form.copy_bytes <= retention.largest_copy:
            seen = describe(value)
            if seen.table is not None:
                _copy_table(recorder, value, seen, row)
            elif seen.array is not None and measured(value) == (row.health, row.norm):
                row.copy = retention.copy(seen.array, row.where.step)
    return [row for _, row in alive]


def _copy_table(recorder: Recorder, value: Any, seen: Seen, row: Row) -> None:
    adapter = row.form.treatment.adapter
    health, norm = adapter.probe(seen)
    is_same = (health, -1.0 if norm is None else norm) == (row.health, row.norm)
    if is_same and recorder.core.storage.change_to(value, row) is None:
        if recorder.retention.reserve(row.form.copy_bytes, row.where.step):
            row.copy = adapter.copy(seen)


def note_unread(recorder: Recorder) -> None:
    for each in recorder.core.specialisations:
        for form in each.outputs:
            if what := _UNREAD.get(form.treatment.missing):
                recorder.note_unchecked(what, "they are not read", each.log.node.span, each.count)
            elif reason := form.treatment.unread:
                is_structured = form.treatment.dtype == "structured"
                what = form.treatment.container or "tensors"
                what = "structured arrays" if is_structured else what
                recorder.note_unchecked(what, reason, each.log.node.span, each.count)


def notes_for(run: Run, recorder: Recorder) -> dict[str, NoteKind]:
    control = recorder.control
    options, selection = control.options, control.selection
    notes: dict[str, NoteKind] = dict.fromkeys(control.notes, "plain")
    if not run.execution_count:
        pass  # the verdict's headline says so
    elif control.counts_steps and not control.arrived:
        most = max((loop.passes for loop in run.loops if loop.executions), default=0)
        why = f"the longest loop made {most:,} steps" if most else "no op ran in a loop"
        notes[f"-t {options.times} watched nothing: {why}."] = "plain"
    elif control.watching:
        for watch in selection.allowing or [selection.flags]:
            if watch not in selection.matched:
                notes[_unmatched(watch, run, options.flags)] = "unmatched"
        if control.filter and not run.stop and not run.failure and selection.matched:
            seen = " that was checked" if run.unchecked else ""
            notes[f"No tensor{seen} passed {options.till_filter_pass}."] = "unmatched"
    return notes | recorder.more_notes()


def _unmatched(watch: Watch, run: Run, flags: Watch) -> str:
    ran = [node for node in run.nodes.values() if node.totals.count]
    choices = {
        "node_name": [*(node.name for node in ran), *run.aliases],
        "op_type": [node.op_type for node in ran],
        "dtype": [out.dtype for node in ran for s in node.signatures for out in s.outputs],
    }
    given = {
        f"{name.replace('_', ' ')} {pattern!r}": nearest(pattern.strip("^$.*"), choices[name])
        for rule in (flags, watch)
        for name in choices
        if (pattern := getattr(rule, name))
    }
    if not given:
        return "No tensor was watched."
    near = ", ".join(dict.fromkeys(choice for found in given.values() for choice in found))
    hint = f" Nearest: {near}." if near else ""
    return f"No tensor matched {' and '.join(given)} (regexes match from the start).{hint}"

"""A stepper as plain text and as static HTML, both from the same tables."""

from __future__ import annotations

from functools import partial
from typing import Any

from nbdebug.display import formatting, static
from nbdebug.display.output import Rendering
from nbdebug.display.stepper import views
from nbdebug.display.views.rows import Row
from nbdebug.stepper.status import MARKS, Status
from nbdebug.stepper.stepper import Stepper

_MOST_SAVED_ROWS = 40
_MOST_SAVED_CHANGES = 16
_WIDEST_NAME = 60


def render_stepper(stepper: Stepper, namespace: dict[str, Any] | None = None) -> Rendering:
    def widget() -> Any:
        from nbdebug.display.stepper.widget import StepperPanel

        return StepperPanel(stepper, namespace)

    status = Status(stepper)
    return Rendering(partial(stepper_text, status), partial(stepper_html, status), widget)


def stepper_text(status: Status) -> str:
    nodes = nodes_text(status, views.around_pointer(status, _MOST_SAVED_ROWS))
    changes = views.changes_view(status, _MOST_SAVED_CHANGES)
    return f"{nodes}\n\n{changes_text(changes)}" if changes else nodes


def nodes_text(status: Status, numbers: range, is_brief: bool = False) -> str:
    rows = views.node_rows(status, numbers)
    table = formatting.text_table(_node_table(rows), right=(1,))
    return "\n".join(
        [views.heading(status), *table, *([] if is_brief else _footnotes(status, rows))]
    )


def changes_text(changes: views.Changes) -> str:
    table = formatting.text_table(_change_table(changes), right=(3,)) if changes.rows else []
    return "\n".join(filter(None, [changes.headline, changes.problem, *table, changes.left_out]))


def stepper_html(status: Status) -> str:
    rows = views.node_rows(status, views.around_pointer(status, _MOST_SAVED_ROWS))
    parts = [static.paragraph(views.heading(status)), static.table(_node_table(rows), (1,))]
    parts += map(static.paragraph, _footnotes(status, rows))
    if changes := views.changes_view(status, _MOST_SAVED_CHANGES):
        parts += map(static.paragraph, (changes.headline, changes.problem))
        parts += [static.table(_change_table(changes), (3,)), static.paragraph(changes.left_out)]
    return "".join(parts)


def value_text(row: Row | None) -> str:
    """ "[120×4] -3.1 to 812, 2 inf"."""
    if row is None:
        return ""
    extent = row.min if row.min == row.max else f"{row.min} to {row.max}"
    shape = "" if row.shape == "scalar" else f"[{row.shape}] "
    return (shape + ", ".join(filter(None, [extent, row.bad]))).rstrip()


def _node_table(rows: list[views.NodeRow]) -> list[list[str]]:
    return [["", "#", "Marks", "Node", "Op", "Value"]] + [
        [
            "*" * row.has_breakpoint + "-->" * row.is_next,
            str(row.number),
            row.marks,
            formatting.one_line(row.name, _WIDEST_NAME),
            row.op,
            "not taken" if row.is_skipped else value_text(row.value),
        ]
        for row in rows
    ]


def _footnotes(status: Status, rows: list[views.NodeRow]) -> list[str]:
    letters = {letter for row in rows for letter in row.marks}
    notes = [", ".join(f"{key} {text}" for key, text in MARKS.items() if key in letters)]
    if len(rows) < len(status.ops):
        notes.append(f"{len(rows):,} of {len(status.ops):,} nodes: `lsn` lists them all.")
    if breakpoints := status.stepper.breakpoints:
        notes.append(f"Breakpoints: {', '.join(breakpoints)}")
    return [note for note in notes if note]


def _change_table(changes: views.Changes) -> list[list[str]]:
    return [["Tensor", "Before", "After", "Largest finite change"]] + [
        [
            formatting.one_line(row.label, _WIDEST_NAME),
            value_text(row.before) or "not computed",
            value_text(row.after) or "not computed",
            row.largest,
        ]
        for row in changes.rows
    ]

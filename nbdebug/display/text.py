"""Plain text for terminals, logs and saved notebooks. Only times vary between equal runs."""

from __future__ import annotations

import re
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from functools import partial

from nbdebug.analysis.findings import Finding
from nbdebug.display import formatting, layers, tables
from nbdebug.display.views.cards import Card, bad_elements
from nbdebug.display.views.detail import statistics_of
from nbdebug.display.views.excerpt import Line
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.rows import Row, row_of, short_name
from nbdebug.display.views.tables.blame import UNJUDGED
from nbdebug.display.views.tables.facts import shape_text
from nbdebug.display.views.tables.sheet import Pages, Query, has_sheet
from nbdebug.display.views.verdict import Verdict, findings_verdict
from nbdebug.history import history
from nbdebug.profiler.report import Report
from nbdebug.run.lookup import why_missing
from nbdebug.run.model import Tensor
from nbdebug.run.run import Run

HEADINGS = (
    "Tensor",
    "Step",
    "Task",
    "Worker",
    "Op",
    "Shape",
    "Dtype",
    "Values",
    "Min",
    "Max",
    "Health",
)
NUMERIC_COLUMNS = (1, 3, 8, 9)
_WIDTH = 100
_MOST_PROFILE_ROWS = 40
_MOST_BAD_ROWS, _MOST_COLUMNS = 5, 6
_LABELS = {"fault": "Fault: ", "warning": "Warning: "}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_ASCII = str.maketrans(dict(zip("▁▂▃▄▅▆▇█×·µ…→±−░▒▓∞", "_.:-=+*#x-u~>~-:+*I", strict=True)))


def run_text(run: Run) -> str:
    """The verdict, then the top rows of the tensor table or, for `-p`, the profile."""
    return overview_text(Overview(run))


def overview_text(overview: Overview, tab: str | None = None) -> str:
    if overview.opens_on_profile(tab):
        body = [[report_text(overview.report(), _MOST_PROFILE_ROWS)]]
        if all(card.tone == "info" for card in overview.verdict.cards):  # it is only advice
            return _joined([*body, *_verdict_blocks(overview.verdict)])
    elif overview.opens_on_layers(tab):
        view = overview.network.view(layers.MOST_LINES)
        notes = (line for note in layers.layer_notes(view) for line in _wrapped(note, ""))
        body = [[*layers.layer_lines(view), *notes]]
    else:
        body = [_table_lines(overview), *_focus_blocks(overview)]
    return _joined([*_verdict_blocks(overview.verdict), *body])


def _focus_blocks(overview: Overview) -> list[list[str]]:
    """The rows that the verdict is about, if it is about a table's."""
    tensor = overview.focus
    if tensor is None or not has_sheet(tensor):
        return []
    sheet = Pages(tensor, overview.catalog.blame).page(Query(), _MOST_BAD_ROWS, _MOST_COLUMNS)
    if sheet.query.rows == "first":
        return []
    rows = formatting.text_table(tables.line_rows(sheet), tables.figure_places(sheet))
    return [[f"`{short_name(tensor)}`: {tables.lines_caption(sheet).lower()}", *rows]]


def report_text(report: Report, most: int | None = None) -> str:
    """The table, cut short after `most` rows, and the notes."""
    lines = report.text.rstrip("\n").split("\n")
    table_end = lines.index("") if "" in lines else len(lines)
    if most is not None and (more := table_end - 1 - most) > 0:
        lines[most + 1 : table_end] = [f"... and {formatting.plural(more, 'more row')}"]
    return "\n".join(lines)


def findings_text(findings: Sequence[Finding]) -> str:
    verdict = findings_verdict(findings, most=len(findings))
    return _joined(_verdict_blocks(verdict, unfold=True)) or "No findings."


def verdict_text(verdict: Verdict, *blocks: Sequence[str]) -> str:
    """A verdict, and then some blocks of lines."""
    return _joined([*_verdict_blocks(verdict), *blocks])


def tensor_text(tensor: Tensor) -> str:
    row = row_of(tensor)
    figures = [f"{label.lower()} {text}" for label, text, tone in statistics_of(tensor) if not tone]
    title = f"{row.label}  {row.dtype}  {shape_text(tensor)}"
    if has_sheet(tensor):
        head = [title, *filter(None, [row.bad, "  ".join(figures)])]
        sheet = Pages(tensor, UNJUDGED).page(Query())
        return _joined([head, *tables.sheet_blocks(sheet, partial(_wrapped, indent=""))])
    histogram = formatting.sparkline(tensor.summary.histogram) if tensor.summary else ""
    lines = [
        title,
        bad_elements(tensor),
        "  ".join(figures),
        histogram and f"{row.min} {histogram} {row.max}",
        why_missing(tensor),
    ]
    return _joined([[line for line in lines if line]])


def printable(text: str) -> str:
    """The text in characters that standard output can encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def without_controls(text: str) -> str:
    """A name or a line of source must not move the cursor or recolour a terminal."""
    return _CONTROL.sub(" ", text)


def cells_of(row: Row) -> list[str]:
    """A cell for each of HEADINGS."""
    values = formatting.sparkline(row.bars) or ("not kept" if row.missing else "")
    step = "" if row.step is None else str(row.step)
    name = formatting.shorten(row.label, 48)
    when = [step, row.task, row.worker.removeprefix("worker ")]
    return [name, *when, row.op, row.shape, row.dtype, values, row.min, row.max, row.health]


def table_footnotes(overview: Overview, rows: Sequence[Row], has_run: bool = True) -> list[str]:
    """What the top rows leave out and, for a reader who has the Run, how to see it."""
    count = len(overview.catalog.tensors)
    if not has_run:
        return [f"{len(rows)} of {count:,} tensors."] if len(rows) < count else []
    notes = [row.missing for row in rows if row.missing][:1]
    if len(rows) < count:
        magic = "`%tfdbg lt` or " if history.current() else ""  # the extension is loaded
        hint = f"{magic}`run.tensors()` lists more" if overview.judged else "slice the list"
        notes.append(f"{len(rows)} of {count:,} tensors: {hint}.")
    if "layers" in overview.tabs and not overview.focus:
        notes.append('`nbdebug.show(run, tab="layers")` has each layer over the steps.')
    return notes


def _joined(blocks: Sequence[Sequence[str]]) -> str:
    return without_controls("\n\n".join("\n".join(block) for block in blocks if block))


def _wrapped(text: str, indent: str = "  ") -> list[str]:
    hanging = " " * len(indent)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=indent, subsequent_indent=hanging, break_on_hyphens=False
    )


def _verdict_blocks(verdict: Verdict, unfold: bool = False) -> list[list[str]]:
    cards = [*verdict.cards, *verdict.folded] if unfold else verdict.cards
    remarks = [line for notice in verdict.notices for line in _wrapped(notice, "Note: ")]
    if verdict.folded_count and not unfold:
        notes = formatting.plural(verdict.folded_count, "harmless note")
        remarks.append(f"{notes}: see `nbdebug.diagnose(run)`.")
    return [*map(_card_lines, cards), remarks]


def labelled_title(card: Card) -> str:
    """With its severity in words, for where a colour would not say it."""
    return card.title if card.is_ending else _LABELS.get(card.tone, "") + card.title


def _card_lines(card: Card) -> list[str]:
    lines = [labelled_title(card), *_wrapped(card.where)]
    for line in (line for excerpt in card.excerpts for line in excerpt.lines if line.is_main):
        lines += _underlined(line)
    lead = "There," if card.is_of_element else "Operands:"
    for text in (card.facts, card.operands and f"{lead} {card.operands}", *card.sentences):
        lines += _wrapped(text)
    for cause in card.causes:
        lines += _wrapped(cause, "  Cause: ")
    lines += _wrapped(card.route_text, "  Route: ")
    return [*lines, *_wrapped(card.remedy, "  Remedy: ")]


def _underlined(line: Line) -> list[str]:
    start, end, _ = next((mark for mark in line.marks if mark.tone == line.tone), (0, 0, ""))
    gap, length = _columns(line.text[:start]), _columns(line.text[start:end])
    return [f"    {line.text}", *[f"    {' ' * gap}{'^' * length}"] * bool(length)]


def _columns(text: str) -> int:
    """The width in a terminal, where some characters take two cells and accents none."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _table_lines(overview: Overview) -> list[str]:
    rows = overview.top_rows
    if not rows:
        return [] if overview.judged and overview.run.mode != "off" else ["No tensors."]
    table = formatting.text_table([HEADINGS, *map(cells_of, rows)], NUMERIC_COLUMNS)
    return [*table, *(line for n in table_footnotes(overview, rows) for line in _wrapped(n, ""))]

"""HTML that needs no kernel and survives Jupyter's sanitiser: tables, inline styles and images."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Collection, Iterable, Sequence
from html import escape

from nbdebug.display import formatting, layers, tables
from nbdebug.display.text import HEADINGS, NUMERIC_COLUMNS, cells_of, table_footnotes
from nbdebug.display.views.cards import Card, bad_elements
from nbdebug.display.views.detail import statistics_of
from nbdebug.display.views.distribution import Distribution
from nbdebug.display.views.excerpt import Excerpt, Line
from nbdebug.display.views.overview import Overview
from nbdebug.display.views.profile import ProfileTree
from nbdebug.display.views.rows import row_of
from nbdebug.display.views.tables.blame import UNJUDGED, Blame
from nbdebug.display.views.tables.facts import shape_text
from nbdebug.display.views.tables.histograms import histogram_of
from nbdebug.display.views.tables.sheet import Pages, Query, Sheet, has_sheet
from nbdebug.display.views.verdict import Verdict
from nbdebug.profiler.report import Report
from nbdebug.run.model import Execution, Tensor

# Mid tones, which read on light and dark pages alike.
COLOURS = {
    "negative": "#45b0a5",
    "zero": "#aab3c0",
    "positive": "#3f74d4",
    "gap": "#aab3c0",
    "inf": "#d98a00",
    "nan": "#e0305a",
    "fault": "#e0305a",
    "warning": "#d98a00",
    "cause": "#d98a00",
    "info": "#3f74d4",
    "clean": "#2e9e6b",
    "note": "#808a99",
    "plain": "#808a99",
}
_CODE = re.compile(r"`([^`]+)`")
_PLOT_WIDTH, _PLOT_HEIGHT = 300, 70


def sentence(text: str) -> str:
    """Escaped text, with what stands between backticks set as code."""
    return _CODE.sub(r"<code>\1</code>", escape(text))


def paragraph(text: str) -> str:
    return f'<p style="margin:4px 0">{sentence(text)}</p>' if text else ""


def table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """The first row is the heading. Cells are plain text, and empty columns are left out."""
    used = [at for at, cells in enumerate(zip(*rows, strict=True)) if any(cells[1:])]

    def row_html(cells: Sequence[str], tag: str) -> str:
        parts = (
            f'<{tag} style="text-align:{"right" if at in right else "left"}">'
            f"{escape(cells[at])}</{tag}>"
            for at in used
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(row_html(cells, "td") for cells in rows[1:])
    head = f"<thead>{row_html(rows[0], 'th')}</thead>"
    return f'<table style="margin:8px 0">{head}<tbody>{body}</tbody></table>'


def overview_html(overview: Overview, tab: str | None = None, has_run: bool = True) -> str:
    verdict = verdict_html(overview.banner)
    if overview.opens_on_profile(tab):
        return verdict + report_html(overview.report())
    if overview.opens_on_layers(tab):
        view = overview.network.view(layers.MOST_LINES)
        key = "".join(map(paragraph, layers.layer_notes(view)))
        return verdict + layers.layers_html(view, COLOURS) + key
    rows = overview.top_rows
    if not rows or overview.opening_tensor is None:
        return verdict or paragraph("No tensors.")
    notes = "".join(map(paragraph, table_footnotes(overview, rows, has_run)))
    listing = table([HEADINGS, *map(cells_of, rows)], NUMERIC_COLUMNS)
    tensor = overview.opening_tensor
    execution = overview.run.execution(tensor.execution_id)
    return verdict + listing + notes + tensor_html(tensor, execution, overview.catalog.blame)


def report_html(report: Report) -> str:
    tree = ProfileTree(report)
    measure, *others = map(tree.heading, tree.columns())
    rows = [["Name", "Code", measure, "Share", *others]]
    for line in tree.lines(tree.opening()):
        first, *rest = line["cells"]
        name = "\u2003" * line["level"] + line["name"]
        rows.append([name, line["code"], first, formatting.percent(line["share"]), *rest])
    return table(rows, range(2, len(rows[0]))) + "".join(map(paragraph, report.notes))


def tensor_html(tensor: Tensor, execution: Execution | None = None, blame: Blame = UNJUDGED) -> str:
    row, statistics = row_of(tensor, blame=blame), statistics_of(tensor, execution, blame)
    figures = [
        f"{label.lower()} {text}" for label, text, tone in statistics if tone in ("", "warning")
    ]
    bad = row.bad if has_sheet(tensor) else bad_elements(tensor)
    facts = " · ".join(filter(None, [row.dtype, shape_text(tensor), bad, *figures]))
    html = f'<p style="margin:8px 0 0"><b>{escape(row.label)}</b> {sentence(facts)}</p>'
    if has_sheet(tensor):
        return html + _sheet_html(Pages(tensor, blame).page(Query()))
    distribution = histogram_of(tensor, blame)
    if distribution.bars or distribution.bad:
        picture = base64.b64encode(_histogram_svg(distribution).encode()).decode()
        alt = escape(f"Histogram of {row.label}")
        html += f'<img alt="{alt}" src="data:image/svg+xml;base64,{picture}">'
    return html + paragraph(distribution.note)


def _sheet_html(sheet: Sheet) -> str:
    parts = [table(tables.column_rows(sheet))] if sheet.columns else []
    if sheet.pattern:
        picture = "\n".join(tables.pattern_lines(sheet.pattern))
        parts.append(f'<pre style="line-height:1">{picture}</pre>')
    if sheet.lines and sheet.columns:
        parts.append(paragraph(f"{tables.lines_caption(sheet)}:"))
        parts.append(table(tables.line_rows(sheet), tables.figure_places(sheet)))
    return "".join([*parts, *map(paragraph, tables.sheet_notes(sheet))])


def verdict_html(verdict: Verdict) -> str:
    notes = (f"{card.title} {' '.join(card.sentences)} ({card.where})" for card in verdict.folded)
    return "".join(
        [
            *map(_card_html, verdict.cards),
            *(paragraph(f"Note: {notice}") for notice in verdict.notices),
            _folded(formatting.plural(verdict.folded_count, "harmless note"), notes),
            _folded(f"All that was not checked ({verdict.unseen_count:,})", verdict.unseen),
        ]
    )


def _folded(summary: str, items: Iterable[str]) -> str:
    body = "".join(f"<li>{sentence(item.removesuffix(' ()'))}</li>" for item in items)
    return body and f"<details><summary>{summary}</summary><ul>{body}</ul></details>"


def _card_html(card: Card) -> str:
    parts = [
        f'<p style="margin:4px 0"><b>{sentence(card.title)}</b></p>',
        paragraph(" · ".join(filter(None, [card.where, card.facts]))),
        *(_excerpt_html(excerpt, len(card.excerpts) > 1) for excerpt in card.excerpts),
        *map(paragraph, card.sentences),
        *(paragraph(f"Cause: {cause}") for cause in card.causes),
        paragraph(card.route_text and f"Route: {card.route_text}"),
        paragraph(card.remedy and f"Remedy: {card.remedy}"),
    ]
    style = f"border-left:4px solid {COLOURS[card.tone]};padding:2px 12px;margin:8px 0"
    return f'<div style="{style}">{"".join(parts)}</div>'


def _excerpt_html(excerpt: Excerpt, is_labelled: bool) -> str:
    label = [f"<i>{escape(excerpt.label)}</i>"] if is_labelled else []
    lines = "\n".join([*label, *map(_line_html, excerpt.lines)])
    return f'<pre title="{escape(excerpt.label)}" style="margin:6px 0">{lines}</pre>'


def _line_html(line: Line) -> str:
    html, at = f"{line.number:>3}  ", 0
    for start, end, tone in line.marks:
        marked = f'<u><b style="color:{COLOURS[tone]}">{escape(line.text[start:end])}</b></u>'
        html, at = html + escape(line.text[at:start]) + marked, end
    note = ": ".join(filter(None, [line.when, line.note]))
    return html + escape(line.text[at:] + (note and f"    # {note}"))


def _histogram_svg(distribution: Distribution) -> str:
    """Counts on a log scale, so that a single NaN or outlier shows."""
    tallest = math.log1p(max(bar.height for bar in (*distribution.bars, *distribution.bad)))
    width = _PLOT_WIDTH / max(len(distribution.bars), 8)
    bars = [(at * width, width - 1, bar) for at, bar in enumerate(distribution.bars)]
    labels = [(at * width, text) for at, text in distribution.ticks]
    left = len(bars) * width + 30 * bool(bars)
    for at, bar in enumerate(distribution.bad):
        bars.append((left + at * 34, 16, bar))
        labels.append((left + at * 34 + 8, bar.label))
    shapes = [
        f'<path d="M{x:.1f} {_PLOT_HEIGHT}v-{math.log1p(bar.height) / tallest * 56:.1f}'
        f'h{breadth:.1f}V{_PLOT_HEIGHT}z" fill="{COLOURS[bar.tone]}"/>'
        for x, breadth, bar in bars
    ]
    texts = [
        f'<text x="{x:.0f}" y="{_PLOT_HEIGHT + 14}" text-anchor="{"middle" if x else "start"}">'
        f"{escape(text)}</text>"
        for x, text in labels
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_PLOT_WIDTH + 140}" '
        f'height="{_PLOT_HEIGHT + 18}" font-family="sans-serif" font-size="11" '
        f'fill="{COLOURS["plain"]}"><text y="10">log count</text>{"".join(shapes + texts)}</svg>'
    )

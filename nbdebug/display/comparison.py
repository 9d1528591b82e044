"""A comparison as text, as static HTML and as a widget."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from nbdebug.analysis.compare.result import Comparison
from nbdebug.display import formatting, static, text
from nbdebug.display.comparison_view import ComparisonView, Entry, comparison_view, error_text
from nbdebug.display.output import Rendering

_HEADINGS = ("Tensor", "Code", "Shape", "Error", "Result")
_ERROR_COLUMN = (3,)
_MOST_ROWS = 10


def render_comparison(comparison: Comparison, tab: str | None) -> Rendering:
    view = comparison_view(comparison)

    def widget() -> Any:
        from nbdebug.display.comparison_widget import ComparisonPanel

        return ComparisonPanel(view)

    has_widget = bool(view.entries)
    return Rendering(partial(_text, view), partial(_html, view), widget if has_widget else None)


def _leading(view: ComparisonView) -> list[Entry]:
    """The first tensors that diverge or, if none does, those with the largest errors."""
    if view.first is not None:
        return [entry for entry in view.entries if entry.status == "differs"][:_MOST_ROWS]
    close = [entry for entry in view.entries if entry.status == "close"]
    return sorted(close, key=lambda entry: -(entry.error or 0))[:_MOST_ROWS]


def _cells(view: ComparisonView) -> list[tuple[str, ...]]:
    return [(e.label, e.code, e.shape, error_text(e.error), e.result) for e in _leading(view)]


def _text(view: ComparisonView) -> str:
    cells = _cells(view)
    table = formatting.text_table([_HEADINGS, *cells], _ERROR_COLUMN) if cells else []
    minor = [f"Minor: {card.title} {card.sentences[0]}" for card in view.verdict.folded[:3]]
    verdict = replace(view.verdict, folded=[], folded_count=0)
    return text.verdict_text(verdict, minor, [*table, view.totals, *view.costs[:1]])


def _html(view: ComparisonView) -> str:
    cells = _cells(view)
    table = static.table([_HEADINGS, *cells], _ERROR_COLUMN) if cells else ""
    footer = static.paragraph(view.totals) + static.paragraph(", ".join(view.costs))
    return static.verdict_html(view.verdict) + table + footer

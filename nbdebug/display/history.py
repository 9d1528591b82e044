"""Text, HTML and widgets for what the history has to say: alerts, `why` and the notebook."""

from __future__ import annotations

from functools import partial
from typing import Any

from nbdebug.display import formatting, static, text
from nbdebug.display.output import Rendering
from nbdebug.display.views.alert import alert_view
from nbdebug.display.views.explanation import Explanation
from nbdebug.display.views.notebook import Section, arrays_section, cells_section
from nbdebug.display.views.verdict import Verdict
from nbdebug.history.alerts import Alert
from nbdebug.history.history import History
from nbdebug.history.inventory import live_arrays


def render_alert(alert: Alert, tab: str | None) -> Rendering:
    shown = alert_view(alert)
    verdict = Verdict(shown.cards)
    footer = [f"{shown.more} {shown.way_in}".strip(), shown.hint]

    def widget() -> Any:
        from nbdebug.display.live.history import AlertCard
        from nbdebug.display.live.holding import hold

        return hold(AlertCard(alert, shown))

    return Rendering(
        partial(text.verdict_text, verdict, footer),
        lambda: static.verdict_html(verdict) + static.paragraph(" ".join(footer)),
        widget,
    )


def render_explanation(answer: Explanation, tab: str | None) -> Rendering:
    def widget() -> Any:
        from nbdebug.display.live.holding import hold
        from nbdebug.display.live.panel import Panel

        return hold(Panel(answer, _deferred=True))

    return Rendering(
        lambda: text.verdict_text(answer.verdict),
        lambda: static.verdict_html(answer.verdict),
        widget,
    )


def render_history(history: History, tab: str | None) -> Rendering:
    cells, arrays = cells_section(history), live_arrays(history)
    sections = cells, arrays_section(arrays)

    def widget() -> Any:
        from nbdebug.display.live.history import NotebookView
        from nbdebug.display.live.holding import hold

        return hold(NotebookView(history, cells, arrays))

    return Rendering(
        lambda: text.verdict_text(Verdict(), *map(_section_lines, sections)),
        lambda: "".join(map(_section_html, sections)),
        widget,
    )


def _section_lines(section: Section) -> list[str]:
    table = formatting.text_table(section.rows, section.figures)
    return list(filter(None, [section.summary, *table, section.omitted]))


def _section_html(section: Section) -> str:
    table = static.table(section.rows, section.figures) if section.entries else ""
    return static.paragraph(section.summary) + table + static.paragraph(section.omitted)

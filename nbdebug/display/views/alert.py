"""The compact card of a cell that was recorded unasked: what is new, where, and the way out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nbdebug.analysis.findings import Finding
from nbdebug.analysis.intended import MARK
from nbdebug.display import formatting
from nbdebug.display.views.cards import Card, finding_card
from nbdebug.display.views.excerpt import Excerpt
from nbdebug.history.alerts import Alert
from nbdebug.run.run import Run

_MOST_CARDS = 3


@dataclass(frozen=True, slots=True)
class AlertView:
    cards: list[Card]
    more: str  # "2 more findings."
    hint: str
    way_in: str  # for a reader who has no button to press


def alert_view(alert: Alert) -> AlertView:
    shown, more = alert.findings[:_MOST_CARDS], len(alert.findings) - _MOST_CARDS
    kinds = ", ".join(dict.fromkeys(finding.kind for finding in shown))
    return AlertView(
        [_compact(finding, alert.cell.run) for finding in shown],
        f"{formatting.plural(more, 'more finding')}." if more > 0 else "",
        f"If it is intended, end the line with `# nbdebug: ignore[{kinds}]`.",
        f"For the causes, run `%tfdbg cell {alert.cell.number}` and then `%tfdbg`.",
    )


def _compact(finding: Finding, run: Run) -> Card:
    card = finding_card(replace(finding, causes=(), route=()), run.sources)
    lines = [replace(line, note="") for excerpt in card.excerpts for line in excerpt.lines]
    # A mark that did not silence it may be misspelt, and then the message says so.
    source = run.sources.get(finding.file or "")
    needs_reason = not card.remedy or (source and MARK.search(source.text))
    return Card(
        tone=card.tone,
        title=card.title,
        sentences=card.sentences[:1] if needs_reason else (),
        remedy=card.remedy,
        where=card.where,
        excerpts=[Excerpt("", lines)] if lines else (),
    )

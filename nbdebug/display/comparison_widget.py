"""The widget for a comparison: the answer, error along the graph, and a table of tensors."""

from __future__ import annotations

import math
from typing import Any

import traitlets

from nbdebug.display import formatting
from nbdebug.display.comparison_view import ComparisonView, Entry, error_text
from nbdebug.display.live.base import LiveWidget, view
from nbdebug.display.views.verdict import Verdict
from nbdebug.run.errors import unknown

PAGE = 10
_MOST_BARS = 240
_MOST_TICKS = 5
_GROUPS = {
    "all": ("same", "close", "differs", "not_kept", "only_a", "only_b"),
    "differs": ("differs",),
    "unpaired": ("only_a", "only_b"),
    "not kept": ("not_kept",),
}


class ComparisonPanel(LiveWidget):
    _kind = "comparison"

    selected = traitlets.Unicode(help="The name of the selected tensor.").tag(sync=True)
    filter = traitlets.Unicode(help="Words that a row must contain.").tag(sync=True)
    group = traitlets.Enum(list(_GROUPS), "all").tag(sync=True)
    _position = traitlets.Int(0)

    def __init__(self, shown: ComparisonView, **traits: Any) -> None:
        self._shown = shown
        super().__init__(**traits)

    def _start(self) -> None:
        entries = self._shown.entries
        largest = max(range(len(entries)), key=lambda at: entries[at].error or 0)
        self._do_select(largest if self._shown.first is None else self._shown.first)

    @traitlets.validate("selected")
    def _follow_name(self, proposal: Any) -> str:
        labels, name = [entry.label for entry in self._shown.entries], str(proposal.value)
        name = name if name in labels else f"{name}:0"
        if name not in labels:
            raise unknown("tensor", proposal.value, labels)
        if labels[self._position] != name:
            self._position = labels.index(name)
        return name

    def _listed(self) -> list[int]:
        words, statuses = self.filter.casefold().split(), _GROUPS[str(self.group)]
        return [
            at
            for at, entry in enumerate(self._shown.entries)
            if entry.status in statuses
            and all(word in f"{entry.label} {entry.code}".casefold() for word in words)
        ]

    def _place_in(self, listed: list[int]) -> int:
        """Of the selected row or, if it is filtered out, of the first."""
        return listed.index(self._position) if self._position in listed else 0

    @view()
    def _verdict(self) -> Verdict:
        return self._shown.verdict

    @view()
    def _summary(self) -> dict[str, Any]:
        shown = self._shown
        statuses = {entry.status for entry in shown.entries}
        groups = [name for name, members in _GROUPS.items() if statuses.intersection(members)]
        costs = ", ".join(shown.costs)
        return {"groups": groups, "totals": shown.totals, "costs": costs, "keep": shown.keep}

    @view()
    def _chart(self) -> dict[str, Any]:
        """One bar for each stretch of tensors, as high as its largest error on a log scale."""
        entries = self._shown.entries
        powers = [math.log10(e.error) for e in entries if e.error and e.error < math.inf] or [0]
        low, high = math.ceil(min(powers)) - 1, math.ceil(max(powers))
        gap = math.ceil((high - low) / (_MOST_TICKS - 1))
        low = high - gap * math.ceil((high - low) / gap)
        width, bars = math.ceil(len(entries) / _MOST_BARS), []
        for start in range(0, len(entries), width):
            stretch = range(start, min(start + width, len(entries)))
            at = max(stretch, key=lambda at: _badness(entries[at]))
            error = entries[at].error
            height = min((math.log10(error) - low) / (high - low), 1) if error else 0
            hint = f"{entries[at].label}: {error_text(error) if error else entries[at].result}"
            bars.append([at, round(height, 3), _tone(entries[at]), hint])
        ticks = [
            [(power - low) / (high - low), formatting.number(10.0**power)]
            for power in range(low, high + 1, gap)
        ]
        return {"bars": bars, "width": width, "ticks": ticks, "first": self._shown.first}

    @view("_position", "filter", "group")
    def _table(self) -> dict[str, Any]:
        entries, listed = self._shown.entries, self._listed()
        start = self._place_in(listed) // PAGE * PAGE
        rows = [
            {**entries[at]._asdict(), "error": error_text(entries[at].error)}
            | {"at": at, "tone": _tone(entries[at])}
            for at in listed[start : start + PAGE]
        ]
        return {"rows": rows, "start": start, "count": len(listed), "selected": self._position}

    def _do_select(self, position: int) -> None:
        self._position = position
        self.selected = self._shown.entries[position].label

    def _do_reveal(self, position: int) -> None:
        if position not in self._listed():
            self.filter, self.group = "", "all"
        self._do_select(position)

    def _do_move(self, distance: int) -> None:
        if listed := self._listed():
            self._do_select(listed[max(min(self._place_in(listed) + distance, len(listed) - 1), 0)])


def _badness(entry: Entry) -> tuple[bool, float]:
    return entry.status == "differs", -1 if entry.error is None else entry.error


def _tone(entry: Entry) -> str:
    if entry.status == "differs":
        return "nan" if entry.error == math.inf else "warning"
    return {"close": "info", "same": "clean"}.get(entry.status, "plain")
